"""A statement, as what is measured with noise and what is only computed from the noisy result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlglot import exp

from dither._internal.core.ownership import Catalog, Reads
from dither._internal.core.sql import pivots, selects
from dither._internal.core.sql.calls import Call, calls_in, read_call
from dither._internal.core.sql.context import Context, Facts, Figure, Relation, Released, Summary
from dither._internal.core.sql.grouping import Grouping, group
from dither._internal.core.sql.levels import keys_and_calls
from dither._internal.core.sql.per_unit import sort_key
from dither._internal.core.sql.proportions import compares_counts
from dither._internal.core.sql.reads import columns_reached
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.subqueries import is_parked_in
from dither._internal.core.sql.summaries import carried_by, is_of_moments
from dither._internal.core.sql.syntax import Node, is_call, priority_in, refuse, shape
from dither._internal.core.sql.workload import Workload
from dither._internal.errors import InputError
from dither._internal.files import Connection, Table
from dither._internal.kinds.query.aggregations import Aggregation, aggregation, empty_tables, with_tables
from dither._internal.spec import NUMERIC, TEMPORAL

_MAX_MEASURED = 64  # tables of one statement
_MAX_PRIORITY = 1000


class Terms(NamedTuple):
    """What holds for all the statements of a request."""

    weight: str | None  # the column of survey weights
    unit_rows: int | None  # the most rows of a unit, where the work that one can cause must be bounded


@dataclass(frozen=True)
class Column:
    name: str
    parts: tuple[Facts, ...]  # one, unless it is a list
    is_list: bool = False

    @property
    def has_interval(self) -> bool:
        return any(part.figures and part.type in NUMERIC + TEMPORAL for part in self.parts)

    @property
    def figure(self) -> Figure | None:
        """The one that it shows unchanged, if there is one."""
        (part, *others) = self.parts
        return (
            min(part.figures)
            if part.plain and len(part.figures) == 1 and not (others or self.is_list)
            else None
        )


@dataclass(frozen=True)
class Expression:
    """Over the keys and aggregates of one released table."""

    node: Node
    scalar: Scalar


@dataclass(frozen=True)
class RowWise:
    """The rest of a SELECT that shows each group of one released table by itself."""

    table: str
    stored: dict[str, str]  # the name in that table of each generated column, keys first
    keys: tuple[str, ...]
    values: tuple[Expression, ...]
    having: str | None
    order: tuple[str, ...]
    first_order: Expression | None
    limit: int | None
    offset: int
    distinct: bool


class Widening(NamedTuple):
    """A query's last columns are a key and some aggregates, which are to become columns for each value of that key."""

    suffixes: Sequence[str]  # for each aggregate
    limit: int | None


@dataclass(frozen=True)
class Composed:
    """Any query of released and public tables. It gives each part of each column in turn."""

    sql: str
    public: Mapping[str, Table]  # by their names in the SQL
    deciding: frozenset[Figure]  # the figures that choose its rows
    pivot: Widening | None
    texts: Sequence[str]  # those that it compares with something, which may be keys
    sought: Sequence[
        tuple[str, str]
    ] = ()  # released tables, with SQL for the keys that outer joins look for in them
    is_by_group: bool = False  # each row is one group of private rows, at most with its share of a total


@dataclass(frozen=True)
class Statement:
    name: str
    aggregations: tuple[Aggregation, ...]  # each after those that it waits for
    columns: tuple[Column, ...]
    result: RowWise | Composed
    reads: Reads
    workload: Workload | None  # if the work that one unit can cause is bounded
    priority: float  # how many times the usual share of the budget its tables get


def compile_statement(
    catalog: Catalog, connection: Connection, name: str, tree: Node, terms: Terms
) -> Statement:
    compiler = _Compiler(catalog, connection, tree, terms)
    columns, result = compiler.compiled()
    _require_distinct_names(columns)
    made, context = compiler.used(result), compiler.context
    if len({each.table for each in made}) > _MAX_MEASURED:
        raise InputError(f"The statement needs more than {_MAX_MEASURED} separate measurements. Simplify it.")
    empty = empty_tables(made)
    for sql in dict.fromkeys(each.rows.sql for each in made):
        context.rehearse(with_tables(sql, empty))
    if isinstance(result, Composed):
        sought = [(each.released.table, each.sought) for each in context.summaries.values() if each.sought]
        result = replace(result, sought=[(table, sql) for table, sql in sought if table in result.sql])
        context.rehearse(with_tables(result.sql, empty))
    return Statement(name, made, columns, result, compiler.reads, context.workload, _priority(tree))


def _priority(tree: Node) -> float:
    written = priority_in(tree)
    try:
        priority = 1.0 if written is None else float(written)
    except ValueError:
        priority = 0
    if not 1 / _MAX_PRIORITY <= priority <= _MAX_PRIORITY:
        raise InputError(
            f"A priority is a number from {1 / _MAX_PRIORITY} to {_MAX_PRIORITY}, as in `-- priority: 3`, and not "
            f"{(written or '')[:40]!r}."
        )
    return priority


class _Compiler:
    def __init__(self, catalog: Catalog, connection: Connection, tree: Node, terms: Terms) -> None:
        self._weight = terms.weight
        self._catalog, self._tree, self._made = catalog, tree, list[tuple[Aggregation, Released]]()
        self.context = Context(
            catalog.spec, connection, release=self._release, public_value=self._public_value
        )
        self.context.constants = [
            part for part in tree.find_all(exp.Literal) if part.find_ancestor(exp.Predicate, exp.Case)
        ]
        if terms.unit_rows:
            self.context.workload = Workload(terms.unit_rows, self._public_value)

    @property
    def reads(self) -> Reads:
        weight = [exp.column(self._weight)] if self._weight else []
        return columns_reached(self._catalog.spec, self.context.tables, [self._tree, *weight])

    def _public_value(self, query: str) -> float:
        ((value,),) = self._catalog.public_rows(query, self.reads).rows()
        return float(value or 0)

    def _release(self, node: Node, rows: Relation, keys: Sequence[Node], calls: Sequence[Call]) -> Released:
        self._made.append(aggregation(self.context, node, rows, keys, calls, self._weight))
        return self._made[-1][1]

    def compiled(self) -> tuple[tuple[Column, ...], RowWise | Composed]:
        tree, scope = self._tree, selects.scope_of(self.context)
        if pivot := pivots.outermost(tree):
            inner = scope.within(tree).within(pivot) if pivot is not tree else scope.within(tree)
            if long := pivots.as_long(pivot, inner.rows(pivots.source_of(pivot)).bindings):
                long[0].set("order", tree.args["order"].copy() if tree.args.get("order") else None)
                return self._composed(inner.rows(long[0]), Widening(long[1], selects.count_in(tree, "limit")))
        if not isinstance(tree, exp.Select):
            return self._composed(scope.rows(tree))
        clauses = selects.clauses_of(scope.within(tree), tree)
        if grouping := self._row_wise_grouping(clauses):
            return self._row_wise(clauses, grouping)
        columns, result = self._composed(selects.finished(self.context, clauses))
        return columns, replace(result, is_by_group=_is_by_group(clauses))

    def used(self, result: RowWise | Composed) -> tuple[Aggregation, ...]:
        """Those that the result reads, or that these wait for. A subquery that was only looked at is not measured."""
        needed = {result.table} if isinstance(result, RowWise) else self.context.released_in(result.sql)
        for made, _ in reversed(self._made):
            if made.table in needed:
                needed |= made.waits_for
        uses = Counter(made.table for made, _ in self._made)
        summaries = {
            id(each.released): each for each in self.context.summaries.values() if not each.is_read_across
        }
        return tuple(
            self._narrowed(made, summaries.get(id(released))) if uses[made.table] == 1 else made
            for made, released in self._made
            if made.table in needed
        )

    def _narrowed(self, made: Aggregation, summary: Summary | None) -> Aggregation:
        """If only its largest groups are used, or only those that public rows look up."""
        if summary and summary.ranked and (top := made.aggregates.get(summary.ranked[0].column)):
            return replace(made, top=(top, summary.ranked[1]))
        is_found = made.aggregates and not any(key.facts.known for key in made.keys.values())
        if not (summary and summary.sought and is_found) or self.context.released_in(summary.sought):
            return made
        return replace(made, sought=summary.sought)

    def _row_wise_grouping(self, clauses: selects.Clauses) -> Grouping | None:
        """If the SELECT measures its own rows, and each row of its answer follows from one group."""
        context, select, distinct = self.context, clauses.select, clauses.select.args.get("distinct")
        if not (clauses.rows.private and (clauses.grouping or distinct)) or clauses.qualify != exp.true():
            return None
        grouping = clauses.grouping or group(select, clauses.rows.bindings, clauses.outputs)
        others = exp.Window | exp.Explode | exp.Array | exp.Grouping | exp.GroupingId
        outside = (part for node in clauses.nodes for part in node.walk(prune=is_call))
        if grouping.has_levels or any(isinstance(part, others) for part in outside):
            return None
        if any(map(is_parked_in, [*clauses.nodes, *grouping.keys])):
            return None
        if any(compares_counts(context, output.node) for output in clauses.outputs):
            return None
        calls = [read_call(call) for node in clauses.nodes for call in calls_in(node)]
        if any(call.function == "mode" or is_of_moments(context, call) for call in calls):
            return None
        parts: list[Node | Call] = [*grouping.keys, *calls]
        return (
            None
            if any(carried_by(context, clauses.rows, grouping.keys, part) for part in parts)
            else grouping
        )

    def _row_wise(self, clauses: selects.Clauses, grouping: Grouping) -> tuple[tuple[Column, ...], RowWise]:
        context, select = self.context, clauses.select
        found = {shape(call): call for node in clauses.nodes for call in calls_in(node)}
        if not (found or grouping.keys):
            raise InputError("The query selects only constants. Ask for an aggregate, such as COUNT(*).")
        rows, keys, calls = keys_and_calls(
            context, select, clauses.rows, grouping.keys, list(found.values()), clauses.subqueries
        )
        made, released = aggregation(context, select, rows, keys, calls, self._weight)
        own = {name: context.column(facts) for name, facts in dict([*released.keys, *released.calls]).items()}
        key_columns = [own[name] for name, _ in released.keys]
        of_call = {call: own[name] for call, (name, _) in zip(found, released.calls, strict=True)}

        def after(node: Node, condition: bool = False) -> Expression:
            node = grouping.rewrite(node, key_columns, lambda call: of_call[shape(call)])
            return Expression(node, compile_scalar(context, node, condition=condition, public=True))

        values, order = (
            [after(output.node) for output in clauses.outputs],
            [after(item.this) for item in clauses.order],
        )
        result = RowWise(
            table=released.table,
            stored={column: name for name, column in own.items()},
            keys=tuple(dict.fromkeys(key_columns)),
            values=tuple(values),
            having=None if clauses.having == exp.true() else after(clauses.having, condition=True).scalar.sql,
            order=tuple(
                sort_key(key.scalar.sql, item) for key, item in zip(order, clauses.order, strict=True)
            ),
            first_order=order[0] if order else None,
            limit=selects.count_in(select, "limit"),
            offset=selects.count_in(select, "offset") or 0,
            distinct=bool(select.args.get("distinct") and clauses.grouping),
        )
        is_ranked = order and order[0].scalar.facts.plain and clauses.order[0].args.get("desc")
        if is_ranked and result.limit is not None and not (result.having or result.distinct):
            made = replace(
                made, top=(made.aggregates[result.stored[order[0].scalar.sql]], result.limit + result.offset)
            )
        self._made.append((made, released))
        # Only a number has an interval here.
        facts = (
            v.scalar.facts if v.scalar.facts.type in NUMERIC else Facts(v.scalar.facts.type) for v in values
        )
        return tuple(
            Column(output.name, (each,)) for output, each in zip(clauses.outputs, facts, strict=True)
        ), result

    def _composed(self, rows: Relation, pivot: Widening | None = None) -> tuple[tuple[Column, ...], Composed]:
        context = self.context
        if rows.private:
            refuse(
                self._tree,
                "it would return private rows as they are. Ask for aggregates, such as "
                "COUNT(*) or AVG(x), in the outermost SELECT. For lifelike rows, use `dither synth`.",
            )
        bindings = [binding for binding in rows.bindings if binding.starred]
        parts = [binding.elements or (binding.column,) for binding in bindings]
        if not rows.ordered:
            rows = selects.sorted_by(context, rows, [])
        selected = ", ".join(
            f"{column} AS out{i}" for i, column in enumerate(c for each in parts for c in each)
        )
        sql, spec, public = f"SELECT {selected} FROM ({rows.sql})", context.spec, {}
        for name in self.reads:
            if spec.tables[name].public and table_sql(name) in sql:
                fields = ", ".join(f"f{i}" for i in range(len(spec.tables[name].columns)))
                public[table_sql(name)] = self._catalog.public_rows(
                    f"SELECT {fields} FROM {table_sql(name)}", self.reads
                )
        columns = (
            Column(binding.name, tuple(context.facts[column] for column in each), bool(binding.elements))
            for binding, each in zip(bindings, parts, strict=True)
        )
        texts = sorted({each.name for each in context.constants if each.is_string})
        return tuple(columns), Composed(sql, public, frozenset(context.deciding), pivot, texts)


def _is_by_group(clauses: selects.Clauses) -> bool:
    windows = [window for node in clauses.nodes for window in node.find_all(exp.Window)]
    are_totals = all(isinstance(each.this, exp.Sum) and not each.args.get("order") for each in windows)
    is_cut = (
        clauses.select.args.get("limit") or clauses.select.args.get("offset") or clauses.qualify != exp.true()
    )
    return bool(clauses.rows.private and clauses.grouping and are_totals and not is_cut)


def _require_distinct_names(columns: Sequence[Column]) -> None:
    names = [column.name for column in columns]
    names += [f"{column.name}_{end}" for column in columns if column.has_interval for end in ("low", "high")]
    folded = [name.casefold() for name in names]
    for name in names:
        if not name or folded.count(name.casefold()) > 1:
            raise InputError(
                f"The answer cannot have {'two columns' if name else 'a column'} named {name!r} (NAME_low and "
                "NAME_high are kept for intervals). Give it another name with AS."
            )
