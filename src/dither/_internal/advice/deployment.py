"""A deployment of DP, by anyone, as a few plain facts. What is not known stays None."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from dither._internal.advice.documents import Delta, Duration, Epsilon, Rho, keyword
from dither._internal.advice.question import Order, Scale
from dither._internal.advice.spans import YEAR, Span
from dither._internal.advice.totals import MAX_RELEASES, Composition, Scenario, Total
from dither._internal.core.accounting.definitions import (
    Approximate,
    Concentrated,
    Definition,
    GaussianDP,
    Renyi,
)
from dither._internal.errors import InputError
from dither._internal.spec import PEOPLE, Section

Scope = Literal["person", "person-period", "event"]
Trust = Literal["central", "local", "shuffle", "federated"]
Origin = Literal["public", "private", "data"]  # public knowledge; a private mechanism; the raw data
Count = Annotated[int, Field(ge=1, le=MAX_RELEASES)]

_EVENTS = (
    "event|action|row|record|tuple|report|message|example|query|search|click|impression|view|pageview|session|"
    "visit|encounter|admission|claim|prescription|order|invoice|basket|purchase|payment|transaction|trip|ride|"
    "trajectory|flight|booking|call|ticket|contribution|edge"
)
_HOLDERS = f"{PEOPLE}|household|housing|account|device|meter|establishment|business|company|organi[sz]ation"
_PERIODS = "minute|(hour|night|week|fortnight|month|quarter|year)(ly)?|day|daily|date|annual|round|period"
_WHOLE = r"\b(all|entire|whole)\b.*"  # as in "a user with all their records"


def scope_of(unit: str) -> Scope | None:
    """What a unit's name suggests that it covers: `order_id` is an event, and `user-day` a person for a period."""
    words = " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", unit)).lower()
    words = re.sub(r"\b(medical record (number|no)|mrn)\b", "patient", words)

    def names(kind: str, text: str = words) -> bool:
        return bool(re.search(rf"\b({kind})s?(id|no)?\b", text))

    head = re.sub(_WHOLE, "", words)
    if names(_EVENTS, head if names(_HOLDERS, head) else words):
        return "event"
    return None if not names(_HOLDERS) else "person-period" if names(_PERIODS) else "person"


def project_scope(kind: str | None, names: Iterable[str]) -> Scope:
    """By the declared kind of a project's unit, or else by its names. A unit that they do not narrow is whole."""
    scopes = {"event" if kind == "event" else "person"} if kind else set(map(scope_of, names))
    return "event" if "event" in scopes else "person-period" if "person-period" in scopes else "person"


def is_person_id(column: str) -> bool:
    return bool(re.fullmatch(f"({PEOPLE})([ _-]?(id|no|number|key))?", column, re.IGNORECASE))


class Deployment(Section):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    name: str | None = None
    organization: str | None = None
    year: int | None = Field(default=None, ge=1900, le=2200)
    sector: str | None = None
    product: Literal["release", "report", "interactive", "synthetic", "collection", "training"] | None = None
    mechanism: str | None = None
    notes: str | None = None

    unit: str | None = None
    scope: Scope | None = None  # by default, what the unit's name suggests
    advertised_scope: Scope | None = None
    population: int | None = Field(default=None, gt=0, le=10**15)

    definition: Literal["pure", "approximate", "zcdp", "renyi", "gaussian"] | None = None  # as advertised
    epsilon: Epsilon | None = None  # these are for one release
    delta: Delta | None = None
    rho: Rho | None = None
    alpha: Order | None = None
    mu: Scale | None = None
    reason: str | None = None

    releases: Count | None = None  # in each period if there is one, and otherwise in all
    period: Duration | None = None
    renews: bool = False  # after the horizon, or at a period that is not known
    horizon: Duration | None = None
    composition: Composition | None = None
    releases_with_delta: Count | None = None  # if only some of them spend delta
    total_epsilon: Epsilon | None = None  # as advertised
    total_delta: Delta | None = None

    trust: Trust | None = None  # the model in which the figures hold
    server_trusted: bool | None = None
    analysts: int | None = Field(default=None, ge=1, le=10**6)
    budget_per_analyst: bool = False
    bounds_from: Origin | None = None
    keys_from: Origin | None = None
    invariants: tuple[str, ...] = ()
    seeded: bool = False
    protects: Literal["everything", "labels"] = "everything"
    pretraining: Literal["none", "disjoint", "overlapping", "unknown"] | None = None
    predicts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()

    _keywords = field_validator(
        *("product", "scope", "advertised_scope", "definition", "composition", "trust"),
        *("bounds_from", "keys_from", "protects", "pretraining"),
        mode="before",
    )(keyword)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.horizon and not self.period:
            raise ValueError("a horizon needs a period, such as 'day', in which the releases recur.")
        if self.alpha and not self.epsilon:
            raise ValueError("alpha is the order of Rényi DP, and needs its epsilon.")
        if (self.count or 1) > MAX_RELEASES:
            raise ValueError(f"that is {self.count:,} releases, and the limit is {MAX_RELEASES:,}.")
        if (self.releases_with_delta or 1) > (self.releases or 1):
            raise ValueError("releases_with_delta cannot be more than releases.")
        if self.composition and (scenario := self.scenario(1)):
            try:
                scenario.total()
            except InputError as error:
                raise ValueError(error) from None
        return self

    @property
    def covers(self) -> Scope | None:
        return self.scope or scope_of(self.unit or "")

    @property
    def each(self) -> Definition | None:
        """The native parameter wins over an epsilon that was converted from it."""
        if self.rho:
            return Concentrated(self.rho)
        if self.mu:
            return GaussianDP(self.mu)
        if self.epsilon and self.alpha:
            return Renyi(self.alpha, self.epsilon)
        return Approximate(self.epsilon, self.delta or 0) if self.epsilon else None

    @property
    def delta_unknown(self) -> bool:
        """An epsilon that stands alone is counted with a delta of 0, which is known only if it is called pure."""
        alone = isinstance(self.each, Approximate) and self.delta is None and self.total_delta is None
        return alone and self.definition != "pure"

    @property
    def count(self) -> int | None:
        """Of all releases. It is None if that is unknown, or has no end."""
        if self.horizon:
            return self.count_in(self.horizon)
        return None if self.period or self.renews else self.releases

    def count_in(self, span: Span) -> int:
        return (self.releases or 1) * (span.periods(self.period) if self.period else 1)

    def scenario(self, count: int) -> Scenario | None:
        """Past MAX_RELEASES the parameters simply add up, as a tighter method could take too long."""
        each, composition = self.each, self.composition if count <= MAX_RELEASES else None
        if isinstance(each, Approximate):
            # Only the sum of the deltas enters a total, so it may be spread evenly.
            share = self.releases_with_delta / (self.releases or 1) if self.releases_with_delta else 1
            each = Approximate(each.epsilon, float(f"{each.delta * share:.15g}"))
            added = each.repeated(count).delta
            stated = self.total_delta if (self.total_delta or 0) > added else None
            # The tighter methods need a further delta, and there is no room for one near 1.
            return Scenario(each, count, stated, composition=composition if added < 0.99 else None)
        delta = self.delta or self.total_delta
        if composition != "plain":  # the sum is converted, and not each release
            delta = self.total_delta or delta
        return Scenario(each, count, delta, composition=composition) if each else None

    @property
    def base(self) -> Total | None:
        """What one release costs."""
        each = self.each
        return Scenario(each, delta=self.delta or self.total_delta).total() if each else None

    @property
    def total(self) -> Total | None:
        scenario = self.scenario(self.count) if self.count else None
        return scenario.total() if scenario else None

    @property
    def yearly(self) -> Total | None:
        scenario = self.scenario(self.count_in(YEAR)) if self.period else None
        return scenario.total() if scenario else None

    @property
    def timing(self) -> str:
        if self.renews and not self.period:
            return "repeatedly, with no stated end"
        if not self.period:
            if not self.releases:
                return "unknown"
            return "once" if self.releases == 1 else f"{self.releases:,} in all"
        end = f" for {self.horizon}" if self.horizon else ", with no stated end"
        again = ", and then again" if self.horizon and self.renews else ""
        return f"{self.releases or 1:,} {self.period.rate}{end}{again}"
