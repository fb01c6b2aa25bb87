"""From a few coordinates to pixels."""

import math
from dataclasses import dataclass

import numpy as np

from dither.learn.images.measuring import SHADES, Survey, cosines
from dither.relational import Floats, Indices
from dither.relational.points import Points
from dither.release.saved import Reals, require

_MEAN, _SPREAD, _SHADES = 6, 90, 4
WEIGHT = _MEAN + _SPREAD + _SHADES
_WIDTH = 48
_SAMPLE = 1_000_000  # pixels, by which a class's shades are matched


@dataclass(frozen=True, eq=False)
class Space:
    """`origins` and `shades` have a row for each class, or one for all."""

    origins: Reals
    basis: Reals  # a row of pixels for each coordinate
    grain: Reals  # more such rows, which get white noise
    shades: Reals  # the share of pixels in each band from black to white

    def __post_init__(self) -> None:
        rows = self.origins.ndim == self.basis.ndim == 2 and self.origins.shape[1] == self.basis.shape[1]
        require(rows and self.grain.size % self.basis.shape[1] == 0, "the basis is malformed")
        require(
            self.shades.shape == (len(self.origins), SHADES) and (self.shades >= 0).all(),
            "the shades are malformed",
        )

    def pixels(self, points: Floats, labels: Indices, generator: np.random.Generator) -> np.ndarray:
        """Sums of smooth waves are soft, so pixels keep their order and take the measured shades."""
        grain, group = self.grain.reshape(-1, self.basis.shape[1]), labels % len(self.origins)
        made = np.zeros((labels.size, self.basis.shape[1]), np.uint8)
        for number, (origin, shades) in enumerate(zip(self.origins, self.shades, strict=True)):
            own, cuts = np.flatnonzero(group == number), None
            for rows in np.array_split(own, 1 + own.size * origin.size // _SAMPLE) if own.size else ():
                soft = (
                    origin
                    + points[rows] @ self.basis
                    + generator.standard_normal((rows.size, len(grain))) @ grain
                )
                cuts = np.quantile(soft, np.cumsum(shades)[:-1].clip(0, 1)) if cuts is None else cuts
                made[rows] = np.searchsorted(cuts, soft) * 255 // (SHADES - 1)
        return made


def measure_space(
    survey: Survey, pixels: Points, count: float, size: tuple[int, int, int]
) -> tuple[Space, Points]:
    """The images' principal coordinates, with a mean variance of 1. The classes play no part in choosing them."""
    waves, grey = cosines(size), np.full(math.prod(size), 0.5)
    shades, points = survey.shades(pixels.pooled(), _SHADES), pixels.mapped(grey, waves)
    reach = survey.reach(points, _MEAN / 3, 0.9)
    mean = survey.means(points.pooled(), np.array([count]), reach, _MEAN * 2 / 3, "the mean image")[0][0]
    variances, directions = survey.spread(points.mapped(mean, np.eye(mean.size)), count, _SPREAD)
    scale, basis = max(math.sqrt(variances[:_WIDTH].mean()), 0.1), waves @ directions
    grain = (basis[:, _WIDTH : 4 * _WIDTH] * np.sqrt(variances[_WIDTH : 4 * _WIDTH])).T
    space = Space((grey + waves @ mean)[None], basis[:, :_WIDTH].T * scale, grain, shades)
    return space, points.mapped(mean, directions[:, :_WIDTH] / scale)
