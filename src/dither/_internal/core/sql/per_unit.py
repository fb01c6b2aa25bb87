"""Exact aggregates inside a query, which are safe when each group lies within one unit."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.bounding import clamped, exact_sum
from dither._internal.core.sql.calls import Call, Grouping
from dither._internal.core.sql.context import UNIT, Context, Facts, Relation
from dither._internal.core.sql.links import computed
from dither._internal.core.sql.names import Output
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import Node, only, refuse
from dither._internal.core.sql.tables import filtered
from dither._internal.files import SQL_TYPES
from dither._internal.files.read.cells import normalised
from dither._internal.spec import NUMERIC, ColumnType


def aggregate(
    context: Context, node: Node, rows: Relation, grouping: Grouping, outputs: Sequence[Output]
) -> tuple[Relation, list[Output]]:
    """One row for each group, and the outputs rewritten over it."""
    keys = [compile_scalar(context, key) for key in grouping.keys]
    if rows.private and not any(key.facts.ids and not key.facts.optional for key in keys):
        unit = context.spec.unit.name
        refuse(
            node,
            f"inside a query, rows can be grouped or made DISTINCT only within one {unit}, or one {unit}'s rows "
            f"would change another's. Add the {unit} column, or aggregate in the outermost SELECT.",
        )
    # A key that is a plain column keeps its name, and with it what is known about it.
    columns = [key.sql if key.sql in rows.columns else context.column(key.facts) for key in keys]
    selected = {column: key.sql for column, key in zip(columns, keys, strict=True)}

    def call_column(call: Call) -> str:
        sql, facts = _exact(context, call)
        column = context.column(facts)
        selected[column] = sql
        return column

    rewritten = [
        replace(output, node=grouping.rewrite(output.node, columns, call_column)) for output in outputs
    ]
    if having := grouping.having(node, rows.bindings, outputs):
        having = grouping.rewrite(having, columns, call_column)
    items = [*rows.owner, *(f"{sql} AS {column}" for column, sql in selected.items())]
    by = [str(i + 1) for i in range(len(rows.owner) + len(keys))] + context.salted([key.sql for key in keys])
    sql = f"SELECT {', '.join(items) or 1} FROM ({rows.sql}) GROUP BY {', '.join(by) or '()'}"
    single = rows.single or (
        rows.private and all(UNIT in key.facts.ids and not key.facts.optional for key in keys)
    )
    if context.workload:
        context.workload.carry(len(selected))
    links = rows.links + computed({column: key.term for column, key in zip(columns, keys, strict=True)})
    result = Relation(sql, tuple(selected), (), rows.private, single, None, rows.conditions, links)
    result = context.by_owner(result)
    return (filtered(context, result, having) if having else result), rewritten


def _exact(context: Context, call: Call) -> tuple[str, Facts]:
    """SQL whose value depends on the set of rows and not on their order, and which cannot raise."""
    where = ""
    if call.condition:
        where = f" FILTER ({compile_scalar(context, call.condition, condition=True).sql})"
    if call.argument is None:
        return f"count(*){where}", Facts("integer")
    argument = compile_scalar(context, call.argument)
    value, kind, bounds = argument.sql, argument.facts.type, argument.facts.bounds
    match call.function:
        case "count":
            return f"count({value}){where}", Facts("integer")
        case "distinct":
            counted = (
                f"CASE WHEN {value} NOTNULL THEN row({', '.join([value, *context.salted([value])])}) END"
            )
            return f"count(DISTINCT {counted}){where}", Facts("integer")
        case "min" | "max":
            return f"{call.function}({value}){where}", Facts(
                kind, bounds=bounds, growth=argument.facts.growth
            )
        case "bool_or" | "bool_and":
            return f"{call.function}({argument.cast('boolean')}){where}", Facts("boolean", bounds=(0, 1))
        case "quantile_disc":
            return f"quantile_disc({value}, {call.fraction}){where}", Facts(
                kind, bounds=bounds, growth=argument.facts.growth
            )
    if kind not in (*NUMERIC, "boolean"):
        refuse(call.node, f"it needs a number, and its argument is {kind}.")
    number = argument.cast("number")
    result: ColumnType = "number"
    match call.function:
        case "sum" if kind != "number":
            sql, result, bounds = f"sum({argument.cast('integer')}){where}", "integer", None
        case "sum":
            sql, bounds = exact_sum(number, condition=where), None
        case "avg":
            sql = f"{exact_sum(number, condition=where)} / count({value}){where}"
        case "quantile_cont":
            sql = f"quantile_cont({clamped(number)}, {call.fraction}){where}"
        case _:
            sql, bounds = (
                f"list_aggregate(list_sort(list({clamped(number)}){where}), '{call.function}')",
                None,
            )
    return normalised(f"TRY_CAST({sql} AS {SQL_TYPES[result]})", result), Facts(result, bounds=bounds)


def pieces(context: Context, node: Node) -> Scalar | None:
    """SQL for the list in `unnest(string_split(text, separator))`, which gives several rows to the same owner."""
    if not isinstance(node, exp.Explode):
        return None
    split = node.this
    by_pattern = isinstance(split, exp.RegexpSplit) or split.name.lower() == "regexp_split_to_array"
    arguments = split.expressions if isinstance(split, exp.Anonymous) else [split.this, split.expression]
    if not (by_pattern or isinstance(split, exp.Split)) or len(arguments) != 2 or not arguments[1].is_string:
        refuse(
            node, "unnest takes string_split(text, 'separator') or regexp_split_to_array(text, 'pattern')."
        )
    only(split, "this", "expression", "expressions")
    text, separator = (compile_scalar(context, argument) for argument in arguments)
    function = "string_split_regex" if by_pattern else "string_split"
    context.types_of([], [f"{function}('a', {separator.sql})"], node)
    if context.workload:
        context.workload.split(text.facts.growth, arguments[1].name if by_pattern else "")
    sql = f"TRY({function}({text.cast('text')}, {separator.sql}))"
    return Scalar(sql, Facts("text", growth=text.facts.growth))
