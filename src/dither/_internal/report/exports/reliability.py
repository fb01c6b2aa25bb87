"""Margins of error, and flags on the figures that they make doubtful. Both follow from the intervals alone."""

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.release import Answer
from dither._internal.files import Column, Table, column_of
from dither._internal.spec import NUMERIC, ColumnType

CAUTION, UNRELIABLE, SPANS_ZERO = "caution", "unreliable", "spans zero"
OPEN_ABOVE, OPEN_BELOW, OPEN, NO_FIGURE = "open above", "open below", "open", "no figure"
FLAGS = {
    CAUTION: "Use with caution: the margin is over a third of the figure.",
    UNRELIABLE: "Too uncertain for most uses: the margin is over two thirds of the figure.",
    OPEN_ABOVE: "The interval has no upper end, so the truth could be far higher. Read the lower end as 'at least'.",
    OPEN_BELOW: "The interval has no lower end, so the truth could be far lower. Read the upper end as 'at most'.",
    OPEN: "The interval has neither end, so the truth could be anything.",
    SPANS_ZERO: "The interval includes zero, so the data do not show which way this effect goes.",
    NO_FIGURE: "No figure could be given, as for the mean of a group that may be empty.",
}


def interval_ends(answer: Answer, name: str) -> tuple[Table, Table]:
    """The lower and the upper ends of an estimate's intervals, which are missing wherever they are open."""
    low, high = (answer.with_intervals.select([f"{name}_{end}"]) for end in ("low", "high"))
    return _open_if_infinite(low), _open_if_infinite(high)


def _open_if_infinite(end: Table) -> Table:
    if end.types[0] != "number":
        return end
    return Table.single(end.names[0], end.columns[0], "number", ~np.isfinite(_floats(end.columns[0])))


def margins(estimates: Table, low: Column, high: Column) -> Table | None:
    """The distance to the farther end, so that figure ± margin covers the interval. Only numbers have one."""
    if estimates.types[0] not in NUMERIC:
        return None
    figures = estimates.columns[0]
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.ma.maximum(figures - low, high - figures)
    kind: ColumnType = "integer" if reach.dtype.kind == "i" else "number"
    return Table.single("margin", reach.filled(0), kind, ~np.isfinite(_floats(reach)))


def flags(figures: Column, low: Column, high: Column, margin: Column | None, is_effect: bool) -> Column:
    """An effect, such as a difference, may well be near zero, so its margin is not held against its size."""
    missing, no_low, no_high = map(np.ma.getmaskarray, (figures, low, high))
    cases = {
        "" if is_effect else NO_FIGURE: missing,  # a control group has no difference from itself
        OPEN: no_low & no_high,
        OPEN_ABOVE: no_high,
        OPEN_BELOW: no_low,
    }
    if margin is not None and is_effect:
        cases[SPANS_ZERO] = (_floats(low) <= 0) & (_floats(high) >= 0)
    elif margin is not None:
        third = np.abs(_floats(figures)) / 3
        cases[UNRELIABLE], cases[CAUTION] = _floats(margin) > 2 * third, _floats(margin) > third
    found = np.select(list(cases.values()), list(cases), "")  # the first that applies
    return column_of(found.tolist(), "text", found == "")


def _floats(column: Column) -> Floats:
    return np.where(np.ma.getmaskarray(column), np.nan, column.data)
