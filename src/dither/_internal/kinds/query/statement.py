"""The outermost SELECT: what is measured with noise, and what is only computed from the noisy result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dither._internal.core import sql
from dither._internal.core.ownership import Catalog, Reads
from dither._internal.core.sql.context import Context, Facts, Known, Relation, Root
from dither._internal.core.sql.joins import Equality, mark
from dither._internal.core.sql.names import Output
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import Node, refuse
from dither._internal.errors import InputError
from dither._internal.files import Connection
from dither._internal.kinds.query import split_rules
from dither._internal.kinds.query.aggregates import Aggregate, read_aggregate
from dither._internal.kinds.query.trusted.split_sums import Lookup
from dither._internal.spec import NUMERIC, ProjectSpec


@dataclass(frozen=True)
class Column:
    """A column of the answer. `node` is written over key and aggregate columns."""

    name: str
    node: Node
    scalar: Scalar
    estimates: tuple[str, ...]  # the aggregate columns in it

    @property
    def has_interval(self) -> bool:
        return bool(self.estimates) and self.scalar.facts.type in NUMERIC


@dataclass(frozen=True)
class Statement:
    name: str
    rows: Relation
    keys: dict[str, Scalar]  # by column; those that must be selected privately come first
    key_names: dict[str, str]  # as the user wrote them
    aggregates: dict[str, Aggregate]  # by column
    columns: tuple[Column, ...]
    having: str | None
    order: tuple[str, ...]
    first_order: Column | None  # what the rows are ordered by first
    limit: int | None
    offset: int
    distinct: bool
    ranked_by: Aggregate | None  # the aggregate whose largest values a LIMIT keeps
    reads: Reads
    lookups: tuple[Lookup, ...]  # the joins whose keys must be unique, for the sake of a split sum
    workload: sql.Workload | None  # if the work that one unit can cause is bounded


@dataclass(frozen=True)
class _Draft:
    """A statement whose later clauses are still expressions over the rows."""

    select: exp.Select  # the one that aggregates
    definitions: sql.Definitions
    rows: Relation
    grouping: sql.Grouping
    outputs: Sequence[Output]
    having: Node | None
    order: Sequence[exp.Ordered]
    limit: int | None
    offset: int
    distinct: bool


def compile_statement(catalog: Catalog, connection: Connection, name: str, tree: exp.Query) -> Statement:
    spec = catalog.spec
    context = Context(spec, connection)

    def public_value(query: str) -> float:
        ((value,),) = catalog.public_rows(query, _reads(spec, context.tables, tree)).rows()
        return float(value or 0)

    if catalog.unit_rows:
        context.workload = sql.Workload(catalog.unit_rows, public_value)
    draft = _draft(context, tree, {})
    if not draft.rows.private:
        raise InputError(
            "The query reads no private table, so there is nothing to protect. Use any SQL tool."
        )
    context.rehearse(draft.rows)
    keys = [_key(context, node) for node in draft.grouping.keys]
    for node, key in zip(draft.grouping.keys, keys, strict=True):
        if key.facts.ids:
            refuse(
                node,
                f"each group would belong to one {spec.unit.name}, and none could be released. To summarise "
                "per-unit figures, group by it in a subquery and aggregate outside.",
            )
    rows, keys = _undeclared_as_null(context, draft.rows, keys, draft.select)
    key_columns = [context.column(Facts(key.facts.type)) for key in keys]
    columns_of: dict[Aggregate, str] = {}

    def call_column(call: sql.Call) -> str:
        aggregate = split_rules.with_threshold(context, call, read_aggregate(context, draft.rows, call))
        if aggregate not in columns_of:
            columns_of[aggregate] = context.column(Facts("integer" if aggregate.is_integer else "number"))
        return columns_of[aggregate]

    def after(node: Node, name: str = "", condition: bool = False) -> Column:
        node = draft.grouping.rewrite(node, key_columns, call_column)
        used = dict.fromkeys(c.name for c in node.find_all(exp.Column) if c.name not in key_columns)
        return Column(name, node, compile_scalar(context, node, condition=condition), tuple(used))

    columns = tuple(after(output.node, output.name) for output in draft.outputs)
    _require_distinct_names(columns)
    having = after(draft.having, condition=True).scalar.sql if draft.having else None
    order = [(after(item.this).scalar.sql, item.args) for item in draft.order]
    if not keys and not columns_of:
        raise InputError("The query selects only constants. Ask for an aggregate, such as COUNT(*).")
    aggregates = {column: aggregate for aggregate, column in columns_of.items()}
    ranked = order and order[0][1].get("desc") and draft.limit is not None and not (having or draft.distinct)
    by_column = dict(zip(key_columns, keys, strict=True))
    lookups = tuple[Lookup, ...]()
    if any(aggregate.argument.threshold for aggregate in columns_of):
        lookups = tuple(split_rules.lookups(context, draft.select, draft.definitions, rows))
        rows = replace(rows, single=spec.row_unit)
        for node, key in zip(draft.grouping.keys, keys, strict=True):
            split_rules.require_public(node, key)
    if context.workload:
        context.workload.carry(1 + len(keys) + len(aggregates))
    return Statement(
        name=name,
        rows=rows,
        keys=dict(sorted(by_column.items(), key=lambda item: item[1].facts.known is not None)),
        key_names={
            column: sql.written(key) for column, key in zip(key_columns, draft.grouping.keys, strict=True)
        },
        aggregates=aggregates,
        columns=columns,
        having=having,
        order=tuple(
            f"{value} {'DESC' if how.get('desc') else 'ASC'} NULLS {'FIRST' if how.get('nulls_first') else 'LAST'}"
            for value, how in order
        ),
        first_order=after(draft.order[0].this) if draft.order else None,
        limit=draft.limit,
        offset=draft.offset,
        distinct=draft.distinct,
        ranked_by=aggregates.get(order[0][0]) if ranked else None,
        reads=_reads(spec, context.tables, tree),
        lookups=lookups,
        workload=context.workload,
    )


def _draft(context: Context, query: Node, outer: sql.Definitions) -> _Draft:
    if isinstance(query, exp.Subquery):
        sql.only(query, "this")
        return _draft(context, query.this, outer)
    if not isinstance(query, exp.Select):
        refuse(
            query, "aggregate over the UNION ALL in a subquery, or answer several queries together with -f."
        )
    sql.only(
        query,
        "expressions",
        "from_",
        "joins",
        "where",
        "group",
        "having",
        "order",
        "limit",
        "offset",
        "distinct",
        "with_",
    )
    definitions = sql.defined(query, outer)
    if distinct := query.args.get("distinct"):
        sql.only(distinct)
    if not sql.is_aggregated(query) and not distinct:
        return _over_result(context, query, definitions)
    rows, outputs = sql.select_rows(context, query, definitions)
    grouping = sql.group(query, rows.bindings, outputs)
    return _Draft(
        query,
        definitions,
        rows,
        grouping,
        outputs,
        grouping.having(query, rows.bindings, outputs),
        _order(query, rows.bindings, outputs, outputs),
        _count(query, "limit"),
        _count(query, "offset") or 0,
        bool(distinct) and sql.is_aggregated(query),
    )


def _key(context: Context, node: Node) -> Scalar:
    """The hours that stand for a range of timestamps are not all its values, so those must be found."""
    key = compile_scalar(context, node)
    if key.facts.known and not key.facts.known.exhaustive:
        return replace(key, facts=replace(key.facts, known=None))
    return key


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


def _over_result(context: Context, select: exp.Select, definitions: sql.Definitions) -> _Draft:
    """A plain SELECT over one aggregating subquery only rearranges its noisy result."""
    source = select.args.get("from_")
    inner = source and sql.derived_table(source.this, definitions)
    if not source or not inner or select.args.get("joins"):
        sql.select_rows(context, select, definitions)  # a misspelt name is the more useful thing to hear
        raise InputError(
            "The query would return rows as they are. Ask for aggregates, such as COUNT(*) or AVG(x), in the "
            "outermost SELECT; for rows that look like the real ones, use `dither synth`."
        )
    draft = _draft(context, inner.query, inner.visible)
    if draft.limit is not None or draft.offset or draft.distinct:
        refuse(inner.query, "LIMIT and DISTINCT over aggregates belong in the outermost SELECT.")
    names = list(source.this.alias_column_names)
    names += inner.columns[len(names) :]
    given = [replace(o, name=names[i]) if i < len(names) else o for i, o in enumerate(draft.outputs)]
    select = select.copy()
    for column in select.find_all(exp.Column):
        if column.table.casefold() == source.this.alias_or_name.casefold():
            column.set("table", None)
    outputs: list[Output] = []
    for item in select.expressions:
        if item.is_star:
            sql.only(item.this if isinstance(item, exp.Column) else item)
            outputs += given
        else:
            name = item.output_name or sql.written(item)
            outputs.append(Output(name, sql.resolve(item.unalias(), (), [*outputs, *given])))
    where = select.args.get("where")
    tests = [
        test for test in (draft.having, where and sql.resolve(where.this, (), [*outputs, *given])) if test
    ]
    return replace(
        draft,
        outputs=outputs,
        having=exp.and_(*tests) if tests else None,
        order=_order(select, (), outputs, [*given, *outputs]) or draft.order,
        limit=_count(select, "limit"),
        offset=_count(select, "offset") or 0,
    )


def _order(
    select: exp.Select, bindings: Sequence[sql.Binding], outputs: Sequence[Output], aliases: Sequence[Output]
) -> list[exp.Ordered]:
    items = []
    for item in select.args["order"].expressions if select.args.get("order") else ():
        sql.only(item, "this", "desc", "nulls_first")
        if item.this.is_int and not 1 <= int(item.this.to_py()) <= len(outputs):
            refuse(select.args["order"], f"there is no column {item.this.sql()} in SELECT.")
        if isinstance(item.this, exp.Var):  # ORDER BY ALL
            nodes = [output.node for output in outputs]
        elif item.this.is_int:
            nodes = [outputs[int(item.this.to_py()) - 1].node]
        else:
            nodes = [sql.resolve(item.this, bindings, aliases, aliases_first=True)]
        items += [exp.Ordered(**{**item.args, "this": node.copy()}) for node in nodes]
    return items


def _count(select: exp.Select, clause: str) -> int | None:
    node = select.args.get(clause)
    if node is None:
        return None
    sql.only(node, "expression")
    if not node.expression.is_int or not 0 <= int(node.expression.to_py()) < 2**60:
        refuse(node, "it takes a whole number.")
    return int(node.expression.to_py())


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


def _reads(spec: ProjectSpec, tables: Sequence[str], tree: Node) -> Reads:
    """Every column that the statement could reach: those it names anywhere, or all after a star."""
    named = {identifier.name.casefold() for identifier in tree.find_all(exp.Identifier)}
    stars = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
    everything = stars or any(alias.columns for alias in tree.find_all(exp.TableAlias))
    return {
        table: [column for column in spec.tables[table].columns if everything or column.casefold() in named]
        for table in tables
    }
