"""Where in an analyst's SQL a refusal lies, so that an editor can mark it. This reads the text and the error alone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError, TokenError
from sqlglot.tokens import Token, TokenType

from dither._internal.core.sql.dialects import DIALECTS
from dither._internal.core.sql.syntax import MAX_LENGTH, Node, RefusalError, written
from dither._internal.errors import EngineError, InputError
from dither._internal.remote.messages import Place
from dither._internal.server.refusals import Refusal
from dither._internal.server.wording import for_analyst

Span = tuple[int, int]

_SUGGESTED = ", it runs:\n    "
_UNKNOWN_NAME = re.compile(r"There is no (?:column|table) ['\"](.+?)['\"]")
_CLOSED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?P<open>['"]|/\*)""", re.DOTALL)
_BRACKETS = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_LONGEST = 200  # tokens of a clause that is looked for


def refusal_of(
    error: InputError, sql: str | None, dialect: str = "duckdb", mended: tuple[str, str] | None = None
) -> Refusal:
    """An error from planning, in an analyst's words. Any SQL that it suggests is left as it is.

    `mended` is a change that makes the whole text run, and the text with that change.
    """
    words, mark, suggestion = _without_engine(error).partition(_SUGGESTED)
    is_whole = bool(suggestion) and _is_one_statement(sql)
    if mended and dialect == "duckdb":
        words, mark, suggestion, is_whole = f"{words}\n{mended[0]}", _SUGGESTED, mended[1], True
    span = _span(error, sql, dialect) if sql and len(sql) <= MAX_LENGTH and dialect in DIALECTS else None
    return Refusal(
        "input",
        for_analyst(words) + mark + suggestion,
        at=_place(sql, span) if sql and span else None,
        suggestion=suggestion if is_whole and dialect == "duckdb" else None,
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def _without_engine(error: BaseException) -> str:
    """The engine's complaints come from a rehearsal on empty tables. Even so, its own words are left out."""
    engine = next((cause for cause in _causes(error) if isinstance(cause, EngineError)), None)
    return str(error).replace(str(engine), engine.plain) if engine else str(error)


def _is_one_statement(sql: str | None) -> bool:
    """Only then can a suggestion take the place of the whole text."""
    return all(token.token_type != TokenType.SEMICOLON for token in _tokens(sql or "", "duckdb")[:-1])


def _place(sql: str, span: Span) -> Place:
    start, end = span
    return Place(
        start=start, end=end, line=sql.count("\n", 0, start) + 1, column=start - sql.rfind("\n", 0, start)
    )


def _tokens(sql: str, dialect: str) -> list[Token]:
    with suppress(SqlglotError):
        return sqlglot.tokenize(sql, read=dialect)
    return []


def _span(error: InputError, sql: str, dialect: str) -> Span | None:
    tokens = _tokens(sql, dialect)
    for cause in _causes(error):
        if isinstance(cause, TokenError):
            opened = next((each for each in _CLOSED_OR_COMMENT.finditer(sql) if each["open"]), None)
            return (opened.start(), len(sql)) if opened else None
        if isinstance(cause, ParseError) and cause.errors:
            at = cause.errors[0]["line"], cause.errors[0]["col"]
            return next(((each.start, each.end + 1) for each in tokens if (each.line, each.col) == at), None)
        if isinstance(cause, RefusalError):
            # The places that nodes remember are in the translation, if there was one.
            return _span_of_node(cause.node, tokens, _remembered(cause.node) if dialect == "duckdb" else [])
        if isinstance(cause, EngineError) and (clause := cause.args[0].partition("Cannot use ")[2]):
            return next(_runs([token.text for token in _tokens(clause, "duckdb")], tokens), None)
    if name := _UNKNOWN_NAME.search(str(error)):
        return next(_runs([name[1]], tokens), None)
    return None


def _remembered(node: Node) -> list[Span]:
    """The parser notes where it found names, constants and functions. The compiler replaces many of those."""
    places = ((part.meta.get("start"), part.meta.get("end")) for part in node.walk())
    return [(start, end + 1) for start, end in places if start is not None and end is not None]


def _span_of_node(node: Node, tokens: Sequence[Token], remembered: list[Span]) -> Span | None:
    """The tokens that spell the node. If it was written another way, those from its first known part to its last."""
    spelled = [token.text for token in _tokens(written(node), "duckdb")]
    starts = {(token.start, token.end + 1) for token in tokens}
    remembered = [span for span in remembered if span in starts]
    if runs := list(_runs(spelled, tokens)):
        holding = (run for run in runs if any(run[0] <= start < run[1] for start, _ in remembered))
        return next(holding, runs[0])
    if remembered:
        start, end = min(remembered)[0], max(end for _, end in remembered)
        if isinstance(node, exp.Func) and node.meta.get("start") is None:
            start = _start_of_call(start, tokens)
        return _with_brackets(start, end, tokens)
    return next(_runs(spelled[:1], tokens), None)


def _runs(words: Sequence[str], tokens: Sequence[Token]) -> Iterator[Span]:
    """Each place with these words, in any letter case. AS is passed over, as the writer adds it."""
    wanted = [word.casefold() for word in words if word.casefold() != "as"]
    kept = [token for token in tokens if token.text.casefold() != "as"]
    texts = [token.text.casefold() for token in kept]
    for first in range(len(kept) - len(wanted) + 1 if 0 < len(wanted) <= _LONGEST else 0):
        if texts[first : first + len(wanted)] == wanted:
            yield kept[first].start, kept[first + len(wanted) - 1].end + 1


def _start_of_call(argument: int, tokens: Sequence[Token]) -> int:
    """Where the name stands before the brackets that hold this place."""
    before, depth = [token for token in tokens if token.start < argument], 0
    for name, token in reversed(list(pairwise(before))):
        depth += _BRACKETS.get(token.token_type, 0)
        if depth > 0:
            return name.start
    return argument


def _with_brackets(start: int, end: int, tokens: Sequence[Token]) -> Span:
    """The span, lengthened to close the brackets that open in it or straight after it."""
    depth, has_looked = 0, False
    for token in (token for token in tokens if token.start >= start):
        if token.start >= end and depth <= 0:
            if has_looked or token.token_type != TokenType.L_PAREN:
                break
            has_looked = True
        depth += _BRACKETS.get(token.token_type, 0)
        end = max(end, token.end + 1)
    return start, end
