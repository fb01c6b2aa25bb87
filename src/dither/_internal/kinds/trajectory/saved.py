"""The model of synthetic trips, with the form of their table."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from dither._internal.files import Table
from dither._internal.kinds.trajectory.clock import Clock
from dither._internal.kinds.trajectory.movement import Movement
from dither._internal.kinds.trajectory.ngrams import Grams
from dither._internal.kinds.trajectory.rows import as_rows
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.trip_rows import TripColumns
from dither._internal.postprocess.drawn_rows import Drawable
from dither._internal.postprocess.saved_model import fits_64_bits, require
from dither._internal.spec import ColumnType

MAX_TRIPS = 2_000_000
_MAX_POINTS = 20_000_000
_BATCH = 300_000  # points, drawn at once


class SavedTrips(Drawable):
    noun = "trips"

    kind: Literal["trajectory"] = "trajectory"
    columns: TripColumns
    ids: list[str]  # the columns that number the trips
    types: dict[str, ColumnType]  # of the output's columns, in order
    trips: PositiveInt  # a noisy count of the real ones
    body: Movement | Grams
    clock: Clock | None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        columns = self.columns
        require(set(self.types) == {*self.ids, *columns.names}, "the names disagree")
        require(all(self.types[name] in ("integer", "text") for name in self.ids), "unknown type of id")
        fitting = columns.moving == isinstance(self.body, Movement) and bool(columns.time) == bool(self.clock)
        require(
            fitting and all(factor > 0 for _, factor in columns.time), "the model and its columns disagree"
        )
        if isinstance(self.body, Grams) and columns.symbol and self.types[columns.symbol] != "text":
            require(
                all(fits_64_bits(int(each)) for each in self.body.alphabet),
                "a symbol does not fit its column",
            )
        return self

    @property
    def mean_points(self) -> float:
        return max(float(self.body.points.at(np.linspace(0, 1, 2001)[1::2]).mean()), 1)

    @property
    def usual(self) -> int:
        return self.trips

    @property
    def most(self) -> int:
        return max(min(int(_MAX_POINTS / self.mean_points), MAX_TRIPS), 1)

    def count_in(self, table: Table) -> int:
        return len(set(table[self.ids[0]].tolist())) if self.ids else len(table)

    def tracks(self, count: int, generator: np.random.Generator) -> Tracks:
        batches = min(1 + int(count * self.mean_points // _BATCH), count)
        tracks = Tracks.joined([self.body.draw((count + i) // batches, generator) for i in range(batches)])
        return replace(tracks, time=self.clock.times(tracks, generator)) if self.clock else tracks

    def _draw(self, count: int, generator: np.random.Generator) -> Table:
        return as_rows(self.tracks(count, generator), self.columns, self.ids, self.types)
