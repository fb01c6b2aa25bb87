"""Starting a project."""

import os
from collections.abc import Sequence
from pathlib import Path

from dither.accounting import Amount, Loss
from dither.errors import InputError
from dither.files import write_text
from dither.ledger import LEDGER_FILE, Ledger
from dither.project.project import STATE_FOLDER, Project
from dither.project.tables import PathLike, describe_table
from dither.release import Notify, log_diagnostic
from dither.spec import PROJECT_FILE, TableSpec, new_project_text, parse_project


def _listed(files: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return files if isinstance(files, list | tuple) else [files]  # type: ignore[list-item]


def init(
    files: PathLike | Sequence[PathLike],
    *more_files: PathLike,
    unit: str | None = None,
    row_unit: bool = False,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    reason: str | None = None,
    public: PathLike | Sequence[PathLike] = (),
    project: PathLike = ".",
    unit_name: str | None = None,
    encoding: str | None = None,
    notify: Notify = log_diagnostic,
) -> Project:
    """Write `dither.toml` and a new ledger in the folder `project`.

    `unit` is the column that says whose each row is; `row_unit=True` says that each row is a different
    person. The budget is the most that all releases together may ever cost.
    """
    budget = Loss.parse(epsilon, rho, delta)
    private = [*_listed(files), *more_files]
    if (unit is None) != row_unit:
        raise InputError(
            "Say who is protected, with exactly one of --unit COLUMN (the column that identifies a person or "
            "other unit) and --row-unit (if nobody has more than one row)."
        )
    if not private or (row_unit and len(private) > 1):
        raise InputError("Give one private file. Several need a --unit column that they share.")
    folder = Path(os.path.abspath(Path(project).expanduser()))  # noqa: PTH100
    exists = InputError(
        f"{folder} already holds a project, and a budget is never started again. "
        "Use it, add a table with `dither add`, or choose another folder for other data."
    )
    if any((folder / name).exists() for name in (PROJECT_FILE, LEDGER_FILE, STATE_FOLDER)):
        raise exists
    tables: dict[str, TableSpec] = {}
    for file in private:
        name, table = describe_table(
            file, folder, tables, notify, unit=unit, row_unit=row_unit, encoding=encoding
        )
        tables[name] = table
    for file in _listed(public):
        name, table = describe_table(file, folder, tables, notify, encoding=encoding)
        tables[name] = table
    text = new_project_text(unit_name or next(iter(tables.values())).unit or "row", budget, reason, tables)
    spec = parse_project(text)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        ownership = {name: table.ownership for name, table in tables.items()}
        Ledger.create(folder / LEDGER_FILE, spec.unit.name, spec.relation, spec.budget.loss, ownership)
    except OSError as error:
        if (folder / LEDGER_FILE).exists():
            raise exists from None
        raise InputError(f"Cannot create a project in {folder}: {error.strerror}.") from None
    try:
        write_text(folder / PROJECT_FILE, text)
    except BaseException:
        (folder / LEDGER_FILE).unlink()  # nothing can have been charged yet
        raise
    return Project(folder)
