"""Window functions.

Privacy. A window that is computed here is partitioned by the owner, and where its value depends on the order of tied
rows, they are ordered by their own values. So it follows from its own unit's rows. A window across units is never
computed: it is an aggregate that is released with noise and looked up, or else it is refused.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dither._internal.core.sql import bands, per_unit
from dither._internal.core.sql.calls import Call, read_call
from dither._internal.core.sql.context import Context, Facts, Relation
from dither._internal.core.sql.lookups import looked_up
from dither._internal.core.sql.matching import common_type
from dither._internal.core.sql.names import column_node, columns_of
from dither._internal.core.sql.scalars import Scalar, compile_scalar, copied, generate
from dither._internal.core.sql.summaries import is_within_units, summarised
from dither._internal.core.sql.syntax import Node, bare, only, refuse, shape, written
from dither._internal.core.sql.tables import with_columns
from dither._internal.spec import NUMERIC, TEMPORAL

_PLACE = Facts("integer", span=(1, math.inf))
_RANKS: dict[type, tuple[str, Facts]] = {
    exp.Rank: ("rank", _PLACE),
    exp.DenseRank: ("dense_rank", _PLACE),
    exp.PercentRank: ("percent_rank", Facts("number", bounds=(0, 1), span=(0, 1))),
    exp.CumeDist: ("cume_dist", Facts("number", bounds=(0, 1), span=(0, 1))),
}
_PICKS: dict[type, str] = {
    exp.Lag: "lag",
    exp.Lead: "lead",
    exp.FirstValue: "first_value",
    exp.First: "first_value",
    exp.LastValue: "last_value",
    exp.Last: "last_value",
    exp.NthValue: "nth_value",
}
_RUNNING = (
    "count",
    "distinct",
    "sum",
    "avg",
    "min",
    "max",
    "bool_or",
    "bool_and",
    "quantile_cont",
    "quantile_disc",
)
_MAX_OFFSET = 10**9
_MAX_STEPS = 10_000  # of an INTERVAL in a frame, which then cannot leave the range of timestamps
_MAX_FRAME = 100  # rows, for an aggregate that copies its frame
_MAX_TILES = 100


def inline_named(select: exp.Select) -> None:
    """Write out each window that the WINDOW clause names."""
    named: dict[str, Node] = {}
    clauses = [select.args.get(part) for part in ("qualify", "order")]
    used = (
        window
        for node in [*select.expressions, *filter(None, clauses)]
        for window in node.walk(prune=lambda part: isinstance(part, exp.Query))
        if isinstance(window, exp.Window)
    )
    for window in [*(select.args.get("windows") or ()), *used]:
        if base := window.args.get("alias"):
            if base.name.casefold() not in named:
                refuse(window, f"there is no window named {base.name}.")
            for part, value in named[base.name.casefold()].copy().args.items():
                if part in ("partition_by", "order", "spec") and not window.args.get(part):
                    window.set(part, value)
            window.set("alias", None)
        if window.arg_key == "windows":
            named[window.name.casefold()] = window
    select.set("windows", None)


def lifted(context: Context, rows: Relation, nodes: Sequence[Node]) -> tuple[Relation, list[Node]]:
    """The rows with a column for each window in these expressions, and the expressions over those columns."""
    found = {shape(window): window for node in nodes for window in node.find_all(exp.Window)}
    results, base = dict[Node, Node](), rows
    by_partition, computed = dict[tuple[Node, ...], list[exp.Window]](), list[exp.Window]()
    for window in found.values():
        only(window, "this", "partition_by", "order", "spec", "over")
        if any(other is not window for other in window.find_all(exp.Window)):
            refuse(window, "one window cannot stand inside another. Compute the inner one in a subquery.")
        keys = tuple(window.args.get("partition_by") or ())
        is_across = rows.private and not is_within_units(context, keys)
        if (
            is_across
            and isinstance(window.this, exp.Ntile | exp.PercentRank | exp.CumeDist)
            and window.args.get("order")
        ):
            rows, results[shape(window)] = _banded(context, base, rows, window)
        elif _is_whole_aggregate(window) and (
            is_across or not (rows.private and _can_run(read_call(window.this)))
        ):
            by_partition.setdefault(keys, []).append(window)
        elif is_across:
            _refuse_across(context, rows, window)
        else:
            computed.append(window)
    if computed:
        rows, columns = _computed(context, rows, computed)
        results |= {
            shape(w): column_node(column, written(w)) for w, column in zip(computed, columns, strict=True)
        }
    for keys, members in by_partition.items():
        rows, columns = _of_partitions(context, base, rows, keys, [read_call(w.this) for w in members])
        results |= {
            shape(w): column_node(column, written(w)) for w, column in zip(members, columns, strict=True)
        }

    def swap(part: Node) -> Node:
        return results[shape(part)].copy() if isinstance(part, exp.Window) else part

    return rows, [node.transform(swap) for node in nodes]


def _function(window: exp.Window) -> Node:
    function: Node = window.this
    return function.this if isinstance(function, exp.IgnoreNulls | exp.RespectNulls) else function


def _is_whole_aggregate(window: exp.Window) -> bool:
    if type(_function(window)) in (*_RANKS, *_PICKS, exp.RowNumber, exp.Ntile):
        return False
    if frame := window.args.get("spec"):
        ends = [str(frame.args.get(end)).upper() for end in ("start", "end")]
        return ends == ["UNBOUNDED"] * 2 and not frame.args.get("exclude")
    return not window.args.get("order")


def _can_run(call: Call) -> bool:
    """Whether DuckDB keeps it up to date as a frame moves, with a value that cannot depend on the order of rows."""
    return call.function in _RUNNING and not call.is_distinct


def _refuse_across(context: Context, rows: Relation, window: exp.Window) -> None:
    unit = context.spec.unit.name
    within = "" if rows.single else f" For each {unit}'s own rows, add the {unit} column to PARTITION BY."
    refuse(
        window,
        f"this window puts the rows of different units in order, so one {unit}'s rows would change another's.{within} "
        "For a figure over groups, aggregate first and put the window over the result. For bands of units, use NTILE "
        "or PERCENT_RANK.",
    )


def _of_partitions(
    context: Context, base: Relation, rows: Relation, keys: Sequence[Node], calls: Sequence[Call]
) -> tuple[Relation, list[str]]:
    """`rows` are those of `base`, with more columns."""
    table, columns = summarised(context, calls[0].node, base, keys, calls)
    if table.private == base.private:
        context.repeated(base)
    theirs = [column_node(column, column) for column in columns[: len(keys)]]
    return looked_up(context, rows, keys, table, theirs, columns[len(keys) :])


def _banded(context: Context, base: Relation, rows: Relation, window: exp.Window) -> tuple[Relation, Node]:
    tie_rank = None
    if breaker := bands.tie_breaker(context, window):
        rows, tie_rank = _banded(context, base, rows, breaker)
        base = rows
    value, is_tile = bands.ranked_value(context, base, window, tie_rank), isinstance(window.this, exp.Ntile)
    count = _whole(window, window.this.this, 2, _MAX_TILES) if is_tile else 0
    fractions = [(i + 1) / count for i in range(count - 1)] or bands.rank_fractions(context)
    calls = [Call(window, "quantile_cont", value, fraction=fraction) for fraction in fractions]
    rows, columns = _of_partitions(context, base, rows, window.args.get("partition_by") or (), calls)
    cuts: list[Node] = [column_node(column, "quantile") for column in columns]
    result = (
        bands.tile(window, value, cuts)
        if is_tile
        else bands.share_below(context, window, value, cuts, fractions)
    )
    result.meta["written"] = written(window)
    return rows, result


def _whole(window: Node, node: Node | None, least: int, most: int = _MAX_OFFSET) -> int:
    if node is None or not bare(node).is_int or not least <= int(bare(node).to_py()) <= most:
        refuse(window, f"it takes a constant whole number from {least} to {most:,} there.")
    return int(bare(node).to_py())


def _computed(context: Context, rows: Relation, windows: Sequence[exp.Window]) -> tuple[Relation, list[str]]:
    """Rows are first numbered by their values. Equal rows can swap numbers, which changes nothing."""
    tie = context.column(Facts("integer"))
    by = sorted(rows.columns, key=lambda column: bool(context.facts[column].figures)) or ["true"]
    if rows.private:  # a hash comes first, so that no value is favoured
        by.insert(0, f"hash({', '.join([c for c in rows.columns if context.facts[c].origin] or by)})")
    elif summary := context.summaries.get(rows.whole or ""):
        summary.is_read_across = True
    added = {}
    for window in windows:
        sql, facts = _Window(context, rows, window, tie).compiled()
        figures = facts.figures | context.figures(columns_of(window))
        context.deciding |= context.figures(columns_of(window.args.get("order") or exp.Null()))
        added[context.column(replace(facts, figures=figures))] = sql
        if context.workload and rows.private:
            context.workload.sort(2 * len(rows.columns))
    if any(f"{tie} ASC" in sql for sql in added.values()):
        partition = "PARTITION BY owner" if rows.private else ""
        rows = with_columns(rows, {tie: f"row_number() OVER ({partition} ORDER BY {', '.join(by)})"})
    return context.by_owner(replace(with_columns(rows, added), ordered=False)), list(added)


class _Window:
    def __init__(self, context: Context, rows: Relation, window: exp.Window, tie: str) -> None:
        self._context, self._rows, self._window, self._tie = context, rows, window, tie
        self._frame: exp.WindowSpec | None = window.args.get("spec")
        self._order = window.args["order"].expressions if window.args.get("order") else []
        self._by_value = False  # whether the frame reaches a distance from the current row's value
        self._frame_sql = self._read_frame(self._frame) if self._frame else ""

    def _scalar(self, node: Node) -> Scalar:
        return compile_scalar(self._context, node, public=not self._rows.private)

    def compiled(self) -> tuple[str, Facts]:
        window, function = self._window, _function(self._window)
        if type(function) in _RANKS or isinstance(function, exp.RowNumber):
            only(function)
            name, facts = _RANKS.get(type(function), ("row_number", _PLACE))
            return f"{name}(){self._over(name == 'row_number')}", facts
        if isinstance(function, exp.Ntile):
            count = _whole(window, function.this, 1)
            return f"ntile({count}){self._over(True)}", Facts("integer", bounds=(1, count), span=(1, count))
        if type(function) in _PICKS:
            return self._pick(function)
        call, by_rows = read_call(window.this), self._frame_sql.startswith("ROWS")
        is_sorted_or_distinct = call.function == "distinct" or call.function.startswith("quantile")
        if self._rows.private and is_sorted_or_distinct and "EXCLUDE" in self._frame_sql:
            refuse(
                window,
                "with EXCLUDE, its work grows with the square of a unit's rows. End the frame at 1 PRECEDING.",
            )
        if self._rows.private and call.function == "other":
            refuse(function, "it is not among the window functions of private rows. docs/sql.md lists them.")
        if self._rows.private and not _can_run(call):
            ends = [self._frame.args.get(end) for end in ("start", "end")] if self._frame else []
            is_short = by_rows and all(
                int(end.to_py()) <= _MAX_FRAME if isinstance(end, Node) else str(end).upper() != "UNBOUNDED"
                for end in ends
            )
            if not (is_short and call.function.startswith(("var", "stddev"))):
                refuse(
                    window,
                    "on private rows, this aggregate goes over a whole partition, without ORDER BY. A variance or "
                    f"deviation can also have a frame of up to {_MAX_FRAME} ROWS on each side.",
                )
            if self._context.workload:
                self._context.workload.sort(2 * _MAX_FRAME)
        return per_unit.exact(self._context, self._rows, call, self._over(by_rows))

    def _pick(self, function: Node) -> tuple[str, Facts]:
        only(function, "this", "offset", "default")
        value, offset, default = self._scalar(function.this), *map(function.args.get, ("offset", "default"))
        value = copied(self._context, self._rows, value)
        other = self._scalar(default) if default else Scalar("NULL", replace(value.facts, null=True))
        kind = common_type(value.facts, other.facts)
        if kind == "text":  # as in SQL, the default is read as the value's type
            kind = value.facts.type
        arguments = [value.cast(kind)]
        if offset is not None or isinstance(function, exp.NthValue):
            arguments.append(
                str(_whole(self._window, offset, 1 if isinstance(function, exp.NthValue) else 0))
            )
        if default:
            arguments.append(other.cast(kind))
        skipping = " IGNORE NULLS" if isinstance(self._window.this, exp.IgnoreNulls) else ""
        keys = [*self._order, *(self._window.args.get("partition_by") or ())]
        facts = Facts(
            kind,
            bounds=None if default else value.facts.bounds,
            span=(-math.inf, math.inf) if default else value.facts.span,
            growth=max(value.facts.growth, other.facts.growth),
            plain=value.facts.plain and not default and not self._context.figures(columns_of(*keys)),
        )
        return f"{_PICKS[type(function)]}({', '.join(arguments)}{skipping}){self._over(True)}", facts

    def _over(self, break_ties: bool) -> str:
        keys = [
            *self._rows.owner,
            *(self._scalar(key).sql for key in self._window.args.get("partition_by") or ()),
        ]
        order = []
        for item in self._order:
            only(item, "this", "desc", "nulls_first")
            value = self._scalar(item.this)
            # As a double or a timestamp, a value cannot overflow when a distance is added to it.
            wide = value.cast("timestamp" if value.facts.type in TEMPORAL else "number")
            order.append(per_unit.sort_key(wide if self._by_value else value.sql, item))
        if break_ties and self._by_value:
            refuse(self._window, "with a RANGE of values, tied rows have no order. Use ROWS, or MIN or MAX.")
        order += [f"{self._tie} ASC"] * break_ties
        clauses = [f"PARTITION BY {', '.join(keys)}"] * bool(keys) + [f"ORDER BY {', '.join(order)}"] * bool(
            order
        )
        return f" OVER ({' '.join(clauses)} {self._frame_sql})"

    def _read_frame(self, frame: exp.WindowSpec) -> str:
        kind, ends = frame.text("kind").upper(), []
        for end in ("start", "end"):
            reach, side = frame.args.get(end) or "CURRENT ROW", frame.text(f"{end}_side").upper()
            if isinstance(reach, Node):
                self._by_value |= kind == "RANGE"
                reach = self._distance(reach) if kind == "RANGE" else str(_whole(self._window, reach, 0))
            ends.append(f"{reach.upper()} {side}")
        excluded = f" EXCLUDE {frame.text('exclude').upper()}" if frame.args.get("exclude") else ""
        return f"{kind} BETWEEN {ends[0]} AND {ends[1]}{excluded}"

    def _distance(self, reach: Node) -> str:
        kind = self._scalar(self._order[0].this).facts.type if len(self._order) == 1 else None
        if kind in TEMPORAL and reach.is_int:
            return f"INTERVAL {_whole(self._window, reach, 0, _MAX_STEPS)} DAY"
        if kind in TEMPORAL and isinstance(reach, exp.Interval):
            if reach.name.isdecimal() and int(reach.name) <= _MAX_STEPS:
                self._scalar(
                    exp.cast(exp.Literal.string("2000-01-01"), "timestamp") + reach
                )  # checks its unit
                return generate(reach)
        elif (
            kind in NUMERIC
            and isinstance(reach, exp.Literal)
            and reach.is_number
            and float(reach.name) < 1e18
        ):
            return f"CAST({float(reach.name)!r} AS DOUBLE)"
        refuse(
            self._window,
            "a RANGE needs one ORDER BY column, and a constant distance: a number for numbers, and for dates an "
            f"INTERVAL of up to {_MAX_STEPS:,} of one unit.",
        )
