"""What one request may use, and how long it seems to take."""

import math
import random
import time
from dataclasses import dataclass, field
from fractions import Fraction

from dither._internal.errors import InputError
from dither._internal.spec import Loss

MAX_BODY = 5_000_000  # bytes
MAX_WAITING = 32  # requests of one token
_MAX_CALLERS = 10_000  # whose rate is remembered
_QUERIES = 100  # into which an allowance may always be divided
_LITTLE = {"epsilon": Fraction(1, 100), "rho": Fraction(1, 1000)}  # a cost that is always allowed
_COVER = 3  # times the most that one unit can add
_STRETCH = 1.3


@dataclass(frozen=True)
class Limits:
    workers: int
    seconds: float
    memory: float  # GB
    disk: float  # GB
    rows: int
    rate: int  # requests a minute
    pace: float  # seconds
    least: Fraction | None  # of a request's epsilon or rho
    stops: int
    unit_rows: int

    def __post_init__(self) -> None:
        for option, value, low, high in (
            ("--time-limit", self.seconds, 0.1, 86_400),
            ("--memory", self.memory, 0.5, 1e6),
            ("--disk", self.disk, 0.01, 1e6),
            ("--pace", self.pace, 0, self.seconds),
        ):
            if not low <= value <= high:
                raise InputError(f"{option} must be from {low:g} to {high:g}, not {value:g}.")

    def least_for(self, allowance: Loss) -> Fraction:
        """Every query can be timed, so by default an allowance does not divide into very many."""
        return self.least or min(allowance.amount / _QUERIES, _LITTLE[allowance.currency])

    def shortest(self, unit_seconds: float) -> float:
        """The least that measuring may seem to take, if one unit's rows can add so much to it."""
        return self.paced(_COVER * unit_seconds) if self.pace else 0

    def require_bounded(self, unit_seconds: float) -> None:
        if self.pace and _COVER * unit_seconds > self.seconds:
            raise InputError(
                "The rows of one unit could make this run so long that its time would show them. Use fewer joins "
                "and text functions, or split it into several requests."
            )

    def paced(self, seconds: float) -> float:
        """The first of pace, twice that, four times that, ... and the time limit that is at least `seconds`."""
        if not self.pace:
            return seconds
        return min(self.pace * 2.0 ** math.ceil(math.log2(max(seconds / self.pace, 1))), self.seconds)

    def keep_pace(self, start: float, shortest: float) -> None:
        """The time is stretched by a secret factor first, or a query could be tuned to end just before a step."""
        taken = time.monotonic() - start
        stretched = taken * random.SystemRandom().uniform(1, _STRETCH)
        time.sleep(max(0, self.paced(max(stretched, shortest)) - taken))


@dataclass
class Rate:
    """A bucket for each caller, which holds a minute's requests and refills evenly."""

    per_minute: int
    _full_at: dict[str, float] = field(default_factory=dict)

    def wait(self, caller: str, now: float) -> int:
        """Take one request from the bucket and return 0, or return the seconds until there is one."""
        full_at = max(self._full_at.get(caller, now), now) + 60 / self.per_minute
        if (early := full_at - now - 60) > 1e-6:
            return math.ceil(early)
        self._full_at.pop(caller, None)
        self._full_at[caller] = full_at
        if len(self._full_at) > _MAX_CALLERS:
            del self._full_at[next(iter(self._full_at))]
        return 0
