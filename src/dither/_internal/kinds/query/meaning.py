"""What an aggregation measures, in the user's own terms, so that it can be compared with another's.

Releases store these texts. They name a whole table and its columns as the project does, and so outlast the compiler.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.syntax import Node, conjuncts, shape
from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.spec import ColumnType


def text_of(node: Node) -> str:
    """One spelling for expressions that differ only in needless brackets."""
    tree = exp.Paren(this=shape(node))
    for operation in list(tree.find_all(exp.Binary, exp.Unary, exp.Predicate))[1:]:
        operation.replace(brackets := exp.Paren())
        brackets.set("this", operation)
    return str(tree.this.sql("duckdb", comments=False))


class Quantity(NamedTuple):
    """An aggregate, apart from the tests that choose its rows."""

    function: str
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Meaning:
    source: str  # a table's name, or else a digest of the SQL that gives the rows
    tests: Mapping[str, Node]  # that the rows have passed, by their text
    keys: Mapping[str, Node]  # by column of the released table
    quantities: Mapping[str, Quantity]  # the same
    filters: Mapping[str, Mapping[str, Node]]  # the same: each aggregate's further tests
    arguments: Mapping[str, Node | None]  # the same: each aggregate's first argument
    types: Mapping[str, ColumnType]  # of the columns that its keys and aggregates read


def tests_of(condition: Node | None, named: Callable[[Node], Node]) -> dict[str, Node]:
    return {text_of(test): test for test in map(named, conjuncts(condition)) if test != exp.true()}


def quantity_of(call: Call, aggregate: Aggregate, named: Callable[[Node], Node]) -> Quantity:
    is_of_rows = aggregate.function in ("count", "units") and call.function == "distinct"
    arguments = [text_of(named(node)) for node in (call.argument, call.other) if node is not None]
    if aggregate.function.startswith("quantile"):
        arguments.append(repr(aggregate.fraction))
    return Quantity(aggregate.function, () if is_of_rows and not aggregate.argument.sql else tuple(arguments))
