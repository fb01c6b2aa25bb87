"""What every method of a project starts from: its folder, its file, its ledger and its gate."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from dither._internal.atomic import check_writable
from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import LEDGER_FILE, Ledger, Policy, no_policy
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Label, Release
from dither._internal.core.release.label_builder import completed
from dither._internal.core.release.project_inputs import require_no_project_input
from dither._internal.errors import InputError
from dither._internal.files.read import Frame, frame
from dither._internal.files.write import (
    BOOK_SUFFIXES,
    DATABASE_SUFFIXES,
    GEOJSON,
    TABLE_SUFFIXES,
    WORKBOOK,
    check_database,
    is_database,
    require_writer,
    table_files,
)
from dither._internal.files.write.images import IMAGE_SUFFIXES
from dither._internal.files.write.names import member_names
from dither._internal.files.write.sheet_limits import require_rows_fit
from dither._internal.project.bound_plan import Plan
from dither._internal.project.projectfile import ProjectFile
from dither._internal.spark.cluster import SPARK
from dither._internal.spec import Days, During, PathLike, ProjectSpec, TableSource, find_name

# By a label's kind.
_STORED_SUFFIXES = {
    "synth": DATABASE_SUFFIXES,
    "trajectory": (*TABLE_SUFFIXES, GEOJSON),
    "image": IMAGE_SUFFIXES,
}


class Workspace:
    def __init__(self, folder: Path, tables: Mapping[str, TableSource] | None = None) -> None:
        self.folder = folder
        self._ledger = Ledger(folder / LEDGER_FILE)
        self._file = ProjectFile(folder, self._ledger)
        self._frames: dict[str, Frame] = {}
        for name, rows in (tables or {}).items():
            in_memory = [key for key, table in self._file.spec().tables.items() if table.path is None]
            name = find_name(name, in_memory, "table without a path called")
            self._frames[name] = frame(name, rows)

    def label(self, release: int | None = None) -> Label:
        """A release's label (by default the latest), with the project's total as it stands today."""
        gate = self._gate()
        return completed(gate.label(release), gate.warehouse.spec)

    def recall(self, release: int | None = None) -> Release:
        """An earlier release (by default the latest), for free."""
        gate = self._gate()
        found = gate.recall(release)
        return replace(found, label=completed(found.label, gate.warehouse.spec))

    def _output(self, path: PathLike, suffixes: Collection[str]) -> Path:
        """Refuse a path that cannot be written, or that is one of the project's own files."""
        target = Path(path).expanduser()
        check_writable(target, suffixes)
        require_writer(target)
        self._require_not_own(target)
        return target

    def _require_not_own(self, target: Path) -> None:
        warehouse = self._gate().warehouse
        inputs = filter(None, map(warehouse.files, warehouse.spec.tables))
        kept = filter(None, (self._file.state, warehouse.spec.budget.policy_file(self.folder)))
        if any(files.would_read(target) for files in inputs) or any(
            target.resolve().is_relative_to(own.resolve()) for own in kept
        ):
            raise InputError(f"{target} is among the project's own files. Write somewhere else.")

    def _database_output(self, target: Path, names: list[str]) -> Path:
        """As `_output`, for a folder or a database that takes all these tables."""
        files = set(table_files(target, names).values())
        for path in (target, *files):
            self._require_not_own(path)
        require_no_project_input(files)
        check_database(target, names)
        return target

    def _outputs(self, output: Path | None, source: Plan | Release) -> dict[str, Path]:
        if output is None:
            return {}
        if re.match(r"[a-z][\w+]+:[/\\]", str(output)):  # which may hold a password, and so is not repeated
            raise InputError(
                "Dither writes files, and not to a server. Give a file's name, and load that afterwards."
            )
        if isinstance(source, Plan):
            suffixes = source._plan.suffixes
        else:
            suffixes = _STORED_SUFFIXES.get(source.label.kind, TABLE_SUFFIXES)
        if suffixes == DATABASE_SUFFIXES and is_database(target := output.expanduser()):
            return dict.fromkeys(source.names, self._database_output(target, source.names))
        return {name: self._output(path, suffixes) for name, path in by_table(output, source.names).items()}

    def _gate(self, during: During = None, each: bool = False) -> Gate:
        spec, days = self._file.spec(), None if during is None else Days.parse(during)
        spec = spec.during(days) if days and not each else spec
        warehouse = Warehouse(spec, self.folder, self._file.work, self._frames, days, cluster=SPARK)
        gate = Gate(warehouse, self._ledger, self._file.state, policy_of(spec, self.folder), each)
        gate.account()
        return gate


def by_table(output: Path, names: list[str]) -> dict[str, Path]:
    """Where each table goes: with several, `report.csv` becomes `report_NAME.csv`, and `report.xlsx` has all."""
    if len(names) == 1 or output.suffix.lower() in BOOK_SUFFIXES or is_database(output):
        return dict.fromkeys(names, output)
    stems = member_names(names) if any(set(name) & set("/\\\0") for name in names) else names
    return {name: output.with_stem(f"{output.stem}_{stem}") for name, stem in zip(names, stems, strict=True)}


def by_file(paths: Mapping[str, Path]) -> dict[Path, str | None]:
    """The table that each file holds, or None if it holds them all."""
    files: dict[Path, str | None] = {}
    for name, path in paths.items():
        files[path] = None if path in files else name
    return files


def require_sheet_room(paths: Mapping[str, Path], plan: Plan) -> None:
    """Refuse before the charge a workbook that is sure to be too small."""
    name = plan.names[0]
    if name in paths and paths[name].suffix.lower() == WORKBOOK:
        require_rows_fit(paths[name], name, plan._plan.least_rows)


def policy_of(spec: ProjectSpec, folder: Path) -> Policy:
    path = spec.budget.policy_file(folder)
    if path is None:
        return no_policy
    from dither._internal.advice.policy import enforcing

    return enforcing(path, spec.unit.kind)
