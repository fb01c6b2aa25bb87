"""The plan for a synthetic copy of one table.

Privacy. The table reaches this plan as an opaque handle in which each unit weighs a bounded number of rows. The
arguments for its three uses are in `discovery`, `adaptive` and `_unit_sizes`. The rows that are written come from
the model alone, and their number is a noisy count unless the user gave one.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dither.accounting import Gaussian, Laplace, Loss
from dither.errors import InputError
from dither.files import Column, Table, column_of
from dither.mechanisms import Meter, magnitudes
from dither.mechanisms.magnitudes import MAGNITUDES
from dither.noise import Source
from dither.relational import GRID, Floats, PrivateData, Records
from dither.release import Accuracy, Answer, Outcome, Plan, Progress
from dither.spec import ColumnSpec, ProjectSpec, find_name
from dither.synth import adaptive, discovery
from dither.synth.fitting import Measurement, estimate_rows
from dither.synth.leaves import OTHER, Leaves

METHODS = ("auto", "aim")
MAX_ROWS = 20_000_000
MAX_CELLS = 400_000_000
MAX_COLUMNS = 300
_ROWS_OF_NOISE = 1000
_SIZES_SHARE = 0.05
_CAP_QUANTILE = 0.85


@dataclass(frozen=True, kw_only=True)
class SynthPlan(Plan):
    kind = "synth"

    table: str
    columns: Mapping[str, ColumnSpec]
    id_column: str | None  # None if each row is a unit
    rows: int | None

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        modelled = {name: column for name, column in self.columns.items() if name != self.id_column}
        generator = meter.public_generator()
        progress("Finding categories and bins", 0)
        records = data.records(self.table, modelled)
        if self.cost.delta:
            meter.concentrate(keep_delta=not all(c.values or c.type == "boolean" for c in modelled.values()))
        sizes = np.zeros(0)
        if self.id_column:
            sizes = _unit_sizes(records, meter)
            records = records.capped(
                int(np.ceil(magnitudes.quantiles(MAGNITUDES, sizes, [_CAP_QUANTILE])[0]))
            )
        leaves = discovery.discover(records, modelled, meter, single=not self.id_column)

        # A pair of columns should have fewer cells than a typical round's noise leaves visible.
        noise = meter.multiplier(meter.share(1 / (2 * len(modelled)))) * records.cap
        signal = float(np.median([column.mass.sum() for column in leaves.values()])) / noise
        bins = int(np.clip(0.6 * math.sqrt(signal), 3, 32))
        cells = {name: column.merged(bins, 2 * noise) for name, column in leaves.items()}
        model, measurements = adaptive.learn(records.coded(cells), meter, generator, progress)

        progress("Writing rows", 1)
        weighed = estimate_rows(measurements)
        kept = 1.0
        if self.id_column:
            kept = float(np.minimum(_middles(), records.cap) @ sizes / (_middles() @ sizes))
        # A count that is itself mostly noise should not decide to write millions of rows.
        most = MAX_ROWS if weighed > 5 * min(m.deviation for m in measurements.values()) else _ROWS_OF_NOISE
        rows = self.rows or min(round(weighed / kept), most, MAX_CELLS // len(self.columns))
        written = {}
        for (name, column), codes in zip(leaves.items(), model.sample(rows, generator), strict=True):
            merged = cells[name].merged
            assert merged is not None
            written[name] = column.decode(merged, codes, generator)
        notes = [*self.notes, *_column_notes(leaves)]
        if self.id_column:
            written[self.id_column] = _made_up_ids(sizes, rows, self.columns[self.id_column], generator)
            notes.append(
                f"Units with more than {records.cap:,} rows were weighted down to that, which removed about "
                f"{1 - kept:.0%} of the rows' weight. Rates lean towards smaller units by up to that much."
            )
        names = tuple(self.columns)
        table = Table(
            names, tuple(c.type for c in self.columns.values()), tuple(written[name] for name in names)
        )
        accuracy = [_accuracy(name, measurements[(i,)], weighed) for i, name in enumerate(leaves)]
        return Outcome({self.table: Answer(table, names)}, accuracy, notes)


def _middles() -> Floats:
    """The mean whole number in each bin of the magnitudes."""
    middles: Floats = (np.floor(np.concatenate([[0], MAGNITUDES[:-1]])) + 1 + np.floor(MAGNITUDES)) / 2
    return middles


def _unit_sizes(records: Records, meter: Meter) -> Floats:
    """How many units have each magnitude of rows. Each unit has one vote."""
    histogram = records.sizes().lengths(np.ones(1), 1, MAGNITUDES, 1)
    noisy = meter.add_noise(histogram, meter.share(_SIZES_SHARE), "see how many rows units have")
    counts = magnitudes.occupied(noisy)
    counts *= (MAGNITUDES >= 1) & (MAGNITUDES <= 2**30) & (MAGNITUDES % 1 == 0)
    return counts if counts.sum() > 15 * noisy.deviation[0] else (MAGNITUDES == 1).astype(np.float64)


def _made_up_ids(sizes: Floats, rows: int, column: ColumnSpec, generator: np.random.Generator) -> Column:
    lengths = np.ceil(magnitudes.quantiles(MAGNITUDES, sizes, generator.random(rows))).astype(np.int64)
    ids = np.searchsorted(np.cumsum(lengths), np.arange(rows), side="right") + 1
    if column.type == "text":
        return column_of(np.array([f"synthetic-{n}" for n in range(ids[-1] + 1)], object)[ids], "text")
    return column_of(ids, column.type)


def _column_notes(leaves: Mapping[str, Leaves]) -> list[str]:
    notes = []
    for name, column in leaves.items():
        other = column.mass[-2] / max(column.mass.sum(), 1e-9)
        if not column.mass[:-2].any() and not other:
            notes.append(f"{name}: too few units have a value, so it is left empty.")
        elif column.kind == "text" and not column.closed and other:
            if column.cells.listed.size:
                notes.append(
                    f"{name}: values too rare to show are written as {OTHER}, about {other:.0%} of rows."
                )
            else:
                notes.append(f"{name}: no value is common enough to show, so all are written as {OTHER}.")
    return notes


def _accuracy(name: str, measurement: Measurement, rows: float) -> Accuracy:
    margin = float(f"{min(1.0, 2 * measurement.deviation / rows):.2g}")
    cells = measurement.counts.size
    return Accuracy(
        column=name,
        margin=margin,
        description=f"{cells} {'cell' if cells == 1 else 'cells'}; "
        f"each one's share was measured to about ±{100 * margin:.2g} points (95%).",
    )


def plan_synth(
    spec: ProjectSpec, table: str, offered: Loss, method: str = "auto", rows: int | None = None
) -> SynthPlan:
    name = find_name(table, spec.tables, "table")
    declared = spec.tables[name]
    modelled = {title: column for title, column in declared.columns.items() if title != declared.id_column}
    find_name(method, METHODS, "method")
    if declared.public:
        raise InputError(f"{name} is public, so it can be shared as it is.")
    if not 0 < len(modelled) <= MAX_COLUMNS:
        raise InputError(
            f"Synthesis takes 1 to {MAX_COLUMNS} columns besides the unit's, and {name} has {len(modelled)}. "
            "Change its columns in dither.toml."
        )
    most = min(MAX_ROWS, MAX_CELLS // len(declared.columns))
    if rows is not None and not (isinstance(rows, int) and 1 <= rows <= most):
        raise InputError(f"The number of rows must be a whole number from 1 to {most:,}, not {rows}.")
    unlisted = [title for title, column in modelled.items() if discovery.needs_values(column)]
    if unlisted and not offered.delta:
        raise InputError(
            f"Finding the categories of {', '.join(unlisted)} needs a delta above 0. "
            'Declare them instead, as values = ["a", "b"] in dither.toml.'
        )
    listed = all(column.values or column.type == "boolean" for column in modelled.values())
    cost = offered.without_delta() if listed and offered.currency == "rho" else offered

    meter = Meter(cost, Source())
    if cost.delta:
        meter.concentrate(keep_delta=not listed)
    noise = meter.calibrate(GRID, meter.share(discovery.FIRST_VALUES / len(modelled))).deviation / GRID
    margin = float(f"{2 * noise:.2g}")
    notes = [
        "Synthetic rows are no one's. They keep each column's shape and the strongest links between columns."
    ]
    if declared.id_column:
        notes.append(f"{declared.id_column} is made up, and rows that share one are otherwise unrelated.")
    description = f"A count in one column is within about ±{margin:,.0f} units (95%)."
    if unlisted:
        description += (
            f" Categories with fewer than about {float(f'{6 * noise:.1g}'):,.0f} units may become {OTHER}."
        )
    return SynthPlan(
        request=f"synthetic copy of {name}" + (f", {rows:,} rows" if rows else ""),
        identity=[name, "aim", rows],
        cost=cost,
        reads={name: list(declared.columns)},
        names=[name],
        accuracy=[Accuracy(column="each column", margin=margin, description=description)],
        mechanisms=[Gaussian.name if meter.norm == 2 else Laplace.name, "exponential mechanism"],
        notes=notes,
        units_needed=int(float(f"{25 * noise:.2g}")),
        remedy="Remove columns from dither.toml, declare values and bounds there, or spend more.",
        table=name,
        columns=declared.columns,
        id_column=declared.id_column,
        rows=rows,
    )
