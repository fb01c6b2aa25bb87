"""Compiling a comparison's expressions into one figure for each unit and group.

Privacy. The rows come from `core.sql`, which gives each one owner, and are then aggregated by owner and group. What is
added here is row-wise and cannot raise. Aggregates across units are refused.
"""

import math
from dataclasses import dataclass, replace
from typing import NoReturn

import duckdb
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dither._internal.core.bounding import LARGEST, Ask, clamped
from dither._internal.core.ownership import Catalog, Reads
from dither._internal.core.sql import selects
from dither._internal.core.sql.calls import calls_in, read_call
from dither._internal.core.sql.context import Context, Facts, Relation
from dither._internal.core.sql.names import column_node, resolve
from dither._internal.core.sql.per_unit import aggregated
from dither._internal.core.sql.reads import columns_reached
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import Node, bare, is_call, refuse, written
from dither._internal.errors import EngineError, InputError
from dither._internal.files import SQL_TYPES, Table, literal, notepad
from dither._internal.kinds.compare.expressions import Expressions, Statistic
from dither._internal.kinds.compare.listing import Listing, listing_of
from dither._internal.spec import NUMERIC, ProjectSpec

_NO_BOUND = 1e12  # an end this far out only follows from the largest value that can be summed


@dataclass(frozen=True)
class Span:
    """What is publicly known of a figure's values."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    is_capped: bool = False  # `high` is the user's cap

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def is_binary(self) -> bool:
        return self.whole and self.high - self.low == 1


@dataclass(frozen=True)
class Figure:
    ask: Ask
    span: Span
    title: str  # as it follows "each customer's"
    can_be_null: bool = False
    origin: str | None = None  # the column, if the figure lies among that column's values


@dataclass(frozen=True)
class Figures:
    rows: str  # one for each unit and group
    key: str
    key_facts: Facts
    listing: Listing | None  # None if the groups must be found in the data
    one_group: bool  # no unit is in two groups
    value: Figure
    per: Figure | None  # the denominator of a ratio
    reads: Reads

    @property
    def asks(self) -> list[Ask]:
        return [self.value.ask, self.per.ask] if self.per else [self.value.ask]


def compile_figures(catalog: Catalog, asked: Expressions, cap: float | None) -> Figures:
    with notepad() as connection:
        try:
            return _compiled(catalog, Context(catalog.spec, connection, release=_across_units), asked, cap)
        except (RecursionError, SqlglotError):
            raise InputError(
                "An expression is nested too deeply, or a function has the wrong arguments. See docs/sql.md."
            ) from None
        except duckdb.Error as error:
            raise EngineError("The comparison cannot be run", str(error).splitlines()[0]) from None


def _across_units(node: Node, *_: object) -> NoReturn:
    refuse(node, "it aggregates across units. Release that figure with `dither query`, and write it in here.")


def _compiled(catalog: Catalog, context: Context, asked: Expressions, cap: float | None) -> Figures:
    rows, key = _with_groups(context, asked)
    reads, facts = _reads(context, asked), context.facts[key]
    listing = listing_of(catalog, reads, asked.by, facts, rows.conditions)
    if listing and listing.is_partial:
        rows = _unlisted_as_null(rows, key, listing.keys)

    terms = _terms(context, rows, asked)
    calls = list(dict.fromkeys(call for term, _ in terms for call in calls_in(term)))
    units, (_, *columns) = aggregated(context, rows, [column_node(key, "group")], list(map(read_call, calls)))
    for call, column in zip(calls, columns, strict=True):
        own = context.facts[column]
        context.facts[column] = replace(own, bounds=own.bounds or _total_bounds(context, rows, call))
    results = dict(zip(calls, columns, strict=True))
    scalars = [_over_results(context, term, results) for term, _ in terms]

    spans = [_span(scalar.facts) for scalar in scalars]
    if cap is not None:
        spans = [_capped(spans[0], cap)]
    values = [_within(scalar, span) for scalar, span in zip(scalars, spans, strict=True)]
    titles = [title for _, title in terms]
    if (
        asked.statistic == "ratio"
    ):  # as in SUM(a) / SUM(b), a unit that lacks one of them still adds the other
        under = Ask(f"coalesce({values[1]}, 0)", "each")
        value = Figure(
            Ask(f"coalesce({values[0]}, 0)", "pairs", partner=under), _with_zero(spans[0]), titles[0]
        )
        per = Figure(under, _with_zero(spans[1]), titles[1])
    else:
        can_be_null, origin = not isinstance(terms[0][0], exp.Count), _origin(context, rows, terms[0][0])
        value, per = Figure(Ask(values[0], "each"), spans[0], titles[0], can_be_null, origin), None
    present = f"FROM ({units.sql}) WHERE coalesce({', '.join(values)}) NOTNULL"
    context.rehearse(f"SELECT {', '.join(values)} {present}")
    one_group = rows.single or _reads_only_the_id(context.spec, asked)
    return Figures(present, key, facts, listing, one_group, value, per, reads)


def _with_groups(context: Context, asked: Expressions) -> tuple[Relation, str]:
    """The table's rows that pass the filter, and the column that holds their group."""
    unit = context.spec.unit.name
    for node in filter(None, (asked.by, asked.where)):
        if calls := calls_in(node):
            refuse(
                calls[0],
                f"--by and --where are about one row. For a figure of the whole {unit}, use a window, as in "
                "min(day) OVER (PARTITION BY the unit's column).",
            )
    select = exp.Select(expressions=[exp.Star(), exp.alias_(asked.by, "group\n", quoted=True)])
    select = select.from_(exp.table_(asked.table, quoted=True)).where(asked.where and asked.where.copy())
    rows = selects.scope_of(context).rows(select)
    key = rows.bindings[-1].column
    if rows.bindings[-1].elements:
        refuse(asked.by, "a group is one value. Join several into a text, as in region || ' ' || plan.")
    if context.facts[key].ids:
        refuse(
            asked.by,
            f"each group would be one {unit}. For random halves, use hash({written(asked.by)}) % 2.",
        )
    if not asked.by.find(exp.Column):
        refuse(
            asked.by, "it is the same on every row, so there is one group. Name a column, with no 'quotes'."
        )
    return replace(rows, bindings=rows.bindings[:-1]), key


def _unlisted_as_null(rows: Relation, key: str, listed: Table) -> Relation:
    """Values that the declaration lacks form one group with the missing ones, as in a query."""
    values = ", ".join(literal(value) for (value,) in listed.rows() if value is not None)
    is_listed = f"list_contains(CAST([{values}] AS {SQL_TYPES[listed.types[0]]}[]), {key})"
    kept = f"SELECT * REPLACE (CASE WHEN {is_listed} THEN {key} END AS {key}) FROM ({rows.sql})"
    return replace(rows, sql=kept)


def _terms(context: Context, rows: Relation, asked: Expressions) -> list[tuple[Node, str]]:
    """A unit's figure as an expression of aggregates, with its title. A ratio has two."""

    def term(node: Node | None, statistic: Statistic) -> tuple[Node, str]:
        if node is None:
            return exp.Count(this=exp.Star()), "number of rows"
        value, text = resolve(node, rows.bindings), written(node)
        if calls_in(value):
            if statistic != "sum":
                refuse(node, f"it is already a figure for each unit. Leave out --statistic {statistic}.")
            return value, text
        if value.find(exp.Window):
            refuse(node, "a window cannot stand there. Use an aggregate, such as max(amount).")
        kind = compile_scalar(context, value).facts.type
        if kind not in (*NUMERIC, "boolean"):
            refuse(
                node, f"it is {kind}, and a figure needs a number or a condition, such as status = 'paid'."
            )
        if statistic == "rate":
            return exp.LogicalOr(this=value), f"having any row with {text}"
        if statistic == "mean":
            return exp.Avg(this=value), text if rows.single else f"mean of {text}"
        return exp.Sum(this=value), text if rows.single else f"sum of {text}"

    if asked.statistic != "ratio":
        return [term(asked.value, asked.statistic)]
    if asked.per or not asked.value or calls_in(asked.value):
        return [term(asked.value, "sum"), term(asked.per, "sum")]
    counted = exp.Count(this=exp.paren(resolve(asked.value, rows.bindings)))
    return [term(asked.value, "sum"), (counted, "number of rows")]


def _total_bounds(context: Context, rows: Relation, node: Node) -> tuple[float, float] | None:
    """A sum of one row has that row's bounds, and any sum or count keeps the sign of its terms."""
    call = read_call(node)
    if call.function in ("count", "distinct"):
        return 0, 1 if rows.single else LARGEST
    if call.function != "sum" or call.argument is None:
        return None
    low, high = compile_scalar(context, call.argument).facts.bounds or (-LARGEST, LARGEST)
    if rows.single:
        return low, high
    return low if low >= 0 else -LARGEST, high if high <= 0 else LARGEST


def _over_results(context: Context, term: Node, results: dict[Node, str]) -> Scalar:
    for part in term.walk(prune=is_call):
        if isinstance(part, exp.Column):
            refuse(part, "beside an aggregate, every column must be inside one.")
    node = term.transform(lambda part: column_node(results[part], written(part)) if is_call(part) else part)
    scalar = compile_scalar(context, node)
    if scalar.facts.type not in (*NUMERIC, "boolean"):
        refuse(term, f"it is {scalar.facts.type}, and a figure needs a number or a condition.")
    return scalar


def _span(facts: Facts) -> Span:
    low, high = facts.bounds or (-math.inf, math.inf)
    return Span(
        low if abs(low) < _NO_BOUND else -math.inf,
        high if abs(high) < _NO_BOUND else math.inf,
        facts.type != "number",
    )


def _capped(span: Span, cap: float) -> Span:
    if cap <= span.low:
        raise InputError(f"With --cap {cap:g}, every unit would have the same figure. Give a larger cap.")
    return span if cap >= span.high else Span(span.low, cap, span.whole and cap % 1 == 0, is_capped=True)


def _with_zero(span: Span) -> Span:
    return replace(span, low=min(span.low, 0), high=max(span.high, 0))


def _within(figure: Scalar, span: Span) -> str:
    return clamped(figure.cast("number"), float(max(span.low, -LARGEST)), float(min(span.high, LARGEST)))


def _origin(context: Context, rows: Relation, term: Node) -> str | None:
    if not (isinstance(term, exp.Avg) or (isinstance(term, exp.Sum) and rows.single)):
        return None
    value = bare(term.this)
    origin = context.facts[value.name].origin if isinstance(value, exp.Column) else None
    return origin[1] if origin else None


def _reads_only_the_id(spec: ProjectSpec, asked: Expressions) -> bool:
    unit = (spec.tables[asked.table].unit or "").casefold()
    names = {column.name.casefold() for column in asked.by.find_all(exp.Column)}
    return names == {unit} and not asked.by.find(exp.Window, exp.Query, exp.Explode)


def _reads(context: Context, asked: Expressions) -> Reads:
    return columns_reached(context.spec, context.tables, list(filter(None, asked.nodes)))
