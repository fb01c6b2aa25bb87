"""Which intervals of a noisy histogram hold rows, and where the column ends. All post-processing.

Noise in an empty interval would make up values that cannot occur, and an interval that holds a thin tail can be far
wider than that tail. So a column is taken to reach only as far as the noisy counts show rows to lie, and a little more.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.binning import density
from dither._internal.binning.grids import REAL_ENDS, WHOLE_ENDS

NARROW = 1e-9  # an interval this narrow that ends at zero is the spike at zero

_OVERSHOOT = 0.2  # how far a tail may go past the last sure value, as a share of the range of the sure values
# Deviations that suggest rows in one interval, and that show them in a run between others.
_FAINT, _POOLED = 2, 3
_BETWEEN_CODES = 3.8
_WINDOW = 12  # the most intervals that count together as one tail
_MOST_CODES = 25
_FEWEST_OF_A_SCALE, _DENSE = 8, 0.7  # values, and their share of all whole numbers between the first and last
_FEWEST_OF_A_QUANTITY = 5  # intervals
_NEXT_DOOR = 0.35  # how far past a quantity's sure values less evidence will do, as a share of their range
_FEW_SPIKES = 4
_HEAVY = 0.05  # of the rows
_SPIKE = 3  # times the rows of a tail
_MOSTLY = 0.6
_SPECK = 1e-4  # of the largest value
_TAIL_PIECES = 4
_TAIL_SCALES = 2.5  # how far a thinning tail may go, in lengths over which its density falls by a factor of e
_ABRUPT = 0.6  # a column whose density at its end is this much of its mean density has no tail


@dataclass(frozen=True)
class Histogram:
    """Interval i holds the values in (edges[i], edges[i + 1]]."""

    edges: Floats
    mass: Floats
    variance: Floats
    needed: Floats  # the deviations by which an interval must stand out; minus infinity if it is known
    whole: bool
    sign: int = 1  # -1 if it is mirrored

    @property
    def scores(self) -> Floats:
        return np.asarray(self.mass / np.sqrt(self.variance))

    @property
    def sure(self) -> NDArray[np.bool_]:
        return self.scores > self.needed

    @property
    def single(self) -> NDArray[np.bool_]:
        """The intervals that hold one value."""
        low, high = self.edges[:-1], self.edges[1:]
        return (
            high - low <= 1
            if self.whole
            else (np.abs(high) < NARROW) & (np.abs(low) < NARROW) & (low * high == 0)
        )

    @property
    def is_of_codes(self) -> bool:
        """Whether most rows have one of a few whole numbers, so that the numbers beside them may not exist."""
        codes = self.sure & self.single
        spike = self.mass[codes].max(initial=0)  # one very common value says nothing of the others
        mostly = self.mass[codes].sum() - spike > _MOSTLY * (self.mass[self.sure].sum() - spike)
        return bool(self.whole and mostly and 1 < codes.sum() <= _MOST_CODES)

    @property
    def is_a_scale(self) -> bool:
        """Whether many whole numbers in a row occur, as in a count, so that those among and beside them will too."""
        values = self.edges[1:][self.sure & self.single]
        enough = self.whole and values.size >= _FEWEST_OF_A_SCALE
        return bool(enough and values.size > _DENSE * (np.ptp(values) + 1))

    def lenient(self) -> "Histogram":
        """With less asked of the intervals just above a whole-number quantity, which seldom stops short."""
        sure = np.flatnonzero(self.sure)
        if not self.whole or sure.size < _FEWEST_OF_A_QUANTITY or (self.is_of_codes and not self.is_a_scale):
            return self
        low, high = self.edges[sure[[0, -1]] + 1]
        if high in WHOLE_ENDS or not self.single[sure[-1]]:
            return self
        beside = (self.edges[:-1] >= high) & (self.edges[:-1] < high + _NEXT_DOOR * (high - low))
        return replace(self, needed=np.where(beside, np.minimum(self.needed, _POOLED), self.needed))

    def mirrored(self) -> "Histogram":
        mass, variance, needed = self.mass[::-1], self.variance[::-1], self.needed[::-1]
        return Histogram(-self.edges[::-1], mass, variance, needed, self.whole, -self.sign)

    def part(self, start: int, stop: int) -> "Histogram":
        kept = slice(start, stop)
        edges = self.edges[start : stop + 1]
        return Histogram(
            edges, self.mass[kept], self.variance[kept], self.needed[kept], self.whole, self.sign
        )

    def last(self) -> int | None:
        """The last interval at or past which there are sure to be rows. Faint ones can be sure together."""
        sure, scores, single = self.sure, self.scores, self.single
        for i in np.flatnonzero(sure | (scores > 1))[::-1]:
            window = slice(i, i + _WINDOW)
            pooled = np.cumsum(self.mass[window]) / np.sqrt(np.cumsum(self.variance[window]))
            # A rare code must not lend its rows to the unused value before it.
            if sure[i] or (pooled.max() > self.needed[i] and not (single[i] and scores[i] < _FAINT)):
                return int(i)
        return None


class _Body(NamedTuple):
    """What is sure of a column."""

    width: float
    rows: float
    is_smooth: bool  # false if it has many spikes, so that the rows between them say little of its tails


def supported(histogram: Histogram, spikes: Floats) -> Histogram | None:
    """The part that holds rows, with no negative mass, or None. `spikes` are other values that the column has."""
    histogram = histogram.lenient()
    top, from_top = histogram.last(), histogram.mirrored().last()
    if top is None or from_top is None:
        return None
    bottom = histogram.mass.size - 1 - from_top
    if top <= bottom and spikes.size > 1:
        return _among(histogram.part(top, bottom + 1), spikes)
    if top < bottom:  # only all together do they stand out
        return _roughly(histogram.part(top, bottom + 1))
    inner = slice(bottom, top + 1)
    sure = histogram.sure[inner]
    are_codes = histogram.single[inner][sure].all() and sure.sum() <= _MOST_CODES
    if are_codes and sure[0] and sure[-1] and not histogram.is_a_scale:
        faint = ~histogram.single[inner]
        if histogram.mass[inner][faint].sum() <= _POOLED * math.sqrt(histogram.variance[inner][faint].sum()):
            return _codes(histogram).part(bottom, top + 1)

    mass = histogram.mass.copy()
    mass[inner] = _between(histogram.part(bottom, top + 1))
    highest = np.max(spikes, initial=histogram.edges[top] + histogram.whole)
    lowest = np.min(spikes, initial=histogram.edges[bottom + 1])
    width, total = max(highest - lowest, 0), mass[inner].sum()
    spiked = 0 if histogram.whole else mass[inner][histogram.single[inner]].sum()
    if top == bottom and not spikes.size:
        return replace(histogram, mass=mass).part(top, top + 1)
    body = _Body(width, total - spiked, spikes.size < _FEW_SPIKES)
    shaped = _ended(replace(histogram, mass=mass), top, highest + _OVERSHOOT * width, body)
    if top == bottom:
        return shaped.part(bottom, shaped.mass.size)
    limit = -(lowest - histogram.whole - _OVERSHOOT * width)
    return _ended(shaped.mirrored(), shaped.mass.size - 1 - bottom, limit, body).mirrored()


def moved_rows(seen: Histogram, kept: Histogram) -> float:
    """The rows that were counted where `kept` has none. In an interval that it cuts short, half may be right."""
    low, high = seen.edges[:-1], seen.edges[1:]
    used = np.interp(seen.edges, kept.edges, np.cumsum([0, *(np.diff(kept.edges) * (kept.mass > 0))]))
    beside = np.convolve(seen.sure, np.ones(5), "full")[2:-2] > 0
    counted = seen.sure | (beside & (seen.scores > _FAINT))
    covered = np.diff(used) / (high - low)
    return float(seen.mass[counted] @ np.where(covered > 0, (1 - covered) / 2, 1)[counted])


def _among(histogram: Histogram, spikes: Floats) -> Histogram:
    """Rows that could not be placed, as one interval that goes little further than the spikes."""
    low, high = histogram.edges[[0, -1]]
    lowest, highest = min(spikes.min(), high), max(spikes.max(), low)
    margin = _OVERSHOOT * (highest - lowest)
    edges = np.array([max(low, lowest - margin), min(high, highest + margin)])
    mass, variance = (each.sum(keepdims=True) for each in (histogram.mass, histogram.variance))
    return Histogram(edges, np.maximum(mass, 0), variance, histogram.needed[:1], histogram.whole)


def _roughly(histogram: Histogram) -> Histogram:
    """With no sure range to go by, an end interval that spans magnitudes keeps only its part near zero."""
    edges = histogram.edges.copy()
    edges[-1] = min(edges[-1], 2 * edges[-2]) if edges[-2] > 0 else edges[-1]
    edges[0] = max(edges[0], 2 * edges[1]) if edges[1] < 0 else edges[0]
    return replace(histogram, edges=edges, mass=np.maximum(histogram.mass, 0))


def _codes(histogram: Histogram) -> Histogram:
    """A few whole numbers. A faint one counts only between two others, and never as the zero between -1 and 1."""
    faint = (histogram.scores > _FAINT) & histogram.single
    between = np.append(False, faint[:-1]) & np.append(faint[1:], False) & histogram.single
    between &= (histogram.scores > _BETWEEN_CODES) & (histogram.edges[1:] != 0)
    mass = np.maximum(histogram.mass, np.sqrt(histogram.variance))
    return replace(histogram, mass=np.where(histogram.sure | between, mass, 0))


def _between(histogram: Histogram) -> Floats:
    """Masses from one end to the other. A run of faint intervals keeps its rows if it has any to show."""
    deviation, sure = np.sqrt(histogram.variance), histogram.sure
    mass = np.maximum(histogram.mass, np.where(sure, deviation, 0))
    # Spikes, such as a zero or a value that was found, say nothing of the density beside them.
    smooth = sure & np.isfinite(histogram.needed) & (~histogram.single | (histogram.edges[1:] > 12))
    expected = None
    if smooth.any() and not histogram.is_of_codes:
        expected = density.between_neighbours(histogram.edges, mass, smooth)
    sure[[0, -1]] = True
    places = np.flatnonzero(sure)
    for start, stop in zip(places[:-1] + 1, places[1:], strict=True):
        run = slice(start, stop)
        total, noise = histogram.mass[run].sum(), math.sqrt(histogram.variance[run].sum())
        single = histogram.single[run]
        if start == stop:
            continue
        if expected is not None:
            mass[run] = density.faint_run(
                histogram.mass[run], histogram.variance[run], expected[run], _POOLED
            )
        elif total > _POOLED * noise and not single.all():
            mass[run] *= min(total / max(mass[run].sum(), 1e-9), 1)
        elif stop - start > 2 or single.any():
            alone = _FAINT if histogram.is_a_scale else _POOLED
            mass[run] *= histogram.scores[run] > (1 if total > _POOLED * noise else alone)
    if not histogram.whole:  # the grid has many bins beside zero, which noise would fill with specks
        sizes = np.maximum(np.abs(histogram.edges[:-1]), np.abs(histogram.edges[1:]))
        mass[~sure & (sizes < _SPECK * sizes.max())] = 0
    return mass


def _density_before(histogram: Histogram, last: int, rows: float) -> float:
    """Over the stretch before interval `last` that holds so many rows, or 0 if there is none before a spike."""
    mass, widths = np.maximum(histogram.mass[:last], 0)[::-1], np.diff(histogram.edges)[:last][::-1]
    count = int(np.searchsorted(np.cumsum(mass), rows)) + 1
    if count > last or (histogram.single[:last][::-1] & (mass > _SPIKE * rows))[:count].any():
        return 0
    return float(mass[:count].sum() / widths[:count].sum())


def _ended(histogram: Histogram, last: int, limit: float, body: _Body) -> Histogram:
    """With the intervals from `last` on replaced by a tail. It stops at `limit`, unless it is plainly longer."""
    width, total, is_smooth = body
    if histogram.single[last] and histogram.sure[last]:
        return histogram.part(0, last + 1)
    edges, after = histogram.edges, slice(last + 1, last + _WINDOW)
    at_an_end = np.isin(histogram.sign * edges[:-1][after], WHOLE_ENDS if histogram.whole else REAL_ENDS)
    more = int(np.argmax(np.cumsum([0, *(histogram.scores[after] - np.where(at_an_end, _POOLED + 1, 1))])))
    faint = slice(last + 1, last + more + 1)
    if histogram.mass[last] > _HEAVY * total and histogram.mass[faint].sum() < histogram.mass[last] / 3:
        more = 0  # so many rows must not be spread out for the sake of a few
    rows, variance = (each[last : last + more + 1].sum() for each in (histogram.mass, histogram.variance))
    start = edges[last]
    # An interval with much of the column in it is no tail, so it may keep that share of its width, within reason.
    own = (edges[last + 1] - start) * min(histogram.mass[last] / max(total, 1e-9), 1)
    reach = max(
        limit - start, min(own, _OVERSHOOT * (1.2 * width if width > histogram.whole else abs(start) / 2))
    )
    reach = min(reach, edges[last + more + 1] - start)
    before, scale = _density_before(histogram, last, rows), math.inf
    if last and histogram.single[last - 1] and histogram.part(0, last + 1).is_of_codes:
        if not histogram.single[last] and histogram.scores[max(last - 2, 0) : last].max() < _FAINT:
            return histogram.part(0, last)  # past a gap, the code could be any
        # The next values have no more rows each than the last ones, and a count thins out further than codes do.
        scale = rows / histogram.mass[:last][histogram.sure[:last]][-3:].clip(1).min()
        reach = math.ceil(scale * (_TAIL_SCALES if histogram.is_a_scale else 1))
        reach = min(reach, edges[last + more + 1] - start, max(width, 1))
    elif before * width > _ABRUPT * total:  # the rows run on as densely as before, until they run out
        reach = min(reach, max(rows - math.sqrt(variance), rows / 2) / before)
    elif before:
        if is_smooth and reach > histogram.whole:  # a tail that starts by thinning out is sure to go some way
            reach = min(
                max(reach, min(_TAIL_SCALES * rows / before, 2 * width)), edges[last + more + 1] - start
            )
        scale = max(rows / before, reach / 3) if before * reach > rows else math.inf
    offsets = np.linspace(0, reach, 1 + (_TAIL_PIECES if scale < math.inf else 1))
    if histogram.whole:
        offsets = np.unique([0, *np.maximum(np.floor(offsets[1:] + 1e-9), 1)])
    offsets = offsets[np.unique(start + offsets, return_index=True)[1]]
    if offsets.size < 2:  # too close to the start for a double to tell apart
        return histogram.part(0, last + 1)
    shares = np.diff(offsets) * np.exp(-(offsets[:-1] + offsets[1:]) / 2 / max(scale, offsets[-1] / 3))
    shares /= shares.sum()
    return Histogram(
        np.append(edges[:last], start + offsets),
        np.append(histogram.mass[:last], rows * shares),
        np.append(histogram.variance[:last], variance * shares),
        np.append(histogram.needed[:last], np.full(shares.size, histogram.needed[last])),
        histogram.whole,
        histogram.sign,
    )
