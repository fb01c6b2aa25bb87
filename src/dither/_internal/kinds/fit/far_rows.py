"""Made-up rows that stand for the units with most leverage. It is all post-processing.

A sum's noise grows with the longest part that it allows one unit. A rare level or an extreme number would make that
long for all weights. So the basis of a sum is chosen as if such rows were commoner, which shortens them, and puts the
extra noise on their own weights alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.fit.encoding import Category, Encoding
from dither._internal.kinds.fit.trusted.design import chances

DISTANCES: Floats = 2 ** np.append(
    np.arange(1, 12, 0.75), np.arange(12.5, 42, 1.5)
)  # the edges of bins, in spreads from a number's centre
_MIDDLES = np.append(0, np.sqrt(DISTANCES[:-1] * DISTANCES[1:]))  # nothing in the first bin is far
_CLEAR, _FAINT = (
    1e-5,
    0.016,
)  # chances that noise passes for units: in any bin, and just past one that is clear
_FAINT_BINS, _HEAVY = 4, 6  # those are looked for only where a number reaches past so many spreads
_SURE = 8  # a change in log-odds
_MOST_UNSEEN = 6


def _farthest(counts: Floats, clear: float, faint: float) -> int:
    """The last bin that holds units."""
    last = int(np.flatnonzero(counts > clear).max(initial=0))
    if DISTANCES[last] > _HEAVY:
        last += int(np.flatnonzero(counts[last : last + _FAINT_BINS + 1] > faint)[-1])
    return last


def _moments(block: Floats) -> tuple[Floats, Floats]:
    """The means and the covariance of the design's columns, from the sums of their products."""
    means = block[0] / block[0, 0]
    return means, block / block[0, 0] - np.outer(means, means)


@dataclass(frozen=True, eq=False)
class FarRows:
    encoding: Encoding
    places: Indices  # among the design's columns, of each extreme value
    values: Floats
    ended: NDArray[np.bool_]  # whether units pile up at the value, as at a top code
    squares: Floats  # for each number, the sum of the squared distances that are clearly seen
    target: float = 0  # how far the target reaches, if it has a very heavy tail or is nearly always one value
    target_ended: bool = False

    @classmethod
    def of(cls, encoding: Encoding, distances: Noisy | None) -> "FarRows":
        """`distances` is from `Design.extremes`, if there are numbers."""
        places = np.repeat(encoding.number_places, 2).astype(np.intp)
        if distances is None:
            return cls(encoding, places, np.zeros(0), np.zeros(0, np.bool_), np.zeros(0))
        counts = distances.values.reshape(-1, DISTANCES.size)
        clear, faint = distances.margin(_CLEAR)[0], distances.margin(_FAINT)[0]
        sides, last = np.arange(len(counts)), np.array([_farthest(each, clear, faint) for each in counts])
        values = np.where(sides % 2, 1, -1) * _MIDDLES[last]
        ended = counts[sides, last] > np.maximum(counts[sides, last - 1] + 1.5 * faint, clear)
        squares = ((counts * (counts > clear)) @ _MIDDLES**2)[: places.size]
        far = np.flatnonzero(last[: places.size])
        found = cls(encoding, places[far], values[far], ended[far], squares.reshape(-1, 2).sum(axis=1))
        of_target = np.flatnonzero((sides >= places.size) & (np.abs(values) > 2 * _HEAVY))
        if not of_target.size:
            return found
        return replace(
            found, target=float(DISTANCES[last[of_target].max()]), target_ended=bool(ended[of_target].all())
        )

    def typical(self, hessian: Floats) -> Floats:
        """For each equation, the mean row and then each level's."""
        return self.encoding.mean_rows(hessian, self.encoding.memberships)

    def at(self, hessian: Floats, weights: Floats, power: float) -> Floats:
        """The typical rows, and then one for each extreme value, whose other columns are as that would predict.

        `power` is for a logistic model: see `_pulling`.
        """
        extremes = []
        for equation, (means, covariance) in enumerate(map(_moments, self.encoding.blocks(hessian))):
            lengths = (self.values - means[self.places]) / np.diag(covariance)[self.places]
            offsets = lengths[:, None] * covariance[self.places]
            if isinstance(self.encoding.target, Category):
                offsets *= self._pulling(means, offsets, weights, power)[:, [equation]]
            extremes.append(means + offsets)
        return np.vstack([self.typical(hessian), self.encoding.placed(extremes)])

    def _pulling(self, means: Floats, offsets: Floats, weights: Floats, power: float) -> Floats:
        """By extreme value and equation, the multiple of its offset that stands for the row with the most pull.

        A row whose class is all but sure seldom pulls, so it is discounted by this power of its variance over the mean
        row's. A heavy tail goes on past what can be seen, and there one row of the unlikely class pulls hardest.
        """
        slopes = weights.reshape(-1, means.size).T

        def variances(rows: Floats) -> Floats:
            fitted = chances(rows @ slopes)
            return np.asarray(fitted * (1 - fitted) + 1e-30)

        farthest, usual = np.where(np.abs(self.values) > 2 * _HEAVY, 2, 1)[:, None], variances(means[None])
        pulls = [
            multiple * np.minimum(variances(means + multiple * offsets) / usual, 1) ** power
            for multiple in (farthest / 2**halvings for halvings in range(5))
        ]
        return np.asarray(np.max(pulls, axis=0))

    def unseen_pull(self, hessian: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Contrasts for the slopes of numbers with a heavy tail, and a variance to add to each.

        A few extreme rows can pull hard on such a slope, and be too few to see, so that they are clipped. Their bias is
        allowed for as a multiple of the noise's variance, which grows with the tail's length. It is small if the tail
        is seen to end, or if a logistic model is sure of the class out there.
        """
        contrasts, multiples, slopes = [], [], weights.reshape(self.encoding.equations, -1)
        for own, (means, covariance) in zip(
            slopes, map(_moments, self.encoding.blocks(hessian)), strict=True
        ):
            offsets = self.values - means[self.places]
            lengths = offsets**2 / np.diag(covariance)[self.places] / _HEAVY**2
            if isinstance(self.encoding.target, Category):
                most = np.where(np.abs(offsets * own[self.places]) < _SURE, _MOST_UNSEEN, 1)
            else:
                most = np.where(self.ended, 0, _MOST_UNSEEN)
            contrasts.append(np.eye(means.size)[self.places[lengths > 1]])
            multiples.append(np.minimum(lengths, most)[lengths > 1])
        return self.encoding.placed(contrasts), np.concatenate(multiples)
