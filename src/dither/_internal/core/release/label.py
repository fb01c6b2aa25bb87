"""The label: what a release promised and what that is worth. It holds only public or noised facts.

Its JSON Schema is published, and takes its descriptions from here. Within one format, fields may be added, and
plain strings such as `kind` and `trust.model` may take new values; nothing is removed or changes its meaning.
"""

from fractions import Fraction
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from dither._internal.core.accounting import Attack, epsilon_for_rho
from dither._internal.core.release.shown import Shown
from dither._internal.errors import require_format
from dither._internal.spec import DEFAULT_DELTA, Currency, Loss, exact, percent, show

FORMAT = 1


class Facts(BaseModel):
    """An immutable value whose attributes are the fields of its JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)


class Guarantee(Facts):
    """A privacy loss in its native currency, and as (epsilon, delta)."""

    currency: Currency
    exact: tuple[str, str] = Field(description="The native amount and its delta, as fractions.")
    rho: float | None
    epsilon: float
    delta: float
    conversion: str | None = Field(description="How epsilon follows from rho; null if epsilon is native.")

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

    @property
    def attack(self) -> Attack:
        """A rho holds at every second delta, which bounds an attacker more tightly than the one that is shown."""
        loss = self.loss
        if loss.currency == "rho" and loss.amount:
            return Attack.along(lambda delta: epsilon_for_rho(loss.amount, delta), float(loss.delta))
        return Attack([(self.epsilon, self.delta)])

    def __str__(self) -> str:
        if self.conversion is None:
            return str(self.loss)
        converted = Loss("epsilon", exact(self.epsilon), exact(self.delta))
        return f"{self.loss}, which is {converted} ({self.conversion})"


def _upwards(value: Fraction) -> float:
    return float(show(value, digits=12))


class Risk(Facts):
    """The best that any attacker can do against everything released so far."""

    holds: bool = Field(description="False once any release in the project has used seeded noise.")
    best_guess: float = Field(
        description="The chance of guessing whether a unit is in the data, from even odds."
    )
    record_guess: float | None = Field(
        default=None,
        description="The chance of guessing which of two records a unit that is known to be there has, from even odds.",
    )
    false_positive_rate: float
    true_positive_rate: float = Field(
        description="Of the best test for one unit, at that false-positive rate."
    )
    sentence: str

    @classmethod
    def of(cls, total: Guarantee, unit: str, private: bool) -> "Risk":
        attack, false_alarms = total.attack if private else Attack([(0, 1)]), 0.01
        if not private:
            sentence = "A release in this project used seeded noise, which anyone with the seed can remove."
        elif attack.best_guess > 0.999:
            sentence = (
                f"At this total, the guarantee no longer stops an attacker from singling out one {unit}."
            )
        else:
            sentence = (
                f"An attacker who knows everything else and starts at 50:50 on whether one {unit} is in the data "
                f"can, from all this project's releases so far, guess right at most "
                f"{percent(attack.best_guess)} of the time. {record_sentence(attack, unit)}"
            )
        return cls(
            holds=private,
            best_guess=attack.best_guess,
            record_guess=attack.on_record.best_guess,
            false_positive_rate=false_alarms,
            true_positive_rate=attack.true_positive_rate(false_alarms),
            sentence=sentence,
        )


def how_often(chance: float) -> str:
    return f"at most {percent(chance)} of the time" if chance <= 0.999 else "almost every time"


def record_sentence(attack: Attack, unit: str) -> str:
    return (
        f"One who knows that the {unit} is there, and starts at 50:50 on something in their record, such as a yes/no "
        f"answer, can guess that right {how_often(attack.on_record.best_guess)}."
    )


class Unit(Facts):
    """What one epsilon protects."""

    name: str
    kind: str | None = Field(description="Such as person, household, device or event; null if not stated.")
    period: str | None = Field(
        description="The time that one unit spans, such as '1 day'; null for all time."
    )
    relation: str = Field(description="How neighbouring data sets differ, such as add-remove-unit.")
    description: str


class Horizon(Facts):
    """Where a unit spans a period: what one person loses over all of them."""

    span: str = Field(description="From the first day that any release read to the last.")
    total: Guarantee = Field(description="A delta of 1 or more promises nothing.")
    release: Guarantee | None = Field(default=None, description="This release's part of it.")
    cap: Guarantee | None = Field(default=None, description="The most that it may reach; null if unlimited.")


class Trust(Facts):
    model: str = Field(
        description="Who sees data before the noise: central, local, shuffle or two-aggregator."
    )
    description: str


class Sharing(Facts):
    """Who sends what about whom to whom, under which terms, in the steward's words. Null is not stated."""

    sender: str | None
    information: str | None
    subjects: str | None
    recipients: str | None
    terms: str | None
    purpose: str | None
    region: str | None


class Raise(Facts):
    """A time when the budget was raised."""

    date: str
    budget: Guarantee
    reason: str


class Mechanism(Facts):
    purpose: str
    name: str
    uses: int
    cost: str


Quality = Literal["good", "rough", "lost"]


class Accuracy(Facts):
    column: str
    margin: float | None = Field(description="Half the width of a typical 95% interval, where that is known.")
    description: str
    clipped: float | None = Field(
        default=None, description="The share that was estimated, for units too large to measure."
    )
    clipped_at_most: float | None = Field(
        default=None, description="The same, if the tail that noise hides is as heavy as it could be."
    )
    held_back: float | None = Field(default=None, description="The total of all groups that were held back.")
    quality: Quality | None = Field(default=None, description="Of a synthetic column that is not made up.")
    links: dict[str, Quality] | None = Field(
        default=None, description="Of a synthetic column's links with others, where either table has one."
    )


class Declaration(Facts):
    """What the project file said of a column that the release read."""

    table: str
    column: str
    values: list[Any] | None = Field(description="Its first 1,000 values, with dates in ISO 8601.")
    more_values: int = Field(description="How many further values were declared.")
    bounds: list[Any] | None


class Labelled(Facts):
    """The words that the project file had for a column that the release read, and for its codes."""

    table: str
    column: str
    label: str | None = Field(description="What the column holds.")
    labels: dict[str, str] = Field(description="By code. A code that is not here has no public label.")
    missing: list[str] = Field(description="The codes that stand for no value.")
    category: bool = Field(description="Whether its numbers are codes.")


class Collected(Facts):
    """Where clients add their own noise. The label's `guarantee` is then for one report, and `total` for all."""

    id: str
    reports: int = Field(description="The most that one client ever sends.")
    per_day: int | None
    remember: int | None = Field(description="How many values a client keeps a lasting answer for.")
    min_batch: int | None = Field(description="The smallest crowd in which a report is hidden.")
    local_report: Guarantee = Field(description="Of one report, with nobody trusted.")
    local_total: Guarantee = Field(description="Of all of one client's reports, with nobody trusted.")
    remembered: Guarantee | None = Field(description="Of any number of reports from one remembered answer.")
    accepted: int | None = Field(description="The reports behind the estimates; null before there are any.")
    rejected: dict[str, int] = Field(description="The lines that were left out, by reason.")


class Label(Shown, Facts):
    """What one release promised, and what all releases from its data have cost together."""

    format: Literal[1] = 1
    status: Literal["planned", "released", "withheld"]
    release: int | None = Field(description="Its number in the ledger.")
    date: str | None
    kind: str = Field(description="Such as query, synth or profile.")
    request: str
    tables: list[str]
    covers: str | None = Field(default=None, description="The days that it read, if not all of them.")
    private: bool = Field(description="False if the noise was seeded.")
    unit: Unit
    definition: str
    trust: Trust
    interactive: bool = Field(description="Whether recipients ask questions of their own.")
    sharing: Sharing
    guarantee: Guarantee = Field(description="Of this release alone.")
    total: Guarantee = Field(
        description="Of this release and all others, when the label was written; with a period, in the fullest one."
    )
    horizon: Horizon | None = Field(
        description="Null where the unit spans all time, so that `total` says it."
    )
    budget: Guarantee = Field(description="The most that the total may reach.")
    reason: str | None = Field(description="Why the steward chose the budget.")
    raises: list[Raise]
    risk: Risk
    mechanisms: list[Mechanism]
    accounting: str
    accuracy: list[Accuracy]
    notes: list[str]
    invariants: list[str] = Field(description="Figures from the same data that are published without noise.")
    not_protected: list[str]
    declared: list[Declaration] = Field(default=[], description="The columns that have values or bounds.")
    labelled: list[Labelled] = Field(default=[], description="The columns that have labels.")
    collection: Collected | None = Field(default=None, description="Null unless clients add their own noise.")


def read_label(stored: dict[str, Any]) -> Label:
    require_format("This label", stored["format"], FORMAT)
    return Label.model_validate(stored)
