"""How far a model may be from the population, and other models that are about that far from it. All post-processing.

Copies drawn from one model differ only by chance, and so say nothing of the noise. Here each copy has a model of its
own, in which every count of a column is moved by its noise and its sampling error, and every pair of columns gets a
random link as large as the error that `link_check` found there. That also covers links which were never measured.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.graphical.junction import Clique
from dither._internal.graphical.model import Model
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.link_check import Link
from dither._internal.kinds.synth.samplers import GraphicalSampler
from dither._internal.kinds.synth.task import Task
from dither._internal.postprocess.saved_model import Stored

_WIDEST = 0.6  # the deviation of the log of a count, at most
_LOG_ODDS_PER_DISTANCE = 3.3  # a random link that moves a share e of the rows has log ratios of about 2.5 e
_STRONGEST = 0.3  # past that, random links would drown the real ones
_SHAPES = np.array([1, 0.55, 0.35])  # the weights of a straight, a bent and a twice bent trend
_TAIL, _TAIL_DOUBT, _FEWEST_FOR_TAILS = (
    0.015,
    0.4,
    6,
)  # a share of the rows, the deviation of its log, and leaves
_RAREST = 0.02  # a rarer cell moves only as far as one with this share
_MOST_CATEGORIES = 24
_LEAST_FREEDOM = 0.25
_BLOCK = 50_000  # rows


class Doubt(Stored):
    leaves: list[list[NonNegativeFloat]]  # for each decoder, the deviation of the log of each leaf's rows
    sharpened: list[
        NonNegativeFloat
    ]  # for each, what is left of that in its cells, once links had counted them too
    errors: list[tuple[NonNegativeInt, NonNegativeInt, NonNegativeFloat]]  # of the pairs that were checked
    usual: NonNegativeFloat  # the error of any other pair
    views: list[NonNegativeInt] = Field(default_factory=list)  # the column of each further variable

    @classmethod
    def of(
        cls, task: Task, variables: int, leaves: Sequence[Leaves], links: Mapping[Clique, Link], usual: float
    ) -> "Doubt":
        """The sampler has the task's first so many `variables`."""
        deviations = [
            np.sqrt(each.variance + each.mass * task.data.cap) / np.maximum(each.mass, 1e-9)
            for each in leaves
        ]
        return cls(
            leaves=[np.minimum(each, _WIDEST).round(4).tolist() for each in deviations],
            sharpened=[round(_sharpened(task, column, each), 3) for column, each in enumerate(leaves)],
            errors=[(a, b, round(math.hypot(link.error, link.doubt), 4)) for (a, b), link in links.items()],
            usual=round(usual, 4),
            views=[task.column_of(view) for view in range(task.columns, variables)],
        )

    def fits(self, decoders: Sequence[Decoder], sampler: GraphicalSampler) -> bool:
        columns = len(sampler.sizes) - len(self.views)
        ties = {(column, columns + i) for i, column in enumerate(self.views)}
        return (
            [len(each) for each in self.leaves] == [len(decoder.mass) for decoder in decoders]
            and len(self.sharpened) == len(decoders) <= columns
            and all(a < b < columns and error <= 2 for a, b, error in self.errors)
            and max([self.usual, *self.sharpened, *map(max, self.leaves)]) <= 2
            and max(self.views, default=0) < columns
            and ties <= {tuple(potential.variables) for potential in sampler.potentials}
        )

    def varied(
        self,
        decoders: Sequence[Decoder],
        sampler: GraphicalSampler,
        rows: int,
        generator: np.random.Generator,
    ) -> tuple[list[Decoder], "Tilted"]:
        """`rows` is the number of real ones."""
        columns = len(sampler.sizes) - len(self.views)
        shifts: dict[Clique, Floats] = {
            (column,): np.zeros(sampler.sizes[column]) for column in range(columns)
        }
        moved = []
        for column, (decoder, deviations) in enumerate(zip(decoders, self.leaves, strict=True)):
            old, spread = np.array(decoder.mass), np.array(deviations)
            new = old * np.exp(generator.normal(-(spread**2) / 2, spread))
            tailed = new * _tail_factors(decoder, generator)
            moved.append(decoder.model_copy(update={"mass": tailed.tolist()}))
            logs = [np.log(np.bincount(decoder.cell, each) + 1e-9) for each in (old, new, tailed)]
            shifts[column,] = self.sharpened[column] * (logs[1] - logs[0]) + logs[2] - logs[1]
        model = sampler.model(shifts)
        features = [
            _features(model.marginal((column,)), decoders[column] if column < len(decoders) else None)
            for column in range(columns)
        ]
        for view, column in enumerate(self.views, start=columns):
            joint = model.marginal((column, view))
            features.append(joint.T @ features[column] / (joint.sum(axis=0)[:, None] + 1e-300))
        errors = np.full((columns, columns), self.usual)
        for a, b, error in self.errors:
            errors[a, b] = error
        widths = [each.shape[1] for each in features[:columns]]
        sizes = np.triu(
            np.minimum(np.hypot(_LOG_ODDS_PER_DISTANCE * errors, 2 / math.sqrt(rows)), _STRONGEST), 1
        )
        links = np.repeat(np.repeat(sizes, widths, axis=0), widths, axis=1)
        links *= generator.standard_normal(links.shape)
        ends = np.cumsum(widths)
        places = [slice(ends[c] - widths[c], ends[c]) for c in (*range(columns), *self.views)]
        return moved, Tilted(model, features, places, links + links.T)


def _tail_factors(decoder: Decoder, generator: np.random.Generator) -> Floats:
    """Rows past a quantity's ends were left out or brought in, so each of its outermost leaves moves as one."""
    factors, spread = np.ones(len(decoder.mass)), slice(len(decoder.listed), -2)
    mass = np.array(decoder.mass[spread])
    if np.count_nonzero(mass) > _FEWEST_FOR_TAILS:
        before = np.cumsum(mass) - mass
        for outside in (before, mass.sum() - before - mass):
            is_tail = (outside < _TAIL * sum(decoder.mass)) & (mass < 2 * _TAIL * sum(decoder.mass))
            factors[spread] *= np.exp(is_tail * generator.normal(-(_TAIL_DOUBT**2) / 2, _TAIL_DOUBT))
    return factors


def _sharpened(task: Task, column: int, leaves: Leaves) -> float:
    """The noise in the column's cells, from all measurements of them, over that in its leaves alone."""
    size, sampling = task.sizes[column], leaves.mass.sum() * task.data.cap / task.sizes[column]
    precision = sum(
        size / (seen.counts.size * seen.deviation**2)
        for each, seen in task.measurements.items()
        if column in each
    )
    own = leaves.variance[leaves.mass > 0].sum() / size
    return min(math.sqrt((1 / precision + sampling) / (own + sampling + 1e-9)), 1)


def _features(shares: Floats, decoder: Decoder | None) -> Floats:
    """Functions of a column's cells, each with mean 0, whose variances add up to about 1.

    They are smooth trends in a quantity, and otherwise tell each cell from the others. No decoder means unit sizes.
    """
    is_ordered = decoder is None or not is_categorical(decoder.declared)
    filled = np.ones(shares.size, np.bool_)
    if decoder and decoder.mass[-1] and shares.size > 1:
        filled[decoder.cell[-1]] = False
    if is_ordered and filled.sum() > _SHAPES.size:
        own = shares * filled / max(shares[filled].sum(), 1e-300)
        ranks = 2 * (np.cumsum(own) - own / 2) - 1
        trends = np.polynomial.legendre.legvander(ranks, _SHAPES.size)[:, 1:] * filled[:, None]
        raw = np.column_stack([trends, ~filled])
        weights = np.append(_SHAPES, 0.7 * (not filled.all()))
    else:
        raw = np.eye(shares.size)[:, np.argsort(-shares)[:_MOST_CATEGORIES]]
        weights = np.ones(raw.shape[1])
    centred = raw - shares @ raw
    return np.asarray(
        centred / np.sqrt(np.maximum(shares @ centred**2, _RAREST)) * weights / np.linalg.norm(weights)
    )


@dataclass(frozen=True)
class Tilted:
    """A model with further weak links between all columns, which are applied as each variable is drawn.

    What the model rules out stays ruled out, and each variable keeps its own shares.
    """

    model: Model
    features: Sequence[Floats]  # of each variable's cells
    places: Sequence[slice]  # of each variable's features, among those of all columns
    links: Floats  # between those

    def sample(self, rows: int, generator: np.random.Generator, balanced: bool = False) -> list[Codes]:
        """Rows are independent of each other, as real ones are, so none is `balanced`."""
        blocks = [self._block(min(_BLOCK, rows - start), generator) for start in range(0, rows, _BLOCK)]
        return [np.concatenate(each) for each in zip(*blocks, strict=True)]

    def _block(self, rows: int, generator: np.random.Generator) -> list[Codes]:
        codes: dict[int, Codes] = {}
        known = np.zeros((rows, len(self.links)), np.float32)  # the features of what is drawn so far
        for variable, _, table, context in self.model.conditionals(codes, rows):
            own, place = self.features[variable], self.places[variable]
            given = (table + 1e-300) / (table + 1e-300).sum(axis=1, keepdims=True)
            # The less that is left open by what a variable depends on, the harder it must be pushed to move.
            spread = table.sum(axis=0) @ own**2
            freedom = 1 - (table.sum(axis=1) @ (given @ own) ** 2).sum() / (spread.sum() + 1e-12)
            pull = known @ self.links[:, place].astype(np.float32) / max(freedom, _LEAST_FREEDOM)
            chances = given[context]
            wanted = chances.sum(axis=0)
            chances *= np.exp(np.clip(pull @ own.T, -5, 5))
            for _round in range(3):
                chances /= chances.sum(axis=1, keepdims=True)
                chances *= wanted / (chances.sum(axis=0) + 1e-300)
            ladder = np.cumsum(chances, axis=1)
            codes[variable] = (
                (ladder < generator.random((rows, 1)) * ladder[:, -1:]).sum(axis=1).astype(np.int32)
            )
            column = self.places.index(place)
            if variable == column or column not in codes:  # a view says less than its column
                known[:, place] = own[codes[variable]]
        return [codes[variable] for variable in range(len(codes))]
