"""Mechanisms that return positions among scored candidates, and never a score.

None assumes that scores move in one direction. A vector's L1 or L2 bound holds for each cell, so it can serve as
scores too.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from dither._internal.core.accounting import Laplace
from dither._internal.core.mechanisms.mechanism import Pure, draws, laplace_for, whole_number
from dither._internal.core.mechanisms.values import FINE, Bounded, Scores
from dither._internal.core.noise import Source, exponential_choice
from dither._internal.errors import InputError
from dither._internal.spec import Currency, Loss, round_down


class _Selection(Pure[Scores]):
    takes = (Scores, Bounded)

    def _check(self, private: Scores) -> None:
        super()._check(private)
        if private._values.ndim != 1 or not private._values.size:
            raise InputError(f"{type(self).__name__} needs a list of scores, with one for each candidate.")

    def _noised(self, private: Scores, added: list[int]) -> list[int]:
        """On a grid FINE times finer, where ties are too rare to favour early candidates."""
        return [score * FINE + draw for score, draw in zip(private._values.tolist(), added, strict=True)]


class _Best(_Selection):
    _accuracy = "The chosen score is within {margin} of the best (95%)."

    def _margin(self, private: Scores, miss: float) -> float:
        scale = 2 * private.sensitivity * private.step / float(self._epsilon)
        return scale * math.log(private._values.size / miss)


class Exponential(_Best):
    """A position, with probability proportional to exp(epsilon * score / (2 * sensitivity)).

    Privacy. One unit changes each weight, and their sum, by a factor of at most exp(epsilon / 2). The log-ratios
    all lie in one interval of length epsilon, which is epsilon^2 / 8-zCDP (Cesar and Rogers, 2021).
    """

    name = "exponential mechanism"

    def cost(self, currency: Currency = "epsilon") -> Loss:
        return Loss(currency, self._epsilon if currency == "epsilon" else self._epsilon**2 / 8)

    def _sample(self, source: Source, private: Scores) -> int:
        rate = round_down(self._epsilon / (2 * private.sensitivity))
        return exponential_choice(source, private._values, rate)


class ReportNoisyMax(_Best):
    """The position of the highest score, after one-sided geometric noise of scale 2 * sensitivity / epsilon.

    Privacy. Fix the noise of the others. A candidate wins when its own noise passes some integer, which one unit
    moves by at most twice the sensitivity. That changes the chance by a factor of at most exp(epsilon).
    """

    name = "report noisy max"

    def _sample(self, source: Source, private: Scores) -> int:
        two_sided = draws(
            source, laplace_for(2 * private.sensitivity * FINE, self._epsilon), private._values.size
        )
        # Folding -1 - k onto k gives P(k) proportional to r^k + r^(k + 1).
        noised = self._noised(private, [max(draw, -1 - draw) for draw in two_sided])
        return noised.index(max(noised))


@dataclass(frozen=True)
class SparseVector(_Selection):
    """The positions of the first `hits` scores that are above a threshold. Those below it cost nothing.

    Privacy (Lyu, Su and Li, 2017, algorithm 1). The threshold is noised once. Raising its noise by one sensitivity
    keeps every "below" on a neighbour, and costs the threshold's share of epsilon. Raising the noise of each hit
    by two sensitivities keeps every "above", and costs the rest, divided among `hits`.
    """

    name = "sparse vector"
    _accuracy = (
        "Scores further than {margin} from the threshold are all placed on the right side of it (95%)."
    )

    threshold: float
    hits: int

    def __post_init__(self) -> None:
        super().__post_init__()
        # A NumPy integer would wrap round when the noise is scaled.
        object.__setattr__(self, "hits", whole_number("hits", self.hits))
        if (
            not isinstance(self.threshold, int | float | np.integer | np.floating)
            or not abs(self.threshold) < math.inf
        ):
            raise InputError(f"The threshold must be a finite number, not {self.threshold!r}.")
        if isinstance(self.threshold, np.generic):
            object.__setattr__(self, "threshold", self.threshold.item())

    def _noises(self, private: Scores) -> tuple[Laplace, Laplace]:
        """For the threshold and for each score. This split gives their difference the least variance."""
        first = self._epsilon * Fraction(1000, round(1000 * (1 + (2 * self.hits) ** (2 / 3))))
        points = private.sensitivity * FINE
        return laplace_for(points, first), laplace_for(2 * self.hits * points, self._epsilon - first)

    def _margin(self, private: Scores, miss: float) -> float:
        once, each = self._noises(private)
        return (once.tail(miss / 4) + each.tail(miss / 2 / private._values.size) + 1) * private.step / FINE

    def _positions(self, source: Source, private: Scores) -> list[int]:
        once, each = self._noises(private)
        level = (
            math.ceil(Fraction(self.threshold) / Fraction(private.step) * FINE) + draws(source, once, 1)[0]
        )
        noised = self._noised(private, draws(source, each, private._values.size))
        return [i for i, score in enumerate(noised) if score >= level][: self.hits]

    def _sample(self, source: Source, private: Scores) -> list[int] | int | None:
        return self._positions(source, private)


@dataclass(frozen=True)
class AboveThreshold(SparseVector):
    """The position of the first score that is above a threshold, or None.

    Privacy. This is `SparseVector` with one hit.
    """

    name = "above threshold"

    hits: int = field(default=1, init=False, repr=False)

    def _sample(self, source: Source, private: Scores) -> int | None:
        return next(iter(self._positions(source, private)), None)
