"""Choosing and measuring the links by which a table's variables are drawn.

As in AIM, each round draws rows from the links that are known, and buys the tables that those rows get most wrong.

Privacy. Every look at the data is the exponential mechanism on the errors of public guesses, a noisy marginal, or the
noisy errors of `link_check`. The variables are cells of a row, of rows above it or of its siblings, which all follow
from the rows of its own unit (`bounding.linked`). So each is a statistic of `Coded`, with its sensitivity.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats, Indices, tally, totals
from dither._internal.core.bounding import Cells, Guess, Records
from dither._internal.core.bounding.linked import along
from dither._internal.core.bounding.siblings import Feature, Habit
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.graphical.least_squares import Measurement
from dither._internal.kinds.synth.database.names import UNITS
from dither._internal.kinds.synth.database.refinement import Side, estimated
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.terms import Relation, Term, feature_of
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.link_check import Link, checked
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task, onto_simplex

_ROUNDS, _LINKS_PER_VARIABLE, _MOST_IN_A_ROUND = 3, 4, 2  # the last is for one variable
_MOST_PAIRS = 400
_SELECTION_SHARE, _CHECK_SHARE = 0.07, 0.04
_CLARITY = 60  # rows over the noise in a cell, below which a table shows little of a link
_USUAL_CELLS, _LEAST_EFFORT, _MOST_EFFORT = 80, 0.6, 3
_NOISE_DISCOUNT = 0.9
_ALIKE_ROWS = 5  # of one unit, past which more say little more of a link


@dataclass(frozen=True)
class Variable:
    """The records have its cells as a column of this name."""

    name: str
    title: str  # for the label, or empty if its links get no grade
    coarse: Indices  # for each cell, one of a few
    ranked: int  # how many of its first cells are in order of value
    is_optional: bool = False  # whether a row can have none of its cells
    decoder: Decoder | None = None  # if it is drawn by links, and not given

    @property
    def size(self) -> int:
        return self.coarse.size


class Pair(NamedTuple):
    variable: str
    given: str
    relation: Relation = "same"


class _View(NamedTuple):
    """One side of a table."""

    name: str
    relation: Relation
    cells: tuple[int, ...]  # the table's, for each of the variable's and then for none


class LinkSearch:
    def __init__(
        self,
        records: Records,
        rows: float,
        variables: Mapping[str, Variable],
        pairs: Sequence[Pair],
        meter: Meter,
        generator: np.random.Generator,
        progress: Progress,
    ) -> None:
        """`rows` is a noisy count of the records' weight. `pairs` are the links to try, the likeliest first."""
        self._variables, self._meter = variables, meter
        pairs = [pair for pair in pairs if min(variables[pair.variable].size, self._size(pair)) > 1]
        likely, others = pairs[: _MOST_PAIRS // 2], pairs[_MOST_PAIRS // 2 :]
        pairs = likely + [others[i] for i in generator.permutation(len(others))[: _MOST_PAIRS // 2]]
        self._forms = {
            pair: list(dict.fromkeys(self._views(pair, each) for each in (True, False))) for pair in pairs
        }
        self._sides = list(
            dict.fromkeys(side for forms in self._forms.values() for form in forms for side in form)
        )
        self._places = {side: i for i, side in enumerate(self._sides)}
        self._features = {
            side[:2]: feature for side in self._sides if (feature := self._feature(side.name, side.relation))
        }
        features = {f"{name}\0{relation}": each for (name, relation), each in self._features.items()}
        coded = (along(records, features) if features else records).coded(
            [(self._column(side), _cells(side)) for side in self._sides]
        )
        total: dict[tuple[int, ...], Measurement] = {(): Measurement(np.array(rows), 1e-3)}
        self._task = Task(
            coded, meter, meter.share(1 - _CHECK_SHARE), generator, progress, len(self._sides), total
        )
        self._margins: dict[int, Floats] = {}  # measured shares of what is given
        self._terms: dict[tuple[int, ...], Term] = {}

    def _feature(self, name: str, relation: Relation) -> Feature | None:
        variable = self._variables[name]
        return feature_of(name, relation, variable.size, variable.decoder)

    def _size(self, pair: Pair) -> int:
        """The cells of what is given."""
        feature, given = self._feature(pair.given, pair.relation), self._variables[pair.given]
        return feature.size if isinstance(feature, Habit) else given.size + given.is_optional

    def _views(self, pair: Pair, is_coarse: bool) -> tuple[_View, _View]:
        sides = []
        for name, relation in ((pair.given, pair.relation), (pair.variable, "same")):
            variable = self._variables[name]
            cells = variable.coarse if is_coarse else np.arange(variable.size)
            cells = np.arange(self._size(pair)) if relation == "habit" else cells
            none = cells.max() + 1 if variable.is_optional or relation != "same" else cells[0]
            sides.append(_View(name, relation, (*cells.tolist(), int(none))))
        return sides[0], sides[1]

    @staticmethod
    def _column(side: _View) -> str:
        return side.name if side.relation == "same" else f"{side.name}\0{side.relation}"

    def run(self, drawn: Callable[[list[Term]], Rows]) -> list[Term]:
        """`drawn` gives synthetic rows that follow some links."""
        if not self._forms:
            return []
        task, owners = self._task, {pair.variable for pair in self._forms}
        clear = (task.rows / (_CLARITY * task.likely_noise(task.share(1)))) ** self._meter.norm
        left = float(np.clip(clear, 1, min(_LINKS_PER_VARIABLE * len(owners), len(self._forms))))
        for rounds in range(_ROUNDS, 0, -1):
            if left > 0:
                left = self._round(drawn(list(self._terms.values())), left, rounds)
        return list(self._terms.values())

    def _round(self, probe: Rows, left: float, rounds: int) -> float:
        """`left` is how many tables of the usual size are still to be bought. It gives the same afterwards."""
        task, sample = self._task, _effective_rows(probe)
        noise = MEAN_ABSOLUTE * task.likely_noise(task.share((1 - _SELECTION_SHARE) / left))
        codes, guesses = self._codes(probe), {}
        for pair, forms in self._forms.items():
            for form in forms:
                guess = self._guess(form, codes, probe)
                error = noise * guess.counts.size / self._effort(guess) ** (1 / self._meter.norm)
                chance = MEAN_ABSOLUTE * np.sqrt(guess.counts * task.rows / sample).sum()
                guesses[guess.variables] = (
                    pair,
                    guess._replace(discount=_NOISE_DISCOUNT * math.hypot(error, chance)),
                )
        taken, until = Counter[str](), left - left / rounds
        while left > until and guesses:
            offered = [guess for _, guess in guesses.values()]
            pair, guess = guesses[task.select(offered, task.share(_SELECTION_SHARE / max(left, 1))).variables]
            cost = self._effort(guess)
            cost = left if left < cost + 0.5 else cost
            task.measure(guess.variables, task.share(cost / left))
            self._learn(pair, guess, probe)
            left, taken[pair.variable] = left - cost, taken[pair.variable] + 1
            is_full = taken[pair.variable] >= _MOST_IN_A_ROUND and rounds > 1
            guesses = {
                key: each
                for key, each in guesses.items()
                if each[0] != pair and not (is_full and each[0].variable == pair.variable)
            }
        return left

    def _effort(self, guess: Guess) -> float:
        return float(
            np.clip((guess.counts.size / _USUAL_CELLS) ** self._task.power, _LEAST_EFFORT, _MOST_EFFORT)
        )

    def _codes(self, probe: Rows) -> list[Indices]:
        seen = {key: probe.seen(feature) for key, feature in self._features.items()}
        return [
            np.array(side.cells, np.int16)[seen.get(side[:2], probe.cells[side.name])] for side in self._sides
        ]

    def _guess(self, form: tuple[_View, _View], codes: Sequence[Indices], probe: Rows) -> Guess:
        """A link cannot mend the shares of what is given, so those are taken as measured where they have been."""
        places = tuple(self._places[side] for side in form)
        shape = [self._task.sizes[place] for place in places]
        shares = (
            tally([codes[place] for place in places], shape, probe.weights).reshape(shape)
            / probe.weights.sum()
        )
        if (lines := self._margins.get(places[0])) is not None:
            shares = shares + 1e-9 * shares.sum(axis=0)
            shares *= (lines / shares.sum(axis=1))[:, None]
        return Guess(places, shares * self._task.rows)

    def _learn(self, pair: Pair, guess: Guess, probe: Rows) -> None:
        seen, (given, own) = (
            self._task.measurements[guess.variables],
            (self._sides[i] for i in guess.variables),
        )
        if not self._variables[pair.given].decoder:
            self._margins[guess.variables[0]] = onto_simplex(seen.counts.sum(axis=1) / self._task.rows)
        measured = self._side(given, probe, with_none=True), self._side(own, probe, with_none=False)
        coarse_given, coarse_own = self._forms[pair][0]
        coarse = (
            self._side(coarse_given, probe, with_none=True),
            self._side(coarse_own, probe, with_none=False),
        )
        width = max(own.cells[:-1]) + 1  # without the rows to which the variable does not apply
        fine = estimated(
            Measurement(seen.counts[:, :width], seen.deviation), guess.counts[:, :width], measured, coarse
        )
        self._terms[guess.variables] = Term(
            variable=pair.variable,
            given=pair.given,
            relation=pair.relation,
            counts=fine.round(3).tolist(),
            deviation=round(seen.deviation * math.sqrt(seen.counts.size / fine.size), 3),
        )

    def _side(self, view: _View, probe: Rows, with_none: bool) -> Side:
        feature, size = self._features.get(view[:2]), len(view.cells) - (not with_none)
        shares = totals(probe.seen(feature) if feature else probe.cells[view.name], probe.weights, size)[
            :size
        ]
        ranked = 0 if view.relation == "habit" else self._variables[view.name].ranked
        return Side(np.array(view.cells[:size]), shares / max(shares.sum(), 1e-9), ranked)

    def check(self, probe: Rows, is_wanted: Callable[[Pair], bool]) -> dict[Pair, Link]:
        """How far the finished model is off in some pairs, with all that the meter has left."""
        measured = {Pair(term.variable, term.given, term.relation) for term in self._terms.values()}
        pairs = sorted(filter(is_wanted, self._forms), key=lambda pair: pair not in measured)
        if not pairs:
            return {}
        codes, self._margins = self._codes(probe), {}
        guesses = [self._guess(self._forms[pair][0], codes, probe) for pair in pairs]
        own, amount = len(measured.intersection(pairs)), self._meter.share(1 - 1e-9)
        links = checked(self._task.data, guesses, own, _effective_rows(probe), self._meter, amount)
        return dict(zip(pairs, links, strict=True))


def _cells(side: _View) -> Cells:
    return Cells(
        np.arange(float(len(side.cells))), merged=np.array([*side.cells, side.cells[-1], side.cells[-1]])
    )


def _effective_rows(probe: Rows) -> float:
    return float(np.minimum(np.bincount(probe.lineage[UNITS]), _ALIKE_ROWS).sum())
