"""The tables of a release: counts, and for free from those, microdata and the noisy measurements."""

import base64
import json
import zlib
from collections.abc import Sequence
from functools import reduce

import numpy as np

from dither._internal.core.release import Answer
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.hierarchy.estimates import Measurement
from dither._internal.kinds.hierarchy.geography import Geography
from dither._internal.kinds.hierarchy.intervals import Intervals
from dither._internal.kinds.hierarchy.rounding import Counts

COUNT, MEASURED, DEVIATION = "count", "measured", "deviation"
ENDS = (f"{COUNT}_low", f"{COUNT}_high")
MAX_ROWS = 20_000_000


def _crossed(areas: Table, cells: Table, count: int) -> Table:
    """Every area beside each of `count` cells."""
    area, cell = np.divmod(np.arange(len(areas) * count), count)
    return areas.take(area).beside(cells.take(cell))


def counts_answer(
    geography: Geography, categories: Table, counts: Sequence[Counts], intervals: Sequence[Intervals]
) -> Answer:
    """`categories` has a row for each cell."""
    areas = reduce(Table.above, map(geography.codes, range(len(counts))))
    table = _crossed(areas, categories, counts[0].size)
    table = table.beside(Table.single(COUNT, np.concatenate(counts).ravel(), "integer"))
    low = np.concatenate([level.low[:, :-1] for level in intervals]).ravel()
    high = np.concatenate([level.high[:, :-1] for level in intervals]).ravel()
    ends = (column_of(np.minimum(end, 2**62), "integer", np.isinf(end)) for end in (low, high))
    return Answer(table.beside(Table(ENDS, ("integer", "integer"), tuple(ends))), table.names)


def microdata_table(geography: Geography, counts: Table) -> Table:
    """A row for everyone that the leaves count."""
    repeats = np.where(counts[geography.leaves.names[-1]].mask, 0, counts[COUNT].data)
    if repeats.sum() > MAX_ROWS:
        raise InputError(
            f"The microdata would have {repeats.sum():,} rows, and the limit is {MAX_ROWS:,}. The counts are "
            "stored: ask again without microdata, which is free."
        )
    return counts.select(counts.names[:-1]).take(np.repeat(np.arange(repeats.size), repeats))


def packed(measurements: Sequence[Measurement]) -> str:
    """The measurements as JSON, to be stored beside the counts."""
    entries = [
        {
            "level": one.level,
            "columns": one.columns,
            "shape": one.values.shape,
            "deviation": one.deviation,
            "values": base64.b64encode(zlib.compress(one.values.astype("<f8").tobytes(), 1)).decode(),
        }
        for one in measurements
    ]
    return json.dumps({"format": 1, "measurements": entries})


def measurements_table(geography: Geography, counts: Table, stored: str) -> Table:
    """Each noisy count as it was drawn. The columns that it is summed over are empty, and not in `measured`."""
    entries = json.loads(stored)["measurements"]
    shape = np.max([entry["shape"] for entry in entries], axis=0)[1:]
    categories = counts.select(counts.names[len(geography.leaves.names) : -1])
    places, parts = np.arange(shape.prod()).reshape(shape), []
    for entry in entries:
        values = np.frombuffer(zlib.decompress(base64.b64decode(entry["values"])), "<f8")
        cells = categories.take(np.ravel(places[tuple(map(slice, entry["shape"][1:]))]))
        for i, column in enumerate(cells.columns):
            column.mask |= i not in entry["columns"]
        title = ",".join(categories.names[i] for i in entry["columns"]) or "total"
        figures = (
            column_of(np.full(values.size, title, object), "text"),
            column_of(values, "number"),
            column_of(np.full(values.size, entry["deviation"]), "number"),
        )
        keys = _crossed(geography.codes(entry["level"]), cells, values.size // entry["shape"][0])
        parts.append(keys.beside(Table((MEASURED, COUNT, DEVIATION), ("text", "number", "number"), figures)))
    return reduce(Table.above, parts)
