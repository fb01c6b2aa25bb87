"""For a statement that was refused, the nearest one that runs. It is only shown, and never run in its place."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dither._internal.core.ownership import Catalog
from dither._internal.core.sql.syntax import Node, RefusalError, parse, written
from dither._internal.errors import InputError
from dither._internal.files import Connection
from dither._internal.kinds.query.statement import Terms, compile_statement
from dither._internal.spec import ProjectSpec

_MAX_TRIALS = 12
_MAX_LENGTH = 5_000  # of a statement that is worth printing again
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_ONE_VALUE = (exp.First, exp.Last, exp.IgnoreNulls, exp.ArgMin, exp.ArgMax, exp.GroupConcat)

Change = Callable[[Node], object]
"""Changes a part of a tree where it stands."""


def suggestion(catalog: Catalog, connection: Connection, tree: Node, error: InputError) -> str:
    """What to add to the error's message, if anything. One change may lead to the next refusal, which is tried too."""
    if not isinstance(error, RefusalError) or len(written(tree)) > _MAX_LENGTH:
        return ""
    waiting = [(trial, [what]) for trial, what in _rewrites(catalog.spec, tree, error)]
    for _ in range(_MAX_TRIALS):
        if not waiting:
            break
        trial, changes = waiting.pop(0)
        try:
            ((_, trial),) = parse(written(trial))
            compile_statement(catalog, connection, "", trial, Terms(None, catalog.unit_rows))
        except RefusalError as next_error:
            waiting[:0] = [
                (each, [*changes, what]) for each, what in _rewrites(catalog.spec, trial, next_error)
            ]
        except (InputError, SqlglotError, RecursionError):
            continue
        else:
            return f"\nWith {' and '.join(dict.fromkeys(changes))}, it runs:\n    {written(trial)}"
    return ""


def _rewrites(spec: ProjectSpec, tree: Node, error: RefusalError) -> Iterator[tuple[Node, str]]:
    """The same text may also stand where it is allowed, so each place is tried. Those without GROUP BY come first."""
    node = error.node

    def alike(copy: Node) -> list[Node]:
        def text(part: Node) -> str:
            return written(part.this if isinstance(part, exp.Join) else part)

        found = [part for part in copy.find_all(type(node)) if text(part) == text(node) and part is not copy]
        return sorted(
            found, key=lambda part: bool(part.parent_select and part.parent_select.args.get("group"))
        )

    if isinstance(tree, exp.Select) and _is_about_units(tree, error):
        yield _summary(tree), "a summary in place of its rows"
    for change, what in _changes(spec, node, error):
        for place in range(len(alike(tree))):
            change(alike(copy := tree.copy())[place])
            if copy != tree:
                yield copy, what


def _changes(spec: ProjectSpec, node: Node, error: RefusalError) -> Iterator[tuple[Change, str]]:
    columns, unit = sorted({table.unit for table in spec.tables.values() if table.unit}), spec.unit.name
    if isinstance(node, exp.Min | exp.Max):
        fraction = 0.01 if isinstance(node, exp.Min) else 0.99
        yield partial(_as_quantile, fraction), f"the {fraction:g} quantile for {node.key.upper()}"
    elif isinstance(node, exp.LogicalOr | exp.LogicalAnd):
        yield (
            lambda part: part.replace(exp.Avg(this=exp.cast(part.this, "int"))),
            "the share of rows that pass",
        )
    elif isinstance(node, _ONE_VALUE):
        yield lambda part: part.replace(exp.Mode(this=part.find(exp.Column))), "the commonest value"
    elif isinstance(node, exp.CurrentDate | exp.CurrentTimestamp):
        today = exp.cast(exp.Literal.string(date.today().isoformat()), "date")
        yield lambda part: part.replace(today.copy()), "today's date written out"
    elif isinstance(node, exp.Limit):
        yield _top_percent, f"the top 1% in place of {written(node)}"
    elif (
        isinstance(node, exp.Window) and isinstance(node.this, _RANKS) and not _is_about_own_rows(node, error)
    ):
        yield _in_percentiles, "percentiles from 1 to 100 in place of ranks"
    elif isinstance(node, exp.Window) and _is_about_own_rows(node, error):
        yield from ((partial(_within, column), f"the window kept within each {unit}") for column in columns)
    elif isinstance(node, exp.Join):
        yield from (
            (partial(_joined_within, column), f"the join kept within each {unit}") for column in columns
        )


def _is_about_units(tree: Node, error: RefusalError) -> bool:
    is_outermost_limit = isinstance(error.node, exp.Limit) and error.node == tree.args.get("limit")
    return is_outermost_limit or "outermost SELECT" in str(error) or "each group would belong" in str(error)


def _is_about_own_rows(window: Node, error: RefusalError) -> bool:
    """A rank within some other group is meant to compare units."""
    return "PARTITION BY." in str(error) and not (
        isinstance(window.this, _RANKS) and window.args.get("partition_by")
    )


def _as_quantile(fraction: float, extreme: Node) -> None:
    extreme.replace(exp.PercentileDisc(this=extreme.this, expression=exp.Literal.number(fraction)))


def _top_percent(limit: Node) -> None:
    if (
        isinstance(select := limit.parent, exp.Select)
        and select.parent
        and (order := select.args.get("order"))
    ):
        tile = exp.Window(this=exp.Ntile(this=exp.Literal.number(100)), order=order.pop(), over="OVER")
        for item in tile.args["order"].expressions:
            if item.this.is_int and 1 <= int(item.this.to_py()) <= len(select.expressions):
                item.set("this", select.expressions[int(item.this.to_py()) - 1].unalias().copy())
        select.qualify(tile.eq(1), copy=False)
        limit.pop()


def _in_percentiles(window: Node) -> None:
    """Only if the rank is not set against a count, beside which a percentile would make no sense."""
    name = window.parent.alias if isinstance(window.parent, exp.Alias) else None
    uses = [column.parent for column in window.root().find_all(exp.Column) if column.name == name]
    if not any(
        use and len(list(use.find_all(exp.Column, exp.Query))) > 1
        for use in uses
        if isinstance(use, exp.Binary)
    ):
        window.set("this", exp.Ntile(this=exp.Literal.number(100)))


def _within(unit: str, window: Node) -> None:
    window.set("partition_by", [exp.column(unit), *(window.args.get("partition_by") or ())])


def _joined_within(unit: str, clause: Node) -> None:
    if (select := clause.parent_select) and (on := clause.args.get("on")):
        left, right = (
            exp.column(unit, item.alias_or_name) for item in (select.args["from_"].this, clause.this)
        )
        if left.eq(right) not in list(on.walk()):
            clause.set("on", exp.and_(left.eq(right), on))


def _summary(tree: exp.Select) -> Node:
    """How many rows there are, and the means of their aggregates."""
    inner, means = tree.copy(), []
    for clause in ("order", "limit", "offset"):
        inner.set(clause, None)
    for i, item in enumerate(inner.expressions):
        if item.find(exp.Count, exp.Sum, exp.Avg):
            name = item.alias or f"figure{i + 1}"
            item.replace(exp.alias_(item.unalias().copy(), name))
            means.append(exp.alias_(exp.Avg(this=exp.column(name)), f"mean_{name}"))
    return exp.select(exp.alias_(exp.Count(this=exp.Star()), "count"), *means).from_(inner.subquery())
