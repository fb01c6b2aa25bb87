"""The plan that opens a stream. It measures nothing: it reserves the noise of every step, and stores the design."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.core.ledger import Charge
from dither._internal.core.mechanisms import Meter, Step
from dither._internal.core.mechanisms.continual import NAME
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.files import Table, column_of
from dither._internal.kinds.stream.design import Design
from dither._internal.kinds.stream.dropped import UNEVEN
from dither._internal.kinds.stream.trusted.history import ends
from dither._internal.spec import Loss, ProjectSpec

_TABLE = "margins"


@dataclass(frozen=True, kw_only=True)
class StreamPlan(Plan):
    """Privacy. `trusted.history` holds each unit to the limits, and `core.mechanisms.continual` has noise for those."""

    kind = "stream"

    design: Design

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        design = self.design
        meter.concentrate(keep_delta=design.finds_keys)
        for measure in design.measures:
            meter.reserve(
                Step(f"publish {measure.name} at every step", NAME, Loss("rho", Fraction(design.rho)))
            )
        if design.bands:
            rho = sum((counter.rho for counter in design.band_counters), Fraction(0))
            meter.reserve(Step("count the rows that the limits drop", NAME, Loss("rho", rho)))
        if design.selector:
            meter.reserve(Step("choose which keys to show", f"{NAME}, with a threshold", meter.left))
        return Outcome({_TABLE: _margins(design)}, self.accuracy, self.notes, design.to_json())


def stream_name(charge: Charge) -> str:
    """The ledger has it at the start of the request."""
    return charge.request.partition(":")[0]


def plan_stream(spec: ProjectSpec, name: str, design: Design, cost: Loss) -> StreamPlan:
    totals = ", ".join(["count", *(f"sum of {title}" for title in design.sums)])
    by = f" by {', '.join(design.keys)}" if design.keys else ""
    wider = " Intervals also allow for rows past the limits." if design.bands else ""
    return StreamPlan(
        request=f"{name}: running {totals} of {design.table}{by}, for {design.steps:,} steps",
        identity=[name, design.model_dump(mode="json", exclude={"rho", "delta", "band_rhos"})],
        cost=cost,
        reads={design.table: [*design.keys, *design.sums]},
        measures=False,
        names=[_TABLE],
        accuracy=[
            Accuracy(
                column=column,
                margin=float(np.median(margins)),
                description=f"Noise of ±{figure(margins[0])} at the first step, and ±{figure(margins[-1])} at the "
                f"last (95%).{wider}",
            )
            for column, margins in design.margins().items()
        ],
        mechanisms=[NAME],
        notes=_notes(spec, design),
        design=design,
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _notes(spec: ProjectSpec, design: Design) -> list[str]:
    unit, limits = spec.unit.name, design.limits
    notes = [
        f"This one charge covers all {design.steps:,} steps, each of which gives the totals since the first."
    ]
    if spec.row_unit:
        notes.append("A row that is put in two batches counts as two rows.")
    else:
        reach = f" for each of at most {_counted(limits.keys, 'key')}" if design.keys else ""
        restored = ", and an estimate of them is added back" if design.measures[0].corrected else ""
        pace = f", and {limits.at_once:,} of them in one batch" if limits.at_once < limits.in_all else ""
        notes.append(
            f"Over the whole stream, one {unit} counts with at most {_counted(limits.in_all, 'row')}{reach}{pace}. "
            f"Rows past that are left out{restored}."
        )
        notes.append(
            "Intervals allow for those rows, from a noisy count of them, and an end is empty where that count cannot "
            "bound it. They can miss the rows of a few units that are far past the limits"
            + (f", or of a key that loses over {UNEVEN} times its share." if design.keys else ".")
        )
    for title, column in design.sums.items():
        low, high = ends(column)
        notes.append(f"Each value of {title} is held between {low:,.12g} and {high:,.12g}.")
    if declared := [title for title, column in design.keys.items() if column.values]:
        notes.append(
            f"Rows without a declared value of {' or '.join(declared)} count under an empty one, which appears "
            "once it clearly has rows."
        )
    if design.selector:
        first, last = (math.ceil(threshold) for threshold in design.selector.thresholds[[0, -1]])
        notes.append(
            f"A key is shown once it has had about {first:,} units, rising to {last:,} by the last step, and never "
            f"with fewer than {design.selector.floor:,}. Its totals then include its earlier rows."
        )
    return notes


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def _margins(design: Design) -> Answer:
    """What the opening itself releases: how accurate each step will be."""
    table = Table(("step",), ("integer",), (column_of(range(1, design.steps + 1), "integer"),))
    for name, margins in design.margins().items():
        table = table.beside(Table((f"{name}_margin",), ("number",), (column_of(margins, "number"),)))
    return Answer(table, table.names)
