"""The recursive walk over SELECT, FROM, WITH, UNION and subqueries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql import per_unit
from dither._internal.core.sql.calls import Grouping, group, is_aggregated
from dither._internal.core.sql.context import Binding, Context, Relation
from dither._internal.core.sql.joins import Equality, join, mark
from dither._internal.core.sql.links import NEEDS_MARKER, computed
from dither._internal.core.sql.names import Output, column_node, matches, resolve, select_list
from dither._internal.core.sql.public_keys import with_public_keys
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import Node, conjuncts, only, refuse
from dither._internal.core.sql.tables import filtered, scan, union_all
from dither._internal.errors import InputError


@dataclass(frozen=True)
class Definition:
    query: Node
    columns: Sequence[str]  # new names for its first columns
    visible: "Definitions"


Definitions = Mapping[str, Definition]
"""Common table expressions by folded name. Each use is compiled afresh."""


def defined(query: Node, outer: Definitions) -> Definitions:
    definitions = dict(outer)
    if clause := query.args.get("with_"):
        only(clause, "expressions")
        for cte in clause.expressions:
            only(cte, "this", "alias", "materialized")
            definitions[cte.alias.casefold()] = Definition(
                cte.this, cte.alias_column_names, dict(definitions)
            )
    return definitions


def derived_table(item: Node, definitions: Definitions) -> Definition | None:
    """The query behind an item of FROM, unless the item is a table of the project."""
    if isinstance(item, exp.Subquery) and isinstance(item.this, exp.Query):
        only(item, "this", "alias")
        return Definition(item.this, (), definitions)
    if not isinstance(item, exp.Table) or not isinstance(item.this, exp.Identifier):
        refuse(item, "FROM takes the project's tables and subqueries, and never files or functions.")
    only(item, "this", "alias")
    return definitions.get(item.name.casefold())


def select_rows(
    context: Context, select: exp.Select, definitions: Definitions
) -> tuple[Relation, list[Output]]:
    """For the outermost SELECT: its rows and outputs, with all that is publicly known of its keys."""
    rows, outputs = _rows(context, select, definitions)
    if is_aggregated(select) or select.args.get("distinct"):
        keys = group(select, rows.bindings, outputs).keys
        rows = with_public_keys(
            context, rows, frozenset(c.name for k in keys for c in k.find_all(exp.Column))
        )
    return rows, outputs


def _rows(context: Context, select: exp.Select, definitions: Definitions) -> tuple[Relation, list[Output]]:
    """The rows after FROM and WHERE, and the resolved SELECT list."""
    rows = _from(context, select, definitions)
    items = []
    for item in select.expressions:
        rows, lifted = _lift(context, rows, item, definitions)
        items.append(lifted)
    outputs = select_list(items, rows.bindings)
    if where := select.args.get("where"):
        rows = _where(context, rows, where.this, definitions, outputs)
    return rows, outputs


def _where(
    context: Context,
    rows: Relation,
    condition: Node,
    definitions: Definitions,
    outputs: Sequence[Output] = (),
) -> Relation:
    rows, condition = _lift(context, rows, condition, definitions)
    return filtered(context, rows, resolve(condition, rows.bindings, outputs))


def _from(context: Context, select: exp.Select, definitions: Definitions) -> Relation:
    if not select.args.get("from_"):
        refuse(select, "it needs a FROM with one of the project's tables.")
    rows = _item(context, select.args["from_"].this, definitions)
    after_comma = False
    for clause in select.args.get("joins") or ():
        if after_comma and clause.side in ("RIGHT", "FULL"):
            refuse(clause, "after a comma in FROM, its meaning is easy to mistake. Write every JOIN out.")
        after_comma |= not any(value for part, value in clause.args.items() if part != "this")
        right = _item(context, clause.this, definitions)
        if not (clause.args.get("on") or clause.args.get("using") or clause.side):
            clause = _with_condition_from_where(select, clause, rows.bindings + right.bindings)
        rows = join(context, rows, right, clause)
    return rows


def _with_condition_from_where(select: exp.Select, clause: exp.Join, bindings: Sequence[Binding]) -> exp.Join:
    """`FROM a, b WHERE a.id = b.id` is a join too. Its equalities are copied, and WHERE keeps them."""
    where = select.args.get("where")
    tests = [
        test
        for test in conjuncts(where and where.this)
        if isinstance(test, exp.EQ)
        and all(
            isinstance(side, exp.Column) and len(matches(bindings, side)) == 1
            for side in (test.left, test.right)
        )
    ]
    clause = clause.copy()
    clause.set("on", exp.and_(*tests) if tests else None)
    return clause


def _item(context: Context, item: Node, definitions: Definitions) -> Relation:
    if definition := derived_table(item, definitions):
        rows = _renamed(_query(context, definition.query, definition.visible), definition.columns)
    else:
        rows = scan(context, item.name)
    table = item.alias or (item.name if isinstance(item, exp.Table) else None)
    rows = _renamed(rows, item.alias_column_names)
    return replace(rows, bindings=tuple(replace(binding, table=table) for binding in rows.bindings))


def _renamed(rows: Relation, names: Sequence[str]) -> Relation:
    if len(names) > len(rows.bindings):
        raise InputError(f"{len(names)} column names are given for a table of {len(rows.bindings)} columns.")
    renamed = tuple(replace(binding, name=name) for binding, name in zip(rows.bindings, names, strict=False))
    return replace(rows, bindings=renamed + rows.bindings[len(names) :])


def _query(context: Context, query: Node, outer: Definitions) -> Relation:
    """A query inside another. Its rows keep their owners, and ORDER BY means nothing."""
    definitions = defined(query, outer)
    if query.args.get("limit") or query.args.get("offset"):
        refuse(
            query, "with LIMIT inside a query, one unit's rows could push out another's. Put it outermost."
        )
    if isinstance(query, exp.Subquery):
        only(query, "this")
        return _query(context, query.this, definitions)
    if isinstance(query, exp.Union):
        only(query, "this", "expression", "distinct", "with_", "order")
        left, right = (_query(context, side, definitions) for side in (query.this, query.expression))
        rows = union_all(context, left, right, query)
        return _distinct(context, query, rows) if query.args.get("distinct") else rows
    if not isinstance(query, exp.Select):
        refuse(query, f"{query.key.upper()} is not supported. Use SELECT, UNION ALL, IN or EXISTS.")
    only(query, "expressions", "from_", "joins", "where", "group", "having", "distinct", "order", "with_")
    rows, outputs = _rows(context, query, definitions)
    if is_aggregated(query):
        rows, outputs = per_unit.aggregate(
            context, query, rows, group(query, rows.bindings, outputs), outputs
        )
    rows = _project(context, rows, outputs)
    if distinct := query.args.get("distinct"):
        only(distinct)
        return _distinct(
            context,
            exp.Select(expressions=[item.copy() for item in query.expressions], distinct=exp.Distinct()),
            rows,
        )
    return rows


def _distinct(context: Context, node: Node, rows: Relation) -> Relation:
    keys: list[Node] = [column_node(column, column) for column in rows.columns]
    return replace(per_unit.aggregate(context, node, rows, Grouping(keys), [])[0], bindings=rows.bindings)


def _project(context: Context, rows: Relation, outputs: Sequence[Output]) -> Relation:
    selected, lists, bindings = {}, [], []
    for output in outputs:
        pieces = per_unit.pieces(context, output.node)
        scalar = pieces or compile_scalar(context, output.node)
        column = scalar.sql if scalar.sql in rows.columns else context.column(scalar.facts)
        selected[column] = scalar.term
        bindings.append(Binding(output.name, None, column))
        if pieces:
            lists.append(column)
    if not selected:
        raise InputError("A subquery selects no columns. Name at least one.")
    items = [*rows.owner, *(f"{term.sql} AS {column}" for column, term in selected.items())]
    sql = f"SELECT {', '.join(items)} FROM ({rows.sql})"
    links = rows.links + computed({column: term for column, term in selected.items() if column not in lists})
    rows = replace(rows, sql=sql, columns=tuple(selected), bindings=tuple(bindings), links=links)
    return _unnested(context, rows, lists) if lists else rows


def _unnested(context: Context, rows: Relation, lists: Sequence[str]) -> Relation:
    sql = rows.sql
    if context.workload and rows.private:
        others = context.texts(column for column in rows.columns if column not in lists)
        sql = context.workload.unnest(sql, lists, others)
    opened = ", ".join(f"unnest({name}) AS {name}" for name in lists)
    return replace(rows, sql=f"SELECT * REPLACE ({opened}) FROM ({sql})", single=False, whole=None)


def _lift(context: Context, rows: Relation, node: Node, definitions: Definitions) -> tuple[Relation, Node]:
    """Replace each IN or EXISTS subquery by a column that a join computes, since TRY cannot wrap a subquery."""

    def lift(part: Node) -> Node:
        nonlocal rows
        if isinstance(part, exp.Exists):
            rows, result = _exists(context, rows, part, definitions)
        elif isinstance(part, exp.In) and part.args.get("query"):
            rows, result = _in(context, rows, part, definitions)
        else:
            return part.copy() if isinstance(part, exp.Query) else part  # a new node ends the descent
        return result

    lifted = node.transform(lift)
    return rows, lifted


def _in(context: Context, rows: Relation, node: exp.In, definitions: Definitions) -> tuple[Relation, Node]:
    inner = _query(context, node.args["query"], definitions)
    if len(inner.bindings) != 1:
        refuse(node, "the subquery after IN must select one column.")
    rows, sought = _lift(context, rows, node.this, definitions)
    ours, theirs = (
        resolve(sought, rows.bindings),
        column_node(inner.bindings[0].column, inner.bindings[0].name),
    )
    equality = Equality(compile_scalar(context, ours), compile_scalar(context, theirs))
    rows, found = mark(context, rows, inner, [equality], node)
    unknown: Node = exp.Paren(this=ours).is_(exp.Null())
    # As in SQL: a NULL in the list makes a miss unknown, and nothing is in an empty list.
    if not inner.private:
        rows, has_any = mark(context, rows, inner, [], node)
        rows, has_null = mark(context, rows, filtered(context, inner, theirs.is_(exp.Null())), [], node)
        unknown = exp.or_(exp.and_(unknown, has_any), has_null)
    result = exp.case().when(found, exp.true()).when(unknown, exp.Null()).else_(exp.false())
    result.meta[NEEDS_MARKER] = found.name
    return rows, result


def _exists(context: Context, rows: Relation, node: exp.Exists, outer: Definitions) -> tuple[Relation, Node]:
    select = node.this
    if not isinstance(select, exp.Select) or is_aggregated(select):
        refuse(node, "EXISTS takes a plain SELECT. Use IN for a subquery that aggregates.")
    only(select, "expressions", "from_", "joins", "where", "with_", "distinct")
    definitions = defined(select, outer)
    inner = _from(context, select, definitions)

    def is_inner(part: Node) -> bool:
        return all(matches(inner.bindings, c) or not matches(rows.bindings, c) for c in _own_columns(part))

    # What it selects is never computed, but a misspelt name is still a mistake.
    for column in (c for item in select.expressions for c in _own_columns(item) if not c.is_star):
        resolve(column, inner.bindings if is_inner(column) else rows.bindings)

    equalities, where = [], select.args.get("where")
    for test in conjuncts(where and where.this):
        if is_inner(test):
            inner = _where(context, inner, test, definitions)
        elif isinstance(test, exp.EQ) and is_inner(test.left) != is_inner(test.right):
            ours, theirs = (test.right, test.left) if is_inner(test.left) else (test.left, test.right)
            ours, theirs = resolve(ours, rows.bindings), resolve(theirs, inner.bindings)
            equalities.append(Equality(compile_scalar(context, ours), compile_scalar(context, theirs)))
        else:
            refuse(test, "EXISTS can refer to the outer row only by equalities. Use a join for other tests.")
    return mark(context, rows, inner, equalities, node)


def _own_columns(node: Node) -> list[exp.Column]:
    """Those outside its subqueries."""
    return [c for c in node.walk(prune=lambda n: isinstance(n, exp.Query)) if isinstance(c, exp.Column)]
