"""Nested tables: error at each level beside noise on the leaves alone, bias on small groups, and scale."""

import logging
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import tomlkit
from common import DATA, DITHER, need, scratch, table, timed

import dither

RUNS = 10
LEVELS = {"Nation": [], "State": ["state"], "PUMA": ["state", "PUMA"]}
VALUES = {"SEX": range(1, 3), "RAC1P": range(1, 10), "AGEP": range(100)}  # from the data dictionary
CASES = [
    ("national2019", ["SEX", "RAC1P"], 1),
    ("national2019", ["SEX", "RAC1P"], 0.1),
    ("national2019", ["AGEP", "RAC1P"], 1),
    ("ma2019", ["SEX", "RAC1P"], 1),
    ("tx2019", ["SEX", "RAC1P"], 1),
]
SIZES = {"0": (0, 0), "1 to 4": (1, 4), "5 to 19": (5, 19), "20 or more": (20, np.inf)}


def _project(source: Path, folder: Path, values: dict[str, range]) -> dither.Project:
    project = dither.init({"people": source}, row_unit=True, epsilon=1000, delta="1e-6", project=folder)
    document = tomlkit.parse((folder / "dither.toml").read_text("utf-8"))
    for column, listed in values.items():
        document["tables"]["people"]["columns"][column]["values"] = list(listed)
    (folder / "dither.toml").write_text(tomlkit.dumps(document), "utf-8")
    return project


def _leaves(name: str, by: list[str], epsilon: float) -> pd.DataFrame:
    """For each run and cell of a PUMA: the truth, Dither's count, and the count with all noise on the leaves."""
    source = need(DATA / "acs" / f"{name}.csv.gz")
    people = pd.read_csv(source, usecols=["PUMA", *by])
    people["state"] = people.PUMA.str[:2]
    areas = people[["state", "PUMA"]].drop_duplicates()
    with scratch() as folder:
        project = _project(source, folder, VALUES)
        plan = project.hierarchy("people", levels="state,PUMA", by=by, geography=areas, epsilon=epsilon)
        runs = [plan.release(seed=run).to_pandas().assign(run=run).dropna() for run in range(RUNS)]
    truth = people[["PUMA", *by]].value_counts().rename("truth").reset_index()
    cells = pd.concat(runs).merge(truth, how="left").fillna({"truth": 0})
    up, down = np.random.default_rng(0).geometric(1 - np.exp(-epsilon), (2, len(cells)))
    alone = cells.truth + up - down
    methods = {"Dither": cells["count"], "Leaves alone": alone, "Leaves alone, cut at 0": alone.clip(lower=0)}
    return pd.concat(
        cells.assign(method=title, error=count - cells.truth) for title, count in methods.items()
    )


def _rmse(cells: pd.DataFrame, keys: list[str]) -> str:
    return f"{np.sqrt((cells.groupby(['run', *keys]).error.sum() ** 2).mean()):.1f}"


def accuracy() -> None:
    logging.getLogger("dither").setLevel(logging.ERROR)
    found = [(case, _leaves(*case)) for case in CASES]

    def groups() -> Iterator[tuple[list[object], list[str], pd.DataFrame]]:
        for (name, by, epsilon), cells in found:
            for method, own in cells.groupby("method"):
                yield [name, " by ".join(by), epsilon, method], by, own

    print(f"Root-mean-square error of a cell / of an area's total, over {RUNS} runs.\n")
    table(
        ["File", "Columns", "Epsilon", "Method", *LEVELS],
        (
            [*case, *(f"{_rmse(cells, [*keys, *by])} / {_rmse(cells, keys)}" for keys in LEVELS.values())]
            for case, by, cells in groups()
        ),
    )
    print("Mean error of a PUMA's cell, by its true count.\n")
    table(
        ["File", "Columns", "Epsilon", "Method", *SIZES],
        (
            [*case, *(f"{cells.error[cells.truth.between(*size)].mean():+.2f}" for size in SIZES.values())]
            for case, _, cells in groups()
        ),
    )


def scale() -> None:
    """Five million people in 100,000 blocks of uneven size, by 10 ages and 10 uneven groups."""
    with scratch() as folder, duckdb.connect() as connection:
        connection.execute(
            f"""
            SELECT setseed(0);
            COPY (SELECT i // 2000 AS state, i // 50 AS tract, i AS block FROM range(100000) t(i))
                TO '{folder / "blocks.csv"}';
            COPY (SELECT floor(100000 * random() ** 2)::INT AS block, floor(10 * random())::INT AS age,
                floor(10 * random() ** 3)::INT AS origin FROM range(5000000)) TO '{folder / "people.parquet"}'
            """
        )
        _project(folder / "people.parquet", folder, {"age": range(10), "origin": range(10)})
        options = {
            "levels": "state,tract,block",
            "by": "age,origin",
            "geography": folder / "blocks.csv",
            "epsilon": 1,
            "output": folder / "counts.csv",
            "project": folder,
        }
        usage = timed(*DITHER, "hierarchy", "people", *(f"--{key}={value}" for key, value in options.items()))
    figures = [f"{usage.wall:.0f} s", f"{usage.cpu:.0f} s", f"{usage.peak_gb:.1f} GB"]
    table(["Case", "Wall", "CPU", "Peak memory"], [["100,000 leaves by 100 cells", *figures]])


def main() -> None:
    accuracy()
    scale()


if __name__ == "__main__":
    main()
