"""Describing a file, folder or frame as a table of a project."""

import os
from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dither.errors import InputError
from dither.files import Files, Frame, Origin, frame, propose_schema, scratch_folder
from dither.project.projectfile import ProjectFile
from dither.release import Notify
from dither.spec import TEMPORAL, Layout, Link, TableSpec, find_name, folded
from dither.spec.toml import problems

PathLike = str | os.PathLike[str]
Source = Any
"""The path of a file or folder, a pattern of paths, or a pandas, Polars or Arrow table."""

During = str | date | None
"""A day, week, month or year, or a range of them: `2026-03-14`, `2026-W11`, `2026-01..2026-03`."""

_UNNAMED = "data"


def origin_of(source: Source, name: str | None = None) -> Origin:
    if not isinstance(source, str | os.PathLike):
        return frame(name or _UNNAMED, source)
    # A link is kept, as it may later be pointed at newer data.
    return Files(Path(os.path.abspath(Path(source).expanduser())))  # noqa: PTH100


def named_origins(sources: Any) -> list[tuple[str | None, Origin]]:
    """One source, a list of them, or a mapping from table names to them."""
    if isinstance(sources, Mapping):
        return [(str(name), origin_of(source, str(name))) for name, source in sources.items()]
    return [
        (None, origin_of(source)) for source in (sources if isinstance(sources, list | tuple) else [sources])
    ]


def given_layout(**options: Any) -> Layout:
    """What the steward says of a new table's files. The rest is found out."""
    try:
        return Layout(
            **{key: value for key, value in options.items() if value is not None and value is not False}
        )
    except ValidationError as error:
        raise InputError(f"--{problems(error)[0]}.") from None


def describe_table(
    origin: Origin,
    name: str | None,
    project: ProjectFile,
    taken: Collection[str],
    layout: Layout,
    notify: Notify,
    *,
    unit: str | None = None,
    row_unit: bool = False,
    via: Link | None = None,
    time: str | None = None,
) -> tuple[str, TableSpec]:
    """With no unit, row unit or foreign key, the table is public."""
    name = name or (origin.name if isinstance(origin, Frame) else origin.table_name)
    if folded(name) in map(folded, taken):
        raise InputError(
            f"There is already a table named {name!r}. Give this one another, with `dither add --name`."
        )
    id_column = via.column if via else unit
    with scratch_folder(project.work) as scratch:
        proposal = propose_schema(
            origin, scratch, layout, id_column, owner="row" if row_unit else "id" if unit else None
        )
    if id_column is not None:
        id_column = find_name(id_column, proposal.columns, "column", origin.name)
    for note in proposal.notes:
        notify(*note)
    if time is not None:
        time = find_name(time, proposal.columns, "column", origin.name)
        if proposal.columns[time].type not in TEMPORAL:
            raise InputError(
                f"{time!r} in {origin.name} is read as {proposal.columns[time].type}, so it cannot be the time column. "
                "Save it as ISO dates or timestamps, such as 2026-03-14 09:30."
            )
    path = None
    if isinstance(origin, Files):  # a file inside the project's folder moves with it
        inside = origin.path.is_relative_to(project.folder)
        path = (origin.path.relative_to(project.folder) if inside else origin.path).as_posix()
    return name, TableSpec(
        path=path,
        unit=None if via else id_column,
        row_unit=row_unit,
        via=via and via.model_copy(update={"column": id_column}),
        public=id_column is None and not row_unit,
        time=time,
        layout=proposal.layout,
        columns=proposal.columns,
    )
