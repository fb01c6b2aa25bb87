"""Reading both sets of trips and gathering the scores."""

from dataclasses import dataclass, replace

import numpy as np

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.files.read import Files, Origin
from dither._internal.files.read.foreign import opened
from dither._internal.files.write import GEOJSON, read_geojson
from dither._internal.kinds.trajectory.scores.distances import Scored, score_movement, score_symbols
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.source import TripSource
from dither._internal.kinds.trajectory.trusted.trip_rows import TripColumns, read_tracks
from dither._internal.pages.scores import WARNING
from dither._internal.spec import ColumnType

_MAX_POINTS = 2_000_000  # beyond this, trips are sampled


@dataclass(frozen=True)
class TripScores:
    table: str
    distances: dict[str, float]
    real: dict[str, float]
    synthetic: dict[str, float]
    prediction: dict[str, float]
    warning: str = WARNING


@dataclass(frozen=True)
class TripComparison:
    scores: TripScores
    real: Tracks
    made: Tracks
    scored: Scored


def compare_trips(warehouse: Warehouse, name: str, columns: TripColumns, synthetic: Origin) -> TripComparison:
    if isinstance(synthetic, Files) and synthetic.path.suffix.lower() == GEOJSON and columns.moving:
        made = _from_geojson(synthetic)
    else:
        made = _from_table(warehouse, name, columns, synthetic)
    with warehouse.check({name: columns.names}) as checked:
        real = TripSource(name, columns).unprotected_tracks(checked.data)
    for title, tracks in ((name, real), (synthetic.name, made)):
        if not tracks.trip.size:
            raise InputError(f"{title} has no trips to compare.")
    figures = [_figures(each, columns.moving) for each in (real, made)]
    real, made = _sampled(real), _sampled(made)
    scored = (score_movement if columns.moving else score_symbols)(real, made)
    scores = TripScores(name, scored.distances, figures[0], figures[1], scored.prediction)
    return TripComparison(scores, real, made, scored)


def _from_geojson(origin: Files) -> Tracks:
    lines = read_geojson(origin.path)
    lon, lat = np.concatenate([np.zeros((0, 2)), *lines]).T
    tracks = Tracks.of(np.array([len(line) for line in lines], int), lon=lon, lat=lat)
    return tracks.where((np.abs(lon) <= 180) & (np.abs(lat) <= 90))


def _from_table(warehouse: Warehouse, name: str, columns: TripColumns, origin: Origin) -> Tracks:
    declared = warehouse.spec.tables[name]
    with opened(origin, warehouse.work, warehouse.spec.unit.timezone) as file:
        unit = file.twin(declared.id_column) if declared.id_column else None
        if columns.packed:
            columns = replace(columns, trip=None, time=())
        twins = {title: file.twin(title) for title in columns.names}
        lacking = [title for title, twin in twins.items() if not twin]
        if lacking or not (unit or columns.trip or columns.packed):
            raise InputError(
                f"{origin.name} lacks {', '.join(lacking) or declared.id_column}, which {name} has."
            )
        made_up: dict[str | None, ColumnType] = {
            columns.trip: "text",
            columns.sequence: "text",
            columns.lat: "number",
            columns.lon: "number",
        }
        wanted, fields = {}, {}
        for i, (title, twin) in enumerate(twins.items()):
            assert twin
            kind = made_up.get(title, declared.columns[title].type)
            kind = file.type_of(twin) if title == columns.order else kind
            wanted[f"f{i}"], fields[title] = (twin, kind), (f"f{i}", kind)
        if unit:
            wanted["owner"] = unit, "text"
        rows = file.rows(wanted)
        relation = rows if unit else f"(SELECT *, 0 AS owner FROM {rows})"
        return read_tracks(file.connection, relation, fields, columns)


def _figures(tracks: Tracks, moving: bool) -> dict[str, float]:
    figures = {
        "trips": tracks.starts.size,
        "points": tracks.trip.size,
        "median_points": round(np.median(tracks.sizes)),
    }
    if not moving:
        return figures | {"symbols": tracks.symbols.size}
    geometry = tracks.geometry
    return figures | {
        "median_length_km": float(np.median(geometry.length)),
        "median_diameter_km": float(np.median(geometry.diameter)),
    }


def _sampled(tracks: Tracks) -> Tracks:
    count = tracks.starts.size
    kept = np.random.default_rng(0).permutation(count) < count * _MAX_POINTS / tracks.trip.size
    return tracks if kept.all() else tracks.where(kept[tracks.trip])
