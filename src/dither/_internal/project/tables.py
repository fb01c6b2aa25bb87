"""Describing a file, folder or frame as a table of a project."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from dither._internal.core.ownership.engines import needs_spark
from dither._internal.errors import InputError
from dither._internal.files import scratch_folder
from dither._internal.files.read import Address, Files, Frame, Origin, Owners, propose_schema
from dither._internal.files.read.foreign import origin_of
from dither._internal.notes import Notify, tell
from dither._internal.project.projectfile import ProjectFile
from dither._internal.spark.cluster import SPARK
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


def table_origin(source: TableSource, name: str | None = None) -> Origin | Address:
    return Address.parse(source) or origin_of(source, name)


def named_origins(sources: Any) -> list[tuple[str | None, Origin | Address]]:
    """One source, a list of them, or a mapping from table names to them."""
    if isinstance(sources, Mapping):
        return [(str(name), table_origin(source, str(name))) for name, source in sources.items()]
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return [(None, table_origin(source)) for source in listed]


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
    origin: Origin | Address,
    name: str | None,
    project: ProjectFile,
    taken: Collection[str],
    layout: Layout,
    notify: Notify,
    *,
    engine: EngineSpec,
    unit: str | None = None,
    row_unit: bool = False,
    via: Link | None = None,
    time: str | None = None,
    owners: Owners | None = None,
) -> tuple[str, TableSpec]:
    """With no unit, row unit or foreign key, the table is public. `owners` is given for rows that are private."""
    name = name or (origin.name if isinstance(origin, Frame) else origin.table_name)
    if folded(name) in map(folded, taken):
        raise InputError(
            f"There is already a table named {name!r}. Give this one another, with `dither add --name`."
        )
    id_column = via.column if via else unit
    public = id_column is None and not row_unit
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
    path = origin.text if isinstance(origin, Address) else None
    if isinstance(origin, Files):  # a file inside the project's folder moves with it
        inside = origin.path.is_relative_to(project.folder)
        path = (origin.path.relative_to(project.folder) if inside else origin.path).as_posix()
    return name, TableSpec(
        path=path,
        unit=None if via else id_column,
        row_unit=row_unit,
        via=via and via.model_copy(update={"column": id_column}),
        public=public,
        time=time,
        layout=proposal.layout,
        columns=proposal.columns,
    )
