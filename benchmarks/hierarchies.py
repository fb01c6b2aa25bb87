"""Nested tables: error at each level beside noise on the leaves alone, bias on small groups, and scale."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import tomlkit
from common import DATA, DITHER, need, outcome, scratch, table, timed

import dither

RUNS, COVERAGE_RUNS = 10, 40
LEVELS = {"Nation": [], "State": ["state"], "PUMA": ["state", "PUMA"]}
VALUES = {"SEX": range(1, 3), "RAC1P": range(1, 10), "AGEP": range(100)}  # from the data dictionary
CASES = [
    ("national2019", ["SEX", "RAC1P"], 1),
    ("national2019", ["SEX", "RAC1P"], 0.1),
    ("national2019", ["AGEP", "RAC1P"], 1),
    ("ma2019", ["SEX", "RAC1P"], 1),
    ("tx2019", ["SEX", "RAC1P"], 1),
]
COVERAGE = [
    ("acs", ["state", "PUMA"], ["SEX", "RAC1P"], 1),
    ("acs", ["state", "PUMA"], ["AGEP", "RAC1P"], 0.1),
    ("people", ["state", "PUMA"], ["SEX", "RAC1P"], 1),
    ("people", ["state", "PUMA"], [], 1),
    ("flights", ["zone", "dest"], [], 1),
    ("flights", ["zone", "dest"], ["month"], 1),
    ("flights", ["zone", "dest"], ["origin"], 0.2),
    ("flights", ["zone", "dest"], ["carrier"], 1),
    ("flights", ["origin", "carrier"], ["month"], 1),
    ("retail", ["Country"], [], 1),
    ("retail", ["Country"], ["month"], 1),
    ("retail", ["Country"], ["month"], 5),
    ("shopping", ["quarter", "week"], [], 1),
]
SIZES = {"0": (0, 0), "1 to 4": (1, 4), "5 to 19": (5, 19), "20 or more": (20, np.inf)}


def _project(
    source: Path, folder: Path, values: Mapping[str, Iterable[object]], unit: str | None = None
) -> dither.Project:
    project = dither.init(
        {"people": source}, unit=unit, row_unit=not unit, epsilon=1000, delta="1e-6", project=folder
    )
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


def _table(name: str) -> tuple[pd.DataFrame, str | None]:
    """The rows that have a unit, and its column."""
    if name == "flights":
        rows = pd.read_parquet(need(DATA / "flights" / "flights.parquet")).dropna(subset="tailnum")
        zones = pd.read_csv(DATA / "flights" / "airports.csv.gz").set_index("faa").tzone
        return rows.assign(zone=rows.dest.map(zones).fillna("Other")), "tailnum"
    if name == "retail":
        rows = pd.read_parquet(need(DATA / "online_retail.parquet")).dropna(subset="CustomerID")
        return rows.assign(month=rows.InvoiceDate.dt.month), "CustomerID"
    if name == "shopping":
        rows = pd.read_parquet(need(DATA / "complete_journey" / "transactions.parquet"))
        return rows.assign(quarter=(rows.week - 1) // 14), "household_id"
    rows = pd.read_csv(need(DATA / "acs" / "national2019.csv.gz"))
    rows = rows.assign(state=rows.PUMA.str[:2], person=range(len(rows)))
    return rows, "person" if name == "people" else None


def _held(name: str, levels: list[str], by: list[str], epsilon: float) -> list[object]:
    rows, unit = _table(name)
    rows = rows[[*levels, *by, *filter(None, [unit])]]
    with scratch() as folder:
        rows.to_parquet(folder / "people.parquet")
        project = _project(
            folder / "people.parquet", folder, {c: sorted(rows[c].unique().tolist()) for c in by}, unit
        )
        plan = project.hierarchy(
            "people", levels=levels, by=by, geography=rows[levels].drop_duplicates(), epsilon=epsilon
        )
        answers = [outcome(plan, seed).answers["counts"].with_intervals for seed in range(COVERAGE_RUNS)]
    found = pd.concat(pd.DataFrame(answer.rows(), columns=answer.names) for answer in answers).assign(whole=0)
    depths, parts = found[levels].notna().sum(axis=1), []
    for depth in range(len(levels) + 1):
        keys = ["whole", *levels[:depth], *by]
        truth = rows.assign(whole=0)[keys].value_counts().rename("truth").reset_index()
        parts.append(found[depths == depth].merge(truth, how="left").fillna({"truth": 0}).assign(depth=depth))
    cells = pd.concat(parts).astype({"count_high": float})
    held = (cells.count_low <= cells.truth) & ~(cells.count_high < cells.truth)
    top, errors = cells[cells.depth == 0], (cells["count"] - cells.truth).abs()
    return [
        f"{name}: {' > '.join(levels)}" + (f" by {', '.join(by)}" if by else ""),
        epsilon,
        f"{top['count'].sum() / top.truth.sum() - 1:+.1%}",
        " / ".join(f"{error:,.0f}" for error in errors.groupby(cells.depth).mean()),
        " / ".join(
            f"{half:,.0f}"
            for half in ((cells.count_high - cells.count_low) / 2).groupby(cells.depth).median()
        ),
        " / ".join(f"{share:.0%}" for share in held.groupby(cells.depth).mean()),
        f"{held.mean():.0%}",
        f"{cells.count_high.isna().mean():.0%}",
    ]


def coverage() -> None:
    """How often intervals hold the true count. Figures by level run from the whole down."""
    logging.getLogger("dither").setLevel(logging.ERROR)
    header = ["Counts", "Epsilon", "Bias", "Mean error", "Median half-width", "Hold", "Over all", "Open"]
    table(header, (_held(*case) for case in COVERAGE))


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
