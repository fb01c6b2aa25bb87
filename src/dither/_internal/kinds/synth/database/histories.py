"""The times of a group's rows: when they start, how long they go on, and the gaps between. All post-processing.

A start is held as a portion of the window in which the times can lie, and a span as a portion of what is left of that.
So no history runs past its window, or begins before its parent. Gaps are drawn to suit the span, and stretched to fill
it. Last, all times are moved in step to where the column's own model has its rows, which restores seasons, weekdays
and hours. That is left out for regular histories, such as weekly ones, whose gaps it would blur.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.binning.codes import nearest
from dither._internal.core.bounding import Cells
from dither._internal.core.bounding.formulas import DAY, Formula
from dither._internal.core.bounding.linked import FIRST
from dither._internal.core.bounding.siblings import Siblings
from dither._internal.core.bounding.time_formulas import WHOLE, Limit
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.recodings import Bound, Duration
from dither._internal.postprocess.saved_model import Stored

_REGULAR = 0.75  # the share of gaps that the two commonest lengths have
_SPIKE = 0.05  # of the gaps


class Window(Stored):
    """Where the times of a group can lie, as its parent's row decides."""

    ends: tuple[float, float]
    floor: Bound | None = None
    ceiling: Bound | None = None
    duration: Duration | None = None  # if the times are counted from one of the parent's

    @property
    def limits(self) -> list[Formula]:
        """Formulas for the least time and the greatest. Their first source only gives the number of rows."""
        counted = self.duration.difference if self.duration else None
        start = [self.duration.start] if self.duration else []
        return [
            Limit((FIRST, bound.time, *start), end, is_upper, bound.lengths, counted)
            if bound
            else Limit((FIRST,), end, is_upper)
            for end, bound, is_upper in (
                (self.ends[0], self.floor, False),
                (self.ends[1], self.ceiling, True),
            )
        ]


class History(Stored):
    variable: str
    step: PositiveFloat
    session: NonNegativeFloat = 0  # gaps of no more steps than this stay as they are drawn
    window: Window
    start: Decoder
    span: Decoder
    gap: Decoder

    def ends(self, parents: Mapping[str, Floats], starts: Floats, spans: Floats) -> tuple[Floats, ...]:
        """In steps: where each group can start, does start, is to end, and must end by."""
        sources = {**parents, FIRST: starts}
        low, high = (each.of(*(sources[name] for name in each.sources)) for each in self.window.limits)
        low = np.ceil(low / self.step - 1e-6)
        high = np.maximum(np.floor(high / self.step + 1e-6), low)
        first = low + np.rint((high - low) * starts / WHOLE)
        return low, first, first + np.rint((high - first) * np.nan_to_num(spans) / WHOLE), high

    def times(self, ends: tuple[Floats, ...], gaps: Floats, siblings: Siblings) -> Floats:
        """In steps. `gaps` are as they were drawn, and 0 for a first row."""
        low, first, last, high = ends
        group = siblings.group
        stretches = (gaps > 0) & ~np.isin(gaps, self._exact_gaps())
        room = last - first - totals(group, gaps * ~stretches)
        factor = room / np.maximum(totals(group, gaps * stretches), 1)
        gaps = np.where(stretches, np.maximum(gaps * factor[group], 1), gaps)
        length = totals(group, gaps)
        first = np.clip(np.floor(high - length + 1e-6), low, first)
        squeeze = np.minimum((high - first) / np.maximum(length, 1e-9), 1)
        return np.asarray(first[group] + np.rint(siblings.running(gaps * squeeze[group])))

    def placed(
        self,
        times: Floats,
        floors: Floats,
        siblings: Siblings,
        typical: Floats,
        decoder: Decoder,
        generator: np.random.Generator,
    ) -> Floats:
        """The variable's values, from times and each group's floor, in steps.

        `typical` are sorted values that the variable's own model drew.
        """
        values = times * self.step
        if self._gap_shares()[1][:2].sum() > _REGULAR:
            return _existing(values, typical, decoder)
        opens = siblings.first | (np.diff(times, prepend=0) > self.session)
        session = np.cumsum(opens) - 1
        order = np.lexsort((generator.random(session[-1] + 1), times[opens]))
        sizes, ranks = np.bincount(session)[order], np.empty(order.size)
        ranks[order] = (np.cumsum(sizes) - sizes / 2) / times.size
        moved = typical[(ranks * typical.size).astype(np.intp)]
        moved = np.minimum(moved[session] + values - values[opens][session], typical[-1])
        if not self.window.floor or self.window.duration:
            return np.asarray(moved)
        # The parent's time does not move with the rest, so its group moves back, by whole weeks to keep the weekdays.
        week = {"date": 7, "timestamp": 7 * DAY}.get(decoder.declared.type, self.step)
        ranks = np.searchsorted(np.sort(times), floors) / times.size
        moves = typical.take((ranks * typical.size).astype(np.intp), mode="clip") - floors * self.step
        back = np.where(floors >= times.min(), np.rint(moves / week) * week, 0)
        return _existing(moved - back[siblings.group], typical, decoder)

    def _gap_shares(self) -> tuple[Floats, Floats]:
        """The lengths that have a bin of their own, commonest first, and their shares of the gaps that are not 0."""
        edges, mass = np.array(self.gap.edges[1:]), np.array(self.gap.mass[1:-2])
        shares = np.where(np.diff(edges) == 1, mass, 0) / max(mass.sum(), 1e-9)
        order = np.argsort(-shares, kind="stable")
        return edges[1:][order], shares[order]

    def _exact_gaps(self) -> Floats:
        """Those that stand far above the lengths next to them, as a week does."""
        lengths, shares = self._gap_shares()
        share_of = dict(zip(lengths.tolist(), shares.tolist(), strict=True))
        beside = [share_of.get(length - 1, 0) + share_of.get(length + 1, 0) for length in lengths.tolist()]
        is_regular = (np.arange(shares.size) < 2) & (shares[:2].sum() > _REGULAR)
        exact: NDArray[np.bool_] = (shares > _SPIKE) & (is_regular | (shares > 1.5 * np.array(beside)))
        return lengths[exact]


def _existing(values: Floats, typical: Floats, decoder: Decoder) -> Floats:
    """One that the column cannot have takes the nearest typical one."""
    known = np.array(decoder.mass)[leaves_of(decoder, values)] > 0
    known &= np.isin(values, decoder.existing) if decoder.existing else True
    return np.where(known, values, typical[nearest(typical, values)])


def leaves_of(decoder: Decoder, values: Floats) -> Indices:
    """Of numbers, some of which may be missing."""
    places = Cells(np.array(decoder.listed, np.float64), np.array(decoder.edges)).place(values)
    return np.where(np.isnan(values), places[-1], places[:-1])
