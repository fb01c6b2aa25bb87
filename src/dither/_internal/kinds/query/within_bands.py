"""A mean or quantile of a column lies within the band that its group's key gives it. This is post-processing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from dither._internal.arrays import Floats
from dither._internal.core.sql.syntax import bare
from dither._internal.kinds.query.aggregations import Aggregation
from dither._internal.kinds.query.bands import bands_of, only_column
from dither._internal.kinds.query.estimates import MISS, Ends, Estimate
from dither._internal.kinds.query.released import ReleasedTable
from dither._internal.spec import ProjectSpec


def within_bands(spec: ProjectSpec, uses: Sequence[Aggregation], table: ReleasedTable) -> ReleasedTable:
    """As the mean age of those whose `age // 10` is 7 lies from 70 to 79."""
    estimates = dict(table.estimates)
    for made in uses:
        for column, aggregate in made.aggregates.items():
            argument = made.meaning.arguments[column]
            is_central = aggregate.function == "avg" or aggregate.function.startswith("quantile")
            if not (is_central and argument and isinstance(bare(argument), exp.Column)):
                continue
            for name, key in made.meaning.keys.items():
                if read := only_column(argument, key):
                    low, high = bands_of(spec, made.meaning.types[read], key, table.keys[name].tolist())
                    estimates[column] = _held(estimates[column], *np.clip([low, high], *aggregate.possible))
    return replace(table, estimates=estimates)


def _held(estimate: Estimate, least: Floats, most: Floats) -> Estimate:
    """A figure outside its band has shown itself wrong. Only the band is then known, and its middle is given."""
    is_wrong = (estimate.values < least) | (estimate.values > most)
    with np.errstate(invalid="ignore"):
        middle = np.where(
            np.isfinite(least + most), (least + most) / 2, np.clip(estimate.values, least, most)
        )

    def interval(miss: float) -> Ends:
        low, high = np.clip(estimate.interval(miss), least, most)
        is_lost = is_wrong & (high - low < (most - least) / 2)
        return np.where(is_lost, least, low), np.where(is_lost, most, high)

    low, high = interval(MISS)
    values = np.where(is_wrong, np.clip(middle, low, high), estimate.values)
    return replace(estimate, values=values, interval=interval)
