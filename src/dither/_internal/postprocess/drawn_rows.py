"""Releases whose rows are drawn from a saved model. Drawing is post-processing, so another number of them is free."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Answer, Plan, Release
from dither._internal.files import Column, Table, column_of
from dither._internal.postprocess.saved_model import Saved
from dither._internal.spec import ColumnType


class Drawable(Saved):
    """A model of which `--rows` says how much to draw."""

    noun: ClassVar[str] = "rows"  # what that option counts

    @property
    @abstractmethod
    def usual(self) -> int:
        """The noisy count of the real ones."""

    @property
    @abstractmethod
    def most(self) -> int:
        """How many can be drawn at a time."""

    @abstractmethod
    def _draw(self, count: int, generator: np.random.Generator) -> Table: ...

    @classmethod
    def check_rows(cls, rows: int | None, most: int) -> None:
        if rows is not None:
            whole_number(f"The number of {cls.noun}", rows, most=most)

    def count_for(self, rows: int | None) -> int:
        return min(rows or self.usual, self.most)

    def count_in(self, table: Table) -> int:
        return len(table)

    def sample(self, rows: int | None = None, seed: int | None = None) -> Table:
        self.check_rows(rows, self.most)
        return self._draw(self.count_for(rows), self.generator(seed))


@dataclass(frozen=True, kw_only=True)
class DrawingPlan(Plan):
    """A plan that fits a model, and releases one table that is drawn from it."""

    model_type: ClassVar[type[Drawable]]

    rows: int | None  # an output option, and no part of the request

    @property
    def least_rows(self) -> int:
        return self.rows or 0

    def answers(self, table: Table) -> dict[str, Answer]:
        return {self.names[0]: Answer(table, table.names)}

    def drawn(self, model: Drawable) -> dict[str, Answer]:
        """More than the model allows is cut short, and not refused, since the charge is made by now."""
        return self.answers(model.sample(model.count_for(self.rows)))

    def reuse(self, stored: Release) -> Release:
        table = stored._table(None, False)
        if stored._model is None or not len(table):  # noise hid all that a model needs
            return stored
        model = self.model_type.parse(stored._model, f"The model of release {stored.label.release}")
        if model.count_in(table) == model.count_for(self.rows):
            return stored
        return replace(stored, _answers=self.drawn(model))


def made_up_ids(units: Indices, kind: ColumnType) -> Column:
    """For units that are numbered from 0."""
    if kind != "text":
        return column_of(units + 1, kind)
    names = np.array([f"synthetic-{number + 1}" for number in range(units.max() + 1)], object)
    return column_of(names[units], kind)
