"""Recognising aggregate calls, and splitting a grouped SELECT into keys, calls and what follows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from dither._internal.core.sql.context import Binding
from dither._internal.core.sql.names import Output, column_node, resolve
from dither._internal.core.sql.syntax import Node, bare, is_call, only, refuse, shape, written

Function = Literal[
    "count", "distinct", "sum", "avg", "var_samp", "var_pop", "stddev_samp", "stddev_pop",
    "quantile_cont", "quantile_disc", "min", "max", "bool_or", "bool_and",
    "covar_pop", "covar_samp", "corr", "regr_slope", "regr_intercept", "regr_r2",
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
    other: Node | None = None  # the second of a pair, which a regression takes as its x


def has_call(node: Node) -> bool:
    inside = node.walk(prune=lambda part: isinstance(part, exp.Query | exp.Window))
    return any(map(is_call, inside))


def is_aggregated(select: exp.Select) -> bool:
    return bool(select.args.get("group") or select.args.get("having")) or any(
        map(has_call, select.expressions)
    )


def read_call(node: Node) -> Call:
    if isinstance(node, exp.Filter):
        call, condition = read_call(node.this), node.expression.this
        both = exp.and_(call.condition, condition) if call.condition else condition
        return replace(call, node=node, condition=both)
    if isinstance(node, exp.WithinGroup):
        order = node.expression.expressions
        if not isinstance(node.this, exp.PercentileCont | exp.PercentileDisc) or len(order) != 1:
            refuse(
                node, "WITHIN GROUP goes with percentile_cont or percentile_disc, and one ORDER BY column."
            )
        if order[0].args.get("desc"):
            refuse(node, "order the values upwards, and subtract the fraction from 1.")
        return Call(
            node, _FUNCTIONS[type(node.this)], order[0].this, fraction=_fraction(node, node.this.this)
        )
    if isinstance(node, exp.Anonymous) and is_call(node) and len(node.expressions) == 1:
        return Call(node, "avg", node.expressions[0])
    if type(node) in OF_PAIRS:
        return Call(node, OF_PAIRS[type(node)], node.this, other=node.expression)
    function = _FUNCTIONS.get(type(node))
    if function is None:
        refuse(node, "the aggregates are COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN and quantiles.")
    if function.startswith("quantile") and not isinstance(node, exp.Median):
        only(node, "this", "quantile", "expression")
        return Call(
            node, function, node.this, fraction=_fraction(node, node.args.get("quantile") or node.expression)
        )
    only(node, "this", "big_int")
    argument = node.this
    if isinstance(node, exp.CountIf):
        return Call(node, "count", None, argument)
    if isinstance(argument, exp.Distinct):
        if function != "count" or len(argument.expressions) != 1:
            refuse(node, "DISTINCT goes with COUNT and one expression.")
        return Call(node, "distinct", argument.expressions[0])
    if function == "count" and (argument is None or isinstance(argument, exp.Star | exp.Literal)):
        return Call(node, "count", None)
    return Call(node, function, argument)


def _fraction(call: Node, node: Node | None) -> float:
    if node is None or not node.is_number or not 0 < float(node.to_py()) < 1:
        refuse(call, "a quantile takes one constant between 0 and 1, as in quantile_cont(x, 0.9).")
    return float(node.to_py())


@dataclass(frozen=True)
class Grouping:
    """The keys of a SELECT, and a way to rewrite its other clauses over keys and aggregates."""

    keys: list[Node]

    def having(self, select: Node, bindings: Sequence[Binding], outputs: Sequence[Output]) -> Node | None:
        """The resolved HAVING, where a name means a grouped column before it means an alias."""
        clause = select.args.get("having")
        grouped = {b.name.casefold() for b in bindings if exp.column(b.column) in self.keys}
        aliases = [output for output in outputs if output.name.casefold() not in grouped]
        return resolve(clause.this, bindings, aliases, aliases_first=True) if clause else None

    def rewrite(self, node: Node, key_columns: Sequence[str], call_column: Callable[[Call], str]) -> Node:
        shapes = [shape(key) for key in self.keys]

        def swap(part: Node) -> Node:
            if isinstance(part, exp.Window):
                refuse(part, "window functions are not supported. Work shares and ranks out from the result.")
            if is_call(part):
                column = call_column(read_call(part))
            elif not isinstance(part, exp.Literal) and (own := shape(part)) in shapes:
                column = key_columns[shapes.index(own)]
            elif isinstance(part, exp.Column):
                refuse(part, "it must be in GROUP BY or inside an aggregate.")
            else:
                return part
            return column_node(column, written(part))

        return node.transform(swap)


def group(select: exp.Select, bindings: Sequence[Binding], outputs: Sequence[Output]) -> Grouping:
    """Keys by expression, alias, position or ALL. A plain SELECT DISTINCT groups by everything."""
    clause = select.args.get("group")
    if clause:
        only(clause, "expressions", "all")
    keys = []
    if (clause and clause.args.get("all")) or not is_aggregated(select):
        keys = [
            output.node for output in outputs if not has_call(output.node) and output.node.find(exp.Column)
        ]
    for item in clause.expressions if clause else ():
        if isinstance(item, exp.Rollup | exp.Cube | exp.GroupingSets):
            refuse(item, "put one query for each level in a file, and answer them together with -f.")
        if item.is_int and not 1 <= int(item.to_py()) <= len(outputs):
            refuse(item, "GROUP BY names a position that SELECT does not have.")
        keys.append(outputs[int(item.to_py()) - 1].node if item.is_int else resolve(item, bindings, outputs))
    return Grouping(list({shape(key): bare(key) for key in keys}.values()))
