"""An ASOF join, written as an ordinary one: each right row is matched until the next one takes over."""

from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import windows
from dither._internal.core.sql.context import Context, Relation
from dither._internal.core.sql.names import columns_of, resolve
from dither._internal.core.sql.syntax import Node, conjuncts, refuse

_TURNED: dict[type, type] = {exp.GTE: exp.LTE, exp.GT: exp.LT, exp.LTE: exp.GTE, exp.LT: exp.GT}


def as_ordinary(
    context: Context, left: Relation, right: Relation, clause: exp.Join
) -> tuple[Relation, exp.Join]:
    if not clause.args.get("on") or clause.side not in ("", "LEFT"):
        refuse(clause, "an ASOF join is inner or LEFT, and has its condition after ON.")
    on, keys, nearest = resolve(clause.args["on"], left.bindings + right.bindings), [], []
    for test in conjuncts(on):
        if not isinstance(test, exp.EQ | exp.GTE | exp.GT | exp.LTE | exp.LT):
            refuse(test, "an ASOF join takes equalities, and one comparison.")
        kind, ours, theirs = type(test), test.left, test.right
        if columns_of(ours) & set(right.columns):
            kind, ours, theirs = _TURNED.get(kind, kind), theirs, ours
        if not (columns_of(theirs) <= set(right.columns) and columns_of(ours) <= set(left.columns)):
            refuse(test, "each side of it must read one table of the join.")
        if kind is exp.EQ:
            keys.append(theirs.copy())
        else:
            nearest.append((kind, ours, theirs))
    if len(nearest) != 1:
        refuse(clause, "an ASOF join takes equalities, and one comparison.")
    ((kind, ours, theirs),) = nearest
    order = exp.Order(expressions=[exp.Ordered(this=theirs.copy(), desc=kind in (exp.LTE, exp.LT))])
    window = exp.Window(this=exp.Lead(this=theirs.copy()), partition_by=keys, order=order, over="OVER")
    rows, (following,) = windows.lifted(context, right, [window])
    taken_over: Node = exp.Coalesce(
        this=kind(this=exp.paren(ours), expression=following), expressions=[exp.false()]
    )
    ordinary = clause.copy()
    ordinary.set("method", None)
    ordinary.set("on", exp.and_(on, taken_over.not_()))
    return replace(rows, bindings=right.bindings), ordinary
