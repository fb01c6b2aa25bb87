"""A book's counts, sums and means, in every table and margin. All of this is post-processing.

Each figure is from the tables that agree. Its interval is from the measurements as they were, which are unbiased.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.kinds.query.book.agreement import Cells, agreeing
from dither._internal.kinds.query.book.basis import Axes, Basis, spread_over, summed
from dither._internal.kinds.query.book.joint import JointMeasurer
from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.book.links import Link, extended
from dither._internal.kinds.query.book.rounding import rounded
from dither._internal.kinds.query.book.support import support_of
from dither._internal.kinds.query.book.variables import Domain
from dither._internal.kinds.query.estimates import MISS, Estimate
from dither._internal.kinds.query.released import is_part

ByTable = dict[Axes, Estimate]

_CLEAR = 3  # deviations
_DIGITS = 2  # that a sum of fractions keeps, beyond the first of its noise
_EXACT = 2.0**44  # steps, up to which sums of many cells are still exact in floating point


class BookTables:
    def __init__(
        self, book: Book, domains: Sequence[Domain], links: Sequence[Link], measurer: JointMeasurer
    ) -> None:
        self._links = links
        self.book, self.domains, self.units = book, domains, measurer.units or 1
        self.measured, self.centres = measurer.measured, measurer.centres
        measured = list(filter(None, self.measured.values()))
        self.sizes = [len(domain) for domain in domains]
        self.support = support_of(book, domains, links, measured, self.measured[book.size])
        self._figures: dict[Aggregate, ByTable] = {}
        self.rows = Aggregate("count", book.size[1])

    def figure(self, aggregate: Aggregate) -> ByTable:
        """Of a count, sum or mean, or the "centred" sum behind a mean. It lacks the tables that have no such figure."""
        if aggregate.function == "count":
            aggregate = Aggregate("count", aggregate.argument.presence)
        if aggregate not in self._figures:
            self._figures[aggregate] = self._built(aggregate)
        return self._figures[aggregate]

    def _built(self, aggregate: Aggregate) -> ByTable:
        function, argument = aggregate.function, aggregate.argument
        for (kind, measured), joint in self.measured.items():
            if (kind, measured) == (function, argument):
                found = {axes: estimates.total(each) for axes, each in joint.totals.items()} if joint else {}
                return self._agreed(aggregate, found, bool(joint and joint.is_positive and kind != "centred"))
        centred, count = (
            self.measured.get(need) for need in (("centred", argument), ("count", argument.presence))
        )
        if not (centred and count):
            return {}
        centre, sums, counts = (
            self.centres[argument].value,
            self.figure(Aggregate("centred", argument)),
            self.figure(Aggregate("count", argument)),
        )
        if function == "sum":
            found = {
                axes: replace(
                    estimates.total(own, count.totals[axes].scaled(centre)),
                    values=sums[axes].values + centre * counts[axes].values,
                )
                for axes, own in centred.totals.items()
            }
            return self._agreed(aggregate, found, centred.is_positive)
        means = {}
        for axes, own in centred.totals.items():
            mean = estimates.mean(own, count.totals[axes], centre, argument.bounds)
            least = 2 * count.totals[axes].deviation
            agreed = np.clip(
                centre + sums[axes].values / np.maximum(counts[axes].values, least), *aggregate.possible
            )
            low, high = mean.interval(MISS)
            is_usable = (counts[axes].values > least) & (low <= agreed) & (agreed <= high)
            mean = replace(mean, values=np.where(is_usable, agreed, mean.values))
            means[axes] = mean if argument.bounds else mean.without_guesses()
        return means

    def _agreed(self, aggregate: Aggregate, found: ByTable, is_positive: bool) -> ByTable:
        if not found:
            return {}
        step, wider = _step(aggregate, found), {extended(axes, self._links, self.sizes) for axes in found}
        known = {axes: self._cells(aggregate, axes, each, is_positive, step) for axes, each in found.items()}
        basis = Basis(self.sizes, wider)
        known |= {
            axes: self._unmeasured(axes, known, is_positive) for axes in basis.tables if axes not in known
        }
        values = rounded(agreeing(basis, known), known, is_positive)
        least = 0 if is_positive and (aggregate.possible[0] >= 0 or self.book.host.rows.single) else -np.inf
        return {
            axes: replace(each.within(least, np.inf), values=_times(values[axes].ravel(), step))
            for axes, each in found.items()
        }

    def _cells(
        self, aggregate: Aggregate, axes: Axes, own: Estimate, is_positive: bool, step: float
    ) -> Cells:
        """A cell with no rows has no sum, and a count of some rows is at most that of all."""
        assert own.deviation is not None
        possible = self.support.possible(axes)
        most: Floats = np.where(possible.ravel(), np.inf, 0)
        if aggregate != self.rows and (rows := self.figure(self.rows).get(axes)):
            most[(rows.values == 0) & (np.abs(own.values) < _CLEAR * own.deviation)] = 0
            if is_part(aggregate, self.rows):
                most = np.floor(rows.values / step + 1e-6)
        least = np.zeros(most.size) if is_positive else -most
        deviations = np.maximum(own.deviation / step, 1e-6)
        shape = possible.shape
        return Cells(
            (own.values / step).reshape(shape),
            deviations.reshape(shape),
            least.reshape(shape),
            most.reshape(shape),
        )

    def _unmeasured(self, table: Axes, known: Mapping[Axes, Cells], is_positive: bool) -> Cells:
        """A table that only ties others together. It starts as its largest measured margin, spread over its cells."""
        axes = max(
            (axes for axes in known if set(axes) <= set(table)), key=lambda axes: known[axes].values.size
        )
        possible = self.support.possible(table).astype(np.float64)
        shares = possible / np.maximum(spread_over(summed(possible, table, axes), axes, table), 1)
        most = np.where(possible, np.inf, 0)
        deviations = np.broadcast_to(spread_over(known[axes].deviations, axes, table), possible.shape)
        values = shares * spread_over(known[axes].values, axes, table)
        return Cells(values, deviations, 0 * possible if is_positive else -most, most, is_measured=False)


def _step(aggregate: Aggregate, found: ByTable) -> float:
    """The power of ten to whose multiples a figure is rounded."""
    largest = max(float(np.abs(each.values).sum()) for each in found.values())
    noise = min(float(each.deviation.min()) for each in found.values() if each.deviation is not None)
    wanted = 0 if aggregate.is_integer else math.floor(math.log10(max(noise, 1e-30))) - _DIGITS
    return 10.0 ** max(wanted, math.ceil(math.log10(max(largest, 1e-30) / _EXACT)))


def _times(steps: Floats, step: float) -> Floats:
    """Dividing by a whole power of ten gives the shortest decimals."""
    return steps * step if step >= 1 else steps / round(1 / step)
