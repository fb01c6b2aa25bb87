"""From each column's leaves to the cells that a method works on. It uses only what was already noised."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.binning.leaves import Leaves
from dither._internal.binning.marginals import likely_limit
from dither._internal.binning.units import Units
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.graphical.junction import Clique
from dither._internal.graphical.least_squares import Measurement
from dither._internal.kinds.synth.task import Task

SIZE = "\0size"  # the name of the column of unit sizes, which no real column can have
UNIT = "\0unit"  # stands for the id column of a table whose rows are put into units by its database

# Bins for each square root of rows over noise, so that a pair's cells stand above the noise.
_BINS_PER_ROOT = 1.0
_FEWEST_BINS, _MOST_BINS = 4, 40
_COARSENING = 3  # fine cells to each cell of a view
_WORTH_A_VIEW = 0.6  # the most cells that a view may have, as a share of its column's


def prepare(
    records: Records,
    leaves: Mapping[str, Leaves],
    units: Units | None,
    rows: float,
    meter: Meter,
    generator: np.random.Generator,
    progress: Progress,
    *,
    with_views: bool,
    target: str | None,
    together: Sequence[Sequence[str]],
) -> tuple[Task, dict[str, Indices]]:
    """The task, and the cell of each of every column's leaves."""
    # Of one round.
    noise = meter.multiplier(meter.share(1 / (2 * len(leaves)))) * likely_limit(records.cap, meter)
    bins = int(np.clip(_BINS_PER_ROOT * math.sqrt(rows / noise), _FEWEST_BINS, _MOST_BINS))
    cells = {name: column.fine(bins, 2 * noise) for name, column in leaves.items()}
    variables = [(name, replace(leaves[name].cells, merged=cell)) for name, cell in cells.items()]
    measurements: dict[Clique, Measurement] = {
        (i,): _pooled(leaves[name], cell, rows) for i, (name, cell) in enumerate(cells.items())
    }
    if units:
        measurements[len(variables),] = Measurement(units.weight * rows / units.weight.sum(), 2 * noise)
        variables.append((SIZE, units.cells))
    columns, views = len(variables), {}
    for i, (name, cell) in enumerate(cells.items() if with_views else ()):
        coarse = leaves[name].coarse(cell, max(3, round(bins / _COARSENING)))
        most = coarse.size - 1 if leaves[name].column.rollup is not None else _WORTH_A_VIEW * coarse.size
        if 1 < coarse.max() + 1 <= most:
            views[len(variables)] = (i, coarse)
            variables.append((name, replace(leaves[name].cells, merged=coarse[cell])))
    place = {name: i for i, name in enumerate(cells)}
    task = Task(
        data=records.coded(variables),
        meter=meter,
        budget=meter.left.amount,
        generator=generator,
        progress=progress,
        columns=columns,
        measurements=measurements,
        views=views,
        target=place[target] if target else None,
        preserve=list(dict.fromkeys(tuple(sorted(place[name] for name in group)) for group in together)),
    )
    return task, cells


def _pooled(leaves: Leaves, cell: Indices, rows: float) -> Measurement:
    """What discovery measured of a column, as counts of its cells.

    Discovery empties doubtful leaves, so its counts fall short. They are scaled to the count of rows, and are less sure
    for it.
    """
    variance = np.bincount(cell, np.where(leaves.mass > 0, leaves.variance, 0))
    deviation = math.sqrt(max(variance.mean(), leaves.variance.min()))
    counts = np.bincount(cell, leaves.mass).astype(np.float64)
    scaled = counts * rows / max(counts.sum(), 1e-9)
    return Measurement(scaled, math.hypot(deviation, (rows - counts.sum()) / counts.size))
