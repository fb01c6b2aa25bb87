"""SQL that is refused for its quotes or its dialect, as it was meant. This reads the text and the schema alone."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import TokenType

from dither._internal.core.sql.dialects import DIALECTS, translate
from dither._internal.errors import InputError
from dither._internal.spec import ProjectSpec

_LONGEST = 5000  # characters of SQL, as each guess is planned
_UNPARSED = "The SQL cannot be parsed"
_SLIP = re.compile(rf"(In .+?: )?({_UNPARSED}|There is no column|There is no table)")
_QUOTED_OR_COMMENT = r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/"""


def mended(
    error: InputError, sql: str, spec: ProjectSpec, plan: Callable[[str], object]
) -> tuple[str, str] | None:
    """What was changed, and SQL that `plan` accepts."""
    if len(sql) <= _LONGEST and _SLIP.match(str(error)):
        for change, guess in _guesses(sql, spec, str(error).startswith(_UNPARSED)):
            with suppress(InputError):
                if guess != sql:
                    plan(guess)
                    return change, guess
    return None


def _guesses(sql: str, spec: ProjectSpec, is_unparsed: bool) -> Iterator[tuple[str, str]]:
    names = {name for table, each in spec.tables.items() for name in (table, *each.columns)}
    named = _with_names_quoted(sql, names)
    yield 'With "double quotes" round the names that need them', named
    yield "With 'single quotes' round text, as \"double\" ones are for names", _with_text_quoted(named, names)
    if not is_unparsed:  # some dialects would take a misspelt name in double quotes for text
        return
    for dialect, title in DIALECTS.items():
        with suppress(InputError):
            yield f"Translated from {title}'s dialect", translate(sql, dialect, spec)


def _with_names_quoted(sql: str, names: set[str]) -> str:
    odd = sorted((name for name in names if name and not name.isidentifier()), key=len, reverse=True)
    if not odd:
        return sql
    pattern = rf"{_QUOTED_OR_COMMENT}|(?<!\w)(?P<name>{'|'.join(map(re.escape, odd))})(?!\w)"

    def quoted(found: re.Match[str]) -> str:
        is_name = found["name"] and not found[0].isdigit()  # a column may be called 2020
        return exp.to_identifier(found[0], quoted=True).sql("duckdb") if is_name else found[0]

    return re.sub(pattern, quoted, sql, flags=re.IGNORECASE | re.DOTALL)


def _with_text_quoted(sql: str, names: set[str]) -> str:
    """Each word in double quotes that a column is compared with, and that names nothing."""
    try:
        tokens, trees = sqlglot.tokenize(sql, read="duckdb"), sqlglot.parse(sql, read="duckdb")
    except (SqlglotError, RecursionError):
        return sql
    nodes = [node for tree in trees if tree for node in tree.walk()]
    known = {name.casefold() for name in (*names, *(node.alias for node in nodes))}
    compared = {
        node.this.meta.get("start")
        for node in nodes
        if isinstance(node, exp.Column) and isinstance(node.parent, exp.Predicate) and node.arg_key != "this"
    }
    for token in reversed(tokens):
        is_unknown = token.token_type == TokenType.IDENTIFIER and token.text.casefold() not in known
        if is_unknown and token.start in compared:
            sql = sql[: token.start] + exp.Literal.string(token.text).sql("duckdb") + sql[token.end + 1 :]
    return sql
