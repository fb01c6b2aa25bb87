"""Subqueries in expressions: scalar, IN and EXISTS.

Each is first parked as a placeholder, whose arguments are the outer columns that it reads, so that grouping treats it
like any function. It is then replaced by a column that a join computes, since TRY cannot wrap a subquery.

Privacy. Every step is a join, a grouping or a lookup, each of which keeps one owner for each row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql import per_unit
from dither._internal.core.sql.calls import Call, calls_in, is_aggregated, read_call
from dither._internal.core.sql.context import Binding, Relation
from dither._internal.core.sql.definitions import Scope
from dither._internal.core.sql.from_clause import from_rows, require_matched
from dither._internal.core.sql.grouping import Grouping
from dither._internal.core.sql.joins import Equality, join, mark, require_same_owner
from dither._internal.core.sql.links import NEEDS_MARKER
from dither._internal.core.sql.lookups import looked_up
from dither._internal.core.sql.names import Output, column_node, columns_of, matches, resolve, select_list
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.summaries import summarised
from dither._internal.core.sql.syntax import Node, canonical, conjuncts, only, refuse, written
from dither._internal.core.sql.tables import extended, filtered

_PARKED = "parked"


@dataclass(frozen=True)
class _Parked:
    node: Node  # the subquery, or the IN or EXISTS that holds it
    rows: Relation  # its rows, before the tests that read the outer row
    select: exp.Select | None = None  # if there are such tests
    tests: Sequence[Node] = ()
    outer: Sequence[exp.Column] = ()  # as they are written


class Subqueries:
    """Those of one SELECT, whose FROM gives these `bindings`."""

    def __init__(self, scope: Scope, bindings: Sequence[Binding]) -> None:
        self._scope, self._context, self._bindings = scope, scope.context, bindings
        self._parked: dict[str, _Parked] = {}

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

    def _compiled(self, node: Node, query: Node) -> _Parked:
        while isinstance(query, exp.Subquery) and not query.args.get("limit"):
            query = query.this
        is_test = isinstance(node, exp.Exists)
        if not (
            isinstance(query, exp.Select) and query.args.get("from_") and (is_test or self._may_refer(query))
        ):
            return _Parked(node, self._scope.rows(query))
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
            return _Parked(node, self._scope.rows(query))
        only(query, "expressions", "from_", "joins", "where", "with_", "distinct", "order", "limit")
        inner = Subqueries(scope, rows.bindings)
        if own := [test for test in tests if not outer_in(test)]:
            rows = inner.where(rows, resolve(inner.parked(exp.and_(*own)), rows.bindings))
        return _Parked(node, rows, query, [test for test in tests if outer_in(test)], outer)

    def _may_refer(self, query: exp.Select) -> bool:
        """Whether it could read the outer row. That is only certain once its FROM is compiled."""
        parts = [query.args.get("where"), query.args.get("order"), *query.expressions]
        columns = (column for part in parts if part for column in part.find_all(exp.Column))
        return any(matches(self._bindings, column) for column in columns)

    def _lift(self, rows: Relation, parked: _Parked, arguments: Sequence[Node]) -> tuple[Relation, Node]:
        node, inner = parked.node, parked.rows
        if parked.select is not None:
            return _Correlated(self._scope, rows, parked, arguments).result()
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


class _Correlated:
    """A subquery that reads the outer row is answered once for each combination of the values that it reads."""

    def __init__(self, scope: Scope, rows: Relation, parked: _Parked, arguments: Sequence[Node]) -> None:
        assert parked.select is not None
        self._context, self._node, self._inner, self._select = (
            scope.context,
            parked.node,
            parked.rows,
            parked.select,
        )
        self._rows, self._given = extended(self._context, rows, arguments)
        self._arguments = dict(zip(self._given, arguments, strict=True))
        self._outer = dict(zip(parked.outer, self._given, strict=False))
        self._tests = [self._resolved(test) for test in parked.tests]
        self._outputs = self._selected()
        if isinstance(self._node, exp.In):
            sought = column_node(self._given[-1], written(arguments[-1]))
            self._tests.append(exp.paren(self._outputs[0].node).eq(sought))

    def _with_outer(self, node: Node) -> Node:
        def swap(part: Node) -> Node:
            is_outer = isinstance(part, exp.Column) and part in self._outer
            return (
                column_node(self._outer[part], written(part))
                if is_outer and isinstance(part, exp.Column)
                else part
            )

        return node.transform(swap)

    def _resolved(self, node: Node, outputs: Sequence[Output] = ()) -> Node:
        return resolve(self._with_outer(node), self._inner.bindings, outputs)

    def _selected(self) -> list[Output]:
        outputs = select_list(
            [self._with_outer(item) for item in self._select.expressions], self._inner.bindings
        )
        if len(outputs) != 1 and not isinstance(self._node, exp.Exists):
            refuse(self._node, "the subquery must select one column.")
        return outputs

    def result(self) -> tuple[Relation, Node]:
        node, select, value = self._node, self._select, self._outputs[0].node
        is_test = isinstance(node, exp.Exists | exp.In)
        limit = select.args.get("limit")
        if limit and (isinstance(node, exp.In) or limit.expression != exp.Literal.number(1)):
            refuse(limit, "a subquery that reads the outer row can have only LIMIT 1, and not after IN.")
        if is_test and is_aggregated(select):
            refuse(
                node,
                "it aggregates and reads the outer row. Compare with it as a value, without IN or EXISTS.",
            )
        if is_test:
            return self._exists()
        if not is_aggregated(select):
            order = select.args["order"].expressions if select.args.get("order") else []
            ordered = (
                exp.Ordered(**{**item.args, "this": self._resolved(item.this, self._outputs)})
                for item in order
            )
            (found,) = self._answers([Call(node, "first", value, order=tuple(ordered))])
            return self._rows, found
        calls = list(dict.fromkeys(calls_in(value)))
        answers = self._answers([read_call(call) for call in calls])
        self._rows, columns = extended(self._context, self._rows, answers)
        outer = Grouping([column_node(column, column) for column in self._given], [])
        return self._rows, exp.paren(
            outer.rewrite(value, self._given, lambda call: columns[calls.index(call)])
        )

    def _pairs(self) -> list[tuple[Node, Node]]:
        """The tests that equate an outer value with an inner one."""
        pairs = []
        for test in (test for test in self._tests if isinstance(test, exp.EQ)):
            for ours, theirs in ((test.left, test.right), (test.right, test.left)):
                is_outer = columns_of(ours) and columns_of(ours) <= set(self._given)
                if is_outer and not columns_of(theirs) & set(self._given):
                    pairs.append((ours, theirs))
        return pairs

    def _exists(self) -> tuple[Relation, Node]:
        context, pairs = self._context, self._pairs()
        if len(pairs) == len(self._tests) or (self._inner.private and not self._rows.private):
            # The outer row's own columns are used, so that lists of public keys can follow the test.
            def own(part: Node) -> Node:
                return exp.paren(self._arguments[part.name]) if isinstance(part, exp.Column) else part

            equalities = [
                Equality(compile_scalar(context, ours.transform(own)), compile_scalar(context, theirs))
                for ours, theirs in pairs
            ]
            return mark(context, self._rows, self._inner, equalities, self._node)
        (count,) = self._answers([Call(self._node, "count", None)])
        return self._rows, exp.paren(count > exp.Literal.number(0))

    def _answers(self, calls: Sequence[Call]) -> list[Node]:
        context, rows, inner, pairs = self._context, self._rows, self._inner, self._pairs()
        reads_outer = columns_of(*(node for call in calls for node in call.nodes)) & set(self._given)
        # Keys from public rows can be listed, which those of the private rows could not.
        can_list = inner.private and not rows.private and not context.released_in(rows.sql)
        by_equalities = len(pairs) == len(self._tests) and not reads_outer and not can_list
        if by_equalities:
            ours, keys = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            table, columns = summarised(context, self._node, inner, keys, calls)
            if table.private and not rows.private:
                refuse(
                    self._node,
                    "a public row's value would depend on one unit. Select from the private table.",
                )
        else:
            ours = keys = [column_node(column, written(node)) for column, node in self._arguments.items()]
            context.repeated(rows)
            asking = replace(per_unit.aggregated(context, rows, keys, [])[0], bindings=())
            for column in self._given:  # a figure that is a key here is still the outer row's
                if column not in asking.columns:
                    refuse(
                        self._node,
                        "it reads a value that is computed from noisy figures. Join the two instead.",
                    )
            clause = exp.Join(this=exp.var("(subquery)"), on=exp.and_(exp.true(), *self._tests))
            clause.meta["written"] = written(self._node)
            joined = join(context, asking, inner, clause)
            if rows.private:
                table, columns = per_unit.aggregated(context, joined, keys, calls)
            else:
                table, columns = summarised(context, self._node, joined, keys, calls)
        theirs = [column_node(column, column) for column in columns[: len(keys)]]
        if table.private and by_equalities:
            equalities = [Equality(compile_scalar(context, a), compile_scalar(context, b)) for a, b in pairs]
            require_same_owner(context, self._node, equalities)
        self._rows, found = looked_up(
            context, rows, ours, table, theirs, columns[len(keys) :], not by_equalities
        )
        zero = exp.Literal.number(0)
        return [
            exp.Coalesce(this=column_node(column, "count"), expressions=[zero.copy()])
            if call.function in ("count", "distinct")
            else column_node(column, written(call.node))
            for call, column in zip(calls, found, strict=True)
        ]
