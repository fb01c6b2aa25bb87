"""From a noisy table of two variables to the best estimate of their fine cells. All post-processing.

A trend between coarse cells of a quantity surely goes on within them. Without it, each link would come out weaker than
it was measured.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.graphical.least_squares import Measurement
from dither._internal.graphical.shrinkage import towards_independence
from dither._internal.kinds.synth.task import onto_simplex

_FAINT = 0.2  # deviations
_STRONGEST = 3  # the log of a cell's rows over what independence would give it


class Side(NamedTuple):
    coarse: Indices  # of each fine cell
    shares: Floats  # of those
    ranked: int  # how many of the first are in order of value

    @property
    def pooling(self) -> Floats:
        return np.eye(self.coarse.max() + 1)[self.coarse]

    @property
    def interpolation(self) -> Floats:
        """From a figure for each coarse cell to one for each fine cell, along straight lines between normal scores."""
        weights, coarse = self.pooling, self.coarse[: self.ranked]
        known = np.unique(coarse)
        if not 1 < known.size < self.ranked:
            return weights
        shares = self.shares[: self.ranked] + 1e-6
        scores = ndtri((np.cumsum(shares) - shares / 2) / shares.sum())
        centres = totals(coarse, shares * scores)[known] / totals(coarse, shares)[known]
        lower = np.clip(np.searchsorted(centres, scores) - 1, 0, known.size - 2)
        part = np.clip((scores - centres[lower]) / np.maximum(np.diff(centres)[lower], 1e-9), -1, 2)
        fine = np.arange(self.ranked)
        weights[fine] = 0
        weights[fine, known[lower]], weights[fine, known[lower + 1]] = 1 - part, part
        return weights


def estimated(
    seen: Measurement, expected: Floats, measured: tuple[Side, Side], coarse: tuple[Side, Side]
) -> Floats:
    """`seen` and the counts that were `expected` of it are over the `measured` cells, which are fine or `coarse`.

    The coarse table is shrunk towards independence, and then a fine one towards the trends of that.
    """
    lines, columns = (
        np.minimum(ours.pooling.T @ theirs.pooling, 1) for ours, theirs in zip(coarse, measured, strict=True)
    )

    pooled, expected = lines @ seen.counts @ columns.T, lines @ expected @ columns.T + 1e-9
    deviation = seen.deviation * math.sqrt(seen.counts.size / pooled.size)
    shrunk = towards_independence(Measurement(pooled, deviation), expected / expected.sum()).counts
    total = max(float(expected.sum()), float(shrunk.sum()), 1)
    # A line that is too faint to measure is filled in as if there were no link.
    faint = _FAINT * seen.deviation * expected.sum(axis=0) / expected.sum()
    trend = _refined(total * onto_simplex(shrunk / total) + faint, *coarse)
    if pooled.size == seen.counts.size:
        return trend
    prior = measured[0].pooling.T @ trend @ measured[1].pooling
    left = seen.counts - prior
    rate = max(float(np.mean(left**2)) - seen.deviation**2, 0) / prior.mean()
    signal = rate * np.maximum(prior, seen.counts - 2 * seen.deviation)
    table = prior + left * signal / (signal + seen.deviation**2)
    return _refined(total * onto_simplex(table / total) + 0.02 * prior, *measured)


def _refined(table: Floats, lines: Side, columns: Side) -> Floats:
    """A table of fine cells that adds up to this one."""
    independent = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    logs = np.clip(np.log((table + 1e-9) / (independent + 1e-9)), -_STRONGEST, _STRONGEST)
    fine = np.outer(lines.shares + 1e-6, columns.shares + 1e-6)
    fine *= np.exp(lines.interpolation @ logs @ columns.interpolation.T)
    pooled = lines.pooling.T @ fine @ columns.pooling
    return np.asarray(fine * (table / (pooled + 1e-300))[np.ix_(lines.coarse, columns.coarse)])
