"""What ties a private relation's rows to public tables. The compiler notes these, and `public_keys` follows them.

A link stays true after its columns are dropped or grouped away: each row comes from some row of which it held.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from dither._internal.core.sql.syntax import Node

NEEDS_MARKER = "needs_marker"  # in a node's meta: the marker without which it cannot be true


class Term(NamedTuple):
    sql: str
    reads: frozenset[str]  # generated columns

    @classmethod
    def of(cls, column: str) -> "Term":
        return cls(column, frozenset({column}))


@dataclass(frozen=True)
class Test:
    """True of every row. It has one term, or two that are equal and of one type."""

    terms: tuple[Term, ...]

    @property
    def sql(self) -> str:
        return " = ".join(f"({term.sql})" for term in self.terms)

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(term.reads for term in self.terms))


@dataclass(frozen=True)
class Computed:
    column: str
    term: Term

    @property
    def reads(self) -> frozenset[str]:
        return self.term.reads


@dataclass(frozen=True)
class Joined:
    """Every row has these columns from some row of this public relation."""

    sql: str
    columns: frozenset[str]


@dataclass(frozen=True)
class OuterJoined:
    """Every row has these columns from a row of this public relation that passes `on`, or NULLs if none does."""

    sql: str
    columns: frozenset[str]
    on: tuple[Test, ...] | None  # None if nothing is known of which rows are matched
    marker: str | None = None  # the column that says whether there was a match

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(test.reads for test in self.on or ())) - self.columns


Link = Test | Computed | Joined | OuterJoined


def marking(marker: str, public: str, equalities: Sequence[Test]) -> tuple[Link, ...]:
    """For IN or EXISTS over a public relation, whose side is the second of each equality."""
    found, keys = f"{marker}_found", [f"{marker}_{i}" for i in range(len(equalities))]
    pairs = list(zip(equalities, keys, strict=True))
    selected = [f"true AS {found}", *(f"{test.terms[1].sql} AS {key}" for test, key in pairs)]
    on = tuple(Test((test.terms[0], Term.of(key))) for test, key in pairs)
    return (
        OuterJoined(f"SELECT {', '.join(selected)} FROM ({public})", frozenset({found, *keys}), on, marker),
        Computed(marker, Term(f"{found} NOTNULL", frozenset({found}))),
    )


def where(links: Iterable[Link], node: Node, term: Term, type_of: Callable[[str], str]) -> tuple[Link, ...]:
    """The links of the rows that pass one more condition, which was compiled to `term`."""
    marker = node.name if isinstance(node, exp.Column) else node.meta.get(NEEDS_MARKER)
    result: list[Link] = [Test((term,))]
    if isinstance(node, exp.EQ) and all(isinstance(side, exp.Column) for side in (node.left, node.right)):
        left, right = node.left.name, node.right.name
        if type_of(left) == type_of(right):
            result = [Test((Term.of(left), Term.of(right)))]
    for link in links:
        if marker and isinstance(link, OuterJoined) and link.marker == marker:
            result += [Joined(link.sql, link.columns), *(link.on or ())]
        else:
            result.append(link)
    return tuple(result)


def computed(terms: Mapping[str, Term]) -> tuple[Link, ...]:
    """For columns that are selected, some of them unchanged."""
    return tuple(Computed(column, term) for column, term in terms.items() if column != term.sql)
