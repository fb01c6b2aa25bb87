"""The service: latency on 100,000 rows with each kind of ledger, and 8 clients racing on two workers."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from common import HERE, Skip, table

import dither

sys.path.append(str(HERE.parent / "tests"))
from postgres import Postgres, programs
from serving import Service

ROWS, TIMES = 100_000, 101
QUERIES = {
    "count": "SELECT COUNT(*) AS n FROM t",
    "count and sum by found keys": "SELECT g, COUNT(*) AS n, SUM(x) AS s FROM t GROUP BY g",
}


def project_in(folder: Path) -> dither.Project:
    rng = np.random.default_rng(0)
    rows = {
        "u": rng.integers(0, ROWS // 5, ROWS),
        "g": rng.zipf(1.5, ROWS) % 50,
        "x": rng.lognormal(3, 1, ROWS),
    }
    pd.DataFrame(rows).to_parquet(folder / "t.parquet")
    return dither.init(folder / "t.parquet", unit="u", epsilon=10_000, delta="1e-5", project=folder)


def latencies(ask) -> list[str]:
    """Each request has an epsilon of its own, so none is answered from the store or planned from a cache."""
    taken = []
    for i in range(TIMES):
        start = time.perf_counter()
        ask(round(0.5 + i / 1000, 3))
        taken.append(1000 * (time.perf_counter() - start))
    return [f"{np.percentile(taken, share):.0f}" for share in (50, 95)]


def measure(place: str, folder: Path, project: dither.Project):
    token = project.add_token("bench", epsilon=10_000)
    with Service(folder, "--rate", 100_000) as service:

        def ask(sql: str, epsilon: float) -> None:
            service.call(
                token, "/v1/releases", {"sql": sql, "epsilon": epsilon, "fresh": True}
            ).raise_for_status()

        start = time.perf_counter()
        with ThreadPoolExecutor(8) as clients:
            list(clients.map(lambda _: ask(QUERIES["count"], 0.01), range(1000)))
        print(f"{place}: 8 clients had 1,000 counts answered in {time.perf_counter() - start:.0f} s.\n")
        for name, sql in QUERIES.items():
            yield [f"Service, {place}", name, *latencies(lambda epsilon, sql=sql: ask(sql, epsilon))]


def main() -> None:
    if not programs():
        raise Skip("PostgreSQL's server is not installed")
    rows = []
    with closing(Postgres()) as postgres:
        for place in ("ledger in a file", "PostgreSQL"):
            with tempfile.TemporaryDirectory() as name:
                project = project_in(folder := Path(name))
                if place == "PostgreSQL":
                    postgres.take(project)
                rows += measure(place, folder, project)
    with tempfile.TemporaryDirectory() as name, duckdb.connect() as connection:
        project_in(folder := Path(name))
        connection.read_parquet(str(folder / "t.parquet")).create_view("t")
        for name, sql in QUERIES.items():
            rows.append(
                ["DuckDB, not private", name, *latencies(lambda _, sql=sql: connection.sql(sql).fetchall())]
            )
    table(["Answered by", "Query", "Median ms", "95th percentile"], rows)
