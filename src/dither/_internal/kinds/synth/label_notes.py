"""What the label says about a fitted model. All of it comes from noisy measurements."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.weights import WeightCap
from dither._internal.core.release import Accuracy
from dither._internal.graphical.junction import Clique
from dither._internal.kinds.synth import quality
from dither._internal.kinds.synth.cells import UNIT
from dither._internal.kinds.synth.decoders import OTHER, Decoder
from dither._internal.kinds.synth.identifiers import stand_ins
from dither._internal.kinds.synth.link_check import Link
from dither._internal.kinds.synth.population import Total
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.synth.task import MEAN_ABSOLUTE, Task
from dither._internal.spec import rough

_PROBE_ROWS = 20_000


def describe(
    model: SavedModel, task: Task, leaves: Mapping[str, Leaves], links: Mapping[Clique, Link], moved: float
) -> tuple[list[Accuracy], list[str]]:
    """`moved` is the most that a cap on survey weights can have shifted any column."""
    generator = np.random.default_rng(model.seed)
    capped = _shares(model.sampler.sample(_PROBE_ROWS, generator, balanced=False), task)
    uncapped = _shares(model.codes(_PROBE_ROWS, generator, balanced=False), task) if model.units else capped
    shown = [(i, name) for i, name in enumerate(leaves) if name in model.names]
    bounds = {i: _accuracy(name, task, i, capped[i], leaves[name], moved) for i, name in shown}
    accuracy, notes = quality.graded(model, bounds, list(leaves.values()), links)
    notes += [note for i, _ in shown if (note := _treatment(model.decoders[i], uncapped[i]))]
    found = (*model.recodings, *model.worked, *model.orders, model.empty)
    notes += dict.fromkeys(each.note for each in found if each)
    notes += _dependency_notes(model)
    if units := model.units:
        fixed = ", ".join(
            decoder.name for decoder in model.decoders if decoder.fixed and decoder.name in model.names
        )
        if units.column != UNIT:
            notes.append(
                f"{units.column} is made up. "
                + (f"Rows of one unit share their {fixed}, and " if fixed else "Rows of one unit ")
                + "are otherwise drawn separately."
            )
        if (removed := 1 - units.weight.sum() / units.rows.sum()) > 0.005:
            shifts = {name: np.abs(capped[i] - uncapped[i]).sum() / 2 for i, name in shown}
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


def _dependency_notes(model: SavedModel) -> list[str]:
    """One for each source and kind of rule."""
    columns = defaultdict[tuple[str, bool], list[str]](list)
    for each in model.dependencies:
        source, column = model.decoders[each.source], model.decoders[each.column]
        columns[source.name, each.is_of_emptiness(len(column.mass) - 1)].append(column.name)
    return [
        f"Some values of {source} always leave {', '.join(names)} empty, as in nearly all real rows."
        if empties
        else f"Some values of {source} fix {', '.join(names)}, as in nearly all real rows."
        for (source, empties), names in columns.items()
    ]


def weighting(model: SavedModel, cap: WeightCap, total: Total | None) -> list[str]:
    assert model.population
    column = model.population.column
    if cap.heaviest is None:
        return [f"Noise hid the weights, so all rows count alike, and {column} is left empty. Spend more."]
    notes = []
    if cap.moved >= 0.001:
        notes.append(
            f"Weights above {rough(cap.cap, 3):,.12g} count as that much, which shifts a share by at most about "
            f"{100 * cap.moved:.1f} points. The errors given for columns include that."
        )
    if not total:
        return [*notes, f"Noise hid the sum of the weights, so {column} is left empty."]
    value, low, high = (f"{rough(figure, 4):,.12g}" for figure in (total.value, total.low, total.high))
    span = f"at least {low}" if math.isinf(total.high) else f"{low} to {high}"
    totals = (
        f"For counts and sums, weigh by {column}, which shares that total evenly between the rows."
        if column in model.names
        else "For counts and sums, share that total evenly between the rows."
    )
    return [
        f"The copy stands for a population of about {value} ({span}, 95%). Its plain shares, means and quantiles "
        f"are weighted ones already. {totals}",
        *notes,
    ]


def _shares(codes: list[np.ndarray], task: Task) -> list[Floats]:
    return [
        np.bincount(codes[i], minlength=task.sizes[i]) / codes[i].size
        for i in range(min(task.columns, len(codes)))
    ]


def _accuracy(name: str, task: Task, place: int, shares: Floats, leaves: Leaves, moved: float) -> Accuracy:
    """By the triangle inequality: the model's distance from a noisy measurement, plus the noise's own."""
    seen, cells, rows = task.measurements[place,], shares.size, task.rows
    noise = seen.deviation * (MEAN_ABSOLUTE * cells + 1.3 * math.sqrt(cells))
    bound = (np.abs(shares * rows - seen.counts).sum() + noise) / (2 * rows) + leaves.mass[-2] / rows
    bound = min(1.0, math.ceil((bound + moved) * 1000) / 1000)
    return Accuracy(
        column=name,
        margin=bound,
        description=f"At most about {bound:.1%} of rows are misplaced between its cells, {cells} in all (95%).",
    )


def _treatment(decoder: Decoder, shares: Floats) -> str | None:
    """`shares` are those of the column's cells in the copy."""
    name, mass, cell = decoder.name, np.array(decoder.mass), np.array(decoder.cell)
    if not mass[:-1].any():
        return f"{name}: too few units have a value, so it is left empty."
    if decoder.unique:
        return f"{name} is a key, so its values are made up and distinct."
    if decoder.once:
        return f"{name} never repeats within a unit, as in nearly all real units."
    if decoder.clock:
        return f"{name} reads as {'hhmmss'[: decoder.clock]}, and is kept a valid time of day."
    if decoder.existing and np.any((np.diff(decoder.edges) > 1) & (mass[len(decoder.listed) : -2] > 0)):
        return f"{name}: rows with a value too rare to show have the nearest of {len(decoder.existing)} common ones."
    if not mass[-2] or not is_categorical(decoder.declared):
        return None
    written = f"written as {OTHER}" if decoder.declared.type == "text" else "left empty"
    if decoder.stand_ins:
        written = f"replaced by stand-ins such as {stand_ins(name, np.zeros(1, np.intp))[0]}"
    if decoder.listed:
        other = shares[cell[-2]] * mass[-2] / mass[cell == cell[-2]].sum()
        return f"{name}: values too rare to show are {written}, about {max(other, 0.01):.0%} of rows."
    return (
        f"{name}: no value is common enough to show, as with identifiers and free text, so all are {written}."
    )
