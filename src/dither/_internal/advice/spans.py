"""Lengths of time and schedules, as people write them: "twice a day, 90 days"."""

import calendar
import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction

from dither._internal.errors import InputError

_MINUTES = {"minute": 1, "hour": 60, "day": 1440, "week": 10080, "fortnight": 20160}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_YEAR_MINUTES = 365 * _MINUTES["day"]
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {word: n for n, word in enumerate(_NUMBERS.split(), 1)} | {"a": 1, "an": 1, "once": 1, "twice": 2}
_ADVERBS = {"daily": "day", "annually": "year"} | {
    f"{unit}ly": unit for unit in ("hour", "week", "fortnight", "month", "quarter", "year")
}

_COUNT = rf"(?:[1-9][0-9]{{0,7}}|{'|'.join(_COUNTS)})"
_SPAN = rf"(?:({_COUNT})[ -]?)?({'|'.join([*_MINUTES, *_MONTHS])})s?"
_SCHEDULE = (
    rf"(?:(?P<times>{_COUNT}) (?:(?:time|release|report)s? )?)?(?:an?|per|each|every) (?P<period>{_SPAN})"
    rf" (?:(?:for|over) )?(?P<horizon>{_SPAN})"
)


def _count(word: str | None) -> int:
    return 1 if word is None else _COUNTS.get(word) or int(word)


def _plain(text: str) -> str:
    text = " ".join(re.sub(r"(?<=\d),(?=\d{3})", "", text.lower().rstrip(". ")).replace(",", " ").split())
    return " ".join(f"every {_ADVERBS[word]}" if word in _ADVERBS else word for word in text.split())


@dataclass(frozen=True)
class Span:
    count: int
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Span":
        found = re.fullmatch(rf"(?:(?:per|each|every) )?{_SPAN}", _plain(text))
        span = found and cls(_count(found[1]), found[2])
        if not span or span.minutes > 1000 * _YEAR_MINUTES:
            raise InputError(
                f"{text[:60]!r} is not a length of time of up to 1,000 years. "
                "Write it like 'day', '90 days' or '6 months'."
            )
        return span

    @property
    def minutes(self) -> Fraction:
        """A year counts as 365 days, and a month as a twelfth of that."""
        return self.count * Fraction(_MINUTES.get(self.unit) or _MONTHS[self.unit] * _YEAR_MINUTES // 12)

    def periods(self, period: "Span") -> int:
        """How many of `period` begin within this span."""
        return math.ceil(self.minutes / period.minutes)

    def shifted(self, moment: datetime, sign: int) -> datetime:
        """This much later (1) or earlier (-1). Months go by the calendar."""
        if self.unit in _MINUTES:
            return moment + sign * timedelta(minutes=int(self.minutes))
        year, month = divmod(12 * moment.year + moment.month - 1 + sign * self.count * _MONTHS[self.unit], 12)
        return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))

    @property
    def rate(self) -> str:
        return f"per {self.unit if self.count == 1 else self}"

    def __str__(self) -> str:
        return f"{self.count:,} {self.unit}{'s' if self.count > 1 else ''}"


YEAR = Span(1, "year")


@dataclass(frozen=True)
class Timetable:
    times: int
    period: Span
    horizon: Span

    @classmethod
    def parse(cls, text: str) -> "Timetable":
        found = re.fullmatch(_SCHEDULE, _plain(text))
        if not found:
            raise InputError(
                f"Cannot read the schedule {text[:80]!r}. Say how often and for how long, as in "
                "'twice a day, 90 days', 'weekly for 2 years' or 'every 6 hours for 1 month'. "
                "With no end there is no total."
            )
        return cls(_count(found["times"]), Span.parse(found["period"]), Span.parse(found["horizon"]))

    @property
    def releases(self) -> int:
        return self.times * self.horizon.periods(self.period)

    def __str__(self) -> str:
        return f"{self.times:,} {self.period.rate} for {self.horizon}"
