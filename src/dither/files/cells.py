"""SQL that turns a raw cell into a value of its column's type, or into NULL. None of it can raise."""

from dither.files.database import SQL_TYPES, literal
from dither.spec import TEMPORAL, ColumnSpec, ColumnType

_MISSING = ("", "na", "n/a", "#n/a", "null", "nan", "none", "\\n")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?")
_MISSING_NUMBER = (
    *_MISSING,
    "n",
    "?",
    "-",
    "--",
    ".",
    "inf",
    "-inf",
    "infinity",
    "-infinity",
    *_SPREADSHEET_ERRORS,
)
_ISO = r"\d{4}-\d{1,2}-\d{1,2}"
_CLOCK = r"[T ]\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?"


def trimmed(text: str) -> str:
    return f"trim({text}, ' \t\u00a0')"


def looks_missing(text: str, *, in_text: bool = False) -> str:
    spellings = _MISSING if in_text else _MISSING_NUMBER
    return f"coalesce(lower({trimmed(text)}) IN ({', '.join(map(literal, spellings))}), true)"


def normalised(value: str, kind: ColumnType) -> str:
    """One spelling for equal values, and NULL for NaN, infinities and years outside 1 to 9999."""
    if kind == "number":
        return f"CASE WHEN isfinite({value}) THEN {value} + 0.0::DOUBLE END"
    if kind in TEMPORAL:
        limits = f"{SQL_TYPES[kind]} '0001-01-01' AND {SQL_TYPES[kind]} '9999-12-31 23:59:59'"
        return f"CASE WHEN {value} BETWEEN {limits} THEN {value} END"
    return value


def canonical_id(text: str) -> str:
    """An id as text, such that `17850`, `17850.0` and ` 17850` are one id and `NA` is none."""
    plain = rf"regexp_replace({trimmed(text)}, '^(-?\d+)\.0*$', '\1')"
    return f"CASE WHEN NOT {looks_missing(text, in_text=True)} THEN {plain} END"


def parsed(text: str, column: ColumnSpec) -> str:
    """The value that a trimmed text cell spells."""
    match column.type:
        case "text":
            return f"nullif({text}, '')"
        case "boolean":
            return (
                f"CASE WHEN lower({text}) IN ('true', 'yes', '1') THEN true "
                f"WHEN lower({text}) IN ('false', 'no', '0') THEN false END"
            )
        case "integer" | "number":
            return _number(text, column)
    if column.format:
        moment = f"try_strptime({text}, {literal(column.format)})"
    else:
        pattern = _ISO + ("([T ]00:00(:00)?)?" if column.type == "date" else f"({_CLOCK})?")
        moment = f"CASE WHEN regexp_full_match({text}, '{pattern}') THEN TRY_CAST({text} AS TIMESTAMPTZ) END"
    return normalised(f"TRY(CAST({moment} AS {SQL_TYPES[column.type]}))", column.type)


def _number(text: str, column: ColumnSpec) -> str:
    point, group = (r"\.", "[, \u00a0\u202f]") if column.decimal == "." else (",", "[. \u00a0\u202f]")
    text = f"replace({text}, '\u2212', '-')"
    # DuckDB would round 1.6 to an integer; here it does not fit the type.
    ending = f"({point}0*)?" if column.type == "integer" else rf"({point}\d*)?([eE][+-]?\d+)?"
    plain = rf"[+-]?\d*{ending}"
    grouped = rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+{ending}"
    digits = (
        f"CASE WHEN regexp_full_match({text}, '{plain}') THEN {text} "
        f"WHEN regexp_full_match({text}, '{grouped}') THEN regexp_replace({text}, '{group}', '', 'g') END"
    )
    if column.decimal == ",":
        digits = f"replace({digits}, ',', '.')"
    return normalised(f"TRY_CAST({digits} AS {SQL_TYPES[column.type]})", column.type)
