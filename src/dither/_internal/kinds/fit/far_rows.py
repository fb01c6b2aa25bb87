"""Made-up rows that stand for the units with most leverage. It is all post-processing.

A sum's noise grows with the longest part that it allows one unit. A rare level or an extreme number would make that
long for all weights. So the basis of a sum is chosen as if such rows were commoner, which shortens them, and puts the
extra noise on their own weights alone.
"""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.fit.encoding import Category, Encoding
from dither._internal.kinds.fit.trusted.design import chances

DISTANCES: Floats = 2 ** np.append(
    np.arange(1, 12, 0.75), np.arange(12.5, 32, 1.5)
)  # the edges of bins, in spreads from a number's centre
_MIDDLES = np.append(0, np.sqrt(DISTANCES[:-1] * DISTANCES[1:]))  # nothing in the first bin is far
_CLEAR, _FAINT = 4.2, 2.4  # deviations by which a bin must stand out: alone, and just past one that is clear
_FAINT_BINS, _HEAVY = 4, 6  # those are looked for only where a number reaches past so many spreads


def _farthest(counts: Floats, deviation: float) -> float:
    """The middle of the last bin that holds units."""
    last = int(np.flatnonzero(counts > _CLEAR * deviation + 0.5).max(initial=0))
    if DISTANCES[last] > _HEAVY:
        last += int(np.flatnonzero(counts[last : last + _FAINT_BINS + 1] > _FAINT * deviation + 0.5)[-1])
    return float(_MIDDLES[last])


def _moments(block: Floats) -> tuple[Floats, Floats]:
    """The means and the covariance of the design's columns, from the sums of their products."""
    means = block[0] / block[0, 0]
    return means, block / block[0, 0] - np.outer(means, means)


@dataclass(frozen=True, eq=False)
class FarRows:
    encoding: Encoding
    places: Indices  # among the design's columns, of each extreme value
    values: Floats
    squares: Floats  # for each number, the sum of the squared distances that are clearly seen

    @classmethod
    def of(cls, encoding: Encoding, distances: Noisy | None) -> "FarRows":
        """`distances` is from `Design.extremes`, if there are numbers."""
        places = np.repeat(encoding.number_places, 2).astype(np.intp)
        if distances is None:
            return cls(encoding, places, np.zeros(0), np.zeros(0))
        counts, deviation = distances.values.reshape(places.size, -1), distances.deviation[0]
        values = np.resize([-1, 1], places.size) * np.array([_farthest(each, deviation) for each in counts])
        squares = (counts * (counts > _CLEAR * deviation)) @ _MIDDLES**2
        return cls(encoding, places[values != 0], values[values != 0], squares.reshape(-1, 2).sum(axis=1))

    def typical(self, hessian: Floats) -> Floats:
        """For each equation, the mean row and then each level's."""
        return self.encoding.mean_rows(hessian, self.encoding.memberships)

    def at(self, hessian: Floats, weights: Floats, power: float) -> Floats:
        """The typical rows, and then one with each extreme value, whose other columns are as that would predict.

        In a logistic model, a row whose class is all but sure has little pull. An extreme one is shortened by this
        power of its variance over the mean row's.
        """
        extremes = []
        for equation, (means, covariance) in enumerate(map(_moments, self.encoding.blocks(hessian))):
            lengths = (self.values - means[self.places]) / np.diag(covariance)[self.places]
            rows = means + lengths[:, None] * covariance[self.places]
            if isinstance(self.encoding.target, Category):
                fitted = chances(np.vstack([means, rows]) @ weights.reshape(-1, means.size).T)[:, [equation]]
                variances = fitted * (1 - fitted) + 1e-30
                rows *= np.minimum(variances[1:] / variances[0], 1) ** power
            extremes.append(rows)
        return np.vstack([self.typical(hessian), self.encoding.placed(extremes)])

    def heavy_slopes(self, hessian: Floats) -> Floats:
        """Contrasts for the slopes of the numbers that have a heavy tail, in each equation."""
        slopes = []
        for means, covariance in map(_moments, self.encoding.blocks(hessian)):
            heavy = (self.values - means[self.places]) ** 2 > _HEAVY**2 * np.diag(covariance)[self.places]
            slopes.append(np.eye(means.size)[np.unique(self.places[heavy])])
        return self.encoding.placed(slopes)
