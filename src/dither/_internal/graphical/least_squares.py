"""Fitting a model to noisy marginals by weighted least squares. All post-processing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy
from dither._internal.graphical.junction import Clique, JunctionTree
from dither._internal.graphical.model import Layout, Model


@dataclass(frozen=True)
class Measurement:
    counts: Floats
    deviation: float

    def pooled(self, other: "Measurement | None") -> "Measurement":
        """Two measurements of one marginal, as the single one that says as much."""
        if other is None:
            return self
        ours, theirs = self.deviation**-2, other.deviation**-2
        return Measurement(
            (ours * self.counts + theirs * other.counts) / (ours + theirs), (ours + theirs) ** -0.5
        )


def deviation_of(noisy: Noisy) -> float:
    """Never zero, since measurements are weighted by its inverse."""
    return max(float(noisy.deviation[0]), 1e-3)


def estimate_rows(measurements: Mapping[Clique, Measurement]) -> float:
    """Every marginal sums to the number of rows, the smaller ones with less noise."""
    totals = [m.counts.sum() for m in measurements.values()]
    weights = [1 / (m.deviation**2 * m.counts.size) for m in measurements.values()]
    return max(1.0, float(np.average(totals, weights=weights)))


def fit(
    tree: JunctionTree,
    measurements: Mapping[Clique, Measurement],
    start: Model | None,
    steps: int,
    fixed: Mapping[Clique, Floats] | None = None,
) -> Model:
    """Mirror descent with momentum: potentials move against the loss's gradient in the marginals.

    The step grows while the loss falls. When it rises, the step is cut and the momentum dropped. Potentials
    that are `fixed` take part and do not move.
    """
    rows = estimate_rows(measurements)
    layout = Layout(tree, [*measurements, *(fixed or {})])
    sharpest = min(m.deviation for m in measurements.values())
    weights = {columns: (sharpest / m.deviation) ** 2 for columns, m in measurements.items()}
    targets = {columns: m.counts / rows for columns, m in measurements.items()}

    def assess(potentials: Mapping[Clique, Floats]) -> tuple[Model, float, dict[Clique, Floats]]:
        model = Model(layout, {**potentials, **(fixed or {})})
        gaps = {columns: model.marginal(columns) - target for columns, target in targets.items()}
        loss = sum(weights[columns] * float(np.vdot(gap, gap)) for columns, gap in gaps.items())
        return model, loss, {columns: weights[columns] * gap for columns, gap in gaps.items()}

    known = start.potentials if start else {}
    model, loss, gradient = assess(
        {c: known[c] if c in known else _first_guess(c, measurements[c]) for c in measurements}
    )
    previous, step, run = dict(model.potentials), 1.0, 0
    for _ in range(steps):
        moved = {columns: model.potentials[columns] - step * gradient[columns] for columns in gradient}
        momentum = run / (run + 3)
        trial = assess(
            {columns: moved[columns] + momentum * (moved[columns] - previous[columns]) for columns in moved}
        )
        if trial[1] <= loss:
            (model, loss, gradient), previous, step, run = trial, moved, step * 1.03, run + 1
        else:
            step, run = step * 0.6, 0
    return model


def _first_guess(columns: Clique, measurement: Measurement) -> Floats:
    if len(columns) > 1:
        return np.zeros(measurement.counts.shape)
    guess: Floats = np.log(np.maximum(measurement.counts, measurement.deviation / 4))
    return guess
