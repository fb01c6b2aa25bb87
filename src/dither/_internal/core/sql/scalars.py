"""Compiling one row-wise expression into SQL that cannot raise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from dither._internal.core.sql import domains, failures, functions, guards, stable_functions, zones
from dither._internal.core.sql.context import EITHER, Context, Facts, Known, Relation, Root
from dither._internal.core.sql.intervals import Interval, enclose
from dither._internal.core.sql.links import Term
from dither._internal.core.sql.syntax import MAX_LENGTH, Node, RefusalError, bare, refuse
from dither._internal.core.sql.workload import LONGEST_COPIED
from dither._internal.files import SQL_TYPES, column_type
from dither._internal.files.read.cells import normalised
from dither._internal.spec import NUMERIC, ColumnType


@dataclass(frozen=True)
class Scalar:
    sql: str
    facts: Facts
    reads: frozenset[str] = field(default=frozenset(), compare=False)  # the columns in it

    @property
    def term(self) -> Term:
        return Term(self.sql, self.reads)

    def cast(self, kind: ColumnType) -> str:
        return self.sql if kind == self.facts.type else _guarded(self.sql, kind)


def generate(node: Node) -> str:
    try:
        return node.sql("duckdb", comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError:
        refuse(node, "that form of the function is not supported. docs/sql.md lists what is.")


def _guarded(sql: str, kind: ColumnType) -> str:
    """A failure gives NULL. The cast keeps to six types, so that no later step casts implicitly."""
    return normalised(f"TRY(TRY_CAST(({sql}) AS {SQL_TYPES[kind]}))", kind)


def _total(node: Node, kind: ColumnType) -> str:
    """SQL that has a value for every row, and the same one whatever other rows are evaluated with it."""
    return _guarded(generate(guards.guarded(node)), kind)


def compile_scalar(context: Context, node: Node, *, condition: bool = False, public: bool = False) -> Scalar:
    """`node` must be resolved. A condition is made boolean. On `public` rows, it may use any stable function."""
    node, reads = bare(node), frozenset(column.name for column in node.find_all(exp.Column))
    if isinstance(node, exp.Column) and (not condition or context.facts[node.name].type == "boolean"):
        return Scalar(node.name, context.facts[node.name], reads)
    try:
        (node, found), is_listed = _checked(context, node), True
    except RefusalError:
        if not (public and stable_functions.has_only_those(context.connection, node)):
            raise
        node = stable_functions.with_short_repeats(node)
        (found,), is_listed = context.types_of([node], [generate(node)], node), False
    kind = "integer" if found == '"NULL"' else column_type(found)
    if kind is None:
        refuse(node, f"its type, {found}, is not supported. For a length of time, use date_diff.")
    if condition and kind not in ("boolean", *NUMERIC):
        refuse(node, "a condition must be true or false. Compare it with something.")
    kind = "boolean" if condition else kind
    growth = functions.growth(node, lambda column: context.facts[column].growth)
    if growth > functions.MAX_GROWTH:
        refuse(
            node, f"it could make a cell over {functions.MAX_GROWTH} times as long, and so exhaust memory."
        )
    facts = Facts(
        kind,
        bounds=_bounds(context, node, kind),
        known=_known(context, node, kind, condition) if is_listed else None,
        growth=max(growth, 1) if kind == "text" else 1,
        null=isinstance(node, exp.Null),
        figures=context.figures(reads),
        span=_span(context, node) if context.figures(reads) and kind in NUMERIC else (-math.inf, math.inf),
        ids=_ids(context, node) if not condition else frozenset(),
        optional=all(context.facts[column].optional for column in reads)
        and not isinstance(node, exp.Coalesce),
    )
    if not is_listed:
        context.unchecked[_total(node, kind)] = node
        return Scalar(_total(node, kind), facts, reads)
    sql = _total(_accounted(context, node), kind)
    return Scalar(sql, replace(facts, known=facts.known or context.listed.get(sql)), reads)


def _ids(context: Context, node: Node) -> frozenset[str]:
    """Ids made from others. They only decide what is accepted: the generated SQL always matches on the owner."""
    if isinstance(node, exp.Column):
        return context.facts[node.name].ids
    if isinstance(node, exp.Coalesce) and node.expressions:
        if (first := _ids(context, node.this)) and _is_given(context, node.this):
            return first
        either = frozenset.intersection(first, *(_ids(context, part) for part in node.expressions))
        return either and either | {EITHER}  # as after a full join
    if isinstance(node, exp.Paren | exp.MD5) or (
        isinstance(node, exp.Cast) and node.to.is_type("text", "varchar")
    ):
        return _ids(context, node.this)
    if isinstance(node, exp.DPipe | exp.Concat | exp.ConcatWs):  # such as a session's id
        parts = list(node.flatten()) if isinstance(node, exp.DPipe) else node.expressions
        is_given = any(_ids(context, part) and _is_given(context, part) for part in parts)
        if is_given and any(part.is_string and part.name for part in parts):
            return frozenset({"joined text"})
    return frozenset()


def _is_given(context: Context, node: Node) -> bool:
    return not any(context.facts[column.name].optional for column in node.find_all(exp.Column))


def copied(context: Context, rows: Relation, value: Scalar) -> Scalar:
    """For a value that may be copied onto every row of a unit. Under a workload, a text is first cut short."""
    if not (context.workload and rows.private and value.facts.type == "text"):
        return value
    facts = replace(value.facts, growth=4 * LONGEST_COPIED / functions.TEXT_BYTES)
    return replace(value, sql=f"left({value.sql}, {LONGEST_COPIED})", facts=facts)


def _checked(context: Context, written: Node) -> tuple[Node, str]:
    """The expression in a form that the allow-list admits, and DuckDB's name for its type."""

    def types_of(parts: Sequence[Node]) -> list[str]:
        return context.types_of([written], list(map(generate, parts)), written)

    node = functions.respelled(written)
    dates = functions.check(node)
    found, *argument_types = types_of([node, *dates])
    for date, argument_type in zip(dates, argument_types, strict=True):
        functions.check_moment(date, argument_type)
    return zones.on_local_clocks(node, context.spec.unit.timezone or "UTC", types_of), found


def _accounted(context: Context, node: Node) -> Node:
    """Add the expression to the workload, if there is one, and give it in the form that was costed."""
    if not context.workload:
        return node
    node = node.copy()
    values = [part for part in node.walk() if _is_value(part)]  # running each refuses any constant that fails
    for part, found in zip(values, context.types_of([node], list(map(generate, values)), node), strict=True):
        part.meta["type"] = found

    def length(part: Node) -> float:
        is_text = part.is_string or failures.type_of(part) == "VARCHAR"
        return (
            functions.TEXT_BYTES * functions.growth(part, lambda name: context.facts[name].growth)
            if is_text
            else 0
        )

    node = failures.without_overflows(node)
    guarded = guards.guarded(node)
    context.workload.evaluate(guarded, f"CAST(({generate(guarded)})", length)
    return node


def _is_value(part: Node) -> bool:
    """Whether this part of an expression is one that could be selected by itself."""
    is_syntax = isinstance(part, exp.Identifier | exp.Var) or part.find_ancestor(exp.DataType)
    return not (is_syntax or isinstance(part, exp.DataType) or part.arg_key == "ifs")


def _span(context: Context, node: Node) -> tuple[float, float]:
    low, high = enclose(
        node, lambda part: context.facts[part.name].span if isinstance(part, exp.Column) else None
    )
    return float(low), float(high)


def _bounds(context: Context, node: Node, kind: ColumnType) -> tuple[float, float] | None:
    def declared(part: Node) -> Interval | None:
        return context.facts[part.name].bounds if isinstance(part, exp.Column) else None

    if kind not in NUMERIC:
        return (0.0, 1.0) if kind == "boolean" else None
    low, high = map(float, enclose(node, declared))
    return (low, high) if low <= high and math.isfinite(low) and max(-low, high) <= 1e50 else None


def _known(context: Context, node: Node, kind: ColumnType, condition: bool) -> Known | None:
    if not condition and (values := domains.branch_values(node)):
        column = context.column(Facts(kind))
        rows = (f"SELECT {_total(value, kind)} AS {column}, false AS phantom" for value in values)
        return Known(Root(" UNION ALL ".join(dict.fromkeys(rows))), column)
    return known_by_columns(context, node, kind, condition)


def known_by_columns(context: Context, node: Node, kind: ColumnType, condition: bool = False) -> Known | None:
    if found := domains.over_root(context, node, condition=condition):
        root, forms = found
        sql = " OR ".join(_total(form, kind) for form in forms)
        if len(sql) < MAX_LENGTH:
            return Known(root, sql)
    return None
