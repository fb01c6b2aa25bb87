"""Which values a column or expression is publicly known to take, so that its groups need no selection."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

from sqlglot import exp

from dither.files import SQL_TYPES, literal
from dither.relational.sql import functions
from dither.relational.sql.context import Context, Known, Root
from dither.relational.sql.syntax import Node, bare
from dither.spec import ColumnSpec, ColumnType

_MAX_INTEGERS = 1000  # a wider declared range is a limit on size, not a list of groups
_MAX_DAYS = 40_000


def _root(column: str, values: str, hourly: bool = False) -> Known:
    """`values` is a list in SQL."""
    sql = f"SELECT unnest({values}) AS {column}, false AS phantom UNION ALL SELECT NULL, true"
    return Known(Root(sql), column, exhaustive=not hourly)


def listed(column: str, values: Sequence[str], kind: ColumnType) -> Known:
    return _root(column, f"[{', '.join(f'TRY_CAST({value} AS {SQL_TYPES[kind]})' for value in values)}]")


def declared(column: str, spec: ColumnSpec) -> Known | None:
    if spec.values:
        return listed(column, [literal(value) for value in spec.values], spec.type)
    if not spec.bounds:
        return None
    low, high = spec.bounds
    if spec.type == "integer" and high - low < _MAX_INTEGERS:
        return _root(column, f"generate_series({low}, {high})")
    if spec.type == "date" and (high - low).days < _MAX_DAYS:
        return _root(column, f"generate_series(DATE '{low}', DATE '{high}', INTERVAL 1 DAY)::DATE[]")
    if spec.type == "timestamp" and (high - low).days < _MAX_DAYS:
        if high.time() == time():  # written as a date, which means that whole day
            high = datetime.combine(high, time.max)
        first = low.replace(minute=0, second=0, microsecond=0)
        ends = (
            f"generate_series(TIMESTAMP '{start}', TIMESTAMP '{high}', INTERVAL 1 HOUR)"
            for start in (first, first + timedelta(hours=1, microseconds=-1))
        )
        return _root(column, " || ".join(ends), hourly=True)
    return None


def branch_values(node: Node) -> list[Node] | None:
    """The results of a CASE whose every branch is a constant."""
    node = bare(node)
    if isinstance(node, exp.Literal | exp.Boolean | exp.Null) or node.is_number:
        return [node]
    if isinstance(node, exp.Case):
        branches = [*(test.args["true"] for test in node.args["ifs"]), node.args.get("default")]
    elif isinstance(node, exp.If):
        branches = [node.args["true"], node.args.get("false")]
    else:
        return None
    results = [branch_values(branch or exp.Null()) for branch in branches]
    return None if None in results else [value for result in results for value in result or ()]


def over_root(context: Context, node: Node, *, condition: bool = False) -> tuple[Root, Node] | None:
    """The expression rewritten over one root, if that lists every value it can take."""
    columns = list(node.find_all(exp.Column))
    known = {column.name: context.facts[column.name].known for column in columns}
    sources = {name: source for name, source in known.items() if source}
    roots = {source.root for source in sources.values()}
    if len(roots) != 1 or len(sources) < len(known):
        return None
    if not all(sources[column.name].exhaustive or _by_the_hour(column, condition) for column in columns):
        return None
    rewritten = node.transform(
        lambda n: exp.var(f"({sources[n.name].sql})") if isinstance(n, exp.Column) else n
    )
    return roots.pop(), rewritten


def _by_the_hour(column: exp.Column, condition: bool) -> bool:
    """Whether this use of a timestamp is settled by looking at the two ends of each hour."""
    parent = column.parent
    if isinstance(parent, exp.Cast):
        return parent.to.is_type("date")
    if isinstance(parent, exp.Extract | exp.TimestampTrunc | exp.DateTrunc):
        return functions.unit_of(parent) in functions.COARSE_UNITS
    if isinstance(parent, exp.TimeToStr):
        codes = parent.text("format").replace("%-", "%").split("%")[1:]
        return all(code[:1] in tuple("YymbBdaAjHwuGVUW") for code in codes)
    ordering = isinstance(parent, exp.LT | exp.LTE | exp.GT | exp.GTE | exp.Between)
    return isinstance(parent, exp.Date) or type(parent) in functions.DATE_PARTS or (condition and ordering)
