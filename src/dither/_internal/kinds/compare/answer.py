"""The released table: a row for each group, in no more digits than its errors support."""

import math

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.release import Answer
from dither._internal.files import Table
from dither._internal.kinds.compare.inference import Estimates
from dither._internal.spec import rough

COLUMNS = ("group", "units", "mean", "difference", "difference_low", "difference_high", "p_value")
_LEAST_CHANCE = 1e-12  # further out, the t distribution is no guide


def answer_of(
    keys: Table,
    units: Floats,
    means: Estimates | None = None,
    has_mean: NDArray[np.bool_] | None = None,
    differences: Estimates | None = None,
    has_difference: NDArray[np.bool_] | None = None,
) -> Answer:
    table = keys.renamed(["group"]).beside(Table.single("units", units.round().clip(0), "integer"))
    for name, estimates, given in (("mean", means, has_mean), ("difference", differences, has_difference)):
        columns = np.full((3, len(keys)), np.nan)
        if estimates and given is not None:
            for group in np.flatnonzero(given):
                columns[:, group] = _rounded(estimates, int(group))
        for suffix, column in zip(("", "_low", "_high"), columns, strict=True):
            table = table.beside(_numbers(name + suffix, column))
    chances = np.full(len(keys), np.nan)
    if differences and has_difference is not None:
        found = np.maximum(differences.p_value[has_difference], _LEAST_CHANCE)
        chances[has_difference] = [rough(chance, 4) for chance in found]
    return Answer(table.beside(_numbers("p_value", chances)), COLUMNS)


def _rounded(estimates: Estimates, group: int) -> list[float]:
    digits = 3 - math.floor(math.log10(np.clip(np.nan_to_num(estimates.error[group]), 1e-100, 1e100)))
    return [
        round(float(each[group]), digits) + 0.0 for each in (estimates.value, estimates.low, estimates.high)
    ]


def _numbers(name: str, values: Floats) -> Table:
    """An open end is left empty."""
    missing = ~np.isfinite(values)
    return Table.single(name, np.where(missing, 0, values), "number", missing)
