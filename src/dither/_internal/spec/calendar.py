"""Days, weeks and months, and runs of days. Weeks start on Monday."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from dither._internal.errors import InputError

Period = Literal["day", "week", "month"]
MAX_DAYS = 40_000


def today(timezone: str | None) -> date:
    return datetime.now(ZoneInfo(timezone or "UTC")).date()


def number(day: date, period: Period) -> int:
    """Consecutive periods have consecutive numbers."""
    if period == "month":
        return 12 * day.year + day.month - 1
    return (day.toordinal() - 1) // (7 if period == "week" else 1)


@dataclass(frozen=True)
class Days:
    first: date
    last: date  # included

    @classmethod
    def of(cls, index: int, period: Period) -> "Days":
        """The period with this `number`."""

        def start(i: int) -> date:
            if period == "month":
                return date(i // 12, i % 12 + 1, 1)
            return date.fromordinal(1 + i * (7 if period == "week" else 1))

        return cls(start(index), start(index + 1) - timedelta(1))

    @classmethod
    def parse(cls, written: str | date) -> "Days":
        """A day, an ISO week, a month or a year, or two of them joined by `..`."""
        text = written.strftime("%Y-%m-%d") if isinstance(written, date) else str(written)
        try:
            start, dots, end = text.partition("..")
            days = cls(_one(start.strip()).first, _one(end.strip() if dots else start.strip()).last)
        except (ValueError, OverflowError):
            raise InputError(
                f"{text[:40]!r} is not a time. Write 2026-03-14, 2026-W11, 2026-03 or 2026, or a range such as "
                "2026-01..2026-03."
            ) from None
        if not 0 <= (days.last - days.first).days < MAX_DAYS:
            raise InputError(f"The range {text} must run forwards, for at most {MAX_DAYS:,} days.")
        return days

    def numbers(self, period: Period) -> range:
        """Of every period that these days touch."""
        return range(number(self.first, period), number(self.last, period) + 1)

    def split(self, period: Period) -> list["Days"]:
        whole = (Days.of(index, period) for index in self.numbers(period))
        return [Days(max(part.first, self.first), min(part.last, self.last)) for part in whole]

    def __str__(self) -> str:
        if self.first == self.last:
            return self.first.isoformat()
        months = [f"{day:%Y-%m}" for day in (self.first, self.last)]
        if self.first.day == 1 == (self.last + timedelta(1)).day:
            return "..".join(dict.fromkeys(months))
        if self.first.weekday() == 0 and self.last.weekday() == 6:
            return "..".join(dict.fromkeys(f"{day:%G-W%V}" for day in (self.first, self.last)))
        return f"{self.first}..{self.last}"


def _one(text: str) -> Days:
    parts = re.fullmatch(r"([1-8]\d{3})(?:-[wW](\d\d?)|-(\d\d?)(?:-(\d\d?))?)?", text)
    if not parts:
        raise ValueError(text)
    year, week, month, day = (None if part is None else int(part) for part in parts.groups())
    assert year is not None
    if week is not None:
        return Days.of(number(date.fromisocalendar(year, week, 1), "week"), "week")
    if month is None:
        return Days(date(year, 1, 1), date(year, 12, 31))
    if day is None:
        return Days.of(number(date(year, month, 1), "month"), "month")
    return Days(date(year, month, day), date(year, month, day))
