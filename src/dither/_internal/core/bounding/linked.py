"""Columns for `Records` that come from a row's parent, its children, its siblings or a public table.

Privacy. Rows meet only where their addresses are equal, and an address names its unit (`ownership.linked_rows`). So
each new value follows from rows of the row's own unit and from public values. No row is added, dropped or given
another weight, and so the argument of `Records` holds for the result. Where several rows have the address that is
sought, the one with the lowest `PLACE` is taken, which the unit's own rows decide.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices, run_starts, totals
from dither._internal.core.bounding.cells import Cells
from dither._internal.core.bounding.records import Records, _Column
from dither._internal.core.bounding.siblings import Feature, Repeated, Siblings

# No real column can have these names.
GROUP = "\0group"  # the address of the row's parent
PLACE = "\0place"  # among the rows of its unit, in order
ROWS, FIRST, LAST = "\0rows", "\0first", "\0last"  # of a row's children

_CENT = 0.0051  # that rounding can take off a sum, for each of its terms

Public = tuple[NDArray[Any], Indices]
"""A column of a public table: its sorted values, and each row's place among them, or one past the end if missing."""


def joined(
    records: Records, link: str, other: Records, key: str, names: Mapping[str, float | None]
) -> Records:
    """With these columns of the row of `other` whose address `key` is this row's `link`.

    Where there is no such row, a column has the value that `names` gives it.
    """
    return records._changed(partial(_joined, link, key, dict(names)), other)


def summarised(records: Records, key: str, children: Records, time: str | None) -> Records:
    """With `ROWS`, the number of each row's children. With a `time`, also their `FIRST`, and `LAST` if they differ."""
    return records._changed(partial(_summarised, key, time), children)


def adding_up(
    records: Records, name: str, column: str, key: str, children: Records, factors: Sequence[str]
) -> Records:
    """With 1 where a column is the sum over the row's children of the product of `factors`, and 0 where it is not.

    It is missing for a row with no children. They are added in order of `PLACE`.
    """
    return records._changed(partial(_adding_up, name, column, key, tuple(factors)), children)


def along(records: Records, features: Mapping[str, Feature]) -> Records:
    return records._changed(partial(_along, dict(features)))


def numbered(records: Records, columns: Mapping[str, tuple[str, Cells]]) -> Records:
    """With columns that hold the number of another column's cell."""
    return records._changed(partial(_numbered, dict(columns)))


def looked_up(records: Records, item: str, columns: Mapping[str, Public]) -> Records:
    """With columns of the public row whose number is in `item`."""
    return records._changed(partial(_looked_up, item, dict(columns)))


def compared(records: Records, name: str, one: str, other: str) -> Records:
    """With a column that is 1 where two of one type agree, 0 where they do not, and missing if both are."""
    return records._changed(partial(_compared, name, one, other))


def _with(records: Records, columns: Mapping[str, _Column]) -> Records:
    return replace(records, _columns={**records._columns, **columns})


def _rows_at(link: _Column, other: Records, key: str) -> Indices:
    """For each link, the row of `other` that has it as its key, or one past the last."""
    keys, count = other._columns[key], other._unit.size
    order = np.lexsort((other._columns[PLACE].codes, keys.codes))
    order = order[run_starts(keys.codes[order])]
    rows = np.full(keys.values.size + 2, count)
    rows[keys.codes[order]] = order
    return np.asarray(rows[Cells(keys.values).place(link.values)][link.codes])


def _joined(
    link: str, key: str, names: Mapping[str, float | None], records: Records, other: Records
) -> Records:
    rows, columns = _rows_at(records._columns[link], other, key), {}
    for name, absent in names.items():
        column = other._columns[name]
        if absent is None:
            columns[name] = replace(column, codes=np.append(column.codes, column.values.size)[rows])
        else:
            columns[name] = _whole_numbers(np.append(column.numbers(), absent)[rows], int(absent) + 1)
    return _with(records, columns)


def _summarised(key: str, time: str | None, records: Records, children: Records) -> Records:
    parent, count = _rows_at(children._columns[GROUP], records, key), records._unit.size
    found = {ROWS: np.bincount(parent, minlength=count + 1).astype(np.float64)}
    if time:
        times = children._columns[time].numbers()
        for name, function in ((FIRST, np.fmin), (LAST, np.fmax)):
            found[name] = np.full(count + 1, np.nan)
            function.at(found[name], parent, times)
        found[LAST][found[ROWS] < 2] = np.nan
    return _with(records, {name: _Column.of_numbers(values[:count]) for name, values in found.items()})


def _adding_up(
    name: str, column: str, key: str, factors: Sequence[str], records: Records, children: Records
) -> Records:
    parent, count = _rows_at(children._columns[GROUP], records, key), records._unit.size
    amounts, order = np.ones(parent.size), np.argsort(children._columns[PLACE].codes)
    for factor in factors:
        amounts = amounts * np.nan_to_num(children._columns[factor].numbers())
    sums, rows = (totals(parent[order], each, count + 1)[:count] for each in (amounts[order], None))
    agrees = np.abs(records._columns[column].numbers() - sums) <= np.minimum(_CENT * rows, 0.5)
    return _with(records, {name: _Column.of_numbers(np.where(rows > 0, agrees, np.nan))})


def _along(features: Mapping[str, Feature], records: Records) -> Records:
    groups = records._columns[GROUP].codes
    order = np.lexsort((records._columns[PLACE].codes, groups))
    siblings, columns = Siblings(run_starts(groups[order])), {}
    for name, feature in features.items():
        column, results = records._columns[feature.source], np.empty(order.size)
        values = column.codes.astype(np.float64) if isinstance(feature, Repeated) else column.numbers()
        if order.size:
            results[order] = feature.of(values[order], siblings)
        columns[name] = _Column.of_numbers(np.where(np.isfinite(results), results + 0.0, np.nan))
    return _with(records, columns)


def _whole_numbers(numbers: NDArray[Any], size: int) -> _Column:
    """Of numbers from 0 to `size` - 1."""
    return _Column(np.arange(float(size)), np.arange(size, dtype=np.uint64), numbers.astype(np.int32))


def _numbered(columns: Mapping[str, tuple[str, Cells]], records: Records) -> Records:
    made = {}
    for name, (source, cells) in columns.items():
        column = records._columns[source]
        made[name] = _whole_numbers(cells.place(column.values)[column.codes], cells.size)
    return _with(records, made)


def _looked_up(item: str, columns: Mapping[str, Public], records: Records) -> Records:
    numbers, made = records._columns[item].numbers(), {}
    for name, (values, codes) in columns.items():
        rows = np.nan_to_num(numbers, nan=codes.size).astype(np.intp).clip(0, codes.size)
        made[name] = _Column(
            values, np.arange(values.size, dtype=np.uint64), np.append(codes, values.size)[rows]
        )
    return _with(records, made)


def _compared(name: str, one: str, other: str, records: Records) -> Records:
    ours, theirs = records._columns[one], records._columns[other]
    places = Cells(theirs.values).place(ours.values)[ours.codes]
    empty = theirs.codes == theirs.values.size
    agree = np.where(empty, np.where(ours.codes == ours.values.size, np.nan, 0), places == theirs.codes)
    return _with(records, {name: _Column.of_numbers(agree)})
