"""Common table expressions, and the scope in which a part of a statement is compiled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql.context import Context, Relation
from dither._internal.core.sql.syntax import Node, only, refuse


@dataclass(frozen=True)
class Definition:
    query: Node
    columns: Sequence[str]  # new names for its first columns
    visible: "Definitions"


Definitions = Mapping[str, Definition]
"""By folded name. Each use is compiled afresh."""


@dataclass(frozen=True)
class Scope:
    context: Context
    definitions: Definitions
    compile: Callable[["Scope", Node], Relation]

    def rows(self, query: Node) -> Relation:
        return self.compile(self, query)

    def within(self, query: Node) -> "Scope":
        """With the query's own WITH clause."""
        definitions = dict(self.definitions)
        if clause := query.args.get("with_"):
            only(clause, "expressions", "recursive")
            for cte in clause.expressions:
                only(cte, "this", "alias", "materialized")
                name = cte.alias.casefold()
                if clause.recursive and any(
                    table.name.casefold() == name for table in cte.find_all(exp.Table)
                ):
                    refuse(
                        cte.args["alias"],
                        "a RECURSIVE query has no limit on its work. For a series of numbers or dates, use "
                        "generate_series; for a running figure, use a window.",
                    )
                definitions[name] = Definition(cte.this, cte.alias_column_names, dict(definitions))
        return replace(self, definitions=definitions)
