"""Reading the upper tail of a noisy histogram of units' sizes."""

import numpy as np

from dither._internal.core.mechanisms import Bounded, Meter
from dither._internal.core.noise import SeededSource
from dither._internal.postprocess.magnitudes import MAGNITUDES, occupied, with_tails
from dither._internal.spec import Loss


def totals_seen(sizes, epsilon):
    """The likely total in each of many runs, as shares of the true one."""
    counts = np.bincount(np.searchsorted(MAGNITUDES, sizes), minlength=MAGNITUDES.size)
    cost, source, seen = Loss.parse(epsilon, None, 0), SeededSource(0), []
    for _ in range(60):
        noisy = Meter(cost, source).add_noise(Bounded(counts, 1, 1), cost.amount, "look")
        if (kept := occupied(noisy)).any():
            seen.append(with_tails(noisy, kept) @ MAGNITUDES / (counts @ MAGNITUDES))
    return np.array(seen)


def test_a_broad_hump_of_faint_bins_is_not_taken_for_a_tail():
    """No bin is clear on its own. A limit set from the highest one would often cut off most of the total."""
    likely = totals_seen(np.random.default_rng(0).geometric(0.06, 1500), "0.025")
    assert likely.size > 50 and np.mean(likely < 0.3) < 0.05


def test_noise_past_a_sharp_end_is_not_taken_for_units():
    likely = totals_seen(np.repeat([1, 2, 3], 500), "0.025")
    assert np.mean(likely > 1.5) < 0.1
