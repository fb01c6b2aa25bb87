"""Columns of a parent that count its children or add them up, such as an order's total.

Privacy. Candidates come from synthetic rows. Each is tested by a noisy marginal of the parent's records, of a column
that `bounding.linked` works out from the rows of one unit. The rest is post-processing.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from dither._internal.arrays import Floats, Indices, totals
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.linked import adding_up
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Column
from dither._internal.kinds.synth.database.usual import TESTED, usual_class
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.postprocess.saved_model import Stored
from dither._internal.spec import ColumnSpec

_MOST_TESTS, _MOST_FACTORS = 5, 12
_LIKELY = 0.35  # the most by which the logs of two synthetic means may differ


class Total(Stored):
    column: str  # the parent's
    # Columns of the child, whose product is added up. None counts rows.
    factors: list[str] = Field(max_length=2)

    def of(self, children: Mapping[str, Column], parent: Indices, parents: int) -> Floats:
        amounts = np.prod([as_doubles(children[name]) for name in self.factors], axis=0) * np.ones(
            parent.size
        )
        return totals(parent, np.nan_to_num(amounts), parents)

    def apply(self, parents: dict[str, Column], children: Mapping[str, Column], parent: Indices) -> None:
        """A parent with no children keeps an empty cell."""
        old = parents[self.column]
        sums = self.of(children, parent, old.size).round(6)
        sums[np.ma.getmaskarray(old) & (np.bincount(parent, minlength=old.size) == 0)] = np.nan
        is_whole = old.dtype.kind == "i"
        parents[self.column] = as_column(
            np.rint(sums) if is_whole else sums, ColumnSpec(type="integer" if is_whole else "number")
        )


def candidates(parents: Mapping[str, Column], children: Mapping[str, Column], parent: Indices) -> list[Total]:
    """Those whose means agree in synthetic rows, the nearest first."""
    names = list(children)[:_MOST_FACTORS]
    forms = [[], *([name] for name in names), *map(list, itertools.combinations(names, 2))]
    own, place = np.unique(parent, return_inverse=True)
    sums = [Total(column="", factors=each).of(children, place, own.size).mean() for each in forms]
    found = []
    for column, values in parents.items():
        mean = np.nan_to_num(as_doubles(values[own])).mean()
        for factors, total in zip(forms, sums, strict=True):
            is_possible = mean * total > 0 and (factors or values.dtype.kind == "i")
            if is_possible and (apart := abs(math.log(mean / total))) < _LIKELY:
                found.append((apart + 0.1 * len(factors), Total(column=column, factors=factors)))
    return [total for _, total in sorted(found, key=lambda each: each[0])[:_MOST_TESTS]]


def confirmed(
    tried: Sequence[Total], parents: Records, key: str, children: Records, rows: float, meter: Meter
) -> list[Total]:
    """`key` is the parents' address, and `rows` a noisy count of their weight."""
    found: dict[str, Total] = {}
    for each in tried:
        if each.column not in found:
            records = adding_up(parents, TESTED, each.column, key, children, each.factors)
            if usual_class(records, 2, rows, meter) == 1:
                found[each.column] = each
    return list(found.values())
