"""The Gaussian measurements of points that the methods share, and taking the noise out of them.

Privacy. Each is one mechanism on the meter, with a sensitivity that `trusted.points` states. Every array that is
passed to the handle is public or already noised.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter, Schedule
from dither._internal.kinds.image.trusted.points import Points
from dither._internal.postprocess import magnitudes

MOST_WAVES = 400  # of the cosine basis
SHADES = 64

_LENGTHS: Floats = np.exp2(np.arange(-24, 57) / 8)


class Reach(NamedTuple):
    """Where points are cut, and by how much to stretch their sums of squares to undo that."""

    radius: float
    stretch: float


def cosines(size: tuple[int, int, int]) -> Floats:
    """The smoothest orthonormal waves over an image, as columns. Differences of colour count as twice as rough."""
    axes = [np.cos(np.pi * np.outer(np.arange(side) + 0.5, np.arange(side)) / side) for side in size]
    axes = [axis / np.linalg.norm(axis, axis=0) for axis in axes]
    down, across, colour = np.indices(size).reshape(3, -1)
    roughness = (np.hypot(down / size[0], across / size[1]) + 1e-3) * (1 + (colour > 0))
    kept = np.argsort(roughness, kind="stable")[:MOST_WAVES]
    waves = np.einsum(
        "ik,jk,lk->ijlk", axes[0][:, down[kept]], axes[1][:, across[kept]], axes[2][:, colour[kept]]
    )
    return np.asarray(waves.reshape(-1, kept.size))


def above_noise(matrix: Floats, deviation: float) -> Floats:
    """A symmetric matrix's spikes, as they most likely were before independent noise was added to its entries.

    Noise alone has eigenvalues within 2 s, for s = deviation sqrt(size). A spike t shows as t + s^2 / t, along a
    vector whose squared overlap with the true one is 1 - s^2 / t^2, and the product of those is the root below.
    """
    values, vectors = np.linalg.eigh(matrix)
    kept = np.sign(values) * np.sqrt(np.maximum(values**2 - 4 * deviation**2 * len(matrix), 0))
    return np.asarray(vectors * kept @ vectors.T)


def principal(covariance: Floats) -> tuple[Floats, Floats]:
    """Variances from the largest, none of them negative, and their directions."""
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[::-1], 1e-8), vectors[:, ::-1]


@dataclass
class ImageMeasurer:
    """Each step takes its weight's share of what the meter has left."""

    meter: Meter
    schedule: Schedule
    generator: np.random.Generator

    def amount(self, weight: float) -> Fraction:
        return self.schedule.step_budget(weight).take()

    def counts(self, points: Points, weight: float, purpose: str) -> Floats:
        noisy = self.meter.add_noise(points.counts(), self.amount(weight), purpose)
        return np.asarray(np.maximum(noisy.values, noisy.deviation + 1e-3))

    def reach(self, points: Points, weight: float, share: float) -> Reach:
        """That share of the points is within it."""
        noisy = self.meter.add_noise(
            points.lengths(_LENGTHS), self.amount(weight), "see how far images spread"
        )
        counts = magnitudes.occupied(noisy)
        if not counts.any():
            return Reach(5, 1)
        radius, middles = float(magnitudes.quantiles(_LENGTHS, counts, [share])[0]), _LENGTHS * 2 ** (-1 / 16)
        return Reach(radius, float(counts @ middles**2 / (counts @ np.minimum(middles, radius) ** 2)))

    def means(
        self, points: Points, counts: Floats, reach: Reach, weight: float, purpose: str
    ) -> tuple[Floats, Floats]:
        """By group, with the deviation of their noise."""
        noisy = self.meter.add_noise(points.sums(reach.radius), self.amount(weight), purpose)
        scale = math.sqrt(reach.stretch) / counts[:, None]
        return noisy.values.reshape(counts.size, -1) * scale, noisy.deviation[0] * scale

    def covariances(
        self, points: Points, counts: Floats, reach: Reach, weight: float, purpose: str
    ) -> tuple[Floats, Floats]:
        """By group, about the origin, with the deviation of their noise off the diagonal."""
        noisy = self.meter.add_noise(points.scatters(reach.radius), self.amount(weight), purpose)
        upper, scale = noisy.values.reshape(counts.size, -1), reach.stretch / counts
        width = math.isqrt(2 * upper.shape[1])
        rows, columns = np.triu_indices(width)
        whole = np.zeros((counts.size, width, width))
        whole[:, rows, columns] = whole[:, columns, rows] = upper * scale[:, None]
        return whole, noisy.deviation.min() * scale

    def spread(self, points: Points, count: float, weight: float) -> tuple[Floats, Floats]:
        """The principal variances and directions of centred points in the cosine basis.

        What noise hides is put back along the basis, where the variance falls smoothly.
        """
        reach = self.reach(points, weight / 40, 0.3)
        (seen,), (deviation,) = self.covariances(
            points.pooled(), np.array([count]), reach, weight * 39 / 40, "how pixels vary together"
        )
        clear = above_noise(seen, deviation)
        window = np.hanning(min(len(seen) // 8 * 2 + 3, 41))
        hidden = np.convolve(
            np.pad((seen - clear).diagonal(), window.size // 2, "edge"), window / window.sum(), "valid"
        )
        return principal(clear + np.diag(np.maximum(hidden, 0)))

    def shades(self, pixels: Points, weight: float) -> Floats:
        """The share of pixels in each band from black to white. Only running sums are used, which noise hurts less."""
        noisy = self.meter.add_noise(pixels.shades(SHADES), self.amount(weight), "shades of pixels")
        below = np.maximum.accumulate(np.cumsum(noisy.values).clip(0)) + 1e-9 * np.arange(1, SHADES + 1)
        return np.asarray(np.diff(below / below[-1], prepend=0))
