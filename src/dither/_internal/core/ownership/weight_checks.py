"""What the steward should know of a column of survey weights, before the charge. It is exact, so it goes no further."""

from collections.abc import Iterator

import numpy as np

from dither._internal.core.bounding import Records
from dither._internal.core.ownership.private_data import PrivateData
from dither._internal.notes import Note

_ALARMING = 0.1  # a share of rows with no weight that suggests the wrong column
_UNEVEN = 10  # units for each one that their weights are worth
_EDGES = 2.0 ** np.arange(-64, 68, 0.25)
_MOST_ROWS = 1 << 20  # that are counted of one unit


def check_weights(table: str, weight: str, data: PrivateData) -> Iterator[Note]:
    weighted = data.records(table, [], weight)
    rows, kept = _rows(data.records(table, [])), _rows(weighted)
    if rows and not kept:
        yield Note("Name another column as the weight.", True, f"no row of {table} has a positive {weight}")
    elif kept < rows:
        text = f"{rows - kept:,} of {rows:,} rows have no positive {weight}, and are left out."
        yield Note(text, serious=rows - kept > _ALARMING * rows)
    if kept:
        counts = weighted.weight_histogram(_EDGES)
        units = counts._values * counts.step
        effective = (units @ _EDGES) ** 2 / (units @ _EDGES**2)  # Kish's effective sample size
        if effective * _UNEVEN < units.sum():
            yield Note(
                f"{weight} is so uneven that {units.sum():,.0f} units are worth about {effective:,.0f} of equal "
                "weight. Noise hides weights that few units have, so those will count for less. Check for mistakes.",
                serious=True,
            )


def _rows(records: Records) -> int:
    return int(records.sizes().bounded(_MOST_ROWS, 1, grid=_MOST_ROWS)._values[0])
