"""Weights with their standard errors, as plain data and as a table."""

import math
from statistics import NormalDist
from typing import Self

from pydantic import PositiveFloat, model_validator

from dither._internal.core.release import Answer
from dither._internal.files import Table, column_of
from dither._internal.postprocess.saved_model import Reals, Stored, require
from dither._internal.spec import ColumnType

INTERCEPT = "(intercept)"


class Coefficient(Stored):
    column: str
    value: str
    reference: str  # the level with which a category's value is compared
    outcome: str  # the class whose log-odds against the first class it adds to
    weight: float
    std_error: PositiveFloat | None  # None if noise leaves it unknown

    @property
    def term(self) -> str:
        return f"{self.column}: {self.value}" if self.value else self.column

    @property
    def z(self) -> float | None:
        return self.std_error and self.weight / self.std_error

    @property
    def p_value(self) -> float | None:
        return None if self.z is None else math.erfc(abs(self.z) / math.sqrt(2))

    def interval(self, alpha: float = 0.05) -> tuple[float, float] | tuple[None, None]:
        if self.std_error is None:
            return None, None
        margin = -NormalDist().inv_cdf(alpha / 2) * self.std_error
        return self.weight - margin, self.weight + margin


class Inference(Stored):
    coefficients: list[Coefficient]  # by term, the intercept first, and then by class
    correlations: Reals  # of their errors

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(self.correlations.shape == (len(self.coefficients),) * 2, "the correlations are malformed")
        return self


def weights_answer(coefficients: list[Coefficient], classes: bool) -> Answer:
    """`classes` says whether the model has any. The ends of the intervals were asked for, so they always show."""
    texts = ("column", "value", "reference", "class")
    names = (*texts, "weight", "std_error", "z", "p_value", "weight_low", "weight_high")
    types: tuple[ColumnType, ...] = tuple("text" if name in texts else "number" for name in names)
    rows = [
        (c.column, c.value, c.reference, c.outcome, c.weight, c.std_error, c.z, c.p_value, *c.interval())
        for c in coefficients
    ]
    cells = [[row[place] for row in rows] for place in range(len(names))]
    columns = (
        column_of(each, kind, [cell is None for cell in each])
        for each, kind in zip(cells, types, strict=True)
    )
    table = Table(names, types, tuple(columns)).select([name for name in names if classes or name != "class"])
    return Answer(table, table.names)
