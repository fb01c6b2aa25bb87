"""A stream's error over 365 steps beside Gaussian cumulative releases, and its time for a million events a batch."""

from fractions import Fraction

import duckdb
import numpy as np
from common import DITHER, scratch, table, timed

import dither
from dither.accounting import Gaussian, rho_for_epsilon
from dither.mechanisms.continual import Increments, ResumedMeter
from dither.noise import Source, discrete_gaussian
from dither.project.streams import Stream

STEPS, KEYS = 365, 1000
EPSILON, DELTA = Fraction(1), Fraction(1, 10**9)
LIMITS = [(1, 1, 1), (3, 20, 20), (3, 20, 1), (1, 365, 1)]  # keys, rows and rows in a batch


def stream_error(project: dither.Project, by: str, limits: tuple[int, int, int]) -> float:
    """The stream's own counter, run on made-up daily counts with none of them past the limits."""
    keys, rows, at_once = limits
    plan = Stream(project, "error").plan(
        "events",
        steps=STEPS,
        by=by,
        max_keys=keys,
        max_rows=rows,
        max_batch_rows=at_once,
        epsilon=1,
        delta=DELTA,
    )
    (counter,), meter = plan._plan.design.counters, ResumedMeter(Source())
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


def error() -> None:
    with scratch() as folder:
        (folder / "events.csv").write_text("user,declared,found\n1,1,a\n")
        project = dither.init(
            folder / "events.csv", unit="user", epsilon=1, project=folder, notify=lambda *_: None
        )
        settings, old = folder / "dither.toml", 'declared = { type = "integer"'
        settings.write_text(settings.read_text().replace(old, f"{old}, values = {list(range(KEYS))}"))

        def row(limits: tuple[int, int, int]) -> list[object]:
            theirs, ours = (
                cumulative_error(limits),
                [stream_error(project, by, limits) for by in ("declared", "found")],
            )
            return [*limits, f"{theirs:,.0f}", *(f"{one:,.1f} ({theirs / one:.1f}x)" for one in ours)]

        header = ["Keys", "Rows", "In a batch", "Cumulative", "Stream, declared keys", "Stream, keys found"]
        table(header, map(row, LIMITS))


def speed() -> None:
    """Each batch has its own million events, from 2 million users, on pages whose popularity falls as 1 / rank."""
    with scratch() as folder:
        days = [folder / f"day{day}.csv" for day in range(1, 6)]
        for seed, day in enumerate(days):
            duckdb.execute(
                f"""
                COPY (
                    SELECT 'u' || hash(i, {seed}, 'user') % 2000000 AS user,
                        'page ' || floor(1e6 ** (hash(i, {seed}, 'page') / 2 ** 64))::BIGINT AS page,
                        hash(i, {seed}, 'time') % 600 AS seconds
                    FROM range(1000000) t(i)
                ) TO '{day}'
                """
            )
        project = dither.init(
            {"views": days[0]}, unit="user", epsilon=2, project=folder, notify=lambda *_: None
        )
        settings, old = folder / "dither.toml", 'seconds = { type = "integer"'
        settings.write_text(settings.read_text().replace(old, f"{old}, bounds = [0, 600]"))
        stream = Stream(project, "views")
        stream.plan(
            "views", steps=STEPS, by="page", sums="seconds", max_keys=4, max_rows=5, epsilon=2
        ).release()

        def row(day: object) -> list[object]:
            usage = timed(
                *DITHER, "stream", "add", "views", day, "-o", folder / "totals.csv", "--project", folder
            )
            status = stream.status()
            return [
                status["taken"],
                f"{status['keys']:,}",
                f"{usage.wall:.1f}",
                f"{usage.cpu:.1f}",
                f"{usage.peak_gb:.2f}",
            ]

        table(["Step", "Keys shown", "Wall s", "CPU s", "Peak GB"], map(row, days))


def main() -> None:
    error()
    speed()


if __name__ == "__main__":
    main()
