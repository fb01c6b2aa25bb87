"""Subqueries in expressions: scalar, IN and EXISTS.

Each is first parked as a placeholder, whose arguments are the outer columns that it reads, so that grouping treats it
like any function. It is then replaced by a column that a join computes, since TRY cannot wrap a subquery.

Privacy. Every step is a join, a grouping or a lookup, each of which keeps one owner for each row.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import per_unit
from dither._internal.core.sql.calls import Call, is_aggregated
from dither._internal.core.sql.context import Binding, Relation
from dither._internal.core.sql.correlated import Correlated, Parked
from dither._internal.core.sql.definitions import Scope
from dither._internal.core.sql.from_clause import from_rows, require_matched
from dither._internal.core.sql.links import NEEDS_MARKER
from dither._internal.core.sql.lookups import looked_up, mark
from dither._internal.core.sql.matching import Equality
from dither._internal.core.sql.names import column_node, matches, resolve
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, canonical, conjuncts, only, refuse, written
from dither._internal.core.sql.tables import extended, filtered

_PARKED = "parked"


class Subqueries:
    """Those of one SELECT, whose FROM gives these `bindings`."""

    def __init__(self, scope: Scope, bindings: Sequence[Binding]) -> None:
        self._scope, self._context, self._bindings = scope, scope.context, bindings
        self._parked: dict[str, Parked] = {}

    def parked(self, node: Node) -> Node:
        def park(part: Node) -> Node:
            if (
                isinstance(part, exp.EQ)
                and isinstance(part.expression, exp.Any)
                and part.expression.find(exp.Query)
            ):
                part = exp.In(this=part.this.copy(), query=part.expression.this.copy())
            elif isinstance(part, exp.Any | exp.All) and part.find(exp.Query):
                refuse(part, "compare with (SELECT MAX(...)) or (SELECT MIN(...)) instead.")
            query = _query_of(part)
            if query is None:
                return part
            if (key := canonical(part)) not in self._parked:
                self._parked[key] = self._compiled(part, query)
            sought = [self.parked(part.this)] if isinstance(part, exp.In) else []
            arguments = [*(column.copy() for column in self._parked[key].outer), *sought]
            placeholder = exp.Anonymous(
                this=f"subquery_{list(self._parked).index(key)}", expressions=arguments
            )
            placeholder.meta.update({_PARKED: key, "written": written(part)})
            return placeholder

        return node.transform(park)

    def where(self, rows: Relation, condition: Node) -> Relation:
        """`condition` is resolved. The plain tests come first, so that subqueries meet fewer rows."""
        if not is_parked_in(condition):
            return filtered(self._context, rows, condition)
        tests = list(conjuncts(condition))
        if plain := [test for test in tests if not is_parked_in(test)]:
            rows = filtered(self._context, rows, exp.and_(*plain))
        for test in filter(is_parked_in, tests):
            rows, (lifted,) = self.lifted(rows, [test])
            rows = filtered(self._context, rows, lifted)
        return rows

    def lifted(self, rows: Relation, nodes: Sequence[Node]) -> tuple[Relation, list[Node]]:
        """The rows with a column for each placeholder in these expressions, and the expressions over those."""
        done: dict[Node, Node] = {}

        def lift(part: Node) -> Node:
            nonlocal rows
            if _PARKED not in part.meta:
                return part
            if part not in done:
                arguments = [argument.transform(lift) for argument in part.expressions]
                rows, result = self._lift(rows, self._parked[part.meta[_PARKED]], arguments)
                result.meta["written"] = part.meta["written"]
                done[part.copy()] = result
            return done[part].copy()

        results = [node.transform(lift) for node in nodes]
        return rows, results

    def _compiled(self, node: Node, query: Node) -> Parked:
        while isinstance(query, exp.Subquery) and not query.args.get("limit"):
            query = query.this
        is_test = isinstance(node, exp.Exists)
        if not (
            isinstance(query, exp.Select) and query.args.get("from_") and (is_test or self._may_refer(query))
        ):
            return Parked(node, self._scope.rows(query))
        scope = self._scope.within(query)
        rows = require_matched(from_rows(scope, query, lateral_join), query)

        def outer_in(part: Node) -> list[exp.Column]:
            own = (
                c for c in part.walk(prune=lambda n: isinstance(n, exp.Query)) if isinstance(c, exp.Column)
            )
            return [c for c in own if not matches(rows.bindings, c) and matches(self._bindings, c)]

        where = query.args.get("where")
        tests = list(conjuncts(where and where.this))
        order = [query.args["order"]] if query.args.get("order") else []
        outer = list(
            dict.fromkeys(c for part in [*tests, *query.expressions, *order] for c in outer_in(part))
        )
        if not outer and not (is_test and not is_aggregated(query)):
            return Parked(node, self._scope.rows(query))
        only(query, "expressions", "from_", "joins", "where", "with_", "distinct", "order", "limit")
        inner = Subqueries(scope, rows.bindings)
        if own := [test for test in tests if not outer_in(test)]:
            rows = inner.where(rows, resolve(inner.parked(exp.and_(*own)), rows.bindings))
        return Parked(node, rows, query, [test for test in tests if outer_in(test)], outer)

    def _may_refer(self, query: exp.Select) -> bool:
        """Whether it could read the outer row. That is only certain once its FROM is compiled."""
        parts = [query.args.get("where"), query.args.get("order"), *query.expressions]
        columns = (column for part in parts if part for column in part.find_all(exp.Column))
        return any(matches(self._bindings, column) for column in columns)

    def _lift(self, rows: Relation, parked: Parked, arguments: Sequence[Node]) -> tuple[Relation, Node]:
        node, inner = parked.node, parked.rows
        if parked.select is not None:
            return Correlated(self._scope, rows, parked, arguments).result()
        if isinstance(node, exp.Exists):
            return mark(self._context, rows, inner, [], node)
        if len(inner.bindings) != 1:
            refuse(node, "the subquery must select one column.")
        value = column_node(inner.bindings[0].column, inner.bindings[0].name)
        if isinstance(node, exp.In):
            return self._in(rows, node, arguments[-1], inner, value)
        if inner.private:
            refuse(
                node,
                f"it would give one {self._context.spec.unit.name}'s own value. Select an aggregate, such as AVG.",
            )
        table, (column,) = per_unit.aggregated(self._context, inner, [], [Call(node, "first", value)])
        rows, (found,) = looked_up(self._context, rows, [], table, [], [column])
        return rows, column_node(found, "(subquery)")

    def _in(
        self, rows: Relation, node: Node, ours: Node, inner: Relation, theirs: Node
    ) -> tuple[Relation, Node]:
        context = self._context
        equality = Equality(compile_scalar(context, ours), compile_scalar(context, theirs))
        rows, found = mark(context, rows, inner, [equality], node)
        unknown: Node = exp.paren(ours).is_(exp.Null())
        # As in SQL: a NULL in the list makes a miss unknown, and nothing is in an empty list.
        if not inner.private:
            rows, has_any = mark(context, rows, inner, [], node)
            rows, has_null = mark(context, rows, filtered(context, inner, theirs.is_(exp.Null())), [], node)
            unknown = exp.or_(exp.and_(unknown, has_any), has_null)
        result = exp.case().when(found, exp.true()).when(unknown, exp.Null()).else_(exp.false())
        result.meta[NEEDS_MARKER] = found.name
        return rows, result


def lateral_join(scope: Scope, rows: Relation, clause: exp.Join) -> Relation:
    """For a subquery with at most one row for each outer row. Each of its columns is a subquery by itself."""
    item, context = clause.this, scope.context
    query = item.this.this
    is_total = isinstance(query, exp.Select) and (is_aggregated(query) or not query.args.get("from_"))
    if not (isinstance(query, exp.Select) and (is_total or query.args.get("limit"))) or query.args.get(
        "group"
    ):
        refuse(
            clause, "a LATERAL subquery must aggregate or have LIMIT 1. Write any other as an ordinary join."
        )
    on = clause.args.get("on")
    if clause.side not in ("", "LEFT") or (clause.side and on != exp.true()) or query.is_star:
        refuse(
            clause, "a LATERAL subquery lists its columns, and is joined by a comma or LEFT JOIN ... ON true."
        )
    values = [each.unalias() for each in query.expressions]
    if query.args.get("from_"):
        # Ordered by all its columns, each of them comes from the same row.
        ordered = (
            query
            if is_total
            else query.order_by(*(exp.Ordered(this=value.copy()) for value in values if not value.is_number))
        )
        names = {each.alias.casefold(): each.this for each in query.expressions if each.alias}
        for column in list(ordered.args["order"].find_all(exp.Column)) if ordered.args.get("order") else ():
            if not column.table and column.name.casefold() in names:
                column.replace(names[column.name.casefold()].copy())
        values = [exp.Subquery(this=ordered.select(value.copy(), append=False)) for value in values]
    subqueries = Subqueries(scope, rows.bindings)
    if not (is_total or clause.side):
        exists = exp.Exists(this=query.select(exp.true(), append=False))
        exists.this.set("order", None)
        rows = subqueries.where(rows, resolve(subqueries.parked(exists), rows.bindings))
    rows, nodes = subqueries.lifted(
        rows, [resolve(subqueries.parked(value), rows.bindings) for value in values]
    )
    rows, columns = extended(context, rows, nodes)
    alias = item.args.get("alias") or item.this.args.get("alias") or exp.TableAlias()
    titles = [column.name for column in alias.columns]
    titles += [each.output_name or written(each) for each in query.expressions[len(titles) :]]
    added = (
        Binding(title, alias.name or None, column) for title, column in zip(titles, columns, strict=False)
    )
    rows = replace(rows, bindings=(*rows.bindings, *added))
    return filtered(context, rows, resolve(on, rows.bindings)) if on and on != exp.true() else rows


def is_parked_in(node: Node) -> bool:
    return any(_PARKED in part.meta for part in node.walk())


def _query_of(node: Node) -> Node | None:
    if isinstance(node, exp.Exists):
        query: Node = node.this
        return query
    if isinstance(node, exp.In):
        return node.args.get("query")
    return node if isinstance(node, exp.Query) else None
