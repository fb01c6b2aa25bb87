"""Synthetic copies of public tables at epsilon 1 and delta 1e-9, with nothing declared.

Run as synthesis_scorecard.py [--runs N] [TABLE...] for some of them. Distances are means of the seeded runs. `wild`,
`mean_gap` and `invented` are those of the worst column in the worst run.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from common import DATA, need, on_every_core, outcome, scratch, table, tool

import dither
from dither._internal.files.write import write_table

RUNS = 3
FAULTS = ("wild", "mean_gap", "invented")


class Case(NamedTuple):
    file: str
    target: float | None = None  # for the 2-way distance
    unit: str | None = None
    ids: tuple[str, ...] = ()  # synthesised like any column, and not scored


CASES = {
    "adult_train": Case("adult_train.csv.gz", 0.036),
    "national2019": Case("acs/national2019.csv.gz", 0.048),
    "credit_default": Case("tables/credit_default.csv.gz", 0.080, ids=("ID",)),
    "bank_marketing": Case("tables/bank_marketing.csv.gz", 0.028),
    "seoul_bikes": Case("tables/seoul_bikes.csv.gz", 0.090),
    "nonvoters": Case("tables/nonvoters.csv.gz", 0.060, ids=("RespId",)),
    "diabetes_visits": Case("tables/diabetes_visits.csv.gz", 0.030, "patient_nbr", ("encounter_id",)),
    "flights": Case("flights/flights.parquet", 0.25, "tailnum"),
    "online_retail": Case("online_retail.parquet", 0.15, "CustomerID"),
}


def _scores(case: Case, runs: int) -> list[dict[str, Any]]:
    scorer, file = tool("score_table"), need(DATA / case.file)
    real = scorer.read(str(file)).drop(columns=list(case.ids))
    if case.unit:  # rows with no unit are in no release
        real = real[real[case.unit] != ""].drop(columns=case.unit)
    scores = []
    with scratch() as folder:
        budget = {"epsilon": 1, "delta": "1e-9"}
        project = dither.init(file, unit=case.unit, row_unit=not case.unit, project=folder, **budget)
        name = file.name.split(".")[0]
        plan = project.synth(name, **budget)
        # The scorer compares times as text, so the copy is written in the format of the real file.
        copy = folder / ("copy.parquet" if file.suffix == ".parquet" else "copy.csv")
        for seed in range(runs):
            write_table(outcome(plan, seed).answers[name].with_intervals, copy)
            made = scorer.read(str(copy)).reindex(columns=real.columns, fill_value="")
            scores.append(scorer.score(real, made, ways=2))
    return scores


def _row(name: str, runs: int) -> list[str]:
    case = CASES[name]
    scores = _scores(case, runs)
    one, two, shuffled = (np.mean([s[key] for s in scores]) for key in ("tv1", "tv2", "independent_tv2"))
    faults = [max(score[fault] for score in scores) for fault in FAULTS]
    return [
        f"`{name}`" + (f" by `{case.unit}`" if case.unit else ""),
        f"{one:.3f}",
        f"{two:.3f} ({max(score['tv2'] for score in scores):.3f})",
        f"{shuffled:.3f}",
        f"{case.target:.3f}" if case.target else "",
        *(f"{size:.2g} (`{column}`)" if size else "0" for size, column in faults),
    ]


def main(names: Sequence[str] = tuple(CASES), runs: int = RUNS) -> None:
    header = ["Table", "1-way", "2-way (worst run)", "Shuffled", "Target", *(f"`{each}`" for each in FAULTS)]
    table(header, on_every_core(partial(_row, runs=runs), names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=RUNS)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(CASES):
        parser.error(f"unknown tables: {', '.join(sorted(unknown))}")
    main(arguments.tables or tuple(CASES), arguments.runs)
