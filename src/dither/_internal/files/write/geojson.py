"""Trips as GeoJSON: a feature for each, which is a line, or a point if it has only one."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.atomic import check_writable, replacing
from dither._internal.errors import InputError
from dither._internal.files.table import Table

GEOJSON = ".geojson"
_MAX_BYTES = 1_000_000_000


def write_geojson(table: Table, path: Path, ids: Sequence[str], places: Sequence[str]) -> None:
    """`places` is the longitude and the latitude, or one column that holds each row's whole path."""
    check_writable(path, (GEOJSON,))
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (points, properties) in enumerate(_trips(table, ids, places)):
            shape = (
                {"type": "LineString", "coordinates": points}
                if len(points) > 1
                else {"type": "Point", "coordinates": points[0]}
            )
            feature = {"type": "Feature", "geometry": shape, "properties": properties}
            file.write(",\n" if number else "\n")
            file.write(json.dumps(feature, default=lambda moment: moment.isoformat()))
        file.write("\n]}\n")


def _trips(
    table: Table, ids: Sequence[str], places: Sequence[str]
) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """A column that has a value for each point becomes a list."""
    if len(places) == 1:
        for row in table.rows():
            properties = dict(zip(table.names, row, strict=True))
            numbers = list(map(float, re.findall(r"-?\d[\d.e+-]*", properties.pop(places[0]))))
            yield list(zip(numbers[::2], numbers[1::2], strict=True)), properties
        return
    start = 0
    for _, run in groupby(table[ids[0]].data):
        trip = table.take(slice(start, start := start + sum(1 for _ in run)))
        lists = {name: trip[name].tolist() for name in table.names}
        points = list(zip(*(lists.pop(name) for name in places), strict=True))
        yield points, {name: values[0] if name in ids else values for name, values in lists.items()}


def read_geojson(path: Path) -> list[NDArray[np.float64]]:
    """Each feature's points, as rows of longitude and latitude."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path.name} is too large to read as GeoJSON. Write the trips as .parquet.")
        shapes = [feature["geometry"] for feature in json.loads(path.read_bytes())["features"]]
        lines = [
            np.array(shape["coordinates"], float, ndmin=2)
            for shape in shapes
            if shape and shape["coordinates"]
        ]
        if any(line.ndim != 2 or line.shape[1] < 2 for line in lines):
            raise ValueError
        return [line[:, :2] for line in lines]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise InputError(
            f"{path.name} is not a GeoJSON FeatureCollection of LineStrings and Points."
        ) from None
