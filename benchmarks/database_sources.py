"""The page-view query on 10 million rows in each database, beside the same rows in Parquet, as whole processes."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import adbc_driver_postgresql.dbapi
import duckdb
import pyarrow.parquet as pq
from common import DITHER, HERE, Skip, Usage, scratch, table, timed
from page_views import SQL, views_file

sys.path.append(str(HERE.parent / "tests"))
from postgres import Postgres, programs

ROWS, RUNS = 10_000_000, 3


def _query(source: object) -> Usage:
    with scratch() as folder:
        budget = ("--epsilon", 1, "--delta", "1e-7", "--project", folder)
        timed(*DITHER, "init", source, "--unit", "user_id", "--yes", *budget)
        return timed(*DITHER, "query", SQL, *budget, "-o", folder / "answer.csv")


def _rows(sources: dict[str, object]) -> Iterator[list[str]]:
    runs = [{name: _query(source) for name, source in sources.items()} for _ in range(RUNS)]
    for name in sources:
        ratios = [run[name].wall / run["Parquet"].wall for run in runs]
        yield [
            name,
            f"{sum(run[name].wall for run in runs) / RUNS:.1f}",
            f"{sum(ratios) / RUNS:.2f} ({max(ratios):.2f})",
            f"{max(run[name].peak_gb for run in runs):.2f}",
        ]


def _fill(server: Postgres, views: Path) -> None:
    with adbc_driver_postgresql.dbapi.connect(server.url, autocommit=True) as link, link.cursor() as cursor:
        cursor.adbc_ingest("views", pq.read_table(views))
        cursor.executescript("VACUUM ANALYZE views")


def main() -> None:
    if not programs():
        raise Skip("PostgreSQL's server is not installed")
    views = views_file(ROWS)
    with scratch() as folder, closing(Postgres()) as server:
        _fill(server, views)
        with duckdb.connect(folder / "views.duckdb") as connection:
            connection.read_parquet(str(views)).create("views")
        sources = {"Parquet": views, "PostgreSQL": server.url, "DuckDB": folder / "views.duckdb"}
        table(["Source", "Mean wall s", "Over Parquet (worst)", "Peak GB"], _rows(sources))
