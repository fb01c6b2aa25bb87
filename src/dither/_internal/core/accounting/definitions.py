"""The definitions of DP that a guarantee may be stated in, each with its rules for groups and for repeats."""

import math
from dataclasses import dataclass, replace
from typing import Self

from dither._internal.core.accounting.conversions import epsilon_for_renyi, epsilon_for_rho
from dither._internal.core.accounting.groups import delta_growth
from dither._internal.errors import InputError
from dither._internal.spec import exact, show, sum_up, times

CKS = "Canonne-Kamath-Steinke"


@dataclass(frozen=True)
class Approximate:
    """(epsilon, delta)-DP, which is pure if delta is 0, and promises nothing if it is 1."""

    epsilon: float
    delta: float = 0.0

    @property
    def name(self) -> str:
        return "approximate DP" if self.delta else "pure DP"

    def repeated(self, count: int) -> "Approximate":
        return Approximate(times(self.epsilon, count), min(1.0, times(self.delta, count)))

    def for_group(self, size: int) -> "Approximate":
        delta = self.delta and min(1.0, sum_up(self.delta * delta_growth(self.epsilon, size)))
        return Approximate(times(self.epsilon, size), delta)

    def sampled(self, rate: float) -> "Approximate":
        """Run on a secret Poisson sample: ln(1 + rate (exp(epsilon) - 1)). Rate times epsilon is not a bound."""
        beyond = max(0.0, self.epsilon - 700)  # the slope is at most 1
        epsilon = sum_up(math.log1p(rate * math.expm1(self.epsilon - beyond)), beyond)
        return Approximate(min(self.epsilon, epsilon), float(exact(rate) * exact(self.delta)))

    def __str__(self) -> str:
        return f"epsilon {show(self.epsilon, digits=4)}, delta {show(self.delta, digits=3)}"


@dataclass(frozen=True)
class Concentrated:
    """rho-zCDP, or truncated CDP if the Rényi orders stop at omega (Bun, Dwork, Rothblum and Steinke)."""

    rho: float
    omega: float = math.inf
    conversion = CKS

    @property
    def name(self) -> str:
        return "zCDP" if self.omega == math.inf else "truncated CDP"

    def repeated(self, count: int) -> Self:
        return replace(self, rho=times(self.rho, count))

    def for_group(self, size: int) -> "Concentrated":
        if self.omega <= size:
            raise InputError(
                f"Truncated CDP says nothing about a group of {size} unless omega is above that."
            )
        return Concentrated(times(self.rho, size**2), self.omega / size)

    def epsilon_at(self, delta: float) -> float:
        return epsilon_for_rho(self.rho, delta, self.omega)

    def __str__(self) -> str:
        return f"rho {show(self.rho, digits=4)}" + (
            f", omega {self.omega:g}" if self.omega < math.inf else ""
        )


@dataclass(frozen=True)
class Renyi:
    alpha: float
    epsilon: float
    name, conversion = "Rényi DP", CKS

    def repeated(self, count: int) -> Self:
        return replace(self, epsilon=times(self.epsilon, count))

    def for_group(self, size: int) -> "Renyi":
        """Mironov: each doubling of the group halves the order and triples the divergence, down to order 2."""
        doublings = (size - 1).bit_length()
        if self.alpha < 2 ** (doublings + 1):
            raise InputError(
                f"Rényi DP covers a group of {size} only from alpha {2 ** (doublings + 1)} upwards. "
                "Give the guarantee at a higher order."
            )
        return Renyi(self.alpha / 2**doublings, times(self.epsilon, 3**doublings))

    def epsilon_at(self, delta: float) -> float:
        return epsilon_for_renyi(self.alpha, self.epsilon, delta)

    def __str__(self) -> str:
        return f"Rényi epsilon {show(self.epsilon, digits=4)} at alpha {self.alpha:g}"


@dataclass(frozen=True)
class GaussianDP:
    """No easier than telling N(0, 1) from N(mu, 1) (Dong, Roth and Su)."""

    mu: float
    name, conversion = "Gaussian DP", "the exact Gaussian curve"

    def repeated(self, count: int) -> "GaussianDP":
        return GaussianDP(self.mu * math.sqrt(count))

    def for_group(self, size: int) -> "GaussianDP":
        return GaussianDP(times(self.mu, size))

    def epsilon_at(self, delta: float) -> float:
        from dither._internal.core.accounting.gaussian import epsilon_for_mu  # SciPy is slow to import

        return epsilon_for_mu(self.mu, delta)

    def __str__(self) -> str:
        return f"mu {show(self.mu, digits=4)}"


Convertible = Concentrated | Renyi | GaussianDP
Definition = Approximate | Convertible
