"""Which values a column or expression is publicly known to take, so that its groups need no selection."""

from collections.abc import Sequence
from datetime import datetime, time

from sqlglot import exp

from dither._internal.core.sql import functions
from dither._internal.core.sql.context import Context, Known, Root
from dither._internal.core.sql.spellings import name_of
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.files import SQL_TYPES, literal
from dither._internal.spec import ColumnSpec, ColumnType

_MAX_DAYS = 40_000


def _root(column: str, values: str, hourly: bool = False, partial: bool = True) -> Known:
    """`values` is a list in SQL."""
    sql = f"SELECT unnest({values}) AS {column}, false AS phantom UNION ALL SELECT NULL, true"
    return Known(Root(sql, partial), column, exhaustive=not hourly)


def listed(column: str, values: Sequence[str], kind: ColumnType, partial: bool = False) -> Known:
    return _root(column, f"TRY_CAST([{', '.join(values)}] AS {SQL_TYPES[kind]}[])", partial=partial)


def declared(column: str, spec: ColumnSpec) -> Known | None:
    """A boolean's values are not taken as declared, since that would hide the group where it is missing."""
    if spec.values:
        return listed(column, [literal(value) for value in spec.values], spec.type, partial=True)
    if not spec.bounds:
        return None
    low, high = spec.bounds
    if spec.spanned:
        return _root(column, f"generate_series({low}, {high})")
    if spec.type == "date" and (high - low).days < _MAX_DAYS:
        return _root(column, f"generate_series(DATE '{low}', DATE '{high}', INTERVAL 1 DAY)::DATE[]")
    if spec.type == "timestamp" and (high - low).days < _MAX_DAYS:
        if high.time() == time():  # written as a date, which means that whole day
            high = datetime.combine(high, time.max)
        first = low.replace(minute=0, second=0, microsecond=0)
        return _root(
            column, f"generate_series(TIMESTAMP '{first}', TIMESTAMP '{high}', INTERVAL 1 HOUR)", hourly=True
        )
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


def over_root(context: Context, node: Node, *, condition: bool = False) -> tuple[Root, list[Node]] | None:
    """The expression rewritten over one root, if that lists every value it can take.

    A condition can come in two forms, and some row may meet it if either does.
    """
    columns = list(node.find_all(exp.Column))
    known = {column.name: context.facts[column.name].known for column in columns}
    sources = {name: source for name, source in known.items() if source}
    roots = {source.root for source in sources.values()}
    if len(roots) != 1 or len(sources) < len(known):
        return None

    def rewritten(offset: str) -> Node:
        return node.transform(
            lambda n: exp.var(f"({sources[n.name].sql}{offset})") if isinstance(n, exp.Column) else n
        )

    if all(sources[column.name].exhaustive or is_by_the_hour(column) for column in columns):
        return roots.pop(), [rewritten("")]
    # A timestamp compared with a constant: if any moment of an hour passes, its first or its last does.
    if (
        condition
        and isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE)
        and [c.parent for c in columns] == [node]
    ):
        return roots.pop(), [rewritten(""), rewritten(" + INTERVAL 3599999999 MICROSECOND")]
    return None


def is_by_the_hour(column: exp.Column) -> bool:
    """Whether this use of a timestamp gives one result for a whole hour."""
    parent = column.parent
    if isinstance(parent, exp.Cast):
        return parent.to.is_type("date")
    if isinstance(parent, exp.Extract | exp.TimestampTrunc | exp.DateTrunc):
        return functions.unit_of(parent) in functions.COARSE_UNITS
    if parent is not None and name_of(parent) == "time_bucket":
        width, _, *origin = parent.expressions
        return not origin and functions.unit_of(width) in functions.COARSE_UNITS
    if isinstance(parent, exp.TimeToStr):
        codes = parent.text("format").replace("%-", "%").split("%")[1:]
        return all(code[:1] in tuple("YymbBdaAjHwuGVUW") for code in codes)
    return isinstance(parent, exp.Date) or type(parent) in functions.DATE_PARTS
