"""Reading a table that is asked for off the stored ones, by choosing cells and adding them up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.core.sql.summaries import REST
from dither._internal.core.sql.syntax import written
from dither._internal.files import Table
from dither._internal.kinds.query import estimates
from dither._internal.kinds.query.aggregations import Aggregation
from dither._internal.kinds.query.estimates import Ends, Estimate
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.kinds.query.stored.cells import NotStoredError, Placing, is_function_of, placing
from dither._internal.kinds.query.stored.tables import StoredFigure, StoredTable
from dither._internal.postprocess.totals import multiplier
from dither._internal.spec import ProjectSpec

_ADDITIVE = ("count", "sum")
_MOST_UNSURE = (
    0.05  # of a figure, in values that were too rare to be found and that a test or a key could divide
)
_UNSURE = "Its interval allows for the rows whose values the release does not name."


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
) -> Iterator[tuple[StoredTable, StoredFigure]]:
    """The figures that measure the same thing, over the same rows or more. The least divided come first."""
    meaning = made.meaning
    for table in sorted(stored, key=lambda table: (len(table.keys), -len(table.tests), table.rows)):
        for figure in sorted(table.figures, key=lambda figure: -len(figure.tests)):
            is_same = (table.source, figure.quantity) == (meaning.source, meaning.quantities[column])
            if is_same and set(figure.tests) <= {*meaning.tests, *meaning.filters[column]}:
                yield table, figure


def _derived(spec: ProjectSpec, stored: Sequence[StoredTable], made: Aggregation, column: str) -> _Derived:
    meaning, function = made.meaning, made.aggregates[column].function
    arguments = ", ".join(meaning.quantities[column].arguments).replace('"', "") or "*"
    failure = NotStoredError(f"it has no {function}({arguments}) of these rows")
    for table, figure in _candidates(stored, made, column):
        tests, filters = (
            [test for text, test in each.items() if text not in figure.tests]
            for each in (meaning.tests, meaning.filters[column])
        )
        keys = {name: meaning.keys[name] for name in made.keys}
        nodes = [*keys.values(), *tests, *filters]
        if not all(is_function_of(node, table) for node in nodes):
            if "of these rows" in str(failure):
                wanted = ", ".join(dict.fromkeys(written(each) for each in nodes))
                failure = NotStoredError(
                    f"none of its tables has {function}({arguments}) by {wanted} together"
                )
            continue
        try:
            return _from_table(table, figure, placing(spec, table, keys, tests, filters), made)
        except NotStoredError as error:
            failure = error
    raise failure


def _from_table(table: StoredTable, figure: StoredFigure, cells: Placing, made: Aggregation) -> _Derived:
    if cells.keys.select(list(made.keys)).types != tuple(key.facts.type for key in made.keys.values()):
        raise NotStoredError("a column's type has changed since")
    if not cells.is_counted.any():
        raise NotStoredError("no cell of its tables meets the conditions")
    identities, places = (
        _identities(cells.keys.select(list(made.keys)).beside(_rest(cells))),
        dict[Any, int](),
    )
    for row in np.flatnonzero(cells.in_group):
        places.setdefault(identities[row], int(row))
    numbers = {key: number for number, key in enumerate(places)}
    group = np.array([numbers.get(key, len(numbers)) for key in identities], np.intp)
    keys = (
        cells.keys.select(list(made.keys)).beside(_rest(cells)).take(np.array(list(places.values()), np.intp))
    )
    counted = np.flatnonzero(cells.is_counted)
    sizes, only = np.bincount(group[counted], minlength=len(keys)), np.full(len(keys), -1)
    only[group[counted]] = counted
    chosen = figure.estimate().placed(np.where(sizes == 1, only, -1))
    is_unsure = (cells.may_pass | cells.may_move).any()
    # In a table that lacks some groups, one cell is a whole group only if every key is asked for or held to one value.
    if (sizes == 1).all() and not is_unsure and (table.is_complete or _names_every_key(table, made)):
        return _Derived(keys, chosen, table)
    function = figure.quantity.function
    if not table.is_complete:
        raise NotStoredError(
            "groups were held back from the table that has this, so its cells do not add up to it"
        )

    def merged(own: StoredFigure) -> Estimate:
        return _merged(own.estimate(), table, cells, group, len(keys))

    if function in _ADDITIVE:
        return _Derived(keys, merged(figure), table)
    parts = {each.quantity: each for each in table.figures if each.tests == figure.tests}
    centred, count = (parts.get(figure.quantity._replace(function=name)) for name in ("centred", "count"))
    if function != "avg" or not (centred and count):
        raise NotStoredError(f"its {function} is of other groups, and cannot be put together from those")
    mean = estimates.mean_of(merged(centred), merged(count), centred.centre)
    return _Derived(keys, mean if is_unsure else _either(sizes == 1, chosen, mean), table)


def _rest(cells: Placing) -> Table:
    return Table.single(REST, cells.is_other, "boolean")


def _names_every_key(table: StoredTable, made: Aggregation) -> bool:
    asked = {text_of(node) for node in made.meaning.keys.values()}
    asked |= {text_of(test.this) for test in made.meaning.tests.values() if test.key == "eq"}
    return all(key.expression in asked for key in table.keys)


def _merged(cells_of: Estimate, table: StoredTable, cells: Placing, group: Indices, size: int) -> Estimate:
    """Sums of cells. Their own errors add as variances, and those from units that no cell could see add in full."""
    assert cells_of.deviation is not None

    def by_group(amounts: Floats, kept: Any) -> Floats:
        return totals(group, np.where(kept, amounts, 0), size + 1)[:size]

    values, deviation = by_group(cells_of.values, cells.is_counted), cells_of.deviation
    sizes = np.abs(cells_of.values)
    is_rare = any(not key.has_missing and key.others for key in table.keys)
    if is_rare and sizes[cells.may_pass | cells.may_move].sum() > _MOST_UNSURE * sizes.sum():
        raise NotStoredError(
            "too many rows have values that were too rare to show, and could belong on either side"
        )
    unsure = by_group(sizes, cells.may_pass) + sizes[cells.may_move].sum() + table.doubt * np.abs(values)

    def interval(miss: float) -> Ends:
        low, high = cells_of.interval(miss)
        noise = multiplier(False, miss) * deviation
        ends = []
        for reach in (np.maximum(cells_of.values - low, 0), np.maximum(high - cells_of.values, 0)):
            shared = np.sqrt(np.maximum(reach**2 - noise**2, 0)) if cells_of.unseen else np.zeros(reach.size)
            own = noise if cells_of.unseen else np.maximum(noise, reach)
            ends.append(
                np.hypot(np.sqrt(by_group(own**2, cells.is_counted)), by_group(shared, cells.is_counted))
            )
        return values - ends[0] - unsure, values + ends[1] + unsure

    note = f"{cells_of.note} {_UNSURE}".strip() if unsure.any() else cells_of.note
    return Estimate(
        values, interval, cells_of.unseen, note, np.sqrt(by_group(deviation**2, cells.is_counted))
    )


def _either(is_first: Any, first: Estimate, second: Estimate) -> Estimate:
    def interval(miss: float) -> Ends:
        low, high = np.where(is_first, first.interval(miss), second.interval(miss))
        return low, high

    return replace(second, values=np.where(is_first, first.values, second.values), interval=interval)
