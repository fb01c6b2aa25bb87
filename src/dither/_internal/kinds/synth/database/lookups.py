"""Choosing the row of a public table that a synthetic row refers to. All post-processing.

The model does not draw the key. It draws a few coarse attributes of the public row, which have links as any column
has. A row with those attributes, or with the nearest, is then chosen by its noisy popularity.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.leaves import is_categorical
from dither._internal.core.bounding import Cells
from dither._internal.files import Column, Table
from dither._internal.kinds.synth.database.public_tables import coded
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.postprocess.saved_model import Stored

NONE = -1
_SMALL_BLOCK = 48  # public rows, all of which are tried where no sibling may have the same
_TRIES, _TRIES_IF_UNIQUE = 1, 3  # with each number of attributes
# Taken off the log-odds, for another category, and for a whole range of a quantity.
_PER_MISMATCH, _PER_RANK = (4, 12)
_UNUSED = 0.02  # of the popularity of the block's most popular row


class Lookup(Stored):
    table: str
    columns: list[str] = Field(min_length=1)
    key: list[str]
    popularity: list[NonNegativeFloat] = Field(min_length=1)  # of each public row
    # For each variable, each public row's class.
    attributes: dict[str, list[NonNegativeInt]] = Field(min_length=1)
    # Public columns, and the values above that they equal.
    matches: dict[str, str] = Field(default_factory=dict)
    # The table's own columns, and the public ones that they equal.
    copies: dict[str, str] = Field(default_factory=dict)
    # Values that recodings read, and their public columns.
    times: dict[str, str] = Field(default_factory=dict)
    unique: bool = False  # whether no two siblings refer to one row

    def choose(
        self,
        public: Table,
        wanted: Sequence[tuple[Decoder, Indices]],
        known: Mapping[str, Column],
        group: Indices,
        generator: np.random.Generator,
    ) -> Indices:
        """A public row for each of ours, or NONE if there is none to be had.

        `wanted` has the cells of their attributes, and `known` the values that some public columns must have.
        """
        popularity = np.array(self.popularity)
        theirs, ours = _blocks(public, known, group.size)
        attributes = [
            _Attribute(np.array(decoder.cell)[self.attributes[decoder.name]], cells, decoder)
            for decoder, cells in wanted
        ]
        if self.unique and np.bincount(theirs).max() <= _SMALL_BLOCK:
            offered = _whole_blocks(theirs, ours, popularity)
            scores = np.log(popularity + 1e-9).astype(np.float32)[offered] + generator.gumbel(
                size=offered.shape
            )
        else:
            tries = _TRIES_IF_UNIQUE if self.unique else _TRIES
            offered = _samples(theirs, ours, attributes, popularity, tries, generator)
            scores = np.zeros(offered.shape)
        for attribute in attributes:
            scores -= attribute.penalty(offered)
        scores[offered == NONE] = -np.inf
        return _best(offered, scores, group if self.unique else None)

    def carried_on(self, public: Table, items: Indices, earlier: Indices, time: str) -> Indices:
        """In place of each item, any public row with its `time` and the rest of the `earlier` one's key."""
        both = np.flatnonzero((items != NONE) & (earlier != NONE))
        if not both.size:
            return items
        known = {title: public[title][(items if title == time else earlier)[both]] for title in self.key}
        theirs, ours = _blocks(public, known, both.size)
        rows = np.full(max(theirs.max(), ours.max()) + 1, NONE)
        rows[theirs] = np.arange(theirs.size)
        items[both] = np.where(rows[ours] == NONE, items[both], rows[ours])
        return items


def _blocks(public: Table, known: Mapping[str, Column], rows: int) -> tuple[Indices, Indices]:
    """Numbers for the public rows and for ours, which are equal where all that is known is."""
    theirs: Indices = np.zeros(len(public), np.intp)
    ours: Indices = np.zeros(rows, np.intp)
    for title, column in known.items():
        (values, codes), (own, own_codes) = coded(public[title]), coded(column)
        places = Cells(values).place(own)
        # `Cells` has any other value before a missing one, and `coded` has a missing one first.
        mine = np.where(places == values.size, values.size + 1, np.minimum(places, values.size))
        theirs, ours = _refined(theirs, ours, codes, mine[own_codes])
    return theirs, ours


class _Attribute(NamedTuple):
    theirs: Indices  # the cell of each public row
    ours: Indices
    decoder: Decoder

    def penalty(self, offered: Indices) -> Floats:
        cells = np.arange(max(self.decoder.cell) + 2)
        apart = np.abs(cells[:, None] - cells)
        table = _PER_MISMATCH * (apart > 0) * 1.0
        if not is_categorical(self.decoder.declared):
            table = table / 2 + _PER_RANK * apart / cells.size
        return np.asarray(table.astype(np.float32)[self.ours[:, None], self.theirs[offered]])


def _refined(
    theirs: Indices, ours: Indices, their_codes: Indices, our_codes: Indices
) -> tuple[Indices, Indices]:
    """Numbers that are equal where both the old numbers and these codes are."""
    codes = np.concatenate([their_codes, our_codes])
    numbers = np.unique(np.concatenate([theirs, ours]) * (int(codes.max()) + 1) + codes, return_inverse=True)[
        1
    ]
    return numbers[: theirs.size], numbers[theirs.size :]


def _whole_blocks(theirs: Indices, ours: Indices, popularity: Floats) -> Indices:
    """For each of our rows, all public rows of its block that are in use."""
    blocks = int(max(theirs.max(), ours.max())) + 1
    most = np.zeros(blocks)
    np.maximum.at(most, theirs, popularity)
    used = np.flatnonzero(popularity >= _UNUSED * most[theirs])
    used = used[np.argsort(theirs[used], kind="stable")]
    places = np.arange(used.size) - np.searchsorted(theirs[used], theirs[used])
    table = np.full((blocks, places.max() + 1), NONE, np.int32)
    table[theirs[used], places] = used
    return table[ours]


def _samples(
    theirs: Indices,
    ours: Indices,
    attributes: Sequence[_Attribute],
    popularity: Floats,
    tries: int,
    generator: np.random.Generator,
) -> Indices:
    """For each of our rows, public rows by popularity: from its block, with its coarsest attribute too, and so on."""
    offered = []
    for attribute in (None, *sorted(attributes, key=lambda each: max(each.decoder.cell))):
        if attribute:
            theirs, ours = _refined(theirs, ours, attribute.theirs, attribute.ours)
        order = np.argsort(theirs, kind="stable")
        # Only a block with no row in use gives one that is not.
        ladder = np.append(0, np.cumsum(popularity[order] + (0 if attribute else 1e-9)))
        first, end = np.searchsorted(theirs[order], ours), np.searchsorted(theirs[order], ours, "right")
        for _ in range(tries):
            point = ladder[first] + generator.random(ours.size) * (ladder[end] - ladder[first])
            place = np.clip(np.searchsorted(ladder, point, "right") - 1, first, end - 1)
            offered.append(np.where(ladder[end] > ladder[first], order.take(place, mode="clip"), NONE))
    return np.column_stack(offered[::-1])


def _best(offered: Indices, scores: Floats, group: Indices | None) -> Indices:
    """Each row's best offer. Where siblings want the same, the earliest has it, and the others try their next."""
    chosen, waiting = np.full(len(offered), NONE), np.arange(len(offered))
    taken, width = np.zeros(0, np.int64), int(offered.max()) + 2
    while waiting.size:
        best = scores[waiting].argmax(axis=1)
        has_offer: NDArray[np.bool_] = np.isfinite(scores[waiting, best])
        waiting, best = waiting[has_offer], best[has_offer]
        won = np.ones(waiting.size, np.bool_)
        if group is not None:
            pairs = group[waiting].astype(np.int64) * width + offered[waiting, best]
            won[:] = False
            won[np.unique(pairs, return_index=True)[1]] = True
            won &= ~np.isin(pairs, taken)
            taken = np.append(taken[np.isin(taken // width, group[waiting[~won]])], pairs[won])
        chosen[waiting[won]] = offered[waiting[won], best[won]]
        scores[waiting, best] = -np.inf
        waiting = waiting[~won]
    return chosen
