"""What a project's raw files say about its declarations. This is for the steward only, and is not private.

The findings name columns and never quote a value.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from dither._internal.advice.deployment import is_person_id, scope_of
from dither._internal.advice.findings import Finding, finding
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.sql.relations import table_sql
from dither._internal.files import Connection
from dither._internal.spec import ColumnSpec, ProjectSpec, TableSpec

_FEW = 2  # units


def examine(warehouse: Warehouse) -> tuple[int, list[Finding]]:
    """About how many units there are, and what looks wrong."""
    spec = warehouse.spec
    tables = {name: table for name, table in spec.tables.items() if not table.public}
    reads = {
        name: [title for title, c in table.columns.items() if c.bounds or c.values or is_person_id(title)]
        for name, table in tables.items()
    }
    with warehouse.check(reads) as checked:
        findings = [
            found
            for name, table in tables.items()
            for i, title in enumerate(table.columns)
            if title in reads[name]
            for found in _column(checked.connection, spec, name, title, f"f{i}")
        ]
        return checked.units, findings


def _column(
    connection: Connection, spec: ProjectSpec, name: str, title: str, field: str
) -> Iterator[Finding]:
    table, where = spec.tables[name], f"{name}.{title}"
    column = table.columns[title]
    held = (
        f"(SELECT {field} AS v, count(DISTINCT owner) AS n FROM {table_sql(name)} WHERE v NOTNULL GROUP BY v)"
    )
    low, high, at_low, at_high, distinct, rarest, widest = connection.execute(
        f"SELECT min(v), max(v), arg_min(n, v), arg_max(n, v), count(*), min(n), max(n) FROM {held}"
    ).fetchall()[0]
    if not distinct:
        return
    if column.bounds:
        yield from _bounds(where, column, ((low, at_low), (high, at_high)))
    declared = set(column.values or ())
    suspect = distinct == len(column.values or ()) and rarest <= _FEW
    if suspect and declared == {v for (v,) in connection.execute(f"SELECT v FROM {held}").fetchall()}:
        yield finding(
            "keys-from-data",
            "serious",
            f"The values declared for {where} are exactly those in the data, and one of them belongs to at most "
            f"{_FEW} units. If the list was copied from the data, it shows that they are there.",
            "Declare a list from a public source, or remove `values` so that Dither finds the keys privately.",
        )
    if is_person_id(title) and widest > 1 and _may_be_events(table):
        yield finding(
            "event-level-unit" if spec.unit.kind == "event" else "unit-oversold",
            "warning" if spec.unit.kind == "event" else "serious",
            f"The unit is one {spec.unit.name}, but the same {where} appears in several. Someone who is k units "
            "is protected at only k times epsilon.",
            f'Start a project with --unit {title}. If single events are meant, set kind = "event" under [unit].',
        )


def _may_be_events(table: TableSpec) -> bool:
    return table.row_unit or scope_of(table.unit or "") == "event"


def _bounds(where: str, column: ColumnSpec, extremes: tuple[tuple[Any, int], ...]) -> Iterator[Finding]:
    """A bound that equals the data's extreme is telling, unless it is a round number that anyone might choose."""
    met = [
        (end, units) for end, (seen, units) in zip(column.bounds or (), extremes, strict=True) if end == seen
    ]
    odd = [units for end, units in met if not _is_round(end)]
    fix = "Declare bounds from public knowledge, or remove `bounds` so that Dither finds them privately."
    if odd and min(odd) <= _FEW:
        reason = (
            f"A bound declared for {where} is exactly the most extreme value in the data, which at most {_FEW} "
            "units have. If it was copied from the data, it publishes their value."
        )
        yield finding("bounds-from-data", "serious", reason, fix)
    elif odd and len(met) == 2:
        reason = (
            f"The bounds of {where} are exactly its least and greatest values. That is safe only if public."
        )
        yield finding("bounds-from-data", "note", reason, fix)


def _is_round(bound: Any) -> bool:
    """Such as 500, 120, 0.25, or the first or last day of a month."""
    if isinstance(bound, date):
        return 1 in (bound.day, (bound + timedelta(1)).day) if bound.year < date.max.year else True
    digits = f"{abs(bound):.12e}".split("e")[0].replace(".", "").rstrip("0")
    return len(digits) < 2 or (len(digits) == 2 and (digits[1] == "5" or 100 <= abs(bound) < 1000))
