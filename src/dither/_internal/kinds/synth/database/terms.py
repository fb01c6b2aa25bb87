"""The links by which a variable is drawn: tables of its cells against another's, in the same row or a sibling."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import is_categorical
from dither._internal.core.bounding.siblings import Feature, Habit, Shifted
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.postprocess.saved_model import Stored, require

Relation = Literal["same", "previous", "next", "habit"]

_HABITS = 8  # the commonest categories, which can each be a habit
_WIDEST = 0.6  # the deviation of the log of a count, at most


class Term(Stored):
    variable: str  # both are names of cells
    given: str
    relation: Relation = "same"
    # By given cell, with none last, and then by own cell.
    counts: list[list[NonNegativeFloat]] = Field(min_length=2)
    deviation: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(len({len(line) for line in self.counts}) == 1, "a link is ragged")
        require(self.relation != "habit" or self.given == self.variable, "a habit is a variable's own")
        return self

    def varied(self, generator: np.random.Generator) -> "Term":
        """With each count moved by its noise and its sampling error."""
        counts = np.array(self.counts)
        spread = np.minimum(np.sqrt(self.deviation**2 + counts) / np.maximum(counts, 1e-9), _WIDEST)
        moved = counts * np.exp(generator.normal(-(spread**2) / 2, spread))
        return self.model_copy(update={"counts": moved.tolist()})


def cell_count(decoder: Decoder) -> int:
    return max(decoder.cell) + 1


def cell_shares(decoder: Decoder) -> Floats:
    mass = np.bincount(decoder.cell, decoder.mass) + 1e-9
    return np.asarray(mass / mass.sum())


def ranked_cells(decoder: Decoder) -> int:
    """How many of its first cells are in order of value."""
    if is_categorical(decoder.declared):
        return 0
    return cell_count(decoder) - (decoder.cell[-1] not in decoder.cell[:-1])


def habit_of(name: str, decoder: Decoder) -> Habit:
    """A quantity scores its rank, in deviations. A missing value of one does not count."""
    shares = cell_shares(decoder)
    counts = np.append(np.ones(shares.size), 0)
    if is_categorical(decoder.declared) and shares.size > 2:
        width = min(shares.size, _HABITS)
        scores = np.eye(width)[np.minimum(np.arange(shares.size + 1), width - 1)]
        return Habit(name, np.column_stack([scores * counts[:, None], counts]))
    if decoder.mass[-1] and shares.size > 2:
        counts[decoder.cell[-1]] = 0
    shares = np.append(shares, 0) * counts / (shares @ counts[:-1])
    ranks = np.cumsum(shares) - shares / 2 - 0.5
    standard = ranks / max(np.sqrt(shares @ ranks**2), 1e-3)
    return Habit(name, np.column_stack([np.rint(1000 * standard) * counts, counts]))


def feature_of(name: str, relation: Relation, size: int, decoder: Decoder | None) -> Feature | None:
    """What gives a row the cell that it is linked with. `size` is the number of cells that `name` has."""
    if relation == "habit":
        assert decoder
        return habit_of(name, decoder)
    return None if relation == "same" else Shifted(name, size, ahead=relation == "next")
