"""Dates and times as Stata, SPSS and SAS store them: a count from an epoch, which a display format explains.

All of it is SQL on one cell, and none of it can raise.
"""

import re
from datetime import date
from typing import Literal

from dither._internal.spec import ColumnType

Package = Literal["stata", "spss", "sas"]
Scale = Literal["day", "week", "month", "quarter", "half", "moment", "leap moment", "time of day", "duration"]

# The first pattern that matches the start of a format gives its scale. Stata's %ty is a plain year.
_SCALES: dict[Package, dict[Scale, str]] = {
    "stata": {
        "day": r"%-?t?d",
        "week": r"%-?tw",
        "month": r"%-?tm",
        "quarter": r"%-?tq",
        "half": r"%-?th",
        "time of day": r"%-?tc[Hh]{2}(MM|mm|SS|ss|s|[ap]\.?m|[AP]\.?M|[:._])*$",
        "moment": r"%-?tc",
        "leap moment": r"%-?tC",
    },
    "spss": {
        "moment": r"DATETIME|YMDHMS",
        "day": r"[AEJS]?DATE|QYR|MOYR|WKYR",
        "duration": r"[DM]?TIME",
    },
    "sas": {
        "moment": r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)"
        r"|NLDATM[A-Z]*|[A-Z]{3}DFDT",
        "day": r"DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYMON|MON(YY|NAME|TH)|DOWNAME|JUL(DAY|IAN)"
        r"|QTRR?|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]|YEAR|([BE]|IS)8601DA|NLDATE[A-Z]*|MINGUO|NENGO"
        r"|[A-Z]{3}DF(D[DEN]|DWN|M[NY]|WDX|WKX)",
        "time of day": r"TOD|TIMEAMPM|NLTIM(E|AP)",
        "duration": r"TIME|HHMM|HOUR|MMSS|([BE]|IS)8601(T[MXZ]|LZ)",
    },
}
_EPOCHS: dict[Package, str] = {"stata": "1960-01-01", "spss": "1582-10-14", "sas": "1960-01-01"}
_MONTHS: dict[Scale, int] = {"month": 1, "quarter": 3, "half": 6}
# UTC had a leap second just before each of these days.
_AFTER_LEAPS = sorted(
    [date(year, 7, 1) for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
    + [date(year, 1, 1) for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
)


def scale_of(package: Package, display: str | None) -> Scale | None:
    """What the numbers of a variable with this display format count, if it is time."""
    for scale, pattern in _SCALES[package].items():
        if package == "stata":
            found = re.match(pattern, display or "")
        else:
            found = re.fullmatch(rf"({pattern})\d*\.?\d*", display or "", re.IGNORECASE)
        if found:
            return scale
    return None


def time_cell(number: str, package: Package, scale: Scale) -> tuple[str, ColumnType]:
    """The value that the number stands for, and its type. A week, month or quarter is its first day."""
    epoch = _EPOCHS[package]
    if scale == "day":
        days = f"{number} / 86400" if package == "spss" else number
        return f"TRY(DATE '{epoch}' + CAST(floor({days}) AS INTEGER))", "date"
    if scale == "week":  # each of Stata's years has 52, and the last is longer
        year, whole = f"floor({number} / 52)", f"floor({number})"
        start = f"make_date(CAST(1960 + {year} AS INTEGER), 1, 1)"
        return f"TRY({start} + CAST(7 * ({whole} - 52 * {year}) AS INTEGER))", "date"
    if scale in _MONTHS:
        months = f"CAST({_MONTHS[scale]} * floor({number}) AS INTEGER)"
        return f"TRY(CAST(DATE '{epoch}' + to_months({months}) AS DATE))", "date"
    micros = _microseconds(_without_leaps(number) if scale == "leap moment" else number, package)
    moment = f"TIMESTAMP '{epoch}' + to_microseconds({micros})"
    if scale == "duration":  # as 09:30:00, where the hours can pass 24
        return f"TRY(CAST(to_microseconds({micros}) AS VARCHAR))", "text"
    if scale == "time of day":
        return f"TRY(CAST(CAST({moment} AS TIME) AS VARCHAR))", "text"
    return f"TRY({moment})", "timestamp"


def seconds(number: str, package: Package) -> str:
    return f"({number} / 1000)" if package == "stata" else number


def _microseconds(number: str, package: Package) -> str:
    """The whole part is taken first, as the product is too large for a double to hold exactly."""
    # A double of seconds since 1582 is only good to a few microseconds.
    unit, step = {"stata": (1000, 1), "spss": (1_000_000, 10), "sas": (1_000_000, 1)}[package]
    rest = f"round(({number} - floor({number})) * {unit // step})"
    return f"(CAST(floor({number}) AS BIGINT) * {unit} + CAST({rest} AS BIGINT) * {step})"


def _without_leaps(milliseconds: str) -> str:
    """Stata's %tC counts leap seconds. One of them is read as the second before it."""
    starts = [(day - date(1960, 1, 1)).days * 86_400_000 + 1000 * i for i, day in enumerate(_AFTER_LEAPS)]
    passed = " + ".join(f"CAST({milliseconds} >= {start} AS INTEGER)" for start in starts)
    return f"({milliseconds} - 1000 * ({passed}))"
