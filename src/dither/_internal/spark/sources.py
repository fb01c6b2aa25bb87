"""A table's origin as a Spark DataFrame."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from dither._internal.errors import InputError
from dither._internal.files.read import Address, Files, Frame, Origin
from dither._internal.spark.session import before_charge, pinned, session_for
from dither._internal.spec import EngineSpec

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Scan:
    rows: "DataFrame"
    # The true types of columns that Spark can only read as integers.
    recast: dict[str, pa.DataType] = field(default_factory=dict)


def require_readable(origin: Origin | Address) -> None:
    if not (origin.on_spark or (isinstance(origin, Files) and origin.format == "parquet")):
        raise InputError(
            "On Spark, a private table is Parquet files, a catalog table or a Spark DataFrame, and "
            f"{origin.name} is none of those. Save it as Parquet, or use the engine duckdb."
        )


def session_of(engine: EngineSpec, *origins: Origin | Address) -> "SparkSession":
    """A DataFrame is read in its own session, whose settings are the ones to pin."""
    session = session_for(engine)
    own = {
        id(o.rows.sparkSession): o.rows.sparkSession for o in origins if isinstance(o, Frame) and o.on_spark
    }
    if len({each._jsparkSession for each in own.values()}) > 1:
        raise InputError("The DataFrames come from different Spark sessions. Make them all in one.")
    return next(iter(own.values()), session)


def scan(session: "SparkSession", origin: Origin | Address) -> Scan:
    """Call this with the session `pinned`."""
    require_readable(origin)
    reader = session.read.option("mergeSchema", True)
    if isinstance(origin, Frame):
        return Scan(origin.rows)
    if isinstance(origin, Address):
        return Scan(session.table(origin.table) if origin.table else reader.parquet(origin.text))
    assert isinstance(origin, Files)
    stored = pq.read_schema(origin.found[0])
    recast = {f.name: f.type for f in stored if pa.types.is_timestamp(f.type) and f.type.unit == "ns"}
    session.conf.set("spark.sql.legacy.parquet.nanosAsLong", bool(recast))
    if root := origin.partitioned and origin.root:
        reader = reader.option("basePath", _local(root))
    return Scan(reader.parquet(*map(_literal, origin.found)), recast)


def _local(path: Path) -> str:
    """A path on this file system, whatever the cluster's default is. A drive letter needs a slash before it."""
    return "file:/" + path.as_posix().removeprefix("/")


def _literal(path: Path) -> str:
    """Never a pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", _local(path))


def recast(rows: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    for i, name in enumerate(rows.column_names):
        if name in types and pa.types.is_integer(rows.field(i).type):
            rows = rows.set_column(i, name, rows.column(i).cast(types[name]))
    return rows


def fetched(engine: EngineSpec, origin: Origin | Address, most: int | None = None) -> Frame:
    """The rows in this process: all of a public table, or the first of a new one, to propose its schema."""
    require_readable(origin)
    session = session_of(engine, origin)
    with before_charge(f"read {origin.name}"), pinned(session):
        if most:  # types are only proposed, so those of partition folders may be guessed
            session.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", True)
        found = scan(session, origin)
        return Frame(
            origin.name, recast((found.rows.limit(most) if most else found.rows).toArrow(), found.recast)
        )
