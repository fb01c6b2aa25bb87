"""SQL that turns a raw cell into a value of its column's type, or into NULL. None of it can raise."""

import re
from collections.abc import Iterable

from dither._internal.files.database import SQL_TYPES, literal
from dither._internal.spec import SERIAL, TEMPORAL, ColumnSpec, ColumnType

SPACES = " \t\n\r\0\u00a0\u202f\u3000\u200b\ufeff"
NEVER_TEXT = ("", "\\n", "#n/a")  # nobody means these as words
MISSING = (*NEVER_TEXT, "na", "n/a", "n.a.", "<na>", "null", "(null)", "nan", "nat", "none", "nil")
MISSING_NUMBER = (
    *MISSING,
    *("n", "?", "-", "--", "\u2013", "\u2014", ".", ".."),
    *(f".{tag}" for tag in "_abcdefghijklmnopqrstuvwxyz"),  # Stata's and SAS's kinds of missing value
    *("missing", "unknown", "refused", "declined", "withheld"),
    *("inf", "-inf", "infinity", "-infinity"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
TRUTHS = {
    **{"true": "false", "yes": "no", "t": "f", "y": "n", "1": "0", "1.0": "0.0", "on": "off"},
    **{"wahr": "falsch", "ja": "nein", "vrai": "faux", "oui": "non", "verdadero": "falso"},
}

_SPACE = "[" + "".join(rf"\x{{{ord(space):x}}}" for space in SPACES) + "]"
_ISO = r"\d{4}-\d{1,2}-\d{1,2}"
_ISO_CLOCK = r"[T ]\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?"
_MIDNIGHT = r"[T ](0?0:00(:00(\.0+)?)?(Z|\+00(:?00)?)?|12:00(:00)? AM)"
_CLOCKS = (
    *("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%f %p"),
    *(":%H:%M:%S", ", %H:%M", ", %H:%M:%S", ", %I:%M %p", ", %I:%M:%S %p"),  # SAS, web servers and browsers
)
_UTC = "(Z|UTC|GMT)"
_OFFSET = r"[+-]\d\d(:?\d\d)?"
_ZONE_NAME = r" [A-Z]{3,5}|\[[\w/+-]+\]"  # which Go and Java write after the offset
_WIDE = "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e\uff0c\uff0d\u2212\u2013\u2019\u00a0\u202f\u2009"
_NARROW = "0123456789.,---'   "


def trimmed(text: str) -> str:
    return f"regexp_replace({text}, '^{_SPACE}+|{_SPACE}+$', '', 'g')"  # several times quicker than trim


def cleaned(text: str) -> str:
    """A cell of a text file: trimmed, with accents composed, and NULL if that leaves nothing."""
    bare = f"unicode({text}) BETWEEN 33 AND 126 AND unicode({text}[-1]) BETWEEN 33 AND 126"
    return f"nfc_normalize(CASE WHEN {bare} THEN {text} ELSE nullif({trimmed(text)}, '') END)"


def among(text: str, spellings: Iterable[str]) -> str:
    return f"{text} IN ({', '.join(map(literal, spellings))})"


def looks_missing(text: str, spellings: Iterable[str] = MISSING_NUMBER) -> str:
    return f"coalesce({among(f'lower({trimmed(text)})', spellings)}, true)"


def declared_missing(text: str, column: ColumnSpec) -> str:
    spellings = [*column.missing, *(f"{mark}.0" for mark in column.missing if re.fullmatch(r"-?\d+", mark))]
    return among(trimmed(text), spellings) if spellings else "false"


def normalised(value: str, kind: ColumnType) -> str:
    """One spelling for equal values, and NULL for NaN, infinities and years outside 1 to 9999."""
    if kind == "number":
        return f"CASE WHEN isfinite({value}) THEN {value} + 0.0::DOUBLE END"
    if kind in TEMPORAL:
        limits = f"{SQL_TYPES[kind]} '0001-01-01' AND {SQL_TYPES[kind]} '9999-12-31 23:59:59'"
        return f"CASE WHEN {value} BETWEEN {limits} THEN {value} END"
    return value


def canonical_id(text: str) -> str:
    """An id as text, without what a spreadsheet adds: `17850.0`, `'17850` and `="17850"`. `NA` is no id."""
    bare = rf"""regexp_replace({trimmed(text)}, '^="(.*)"$|^''(.+)', '\1\2')"""
    whole = rf"regexp_replace({bare}, '^(-?\d+)(\.0*|,00?)$', '\1')"
    plain = rf"regexp_full_match({text}, '[\w-]*\d[\w-]*|[\w.+-]+@[\w.-]+')"  # most ids need none of that
    return f"CASE WHEN {plain} THEN {text} WHEN NOT {looks_missing(text, MISSING)} THEN {whole} END"


def parsed(text: str, column: ColumnSpec) -> str:
    """The value that a trimmed text cell spells, not yet `normalised`."""
    match column.type:
        case "text":
            return f"CASE WHEN NOT {among(text, map(str.upper, NEVER_TEXT))} THEN {text} END"
        case "boolean":
            lower = f"lower({text})"
            return f"CASE WHEN {among(lower, TRUTHS)} THEN true WHEN {among(lower, TRUTHS.values())} THEN false END"
        case "integer" | "number":
            return _number(text, column)
    return f"TRY(CAST({_moment(text, column)} AS {SQL_TYPES[column.type]}))"


def _moment(text: str, column: ColumnSpec) -> str:
    """By the column's format, or else as ISO 8601. A format without a clock allows the usual ones."""
    iso = _iso_date(text) if column.type == "date" else _iso_timestamp(text)
    if not column.format:
        return iso
    if column.format == SERIAL:
        seconds = f"round(86400 * {_number(text, ColumnSpec(type='number', decimal=column.decimal))})"
        return f"coalesce(TRY(TIMESTAMP '1899-12-30' + to_seconds({seconds})), {iso})"
    with_year = text
    if re.search("%-?[HIMScTX]", column.format):
        moment = _strptime(text, [column.format])
    elif column.type == "date":
        moment = _strptime(f"regexp_replace({text}, '{_MIDNIGHT}$', '')", [column.format])
    else:
        moment = _on_any_clock(text, column.format)
        with_year = (
            rf"regexp_replace({text}, '(\d),?[ :]\d\d?[:.]\d\d.*', '\1')"  # a clock can have four digits too
        )
    if "%Y" in column.format:  # DuckDB would take 25 for the year 25
        moment = rf"CASE WHEN regexp_matches({with_year}, '\d{{4}}') THEN {moment} END"
    if first := column.first_year:
        moment = f"{moment} + to_years(100 * floor(({first + 99} - year({moment})) / 100)::INTEGER)"
    return f"coalesce({moment}, {iso})"


def _strptime(text: str, formats: Iterable[str]) -> str:
    return f"try_strptime({text}, [{', '.join(map(literal, formats))}])"


def _on_any_clock(text: str, day: str) -> str:
    """A day in that format, and then perhaps a time of day and an offset."""
    text = rf"regexp_replace({text}, '(\d \d\d?)\.(\d\d)\.(\d\d)', '\1:\2:\3')"  # Oracle's 09.30.00
    text = rf"regexp_replace({text}, '(:\d\d)[.,](\d{{1,6}})\d*', '\1.\2')"  # microseconds, after a point
    local = _strptime(text, [day + clock for clock in _CLOCKS])
    offset = rf"regexp_replace({text}, ' ?({_OFFSET})({_ZONE_NAME})?$', ' \1')"
    offset = f"regexp_replace({offset}, ' ?{_UTC}$', ' +00')"
    zoned = _strptime(offset, [f"{day}{clock} %z" for clock in _CLOCKS if clock])
    return f"coalesce({local}, CASE WHEN regexp_matches({text}, ':.*({_UTC}|{_OFFSET})') THEN {zoned} END)"


def _iso_date(text: str) -> str:
    return f"CASE WHEN regexp_full_match({text}, '{_ISO}({_MIDNIGHT})?') THEN TRY_CAST({text} AS TIMESTAMPTZ) END"


def _iso_timestamp(text: str) -> str:
    """DuckDB's cast is quick, but wants seconds, and no space, before an offset."""
    usual = f"CASE WHEN regexp_full_match({text}, '{_ISO}({_ISO_CLOCK})?') THEN TRY_CAST({text} AS TIMESTAMPTZ) END"
    spaced = rf"regexp_replace({text}, '^({_ISO})T', '\1 ')"
    other = f"CASE WHEN regexp_matches({text}, '^{_ISO}[T ]') THEN {_on_any_clock(spaced, '%Y-%m-%d')} END"
    return f"coalesce({usual}, {other})"


def _number(text: str, column: ColumnSpec) -> str:
    point, group = (r"\.", "[, '']") if column.decimal == "." else (",", "[. '']")
    if column.type == "integer":  # DuckDB would round 1.6; here it does not fit, and 1e+05 does
        ending = f"({point}0*)?"
        exact = "|".join(rf"({point}\d{{1,{k}}}0*[eE]\+?|[eE]\+)0?{k}" for k in range(1, 19))
        other = rf"[+-]?\d({exact})|"
    else:
        ending, other = rf"({point}\d*)?([eE][+-]?\d+)?", ""
    plain = rf"[+-]?\d*{ending}"
    grouped = rf"[+-]?[1-9]\d{{0,2}}(({group}\d{{3}})+|({group}\d\d)+{group}\d{{3}}){ending}"
    tidy = f"translate({text}, {literal(_WIDE)}, {literal(_NARROW)})"
    if column.symbol:
        symbol = r"\Q" + column.symbol.replace("\\E", "") + r"\E"
        around = literal(rf"^([-+(]?) ?{symbol} ?| ?{symbol}([-)]?)$")
        tidy = rf"regexp_replace({tidy}, {around}, '\1\2')"
    signed = rf"regexp_replace({tidy}, '^\((.+)\)$|^(.+)-$', '-\1\2')"  # as accountants write losses
    unusual = f"regexp_replace(regexp_extract({signed}, '^({other}{plain}|{grouped})$'), '{group}', '', 'g')"
    digits = f"CASE WHEN regexp_full_match({text}, '{plain}') THEN {text} ELSE {unusual} END"
    if column.decimal == ",":
        digits = f"replace({digits}, ',', '.')"
    return f"TRY_CAST({digits} AS {SQL_TYPES[column.type]})"
