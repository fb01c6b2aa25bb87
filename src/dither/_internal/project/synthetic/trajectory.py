"""Synthetic trips."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dither._internal.accounting import Loss
from dither._internal.files import write_text
from dither._internal.files.foreign import origin_of
from dither._internal.project.arguments import Source
from dither._internal.project.synthetic import latest_label
from dither._internal.relational import Warehouse
from dither._internal.release import Gate, Plan
from dither._internal.spec import find_name
from dither._internal.trajectory import Roles, SavedTrips, plan_trajectories, trip_columns


def plan(
    warehouse: Warehouse,
    table: str,
    offered: Loss,
    *,
    method: str = "auto",
    rows: int | None = None,
    region: str | Sequence[float] | None = None,
    alphabet: str | Sequence[Any] | None = None,
    trip: str | None = None,
    time: str | None = None,
    order: str | None = None,
    lat: str | None = None,
    lon: str | None = None,
    path: str | None = None,
    symbol: str | None = None,
    sequence: str | None = None,
    separator: str | None = None,
) -> Plan:
    roles = Roles(trip, time, order, lat, lon, path, symbol, sequence, separator)
    return plan_trajectories(
        warehouse.spec, table, offered, roles, method=method, trips=rows, region=region, alphabet=alphabet
    )


def evaluate(
    gate: Gate,
    table: str,
    synthetic: Source,
    page: Path | None,
    *,
    trip: str | None = None,
    time: str | None = None,
    order: str | None = None,
    lat: str | None = None,
    lon: str | None = None,
    path: str | None = None,
    symbol: str | None = None,
    sequence: str | None = None,
    separator: str | None = None,
) -> dict[str, Any]:
    """With no column named, they are those of the table's latest synthetic trips."""
    from dither._internal.evaluate.trips import compare_trips

    spec, roles = gate.warehouse.spec, Roles(trip, time, order, lat, lon, path, symbol, sequence, separator)
    name = find_name(table, spec.tables, "table")
    latest = None if any(roles) else latest_label(gate, name, ("trajectory",))
    model = latest and gate.recall(latest["release"])._model
    columns = SavedTrips.parse(model, "The latest model").columns if model else None
    if not (columns and set(columns.names) <= set(spec.tables[name].columns)):
        columns = trip_columns(name, spec.tables[name], roles)
    comparison = compare_trips(gate.warehouse, name, columns, origin_of(synthetic, "synthetic"))
    if page:
        from dither._internal.report.trips import trips_html

        write_text(page, trips_html(comparison), private=True)
    return asdict(comparison.scores)
