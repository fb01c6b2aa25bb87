"""Checking arguments that may be any JSON value. Only the project file is consulted, and never a row."""

import re
from collections.abc import Collection
from decimal import Decimal

from dither._internal.errors import InputError
from dither._internal.kinds.attribution.trusted.journeys import DAY, SECOND
from dither._internal.spec import TEMPORAL, ProjectSpec, find_name

MAX_TEXT = 1000
MAX_NAMES = 8
MAX_DAYS = 3660
NOT_TEXT = re.compile("[\ud800-\udfff]")
_UNITS = {"w": 7 * DAY, "d": DAY, "h": 3600 * SECOND, "min": 60 * SECOND, "s": SECOND}
_DURATION = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?) ?(?:(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?)?|(min)(?:utes?)?|(s))"
)


def text(given: object, option: str) -> str:
    if not isinstance(given, str):
        raise InputError(f"{option} must be text, not {type(given).__name__}.")
    if len(given) > MAX_TEXT or "\0" in given or NOT_TEXT.search(given):
        raise InputError(f"{option} must be valid Unicode text of at most {MAX_TEXT:,} characters.")
    return given


def names(given: object, option: str, known: Collection[str], kind: str, where: str = "") -> list[str]:
    """A list of names, or one text with commas between them. Repeats count once."""
    if isinstance(given, str):
        given = [given] if given in known else list(filter(str.strip, text(given, option).split(",")))
    if not isinstance(given, list | tuple) or len(given) > MAX_NAMES:
        raise InputError(f"{option} takes a name, or a list of at most {MAX_NAMES} names.")
    return list(dict.fromkeys(find_name(text(name, option), known, kind, where) for name in given))


def private_table(spec: ProjectSpec, given: object) -> str:
    name = find_name(text(given, "A table's name"), spec.tables, "table")
    if spec.tables[name].public:
        raise InputError(
            f"{name} is public, so its rows belong to no {spec.unit.name}. Name a private table."
        )
    return name


def column(spec: ProjectSpec, table: str, given: object, option: str, types: Collection[str]) -> str:
    columns = spec.tables[table].columns
    name = find_name(text(given, option), columns, "column", table)
    if columns[name].type not in types:
        raise InputError(
            f"{option} needs a column of type {' or '.join(types)}, and {name!r} is {columns[name].type}. "
            "Name another, or correct its type in dither.toml."
        )
    return name


def time_column(spec: ProjectSpec, table: str, given: object, option: str) -> str:
    """The one that is named, or else the declared one, or else the only one."""
    if given is not None:
        return column(spec, table, given, option, TEMPORAL)
    declared = spec.tables[table]
    found = (
        [declared.time] if declared.time else [n for n, c in declared.columns.items() if c.type in TEMPORAL]
    )
    if not found:
        raise InputError(
            f"{table} has no date or timestamp column, so its events cannot be put in order. Save the times as "
            "2026-03-14 09:30, or set the column's type and format in dither.toml."
        )
    if len(found) > 1:
        raise InputError(f"{table} has several time columns: {', '.join(found)}. Name one with {option}.")
    return found[0]


def duration(given: object, option: str) -> int:
    """In microseconds."""
    parts = _DURATION.fullmatch(given.strip().lower()) if isinstance(given, str) and len(given) < 40 else None
    if parts and parts.lastindex:
        length = int(Decimal(parts[1]) * _UNITS[parts[parts.lastindex]]) // SECOND * SECOND
        if length <= MAX_DAYS * DAY:
            return length
    raise InputError(
        f"{option} must be a length of time with its unit, such as 7d, 2w, 12h or 30min, of at most {MAX_DAYS:,} days."
    )


def spelled(length: int) -> str:
    return next(
        f"{length // size}{unit}" for unit, size in _UNITS.items() if unit != "w" and not length % size
    )
