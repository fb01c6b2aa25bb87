"""Joins that keep one owner for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql.context import UNIT, Binding, Context, Facts, Known, Relation, Root
from dither._internal.core.sql.links import Joined, Link, Term, Test, marking
from dither._internal.core.sql.names import column_node, resolve
from dither._internal.core.sql.public_keys import outer_links
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import Node, conjuncts, only, refuse
from dither._internal.core.sql.workload import Side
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


def join(context: Context, left: Relation, right: Relation, clause: exp.Join) -> Relation:
    only(clause, "this", "on", "using", "side", "kind")
    side = clause.side or "INNER"
    if clause.kind not in ("", "INNER", "OUTER", "CROSS"):
        refuse(clause, f"{clause.kind} joins are not supported. Use EXISTS or NOT EXISTS.")
    for kept, other, sides in ((left, right, ("LEFT", "FULL")), (right, left, ("RIGHT", "FULL"))):
        if side in sides and other.private and not kept.private:
            refuse(
                clause,
                "a public row left unmatched has no owner, and depends on every unit. Use an inner join: "
                "groups from a public table all appear anyway, empty ones too.",
            )
    shared = [
        (resolve(exp.column(name.name), left.bindings), resolve(exp.column(name.name), right.bindings))
        for name in clause.args.get("using") or ()
    ]
    bindings = left.bindings + right.bindings
    on = clause.args.get("on")
    tests: list[Node] = [exp.EQ(this=a, expression=b) for a, b in shared]
    tests += conjuncts(on and resolve(on, bindings))
    equalities, others = [], []
    for test in tests:
        if equality := _across(context, test, left, right):
            equalities.append(equality)
        else:
            others.append(test)
    prefix, ours, theirs = _inputs(context, left, right, equalities)
    sqls = [
        f"a.key{i} = b.key{i}" if prefix else "({}) = ({})".format(*equality.sides)
        for i, equality in enumerate(equalities)
    ]
    if prefix and equalities:  # whose salt is the last key
        sqls.append(f"a.key{len(equalities)} = b.key{len(equalities)}")
    rest = [compile_scalar(context, test, condition=True) for test in others]
    sqls += [test.sql for test in rest]
    owner = left.owner if left.private else right.owner
    if left.private and right.private:
        require_same_owner(context, clause, equalities)
        sqls.append("a.owner = b.owner")
        owner = ["coalesce(a.owner, b.owner) AS owner"]
    elif left.private or right.private:
        _list_values(context, right if left.private else left)

    columns, merged = left.columns + right.columns, []
    for pair in shared:
        a, b = (compile_scalar(context, column) for column in pair)
        shown = b.sql if side == "RIGHT" else a.sql
        if side == "FULL":
            ids, optional = a.facts.ids & b.facts.ids, a.facts.optional or b.facts.optional
            shown = context.column(
                Facts(Equality(a, b).type, ids, optional, growth=max(a.facts.growth, b.facts.growth))
            )
            merged.append("coalesce({}, {}) AS ".format(*Equality(a, b).sides) + shown)
            columns += (shown,)
        bindings = _with_shared(bindings, a.sql, b.sql, shown)
    matching = [*(equality.test for equality in equalities), *(Test((test.term,)) for test in rest)]
    conditions: tuple[Known, ...] = ()
    links: tuple[Link, ...] = tuple(matching) if side == "INNER" else ()
    for relation, sides in ((left, ("RIGHT", "FULL")), (right, ("LEFT", "FULL"))):
        if side in sides:
            _may_be_absent(context, relation)
            links += outer_links(relation, matching)
        else:
            conditions += relation.conditions
            links += (
                relation.links if relation.private else (Joined(relation.sql, frozenset(relation.columns)),)
            )
    selected = ", ".join([*owner, *left.columns, *right.columns, *merged])
    sql = f"{prefix} SELECT {selected} FROM ({ours}) a {side} JOIN ({theirs}) b ON {' AND '.join(sqls) or 'true'}"
    single = left.single and right.single and any(UNIT in equality.ids for equality in equalities)
    # A full join keeps both of a unit's rows apart if an id is NULL or another part of the condition fails.
    optional = any(part.facts.optional for equality in equalities for part in (equality.left, equality.right))
    single = single and (side != "FULL" or (len(tests) == 1 and not optional))
    private = left.private or right.private
    return context.by_owner(Relation(sql, columns, bindings, private, single, None, conditions, links))


def _inputs(
    context: Context, left: Relation, right: Relation, equalities: Sequence[Equality]
) -> tuple[str, str, str]:
    """A WITH clause and the SQL of both sides. If there is a clause, each side has its keys as key0, key1, ..."""
    if not (context.workload and (left.private or right.private)):
        return "", left.sql, right.sql
    ours, theirs = (
        Side(rows.sql, rows.private, context.texts(rows.columns), _keys(context, equalities, i))
        for i, rows in enumerate((left, right))
    )
    return context.workload.join(ours, theirs)


def _keys(context: Context, equalities: Sequence[Equality], side: int) -> list[str]:
    keys = [equality.sides[side] for equality in equalities]
    return keys + context.salted(keys)


def _across(context: Context, test: Node, left: Relation, right: Relation) -> Equality | None:
    if isinstance(test, exp.EQ):
        for one, other in ((test.left, test.right), (test.right, test.left)):
            ours, theirs = ({column.name for column in part.find_all(exp.Column)} for part in (one, other))
            if ours and theirs and ours <= set(left.columns) and theirs <= set(right.columns):
                return Equality(compile_scalar(context, one), compile_scalar(context, other))
    return None


def _with_shared(bindings: tuple[Binding, ...], left: str, right: str, shown: str) -> tuple[Binding, ...]:
    """After USING, the bare name means one column, and each side's own needs its table's name."""
    result = []
    for binding in bindings:
        if binding.column == left and not binding.hidden:
            result.append(Binding(binding.name, None, shown))
        result.append(replace(binding, hidden=True) if binding.column in (left, right) else binding)
    return tuple(result)


def _list_values(context: Context, public: Relation) -> None:
    """From here on, the public relation's rows are the known values of its columns."""
    root = Root(f"SELECT *, false AS phantom FROM ({public.sql})")
    for column in public.columns:
        context.facts[column] = replace(context.facts[column], known=Known(root, column))


def _may_be_absent(context: Context, relation: Relation) -> None:
    """An outer join can set all these columns to NULL, which makes NULL a key like any other."""
    for column in relation.columns:
        facts = context.facts[column]
        known = facts.known if facts.known and facts.known.sql == column else None
        if known:
            known = replace(
                known,
                root=replace(
                    known.root, sql=f"FROM ({known.root.sql}) UNION ALL BY NAME SELECT false AS phantom"
                ),
            )
        context.facts[column] = replace(facts, optional=True, known=known)


def mark(
    context: Context, outer: Relation, inner: Relation, equalities: Sequence[Equality], node: Node
) -> tuple[Relation, exp.Column]:
    """`outer` with a column that says whether some row of `inner` meets the equalities. No row is repeated."""
    if inner.private and not outer.private:
        refuse(
            node, "whether a public row is kept would depend on every unit. Select from the private table."
        )
    if inner.private:
        require_same_owner(context, node, equalities)
    marker = context.column(Facts("boolean", bounds=(0, 1)))
    theirs = [f"{key} AS m{i}" for i, key in enumerate(_keys(context, equalities, 1))]
    tests = [f"({key}) = b.m{i}" for i, key in enumerate(_keys(context, equalities, 0))]
    tests += ["a.owner = b.owner"] if inner.private else []
    sql = f"""
        SELECT a.*, b.found NOTNULL AS {marker} FROM ({outer.sql}) a
        LEFT JOIN (SELECT DISTINCT {", ".join([*inner.owner, *theirs, "true AS found"])} FROM ({inner.sql})) b
        ON {" AND ".join(tests) or "true"}
    """
    links = () if inner.private else marking(marker, inner.sql, [equality.test for equality in equalities])
    marked = replace(outer, sql=sql, columns=(*outer.columns, marker), links=outer.links + links)
    return context.by_owner(marked), column_node(marker, "(subquery)")
