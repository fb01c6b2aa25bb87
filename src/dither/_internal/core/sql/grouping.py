"""Splitting a grouped SELECT into its keys, its aggregates, and what follows from those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from sqlglot import exp

from dither._internal.core.sql.calls import calls_in, is_aggregated
from dither._internal.core.sql.context import Binding
from dither._internal.core.sql.names import Output, column_node, resolve
from dither._internal.core.sql.syntax import Node, bare, is_call, only, refuse, shape, written

_MAX_SETS = 32


@dataclass(frozen=True)
class Grouping:
    keys: list[Node]
    sets: list[
        tuple[int, ...]
    ]  # the keys of each level. Without ROLLUP and the like, there is one, with them all.

    @property
    def has_levels(self) -> bool:
        return self.sets != [tuple(range(len(self.keys)))]

    def place(self, node: Node) -> int | None:
        shapes, own = [shape(key) for key in self.keys], shape(node)
        return shapes.index(own) if own in shapes else None

    def having(self, select: Node, bindings: Sequence[Binding], outputs: Sequence[Output]) -> Node | None:
        """The resolved HAVING, where a name means a grouped column before it means an alias."""
        clause = select.args.get("having")
        grouped = {b.name.casefold() for b in bindings if exp.column(b.column) in self.keys}
        aliases = [output for output in outputs if output.name.casefold() not in grouped]
        return resolve(clause.this, bindings, aliases, aliases_first=True) if clause else None

    def rewrite(self, node: Node, key_columns: Sequence[str], call_column: Callable[[Node], str]) -> Node:
        """Over the columns of the keys and aggregates."""
        shapes = [shape(key) for key in self.keys]

        def swap(part: Node) -> Node:
            if is_call(part):
                column = call_column(part)
            elif not isinstance(part, exp.Literal) and (own := shape(part)) in shapes:
                column = key_columns[shapes.index(own)]
            elif isinstance(part, exp.Column):
                refuse(part, "it must be in GROUP BY or inside an aggregate.")
            else:
                return part
            return column_node(column, written(part))

        return node.transform(swap)


def group(select: exp.Select, bindings: Sequence[Binding], outputs: Sequence[Output]) -> Grouping:
    """Keys by expression, alias, position or ALL. A plain SELECT DISTINCT groups by everything."""
    clause, keys = select.args.get("group") or exp.Group(), dict[Node, Node]()
    only(clause, "expressions", "all", "rollup", "cube", "grouping_sets")

    def place(key: Node) -> int:
        keys.setdefault(shape(key), bare(key))
        return list(keys).index(shape(key))

    def places(item: Node) -> tuple[int, ...]:
        if isinstance(item := bare(item), exp.Tuple):
            return sum(map(places, item.expressions), ())
        if item.is_int and not 1 <= int(item.to_py()) <= len(outputs):
            refuse(item, "GROUP BY names a position that SELECT does not have.")
        return (
            place(outputs[int(item.to_py()) - 1].node if item.is_int else resolve(item, bindings, outputs)),
        )

    def levels(item: Node) -> list[tuple[int, ...]]:
        if isinstance(item, exp.GroupingSets):
            return [level for each in item.expressions for level in levels(each)]
        if not isinstance(item, exp.Rollup | exp.Cube):
            return [places(item)]
        parts = [places(each) for each in item.expressions]
        if isinstance(item, exp.Rollup):
            return [sum(parts[:count], ()) for count in range(len(parts), -1, -1)]
        if 2 ** len(parts) > _MAX_SETS:
            refuse(
                item, f"it has more than {_MAX_SETS} levels, each of which would take a share of the budget."
            )
        return [
            sum(chosen, ()) for count in range(len(parts), -1, -1) for chosen in combinations(parts, count)
        ]

    sets: list[tuple[int, ...]] = [()]
    if clause.args.get("all") or not is_aggregated(select):
        nodes = [output.node for output in outputs if output.node.find(exp.Column)]
        sets = [tuple(place(node) for node in nodes if not (calls_in(node) or node.find(exp.Window)))]
    for item in _items(clause):
        sets = [earlier + own for earlier, own in product(sets, levels(item))]
        if len(sets) > _MAX_SETS:
            refuse(
                clause,
                f"it has more than {_MAX_SETS} levels, each of which would take a share of the budget.",
            )
    return Grouping(list(keys.values()), [tuple(sorted(set(level))) for level in sets])


def _items(clause: Node) -> list[Node]:
    """`a, b WITH ROLLUP` is `ROLLUP (a, b)`."""
    items = list(clause.expressions)
    for item in (
        each for part in ("rollup", "cube", "grouping_sets") for each in clause.args.get(part) or ()
    ):
        items = (
            [*items, item] if item.expressions else [type(item)(expressions=[each.copy() for each in items])]
        )
    return items
