"""Survey weights: each row of an aggregate across units counts for the value in one of its columns."""

from dataclasses import replace

from sqlglot import exp

from dither._internal.core.bounding import LARGEST, clamped
from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.context import Context, Relation
from dither._internal.core.sql.names import column_node, matches
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import refuse
from dither._internal.core.sql.tables import filtered
from dither._internal.errors import InputError, suggest
from dither._internal.kinds.query.aggregates import Aggregate, Argument
from dither._internal.spec import NUMERIC, weight_column


def with_weights(context: Context, rows: Relation, name: str) -> tuple[Relation, Argument]:
    """The rows that have a positive weight, and that weight."""
    columns = {binding.column for binding in matches(rows.bindings, exp.column(name))}
    if len(columns) > 1:
        raise InputError(f"Several tables have the weight {name}. Select one of them in a subquery.")
    if not columns:
        everywhere = [title for table in context.tables for title in context.spec.tables[table].columns]
        if name.casefold() in map(str.casefold, everywhere):
            raise InputError(f"A subquery or CTE leaves out the weight. Add {name} to what it selects.")
        raise InputError(f"There is no column {name!r} to weight by. {suggest(name, everywhere)}")
    node = column_node(columns.pop(), name)
    value = compile_scalar(context, node)
    if value.facts.origin:
        weight_column(context.spec, *value.facts.origin)
    if value.facts.type not in NUMERIC:
        raise InputError(f"A weight is a number, and {name} is {value.facts.type}. Name another column.")
    low, high = (min(max(end, 0.0), LARGEST) for end in value.facts.bounds or (0, LARGEST))
    weight = Argument(
        value.sql,
        clamped(value.cast("number"), low, high),
        (low, high) if value.facts.bounds and high else None,
        integer=value.facts.type == "integer",
    )
    return filtered(context, rows, node > 0), weight


def weighted(context: Context, call: Call, aggregate: Aggregate, weight: Argument) -> Aggregate:
    """Counting a row many times adds no distinct value, so those counts stay as they are."""
    unit = context.spec.unit.name
    if aggregate.function == "units":
        refuse(
            call.node,
            f"a {unit}'s rows may have different weights. Take one row for each {unit} in a subquery, with its "
            "weight, and count those.",
        )
    if aggregate.argument.threshold:
        refuse(call.node, "a split sum cannot be weighted. Leave out --weight.")
    if aggregate.function == "distinct":
        return aggregate
    return replace(
        aggregate,
        argument=replace(aggregate.argument, weight=weight),
        other=aggregate.other and replace(aggregate.other, weight=weight),
    )
