"""How often `dither evaluate --risk` raises a false alarm or misses a leak, and how long it takes on a large table.

Each public table is split by unit into two halves. One is the real table, and the other a fresh sample.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import DATA, DITHER, need, scratch, table, timed

import dither

SPLITS = 2
TABLES = {
    "adult_train.csv.gz": None,
    "acs/national2019.csv.gz": None,
    "tables/credit_default.csv.gz": None,
    "tables/bank_marketing.csv.gz": None,
    "tables/seoul_bikes.csv.gz": None,
    "tables/nonvoters.csv.gz": None,
    "tables/diabetes_visits.csv.gz": "patient_nbr",
    "flights/flights.parquet": "tailnum",
    "online_retail.parquet": "CustomerID",
    "oulad/enrolments.csv.gz": "id_student",
    "cdnow.csv.gz": "customer_id",
    "flights/planes.csv.gz": None,
    "complete_journey/demographics.parquet": None,
}


def _trial(rows: pd.DataFrame, unit: str | None, suffix: str, seed: int) -> tuple[str, bool, float]:
    """A fresh sample's verdict, whether 2% of real rows among it are seen, and the real file's highest risk."""
    generator = np.random.default_rng(seed)
    units = pd.factorize(rows[unit])[0] if unit else np.arange(len(rows))
    inside = (generator.random(units.max() + 1) < 0.5)[units]
    real, fresh = rows[inside], rows[~inside]
    leaky = pd.concat([fresh, real.sample(len(real) // 50, random_state=seed)])
    with scratch() as folder:
        files = [folder / f"{name}{suffix}" for name in ("real", "fresh", "leaky")]
        for part, file in zip((real, fresh, leaky), files, strict=True):
            part.to_parquet(file) if suffix == ".parquet" else part.to_csv(file, index=False)
        project = dither.init(files[0], unit=unit, row_unit=not unit, epsilon=1, project=folder)
        honest = project.evaluate("real", files[1], risk=True)
        leaks = [finding["check"] for finding in project.evaluate("real", files[2])["findings"]]
        attacks = project.evaluate("real", files[0], risk=True)["risk"]["attacks"]
    seen = "copied_rows" in leaks or "copied_identifiers" in leaks
    return honest["verdict"], seen, max(attack["risk"] for attack in attacks)


def _alarms() -> Iterator[list[str]]:
    for name, unit in TABLES.items():
        file = need(DATA / name)
        suffix = ".parquet" if file.suffix == ".parquet" else ".csv"
        rows = (
            pd.read_parquet(file)
            if suffix == ".parquet"
            else pd.read_csv(file, dtype=str, keep_default_na=False)
        )
        rows = rows.dropna(subset=[unit]) if unit else rows
        verdicts, seen, risks = zip(
            *(_trial(rows, unit, suffix, seed) for seed in range(SPLITS)), strict=True
        )
        title = f"`{file.name.split('.')[0]}`" + (f" by `{unit}`" if unit else "")
        yield [title, f"{verdicts.count('fit')} of {SPLITS}", f"{sum(seen)} of {SPLITS}", f"{min(risks):.2f}"]


def _wide(seed: int, rows: int = 300_000) -> pd.DataFrame:
    """25 columns each of categories, counts, amounts and dates, which share one hidden cause."""
    generator = np.random.default_rng(seed)
    cause, columns = generator.normal(size=rows), {}
    for i in range(25):
        a, b, c, d = cause + generator.normal(size=(4, rows))
        columns[f"kind{i}"] = np.array([f"kind {k}" for k in range(12)])[(a * 2 + 6).clip(0, 11).astype(int)]
        columns[f"count{i}"] = generator.poisson(np.exp(b / 2 + 1))
        columns[f"amount{i}"] = np.exp(c + 5).round(2)
        columns[f"day{i}"] = np.datetime64("2020-01-01") + (d * 200).astype(int)
    return pd.DataFrame(columns)


def _speed() -> Iterator[list[str]]:
    with scratch() as folder:
        for seed, name in enumerate(("real", "fresh")):
            _wide(seed).to_parquet(folder / f"{name}.parquet")
        dither.init(folder / "real.parquet", row_unit=True, epsilon=1, project=folder)
        command = [
            *DITHER,
            "evaluate",
            "real",
            folder / "fresh.parquet",
            "-o",
            folder / "e.html",
            "--project",
            folder,
        ]
        for title, more in (("`dither evaluate`", []), ("With `--risk`", ["--risk"])):
            usage = timed(*command, *more)
            yield [title, *usage.cells, usage.output.split(".")[0].removeprefix("Verdict: ")]


def main() -> None:
    table(
        ["Table", "Fresh sample is fit", "2% of real rows are seen", "Highest risk of the real file"],
        _alarms(),
    )
    table(["300,000 rows, 100 columns", "CPU s", "Wall s", "Peak GB", "Verdict"], _speed())


if __name__ == "__main__":
    main()
