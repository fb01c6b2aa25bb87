"""The default for images: a mixture of Gaussians for each class, in a privately learned basis. It trains nothing.

`moments` has the privacy argument. Clusters come from a few rounds of Lloyd's algorithm on noisy sums.
"""

import math
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.core.release import Progress
from dither._internal.kinds.image.moments import ImageMeasurer, Reach, above_noise, cosines, principal
from dither._internal.kinds.image.space import Space
from dither._internal.kinds.image.trusted.points import Points
from dither._internal.postprocess.saved_model import Reals, require

_MEANS, _SPREAD, _CLASS_SPREAD, _ROUNDS, _CLUSTERS, _SHADES = 8, 26, 20, 17, 27, 2
WEIGHT = _MEANS + _SPREAD + _CLASS_SPREAD + _ROUNDS + _CLUSTERS + _SHADES
_MOST_CLUSTERS = 64  # in a class
_LEAD, _LLOYD = 16, 3  # the coordinates in which clusters are found, and the rounds that takes
_WIDTHS = (32, 100)


@dataclass(frozen=True, eq=False)
class Mixture:
    shares: Reals  # by class and cluster
    means: Reals  # by class, cluster and coordinate
    factors: Reals  # by class: white noise times this has the covariance within a cluster

    def __post_init__(self) -> None:
        require(
            self.means.ndim == 3 and self.shares.shape == self.means.shape[:2], "the clusters are malformed"
        )
        require(self.factors.shape == (len(self.means), self.width, self.width), "a covariance is malformed")
        require((self.shares > 0).all(), "a cluster is empty")

    @property
    def width(self) -> int:
        return int(self.means.shape[2])

    @property
    def classes(self) -> int:
        return len(self.means)

    def draw(self, labels: Indices, generator: np.random.Generator) -> Floats:
        points = generator.standard_normal((labels.size, self.width))
        for label, shares in enumerate(self.shares):
            own = np.flatnonzero(labels == label)
            cluster = generator.choice(shares.size, own.size, p=shares / shares.sum())
            points[own] = self.means[label, cluster] + points[own] @ self.factors[label]
        return points


def measure_mixture(
    measurer: ImageMeasurer, pixels: Points, counts: Floats, size: tuple[int, int, int], progress: Progress
) -> tuple[Space, Mixture]:
    waves, grey = cosines(size), np.full(math.prod(size), 0.5)
    clarity = float(np.median(counts)) / measurer.meter.multiplier(measurer.meter.left.amount)
    shades, points = measurer.shades(pixels, _SHADES), pixels.mapped(grey, waves)
    progress("Measuring classes", 0.2)
    reach = measurer.reach(points, _MEANS / 10, 0.9)
    total = counts.sum(keepdims=True)
    (overall,), _ = measurer.means(points.pooled(), total, reach, _MEANS / 10, "the mean image")
    points = points.mapped(overall, np.eye(overall.size))
    reach = measurer.reach(points, _MEANS / 10, 0.7)
    means, noise = measurer.means(points, counts, reach, _MEANS * 0.7, "each class's mean")
    means *= _trust(np.convolve((means**2 - noise**2).mean(axis=0), np.ones(9) / 9, "full")[4:-4], noise)
    variances, directions = measurer.spread(points.mapped(means, np.eye(overall.size)), counts.sum(), _SPREAD)
    width = min(int(np.clip(1.4 * math.sqrt(clarity), *_WIDTHS)), variances.size)  # each adds noise to all

    progress("Measuring each class's shape", 0.5)
    leading = points.mapped(means, directions[:, :width])
    reach = measurer.reach(leading, _CLASS_SPREAD / 40, 0.3)
    seen, deviations = measurer.covariances(
        leading, counts, reach, _CLASS_SPREAD * 39 / 40, "how each class varies"
    )
    usual = np.diag(variances[:width])
    own = [
        principal(usual + above_noise(each - usual, deviation))
        for each, deviation in zip(seen, deviations, strict=True)
    ]
    spreads, axes = (np.array(part) for part in zip(*own, strict=True))

    progress("Finding clusters", 0.7)
    shares, centres = _clusters(measurer, leading.mapped(np.zeros(width), axes), counts, spreads, reach)
    factors = np.array(
        [_within(*each) for each in zip(shares, centres, spreads, strict=True)]
    ) @ axes.transpose(0, 2, 1)
    space = Space(grey + (overall + means) @ waves.T, (waves @ directions[:, :width]).T, shades)
    return space, Mixture(shares, centres @ axes.transpose(0, 2, 1), factors)


def _trust(signal: Floats, noise: Floats) -> Floats:
    """Wiener's factor, for a signal of this variance and noise of this deviation."""
    return np.asarray(np.maximum(signal, 0) / (np.maximum(signal, 0) + noise**2 + 1e-30))


def _clusters(
    measurer: ImageMeasurer, points: Points, counts: Floats, spreads: Floats, reach: Reach
) -> tuple[Floats, Floats]:
    """Each cluster's share of its class, and its mean. There are as many as should each stand clear of the noise."""
    clarity = float(np.median(counts)) / measurer.meter.multiplier(measurer.schedule.peek(_CLUSTERS))
    count = int(np.clip(math.sqrt(clarity) / 2, 1, _MOST_CLUSTERS))
    lead = min(_LEAD, spreads.shape[1])
    near = Reach(reach.radius * math.sqrt(spreads[:, :lead].sum() / spreads.sum()), reach.stretch)
    centres = measurer.generator.standard_normal((counts.size, count, lead)) * spreads[:, None, :lead]
    centres *= 0.5 / np.sqrt(spreads[:, None, :1])
    rounds = [(_ROUNDS / _LLOYD, lead, near)] * _LLOYD + [(_CLUSTERS, spreads.shape[1], reach)]
    for weight, width, within in rounds:
        split = points.nearest(centres).first(width)
        sizes = measurer.counts(split, weight / 10, "sizes of clusters")
        found, noise = measurer.means(split, sizes, within, weight * 0.9, "means of clusters")
        found, noise, sizes = (each.reshape(counts.size, count, -1) for each in (found, noise, sizes))
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        between = (shares * (found**2 - noise**2)).sum(axis=1, keepdims=True)
        usual = between.mean(axis=0) / spreads[:, :width].mean(axis=0)
        centres = found * _trust(
            (between + usual * spreads[:, None, :width]).clip(0, 2 * spreads[:, None, :width]) / 2, noise
        )
    return shares[..., 0], centres


def _within(shares: Floats, centres: Floats, spread: Floats) -> Floats:
    """A factor of what the clusters' means leave of the class's covariance, which is at least a tenth of it."""
    white = centres / np.sqrt(spread)
    left, directions = principal(np.eye(spread.size) - (white.T * shares) @ white)
    return np.asarray((directions * np.sqrt(np.maximum(left, 0.1))).T * np.sqrt(spread))
