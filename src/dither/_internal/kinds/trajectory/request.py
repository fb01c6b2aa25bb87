"""Checking a request for synthetic trips, and turning it into a plan from public facts."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from typing import Any

import numpy as np

from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import PreviewMeter
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError
from dither._internal.files.write import GEOJSON, TABLE_SUFFIXES
from dither._internal.kinds.trajectory.clock import DAY, Timing
from dither._internal.kinds.trajectory.columns import Roles, trip_columns
from dither._internal.kinds.trajectory.measurements import TRIPS_SHARE
from dither._internal.kinds.trajectory.ngrams import MAX_SYMBOLS
from dither._internal.kinds.trajectory.partitions import CENTURIES, Region, Span
from dither._internal.kinds.trajectory.plan import TrajectoryPlan
from dither._internal.kinds.trajectory.saved import MAX_TRIPS, SavedTrips
from dither._internal.kinds.trajectory.trusted.source import TripSource
from dither._internal.kinds.trajectory.trusted.trip_rows import TripColumns
from dither._internal.spec import TEMPORAL, ColumnType, TableSpec, as_number, find_name, rough

# The first of each is the default.
_MOVEMENT_METHODS, _SYMBOL_METHODS = ("second-order", "first-order"), ("ngram",)
_SHARE = 0.05  # of the charge, for a typical one of the measurements


@dataclass(frozen=True)
class TrajectoryOptions(Options, Roles):
    """Synthetic trips. `rows` is their number."""

    table: str
    _: KW_ONLY
    method: str = "auto"
    rows: int | None = None
    region: str | Sequence[float] | None = None
    alphabet: str | Sequence[Any] | None = None

    def plan(self, catalog: Catalog) -> TrajectoryPlan:
        spec, offered = catalog.spec, self.offered(catalog.spec)
        name = find_name(self.table, spec.tables, "table")
        declared = spec.tables[name]
        if declared.graph:
            raise InputError(f"{name} is a graph's edge list, and has no trips. Leave out --kind.")
        columns = trip_columns(name, declared, self)
        SavedTrips.check_rows(self.rows, MAX_TRIPS)
        methods = _MOVEMENT_METHODS if columns.moving else _SYMBOL_METHODS
        timing = _timing(declared, columns)
        method = find_name(
            self.method,
            ["auto", *methods],
            f"method for {'movement' if columns.moving else 'symbols'} called",
        )
        method = methods[0] if method == "auto" else method
        source = TripSource(
            name,
            columns,
            _region(declared, columns, self.region),
            _alphabet(declared, columns, self.alphabet),
            timing.span if timing else None,
        )
        searching = not (columns.moving or source.alphabet)
        if searching and not offered.delta:
            raise InputError(
                "Finding the symbols needs a delta above 0. Declare them instead, as --alphabet a,b,c."
            )
        cost = offered.without_delta() if offered.currency == "rho" and not searching else offered
        meter = PreviewMeter(cost)
        if cost.delta:
            meter.concentrate(keep_delta=searching)
        noise = meter.multiplier(meter.share(_SHARE))
        margin = rough(2.2 * meter.multiplier(meter.share(TRIPS_SHARE)))
        ids = list(dict.fromkeys(filter(None, (declared.id_column, columns.trip))))
        return TrajectoryPlan(
            request=f"synthetic trips of {name}",
            identity=[name, method, astuple(columns), source.region, source.alphabet],
            cost=cost,
            reads={name: list(dict.fromkeys([*ids, *columns.names]))},
            names=[name],
            suffixes=(*TABLE_SUFFIXES, GEOJSON) if columns.moving else TABLE_SUFFIXES,
            accuracy=[
                Accuracy(
                    column="trips",
                    margin=margin,
                    description=f"Their number is within about ±{margin:,.0f} (95%), "
                    "times the most that many units have.",
                )
            ],
            mechanisms=[
                (Gaussian if meter.norm == 2 else Laplace).name,
                *(["PrivTree"] if not columns.moving else []),
            ],
            notes=[
                f"The method is {method}. The trips are made up, and each has an id of its own.",
                _reading(columns, ids),
            ],
            units_needed=int(rough((6 if source.region or source.alphabet else 12) * noise)),
            hopeless_share=0.5,
            remedy=f"Declare {'--region' if columns.moving else '--alphabet'}, spend more, or collect more data first.",
            check=source.check,
            source=source,
            ids=ids,
            types=_types(declared, columns, ids),
            timing=timing,
            method=method,
            rows=self.rows,
        )


def _reading(columns: TripColumns, ids: Sequence[str]) -> str:
    if columns.packed:
        return f"A trip is one row, with its points in {columns.path or columns.sequence}."
    places = columns.symbol or f"{columns.lat} and {columns.lon}"
    return f"A trip is the {places} of one {' and '.join(ids)}, in order of {' and '.join(columns.ordering)}."


def _types(table: TableSpec, columns: TripColumns, ids: Sequence[str]) -> dict[str, ColumnType]:
    changed: dict[str | None, ColumnType] = {
        **{name: "integer" if table.columns[name].type == "integer" else "text" for name in ids},
        columns.lat: "number",
        columns.lon: "number",
        columns.sequence: "text",
        columns.order: "integer",
    }
    kept = {*ids, *columns.names}
    return {name: changed.get(name, column.type) for name, column in table.columns.items() if name in kept}


def _region(table: TableSpec, columns: TripColumns, given: str | Sequence[float] | None) -> Region | None:
    if given is None:
        lon, lat = (table.columns[name].bounds if name else None for name in (columns.lon, columns.lat))
        if not (lon and lat):
            return None
        given = (max(lon[0], -180), max(lat[0], -90), min(lon[1], 180), min(lat[1], 90))
    if not columns.moving:
        raise InputError("--region is for coordinates, and these trips are symbols.")
    try:
        region = Region(*map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        region = Region(*[math.nan] * 4)
    if not region.is_valid:
        raise InputError(
            f"A region is west,south,east,north in degrees, as in --region=-8.7,41.1,-8.5,41.3, not {given}."
        )
    return region


def _alphabet(table: TableSpec, columns: TripColumns, given: str | Sequence[Any] | None) -> tuple[str, ...]:
    column = table.columns[columns.symbol] if columns.symbol else None
    if given is None:
        if not (column and column.values):
            return ()
        given = column.values
    if columns.moving:
        raise InputError("--alphabet is for symbols, and these trips are coordinates.")
    symbols = [str(symbol).strip() for symbol in (given.split(",") if isinstance(given, str) else given)]
    if column and column.type == "integer":
        try:
            symbols = [str(np.int64(symbol)) for symbol in symbols]
        except (ValueError, OverflowError):
            raise InputError(f"{columns.symbol} holds whole numbers, so its alphabet must too.") from None
    if not all(symbols) or not 0 < len(set(symbols)) <= MAX_SYMBOLS:
        raise InputError(
            f"An alphabet has 1 to {MAX_SYMBOLS:,} symbols, none of them empty, as in --alphabet a,b,c."
        )
    return tuple(sorted(set(symbols)))


def _timing(table: TableSpec, columns: TripColumns) -> Timing | None:
    if not columns.time:
        return None
    (name, factor), *finer = columns.time
    column = table.columns[name]
    daily = column.type == "timestamp" or bool(finer)
    if not column.bounds:
        return Timing(CENTURIES if column.type in TEMPORAL else Span(0, None), False, daily)
    seconds = DAY if column.type == "date" else factor
    first, last = (float(as_number(end)) * seconds for end in column.bounds)
    last += seconds - 1  # the last day or hour counts to its end
    return Timing(Span(first, max(last, first + 1e-3)), True, daily)
