"""Proposing a schema for a new file. Only names, types and formats leave this module for the project file."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from dither.errors import InputError
from dither.files import cells
from dither.files.database import Connection, connect
from dither.files.delimited import detect_dialect
from dither.files.reading import RawColumn, is_parquet, open_raw, reading
from dither.spec import NUMERIC, ColumnSpec, CsvDialect

_TOLERANCE = 0.98  # the share of filled cells that must fit, so that one odd row does not decide a type
_SAMPLE = 2000  # distinct values on which every type is tried

_DAYS = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y/%m/%d",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_TYPES = (
    ColumnSpec(type="integer"),
    ColumnSpec(type="number"),
    ColumnSpec(type="integer", decimal=","),
    ColumnSpec(type="number", decimal=","),
    ColumnSpec(type="boolean"),
)
_MOMENTS = (
    ColumnSpec(type="date"),
    ColumnSpec(type="timestamp"),
    *(ColumnSpec(type="date", format=day) for day in _DAYS),
    *(ColumnSpec(type="timestamp", format=f"{day} {clock}") for day in _DAYS[:6] for clock in _CLOCKS),
)
_TEXT = ColumnSpec(type="text")


@dataclass(frozen=True)
class Proposal:
    dialect: CsvDialect
    columns: dict[str, ColumnSpec]
    notes: list[str]  # for the steward only


def table_name(path: Path) -> str:
    """The file's name without suffixes, in lower case, with `_` for other characters."""
    return re.sub(r"\W", "_", path.name.lstrip(".").split(".")[0].lower())


def propose_schema(path: Path, ids: Collection[str], scratch: Path, encoding: str | None = None) -> Proposal:
    """Types for every column. Those named in `ids` get one that every cell fits, so that no unit is lost."""
    with reading(path), connect(scratch, [path]) as connection:
        dialect = CsvDialect() if is_parquet(path) else detect_dialect(path, encoding)
        raw = open_raw(connection, path, dialect, scratch, "raw")
        if not is_parquet(path) and all(re.fullmatch(r"-?\d+\.\d+|0", title) for title in raw):
            raise InputError(f"{path.name} starts with numbers. Add a first line with the column names.")
        notes: list[str] = []
        columns = {}
        for title, column in raw.items():
            is_id = title.casefold() in {name.strip().casefold() for name in ids}
            if is_parquet(path):
                columns[title] = ColumnSpec(type=column.stored_as or "text")
            else:
                columns[title] = _text_column(connection, title, column, is_id, dialect, notes)
            if is_id and columns[title].type != "integer":
                columns[title] = _TEXT
        return Proposal(dialect, columns, notes)


def _text_column(
    connection: Connection, title: str, column: RawColumn, is_id: bool, dialect: CsvDialect, notes: list[str]
) -> ColumnSpec:
    connection.execute(
        f"""
        CREATE OR REPLACE TABLE seen AS FROM (SELECT {column.sql} AS cell, count(*) AS n FROM raw GROUP BY ALL)
        WHERE NOT {cells.looks_missing("cell", in_text=is_id)}
        """
    )
    sample = f"(FROM seen ORDER BY hash(cell) LIMIT {_SAMPLE})"
    kinds = _TYPES + (
        _MOMENTS if _any(connection, r"regexp_matches(cell, '\d{4}[-/]|[-/ ]\d{4}|\d\.\d+\.\d')") else ()
    )
    plausible = [kind for kind, share in _fit(connection, sample, kinds).items() if share > 0.5]
    fit = _fit(connection, "seen", plausible)
    best = max(fit.values(), default=0)
    if best < (1 if is_id else _TOLERANCE):
        if best > 0.5 and not is_id:
            notes.append(
                f"{title!r} is read as text, as only {best:.0%} of it fits {max(fit, key=fit.__getitem__).type}."
            )
        return _TEXT
    chosen, *others = [kind for kind, share in fit.items() if share == best]
    if chosen.type == "integer" and _any(connection, r"regexp_full_match(cell, '0\d+')"):
        return _TEXT  # a code, which keeps its leading zeros
    if chosen.type == "boolean" and _any(connection, "lower(cell) IN ('yes', 'no')"):
        return _TEXT  # an answer, written back as it was spelled
    rivals = [kind for kind in others if _differ(connection, chosen, kind)]
    # Those who separate fields with commas write decimals with points. Between semicolons, 1.234 is unclear.
    settled = chosen.type in NUMERIC and dialect.delimiter in (",\t|" if chosen.type == "number" else ",")
    if rivals and not settled:
        settings = " or ".join(map(_setting, (chosen, rivals[0])))
        notes.append(
            f"{title!r} can be read in two ways, so it is left as text. In dither.toml, set {settings}."
        )
        return _TEXT
    if chosen.type == "integer" and not is_id and _any(connection, f"contains(cell, '{chosen.decimal}')"):
        return ColumnSpec(type="number", decimal=chosen.decimal)  # written as 5.0, so 5.5 may come later
    return chosen


def _fit(connection: Connection, source: str, kinds: Collection[ColumnSpec]) -> dict[ColumnSpec, float]:
    """The share of filled cells that each type can read."""
    if not kinds:
        return {}
    shares = (f"sum(n) FILTER ({cells.parsed('cell', kind)} NOTNULL) / sum(n)" for kind in kinds)
    row = connection.execute(f"SELECT {', '.join(shares)} FROM {source}").fetchall()[0]
    return {kind: share or 0.0 for kind, share in zip(kinds, row, strict=True)}


def _differ(connection: Connection, one: ColumnSpec, other: ColumnSpec) -> bool:
    if "boolean" in (one.type, other.type):
        return False
    return _any(connection, f"{cells.parsed('cell', one)} <> {cells.parsed('cell', other)}")


def _any(connection: Connection, test: str) -> bool:
    return connection.execute(f"FROM seen WHERE {test} LIMIT 1").fetchone() is not None


def _setting(kind: ColumnSpec) -> str:
    detail = f'format = "{kind.format}"' if kind.format else f'decimal = "{kind.decimal}"'
    return f'{{ type = "{kind.type}", {detail} }}'
