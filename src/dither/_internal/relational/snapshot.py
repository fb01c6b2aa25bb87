"""Tables that were checked and given their owners once, for a service to answer from many times.

Privacy. Whether a file can be read, and what is odd in it, depends on private rows. That is settled here, for the
steward. Opening a snapshot reads no row, so nothing before a charge depends on the data.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dither._internal.files import Note, connect, literal, parquet_rows, scratch_folder
from dither._internal.relational.engines import one_machine_only
from dither._internal.relational.ownership import Loader
from dither._internal.relational.private import table_sql
from dither._internal.relational.warehouse import Reads, Warehouse


def _file(warehouse: Warehouse, folder: Path, table: str) -> Path:
    return folder / f"{sorted(warehouse.spec.tables).index(table)}.parquet"


def take_snapshot(warehouse: Warehouse, folder: Path) -> list[Note]:
    """Write every table into `folder`, which must be private and on the disk of the warehouse's work."""
    if warehouse.on_spark:
        raise one_machine_only()
    warehouse.require_one_role_for_each_file()
    tables = warehouse.spec.tables
    with warehouse._loader({name: list(table.columns) for name, table in tables.items()}) as loader:
        for name in tables:
            draft, rows = loader.scratch / "snapshot.parquet", loader.owned.get(name, table_sql(name))
            loader.connection.execute(f"COPY (FROM {rows}) TO {literal(draft)} (FORMAT parquet)")
            draft.rename(_file(warehouse, folder, name))
        return loader.notes


@dataclass(frozen=True)
class Snapshot(Warehouse):
    """Its `folder` is the one that `take_snapshot` filled."""

    @property
    def on_spark(self) -> bool:
        """Spark would go back to the raw tables, and check them for each request."""
        return False

    def in_memory(self, reads: Reads) -> bool:
        return False

    def require_one_role_for_each_file(self) -> None:
        """That was checked when the snapshot was taken."""

    @contextmanager
    def _loader(self, reads: Reads) -> Iterator[Loader]:
        files = {name: _file(self, self.folder, name) for name in reads}
        with (
            scratch_folder(self.work) as scratch,
            connect(scratch, files.values(), self.spec.unit.timezone) as connection,
        ):
            loader = Loader(self.spec, connection, scratch, self.days)
            for name, file in files.items():
                rows = parquet_rows(file)
                if self.spec.tables[name].public:
                    connection.execute(f"CREATE VIEW {table_sql(name)} AS FROM {rows}")
                else:
                    loader.show(name, rows)
            yield loader
