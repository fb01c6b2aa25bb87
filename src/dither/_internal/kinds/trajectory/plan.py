"""The plan for synthetic trips.

Privacy. The trips reach this plan as an opaque handle that gives one vector for each unit, whatever its number of
trips. The arguments for its uses are in `measurements` and `ngrams`. Rows come from the saved model alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Outcome, Progress
from dither._internal.files import Table, column_of
from dither._internal.kinds.trajectory import clock, movement, ngrams
from dither._internal.kinds.trajectory.grid import find_region
from dither._internal.kinds.trajectory.label_notes import describe
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import WORLD
from dither._internal.kinds.trajectory.saved import SavedTrips
from dither._internal.kinds.trajectory.trusted.source import TripSource
from dither._internal.postprocess.drawn_rows import DrawingPlan
from dither._internal.postprocess.saved_model import new_seed
from dither._internal.spec import ColumnType

_TRIPS_OF_NOISE = 100


@dataclass(frozen=True, kw_only=True)
class TrajectoryPlan(DrawingPlan):
    kind = "trajectory"
    model_type = SavedTrips

    source: TripSource
    ids: Sequence[str]
    types: Mapping[str, ColumnType]
    timing: clock.Timing | None
    method: str

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        source, columns, notes = self.source, self.source.columns, list(self.notes)
        progress("Reading trips", 0)
        trips = source.trips(data)
        if self.cost.delta:
            meter.concentrate(keep_delta=not (columns.moving or source.alphabet))
        weights = (movement.WEIGHTS if columns.moving else ngrams.WEIGHTS) | (
            clock.WEIGHTS if self.timing else {}
        )
        measurer = TripMeasurer(meter, meter.public_generator(), weights)
        count, timed = measurer.count(trips), None
        if count is None:
            notes.append("Noise hid how many trips there are, and so nearly all else.")
        region = source.region or (find_region(measurer, trips) if columns.moving else None)
        if self.timing:
            timed, seen = clock.measure_clock(measurer, trips, self.timing, columns.packed)
            if not seen:
                notes.append(
                    "Noise hid when trips start, so their times mean nothing. Declare bounds on the time."
                )
        body: movement.Movement | ngrams.Grams
        if columns.moving:
            if not region:
                notes.append("Noise hid the region, so these trips mean nothing. Declare it with --region.")
            within = trips if source.region else trips.within(region or WORLD)
            body = movement.measure_movement(
                measurer, within, region or WORLD, self.method == "second-order", progress
            )
        else:
            if source.alphabet:
                measurer.skip(ngrams.ALPHABET)
            if not (alphabet := list(source.alphabet) or ngrams.find_alphabet(measurer, trips)):
                notes.append(
                    "No symbol was common enough to show, so there are no rows. Declare them with --alphabet."
                )
                return Outcome(self.answers(self._nothing()), notes=notes)
            progress("Measuring sequences", 0.4)
            body = ngrams.measure_grams(measurer, trips.spelled(alphabet), alphabet)
        model = SavedTrips(
            columns=columns,
            ids=list(self.ids),
            types=dict(self.types),
            trips=count or _TRIPS_OF_NOISE,
            body=body,
            clock=timed,
            seed=new_seed(measurer.generator),
        )
        progress("Writing trips", 0.8)
        accuracy = describe(model, source, measurer) if count and (region or not columns.moving) else []
        if (self.rows or model.trips) > model.most:
            notes.append(f"At most {model.most:,} trips are written at a time. `dither sample` draws more.")
        return Outcome(self.drawn(model), accuracy, notes, model=model.model_dump_json())

    def _nothing(self) -> Table:
        kinds = tuple(self.types.values())
        return Table(tuple(self.types), kinds, tuple(column_of(np.zeros(0, int), kind) for kind in kinds))
