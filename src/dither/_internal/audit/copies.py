"""A copy of a project's rows that an audit may change and release from, with no way to the real ledger."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import LEDGER_FILE, Ledger
from dither._internal.core.ownership import Reads
from dither._internal.core.ownership.engines import on_this_machine
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Plan, Release
from dither._internal.files import Column, Table, column_of, scratch_folder
from dither._internal.files.write import write_table
from dither._internal.spark.cluster import SPARK
from dither._internal.spec import Layout, ProjectSpec

Owners = NDArray[np.int64]

_FAR_ID = 9 * 10**11


@dataclass(frozen=True)
class Copy:
    spec: ProjectSpec
    work: Path  # the project's folder for working copies, which only the steward can read
    tables: Mapping[str, Table] = field(repr=False)
    owners: Mapping[str, Owners] = field(repr=False)  # of each row of the private tables
    # The engine takes other short cuts in tables of its own than in Parquet, so a copy is held as its source was.
    copied: Collection[str] = ()

    @classmethod
    def read(cls, warehouse: Warehouse, reads: Reads, units: int) -> "Copy":
        """About this many units at most, each with all its rows. Columns that are not read are left empty.

        A plan treats all units alike, so in the copy a unit spans all time, whatever the project's period.
        """
        spec = warehouse.spec.model_copy(
            update={"unit": warehouse.spec.unit.model_copy(update={"period": None})}
        )
        warehouse = replace(warehouse, spec=spec)
        names = dict.fromkeys(table for name in reads for table in spec.lineage(name))
        with warehouse.check(reads) as checked:
            share = units / max(checked.units, 1)
            found = {name: checked.owned_rows(name, share) for name in names}
        owners = {name: owner for name, (owner, _) in found.items() if not spec.tables[name].public}
        copied = [name for name in names if not ((files := warehouse.files(name)) and files.in_place)]
        return cls(spec, warehouse.work, {name: rows for name, (_, rows) in found.items()}, owners, copied)

    def select(self, rows: Callable[[Owners], NDArray[np.bool_] | NDArray[np.intp]]) -> "Copy":
        """The rows of each private table that a function of their owners picks."""
        picked = {name: rows(owner) for name, owner in self.owners.items()}
        return replace(
            self,
            tables={**self.tables, **{name: self.tables[name].take(at) for name, at in picked.items()}},
            owners={name: self.owners[name][at] for name, at in picked.items()},
        )

    def with_unit(self, rows: Mapping[str, Table], lowest_id: bool = False) -> "Copy":
        """These rows too, as one new unit: every id and foreign key in them is set to a value not yet in use."""
        links = [table.via for table in self.spec.tables.values() if table.via]
        ids = {(name, self.spec.tables[name].id_column or "") for name in rows}
        ids |= {(link.table, link.key) for link in links}
        used = {
            str(value)
            for name, title in ids
            if name in rows and title in rows[name].names
            for value in self.tables[name][title].data
        }
        numbers = itertools.count(-_FAR_ID, -1) if lowest_id else itertools.count(_FAR_ID)
        fresh = next(number for number in numbers if str(number) not in used)
        owner = min([0, *(int(known.min(initial=0)) for known in self.owners.values())]) - 1

        def column(name: str, title: str) -> Column:
            kind = self.spec.tables[name].columns[title].type
            if (name, title) not in ids:
                return rows[name][title]
            return column_of([str(fresh) if kind == "text" else fresh] * len(rows[name]), kind)

        added = {
            name: replace(new, columns=tuple(column(name, c) for c in new.names))
            for name, new in rows.items()
        }
        return replace(
            self,
            tables={**self.tables, **{name: self.tables[name].above(new) for name, new in added.items()}},
            owners={
                name: np.append(old, np.full(len(rows[name]), owner)) for name, old in self.owners.items()
            },
        )

    @contextmanager
    def written(self) -> Iterator[Warehouse]:
        """The copy as the files of a project, which are removed afterwards."""
        with scratch_folder(self.work) as folder:
            files = {name: f"{i}.parquet" for i, name in enumerate(self.spec.tables)}
            tables = {
                name: table.model_copy(update={"path": files[name], "layout": Layout()})
                for name, table in self.spec.tables.items()
            }
            for name, rows in self.tables.items():
                write_table(rows, folder / files[name])
            spec = self.spec.model_copy(update={"tables": tables})
            yield Warehouse(spec, folder, folder / "work", copied=self.copied, cluster=SPARK)


def scratch_release(plan: Plan, written: Warehouse, generator: np.random.Generator) -> Release:
    """A seeded release from a written copy, through the usual gate and a ledger made for it alone."""
    budget = type(written.spec.budget).model_validate({plan.cost.currency: 10**6, "delta": "0.5"})
    spec = on_this_machine(written.spec).model_copy(update={"budget": budget})
    with TemporaryDirectory(dir=written.folder) as name:
        state = Path(name)
        ledger = Ledger(state / LEDGER_FILE, witnessed=False)
        ledger.create(spec, written.folder)
        gate = Gate(replace(written, spec=spec), ledger, state)
        return gate.release(plan, seed=int(generator.integers(2**63)), notify=lambda *_: True)
