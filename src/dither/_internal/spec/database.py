"""How a project's private tables hang together, from the keys in `dither.toml`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from dither._internal.spec.tables import Link, Reference, TableSpec


@dataclass(frozen=True)
class Database:
    """Each private table has one parent at most. Those with none hang from the unit."""

    tables: Mapping[str, TableSpec]  # public ones too

    @cached_property
    def private(self) -> list[str]:
        """Parents come before their children, and a table with one row for each parent before its siblings."""
        order: list[str] = []
        waiting = self.children(None)
        while waiting:
            order.append(waiting.pop(0))
            waiting += self.children(order[-1])
        return order

    def parent(self, name: str) -> Link | None:
        """Its `via`, or else a required reference to a private table, by another column than the unit's if it can."""
        table = self.tables[name]
        links = [
            Link(column=each.column[0], table=each.table, key=each.key[0])
            for each in table.references
            if not (each.optional or self.tables[each.table].public or each.table == name)
        ]
        return table.via or min(links, key=lambda link: link.column == table.unit, default=None)

    def children(self, parent: str | None) -> list[str]:
        """With None, the private tables that have no parent."""
        names = [
            name
            for name, table in self.tables.items()
            if not table.public and (link.table if (link := self.parent(name)) else None) == parent
        ]
        return sorted(names, key=lambda name: not self.is_one_to_one(name))

    def ancestors(self, name: str) -> list[str]:
        """Its parent first."""
        link = self.parent(name)
        return [link.table, *self.ancestors(link.table)] if link else []

    def group_column(self, name: str) -> str | None:
        """The column that siblings share: the one that names their parent or their unit. None if rows are units."""
        link = self.parent(name)
        return link.column if link else self.tables[name].unit

    def is_one_to_one(self, name: str) -> bool:
        """Whether no two of its rows have one parent, or one unit if it has no parent."""
        column = self.group_column(name)
        return column is None or self.tables[name].key == (column,)

    def foreign_keys(self, name: str) -> list[Reference]:
        """All of them, with its `via`."""
        table = self.tables[name]
        if not (via := table.via):
            return list(table.references)
        own = Reference(column=(via.column,), table=via.table, key=(via.key,))
        return [own, *(each for each in table.references if each.column != own.column)]

    def referred(self, name: str) -> set[str]:
        """The columns of a private table that other rows refer to."""
        return {
            column
            for other in self.private
            for each in self.foreign_keys(other)
            if each.table == name
            for column in each.key
        }

    def public_tables(self, names: Iterable[str]) -> list[str]:
        """Those that these tables refer to."""
        targets = (each.table for name in names for each in self.tables[name].references)
        return list(dict.fromkeys(target for target in targets if self.tables[target].public))

    def check(self) -> None:
        """Raise a ValueError unless every reference can be followed."""
        for name, table in self.tables.items():
            for each in table.references:
                target = self.tables.get(each.table)
                if target is None or not set(each.key) <= set(target.columns):
                    raise ValueError(f"a reference of {name} must name a table and its key")
                kinds = [table.columns[c].type for c in each.column] + [
                    target.columns[c].type for c in each.key
                ]
                if not target.public and (len(each.key) > 1 or not set(kinds) <= {"integer", "text"}):
                    raise ValueError(
                        f"{name} can refer to the private {each.table} by one integer or text column"
                    )
        if circling := {name for name, table in self.tables.items() if not table.public} - set(self.private):
            raise ValueError(
                f"the references of {min(circling)} go round in a circle, so mark one optional = true"
            )
