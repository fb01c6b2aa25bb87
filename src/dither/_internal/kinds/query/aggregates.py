"""The aggregates that are released with noise, and the measurements that each one needs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from dither._internal.core.bounding import Ask, clamped
from dither._internal.core.sql.calls import OF_PAIRS, Call
from dither._internal.core.sql.context import UNIT, Context, Relation
from dither._internal.core.sql.scalars import Scalar, compile_scalar
from dither._internal.core.sql.syntax import refuse
from dither._internal.spec import NUMERIC

Kind = Literal[
    "count", "units", "distinct", "sum", "centred", "squares", "products", "residuals", "quantiles"
]


@dataclass(frozen=True)
class Argument:
    """An expression, NULL on the rows that its aggregate leaves out. No SQL stands for every row."""

    sql: str | None = None
    number: str = ""  # the same as a double within its bounds
    bounds: tuple[float, float] | None = None
    integer: bool = False
    # The table and column, if this is a whole column unfiltered.
    origin: tuple[str, str] | None = field(default=None, compare=False)
    threshold: float | None = None  # of a split column, if it is to be summed without clipping
    partner: "Argument | None" = None  # the x, where a measurement is of pairs and this is their y
    weight: "Argument | None" = None  # the survey weight that each row counts for

    def with_sql(self, change: Callable[[str], str]) -> "Argument":
        return replace(
            self,
            sql=self.sql and change(self.sql),
            number=self.number and change(self.number),
            partner=self.partner and self.partner.with_sql(change),
            weight=self.weight and self.weight.with_sql(change),
        )

    @property
    def presence(self) -> "Argument":
        """Only where it is NULL matters to a count, so counts of one expression are shared."""
        return Argument(self.sql, weight=self.weight)

    @property
    def heaviest(self) -> float:
        """The most that one row counts for."""
        if self.weight is None:
            return 1
        return self.weight.bounds[1] if self.weight.bounds else math.inf

    @property
    def has_whole_weights(self) -> bool:
        return self.weight is None or self.weight.integer

    @property
    def weights(self) -> Ask | None:
        return self.weight.averaged if self.weight else None

    @property
    def few_values(self) -> bool:
        """Whether its bounds are too narrow for the data to be worth a look, as for a flag."""
        return self.bounds is not None and self.bounds[1] - self.bounds[0] <= (4 if self.integer else 0)

    @property
    def counted(self) -> Ask | None:
        return Ask(self.sql or "true", "count", weight=self.weights) if self.sql or self.weight else None

    @property
    def averaged(self) -> Ask:
        return Ask(self.number, "mean", self.bounds and max(map(abs, self.bounds)), weight=self.weights)

    @property
    def listed(self) -> Ask:
        return Ask(self.number, "each", weight=self.weights)

    @property
    def paired(self) -> Ask:
        partner = self.partner.averaged if self.partner else None
        return Ask(self.number, "pairs", partner=partner, weight=self.weights)

    @property
    def numbered(self) -> Ask:
        return Ask(self.sql or "", "distinct")


ALL_ROWS = Argument()


@dataclass(frozen=True)
class Aggregate:
    function: str
    argument: Argument = ALL_ROWS
    fraction: float = 0.5
    other: Argument | None = None  # the x of a pair, whose y is `argument`

    def with_sql(self, change: Callable[[str], str]) -> "Aggregate":
        """The same aggregate, with `change` applied to every piece of SQL in it."""
        return replace(
            self, argument=self.argument.with_sql(change), other=self.other and self.other.with_sql(change)
        )

    @property
    def is_count(self) -> bool:
        return self.function in ("count", "units", "distinct")

    @property
    def possible(self) -> tuple[float, float]:
        """The least and the most that it can be."""
        low, high = self.argument.bounds or (-math.inf, math.inf)
        if self.is_count:
            return 0, math.inf
        if self.other:
            return {"corr": (-1, 1), "regr_r2": (0, 1)}.get(self.function, (-math.inf, math.inf))
        if self.function.startswith(("var", "stddev")):
            most = (high - low) ** 2 / 2  # of a sample of two
            return 0, most if self.function.startswith("var") else math.sqrt(most)
        if self.function == "sum":
            return 0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf
        return low, high

    @property
    def is_integer(self) -> bool:
        if self.function == "quantile_disc":
            return self.argument.integer
        is_whole = self.is_count or (self.argument.integer and self.function == "sum")
        return is_whole and self.argument.has_whole_weights

    @property
    def is_of_sample(self) -> bool:
        """Whether it divides by one less than the count. A weighted figure stands for a whole population."""
        return self.function.endswith("_samp") and not self.argument.weight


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
    test = compile_scalar(context, call.condition, condition=True).sql if call.condition else None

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
    if call.function in OF_PAIRS.values():
        if call.other is None:
            refuse(call.node, "it takes two arguments, y and then x.")
        return _of_pairs(call, value, compile_scalar(context, call.other), test)
    number = _number(call, value)
    origin = facts.origin if rows.whole and not test else None
    argument = Argument(where(value.sql), where(number), facts.bounds, facts.type != "number", origin)
    return Aggregate(call.function, argument, call.fraction)


def _number(call: Call, value: Scalar) -> str:
    facts = value.facts
    if facts.type not in (*NUMERIC, "boolean"):
        hint = "Cast it, or set its type in dither.toml" if facts.type == "text" else "Use date_diff or epoch"
        refuse(call.node, f"it needs a number, and its argument is {facts.type}. {hint}.")
    return clamped(value.cast("number"), *(facts.bounds or ()))


def _of_pairs(call: Call, y: Scalar, x: Scalar, test: str | None) -> Aggregate:
    """Both arguments leave out the rows where either is NULL. They say so in the same SQL, and so share a count."""
    tests = sorted({f"({value.sql}) NOTNULL" for value in (y, x)})
    if test:
        tests.append(f"({test})")
    both = " AND ".join(tests)
    first, second = (
        Argument(
            f"CASE WHEN {both} THEN true END",
            f"CASE WHEN {both} THEN {_number(call, value)} END",
            value.facts.bounds,
            value.facts.type != "number",
        )
        for value in (y, x)
    )
    return Aggregate(call.function, first, other=second)


def pair_of(aggregate: Aggregate, among: Iterable[Aggregate]) -> tuple[Argument, Argument]:
    """The y and x that are measured for an aggregate of pairs.

    Only a line cares which is which. The other aggregates follow a line, or else the first of them, and so share
    their measurements.
    """
    assert aggregate.other
    lines = ("regr_slope", "regr_intercept")
    leader = aggregate
    if aggregate.function not in lines:
        alike = [a for a in among if {a.argument, a.other} == {aggregate.argument, aggregate.other}]
        leader = next((a for a in alike if a.function in lines), alike[0])
    assert leader.other
    return leader.argument, leader.other


def _needs_of_pairs(function: str, y: Argument, x: Argument) -> dict[Need, float]:
    """Errors in the means reach the products only multiplied together, so means are cheap except for an intercept."""
    pair, mean = replace(y, partner=x), 0.8 if function == "regr_intercept" else 0.35
    wanted: dict[Need, float] = {
        ("count", y.presence): 0.4 if function.startswith("covar") else 0.25,
        ("centred", y): mean,
        ("centred", x): mean,
        ("products", pair): 1.2,
    }
    if not function.startswith("covar"):
        wanted["squares", x] = 0.7
    if function in ("corr", "regr_r2"):
        wanted["residuals", pair] = 0.7
    return wanted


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
            case _ if aggregate.other:
                wanted = _needs_of_pairs(aggregate.function, *pair_of(aggregate, aggregates))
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
        asks.append(argument.weights)
        match kind:
            case "count" | "units":
                asks.append(argument.counted)
            case "distinct":
                asks.append(argument.numbered)
            case "sum" | "centred":
                asks.append(argument.averaged)
            case "squares" | "quantiles":
                asks.append(argument.listed)
            case "products" | "residuals":
                asks.append(argument.paired)
    return [ask for ask in dict.fromkeys(asks) if ask]
