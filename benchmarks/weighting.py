"""Survey weights in synthetic tables and nested counts: error against the weighted truth, and interval coverage."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import tomlkit
from common import DATA, need, outcome, scratch, table

import dither

SYNTH_RUNS, HIERARCHY_RUNS = 3, 30
ACS = ["PUMA", "AGEP", "SEX", "MSP", "HISP", "RAC1P", "OWN_RENT", "EDU", "HOUSING_TYPE"]
NONVOTERS = ["ppage", "educ", "race", "gender", "income_cat", "voter_category", "Q21", "Q30"]
SURVEYS = ["national2019", "ma2019", "tx2019", "nonvoters"]
AREAS = ["state", "PUMA"]
HIERARCHIES = [
    ("national2019", AREAS, [], 1),
    ("national2019", AREAS, ["SEX", "RAC1P"], 1),
    ("national2019", AREAS, ["SEX", "RAC1P"], 0.2),
    ("national2019", AREAS, ["AGEP"], 1),
    ("ma2019", ["PUMA"], ["SEX", "RAC1P"], 1),
    ("tx2019", ["PUMA"], ["SEX", "RAC1P"], 1),
    ("nonvoters", ["race", "educ"], ["voter_category"], 1),
]
_BINS = 10  # for a column with more than twice as many values


def _survey(name: str) -> pd.DataFrame:
    """Its weights are in the column `weight`."""
    if name == "nonvoters":
        return pd.read_csv(need(DATA / "tables" / "nonvoters.csv.gz"))[[*NONVOTERS, "weight"]]
    rows = pd.read_csv(need(DATA / "acs" / f"{name}.csv.gz"), dtype={"MSP": str, "EDU": str})
    return rows[ACS].assign(weight=rows.PWGTP)


@contextmanager
def _project(
    rows: pd.DataFrame, declared: Sequence[str] = (), unit: str | None = None
) -> Iterator[dither.Project]:
    with scratch() as folder:
        rows.to_parquet(folder / "people.parquet")
        project = dither.init(
            folder / "people.parquet",
            unit=unit,
            row_unit=not unit,
            epsilon=1000,
            delta="1e-6",
            project=folder,
        )
        document = tomlkit.parse((folder / "dither.toml").read_text("utf-8"))
        for column in declared:
            document["tables"]["people"]["columns"][column]["values"] = sorted(rows[column].unique().tolist())
        (folder / "dither.toml").write_text(tomlkit.dumps(document), "utf-8")
        yield project


def _frame(answer: Any) -> pd.DataFrame:
    return pd.DataFrame(answer.with_intervals.rows(), columns=answer.with_intervals.names)


def _distances(real: pd.DataFrame, copy: pd.DataFrame) -> tuple[float, float, float]:
    """Of the copy's plain shares from the real weighted ones: the mean and the worst column, and the mean pair."""
    columns = [column for column in real if column != "weight"]
    both = pd.concat([real[columns], copy[columns]], ignore_index=True)
    for column in columns:
        if real[column].dtype.kind in "if" and real[column].nunique() > 2 * _BINS:
            both[column] = np.searchsorted(real[column].quantile(np.arange(1, _BINS) / _BINS), both[column])
    signed = pd.Series(np.append(real.weight / real.weight.sum(), np.full(len(copy), -1 / len(copy))))

    def distance(*names: str) -> float:
        return float(signed.groupby([both[name] for name in names], dropna=False).sum().abs().sum() / 2)

    single = list(map(distance, columns))
    pairs = list(itertools.starmap(distance, itertools.combinations(columns, 2)))
    return float(np.mean(single)), max(single), float(np.mean(pairs))


def _copies(name: str, epsilon: float) -> list[object]:
    real = _survey(name)
    with _project(real) as project:
        plans = (
            project.synth("people", epsilon=epsilon, **option)
            for option in ({"weight": "weight"}, {"drop": "weight"})
        )
        weighted, plain = ([outcome(plan, seed) for seed in range(SYNTH_RUNS)] for plan in plans)
    copies = [[_frame(run.answers["people"]) for run in runs] for runs in (weighted, plain)]
    scores = np.array([[_distances(real, copy) for copy in each] for each in copies])
    figures = scores[:, :, 0].mean(axis=1), scores[:, :, 1].max(axis=1), scores[:, :, 2].mean(axis=1)
    errors = [abs(copy.weight.sum() / real.weight.sum() - 1) for copy in copies[0]]
    return [
        name,
        epsilon,
        *(f"{one:.3f} / {other:.3f}" for one, other in figures),
        f"{np.mean(errors):.1%} ({max(errors):.1%})",
    ]


def counted(
    rows: pd.DataFrame, levels: list[str], by: list[str], epsilon: float, unit: str | None = None
) -> list[object]:
    """The unweighted counts are scaled to the true sum of weights, which they could not know."""
    with _project(rows, by, unit) as project:
        asked = {"levels": levels, "by": by, "geography": rows[levels].drop_duplicates(), "epsilon": epsilon}
        plans = [project.hierarchy("people", weight=weight, **asked) for weight in ("weight", None)]
        found, plain = (
            pd.concat(_frame(outcome(plan, seed).answers["counts"]) for seed in range(HIERARCHY_RUNS))
            for plan in plans
        )
    found = found.assign(whole=0, plain=plain["count"].to_numpy() * rows.weight.mean())
    depths, parts = found[levels].notna().sum(axis=1), []
    for depth in range(len(levels) + 1):
        truth = rows.assign(whole=0).groupby(["whole", *levels[:depth], *by]).weight.sum().reset_index()
        parts.append(
            found[depths == depth].merge(truth, how="left").fillna({"weight": 0}).assign(depth=depth)
        )
    cells = pd.concat(parts, ignore_index=True).astype({"count_high": float})
    held = (cells.count_low <= cells.weight) & ~(cells.count_high < cells.weight)
    leaves = cells[cells.depth == len(levels)]
    by_count = held.groupby([cells[key] for key in (*levels, *by)], dropna=False).mean()
    return [
        " / ".join(
            f"{np.sqrt(((leaves[count] - leaves.weight) ** 2).mean()):,.0f}" for count in ("count", "plain")
        ),
        f"{((leaves.count_high - leaves.count_low) / 2).median():,.0f}",
        f"{held.mean():.0%}",
        f"{held.groupby(cells.depth).mean().min():.0%}",
        f"{by_count.min():.0%}",
        f"{cells.count_high.isna().mean():.0%}",
    ]


def _nested(name: str, levels: list[str], by: list[str], epsilon: float) -> list[object]:
    rows = _survey(name)
    if "state" in levels:
        rows = rows.assign(state=rows.PUMA.str[:2])
    title = f"{name}: {' > '.join(levels)}" + (f" by {', '.join(by)}" if by else "")
    return [title, epsilon, *counted(rows[[*levels, *by, "weight"]], levels, by, epsilon)]


def main() -> None:
    logging.getLogger("dither").setLevel(logging.ERROR)
    print(f"Distance of a copy from the weighted data, with / without --weight, over {SYNTH_RUNS} runs.\n")
    table(
        ["Survey", "Epsilon", "Mean column", "Worst column", "Mean pair", "Error of the total (worst)"],
        (_copies(name, epsilon) for name in SURVEYS for epsilon in (1, 4)),
    )
    print(f"Nested counts against the weighted truth, over {HIERARCHY_RUNS} runs.\n")
    table(
        [
            "Counts",
            "Epsilon",
            "Leaf RMSE, with / without",
            "Median half-width",
            "Hold",
            "Worst level",
            "Worst count",
            "Open",
        ],
        itertools.starmap(_nested, HIERARCHIES),
    )


if __name__ == "__main__":
    main()
