"""The allow-list of row-wise operations.

Each is deterministic, reads nothing but its arguments, and either cannot fail or fails in a way that DuckDB's
TRY turns into NULL. TRY does not cover an unsupported unit, zone or pattern, so those must be constants.
"""

import string
from collections.abc import Callable

from sqlglot import exp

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
    exp.Interval, exp.DateAdd, exp.Date, exp.DateFromParts, exp.TimeToUnix,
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
}
COARSE_UNITS = {"year", "quarter", "month", "week", "day", "hour", "dow", "isodow", "doy", "isoyear",
                "dayofweek", "dayofyear", "decade"}
_UNITS = COARSE_UNITS | {"minute", "second", "epoch"}
_Type = exp.DataType.Type
_CAST_TYPES = {
    _Type.TINYINT, _Type.SMALLINT, _Type.INT, _Type.BIGINT, _Type.FLOAT, _Type.DOUBLE, _Type.DECIMAL,
    _Type.VARCHAR, _Type.TEXT, _Type.BOOLEAN, _Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.DATETIME,
}
# fmt: on
_ALLOWED = _PLAIN | _ON_DATES | set(_CONSTANT_ARGUMENTS) | {exp.Extract}
_WITH_UNITS = {exp.Extract, exp.Interval, exp.TimestampTrunc, exp.DateTrunc, exp.DateDiff}
_LENGTHS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_ONE_ZONE = "All times are in the project's zone, by default UTC."
_MAX_PADDING = 1000
MAX_GROWTH = 100
TEXT_BYTES = 200  # of an ordinary cell, against which a constant's length counts


def respelled(node: Node) -> Node:
    """Other spellings of allowed functions, as the forms that the rules here know."""
    if isinstance(node, exp.Anonymous) and node.name.lower() in ("date_part", "datepart"):
        if len(node.expressions) != 2 or not node.expressions[0].is_string:
            refuse(node, "it takes a constant unit and a date, as in date_part('year', day).")
        unit, moment = node.expressions
        return exp.Extract(this=exp.var(unit.name or "?"), expression=moment.transform(respelled))
    return node


def unit_of(node: Node) -> str:
    unit = node.this if isinstance(node, exp.Extract) else node.args.get("unit")
    return unit.name.lower().removesuffix("s") if isinstance(unit, exp.Var | exp.Literal) else ""


def check(tree: Node) -> list[Node]:
    """Refuse whatever is not allowed, and return the arguments that must be dates or timestamps."""
    dates = []
    for node in tree.walk():
        kind = type(node)
        if kind not in _ALLOWED and not (kind is exp.Anonymous and node.name.lower() == "strip_accents"):
            refuse(node, _why_not(node))
        for argument in _CONSTANT_ARGUMENTS.get(kind, ()):
            if (value := node.args.get(argument)) is not None and not isinstance(value, exp.Literal):
                refuse(
                    node,
                    "its pattern, format or replacement must be a constant, so that no row can break it.",
                )
        if kind in _WITH_UNITS and unit_of(node) not in _UNITS:
            refuse(node, f"the unit must be one of {', '.join(sorted(_UNITS))}.")
        if kind in _ON_DATES or (kind is exp.Extract and unit_of(node) != "epoch"):
            dates += [node.expression] if kind is exp.Extract else [node.this]
            dates += [node.expression] if kind is exp.DateDiff else []
        _check_details(node)
    return [date for date in dates if not bare(date).is_string]


def _check_details(node: Node) -> None:
    if isinstance(node, exp.Var) and node.name.lower().removesuffix("s") not in _UNITS:
        refuse(node.parent or node, "it is not among the supported functions. docs/sql.md lists them.")
    if isinstance(node, exp.Interval) and unit_of(node) not in _LENGTHS:
        refuse(node, f"the unit must be one of {', '.join(_LENGTHS)}.")
    if isinstance(node, exp.DataType) and node.this not in _CAST_TYPES:
        refuse(node, "casts are to integer, double, decimal, text, boolean, date or timestamp.")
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
        refuse(node, f"time zones are not supported. {_ONE_ZONE}")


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
