"""The recursive walk over a query, clause by clause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql import dependents, levels, pivots, proportions, set_operations, windows
from dither._internal.core.sql.calls import is_aggregated
from dither._internal.core.sql.context import Binding, Context, Relation
from dither._internal.core.sql.definitions import Scope
from dither._internal.core.sql.from_clause import from_rows, require_matched
from dither._internal.core.sql.grouping import Grouping, group
from dither._internal.core.sql.links import computed
from dither._internal.core.sql.lists import Elements, compile_list, unnested
from dither._internal.core.sql.names import Output, bound_node, column_node, resolve, select_list
from dither._internal.core.sql.per_unit import sort_key
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.subqueries import Subqueries, is_parked_in, lateral_join
from dither._internal.core.sql.summaries import is_within_units, note_projection
from dither._internal.core.sql.syntax import Node, bare, conjuncts, only, refuse
from dither._internal.core.sql.tables import filtered
from dither._internal.errors import InputError

_CLAUSES = ("expressions", "where", "group", "having", "qualify", "order", "distinct")


@dataclass(frozen=True)
class Clauses:
    """A SELECT as far as its WHERE, with the later clauses as resolved expressions over those rows."""

    select: exp.Select
    rows: Relation
    subqueries: Subqueries
    grouping: Grouping | None
    outputs: Sequence[Output]
    having: Node
    qualify: Node
    order: Sequence[exp.Ordered]

    @property
    def nodes(self) -> list[Node]:
        return [self.having, self.qualify, *(output.node for output in self.outputs), *self.order]

    def over(self, rows: Relation, nodes: Sequence[Node]) -> "Clauses":
        having, qualify, *rest = nodes
        outputs = [replace(output, node=node) for output, node in zip(self.outputs, rest, strict=False)]
        order = [item for item in rest[len(outputs) :] if isinstance(item, exp.Ordered)]
        return replace(self, rows=rows, having=having, qualify=qualify, outputs=outputs, order=order)


def scope_of(context: Context) -> Scope:
    return Scope(context, {}, _query)


def _query(outer: Scope, query: Node) -> Relation:
    scope = outer.within(query)
    if isinstance(query, exp.Select):
        return finished(scope.context, clauses_of(scope, query))
    if isinstance(query, exp.Pivot):
        return scope.rows(pivots.as_select(query, query.this, scope.rows(pivots.source_of(query)).bindings))
    if isinstance(query, exp.SetOperation):
        rows = set_operations.combined(
            scope.context, query, scope.rows(query.this), scope.rows(query.expression)
        )
    elif isinstance(query, exp.Subquery):
        only(query, "this", "with_", "order", "limit", "offset")
        rows = scope.rows(query.this)
    else:
        refuse(query, "only a SELECT can stand there.")
    outputs = [Output(binding.name, bound_node(binding, binding.name)) for binding in rows.bindings]
    return _in_order(scope.context, query, rows, _order(query, (), outputs))


def clauses_of(scope: Scope, written: exp.Select) -> Clauses:
    only(written, *_CLAUSES, "from_", "joins", "windows", "with_", "limit", "offset")
    select = written.copy()
    windows.inline_named(select)
    _move_subqueries_to_where(select)
    rows = from_rows(scope, select, lateral_join)
    subqueries = Subqueries(scope, rows.bindings)
    for clause in _CLAUSES:
        if found := select.args.get(clause):
            select.set(
                clause,
                list(map(subqueries.parked, found)) if clause == "expressions" else subqueries.parked(found),
            )
    outputs = select_list(select.expressions, rows.bindings)
    if where := select.args.get("where"):
        rows = subqueries.where(rows, resolve(where.this, rows.bindings, outputs))
    grouping = group(select, rows.bindings, outputs) if is_aggregated(select) else None
    having = grouping and grouping.having(select, rows.bindings, outputs)
    order, tests = _order(select, rows.bindings, outputs), []
    if qualify := select.args.get("qualify"):
        tests.append(resolve(qualify.this, rows.bindings, outputs))
    if (distinct := select.args.get("distinct")) and (on := distinct.args.get("on")):
        if qualify:
            refuse(distinct, "use either DISTINCT ON or QUALIFY in one SELECT.")
        keys = [_term(key, rows.bindings, outputs) for key in on.expressions]
        by = exp.Order(expressions=[item.copy() for item in order]) if order else None
        tests.append(exp.Window(this=exp.RowNumber(), partition_by=keys, order=by, over="OVER").eq(1))
    clauses = Clauses(
        select,
        rows,
        subqueries,
        grouping,
        outputs,
        having or exp.true(),
        tests[0] if tests else exp.true(),
        order,
    )
    # Subtotals are left as counts, which add up.
    if not (grouping and rows.private) or grouping.has_levels or rows.unmatched:
        return clauses
    if any(map(is_parked_in, grouping.keys)) or is_within_units(scope.context, grouping.keys):
        return clauses
    keys, nodes = dependents.as_keys(
        scope.context, grouping.keys, proportions.as_shares(scope.context, clauses.nodes)
    )
    return replace(clauses, grouping=Grouping(keys, [tuple(range(len(keys)))])).over(rows, nodes)


def _move_subqueries_to_where(select: exp.Select) -> None:
    """The condition of an inner join means the same there."""
    clauses = select.args.get("joins") or []
    if any(clause.side in ("RIGHT", "FULL") for clause in clauses):
        return
    for clause in clauses:
        tests = list(conjuncts(clause.args.get("on")))
        moved = [test for test in tests if test.find(exp.Query)]
        if moved and not clause.side and clause.kind in ("", "INNER"):
            clause.set("on", exp.and_(exp.true(), *(test for test in tests if not test.find(exp.Query))))
            select.where(*moved, copy=False)


def finished(context: Context, clauses: Clauses) -> Relation:
    select, subqueries = clauses.select, clauses.subqueries
    if clauses.grouping:
        clauses = clauses.over(
            *levels.grouped(context, select, clauses.rows, clauses.grouping, clauses.nodes, subqueries)
        )
    rows = require_matched(clauses.rows, select)
    if clauses.having != exp.true():
        rows = subqueries.where(rows, clauses.having)
    clauses = clauses.over(
        *windows.lifted(context, *subqueries.lifted(rows, [exp.true(), *clauses.nodes[1:]]))
    )
    rows = clauses.rows if clauses.qualify == exp.true() else filtered(context, clauses.rows, clauses.qualify)

    order = [] if rows.private else clauses.order  # private rows have no order
    rows = _project(context, rows, [*clauses.outputs, *(Output("", item.this) for item in order)])
    shown, hidden = rows.bindings[: len(clauses.outputs)], rows.bindings[len(clauses.outputs) :]
    if (distinct := select.args.get("distinct")) and not distinct.args.get("on"):
        rows = set_operations.distinct(
            context, exp.Select(expressions=select.copy().expressions, distinct=distinct.copy()), rows
        )
        shown, hidden = rows.bindings[: len(shown)], rows.bindings[len(shown) :]
    keys = [
        exp.Ordered(**{**item.args, "this": column_node(binding.column, "key")})
        for item, binding in zip(order, hidden, strict=True)
    ]
    return _in_order(context, select, replace(rows, bindings=shown), keys)


def _project(context: Context, rows: Relation, outputs: Sequence[Output]) -> Relation:
    selected, lists, bindings, columns = dict[str, Scalar](), dict[str, Elements](), [], dict[str, str]()

    def column_for(node: Node) -> str:
        scalar = compile_scalar(context, node, public=not rows.private)
        if scalar.sql not in columns:
            columns[scalar.sql] = scalar.sql if scalar.sql in rows.columns else context.column(scalar.facts)
            selected[columns[scalar.sql]] = scalar
            note_projection(context, rows, columns[scalar.sql], node)
        return columns[scalar.sql]

    for output in outputs:
        node, elements = bare(output.node), tuple[str, ...]()
        if isinstance(node, exp.Array) and node.expressions:
            elements = tuple(map(column_for, node.expressions))
            column = elements[0]
        elif opened := list(node.find_all(exp.Explode)):
            for each in opened:  # the rest of its expression is computed from each element
                values = compile_list(context, rows, each.this)
                lists[element := context.column(values.facts)] = values
                node = node.transform(lambda part: column_node(element, "unnest") if part == each else part)  # noqa: B023
            column = column_for(node)
        else:
            column = column_for(node)
        bindings.append(Binding(output.name, None, column, elements=elements))
    if not selected:
        raise InputError("A subquery selects no columns. Name at least one.")
    if lists:  # of the other columns, only those that are read are repeated
        read = {column for scalar in selected.values() for column in scalar.reads}
        rows = unnested(context, replace(rows, columns=tuple(c for c in rows.columns if c in read)), lists)
    items = [*rows.owner, *(f"{scalar.sql} AS {column}" for column, scalar in selected.items())]
    links = rows.links + computed({column: scalar.term for column, scalar in selected.items()})
    sql = f"SELECT {', '.join(items)} FROM ({rows.sql})"
    return replace(rows, sql=sql, columns=tuple(selected), bindings=tuple(bindings), links=links)


def _term(node: Node, bindings: Sequence[Binding], outputs: Sequence[Output]) -> Node:
    if not node.is_int:
        return resolve(node, bindings, outputs, aliases_first=True)
    if not 1 <= int(node.to_py()) <= len(outputs):
        refuse(node.find_ancestor(exp.Order) or node, f"there is no column {node.sql()} in SELECT.")
    return outputs[int(node.to_py()) - 1].node.copy()


def _order(query: Node, bindings: Sequence[Binding], outputs: Sequence[Output]) -> list[exp.Ordered]:
    items = []
    for item in query.args["order"].expressions if query.args.get("order") else ():
        only(item, "this", "desc", "nulls_first")
        is_all = isinstance(item.this, exp.Var)
        nodes = (
            [output.node.copy() for output in outputs] if is_all else [_term(item.this, bindings, outputs)]
        )
        items += [exp.Ordered(**{**item.args, "this": node}) for node in nodes]
    return items


def count_in(query: Node, clause: str) -> int | None:
    """The number after LIMIT or OFFSET."""
    node = query.args.get(clause)
    if node is None:
        return None
    only(node, "expression", "count", "direction", "limit_options")
    only(node.args.get("limit_options") or exp.LimitOptions(), "rows")
    count = node.args.get("count") or node.expression or exp.Literal.number(1)
    if not count.is_int or not 0 <= int(count.to_py()) < 2**60:
        refuse(node, "it takes a whole number.")
    return int(count.to_py())


def _in_order(context: Context, query: Node, rows: Relation, order: Sequence[exp.Ordered]) -> Relation:
    limit, offset = count_in(query, "limit"), count_in(query, "offset") or 0
    is_cut = limit is not None or offset
    if rows.private and is_cut:
        refuse(
            query.args.get("limit") or query.args["offset"],
            f"one {context.spec.unit.name}'s rows could push out another's. Limit the rows of an aggregate instead. "
            "For a top share of units, use NTILE or compare with a quantile.",
        )
    if rows.private or not (order or is_cut):
        return rows
    keys = [compile_scalar(context, item.this, public=True) for item in order]
    rows = sorted_by(context, rows, [sort_key(key.sql, item) for key, item in zip(keys, order, strict=True)])
    if not is_cut:
        return rows
    context.deciding |= {figure for key in keys for figure in key.facts.figures}
    summary = context.summaries.get(rows.whole or "")
    if summary and limit is not None and keys and keys[0].facts.plain and order[0].args.get("desc"):
        summary.ranked = (min(keys[0].facts.figures), limit + offset)
    sql = f"{rows.sql} LIMIT {'ALL' if limit is None else limit} OFFSET {offset}"
    return replace(rows, sql=sql, whole=None)


def sorted_by(context: Context, rows: Relation, keys: Sequence[str]) -> Relation:
    """Ties are settled by the other columns, those without noise first."""
    others = sorted(rows.columns, key=lambda column: bool(context.facts[column].figures))
    return replace(rows, sql=f"FROM ({rows.sql}) ORDER BY {', '.join([*keys, *others])}", ordered=True)
