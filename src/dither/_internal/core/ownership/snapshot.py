"""Tables that were checked and given their owners once, for a service to answer from many times.

Privacy. Whether a file can be read, and what is odd in it, depends on private rows. That is settled here, for the
steward. Opening a snapshot reads no row, so all that depends on the data before a charge is whether a table's rows
on some days are the same as they were. Which rows a large unit keeps follows from its own rows alone.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dither._internal.core.ownership.catalog import Reads
from dither._internal.core.ownership.census import Contents
from dither._internal.core.ownership.engines import one_machine_only
from dither._internal.core.ownership.loader import CONTENTS, Loader, parents_first
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.sql.functions import TEXT_BYTES
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.workload import LONGEST_TEXT, row_size
from dither._internal.files import SQL_TYPES, connect, literal, parquet_rows, scratch_folder
from dither._internal.notes import Note


def _file(warehouse: Warehouse, folder: Path, table: str) -> Path:
    return folder / f"{sorted(warehouse.spec.tables).index(table)}.parquet"


def take_snapshot(warehouse: Warehouse, folder: Path) -> list[Note]:
    """Write every table into `folder`, which must be private and on the disk of the warehouse's work."""
    if warehouse.on_spark:
        raise one_machine_only()
    assert warehouse.unit_rows
    warehouse.require_one_role_for_each_file()
    tables = warehouse.spec.tables
    with warehouse._loader({name: list(table.columns) for name, table in tables.items()}) as loader:
        for name, table in tables.items():
            draft, file = loader.scratch / "snapshot.parquet", _file(warehouse, folder, name)
            rows = (
                f"FROM {_shortened(loader, name, table_sql(name))}"
                if table.public
                else _limited(loader, name, warehouse.unit_rows)
            )
            loader.connection.execute(f"COPY ({rows}) TO {literal(draft)} (FORMAT parquet)")
            draft.rename(file)
            by_day = f"SELECT CAST(day AS VARCHAR), {CONTENTS} FROM {loader.marked[name]} GROUP BY day"
            file.with_suffix(".json").write_text(json.dumps(loader.connection.execute(by_day).fetchall()))
        return loader.notes


def _shortened(loader: Loader, name: str, rows: str) -> str:
    """Some searches take time by the square of a text's length."""
    cut = []
    for i, (title, column) in enumerate(loader.spec.tables[name].columns.items()):
        too_long = f"FROM {rows} WHERE length(f{i}) > {LONGEST_TEXT} LIMIT 1"
        if column.type == "text" and loader.connection.execute(too_long).fetchall():
            cut.append(f"left(f{i}, {LONGEST_TEXT}) AS f{i}")
            loader.notes.append(
                Note(f"{name}: analysts see the first {LONGEST_TEXT:,} characters of {title!r}.")
            )
    return f"(SELECT * REPLACE ({', '.join(cut)}) FROM {rows})" if cut else rows


def _limited(loader: Loader, name: str, limit: int) -> str:
    """A private table, sorted by owner. A unit past the limit keeps an even sample of its rows."""
    columns = loader.spec.tables[name].columns.values()
    size = row_size(f"f{i}" for i, column in enumerate(columns) if column.type == "text")
    shortened = _shortened(loader, name, loader.marked[name])
    rows = f"(SELECT *, CAST({TEXT_BYTES} * {size} AS BIGINT) AS bytes FROM {shortened})"
    most, large = TEXT_BYTES * limit, f"large_{list(loader.spec.tables).index(name)}"
    ((count,),) = loader.connection.execute(
        f"CREATE TABLE {large} AS SELECT owner FROM {rows} GROUP BY owner HAVING sum(bytes) > {most}"
    ).fetchall()
    if count:
        text = (
            f"{name}: {count:,} units have more than {limit:,} rows, or as much text. Analysts' queries see only a "
            "sample of those units' rows. To serve more of them, at a slower pace, raise --unit-rows."
        )
        loader.notes.append(Note(text, serious=True))
    # Equal rows are told apart by a count, or they would all be kept or all be left out.
    return f"""
        SELECT * EXCLUDE (digest, misfit, bytes) FROM (
            FROM {rows} ANTI JOIN {large} USING (owner)
            UNION ALL
            SELECT * EXCLUDE (draw) FROM (
                SELECT *, hash(hash(digest, row_number() OVER (PARTITION BY owner, digest))) AS draw
                FROM {rows} SEMI JOIN {large} USING (owner)
            ) QUALIFY sum(bytes) OVER (PARTITION BY owner ORDER BY draw) <= {most}
        ) ORDER BY owner
    """


@dataclass(frozen=True)
class Snapshot(Warehouse):
    """Its `folder` is the one that `take_snapshot` filled."""

    @property
    def on_spark(self) -> bool:
        """Spark would go back to the raw tables, and check them for each request."""
        return False

    def file_states(self, table: str) -> None:
        """The raw files may have changed since."""

    def file_marks(self, tables: Collection[str]) -> list[str]:
        return []

    def contents(self, reads: Reads) -> dict[str, str]:
        return {name: str(self._contents(name)) for name in parents_first(self.spec, reads)}

    def require_one_role_for_each_file(self) -> None:
        """That was checked when the snapshot was taken."""

    def _contents(self, table: str) -> Contents:
        days, total = self.days if self.spec.is_timed(table) else None, Contents()
        for day, *figures in json.loads(_file(self, self.folder, table).with_suffix(".json").read_bytes()):
            if not days or (day and str(days.first) <= day <= str(days.last)):
                total += Contents(*figures)
        return total

    @contextmanager
    def _loader(self, reads: Reads) -> Iterator[Loader]:
        files = {name: _file(self, self.folder, name) for name in reads}
        with (
            scratch_folder(self.work) as scratch,
            connect(scratch, files.values(), self.spec.unit.timezone) as connection,
        ):
            loader = Loader(self.spec, connection, scratch, self.days)
            loader.contents = {name: self._contents(name) for name in parents_first(self.spec, reads)}
            for name, file in files.items():
                table, wanted = self.spec.tables[name], loader.wanted(name, reads[name])
                fields = ", ".join(
                    f"f{i}" if title in wanted else f"CAST(NULL AS {SQL_TYPES[column.type]}) AS f{i}"
                    for i, (title, column) in enumerate(table.columns.items())
                )
                if table.public:
                    connection.execute(
                        f"CREATE VIEW {table_sql(name)} AS SELECT {fields} FROM {parquet_rows(file)}"
                    )
                else:
                    loader.show(name, f"(SELECT owner, day, {fields} FROM {parquet_rows(file)})")
            yield loader
