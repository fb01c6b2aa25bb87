"""TPC-H's queries, unchanged, with the customer as the unit: tpch.py [SCALE [QUERY...]] [--runs N] [--work FOLDER]

The data and the queries come from the packages in peers/tpch-requirements.txt. The data is kept for the next run.
"""

import argparse
import json
import os
import re
import textwrap
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any
from unittest import mock

import duckdb
import numpy as np
from common import WORK, need, scratch, table, timed

import dither

RUNS = 3
PUBLIC = ("nation", "part", "partsupp", "region", "supplier")
HEADER = ("Query", "Rows shown", "Median error", "Worst error", "Intervals hold", "Seconds")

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


def _quiet(message: str, serious: bool) -> None:
    """Keep warnings out of the table."""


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
        notify=_quiet,
    )
    project.add(data / "orders.parquet", unit="o_custkey", notify=_quiet)
    project.add(data / "lineitem.parquet", via="l_orderkey=orders.o_orderkey", notify=_quiet)
    return project


def _key(values: Iterable[Any]) -> tuple[Any, ...]:
    """Equal for numbers that differ only by their type, or by the order in which they were added up."""
    return tuple(float(f"{value:.12g}") if isinstance(value, float | Decimal) else value for value in values)


@dataclass
class _Score:
    """One query's runs. A missing figure is wholly wrong, and an open end is infinitely far."""

    truth: list[tuple[Any, ...]]
    shown: list[int] = field(default_factory=list)
    unmatched: int = 0
    errors: list[float] = field(default_factory=list)
    held: list[bool] = field(default_factory=list)
    estimates: bool = False

    def add(self, release: dither.Release) -> None:
        answer = release._answer(None)
        estimated = {i: name for i, name in enumerate(answer.asked) if name in answer.estimated}
        others = {i: name for i, name in enumerate(answer.asked) if i not in estimated}
        truth = {_key(row[i] for i in others): row for row in self.truth}
        rows = release.to_dicts(intervals=True)
        self.shown.append(len(rows))
        self.estimates = bool(estimated)
        for row in rows:
            if (true := truth.get(_key(row[name] for name in others.values()))) is None:
                self.unmatched += 1
                continue
            for i, name in estimated.items():
                if true[i] is not None:
                    self._compare(float(true[i]), row[name], row[f"{name}_low"], row[f"{name}_high"])

    def _compare(self, true: float, got: float | None, low: float | None, high: float | None) -> None:
        size = max(abs(true), 1e-9)
        self.errors.append(1 if got is None else abs(float(got) - true) / size)
        slack = 1e-9 * size
        self.held.append((low is None or low <= true + slack) and (high is None or high >= true - slack))

    def cells(self, true_rows: int) -> list[str]:
        rows = f"{np.mean(self.shown):,.0f} of {true_rows:,}"
        if self.unmatched:
            rows += f" ({self.unmatched / sum(self.shown):.0%} match no true row)"
        if not self.errors:
            return [rows, "" if self.estimates or self.unmatched else "exact", "", ""]
        return [rows, f"{np.median(self.errors):.2%}", f"{max(self.errors):.2%}", f"{np.mean(self.held):.0%}"]


def _first_words(message: str) -> str:
    """Of the clause that a message quotes and of the reason, so that a long clause leaves room."""
    parts = (textwrap.shorten(part, 50, placeholder=" ...") for part in message.split(": ", 1))
    return ": ".join(parts).replace("|", r"\|")


def _cells(project: dither.Project, plain: duckdb.DuckDBPyConnection, sql: str, runs: int) -> list[str]:
    """The seconds are those of planning and of one release."""
    releases, seconds = [], []
    try:
        for seed in range(runs):
            start = time.perf_counter()
            plan = project.query(sql, epsilon=1, delta="1e-7")
            releases.append(plan.release(seed=seed, yes=True, notify=_quiet))
            seconds.append(time.perf_counter() - start)
    except dither.DitherError as error:
        verdict = "Refused" if isinstance(error, dither.InputError) else "Failed"
        return [f"{verdict}: {_first_words(str(error))}", "", "", "", ""]
    # Noise can bring a row from beyond the limit to the top, and that row has true figures too.
    score = _Score(plain.execute(re.sub(r"LIMIT \d+;?\s*$", "", sql)).fetchall())
    for release in releases:
        score.add(release)
    return [*score.cells(len(plain.execute(sql).fetchall())), f"{np.median(seconds):.1f}"]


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
        table(HEADER, ([number, *_cells(project, plain, texts[number], runs)] for number in only or texts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scale", nargs="?", type=float, default=1)
    parser.add_argument("only", nargs="*", type=int, metavar="query")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--work", type=Path, default=WORK, help="holds tpch-peers and the data")
    main(**vars(parser.parse_args()))
