"""Which labelled column of the project a column of a query is."""

from collections.abc import Iterator, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, build_scope

from dither._internal.core.release import Labelled, find_labelled
from dither._internal.core.sql.syntax import Node
from dither._internal.spec import folded


class LabelSources:
    """Follows a column of the outermost SELECT through subqueries, as long as nothing is worked out from it."""

    def __init__(self, tree: Node, known: Sequence[Labelled]) -> None:
        self._known = known
        try:
            self._scope = build_scope(tree) if known and not tree.find(exp.Pivot) else None
        except SqlglotError:
            self._scope = None

    def of(self, column: exp.Column) -> Labelled | None:
        """None unless it is plain which one is meant."""
        found = list(self._in_sources(self._scope, column.table, column.name)) if self._scope else []
        return found[0] if len(found) == 1 else None

    def _in_sources(self, scope: Scope, table: str, name: str) -> Iterator[Labelled]:
        for alias, node in scope.references:
            source = next((s for key, s in scope.sources.items() if folded(key) == folded(alias)), None)
            if folded(table) not in ("", folded(alias)) or node.alias_column_names:
                continue
            if isinstance(source, Scope):
                yield from self._in_output(source, name)
            elif isinstance(source, exp.Table) and (found := find_labelled(self._known, [source.name], name)):
                yield found

    def _in_output(self, scope: Scope, name: str) -> Iterator[Labelled]:
        select = scope.expression
        if not isinstance(select, exp.Select) or scope.outer_columns:
            return
        named = [each.unalias() for each in select.selects if folded(each.alias_or_name) == folded(name)]
        for node in named[:1]:
            if isinstance(node, exp.Column):
                yield from self._in_sources(scope, node.table, node.name)
        for node in () if named else select.selects:
            star = node.this if isinstance(node, exp.Column) else node
            if isinstance(star, exp.Star) and not any(star.args.values()):  # with no EXCLUDE or REPLACE
                yield from self._in_sources(scope, node.text("table"), name)
