"""From rows to trips. A table has a row for each point, or a row for each trip with all its points in one cell.

Privacy. A trip is the rows of one owner that share a trip id, so no trip has two owners. A row is dropped for its own
values, or for repeating a row of its own trip. Trips and points are sorted by their values alone, ties included, so
the order of the file plays no part. None of this SQL can raise on a value.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dither._internal.files import Connection, Table, literal
from dither._internal.files.read.cells import trimmed
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.spec import NUMERIC, ColumnType

MAX_POINTS = 2**16  # that are read of a trip in one cell, or made for any

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_PAIR = literal(rf"""{_NUMBER}["'\s,]+{_NUMBER}""")
BETWEEN_SYMBOLS = r"""(->|[\s,;>|\[\]"'])+"""
_QUOTED_LIST = literal(r'\s*\[\s*".*')


@dataclass(frozen=True)
class TripColumns:
    """What each column is for. There is exactly one of `lat` with `lon`, `path`, `symbol` and `sequence`."""

    trip: str | None = None
    # The time of a point, or of a trip that is one row, is the sum of these columns, each times its factor.
    time: tuple[tuple[str, int], ...] = ()
    order: str | None = None  # orders points, after the time
    lat: str | None = None
    lon: str | None = None
    path: str | None = None
    symbol: str | None = None
    sequence: str | None = None
    separator: str | None = None  # between the symbols of a sequence

    @property
    def moving(self) -> bool:
        return bool(self.lat or self.path)

    @property
    def packed(self) -> bool:
        """Whether a row is a whole trip."""
        return bool(self.path or self.sequence)

    @property
    def ordering(self) -> list[str]:
        return [name for name, _ in self.time] + ([self.order] if self.order else [])

    @property
    def names(self) -> list[str]:
        named = (self.trip, *self.ordering, self.lat, self.lon, self.path, self.symbol, self.sequence)
        return list(dict.fromkeys(name for name in named if name))


Fields = Mapping[str, tuple[str, ColumnType]]
"""The SQL and the type of each column."""


def points_sql(relation: str, fields: Fields, columns: TripColumns) -> str:
    """Every point in a relation with an `owner`, as: owner, trip, turn, time, place, placed and ordered.

    `turn` sorts the points of a trip. A point counts if it is both `placed` and `ordered`.
    """
    sql = {name: field for name, (field, _) in fields.items()}
    parts = (f"{_seconds(*fields[name])} * {factor}" for name, factor in columns.time)
    time = f"({' + '.join(parts) or 'NULL::DOUBLE'})"
    if columns.packed:
        cell = f"CAST({sql[columns.path or columns.sequence or '']} AS VARCHAR)"
        relation = f"""(
            SELECT owner, trip, time, unnest(pieces) AS piece, generate_subscripts(pieces, 1) AS turn FROM (
                SELECT owner, {time} AS time, ({_pieces(cell, columns)})[:{MAX_POINTS}] AS pieces,
                    row_number() OVER (ORDER BY owner, {time}, {cell}) AS trip
                FROM {relation}))"""
        if columns.path:
            relation = f"""(SELECT *, regexp_extract(piece, {_PAIR}, ['lon', 'lat']) AS pair FROM {relation}
                WHERE regexp_matches(piece, '[0-9]|null|NULL|[nN]a[nN]'))"""
        else:
            relation = f"(FROM {relation} WHERE {trimmed('piece')} <> '')"
        keys, ordered = "trip, turn, time", "true"
        lon, lat, symbol = "TRY_CAST(pair.lon AS DOUBLE)", "TRY_CAST(pair.lat AS DOUBLE)", trimmed("piece")
    else:
        trip = sql[columns.trip] if columns.trip else "0"
        turn = ([time] if columns.time else []) + ([sql[columns.order]] if columns.order else [])
        keys = f"{trip} AS trip, {{{', '.join(f'k{i}: {key}' for i, key in enumerate(turn))}}} AS turn, {time} AS time"
        ordered = " AND ".join(f"{key} NOTNULL" for key in (trip, *turn))
        lon, lat, symbol = (sql.get(name or "", "") for name in (columns.lon, columns.lat, columns.symbol))
    if columns.moving:
        place = f"{{lon: {lon}::DOUBLE + 0, lat: {lat}::DOUBLE + 0}}"
        # A receiver with no fix reports 0, 0.
        placed = "abs(place.lon) <= 180 AND abs(place.lat) <= 90 AND (place.lon <> 0 OR place.lat <> 0)"
    else:
        place, placed = f"CAST({symbol} AS VARCHAR)", "place NOTNULL"
    return f"""(SELECT *, coalesce({placed}, false) AS placed
        FROM (SELECT owner, {keys}, {place} AS place, {ordered} AS ordered FROM {relation}))"""


def _seconds(field: str, kind: ColumnType) -> str:
    if kind in NUMERIC:
        return f"CASE WHEN abs({field}::DOUBLE) < 1e19 THEN {field}::DOUBLE END"
    return f"epoch(TRY_CAST({field} AS TIME))" if kind == "text" else f"epoch({field})"


def _pieces(cell: str, columns: TripColumns) -> str:
    if columns.path:  # JSON closes each point with a bracket, and WKT puts commas between them
        return f"string_split({cell}, CASE WHEN contains({cell}, '[') THEN ']' ELSE ',' END)"
    if columns.separator:
        return f"string_split({cell}, {literal(columns.separator)})"
    parsed = f"TRY_CAST(TRY_CAST({cell} AS JSON) AS VARCHAR[])"
    listed = f"CASE WHEN regexp_full_match({cell}, {_QUOTED_LIST}) THEN {parsed} END"
    return f"coalesce({listed}, regexp_split_to_array({cell}, {literal(BETWEEN_SYMBOLS)}))"


def read_tracks(connection: Connection, relation: str, fields: Fields, columns: TripColumns) -> Tracks:
    """Points that tie are put in the order of a hash, as sorting them by place would make trips drift one way."""
    connection.execute(
        f"""
        CREATE OR REPLACE TABLE trip_points AS SELECT
            {"" if columns.packed else "DISTINCT"} owner, trip, turn, time, place
        FROM {points_sql(relation, fields, columns)} WHERE placed AND ordered
        """
    )
    symbols, places = np.zeros(0, object), "place.lon AS lon, place.lat AS lat, 0 AS code"
    if not columns.moving:
        symbols = Table.from_sql(connection, "SELECT DISTINCT place FROM trip_points ORDER BY 1")[
            "place"
        ].data
        places = "0::DOUBLE AS lon, 0::DOUBLE AS lat, dense_rank() OVER (ORDER BY place) - 1 AS code"
    found = connection.execute(
        f"""
        SELECT dense_rank() OVER (ORDER BY owner) - 1 AS unit, dense_rank() OVER (ORDER BY owner, trip) - 1 AS number,
            coalesce(time, 'nan') AS time, {places}
        FROM trip_points ORDER BY number, turn, hash(turn, place), place
        """
    ).fetchnumpy()
    connection.execute("DROP TABLE trip_points")
    unit, trip, time, lon, lat, code = map(np.asarray, found.values())
    return Tracks(unit, trip, time, lon, lat, code.astype(np.intp), symbols)
