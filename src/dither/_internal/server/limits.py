"""What one request may use, and how long it seems to take."""

import math
import time
from dataclasses import dataclass, field
from fractions import Fraction

from dither._internal.errors import InputError

MAX_BODY = 5_000_000  # bytes
MAX_WAITING = 32  # requests of one token
_MAX_CALLERS = 10_000  # whose rate is remembered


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

    def __post_init__(self) -> None:
        for option, value, low, high in (
            ("--time-limit", self.seconds, 0.1, 86_400),
            ("--memory", self.memory, 0.5, 1e6),
            ("--disk", self.disk, 0.01, 1e6),
            ("--pace", self.pace, 0, self.seconds),
        ):
            if not low <= value <= high:
                raise InputError(f"{option} must be from {low:g} to {high:g}, not {value:g}.")

    def paced(self, seconds: float) -> float:
        """The first of pace, twice that, four times that, ... and the time limit that is at least `seconds`."""
        if not self.pace:
            return seconds
        return min(self.pace * 2.0 ** math.ceil(math.log2(max(seconds / self.pace, 1))), self.seconds)

    def keep_pace(self, start: float) -> None:
        taken = time.monotonic() - start
        time.sleep(max(0, self.paced(taken) - taken))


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
