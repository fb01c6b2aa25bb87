"""The noisy tables that a query's release keeps as its model."""

import base64
import zlib
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from dither._internal.arrays import Floats
from dither._internal.files import Table, column_of, json_cells
from dither._internal.kinds.query.estimates import Ends, Estimate, Unseen
from dither._internal.kinds.query.meaning import Quantity
from dither._internal.spec import ColumnType

FORMAT = 1
_MISSES = (0.4, 0.05, 0.025, 0.003)  # at which intervals are kept; those between are interpolated


def _normal(miss: float) -> float:
    return -NormalDist().inv_cdf(miss / 2)


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class StoredKey(_Stored):
    expression: str  # as `text_of` gives it
    name: str  # as it was written
    type: ColumnType
    values: list[Any]  # by row
    others: list[int] = []  # the rows in which it stands for all values that the table does not name
    has_missing: bool = True  # whether those rows are known to hold missing values, or are at least meant to

    @property
    def column(self) -> Table:
        filler = "" if self.type == "text" else 0
        values = column_of(
            [filler if value is None else value for value in self.values],
            self.type,
            np.array([value is None for value in self.values], bool),
        )
        return Table((self.expression,), (self.type,), (values,))

    @classmethod
    def of(cls, expression: str, name: str, keys: Table, **facts: Any) -> Self:
        return cls(
            expression=expression, name=name, type=keys.types[0], values=json_cells(keys.columns[0]), **facts
        )


class StoredFigure(_Stored):
    quantity: Quantity
    tests: list[str]  # that its rows have passed
    centre: float = 0  # of a centred sum
    # Little-endian doubles, compressed with zlib, in base 64. For all the table's rows: the values, their own
    # deviations (NaN unless it is a total), and the low and high ends of their intervals at each of the misses.
    numbers: str
    unseen: Unseen | None = None
    note: str = ""

    @classmethod
    def of(cls, quantity: Quantity, tests: list[str], estimate: Estimate, centre: float = 0) -> Self:
        values = estimate.values
        deviation = np.full(values.size, np.nan) if estimate.deviation is None else estimate.deviation
        rows = np.array(
            [values, deviation, *(end for miss in _MISSES for end in estimate.interval(miss))], "<f8"
        )
        numbers = base64.b64encode(zlib.compress(rows.tobytes(), 1)).decode()
        return cls(
            quantity=quantity,
            tests=tests,
            centre=centre,
            numbers=numbers,
            unseen=estimate.unseen,
            note=estimate.note,
        )

    def estimate(self) -> Estimate:
        numbers = np.frombuffer(zlib.decompress(base64.b64decode(self.numbers)), "<f8")
        values, deviation, *kept = numbers.reshape(2 + 2 * len(_MISSES), -1).astype(np.float64)
        levels, ends = list(map(_normal, _MISSES)), np.reshape(kept, (len(_MISSES), 2, values.size))

        def interval(miss: float) -> Ends:
            if miss in _MISSES:
                low, high = ends[_MISSES.index(miss)]
                return low, high
            outer = int(np.clip(np.searchsorted(levels, _normal(miss)), 1, len(levels) - 1))
            along = (_normal(miss) - levels[outer - 1]) / (levels[outer] - levels[outer - 1])
            near, far = ends[outer - 1], ends[outer]
            with np.errstate(invalid="ignore"):
                low, high = np.where(np.isfinite(far), near + along * (far - near), far)
            return low, high

        own: Floats | None = None if np.isnan(deviation).all() else deviation
        return Estimate(values, interval, self.unseen, self.note, own)


class StoredTable(_Stored):
    source: str
    tests: list[str]  # that choose its groups
    rows: int
    keys: list[StoredKey]
    figures: list[StoredFigure]
    is_complete: bool = True  # no group was clearly held back
    doubt: float = 0  # the largest share of units that groups held back may have


class StoredTables(_Stored):
    format: int = FORMAT
    kind: Literal["query"] = "query"
    weight: str | None
    unit_rows: int | None  # the service's limit, if it applied, which changes the SQL that names a source
    tables: list[StoredTable]
