"""Conversions by campaign from 10 million impressions at epsilon 1, as whole processes, beside the exact join."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
from common import DITHER, Usage, scratch, table, timed

IMPRESSIONS, PEOPLE, CAMPAIGNS, CONVERSIONS = 10_000_000, 1_000_000, 200, 300_000
HEADER = ["Campaigns", "Median error", "Total error", "CPU s", "Wall s", "Peak GB"]
_IDS = {"Whole numbers": "who", "E-mail addresses": "'person' || who || '@example.com'"}
_WEIGHTS = {
    "last-touch": "(seen = max(seen) OVER (PARTITION BY sale))::INT",
    "time-decay": "0.5 ** (epoch(bought - seen) / 86400 / 7)",
}
_EXACT = """
    COPY (
        WITH pairs AS (
            SELECT sale, campaign, {weight} AS weight FROM '{folder}/impressions.parquet'
            JOIN '{folder}/conversions.parquet' USING (person) WHERE seen BETWEEN bought - INTERVAL 7 DAY AND bought
        )
        SELECT campaign, sum(share) AS conversions
        FROM (SELECT campaign, weight / sum(weight) OVER (PARTITION BY sale) AS share FROM pairs) GROUP BY campaign
    ) TO '{folder}/exact.csv'
"""


def _write_logs(folder: Path, person: str) -> None:
    """People's activity is log-normal and campaigns' sizes follow Zipf's law."""
    rng = np.random.default_rng(0)
    activity, sizes = rng.lognormal(0, 1, PEOPLE), 1 / np.arange(1, CAMPAIGNS + 1)

    def events(rows: int, weights: np.ndarray) -> dict[str, np.ndarray]:
        people = rng.permutation(np.repeat(np.arange(PEOPLE), rng.multinomial(rows, weights / weights.sum())))
        return {"who": people, "second": rng.integers(0, 30 * 86400, rows)}

    shown = events(IMPRESSIONS, activity) | {
        "what": rng.choice(CAMPAIGNS, IMPRESSIONS, p=sizes / sizes.sum())
    }
    sold = events(CONVERSIONS, np.sqrt(activity)) | {"sale": np.arange(CONVERSIONS)}
    when = "TIMESTAMP '2026-03-01' + to_seconds(second)"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        for name, rows, columns in (
            ("impressions", shown, f"'campaign ' || what AS campaign, {when} AS seen"),
            ("conversions", sold, f"sale, {when} AS bought"),
        ):
            connection.register(name, rows)
            connection.execute(
                f"COPY (SELECT {person} AS person, {columns} FROM {name}) TO '{folder}/{name}.parquet'"
            )


def _row(name: str, answer: Path, exact: Path, usage: Usage) -> list[object]:
    """A campaign that is not shown counts as 0."""
    found, truth = (
        {row["campaign"]: float(row["conversions"]) for row in csv.DictReader(path.read_text().splitlines())}
        for path in (answer, exact)
    )
    errors, sizes = np.array([(abs(found.get(key, 0) - size), size) for key, size in truth.items()]).T
    figures = f"{np.median(errors / sizes):.2%}", f"{errors.sum() / sizes.sum():.2%}"
    return [name, len(found), *figures, f"{usage.cpu:.1f}", f"{usage.wall:.1f}", f"{usage.peak_gb:.2f}"]


def _rows(folder: Path) -> Iterator[list[object]]:
    logs, here = (folder / "impressions.parquet", folder / "conversions.parquet"), ("--project", folder)
    exact, answer = folder / "exact.csv", folder / "answer.csv"
    timed(*DITHER, "init", *logs, "--unit", "person", "--epsilon", 10, "--delta", "1e-6", *here)
    for model, measures in (("last-touch", "conversions"), ("time-decay", "conversions,reach,frequency")):
        sql = _EXACT.format(weight=_WEIGHTS[model], folder=folder)
        usage = timed(sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", sql)
        yield _row(f"Exact join in DuckDB, {model}: conversions", exact, exact, usage)
        request = ("impressions", "conversions", "--by", "campaign", "--model", model, "--measures", measures)
        usage = timed(*DITHER, "attribute", *request, "--epsilon", 1, "-o", answer, *here)
        yield _row(f"Dither, {model}: {measures.replace(',', ', ')}", answer, exact, usage)


def main() -> None:
    for ids, person in _IDS.items():
        with scratch() as folder:
            _write_logs(folder, person)
            table([f"{ids} as ids", *HEADER], _rows(folder))
