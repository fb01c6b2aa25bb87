"""Books of tables: measured together, beside the same tables measured apart and beside the best unbiased answer."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from fractions import Fraction
from itertools import chain, combinations
from typing import Any
from unittest.mock import patch

import duckdb
import numpy as np
import pandas as pd
import tomlkit
from book_cases import ACS_KEYS, MARGINALS, Case, cases
from common import DATA, need, on_every_core, scratch, table

import dither
from dither._internal.core.accounting import rho_for_epsilon
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource

RUNS = 10
DELTA = "1e-9"


def scored(case: Case, runs: int) -> pd.DataFrame:
    """A row for each figure of each run, with the truth. A true group that is not shown has no figure."""
    logging.getLogger("dither").setLevel(logging.ERROR)
    with scratch() as folder, duckdb.connect() as plain:
        project = dither.init(
            need(DATA / case.file),
            unit=case.unit,
            row_unit=not case.unit,
            epsilon=10,
            delta="1e-6",
            project=folder,
        )
        (name,) = project.schema
        reader = (
            "read_parquet(?)"
            if case.file.endswith(".parquet")
            else "read_csv(?, nullstr = ['N', '', '?'], sample_size = -1)"
        )
        owned = f"WHERE {case.unit} NOTNULL" if case.unit else ""
        plain.execute(f"CREATE TABLE {name} AS FROM {reader} {owned}", [str(DATA / case.file)])
        settings = tomlkit.parse((folder / "dither.toml").read_text()).unwrap()
        for column in case.declared:
            values = plain.execute(f"SELECT DISTINCT {column} FROM {name} WHERE {column} NOTNULL ORDER BY 1")
            settings["tables"][name]["columns"][column]["values"] = [value for (value,) in values.fetchall()]
        (folder / "dither.toml").write_text(tomlkit.dumps(settings))
        truths = []
        for statement in case.statements:
            for weighted, written_out in case.plain.items():
                statement = statement.replace(weighted, written_out)
            truths.append(plain.execute(statement).fetchall())
        figures = []
        for way in ("together", "apart"):
            no_books = patch(
                "dither._internal.kinds.query.planning.form_books", lambda sections: (sections, [])
            )
            with no_books if way == "apart" else nullcontext():
                plan = project.query(";\n".join(case.statements), weight=case.weight, epsilon=1, delta=DELTA)
            with plan._gate.warehouse.check(plan._plan.reads) as checked, np.errstate(all="ignore"):
                for run in range(runs):
                    meter = Meter(plan.cost, SeededSource(run))
                    answers = plan._plan.run(checked.data, meter, lambda *_: None).answers
                    for (title, answer), truth in zip(answers.items(), truths, strict=True):
                        figures += [(way, run, title, *each) for each in _beside(answer, truth)]
    columns = ["way", "run", "table", "column", "truth", "figure", "low", "high"]
    return pd.DataFrame(figures, columns=columns).astype(dict.fromkeys(columns[4:8], float))


def _beside(answer: Any, truth: Sequence[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """The truth for an empty key or (other) is that of all the values which the table does not name."""
    keys = [name for name in answer.asked if name not in answer.estimated]
    rows = [dict(zip(answer.with_intervals.names, row, strict=True)) for row in answer.with_intervals.rows()]
    shown = {tuple(None if row[key] == "?" else row[key] for key in keys): row for row in rows}
    named = [{key[i] for key in shown} for i in range(len(keys))]
    for place, column in enumerate(answer.estimated, start=len(keys)):
        is_total = column in ("n", "pop", "credit", "miles", "revenue", "total")
        true: dict[tuple[Any, ...], Any] = dict.fromkeys(shown, 0) if is_total else {}
        for row in truth:
            key = tuple(
                value if value in names or not is_total else "(other)" if "(other)" in names else None
                for value, names in zip(row, named, strict=False)
            )
            key = key if key in shown else row[: len(keys)]
            true[key] = true.get(key, 0) + row[place] if is_total else row[place]
        for key, value in true.items():
            figures = [shown.get(key, {}).get(column + end) for end in ("", "_low", "_high")]
            yield column, value, *figures


def _summary(figures: pd.DataFrame) -> pd.Series:
    """A group without a figure is off by all that it has. An end that is open holds the truth."""
    figures = figures[figures.truth.notna()]
    given = figures[figures.figure.notna()]
    held = ~(given.low > given.truth + 1e-9) & ~(given.high < given.truth - 1e-9)
    error = np.sqrt(((figures.figure.fillna(0) - figures.truth) ** 2).mean())
    return pd.Series(
        {"error": error, "coverage": held.mean(), "worst": held.groupby(given.table).mean().min()}
    )


def _spread(figures: pd.DataFrame) -> float:
    """The largest difference in any run between the totals of two tables' counts."""
    totals = figures[figures.column == "n"].groupby(["run", "table"]).figure.sum().unstack()
    return float((totals.max(axis=1) - totals.min(axis=1)).max())


def _best_unbiased(sizes: dict[str, int], tables: Sequence[Sequence[str]]) -> float:
    """The root mean squared error of ResidualPlanner, which no unbiased linear method with Gaussian noise beats."""
    rho = rho_for_epsilon(Fraction(1), Fraction(DELTA))
    root = 0.0
    for part in {part for own in tables for length in range(3) for part in combinations(own, length)}:
        kept = math.prod(1 - 1 / sizes[key] for key in part)
        uses = (own for own in tables if set(part) <= set(own))
        cost = sum(math.prod(sizes[key] if key in part else 1 / sizes[key] for key in own) for own in uses)
        root += kept * math.sqrt(cost)
    cells = sum(math.prod(sizes[key] for key in own) for own in tables)
    return root / math.sqrt(2 * rho * cells)


def marginals() -> None:
    figures = scored(MARGINALS, 2 * RUNS)
    data = pd.read_csv(DATA / MARGINALS.file)
    tables = [own for length in (1, 2) for own in combinations(ACS_KEYS, length)]
    best = _best_unbiased({key: data[key].nunique() for key in ACS_KEYS}, tables)
    rows: list[list[str]] = [["The best unbiased, by its formula", f"{best:.1f}", "", "0", ""]]
    for way, own in figures.groupby("way", sort=False):
        worst = own.groupby("run").apply(_summary).error.max()
        found = _summary(own)
        rows.append(
            [
                f"Measured {way}",
                f"{found.error:.1f}",
                f"{worst:.1f}",
                f"{_spread(own):,.0f}",
                f"{found.coverage:.0%}",
            ]
        )
    table(["28 counts", "Error", "In the worst run", "Spread of totals", "Coverage"], rows)


def _rows(name: str) -> list[list[str]]:
    figures = scored(cases()[name], RUNS)
    found = figures.groupby(["column", "way"], sort=False).apply(_summary)
    spreads = " / ".join(f"{_spread(own):,.0f}" for _, own in figures.groupby("way", sort=False))
    rows = []
    for column in figures.column.unique():
        together, apart = (found.loc[column, way] for way in ("together", "apart"))
        rows.append(
            [
                name,
                f"`{column}`",
                f"{together.error / apart.error:.2f}",
                f"{together.coverage:.0%} / {apart.coverage:.0%}",
                f"{together.worst:.0%} / {apart.worst:.0%}",
                spreads if column == "n" else "",
            ]
        )
    return rows


def scorecard(only: str = "") -> None:
    header = [
        "Book",
        "Figure",
        "Error, as a share of apart",
        "Coverage",
        "In the worst table",
        "Spread of totals",
    ]
    table(header, chain.from_iterable(on_every_core(_rows, [name for name in cases() if only in name])))


def main() -> None:
    marginals()
    scorecard()
