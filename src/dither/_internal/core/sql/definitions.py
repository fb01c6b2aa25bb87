"""Common table expressions, and the scope in which a part of a statement is compiled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql.context import Context, Relation
from dither._internal.core.sql.syntax import Node, only


@dataclass(frozen=True)
class Definition:
    query: Node
    columns: Sequence[str]  # new names for its first columns
    visible: "Definitions"
    rows: Relation | None = None  # in place of the query, for the latest step of a recursion
    is_recursive: bool = False


Definitions = Mapping[str, Definition]
"""By folded name. Each use is compiled afresh."""


@dataclass(frozen=True)
class Scope:
    context: Context
    definitions: Definitions
    compile: Callable[["Scope", Node], Relation]

    def rows(self, query: Node) -> Relation:
        rows = self.compile(self, query)
        self.context.count(rows)
        return rows

    def within(self, query: Node) -> "Scope":
        """With the query's own WITH clause."""
        definitions = dict(self.definitions)
        if clause := query.args.get("with_"):
            only(clause, "expressions", "recursive")
            for cte in clause.expressions:
                only(cte, "this", "alias", "materialized")
                name = cte.alias.casefold()
                reads_itself = any(table.name.casefold() == name for table in cte.find_all(exp.Table))
                is_recursive = clause.recursive and reads_itself
                definitions[name] = Definition(
                    cte.this, cte.alias_column_names, dict(definitions), None, is_recursive
                )
        return replace(self, definitions=definitions)
