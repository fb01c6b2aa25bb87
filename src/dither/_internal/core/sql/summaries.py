"""Grouping rows: exactly where that is safe, and otherwise through a noisy release.

Privacy. Rows of several units are never aggregated here. They are handed to the plan, and what comes back is a table
that holds only what the meter has released. From then on it is a public table like any other.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import per_unit
from dither._internal.core.sql.calls import Call, as_one_text
from dither._internal.core.sql.context import Bridge, Context, Relation, Summary
from dither._internal.core.sql.lookups import looked_up
from dither._internal.core.sql.names import column_node, columns_of
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, bare, refuse, shape
from dither._internal.core.sql.tables import extended
from dither._internal.spec import TEMPORAL

REST = "rest"
"""A released table's column that marks a row for the groups held back. Only subtotals show those rows."""

Summarised = tuple[Relation, list[str]]
"""One row for each group. Also the column of each key, and then of each call."""


def is_within_units(context: Context, keys: Sequence[Node]) -> bool:
    return any(compile_scalar(context, key).facts.settles_owner for key in keys)


def summarised(
    context: Context,
    node: Node,
    rows: Relation,
    keys: Sequence[Node],
    calls: Sequence[Call],
    rest: bool = False,
) -> Summarised:
    if not rows.private:
        return _of_public(context, node, rows, keys, calls)
    if is_within_units(context, keys):
        return per_unit.aggregated(context, rows, keys, calls)
    return _across_units(context, node, rows, keys, calls, rest)


def _nodes(columns: Sequence[str]) -> list[Node]:
    return [column_node(column, column) for column in columns]


def _across_units(
    context: Context,
    node: Node,
    rows: Relation,
    keys: Sequence[Node],
    calls: Sequence[Call],
    rest: bool = False,
) -> Summarised:
    """A noisy figure that was only joined on to be shown is joined on again afterwards, and not measured."""
    parts: list[Node | Call] = [*keys, *calls]
    carried = {i: source for i, part in enumerate(parts) if (source := carried_by(context, rows, keys, part))}
    own = [i for i, part in enumerate(parts) if i not in carried]
    own_keys = [i for i in own if i < len(keys)]
    measured = [i for i in own if i >= len(keys) and calls[i - len(keys)].function != "mode"]
    wanted = [keys[i] for i in own_keys]
    if measured or carried or len(own) == len(own_keys):
        result, found = _released(context, node, rows, wanted, [calls[i - len(keys)] for i in measured], rest)
    else:  # the groups of a mode are those of its counts
        result, found = _mode(context, node, rows, wanted, calls[0])
        measured = [len(keys)]
    columns = dict(zip([*own_keys, *measured], found, strict=True))
    key_columns = _nodes(found[: len(own_keys)])
    for i in own:
        if i not in columns:
            modes, (*theirs, mode) = _mode(context, node, rows, wanted, calls[i - len(keys)])
            result, (columns[i],) = looked_up(context, result, key_columns, modes, _nodes(theirs), [mode])
    for i, (bridge, column) in carried.items():
        ours = [key_columns[place] for place in _keys_among(context, rows, wanted, bridge) or ()]
        theirs = [noisy for _, noisy in bridge.equalities]
        result, (columns[i],) = looked_up(context, result, ours, bridge.rows, _nodes(theirs), [column])
    return result, [columns[i] for i in range(len(parts))]


def carried_by(
    context: Context, rows: Relation, keys: Sequence[Node], part: Node | Call
) -> tuple[Bridge, str] | None:
    """For a key or aggregate that is just a column of noisy rows, of which each group has met one."""
    value: Node | None = part if isinstance(part, Node) else None
    if isinstance(part, Call) and part.function in ("min", "max", "avg", "first"):
        value = part.argument
    if not (value and isinstance(value := bare(value), exp.Column) and context.facts[value.name].figures):
        return None
    for bridge in (each for each in context.bridges if value.name in each.columns):
        unique, theirs, column = (
            bridge.rows.unique,
            {noisy for _, noisy in bridge.equalities},
            bridge.columns[value.name],
        )
        is_lookup = (
            bridge.by_equalities_alone and unique is not None and unique <= theirs <= set(bridge.rows.columns)
        )
        if is_lookup and column not in theirs and _keys_among(context, rows, keys, bridge) is not None:
            return bridge, column
    return None


def _keys_among(context: Context, rows: Relation, keys: Sequence[Node], bridge: Bridge) -> list[int] | None:
    return bridge.keys_among(rows, [compile_scalar(context, key).sql for key in keys])


def _released(
    context: Context,
    node: Node,
    rows: Relation,
    keys: Sequence[Node],
    calls: Sequence[Call],
    rest: bool = False,
) -> Summarised:
    assert context.release
    moments = {i for i, call in enumerate(calls) if is_of_moments(context, call)}
    asked = [
        replace(call, argument=exp.TimeToUnix(this=exp.paren(call.argument)))
        if i in moments and call.argument
        else call
        for i, call in enumerate(calls)
    ]
    released = context.release(node, rows, keys, asked)
    stored = [*released.keys, *released.calls]
    columns = [context.column(facts) for _, facts in stored]
    selected = ", ".join(f"{name} AS {column}" for (name, _), column in zip(stored, columns, strict=True))
    name = f"summary {len(context.summaries)}"
    context.summaries[name] = Summary(
        released,
        rows,
        keys,
        dict(zip(columns, keys, strict=False)),
        dict(zip(columns[len(keys) :], asked, strict=True)),
    )
    sql = f"SELECT {selected or 'true'} FROM {released.table}" + ("" if rest else f" WHERE NOT {REST}")
    result = Relation(
        sql, tuple(columns), (), False, whole=name, unique=frozenset(columns[: len(keys)]), ordered=True
    )
    for i in moments:
        seconds = exp.cast(column_node(columns[len(keys) + i], "seconds"), "bigint")
        moment = exp.cast(exp.Literal.string("1970-01-01"), "timestamp") + exp.Interval(
            this=exp.paren(seconds), unit=exp.var("SECOND")
        )
        argument = calls[i].argument
        is_date = (
            calls[i].function == "quantile_disc"
            and argument
            and compile_scalar(context, argument).facts.type == "date"
        )
        result, (columns[len(keys) + i],) = extended(
            context, result, [exp.cast(moment, "date") if is_date else moment]
        )
    return result, columns


def is_of_moments(context: Context, call: Call) -> bool:
    """Whether it is a mean or quantile of dates or timestamps, which are measured as seconds."""
    is_central = call.function == "avg" or call.function.startswith("quantile")
    return bool(
        is_central and call.argument and compile_scalar(context, call.argument).facts.type in TEMPORAL
    )


def _mode(context: Context, node: Node, rows: Relation, keys: Sequence[Node], call: Call) -> Summarised:
    """The value with the largest noisy count."""
    assert call.argument
    value = exp.case().when(call.condition, call.argument.copy()) if call.condition else call.argument
    if is_within_units(context, [value]):
        refuse(call.node, f"the commonest {context.spec.unit.name} is one {context.spec.unit.name}.")
    counts, columns = _released(context, node, rows, [*keys, value], [Call(call.node, "count", None)])
    *groups, found, count = _nodes(columns)
    given = found.copy().is_(exp.Null()).not_()
    commonest = Call(call.node, "first", found, given, order=(exp.Ordered(this=count, desc=True),))
    return per_unit.aggregated(context, counts, groups, [commonest])


def _of_public(
    context: Context, node: Node, rows: Relation, keys: Sequence[Node], calls: Sequence[Call]
) -> Summarised:
    """A total over groups would lack those that were held back, so it is measured from the private rows instead."""
    summary = context.summaries.get(rows.whole or "")
    coarser = [_below(summary, key) for key in keys] if summary else []
    below = [key for key in coarser if key is not None]
    measurable = {}
    if summary and len(below) == len(keys):
        kept = set(map(shape, below))
        if any(shape(summary.keys[i]) not in kept for i in summary.released.found):
            measurable = {i: own for i, call in enumerate(calls) if (own := _as_measured(summary, call))}
    others = [i for i in range(len(calls)) if i not in measurable]
    if summary and (others or not calls):
        summary.is_read_across = True
    if not (summary and measurable):
        return per_unit.aggregated(context, rows, keys, calls)

    asked = [part for parts in measurable.values() for part in parts]
    result, found = _released(context, node, summary.rows, below, asked)
    key_columns, measured, columns = found[: len(keys)], iter(found[len(keys) :]), dict[int, str]()
    for i, own in measurable.items():
        columns[i] = next(measured)
        if len(own) == 2:
            total, count = _nodes([columns[i], next(measured)])
            result, (columns[i],) = extended(context, result, [exp.Div(this=total, expression=count)])
    if others:
        shown, theirs = per_unit.aggregated(context, rows, keys, [calls[i] for i in others])
        ours = _nodes(key_columns)
        result, added = looked_up(
            context, result, ours, shown, _nodes(theirs[: len(keys)]), theirs[len(keys) :]
        )
        columns |= dict(zip(others, added, strict=True))
    return result, [*key_columns, *(columns[i] for i in range(len(calls)))]


def _below(summary: Summary, node: Node) -> Node | None:
    """An expression over a summary's keys, as one over its private rows."""
    if not columns_of(node) <= summary.terms.keys():
        return None
    return node.transform(
        lambda part: exp.paren(summary.terms[part.name]) if isinstance(part, exp.Column) else part
    )


def note_projection(context: Context, rows: Relation, column: str, node: Node) -> None:
    """Keep what a new column of a summary is in terms of the private rows."""
    if summary := context.summaries.get(rows.whole or ""):
        if (below := _below(summary, node)) is not None:
            summary.terms[column] = below
        elif call := _measured_in(summary, node):
            summary.calls[column] = call


def _measured_in(summary: Summary, node: Node | None) -> Call | None:
    """The aggregate that an expression shows, if it does no more to it than tidy it."""
    while node is not None:
        is_widened = isinstance(node, exp.Cast) and node.to.is_type("double")
        is_filled = isinstance(node, exp.Coalesce) and node.expressions == [exp.Literal.number(0)]
        places = node.args.get("decimals") if isinstance(node, exp.Round) else None
        is_rounded = places is not None and places.is_int and int(places.to_py()) >= 2
        if not (is_widened or is_filled or is_rounded or isinstance(node, exp.Paren)):
            break
        node = node.this
    return summary.calls.get(node.name) if isinstance(node, exp.Column) else None


def _as_measured(summary: Summary, call: Call) -> list[Call]:
    """The aggregate of private rows that equals this one of groups, or two whose ratio does. Else none."""
    condition = call.condition and _below(summary, call.condition)
    if call.is_distinct or (call.condition is not None and condition is None):
        return []
    groups = Call(call.node, "distinct", as_one_text(summary.keys))
    inner, found = _measured_in(summary, call.argument), list[Call]()
    if call.function == "count" and call.argument is None:
        found = [groups]
    elif call.function == "distinct" and call.argument and (value := _below(summary, call.argument)):
        found = [replace(call, argument=value, condition=None)]
    elif call.function in ("sum", "avg") and inner and inner.function in ("count", "sum", "distinct"):
        given = inner.argument and exp.paren(inner.argument).is_(exp.Null()).not_()
        if inner.function == "distinct" and inner.argument and given:
            inner = replace(inner, argument=as_one_text([*summary.keys, inner.argument])).where(given)
        if inner.function == "sum" and given:  # a group with no values has no sum, and is not averaged
            groups = replace(groups, condition=inner.condition).where(given)
        found = [inner, groups] if call.function == "avg" else [inner]
    return [each.where(condition) for each in found] if condition else found
