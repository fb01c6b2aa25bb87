"""Synthetic trips as a table, in the form that the real one has."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import time

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.files import Column, Table, column_of
from dither._internal.kinds.trajectory.clock import DAY
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.trip_rows import BETWEEN_SYMBOLS, TripColumns
from dither._internal.postprocess.drawn_rows import made_up_ids
from dither._internal.spec import ColumnType

_DIGITS = 6  # of a degree, which is a tenth of a metre
_YEARS = (-62_135_596_800, 253_402_300_799)  # 1 to 9999, in seconds since 1970


def as_rows(tracks: Tracks, columns: TripColumns, ids: list[str], types: Mapping[str, ColumnType]) -> Table:
    """With the columns of `types`, in its order. Each trip is a unit of its own."""
    rows = tracks.starts if columns.packed else np.arange(tracks.trip.size)
    lon, lat = tracks.lon.round(_DIGITS), tracks.lat.round(_DIGITS)
    made: dict[str | None, np.ndarray] = dict(_times(tracks.time[rows], columns, types))
    for name in ids:
        made[name] = made_up_ids(tracks.trip[rows], types[name])
    if columns.path:
        made[columns.path] = _paths(
            tracks, lon, lat, wkt=columns.path.lower() in ("wkt", "geom", "geometry", "linestring")
        )
    elif columns.sequence:
        made[columns.sequence] = _sequences(tracks, columns.separator)
    elif columns.symbol:
        made[columns.symbol] = column_of(tracks.symbols, types[columns.symbol]).data[tracks.code]
    else:
        made |= {columns.lon: lon, columns.lat: lat}
    made[columns.order] = rows - tracks.starts[tracks.trip[rows]] + 1
    cells: list[Column] = [column_of(made[name], kind) for name, kind in types.items()]
    return Table(tuple(types), tuple(types.values()), tuple(cells))


def _joined(tracks: Tracks, pieces: list[str], between: str, around: str = "{}") -> np.ndarray:
    trips = zip(tracks.starts.tolist(), tracks.ends.tolist(), strict=True)
    return np.array([around.format(between.join(pieces[start : end + 1])) for start, end in trips], object)


def _sequences(tracks: Tracks, separator: str | None) -> np.ndarray:
    """As JSON lists if a symbol would otherwise be read as two."""
    if separator or not any(re.search(BETWEEN_SYMBOLS, symbol) for symbol in tracks.symbols):
        return _joined(tracks, tracks.symbols[tracks.code].tolist(), separator or " ")
    quoted = np.array([json.dumps(symbol, ensure_ascii=False) for symbol in tracks.symbols], object)
    return _joined(tracks, quoted[tracks.code].tolist(), ",", "[{}]")


def _paths(tracks: Tracks, lon: Floats, lat: Floats, wkt: bool) -> np.ndarray:
    points = zip(lon.tolist(), lat.tolist(), strict=True)
    if not wkt:
        return _joined(tracks, [f"[{x},{y}]" for x, y in points], ",", "[{}]")
    shapes = np.where(tracks.sizes > 1, "LINESTRING ", "POINT ").astype(object)
    return np.asarray(np.add(shapes, _joined(tracks, [f"{x} {y}" for x, y in points], ", ", "({})")))


def _times(
    seconds: Floats, columns: TripColumns, types: Mapping[str, ColumnType]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each column takes what it can hold of the time that is left."""
    for place, (name, factor) in enumerate(columns.time, start=1):
        kind, step = types[name], DAY if types[name] == "date" else factor
        whole, rest = np.divmod(np.clip(seconds, *_YEARS) if kind in ("date", "timestamp") else seconds, step)
        if kind == "number" and place == len(columns.time):
            yield name, (seconds / step).round(3)
        elif kind == "text":
            clock = (
                time(second // 3600 % 24, second // 60 % 60, second % 60)
                for second in whole.astype(int).tolist()
            )
            yield name, np.array(list(map(str, clock)), object)
        elif kind == "timestamp":
            yield name, whole.astype(np.int64).astype("datetime64[s]")
        else:
            yield name, np.clip(whole, -(2**62), 2**62).astype(np.int64)
        seconds = rest
