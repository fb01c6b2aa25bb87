"""Parsing the expressions of a comparison."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from dither._internal.core import sql
from dither._internal.core.sql.syntax import Node
from dither._internal.errors import InputError

Statistic = Literal["sum", "mean", "rate", "ratio"]


@dataclass(frozen=True)
class Expressions:
    """What the user asked for, parsed."""

    table: str
    by: Node
    statistic: Statistic
    value: Node | None
    per: Node | None
    where: Node | None

    @property
    def nodes(self) -> list[Node | None]:
        return [self.by, self.value, self.per, self.where]


def parse_expression(text: object, option: str, columns: Collection[str]) -> Node:
    """A column's name needs no quotes, whatever it is."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{option} must be a column or an SQL expression, as text.")
    if text.casefold() in map(str.casefold, columns):
        return exp.column(text, quoted=not text.isidentifier())
    try:
        (_, select), *others = sql.parse(f"SELECT {text}")
    except InputError as error:
        raise InputError(f"In {option}: {error}") from None
    clauses = {name for name, part in select.args.items() if part}
    if others or clauses != {"expressions"} or len(select.expressions) != 1 or select.is_star:
        raise InputError(f"{option} takes one column or expression, such as amount or price * quantity.")
    node: Node = select.expressions[0]
    if isinstance(node, exp.Alias):
        raise InputError(
            f'{option} takes one expression, with no alias. Names with spaces go in "double quotes".'
        )
    return node
