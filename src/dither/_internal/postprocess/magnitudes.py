"""Reading sizes off a noisy histogram with logarithmic bins. All of this is post-processing.

One histogram costs the same however many bins it has, so the bins can cover every plausible magnitude and
nothing needs to be declared. Nearly all are empty, and the work is to tell the occupied ones from noise.
"""

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy

MAGNITUDES: Floats = np.outer(2.0 ** np.arange(-32, 68), [1, 1.5]).ravel()
"""Upper bin edges ..., 1, 1.5, 2, 3, 4, 6, ..., so that small whole numbers end their bins."""

SIGNED: Floats = np.concatenate([-MAGNITUDES[::-1], [0], MAGNITUDES])

_TAIL_BINS = 10
_UNEXPLAINED = 2.5  # deviations
_DECAY_RATES = np.linspace(0, 0.7, 71)  # at 0.7, each further bin holds as much value as the last


def occupied(histogram: Noisy) -> Floats:
    """The counts in runs of bins that stand clear of the noise, and zero elsewhere.

    A stray run far from the data would ruin a bound, so runs after the strongest must be clearer still.
    """
    deviation = float(histogram.deviation[0])
    needed = float(histogram.margin(1e-5)[0])
    gain = histogram.values - deviation
    kept = np.zeros(gain.size)
    while True:
        running = np.concatenate([[0], np.cumsum(gain)])
        end = int(np.argmax(running - np.minimum.accumulate(running)))
        start = int(np.argmin(running[: end + 1]))
        if running[end] - running[start] <= needed * (1.6 if kept.any() else 1):
            return kept
        kept[start:end] = np.maximum(histogram.values[start:end], 0)
        gain[start:end] = -2 * needed


def with_tails(histogram: Noisy, counts: Floats) -> Floats:
    """`counts` with the upper tail that noise hides replaced by geometric decay.

    The tail starts after the last bin that is clear on its own. Faint bins can be clear together, so it starts
    later for as long as they hold more than the likely decay explains.
    """
    deviation = float(histogram.deviation[0])
    clear = np.flatnonzero(counts > 4 * deviation)
    last = int(clear[-1]) if clear.size else int(np.argmax(counts))
    faint = np.flatnonzero(counts > deviation)
    while 0 < last < counts.size - _TAIL_BINS:
        likely = _decaying(histogram, counts, last)
        later = faint[faint > last]
        excess = np.cumsum((histogram.values - likely)[last + 1 : later.max(initial=last) + 1])
        if not (excess > _UNEXPLAINED * deviation * np.sqrt(np.arange(1, excess.size + 1))).any():
            return likely
        last = int(later[0])
    return counts


def _decaying(histogram: Noisy, counts: Floats, last: int) -> Floats:
    """`counts` with geometric decay after bin `last`.

    The rate of decay is its posterior mean, given the noisy bins there and a prior near the last slope.
    """
    deviation = float(histogram.deviation[0])
    slope = 0.85 * counts[last] / counts[last - 1] if counts[last - 1] > counts[last] else 0.0
    steps = np.arange(1, _TAIL_BINS + 1)
    expected = counts[last] * _DECAY_RATES[:, None] ** steps
    misfit = (((histogram.values[last + steps] - expected) / deviation) ** 2).sum(axis=1)
    penalty = misfit + ((_DECAY_RATES - slope) / 0.15) ** 2
    likely = np.average(_DECAY_RATES, weights=np.exp((penalty.min() - penalty) / 2))
    decaying = np.where(np.arange(counts.size) <= last, counts, 0)
    decaying[last + steps] = counts[last] * likely**steps
    return decaying


def quantiles(edges: Floats, counts: Floats, fractions: Floats | list[float]) -> Floats:
    """Quantiles of a histogram whose bin i is (edges[i - 1], edges[i]], taken as even within each bin."""
    running = np.cumsum(counts)
    wanted = np.clip(np.asarray(fractions) * running[-1], running[-1] * 1e-12, running[-1])
    bins = np.minimum(np.searchsorted(running, wanted), counts.size - 1)
    low = edges[np.maximum(bins - 1, 0)]
    result: Floats = edges[bins] - (edges[bins] - low) * (running[bins] - wanted) / counts[bins]
    return result
