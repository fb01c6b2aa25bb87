"""Recognising aggregate calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from dither._internal.core.sql.syntax import Node, is_call, only, refuse

Function = Literal[
    "count", "distinct", "sum", "avg", "var_samp", "var_pop", "stddev_samp", "stddev_pop",
    "quantile_cont", "quantile_disc", "min", "max", "bool_or", "bool_and",
    "covar_pop", "covar_samp", "corr", "regr_slope", "regr_intercept", "regr_r2",
    "first", "mode", "string_agg", "other",
]  # fmt: skip

_FUNCTIONS: dict[type, Function] = {
    exp.Count: "count",
    exp.CountIf: "count",
    exp.ApproxDistinct: "distinct",
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Variance: "var_samp",
    exp.VariancePop: "var_pop",
    exp.Stddev: "stddev_samp",
    exp.StddevSamp: "stddev_samp",
    exp.StddevPop: "stddev_pop",
    exp.Median: "quantile_cont",
    exp.PercentileCont: "quantile_cont",
    exp.PercentileDisc: "quantile_disc",
    exp.Quantile: "quantile_disc",
    exp.ApproxQuantile: "quantile_disc",
    exp.Min: "min",
    exp.Max: "max",
    exp.LogicalOr: "bool_or",
    exp.LogicalAnd: "bool_and",
    exp.First: "first",
    exp.Last: "first",
    exp.AnyValue: "first",
    exp.Mode: "mode",
    exp.GroupConcat: "string_agg",
}
OF_PAIRS: dict[type, Function] = {
    exp.CovarPop: "covar_pop",
    exp.CovarSamp: "covar_samp",
    exp.Corr: "corr",
    exp.RegrSlope: "regr_slope",
    exp.RegrIntercept: "regr_intercept",
    exp.RegrR2: "regr_r2",
}


@dataclass(frozen=True)
class Call:
    node: Node
    function: Function
    argument: Node | None  # None for COUNT(*)
    condition: Node | None = None
    fraction: float = 0.5  # of a quantile
    other: Node | None = None  # the second of a pair, which a regression takes as its x; or a separator
    order: tuple[exp.Ordered, ...] = ()
    is_distinct: bool = False  # as in SUM(DISTINCT x)

    @property
    def nodes(self) -> list[Node]:
        """The expressions that it reads."""
        return [node for node in (self.argument, self.other, self.condition, *self.order) if node is not None]

    def where(self, condition: Node) -> "Call":
        return replace(self, condition=exp.and_(self.condition, condition) if self.condition else condition)


def calls_in(node: Node) -> list[Node]:
    """The outermost aggregates."""
    parts = node.walk(bfs=False, prune=lambda part: isinstance(part, exp.Query) or is_call(part))
    return [part for part in parts if is_call(part)]


def is_aggregated(select: exp.Select) -> bool:
    later = [select.args.get(clause) for clause in ("qualify", "order")]
    has_calls = any(calls_in(node) for node in [*select.expressions, *later] if node)
    return has_calls or bool(select.args.get("group") or select.args.get("having"))


def read_call(node: Node) -> Call:
    if isinstance(node, exp.Filter):
        return replace(read_call(node.this).where(node.expression.this), node=node)
    if isinstance(node, exp.IgnoreNulls | exp.RespectNulls):
        call = replace(read_call(node.this), node=node)
        return (
            call.where(_is_given(call.argument))
            if call.argument and isinstance(node, exp.IgnoreNulls)
            else call
        )
    if isinstance(node, exp.WithinGroup):
        return _within_group(node)
    if type(node) in OF_PAIRS:
        return Call(node, OF_PAIRS[type(node)], node.this, other=node.expression)
    if isinstance(node, exp.ArgMin | exp.ArgMax):
        only(node, "this", "expression")
        order = exp.Ordered(this=node.expression.copy(), desc=isinstance(node, exp.ArgMax))
        return Call(
            node,
            "first",
            node.this,
            exp.and_(_is_given(node.this), _is_given(node.expression)),
            order=(order,),
        )
    function = _FUNCTIONS.get(type(node))
    if function is None:
        return Call(node, "other", None)
    if function.startswith("quantile") and not isinstance(node, exp.Median):
        only(node, "this", "quantile", "expression")
        if isinstance(order := node.expression, exp.Order) and [item.this for item in order.expressions] == [
            node.this
        ]:
            grouped = exp.WithinGroup(this=type(node)(this=order.this.copy()), expression=order.copy())
            return replace(_within_group(grouped), node=node)
        return Call(
            node, function, node.this, fraction=_fraction(node, node.args.get("quantile") or node.expression)
        )
    only(node, "this", "big_int", "separator")
    return _with_argument(node, function)


def _with_argument(node: Node, function: Function) -> Call:
    argument, order = node.this, tuple[exp.Ordered, ...]()
    if isinstance(argument, exp.Order):
        argument, order = argument.this, tuple(argument.expressions)
    if isinstance(node, exp.Last):
        order = tuple(_reversed(item) for item in order)
    if isinstance(node, exp.CountIf):
        return Call(node, "count", None, argument)
    if function == "count" and (argument is None or isinstance(argument, exp.Star | exp.Literal)):
        return Call(node, "count", None)
    call = Call(node, function, argument, order=order, other=node.args.get("separator"))
    if not isinstance(argument, exp.Distinct):
        return call
    values = argument.expressions
    if function != "count":
        if len(values) != 1:
            refuse(node, "DISTINCT takes one expression here.")
        return replace(call, argument=values[0], is_distinct=function not in ("min", "max"))
    if len(values) > 1:  # without brackets, a row with a NULL is not counted
        return Call(node, "distinct", as_one_text(values), exp.and_(*map(_is_given, values)))
    is_row = isinstance(values[0], exp.Tuple)
    return Call(node, "distinct", as_one_text(values[0].expressions) if is_row else values[0])


def _within_group(node: exp.WithinGroup) -> Call:
    order = node.expression.expressions
    if isinstance(node.this, exp.GroupConcat):
        return replace(read_call(node.this), node=node, order=tuple(order))
    if not isinstance(node.this, exp.PercentileCont | exp.PercentileDisc | exp.Mode) or len(order) != 1:
        refuse(
            node, "WITHIN GROUP goes with percentile_cont, percentile_disc or mode, and one ORDER BY column."
        )
    if isinstance(node.this, exp.Mode):
        return Call(node, "mode", order[0].this)
    function, fraction = _FUNCTIONS[type(node.this)], _fraction(node, node.this.this)
    if order[0].args.get("desc"):
        if function == "quantile_disc":
            refuse(node, "order the values upwards, and subtract the fraction from 1.")
        fraction = 1 - fraction
    return Call(node, function, order[0].this, fraction=fraction)


def _is_given(value: Node) -> Node:
    return exp.paren(value).is_(exp.Null()).not_()


def _reversed(item: exp.Ordered) -> exp.Ordered:
    desc, nulls_first = (not item.args.get(part) for part in ("desc", "nulls_first"))
    return exp.Ordered(this=item.this.copy(), desc=desc, nulls_first=nulls_first)


def as_one_text(values: Sequence[Node]) -> Node:
    """A text that differs wherever any of the values does. Each is written after its length."""
    parts: list[Node] = []
    for value in values:
        text = exp.cast(exp.paren(value), "text")
        parts += [exp.Length(this=text.copy()), exp.Literal.string(":"), text]
    return exp.Concat(expressions=parts, coalesce=True)


def _fraction(call: Node, node: Node | None) -> float:
    if node is None or not node.is_number or not 0 < float(node.to_py()) < 1:
        refuse(call, "a quantile takes one constant between 0 and 1, as in quantile_cont(x, 0.9).")
    return float(node.to_py())
