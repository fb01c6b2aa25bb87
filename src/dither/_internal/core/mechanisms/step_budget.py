"""Dividing a charge between the steps of an adaptive plan. This only plans; the meter enforces the charge."""

from fractions import Fraction

from dither._internal.core.mechanisms.meter import Meter
from dither._internal.spec import round_down


class StepBudget:
    """An amount of epsilon or rho set aside for one step. What it leaves unspent stays in the meter."""

    def __init__(self, meter: Meter, amount: Fraction) -> None:
        self.meter = meter
        self.left = amount

    def take(self, fraction: float = 1) -> Fraction:
        """That fraction of what is left here."""
        amount = round_down(self.left * Fraction(fraction))
        self.left -= amount
        return amount


class Schedule:
    """Gives each step its weight's share of what the meter has left, so later steps inherit any savings."""

    def __init__(self, meter: Meter, total: float) -> None:
        self.meter = meter
        self._total = total

    def peek(self, weight: float) -> Fraction:
        return self.meter.share(weight / max(self._total, weight))

    def drop(self, weight: float) -> None:
        self._total -= weight

    def step_budget(self, weight: float) -> StepBudget:
        amount = self.peek(weight)
        self.drop(weight)
        return StepBudget(self.meter, amount)
