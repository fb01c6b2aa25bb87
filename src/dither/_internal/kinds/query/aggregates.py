"""The aggregates that are released with noise, and the measurements that each one needs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from dither._internal.core.bounding import Ask, clamped
from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.context import UNIT, Context, Relation
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import refuse
from dither._internal.spec import NUMERIC

Kind = Literal["count", "units", "distinct", "sum", "centred", "squares", "quantiles"]


@dataclass(frozen=True)
class Argument:
    """An expression, NULL on the rows that its aggregate leaves out. No SQL stands for every row."""

    sql: str | None = None
    number: str = ""  # the same as a double within its bounds
    bounds: tuple[float, float] | None = None
    integer: bool = False
    origin: tuple[str, str] | None = None  # the table and column, if this is a whole column unfiltered
    threshold: float | None = None  # of a split column, if it is to be summed without clipping

    @property
    def presence(self) -> "Argument":
        """Only where it is NULL matters to a count, so counts of one expression are shared."""
        return Argument(self.sql)

    @property
    def few_values(self) -> bool:
        """Whether its bounds are too narrow for the data to be worth a look, as for a flag."""
        return self.bounds is not None and self.bounds[1] - self.bounds[0] <= (4 if self.integer else 0)

    @property
    def counted(self) -> Ask | None:
        return Ask(self.sql, "count") if self.sql else None

    @property
    def averaged(self) -> Ask:
        return Ask(self.number, "mean", self.bounds and max(map(abs, self.bounds)))

    @property
    def listed(self) -> Ask:
        return Ask(self.number, "each")

    @property
    def numbered(self) -> Ask:
        return Ask(self.sql or "", "distinct")


ALL_ROWS = Argument()


@dataclass(frozen=True)
class Aggregate:
    function: str
    argument: Argument = ALL_ROWS
    fraction: float = 0.5

    @property
    def is_count(self) -> bool:
        return self.function in ("count", "units", "distinct")

    @property
    def possible(self) -> tuple[float, float]:
        """The least and the most that it can be."""
        low, high = self.argument.bounds or (-math.inf, math.inf)
        if self.is_count:
            return 0, math.inf
        if self.function.startswith(("var", "stddev")):
            most = (high - low) ** 2 / 2  # of a sample of two
            return 0, most if self.function.startswith("var") else math.sqrt(most)
        if self.function == "sum":
            return 0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf
        return low, high

    @property
    def is_integer(self) -> bool:
        return self.is_count or (self.argument.integer and self.function in ("sum", "quantile_disc"))


Need = tuple[Kind, Argument]


def read_aggregate(context: Context, rows: Relation, call: Call) -> Aggregate:
    if call.function in ("min", "max"):
        fraction = 0.01 if call.function == "min" else 0.99
        refuse(
            call.node,
            f"an extreme is one unit's own value. Use a quantile, such as quantile_cont(x, {fraction}).",
        )
    if call.function in ("bool_or", "bool_and"):
        refuse(call.node, "one row can decide it. Count the rows instead, with COUNT(*) FILTER (WHERE ...).")
    test = call.condition and compile_scalar(context, call.condition, condition=True).sql

    def where(sql: str) -> str:
        return f"CASE WHEN {test} THEN {sql} END" if test else sql

    any_row = Argument(where("true")) if test else ALL_ROWS
    if call.argument is None:
        return Aggregate("count", any_row)
    value = compile_scalar(context, call.argument)
    facts = value.facts
    if call.function in ("count", "distinct"):
        argument = any_row if facts.ids == {UNIT} and not facts.optional else Argument(where(value.sql))
        if call.function == "distinct" and UNIT in facts.ids:
            return Aggregate("count" if rows.single else "units", argument)
        return Aggregate(call.function, argument)
    if facts.type not in (*NUMERIC, "boolean"):
        hint = "Cast it, or set its type in dither.toml" if facts.type == "text" else "Use date_diff or epoch"
        refuse(call.node, f"it needs a number, and its argument is {facts.type}. {hint}.")
    number = clamped(value.cast("number"), *(facts.bounds or ()))
    origin = facts.origin if rows.whole and not test else None
    argument = Argument(where(value.sql), where(number), facts.bounds, facts.type != "number", origin)
    return Aggregate(call.function, argument, call.fraction)


def needs_of(aggregates: Iterable[Aggregate]) -> dict[Need, float]:
    """Each measurement once, with its importance: 1 for a number shown as measured, less for a helper.

    A mean is a count and a sum of differences from a rough centre. Noise in that count matters little, so it
    is cheap. A SUM beside the mean of the same thing is rebuilt from the two, and not measured again.
    """
    aggregates = list(aggregates)
    averaged = {a.argument for a in aggregates if a.function.startswith(("avg", "var", "stddev"))}
    needs: dict[Need, float] = {}
    for aggregate in aggregates:
        argument = aggregate.argument
        count: Need = ("count", argument.presence)
        wanted: dict[Need, float]
        match aggregate.function:
            case "count":
                wanted = {count: 1}
            case "units":
                wanted = {("units", argument): 1}
            case "distinct":
                wanted = {("distinct", argument): 1.5}
            case "sum" if argument in averaged:
                wanted = {count: 0.8, ("centred", argument): 1}
            case "sum":
                wanted = {("sum", argument): 1}
            case "avg":
                wanted = {count: 0.4, ("centred", argument): 1}
            case "quantile_cont" | "quantile_disc":
                wanted = {("quantiles", argument): 2}
            case _:
                wanted = {count: 0.4, ("centred", argument): 0.4, ("squares", argument): 1}
        for need, weight in wanted.items():
            needs[need] = max(weight, needs.get(need, 0))
    return needs


def asks_of(needs: Iterable[Need]) -> list[Ask]:
    asks = []
    for kind, argument in needs:
        match kind:
            case "count" | "units":
                asks.append(argument.counted)
            case "distinct":
                asks.append(argument.numbered)
            case "sum" | "centred":
                asks.append(argument.averaged)
            case "squares" | "quantiles":
                asks.append(argument.listed)
    return [ask for ask in dict.fromkeys(asks) if ask]
