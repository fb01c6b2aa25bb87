"""How often intervals from synthetic copies hold the population's figure, at epsilon 1 with nothing declared.

A data set is the population, and each trial makes a model from as many rows drawn with replacement. The baseline takes
one copy for real rows. `synthetic_inference.py [TRIALS [TABLE...]]` runs some of the tables.
"""

import logging
import sys
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import DATA, need, on_every_core, outcome, scratch, table
from scipy.special import expit

import dither

TRIALS, COPIES = 4, 20


class Case(NamedTuple):
    file: str
    analyses: Sequence[
        str
    ]  # each is a target and its features, as pandas expressions; a target alone is a mean


CASES = {
    "Adult": Case(
        "adult_train.csv.gz",
        [
            "`hours-per-week` ~ age, `education-num`, sex == 'Male'",
            "income == '>50K' ~ age, `education-num`, `hours-per-week`, sex == 'Male'",
            "age ~ race == 'Black', workclass == 'Private', `marital-status` == 'Divorced'",
            *("age", "`hours-per-week`", "occupation == 'Sales'", "`capital-gain`"),
        ],
    ),
    "ACS": Case(
        "acs/national2019.csv.gz",
        [
            "PINCP ~ AGEP, EDU, SEX == 2",
            "OWN_RENT == 1 ~ AGEP, POVPIP, RAC1P == 1",
            "EDU ~ DENSITY, SEX == 2, DPHY == 1",
            *("AGEP", "PINCP", "DEYE == 1"),
        ],
    ),
    "Credit": Case(
        "tables/credit_default.csv.gz",
        [
            "`default payment next month` == 1 ~ LIMIT_BAL, AGE, PAY_0, SEX == 2",
            "LIMIT_BAL ~ AGE, EDUCATION == 1, MARRIAGE == 1, BILL_AMT1",
            *("LIMIT_BAL", "BILL_AMT1", "PAY_AMT1"),
        ],
    ),
    "Bank": Case(
        "tables/bank_marketing.csv.gz",
        [
            "y == 1 ~ age, duration, euribor3m, contact == 'cellular'",
            "duration ~ age, campaign, marital == 'single'",
            *("duration", "campaign", "y == 1"),
        ],
    ),
    "Bikes": Case(
        "tables/seoul_bikes.csv.gz",
        [
            "`Rented Bike Count` ~ Hour, `Temperature(°C)`, `Humidity(%)`, `Wind speed (m/s)`",
            *("`Rented Bike Count`", "`Humidity(%)`"),
        ],
    ),
}


def _analysed(rows: pd.DataFrame, analysis: str) -> tuple[np.ndarray, np.ndarray]:
    """A mean, or the slopes of a linear or logistic regression, with their robust variances."""
    target, _, features = analysis.partition(" ~ ")
    columns = [rows.eval(each, engine="python") for each in (target, *filter(None, features.split(", ")))]
    values = pd.concat(columns, axis=1).astype(float).dropna().to_numpy()
    y, x = values[:, 0], np.column_stack([np.ones(len(values)), values[:, 1:]])
    is_logistic, weights = bool(features) and "==" in target, np.zeros(x.shape[1])
    for _ in range(8 if is_logistic else 2):
        fitted = expit(x @ weights) if is_logistic else x @ weights
        inverse = np.linalg.inv(x.T * (fitted * (1 - fitted) if is_logistic else 1) @ x)
        weights += inverse @ x.T @ (y - fitted)
    variances = np.diag(inverse @ (x.T * (y - fitted) ** 2 @ x) @ inverse)
    return (weights[1:], variances[1:]) if features else (weights, variances)


def _trial(job: tuple[str, int]) -> pd.DataFrame:
    logging.getLogger("dither").setLevel(logging.ERROR)
    name, seed = job
    case, found = CASES[name], []
    population = pd.read_csv(need(DATA / case.file), na_values=["N"]).convert_dtypes()
    population = population.assign(**({"y": population.y == "yes"} if "y" in population else {}))
    sample = population.sample(frac=1, replace=True, random_state=seed).drop(columns="ID", errors="ignore")
    with scratch() as folder:
        budget = {"epsilon": 1, "delta": "1e-9"}
        project = dither.init({"t": sample}, row_unit=True, project=folder, yes=True, **budget)
        (folder / "model.json").write_text(outcome(project.synth("t", **budget), seed).model)
        one, drawn = dither.sample(folder / "model.json"), dither.sample(folder / "model.json", copies=COPIES)
        alone, copies = one.to_pandas(), [drawn.to_pandas(each) for each in drawn.names]
    for analysis in case.analyses:
        (truth, real), (single, variance) = _analysed(population, analysis), _analysed(alone, analysis)
        combined = dither.combine(*zip(*(_analysed(each, analysis) for each in copies), strict=True))
        for i, true in enumerate(truth):
            found.append(
                {
                    "table": name,
                    "kind": "Slopes" if "~" in analysis else "Means",
                    "figure": f"{analysis}: {i}",
                    "alone": abs(single[i] - true) <= 1.96 * np.sqrt(variance[i]),
                    "holds": combined.low[i] <= true <= combined.high[i],
                    "z": (combined.estimate[i] - true) / combined.std_error[i],
                    "width": (combined.high[i] - combined.low[i]) / (2 * 1.96 * np.sqrt(real[i])),
                }
            )
    return pd.DataFrame(found)


def figures(trials: int, names: Sequence[str]) -> pd.DataFrame:
    return pd.concat(on_every_core(_trial, product(names, range(trials))))


def main(trials: int = TRIALS, names: Sequence[str] = ()) -> None:
    found = figures(trials, names or list(CASES))
    groups = [
        *found.groupby(["kind", "table"]),
        *(((kind, "All"), own) for kind, own in found.groupby("kind")),
    ]
    table(
        ["Figures", "Table", "Intervals", "One copy holds", "Combined hold", "Worst figure", "Median width"],
        (
            [
                *key,
                len(own),
                f"{own.alone.mean():.0%}",
                f"{own.holds.mean():.0%}",
                f"{own.groupby('figure').holds.sum().min()} of {trials}",
                f"{own.width.median():.1f}",
            ]
            for key, own in groups
        ),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), names=sys.argv[2:])
