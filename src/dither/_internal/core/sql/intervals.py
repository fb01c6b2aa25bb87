"""Interval arithmetic over expressions: declared bounds of arguments, and error bars of derived columns."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from sqlglot import exp

from dither._internal.core.sql.syntax import Node

Interval = tuple[Any, Any]
"""Lower and upper ends, as numbers or as arrays of them. An unknown end is infinite."""

_ANYTHING = (-np.inf, np.inf)
_RISING: dict[type, Callable[[Any], Any]] = {
    exp.Floor: np.floor,
    exp.Ceil: np.ceil,
    exp.Trunc: np.trunc,
    exp.Sign: np.sign,
    exp.Exp: np.exp,
    exp.Sqrt: lambda x: np.sqrt(np.maximum(x, 0)),
    exp.Ln: lambda x: np.log(np.maximum(x, 0)),
}


def enclose(node: Node, leaf: Callable[[Node], Interval | None]) -> Interval:
    """An interval that holds the expression's value whenever each leaf's interval holds the leaf's."""
    with np.errstate(all="ignore"):
        low, high = leaf(node) or _combine(node, lambda part: enclose(part, leaf))
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


def _hull(intervals: list[Interval]) -> Interval:
    if not intervals:
        return _ANYTHING
    lows, highs = zip(*intervals, strict=True)
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


def _product(left: Interval, right: Interval) -> Interval:
    corners = [np.where((a == 0) | (b == 0), 0.0, a * b) for a in left for b in right]
    return _hull([(corner, corner) for corner in corners])


def _quotient(left: Interval, right: Interval) -> Interval:
    low, high = right
    inverse = (
        np.where((low >= 0) | (high < 0), 1 / high, -np.inf),
        np.where((low >= 0) | (high < 0), 1 / (low + 0.0), np.inf),
    )
    return _product(left, inverse)


def _magnitude(interval: Interval) -> Interval:
    low, high = interval
    return np.maximum(0, np.maximum(low, -high)), np.maximum(-low, high)


def _combine(node: Node, of: Callable[[Node], Interval]) -> Interval:
    def branches(parts: list[Any]) -> list[Interval]:
        return [of(part) for part in parts if part is not None and not isinstance(part, exp.Null)]

    match node:
        case exp.Literal() if node.is_number:
            return float(node.name), float(node.name)
        case exp.Predicate() | exp.Connector() | exp.Not() | exp.Boolean():
            return 0.0, 1.0
        case exp.Paren() | exp.Nullif():
            return of(node.this)
        case exp.Neg():
            return _product(of(node.this), (-1.0, -1.0))
        case exp.Add() | exp.Sub():
            (a, b), (c, d) = of(node.left), of(node.right)
            return (a + c, b + d) if isinstance(node, exp.Add) else (a - d, b - c)
        case exp.Mul():
            return _product(of(node.left), of(node.right))
        case exp.Div():
            return _quotient(of(node.left), of(node.right))
        case exp.IntDiv():
            low, high = _quotient(of(node.left), of(node.right))
            return np.floor(low), np.ceil(high)
        case exp.Abs():
            return _magnitude(of(node.this))
        case exp.Pow() if node.expression.is_number and (power := float(node.expression.to_py())) > 0:
            low, high = _magnitude(of(node.this)) if power % 2 == 0 else of(node.this)
            return np.power(low, power), np.power(high, power)
        case exp.Log() if node.expression is None or (node.this.is_number and float(node.this.to_py()) > 1):
            base, value = (float(node.this.to_py()), node.expression) if node.expression else (10, node.this)
            low, high = (_RISING[exp.Ln](end) / np.log(base) for end in of(value))
            return low, high
        case exp.Round() | exp.Cast() if (places := _places(node)) is not None:
            low, high = of(node.this)
            if places == np.inf:
                return low, high
            return np.floor(low * 10.0**places) / 10.0**places, np.ceil(high * 10.0**places) / 10.0**places
        case exp.Least() | exp.Greatest() | exp.Coalesce():
            parts = [node.this, *node.expressions]
            low, high = _hull(branches(parts))
            # These skip NULL, so only a constant is sure to take part.
            constants = [float(part.to_py()) for part in parts if part.is_number]
            if isinstance(node, exp.Least) and constants:
                high = np.minimum(high, min(constants))
            if isinstance(node, exp.Greatest) and constants:
                low = np.maximum(low, max(constants))
            return low, high
        case exp.Case():
            return _hull(
                branches([*(test.args["true"] for test in node.args["ifs"]), node.args.get("default")])
            )
        case exp.If():
            return _hull(branches([node.args["true"], node.args.get("false")]))
        case _ if type(node) in _RISING and not node.args.get("decimals"):
            low, high = map(_RISING[type(node)], of(node.this))
            return low, high
    return _ANYTHING


def _places(node: Node) -> float | None:
    """How many decimal places a rounding or a numeric cast keeps."""
    if isinstance(node, exp.Cast):
        if node.to.is_type("decimal"):
            return int(node.to.expressions[1].name) if len(node.to.expressions) > 1 else 0
        if node.to.is_type(*exp.DataType.INTEGER_TYPES):
            return 0
        return np.inf if node.to.is_type("double", "float") else None
    decimals = node.args.get("decimals")
    if decimals is None:
        return 0
    return max(-30, min(30, int(decimals.to_py()))) if decimals.is_int else None
