"""A Gaussian copula: each column's own distribution, joined by one noisy correlation matrix.

It keeps only links that rise or fall with a column's order, so it suits numbers better than categories.
"""

from statistics import NormalDist

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.synth.samplers import GaussianSampler, Sampler
from dither._internal.kinds.synth.task import Task


def learn(task: Task) -> Sampler:
    return through_projection(task, np.eye(task.columns))


def through_projection(task: Task, basis: Floats) -> Sampler:
    """Measure the covariance of the columns' normal scores in an orthonormal basis, which may be incomplete."""
    shares = [task.shares((column,)) for column in range(task.columns)]
    scores = [_normal_scores(column) for column in shares]
    spreads = np.array([np.sqrt(p @ z**2) for p, z in zip(shares, scores, strict=True)])
    width = basis.shape[1]
    features = [
        np.outer(z / max(spread, 0.1), axis) for z, spread, axis in zip(scores, spreads, basis, strict=True)
    ]
    vector = task.data.moments(features, np.sqrt(width) + 0.7, task.meter.norm)
    noisy = task.meter.add_noise(vector, task.pay(task.share(1)), "measure correlations")
    moments = np.zeros((width, width))
    moments[np.triu_indices(width)] = noisy.values
    moments += np.triu(moments, 1).T
    covariance = basis @ (moments / max(np.trace(moments) / width, 1e-9) - np.eye(width)) @ basis.T
    # Cutting a normal variable into cells weakens its correlations by the spread of its scores. Undo that.
    covariance /= np.maximum(np.outer(spreads, spreads), 0.3)
    np.fill_diagonal(covariance, 1)
    values, vectors = np.linalg.eigh(np.clip(covariance, -1, 1))
    factor = vectors * np.sqrt(np.maximum(values, 1e-6))
    return GaussianSampler(factor=factor.tolist(), shares=[column.tolist() for column in shares])


def _normal_scores(shares: Floats) -> Floats:
    """The mean of a standard normal variable within each cell's range of quantiles."""
    normal = NormalDist()
    ends = np.clip(np.concatenate([[0], np.cumsum(shares)]), 1e-12, 1 - 1e-12)
    density = np.array([normal.pdf(normal.inv_cdf(end)) for end in ends])
    scores: Floats = np.clip(-np.diff(density) / np.maximum(shares, 1e-9), -4, 4)
    return scores
