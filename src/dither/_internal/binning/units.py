"""Tables with many rows for each unit: how many, which columns stay fixed, and putting rows back into units.

Privacy. In the histogram of sizes and the test of fixed columns, each unit has one vote. In the count of rows, it has
at most the cap. Everything else is post-processing.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from dither._internal.arrays import Floats, Indices
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.graphical.row_sampler import Codes, deal
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.magnitudes import MAGNITUDES
from dither._internal.postprocess.saved_model import Stored, require
from dither._internal.spec import ColumnType, TableSpec

_SIZES_SHARE, _FIXED_SHARE, _COUNT_SHARE = 0.05, 0.04, 0.01
_EDGES = np.unique(np.floor(MAGNITUDES[(MAGNITUDES >= 1) & (MAGNITUDES <= 2**30)]))
_LOWS = np.concatenate([[0], _EDGES[:-1]]) + 1
_MIDDLES = (_LOWS + _EDGES) / 2
_CLASSES = 5
_BIAS = 0.4  # the share of rows that is misplaced, for each share of the weight that a cap removes


class Units(Stored):
    """The model has one more variable than the table has columns: the size class of the row's unit."""

    column: str
    type: ColumnType
    cap: PositiveInt
    counts: list[NonNegativeFloat]  # of units, by magnitude of their number of rows
    classes: list[NonNegativeInt]  # of each magnitude

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(
            len(self.counts) == len(self.classes) == _EDGES.size and any(self.counts),
            "unit sizes are missing",
        )
        require(
            max(self.classes) < _CLASSES and self.type in ("integer", "text"), "unknown classes or type of id"
        )
        return self

    @property
    def weight(self) -> Floats:
        """Of each class in the capped data."""
        return np.bincount(self.classes, np.minimum(_MIDDLES, self.cap) * self.counts).astype(np.float64)

    @property
    def rows(self) -> Floats:
        """Of each class in the real data."""
        return np.bincount(self.classes, _MIDDLES * self.counts).astype(np.float64)

    @property
    def sizes(self) -> Floats:
        """The usual rows of a unit in each of `counts`."""
        return np.asarray(_MIDDLES)

    @property
    def cells(self) -> Cells:
        return Cells(np.zeros(0), np.concatenate([[0], _EDGES]), np.array([*self.classes, 0, 0]))

    def uncapped(self, size_class: Codes, rows: int, generator: np.random.Generator) -> Indices:
        """A choice of model rows in which each class has its real share again, which undoes the cap."""
        weights = (self.rows / np.maximum(np.bincount(size_class, minlength=self.rows.size), 1))[size_class]
        return deal(weights, rows, generator)

    def assemble(
        self,
        size_class: Codes,
        fixed: Sequence[Codes],
        generator: np.random.Generator,
        most: int | None = None,
        rearranged: Callable[[Indices, Indices], Indices] | None = None,
    ) -> tuple[Indices, Indices]:
        """An order for the rows, and the unit of each in that order. Rows alike in fixed columns go together.

        No unit gets more than `most` rows. `rearranged` improves an order in which like units are neighbours.
        """
        order: Indices = np.lexsort(
            np.array([generator.permutation(size_class.size), *reversed(fixed), size_class])
        )
        starts = np.zeros(order.size + 1, np.bool_)
        done = 0
        for number, rows in enumerate(np.bincount(size_class)):
            weights = np.where(np.equal(self.classes, number), self.counts, 0)
            bins = deal(weights, rows, generator)
            lengths = generator.integers(_LOWS[bins], _EDGES[bins], endpoint=True)
            ends = np.cumsum(np.minimum(lengths, most) if most else lengths)
            starts[done + np.append(0, ends[ends < rows])] = True
            done += rows
        unit = np.cumsum(starts[:-1]) - 1
        order = rearranged(order, unit) if rearranged else order
        unit = generator.permutation(unit[-1] + 1)[unit]
        by_unit = np.lexsort([generator.random(unit.size), unit])
        return order[by_unit], unit[by_unit]


def typed_id(table: TableSpec) -> tuple[str, ColumnType] | None:
    """The column that leads to the unit, and its type. None if each row is a unit."""
    return (table.id_column, table.columns[table.id_column].type) if table.id_column else None


def count_rows(records: Records, meter: Meter) -> Noisy:
    """The whole rows in any marginal."""
    rows = records.capped_sizes().bounded(records.cap, 1)
    return meter.add_noise(rows, meter.share(_COUNT_SHARE), "count rows")


def measure_units(records: Records, meter: Meter, column: str, kind: ColumnType, columns: int) -> Units:
    """Choose the cap that balances the weight it removes against the noise, which grows with it.

    Removed weight matters little, since the size class lets most of its effect be undone.
    """
    histogram = records.size_histogram(_EDGES)
    noisy = meter.add_noise(histogram, meter.share(_SIZES_SHARE), "see how many rows units have")
    counts = magnitudes.occupied(noisy)
    if counts.sum() < 10 * noisy.deviation[0]:
        counts = (_EDGES == 1).astype(np.float64)
    weight = np.minimum(_MIDDLES, _EDGES[:, None]) @ counts
    noise = 20 * meter.multiplier(meter.share(1 / (3 * columns))) * _EDGES / weight
    cap = int(_EDGES[np.argmin(noise + _BIAS * (1 - weight / weight[-1]))])
    rows = _MIDDLES * counts
    classes = np.minimum(((np.cumsum(rows) - rows / 2) / rows.sum() * _CLASSES).astype(int), _CLASSES - 1)
    used = np.unique(classes[counts > 0])
    numbered = np.minimum(np.searchsorted(used, classes), used.size - 1)
    return Units(
        column=column, type=kind, cap=cap, counts=counts.round(3).tolist(), classes=numbered.tolist()
    )


def fixed_columns(records: Records, names: Sequence[str], meter: Meter) -> set[str]:
    """Those in which nearly every unit with several rows has one value."""
    each, fixed = meter.share(_FIXED_SHARE / len(names)), set()
    for name in names:
        noisy = meter.add_noise(records.varying(name), each, "see which columns stay fixed")
        (same, differing), deviation = noisy.values, noisy.deviation[0]
        if same > 10 * deviation and differing < max(0.01 * same, 2.5 * deviation):
            fixed.add(name)
    return fixed
