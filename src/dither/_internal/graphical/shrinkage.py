"""Shrinking a noisy marginal towards independence, by as much as noise explains its link. All post-processing."""

from functools import reduce

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.graphical.least_squares import Measurement


def towards_independence(measurement: Measurement, shares: Floats) -> Measurement:
    """`shares` is the best estimate so far of the same table, of which only each variable's own shares are used.

    This is empirical Bayes. A cell's true distance from independence is taken to have a variance in proportion to
    its rows, at the rate that the whole table shows beyond noise. So a strong link stays as it was measured, and one
    that is all noise goes. Each variable's own counts stay as they were measured.
    """
    counts, noise = measurement.counts, measurement.deviation**2
    freedom = counts.size - sum(counts.shape) + counts.ndim - 1
    if freedom < 1:
        return measurement
    independent = max(counts.sum(), 1) * reduce(np.multiply, _margins(shares))
    link = _interaction(counts - independent)
    rate = max(float(np.vdot(link, link)) / freedom - noise, 0) / max(independent.mean(), 1e-9)
    signal = rate * np.maximum(independent, counts - 2 * measurement.deviation)
    return Measurement(counts - _interaction(link * noise / (signal + noise)), measurement.deviation)


def _margins(table: Floats) -> list[Floats]:
    axes = range(table.ndim)
    return [table.sum(axis=tuple(other for other in axes if other != axis), keepdims=True) for axis in axes]


def _interaction(table: Floats) -> Floats:
    """The nearest table in which every variable's own counts are zero."""
    centred = table - table.mean()
    return np.asarray(centred - sum(margin * margin.size / table.size for margin in _margins(centred)))
