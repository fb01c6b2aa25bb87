"""Starting a project."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dither._internal.core.ledger import LEDGER_FILE, Ledger
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError, LedgerError
from dither._internal.files import scratch_folder, writing_in
from dither._internal.files.read import Frame
from dither._internal.notes import Notify, answering, log_diagnostic, tell
from dither._internal.project.database_tables import Wanted
from dither._internal.project.gitignore import ignore_secrets
from dither._internal.project.graphs import Level, describe_graph, graph_origins, introduce_graph
from dither._internal.project.key_owners import owners_of
from dither._internal.project.project import Project
from dither._internal.project.projectfile import ProjectFile
from dither._internal.project.shared_rows import require_rows_apart
from dither._internal.project.siblings import other_projects
from dither._internal.project.sources import first_tables
from dither._internal.project.tables import describe_table, given_engine, given_layout, named_sources
from dither._internal.spark.cluster import SPARK
from dither._internal.spec import (
    PROJECT_FILE,
    Amount,
    Loss,
    PathLike,
    TableSource,
    TableSpec,
    find_name,
    folded,
    listed,
    new_project_text,
    parse_project,
)


def init(
    files: TableSource,
    *more_files: TableSource,
    unit: str | None = None,
    table: str | Sequence[str] = (),
    row_unit: bool = False,
    edge_unit: bool = False,
    node_unit: bool = False,
    nodes: TableSource = None,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    reason: str | None = None,
    public: TableSource = (),
    project: PathLike = ".",
    unit_name: str | None = None,
    time: str | None = None,
    period: str | None = None,
    timezone: str | None = None,
    lifetime: Amount | None = None,
    lifetime_delta: Amount | None = None,
    split: Mapping[str, float] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    skip: int | None = None,
    multiline: bool = False,
    public_labels: bool = False,
    engine: str | None = None,
    master: str | None = None,
    yes: bool = False,
    notify: Notify = log_diagnostic,
) -> Project:
    """Write `dither.toml` and a new ledger in the folder `project`.

    `files` and `public` are each a path or a table in memory, a list of them, or a dictionary of them by name.
    A database gives the tables that `table` names, or else all that are about the unit.
    `unit` is the column that says whose each row is; `row_unit=True` says that each row is a different
    person. For an edge list or a NetworkX graph, `edge_unit` protects each edge and `node_unit` all the edges of
    each node, and `nodes` is the public list of nodes.
    The budget is the most that all releases together may ever cost. With a `time` column and a
    `period`, it is that for each day, week or month, and `lifetime` caps a whole person's total.
    `engine="spark"` processes the private tables on Spark, started at `master` unless it is running.
    `yes` accepts a header or a unit that is in doubt, which otherwise stops the start.
    """
    notify = answering(notify, yes)
    budget = Loss.parse(epsilon, rho, delta)
    if lifetime is None and lifetime_delta is not None:
        raise InputError("--lifetime-delta goes with --lifetime.")
    cap = None if lifetime is None else budget.scaled_to(lifetime, lifetime_delta)
    layout = given_layout(encoding=encoding, delimiter=delimiter, sheet=sheet, skip=skip, multiline=multiline)
    if sum(map(bool, (unit is not None, row_unit, edge_unit, node_unit))) != 1:
        raise InputError(
            "Say who is protected, with exactly one of --unit COLUMN (the column that identifies a person or "
            "other unit) and --row-unit (if nobody has more than one row). For a graph, it is --edge-unit or "
            "--node-unit."
        )
    level: Level | None = "edge" if edge_unit else "node" if node_unit else None
    folder = Path(os.path.abspath(Path(project).expanduser()))  # noqa: PTH100
    file = ProjectFile(folder, Ledger(folder / LEDGER_FILE))
    with _starting(file):
        sources = [*named_sources(files), *named_sources(more_files)]
        wanted = Wanted(listed(table), unit, time, bool(period))
        first = first_tables(sources, named_sources(public), nodes, wanted, row_unit, file.work, notify)
        private = [(new.name, new.origin) for new in first.private]
        graph = graph_origins(level, private, first.nodes, plain=not (time or period or split))
        if not private or (row_unit and len(private) > 1):
            raise InputError(
                "Give one private table. Several need a --unit column that they share. "
                "For one table in many files, give their folder, or a pattern in quotes."
            )
        chosen = given_engine(engine, master, (origin for _, origin in private))
        tables: dict[str, TableSpec] = {}
        frames: dict[str, Frame] = {}

        def so_far() -> Warehouse:
            spec = parse_project(new_project_text({"name": "unit"}, budget, None, None, tables, chosen))
            return Warehouse(spec, folder, file.work, frames, cluster=SPARK)

        if level:
            tables, frames = describe_graph(level, graph, file, layout, notify, chosen)
        for new in first.public if level else [*first.private, *first.public]:
            name, tables[name] = describe_table(
                new, file, tables, layout, notify, chosen, owners_of(new, so_far, public_labels)
            )
            if isinstance(new.origin, Frame):
                frames[name] = new.origin
        columns = {title for each in tables.values() if not each.public for title in each.columns}
        described = {
            "name": unit_name or (unit and _unit_name(unit, tables)) or level or "row",
            "kind": edge_unit and "event",
            "period": period,
            "timezone": timezone or (time and "UTC"),
            "split": {find_name(column, columns, "column"): most for column, most in (split or {}).items()},
        }
        text = new_project_text(
            {key: value for key, value in described.items() if value}, budget, cap, reason, tables, chosen
        )
        spec = parse_project(text)
        warehouse = Warehouse(spec, folder, file.work, frames, cluster=SPARK)
        warehouse.require_one_role_for_each_file()
        require_rows_apart(warehouse)
        if level:
            introduce_graph(warehouse, notify)
        tell(other_projects(warehouse, spec.tables), notify)
        with scratch_folder(file.work) as scratch, writing_in(folder):
            file.ledger.create(spec, scratch)
        ignore_secrets(folder, spec)
        file.write(text)
    return Project(folder, {name: origin.rows for name, origin in frames.items()})


def _unit_name(unit: str, tables: Mapping[str, TableSpec]) -> str:
    """Its column as that is spelled, or else its table in the singular."""
    columns = [table.unit for table in tables.values() if table.unit and folded(table.unit) == folded(unit)]
    if columns:
        return columns[0]
    table = unit.rpartition(".")[0] or unit
    return "person" if folded(table) == "people" else re.sub(r"(?<=[^sui])s$", "", re.sub("ies$", "y", table))


@contextmanager
def _starting(file: ProjectFile) -> Iterator[None]:
    """The project file comes last. Until it is there, nothing can be spent, so a failed start can be undone."""
    _require_unused(file)
    new = [folder for folder in (file.folder, *file.folder.parents) if not folder.exists()]
    with writing_in(file.folder):
        file.folder.mkdir(parents=True, exist_ok=True)
    emptied: list[Path] = []
    try:
        with file.editing():
            _require_unused(file)  # another process may have been quicker
            try:
                yield
            except BaseException:
                if not (file.folder / PROJECT_FILE).exists():
                    shutil.rmtree(file.state, ignore_errors=True)
                    with suppress(OSError):
                        file.ledger.path.unlink(missing_ok=True)
                    emptied = [file.state, *new]
                raise
    finally:
        for folder in emptied:  # only now, as Windows keeps the lock's file while it is held
            with suppress(OSError):
                folder.rmdir()


def _require_unused(file: ProjectFile) -> None:
    """A ledger with no charge and no project file is what a killed `init` leaves."""
    try:
        used = (file.folder / PROJECT_FILE).exists() or (file.state / "answers").exists()
        used = used or (file.ledger.path.exists() and bool(file.ledger.account().charges))
    except (LedgerError, OSError):
        used = True
    if used:
        raise InputError(
            f"{file.folder} already holds a project, and a budget is never started again. "
            "Use it (in Python, dither.open), add a table with `dither add`, or choose another folder for other data."
        )
