"""The values of a book's variables. Those that are not public are found once, for all its tables.

Privacy. Finding them is an ordinary selection of keys (`keys`), of one key at a time.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from dither._internal.arrays import Indices
from dither._internal.core.bounding import Grouped
from dither._internal.core.mechanisms import Schedule
from dither._internal.files import Table, column_of
from dither._internal.kinds.query.book.layout import Variable, sorted_values
from dither._internal.kinds.query.keys import Selection, select_keys
from dither._internal.kinds.query.meaning import text_of
from dither._internal.kinds.query.released import gaps_of
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.stored.tables import StoredKey
from dither._internal.kinds.query.subtotals import OTHER

_FALSE_ALARM = 0.001


@dataclass(frozen=True)
class Domain:
    """The cells of a variable. The last is for all rows that have none of the values."""

    values: Table
    selection: Selection | None = None  # if they were found
    has_missing: bool = True  # whether the last cell is also that of missing values

    def __len__(self) -> int:
        return len(self.values) + 1

    @property
    def keys(self) -> Table:
        """Of each cell. Only text can say that the last is for other values, so any other key is empty there."""
        kind = self.values.types[0]
        last = column_of([0], kind, True) if self.has_missing or kind != "text" else column_of([OTHER], kind)
        return self.values.above(Table(self.values.names, (kind,), (last,)))

    @property
    def has_others(self) -> bool:
        """Whether finding the values showed that the last cell has rows."""
        if not self.selection:
            return False
        coverage = self.selection.coverage
        return self.has_missing or bool(coverage.values[0] > coverage.margin(2 * _FALSE_ALARM)[0])

    @property
    def has_rare_values(self) -> bool:
        """Whether its last cell may hold other values than missing ones. Declared values may be incomplete."""
        return not (self.selection and self.has_missing) or bool(gaps_of(self.selection)[0])

    @property
    def is_flag(self) -> bool:
        """Whether its values are 0 and 1, and no other was seen to be held back."""
        is_whole = not (self.selection and gaps_of(self.selection)[0])
        return self.values.columns[0].tolist() == [0, 1] and is_whole

    def stored(self, variable: Variable, codes: Indices) -> StoredKey:
        """As the key of a table whose rows are in these cells."""
        others = np.flatnonzero(codes == len(self) - 1).tolist() if self.has_rare_values else []
        return StoredKey.of(
            text_of(variable.node),
            variable.name,
            self.keys.take(codes),
            others=others,
            has_missing=self.has_missing,
        )

    def places(self) -> dict[Any, int]:
        return {value: place for place, value in enumerate(self.values.columns[0].tolist())}


def found_domain(
    variable: Variable, finder: Section, grouped: Grouped, schedule: Schedule, delta: Fraction
) -> Domain:
    selection = select_keys(grouped, finder, schedule.step_budget(finder.keys_weight), delta)
    found, kind = selection.keys.columns[0].tolist(), variable.key.facts.type
    named = [*found, *variable.listed.columns[0].tolist()]
    values = sorted_values((value for value in named if value != OTHER), variable.key)
    if None in found and kind == "text":
        values = values.above(Table(values.names, (kind,), (column_of([""], kind, np.True_),)))
    return Domain(values, selection, has_missing=None in found and kind != "text")
