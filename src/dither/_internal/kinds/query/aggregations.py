"""The aggregates across units that a statement asks for. Each set of them becomes a released table.

Tables and columns are named by what they measure, so a figure that is asked for twice is measured once.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.context import Context, Facts, Figure, Known, Relation, Released, Root
from dither._internal.core.sql.domains import branch_values
from dither._internal.core.sql.lookups import mark
from dither._internal.core.sql.matching import Equality
from dither._internal.core.sql.names import columns_of
from dither._internal.core.sql.public_keys import with_public_keys
from dither._internal.core.sql.scalars import Scalar, compile_scalar, known_by_columns
from dither._internal.core.sql.summaries import REST
from dither._internal.core.sql.syntax import Node, bare, refuse, written
from dither._internal.files import SQL_TYPES, Table, column_of, literal
from dither._internal.kinds.query import split_rules
from dither._internal.kinds.query.aggregates import Aggregate, read_aggregate
from dither._internal.kinds.query.meaning import Meaning, quantity_of, tests_of
from dither._internal.kinds.query.splits import Split, split_of
from dither._internal.kinds.query.trusted.split_sums import Lookup
from dither._internal.kinds.query.weights import weighted, with_weights
from dither._internal.spec import ColumnType

_COLUMN_OR_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\bc\d+\b""")


@dataclass(frozen=True)
class Aggregation:
    table: str
    family: str  # the same for all that are over the same rows
    numbering: tuple[str, ...]  # the generated columns of those rows, as they first appear
    rows: Relation
    keys: dict[str, Scalar]  # by column; those that must be selected privately come first
    key_names: dict[str, str]  # as the user wrote them
    aggregates: dict[str, Aggregate]  # by column
    lookups: tuple[Lookup, ...]  # the joins whose keys must be unique, for the sake of a split sum
    waits_for: frozenset[str]  # the released tables that its rows read
    leans_on: frozenset[Figure]  # the figures in those that choose or change its rows
    lacks: frozenset[str]  # those of them whose held-back groups take rows away from it
    meaning: Meaning
    splits: dict[str, Split]  # by column
    plain_rows: str  # SQL for its rows, and below for its keys, before undeclared keys are made NULL
    plain_keys: dict[str, Scalar]
    top: tuple[Aggregate, int] | None = None  # if only so many groups are used, those with the most of this
    sought: str | None = None  # if only some groups are used: SQL over public tables that lists their keys

    def renaming(self, other: "Aggregation") -> Callable[[str], str]:
        """From SQL over its own columns to SQL over those of another that has the same source."""
        return _renaming(self.numbering, other.numbering)

    def in_terms_of(self, other: "Aggregation") -> dict[str, Aggregate]:
        change = self.renaming(other)
        return {column: aggregate.with_sql(change) for column, aggregate in self.aggregates.items()}


def type_of(aggregate: Aggregate) -> ColumnType:
    return "integer" if aggregate.is_integer else "number"


def aggregation(
    context: Context,
    node: Node,
    rows: Relation,
    nodes: Sequence[Node],
    calls: Sequence[Call],
    weight_name: str | None,
) -> tuple[Aggregation, Released]:
    rows, weight = with_weights(context, rows, weight_name) if weight_name else (rows, None)
    found = (name for name in _COLUMN_OR_QUOTED.findall(rows.sql) if name.startswith("c"))
    numbering = tuple(dict.fromkeys(found))
    standard = _renaming(numbering, [f"n{i}" for i in range(len(numbering))])
    family = _digest(standard(rows.sql))

    rows = with_public_keys(context, rows, columns_of(*nodes))
    keys = _tied_together(context, nodes, [_key(context, key) for key in nodes])
    key_columns = [f"k_{_digest(standard(key.sql))}" for key in keys]

    def measured(call: Call) -> Aggregate:
        aggregate = _aggregate(context, rows, call)
        return weighted(context, call, aggregate, weight) if weight else aggregate

    aggregates = list(map(measured, calls))
    columns = [f"a_{_digest(repr(aggregate.with_sql(standard)))}" for aggregate in aggregates]
    asked = dict(zip(columns, zip(calls, aggregates, strict=True), strict=True))
    meaning = _meaning(context, rows, standard, dict(zip(key_columns, nodes, strict=True)), asked)
    named = _naming(context, rows, standard)
    splits = {
        column: split
        for column, pair in asked.items()
        if (split := split_of(context, *pair, measured, named))
    }
    table = f"released_{_digest(family, *sorted(set(key_columns)))}"

    lookups = tuple[Lookup, ...]()
    if any(aggregate.argument.threshold for aggregate in aggregates):
        lookups = tuple(split_rules.lookups(context, node, rows))
        rows = replace(rows, single=context.spec.row_unit)
        for key_node, key in zip(nodes, keys, strict=True):
            split_rules.require_public(key_node, key)
    earlier = frozenset(context.released_in(rows.sql))
    read = context.figures(columns_of(*nodes, *(part for call in calls for part in call.nodes)))
    lacks = _lacking(context, rows, [key.sql for key in keys])
    plain_rows, plain_keys = rows.sql, dict(zip(key_columns, keys, strict=True))
    rows, keys = _undeclared_as_null(context, rows, keys, node)
    if context.workload:
        context.workload.carry(1 + len(keys) + len(aggregates))
    by_column = dict(zip(key_columns, keys, strict=True))
    made = Aggregation(
        table=table,
        family=family,
        numbering=numbering,
        rows=rows,
        keys=dict(sorted(by_column.items(), key=lambda item: item[1].facts.known is not None)),
        key_names={column: written(key) for column, key in zip(key_columns, nodes, strict=True)},
        aggregates=dict(zip(columns, aggregates, strict=True)),
        lookups=lookups,
        waits_for=earlier,
        leans_on=frozenset(figure for figure in read | context.deciding if figure.table in earlier),
        lacks=lacks,
        meaning=meaning,
        splits=splits,
        plain_rows=plain_rows,
        plain_keys=plain_keys,
    )
    figures = [
        (
            column,
            Facts(
                type_of(aggregate),
                figures=frozenset({Figure(table, column)}),
                span=aggregate.possible,
                plain=True,
            ),
        )
        for column, aggregate in zip(columns, aggregates, strict=True)
    ]
    shown = [
        (column, Facts(key.facts.type, growth=key.facts.growth))
        for column, key in zip(key_columns, keys, strict=True)
    ]
    return made, Released(
        table, shown, figures, frozenset(i for i, key in enumerate(keys) if not key.facts.known)
    )


def _naming(context: Context, rows: Relation, standard: Callable[[str], str]) -> Callable[[Node], Node]:
    """From generated columns to names that are the same in every statement."""

    def rename(part: Node) -> Node:
        if isinstance(part, exp.Column):
            origin = context.facts[part.name].origin if rows.as_filtered.table else None
            part.set("this", exp.to_identifier(origin[1] if origin else standard(part.name), quoted=True))
        return part

    return lambda node: node.transform(rename)


def _meaning(
    context: Context,
    rows: Relation,
    standard: Callable[[str], str],
    keys: Mapping[str, Node],
    calls: Mapping[str, tuple[Call, Aggregate]],
) -> Meaning:
    filtered, named = rows.as_filtered, _naming(context, rows, standard)
    read = columns_of(*keys.values(), *(node for call, _ in calls.values() for node in call.nodes))
    return Meaning(
        source=filtered.table or _digest(standard(filtered.source)),
        tests={text: test for each in filtered.tests for text, test in tests_of(each, named).items()},
        keys={column: named(key) for column, key in keys.items()},
        quantities={column: quantity_of(*pair, named) for column, pair in calls.items()},
        filters={column: tests_of(call.condition, named) for column, (call, _) in calls.items()},
        arguments={column: call.argument and named(call.argument) for column, (call, _) in calls.items()},
        types={named(exp.column(column)).name: context.facts[column].type for column in read},
    )


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def _renaming(old: Sequence[str], new: Sequence[str]) -> Callable[[str], str]:
    names = dict(zip(old, new, strict=True))
    return lambda sql: _COLUMN_OR_QUOTED.sub(lambda found: names.get(found[0], found[0]), sql)


def _aggregate(context: Context, rows: Relation, call: Call) -> Aggregate:
    unit = context.spec.unit.name
    if call.function in ("first", "string_agg"):
        refuse(
            call.node,
            f"across {unit}s, it would show one {unit}'s own value. Take it for each {unit} in a subquery, and count "
            "or average the results; or use mode for the commonest value.",
        )
    if call.is_distinct:
        refuse(
            call.node,
            f"across {unit}s, DISTINCT goes with COUNT. Take DISTINCT rows in a subquery.",
        )
    if call.function == "other":
        refuse(
            call.node,
            f"across {unit}s, the aggregates are COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN, quantiles, mode, CORR, "
            "COVAR and regr_*.",
        )
    return split_rules.with_threshold(context, call, read_aggregate(context, rows, call))


def _key(context: Context, node: Node) -> Scalar:
    """The hours that stand for a range of timestamps are not all its values, so those must be found."""
    key = compile_scalar(context, node)
    if key.facts.ids:
        unit = context.spec.unit.name
        refuse(
            node,
            f"each group would belong to one {unit}, and none could be released. To summarise figures for each {unit}, "
            f"group by a {unit} column that is never missing in a subquery, and aggregate outside.",
        )
    if key.facts.known and not key.facts.known.exhaustive:
        return replace(key, facts=replace(key.facts, known=None))
    return key


def _tied_together(context: Context, nodes: Sequence[Node], keys: Sequence[Scalar]) -> list[Scalar]:
    """The branches of a CASE list its values, but not which of them go with another key that reads the same column."""
    result = []
    for node, key in zip(nodes, keys, strict=True):
        others = (other for other in keys if other is not key and other.reads & key.reads)
        is_tied = any(not other.facts.known or other.sql in key.reads for other in others)
        if is_tied and branch_values(node):
            key = replace(
                key, facts=replace(key.facts, known=known_by_columns(context, bare(node), key.facts.type))
            )
        result.append(key)
    return result


def _lacking(context: Context, rows: Relation, keys: Sequence[str]) -> frozenset[str]:
    """Rows whose group was held back find nothing to join. That is harmless if they would be groups by themselves."""
    tables = set()
    for bridge in context.bridges:
        summary = context.summaries.get(bridge.rows.whole or "")
        if summary and bridge.rows.sql in rows.sql and bridge.keys_among(rows, keys) is None:
            tables.add(summary.released.table)
    return frozenset(tables)


def _undeclared_as_null(
    context: Context, rows: Relation, keys: Sequence[Scalar], node: Node
) -> tuple[Relation, list[Scalar]]:
    """Keys that their declaration does not list become NULL, so that their rows are kept as one group."""
    keys, by_root = list(keys), dict[Root, dict[int, Known]]()
    for place, key in enumerate(keys):
        if (known := key.facts.known) and known.root.partial:
            by_root.setdefault(known.root, {})[place] = known
    for root, members in by_root.items():
        columns = {place: context.column(Facts(keys[place].facts.type)) for place in members}
        selected = ", ".join(f"{members[place].sql} AS {column}" for place, column in columns.items())
        listed = Relation(f"SELECT {selected} FROM ({root.sql})", tuple(columns.values()), (), private=False)
        tests = [
            Equality(keys[place], Scalar(column, context.facts[column])) for place, column in columns.items()
        ]
        rows, found = mark(context, rows, listed, tests, node)
        for place in members:
            keys[place] = replace(keys[place], sql=f"CASE WHEN {found.name} THEN {keys[place].sql} END")
    return rows, keys


def empty_tables(aggregations: Sequence[Aggregation]) -> dict[str, Table]:
    types: dict[str, dict[str, ColumnType]] = {}
    for each in aggregations:
        own = types.setdefault(each.table, {REST: "boolean"})
        own |= {column: key.facts.type for column, key in each.keys.items()}
        own |= {column: type_of(aggregate) for column, aggregate in each.aggregates.items()}
    return {
        name: Table(tuple(own), tuple(own.values()), tuple(column_of([], kind) for kind in own.values()))
        for name, own in types.items()
    }


def with_tables(sql: str, tables: Mapping[str, Table]) -> str:
    """The same query, with the released tables that it names written into it, so that any engine can run it."""
    defined = []
    for name, table in tables.items():
        if name in sql:
            lists = (
                ", ".join("NULL" if value is None else literal(value) for value in column.tolist())
                for column in table.columns
            )
            items = (
                f"unnest(CAST([{values}] AS {SQL_TYPES[kind]}[])) AS {column}"
                for values, kind, column in zip(lists, table.types, table.names, strict=True)
            )
            defined.append(f"{name} AS MATERIALIZED (SELECT {', '.join(items)})")
    return f"WITH {', '.join(defined)} FROM ({sql})" if defined else sql
