"""What `dither explain` may be asked."""

import math
import re
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from dither._internal.advice.documents import Delta, Epsilon, Rho, keyword, validated
from dither._internal.advice.spans import Timetable
from dither._internal.advice.totals import MAX_RELEASES, Composition
from dither._internal.core.accounting import epsilon_for_truth
from dither._internal.core.accounting.definitions import (
    Approximate,
    Concentrated,
    Definition,
    GaussianDP,
    Renyi,
)
from dither._internal.errors import InputError
from dither._internal.spec import Section

Chance = Annotated[float, Field(ge=1e-12, lt=1)]
Scale = Annotated[float, Field(ge=1e-3, le=1e3)]
Order = Annotated[float, Field(ge=1.001, le=1e9)]

_AMOUNT = r"\s*(epsilon|delta|rho|mu)\s*(?:=|of)?\s*([-+.\w]+)\s*(?:,(?!\d)|\s|$)"
_RELEASES = r"\s*([\d,.e]+) (?:releases?|reports?|queries|query|times?)\.?\s*"


class Question(Section):
    epsilon: Epsilon | None = None
    delta: Delta | None = None
    rho: Rho | None = None
    omega: Order | None = None
    alpha: Order | None = None
    mu: Scale | None = None
    sigma: Scale | None = None
    truth: Chance | None = None
    choices: int = Field(default=2, ge=2, le=10**12)

    schedule: str | None = None
    releases: int | None = Field(default=None, ge=1, le=MAX_RELEASES)
    composition: Composition | None = None
    total_delta: Delta | None = None
    group: int = Field(default=1, ge=1, le=10**6)
    sample: float = Field(default=1, ge=1e-9, le=1)
    shuffle: int | None = Field(default=None, ge=2, le=10**10)

    fpr: Chance = 0.01
    prior: Chance = 0.1
    max_guess: float | None = Field(default=None, gt=0.5, lt=1)
    max_tpr: Chance | None = None
    max_belief: Chance | None = None

    _keywords = field_validator("composition", mode="before")(keyword)

    @field_validator("truth", "sample", "fpr", "prior", "max_guess", "max_tpr", "max_belief", mode="before")
    @classmethod
    def _percentage(cls, value: Any) -> Any:
        found = re.fullmatch(r"(\d*\.?\d+) ?%", str(value))
        return float(Decimal(found[1]) / 100) if found else value

    @field_validator("choices", "releases", "group", "shuffle", mode="before")
    @classmethod
    def _large_number(cls, value: Any) -> Any:
        """Such as 1e6 or 1,000,000."""
        written = re.fullmatch(r"\d{1,3}(,\d{3}){1,5}|\d(\.\d{1,9})?e\+?\d\d?", str(value))
        return float(written[0].replace(",", "")) if written else value

    @classmethod
    def parse(cls, schedule: str | None, options: dict[str, Any]) -> "Question":
        """A schedule may begin with its amounts, as in "epsilon 2, twice a day, 90 days", or be a count."""
        given, rest = {key: value for key, value in options.items() if value is not None}, str(schedule or "")
        while found := re.match(_AMOUNT, rest, re.IGNORECASE):
            if (name := found[1].lower()) in given:
                raise InputError(f"{name} is given twice. Give it in the schedule or as an option.")
            given[name], rest = found[2], rest[found.end() :]
        if "releases" not in given and (found := re.fullmatch(_RELEASES, rest, re.IGNORECASE)):
            given["releases"], rest = found[1], ""
        return validated(cls, {**given, "schedule": rest.strip() or None}, "", flags=True)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        stated = [self.epsilon, self.rho, self.mu, self.sigma, self.truth]
        pure = self.alpha is None and (self.epsilon or self.truth or self.backwards)
        problems = {
            "Give one guarantee (--epsilon, --rho, --mu, --sigma or --truth), or else a risk to work back from "
            "(--max-guess, --max-tpr or --max-belief). Try: dither explain --epsilon 1": (
                sum(map(bool, stated)) + self.backwards != 1
            ),
            "--alpha is the order of Rényi DP, and goes with --epsilon.": self.alpha and not self.epsilon,
            "--omega truncates zCDP, and goes with --rho.": self.omega and not self.rho,
            "--truth must be above one in --choices, which is a random answer.": (
                self.truth and self.truth * self.choices <= 1
            ),
            "Give a schedule or --releases, but not both.": self.schedule and self.releases,
            "Shuffling applies to reports that are each pure epsilon-DP. Give --epsilon.": (
                self.shuffle and not pure
            ),
            "Sampling and shuffling assume different neighbours. Ask about one at a time.": (
                self.shuffle and self.sample < 1
            ),
            "A sampled or shuffled step no longer has a bounded range. Choose another composition.": (
                self.composition == "bounded-range" and (self.shuffle or self.sample < 1)
            ),
            "The range of a randomized response is twice its epsilon. Choose another composition.": (
                self.composition == "bounded-range" and self.truth
            ),
            "This has no epsilon at a delta of 0. Give a small one, such as 1e-9.": (
                self.total_delta == 0 or (self.delta == 0 and (self.shuffle or not pure))
            ),
            "Here --delta is already the delta of the total. Leave out --total-delta.": (
                self.delta and self.total_delta and not pure
            ),
            "--max-tpr must be above --fpr, which a blind guess reaches.": (
                self.max_tpr and self.max_tpr <= self.fpr
            ),
            "--max-belief must be above --prior, where belief starts.": (
                self.max_belief and self.max_belief <= self.prior
            ),
        }
        if found := [message for message, holds in problems.items() if holds]:
            raise ValueError(found[0])
        if self.count > MAX_RELEASES:
            raise ValueError(
                f"That is {self.count:,} releases, and the limit is {MAX_RELEASES:,}. Shorten it."
            )
        return self

    @property
    def backwards(self) -> bool:
        return bool(self.max_guess or self.max_tpr or self.max_belief)

    @property
    def timetable(self) -> Timetable | None:
        return Timetable.parse(self.schedule) if self.schedule else None

    @property
    def count(self) -> int:
        return self.timetable.releases if self.timetable else self.releases or 1

    @property
    def definition(self) -> Definition:
        if self.rho:
            return Concentrated(self.rho, self.omega or math.inf)
        if mu := self.mu or (self.sigma and 1 / self.sigma):
            return GaussianDP(mu)
        epsilon = epsilon_for_truth(self.truth, self.choices) if self.truth else self.epsilon
        assert epsilon is not None
        if self.alpha:
            return Renyi(self.alpha, epsilon)
        return Approximate(epsilon, 0 if self.shuffle else self.delta or 0)
