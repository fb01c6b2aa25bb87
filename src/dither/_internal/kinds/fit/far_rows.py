"""Made-up rows that stand for the units with most leverage. It is all post-processing.

A sum's noise grows with the longest part that it allows one unit. A rare level or an extreme number would make that
long for all weights. So the basis of a sum is chosen as if such rows were commoner, which shortens them, and puts the
extra noise on their own weights alone.
"""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.fit.encoding import Category, Encoding
from dither._internal.kinds.fit.matrices import information
from dither._internal.kinds.fit.trusted.design import chances

DISTANCES: Floats = 2 ** np.arange(1, 12, 0.75)  # the edges of bins, in spreads from a number's centre
_CLEAR, _FAINT = 4, 2.4  # deviations by which a bin must stand out: alone, and just past one that is clear
_FAINT_BINS, _HEAVY = 4, 6  # those are looked for only where a number reaches past so many spreads


def _farthest(counts: Floats, deviation: float) -> float:
    """The middle of the last bin that holds units."""
    last = int(np.flatnonzero(counts > _CLEAR * deviation + 0.5).max(initial=0))
    if DISTANCES[last] > _HEAVY:
        last += int(np.flatnonzero(counts[last : last + _FAINT_BINS + 1] > _FAINT * deviation + 0.5)[-1])
    return float(DISTANCES[last] / np.sqrt(DISTANCES[1] / DISTANCES[0]))


@dataclass(frozen=True, eq=False)
class FarRows:
    encoding: Encoding
    extremes: Floats  # for each side of each number, a row that is far out there and is otherwise the mean

    @classmethod
    def of(cls, encoding: Encoding, distances: Noisy | None) -> "FarRows":
        """`distances` is from `Design.extremes`, if there are numbers."""
        places = np.repeat(encoding.number_places, 2)
        rows = np.tile(encoding.mean_row, (places.size, 1))
        if distances:
            for side, counts in enumerate(distances.values.reshape(places.size, -1)):
                rows[side, places[side]] = _farthest(counts, distances.deviation[0]) * (1 if side % 2 else -1)
        return cls(encoding, rows)

    def heavy_slopes(self, hessian: Floats) -> Floats:
        """Contrasts for the slopes of the numbers that have a heavy tail, in each equation."""
        equations, mean_row = np.eye(self.encoding.equations), self.encoding.mean_row
        slopes: Floats = np.kron(equations, self.extremes - mean_row).astype(np.float64)
        whole = information(hessian, self.encoding.mean_rows()).repeat(len(self.extremes))
        heavy = whole > _HEAVY**2 * information(hessian, slopes)
        return np.unique(np.abs(np.sign(slopes[heavy])), axis=0)

    def at(self, weights: Floats, power: float) -> Floats:
        """The typical rows, and then the extreme ones.

        In a logistic model, a row whose class is all but sure has little pull. An extreme one is shortened by this
        power of its variance over the mean row's.
        """
        equations = self.encoding.equations
        rows = np.kron(np.eye(equations), self.extremes)
        if isinstance(self.encoding.target, Category):
            fitted = chances(
                np.vstack([self.encoding.mean_row, self.extremes]) @ weights.reshape(equations, -1).T
            )
            variances = fitted * (1 - fitted) + 1e-30
            rows *= np.minimum(variances[1:] / variances[0], 1).T.reshape(-1, 1) ** power
        return np.vstack([self.encoding.typical_rows(), rows])
