"""Aggregates that stand for others, written out as those."""

from sqlglot import exp

from dither._internal.core.sql.syntax import Node, bare, is_call, refuse

_MAX_QUANTILES = 101
_RENAMED: dict[str, type[exp.Func]] = {
    "mean": exp.Avg,
    "favg": exp.Avg,
    "fsum": exp.Sum,
    "kahan_sum": exp.Sum,
    "sumkahan": exp.Sum,
    "arbitrary": exp.First,
}
_QUANTILES = (exp.PercentileCont, exp.PercentileDisc, exp.Quantile, exp.ApproxQuantile)


def spelt_out(tree: Node) -> Node:
    """Changes the tree, from its leaves up."""
    top = exp.Paren(this=tree)
    for node in reversed(list(tree.dfs())):
        new = _of_collected(node) or (_element(node) if isinstance(node, exp.Bracket) else _aggregate(node))
        if new is not None:
            node.replace(new)
    result: Node = top.this.pop()
    return result


def _of_collected(node: Node) -> Node | None:
    """What is usually taken of array_agg: its first or last element, its length, a member, or its text."""
    if not isinstance(node, exp.Bracket | exp.ArraySize | exp.Length | exp.ArrayContains | exp.ArrayToString):
        return None
    call, test = bare(node.this), None
    if isinstance(call, exp.Filter):
        call, test = call.this, call.expression.this
    if not isinstance(call, exp.ArrayAgg):
        return None
    values = call.this
    place = node.expressions[0].sql() if isinstance(node, exp.Bracket) else ""
    if place == "1" and isinstance(values, exp.Limit):
        values = values.this
    value = values.this if isinstance(values, exp.Order) else values
    one = value.expressions[0] if isinstance(value, exp.Distinct) else value
    new: Node
    if isinstance(values, exp.Limit) or (isinstance(node, exp.Bracket) and place not in ("1", "-1")):
        return None
    if isinstance(node, exp.Bracket):
        new = (exp.First if place == "1" else exp.Last)(this=values)
    elif isinstance(node, exp.ArrayToString):
        new = exp.GroupConcat(this=values, separator=node.expression)
    elif isinstance(node, exp.ArrayContains):
        new = exp.LogicalOr(this=exp.NullSafeEQ(this=exp.paren(one), expression=exp.paren(node.expression)))
    else:  # a list counts NULL too
        new = exp.Count(
            this=exp.Distinct(expressions=[exp.Tuple(expressions=[one])]) if one is not value else exp.Star()
        )
    return new if test is None else exp.Filter(this=new, expression=exp.Where(this=test))


def _element(node: exp.Bracket) -> Node | None:
    """Of a list that is written out, such as a list of quantiles."""
    items, (place, *others) = bare(node.this), node.expressions or [exp.Null()]
    if others or not place.is_int:
        return None
    if isinstance(items, exp.Array) and 1 <= int(place.to_py()) <= len(items.expressions):
        return exp.paren(items.expressions[int(place.to_py()) - 1])
    return None


def _aggregate(node: Node) -> Node | None:
    if isinstance(node, exp.Anonymous) and node.name.lower() in _RENAMED and len(node.expressions) == 1:
        return _RENAMED[node.name.lower()](this=node.expressions[0])
    if not is_call(node) or isinstance(node.parent, exp.Filter | exp.WithinGroup):
        return None
    call, where = (node.this, node.expression) if isinstance(node, exp.Filter) else (node, None)
    new = _quantiles(call) or _regression(call) or _mean(call)
    if new is None or where is None:
        return new
    return new.transform(
        lambda part: exp.Filter(this=part.copy(), expression=where.copy()) if is_call(part) else part
    )


def _quantiles(call: Node) -> Node | None:
    function = call.this if isinstance(call, exp.WithinGroup) else call
    if not isinstance(function, _QUANTILES):
        return None
    for part, fractions in function.args.items():
        if isinstance(fractions, exp.Array):
            if not 0 < len(fractions.expressions) <= _MAX_QUANTILES:
                refuse(call, f"a list of quantiles has from 1 to {_MAX_QUANTILES} fractions.")
            calls = [call.copy() for _ in fractions.expressions]
            for each, fraction in zip(calls, fractions.expressions, strict=True):
                (each.this if function is not call else each).set(part, fraction.copy())
            return exp.Array(expressions=calls)
    return None


def _regression(call: Node) -> Node | None:
    """The parts of a regression that read one side of the complete pairs, or are multiples of other aggregates."""
    forms: dict[type, str] = {
        exp.RegrCount: "count(:y)",
        exp.RegrAvgx: "avg(:x)",
        exp.RegrAvgy: "avg(:y)",
        exp.RegrSxx: "(count(:y) * var_pop(:x))",
        exp.RegrSyy: "(count(:y) * var_pop(:y))",
        exp.RegrSxy: "(count(:y) * covar_pop(:y, :x))",
    }
    if type(call) not in forms:
        return None
    return _filled(
        forms[type(call)],
        x=_where_given(call.expression, call.this),
        y=_where_given(call.this, call.expression),
    )


def _mean(call: Node) -> Node | None:
    name, arguments = call.name.lower() if isinstance(call, exp.Anonymous) else "", call.expressions
    if name in ("geomean", "geometric_mean") and len(arguments) == 1:
        return _filled("exp(avg(ln(:x)))", x=arguments[0])
    if name in ("weighted_avg", "wavg") and len(arguments) == 2:
        return _filled("(sum(:x * :w) / sum(:w))", x=arguments[0], w=_where_given(arguments[1], arguments[0]))
    return None


def _where_given(value: Node, other: Node) -> Node:
    return exp.case().when(exp.paren(other).is_(exp.Null()).not_(), value.copy())


def _filled(form: str, **values: Node) -> Node:
    tree: Node = exp.maybe_parse(form)
    return tree.transform(
        lambda part: exp.paren(values[part.name]) if isinstance(part, exp.Placeholder) else part
    )
