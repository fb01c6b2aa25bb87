"""The SQL over one row that a rule may use to give a column, and `sample` to choose rows.

A saved model carries its rules, so only calculations on single values are allowed: nothing that reads a table or a
file, or whose result can be much larger than its input.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp

_LONGEST = 2000
_ALLOWED = {
    *("Column", "Identifier", "Literal", "Null", "Boolean", "Paren", "Var", "Cast", "TryCast", "DataType"),
    *("Add", "Sub", "Mul", "Div", "IntDiv", "Mod", "Neg", "Pow", "Sqrt", "Ln", "Exp", "Abs", "Sign"),
    *("Round", "Floor", "Ceil", "Least", "Greatest", "Coalesce", "Nullif", "Case", "If"),
    *("EQ", "NEQ", "LT", "LTE", "GT", "GTE", "And", "Or", "Not", "Is", "In", "Between"),
    *("Like", "ILike", "StartsWith", "NullSafeEQ", "NullSafeNEQ"),
    *("Interval", "Extract", "Year", "Month", "Day", "Hour", "Minute", "Quarter", "DayOfWeek", "Date"),
    *("DateDiff", "DateTrunc", "TimestampTrunc", "TimeToStr", "DateFromParts"),
    *("DPipe", "Concat", "Lower", "Upper", "Left", "Right", "Substring", "Length"),
}


@lru_cache(maxsize=256)
def parsed(text: str, what: str = "equals") -> "exp.Expression":
    import sqlglot  # slow to import, and few projects have such a rule

    try:
        statements = sqlglot.parse(text, read="duckdb") if len(text) <= _LONGEST else []
    except (sqlglot.errors.SqlglotError, RecursionError):
        statements = []
    if len(statements) != 1 or not isinstance(tree := statements[0], sqlglot.exp.Expression):
        raise ValueError(f"{what} takes one SQL expression, and {text[:60]!r} is not one")
    for node in tree.walk():
        if type(node).__name__ not in _ALLOWED or (isinstance(node, sqlglot.exp.Column) and node.table):
            raise ValueError(
                f"{what} takes arithmetic, CASE and simple functions of one row, and not {node.sql()}"
            )
        node.comments = None
    return tree


def named_columns(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node in parsed(text).walk() if type(node).__name__ == "Column"))
