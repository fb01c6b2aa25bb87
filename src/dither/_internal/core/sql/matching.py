"""What every way of matching rows of two relations shares: equalities, and the rules on who may meet whom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dither._internal.core.sql.context import Bridge, Context, Facts, Relation
from dither._internal.core.sql.links import Term, Test
from dither._internal.core.sql.scalars import Scalar
from dither._internal.core.sql.syntax import Node, refuse
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnType


def common_type(one: Facts, other: Facts) -> ColumnType:
    kinds = {facts.type for facts in (one, other) if not facts.null} or {one.type}
    if len(kinds) == 1:
        return kinds.pop()
    return "number" if kinds <= {*NUMERIC, "boolean"} else "timestamp" if kinds <= set(TEMPORAL) else "text"


@dataclass(frozen=True)
class Equality:
    """left = right, each side computed from one relation. Both get one type, as implicit casts can raise."""

    left: Scalar
    right: Scalar

    @property
    def type(self) -> ColumnType:
        kind = common_type(self.left.facts, self.right.facts)
        if kind == "text":  # as in SQL, text that meets another type is read as that type
            return self.right.facts.type if self.left.facts.type == "text" else self.left.facts.type
        return kind

    @property
    def sides(self) -> tuple[str, str]:
        return self.left.cast(self.type), self.right.cast(self.type)

    @property
    def test(self) -> Test:
        return Test(tuple(map(Term, self.sides, (self.left.reads, self.right.reads))))

    @property
    def ids(self) -> frozenset[str]:
        return self.left.facts.ids & self.right.facts.ids


def require_same_owner(context: Context, node: Node, equalities: Sequence[Equality]) -> None:
    if not any(equality.ids for equality in equalities):
        unit = context.spec.unit.name
        if context.spec.row_unit:
            refuse(
                node,
                "each row is its own unit, so matching private rows lets one unit's row change another's.",
            )
        refuse(
            node,
            f"it would let one {unit}'s rows change another's. Private tables must be matched on the {unit} "
            "column of each, or on a declared foreign key.",
        )


def bridge(
    context: Context,
    public: Relation,
    equalities: Sequence[Equality],
    columns: Mapping[str, str],
    alone: bool = True,
) -> bool:
    """Note that these rows meet private ones, which are on the left of each equality. True if they are noisy.

    Privacy. Whether the engine computes one side of a join can depend on the other, so neither may be able to fail.
    """
    for sql, node in context.unchecked.items():
        if sql in public.sql:
            refuse(
                node,
                "rows that are joined to private ones can use only the functions that docs/sql.md lists.",
            )
    context.deciding |= {
        figure for each in equalities for figure in each.left.facts.figures | each.right.facts.figures
    }
    if is_noisy := bool(context.released_in(public.sql)):
        context.bridges.append(
            Bridge(public, tuple((each.left.sql, each.right.sql) for each in equalities), alone, columns)
        )
    return is_noisy


def note_sought(context: Context, rows: Relation, table: Relation, equalities: Sequence[Equality]) -> None:
    """Where `rows` look up a released table, a group that was held back would pass for one that has no rows."""
    summary = context.summaries.get(table.whole or "")
    if not (summary and summary.released.found):
        return
    given = {each.right.sql: each.left for each in equalities}
    keys = list(zip(summary.terms, summary.released.keys, strict=False))
    if all(column in given for column, _ in keys):
        selected = {name: given[column].cast(facts.type) for column, (name, facts) in keys}
        items = ", ".join(f"{value} AS {name}" for name, value in selected.items())
        summary.sought = f"SELECT DISTINCT {items} FROM ({rows.sql})"


def keys_of(context: Context, equalities: Sequence[Equality], side: int) -> list[str]:
    keys = [equality.sides[side] for equality in equalities]
    return keys + context.salted(keys)
