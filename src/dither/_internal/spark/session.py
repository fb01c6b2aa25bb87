"""Finding or starting a Spark session, and turning its failures into ours."""

import atexit
import os
import re
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from dither._internal.errors import DitherError, InputError, ReleaseError, needing
from dither._internal.spark.connect import is_connect, refusal, require_classic_start
from dither._internal.spec import EngineSpec

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# How Spark reads a file. It only ever passes cells on, so no other setting bears on a result.
_PINNED = {
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "true",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # one folder could change a column's type
    "spark.sql.legacy.parquet.nanosAsLong": "false",
}
_LOOPBACK = "127.0.0.1"
_turn = threading.RLock()


def require_installed() -> None:
    with needing("spark", "The Spark engine"), _quiet():
        for name in ("pyspark", "pyarrow", "pandas"):
            import_module(name)


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home) / "bin" if home else None):
        where = f"JAVA_HOME ({home}) has none" if home else "there is none on the PATH"
        raise InputError(
            f"Spark needs Java 17 or later, and {where}. Nothing was spent. Install it, as with "
            "`apt install openjdk-17-jre-headless` or `brew install openjdk@17`, and point JAVA_HOME at it."
        )


def session_for(engine: EngineSpec) -> "SparkSession":
    """The running session, as it is. If there is none, one that lasts as long as this process."""
    require_installed()
    with _turn, _quiet():
        from pyspark.errors import PySparkRuntimeError
        from pyspark.sql import SparkSession, is_remote

        if is_remote():  # a Connect session was started here, or only Connect's client is installed
            raise refusal("PySpark is in Spark Connect mode")
        try:
            session = SparkSession.active()
        except PySparkRuntimeError:
            session = _start(engine)
    if is_connect(session):
        raise refusal("The running session is a Spark Connect session")
    return session


def _start(engine: EngineSpec) -> "SparkSession":
    from pyspark.sql import SparkSession

    require_classic_start(engine)
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # spark-submit has started Java, and named a master
    if not submitted:
        require_java()
    settings = {
        "spark.app.name": "dither",
        "spark.api.mode": "classic",
        "spark.ui.showConsoleProgress": "false",
    }
    master = engine.master or engine.settings.get("spark.master") or (None if submitted else "local[*]")
    if master:
        settings["spark.master"] = master
    if master and master.startswith("local"):
        spill = tempfile.mkdtemp(prefix="dither-spark-")  # for the steward only, as Spark's own folder is not
        atexit.register(shutil.rmtree, spill, ignore_errors=True)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
        settings |= {
            "spark.driver.bindAddress": _LOOPBACK,
            "spark.driver.host": _LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.local.dir": spill,
            "spark.sql.warehouse.dir": f"{spill}/warehouse",
        }
    if not submitted:  # the log of a failed task can quote a private value
        quiet = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
        settings["spark.driver.defaultJavaOptions"] = quiet
    try:
        return SparkSession.builder.config(map={**settings, **engine.settings}).getOrCreate()
    except Exception as error:
        raise InputError(
            f"Spark did not start: {_reason(error)} Nothing was spent. Check [engine] in dither.toml, and that "
            "`java -version` says 17 or later."
        ) from None


@contextmanager
def pinned(session: "SparkSession") -> Iterator[None]:
    """Read tables under our settings, and then give the session its own back."""
    with _turn, _quiet():
        before = {key: session.conf.get(key, None) for key in _PINNED}
        try:
            for key, value in _PINNED.items():
                session.conf.set(key, value)
            yield
        finally:
            for key, own in before.items():
                if own is None:
                    session.conf.unset(key)
                else:
                    session.conf.set(key, own)


@contextmanager
def before_charge(doing: str) -> Iterator[None]:
    """The steward is told frankly what failed."""
    try:
        yield
    except DitherError:
        raise
    except Exception as error:
        if ours := re.search(rf"{InputError.__module__}\.InputError: (.*)", str(error)):
            raise InputError(ours[1]) from None
        reason = _reason(error)
        if "No module named" in reason:
            reason += " Install Dither, with its extra `spark`, on every worker."
        elif "TIMESTAMP(NANOS" in reason:
            reason += " Write the timestamps in microseconds."
        raise InputError(f"Spark cannot {doing}: {reason} Nothing was spent.") from None


@contextmanager
def after_charge() -> Iterator[None]:
    """Spark's own message can quote a private value."""
    try:
        yield
    except Exception as error:
        raise ReleaseError(
            f"Spark failed while measuring ({type(error).__name__}), and any charge stays. Give its workers more "
            'memory or disk, or see its log with "spark.log.level" = "WARN" under [engine.settings].'
        ) from None


def _reason(error: Exception) -> str:
    """One line from among the stack traces of two languages."""
    text = str(error).strip() or type(error).__name__
    found = (
        re.findall(r"^\s*(\w+Error: .+)", text, re.MULTILINE)
        or re.findall(r"\[[A-Z_.]{8,}\] .+", text)
        or re.findall(r"(?:Exception|Error): (.+)", text)
    )
    return str(found[0] if found else text.splitlines()[0])[:400].rstrip(". ") + "."


@contextmanager
def _quiet() -> Iterator[None]:
    """PySpark warns about versions of pandas, through which no row passes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        yield
