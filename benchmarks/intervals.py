"""How often 95% intervals hold the truth, on generated data."""

import logging
from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd
from common import scratch, table

import dither

RUNS, GROUPS, UNITS = 25, 40, 100_000
COLUMNS = {
    "COUNT": "COUNT(*)",
    "SUM": "SUM(x)",
    "AVG": "AVG(x)",
    "STDDEV": "STDDEV(x)",
    "MEDIAN": "MEDIAN(x)",
    "Ratio": "SUM(x) / COUNT(*)",
}


def _rows() -> Iterator[list[str]]:
    generator = np.random.default_rng(0)
    for title, sizes, values in (
        ("One row a unit, bounded values", np.ones(UNITS, int), lambda n: 100 * generator.beta(2, 5, n)),
        (
            "1 to 8 rows a unit, bounded values",
            generator.integers(1, 9, UNITS),
            lambda n: 100 * generator.beta(2, 5, n),
        ),
        (
            "Log-normal rows and values",
            np.ceil(generator.lognormal(1, 1, UNITS)).astype(int),
            lambda n: generator.lognormal(3, 1, n),
        ),
    ):
        unit = np.repeat(np.arange(UNITS), sizes)
        frame = pd.DataFrame(
            {"u": unit, "g": generator.integers(0, GROUPS, unit.size), "x": values(unit.size)}
        )
        sql = (
            "SELECT g, "
            + ", ".join(f'{value} AS "{name}"' for name, value in COLUMNS.items())
            + " FROM t GROUP BY g"
        )
        truth = duckdb.from_df(frame).query("t", sql).df().set_index("g")
        with scratch() as folder:
            frame.to_parquet(folder / "t.parquet")
            project = dither.init(
                folder / "t.parquet", unit="u", epsilon=RUNS, delta=f"{RUNS}e-7", project=folder
            )
            plan = project.query(sql, epsilon=1)
            found = pd.concat(
                plan.release(fresh=True).to_pandas(intervals=True) for _ in range(RUNS)
            ).set_index("g")
        true = truth.loc[found.index]
        held = (
            ~(true[name] < found[f"{name}_low"]) & ~(true[name] > found[f"{name}_high"]) for name in COLUMNS
        )
        yield [title, *(f"{column.mean():.1%}" for column in held)]


def main() -> None:
    logging.getLogger("dither").setLevel(logging.ERROR)
    table(["Data", *COLUMNS], _rows())
