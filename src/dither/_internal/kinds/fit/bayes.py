"""Naive Bayes over privately found bins and categories.

Privacy. It measures one marginal of each column with the class, which a unit moves by at most its capped weight.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dither._internal.arrays import Floats, totals
from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.kinds.fit.saved import Term
from dither._internal.postprocess.shrinkage import shrunk


def naive_bayes(
    records: Records, leaves: Mapping[str, Leaves], target: tuple[str, Cells], shares: Floats, meter: Meter
) -> tuple[Floats, list[Term]]:
    """The intercepts and the terms. `shares` is a noisy count of each class."""
    classes, rows, terms = shares.size, shares.sum(), []
    noise = meter.multiplier(meter.share(1 / len(leaves))) * records.cap
    bins = int(np.clip(math.sqrt(rows / noise / classes), 2, 32))
    for left, (name, column) in zip(range(len(leaves), 0, -1), leaves.items(), strict=True):
        merged = column.fine(bins, 2 * noise)
        marginal = records.coded([(name, replace(column.cells, merged=merged)), target]).marginal((0, 1))
        noisy = meter.add_noise(marginal, meter.share(1 / left), "each column with the class")
        guess = totals(merged, column.mass)[:, None] * shares / rows
        counts = shrunk(noisy.values.reshape(len(guess), -1)[:, :classes], guess, noisy.deviation[0])
        counts += (noisy.deviation[0] + 1) * shares / rows  # an empty cell says nothing of the class
        logs = _scores(np.log(counts / counts.sum(axis=0)))
        terms.append(
            Term(name, column.column.type, column.cells.listed.tolist(), column.cells.edges, logs[merged])
        )
    return _scores(np.log(shares)[None])[0], terms


def _scores(logs: Floats) -> Floats:
    return logs - logs.mean(axis=1, keepdims=True) if logs.shape[1] > 2 else logs[:, -1:] - logs[:, :1]
