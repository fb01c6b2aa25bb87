"""What every mechanism of the toolbox says about itself: its cost, its accuracy and what it takes."""

from abc import ABC, abstractmethod
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, ClassVar, Generic, TypeVar

from dither._internal.core import noise
from dither._internal.core.accounting import Distribution, Gaussian, Laplace
from dither._internal.core.mechanisms.values import Private
from dither._internal.errors import InputError
from dither._internal.spec import Amount, Currency, Loss, parse_amount, show

Input = TypeVar("Input", bound=Private)

inside_plan = ContextVar("inside_plan", default=False)
"""True while a custom plan runs, when a mechanism that bypassed the meter would go uncharged."""

_FEW = 8  # up to this many draws are quicker one at a time


class Mechanism(ABC, Generic[Input]):
    """An immutable value. Each subclass gives its privacy argument in its docstring."""

    name: ClassVar[str]
    takes: ClassVar[tuple[type[Private], ...]]
    _accuracy: ClassVar[str]  # a sentence about the margin

    @abstractmethod
    def cost(self, currency: Currency = "epsilon") -> Loss:
        """What one use takes from a budget in this currency."""

    def margin(self, private: Input, miss: float = 0.05) -> float:
        """The error that is exceeded with probability at most `miss`. It depends on public fields alone."""
        self._check(private)
        if not 0 < miss < 0.5:
            raise InputError(f"miss is a probability between 0 and 0.5, such as 0.05, not {miss!r}.")
        return self._margin(private, miss)

    def accuracy(self, private: Input) -> str:
        """What the 95% margin means, in words."""
        return self._accuracy.format(margin=show(self.margin(private), digits=3))

    def apply(self, private: Input, *, source: noise.Source | None = None) -> Any:
        """Run outside any project: no ledger is charged. A seeded `source` is for tests, and is not private."""
        if inside_plan.get():
            raise InputError(
                "Inside a plan, `apply` would go uncharged. Use meter.run(mechanism, input, purpose)."
            )
        if source is not None and not isinstance(source, noise.Source):
            raise InputError(f"A source is made from a seed, as in source=SeededSource(0), not {source!r}.")
        self._check(private)
        return self._sample(source or noise.Source(), private)

    def _check(self, private: Input) -> None:
        if not isinstance(private, self.takes):
            kinds = " or ".join(kind.__name__ for kind in self.takes)
            raise InputError(
                f"{type(self).__name__} takes {kinds}, not {type(private).__name__}, as it must know how far one "
                "unit can move its input. Make that with a method of the table, or with `declare`."
            )

    @abstractmethod
    def _margin(self, private: Input, miss: float) -> float: ...

    @abstractmethod
    def _sample(self, source: noise.Source, private: Input) -> Any: ...


@dataclass(frozen=True)
class Pure(Mechanism[Input]):
    """A mechanism that is epsilon-DP, and hence epsilon^2 / 2-zCDP."""

    epsilon: Amount

    def __post_init__(self) -> None:
        self.cost()

    @cached_property
    def _epsilon(self) -> Fraction:
        return parse_amount("epsilon", self.epsilon)

    def cost(self, currency: Currency = "epsilon") -> Loss:
        return Loss(currency, self._epsilon if currency == "epsilon" else self._epsilon**2 / 2)


laplace_for = lru_cache(Laplace.calibrate)
gaussian_for = lru_cache(Gaussian.calibrate)


def draws(source: noise.Source, distribution: Distribution, size: int) -> list[int]:
    if isinstance(distribution, Laplace):
        if size <= _FEW:
            return [noise.one_laplace(source, distribution.scale) for _ in range(size)]
        return list(noise.discrete_laplace(source, distribution.scale, size).tolist())
    if size <= _FEW:
        return [noise.one_gaussian(source, distribution.variance) for _ in range(size)]
    return list(noise.discrete_gaussian(source, distribution.variance, size).tolist())


def whole_number(name: str, value: object, least: int = 1, most: int = 2**53) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)
