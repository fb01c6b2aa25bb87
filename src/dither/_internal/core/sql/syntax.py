"""Parsing, limits on size, and the wording of refusals."""

import logging
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NoReturn

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from dither._internal.core.sql.parsers import how_it_was_read, parse_tokens
from dither._internal.errors import InputError

Node = exp.Expr

MAX_LENGTH = 100_000
MAX_DEPTH = 100
MAX_STATEMENTS = 100
_BRACKETS = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}

# Those that SQLGlot has no class for.
_AGGREGATES = {
    "mean", "geomean", "geometric_mean", "weighted_avg", "wavg", "favg", "fsum", "kahan_sum", "sumkahan", "arbitrary",
    "product", "entropy", "mad", "sem", "kurtosis_pop", "histogram",
}  # fmt: skip

_CLAUSES = {
    "from_": "FROM",
    "with_": "WITH",
    "group": "GROUP BY",
    "order": "ORDER BY",
    "windows": "WINDOW",
    "laterals": "LATERAL",
    "pivots": "PIVOT",
    "joins": "JOIN",
    "db": "A schema name",
    "except_": "EXCLUDE",
    "on": "DISTINCT ON",
}

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns about statements that we refuse anyway


def parse(text: str, dialect: str = "duckdb") -> list[tuple[str | None, Node]]:
    """Each statement, with the name that a `-- name: ...` comment gives it."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The SQL is {len(text):,} characters long; the limit is {MAX_LENGTH:,}.")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError("The SQL contains characters that are not text. Save it as UTF-8.")
    too_deep = InputError(f"The SQL is nested too deeply; the limit is {MAX_DEPTH} levels. Simplify it.")
    try:
        tokens = sqlglot.tokenize(text, read=dialect)
        steps = (_BRACKETS.get(token.token_type, 0) for token in tokens)
        if max(accumulate(steps), default=0) > MAX_DEPTH:
            raise too_deep
        parsed = parse_tokens(tokens, text, dialect)
    except RecursionError:
        raise too_deep from None
    except SqlglotError as error:
        where = " (is a quote left open?)"
        if isinstance(error, ParseError) and error.errors:
            first = error.errors[0]
            where = f" near {first['highlight']!r} on line {first['line']}"
        raise InputError(f"The SQL cannot be parsed{where}. {how_it_was_read(dialect)}") from None
    statements: list[tuple[str | None, Node]] = []
    for tree in parsed:
        if isinstance(tree, exp.Semicolon) and statements and (priority := priority_in(tree)) is not None:
            statements[-1][1].add_comments(
                [f"priority: {priority}"]
            )  # it is on the line that ends the statement
        if tree is None or isinstance(tree, exp.Semicolon):
            continue
        if not isinstance(tree, exp.Query | exp.Pivot):
            word = tree.name if isinstance(tree, exp.Command) else tree.key
            raise InputError(f"Only SELECT statements are answered, and this is {word.upper()}.")
        level: list[Node] = [tree]
        for _ in range(MAX_DEPTH):
            level = [child for node in level for child in node.iter_expressions()]
        if level:
            raise too_deep
        for number in tree.find_all(exp.Literal):
            if number.is_number and not re.fullmatch(
                r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", number.name[:400]
            ):
                refuse(number, "it is not a number.")
        statements.append((_remark(tree, "name", r"\w+"), tree))
    if not 0 < len(statements) <= MAX_STATEMENTS:
        raise InputError(
            f"Give from 1 to {MAX_STATEMENTS} SELECT statements, such as SELECT COUNT(*) FROM t."
        )
    return statements


def priority_in(tree: Node) -> str | None:
    return _remark(tree, "(?i:priority)", r"[^\r\n]*?")


def title_in(tree: Node) -> str | None:
    return _remark(tree, "title", r"\S[^\r\n]*?")


def _remark(tree: Node, key: str, pattern: str) -> str | None:
    """The value in a statement's comment of the form `-- key: value`."""
    comments = "\n".join(comment for node in tree.walk() for comment in node.comments or ())
    found = re.search(rf"^[ \t]*{key}:[ \t]*({pattern})[ \t\r]*$", comments, re.MULTILINE)
    return found[1] if found else None


def written(node: Node) -> str:
    """The node as the user would recognise it: resolved columns get their names back."""

    def restore(part: Node) -> Node:
        return exp.var(part.meta["written"]) if "written" in part.meta else part

    return node.transform(restore).sql("duckdb", comments=False)


class RefusalError(InputError):
    """`node` is the part of the statement that has no privacy rule."""

    node: Node


def refuse(node: Node, reason: str) -> NoReturn:
    text = written(node)
    error = RefusalError(f"Cannot use {text if len(text) <= 80 else text[:77] + '...'}: {reason}")
    error.node = node
    raise error


def only(node: Node, *allowed: str) -> None:
    """Refuse, by name, any part of this node that has no privacy rule."""
    for part, value in node.args.items():
        if value and part not in allowed:
            name = _CLAUSES.get(part, part.replace("_", " ").strip().upper())
            refuse(node, f"{name} is not supported there. docs/sql.md lists what is.")


def conjuncts(condition: Node | None) -> Iterator[Node]:
    if condition is not None:
        condition = condition.unnest() if isinstance(condition, exp.Paren) else condition
        if isinstance(condition, exp.And):
            yield from conjuncts(condition.left)
            yield from conjuncts(condition.right)
        elif isinstance(condition, exp.Between) and isinstance(condition.this, exp.Column):
            only(condition, "this", "low", "high")
            yield exp.GTE(this=condition.this.copy(), expression=exp.paren(condition.args["low"]))
            yield exp.LTE(this=condition.this.copy(), expression=exp.paren(condition.args["high"]))
        else:
            yield condition


def implied(condition: Node) -> list[Node]:
    """The tests that every branch of an OR has, which so hold by themselves."""
    if not isinstance(condition, exp.Or):
        return []
    first, *others = (list(conjuncts(branch)) for branch in condition.flatten())
    return [test for test in first if all(test in tests for tests in others)]


def is_call(node: Node) -> bool:
    """Whether this is an aggregate, other than the function of a window."""
    inner = node.this if isinstance(node, exp.IgnoreNulls | exp.RespectNulls) else node
    named = isinstance(inner, exp.Anonymous) and inner.name.lower() in _AGGREGATES
    is_aggregate = named or isinstance(inner, exp.AggFunc | exp.Filter | exp.WithinGroup | exp.GroupingId)
    return is_aggregate and not _heads_window(node)


def _heads_window(node: Node) -> bool:
    wrappers = exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup
    while node.arg_key == "this" and isinstance(node.parent, wrappers):
        node = node.parent
    return node.arg_key == "this" and isinstance(node.parent, exp.Window)


def bare(node: Node) -> Node:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def shape(node: Node) -> Node:
    """The tree without its brackets, for comparing expressions. Its SQL would be wrong."""
    tree = bare(node).copy()
    for brackets in list(tree.find_all(exp.Paren)):
        brackets.replace(brackets.this)
    return tree


def canonical(tree: Node) -> str:
    """One spelling for statements that differ only in layout, comments, quoting or letter case."""
    copy = tree.copy()
    for identifier in copy.find_all(exp.Identifier):
        identifier.set("this", identifier.name.casefold())
    return copy.sql("duckdb", comments=False, identify=True)
