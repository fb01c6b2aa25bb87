"""A table that is learned already, as the tables below it need it."""

from dataclasses import dataclass, field

from dither._internal.core.bounding import Records
from dither._internal.kinds.synth.database.anchors import Anchor
from dither._internal.kinds.synth.database.link_search import Variable
from dither._internal.spec import ColumnType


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
