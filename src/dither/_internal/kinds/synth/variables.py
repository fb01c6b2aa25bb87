"""The variables of a table's model: its columns, in the forms in which they are best held.

Privacy. The only look at the data here is a noisy marginal of a formula.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.binning.codes import existing_values
from dither._internal.binning.discovery import Discovery
from dither._internal.binning.leaves import Leaves, is_categorical
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.formulas import Formula
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.arithmetic import Worked
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.empty_cells import EmptyPatterns
from dither._internal.kinds.synth.identifiers import Repeats
from dither._internal.kinds.synth.recodings import AnyRecoding, Duration
from dither._internal.spec import Rule
from dither._internal.spec.columns import NUMERIC

DEAREST_TEST = 0.2  # where a declared column costs 1
NEARLY_ALL = 0.8  # of a column's values
_TEST_NOISE = 1 / 200  # of the rows
_TESTED = "\0tested"  # no real column can have this name


@dataclass
class Variables:
    """`records` has a column for each of `leaves`."""

    records: Records
    discovery: Discovery
    fixed: set[str]  # those that all rows of a unit share
    leaves: dict[str, Leaves] = field(default_factory=dict)
    recodings: list[AnyRecoding] = field(default_factory=list)  # in the order in which they are made
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # for decoders, beyond their leaves
    few: set[str] = field(default_factory=set)  # columns with far fewer values than rows
    codes: set[str] = field(default_factory=set)  # whole numbers that are named as codes
    empty: EmptyPatterns | None = None
    worked: list[Worked] = field(default_factory=list)
    given: list[str] = field(default_factory=list)  # the times of other tables that recodings read
    once: str | None = None  # a column that no unit repeats
    repeats: dict[str, Repeats] = field(default_factory=dict)

    def decoders(self, cells: Mapping[str, Indices]) -> list[Decoder]:
        decoders = []
        for name, leaves in self.leaves.items():
            existing = existing_values(leaves, name in self.few, name in self.codes).tolist()
            settings = {"existing": existing, "once": name == self.once} | self.settings.get(name, {})
            decoders.append(Decoder.of(name, leaves, cells[name], name in self.fixed, **settings))
        return decoders

    def needs_measuring(self, rule: Rule) -> bool:
        """Whether the model should see the rule's columns together, so that few rows need repair."""
        durations = [{each.start, each.column} for each in self.recodings if isinstance(each, Duration)]
        held = rule.column or rule.unique or (rule.order and set(rule.order) in durations)
        return not held and 1 < len(rule.columns) <= 3

    def plain_numbers(self, rules: Sequence[Rule]) -> list[str]:
        """The quantities that are drawn row by row, and that no rule or formula reads."""
        taken = {*self.fixed, *self.settings, *self.codes, self.once}
        taken.update(*(rule.columns for rule in rules if not rule.column))
        taken.update(*(each.reads for each in self.recodings), *(each.sources for each in self.worked))
        taken.update(each.column for each in self.worked)
        return [
            name
            for name, leaves in self.leaves.items()
            if leaves.column.type in NUMERIC and self.is_quantity(name) and name not in taken
        ]

    def test_cost(self, noise: float) -> float:
        """What brings the noise in a count down to this share of all rows, where a declared column costs 1."""
        further = self.discovery.further()
        ratio = further.meter.multiplier(further.unit) * self.records.cap / (noise * further.rows)
        return max(ratio**further.meter.norm, 0.002)

    def count(
        self, formula: Formula, classes: int, purpose: str, noise: float = _TEST_NOISE
    ) -> tuple[Floats, float]:
        """The noisy rows for which the formula gives 0, 1 and so on, and the noise in each.

        That is the `noise` asked for, as a share of all rows, unless it would cost much.
        """
        further = self.discovery.further()
        amount = further.amount(min(self.test_cost(noise), DEAREST_TEST))
        cells = Cells(np.arange(float(classes)))
        marginal = self.records.derived(_TESTED, formula).coded([(_TESTED, cells)]).marginal((0,))
        noisy = further.meter.add_noise(marginal, amount, purpose)
        return noisy.values[:classes], deviation_of(noisy)

    def recode(self, recoding: AnyRecoding) -> None:
        self.recodings.append(recoding)
        self.records = _derived(self.records, recoding)

    def is_quantity(self, name: str) -> bool:
        leaves = self.leaves[name]
        return has_values(leaves) and not (
            is_categorical(leaves.column) or leaves.column.listed or leaves.unlinked
        )

    def new_name(self, column: str, part: str) -> str:
        name = f"{column} ({part})"
        while name in self.leaves:
            name += "'"
        return name


def _derived(records: Records, recoding: AnyRecoding) -> Records:
    for name, formula in recoding.formulas:
        records = records.derived(name, formula)
    return records


def has_values(leaves: Leaves) -> bool:
    return bool(leaves.mass[:-2].any())
