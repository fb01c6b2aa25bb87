"""A stream's error over 365 steps beside Gaussian cumulative releases, and its time for a million events a batch."""

from fractions import Fraction
from pathlib import Path

import duckdb
import numpy as np
import tomlkit
from common import DITHER, scratch, table, timed

import dither
from dither._internal.core.accounting import Gaussian, rho_for_epsilon
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counters, Increments
from dither._internal.core.noise import Source
from dither._internal.core.noise.samplers import discrete_gaussian
from dither._internal.spec import Loss

STEPS, KEYS = 365, 400
EPSILON, DELTA = Fraction(1), Fraction(1, 10**9)
LIMITS = [(1, 1, 1), (3, 20, 20), (3, 20, 1), (1, 365, 1)]  # keys, rows and rows in a batch


def stream_error(project: dither.Project, by: str, limits: tuple[int, int, int]) -> float:
    """The stream's own counter, run on made-up daily counts with none of them past the limits."""
    keys, rows, at_once = limits
    plan = project.stream("error").plan(
        "events",
        steps=STEPS,
        by=by,
        max_keys=keys,
        max_rows=rows,
        max_batch_rows=at_once,
        epsilon=1,
        delta=DELTA,
    )
    (counter,), meter = (
        plan._plan.design.counters,
        Counters(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), Source())),
    )
    counts, errors = np.random.default_rng(0).poisson(30, (STEPS, KEYS)), []
    for step in range(1, STEPS + 1):
        steps, places = np.indices((step, KEYS)).reshape(2, -1)
        increments = Increments(np.arange(KEYS), places, steps, counts[:step].ravel(), list, counter.limits)
        errors.append(meter.running_sums(counter, step, increments) - counts[:step].sum(axis=0))
    return float(np.sqrt(np.mean(np.square(errors))))


def cumulative_error(limits: tuple[int, int, int]) -> float:
    """Fresh noise on every step's totals, for the most that one unit can move them all. The keys are given free."""
    keys, rows, at_once = limits
    squared = keys * sum(min(rows, step * at_once) ** 2 for step in range(1, STEPS + 1))
    noise = Gaussian.calibrate(1, rho_for_epsilon(EPSILON, DELTA) / squared)
    return float(np.sqrt(np.mean(discrete_gaussian(Source(), noise.variance, STEPS * KEYS) ** 2.0)))


def events_project(folder: Path) -> dither.Project:
    """Only the declaration matters, as a stream's rows come in batches."""
    (folder / "events.csv").write_text("user,declared,page,seconds\nu1,1,a,1\n")
    project = dither.init(
        folder / "events.csv", unit="user", epsilon=2, delta="2e-9", project=folder, notify=lambda *_: None
    )
    settings = tomlkit.parse((folder / "dither.toml").read_text())
    columns = settings["tables"]["events"]["columns"]
    columns["declared"]["values"], columns["seconds"]["bounds"] = list(range(KEYS)), [0, 600]
    (folder / "dither.toml").write_text(tomlkit.dumps(settings))
    return project


def error_row(project: dither.Project, limits: tuple[int, int, int]) -> list[object]:
    theirs, ours = (
        cumulative_error(limits),
        [stream_error(project, by, limits) for by in ("declared", "page")],
    )
    return [*limits, f"{theirs:,.0f}", *(f"{one:,.1f} ({theirs / one:.1f}x)" for one in ours)]


def time_row(project: dither.Project, day: int) -> list[object]:
    """A million events in a .csv file, from 2 million users with text ids. Pages are as popular as 1 / rank."""
    batch, output = project.folder / f"day{day}.csv", project.folder / "totals.csv"
    duckdb.execute(
        f"""
        COPY (
            SELECT 'u' || hash(i, {day}, 'user') % 2000000 AS user, 1 AS declared,
                'page ' || floor(1e6 ** (hash(i, {day}, 'page') / 2 ** 64))::BIGINT AS page,
                hash(i, {day}, 'time') % 600 AS seconds
            FROM range(1000000) t(i)
        ) TO '{batch}'
        """
    )
    usage = timed(*DITHER, "stream", "add", "views", batch, "-o", output, "--project", project.folder)
    shown = project.stream("views").status()["keys"]
    return [day, f"{shown:,}", f"{usage.wall:.1f}", f"{usage.cpu:.1f}", f"{usage.peak_gb:.2f}"]


def main() -> None:
    with scratch() as folder:
        project = events_project(folder)
        header = ["Keys", "Rows", "In a batch", "Cumulative", "Stream, keys declared", "Stream, keys found"]
        table(header, (error_row(project, limits) for limits in LIMITS))
        stream = project.stream("views")
        stream.plan(
            "events", steps=STEPS, by="page", sums="seconds", max_keys=4, max_rows=5, epsilon=2
        ).release()
        table(
            ["Step", "Keys shown", "Wall s", "CPU s", "Peak GB"],
            [row for day in range(1, 11) if (row := time_row(project, day)) and day in (1, 2, 5, 10)],
        )


if __name__ == "__main__":
    main()
