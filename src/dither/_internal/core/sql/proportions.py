"""A count of some rows beside the count of all, as in a rate, is measured as a share of that.

Two counts with noise of their own could give a rate above 100%. A share cannot, and its error is smaller, as what
is uncertain about large units cancels.
"""

from collections.abc import Sequence

from sqlglot import exp

from dither._internal.core.sql.calls import Call, calls_in, read_call
from dither._internal.core.sql.context import Context
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.subqueries import is_parked_in
from dither._internal.core.sql.syntax import Node, is_call, shape, written


def compares_counts(context: Context, node: Node) -> bool:
    """Whether it has several counts, or one twice, so that their errors go together."""
    calls = [read_call(call) for call in calls_in(node)]
    return sum(call.function == "distinct" or _test(context, call) is not None for call in calls) > 1


def as_shares(context: Context, nodes: Sequence[Node]) -> list[Node]:
    """Each count that stands in one expression with another becomes its share of all rows, times those."""
    tests: dict[Node, Node] = {}
    for node in nodes:
        found = {shape(call): _test(context, read_call(call)) for call in calls_in(node)}
        counts = {call: test for call, test in found.items() if test is not None}
        if len(counts) > 1:
            tests |= {call: test for call, test in counts.items() if test != exp.true()}

    def swap(part: Node) -> Node:
        if not (is_call(part) and shape(part) in tests):
            return part
        share = exp.Avg(this=exp.case().when(tests[shape(part)].copy(), "1").else_("0"))
        count = exp.cast(exp.paren(share * exp.Count(this=exp.Star())), "bigint")
        count.meta["written"] = written(part)
        return count

    return [node.transform(swap) for node in nodes]


def _test(context: Context, call: Call) -> Node | None:
    """If it counts rows: those that it counts."""
    if call.function not in ("count", "sum") or call.is_distinct or any(map(is_parked_in, call.nodes)):
        return None
    tests = [call.condition] if call.condition else []
    if call.argument is not None:
        facts = compile_scalar(context, call.argument).facts
        if call.function == "count" and not facts.settles_owner:
            tests.append(exp.paren(call.argument).is_(exp.Null()).not_())
        elif call.function == "sum":
            if facts.type not in ("integer", "boolean") or facts.bounds not in ((0, 1), (1, 1)):
                return None
            tests.append(exp.cast(exp.paren(call.argument), "bigint").eq(1))
    return exp.and_(*tests) if tests else exp.true()
