"""An aggregate as another one over some cells of a further key, which lets a book tie it to its other tables.

`COUNT(*) FILTER (paid)` is the count of the cell in which `paid` is true, and `AVG(paid::INT)` is that cell's share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.context import Context
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.kinds.query.aggregates import Aggregate, Argument


@dataclass(frozen=True)
class Split:
    node: Node  # the further key, as `Meaning` has it
    key: Scalar
    base: Aggregate  # what is measured in each of its cells
    is_of_values: bool  # the aggregate is a sum or mean of the key itself, and not a choice of its true cell


def split_of(
    context: Context,
    call: Call,
    aggregate: Aggregate,
    read: Callable[[Call], Aggregate],
    named: Callable[[Node], Node],
) -> Split | None:
    if (
        aggregate.function not in ("count", "sum", "avg")
        or call.function == "distinct"
        or aggregate.argument.threshold
    ):
        return None
    rows = Aggregate("count", Argument(weight=aggregate.argument.weight))
    if call.condition:
        key = compile_scalar(context, call.condition)
        if key.facts.type != "boolean":  # a number that is taken for a condition is another thing as a key
            return None
        return Split(named(bare(call.condition)), key, read(replace(call, condition=None)), False)
    if call.argument is None:
        return None
    value = bare(call.argument)
    if call.function == "count":
        given = exp.paren(value).is_(exp.Null()).not_()
        is_choice = isinstance(value, exp.Case | exp.If)
        return (
            Split(named(given), compile_scalar(context, given, condition=True), rows, False)
            if is_choice
            else None
        )
    key = compile_scalar(context, value)
    return Split(named(value), key, rows, True) if key.facts.type in ("integer", "boolean") else None
