"""A quantity's density changes smoothly, so its neighbours say something of every interval. All post-processing."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices

Heap = tuple[float, float]
"""A step that is coarser than a column's own, and the share of values that were rounded to it."""

_UNEVENNESS = (
    0.5  # how far an interval's rows tend to be from what its neighbours suggest, as a share of that
)
_SURPRISE = 2  # deviations
_PARTS = 3  # into which an interval is cut at most
_PARTS_IN_ALL = 150
_STEEPEST = 3  # the most that the log of the density may change across one interval


def between_neighbours(edges: Floats, mass: Floats, known: NDArray[np.bool_]) -> Floats:
    """Each interval's rows, if the log of the density ran straight from one `known` interval to the next."""
    widths, places = np.diff(edges), np.arange(mass.size)
    logs = np.interp(places, places[known], np.log(mass[known] / widths[known]))
    return np.asarray(np.exp(logs) * widths)


def faint_run(mass: Floats, variance: Floats, expected: Floats, clear: float) -> Floats:
    """Rows for a run of intervals that are each within the noise, given what their neighbours suggest.

    The run is empty if it has far fewer rows than that, unless they stand out by `clear` deviations together.
    """
    total, noise, prior = mass.sum(), variance.sum(), expected.sum()
    if abs(total - prior) < _SURPRISE * np.sqrt(noise):
        doubt = (_UNEVENNESS * prior) ** 2
        total = prior + (total - prior) * doubt / (doubt + noise)
    elif total < clear * np.sqrt(noise):
        return np.zeros(mass.size)
    expected = expected * total / prior
    # Rows that the neighbours do not explain show how uneven the run is.
    doubt = np.maximum((_UNEVENNESS * expected) ** 2, (mass - expected) ** 2 - _SURPRISE**2 * variance)
    rows = np.maximum(expected + (mass - expected) * doubt / (doubt + variance), 0)
    return np.asarray(rows * total / max(rows.sum(), 1e-300))


def multiples(low: Floats, high: Floats, step: float) -> Floats:
    """How many lie in each interval (low, high]."""
    return np.asarray(np.floor(high / step + 1e-6) - np.floor(low / step + 1e-6))


def room_for(edges: Floats, step: float, heaps: Sequence[Heap], listed: Floats) -> Floats:
    """Each interval's width, counting only the multiples of the step that are not `listed`, and heaps for more."""
    low, high = edges[:-1], edges[1:]

    def free(step: float) -> Floats:
        on_step = listed[np.abs(listed / step - np.rint(listed / step)) < 1e-6]
        taken = np.bincount(np.searchsorted(edges, on_step), minlength=edges.size + 1)[1:-1]
        return np.asarray(step * np.maximum(multiples(low, high, step) - taken, 0))

    plain = (1 - sum(share for _, share in heaps)) * (free(step) if step else high - low)
    return np.asarray(plain + sum(share * free(coarse) for coarse, share in heaps))


def sloped(
    edges: Floats, mass: Floats, smooth: NDArray[np.bool_], room: Callable[[Floats], Floats], whole: bool
) -> tuple[Floats, Indices, Floats]:
    """Cut the `smooth` intervals into parts, whose rows rise or fall as the neighbours' do.

    It gives the new edges, and for each part its interval and its share of that. A peak or a trough stays flat.
    """
    widths, middles, sizes = np.diff(edges), (edges[1:] + edges[:-1]) / 2, room(edges)
    used = np.flatnonzero(smooth & (mass > 0) & (sizes > 0))
    slopes, parts = np.zeros(mass.size), np.ones(mass.size, np.intp)
    if used.size > 1:
        steps = np.diff(np.log(mass[used] / sizes[used])) / np.diff(middles[used])
        before, after = np.append(steps[0], steps), np.append(steps, steps[-1])
        gentler = np.where(np.abs(before) < np.abs(after), before, after)
        slopes[used] = np.where(before * after > 0, np.clip(gentler * widths[used], -_STEEPEST, _STEEPEST), 0)
    parts[used] = np.clip(mass[used] / mass.sum() * _PARTS_IN_ALL, 1, _PARTS)
    cuts = [np.linspace(edges[i], edges[i + 1], parts[i] + 1)[1:-1] for i in np.flatnonzero(parts > 1)]
    finer = np.concatenate([edges, *cuts])
    finer = np.unique(np.floor(finer) if whole else finer)
    interval = np.searchsorted(edges[1:-1], finer[1:])
    offsets = ((finer[1:] + finer[:-1]) / 2 - middles[interval]) / widths[interval]
    shares = np.where(parts[interval] > 1, room(finer) + 1e-300, 1) * np.exp(slopes[interval] * offsets)
    return finer, interval, shares / np.bincount(interval, shares)[interval]
