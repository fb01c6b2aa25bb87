"""`unnest`, which turns a list into several rows with the same owner."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

from sqlglot import exp

from dither._internal.core.sql.context import Context, Facts, Relation
from dither._internal.core.sql.matching import common_type
from dither._internal.core.sql.scalars import compile_scalar, generate
from dither._internal.core.sql.syntax import Node, bare, only, refuse
from dither._internal.core.sql.tables import with_columns
from dither._internal.spec import TEMPORAL, ColumnType

_LONGEST_SERIES = {True: 4_000, False: 1_000_000}  # for one row, by whether it is private


@dataclass(frozen=True)
class Elements:
    sql: str  # for the list
    facts: Facts  # of each element
    length: str | None = None  # SQL for at least its length, if that can be had without building it


def unnested(context: Context, rows: Relation, lists: Mapping[str, Elements]) -> Relation:
    """With a new column for the elements of each list. Several lists are opened side by side."""
    workload, texts = context.workload if rows.private else None, context.texts(rows.columns)
    # A unit is left out before its series are built, as they could be far larger than its rows.
    if workload and (lengths := [each.length for each in lists.values() if each.length]):
        rows = replace(rows, sql=workload.unnest(rows.sql, lengths, texts))
        workload.carry(2 * len(lengths))
    rows = with_columns(rows, {column: each.sql for column, each in lists.items()})
    sql = rows.sql
    if workload and (lengths := [f"len({column})" for column, each in lists.items() if not each.length]):
        sql = workload.unnest(sql, lengths, texts)
    opened = ", ".join(f"unnest({name}) AS {name}" for name in lists)
    sql = f"SELECT * REPLACE ({opened}) FROM ({sql})"
    return replace(rows, sql=sql, single=False, whole=None, unique=None, from_=None)


def compile_list(context: Context, rows: Relation, node: Node) -> Elements:
    """SQL for the list, with the facts of its elements."""
    node = bare(node)
    if (
        isinstance(node, exp.Cast)
        and isinstance(node.this, exp.GenerateSeries)
        and node.to.sql("duckdb") == "DATE[]"
    ):
        days = _series(context, rows, node.this)
        return replace(days, sql=f"TRY_CAST({days.sql} AS DATE[])", facts=Facts("date"))
    if isinstance(node, exp.GenerateSeries):
        return _series(context, rows, node)
    if isinstance(node, exp.Array) and node.expressions:
        items = [compile_scalar(context, item, public=not rows.private) for item in node.expressions]
        kind = reduce(lambda a, b: Facts(common_type(a, b)), (item.facts for item in items)).type
        facts = Facts(
            kind,
            growth=max(item.facts.growth for item in items),
            figures=frozenset().union(*(item.facts.figures for item in items)),
            span=(min(item.facts.span[0] for item in items), max(item.facts.span[1] for item in items)),
            plain=all(item.facts.plain for item in items),
        )
        return Elements(f"[{', '.join(item.cast(kind) for item in items)}]", facts)
    return _pieces(context, node)


def _pieces(context: Context, split: Node) -> Elements:
    by_pattern = isinstance(split, exp.RegexpSplit) or split.name.lower() == "regexp_split_to_array"
    arguments = split.expressions if isinstance(split, exp.Anonymous) else [split.this, split.expression]
    if not (by_pattern or isinstance(split, exp.Split)) or len(arguments) != 2 or not arguments[1].is_string:
        refuse(
            split,
            "unnest takes [a, b], generate_series(first, last, step), string_split(text, 'separator') or "
            "regexp_split_to_array(text, 'pattern').",
        )
    only(split, "this", "expression", "expressions")
    text, separator = (compile_scalar(context, argument) for argument in arguments)
    function = "string_split_regex" if by_pattern else "string_split"
    context.types_of([], [f"{function}('a', {separator.sql})"], split)
    if context.workload:
        context.workload.split(text.facts.growth, arguments[1].name if by_pattern else "")
    sql = f"TRY({function}({text.cast('text')}, {separator.sql}))"
    return Elements(sql, Facts("text", growth=text.facts.growth))


def _series(context: Context, rows: Relation, node: exp.GenerateSeries) -> Elements:
    """A series that would be too long is empty, or is refused if it is constant."""
    start, end = (
        compile_scalar(context, node.args[part], public=not rows.private) for part in ("start", "end")
    )
    step = bare(node.args.get("step") or exp.Literal.number(1))
    if step.find(exp.Column) or not (step.is_int or isinstance(step, exp.Interval)):
        refuse(node, "its step must be a constant whole number or INTERVAL.")
    kind: ColumnType = "integer" if step.is_int else "timestamp"
    if step.is_int and {start.facts.type, end.facts.type} & set(TEMPORAL):
        refuse(node, "a series of dates needs a step, such as INTERVAL 1 DAY.")
    first, last, stride = start.cast(kind), end.cast(kind), generate(step)
    if step.is_int:
        size, steps = float(step.to_py()), f"(CAST({last} AS DOUBLE) - CAST({first} AS DOUBLE))"
    else:
        compile_scalar(
            context, exp.cast(exp.Literal.string("2000-01-01"), "timestamp") + step
        )  # checks its unit
        (size,) = context.connection.execute(f"SELECT epoch({stride})").fetchall()[0]
        steps = f"(epoch({last}) - epoch({first}))"
    if not 0 < abs(size or 0) < 1e12:
        refuse(node, "its step must be above 0 and of an ordinary size.")
    longest = _LONGEST_SERIES[rows.private]
    fits = f"{steps} / {size} <= {longest}"
    if not node.find(exp.Column) and not context.connection.execute(f"SELECT {fits}").fetchall()[0][0]:
        refuse(node, f"it must have both ends, and at most {longest:,} steps.")
    if rows.private and any(sql in rows.sql for sql in context.series):
        refuse(node, "private rows that come from one series cannot be multiplied by another.")
    function = "range" if node.args.get("is_end_exclusive") else "generate_series"
    # The end is made NULL first, so that the long list is not built whatever the engine evaluates.
    sql = f"TRY({function}({first}, CASE WHEN {fits} THEN {last} END, {stride}))"
    if rows.private:
        context.series.append(sql)
    return Elements(sql, Facts(kind), f"CASE WHEN {fits} THEN {steps} / {size} + 2 END")
