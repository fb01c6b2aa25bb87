"""Which table each column of a request is in, and which column puts a table's rows in order."""

from collections.abc import Sequence
from dataclasses import dataclass

from dither._internal.errors import InputError, suggest
from dither._internal.kinds.synth.database.anchors import is_time
from dither._internal.kinds.synth.table_fit import TableFit
from dither._internal.spec import NUMERIC, TEMPORAL, Database, TableSpec, find_name, folded


@dataclass(frozen=True)
class Choices:
    """A column is named as TABLE.COLUMN, or by itself for every table that has it."""

    database: Database
    order: Sequence[str]
    columns: Sequence[str]
    drop: Sequence[str]
    target: str | None
    preserve: Sequence[Sequence[str]]

    def within(self, table: str, given: Sequence[str]) -> list[str]:
        return [title for text in given for name, title in self._found(text) if name == table]

    def groups_within(self, table: str) -> list[list[str]]:
        for group in self.preserve:
            if not any(len(self.within(name, group)) == len(group) for name in self.database.private):
                raise InputError(f"--preserve takes columns of one table, and {', '.join(group)} are not.")
        return [own for group in self.preserve if len(own := self.within(table, group)) == len(group)]

    def _found(self, text: str) -> list[tuple[str, str]]:
        every = [
            (name, title) for name in self.database.private for title in self.database.tables[name].columns
        ]
        found = [each for each in every if folded(text) in (folded(".".join(each)), folded(each[1]))]
        if not found:
            raise InputError(
                f"There is no column {text!r} in a private table. {suggest(text, map('.'.join, every))}"
            )
        return found


def order_column(name: str, table: TableSpec, fit: TableFit, given: Sequence[str]) -> str | None:
    """The one that is given, or else the declared time, or a time that never repeats within a unit or parent."""
    if not given:
        sets = [table.key or (), *(rule.unique or () for rule in table.rules)]
        keyed = [title for each in sets if len(each) == 2 and table.id_column in each for title in each]
        times = [table.time, *(title for title in keyed if is_time(title, table.columns[title]))]
        return next((title for title in times if title in fit.columns and table.id_column), None)
    if len(given) > 1:
        raise InputError(f"The rows of {name} can be in order of one column, not of {' and '.join(given)}.")
    known = {
        **{f"{name}.{title}": title for title in table.columns},
        **{title: title for title in table.columns},
    }
    is_qualified = folded(given[0]) in map(folded, known)
    column = known[find_name(given[0], known if is_qualified else table.columns, "column", name)]
    if not table.id_column:
        raise InputError(f"Each row of {name} is a unit, so none has a history. Leave out --order.")
    if column not in fit.columns:
        raise InputError(
            f"{column} is a key, is worked out or is left out, so it cannot put {name} in order."
        )
    if table.columns[column].type not in (*NUMERIC, *TEMPORAL):
        raise InputError(
            f"--order takes a number, a date or a timestamp, and {column} is {table.columns[column].type}."
        )
    return column
