"""What the label says about a fitted model. All of it comes from noisy measurements."""

import math
from collections.abc import Mapping

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.core.release import Accuracy
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task

_PROBE_ROWS = 20_000


def describe(model: SavedModel, task: Task, leaves: Mapping[str, Leaves]) -> tuple[list[Accuracy], list[str]]:
    generator = np.random.default_rng(model.seed)
    capped = _shares(model.sampler.sample(_PROBE_ROWS, generator, balanced=False), task)
    accuracy = [
        _accuracy(name, task, i, capped[i], column) for i, (name, column) in enumerate(leaves.items())
    ]
    notes = [note for name, column in leaves.items() if (note := _treatment(name, column))]
    if units := model.units:
        fixed = ", ".join(decoder.name for decoder in model.decoders if decoder.fixed)
        notes.append(
            f"{units.column} is made up. "
            + (f"Rows of one unit share their {fixed}, and " if fixed else "Rows of one unit ")
            + "are otherwise drawn separately."
        )
        if (removed := 1 - units.weight.sum() / units.rows.sum()) > 0.005:
            uncapped = _shares(model.codes(_PROBE_ROWS, generator, balanced=False), task)
            shifts = {name: np.abs(capped[i] - uncapped[i]).sum() / 2 for i, name in enumerate(leaves)}
            worst = max(shifts, key=shifts.__getitem__)
            notes.append(
                f"Units with more than {units.cap:,} rows were weighted down to that, which removed about "
                f"{removed:.0%} of the rows' weight. The model puts the bias from that at up to "
                f"{100 * shifts[worst]:.1f} points "
                f"(in {worst}), and it is corrected. Links with a unit's size that the model missed remain as bias."
            )
    if model.rules:
        notes.append("The declared rules hold in every row; rows that broke one were repaired.")
    return accuracy, notes


def _shares(codes: list[np.ndarray], task: Task) -> list[Floats]:
    return [
        np.bincount(codes[i], minlength=task.sizes[i]) / codes[i].size
        for i in range(min(task.columns, len(codes)))
    ]


def _accuracy(name: str, task: Task, place: int, shares: Floats, leaves: Leaves) -> Accuracy:
    """By the triangle inequality: the model's distance from a noisy measurement, plus the noise's own."""
    seen, cells, rows = task.measurements[place,], shares.size, task.rows
    noise = seen.deviation * (MEAN_ABSOLUTE * cells + 1.3 * math.sqrt(cells))
    bound = (np.abs(shares * rows - seen.counts).sum() + noise) / (2 * rows) + leaves.mass[-2] / rows
    bound = min(1.0, math.ceil(bound * 1000) / 1000)
    return Accuracy(
        column=name,
        margin=bound,
        description=f"At most about {bound:.1%} of rows are misplaced between its cells, {cells} in all (95%).",
    )


def _treatment(name: str, leaves: Leaves) -> str | None:
    other = leaves.mass[-2] / max(leaves.mass.sum(), 1e-9)
    if not leaves.mass[:-1].any():
        return f"{name}: too few units have a value, so it is left empty."
    if not other or not is_categorical(leaves.column):
        return None
    written = f"written as {OTHER}" if leaves.column.type == "text" else "left empty"
    if leaves.cells.listed.size:
        return f"{name}: values too rare to show are {written}, about {max(other, 0.01):.0%} of rows."
    return (
        f"{name}: no value is common enough to show, as with identifiers and free text, so all are {written}."
    )
