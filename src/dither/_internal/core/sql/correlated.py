"""A subquery that reads the outer row.

Privacy. Every step is a join, a grouping or a lookup, each of which keeps one owner for each row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql import per_unit
from dither._internal.core.sql.calls import Call, calls_in, is_aggregated, read_call
from dither._internal.core.sql.context import Relation
from dither._internal.core.sql.definitions import Scope
from dither._internal.core.sql.grouping import Grouping
from dither._internal.core.sql.joins import join
from dither._internal.core.sql.lookups import looked_up, mark
from dither._internal.core.sql.matching import Equality, note_sought, require_same_owner
from dither._internal.core.sql.names import Output, column_node, columns_of, resolve, select_list
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.summaries import summarised
from dither._internal.core.sql.syntax import Node, refuse, written
from dither._internal.core.sql.tables import extended


@dataclass(frozen=True)
class Parked:
    node: Node  # the subquery, or the IN or EXISTS that holds it
    rows: Relation  # its rows, before the tests that read the outer row
    select: exp.Select | None = None  # if there are such tests
    tests: Sequence[Node] = ()
    outer: Sequence[exp.Column] = ()  # as they are written


class Correlated:
    """A subquery that reads the outer row is answered once for each combination of the values that it reads."""

    def __init__(self, scope: Scope, rows: Relation, parked: Parked, arguments: Sequence[Node]) -> None:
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
        elif not rows.private:
            sides = ([compile_scalar(context, node, public=True) for node in each] for each in (ours, theirs))
            note_sought(context, rows, table, list(map(Equality, *sides)))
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
