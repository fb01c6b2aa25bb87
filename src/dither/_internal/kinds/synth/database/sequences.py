"""Measuring what a table's groups of siblings are like: their sizes and times, and which values run on from row to row.

Privacy. Each is a scale (`scales`) of a column that `bounding.linked` works out from the rows of one unit. Sizes,
starts and spans are columns of the parent's records, and so have the parent's cap. Windows and steps come from noisy
leaves.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.binning.marginals import likely_limit
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.linked import FIRST, LAST, PLACE, ROWS, along, numbered, summarised
from dither._internal.core.bounding.siblings import (
    POSITIONS,
    TURNS,
    Feature,
    First,
    Gap,
    Pace,
    Position,
    Repeated,
    Turn,
)
from dither._internal.core.bounding.time_formulas import Portion
from dither._internal.core.mechanisms import Meter
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.database import courses, names, scales
from dither._internal.kinds.synth.database.courses import Course
from dither._internal.kinds.synth.database.histories import History, Window
from dither._internal.kinds.synth.database.level import Level
from dither._internal.kinds.synth.database.link_search import Variable
from dither._internal.kinds.synth.database.names import GAP, PACE, POSITION, SPAN, START, TURN
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.terms import ranked_cells
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.identifiers import is_named_as_id
from dither._internal.kinds.synth.link_check import coarse_cells
from dither._internal.kinds.synth.recodings import Bound, Duration, Within

_LOW, _HIGH = "\0low", "\0high"
_FOR_COUNT, _FOR_PORTION, _FOR_GAP, _FOR_REPEATS = 0.17, 0.06, 0.12, 0.1  # of the budget that is left
_FEWEST_BINS, _MOST_BINS = 4, 20
_LARGEST = 2.0**47
_FINEST = 10_000  # steps in the range of a number that has no step of its own
_FOR_COURSE = 0.035  # to test for one, and twice that to measure it
_TEST_SIGNAL = 150  # rows over noise that are enough for the test
_IN_STEP = 0.9  # the correlation with the time, from which a column just follows that
_PROBE_ROWS = 5000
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
    generator: np.random.Generator
    variables: dict[str, Variable] = field(default_factory=dict)

    def measure(self, key: str) -> SavedTable:
        """`key` is the parent's address."""
        table, outline = self.table, self.table.outline
        window = self._window()
        self.above.records = summarised(
            self.above.records, key, self.records, outline.order if window else None
        )
        count = self._of_parents(ROWS, f"the number of {table.name} rows", _FOR_COUNT)
        if outline.one_to_one:
            return table.model_copy(update={"count": count})
        self._add({POSITION: Position(PLACE), TURN: Turn(PLACE)})
        if outline.order:
            self._number(
                TURN, Cells(np.arange(float(TURNS))), Variable(table.cell(TURN), "", np.arange(TURNS), TURNS)
            )
        self._number(
            POSITION,
            Cells(np.arange(float(POSITIONS))),
            Variable(table.cell(POSITION), "", np.arange(POSITIONS), 0),
        )
        history = self._history(window) if window else None
        table = self.table = table.model_copy(update={"count": count, "history": history})
        table = self.table = table.model_copy(update={"courses": self._courses() if outline.order else {}})
        return table.model_copy(update={"repeats": self._repeats()})

    def _window(self) -> Window | None:
        """None if the rows have no time of their own to be in order of."""
        name, model = self.table.outline.order, self.table.model
        if not (name and model and _is_countable(self.leaves[name])):
            return None
        own = [each for each in model.recodings if each.column == name]
        duration = next((each for each in own if isinstance(each, Duration)), None)
        of_parent = {each.name for each in self.above.anchors}
        if duration and duration.start not in of_parent:  # the public rows' times give the order
            return None
        within = next((each for each in own if isinstance(each, Within)), None)

        def known(bound: Bound | None) -> Bound | None:
            return bound if bound and bound.time in of_parent else None

        return Window(
            ends=_ends(self.leaves[name]),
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
        start = self._of_parents(START, f"the first {name}", _FOR_PORTION)
        span = self._of_parents(SPAN, f"the last {name}", _FOR_PORTION)

        leaves, length = self.leaves[name], window.ends[1] - window.ends[0]
        step = _step(leaves)
        self._add({GAP: Gap(name, step), PACE: Pace(name, step)})
        amount = self.meter.share(_FOR_GAP)
        gaps = scales.measure_counts(
            self.records, GAP, length / step, self.rows, self.meter, amount, "measure gaps"
        )
        if {name} in table.once_in_group:
            gaps = replace(gaps, mass=np.concatenate([[0], gaps.mass[1:2] + 1e-3, gaps.mass[2:]]))
        gap, cells, variable = self._scale(GAP, f"the gap in {name}", gaps, gaps, self.records, self.rows)
        self._number(GAP, cells, variable)
        self._number(PACE, cells, replace(variable, name=table.cell(PACE), title="", decoder=None))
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
            Variable(
                self.table.cell(name),
                title,
                coarse_cells(weighed, fine),
                ranked_cells(decoder),
                True,
                decoder,
            ),
        )

    def _courses(self) -> dict[str, Course]:
        table, meter, found = self.table, self.meter, {}
        steps = {each.name: _step(self.leaves[each.name]) for each in self._quantities()}
        self._add({names.change(name): Gap(name, step) for name, step in steps.items()})
        for_test = meter.share(min(_FOR_COURSE, 4 * _FOR_COURSE / max(len(steps), 1)))
        sharpness = scales.signal(self.records, self.rows, meter, for_test) / _TEST_SIGNAL
        for_test /= Fraction(math.ceil(min(sharpness**meter.norm, 100)))
        for decoder in (each for each in table.decoders if each.name in steps):
            name, leaves, step = decoder.name, self.leaves[decoder.name], steps[decoder.name]
            change, first, ends = names.change(name), names.first(name), _ends(leaves)
            reach = max(np.floor(np.ptp(leaves.quantiles([0.25, 0.75])) / 2 / step), 1)
            if not courses.runs_a_course(self.records, change, reach, self.rows, meter, for_test):
                continue
            self._add({first: First(name)})
            most, own = (ends[1] - ends[0]) / step, self.records
            changes = courses.measure_changes(
                own, change, most, self.rows, meter, meter.share(2 * _FOR_COURSE)
            )
            if not changes.mass[:-2][changes.cells.edges[1:] != 0].any():  # noise hid how it changes
                continue
            course = found[name] = Course(
                step=step,
                ends=ends,
                first=decoder.model_copy(update={"name": first, "mass": [*decoder.mass[:-2], 0, 0]}),
                change=Decoder.of(
                    change, changes, changes.fine(_MOST_BINS // 2, math.sqrt(changes.variance[0])), False
                ),
            )
            for each, seen in ((course.first, leaves), (course.change, changes)):
                fine = np.array(each.cell)
                variable = Variable(
                    table.cell(each.name), "", coarse_cells(seen, fine), ranked_cells(each), True, each
                )
                self._number(
                    each.name, replace(seen.cells, merged=np.append(fine[:-1], fine.max() + 1)), variable
                )
        return found

    def _quantities(self) -> list[Decoder]:
        """Those that could run a course of their own. One that keeps in step with the time is best drawn from that."""
        table, model = self.table, self.table.model
        assert model
        taken = {*table.timed, *(name for each in model.recodings for name in (each.column, *each.reads))}
        taken |= {name for each in table.lookups for name in each.attributes}
        probe = model.sampler.sample(_PROBE_ROWS, self.generator, False)
        time = next(
            codes
            for each, codes in zip(model.decoders, probe, strict=False)
            if each.name == table.outline.order
        )
        return [
            each
            for each, codes in zip(model.decoders, probe, strict=False)
            if not (each.fixed or each.existing or each.clock or each.once or each.name in taken)
            and not is_named_as_id(each.name)
            and not (is_categorical(each.declared) or self.leaves[each.name].unlinked)
            and _has_many_values(self.leaves[each.name])
            and _is_countable(self.leaves[each.name])
            and each.mass[-1] < 0.05 * sum(each.mass)
            and not (codes.std() and time.std() and np.corrcoef(codes, time)[0, 1] > _IN_STEP)
        ]

    def _add(self, features: Mapping[str, Feature]) -> None:
        self.records = along(self.records, features) if features else self.records

    def _number(self, source: str, cells: Cells, variable: Variable) -> None:
        self.records = numbered(self.records, {variable.name: (source, cells)})
        self.variables[variable.name] = variable

    def _repeats(self) -> dict[str, Decoder]:
        """For variables with many values, which a table of cells against the row before would blur."""
        table, found = self.table, {}
        chances = {
            decoder.name: _chance_of_repeat(self.leaves[decoder.name])
            for decoder in table.decoders
            if not (
                decoder.fixed
                or decoder.name in (*table.timed, *table.courses)
                or self.leaves[decoder.name].unlinked
            )
            and not any(decoder.name in each.attributes for each in table.lookups)
            and _has_many_values(self.leaves[decoder.name])
        }
        for each in table.lookups:
            if not each.unique or table.outline.order in each.columns:
                shares = np.array(each.popularity) / max(sum(each.popularity), 1e-9)
                chances[names.item(each.columns[0])] = float(shares @ shares)
        chances = {name: chance for name, chance in chances.items() if chance < 1 - _RUNS_ON}
        if not chances:
            return {}
        rests = {
            names.item(each.columns[0]): names.rest_of_key(each.columns[0])
            for each in table.lookups
            if table.outline.order in each.columns
        }
        self._add({names.repeats(name): Repeated(rests.get(name, name)) for name in chances})
        amount = self.meter.share(_FOR_REPEATS / max(len(chances), 4))
        for name, chance in chances.items():
            flag = names.repeats(name)
            noisy, _ = scales.beside_commonest(
                self.records,
                flag,
                scales.YES_OR_NO,
                1,
                self.rows,
                self.meter,
                amount,
                "see which values run on",
            )
            (new, again), deviation = noisy.values, deviation_of(noisy)
            new = max(new, deviation)  # a column that never changes has been found to be fixed already
            if again - chance * (new + again) > max(_RUNS_ON * (new + again), 4 * deviation):
                cells = Cells(np.zeros(0), scales.YES_OR_NO)
                leaves = Leaves(
                    scales.WHOLE_NUMBERS, cells, np.array([new, again, 0, 0]), np.full(4, deviation**2)
                )
                decoder = found[name] = Decoder.of(flag, leaves, np.array([0, 1, 1, 1]), fixed=False)
                cells = replace(leaves.cells, merged=np.array([0, 1, 2, 2]))
                self._number(flag, cells, Variable(table.cell(flag), "", np.arange(2), 0, True, decoder))
        return found


def _ends(leaves: Leaves) -> tuple[float, float]:
    """The least and the greatest value of a column that has some."""
    cells, filled = leaves.cells, leaves.mass[:-2] > 0
    lows, highs = (
        np.append(cells.listed, cells.edges[:-1] + leaves.whole),
        np.append(cells.listed, cells.edges[1:]),
    )
    return float(lows[filled].min()), float(highs[filled].max())


def _is_countable(leaves: Leaves) -> bool:
    """Whether it has values, and none so large that steps between them could not be added up."""
    return bool(leaves.mass[:-2].any()) and max(map(abs, _ends(leaves))) < _LARGEST * (leaves.step or 1)


def _step(leaves: Leaves) -> float:
    """That all its values are taken to be multiples of."""
    length = max(float(np.ptp(_ends(leaves))), 1e-9)
    return leaves.step or (1 if leaves.whole else 10 ** math.floor(math.log10(length / _FINEST)))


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
