"""Starting a project."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dither._internal.core.ledger import LEDGER_FILE, Ledger
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError, LedgerError
from dither._internal.files import scratch_folder, writing_in
from dither._internal.files.read import Frame, Owners
from dither._internal.notes import Notify, answering, log_diagnostic, tell
from dither._internal.project.gitignore import ignore_secrets
from dither._internal.project.graphs import Level, describe_graph, graph_origins, introduce_graph
from dither._internal.project.project import Project
from dither._internal.project.projectfile import ProjectFile
from dither._internal.project.siblings import other_projects
from dither._internal.project.tables import describe_table, given_engine, given_layout, named_origins
from dither._internal.spark.cluster import SPARK
from dither._internal.spec import (
    PROJECT_FILE,
    Amount,
    Loss,
    PathLike,
    TableSource,
    TableSpec,
    find_name,
    new_project_text,
    parse_project,
)


def init(
    files: TableSource,
    *more_files: TableSource,
    unit: str | None = None,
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
    engine: str | None = None,
    master: str | None = None,
    yes: bool = False,
    notify: Notify = log_diagnostic,
) -> Project:
    """Write `dither.toml` and a new ledger in the folder `project`.

    `files` and `public` are each a path or a table in memory, a list of them, or a dictionary of them by name.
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
    private = [*named_origins(files), *named_origins(more_files)]
    if sum(map(bool, (unit is not None, row_unit, edge_unit, node_unit))) != 1:
        raise InputError(
            "Say who is protected, with exactly one of --unit COLUMN (the column that identifies a person or "
            "other unit) and --row-unit (if nobody has more than one row). For a graph, it is --edge-unit or "
            "--node-unit."
        )
    level: Level | None = "edge" if edge_unit else "node" if node_unit else None
    graph = graph_origins(level, private, nodes, plain=not (time or period or split))
    if not private or (row_unit and len(private) > 1):
        raise InputError(
            "Give one private table. Several need a --unit column that they share. "
            "For one table in many files, give their folder, or a pattern in quotes."
        )
    chosen = given_engine(engine, master, (origin for _, origin in private))
    folder = Path(os.path.abspath(Path(project).expanduser()))  # noqa: PTH100
    file = ProjectFile(folder, Ledger(folder / LEDGER_FILE))
    with _starting(file):
        tables: dict[str, TableSpec] = {}
        frames: dict[str, Frame] = {}
        if level:
            tables, frames = describe_graph(level, graph, file, layout, notify, chosen)
            private = []
        for i, (name, origin) in enumerate([*private, *named_origins(public)]):
            owned = i < len(private)
            name, table = describe_table(
                origin,
                name,
                file,
                tables,
                layout,
                notify,
                engine=chosen,
                unit=unit if owned else None,
                row_unit=row_unit and owned,
                time=time if owned else None,
                owners=Owners("row" if row_unit else "id") if owned else None,
            )
            tables[name] = table
            if isinstance(origin, Frame):
                frames[name] = origin
        columns = {title for table in tables.values() if not table.public for title in table.columns}
        described = {
            "name": unit_name or next(iter(tables.values())).unit or level or "row",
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
        if level:
            introduce_graph(warehouse, notify)
        for name, table in spec.tables.items():
            if not table.public and (found := warehouse.files(name)):
                tell(other_projects(found, folder), notify)
        with scratch_folder(file.work) as scratch, writing_in(folder):
            file.ledger.create(spec, scratch)
        ignore_secrets(folder, spec)
        file.write(text)
    return Project(folder, {name: origin.rows for name, origin in frames.items()})


@contextmanager
def _starting(file: ProjectFile) -> Iterator[None]:
    """The project file comes last. Until it is there, nothing can be spent, so a failed start can be undone."""
    _require_unused(file)
    new = [folder for folder in (file.folder, *file.folder.parents) if not folder.exists()]
    with writing_in(file.folder):
        file.folder.mkdir(parents=True, exist_ok=True)
    with file.editing():
        _require_unused(file)  # another process may have been quicker
        try:
            yield
        except BaseException:
            if not (file.folder / PROJECT_FILE).exists():
                shutil.rmtree(file.state, ignore_errors=True)
                with suppress(OSError):
                    file.ledger.path.unlink(missing_ok=True)
                    for folder in new:
                        folder.rmdir()
            raise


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
