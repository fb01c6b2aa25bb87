"""From the user's names to generated columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dither._internal.core.sql import shorthands
from dither._internal.core.sql.context import Binding
from dither._internal.core.sql.syntax import MAX_LENGTH, Node, is_call, only, refuse, written
from dither._internal.errors import InputError, suggest

_RESOLVED = "resolved"


@dataclass(frozen=True)
class Output:
    name: str
    node: Node


def column_node(column: str, shown: str) -> exp.Column:
    node = exp.column(column)
    node.meta.update({_RESOLVED: True, "written": shown})
    return node


def bound_node(binding: Binding, shown: str) -> Node:
    if binding.elements:
        return exp.Array(expressions=[column_node(element, shown) for element in binding.elements])
    return column_node(binding.column, shown)


def columns_of(*nodes: Node) -> frozenset[str]:
    return frozenset(column.name for node in nodes for column in node.find_all(exp.Column))


def _visible(bindings: Sequence[Binding], table: str) -> list[Binding]:
    """The columns of this table, or with no table, those that a bare name can reach."""
    if table:
        return [binding for binding in bindings if (binding.table or "").casefold() == table.casefold()]
    return [binding for binding in bindings if not binding.hidden]


def matches(bindings: Sequence[Binding], node: exp.Column) -> list[Binding]:
    name = node.name.casefold()
    return [binding for binding in _visible(bindings, node.table) if binding.name.casefold() == name]


def _in_call(node: Node) -> bool:
    return node.parent is not None and (is_call(node.parent) or _in_call(node.parent))


def resolve(
    node: Node, bindings: Sequence[Binding], outputs: Sequence[Output] = (), *, aliases_first: bool = False
) -> Node:
    """A copy in which every column is a generated one, or the expression that an earlier alias stands for."""
    aliases: Mapping[str, Node] = {output.name.casefold(): output.node for output in outputs}

    def bind(part: Node) -> Node:
        if isinstance(part, exp.Query):
            refuse(
                part,
                "a subquery cannot stand here. Give its value a name in a CTE, or move the test to WHERE.",
            )
        if not isinstance(part, exp.Column) or _RESOLVED in part.meta:
            return part
        only(part, "this", "table")
        found = matches(bindings, part)
        alias = None if part.table else aliases.get(part.name.casefold())
        if alias is not None and (not found or (aliases_first and not _in_call(part))):
            if sum(1 for _ in alias.walk()) > MAX_LENGTH // 50:
                refuse(part, "its definition is too large to repeat. Put it in a subquery.")
            return alias.copy() if isinstance(alias, exp.Column) else exp.Paren(this=alias.copy())
        if len({binding.column for binding in found}) > 1:
            refuse(part, "several tables have that column. Put the table's name before it.")
        if not found:
            tables = {binding.table for binding in bindings if binding.table}
            if part.table and part.table.casefold() not in map(str.casefold, tables):
                raise InputError(
                    f"There is no table {part.table!r} in FROM. {suggest(part.table, sorted(tables))}"
                )
            names = [binding.name for binding in bindings] + [output.name for output in outputs]
            odd = any(
                name.casefold().startswith(part.name.casefold()) and not name.isidentifier() for name in names
            )
            hint = ' Names with spaces or hyphens go in "double quotes".' if odd else ""
            raise InputError(f"There is no column {part.name!r}. {suggest(part.name, names)}{hint}")
        return bound_node(found[0], written(part))

    return shorthands.spelt_out(node.transform(bind))


def _starred(item: exp.Star | exp.Column, bindings: Sequence[Binding]) -> list[Binding]:
    """What `*` or `table.*` stands for, less the columns after EXCLUDE."""
    star = item if isinstance(item, exp.Star) else item.this
    only(star, "except_", "replace")
    chosen = _visible(bindings, item.text("table"))
    if not chosen:
        refuse(item, "there is no such table in FROM.")
    left_out: list[Binding] = []
    for column in star.args.get("except_") or ():
        found = matches(chosen, column) if isinstance(column, exp.Column) else []
        if not found:
            refuse(column, "EXCLUDE takes only columns that the star stands for.")
        left_out += found
    return [binding for binding in chosen if binding.starred and binding not in left_out]


def select_list(items: Sequence[Node], bindings: Sequence[Binding]) -> list[Output]:
    """The SELECT list, named and resolved, with stars expanded."""
    outputs: list[Output] = []
    for item in items:
        if isinstance(item, exp.Star | exp.Column) and item.is_star:
            star = item if isinstance(item, exp.Star) else item.this
            changed = {new.alias.casefold(): new.this for new in star.args.get("replace") or ()}
            for b in _starred(item, bindings):
                new = changed.get(b.name.casefold())
                outputs.append(Output(b.name, resolve(new, bindings) if new else bound_node(b, b.name)))
            continue
        value = item.this if isinstance(item, exp.Alias) else item
        name = item.alias or written(item)
        if isinstance(item, exp.Column) and _RESOLVED not in item.meta:
            name = next((binding.name for binding in matches(bindings, item)), item.name)
        outputs.append(Output(name, resolve(value, bindings, outputs)))
    return outputs
