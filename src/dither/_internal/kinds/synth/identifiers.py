"""Keys, identifiers and free text: telling them from other columns, and making up their values.

Privacy. The only look at the data is `Records.repeats`, with noise. No real identifier is read.
"""

import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.core.bounding import Records
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Column
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.numbers import in_steps

_ID_WORDS = {"id", "key", "uuid", "guid", "no", "nr", "nbr", "number", "ref"}
_CODE_WORDS = {
    "code",
    "cd",
    "zip",
    "zipcode",
    "postcode",
    "postal",
    "fips",
    "icd",
    "naics",
    "sic",
    "isco",
    "sku",
}


def words(name: str) -> list[str]:
    """Those of a column's name, whether it is written as order_id, OrderID or "Order id"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_id(name: str) -> bool:
    found = words(name)
    return bool(found) and (found[-1] in _ID_WORDS or found[0] == "id")


def is_named_as_code(name: str) -> bool:
    """As zip_code and ICD9 are, and lines_of_code and code_length are not."""
    found = [word.rstrip("0123456789") for word in words(name) if not word.isdigit()]
    return bool(found) and found[-1] in _CODE_WORDS and "of" not in found


@dataclass(frozen=True)
class Repeats:
    """Noisy counts of a column's rows."""

    firsts: float  # one for each distinct value
    repeats: float  # the others that have a value
    deviation: float

    @classmethod
    def measure(cls, records: Records, name: str, meter: Meter, amount: Fraction) -> "Repeats":
        noisy = meter.add_noise(records.repeats(name), amount, "see which columns are identifiers")
        return cls(float(noisy.values[0]), float(noisy.values[1]), deviation_of(noisy))

    @property
    def unique(self) -> bool:
        return self.firsts > 6 * self.deviation and self.repeats < 3 * self.deviation

    @property
    def few(self) -> bool:
        """Whether the values are far fewer than the rows."""
        return self.firsts < 0.03 * self.repeats + 2 * self.deviation < 0.3 * self.repeats

    @property
    def most_distinct(self) -> float:
        """A generous estimate of the distinct values for each row."""
        firsts = max(self.firsts, self.deviation)
        return firsts / (firsts + max(self.repeats, 0))

    def distinct_among(self, rows: float) -> float:
        """The distinct values for each of so many rows, or 0 if noise may be all that was counted."""
        return min(self.firsts / max(rows, 1), 1) if self.firsts > 5 * self.deviation else 0


def stand_ins(name: str, numbers: Indices) -> np.ndarray:
    """Text such as email_000017, for numbers from 0."""
    prefix = "_".join(words(name))[:40] or "value"
    return np.array([f"{prefix}_{number:06}" for number in (numbers + 1).tolist()], object)


def made_distinct(column: Column, step: float, ends: tuple[float, float]) -> Column:
    """Numbers or times, each moved by as few steps as make them all differ. Those with no room are left missing."""
    real = column.dtype.kind == "f"
    raw = column.data.astype("datetime64[s]") if column.dtype == "datetime64[us]" else column.data
    points = np.rint(np.clip(raw / step, -(2**52), 2**52)) if real else raw.astype(np.int64) // int(step)
    limit = 2**52 if real else (2**63 - 2**32) // step
    low, high = int(max(np.ceil(ends[0] / step), -limit)), int(min(np.floor(ends[1] / step), limit))
    rows = np.flatnonzero(~np.ma.getmaskarray(column))[: max(high - low + 1, 0)]
    rows = rows[np.argsort(points[rows], kind="stable")]
    rank = np.arange(rows.size)
    moved = np.maximum.accumulate(np.clip(points[rows].astype(np.int64), low, high) - rank)
    moved = np.minimum(moved, high - rows.size + 1) + rank
    result: Column = np.ma.MaskedArray(column.data.copy(), np.ones(column.size, np.bool_))
    result[rows] = in_steps(moved, step) if real else (moved * int(step)).astype(raw.dtype)
    return result
