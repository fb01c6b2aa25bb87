"""UNION, INTERSECT and EXCEPT. Private rows keep their owners, and are compared only within one unit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from sqlglot import exp

from dither._internal.core.sql import windows
from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.context import Binding, Context, Facts, Relation
from dither._internal.core.sql.matching import common_type
from dither._internal.core.sql.names import column_node
from dither._internal.core.sql.scalars import Scalar
from dither._internal.core.sql.summaries import is_within_units, summarised
from dither._internal.core.sql.syntax import Node, only, refuse
from dither._internal.core.sql.tables import extended, filtered


def combined(context: Context, node: exp.SetOperation, left: Relation, right: Relation) -> Relation:
    only(node, "this", "expression", "distinct", "with_", "order", "limit", "offset", "by_name")
    if node.args.get("by_name"):
        left, right = _by_name(context, left, right)
    if len(left.bindings) != len(right.bindings):
        refuse(node, f"both sides of {node.key.upper()} need the same number of columns.")
    if isinstance(node, exp.Union):
        rows = union_all(context, node, [left, right])
        return distinct(context, node, rows) if node.args.get("distinct") else rows

    shown = len(left.bindings)
    rows = union_all(context, node, [_tagged(context, node, side, i) for i, side in enumerate((left, right))])
    *keys, side = _nodes(rows)
    if rows.private and not is_within_units(context, keys):
        unit = context.spec.unit.name
        refuse(
            node,
            f"with {node.key.upper()}, one {unit}'s row would decide whether another's is kept. Select the {unit} "
            "column on both sides.",
        )
    grouped, columns = summarised(
        context, node, rows, keys, [Call(node, "min", side), Call(node, "max", side)]
    )
    first, last = (column_node(column, "side") for column in columns[-2:])
    kept = first.neq(last) if isinstance(node, exp.Intersect) else last.eq(0)
    bindings = (replace(b, column=column) for b, column in zip(rows.bindings[:shown], columns, strict=False))
    return replace(filtered(context, grouped, kept), bindings=tuple(bindings))


def _nodes(rows: Relation) -> list[Node]:
    return [column_node(binding.column, binding.name) for binding in rows.bindings]


def _tagged(context: Context, node: Node, rows: Relation, side: int) -> Relation:
    """With its side as a column. For ALL, equal rows are first numbered, so that each copy is a row of its own."""
    added: list[Node] = [exp.Literal.number(side)]
    if not node.args.get("distinct") and (not rows.private or is_within_units(context, _nodes(rows))):
        rows, copies = windows.lifted(
            context, rows, [exp.Window(this=exp.RowNumber(), partition_by=_nodes(rows))]
        )
        added = copies + added
    rows, columns = extended(context, rows, added)
    return replace(rows, bindings=(*rows.bindings, *(Binding("", None, column) for column in columns)))


def _by_name(context: Context, *sides: Relation) -> list[Relation]:
    names = {b.name.casefold(): b.name for rows in sides for b in rows.bindings}
    aligned = []
    for side in sides:
        rows, (null,) = extended(context, side, [exp.Null()])
        own = {b.name.casefold(): b for b in rows.bindings}
        bindings = (own.get(folded, Binding(name, None, null)) for folded, name in names.items())
        aligned.append(replace(rows, bindings=tuple(bindings)))
    return aligned


def distinct(context: Context, node: Node, rows: Relation) -> Relation:
    used = list(dict.fromkeys(column for b in rows.bindings for column in b.elements or (b.column,)))
    result, columns = summarised(context, node, rows, [column_node(c, _name(rows, c)) for c in used], [])
    new = dict(zip(used, columns, strict=True))
    for old, column in new.items():  # a figure is still a figure
        if not rows.private:
            context.facts[column] = replace(context.facts[column], figures=context.facts[old].figures)
    bindings = (
        replace(b, column=new[b.column], elements=tuple(new[e] for e in b.elements)) for b in rows.bindings
    )
    return replace(result, bindings=tuple(bindings))


def _name(rows: Relation, column: str) -> str:
    return next((binding.name for binding in rows.bindings if binding.column == column), column)


def union_all(context: Context, node: Node, sides: Sequence[Relation]) -> Relation:
    if len({side.private for side in sides}) > 1:
        refuse(
            node,
            "rows of a public table, and aggregates over units, have no owner, so they cannot be mixed with private "
            "rows. Aggregate every side, or none.",
        )
    bindings, selected = [], [side.owner for side in sides]
    for alike in zip(*(side.bindings for side in sides), strict=True):
        if len({len(binding.elements) for binding in alike}) > 1:
            refuse(node, f"{alike[0].name} must be a list of the same length on every side.")
        columns = []
        for members in zip(*(binding.elements or (binding.column,) for binding in alike), strict=True):
            facts = reduce(_either, (context.facts[member] for member in members))
            columns.append(context.column(_either(facts, facts)))
            for own, member in zip(selected, members, strict=True):
                own.append(f"{Scalar(member, context.facts[member]).cast(facts.type)} AS {columns[-1]}")
        bindings.append(
            Binding(alike[0].name, None, columns[0], elements=tuple(columns) if alike[0].elements else ())
        )
    sql = " UNION ALL ".join(
        f"SELECT {', '.join(own)} FROM ({side.sql})" for own, side in zip(selected, sides, strict=True)
    )
    every = tuple(column for b in bindings for column in b.elements or (b.column,))
    return Relation(
        sql, every, tuple(bindings), sides[0].private, ordered=all(side.ordered for side in sides)
    )


def _either(a: Facts, b: Facts) -> Facts:
    return Facts(
        common_type(a, b),
        a.ids & b.ids,
        a.optional or b.optional,
        a.bounds and b.bounds and (min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])),
        growth=max(a.growth, b.growth),
        null=a.null and b.null,
        span=b.span
        if a.null
        else a.span
        if b.null
        else (min(a.span[0], b.span[0]), max(a.span[1], b.span[1])),
        figures=a.figures | b.figures,
        plain=all(side.plain or side.null for side in (a, b)),
    )
