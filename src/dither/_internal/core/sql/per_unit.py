"""Exact aggregates, which are safe when each group lies within one unit, or the rows are public.

Privacy. Private rows are always grouped by their owner too. Each aggregate's value follows from the set of its rows and
not from their order, which other units could change, and none can raise.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.bounding import clamped, exact_sum
from dither._internal.core.sql.calls import OF_PAIRS, Call
from dither._internal.core.sql.context import EXTREME, Context, Facts, Figure, Relation
from dither._internal.core.sql.functions import TEXT_BYTES
from dither._internal.core.sql.links import computed
from dither._internal.core.sql.names import columns_of
from dither._internal.core.sql.scalars import Scalar, compile_scalar, copied, generate
from dither._internal.core.sql.syntax import Node, refuse
from dither._internal.files import SQL_TYPES, column_type
from dither._internal.files.read.cells import normalised
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnType

LONGEST_JOINED = 2_000  # characters of a string_agg
_OF_ANY_TYPE = ("count", "distinct", "min", "max", "bool_or", "bool_and", "quantile_disc")


def aggregated(
    context: Context, rows: Relation, nodes: Sequence[Node], calls: Sequence[Call]
) -> tuple[Relation, list[str]]:
    """One row for each owner and group. Also the column of each key, and then of each call."""
    keys = [compile_scalar(context, node, public=not rows.private) for node in nodes]
    # A key that is a plain column keeps its name, and with it what is known about it.
    columns = [key.sql if key.sql in rows.columns else context.column(key.facts) for key in keys]
    if not rows.private:  # a group is known by its key, even if noise chose that
        for i, key in enumerate(keys):
            if key.facts.figures and not key.facts.plain:
                context.deciding |= key.facts.figures
                columns[i] = context.column(replace(key.facts, figures=frozenset()))
    selected = {column: key.sql for column, key in zip(columns, keys, strict=True)}
    by = [str(i + 1) for i in range(len(rows.owner) + len(selected))] + context.salted(
        [key.sql for key in keys]
    )
    links = rows.links + computed({column: key.term for column, key in zip(columns, keys, strict=True)})
    unique = frozenset(columns)
    for call in calls:
        sql, facts = exact(context, rows, call)
        columns.append(context.column(facts))
        selected[columns[-1]] = sql
    items = [*rows.owner, *(f"{sql} AS {column}" for column, sql in selected.items())]
    sql = f"SELECT {', '.join(items) or 1} FROM ({rows.sql}) GROUP BY {', '.join(by) or '()'}"
    single = rows.single or (rows.private and all(key.facts.is_unit for key in keys))
    if context.workload and rows.private:
        context.workload.carry(len(selected))
    result = Relation(sql, tuple(selected), (), rows.private, single, None, rows.conditions, links, unique)
    return context.by_owner(result), columns


def exact(context: Context, rows: Relation, call: Call, over: str = "") -> tuple[str, Facts]:
    """`over` is the clause that makes it a window."""
    compiler = _Compiler(context, rows, call, over)
    sql, facts = compiler.native() if call.function == "other" else compiler.compiled()
    read = columns_of(*call.nodes, call.node if call.function == "other" else exp.Null())
    figures = context.figures(read)
    if rows.private:
        return sql, replace(facts, figures=figures)
    if figures and call.function not in ("count", "sum", "avg", "first"):
        context.deciding |= figures
        figures |= {EXTREME}
    elif call.order:
        context.deciding |= context.figures(columns_of(*call.order))
    if not (figures or call.function in ("min", "max", "first")):  # noise may decide which rows there are
        figures = context.figures(rows.columns) or _all_figures(context, rows)
    return sql, replace(facts, figures=figures, span=_span(call, compiler.argument))


def _span(call: Call, argument: Scalar | None) -> tuple[float, float]:
    if call.function in ("count", "distinct") or call.function.startswith(("var", "stddev")):
        return 0, math.inf
    low, high = argument.facts.span if argument else (-math.inf, math.inf)
    if call.function == "sum":
        return 0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf
    is_among = call.function in ("min", "max", "first", "mode", "avg") or call.function.startswith("quantile")
    return (low, high) if is_among else (-math.inf, math.inf)


def _all_figures(context: Context, rows: Relation) -> frozenset[Figure]:
    return frozenset(Figure(table, "") for table in context.released_in(rows.sql))


def sort_key(value: str, item: exp.Ordered) -> str:
    how = item.args
    return f"{value} {'DESC' if how.get('desc') else 'ASC'} NULLS {'FIRST' if how.get('nulls_first') else 'LAST'}"


class _Compiler:
    def __init__(self, context: Context, rows: Relation, call: Call, over: str) -> None:
        self._context, self._rows, self._call = context, rows, call
        self._is_window = bool(over)
        self._workload = context.workload if rows.private else None
        self.argument = None if call.argument is None else self._scalar(call.argument)
        test = call.condition and self._scalar(call.condition, condition=True)
        self._suffix = (f" FILTER ({test.sql})" if test else "") + over

    def _scalar(self, node: Node, condition: bool = False) -> Scalar:
        return compile_scalar(self._context, node, condition=condition, public=not self._rows.private)

    def _sorting(self, columns: int) -> None:
        if self._workload:
            self._workload.sort(columns)

    def compiled(self) -> tuple[str, Facts]:
        call, argument = self._call, self.argument
        if argument is None:
            return f"count(*){self._suffix}", Facts("integer")
        if self._is_window and call.function in ("min", "max", "quantile_disc"):
            argument = copied(self._context, self._rows, argument)
        if call.function in _OF_ANY_TYPE:
            return self._of_any_type(argument)
        if call.function in ("first", "mode", "string_agg"):
            return self._in_order(argument)
        if argument.facts.type in TEMPORAL and call.function in ("avg", "quantile_cont"):
            seconds, _ = self._of_numbers(Scalar(f"epoch({argument.sql})", Facts("number")))
            return f"make_timestamp(CAST(({seconds}) * 1e6 AS BIGINT))", Facts("timestamp")
        return self._of_numbers(argument)

    def _of_any_type(self, argument: Scalar) -> tuple[str, Facts]:
        function, value, facts = self._call.function, argument.sql, argument.facts
        same = Facts(facts.type, bounds=facts.bounds, growth=facts.growth)
        match function:
            case "count":
                return f"count({value}){self._suffix}", Facts("integer")
            case "distinct":
                row = f"row({', '.join([value, *self._context.salted([value])])})"
                return f"count(DISTINCT CASE WHEN {value} NOTNULL THEN {row} END){self._suffix}", Facts(
                    "integer"
                )
            case "bool_or" | "bool_and":
                return f"{function}({argument.cast('boolean')}){self._suffix}", Facts(
                    "boolean", bounds=(0, 1)
                )
            case "quantile_disc":
                return f"quantile_disc({value}, {self._call.fraction}){self._suffix}", same
        return f"{function}({value}){self._suffix}", replace(
            same, ids=facts.ids, optional=not facts.settles_owner
        )

    def _in_order(self, argument: Scalar) -> tuple[str, Facts]:
        """Ties are broken by a hash of the row's own values, which favours no value, and then by the value."""
        call, value, facts = self._call, argument.sql, argument.facts
        keys = [self._scalar(item.this) for item in call.order]
        order = [sort_key(key.sql, item) for key, item in zip(keys, call.order, strict=True)]
        if call.function == "first" and self._rows.private:
            order.append(f"hash({', '.join([*(key.sql for key in keys), value])})")
        by = ", ".join([*order, value])
        self._sorting(len(keys) + 2)
        same = Facts(facts.type, bounds=facts.bounds, growth=facts.growth)
        if call.function == "first":
            is_plain = facts.plain and not any(key.facts.figures for key in keys)
            return f"first({value} ORDER BY {by}){self._suffix}", replace(same, plain=is_plain)
        if self._workload and (call.function == "mode" or call.is_distinct):
            self._workload.count_values()
        if call.function == "mode":  # DuckDB gives the first of the commonest values
            return f"mode({value} ORDER BY {value}){self._suffix}", same
        separator = call.other or exp.Literal.string(",")
        if not separator.is_string or len(separator.name) > 20:
            refuse(call.node, "the separator must be a constant of up to 20 characters.")
        if call.is_distinct and any(key.sql != value for key in keys):
            refuse(call.node, "with DISTINCT, it can be ordered only by its own argument.")
        text = argument.cast("text")
        by = ", ".join(sort_key(text, item) for item in call.order) or text if call.is_distinct else by
        once = "DISTINCT " if call.is_distinct else ""
        joined = f"string_agg({once}{text}, {generate(separator)} ORDER BY {by}){self._suffix}"
        if not self._rows.private:
            self._context.unchecked[joined] = call.node  # it can be of any length
            return joined, Facts("text")
        return f"left({joined}, {LONGEST_JOINED})", Facts("text", growth=4 * LONGEST_JOINED / TEXT_BYTES)

    def _of_numbers(self, argument: Scalar) -> tuple[str, Facts]:
        call, suffix, bounds = self._call, self._suffix, argument.facts.bounds
        number, is_whole = self._number(argument), argument.facts.type != "number"
        result: ColumnType = "integer" if call.function == "sum" and is_whole else "number"
        if call.function in OF_PAIRS.values() and call.other is not None:
            pair = f"{clamped(number)}, {clamped(self._number(self._scalar(call.other)))}"
            sql, bounds = f"{call.function}({pair} ORDER BY {pair}){suffix}", None
            self._sorting(2)
        elif call.is_distinct or call.function not in ("sum", "avg", "quantile_cont"):
            if call.function == "quantile_cont":
                refuse(
                    call.node, "DISTINCT does not go with a quantile. Take the DISTINCT rows in a subquery."
                )
            values = f"list({'DISTINCT ' if call.is_distinct else ''}{clamped(number)}){suffix}"
            sql, bounds = f"list_aggregate(list_sort({values}), '{call.function}')", None
            if self._workload and call.is_distinct:
                self._workload.count_values()
        elif call.function == "quantile_cont":
            sql = f"quantile_cont({clamped(number)}, {call.fraction}){suffix}"
        elif call.function == "avg":
            sql = f"{exact_sum(number, condition=suffix)} / count({argument.sql}){suffix}"
        else:
            sql = (
                f"sum({argument.cast('integer')}){suffix}"
                if is_whole
                else exact_sum(number, condition=suffix)
            )
            bounds = None
        return normalised(f"TRY_CAST({sql} AS {SQL_TYPES[result]})", result), Facts(result, bounds=bounds)

    def _number(self, argument: Scalar) -> str:
        if argument.facts.type not in (*NUMERIC, "boolean"):
            refuse(self._call.node, f"it needs a number, and its argument is {argument.facts.type}.")
        return argument.cast("number")

    def native(self) -> tuple[str, Facts]:
        """Any other of DuckDB's aggregates, on rows that are public."""
        function = self._call.node.this if isinstance(self._call.node, exp.Filter) else self._call.node
        if self._rows.private:
            refuse(function, "it is not among the aggregates of private rows. docs/sql.md lists them.")
        reads, function = function.copy(), function.copy()
        for argument in list(function.iter_expressions()):
            if isinstance(argument, exp.Order | exp.Distinct):
                refuse(reads, "ORDER BY and DISTINCT are not supported in this aggregate.")
            if not isinstance(argument, exp.Literal):
                argument.replace(exp.var(self._scalar(argument).sql))
        (found,) = self._context.types_of([reads], [generate(function)], reads)
        kind = column_type(found) or "text"
        sql = normalised(f"TRY_CAST({generate(function)}{self._suffix} AS {SQL_TYPES[kind]})", kind)
        self._context.unchecked[sql] = reads
        return sql, Facts(kind)
