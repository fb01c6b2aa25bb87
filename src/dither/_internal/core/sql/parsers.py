"""The dialects of SQL that can be read, and SQLGlot's parser for each."""

from functools import cache

from sqlglot import Dialect, Parser, Token, TokenType, exp

from dither._internal.errors import InputError

DIALECTS = {
    "duckdb": "DuckDB",
    "postgres": "PostgreSQL",
    "bigquery": "BigQuery",
    "snowflake": "Snowflake",
    "spark": "Spark",
}
_PATH_STEPS = (exp.JSONPathRoot, exp.JSONPathKey, exp.JSONPathSubscript, exp.JSONPathWildcard)


def parse_tokens(tokens: list[Token], text: str, dialect: str) -> list[exp.Expr | None]:
    trees = _parser_class(dialect)(dialect=dialect).parse(tokens, text)
    steps = (step for tree in trees if tree for step in tree.find_all(exp.JSONPathPart))
    if not all(isinstance(step, _PATH_STEPS) for step in steps):  # SQLGlot could not write the others back
        raise InputError("A JSON path must lead to one value, with no wildcard, slice or filter.")
    return trees


@cache
def _parser_class(dialect: str) -> type[Parser]:
    """In a function's arguments SQLGlot takes `payload -> 'key'` for a lambda. Here it is always a JSON field."""
    usual = Dialect.get_or_raise(dialect).parser_class
    lambdas = {token: read for token, read in usual.LAMBDAS.items() if token != TokenType.ARROW}
    return type(usual.__name__, (usual,), {"LAMBDAS": lambdas})


def how_it_was_read(dialect: str) -> str:
    """What to say after SQL that cannot be parsed."""
    if dialect != "duckdb":
        return f"It was read in {DIALECTS[dialect]}'s dialect."
    others = "|".join(name for name in DIALECTS if name != dialect)
    return f"Dither reads DuckDB's dialect, or another with --dialect {others}."
