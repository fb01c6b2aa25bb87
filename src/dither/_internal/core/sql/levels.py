"""A SELECT's GROUP BY, at one level or at several, as with ROLLUP."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql.calls import Call, calls_in, read_call
from dither._internal.core.sql.context import Binding, Context, Relation
from dither._internal.core.sql.from_clause import require_matched
from dither._internal.core.sql.grouping import Grouping
from dither._internal.core.sql.names import columns_of
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.set_operations import union_all
from dither._internal.core.sql.subqueries import Subqueries
from dither._internal.core.sql.summaries import is_within_units, summarised
from dither._internal.core.sql.syntax import Node, refuse, shape
from dither._internal.core.sql.tables import extended
from dither._internal.files import SQL_TYPES


def keys_and_calls(
    context: Context,
    select: exp.Select,
    rows: Relation,
    keys: Sequence[Node],
    calls: Sequence[Node],
    subqueries: Subqueries,
) -> tuple[Relation, list[Node], list[Call]]:
    """With the subqueries in them computed, and ready to be grouped."""
    rows, lifted = subqueries.lifted(rows, [*keys, *calls])
    own_keys, own_calls = lifted[: len(keys)], list(map(read_call, lifted[len(keys) :]))
    may_skip = rows.unmatched and calls and not is_within_units(context, own_keys)
    if may_skip and all(_skips_unmatched(context, rows, call) for call in own_calls):
        rows = replace(rows, unmatched=frozenset())
    return require_matched(rows, select), own_keys, own_calls


def _skips_unmatched(context: Context, rows: Relation, call: Call) -> bool:
    """Whether a row whose private columns are all NULL would leave the aggregate as it is."""

    def if_unmatched(node: Node) -> Node:
        def swap(part: Node) -> Node:
            if isinstance(part, exp.Column) and part.name in rows.unmatched:
                return exp.cast(exp.Null(), SQL_TYPES[context.facts[part.name].type], dialect="duckdb")
            return part

        return node.transform(swap)

    for node, is_condition in ((call.argument, False), (call.condition, True)):
        if node is None or not columns_of(node) & rows.unmatched:
            continue
        # With public columns in it, only a value that NULL always spreads through can be judged by one trial.
        if not columns_of(node) <= rows.unmatched and node.find(
            exp.Is, exp.Coalesce, exp.Or, exp.Greatest, exp.Least, exp.Concat
        ):
            continue
        nulls = "".join(
            f", CAST(NULL AS {SQL_TYPES[context.facts[c].type]}) AS {c}" for c in columns_of(node)
        )
        sql = compile_scalar(context, if_unmatched(node), condition=is_condition).sql
        (value,) = context.connection.execute(f"SELECT {sql} FROM (SELECT 1{nulls})").fetchall()[0]
        if value is None or (not value and (is_condition or call.function == "sum")):
            return True
    return False


def grouped(
    context: Context,
    select: exp.Select,
    rows: Relation,
    grouping: Grouping,
    nodes: Sequence[Node],
    subqueries: Subqueries,
) -> tuple[Relation, list[Node]]:
    """One row for each group of each level, and the expressions rewritten over those."""
    found = {shape(call): call for node in nodes for call in calls_in(node)}
    flags = {own: call for own, call in found.items() if isinstance(call, exp.Grouping | exp.GroupingId)}
    aggregates = {own: call for own, call in found.items() if own not in flags}
    rows, keys, calls = keys_and_calls(
        context, select, rows, grouping.keys, list(aggregates.values()), subqueries
    )
    node = select.args.get("group") or next(iter(found.values()), select)
    parts: list[Relation] = []
    for level in grouping.sets:
        if parts:
            context.repeated(rows)
        part, columns = summarised(
            context, node, rows, [keys[i] for i in level], calls, rest=grouping.has_levels
        )
        if grouping.has_levels or flags:
            constants = [exp.Literal.number(_flag(grouping, level, call)) for call in flags.values()]
            part, (null, *own_flags) = extended(context, part, [exp.Null(), *constants])
            shown = [columns[level.index(i)] if i in level else null for i in range(len(keys))]
            columns = [*shown, *columns[len(level) :], *own_flags]
        parts.append(replace(part, bindings=tuple(Binding("", None, column) for column in columns)))
    result = replace(union_all(context, node, parts), ordered=False) if grouping.has_levels else parts[0]
    columns = [binding.column for binding in result.bindings]
    of_call = dict(zip([*aggregates, *flags], columns[len(keys) :], strict=True))
    return result, [grouping.rewrite(each, columns, lambda call: of_call[shape(call)]) for each in nodes]


def _flag(grouping: Grouping, level: Sequence[int], call: Node) -> int:
    """GROUPING(a, b) has a bit for each key, which is set where the level leaves that key out."""
    bits = 0
    for argument in call.expressions or grouping.keys:
        if (place := grouping.place(argument)) is None:
            refuse(call, "its arguments must be in GROUP BY.")
        bits = 2 * bits + (place not in level)
    return bits
