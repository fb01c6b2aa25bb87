"""The page-view query on a Spark cluster of two one-core workers, beside DuckDB and Tumult Analytics.

Each is a whole process, Spark's start included. Spark's Java processes outlive it, so only wall time is comparable,
and the memory is that of the Python process alone.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from common import DITHER, HERE, WORK, Skip, Usage, scratch, table, timed
from page_view_data import score_answer
from page_views import SQL, views_file

from dither import InputError
from dither._internal.spark.session import require_installed, require_java

MASTER = "local-cluster[2,1,1024]"
SIZES = (10**6, 10**7)
TUMULT_PYTHON = WORK / "spark-peers" / "bin" / "python"
TUMULT_BOUNDS = (8, 1, 200)  # pages a user, rows a page, and the largest number of seconds
HEADER = ["Rows", "", "Pages", "n", "total", "mean", "n, top 10", "Wall s", "Driver's Python, peak GB"]


def _on_cluster(python: object, folder: Path) -> list[object]:
    """The start of a command. A local cluster's workers write in Spark's home, so it gets a throwaway one."""
    installed = Path(timed(python, "-c", "import pyspark; print(pyspark.__path__[0])").output.strip())
    home = folder / "spark"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(installed / name)
    (home / "RELEASE").touch()
    scala = next(installed.glob("jars/spark-core_*")).name.split("_")[1].split("-")[0]
    return ["env", f"SPARK_HOME={home}", f"SPARK_SCALA_VERSION={scala}", "SPARK_LOCAL_IP=127.0.0.1"]


def _dither(views: Path, folder: Path, spark: bool) -> Usage:
    budget = ("--epsilon", 1, "--delta", "1e-7", "--project", folder)
    timed(*DITHER, "init", views, "--unit", "user_id", *budget)
    if spark:
        with (folder / "dither.toml").open("a", encoding="utf-8") as file:
            file.write(f'\n[engine]\nname = "spark"\nmaster = "{MASTER}"\n')
    start = _on_cluster(sys.executable, folder) if spark else []
    return timed(*start, *DITHER, "query", SQL, *budget, "-o", folder / "answer.csv")


def _tumult(views: Path, folder: Path) -> Usage:
    script = HERE / "peers" / "tumult_views.py"
    start = _on_cluster(TUMULT_PYTHON, folder)
    return timed(*start, TUMULT_PYTHON, script, views, folder / "answer.csv", MASTER, *TUMULT_BOUNDS)


def _rows() -> Iterator[list[object]]:
    for size in SIZES:
        runs = {
            "Dither on DuckDB": lambda views, folder: _dither(views, folder, spark=False),
            "Dither on Spark": lambda views, folder: _dither(views, folder, spark=True),
        }
        if size == SIZES[0] and TUMULT_PYTHON.exists():
            runs["Tumult Analytics, {} x {}, up to {} s".format(*TUMULT_BOUNDS)] = _tumult
        for name, run in runs.items():
            with scratch() as folder:
                usage = run(views_file(size), folder)
                score = score_answer(views_file(size), folder / "answer.csv")
            errors = [f"{score[column]:.1%}" for column in ("n", "total", "mean", "n_top10")]
            yield [
                f"{size:,}",
                name,
                f"{score['pages']:,}",
                *errors,
                f"{usage.wall:.1f}",
                f"{usage.peak_gb:.2f}",
            ]


def main() -> None:
    try:
        require_installed()
        require_java()
    except InputError as error:
        raise Skip(str(error).rstrip(".")) from None
    table(HEADER, _rows())
    if not TUMULT_PYTHON.exists():
        print(f"Tumult Analytics is left out, as {TUMULT_PYTHON} is absent.\n")
