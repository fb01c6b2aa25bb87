"""A private table as trips: the handle for a plan, and what the steward should know first."""

from dataclasses import dataclass

from dither._internal.core.ownership import PrivateData, raw
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.kinds.trajectory.partitions import Region, Span
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.kinds.trajectory.trusted.trip_rows import Fields, TripColumns, points_sql, read_tracks
from dither._internal.notes import Note

_ALARMING = 0.2  # a share of points left out that suggests a wrong column


@dataclass(frozen=True)
class TripSource:
    table: str
    columns: TripColumns
    region: Region | None = None  # points outside a declared one are left out
    alphabet: tuple[str, ...] = ()  # likewise
    span: Span | None = None  # times outside it order their points, and are not measured

    def trips(self, data: PrivateData) -> Trips:
        trips = Trips(self.unprotected_tracks(data))
        return trips.within(self.region) if self.region else trips

    def unprotected_tracks(self, data: PrivateData) -> Tracks:
        """The real trips, for the steward's evaluation. A plan must not call this itself."""
        return read_tracks(raw.connection(data), table_sql(self.table), self._fields(data), self.columns)

    def check(self, data: PrivateData) -> list[Note]:
        """For the steward only."""
        found = self._faults(data)
        columns, region = self.columns, self.region
        turn = " and ".join(columns.ordering)
        unplaced = "have missing or impossible coordinates, or 0, 0" if columns.moving else "have no symbol"
        outside = f"lie outside the region {region}" if region else "have a symbol that is not declared"
        faults = (
            ("unplaced", "points", f"{unplaced}, and are left out"),
            (
                "unordered",
                "points",
                f"have no {' or '.join(filter(None, (columns.trip, *columns.ordering)))}, and are left out",
            ),
            ("outside", "points", f"{outside}, and are left out"),
            ("empty", "rows", "hold no point that can be read, and are left out"),
            ("repeated", "points", "repeat the time and place of another in their trip, and count once"),
            ("tied", "points", f"share their {turn} with another of their trip, so their order is arbitrary"),
            ("unsorted", "trips", f"are not in order of {turn} in the file, and are sorted"),
            ("single", "trips", "have one point, and are kept"),
            ("untimed", "points", "have a time that is out of range, which only orders them"),
        )
        return [
            Note(
                f"{self.table}: {found[fault]:,} of {found[whole]:,} {whole} {words}.",
                "left out" in words and found[fault] > _ALARMING * found[whole],
            )
            for fault, whole, words in faults
            if found[fault]
        ]

    def _fields(self, data: PrivateData) -> Fields:
        table = data.spec.tables[self.table]
        return {name: (column_sql(table, name), column.type) for name, column in table.columns.items()}

    def _faults(self, data: PrivateData) -> dict[str, int]:
        region, alphabet, (first, last) = self.region, self.alphabet, self.span or (0, None)
        table, inside = table_sql(self.table), "list_contains($alphabet, place)" if alphabet else "true"
        if region:
            inside = f"""(place.lon - {region.west} + 360) % 360 <= {region.width} + 1e-9
                AND place.lat BETWEEN {region.south} AND {region.north}"""
        result = raw.connection(data).execute(
            f"""
            WITH points AS MATERIALIZED (
                SELECT *, row_number() OVER () AS line FROM {points_sql(table, self._fields(data), self.columns)}),
            kept AS (
                SELECT *, turn < lag(turn) OVER (PARTITION BY owner, trip ORDER BY line) AS back
                FROM points WHERE placed AND ordered),
            trips AS (
                SELECT count(*) AS size, count(DISTINCT turn) AS turns, count(DISTINCT (turn, place)) AS unlike,
                    bool_or(back) AS unsorted
                FROM kept GROUP BY owner, trip)
            FROM (SELECT count(*) AS rows FROM {table}), (
                SELECT count(*) AS points, count(*) FILTER (NOT placed) AS unplaced,
                    count(*) FILTER (placed AND NOT ordered) AS unordered,
                    count(*) FILTER (placed AND ordered AND NOT ({inside})) AS outside,
                    count(*) FILTER (time NOT BETWEEN {first} AND {1e19 if last is None else last}) AS untimed
                FROM points), (
                SELECT count(*) AS trips, count(*) FILTER (unlike = 1) AS single,
                    count(*) FILTER (unsorted) AS unsorted, sum(size - unlike) AS repeated, sum(unlike - turns) AS tied
                FROM trips)
            """,
            {"alphabet": list(alphabet)} if alphabet else None,
        )
        found = {
            name: value or 0
            for (name, *_), value in zip(result.description, result.fetchall()[0], strict=True)
        }
        return found | {"empty": (found["rows"] - found["trips"]) * self.columns.packed}
