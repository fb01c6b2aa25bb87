"""A released table: noisy aggregates by group. Nothing here sees private data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.sql.summaries import REST
from dither._internal.files import Table
from dither._internal.kinds.query.aggregates import Aggregate, Argument
from dither._internal.kinds.query.aggregations import type_of
from dither._internal.kinds.query.estimates import MISS, Estimate
from dither._internal.kinds.query.keys import Selection
from dither._internal.kinds.query.measurements import Measured
from dither._internal.kinds.query.sections import Section
from dither._internal.spec import TEMPORAL, ColumnType

_FALSE_GAP = 0.01
_LUCK = 1.5  # times the threshold, which a group that was held back may truly have
_NEAR = 0.5


@dataclass(frozen=True)
class ReleasedTable:
    family: str
    keys: Table  # with the column REST
    found: tuple[str, ...]  # the keys that were found in the data
    aggregates: dict[str, Aggregate]
    estimates: dict[str, Estimate]
    held_back: dict[str, Estimate]  # the total over groups held back, where that was measured
    missing: float  # the largest share of units that those may have, or 0 if none clearly has any
    doubt: float  # the same, also if groups reach down towards the threshold, so that some are likely to lie below it
    held_back_size: float  # how large one of those could be, beside the smallest that is shown
    audience: Estimate | None  # each group's units, if those decide whether it is kept
    is_complete: bool  # it has every group, as far as can be seen
    is_agreed: bool = False  # it is from a book, and so adds up with the other tables of that

    @staticmethod
    def of(section: Section, measured: Measured) -> "ReleasedTable":
        names, size = list(section.aggregations[0].keys), 1 if measured.keys is None else len(measured.keys)
        keys = Table.single(REST, np.zeros(size, bool), "boolean")
        missing, doubt, size_ratio = gaps_of(measured.selection) if measured.selection else (0.0, 0.0, 1.0)
        return ReleasedTable(
            section.aggregations[0].family,
            keys if measured.keys is None else measured.keys.renamed(names).beside(keys),
            tuple(names[: section.private]),
            section.columns,
            {column: measured.estimates[aggregate] for column, aggregate in section.columns.items()},
            {c: measured.held_back[a] for c, a in section.columns.items() if a in measured.held_back},
            missing,
            doubt,
            size_ratio,
            measured.estimates[section.audience] if section.audience else None,
            not (missing or section.shortlist or section.is_selective),
        )

    def with_audience(self, least: int | None) -> "ReleasedTable":
        """Without the groups that may have fewer units, or none."""
        if not self.audience:
            return self
        kept = np.flatnonzero(self.audience.interval(MISS)[0] >= (least or 1))
        if kept.size == len(self):
            return self
        units = np.maximum(self.audience.values, 1e-9)
        missing = min(self.missing + float(1 - units[kept].sum() / units.sum()) + 1e-9, 1)
        return replace(
            self,
            keys=self.keys.take(kept),
            found=tuple(self.key_names),
            estimates={column: estimate.take(kept) for column, estimate in self.estimates.items()},
            missing=missing,
            doubt=max(self.doubt, missing),
            held_back_size=_LUCK,
            is_complete=False,
        )

    def with_others_as_groups(self) -> "ReleasedTable":
        """A book's rows for all other values become groups like the rest, so that nothing is missing."""
        if not self.is_agreed:
            return self
        keys = Table.single(REST, np.zeros(len(self), bool), "boolean")
        keys = self.keys.select(self.key_names).beside(keys)
        return replace(self, keys=keys, found=(), missing=0, doubt=0, is_complete=True)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def key_names(self) -> list[str]:
        return [name for name in self.keys.names if name != REST]

    def within_wholes(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """No count of some rows or units is left above the count of them all."""
        result = dict(values)
        for whole, outer in self.aggregates.items():
            for part, inner in self.aggregates.items():
                if part != whole and is_part(inner, outer):
                    result[part] = np.fmin(result[part], result[whole])
        return result

    def table(self, values: Mapping[str, Floats] | None = None, keys: Table | None = None) -> Table:
        """With its estimates, but for the columns that `values` has."""
        table = self.keys if keys is None else keys
        for column, aggregate in self.aggregates.items():
            own = (values or {}).get(column, self.estimates[column].values)
            table = table.beside(typed(column, own, type_of(aggregate)))
        return table


def gaps_of(selection: Selection) -> tuple[float, float, float]:
    """`missing`, `doubt` and `held_back_size`, as a released table has them."""
    (outside, inside), margin = selection.coverage.values, selection.coverage.margin(_FALSE_GAP)[0]
    most = float(np.clip((max(outside, 0) + margin) / max(outside + inside, 1), 1e-9, 1))
    missing, size_ratio = most if outside > margin or not len(selection.keys) else 0, 1.0
    if selection.threshold and len(selection.keys):
        size_ratio = min(_LUCK * selection.threshold / max(selection.weights.min(), 1e-9), _LUCK)
    return missing, most if size_ratio > _NEAR and not selection.faint else missing, size_ratio


def is_part(inner: Aggregate, outer: Aggregate) -> bool:
    is_of_all = outer.argument == Argument(weight=inner.argument.weight)
    if not is_of_all or outer.function not in ("count", "units"):
        return False
    is_flag = inner.function == "sum" and inner.argument.bounds == (0, 1)
    return inner.function == "units" or (outer.function == "count" and (inner.is_count or is_flag))


def typed(name: str, values: Floats, kind: ColumnType) -> Table:
    """What is not a number of that type is NULL. Dates and timestamps are given in microseconds."""
    missing = ~(np.abs(values) < (np.inf if kind == "number" else 2.0**63))
    values = np.where(missing, 0, values) + 0.0
    if kind in TEMPORAL:
        missing |= (values < -6.2e16) | (values > 2.5e17)  # the years 5 to 9892
        return Table.single(name, np.where(missing, 0, values).astype("datetime64[us]"), kind, missing)
    return Table.single(name, np.rint(values) if kind == "integer" else values, kind, missing)


def as_floats(table: Table, name: str) -> Floats:
    column = table[name]
    values: NDArray[np.generic] = column.data
    if column.dtype.kind == "M":
        values = column.data.astype("datetime64[us]").astype(np.int64)
    return np.where(np.ma.getmaskarray(column), np.nan, values.astype(np.float64))
