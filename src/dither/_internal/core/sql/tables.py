"""Scans, filters and unions."""

from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import domains
from dither._internal.core.sql.context import UNIT, Binding, Context, Facts, Relation
from dither._internal.core.sql.joins import common_type
from dither._internal.core.sql.links import where
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.scalars import Scalar, compile_scalar, generate
from dither._internal.core.sql.syntax import Node, bare, conjuncts, refuse
from dither._internal.spec import NUMERIC, ProjectSpec, find_name


def scan(context: Context, written_name: str) -> Relation:
    name = find_name(written_name, context.spec.tables, "table")
    context.scanned(name)
    table = context.spec.tables[name]
    bindings = []
    for title, declared in table.columns.items():
        ends = declared.bounds or declared.values if declared.type in NUMERIC else None
        bounds = (0.0, 1.0) if declared.type == "boolean" else ends and (float(min(ends)), float(max(ends)))
        facts = Facts(
            declared.type, _ids(context.spec, name, title), bounds=bounds or None, origin=(name, title)
        )
        column = context.column(facts)
        context.facts[column] = replace(facts, known=domains.declared(column, declared))
        bindings.append(Binding(title, name, column))
    selected = (["owner"] if not table.public else []) + [
        f"f{i} AS {b.column}" for i, b in enumerate(bindings)
    ]
    sql = f"SELECT {', '.join(selected)} FROM {table_sql(name)}"
    return Relation(
        sql, tuple(b.column for b in bindings), tuple(bindings), not table.public, table.row_unit, name
    )


def _ids(spec: ProjectSpec, table: str, column: str) -> frozenset[str]:
    """The unit's column, a foreign key and the key that it refers to each settle a row's owner."""
    ids = {UNIT} if spec.tables[table].unit == column else set()
    for name, other in spec.tables.items():
        if link := other.via:
            if (name, link.column) == (table, column):
                ids |= _ids(spec, link.table, link.key)
            elif (link.table, link.key) == (table, column):
                ids.add(f"{table}.{column}")
    return frozenset(ids)


def filtered(context: Context, relation: Relation, condition: Node) -> Relation:
    tests, conditions, links = [], relation.conditions, relation.links
    for part in conjuncts(condition):
        test = compile_scalar(context, part, condition=True)
        tests.append(f"({test.sql})")
        links = where(links, part, test.term, lambda column: context.facts[column].type)
        if len(test.reads) == 1:
            (name,) = test.reads
            context.facts[name] = replace(context.facts[name], tests=(*context.facts[name].tests, test.sql))
        if test.facts.known:
            conditions += (test.facts.known,)
        elif isinstance(part, exp.In | exp.EQ) and isinstance(column := bare(part.this), exp.Column):
            # country IN ('DE', 'FR') lists the keys as well as declaring them would.
            values, facts = part.expressions or [part.expression], context.facts[column.name]
            if all(value.is_string if facts.type == "text" else value.is_int for value in values):
                known = domains.listed(column.name, [generate(value) for value in values], facts.type)
                context.facts[column.name] = replace(facts, known=known)
    sql = f"FROM ({relation.sql}) WHERE {' AND '.join(tests)}"
    return replace(relation, sql=sql, whole=None, conditions=conditions, links=links)


def union_all(context: Context, left: Relation, right: Relation, node: Node) -> Relation:
    if len(left.bindings) != len(right.bindings):
        refuse(node, "both sides of a UNION need the same number of columns.")
    if left.private != right.private:
        refuse(node, "rows of a public table have no owner, so they cannot be mixed with private rows.")
    bindings, ours, theirs = [], left.owner, right.owner
    for one, other in zip(left.bindings, right.bindings, strict=True):
        a, b = context.facts[one.column], context.facts[other.column]
        kind = common_type(a, b)
        bounds = a.bounds and b.bounds and (min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1]))
        column = context.column(
            Facts(kind, a.ids & b.ids, a.optional or b.optional, bounds, growth=max(a.growth, b.growth))
        )
        bindings.append(Binding(one.name, None, column))
        ours.append(f"{Scalar(one.column, a).cast(kind)} AS {column}")
        theirs.append(Scalar(other.column, b).cast(kind))
    sql = (
        f"SELECT {', '.join(ours)} FROM ({left.sql}) UNION ALL SELECT {', '.join(theirs)} FROM ({right.sql})"
    )
    return Relation(sql, tuple(b.column for b in bindings), tuple(bindings), left.private)
