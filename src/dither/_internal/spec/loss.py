"""Amounts of privacy loss, as exact rationals."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal, InvalidOperation
from fractions import Fraction
from typing import Literal

from dither._internal.errors import InputError
from dither._internal.spec.rounding import exact

Amount = int | float | str | Decimal | Fraction
Currency = Literal["epsilon", "rho"]

DEFAULT_DELTA = Fraction(1, 10**9)
_LIMITS = {"epsilon": ("1e-6", "1e6"), "rho": ("1e-12", "1e6"), "delta": ("1e-100", "0.5")}


def parse_amount(name: str, value: Amount) -> Fraction:
    """Read epsilon, rho or delta as the decimal that was written, so that ten times 0.1 is 1."""
    low, high = _LIMITS[name]
    try:
        number = value if isinstance(value, Fraction) else Decimal(str(value))
        if Decimal(low) <= number <= Decimal(high) or (name == "delta" and number == 0):
            return Fraction(number)
    except InvalidOperation:
        pass
    zero, typical = ("0 or ", "1e-9") if name == "delta" else ("", "1" if name == "epsilon" else "0.02")
    raise InputError(
        f"{name} must be {zero}a number from {low} to {high}, not {str(value)[:40]!r}. "
        f"Smaller is more private; {typical} is a common choice."
    )


def show(value: Fraction | float, *, down: bool = False, digits: int = 6) -> str:
    """A short decimal. A loss is rounded up; what is left to spend is rounded `down`."""
    ratio = exact(value)
    context = Context(prec=digits, rounding=ROUND_FLOOR if down else ROUND_CEILING)
    number = context.divide(Decimal(ratio.numerator), Decimal(ratio.denominator)).normalize()
    return f"{number:e}" if 0 < number < Decimal("0.0001") or number >= 10**12 else f"{number:f}"


def rough(value: float, digits: int = 2) -> float:
    """To the nearest number of so many significant digits. For a loss, use `show`."""
    return float(f"{value:.{digits}g}")


def percent(chance: float) -> str:
    """A bound on a chance, rounded up. The margin that covers rounding error does not turn 75% into 75.1%."""
    return f"{show(float(f'{100 * chance:.11g}'), digits=3)}%"


@dataclass(frozen=True)
class Loss:
    """A budget or a charge: (epsilon, delta)-DP, or delta-approximate rho-zCDP.

    Losses of one currency add. Both sums remain valid against a fixed cap when each release is chosen after
    seeing the earlier ones, which tighter composition theorems do not.
    """

    currency: Currency
    amount: Fraction
    delta: Fraction = Fraction(0)

    @classmethod
    def parse(cls, epsilon: Amount | None, rho: Amount | None, delta: Amount | None) -> "Loss":
        slack = DEFAULT_DELTA if delta is None else parse_amount("delta", delta)
        if epsilon is not None and rho is None:
            return cls("epsilon", parse_amount("epsilon", epsilon), slack)
        if rho is not None and epsilon is None:
            return cls("rho", parse_amount("rho", rho), slack)
        fault = "Say how much privacy may be lost" if epsilon is None else "Give epsilon or rho, and not both"
        raise InputError(f"{fault}. If unsure, use epsilon: --epsilon 1.")

    def portion(self, epsilon: Amount | None, rho: Amount | None, delta: Amount | None) -> "Loss":
        """A request against this budget. Without a delta, it takes the same share of delta as of the rest."""
        asked = Loss.parse(epsilon, rho, delta)
        if asked.currency != self.currency:
            raise InputError(
                f"This project's budget is in {self.currency}, and charges add in one currency. "
                f"Ask with --{self.currency} instead of --{asked.currency}."
            )
        return self.share(asked.amount) if delta is None else asked

    def share(self, amount: Fraction) -> "Loss":
        return Loss(self.currency, amount, self.delta * min(amount / self.amount, Fraction(1)))

    def scaled_to(self, amount: Amount, delta: Amount | None = None) -> "Loss":
        """Another budget in this currency. By default it has as much delta for each epsilon or rho."""
        scaled = parse_amount(self.currency, amount)
        alike = min(self.delta * scaled / self.amount, Fraction(1, 2))
        return Loss(self.currency, scaled, alike if delta is None else parse_amount("delta", delta))

    def without_delta(self) -> "Loss":
        return Loss(self.currency, self.amount)

    def covers(self, other: "Loss") -> bool:
        rest = self - other
        return rest.amount >= 0 and rest.delta >= 0

    def __add__(self, other: "Loss") -> "Loss":
        if other.currency != self.currency:
            raise ValueError("losses in different currencies do not add")
        return Loss(self.currency, self.amount + other.amount, self.delta + other.delta)

    def __sub__(self, other: "Loss") -> "Loss":
        return self + Loss(other.currency, -other.amount, -other.delta)

    def describe(self, *, down: bool = False) -> str:
        return (
            f"{self.currency} {show(self.amount, down=down)}, delta {show(self.delta, down=down, digits=3)}"
        )

    def __str__(self) -> str:
        return self.describe()
