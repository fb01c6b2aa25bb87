"""Joins that keep one owner for each row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from sqlglot import exp

from dither._internal.core.sql.context import UNIT, Binding, Context, Facts, Known, Relation, Root
from dither._internal.core.sql.links import Joined, Link, Test
from dither._internal.core.sql.lookups import mark
from dither._internal.core.sql.matching import Equality, bridge, keys_of, note_sought, require_same_owner
from dither._internal.core.sql.names import columns_of, resolve
from dither._internal.core.sql.public_keys import outer_links
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, bare, conjuncts, implied, only, refuse
from dither._internal.core.sql.tables import filtered
from dither._internal.core.sql.workload import Side

_MAX_BRANCHES = 8


def join(context: Context, left: Relation, right: Relation, clause: exp.Join) -> Relation:
    only(clause, "this", "on", "using", "side", "kind", "method")
    if clause.method not in ("", "NATURAL"):
        refuse(
            clause,
            f"{clause.method} joins pair rows by their places, which other units decide. Join on a key.",
        )
    names = [name.name for name in clause.args.get("using") or ()]
    if clause.method:
        theirs = {binding.name.casefold() for binding in right.bindings if not binding.hidden}
        names = [b.name for b in left.bindings if not b.hidden and b.name.casefold() in theirs]
    shared = [
        (resolve(exp.column(name), left.bindings), resolve(exp.column(name), right.bindings))
        for name in names
    ]
    on = clause.args.get("on")
    tests: list[Node] = [exp.EQ(this=a, expression=b) for a, b in shared]
    for test in conjuncts(on and resolve(on, left.bindings + right.bindings)):
        tests += [*implied(test), _plain_equality(context, test)]
    if clause.kind in ("SEMI", "ANTI"):
        return _semi_join(context, left, right, clause, tests)

    side, unmatched = clause.side or "INNER", left.unmatched | right.unmatched
    if left.private != right.private and side in ("FULL", "RIGHT" if left.private else "LEFT"):
        if side == "FULL":
            refuse_unmatched(clause)
        side, unmatched = "INNER", frozenset((left if left.private else right).columns)
    elif unmatched and right.private:
        unmatched |= set(right.columns)
    branches = _branches(tests, left, right) if side == "INNER" else []
    first, *others = (
        _joined(context, left, right, clause, side, shared, each) for each in branches or [tests]
    )
    if others:
        for _ in others:
            context.repeated(first)
        sql = " UNION ALL ".join(f"FROM ({each.sql})" for each in (first, *others))
        common = tuple(link for link in first.links if all(link in each.links for each in others))
        first = replace(first, sql=sql, single=False, links=common)
    return replace(first, unmatched=unmatched)


def _plain_equality(context: Context, test: Node) -> Node:
    """Tools that write SQL let NULL match NULL. That adds nothing where one side is an id, which is never NULL."""
    equality = test
    if isinstance(test, exp.Or) and isinstance(first := bare(test.left), exp.EQ):
        both_null = {side.is_(exp.Null()) for side in (first.left, first.right)}
        equality = first if set(conjuncts(test.right)) == both_null else test
    if isinstance(equality, exp.EQ | exp.NullSafeEQ) and isinstance(test, exp.Or | exp.NullSafeEQ):
        sides = equality.left, equality.right
        if any(isinstance(side, exp.Column) and context.facts[side.name].settles_owner for side in sides):
            return exp.EQ(this=sides[0].copy(), expression=sides[1].copy())
    return test


def refuse_unmatched(node: Node) -> NoReturn:
    refuse(
        node,
        "a public row left unmatched has no owner, and depends on every unit. Group by the public columns in the same "
        "SELECT and aggregate private ones, as in COUNT(orders.id), or aggregate first and join the result.",
    )


def _branches(tests: Sequence[Node], left: Relation, right: Relation) -> list[list[Node]]:
    """If only an OR of equalities ties the sides: the tests of one hash join for each, which share no pair of rows."""
    if any(_sides(test, left, right) for test in tests):
        return []
    for test in tests:
        options = [bare(option) for option in test.flatten()] if isinstance(test, exp.Or) else []
        if 0 < len(options) <= _MAX_BRANCHES and all(
            any(_sides(part, left, right) for part in conjuncts(option)) for option in options
        ):
            failed = [
                exp.Coalesce(this=option.copy(), expressions=[exp.false()]).not_() for option in options
            ]
            rest = [other for other in tests if other is not test]
            return [[*conjuncts(option), *failed[:i], *rest] for i, option in enumerate(options)]
    return []


def _semi_join(
    context: Context, left: Relation, right: Relation, clause: exp.Join, tests: Sequence[Node]
) -> Relation:
    equalities = []
    for test in tests:
        if equality := _across(context, test, left, right):
            equalities.append(equality)
        elif columns_of(test) <= set(right.columns):
            right = filtered(context, right, test)
        else:
            refuse(test, f"a {clause.kind} join takes equalities. For other tests, use EXISTS or NOT EXISTS.")
    rows, found = mark(context, left, right, equalities, clause)
    return filtered(context, rows, found if clause.kind == "SEMI" else found.not_())


def _joined(
    context: Context,
    left: Relation,
    right: Relation,
    clause: exp.Join,
    side: str,
    shared: Sequence[tuple[Node, Node]],
    tests: Sequence[Node],
) -> Relation:
    bindings, private = left.bindings + right.bindings, left.private or right.private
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
    rest = [compile_scalar(context, test, condition=True, public=not private) for test in others]
    context.deciding |= context.figures(columns_of(*tests))
    sqls += [test.sql for test in rest]
    owner = left.owner if left.private else right.owner
    if left.private and right.private:
        require_same_owner(context, clause, equalities)
        sqls.append("a.owner = b.owner")
        owner = ["coalesce(a.owner, b.owner) AS owner"]
    elif private:
        public = right if left.private else left
        turned = equalities if left.private else [Equality(each.right, each.left) for each in equalities]
        if not bridge(
            context,
            public,
            turned,
            {c: c for c in public.columns},
            alone=all(isinstance(test, exp.Boolean) for test in others),
        ):
            _list_values(context, public)
    else:
        if side in ("LEFT", "FULL"):
            note_sought(context, left, right, equalities)
        if side in ("RIGHT", "FULL"):
            note_sought(context, right, left, [Equality(each.right, each.left) for each in equalities])

    columns, merged = left.columns + right.columns, []
    for pair in shared:
        a, b = (compile_scalar(context, column) for column in pair)
        shown = b.sql if side == "RIGHT" else a.sql
        if side == "FULL":
            ids, optional = a.facts.ids & b.facts.ids, a.facts.optional or b.facts.optional
            growth, figures = max(a.facts.growth, b.facts.growth), a.facts.figures | b.facts.figures
            shown = context.column(Facts(Equality(a, b).type, ids, optional, growth=growth, figures=figures))
            merged.append("coalesce({}, {}) AS ".format(*Equality(a, b).sides) + shown)
            columns += (shown,)
        bindings = _with_shared(bindings, a.sql, b.sql, shown)
    matching = [*(equality.test for equality in equalities), *(Test((test.term,)) for test in rest)]
    conditions: tuple[Known, ...] = ()
    links: tuple[Link, ...] = tuple(matching) if side == "INNER" else ()
    for relation, sides in ((left, ("RIGHT", "FULL")), (right, ("LEFT", "FULL"))):
        is_noisy = not relation.private and context.released_in(
            relation.sql
        )  # such rows cannot list keys yet
        if side in sides:
            _may_be_absent(context, relation)
            links += () if is_noisy else outer_links(relation, matching)
        elif not is_noisy:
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
    return context.by_owner(Relation(sql, columns, bindings, private, single, None, conditions, links))


def _inputs(
    context: Context, left: Relation, right: Relation, equalities: Sequence[Equality]
) -> tuple[str, str, str]:
    """A WITH clause and the SQL of both sides. If there is a clause, each side has its keys as key0, key1, ..."""
    if not (context.workload and (left.private or right.private)):
        return "", left.sql, right.sql
    ours, theirs = (
        Side(
            rows.sql,
            rows.private,
            context.texts(rows.columns),
            keys_of(context, equalities, i),
            bool(context.released_in(rows.sql)),
        )
        for i, rows in enumerate((left, right))
    )
    return context.workload.join(ours, theirs)


def _sides(test: Node, left: Relation, right: Relation) -> tuple[Node, Node] | None:
    """If it equates something of the left with something of the right."""
    if isinstance(test, exp.EQ):
        for one, other in ((test.left, test.right), (test.right, test.left)):
            ours, theirs = columns_of(one), columns_of(other)
            if ours and theirs and ours <= set(left.columns) and theirs <= set(right.columns):
                return one, other
    return None


def _across(context: Context, test: Node, left: Relation, right: Relation) -> Equality | None:
    sides, public = _sides(test, left, right), not (left.private or right.private)
    return Equality(*(compile_scalar(context, side, public=public) for side in sides)) if sides else None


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
