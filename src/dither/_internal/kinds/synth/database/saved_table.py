"""What a database's model holds for one table."""

from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from dither._internal.binning.units import Units
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.courses import Course
from dither._internal.kinds.synth.database.histories import History
from dither._internal.kinds.synth.database.lookups import Lookup
from dither._internal.kinds.synth.database.terms import Term, cell_count
from dither._internal.kinds.synth.database.totals import Total
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.recodings import Cycles
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.postprocess.saved_model import Stored, require
from dither._internal.spec import ColumnType


class Pointer(Stored):
    """A reference to a private table that is not above this one."""

    table: str
    key: str


class Outline(Stored):
    """A table's place in its database, and its keys. All of it is from the project file."""

    name: str
    columns: dict[str, ColumnType] = Field(min_length=1)
    # `names.UNITS` if there is no table of parents, and None if its own rows are the units.
    parent: str | None
    one_to_one: bool  # whether a parent has one of its rows at most
    ids: dict[str, str]  # columns that hold the number of the row, or of the row above it in another table
    pointers: dict[str, Pointer] = Field(default_factory=dict)
    # Sets of several columns on which no two rows agree.
    unique: list[list[str]] = Field(default_factory=list)
    order: str | None = None
    shared: list[str] = Field(default_factory=list)  # the columns that tables below it may read

    @property
    def once_in_group(self) -> list[set[str]]:
        """The sets of columns that no two siblings share."""
        own = {name for name, table in self.ids.items() if table == self.name}
        return [
            set(each) - set(self.ids)
            for each in self.unique
            if set(each) & set(self.ids) and not set(each) & {*own, *self.pointers}
        ]


class SavedTable(Stored):
    outline: Outline
    rows: NonNegativeFloat  # a noisy count of the real ones
    model: SavedModel | None = None  # of its own columns, if it has any besides keys
    units: Units | None = None  # if a unit can have several rows
    count: Decoder | None = None  # of a parent's rows
    history: History | None = None
    repeats: dict[str, Decoder] = Field(default_factory=dict)  # whether a row has the value of the one before
    courses: dict[str, Course] = Field(default_factory=dict)  # by variable
    lookups: list[Lookup] = Field(default_factory=list)
    inherited: dict[str, str] = Field(default_factory=dict)  # columns, and the values above that they equal
    numbered: dict[str, int] = Field(default_factory=dict)  # columns that count siblings, from this number
    totals: list[Total] = Field(default_factory=list)  # columns of the parent that these rows give
    terms: list[Term] = Field(default_factory=list)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        outline, own = self.outline, {decoder.name for decoder in self.decoders}
        require((self.count is None) == (outline.parent is None), "a table's count and parent disagree")
        require(not self.history or (self.count and self.history.variable in own), "a history has no column")
        require(set(self.courses) <= own - set(self.timed), "a course has no variable")
        require(all(set(each.attributes) <= own for each in self.lookups), "a reference has no variable")
        require({names.is_empty(each) for each in outline.pointers} <= own, "a reference has no variable")
        made = {*outline.ids, *outline.pointers, *self.inherited, *self.numbered}
        made |= {name for each in self.lookups for name in (*each.columns, *each.copies)}
        made |= set(self.model.names if self.model else ())
        named = {
            *outline.shared,
            *filter(None, [outline.order]),
            *(c for each in outline.unique for c in each),
        }
        named |= {name for each in self.totals for name in each.factors}
        require(named <= set(outline.columns) <= made, "a column has no source")
        sizes = {self.cell(each.name): cell_count(each) for each in (*self.of_groups, *self.sequence)}
        require(
            all(sizes.get(each.variable) == len(each.counts[0]) for each in self.terms),
            "a link has no variable",
        )
        return self

    @property
    def name(self) -> str:
        return self.outline.name

    def cell(self, variable: str) -> str:
        return names.cell(self.name, variable)

    def terms_of(self, cell: str) -> list[Term]:
        return [term for term in self.terms if term.variable == cell]

    @property
    def decoders(self) -> list[Decoder]:
        return self.model.decoders if self.model else []

    @property
    def of_groups(self) -> list[Decoder]:
        """The variables that are drawn for each parent, in order."""
        return [
            *filter(None, [self.count]),
            *([self.history.start, self.history.span] if self.history else []),
        ]

    @property
    def cycles(self) -> Cycles | None:
        """Those of the history's time."""
        if not (self.model and self.history):
            return None
        own = (each for each in self.model.recodings if each.column == self.history.variable)
        return next((each for each in own if isinstance(each, Cycles)), None)

    @property
    def timed(self) -> list[str]:
        """The variables that follow from the history."""
        return self.cycles.reads if self.cycles else [self.history.variable] if self.history else []

    @property
    def sequence(self) -> list[Decoder]:
        """The variables of a row, in the order in which they are drawn.

        What a row takes over from the one before comes early, so that the rest can suit it.
        """
        own = {decoder.name: decoder for decoder in self.decoders}
        order = [*([self.history.gap] if self.history else []), *(own.pop(name) for name in self.timed)]
        for lookup in self.lookups:
            order += filter(None, [self.repeats.get(names.item(lookup.columns[0]))])
            order += [own.pop(name) for name in lookup.attributes]
        for decoder in sorted(own.values(), key=self._turn):
            if course := self.courses.get(decoder.name):
                order += [course.change, course.first]
            order += filter(None, [self.repeats.get(decoder.name), decoder])
        return order

    def _turn(self, decoder: Decoder) -> tuple[bool, ...]:
        return not decoder.fixed, decoder.name not in self.courses, decoder.name not in self.repeats

    @property
    def once_in_group(self) -> list[set[str]]:
        """The sets of columns that no two siblings share, whether that was declared or found."""
        return [*self.outline.once_in_group, *({each.name} for each in self.decoders if each.once)]

    def repeated(self, variable: str) -> str | None:
        """The key in `repeats` that says whether this variable is taken over."""
        items = (names.item(each.columns[0]) for each in self.lookups if variable in each.attributes)
        name = next(items, variable)
        return name if name in self.repeats else None
