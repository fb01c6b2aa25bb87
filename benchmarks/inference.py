"""How often the intervals of `fit` hold the population's weight, and how wide they are beside non-private ones.

A data set is the population. Each trial draws as many units from it, with replacement. The truth is the ordinary fit
to the whole data set with every level of each category, and the peer is that fit to the sample, with cluster-robust
standard errors. `inference.py [TRIALS [NAME...]]` runs some of the cases.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit
from common import DATA, need, on_every_core, outcome, scratch, table
from scipy.special import softmax

import dither

TRIALS, EPSILON, DELTA = 40, 1, "1e-6"
FEWER = 0.5  # of the trials, for the large data sets whose units have many rows
LEAST_GIVEN = 0.5  # of the trials, in which a weight must have an interval to be judged by itself

# Each data set's file, unit and missing values.
SOURCES = {
    "Adult": ("adult_train.csv.gz", None, "?"),
    "ACS": ("acs/national2019.csv.gz", None, "N"),
    "ACS Texas": ("acs/tx2019.csv.gz", None, "N"),
    "Diabetes": ("tables/diabetes_visits.csv.gz", "patient_nbr", "?"),
    "Flights": ("flights/flights.parquet", "tailnum", None),
    "Retail": ("online_retail.parquet", "CustomerID", None),
    "Credit": ("tables/credit_default.csv.gz", None, None),
    "Voters": ("tables/nonvoters.csv.gz", None, None),
    "Bank": ("tables/bank_marketing.csv.gz", None, None),
}


@dataclass(frozen=True)
class Case:
    source: str
    model: str
    target: str
    numbers: str
    categories: str = ""
    weight: str | None = None
    declared: bool = False
    units: int | None = None  # in a sample, if not as many as in the data set

    @property
    def features(self) -> list[str]:
        return [*self.numbers.split(), *self.categories.split()]

    def __str__(self) -> str:
        remarks = ["declared"] * self.declared + [f"weighted by {self.weight}"] * bool(self.weight)
        remarks += [f"{self.units:,} units"] if self.units else []
        return "; ".join(
            [f"{self.source}, {self.model}: {self.target} on {', '.join(self.features)}", *remarks]
        )


CASES = [
    Case("Adult", "linear", "hours_per_week", "age education_num", "sex"),
    Case("Adult", "linear", "hours_per_week", "age capital_gain", "sex race marital_status workclass"),
    Case("Adult", "linear", "capital_gain", "age education_num", "sex"),
    Case("Adult", "logistic", "income", "age education_num hours_per_week", "sex"),
    Case("Adult", "logistic", "income", "age education_num hours_per_week", "sex", declared=True),
    Case("Adult", "logistic", "income", "age education_num capital_gain capital_loss", "sex race"),
    Case("Adult", "logistic", "income", "age hours_per_week", "education occupation sex", declared=True),
    Case(
        "Adult",
        "logistic",
        "income",
        "age fnlwgt capital_gain capital_loss hours_per_week",
        "workclass education marital_status occupation relationship race sex",
    ),
    Case("Adult", "logistic", "income", "age age_squared hours_per_week", "sex marital_status"),
    Case("ACS", "linear", "PINCP", "AGEP EDU", "SEX"),
    Case("ACS", "linear", "PINCP", "AGEP EDU", "SEX", declared=True),
    Case("ACS", "linear", "PINCP", "AGEP", "SEX EDU MSP RAC1P"),
    Case("ACS", "linear", "PINCP", "AGEP EDU", "SEX", weight="PWGTP"),
    Case("ACS", "logistic", "DEYE", "AGEP EDU PINCP", "SEX"),
    Case("ACS", "logistic", "OWN_RENT", "AGEP DENSITY", "SEX"),
    Case("ACS", "logistic", "DPHY", "AGEP", "SEX MSP", weight="PWGTP"),
    Case("ACS Texas", "linear", "POVPIP", "AGEP EDU", "SEX OWN_RENT"),
    Case("ACS", "linear", "PINCP", "AGEP EDU", "SEX", units=5000),
    Case("Credit", "logistic", "default_payment_next_month", "LIMIT_BAL AGE PAY_0 PAY_AMT1", "SEX"),
    Case("Credit", "linear", "BILL_AMT1", "LIMIT_BAL AGE PAY_AMT2", "SEX"),
    Case("Bank", "logistic", "y", "duration campaign euribor3m nr_employed", "contact poutcome"),
    Case("Voters", "logistic", "voter_category", "ppage", "educ gender", weight="weight"),
    Case("Diabetes", "linear", "time_in_hospital", "num_medications number_inpatient", "gender race"),
    Case("Diabetes", "logistic", "readmitted", "time_in_hospital number_inpatient", "diabetesMed"),
    Case("Flights", "linear", "arr_delay", "dep_delay distance", "origin"),
    Case("Flights", "logistic", "late", "hour distance", "origin carrier"),
    Case("Retail", "linear", "log_quantity", "log_price", "abroad"),
    Case("Retail", "linear", "Quantity", "UnitPrice"),
]


def _population(case: Case) -> pd.DataFrame:
    """The complete rows, with their unit in the column `unit`."""
    file, unit, missing = SOURCES[case.source]
    path = need(DATA / file)
    if path.suffix == ".parquet":
        rows = pd.read_parquet(path)
    else:
        rows = pd.read_csv(path, na_values=missing, low_memory=False).copy()
    rows.columns = rows.columns.str.replace(r"\W", "_", regex=True)
    if case.source == "Adult":
        rows["age_squared"] = rows.age**2
    if case.source == "Flights":
        rows = rows.dropna(subset="arr_delay").assign(late=lambda each: each.arr_delay > 15)
    if case.target == "log_quantity":
        rows = rows[(rows.Quantity > 0) & (rows.UnitPrice > 0)].assign(
            log_quantity=lambda each: np.log(each.Quantity.astype(float)),
            log_price=lambda each: np.log(each.UnitPrice),
            abroad=lambda each: each.Country != "United Kingdom",
        )
    rows = rows.assign(unit=rows[unit] if unit else np.arange(len(rows)))
    rows = rows[["unit", case.target, *case.features, *filter(None, [case.weight])]].dropna()
    for name in [*case.categories.split(), *[case.target] * (case.model == "logistic")]:
        rows[name] = rows[name].convert_dtypes().astype(str)
    return rows.assign(unit=pd.factorize(rows.unit)[0]).sort_values("unit", ignore_index=True)


def _resampled(rows: pd.DataFrame, units: int | None, generator: np.random.Generator) -> pd.DataFrame:
    sizes = np.bincount(rows.unit)
    drawn = generator.integers(sizes.size, size=units or sizes.size)
    lengths, starts = sizes[drawn], (np.cumsum(sizes) - sizes)[drawn]
    places = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return rows.iloc[places].assign(unit=np.repeat(np.arange(drawn.size), lengths)).reset_index(drop=True)


class Ordinary:
    """Least squares or maximum likelihood, with the sandwich clustered by unit. First levels are the references."""

    def __init__(self, case: Case, rows: pd.DataFrame) -> None:
        numbers = rows[case.numbers.split()].astype(float)
        self.scales = numbers.std()
        parts = [pd.Series(1.0, rows.index, name="(intercept)"), numbers / self.scales]
        parts += [pd.get_dummies(rows[name], name, "=", drop_first=True) for name in case.categories.split()]
        design = pd.concat(parts, axis=1)
        self.names, x = list(design), design.to_numpy(float)
        weights = rows[case.weight].to_numpy(float) if case.weight else np.ones(len(x))
        self.classes = sorted(set(rows[case.target]))[1:] if case.model == "logistic" else [""]
        y = rows[[case.target]].to_numpy()
        y = (y == np.array(self.classes, object) if case.model == "logistic" else y).astype(float)
        self.weights, count = np.zeros(y.shape[1] * x.shape[1]), range(y.shape[1])
        for _ in range(25):
            fitted = x @ self.weights.reshape(y.shape[1], -1).T
            if case.model == "logistic":
                fitted = softmax(np.insert(fitted, 0, 0, axis=1), axis=1)[:, 1:]
                factors = [[fitted[:, a] * ((a == b) - fitted[:, b]) for b in count] for a in count]
            else:
                factors = [[1.0]]
            hessian = np.block([[x.T * (weights * each) @ x for each in line] for line in factors])
            residuals = (y - fitted) * weights[:, None]
            gradient = (residuals.T @ x).ravel()
            step = np.linalg.solve(hessian, gradient)
            self.weights += step
            if case.model == "logistic" and step @ gradient < 1e-4 * weights.mean():
                break
            if case.model == "linear" and np.allclose(step, 0, atol=1e-6 * y.std()):
                break
        scores = np.hstack([x * each[:, None] for each in residuals.T])
        influence = np.add.reduceat(scores, np.flatnonzero(np.diff(rows.unit, prepend=-1))) @ np.linalg.inv(
            hessian
        )
        self.covariance = influence.T @ influence

    def contrast(self, row: dict, references: dict[str, str]) -> tuple[float, float]:
        """The weight that a row of the private table estimates, and its standard error."""
        vector = pd.Series(0.0, self.names)
        if row["reference"]:
            levels = {f"{row['column']}={row['value']}": 1, f"{row['column']}={row['reference']}": -1}
        elif row["column"] == "(intercept)":
            levels = {"(intercept)": 1} | {f"{name}={level}": 1 for name, level in references.items()}
        else:
            levels = {row["column"]: 1 / self.scales[row["column"]]}
        vector.update(pd.Series(levels, dtype=float))
        whole = np.kron([each == row.get("class", "") for each in self.classes], vector)
        return whole @ self.weights, np.sqrt(whole @ self.covariance @ whole)


def _project(case: Case, rows: pd.DataFrame, folder: Path) -> None:
    unit = SOURCES[case.source][1] and "unit"
    dither.init(
        {"t": rows},
        unit=unit,
        row_unit=not unit,
        epsilon=EPSILON,
        delta=DELTA,
        project=folder,
        notify=lambda *_: None,
    )
    document = tomlkit.parse((folder / "dither.toml").read_text())
    for name in [case.target, *case.features]:
        column, values = document["tables"]["t"]["columns"][name], rows[name]
        if not pd.api.types.is_numeric_dtype(values):
            column.update({"type": "text"} | ({"values": sorted(set(values))} if case.declared else {}))
        elif case.declared:
            column["bounds"] = [int(np.floor(values.min())), int(np.ceil(values.max()))]
    (folder / "dither.toml").write_text(tomlkit.dumps(document))


def trials(case: Case, count: int) -> pd.DataFrame:
    """A row for each weight of each trial. Pooled values have no weight in the ordinary fit, and are not judged."""
    population, found = _population(case), defaultdict(list)
    truth, generator = Ordinary(case, population), np.random.default_rng(0)
    with scratch() as folder:
        _project(case, population, folder)
        for trial in range(count):
            sample = _resampled(population, case.units, generator)
            plan = dither.open(folder, tables={"t": sample}).fit(
                "t",
                case.target,
                model=case.model,
                columns=case.features,
                weight=case.weight,
                intervals=True,
                epsilon=EPSILON,
            )
            answer = outcome(plan, trial).answers["coefficients"].with_intervals
            rows = [dict(zip(answer.names, row, strict=True)) for row in answer.rows()]
            references = {row["column"]: row["reference"] for row in rows if row["reference"]}
            peer = Ordinary(case, sample)
            for row in rows:
                if "(other)" in (row["value"], row["reference"]):
                    continue
                (true, _), (plain, error) = (each.contrast(row, references) for each in (truth, peer))
                found["term"].append(f"{row['column']}: {row['value']}, {row.get('class')}")
                found["z"].append((row["weight"] - true) / (row["std_error"] or np.nan))
                found["width"].append((row["std_error"] or np.nan) / error)
                found["peer_holds"].append(abs(plain - true) <= 1.96 * error)
    return pd.DataFrame(found)


def _summary(case: Case, count: int) -> list[str]:
    count = round(count * FEWER) if SOURCES[case.source][1] else count
    found = trials(case, count)
    given = found.dropna().assign(holds=lambda each: each.z.abs() <= 1.96)
    each = given.groupby("term").filter(lambda rows: len(rows) >= LEAST_GIVEN * count).groupby("term")
    judged = found[found.groupby("term").z.transform("size") >= LEAST_GIVEN * count]
    peer = f"{found.peer_holds.mean():.0%} ({judged.groupby('term').peer_holds.mean().min():.0%})"
    start = [str(case), str(count), f"{len(found) / count:.0f}", f"{len(given) / len(found):.0%}"]
    if not each.ngroups:
        return [*start, f"{given.holds.sum()} of {len(given)}" if len(given) else "", peer, ""]
    holds = f"{given.holds.mean():.0%} ({each.holds.mean().min():.0%})"
    return [*start, holds, peer, f"{given.width.mean():.1f} ({each.width.mean().max():.1f})"]


def main(count: int = TRIALS, names: Sequence[str] = ()) -> None:
    header = ["Model", "Trials", "Weights", "Given", "Hold (worst)", "Non-private (worst)", "Width (worst)"]
    cases = [case for case in CASES if all(name in str(case) for name in names)]
    table(header, on_every_core(partial(_summary, count=count), cases))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), names=sys.argv[2:])
