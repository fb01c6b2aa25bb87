"""Refusing Spark Connect, by name and before anything is contacted. This module loads without PySpark.

Connect has no interface for partitions, broadcasts or checkpoints, on which the privacy argument of this package rests.
No message repeats an address, as Connect's can hold a token.
"""

import os
from collections.abc import Iterable

from dither._internal.errors import InputError
from dither._internal.files.read import Address, Frame
from dither._internal.spec import EngineSpec

_CLASSIC = "Use a classic session, as spark-submit gives"
_FETCH = "If the table fits one machine, give Dither `frame.toArrow()`, or the table saved as Parquet"


def refusal(cause: str) -> InputError:
    return InputError(
        f"{cause}, and Dither cannot run its code on the workers through Spark Connect. Nothing was spent. "
        f"{_CLASSIC}. {_FETCH}."
    )


def is_connect(thing: object) -> bool:
    """Of a session or a DataFrame."""
    return any(kind.__module__.startswith("pyspark.sql.connect.") for kind in type(thing).__mro__)


def require_classic_tables(tables: Iterable[object]) -> None:
    """Each is an origin, or what the user gave for one."""
    for table in tables:
        text = table.text if isinstance(table, Address) else table
        if isinstance(text, str) and _is_address(text):
            raise refusal("An address that starts with sc:// names a Spark Connect server")
        if is_connect(table.rows if isinstance(table, Frame) else table):
            raise refusal("This DataFrame comes from Spark Connect")


def require_classic_start(engine: EngineSpec) -> None:
    """Refuse every setting with which PySpark would start a Connect session."""
    settings = engine.settings
    if _is_address(engine.master or settings.get("spark.master", "")):
        raise refusal("A master that starts with sc:// is a Spark Connect server")
    if "spark.remote" in settings:
        raise refusal("The setting spark.remote asks for Spark Connect")
    if "SPARK_REMOTE" in os.environ:
        raise refusal("The variable SPARK_REMOTE asks for Spark Connect")
    if settings.get("spark.api.mode", os.environ.get("SPARK_API_MODE", "")).lower() == "connect":
        raise refusal("spark.api.mode or SPARK_API_MODE asks for Spark Connect")


def _is_address(text: str) -> bool:
    return text.lower().startswith("sc://")
