"""Numbers that are never above another, such as a fare and its total, found without being declared.

Privacy. Which pairs are tested follows from the model. Each test is a marginal of the weighted records under a formula.
The rest is post-processing.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.leaves import Leaves
from dither._internal.files import Column
from dither._internal.graphical.row_sampler import Codes, allot
from dither._internal.kinds.synth.numbers import as_doubles
from dither._internal.postprocess.saved_model import Stored

_PROBE_ROWS, _MOST_COLUMNS = 4000, 60
_FEWEST_BROKEN, _MOST_BROKEN = 0.015, 0.3  # shares of the model's rows
_LINKED = 0.75  # the model must break it at most this often, as against unrelated columns
_FRACTIONS = np.linspace(0.05, 0.95, 10)
_SWAPS = 40


class AtMost(Stored):
    column: str
    limit: str

    @property
    def note(self) -> str:
        return f"{self.column} is never above {self.limit}, as in nearly all real rows."


class Blurred(NamedTuple):
    """An order that the model nearly keeps."""

    broken: float  # the share of its rows
    rule: AtMost


def blurred_orders(
    columns: Mapping[str, tuple[Leaves, Indices, Codes]], generator: np.random.Generator
) -> list[Blurred]:
    """Each number has its leaves, their cells and a sample of cells from the model. The likeliest come first."""
    drawn = {name: _values(*columns[name], generator) for name in list(columns)[:_MOST_COLUMNS]}
    quantiles = {name: columns[name][0].quantiles(_FRACTIONS) for name in drawn}
    found = []
    for low, high in itertools.permutations(drawn, 2):
        if (
            columns[low][0].whole != columns[high][0].whole
            or (quantiles[low] > quantiles[high]).mean() > 0.15
        ):
            continue
        broken = float(np.mean(drawn[low] > drawn[high]))
        unrelated = float(np.mean(drawn[low] > np.roll(drawn[high], len(drawn[high]) // 2)))
        if _FEWEST_BROKEN < broken < min(_MOST_BROKEN, _LINKED * unrelated):
            found.append((broken - unrelated, Blurred(broken, AtMost(column=low, limit=high))))
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


def _values(leaves: Leaves, cell: Indices, codes: Codes, generator: np.random.Generator) -> Floats:
    weights = (cell == np.arange(cell.max() + 1)[:, None]) * leaves.mass
    leaf, cells = allot(weights, codes[:_PROBE_ROWS].astype(np.intp), generator), leaves.cells
    low, high = (
        np.array([*cells.listed, *ends, np.nan, np.nan])[leaf] for ends in (cells.edges[:-1], cells.edges[1:])
    )
    values = high - generator.random(leaf.size) * (high - low)
    return np.asarray(np.ceil(values) if leaves.whole else values.round(6))


def keep_orders(rules: Sequence[AtMost], made: dict[str, Column], generator: np.random.Generator) -> None:
    """Rows trade values with rows that have nearly the same, so each column keeps its shape.

    What no trade mends is lowered to its limit.
    """
    if not rules:
        return
    names = list(dict.fromkeys(name for rule in rules for name in (rule.column, rule.limit)))
    values = {name: as_doubles(made[name]) for name in names}
    for reach in np.geomspace(0.01, 0.6, _SWAPS):
        for name in names:
            _trade(name, rules, values, reach, generator)
    while broken := [rule for rule in rules if (values[rule.column] > values[rule.limit]).any()]:
        for rule in broken:
            own, limit = values[rule.column], values[rule.limit]
            values[rule.column] = np.where(own > limit, limit, own)
    for name in names:
        made[name].data[:] = np.nan_to_num(values[name])


def _trade(
    name: str,
    rules: Sequence[AtMost],
    values: dict[str, Floats],
    reach: float,
    generator: np.random.Generator,
) -> None:
    """Each row whose value is out of order tries one other, up to this share of the column away in rank."""
    own = values[name]
    floor, ceiling = np.full(own.size, -np.inf), np.full(own.size, np.inf)
    for rule in rules:
        floor = np.fmax(floor, values[rule.column]) if rule.limit == name else floor
        ceiling = np.fmin(ceiling, values[rule.limit]) if rule.column == name else ceiling
    rows = np.flatnonzero((own < floor) | (own > ceiling))
    if not rows.size:
        return
    order = np.argsort(own)[: np.count_nonzero(~np.isnan(own))]
    is_low = own[rows] < floor[rows]
    nearest = np.where(
        is_low,
        np.searchsorted(own[order], floor[rows]),
        np.searchsorted(own[order], ceiling[rows], "right") - 1,
    )
    distance = (generator.random(rows.size) * reach * order.size).astype(np.intp)
    pairs = np.array(
        [rows, order[np.clip(nearest + np.where(is_low, distance, -distance), 0, order.size - 1)]]
    )
    offered = own[pairs[::-1]]
    pairs = pairs[:, ((floor[pairs] <= offered) & (offered <= ceiling[pairs])).all(axis=0)]
    pairs = pairs[:, (np.bincount(pairs.ravel(), minlength=own.size)[pairs] == 1).all(axis=0)]
    own[pairs] = own[pairs[::-1]]
