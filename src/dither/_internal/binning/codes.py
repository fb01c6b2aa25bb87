"""Telling a column of codes from a quantity, so that nothing between two codes is made up. All post-processing."""

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.leaves import Leaves

# With no more rows than this in other values, those that were found are as good as the column.
_LEFT_OVER, _LEFT_OVER_AMONG_FEW = 0.04, 0.12
_FEWEST_CODES, _SPARSE = 3, 8  # codes are this many at least, and this many steps apart on average
_MOST_RANK_SHIFT, _MOST_MEAN_SHIFT = 0.06, 0.1  # as a share of the rows, and in standard deviations
_FEWEST_RAGGED = 12
_CLEAR = 4.3  # deviations


def nearest(known: Floats, values: Floats) -> Indices:
    """For each value, the place of the nearest among these, which are in order."""
    return np.searchsorted((known[1:] + known[:-1]) / 2, values)


def are_sparse(values: Floats, step: float, whole: bool) -> bool:
    """Whether these numbers are far enough apart to be codes, and not counts of so many steps."""
    if step and not whole:  # a few fractions can all be halves by chance, so only their decimals count
        step = 10 ** np.floor(np.log10(min(step, 1)))
    return bool(values.size >= _FEWEST_CODES and np.ptp(values) > _SPARSE * values.size * (step or whole))


def _is_ragged(values: Floats, step: float) -> bool:
    """Whether the middle of these common values has many holes, as a town's postcodes do and a count does not."""
    gaps = np.diff(values)[values.size // 5 : -(values.size // 5) or None]
    return bool(values.size >= _FEWEST_RAGGED and gaps.mean() > 1.5 * step)


def existing_values(leaves: Leaves, few: bool, named: bool = False) -> Floats:
    """The values that a copy should keep to, or none if it may have any. `few` is whether most rows repeat a value.

    Rows of rarer codes can take the nearest known one, so long as that leaves the column's shape much as it was. A
    column that is `named` as a code keeps to the known ones if they have most of its rows.
    """
    if not (leaves.found.size or named) or not leaves.mass[:-2].any():
        return np.zeros(0)
    cells, mass = leaves.cells, leaves.mass[:-2]
    highs = np.append(cells.listed, cells.edges[1:])
    single = np.append(np.ones(cells.listed.size, np.bool_), np.diff(cells.edges) <= leaves.whole)
    clear = np.isin(highs, leaves.found) | (mass > _CLEAR * np.sqrt(leaves.variance[:-2]))
    known = np.unique(highs[single & clear])
    if not known.size:
        return known
    counted = np.intersect1d(leaves.counted, highs[single & (mass > 0)])
    if named and mass[single & np.isin(highs, counted)].sum() > mass.sum() / 2:
        return counted
    drawn = leaves.quantiles(np.linspace(0, 1, 2001)[1::2])
    drawn = np.ceil(drawn) if leaves.whole else drawn
    moved = known[nearest(known, drawn)]
    if abs(moved.mean() - drawn.mean()) > _MOST_MEAN_SHIFT * drawn.std():
        return np.zeros(0)
    # One very common value, such as 0, says nothing of what the others are like.
    others = mass.sum() - mass[single].max()
    sparse = are_sparse(known, leaves.step, leaves.whole)
    left_over = mass[~(single & clear)].sum() / max(others, 1e-9)
    if left_over < _LEFT_OVER and (sparse or not leaves.whole):
        return known
    if few and left_over < _LEFT_OVER_AMONG_FEW and _is_ragged(counted, leaves.step or 1):
        return counted
    if not (few and sparse and (leaves.whole or left_over < _LEFT_OVER_AMONG_FEW)):
        return np.zeros(0)
    between = drawn[~np.isin(drawn, known)]
    ranks = np.abs(np.searchsorted(between, known[nearest(known, between)]) - np.arange(between.size))
    return (
        known if ranks.sum() / drawn.size**2 < _MOST_RANK_SHIFT * (others / mass.sum()) ** 2 else np.zeros(0)
    )
