"""Where a row stands among those of all units, told by noisy quantiles: NTILE, PERCENT_RANK and CUME_DIST."""

from collections.abc import Sequence
from itertools import pairwise

from sqlglot import exp

from dither._internal.core.sql.context import Context, Relation
from dither._internal.core.sql.names import column_node
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, refuse
from dither._internal.spec import NUMERIC, TEMPORAL

RANK_FRACTIONS = (0.01, *(step / 20 for step in range(1, 20)), 0.99)
_JITTERS = 1009

_number = exp.Literal.number


def ranked_value(context: Context, rows: Relation, window: exp.Window) -> Node:
    """A number that rises along the first key of the window's order."""
    first = window.args["order"].expressions[0]
    value: Node = exp.paren(first.this)
    kind = compile_scalar(context, value).facts.type
    if kind not in (*NUMERIC, *TEMPORAL):
        refuse(window, "across units, it must be ordered by a number, a date or a timestamp.")
    if kind in TEMPORAL:
        value = exp.paren(exp.TimeToUnix(this=value) / 86400)
    if isinstance(window.this, exp.Ntile) and kind in ("integer", "date"):
        # Tiles are of equal size, so tied rows are spread over the step to the next value, by a hash of their own.
        own = [column_node(column, column) for column in rows.columns if not context.facts[column].figures]
        value = exp.paren(
            value + exp.paren(exp.Anonymous(this="hash", expressions=own) % _JITTERS) / _JITTERS
        )
    return exp.paren(-value) if first.args.get("desc") else value


def tile(window: exp.Window, value: Node, cuts: Sequence[Node]) -> Node:
    last = len(cuts) + 1
    result = exp.case().when(value.is_(exp.Null()), _number(1 if _nulls_first(window) else last))
    for i, cut in enumerate(cuts):
        result = result.when(value <= cut, _number(i + 1))
    return result.else_(_number(last))


def share_below(window: exp.Window, value: Node, cuts: Sequence[Node]) -> Node:
    """Read off the straight lines between the quantiles at `RANK_FRACTIONS`. Only CUME_DIST counts tied rows in."""
    result = exp.case().when(value.is_(exp.Null()), _number(0 if _nulls_first(window) else 1))
    within = exp.LT if isinstance(window.this, exp.CumeDist) else exp.LTE
    result = result.when(within(this=value.copy(), expression=cuts[0].copy()), _number(RANK_FRACTIONS[0] / 2))
    for i, (low, high) in enumerate(pairwise(cuts)):
        start, step = RANK_FRACTIONS[i], round(RANK_FRACTIONS[i + 1] - RANK_FRACTIONS[i], 2)
        # It stays just inside the step, so that a test against a round fraction takes no tied rows from the next.
        along = exp.paren(value - low) / exp.paren(high - low) * (0.998 * step)
        result = result.when(
            within(this=value.copy(), expression=high.copy()), along + (start + 0.001 * step)
        )
    return exp.cast(result.else_(_number((1 + RANK_FRACTIONS[-1]) / 2)), "double")


def _nulls_first(window: exp.Window) -> bool:
    return bool(window.args["order"].expressions[0].args.get("nulls_first"))
