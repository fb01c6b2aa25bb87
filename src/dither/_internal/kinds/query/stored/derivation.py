"""Reading a table that is asked for off the stored ones, by choosing cells and adding them up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sqlglot import exp

from dither._internal.core.sql.summaries import REST
from dither._internal.core.sql.syntax import Node, written
from dither._internal.files import Table
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.aggregations import Aggregation
from dither._internal.kinds.query.estimates import Ends, Estimate
from dither._internal.kinds.query.meaning import Quantity, text_of
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.stored.cells import (
    Mask,
    NotStoredError,
    Placing,
    Wanted,
    is_function_of,
    placing,
)
from dither._internal.kinds.query.stored.sums import Adding
from dither._internal.kinds.query.stored.tables import StoredFigure, StoredTable
from dither._internal.spec import ProjectSpec

_ADDITIVE = ("count", "sum")
_WORDS = {"avg": "mean", "units": "distinct count", "distinct": "distinct count"}


@dataclass(frozen=True)
class _Derived:
    keys: Table  # with the column REST
    estimate: Estimate
    table: StoredTable


def derived_table(
    spec: ProjectSpec, stored: Sequence[StoredTable], uses: Sequence[Aggregation]
) -> ReleasedTable:
    """`uses` are all the aggregations of one released table."""
    first = uses[0]
    if first.waits_for:
        raise NotStoredError(
            "the statement chooses private rows by a noisy figure, which takes a new measurement"
        )
    aggregates = {column: aggregate for made in uses for column, aggregate in made.aggregates.items()}
    if not aggregates:
        raise NotStoredError("a list of keys needs a count beside it, as some of its groups may be empty")
    found = {column: _derived(spec, stored, made, column) for made in uses for column in made.aggregates}
    places: dict[tuple[Any, ...], int] = {}
    keys = next(iter(found.values())).keys.take(slice(0))
    for each in found.values():
        new = [row for row, key in enumerate(_identities(each.keys)) if key not in places]
        keys = keys.above(each.keys.take(np.array(new, np.intp)))
        places = {key: place for place, key in enumerate(_identities(keys))}
    own_estimates = {}
    for column, each in found.items():
        rows = np.full(len(keys), -1)
        rows[[places[key] for key in _identities(each.keys)]] = np.arange(len(each.keys))
        own_estimates[column] = each.estimate.placed(rows).within(*aggregates[column].possible)
    others = keys[REST].data.mean() if len(keys) else 0
    doubt = max(others, *(each.table.doubt for each in found.values()))
    is_complete = all(each.table.is_complete for each in found.values()) and not others
    return ReleasedTable(
        family=first.family,
        keys=keys,
        found=tuple(first.keys) if doubt else (),
        aggregates=aggregates,
        estimates=own_estimates,
        held_back={},
        missing=0 if is_complete else doubt,
        doubt=doubt,
        held_back_size=1,
        audience=None,
        is_complete=is_complete,
        is_agreed=True,
    )


def _identities(keys: Table) -> list[tuple[Any, ...]]:
    """One table may show missing values apart from rare ones, and another together."""
    names = [name for name in keys.names if name != REST]
    return keys.select(names).rows() if names else [()] * len(keys)


def _candidates(
    stored: Sequence[StoredTable], made: Aggregation, column: str
) -> Iterator[tuple[StoredTable, StoredFigure, Wanted]]:
    """The figures of the same rows or more, with what is still to be done to them. The least divided come first.

    After those of the same quantity come plain counts, which give a sum or mean of anything that their keys settle.
    """
    meaning, quantity = made.meaning, made.meaning.quantities[column]
    ways: list[tuple[Quantity, Node | None]] = [(quantity, None)]
    if quantity.function in (*_ADDITIVE, "avg") and (argument := meaning.arguments[column]):
        ways.append((Quantity("count"), argument))
    tables = sorted(stored, key=lambda table: (len(table.keys), -len(table.tests), table.rows))
    for (sought, value), table in product(ways, tables):
        for figure in sorted(table.figures, key=lambda figure: -len(figure.tests)):
            is_same = (table.source, figure.quantity) == (meaning.source, sought)
            if is_same and set(figure.tests) <= {*meaning.tests, *meaning.filters[column]}:
                tests, filters = (
                    [test for text, test in each.items() if text not in figure.tests]
                    for each in (meaning.tests, meaning.filters[column])
                )
                yield (
                    table,
                    figure,
                    Wanted({name: meaning.keys[name] for name in made.keys}, tests, filters, value),
                )


def _derived(spec: ProjectSpec, stored: Sequence[StoredTable], made: Aggregation, column: str) -> _Derived:
    quantity = made.meaning.quantities[column]
    name = f"{quantity.function}({', '.join(quantity.arguments) or '*'})".replace('"', "")
    reasons = {0: f"it has no {name} of these rows"}  # the higher, the nearer a table came
    if quantity.function == "avg" and any(
        figure.quantity == quantity._replace(function="sum") for table in stored for figure in table.figures
    ):
        reasons[0] += ", but it has the sum, which can be divided by COUNT(*) if no value is missing"
    for table, figure, wanted in _candidates(stored, made, column):
        if all(is_function_of(node, table) for node in wanted.nodes):
            try:
                return _from_table(
                    table, figure, wanted, placing(spec, table, wanted), made, quantity.function
                )
            except NotStoredError as error:
                reasons.setdefault(2, str(error))
        elif not wanted.value:
            parts = " and ".join(dict.fromkeys(map(written, wanted.nodes)))
            reasons.setdefault(1, f"none of its tables has {name} by {parts}")
    raise NotStoredError(reasons[max(reasons)])


def _from_table(
    table: StoredTable, figure: StoredFigure, wanted: Wanted, cells: Placing, made: Aggregation, function: str
) -> _Derived:
    keys = cells.keys.select(list(made.keys)).beside(Table.single(REST, cells.is_other, "boolean"))
    if keys.types[:-1] != tuple(key.facts.type for key in made.keys.values()):
        raise NotStoredError("a column's type has changed since")
    if not cells.is_counted.any():
        raise NotStoredError("no cell of its tables meets the conditions")
    identities, firsts = _identities(keys), dict[Any, int]()
    for row in np.flatnonzero(cells.in_group):
        firsts.setdefault(identities[row], int(row))
    numbers = {key: number for number, key in enumerate(firsts)}
    group = np.array([numbers.get(key, len(numbers)) for key in identities], np.intp)
    keys, counted = keys.take(np.array(list(firsts.values()), np.intp)), np.flatnonzero(cells.is_counted)
    is_one, only = np.bincount(group[counted], minlength=len(keys)) == 1, np.full(len(keys), -1)
    only[group[counted]] = counted
    is_one &= not (wanted.value or (cells.may_pass | cells.may_move).any())
    as_stored = figure.estimate().placed(np.where(is_one, only, -1))
    if is_one.all() and (_names_every_key(table, wanted) or (table.is_complete and not table.doubt)):
        return _Derived(keys, as_stored, table)
    if not table.is_complete:
        raise NotStoredError(
            "groups were held back from the table that has this, so its cells do not add up to it"
        )
    adding = Adding(table, cells, group, len(keys))
    if wanted.value:
        return _Derived(keys, adding.of_values(function, figure.estimate()), table)
    if function in _ADDITIVE and figure.estimate().deviation is not None:
        return _Derived(
            keys, _either(is_one & (not table.doubt), as_stored, adding.total(figure.estimate())), table
        )
    parts = {each.quantity: each for each in table.figures if each.tests == figure.tests}
    centred, count = (parts.get(figure.quantity._replace(function=name)) for name in ("centred", "count"))
    if function != "avg" or not (centred and count):
        what = _WORDS.get(function, function.partition("_")[0])
        raise NotStoredError(f"its {what} is of other groups, and cannot be put together from those")
    mean = estimates.mean_of(adding.total(centred.estimate()), adding.total(count.estimate()), centred.centre)
    return _Derived(keys, _either(is_one, as_stored, mean), table)


def _names_every_key(table: StoredTable, wanted: Wanted) -> bool:
    """If so, a cell is a whole group even where the table lacks others."""
    named = [*wanted.keys.values(), *(test.this for test in wanted.tests if isinstance(test, exp.EQ))]
    return {key.expression for key in table.keys} <= set(map(text_of, named))


def _either(is_first: Mask, first: Estimate, second: Estimate) -> Estimate:
    def interval(miss: float) -> Ends:
        low, high = np.where(is_first, first.interval(miss), second.interval(miss))
        return low, high

    return replace(second, values=np.where(is_first, first.values, second.values), interval=interval)
