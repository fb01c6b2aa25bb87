"""For a statement that was refused, the nearest one that runs. It is only shown, and never run in its place."""

from collections.abc import Callable, Iterator
from datetime import date

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dither._internal.core.ownership import Catalog
from dither._internal.core.sql.syntax import Node, RefusalError, parse, written
from dither._internal.errors import InputError
from dither._internal.files import Connection
from dither._internal.kinds.query.statement import compile_statement
from dither._internal.spec import ProjectSpec

_MAX_TRIALS = 12
_MAX_LENGTH = 5_000  # of a statement that is worth printing again


def suggestion(catalog: Catalog, connection: Connection, tree: Node, error: InputError) -> str:
    """What to add to the error's message, if anything. One change may lead to the next refusal, which is tried too."""
    if not isinstance(error, RefusalError) or len(written(tree)) > _MAX_LENGTH:
        return ""
    waiting = list(_rewrites(catalog.spec, tree, error))
    for _ in range(_MAX_TRIALS):
        if not waiting:
            break
        trial = waiting.pop(0)
        try:
            ((_, trial),) = parse(written(trial))
            compile_statement(catalog, connection, "", trial)
        except RefusalError as next_error:
            waiting = [*_rewrites(catalog.spec, trial, next_error), *waiting]
        except (InputError, SqlglotError, RecursionError):
            continue
        else:
            return f"\nThis is not the same question, but it runs:\n    {written(trial)}"
    return ""


def _rewrites(spec: ProjectSpec, tree: Node, error: RefusalError) -> Iterator[Node]:
    node, units = error.node, sorted({table.unit for table in spec.tables.values() if table.unit})

    def changed(change: Callable[[Node], Node | None]) -> Iterator[Node]:
        """With each part changed that is written like the one refused."""
        copy = tree.copy()
        parts = [
            part for part in copy.find_all(type(node)) if written(part) == written(node) and part is not copy
        ]
        for part in parts:
            part.replace(change(part.copy()))
        if parts:
            yield copy

    if isinstance(node, exp.Min | exp.Max):
        fraction = exp.Literal.number(0.01 if isinstance(node, exp.Min) else 0.99)
        yield from _one_at_a_time(
            tree, node, lambda part: exp.PercentileDisc(this=part.this, expression=fraction.copy())
        )
    elif isinstance(node, exp.LogicalOr | exp.LogicalAnd):
        yield from _one_at_a_time(tree, node, lambda part: exp.Avg(this=exp.cast(part.this, "int")))
    elif isinstance(node, exp.First | exp.Last | exp.IgnoreNulls | exp.ArgMin | exp.ArgMax | exp.GroupConcat):
        yield from _one_at_a_time(tree, node, lambda part: exp.Mode(this=part.find(exp.Column) or part.this))
    elif isinstance(node, exp.CurrentDate | exp.CurrentTimestamp):
        yield from changed(lambda _: exp.cast(exp.Literal.string(date.today().isoformat()), "date"))
    elif isinstance(node, exp.Limit | exp.Offset | exp.Fetch | exp.TableSample) and node.parent is not tree:
        yield from changed(lambda _: None)
    elif isinstance(node, exp.Window) and "PARTITION BY." not in str(error):
        yield from changed(_in_bands)
    elif isinstance(node, exp.Window):
        for unit in units:
            yield from changed(lambda part: _within(part, unit))  # noqa: B023
    elif isinstance(node, exp.Join):
        for unit in units:
            yield from _joined_within(tree, node, unit)
    if (
        "outermost SELECT" in str(error)
        or "each group would belong" in str(error)
        or isinstance(node, exp.Limit)
    ):
        yield from _summaries(tree, units)


def _one_at_a_time(tree: Node, node: Node, change: Callable[[Node], Node]) -> Iterator[Node]:
    """The same aggregate may also stand where it is exact, within one unit. Those without GROUP BY are tried first."""

    def alike(copy: Node) -> list[Node]:
        found = [part for part in copy.find_all(type(node)) if written(part) == written(node)]
        return sorted(
            found, key=lambda part: bool(part.parent_select and part.parent_select.args.get("group"))
        )

    for place in range(len(alike(tree))):
        part = alike(copy := tree.copy())[place]
        part.replace(change(part.copy()))
        yield copy


def _in_bands(window: Node) -> Node:
    if isinstance(window.this, exp.RowNumber | exp.Rank | exp.DenseRank):
        window.set("this", exp.Ntile(this=exp.Literal.number(10)))
    return window


def _within(window: Node, unit: str) -> Node:
    window.set("partition_by", [exp.column(unit), *(window.args.get("partition_by") or ())])
    return window


def _joined_within(tree: Node, refused: exp.Join, unit: str) -> Iterator[Node]:
    copy = tree.copy()
    for clause in copy.find_all(exp.Join):
        select = clause.parent_select
        if select and written(clause.this) == written(refused.this) and (on := clause.args.get("on")):
            left, right = (
                exp.column(unit, item.alias_or_name) for item in (select.args["from_"].this, clause.this)
            )
            if left.eq(right) not in list(on.walk()):
                clause.set("on", exp.and_(left.eq(right), on))
                yield copy
                return


def _summaries(tree: Node, units: list[str]) -> Iterator[Node]:
    """For a query whose rows are each about one unit: how many there are, and the means of their aggregates."""
    if not isinstance(tree, exp.Select):
        return
    inner = tree.copy()
    for clause in ("order", "limit", "offset"):
        inner.set(clause, None)
    means = []
    for i, item in enumerate(inner.expressions):
        if item.find(exp.Count, exp.Sum, exp.Avg):
            name = item.alias or f"figure{i + 1}"
            item.replace(exp.alias_(item.unalias().copy(), name))
            means.append(exp.alias_(exp.Avg(this=exp.column(name)), f"mean_{name}"))
    yield exp.select(exp.alias_(exp.Count(this=exp.Star()), "count"), *means).from_(inner.subquery())
