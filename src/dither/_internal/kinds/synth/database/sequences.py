"""Measuring what a table's groups of siblings are like: their sizes and times, and which values run on from row to row.

Privacy. Each is a scale (`scales`) of a column that `bounding.linked` works out from the rows of one unit. Sizes,
starts and spans are columns of the parent's records, and so have the parent's cap. Windows and steps come from noisy
leaves.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dither._internal.binning.leaves import Leaves
from dither._internal.binning.marginals import likely_limit
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.linked import FIRST, LAST, PLACE, ROWS, along, numbered, summarised
from dither._internal.core.bounding.siblings import POSITIONS, Feature, Gap, Pace, Position, Repeated
from dither._internal.core.bounding.time_formulas import WHOLE, Portion
from dither._internal.core.mechanisms import Meter
from dither._internal.kinds.synth.database import names, scales
from dither._internal.kinds.synth.database.histories import History, Window
from dither._internal.kinds.synth.database.level import Level
from dither._internal.kinds.synth.database.link_search import Variable
from dither._internal.kinds.synth.database.names import GAP, PACE, POSITION, SPAN, START
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.link_check import coarse_cells
from dither._internal.kinds.synth.recodings import Bound, Duration, Within

_LOW, _HIGH = "\0low", "\0high"
_FOR_COUNT, _FOR_PORTION, _FOR_GAP, _FOR_REPEATS = 0.17, 0.06, 0.07, 0.06  # of the budget that is left
_FEWEST_BINS, _MOST_BINS = 4, 20
_SESSION = 1800  # seconds
_FEW_VALUES = 6  # whose repeats the table of a row against the one before shows well enough
_RUNS_ON = 0.25  # the share of rows that repeat the one before, beyond chance


@dataclass
class Sequences:
    """`records` and the parent's get the cells of the variables that are found."""

    table: SavedTable
    records: Records
    rows: float  # a noisy count of the records' weight
    leaves: Mapping[str, Leaves]  # of its own variables
    above: Level
    meter: Meter
    variables: dict[str, Variable] = field(default_factory=dict)

    def measure(self, key: str) -> SavedTable:
        """`key` is the parent's address."""
        table, outline = self.table, self.table.outline
        window = self._window()
        self.above.records = summarised(
            self.above.records, key, self.records, outline.order if window else None
        )
        count = self._of_parents(ROWS, f"{table.name} (rows)", _FOR_COUNT)
        if outline.one_to_one:
            return table.model_copy(update={"count": count})
        self._add({POSITION: Position(PLACE)})
        self._number(
            POSITION,
            Cells(np.arange(float(POSITIONS))),
            Variable(table.cell(POSITION), "position", np.arange(POSITIONS)),
        )
        history = self._history(window) if window else None
        table = self.table = table.model_copy(update={"count": count, "history": history})
        return table.model_copy(update={"repeats": self._repeats()})

    def _window(self) -> Window | None:
        """None if the rows have no time of their own to be in order of."""
        name, model = self.table.outline.order, self.table.model
        if not (name and model and self.leaves[name].mass[:-2].any()):
            return None
        own = [each for each in model.recodings if each.column == name]
        duration = next((each for each in own if isinstance(each, Duration)), None)
        of_parent = {each.name for each in self.above.anchors}
        if duration and duration.start not in of_parent:  # the public rows' times give the order
            return None
        within = next((each for each in own if isinstance(each, Within)), None)

        def known(bound: Bound | None) -> Bound | None:
            return bound if bound and bound.time in of_parent else None

        leaves = self.leaves[name]
        cells, filled = leaves.cells, leaves.mass[:-2] > 0
        lows, highs = (
            np.append(cells.listed, cells.edges[:-1] + leaves.whole),
            np.append(cells.listed, cells.edges[1:]),
        )
        return Window(
            ends=(lows[filled].min(), highs[filled].max()),
            floor=known(within.floor if within else None),
            ceiling=known(within.ceiling if within else None),
            duration=duration,
        )

    def _history(self, window: Window) -> History:
        table, name, parents = self.table, self.table.outline.order or "", self.above.records
        for title, limit in zip((_LOW, _HIGH), window.limits, strict=True):
            parents = parents.derived(title, limit)
        self.above.records = parents.derived(START, Portion((FIRST, _LOW, _HIGH))).derived(
            SPAN, Portion((LAST, FIRST, _HIGH))
        )
        start = self._of_parents(START, f"{table.name}.{name} (first)", _FOR_PORTION)
        span = self._of_parents(SPAN, f"{table.name}.{name} (last)", _FOR_PORTION)

        leaves, length = self.leaves[name], window.ends[1] - window.ends[0]
        step = leaves.step or (1 if leaves.whole else 10 ** math.floor(math.log10(max(length, 1e-9) / WHOLE)))
        self._add({GAP: Gap(name, step), PACE: Pace(name, step)})
        amount = self.meter.share(_FOR_GAP)
        gaps = scales.measure_counts(
            self.records, GAP, length / step, self.rows, self.meter, amount, "measure gaps"
        )
        if {name} in table.outline.once_in_group:
            gaps = replace(gaps, mass=np.concatenate([[0], gaps.mass[1:2] + 1e-3, gaps.mass[2:]]))
        gap, cells, variable = self._scale(
            GAP, f"{table.name}.{name} (gap)", gaps, gaps, self.records, self.rows
        )
        self._number(GAP, cells, variable)
        self._number(PACE, cells, replace(variable, name=table.cell(PACE), decoder=None))
        declared = window.duration.declared if window.duration else leaves.column
        seconds = step * (window.duration.step if window.duration else 1)
        session = _SESSION / seconds if declared.type == "timestamp" else 0
        return History(
            variable=name, step=step, session=session, window=window, start=start, span=span, gap=gap
        )

    def _of_parents(self, name: str, title: str, share: float) -> Decoder:
        above, parents, amount = self.above, self.above.records, self.meter.share(share)
        purpose = "measure groups of rows"
        if name == ROWS:
            leaves = scales.measure_counts(
                parents, name, _most_rows(self.table), above.rows, self.meter, amount, purpose
            )
            weighed = scales.weighed_by_size(leaves)
        else:
            edges = scales.portion_edges(scales.signal(parents, above.rows, self.meter, amount))
            weighed = leaves = scales.measure_scale(
                parents, name, edges, above.rows, self.meter, amount, purpose
            )
        decoder, cells, variable = self._scale(name, title, leaves, weighed, parents, above.rows)
        variable = replace(variable, is_optional=name != ROWS)
        above.records = numbered(parents, {variable.name: (name, cells)})
        self.variables[variable.name] = variable
        return decoder

    def _scale(
        self, name: str, title: str, leaves: Leaves, weighed: Leaves, records: Records, rows: float
    ) -> tuple[Decoder, Cells, Variable]:
        """Zero has a cell to itself, as it differs in kind."""
        noise = self.meter.multiplier(self.meter.share(0.05)) * likely_limit(records.cap, self.meter)
        bins = int(np.clip(0.6 * math.sqrt(rows / noise), _FEWEST_BINS, _MOST_BINS))
        fine = weighed.fine(bins, noise)
        apart = int(leaves.mass[0] > 0 and leaves.mass[1:].any())
        fine = np.unique(
            np.append(fine[0] - apart, np.maximum(fine[1:], fine[leaves.mass > 0][apart])),
            return_inverse=True,
        )[1]
        decoder = Decoder.of(name, leaves, fine, fixed=False)
        cells = replace(leaves.cells, merged=np.append(fine[:-1], fine.max() + 1))
        return (
            decoder,
            cells,
            Variable(self.table.cell(name), title, coarse_cells(weighed, fine), True, decoder),
        )

    def _add(self, features: Mapping[str, Feature]) -> None:
        self.records = along(self.records, features)

    def _number(self, source: str, cells: Cells, variable: Variable) -> None:
        self.records = numbered(self.records, {variable.name: (source, cells)})
        self.variables[variable.name] = variable

    def _repeats(self) -> dict[str, Decoder]:
        """For variables with many values, which a table of cells against the row before would blur."""
        table, found = self.table, {}
        chances = {
            decoder.name: _chance_of_repeat(self.leaves[decoder.name])
            for decoder in table.decoders
            if not (decoder.fixed or decoder.name in table.timed or self.leaves[decoder.name].unlinked)
            and not any(decoder.name in each.attributes for each in table.lookups)
            and _has_many_values(self.leaves[decoder.name])
        }
        for each in table.lookups:
            if not each.unique:
                shares = np.array(each.popularity) / max(sum(each.popularity), 1e-9)
                chances[names.item(each.columns[0])] = float(shares @ shares)
        chances = {name: chance for name, chance in chances.items() if chance < 1 - _RUNS_ON}
        if not chances:
            return {}
        self._add({names.repeats(name): Repeated(name) for name in chances})
        amount = self.meter.share(_FOR_REPEATS / max(len(chances), 4))
        for name, chance in chances.items():
            flag = names.repeats(name)
            leaves = scales.measure_scale(
                self.records, flag, scales.YES_OR_NO, self.rows, self.meter, amount, "see which values run on"
            )
            (new, again), deviation = leaves.mass[:2], math.sqrt(leaves.variance[0])
            if again - chance * (new + again) > max(_RUNS_ON * (new + again), 4 * deviation):
                decoder = found[name] = Decoder.of(flag, leaves, np.array([0, 1, 1, 1]), fixed=False)
                title = f"{table.name}.{names.shown(name)} (repeats)"
                cells = replace(leaves.cells, merged=np.array([0, 1, 2, 2]))
                self._number(flag, cells, Variable(table.cell(flag), title, np.arange(2), True, decoder))
        return found


def _most_rows(table: SavedTable) -> float:
    """That a parent can have."""
    if table.outline.one_to_one or not (units := table.units):
        return 1
    return max(float(units.cells.edges[1:][np.flatnonzero(units.counts)[-1] :][:4].max()), 4)


def _has_many_values(leaves: Leaves) -> bool:
    values = np.concatenate([np.ones(leaves.cells.listed.size), np.diff(leaves.cells.edges), [np.inf, 1]])
    return bool(
        values[leaves.mass > 0].sum() > _FEW_VALUES or (not leaves.whole and leaves.cells.edges.size > 1)
    )


def _chance_of_repeat(leaves: Leaves) -> float:
    """That two rows have one value, if they were unrelated."""
    widths = np.diff(leaves.cells.edges) / (leaves.step or leaves.whole or 1e-12)
    values = np.concatenate([np.ones(leaves.cells.listed.size), np.maximum(widths, 1), [np.inf, 1]])
    return float(((leaves.mass / max(leaves.mass.sum(), 1e-9)) ** 2 / values).sum())
