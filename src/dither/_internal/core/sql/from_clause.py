"""The FROM clause: its tables, and the order in which they are joined."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import asof, constants, pivots
from dither._internal.core.sql.context import Binding, Context, From, Relation
from dither._internal.core.sql.definitions import Definition, Scope
from dither._internal.core.sql.joins import join, refuse_unmatched
from dither._internal.core.sql.lists import compile_list, unnested
from dither._internal.core.sql.names import column_node, matches, resolve
from dither._internal.core.sql.syntax import Node, conjuncts, implied, only, refuse
from dither._internal.core.sql.tables import extended, filtered, named, scan

Lateral = Callable[[Scope, Relation, exp.Join], Relation]
"""Joins a subquery that reads the rows before it."""

_ONE_ROW = Relation("SELECT true AS one", (), (), private=False, unique=frozenset(), ordered=True)


def from_rows(scope: Scope, select: exp.Select, lateral: Lateral) -> Relation:
    if not select.args.get("from_"):
        return _ONE_ROW
    first, clauses = _item(scope, select.args["from_"].this), select.args.get("joins") or []
    if clauses and all(
        _is_comma(c) and not (_lateral_list(c.this) or isinstance(c.this, exp.Lateral)) for c in clauses
    ):
        rows = _in_tied_order(scope, select, first, clauses)
    else:
        rows = _in_written_order(scope, select, first, lateral)
    return replace(rows, from_=From(select, frozenset(scope.definitions), rows.bindings))


def require_matched(rows: Relation, select: exp.Select) -> Relation:
    if rows.unmatched:
        refuse_unmatched(next(clause for clause in select.args["joins"] if clause.side))
    return rows


def is_project_table(item: Node, defined: frozenset[str]) -> bool:
    is_name = (
        isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier) and not item.args.get("pivots")
    )
    return is_name and item.name.casefold() not in defined


def _is_comma(clause: exp.Join) -> bool:
    return not any(value for part, value in clause.args.items() if part != "this")


def _in_written_order(scope: Scope, select: exp.Select, rows: Relation, lateral: Lateral) -> Relation:
    after_comma = False
    for clause in select.args.get("joins") or ():
        if after_comma and clause.side in ("RIGHT", "FULL"):
            refuse(clause, "after a comma in FROM, its meaning is easy to mistake. Write every JOIN out.")
        after_comma |= _is_comma(clause)
        if items := _lateral_list(clause.this):
            rows = _with_list(scope.context, rows, clause, items)
            continue
        if isinstance(clause.this, exp.Lateral) and isinstance(clause.this.this, exp.Subquery):
            rows = lateral(scope, rows, clause)
            continue
        right = _item(scope, clause.this)
        if clause.method == "ASOF":
            right, clause = asof.as_ordinary(scope.context, rows, right, clause)
        if not (clause.args.get("on") or clause.args.get("using") or clause.side or clause.method):
            clause = _with_condition(clause, _ties(select, rows, right))
        rows = join(scope.context, rows, right, clause)
    return rows


def _in_tied_order(scope: Scope, select: exp.Select, rows: Relation, clauses: Sequence[exp.Join]) -> Relation:
    """The engine keeps the order that it is given, so each next table is one that an equality ties to those before."""
    context, waiting = scope.context, [(clause, _item(scope, clause.this)) for clause in clauses]
    bindings = sum((item.bindings for _, item in waiting), rows.bindings)

    def rank(item: Relation) -> tuple[bool, bool]:
        ties = _ties(select, rows, item)
        names = (column for test in ties for column in test.find_all(exp.Column))
        by_id = any(context.facts[b.column].ids for column in names for b in matches(item.bindings, column))
        return rows.private and item.private and not by_id, not ties

    while waiting:
        clause, item = waiting.pop(min(range(len(waiting)), key=lambda i: rank(waiting[i][1])))
        rows = join(context, rows, item, _with_condition(clause, _ties(select, rows, item)))
    return replace(rows, bindings=bindings)


def _ties(select: exp.Select, left: Relation, right: Relation) -> list[Node]:
    """`FROM a, b WHERE a.id = b.id` is a join too. These are its equalities, which WHERE keeps as well."""

    def is_tie(test: Node) -> bool:
        if isinstance(test, exp.Or):
            return not implied(test) and all(any(map(is_tie, conjuncts(option))) for option in test.flatten())
        columns = list(test.find_all(exp.Column))
        return isinstance(test, exp.EQ) and all(
            any(matches(s.bindings, c) for c in columns) for s in (left, right)
        )

    def is_ready(test: Node) -> bool:
        found = (matches(left.bindings + right.bindings, column) for column in test.find_all(exp.Column))
        return not test.find(exp.Query) and all(len(each) == 1 for each in found)

    where = select.args.get("where")
    tests = [each for test in conjuncts(where and where.this) for each in (*implied(test), test)]
    return [test for test in tests if is_ready(test) and is_tie(test)]


def _with_condition(clause: exp.Join, tests: Sequence[Node]) -> exp.Join:
    clause = clause.copy()
    clause.set("on", exp.and_(*tests) if tests else None)
    return clause


def _item(scope: Scope, item: Node) -> Relation:
    alias, names = item.alias, item.alias_column_names
    if turns := item.args.get("pivots"):
        source = item.copy()
        source.set("pivots", [turn.copy() for turn in turns[:-1]])
        query = pivots.as_select(turns[-1], source, _item(scope, source).bindings)
        return named(scope.rows(query), turns[-1].alias or None, turns[-1].alias_column_names)
    if isinstance(item, exp.Values):
        rows = constants.values(scope.context, item)
    elif items := _list_in(item):
        name = (
            "unnest"
            if isinstance(item, exp.Unnest)
            else "range"
            if items.args.get("is_end_exclusive")
            else "generate_series"
        )
        rows = scope.rows(exp.select(exp.alias_(exp.Explode(this=items.copy()), name)))
        if alias and not names:  # DuckDB also lets the table's name stand for its one column
            rows = replace(
                rows, bindings=(*rows.bindings, replace(rows.bindings[0], name=alias, starred=False))
            )
    elif isinstance(item, exp.Subquery) and isinstance(item.this, exp.Query | exp.Pivot):
        only(item, "this", "alias")
        rows = scope.rows(item.this)
    elif isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier):
        only(item, "this", "alias", *(["db"] if item.db.casefold() == "main" else []))  # DuckDB's own schema
        alias = alias or item.name
        if found := scope.definitions.get(item.name.casefold()):
            rows = _defined(replace(scope, definitions=found.visible), item.name.casefold(), found)
        else:
            rows = scan(scope.context, item.name)
    else:
        refuse(
            item,
            "FROM takes the project's tables, subqueries, VALUES, generate_series and unnest, and never files.",
        )
    return named(rows, alias or None, names)


def _defined(scope: Scope, name: str, definition: Definition) -> Relation:
    if definition.rows:
        return _project_afresh(scope.context, definition.rows)
    if definition.is_recursive:
        return constants.recursion(scope, name, definition)
    return named(scope.rows(definition.query), None, definition.columns)


def _project_afresh(context: Context, rows: Relation) -> Relation:
    """Under new column names, so that the same rows can be joined to themselves."""
    rows, columns = extended(context, rows, [column_node(b.column, b.name) for b in rows.bindings])
    bindings = tuple(replace(b, column=column) for b, column in zip(rows.bindings, columns, strict=True))
    return Relation(f"SELECT {', '.join(columns)} FROM ({rows.sql})", tuple(columns), bindings, private=False)


def _list_in(item: Node) -> Node | None:
    """The list, if this item of FROM has a row for each element of one."""
    while isinstance(item, exp.Lateral | exp.Table):
        item = item.this
    if isinstance(item, exp.Unnest) and len(item.expressions) == 1 and not item.args.get("offset"):
        found: Node = item.expressions[0]
        return found
    return item if isinstance(item, exp.GenerateSeries) else None


def _lateral_list(item: Node) -> Node | None:
    """The same, if the list reads the tables before it."""
    items = _list_in(item)
    parts = items.walk(prune=lambda part: isinstance(part, exp.Query)) if items else ()
    return items if any(isinstance(part, exp.Column) for part in parts) else None


def _with_list(context: Context, rows: Relation, clause: exp.Join, items: Node) -> Relation:
    if clause.side or clause.args.get("using"):
        refuse(clause, "a list that reads the tables before it is joined by a comma or CROSS JOIN.")
    elements = compile_list(context, rows, resolve(items, rows.bindings))
    column, alias = context.column(elements.facts), clause.this.find(exp.TableAlias) or exp.TableAlias()
    name = alias.columns[0].name if alias.columns else alias.name or "unnest"
    rows = unnested(context, rows, {column: elements})
    rows = replace(rows, bindings=(*rows.bindings, Binding(name, alias.name or None, column)))
    return filtered(context, rows, resolve(on, rows.bindings)) if (on := clause.args.get("on")) else rows
