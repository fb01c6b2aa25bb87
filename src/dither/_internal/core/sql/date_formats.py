"""Other engines' formats for dates, such as `YYYY-MM`, as DuckDB's `strftime` codes."""

import re
from dataclasses import dataclass

from dither._internal.errors import InputError


@dataclass(frozen=True)
class Computed:
    """A field that has no code. Its SQL has `:x` for the date."""

    sql: str
    code: str | None = None  # that reads it


Field = str | Computed

_LONGEST = 100
_QUARTER = Computed("CAST(quarter(:x) AS TEXT)")
# fmt: off
_NUMBERS: dict[str, Field] = {
    "YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "HH24": "%H", "HH12": "%I", "MI": "%M", "SS": "%S",
    "AM": "%p", "PM": "%p",
}
_POSTGRES: dict[str, Field] = _NUMBERS | {
    "HH": "%I", "IYYY": "%G", "IW": "%V", "ID": "%u", "DDD": "%j", "MS": "%g", "US": "%f", "Q": _QUARTER,
    "D": Computed("CAST(dayofweek(:x) + 1 AS TEXT)"),
    "FMMM": "%-m", "FMDD": "%-d", "FMHH24": "%-H", "FMHH12": "%-I", "FMHH": "%-I", "FMYYYY": "%Y",
}
_POSTGRES_NAMES = {"MON": "%b", "DY": "%a", "MONTH": "%B", "DAY": "%A"}
_SNOWFLAKE: dict[str, Field] = _NUMBERS | {
    "HH": "%H", "MON": "%b", "MMMM": "%B", "DY": "%a", "FF3": "%g", "FF6": "%f",
}
_SPARK: dict[str, Field] = {
    "yyyy": "%Y", "y": "%Y", "yy": "%y", "M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%-d", "dd": "%d",
    "D": "%-j", "DDD": "%j", "E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "H": "%-H", "HH": "%H", "h": "%-I",
    "hh": "%I", "m": "%-M", "mm": "%M", "s": "%-S", "ss": "%S", "SSS": "%g", "SSSSSS": "%f", "a": "%p", "Q": _QUARTER,
}
_BIGQUERY: dict[str, Field] = {
    **{f"%{code}": f"%{code}" for code in "aAbBdGHIjmMpSuUVwWyY%"},
    "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%x": "%m/%d/%y",
    "%h": "%b", "%E4Y": "%Y", "%Q": _QUARTER, "%e": Computed("lpad(strftime(:x, '%-d'), 2, ' ')", "%-d"),
}
# fmt: on


def fields(pattern: str, dialect: str) -> list[Field]:
    """The format as codes and computed fields. Its plain text is among the codes."""
    if len(pattern) > _LONGEST:
        raise InputError(f"A date's format is at most {_LONGEST} characters long.")
    found: list[Field] = []
    for token in re.findall(_tokens(dialect), pattern, re.DOTALL):
        field = _field(token, dialect)
        if field is None:
            raise InputError(
                f"In the format {pattern!r}, {token!r} is not supported. docs/sql.md lists what is."
            )
        if isinstance(field, str) and found and isinstance(found[-1], str):
            found[-1] += field
        else:
            found.append(field)
    return found


def codes(pattern: str, dialect: str) -> str:
    """The format for reading a date."""
    found = [field if isinstance(field, str) else field.code for field in fields(pattern, dialect)]
    if None in found:
        raise InputError(f"The format {pattern!r} can write a date, but not read one.")
    return "".join(map(str, found))


def _tokens(dialect: str) -> str:
    if dialect == "bigquery":
        return r"%E[\d*]?.|%.|."
    if dialect == "spark":
        return r"'[^']*'|" + "|".join(f"{letter}+" for letter in sorted({name[0] for name in _SPARK})) + "|."
    names = (
        [*_SNOWFLAKE]
        if dialect == "snowflake"
        else [*_POSTGRES, *_POSTGRES_NAMES, "FMMONTH", "FMDAY", "FMMON"]
    )
    return f'"[^"]*"|(?i:{"|".join(sorted(names, key=len, reverse=True))})|.'


def _field(token: str, dialect: str) -> Field | None:
    if dialect == "bigquery":
        return _BIGQUERY.get(token) if token.startswith("%") else token
    if len(token) > 1 and token[0] in "'\"":
        return (token[1:-1] or ("'" if dialect == "spark" else "")).replace("%", "%%")
    if dialect == "spark":
        return _SPARK.get(token) if token.isalpha() else token.replace("%", "%%")
    if not token.isalnum() or token in ("T", "Z"):
        return token.replace("%", "%%")
    if dialect == "snowflake":
        return _SNOWFLAKE.get(token.upper())
    if token in ("am", "pm"):
        return Computed("lower(strftime(:x, '%p'))", "%p")
    return _POSTGRES.get(token.upper()) or _postgres_name(token)


def _postgres_name(token: str) -> Field | None:
    """A name is written in the pattern's letter case. A full one is padded to nine characters, unless after FM."""
    name = token[2:] if token.upper().startswith("FM") else token
    code = _POSTGRES_NAMES.get(name.upper())
    if code is None:
        return None
    plain = sql = f"strftime(:x, '{code}')"
    if name == token and code in ("%B", "%A"):
        sql = f"rpad({sql}, 9, ' ')"
    if not name.istitle():
        sql = f"upper({sql})" if name.isupper() else f"lower({sql})"
    return code if sql == plain else Computed(sql, code)
