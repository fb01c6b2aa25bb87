"""A table that is learned already, as the tables below it need it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.formulas import DAY, Formula
from dither._internal.core.bounding.linked import GROUP, joined, numbered
from dither._internal.core.bounding.time_formulas import Year
from dither._internal.kinds.synth.cells import SIZE
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.anchors import Anchor, is_time
from dither._internal.kinds.synth.database.link_search import Variable
from dither._internal.kinds.synth.database.members import Member
from dither._internal.kinds.synth.database.names import UNIT_SIZE
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.terms import ranked_cells
from dither._internal.kinds.synth.link_check import coarse_cells
from dither._internal.kinds.synth.recodings import DigitsDate
from dither._internal.kinds.synth.table_fit import Fitted
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnType


@dataclass
class Level:
    """`records` has a column for each variable and value, also for those of the tables above."""

    records: Records
    rows: float  # a noisy count of the records' weight
    has_siblings: bool = False
    variables: dict[str, Variable] = field(default_factory=dict)  # its own first
    anchors: list[Anchor] = field(default_factory=list)  # the same
    numbers: list[str] = field(default_factory=list)  # its own columns that could add up its children
    values: dict[tuple[str, ColumnType], str] = field(default_factory=dict)  # their names, by column and type

    @property
    def handed_down(self) -> dict[str, float | None]:
        """The columns that a child takes from its parent, and what each is for one that has none."""
        values: dict[str, float | None] = dict.fromkeys(
            [*self.values.values(), *(each.name for each in self.anchors)]
        )
        return values | {name: variable.size for name, variable in self.variables.items()}

    @classmethod
    def of(
        cls, member: Member, table: SavedTable, records: Records, rows: float, fitted: Fitted | None
    ) -> "Level":
        """With the table's own variables, and the values that it hands down."""
        records, leaves = (fitted.variables.records, fitted.variables.leaves) if fitted else (records, {})
        graded = {
            each.column for each in (fitted.accuracy if fitted else ()) if each.quality in ("good", "rough")
        }
        level, sources = cls(records, rows, has_siblings=not member.outline.one_to_one), {}
        for decoder in table.decoders:
            name, own, fine = table.cell(decoder.name), leaves[decoder.name], np.array(decoder.cell)
            title = f"{table.name}.{names.shown(decoder.name)}" if decoder.name in graded else ""
            drawn = None if member.outline.parent is None or own.unlinked else decoder
            level.variables[name] = Variable(
                name, title, coarse_cells(own, fine), ranked_cells(decoder), decoder=drawn
            )
            sources[name] = decoder.name, replace(own.cells, merged=fine)
        if table.units:
            name = table.cell(UNIT_SIZE)
            level.variables[name] = Variable(name, "", np.arange(table.units.cells.size), 0)
            sources[name] = SIZE, table.units.cells
        level.records = numbered(records, sources)
        for title in member.outline.shared:
            level._share(member, table, title, leaves.get(title))
        return level

    def _share(self, member: Member, table: SavedTable, title: str, leaves: Leaves | None) -> None:
        """`leaves` are None if the column is not modelled."""
        name, column, model = names.value(table.name, title), member.declared[title], table.model
        self.values[title, column.type] = name
        recodings = [each for each in model.recodings if each.column == title] if model else []
        if spelled := next((each for each in recodings if isinstance(each, DigitsDate)), None):
            formula = replace(spelled.formulas[0][1], sources=(name,))
            self._derive(Anchor(names.spelled_date(table.name, title), title, spelled.variable.type), formula)
        elif is_time(title, column):
            step = leaves.step if leaves and leaves.column == column else 0
            self.anchors.append(Anchor(name, title, column.type, step))
        if column.type in TEMPORAL:
            year = Year((name,), 1 if column.type == "date" else DAY)
            self._derive(Anchor(names.year(table.name, title), "year", "integer", 1), year)
        if model and leaves and column.type in NUMERIC and leaves.mass[:-2].any() and not recodings:
            low, high = leaves.quantiles([0.25, 0.75])
            self.anchors.append(Anchor(name, "", column.type, quartiles=(low, high)))
            is_bound = (
                column.bounds or column.values or any(title in (w.column, *w.sources) for w in model.worked)
            )
            if title in member.unsteered and not is_bound:
                self.numbers.append(title)

    def _derive(self, anchor: Anchor, formula: Formula) -> None:
        self.records = self.records.derived(anchor.name, formula)
        self.anchors.append(anchor)

    def inherit(self, above: "Level", key: str, groups: Collection[str]) -> None:
        """All that its parent has. The records have that already, except for the variables of its own `groups`."""
        sizes = {name: above.variables[name].size for name in groups}
        self.records = joined(self.records, GROUP, above.records, key, sizes)
        self.variables |= above.variables
        self.values, self.anchors = above.values | self.values, [*self.anchors, *above.anchors]

    def lift(self, child: "Level", key: str, own: Collection[str]) -> None:
        """Take on these variables of an only child, as `values.lift` does for synthetic rows."""
        sizes = {name: child.variables[name].size for name in own}
        self.records = joined(self.records, key, child.records, GROUP, sizes)
        self.variables |= {name: replace(child.variables[name], is_optional=True) for name in own}

    def settle(self) -> None:
        """From now on its variables are given, and no longer drawn."""
        self.variables = {name: replace(each, decoder=None) for name, each in self.variables.items()}
