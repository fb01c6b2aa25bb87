"""One query's seeded releases at epsilon 1, beside DuckDB's own answer, as a row of a table."""

import json
import re
import textwrap
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import duckdb
import numpy as np

import dither

HEADER = ("Query", "Rows shown", "Median error", "Worst error", "Intervals hold", "Open", "Seconds")


def quiet(message: str, serious: bool) -> None:
    """Keep warnings out of the table."""


def _key(values: Iterable[Any]) -> tuple[Any, ...]:
    """Equal for numbers that differ only by their type, or by the order in which they were added up."""
    return tuple(float(f"{value:.12g}") if isinstance(value, float | Decimal) else value for value in values)


@dataclass
class _Score:
    """One query's runs. A missing figure is wholly wrong, and an open end is infinitely far."""

    truth: list[tuple[Any, ...]]
    labels: Collection[str]  # texts that are computed from noisy figures, by which rows cannot be matched
    shown: list[int] = field(default_factory=list)
    unmatched: int = 0
    errors: list[float] = field(default_factory=list)
    held: list[bool] = field(default_factory=list)
    open: list[bool] = field(default_factory=list)
    estimates: bool = False

    def add(self, release: dither.Release) -> None:
        answer = release._answer(None)
        estimated = {i: name for i, name in enumerate(answer.asked) if name in answer.estimated}
        others = {
            i: name for i, name in enumerate(answer.asked) if i not in estimated and name not in self.labels
        }
        truth = {_key(row[i] for i in others): row for row in self.truth}
        rows = release.to_dicts(intervals=True)
        self.shown.append(len(rows))
        self.estimates = bool(estimated)
        for row in rows:
            if (true := truth.get(_key(row[name] for name in others.values()))) is None:
                self.unmatched += 1
                continue
            for i, name in estimated.items():
                parts = [true[i], row[name], row[f"{name}_low"], row[f"{name}_high"]]
                is_list = isinstance(true[i], list)
                for figure in zip(true[i], *map(json.loads, parts[1:]), strict=True) if is_list else [parts]:
                    if figure[0] is not None:
                        self._compare(float(figure[0]), *figure[1:])

    def _compare(self, true: float, got: float | None, low: float | None, high: float | None) -> None:
        size = max(abs(true), 1e-9)
        if true:  # an error relative to zero means nothing
            self.errors.append(1 if got is None else abs(float(got) - true) / size)
        self.open.append(low is None or high is None)
        slack = 1e-9 * size
        self.held.append((low is None or low <= true + slack) and (high is None or high >= true - slack))

    def cells(self, true_rows: int) -> list[str]:
        rows = f"{np.mean(self.shown):,.0f} of {true_rows:,}"
        if self.unmatched:
            rows += f" ({self.unmatched / sum(self.shown):.0%} match no true row)"
        if not self.errors:
            return [rows, "" if self.estimates or self.unmatched else "exact", "", "", ""]
        errors = f"{np.median(self.errors):.1%}", f"{max(self.errors):,.0%}"
        return [rows, *errors, f"{np.mean(self.held):.0%}", f"{np.mean(self.open):.0%}"]


def _first_words(message: str) -> str:
    """Of the clause that a message quotes and of the reason, so that a long clause leaves room."""
    parts = (textwrap.shorten(part, 50, placeholder=" ...") for part in message.split(": ", 1))
    return ": ".join(parts).replace("|", r"\|")


def cells(project: dither.Project, plain: duckdb.DuckDBPyConnection, sql: str, runs: int) -> list[str]:
    """The seconds are those of planning and of one release."""
    releases, seconds = [], []
    try:
        for seed in range(runs):
            start = time.perf_counter()
            plan = project.query(sql, epsilon=1, delta="1e-7")
            releases.append(plan.release(seed=seed, yes=True, notify=quiet))
            seconds.append(time.perf_counter() - start)
    except dither.DitherError as error:
        verdict = "Refused" if isinstance(error, dither.InputError) else "Failed"
        return [f"{verdict}: {_first_words(str(error))}", "", "", "", "", ""]
    (statement,) = plan._plan.statements
    labels = [
        column.name for column in statement.columns if column.parts[0].figures and not column.has_interval
    ]
    # Noise can bring a row from beyond the limit to the top, and that row has true figures too.
    score = _Score(plain.execute(re.sub(r"LIMIT \d+;?\s*$", "", sql)).fetchall(), labels)
    for release in releases:
        score.add(release)
    return [*score.cells(len(plain.execute(sql).fetchall())), f"{np.median(seconds):.1f}"]
