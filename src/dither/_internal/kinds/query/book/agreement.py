"""The nearest tables that agree with each other and keep within limits. All of this is post-processing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.query.book.basis import Axes, Basis

_MOST_STEPS, _FEWEST_STEPS, _WORK = 400, 40, 3e7
_STIFFNESS = 3.0  # of the pull towards agreement, beside that towards the measurements
_MARGINS = 0.4
_SETTLED = 0.003  # deviations


@dataclass(frozen=True)
class Cells:
    """What is known of one table."""

    values: Floats
    deviations: Floats
    least: Floats
    most: Floats
    is_measured: bool = True  # otherwise its values are only a start


def agreeing(basis: Basis, known: Mapping[Axes, Cells]) -> dict[Axes, Floats]:
    """Weighted least squares, by the alternating direction method of multipliers.

    Each step keeps the cells within their limits, and then averages the tables' residuals. The result is within the
    limits, and agrees to a small part of the noise.
    """
    # Cutting off many small cells at zero pushes their margins up, so margins are trusted more than their noise says.
    largest = max(each.values.size for each in known.values())
    known = {
        axes: replace(each, deviations=each.deviations * (each.values.size / largest) ** _MARGINS)
        for axes, each in known.items()
    }
    pulls = {axes: _STIFFNESS / float(np.mean(each.deviations**2)) for axes, each in known.items()}
    agreed = {axes: each.values for axes, each in known.items()}
    owed = {axes: np.zeros(each.values.shape) for axes, each in known.items()}
    limited: dict[Axes, Floats] = {}
    work = sum(each.values.size for each in known.values())
    for _ in range(int(np.clip(_WORK / work, _FEWEST_STEPS, _MOST_STEPS))):
        for axes, each in known.items():
            trust = each.is_measured / (1 + pulls[axes] * each.deviations**2)
            wanted = trust * each.values + (1 - trust) * (agreed[axes] - owed[axes])
            limited[axes] = np.asarray(np.clip(wanted, each.least, each.most))
        coefficients, _ = basis.combined({axes: limited[axes] + owed[axes] for axes in known}, pulls)
        moved = 0.0
        for axes, each in known.items():
            before, agreed[axes] = agreed[axes], basis.table(coefficients, axes)
            owed[axes] = owed[axes] + limited[axes] - agreed[axes]
            gaps = np.abs(limited[axes] - agreed[axes]) + np.abs(agreed[axes] - before)
            moved = max(moved, float(np.max(gaps / each.deviations)))
        if moved < _SETTLED:
            break
    return limited
