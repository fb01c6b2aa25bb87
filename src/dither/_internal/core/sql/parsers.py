"""The dialects of SQL that can be read, and SQLGlot's parser for each."""

from functools import cache
from itertools import islice
from typing import Any

from sqlglot import Dialect, Parser, Token, TokenType, exp

from dither._internal.errors import InputError

DIALECTS = {
    "duckdb": "DuckDB",
    "postgres": "PostgreSQL",
    "bigquery": "BigQuery",
    "snowflake": "Snowflake",
    "spark": "Spark",
}
TOO_LARGE = "The SQL is too large or too deeply nested once it is translated. Simplify it."

_MAX_NODES = 20_000  # of one call in another dialect
_PATH_STEPS = (exp.JSONPathRoot, exp.JSONPathKey, exp.JSONPathSubscript, exp.JSONPathWildcard)
# Functions whose arguments SQLGlot would change as it reads them. They stay plain calls, for `translations`.
# fmt: off
_KEPT_AS_CALLS = {
    "postgres": ("TO_CHAR", "TO_DATE", "TO_TIMESTAMP"),
    "bigquery": ("FORMAT_DATE", "FORMAT_DATETIME", "FORMAT_TIMESTAMP", "PARSE_DATE", "PARSE_DATETIME",
                 "PARSE_TIMESTAMP"),
    "snowflake": ("TO_CHAR", "TO_VARCHAR", "TO_DATE", "TRY_TO_DATE", "TO_TIMESTAMP", "TO_TIMESTAMP_NTZ",
                  "TRY_TO_TIMESTAMP", "ZEROIFNULL", "NULLIFZERO"),
    "spark": ("DATE_FORMAT", "TO_DATE", "TO_TIMESTAMP", "TRY_TO_TIMESTAMP", "UNIX_TIMESTAMP", "FROM_UNIXTIME",
              "FROM_UTC_TIMESTAMP", "TO_UTC_TIMESTAMP", "DATEDIFF", "DATE_DIFF"),
}
# fmt: on


def parse_tokens(tokens: list[Token], text: str, dialect: str) -> list[exp.Expr | None]:
    trees = _parser_class(dialect)(dialect=dialect).parse(tokens, text)
    for node in [node for tree in trees if tree for node in tree.walk()]:
        _make_writable(node)
    return trees


def _make_writable(node: exp.Expr) -> None:
    """Mend or refuse what SQLGlot reads, but would write back with another meaning or not at all."""
    if isinstance(node, exp.JSONPathPart) and not isinstance(node, _PATH_STEPS):
        raise InputError("A JSON path must lead to one value, with no wildcard, slice or filter.")
    if isinstance(node, exp.DateBin) and isinstance(node.args.get("unit"), exp.Var):
        # The third argument is filed as a unit, without a text's quotes.
        if not node.text("unit")[:4].isdecimal():
            raise InputError("The origin of a time bucket must be a constant date, timestamp or INTERVAL.")
        node.set("unit", exp.cast(exp.Literal.string(node.text("unit")), "timestamp"))
    if isinstance(node, exp.Like | exp.ILike):
        several = node.expression
        if (
            isinstance(several, exp.Anonymous)
            and several.name.lower() == "all"
            and len(several.expressions) == 1
        ):
            several = exp.All(this=several.expressions[0])
        if isinstance(several, exp.Any | exp.All) and isinstance(
            patterns := several.this.unnest(), exp.Array
        ):
            node.set("expression", type(several)(this=exp.Tuple(expressions=patterns.expressions)))
        listed = node.expression.this if isinstance(node.expression, exp.Any | exp.All) else None
        if isinstance(listed, exp.Tuple) and not listed.expressions:
            raise InputError("LIKE ANY and LIKE ALL need at least one pattern.")


def require_small(node: exp.Expr) -> None:
    """Translating some functions repeats an argument, which nesting would multiply without end."""
    if any(True for _ in islice(node.walk(), _MAX_NODES, None)):
        raise InputError(TOO_LARGE)


@cache
def _parser_class(dialect: str) -> type[Parser]:
    usual: Any = Dialect.get_or_raise(dialect).parser_class
    kept = _KEPT_AS_CALLS.get(dialect, ())

    class Reader(usual):  # type: ignore[misc]
        # In a function's arguments SQLGlot takes `payload -> 'key'` for a lambda. Here it is always a JSON field.
        LAMBDAS = {token: read for token, read in usual.LAMBDAS.items() if token != TokenType.ARROW}  # noqa: RUF012
        FUNCTIONS = {name: build for name, build in usual.FUNCTIONS.items() if name not in kept}  # noqa: RUF012

        def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> Any:
            """SQLGlot reads no ORDER BY or LIMIT after a PIVOT statement, so they go on a SELECT round it."""
            pivot = super()._parse_simplified_pivot(is_unpivot)
            if not self._match_set((TokenType.ORDER_BY, TokenType.LIMIT), advance=False):
                return pivot
            return self._parse_query_modifiers(exp.select("*").from_(exp.Subquery(this=pivot), copy=False))

        def validate_expression(self, expression: exp.Expr, args: list[Any] | None = None) -> Any:
            if args and dialect != "duckdb":  # a call has just been built
                require_small(expression)
            return super().validate_expression(expression, args)

    return Reader


def how_it_was_read(dialect: str) -> str:
    """What to say after SQL that cannot be parsed."""
    if dialect != "duckdb":
        return f"It was read in {DIALECTS[dialect]}'s dialect."
    others = "|".join(name for name in DIALECTS if name != dialect)
    return f"Dither reads DuckDB's dialect, or another with --dialect {others}."
