"""How a column becomes features, from its noisy distribution alone. It is all post-processing."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.core.bounding import Cells
from dither._internal.postprocess import magnitudes
from dither._internal.spec import as_number

_STEPS = 512  # into which a number's range is cut while fitting
_LARGEST = 1e20  # numbers are clamped to this, so that no weight overflows
_SPARED = 0.002  # of the rows on each side, which are clamped
_TAUGHT = 0.01  # of the rows, which rare values need between them to keep the weight that they were fitted


@dataclass(frozen=True, eq=False)
class Feature:
    """A row of `table` for each of the column's cells."""

    name: str
    cells: Cells
    table: Floats
    bounds: tuple[float, float] | None = None  # of a number, whose first feature is (value - centre) / spread
    centre: float = 0
    spread: float = 1
    shares: Floats | None = None  # of a category's rows in each cell; 0 where too few taught it a weight

    @classmethod
    def of(cls, name: str, leaves: Leaves, most: int) -> "Feature":
        """`most` limits a category's values."""
        return _category(name, leaves, most) if is_categorical(leaves.column) else _number(name, leaves)


def commonest(leaves: Leaves, most: int) -> np.ndarray:
    """The places of so many listed values at most, in order of value."""
    listed = leaves.cells.listed
    kept = np.argsort(-leaves.mass[: listed.size], kind="stable")[:most]
    return kept[np.argsort(listed[kept])]


def _category(name: str, leaves: Leaves, most: int) -> Feature:
    """One feature for each common value, and one for missing ones if there are any. Rare values have none."""
    kept = commonest(leaves, most)
    used = np.append(np.arange(kept.size), ([kept.size + 1] if leaves.mass[-1] else [])).astype(int)
    shares = np.append(leaves.mass[kept], [leaves.mass[:-1].sum() - leaves.mass[kept].sum(), leaves.mass[-1]])
    shares = shares / max(leaves.mass.sum(), 1e-9)
    shares[-2] *= shares[-2] >= _TAUGHT
    return Feature(name, Cells(leaves.cells.listed[kept]), np.eye(kept.size + 2)[:, used], shares=shares)


def _number(name: str, leaves: Leaves) -> Feature:
    values = spread_values(leaves)
    low, high = map(float, np.quantile(values, [_SPARED, 1 - _SPARED]))
    if leaves.column.bounds and np.ptp(values) == 0:
        low, high = (float(as_number(end)) for end in leaves.column.bounds)
    low, high = np.clip([low, high], -_LARGEST, _LARGEST).tolist()
    values = values.clip(low, high)
    # A rare, extreme value would otherwise make its whole row be scaled down.
    centre, spread = float(values.mean()), max(float(values.std()), (high - low) / 8)
    spread = spread if spread > 1 / _LARGEST else 1
    middles = np.linspace(low, high, _STEPS + 1)
    edges = np.append(middles - (high - low) / _STEPS / 2, high)
    table = np.zeros((_STEPS + 3, 1 + bool(leaves.mass[-1])))
    table[: _STEPS + 1, 0], table[-1, 1:] = (middles - centre) / spread, 1
    return Feature(name, Cells(np.zeros(0), edges), table, (low, high), centre, spread)


def spread_values(leaves: Leaves) -> Floats:
    """A thousand values that are spread as the column's are, or zeros if nothing is known."""
    cells, mass = leaves.cells, leaves.mass[: leaves.cells.rest]
    if not mass.any():
        return np.zeros(1000)
    whole = leaves.column.type != "number"  # an interval holds the whole numbers above its lower edge
    lows, highs = np.append(cells.listed, cells.edges[:-1] + whole), np.append(cells.listed, cells.edges[1:])
    lows, highs = (ends.clip(-_LARGEST, _LARGEST) for ends in (lows, highs))
    order = np.argsort(highs, kind="stable")
    place = magnitudes.quantiles(
        np.arange(mass.size + 1.0), np.append(0, mass[order]), np.linspace(0, 1, 2001)[1::2]
    )
    leaf = np.minimum(np.ceil(place).astype(int) - 1, mass.size - 1)
    return np.asarray(lows[order][leaf] + (place - leaf) * (highs - lows)[order][leaf], float)
