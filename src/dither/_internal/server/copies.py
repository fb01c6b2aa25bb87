"""The synthetic copies that an analyst was given, laid out as the service's own tables are, for free trials.

Privacy. A staged copy is made from a release's stored answer and from the public tables. Every private table that
the release lacks is staged without rows, so the stage has no path to a private file.
"""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Account, Charge
from dither._internal.core.ownership import Reads
from dither._internal.core.ownership.snapshot import take_snapshot
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Release
from dither._internal.core.sql.relations import table_sql
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.files.write import write_table
from dither._internal.kinds.synth.database.saved import SavedDatabase
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.spec import ColumnSpec, ProjectSpec, TableSpec

NO_COPY = "You have no synthetic copy to try queries on. Ask the steward for one."


def given_copies(account: Account, analyst: str) -> list[Charge]:
    """The newest first. An analyst cannot make one, so these are all from the steward."""
    return [charge for charge in reversed(account.releases_of(analyst)) if charge.kind == "synth"]


class Copies:
    """One for each worker. It keeps what it has staged until the service's tables change."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._columns: dict[int, dict[str, tuple[str, ...]]] = {}  # by release and table
        self._staged: dict[int, Path] = {}
        self._beside: Path | None = None  # the snapshot whose public tables and declarations they have

    def covering(self, gate: Gate, reads: Reads) -> Charge | str:
        """The newest copy that has all that is read, or else why there is none."""
        assert gate.analyst
        reasons = []
        for charge in given_copies(gate.account(), gate.analyst):
            if not (reason := self._lack(gate, charge, reads)):
                return charge
            reasons.append(f"The synthetic copy in release {charge.release} {reason}.")
        return f"{reasons[0]} Change the query, or ask the steward for another copy." if reasons else NO_COPY

    def _lack(self, gate: Gate, charge: Charge, reads: Reads) -> str | None:
        spec, wanted, copied = gate.warehouse.spec, gate.warehouse.days, charge.claim.days
        if copied and not (wanted and copied.first <= wanted.first and wanted.last <= copied.last):
            return f"is only of {copied}"
        if charge.release not in self._columns:
            try:
                answers = gate.recall(charge.release)._answers
            except InputError:
                return "cannot be read"
            self._columns[charge.release] = {name: answer.asked for name, answer in answers.items()}
        has = self._columns[charge.release]
        for name, columns in _needed(spec, reads, timed=bool(wanted)).items():
            if name not in has:
                return f"has no table {name}"
            if missing := sorted(columns - set(has[name])):
                return f"has no column {missing[0]} in {name}"
        return None

    def staged(self, gate: Gate, charge: Charge, spec: ProjectSpec) -> Warehouse:
        """The gate's snapshot, with its days and limits, but with the copy's rows. `spec` is for all days."""
        served = gate.warehouse
        if served.folder != self._beside:
            for folder in self._staged.values():
                shutil.rmtree(folder, ignore_errors=True)
            self._staged, self._beside = {}, served.folder
        if charge.release not in self._staged:
            rows = _at_true_size(gate.recall(charge.release))
            self._staged[charge.release] = self._stage(served, spec, rows)
        return replace(served, folder=self._staged[charge.release])

    def _stage(self, served: Warehouse, spec: ProjectSpec, copied: Mapping[str, Table]) -> Path:
        with tempfile.TemporaryDirectory(dir=self._home) as files:
            tables = {}
            for i, (name, table) in enumerate(spec.tables.items()):
                rows = _public_rows(served, name, table) if table.public else _filled(copied.get(name), table)
                write_table(rows, path := Path(files, f"{i}.parquet"))
                tables[name] = _in_file(table, path)
            stage = Warehouse(
                spec.model_copy(update={"tables": tables}),
                Path(files),
                served.work,
                unit_rows=served.unit_rows,
            )
            take_snapshot(stage, folder := Path(tempfile.mkdtemp(prefix="copy-", dir=self._home)))
        return folder


def _needed(spec: ProjectSpec, reads: Reads, timed: bool) -> dict[str, set[str]]:
    """The private columns that are read, and those that give each row its unit and its day."""
    needed: dict[str, set[str]] = {}
    for read in (name for name in reads if not spec.tables[name].public):
        needed.setdefault(read, set()).update(reads[read])
        for name in spec.lineage(read):
            table = spec.tables[name]
            own = table.id_column, table.time if timed else None
            needed.setdefault(name, set()).update(filter(None, own))
            if table.via:
                needed.setdefault(table.via.table, set()).add(table.via.key)
    return needed


def _at_true_size(release: Release) -> dict[str, Table]:
    """With as many units as the real data has by the model's count, whatever number the steward drew."""
    content, source = release._saved(), f"The model of release {release.label.release}"
    drawn = {name: release._table(name, False) for name in release.names}
    if content.get("kind") == "database":
        database = SavedDatabase.of(dict(content), source)
        return drawn if database.asked is None else database.sample(None, database.generator(None))
    model, ((name, rows),) = SavedModel.of(dict(content), source), drawn.items()
    return drawn if len(rows) == model.count_for(None) else {name: model.sample()}


def _public_rows(served: Warehouse, name: str, table: TableSpec) -> Table:
    fields = ", ".join(f"f{i}" for i in range(len(table.columns)))
    rows = served.public_rows(f"SELECT {fields} FROM {table_sql(name)}", {name: list(table.columns)})
    return rows.renamed(list(table.columns))


def _filled(rows: Table | None, table: TableSpec) -> Table:
    """With an empty column for each that the copy lacks, so that every column is in its usual place."""
    size, parts = 0 if rows is None else len(rows), []
    for title, column in table.columns.items():
        if rows is not None and title in rows.names:
            parts.append((title, rows.select([title]).types[0], rows[title]))
        else:
            filler = "" if column.type == "text" else 0
            parts.append((title, column.type, column_of([filler] * size, column.type, True)))
    names, types, columns = zip(*parts, strict=True)
    return Table(names, types, columns)


def _in_file(table: TableSpec, path: Path) -> TableSpec:
    """With the same owners and types, and nothing about how the steward's own files are written."""
    return TableSpec(
        path=str(path),
        unit=table.unit,
        row_unit=table.row_unit,
        via=table.via,
        public=table.public,
        time=table.time,
        columns={title: ColumnSpec(type=column.type) for title, column in table.columns.items()},
    )
