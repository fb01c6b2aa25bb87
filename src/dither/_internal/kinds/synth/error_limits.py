"""A paid check that a model meets the steward's error limits. There is one trial and one check.

Privacy. The model is public by now. The mean L1 error of its marginals moves by at most one unit's weight, and is
released with noise, as is any count of rows; the verdict is post-processing. Nothing is tried again, so no more
is spent than is charged.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from dither._internal.arrays import Indices, tally
from dither._internal.core.bounding import Cells, Coded, Guess, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Column
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.synth.task import Task

_MAX_MARGINALS = 500
_MAX_ROWS = 200_000
_COUNT_SHARE = 0.4


def reweighted(records: Records, variables: Sequence[tuple[str, Cells]], meter: Meter) -> tuple[Coded, float]:
    """Records with other weights than the model was fitted to, and their noisy number of whole rows."""
    rows = records.capped_sizes().bounded(records.cap, 1)
    noisy = meter.add_noise(rows, meter.share(_COUNT_SHARE), "check the error limits")
    return records.coded(variables), max(float(noisy.values[0]), 1)


def check(
    model: SavedModel, task: Task, limits: Mapping[int, float], real: Coded, rows: float
) -> tuple[bool, list[str]]:
    """A limit is met only if the noisy distance from `real`, of so many rows, is below it with 95% confidence."""
    ids = [model.units.column] if model.units and model.units.column not in model.names else []
    table = model.model_copy(update={"names": model.names + ids}).sample(min(model.rows, _MAX_ROWS))
    codes = list(map(_cells, model.decoders, model.variables(table)))
    weights = np.ones(len(table))
    if model.units:  # weighted as the real rows are
        _, unit, sizes = np.unique(table[model.units.column].data, return_inverse=True, return_counts=True)
        weights = np.minimum(1, model.units.cap / sizes[unit])
    passed, verdicts = True, []
    weights *= rows / weights.sum()
    for done, (ways, limit) in enumerate(sorted(limits.items())):
        cliques = task.at_most(_MAX_MARGINALS, list(itertools.combinations(range(len(codes)), ways)))
        guesses = [
            Guess(c, tally([codes[v] for v in c], [task.sizes[v] for v in c], weights)) for c in cliques
        ]
        amount = task.meter.share(1 / (len(limits) - done))
        noisy = task.meter.add_noise(real.mean_error(guesses), amount, "check the error limits")
        distance, margin = max(0.0, noisy.values[0]) / (2 * rows), noisy.margin(0.1)[0] / (2 * rows)
        met = distance + margin <= limit
        passed = passed and bool(met)
        verdicts.append(
            f"For {len(table):,} rows, the mean {ways}-way distance was measured as "
            f"{distance:.3f} ± {margin:.3f}, which "
            f"{'meets' if met else 'does not clearly meet'} the limit of {limit:g}."
        )
    if passed:
        verdicts.append("A table of fewer rows than were checked is further off.")
    return passed, verdicts


def _cells(decoder: Decoder, column: Column) -> Indices:
    """The finished rows are coded again, so that what the rules changed is checked too."""
    kind = decoder.declared.type
    values = column.data.astype("datetime64[s]") if kind == "timestamp" else column.data
    values = values if kind in ("text", "boolean") else values.astype(np.float64)
    distinct, codes = np.unique(values, return_inverse=True)
    cells = Cells(np.array(decoder.listed, values.dtype), np.array(decoder.edges), np.array(decoder.cell))
    return cells.place(distinct)[np.where(column.mask, distinct.size, codes)]
