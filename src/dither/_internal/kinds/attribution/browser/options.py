"""The draft's options and limits as typed values, and the errors with which a browser rejects a call."""

import re
from collections.abc import Collection
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

MILLION = 1_000_000  # budgets are whole millionths of epsilon
MAX_EPSILON = 4294

Unsigned = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[int, Field(gt=0, lt=2**32)]
Real = Annotated[float, Field(allow_inf_nan=False)]
Draw = Annotated[float, Field(ge=0, lt=1)]

_HOST = re.compile(r"([a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{0,62}")


class Rejected(Exception):
    """A call that the draft answers with the error of this name. It changes nothing in the browser."""

    def __init__(self, name: Literal["RangeError", "ReferenceError", "SyntaxError"], cause: str) -> None:
        super().__init__(f"{name} in {cause}")
        self.name = name


class Values(BaseModel):
    """Fields are written as the draft spells them: `max_value` is `maxValue`."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, defer_build=True)


class Limits(Values):
    """What the draft leaves to each browser."""

    per_site_privacy_budget: Positive = MILLION
    global_privacy_budget_per_epoch: Positive = 8 * MILLION
    impression_site_quota_per_epoch: Positive = 4 * MILLION
    privacy_budget_epoch_days: int = Field(default=7, gt=0, le=3660)
    max_lookback_days: int = Field(default=30, gt=0, le=3660)
    max_histogram_size: int = Field(default=10_000, gt=0, le=1_000_000)
    max_credit_size: int = Field(default=10, gt=0, le=1000)
    max_match_values: Unsigned = 30
    max_conversion_sites_per_impression: Unsigned = 30
    max_conversion_callers_per_impression: Unsigned = 30
    max_impression_sites_for_conversion: Unsigned = 30
    max_impression_callers_for_conversion: Unsigned = 30
    aggregation_services: dict[str, str] | None = None  # unset, any is accepted
    epoch_start: Draw | None = None  # these two fix the random draws
    fairly_allocate_credit_fraction: Draw | None = None
    public_suffixes: frozenset[str] = frozenset()  # those of more than one label, such as co.uk

    def site(self, name: str) -> str:
        """The registrable domain: a public suffix and one more label."""
        try:
            host = name[:300].encode("idna").decode().lower().removesuffix(".")
        except UnicodeError:
            host = ""
        labels = host.split(".")
        if (
            len(host) > 253
            or not _HOST.fullmatch(host)
            or labels[-1] == "localhost"
            or host in self.public_suffixes
        ):
            raise Rejected("SyntaxError", "a site")
        suffix = next(
            (i for i in range(len(labels)) if ".".join(labels[i:]) in self.public_suffixes), len(labels) - 1
        )
        return ".".join(labels[suffix - 1 :])

    def sites(self, names: Collection[str], most: int, option: str) -> frozenset[str]:
        require(len(names) <= most, option)
        return frozenset(map(self.site, names))


class ImpressionOptions(Values):
    histogram_index: Unsigned
    match_value: Unsigned = 0
    priority: int = Field(default=0, ge=-(2**31), lt=2**31)
    lifetime_days: Unsigned = 30
    conversion_sites: tuple[str, ...] = ()
    conversion_callers: tuple[str, ...] = ()

    def check(self, limits: Limits) -> None:
        require(self.histogram_index < limits.max_histogram_size, "histogramIndex")
        require(self.lifetime_days > 0, "lifetimeDays")


class ConversionOptions(Values):
    aggregation_service: str = ""
    histogram_size: Unsigned
    epsilon: Real = 1
    value: Unsigned = 1
    max_value: Unsigned = 1
    credit: tuple[Real, ...] = (1,)
    lookback_days: Unsigned | None = None
    match_values: tuple[Unsigned, ...] = ()
    impression_sites: tuple[str, ...] = ()
    impression_callers: tuple[str, ...] = ()

    def check(self, limits: Limits) -> None:
        services = limits.aggregation_services
        if services is not None and self.aggregation_service not in services:
            raise Rejected("ReferenceError", "aggregationService")
        require(0 < self.epsilon <= MAX_EPSILON, "epsilon")
        require(0 < self.histogram_size <= limits.max_histogram_size, "histogramSize")
        require(0 < self.value <= self.max_value, "value")
        require(0 < len(self.credit) <= limits.max_credit_size and min(self.credit) > 0, "credit")
        require(self.lookback_days != 0, "lookbackDays")
        require(len(self.match_values) <= limits.max_match_values, "matchValues")


def require(holds: bool, option: str) -> None:
    if not holds:
        raise Rejected("RangeError", option)


def noise_scale(epsilon: float, max_value: int) -> Fraction:
    """Of the Laplace noise that the budgets assume. Epsilon is the decimal that was written."""
    return 2 * max_value / Fraction(repr(epsilon))
