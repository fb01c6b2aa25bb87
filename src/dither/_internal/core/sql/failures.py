"""Which operations can raise on some value. TRY makes that NULL, but at a thousand times the usual cost.

Nothing here decides a value, only how long the service allows for one. Each part of an expression carries DuckDB's
name for its type in `meta["type"]`.
"""

import re

from sqlglot import exp

from dither._internal.core.sql.functions import DATE_PARTS
from dither._internal.core.sql.spellings import name_of
from dither._internal.core.sql.syntax import Node, bare

# fmt: off
_TAKE_ANY_VALUE = (
    exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Var, exp.DataType, exp.DataTypeParam,
    exp.Paren, exp.Try, exp.Cast, exp.Div, exp.Pow, exp.Sqrt, exp.Ln, exp.Log, exp.Exp, exp.Pi, exp.Sign,
    exp.Floor, exp.Ceil, exp.Trunc, exp.Lower, exp.Upper, exp.Length, exp.Trim, exp.DPipe, exp.Concat, exp.ConcatWs,
    exp.StartsWith, exp.EndsWith, exp.Contains, exp.StrPosition, exp.Reverse, exp.Replace, exp.SplitPart, exp.Like,
    exp.ILike, exp.RegexpLike, exp.RegexpFullMatch, exp.RegexpExtract, exp.Cbrt, exp.Atan, exp.Atan2, exp.Radians,
    exp.Degrees, exp.IsNan, exp.IsInf, exp.Ascii, exp.Unicode, exp.MD5, exp.SHA, exp.SHA2, exp.Translate, exp.Split,
    exp.RegexpSplit, exp.ArraySize, exp.Tuple,
)
_ON_MOMENTS = (
    *DATE_PARTS, exp.Minute, exp.Second, exp.Extract, exp.TimestampTrunc, exp.DateTrunc, exp.DateDiff,
    exp.TimeToStr, exp.TimeToUnix, exp.Date,
)
_TO_ONE_TYPE = (
    exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Between,
    exp.Coalesce, exp.Nullif, exp.Least, exp.Greatest, exp.Case,
)
# fmt: on
_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_MOMENTS = ("DATE", "TIMESTAMP")
_SMALL = 10_000


def type_of(node: Node) -> str:
    if isinstance(node, exp.Try | exp.Paren):
        return type_of(node.this)
    if node.arg_key == "ifs":
        return type_of(node.args["true"])
    found = str(node.meta.get("type", ""))
    return "VARCHAR" if found == "JSON" else found


def without_overflows(tree: Node) -> Node:
    """The same values, with integer arithmetic done in 128 bits and a divisor of 0 made NULL beforehand."""
    top = exp.Paren(this=tree)
    for node in reversed(list(tree.dfs())):
        if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.IntDiv | exp.Mod) and all(
            type_of(part) in _INTEGERS for part in (node, node.left, node.right)
        ):
            narrow = exp.TryCast(to=exp.DataType.build(type_of(node), "duckdb"))
            narrow.meta["type"], node.meta["type"] = type_of(node), "HUGEINT"
            node.replace(narrow)
            narrow.set("this", node)
            node.set("this", exp.TryCast(this=node.left, to=exp.DataType.build("HUGEINT", "duckdb")))
            if isinstance(node, exp.IntDiv | exp.Mod) and not node.right.is_int:
                # DuckDB expands nullif to its argument twice over, which nesting would multiply.
                if isinstance(bare(node.right), exp.Column):
                    node.set("expression", exp.Nullif(this=node.right, expression=exp.Literal.number(0)))
                    node.meta["widened"] = True
            else:
                node.meta["widened"] = not (node.right.is_int and node.right.to_py() == 0)
    result: Node = top.this
    return result


def can_raise(node: Node) -> bool:
    """Whether this operation can, given its arguments. It errs towards yes."""
    parts = list(node.iter_expressions())
    if isinstance(node, exp.Cast) and node.to.is_type("interval"):  # an overflow raises even in TRY_CAST
        return node.find(exp.Column) is not None
    if isinstance(node, _TAKE_ANY_VALUE) or node.meta.get("widened") or not node.find(exp.Column):
        return False
    if name_of(node) in ("hash", "strlen", "json_valid"):
        return False
    if isinstance(node, exp.Mod) and name_of(bare(node.left)) == "hash":
        return not (node.right.is_int and node.right.to_py() > 0)
    if isinstance(node, exp.Is):
        return isinstance(node.expression, exp.Boolean) and type_of(node.this) == "VARCHAR"
    if isinstance(node, exp.And | exp.Or | exp.Not):
        return any(type_of(part) == "VARCHAR" for part in parts)
    if isinstance(node, exp.If):
        branches = [part for part in parts if part is not node.this]
        return type_of(node.this) == "VARCHAR" or _converts(branches)
    if isinstance(node, _TO_ONE_TYPE):
        return _converts(parts)
    if isinstance(node, _ON_MOMENTS) or name_of(node) in ("age", "date_sub"):
        return not all(_is_tame(part) for part in parts if part.find(exp.Column))
    if isinstance(node, exp.Add | exp.Sub) and any(type_of(part) in _MOMENTS for part in parts):
        return not all(_is_tame(part) or _is_small(part) for part in parts)
    if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Neg | exp.Abs | exp.Round):
        # A decimal's width grows to hold the result, unless it stops at one of these.
        return not re.fullmatch(r"DOUBLE|DECIMAL\((?!18,|38,).*", type_of(node)) or not all(
            type_of(part) != "VARCHAR" for part in parts
        )
    if isinstance(node, exp.Left | exp.Right | exp.Substring):
        return not all(map(_is_small, parts[1:]))
    return True


def _converts(parts: list[Node]) -> bool:
    """Whether bringing these to one type can fail."""
    if any(part.find(exp.Tuple) for part in parts):
        return True
    kinds = {type_of(part) for part in parts if not bare(part).is_string} - {"", '"NULL"'}
    if len(kinds) < 2:
        return False
    fine = any(re.fullmatch(r"DECIMAL\(\d+, ?\d\d\)|U?HUGEINT", kind) for kind in kinds)
    far = any(type_of(part) == "DATE" and not _is_tame(part) for part in parts)
    return "VARCHAR" in kinds or fine or far


def _is_tame(moment: Node) -> bool:
    """Columns hold the years 1 to 9999, and so do the usual ways of rounding them."""
    while isinstance(moment, exp.Paren | exp.Try | exp.Cast | exp.Date | exp.TimestampTrunc | exp.DateTrunc):
        moment = moment.this
    is_constant = moment.is_string and len(moment.name) <= len("2025-01-31 12:00:00")
    return is_constant or (isinstance(moment, exp.Column) and type_of(moment) in _MOMENTS)


def _is_small(amount: Node) -> bool:
    written = bare(amount.this if isinstance(amount, exp.Interval) else amount)
    return isinstance(written, exp.Literal) and written.name.isdecimal() and int(written.name) < _SMALL
