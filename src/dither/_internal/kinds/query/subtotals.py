"""Making counts and sums add up between tables that group the same rows more and less finely.

Where the finer table has every group, the coarser is its sum, and both measurements inform it. Where it has had groups
held back, the coarser is measured in full, and the difference is a row of its own. All of this is post-processing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.core.sql.context import Figure
from dither._internal.core.sql.summaries import REST
from dither._internal.files import Table
from dither._internal.kinds.query.estimates import MISS, Ends, Estimate
from dither._internal.kinds.query.released import ReleasedTable

OTHER = "(other)"
_CLEAR = (
    1.3  # half-widths of a 95% interval, by which a total must exceed its parts to show that some are missing
)
_GRID_ERROR = 1e-4  # of a sum, from cutting what each unit adds to a fixed-point grid
_ROUNDS = 10

Values = dict[Figure, Floats]


@dataclass(frozen=True)
class _Link:
    """One aggregate, in a finer table and a coarser one."""

    fine: Figure
    coarse: Figure
    parent: Indices  # the coarser row of each finer one, or the number of coarser rows if it has none
    margins: tuple[Floats, Floats]  # of the finer and the coarser measurements
    is_positive: bool
    is_whole: bool
    is_never_negative: bool  # for certain

    def sums(self, fine: Floats) -> Floats:
        return totals(self.parent, fine[: self.parent.size], self.margins[1].size + 1)[:-1]

    def spread(self, gaps: Floats, is_fixed: bool) -> Floats:
        """Each finer row's part of its parent's gap, by their variances."""
        own = self.margins[0] ** 2
        together = self.sums(own) + (0 if is_fixed else self.margins[1] ** 2)
        parts: Floats = own * np.append(gaps / np.maximum(together, 1e-300), 0)[self.parent]
        return parts

    def rounded(self, values: Floats) -> Floats:
        """Whole numbers with the same sum under each parent, as nearly as can be."""
        values = np.maximum(values, 0) if self.is_never_negative else values
        if not self.is_whole:
            return values
        order, result = np.argsort(self.parent, kind="stable"), np.empty(values.size)
        result[order] = np.diff(np.rint(np.cumsum(values[order])), prepend=0)
        return result


class Subtotals:
    def __init__(self, tables: Mapping[str, ReleasedTable]) -> None:
        self._closed: dict[Figure, list[_Link]] = {}
        self._open: list[tuple[_Link, Indices]] = []  # with the coarser rows that get a row for the rest
        self._bounded: list[_Link] = []  # where the finer rows are only some of the parts
        self.tables = dict(tables)
        for name in sorted(tables, key=lambda name: -len(tables[name].key_names)):
            if not tables[name].is_agreed:
                self._link(name, tables)
        values = self.settled(self.values)
        for name, table in self.tables.items():
            estimates = {c: replace(e, values=values[Figure(name, c)]) for c, e in table.estimates.items()}
            self.tables[name] = replace(table, estimates=estimates)

    @property
    def values(self) -> Values:
        return {
            Figure(name, c): e.values
            for name, table in self.tables.items()
            for c, e in table.estimates.items()
        }

    def _link(self, name: str, tables: Mapping[str, ReleasedTable]) -> None:
        fine = tables[name]
        coarser = [
            other
            for other, table in tables.items()
            if table.family == fine.family and set(table.key_names) < set(fine.key_names)
        ]
        coarser.sort(
            key=lambda other: (len(tables[other].key_names), tables[other].key_names == fine.key_names[:-1])
        )
        links = {other: _links(name, fine, other, tables[other]) for other in reversed(coarser)}
        every = [link for each in links.values() for link in each]
        if fine.is_complete and not (fine.found and any(self._shows_gap(link) for link in every)):
            for link in every:
                self._closed.setdefault(link.fine, []).append(link)
        elif every:
            nearest = next(other for other in links if links[other])
            self._add_rest(name, fine, tables[nearest], links[nearest])
            self._bounded += [link for link in every if link.is_positive]

    def _shows_gap(self, link: _Link) -> bool:
        values = self.values
        gap = values[link.coarse][: link.margins[1].size].sum() - values[link.fine].sum()
        rounding = _GRID_ERROR * np.abs(values[link.fine]).sum()
        return bool(abs(gap) > _CLEAR * np.linalg.norm(np.concatenate(link.margins)) + rounding)

    def _add_rest(self, name: str, fine: ReleasedTable, coarse: ReleasedTable, links: list[_Link]) -> None:
        """Only a key that is text can say what such a row is."""
        extra, *more = (key for key in fine.key_names if key not in coarse.key_names)
        is_text = not more and fine.keys.types[fine.keys.names.index(extra)] == "text"
        parents = np.arange(len(coarse) if is_text and fine.audience is None else 0)
        self._open += [(link, parents) for link in links]
        if not parents.size:
            return
        keys = Table.single(extra, [OTHER] * parents.size, "text").beside(
            Table.single(REST, parents >= 0, "boolean")
        )
        keys = fine.keys.above(keys.beside(coarse.keys.select(coarse.key_names)).select(fine.keys.names))
        of_column = {link.fine.column: link for link in links}
        estimates = {
            column: _with_rest(estimate, coarse.estimates.get(column), of_column.get(column), parents.size)
            for column, estimate in fine.estimates.items()
        }
        self.tables[name] = replace(fine, keys=keys, estimates=estimates)

    def settled(self, values: Values) -> Values:
        """These values, or a draw of them, moved as little as will make them add up."""
        values, summed = dict(values), set[Figure]()
        for name, table in self.tables.items():
            kept = table.within_wholes({column: values[Figure(name, column)] for column in table.estimates})
            values |= {Figure(name, column): each for column, each in kept.items()}
        for figure, links in self._closed.items():
            if figure in summed:
                continue
            fine = values[figure]
            for link in links:
                is_fixed = link.coarse in summed
                for _ in range(_ROUNDS if is_fixed else 1):  # what a row cannot give up falls to the others
                    fine = fine + link.spread(
                        values[link.coarse][: link.margins[1].size] - link.sums(fine), is_fixed
                    )
                    fine = np.maximum(fine, 0) if link.is_never_negative and is_fixed else fine
            values[figure] = links[0].rounded(fine)
            for link in links:
                if link.coarse not in summed:
                    coarse = values[link.coarse] = values[link.coarse].copy()
                    parents = np.unique(link.parent[link.parent < link.margins[1].size])
                    coarse[parents] = link.sums(values[figure])[parents]
                    summed.add(link.coarse)
        for (
            link
        ) in self._bounded:  # parts that exceed their whole give way to it, as far as they are less certain
            fine = values[link.fine] = values[link.fine].copy()
            gaps = values[link.coarse][: link.margins[1].size] - link.sums(fine)
            moved = fine[: link.parent.size] + link.spread(np.minimum(gaps, 0), False)
            fine[: link.parent.size] = np.maximum(moved, np.minimum(fine[: link.parent.size], 0))
        for link in self._bounded:  # the finest come first
            coarse = values[link.coarse] = values[link.coarse].copy()
            own = coarse[: link.margins[1].size]
            own[:] = np.maximum(own, link.sums(_shown(link, values[link.fine])))
        for link, parents in self._open:
            fine = _shown(link, values[link.fine][: link.parent.size])
            rest = _shown(link, values[link.coarse][: link.margins[1].size]) - link.sums(fine)
            values[link.fine] = np.concatenate([fine, rest[parents]])
        return values


def _shown(link: _Link, values: Floats) -> Floats:
    return np.rint(values) if link.is_whole else values


def _links(name: str, fine: ReleasedTable, other: str, coarse: ReleasedTable) -> list[_Link]:
    if not (len(fine) and len(coarse)):
        return []
    parent: Indices = np.zeros(len(fine), np.intp)
    if keys := coarse.key_names:
        places = {key: place for place, key in enumerate(coarse.keys.select(keys).rows())}
        parent = np.array([places.get(key, len(coarse)) for key in fine.keys.select(keys).rows()])
    links = []
    for column, aggregate in fine.aggregates.items():
        if aggregate.function in ("count", "sum") and column in coarse.estimates:
            ours, theirs = fine.estimates[column], coarse.estimates[column]
            if np.isfinite(ours.values).all() and np.isfinite(theirs.values).all():
                figures, margins = (
                    (Figure(name, column), Figure(other, column)),
                    (_margin(ours), _margin(theirs)),
                )
                # Amounts are taken to be positive if nothing that was measured says otherwise.
                rest = theirs.values.sum() - ours.values.sum() + np.linalg.norm(np.concatenate(margins))
                seems_positive = (
                    (ours.interval(MISS)[1] > 0).all() and np.median(ours.values) > 0 and rest > 0
                )
                is_positive = aggregate.possible[0] >= 0 or bool(seems_positive)
                links.append(
                    _Link(
                        *figures,
                        parent,
                        margins,
                        is_positive,
                        aggregate.is_integer,
                        aggregate.possible[0] >= 0,
                    )
                )
    return links


def _margin(estimate: Estimate) -> Floats:
    """Half the interval's width. An open end counts as a few times the other."""
    low, high = estimate.interval(MISS)
    near = np.nan_to_num(np.minimum(estimate.values - low, high - estimate.values), posinf=1e100)
    result: Floats = np.maximum(np.where(np.isfinite(high - low), (high - low) / 2, 3 * near), 1e-9)
    return result


def _with_rest(fine: Estimate, coarse: Estimate | None, link: _Link | None, count: int) -> Estimate:
    """With a row for the rest under each coarser row. It has no figure for an aggregate that does not add up."""
    values = np.full(count, np.nan) if not (link and coarse) else coarse.values - link.sums(fine.values)

    def interval(miss: float) -> Ends:
        low, high = fine.interval(miss)
        least, most = np.full(count, -np.inf), np.full(count, np.inf)
        if link and coarse:
            below, above = (np.abs(end - coarse.values) for end in coarse.interval(miss))
            less, more = (np.sqrt(link.sums((end - fine.values) ** 2)) for end in (low, high))
            least, most = values - np.hypot(below, more), values + np.hypot(above, less)
            least, most = (np.maximum(end, 0) if link.is_positive else end for end in (least, most))
        return np.concatenate([low, least]), np.concatenate([high, most])

    return replace(fine, values=np.concatenate([fine.values, values]), interval=interval)
