"""The label: what a release promised and what that is worth. It holds only public or noised facts."""

import math
from fractions import Fraction
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from dither.accounting import Currency, Loss, epsilon_for_rho, max_advantage, max_true_positive_rate, show
from dither.accounting.loss import DEFAULT_DELTA
from dither.errors import InputError

FORMAT = 1


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Guarantee(_Part):
    """A privacy loss in its native currency, and as (epsilon, delta)."""

    currency: Currency
    exact: tuple[str, str]  # the native amount and its delta, as fractions
    rho: float | None
    epsilon: float
    delta: float
    conversion: str | None

    @classmethod
    def of(cls, loss: Loss) -> "Guarantee":
        epsilon, delta, rho, conversion = loss.amount, loss.delta, None, None
        if loss.currency == "rho":
            second = DEFAULT_DELTA if loss.amount else Fraction(0)
            epsilon = Fraction(epsilon_for_rho(loss.amount, DEFAULT_DELTA))
            rho, delta = _upwards(loss.amount), loss.delta + second
            conversion = f"Canonne-Kamath-Steinke, spending a second delta of {show(second)}"
        return cls(
            currency=loss.currency,
            exact=(str(loss.amount), str(loss.delta)),
            rho=rho,
            epsilon=_upwards(epsilon),
            delta=_upwards(delta),
            conversion=conversion,
        )

    @property
    def loss(self) -> Loss:
        return Loss(self.currency, *map(Fraction, self.exact))

    def __str__(self) -> str:
        if self.conversion is None:
            return str(self.loss)
        converted = Loss("epsilon", Fraction(str(self.epsilon)), Fraction(str(self.delta)))
        return f"{self.loss}, which is {converted} ({self.conversion})"


def _upwards(value: Fraction) -> float:
    return float(show(value, digits=12))


class Risk(_Part):
    """The best that any attacker can do against everything released so far."""

    best_guess: float  # the chance of guessing right whether a unit is in the data, from even odds
    false_positive_rate: float
    true_positive_rate: float
    sentence: str

    @classmethod
    def of(cls, total: Guarantee, unit: str, private: bool) -> "Risk":
        false_alarms = 0.01
        guess = (1 + max_advantage(total.epsilon, total.delta)) / 2 if private else 1.0
        found = max_true_positive_rate(total.epsilon, total.delta, false_alarms) if private else 1.0
        if not private:
            sentence = "A release in this project used seeded noise, which anyone with the seed can remove."
        elif guess > 0.999:
            sentence = (
                f"At this total, the guarantee no longer stops an attacker from singling out one {unit}."
            )
        else:
            sentence = (
                f"An attacker who knows everything else and starts at 50:50 on whether one {unit} is in the data "
                f"can, from all this project's releases so far, guess right at most "
                f"{math.ceil(guess * 1000) / 10:g}% of the time."
            )
        return cls(
            best_guess=guess, false_positive_rate=false_alarms, true_positive_rate=found, sentence=sentence
        )


class Unit(_Part):
    name: str
    relation: str
    description: str


class Mechanism(_Part):
    purpose: str
    name: str
    uses: int
    cost: str


class Accuracy(_Part):
    column: str
    margin: float | None  # half the width of a typical 95% interval, where that is known
    description: str
    clipped: float | None = None  # a private estimate of the share that clipping removed
    clipped_at_most: float | None = None  # the same if the tail that noise hides is as heavy as it could be


class Label(_Part):
    format: int = FORMAT
    status: Literal["planned", "released", "withheld"]
    release: int | None
    date: str | None
    kind: str
    request: str
    tables: list[str]
    private: bool  # false for seeded noise
    unit: Unit
    definition: str
    guarantee: Guarantee
    total: Guarantee  # of this release and all others in the ledger when the label was made
    budget: Guarantee
    risk: Risk
    mechanisms: list[Mechanism]
    accounting: str
    accuracy: list[Accuracy]
    notes: list[str]
    not_protected: list[str]

    @classmethod
    def read(cls, stored: dict[str, Any]) -> "Label":
        if stored["format"] > FORMAT:
            raise InputError(
                f"This label has format {stored['format']}, newer than {FORMAT}. Upgrade Dither."
            )
        return cls.model_validate(stored)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)
