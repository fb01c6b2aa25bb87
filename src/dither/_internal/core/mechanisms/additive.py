"""Mechanisms that add noise to a number or a vector. All noise is an integer number of grid points."""

from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dither._internal.core.accounting import Distribution, rho_for_epsilon
from dither._internal.core.mechanisms.mechanism import Mechanism, Pure, draws, gaussian_for, laplace_for
from dither._internal.core.mechanisms.values import FINE, Bounded
from dither._internal.core.noise import Source
from dither._internal.errors import InputError
from dither._internal.spec import Amount, Currency, Loss, parse_amount


class _Additive(Mechanism[Bounded]):
    takes = (Bounded,)
    _accuracy = "Each value is within ±{margin} (95%)."
    whole: ClassVar[bool] = False  # whether outputs are integers

    @abstractmethod
    def _noise(self, sensitivity: int) -> Distribution: ...

    def _finer(self, private: Bounded) -> int:
        """Multiplying values and sensitivity by one integer changes no guarantee."""
        return 1 if self.whole else -(-FINE // private.sensitivity)

    def _check(self, private: Bounded) -> None:
        super()._check(private)
        if self.whole and private.step != 1:
            raise InputError(
                f"{type(self).__name__} is for counts. For real values, use Laplace or Gaussian."
            )

    def _margin(self, private: Bounded, miss: float) -> float:
        finer = self._finer(private)
        return float(self._noise(private.sensitivity * finer).tail(miss / 2) * np.max(private.step) / finer)

    def _sample(self, source: Source, private: Bounded) -> Any:
        finer, values = self._finer(private), private._values.ravel().tolist()
        added = draws(source, self._noise(private.sensitivity * finer), len(values))
        noised: list[Any] = [value * finer + draw for value, draw in zip(values, added, strict=True)]
        if not self.whole:
            noised = [points * (private.step / finer) for points in noised]
        return noised if private._values.ndim else noised[0]


class Laplace(_Additive, Pure[Bounded]):
    """Real values plus Laplace noise of scale sensitivity / epsilon, on a fine grid.

    Privacy. Inputs and noise are integers, so neighbours have the same possible outputs, which floating-point
    noise does not. A shift of L1 length d changes each probability by a factor of at most exp(d / scale).
    """

    name = "Laplace on a grid"

    def _noise(self, sensitivity: int) -> Distribution:
        return laplace_for(sensitivity, self._epsilon)

    def _check(self, private: Bounded) -> None:
        super()._check(private)
        if private.norm != 1:
            raise InputError(f"{type(self).__name__} needs an L1 sensitivity. For an L2 one, use Gaussian.")


class Geometric(Laplace):
    """Counts plus two-sided geometric noise.

    Privacy. This is `Laplace` on the grid of the integers.
    """

    name = "geometric"
    whole = True


@dataclass(frozen=True, kw_only=True)
class Gaussian(_Additive):
    """Real values plus Gaussian noise on a fine grid. Give either `rho`, or `epsilon` and `delta`.

    Privacy. Discrete Gaussian noise is d^2 / (2 variance)-zCDP for an integer shift of L2 length d. An epsilon
    and delta are turned into the largest rho that implies them (Canonne, Kamath and Steinke, 2020).
    """

    name = "Gaussian on a grid"

    rho: Amount | None = None
    epsilon: Amount | None = None
    delta: Amount | None = None

    def __post_init__(self) -> None:
        self.cost("rho")

    @cached_property
    def _rho(self) -> Fraction:
        if self.rho is not None and self.epsilon is None and self.delta is None:
            return parse_amount("rho", self.rho)
        if self.rho is None and self.epsilon is not None and self.delta is not None:
            loss = self.cost()
            if loss.delta:
                return rho_for_epsilon(loss.amount, loss.delta)
        raise InputError("Gaussian noise takes either rho, or epsilon with a delta above 0.")

    def cost(self, currency: Currency = "epsilon") -> Loss:
        if currency == "rho":
            return Loss("rho", self._rho)
        if self.epsilon is None:
            raise InputError(
                "A rho has no cost in epsilon until a delta is chosen. Give the mechanism epsilon and delta, "
                "or call meter.concentrate() first."
            )
        return Loss.parse(self.epsilon, None, self.delta)

    def _noise(self, sensitivity: int) -> Distribution:
        return gaussian_for(sensitivity, self._rho)


class DiscreteGaussian(Gaussian):
    """Counts plus discrete Gaussian noise.

    Privacy. This is `Gaussian` on the grid of the integers.
    """

    name = "discrete Gaussian"
    whole = True
