"""Comparisons at epsilon 1: false positives, power beside Welch's test, and coverage of true differences."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from common import DATA, need, scratch, table
from scipy import stats

import dither
from dither._internal.core.bounding import Ask, Grouped, numbered
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource

TRIALS = 400
UNITS = 20_000
_ENGINE = duckdb.connect(config={"threads": 1})
LIGHT_TAILS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "Normal": lambda rng, n: rng.normal(100, 15, n),
    "Normal, a million from 0": lambda rng, n: rng.normal(1e6, 1, n),
    "Uniform": lambda rng, n: rng.uniform(0, 10, n),
    "Exponential": lambda rng, n: rng.exponential(20, n),
    "Lognormal, log deviation 0.5": lambda rng, n: rng.lognormal(3, 0.5, n),
    "Lognormal, log deviation 1": lambda rng, n: rng.lognormal(3, 1, n),
}


@dataclass
class Sample:
    """Stands for a project's data, with one figure (and denominator) for each unit and group a or b."""

    unit: np.ndarray
    group: np.ndarray
    value: np.ndarray
    per: np.ndarray | None = None

    def grouped(self, rows: str, keys: Sequence[str], private: int, asks: Sequence[Ask]) -> Grouped:
        groups, _ = numbered(_ENGINE, "SELECT 0 AS owner, unnest(['a', 'b']) AS g", ["g"], private, [])
        cells = {"value0": self.value, "partner0": self.per, "value1": self.per}
        for i in ("", 0, 1):
            cells |= {f"unit{i}": self.unit, f"gid{i}": self.group}
            cells[f"weight{i}" if i != "" else "rows"] = np.ones(self.unit.size)
        return Grouped(_ENGINE, groups, 1, private, asks, lambda *names: [[cells[name] for name in names]])

    def welch(self) -> tuple[float, float]:
        """The p-value and the interval's width without privacy. A ratio is linearised, as in the delta method."""
        sides = []
        for group in (1, 0):
            value = self.value[self.group == group]
            if self.per is not None:
                per = self.per[self.group == group]
                ratio = value.sum() / per.sum()
                value = ratio + (value - ratio * per) / per.mean()
            sides.append(value)
        test = stats.ttest_ind(*sides, equal_var=False)
        return test.pvalue, float(np.ptp(test.confidence_interval()))


@contextmanager
def _plans() -> Iterator[dict[str, Any]]:
    """For a figure, a rate and a ratio. Nothing is declared, so the groups must be found too."""
    frame = pd.DataFrame({"arm": ["a", "b"] * 100, "x": np.arange(200) / 7, "n": np.arange(200)})
    with scratch() as folder:
        project = dither.init({"t": frame}, row_unit=True, epsilon=10, delta="1e-6", project=folder)
        options = {"figure": {"value": "x"}, "rate": {"value": "x > 1"}, "ratio": {"value": "x", "per": "n"}}
        yield {name: project.compare("t", "arm", epsilon=1, **each) for name, each in options.items()}


def _last_row(plan: Any, data: Any, seed: int) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        outcome = plan._plan.run(data, Meter(plan.cost, SeededSource(seed)), lambda *_: None)
    answer = outcome.answers["result"].with_intervals
    return dict(zip(answer.names, answer.rows()[-1], strict=True))


def _trials(plan: Any, draw: Callable[[np.random.Generator], Sample], trials: int = TRIALS) -> pd.DataFrame:
    rows = []
    for seed in range(trials):
        sample = draw(np.random.default_rng(seed))
        rows.append(
            _last_row(plan, sample, seed) | dict(zip(("welch", "width"), sample.welch(), strict=True))
        )
    return pd.DataFrame(rows).drop(columns="group").astype(float)


def _share(found: pd.Series) -> str:
    return f"{found.mean():.1%}"


def _covered(trials: pd.DataFrame, truth: float) -> pd.Series:
    """An open end holds anything, but a trial with no difference counts as a miss."""
    return trials.difference.notna() & ~(trials.difference_low > truth) & ~(trials.difference_high < truth)


def _retail_halves() -> Iterator[list[object]]:
    """The whole path, on the file's own rows. With halves of the invoices, most customers are in both groups."""
    source, reads = need(DATA / "online_retail.parquet"), ["CustomerID", "InvoiceNo", "Quantity", "UnitPrice"]
    with scratch() as folder:
        project = dither.init({"t": source}, unit="CustomerID", epsilon=10, delta="1e-6", project=folder)
        with project._gate().warehouse.check({"t": reads}) as checked:
            for name, column in (("Customers (target 3 to 7%)", "CustomerID"), ("Invoices", "InvoiceNo")):
                plans = (
                    project.compare(
                        "t", f"hash({column} || '-{seed}') % 2", "Quantity * UnitPrice", epsilon=1
                    )
                    for seed in range(TRIALS)
                )
                trials = pd.DataFrame(_last_row(plan, checked.data, seed) for seed, plan in enumerate(plans))
                yield [name, TRIALS, _share(trials.p_value < 0.05)]


def _power(plan: Any) -> Iterator[list[str]]:
    for name, draw in LIGHT_TAILS.items():
        deviation = draw(np.random.default_rng(0), 10**6).std()
        for errors in (2, 2.8):  # of the non-private test, which then has a power of 50% or 80%
            effect = errors * deviation * np.sqrt(4 / UNITS)

            def sample(rng: np.random.Generator, draw: Any = draw, effect: float = effect) -> Sample:
                group = rng.integers(2, size=UNITS)
                return Sample(np.arange(UNITS), group, draw(rng, UNITS) + effect * group)

            trials = _trials(plan, sample)
            ours, theirs = trials.p_value < 0.05, trials.welch < 0.05
            ratio = f"{ours.mean() / theirs.mean():.2f}"
            yield [name, f"{effect / deviation:.3f}", _share(ours), _share(theirs), ratio]


def populations() -> Iterator[tuple[str, str, np.ndarray, np.ndarray | None]]:
    """Real figures, one for each unit: a name, the kind of plan, the values and any denominators."""

    def read(name: str) -> pd.DataFrame:
        path = need(DATA / name)
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, low_memory=False)

    retail = read("online_retail.parquet")
    customers = retail.assign(revenue=retail.Quantity * retail.UnitPrice).groupby("CustomerID")
    buyers = read("cdnow.csv.gz").groupby("customer_id").dollar_value
    households = read("complete_journey/transactions.parquet").groupby("household_id")
    planes = read("flights/flights.parquet").dropna(subset="arr_delay").groupby("tailnum").arr_delay
    incomes = pd.to_numeric(read("acs/national2019.csv.gz").PINCP, errors="coerce").dropna()
    visits = read("tables/diabetes_visits.csv.gz")
    patients = visits.assign(early=visits.readmitted == "<30").groupby("patient_nbr")
    cases = [
        ("Retail: revenue", "figure", customers.revenue.sum(), None),
        ("Retail: revenue per invoice", "ratio", customers.revenue.sum(), customers.InvoiceNo.nunique()),
        ("CDNOW: spending", "figure", buyers.sum(), None),
        ("CDNOW: spending per purchase", "ratio", buyers.sum(), buyers.size()),
        ("Complete Journey: sales", "figure", households.sales_value.sum(), None),
        ("Complete Journey: sales per row", "ratio", households.sales_value.sum(), households.size()),
        ("Flights: a plane's mean delay", "figure", planes.mean(), None),
        ("Flights: delay per flight", "ratio", planes.sum(), planes.size()),
        ("ACS: income", "figure", incomes, None),
        ("Diabetes: days in hospital", "figure", patients.time_in_hospital.sum(), None),
        ("Diabetes: emergency visits", "figure", patients.number_emergency.sum(), None),
        ("Diabetes: any early readmission", "rate", patients.early.any(), None),
    ]
    for name, kind, value, per in cases:
        yield name, kind, value.to_numpy(float), None if per is None else per.to_numpy(float)


def _real_data(plans: dict[str, Any], trials: int = TRIALS) -> Iterator[list[str]]:
    """Random halves; then resampled units, with group b's values a fifth higher (or a fifth of a rate's ones lost)."""
    for name, kind, value, per in populations():
        units = np.arange(value.size)

        def halves(
            rng: np.random.Generator, value: Any = value, per: Any = per, units: Any = units
        ) -> Sample:
            return Sample(units, rng.integers(2, size=units.size), value, per)

        def changed(rng: np.random.Generator, kind: str = kind, halves: Any = halves) -> Sample:
            sample = halves(rng)
            drawn = rng.integers(sample.unit.size, size=sample.unit.size)
            factor = rng.random(drawn.size) > 0.2 if kind == "rate" else 1.2
            values = sample.value[drawn] * np.where(sample.group, factor, 1)
            return Sample(
                sample.unit, sample.group, values, None if sample.per is None else sample.per[drawn]
            )

        same, other = _trials(plans[kind], halves, trials), _trials(plans[kind], changed, trials)
        truth = (-0.2 if kind == "rate" else 0.2) * value.mean() / (1 if per is None else per.mean())
        widths = (other.difference_high - other.difference_low).fillna(np.inf)
        yield [
            name,
            f"{value.size:,}",
            _share(same.p_value < 0.05),
            _share(_covered(other, truth)),
            f"{np.median(widths / other.width):.2f}",
            _share(np.isinf(widths)),
        ]


def main() -> None:
    logging.getLogger("dither").setLevel(logging.ERROR)
    table(["Retail revenue: random halves of", "Trials", "p < 0.05"], _retail_halves())
    with _plans() as plans:
        header = [f"{UNITS:,} units", "Effect, in deviations", "Power", "Welch's power", "Ratio (target 0.8)"]
        table(header, _power(plans["figure"]))
        header = [
            "Data",
            "Units",
            "Halves: p < 0.05",
            "True effect covered",
            "Width / non-private",
            "Open ends",
        ]
        table(header, _real_data(plans))


if __name__ == "__main__":
    main()
