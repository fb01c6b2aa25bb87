"""`MAX(name)` beside `GROUP BY id`, where a public table gives each id one name, is only another key."""

from collections.abc import Sequence

from sqlglot import exp

from dither._internal.core.sql.calls import calls_in, read_call
from dither._internal.core.sql.context import Context
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.subqueries import is_parked_in
from dither._internal.core.sql.syntax import Node, is_call, shape


def as_keys(context: Context, keys: Sequence[Node], nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The keys and the expressions, with each such aggregate turned into a key."""
    found = {}
    for call in map(read_call, (call for node in nodes for call in calls_in(node))):
        # any_value has a condition, but only that the value is not NULL.
        is_whole = call.condition is None or isinstance(call.node, exp.IgnoreNulls)
        is_pick = call.function in ("min", "max", "first") and is_whole and not is_parked_in(call.node)
        if is_pick and call.argument is not None and _is_settled(context, keys, call.argument):
            found[shape(call.node)] = call.argument
    added = {shape(value): value for value in found.values() if shape(value) not in map(shape, keys)}

    def swap(part: Node) -> Node:
        return found[shape(part)].copy() if is_call(part) and shape(part) in found else part

    return [*keys, *added.values()], [node.transform(swap) for node in nodes]


def _is_settled(context: Context, keys: Sequence[Node], value: Node) -> bool:
    if shape(value) in map(shape, keys):
        return True
    known = compile_scalar(context, value).facts.known
    if not (known and context.public_value) or known.root.partial:
        return False
    listed = (compile_scalar(context, key).facts.known for key in keys)
    by = [each.sql for each in listed if each and each.root == known.root]
    values = f"SELECT count(DISTINCT row({known.sql})) AS n FROM ({known.root.sql}) GROUP BY {', '.join(by)}"
    return bool(by) and context.public_value(f"SELECT max(n) FROM ({values})") == 1
