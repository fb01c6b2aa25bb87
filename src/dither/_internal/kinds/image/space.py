"""From a few coordinates to pixels."""

import math
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.image.moments import SHADES, ImageMeasurer, cosines
from dither._internal.kinds.image.trusted.points import Points
from dither._internal.postprocess.saved_model import Reals, require

_MEAN, _SPREAD, _SHADES = 6, 90, 4
WEIGHT = _MEAN + _SPREAD + _SHADES
_WIDTH = 48
_SAMPLE = 2_000_000  # pixels, by which shades are matched


@dataclass(frozen=True, eq=False)
class Space:
    origins: Reals  # a row of pixels for each class, or one for all
    basis: Reals  # a row of pixels for each coordinate
    shades: Reals  # the share of pixels in each band from black to white

    def __post_init__(self) -> None:
        rows = self.origins.ndim == self.basis.ndim == 2 and self.origins.shape[1] == self.basis.shape[1]
        require(rows, "the basis is malformed")
        require(
            self.shades.shape == (SHADES,) and (self.shades >= 0).all(),
            "the shades are malformed",
        )

    def pixels(self, points: Floats, labels: Indices) -> np.ndarray:
        """Sums of smooth waves are soft, so pixels keep their order and take the measured shades."""
        origin = labels % len(self.origins)
        made, cuts = np.zeros((labels.size, self.basis.shape[1]), np.uint8), None
        for rows in np.array_split(np.arange(labels.size), 1 + made.size // _SAMPLE):
            soft = self.origins[origin[rows]] + points[rows] @ self.basis
            cuts = np.quantile(soft, np.cumsum(self.shades)[:-1].clip(0, 1)) if cuts is None else cuts
            made[rows] = np.searchsorted(cuts, soft) * 255 // (SHADES - 1)
        return made


def measure_space(
    measurer: ImageMeasurer, pixels: Points, count: float, size: tuple[int, int, int]
) -> tuple[Space, Points]:
    """The images' principal coordinates, with a mean variance of 1. The classes play no part in choosing them."""
    waves, grey = cosines(size), np.full(math.prod(size), 0.5)
    shades, points = measurer.shades(pixels, _SHADES), pixels.mapped(grey, waves)
    reach = measurer.reach(points, _MEAN / 3, 0.9)
    mean = measurer.means(points.pooled(), np.array([count]), reach, _MEAN * 2 / 3, "the mean image")[0][0]
    variances, directions = measurer.spread(points.mapped(mean, np.eye(mean.size)), count, _SPREAD)
    scale, basis = max(math.sqrt(variances[:_WIDTH].mean()), 0.1), waves @ directions
    space = Space((grey + waves @ mean)[None], basis[:, :_WIDTH].T * scale, shades)
    return space, points.mapped(mean, directions[:, :_WIDTH] / scale)
