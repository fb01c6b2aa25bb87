"""TPC-H's queries, unchanged, with the customer as the unit: tpch.py [SCALE [QUERY...]] [--runs N] [--work FOLDER]

The data and the queries come from the packages in peers/tpch-requirements.txt. The data is kept for the next run.
"""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import duckdb
from beside_duckdb import HEADER, cells, quiet
from common import WORK, need, scratch, table, timed

import dither

RUNS = 3
PUBLIC = ("nation", "part", "partsupp", "region", "supplier")

_TEXTS = """
import duckdb, importlib.resources, json
duckdb.load_extension(str(next(importlib.resources.files("duckdb_extension_tpch").rglob("*.duckdb_extension"))))
print(json.dumps(duckdb.sql("SELECT query_nr, query FROM tpch_queries()").fetchall()))
"""


def queries(work: Path) -> dict[int, str]:
    """The standard texts, with their default parameters."""
    return dict(json.loads(timed(need(work / "tpch-peers/bin/python"), "-c", _TEXTS).output))


def generated(scale: float, work: Path) -> Path:
    """A folder with a Parquet file for each table. It gets its name only once it is complete."""
    folder, partial = work / f"tpch-{scale:g}", work / f"tpch-{scale:g}-partial"
    if not folder.exists():
        generator = need(work / "tpch-peers/bin/tpchgen-cli")
        timed(generator, "parquet", "--scale-factor", scale, "--output-dir", partial, "--overwrite")
        partial.rename(folder)
    return folder


def make_project(data: Path, folder: Path) -> dither.Project:
    """Nothing is declared, and the budget is large enough never to be the reason for a refusal."""
    project = dither.init(
        data / "customer.parquet",
        unit="c_custkey",
        unit_name="customer",
        public=[data / f"{name}.parquet" for name in PUBLIC],
        epsilon=10_000,
        delta="1e-3",
        project=folder,
        notify=quiet,
    )
    project.add(data / "orders.parquet", unit="o_custkey", notify=quiet)
    project.add(data / "lineitem.parquet", via="l_orderkey=orders.o_orderkey", notify=quiet)
    return project


def main(scale: float = 1, only: Sequence[int] = (), runs: int = RUNS, work: Path = WORK) -> None:
    texts, data = queries(work), generated(scale, work)
    print(f"Scale {scale:g}, epsilon 1, delta 1e-7, {runs} runs of each query.\n")
    with (
        scratch() as folder,
        mock.patch.dict(os.environ, XDG_STATE_HOME=str(folder / "state")),
        duckdb.connect() as plain,
    ):
        project = make_project(data, folder / "project")
        for file in data.glob("*.parquet"):
            plain.read_parquet(str(file)).create_view(file.stem)
        table(HEADER, ([number, *cells(project, plain, texts[number], runs)] for number in only or texts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scale", nargs="?", type=float, default=1)
    parser.add_argument("only", nargs="*", type=int, metavar="query")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--work", type=Path, default=WORK, help="holds tpch-peers and the data")
    main(**vars(parser.parse_args()))
