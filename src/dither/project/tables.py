"""Describing a file as a table of a project."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from dither.errors import InputError
from dither.files import propose_schema, table_name
from dither.release import Notify
from dither.spec import Link, TableSpec, find_name

PathLike = str | os.PathLike[str]


def describe_table(
    file: PathLike,
    folder: Path,
    taken: Collection[str],
    notify: Notify,
    *,
    name: str | None = None,
    unit: str | None = None,
    row_unit: bool = False,
    via: Link | None = None,
    encoding: str | None = None,
) -> tuple[str, TableSpec]:
    """With no unit, row unit or foreign key, the table is public."""
    if not isinstance(file, str | os.PathLike):
        raise InputError(
            f"A table is given by the path of its file, not as {type(file).__name__}. Save it as Parquet."
        )
    path = Path(file).expanduser()
    name = name or table_name(path)
    if name.casefold() in map(str.casefold, taken):
        raise InputError(
            f"There is already a table named {name!r}. Add {path.name} with `dither add --name`."
        )
    id_column = via.column if via else unit
    with tempfile.TemporaryDirectory() as scratch:
        proposal = propose_schema(
            path.resolve(), [id_column] if id_column else [], Path(scratch).resolve(), encoding
        )
    if id_column is not None:
        id_column = find_name(id_column, proposal.columns, "column", path.name)
    for note in proposal.notes:
        notify(f"{path.name}: {note}", False)
    # A file inside the project's folder moves with it.
    whole = Path(os.path.abspath(path))  # noqa: PTH100  (a link is kept, as it may be pointed at newer data)
    return name, TableSpec(
        path=(whole.relative_to(folder) if whole.is_relative_to(folder) else whole).as_posix(),
        unit=None if via else id_column,
        row_unit=row_unit,
        via=via and via.model_copy(update={"column": id_column}),
        public=id_column is None and not row_unit,
        csv=proposal.dialect,
        columns=proposal.columns,
    )
