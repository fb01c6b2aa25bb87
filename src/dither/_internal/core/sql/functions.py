"""The allow-list of row-wise operations.

Each is deterministic, reads nothing but its arguments, and either cannot fail or fails in a way that DuckDB's
TRY turns into NULL. TRY does not cover an unsupported unit, zone or pattern, so those must be constants.
"""

import re
import string
from collections.abc import Callable

from sqlglot import exp

from dither._internal.core.sql.spellings import JSON_READERS, name_of, taker
from dither._internal.core.sql.spellings import respelled as respelled
from dither._internal.core.sql.syntax import Node, bare, refuse

# fmt: off
_PLAIN = {
    exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.Var, exp.DataType,
    exp.DataTypeParam, exp.Cast, exp.TryCast, exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Least, exp.Greatest,
    exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE,
    exp.NullSafeEQ, exp.NullSafeNEQ,
    exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Pow, exp.Abs, exp.Sign, exp.Round,
    exp.Floor, exp.Ceil, exp.Trunc, exp.Sqrt, exp.Ln, exp.Log, exp.Exp, exp.Pi,
    exp.Lower, exp.Upper, exp.Length, exp.Trim, exp.Left, exp.Right, exp.Substring, exp.DPipe, exp.Concat,
    exp.ConcatWs, exp.SplitPart, exp.StartsWith, exp.EndsWith, exp.Contains, exp.StrPosition, exp.Reverse,
    exp.Interval, exp.Date, exp.DateFromParts, exp.TimestampFromParts, exp.TimeFromParts, exp.TimeToUnix,
    exp.Cbrt, exp.Sin, exp.Cos, exp.Tan, exp.Cot, exp.Asin, exp.Acos, exp.Atan, exp.Atan2, exp.Sinh, exp.Cosh,
    exp.Tanh, exp.Radians, exp.Degrees, exp.IsNan, exp.IsInf,
    exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseNot, exp.BitwiseLeftShift, exp.BitwiseRightShift,
    exp.Ascii, exp.Unicode, exp.Hex, exp.MD5, exp.SHA, exp.SHA2,
    exp.Tuple, exp.Array, exp.ArraySize, exp.ArrayContains,
}
DATE_PARTS = {
    exp.Year, exp.Quarter, exp.Month, exp.Week, exp.Day, exp.DayOfMonth, exp.DayOfWeek, exp.DayOfWeekIso,
    exp.DayOfYear, exp.Dayname, exp.Monthname, exp.LastDay, exp.Hour,
}
_ON_DATES = DATE_PARTS | {exp.Minute, exp.Second, exp.TimestampTrunc, exp.DateTrunc, exp.DateDiff, exp.TimeToStr}
_CONSTANT_ARGUMENTS: dict[type, tuple[str, ...]] = {
    exp.Like: ("expression",), exp.ILike: ("expression",), exp.Escape: ("expression",),
    exp.RegexpLike: ("expression", "flag"), exp.RegexpFullMatch: ("expression", "options"),
    exp.RegexpExtract: ("expression", "group", "parameters"),
    exp.RegexpReplace: ("expression", "replacement", "modifiers"), exp.Replace: ("expression", "replacement"),
    exp.Pad: ("expression", "fill_pattern"), exp.TimeToStr: ("format",), exp.StrToTime: ("format",),
    exp.Translate: ("from_", "to"), exp.Format: ("this",), exp.Split: ("expression",),
    exp.RegexpSplit: ("expression",), exp.RegexpExtractAll: ("expression", "group", "parameters"),
}
# Functions that SQLGlot has no node for, with the fewest and most arguments of each.
_NAMED = {
    "strip_accents": (1, 1), "strlen": (1, 1), "url_decode": (1, 1), "array_extract": (2, 2), "array_slice": (3, 3),
    "hash": (1, 100), "bit_count": (1, 1), "isfinite": (1, 1),
    "timezone": (2, 2), "time_bucket": (2, 3), "age": (2, 2), "date_sub": (3, 3), "to_seconds": (1, 1),
    "to_timestamp": (1, 1), "make_timestamp": (1, 1), "epoch_ms": (1, 1), "epoch_us": (1, 1),
    "json_extract": (2, 2), "json_extract_string": (2, 2), "json_value": (2, 2), "json_exists": (2, 2),
    "json_type": (1, 2), "json_array_length": (1, 2), "json_valid": (1, 1),
}
_LISTS = (exp.Array, exp.Split, exp.RegexpSplit, exp.RegexpExtractAll)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_NARROWING = (
    exp.Mod, exp.Div, exp.IntDiv, exp.BitwiseAnd, exp.BitwiseRightShift, exp.Predicate, exp.Cast, exp.Hex,
    exp.DPipe, exp.Concat,
)
COARSE_UNITS = {"year", "quarter", "month", "week", "day", "hour", "dow", "isodow", "doy", "isoyear",
                "dayofweek", "dayofyear", "decade", "century", "yearweek"}
_CLOCK_UNITS = {"hour", "minute", "second", "millisecond", "microsecond", "epoch"}
_UNITS = COARSE_UNITS | _CLOCK_UNITS
# The parts that DuckDB can take from these types. Asking for another raises even under TRY.
_PARTS_OF = {"TIME": _CLOCK_UNITS, "INTERVAL": _CLOCK_UNITS | {"year", "month", "day"}}
_PART_FUNCTIONS: dict[type, str] = {
    exp.Year: "year", exp.Month: "month", exp.Day: "day", exp.Hour: "hour", exp.Minute: "minute", exp.Second: "second",
}
_Type = exp.DataType.Type
_CAST_TYPES = {
    _Type.TINYINT, _Type.SMALLINT, _Type.INT, _Type.BIGINT, _Type.FLOAT, _Type.DOUBLE, _Type.DECIMAL,
    _Type.VARCHAR, _Type.TEXT, _Type.BOOLEAN, _Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.DATETIME,
    _Type.TIMESTAMPTZ, _Type.TIME, _Type.INTERVAL, _Type.INT128, _Type.UBIGINT,
}
# fmt: on
_ALLOWED = _PLAIN | _ON_DATES | set(_CONSTANT_ARGUMENTS) | {exp.Extract}
_WITH_UNITS = {exp.Extract, exp.TimestampTrunc, exp.DateTrunc, exp.DateDiff}
_LENGTHS = (
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "hour",
    "minute",
    "second",
    "millisecond",
    "microsecond",
)
_ONE_ZONE = "Times are in the project's zone, by default UTC. Convert them with AT TIME ZONE."
# A field of a format pads to under 100 characters, and never cuts a text, which could split a character.
_PRINTF_FIELD = r"%%|%[-+0,]{0,3}\d{0,2}(?:d|s|(?:\.\d{1,2})?f)"
_FORMAT_FIELD = r"\{\{|\}\}|\{\d?(?::[<>]?\+?0?\d{0,2},?(?:d|(?:\.\d{1,2})?f)?)?\}"
_FIELD_BYTES = 520  # of the largest double, with separators and decimals
_JSON_GROWTH = 6  # 1e20 is written out in full
_MAX_PADDING = 1000
MAX_GROWTH = 100
TEXT_BYTES = 200  # of an ordinary cell, against which a constant's length counts


def unit_of(node: Node) -> str:
    if name_of(node) == "date_sub":
        unit = node.expressions[0]
    else:
        unit = node.this if isinstance(node, exp.Extract) else node.args.get("unit")
    return unit.name.lower().removesuffix("s") if isinstance(unit, exp.Var | exp.Literal) else ""


def check(tree: Node) -> list[Node]:
    """Refuse whatever is not allowed, and return the arguments whose types `check_moment` must see."""
    dates = []
    for node in tree.walk():
        kind, name = type(node), name_of(node)
        if kind not in _ALLOWED and name not in _NAMED:
            refuse(node, _why_not(node))
        if name:
            _check_named(node, name)
        for argument in _CONSTANT_ARGUMENTS.get(kind, ()):
            if (value := node.args.get(argument)) is not None and not isinstance(value, exp.Literal):
                refuse(
                    node,
                    "its pattern, format or replacement must be a constant, so that no row can break it.",
                )
        if (kind in _WITH_UNITS or name == "date_sub") and unit_of(node) not in _UNITS:
            refuse(node, f"the unit must be one of {', '.join(sorted(_UNITS))}.")
        if kind in _ON_DATES or (kind is exp.Extract and unit_of(node) != "epoch"):
            dates += [node.expression] if kind is exp.Extract else [node.this]
            dates += [node.expression] if kind is exp.DateDiff else []
        if name in ("date_sub", "time_bucket"):
            dates += node.expressions[1:] if name == "date_sub" else [node.expressions[1]]
        _check_details(node)
        _check_place(node)
    return [date for date in dates if not bare(date).is_string]


def check_moment(argument: Node, sql_type: str) -> None:
    """Refuse a date function whose argument has a type for which DuckDB lacks it."""
    function = argument.parent or argument
    part = unit_of(function) if isinstance(function, exp.Extract) else _PART_FUNCTIONS.get(type(function))
    if not (sql_type == "DATE" or sql_type.startswith("TIMESTAMP") or part in _PARTS_OF.get(sql_type, ())):
        refuse(function, "it needs a date or timestamp. For a length of time, use date_diff.")


def _check_named(node: Node, name: str) -> None:
    arguments, (fewest, most) = node.expressions, _NAMED[name]
    if name == "age" and len(arguments) == 1:
        refuse(
            node,
            "the same request must always mean the same thing. Write today's date out, before the other.",
        )
    if not fewest <= len(arguments) <= most:
        refuse(node, "that form of the function is not supported. docs/sql.md lists what is.")
    if name == "timezone" and not arguments[0].is_string:
        refuse(node, "the zone must be a constant, so that no row can break it.")
    if name in (*JSON_READERS, "json_exists") and len(arguments) == 2:
        path = arguments[1]
        if not (path.is_string or path.is_int):
            refuse(node, "its path must be a constant, so that no row can break it.")
        if re.match(r"\$.*(\*|\.\.)", re.sub(r'"[^"]*"', "x", path.name), re.DOTALL):
            refuse(node, "its path must lead to one value, with no wildcard.")
    if name == "time_bucket":
        width = arguments[0]
        if not (isinstance(width, exp.Interval) and re.fullmatch(r"[1-9]\d{0,5}", _amount(width))):
            refuse(node, "its width must be a whole number of one unit, as in INTERVAL 15 MINUTE.")
        if any(origin.find(exp.Column) for origin in arguments[2:]):
            refuse(node, "its third argument must be a constant date, timestamp or INTERVAL.")


def _amount(interval: Node) -> str:
    amount = bare(interval.this)
    return amount.name if isinstance(amount, exp.Literal) and interval.args.get("unit") else ""


def _check_place(node: Node) -> None:
    """Lists, rows and hashes have no type among ours, so something must make one of them."""
    outer = taker(node)
    if isinstance(node, _LISTS):
        is_read = isinstance(outer, exp.Length | exp.ArraySize | exp.ArrayContains)
        if not (is_read or name_of(outer) == "array_extract"):
            refuse(node, "a list is not a value here. Take an element, as in string_split(x, '/')[2].")
    if isinstance(node, exp.Tuple) and not isinstance(outer, _COMPARISONS):
        refuse(node, "several values in brackets can only be compared with as many others.")
    if name_of(node) == "hash" and not node.find_ancestor(*_NARROWING):
        refuse(
            node, "half of its values are too large for an integer. Take a remainder, as in hash(x) % 100."
        )


def _fields(node: Node) -> tuple[int, str]:
    """The number of well-formed fields in a format, and its other text."""
    rest, count = re.subn(_FORMAT_FIELD if node.args.get("is_fmt") else _PRINTF_FIELD, "", node.name)
    return count, rest


def _check_details(node: Node) -> None:
    if isinstance(node, exp.Var) and node.name.lower().removesuffix("s") not in _UNITS:
        refuse(node.parent or node, "it is not among the supported functions. docs/sql.md lists them.")
    is_in_words = isinstance(node, exp.Interval) and not node.unit and node.this.is_string  # '1 day 2 hours'
    if isinstance(node, exp.Interval) and not is_in_words and unit_of(node) not in _LENGTHS:
        refuse(node, f"the unit must be one of {', '.join(_LENGTHS)}.")
    if isinstance(node, exp.Format) and re.search(
        "[{}]" if node.args.get("is_fmt") else "%", _fields(node)[1]
    ):
        refuse(node, "a format takes %s, %d and %f, or {}, {:d} and {:f}, with widths of up to 99.")
    if isinstance(node, exp.ArraySize) and node.expression and node.text("expression") != "1":
        refuse(node, "a list has one dimension here.")
    if isinstance(node, exp.DataType) and node.this not in _CAST_TYPES:
        refuse(
            node, "casts are to integer, double, decimal, text, boolean, date, time, timestamp or interval."
        )
    if isinstance(node, exp.In) and not node.expressions:
        refuse(node, "IN takes a list in brackets here. Subqueries after IN belong in WHERE or SELECT.")
    if isinstance(node, exp.Escape):
        pattern, escape = node.this.text("expression"), node.text("expression")
        if escape not in tuple(string.punctuation) or (len(pattern) - len(pattern.rstrip(escape))) % 2:
            refuse(node, "the escape must be one punctuation mark, and the pattern cannot end in it.")
    if isinstance(node, exp.Pad) and not (
        node.expression.is_int and int(node.expression.name) <= _MAX_PADDING
    ):
        refuse(node, f"the length must be a whole number up to {_MAX_PADDING}.")
    if isinstance(node, exp.StrToTime) and "%z" in node.text("format").lower():
        refuse(node, f"time zones are not read here. {_ONE_ZONE}")
    if node.args.get("zone") or (isinstance(node, exp.Date) and node.expressions):
        refuse(node, f"it takes no time zone. {_ONE_ZONE}")


def growth(node: Node, of_column: Callable[[str], float]) -> float:
    """How many times longer than a cell of a file this expression's text can be.

    Without a limit on that, nested replacements would let one short cell exhaust memory.
    """
    if isinstance(node, exp.Column):
        return of_column(node.name)
    if node.is_string:
        return len(node.name.encode()) / TEXT_BYTES
    parts = [growth(part, of_column) for part in node.iter_expressions()] or [0]
    if isinstance(node, exp.Pad):
        return max(*parts, 4 * int(node.expression.name) / TEXT_BYTES)  # a character has up to four bytes
    if isinstance(node, exp.Replace):
        return max(1, *parts) * max(1, len(node.text("replacement")) / max(1, len(node.text("expression"))))
    if isinstance(node, exp.RegexpReplace):
        return max(1, *parts) * (1 + len(node.text("replacement")))
    if isinstance(node, exp.Translate):
        return max(parts) * (1 if node.text("to").isascii() else 4)
    if isinstance(node, exp.Hex):
        return 2 * max(1, *parts)
    if isinstance(node, exp.MD5 | exp.SHA | exp.SHA2):
        return 64 / TEXT_BYTES
    if isinstance(node, exp.Format):
        return parts[0] + _fields(node)[0] * max(*parts, _FIELD_BYTES / TEXT_BYTES)
    if name_of(node) in JSON_READERS:  # what one of them has written, the next leaves as it is
        return max(parts) * (1 if name_of(taker(node)) in JSON_READERS else _JSON_GROWTH)
    if isinstance(node, exp.ConcatWs):
        return sum(parts) + parts[0] * len(parts)
    return sum(parts) if isinstance(node, exp.DPipe | exp.Concat) else max(parts)


def _why_not(node: Node) -> str:
    if isinstance(node, exp.Window):
        return "window functions are not supported. Aggregate per unit in a subquery instead."
    if isinstance(node, exp.AggFunc | exp.Filter | exp.WithinGroup):
        return (
            "an aggregate cannot stand here. Filter on one with HAVING; nest them with a subquery per unit."
        )
    if isinstance(node, exp.Collate):
        return "with COLLATE, a group would take its spelling from one row. Use lower() instead."
    if isinstance(node, exp.CurrentDate | exp.CurrentTimestamp | exp.Rand):
        return "the same request must always mean the same thing. Write the value out."
    if isinstance(node, exp.Explode):
        return "unnest stands alone in a subquery's SELECT, as unnest(string_split(text, ' ')) AS word."
    return "it is not among the supported functions and operators. docs/sql.md lists them."
