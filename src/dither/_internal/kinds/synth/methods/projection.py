"""RON-Gauss (Chanyaswad, Liu and Mittal, 2019): a Gaussian fitted in a random orthonormal projection.

Fewer dimensions need less noise, and projected data is nearer to Gaussian. What lies outside the projection is
taken as uncorrelated, and rows are mapped back through each column's own distribution.
"""

import numpy as np

from dither._internal.kinds.synth.methods.copula import through_projection
from dither._internal.kinds.synth.samplers import Sampler
from dither._internal.kinds.synth.task import Task


def learn(task: Task) -> Sampler:
    # Noise in the covariance has a spectral norm near width^1.5 times this; keep that well under the signal.
    noise = task.noise(task.share(1)) / task.rows
    width = int(np.clip((0.25 / noise) ** (2 / 3), 1, max(1, round(0.8 * task.columns))))
    basis, _ = np.linalg.qr(task.generator.normal(size=(task.columns, width)))
    return through_projection(task, basis)
