"""Adding to each row what another relation has for its keys. No row is repeated or lost.

Privacy. If that relation is private, it is matched on the owner too, so a row gets only its own unit's values.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql.context import Context, Facts, Figure, Relation
from dither._internal.core.sql.links import Link, marking
from dither._internal.core.sql.matching import Equality, bridge, keys_of, require_same_owner
from dither._internal.core.sql.names import column_node
from dither._internal.core.sql.scalars import Scalar, compile_scalar, copied
from dither._internal.core.sql.syntax import Node, refuse


def looked_up(
    context: Context,
    rows: Relation,
    ours: Sequence[Node],
    table: Relation,
    theirs: Sequence[Node],
    wanted: Sequence[str],
    nulls_match: bool = True,
) -> tuple[Relation, list[str]]:
    """`table` has at most one row for each key. Returns the new name of each wanted column too."""
    assert rows.private or not table.private
    equalities = [
        Equality(compile_scalar(context, one, public=not rows.private), compile_scalar(context, other))
        for one, other in zip(ours, theirs, strict=True)
    ]
    left, right = (keys_of(context, equalities, side) for side in (0, 1))
    same = "IS NOT DISTINCT FROM" if nulls_match else "="
    tests = [f"({key}) {same} b.m{i}" for i, key in enumerate(left)] + ["a.owner = b.owner"] * table.private
    values = [copied(context, rows, Scalar(column, context.facts[column])) for column in wanted]
    added = [context.column(replace(value.facts, optional=True, known=None, origin=None)) for value in values]
    if rows.private and not table.private:
        bridge(context, table, equalities, dict(zip(added, wanted, strict=True)))
    # A cast can make two keys equal, so they are grouped again.
    items = [*table.owner, *(f"{key} AS m{i}" for i, key in enumerate(right))]
    by = ", ".join(str(i + 1) for i in range(len(items))) or "()"
    items += [f"min({value.sql}) AS {new}" for value, new in zip(values, added, strict=True)]
    sql = f"""
        SELECT {", ".join(["a.*", *added])} FROM ({rows.sql}) a
        LEFT JOIN (SELECT {", ".join(items)} FROM ({table.sql}) GROUP BY {by}) b ON {" AND ".join(tests) or "true"}
    """
    if context.workload and rows.private:
        context.workload.carry(len(items))
    return context.by_owner(replace(rows, sql=sql, columns=(*rows.columns, *added), ordered=False)), added


def mark(
    context: Context, outer: Relation, inner: Relation, equalities: Sequence[Equality], node: Node
) -> tuple[Relation, exp.Column]:
    """`outer` with a column that says whether some row of `inner` meets the equalities. No row is repeated."""
    if inner.private and not outer.private:
        refuse(
            node,
            "whether a public row is kept would depend on every unit: one is enough to keep it. Count instead, as in "
            "IN (SELECT ... GROUP BY ... HAVING COUNT(*) > 100), or select from the private table.",
        )
    if inner.private:
        require_same_owner(context, node, equalities)
    figures = frozenset[Figure]().union(*(e.left.facts.figures | e.right.facts.figures for e in equalities))
    marker = context.column(Facts("boolean", bounds=(0, 1), figures=figures))
    theirs = [f"{key} AS m{i}" for i, key in enumerate(keys_of(context, equalities, 1))]
    tests = [f"({key}) = b.m{i}" for i, key in enumerate(keys_of(context, equalities, 0))]
    tests += ["a.owner = b.owner"] if inner.private else []
    sql = f"""
        SELECT a.*, b.found NOTNULL AS {marker} FROM ({outer.sql}) a
        LEFT JOIN (SELECT DISTINCT {", ".join([*inner.owner, *theirs, "true AS found"])} FROM ({inner.sql})) b
        ON {" AND ".join(tests) or "true"}
    """
    links: tuple[Link, ...] = ()
    if outer.private and not inner.private and not bridge(context, inner, equalities, {}):
        links = marking(marker, inner.sql, [equality.test for equality in equalities])
    context.count(outer)
    marked = replace(
        outer, sql=sql, columns=(*outer.columns, marker), links=outer.links + links, ordered=False
    )
    return context.by_owner(marked), column_node(marker, "(subquery)")
