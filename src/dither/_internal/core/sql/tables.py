"""Scans, filters and added columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import domains
from dither._internal.core.sql.codes import require_not_missing
from dither._internal.core.sql.context import UNIT, Binding, Context, Facts, Filtered, Relation
from dither._internal.core.sql.links import where
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.scalars import compile_scalar, generate
from dither._internal.core.sql.syntax import Node, bare, conjuncts
from dither._internal.errors import InputError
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
    columns, unfiltered = tuple(b.column for b in bindings), Filtered(sql, sql, name, ())
    return Relation(
        sql, columns, tuple(bindings), not table.public, table.row_unit, name, last_filter=unfiltered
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
        test = compile_scalar(context, part, condition=True, public=not relation.private)
        context.deciding |= test.facts.figures
        tests.append(f"({test.sql})")
        links = where(links, part, test.term, lambda column: context.facts[column].type)
        if len(test.reads) == 1:
            (name,) = test.reads
            context.facts[name] = replace(context.facts[name], tests=(*context.facts[name].tests, test.sql))
        if test.facts.known:
            conditions += (test.facts.known,)
        elif isinstance(part, exp.In | exp.EQ) and relation.private:
            _note_listed(context, part)
    sql = f"FROM ({relation.sql}) WHERE {' AND '.join(tests)}"
    before = relation.as_filtered
    last = replace(before, sql=sql, tests=(*before.tests, *conjuncts(condition)))
    return replace(relation, sql=sql, whole=None, conditions=conditions, links=links, last_filter=last)


def _note_listed(context: Context, test: exp.In | exp.EQ) -> None:
    """country IN ('DE', 'FR') lists the keys as well as declaring them would. So does left(code, 2) IN (...)."""
    values, subject = test.expressions or [test.expression], bare(test.this)
    if not (subject.find(exp.Column) and all(value.is_string or value.is_int for value in values)):
        return
    scalar = compile_scalar(context, subject)
    if scalar.facts.origin:
        require_not_missing(context.spec, scalar.facts.origin, values)
    if all(value.is_string if scalar.facts.type == "text" else value.is_int for value in values):
        is_column = isinstance(subject, exp.Column)
        column = subject.name if is_column else context.column(Facts(scalar.facts.type))
        known = domains.listed(column, [generate(value) for value in values], scalar.facts.type)
        if is_column:
            context.facts[column] = replace(scalar.facts, known=known)
        else:
            context.listed[scalar.sql] = known


def extended(context: Context, rows: Relation, nodes: Sequence[Node]) -> tuple[Relation, list[str]]:
    """The same rows, with a new column for each expression."""
    scalars = [compile_scalar(context, node, public=not rows.private) for node in nodes]
    columns = [context.column(scalar.facts) for scalar in scalars]
    return with_columns(rows, dict(zip(columns, (scalar.sql for scalar in scalars), strict=True))), columns


def with_columns(rows: Relation, added: Mapping[str, str]) -> Relation:
    selected = "".join(f", {sql} AS {column}" for column, sql in added.items())
    return replace(rows, sql=f"SELECT *{selected} FROM ({rows.sql})", columns=(*rows.columns, *added))


def named(rows: Relation, table: str | None, names: Sequence[str] = ()) -> Relation:
    """With a new name for the table, and for its first columns."""
    if len(names) > len(rows.bindings):
        raise InputError(f"{len(names)} column names are given for a table of {len(rows.bindings)} columns.")
    names = [*names, *(binding.name for binding in rows.bindings[len(names) :])]
    bindings = (replace(b, name=name, table=table) for b, name in zip(rows.bindings, names, strict=True))
    return replace(rows, bindings=tuple(bindings))
