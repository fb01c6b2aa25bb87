"""A fitted model as plain data. Every one scores a row by adding up a term for each column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import StrictBool, StrictFloat, StrictStr, model_validator

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Cells
from dither._internal.files import Column, Table, column_of
from dither._internal.kinds.fit.inference import INTERCEPT, Inference
from dither._internal.postprocess.saved_model import Reals, Saved, require
from dither._internal.spec import ColumnType

Values = list[StrictStr] | list[StrictBool] | list[StrictFloat]
Family = Literal["logistic", "linear", "naive-bayes"]

_TICKS = {"date": ("day", "datetime64[D]"), "timestamp": ("second", "datetime64[s]")}
_LARGEST = 1e100  # a number with no bounds is clamped to this, so that no score overflows
OTHER = "(other)"


def spelled_value(value: str | bool | float, kind: ColumnType, digits: int = 15) -> str:
    if not isinstance(value, float):
        return str(value)
    if kind not in _TICKS:
        return f"{value:.{digits}g}"
    ticks = math.floor(np.clip(value, -1e12, 1e12))
    return str(np.array(ticks, _TICKS[kind][1])).replace("T", " ")


def step_name(kind: ColumnType) -> str:
    """What a number's slope is the weight of."""
    return f"each {_TICKS[kind][0] if kind in _TICKS else 1}"


@dataclass(frozen=True, eq=False)
class Term:
    """Dates count in days, and timestamps in seconds, since 1970."""

    name: str
    type: ColumnType
    listed: Values  # these two are as in `Cells`
    edges: Reals
    weights: Reals  # by cell and score
    bounds: tuple[float, float] | None = None  # to which a number is clamped
    slopes: Reals | None = None  # a number adds these times itself

    def __post_init__(self) -> None:
        kind = {"text": str, "boolean": bool}.get(self.type, float)
        require(all(isinstance(value, kind) for value in self.listed), "a value does not fit its column")
        require(
            self.edges.shape[1:] == () and self.edges.size and (kind is float or self.edges.size == 1),
            "bins are malformed",
        )
        require(
            self.weights.ndim == 2 and len(self.weights) == self.cells.size,
            "the weights and the cells disagree",
        )
        sloped = self.slopes is not None and self.slopes.shape == self.weights.shape[1:] and kind is float
        require(sloped or (self.slopes is None and self.bounds is None), "a slope is malformed")

    @property
    def cells(self) -> Cells:
        return Cells(
            np.array(self.listed, {"text": object, "boolean": bool}.get(self.type, float)), self.edges
        )

    def scores(self, column: Column) -> Floats:
        known, cells = ~np.ma.getmaskarray(column), self.cells
        values = _measurable(column.data[known], self.type)
        scores = np.tile(self.weights[-1], (column.size, 1))
        scores[known] = self.weights[cells.place(values)[:-1]]
        if self.slopes is not None:
            scores[known] += np.outer(values.clip(*self.bounds or (-_LARGEST, _LARGEST)), self.slopes)
        return scores

    def unlisted(self, column: Column) -> list[Any]:
        """The cells of a category that have no weight of their own."""
        if self.slopes is not None:
            return []
        values, cells = _measurable(column.compressed(), self.type), self.cells
        return list(values[cells.place(values)[:-1] == cells.rest].tolist())

    def spelled(self, value: float) -> str:
        return spelled_value(float(value), self.type, 6)

    @property
    def span(self) -> str | None:
        return self.bounds and "from {} to {}".format(*map(self.spelled, self.bounds))

    def described(self) -> Iterator[tuple[str, Floats]]:
        if self.slopes is not None:
            yield ", ".join(filter(None, [step_name(self.type), self.span])), self.slopes
        spans = (f"over {low}, up to {high}" for low, high in pairwise(map(self.spelled, self.edges)))
        names = [
            *(spelled_value(value, self.type) for value in self.listed),
            *spans,
            OTHER,
            "(missing)",
        ]
        yield from ((name, row) for name, row in zip(names, self.weights, strict=True) if row.any())


def _measurable(values: np.ndarray, kind: ColumnType) -> np.ndarray:
    if kind in _TICKS:
        values = values.astype(_TICKS[kind][1]).astype(np.int64)
    return values if kind in ("text", "boolean") else values.astype(float)


class SavedFit(Saved):
    kind: Literal["fit"] = "fit"
    family: Family
    target: str
    type: ColumnType  # of the target
    classes: Values  # none for a linear model; with two, the one score is the log-odds of the second
    intercepts: Reals
    terms: list[Term]
    inference: Inference | None = None  # if it was fitted with intervals

    @model_validator(mode="after")
    def _whole(self) -> Self:
        width = len(self.classes) if len(self.classes) > 2 else 1
        shapes = {self.intercepts.shape, *(term.weights.shape[1:] for term in self.terms)}
        require(
            shapes == {(width,)} and bool(self.classes) != (self.family == "linear"), "the scores disagree"
        )
        require(
            self.terms and len({term.name for term in self.terms}) == len(self.terms), "the names disagree"
        )
        if self.inference:
            count = len(self.inference.coefficients)
            require(count and count % max(len(self.classes) - 1, 1) == 0, "the standard errors are malformed")
        return self

    @property
    def labels(self) -> np.ndarray:
        return np.array([int(value) if self.type == "integer" else value for value in self.classes])

    def scores(self, rows: Table) -> Floats:
        return np.asarray(self.intercepts + sum(term.scores(rows[term.name]) for term in self.terms))

    def chances(self, rows: Table) -> Floats:
        """Of each class."""
        scores = self.scores(rows)
        if len(self.classes) <= 2:
            scores = np.hstack([0 * scores, scores])[:, : len(self.classes)]
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def predictions(self, rows: Table) -> Table:
        """The target, and for a classifier its probability."""
        if not self.classes:
            return Table((self.target,), ("number",), (column_of(self.scores(rows)[:, 0], "number"),))
        chances = self.chances(rows)
        columns = (
            column_of(self.labels[chances.argmax(axis=1)], self.type),
            column_of(chances.max(axis=1), "number"),
        )
        return Table((self.target, f"{self.target}_probability"), (self.type, "number"), columns)

    def coefficients(self) -> Table:
        entries = [(INTERCEPT, "", self.intercepts)]
        entries += [(term.name, value, row) for term in self.terms for value, row in term.described()]
        scored: list[Any] = list(map(str, self.labels[-self.intercepts.size :])) or [""]
        rows = [
            (name, value, each, weight)
            for name, value, row in entries
            for each, weight in zip(scored, row, strict=True)
        ]
        types: tuple[ColumnType, ...] = ("text", "text", "text", "number")
        table = Table(
            ("column", "value", "class", "weight"),
            types,
            tuple(map(column_of, zip(*rows, strict=True), types)),
        )
        return table if self.classes else table.select(["column", "value", "weight"])
