"""Describing a file, folder or frame as a table of a project."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dither._internal.core.ownership.engines import needs_spark
from dither._internal.errors import InputError
from dither._internal.files import scratch_folder
from dither._internal.files.read import Address, DatabaseTable, Frame, Origin, Owners, propose_schema
from dither._internal.files.read.databases.addresses import Server, require_no_password
from dither._internal.files.read.foreign import origin_of
from dither._internal.notes import Notify, tell
from dither._internal.project.projectfile import ProjectFile
from dither._internal.spark.cluster import SPARK
from dither._internal.spark.connect import require_classic_tables
from dither._internal.spec import (
    TEMPORAL,
    EngineSpec,
    Layout,
    Link,
    TableSource,
    TableSpec,
    find_name,
    folded,
    problems,
)

_SAMPLE = 100_000  # rows of a table on Spark, for the checks that go with proposing its schema


@dataclass(frozen=True)
class NewTable:
    """With no unit, row unit or foreign key, it is public."""

    origin: Origin | Address
    name: str | None = None
    unit: str | None = None
    row_unit: bool = False
    via: Link | None = None
    time: str | None = None
    is_typed: bool = False  # its source states every type, so that none is taken from the cells

    @property
    def is_private(self) -> bool:
        return self.unit is not None or self.row_unit or self.via is not None


def table_origin(source: TableSource, name: str | None = None) -> Origin | Address:
    if isinstance(source, DatabaseTable):
        return source
    require_classic_tables([source])
    if isinstance(source, str):
        require_no_password(source)
    return Address.parse(source) or origin_of(source, name)


def named_sources(sources: Any) -> list[tuple[str | None, TableSource]]:
    """One source, a list of them, or a mapping from table names to them."""
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    return [(None, source) for source in (sources if isinstance(sources, list | tuple) else [sources])]


def given_engine(name: str | None, master: str | None, private: Iterable[Origin | Address]) -> EngineSpec:
    """Unless one is named, it is Spark if there is a master, or a table that only Spark can read."""
    spark = master is not None or any(origin.on_spark for origin in private)
    try:
        return EngineSpec.model_validate({"name": name or ("spark" if spark else "duckdb"), "master": master})
    except ValidationError as error:
        raise InputError(f"--{problems(error)[0].replace('name', 'engine', 1)}.") from None


def given_layout(**options: Any) -> Layout:
    """What the steward says of a new table's files. The rest is found out."""
    try:
        return Layout(
            **{key: value for key, value in options.items() if value is not None and value is not False}
        )
    except ValidationError as error:
        raise InputError(f"--{problems(error)[0]}.") from None


def describe_table(
    new: NewTable,
    project: ProjectFile,
    taken: Collection[str],
    layout: Layout,
    notify: Notify,
    engine: EngineSpec,
    owners: Owners | None = None,
) -> tuple[str, TableSpec]:
    """`owners` is given for rows that are private."""
    origin, via, time, public = new.origin, new.via, new.time, not new.is_private
    name = new.name or (origin.name if isinstance(origin, Frame) else origin.table_name)
    if folded(name) in map(folded, taken):
        raise InputError(
            f"There is already a table named {name!r}. Give this one another, with `dither add --name`."
        )
    id_column = via.column if via else new.unit
    if not public and origin.on_spark and engine.name != "spark":
        raise needs_spark(origin.name)
    if isinstance(origin, Address) or origin.on_spark or (engine.name == "spark" and not public):
        rows: Origin = SPARK.fetch(engine, origin, _SAMPLE)
    else:
        rows = origin
    with scratch_folder(project.work) as scratch:
        proposal = propose_schema(rows, scratch, layout, id_column, owners, time)
    if id_column is not None:
        id_column = find_name(id_column, proposal.columns, "column", origin.name)
    tell(proposal.notes, notify)
    if time is not None:
        time = find_name(time, proposal.columns, "column", origin.name)
        if proposal.columns[time].type not in TEMPORAL:
            raise InputError(
                f"{time!r} in {origin.name} is read as {proposal.columns[time].type}, so it cannot be the time column. "
                "Save it as ISO dates or timestamps, such as 2026-03-14 09:30."
            )
    return name, TableSpec(
        path=_path(origin, project.folder),
        unit=None if via else id_column,
        row_unit=new.row_unit,
        via=via and via.model_copy(update={"column": id_column}),
        public=public,
        time=time,
        layout=proposal.layout,
        columns=proposal.columns,
    )


def _path(origin: Origin | Address, folder: Path) -> str | None:
    source = origin.database if isinstance(origin, DatabaseTable) else origin
    if isinstance(source, Frame):
        return None
    if isinstance(source, Address):
        return source.text
    if isinstance(source, Server):
        return source.url
    inside = source.path.is_relative_to(folder)  # and so moves with the project
    return (source.path.relative_to(folder) if inside else source.path).as_posix()
