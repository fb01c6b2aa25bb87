"""Where a row stands among those of all units, told by noisy quantiles: NTILE, PERCENT_RANK and CUME_DIST."""

from collections.abc import Sequence
from itertools import pairwise

from sqlglot import exp

from dither._internal.core.sql.context import Context, Relation
from dither._internal.core.sql.names import column_node
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, refuse
from dither._internal.spec import NUMERIC, TEMPORAL

_FRACTIONS = (0.01, *(step / 20 for step in range(1, 20)), 0.99)
_MOST_NAMED = 20
_JITTERS = 1009

_number = exp.Literal.number


def rank_fractions(context: Context) -> list[float]:
    """Those at which quantiles are measured. They include any that the statement could compare a rank with."""
    numbers = [float(each.name) for each in context.constants if each.is_number]
    named = [
        round(share, 6)
        for number in numbers
        for share in (number, number / 100)
        if 0 < share < 1 and (number < 1 or number >= 50)
    ]
    return sorted({*_FRACTIONS, *list(dict.fromkeys(named))[:_MOST_NAMED]} - {0, 1})


def tie_breaker(context: Context, window: exp.Window) -> exp.Window | None:
    """For tiles of whole numbers or dates: the rank by the order's second key, if that says something."""
    first, *later = window.args["order"].expressions
    if not (isinstance(window.this, exp.Ntile) and later):
        return None
    own, next_key = (compile_scalar(context, item.this).facts for item in (first, later[0]))
    if own.type not in ("integer", "date") or next_key.ids or next_key.type not in (*NUMERIC, *TEMPORAL):
        return None
    breaker = window.copy()
    breaker.set("this", exp.PercentRank())
    breaker.set("order", exp.Order(expressions=[later[0].copy()]))
    return breaker


def ranked_value(context: Context, rows: Relation, window: exp.Window, tie_rank: Node | None) -> Node:
    """A number that rises along the first key of the window's order."""
    first = window.args["order"].expressions[0]
    value: Node = exp.paren(first.this)
    kind = compile_scalar(context, value).facts.type
    if kind not in (*NUMERIC, *TEMPORAL):
        refuse(window, "across units, it must be ordered by a number, a date or a timestamp.")
    if kind in TEMPORAL:
        value = exp.paren(exp.TimeToUnix(this=value) / 86400)
    value = exp.paren(-value) if first.args.get("desc") else value
    if tie_rank is not None:
        return exp.paren(value + tie_rank)
    if isinstance(window.this, exp.Ntile) and kind in ("integer", "date"):
        # Tiles are of equal size, so tied rows are spread over the step to the next value, by a hash of their own.
        own = [column_node(column, column) for column in rows.columns if not context.facts[column].figures]
        value = exp.paren(
            value + exp.paren(exp.Anonymous(this="hash", expressions=own) % _JITTERS) / _JITTERS
        )
    return value


def tile(window: exp.Window, value: Node, cuts: Sequence[Node]) -> Node:
    last = len(cuts) + 1
    result = exp.case().when(value.is_(exp.Null()), _number(1 if _nulls_first(window) else last))
    for i, cut in enumerate(cuts):
        result = result.when(value <= cut, _number(i + 1))
    return result.else_(_number(last))


def share_below(
    context: Context, window: exp.Window, value: Node, cuts: Sequence[Node], fractions: Sequence[float]
) -> Node:
    """Read off the straight lines between the quantiles. Only CUME_DIST counts tied rows in."""
    result = exp.case().when(value.is_(exp.Null()), _number(0 if _nulls_first(window) else 1))
    within = exp.LT if isinstance(window.this, exp.CumeDist) else exp.LTE
    result = result.when(within(this=value.copy(), expression=cuts[0].copy()), _number(0))
    is_whole = compile_scalar(context, window.args["order"].expressions[0].this).facts.type in (
        "integer",
        "date",
    )
    for (low, high), (start, end) in zip(pairwise(cuts), pairwise(fractions), strict=True):
        # It stays inside the step, so that a test against one of the fractions takes no tied rows from the next.
        along: Node = (
            _number(0.5) if is_whole else exp.paren(value - low) / exp.paren(high - low) * 0.998 + 0.001
        )
        rank = exp.paren(along) * round(end - start, 6) + start
        result = result.when(within(this=value.copy(), expression=high.copy()), rank)
    return exp.cast(result.else_(_number((1 + fractions[-1]) / 2)), "double")


def _nulls_first(window: exp.Window) -> bool:
    return bool(window.args["order"].expressions[0].args.get("nulls_first"))
