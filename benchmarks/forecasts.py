"""How well the service's forecasts foretell real releases, with a profile and with a synthetic copy.

Each query is forecast through `dither serve`, and then run on the real rows with seeded noise. A margin is the median
half-width of an answer's intervals. Name data sets to run only those.
"""

import math
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import DATA, DITHER, need, scratch, table

import dither
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource

COSTS = ("0.02", "0.1", "0.5")
SEEDS = 3
CASES: dict[
    str, tuple[str, str | None, list[str], list[str]]
] = {  # the file, unit, copied columns and queries
    "adult": (
        "adult_train.csv.gz",
        None,
        [],
        [
            "SELECT education, COUNT(*) AS x FROM t GROUP BY 1",
            "SELECT occupation, race, COUNT(*) AS x FROM t GROUP BY ALL",
            "SELECT workclass, AVG(age) AS x FROM t GROUP BY 1",
            "SELECT MEDIAN(age) AS x FROM t WHERE sex = 'Female'",
        ],
    ),
    "retail": (
        "online_retail.parquet",
        "CustomerID",
        ["CustomerID", "Country", "Quantity", "UnitPrice", "InvoiceDate"],
        [
            "SELECT Country, COUNT(DISTINCT CustomerID) AS x FROM t GROUP BY 1",
            "SELECT COUNT(*) AS x FROM t",
            "SELECT date_trunc('month', InvoiceDate), COUNT(*) AS x FROM t GROUP BY 1",
            "SELECT AVG(UnitPrice) AS x FROM t",
        ],
    ),
    "flights": (
        "flights/flights.parquet",
        "tailnum",
        ["tailnum", "carrier", "origin", "dest", "distance"],
        [
            "SELECT carrier, COUNT(*) AS x FROM t GROUP BY 1",
            "SELECT dest, COUNT(*) AS x FROM t GROUP BY 1",
            "SELECT origin, AVG(distance) AS x FROM t GROUP BY 1",
            "SELECT SUM(distance) AS x FROM t",
        ],
    ),
    "diabetes": (
        "tables/diabetes_visits.csv.gz",
        "patient_nbr",
        ["patient_nbr", "race", "age", "medical_specialty", "time_in_hospital"],
        [
            "SELECT medical_specialty, COUNT(*) AS x FROM t GROUP BY 1",
            "SELECT race, age, COUNT(*) AS x FROM t GROUP BY ALL",
            "SELECT age, AVG(time_in_hospital) AS x FROM t GROUP BY 1",
            "SELECT race, SUM(time_in_hospital) AS x FROM t GROUP BY 1",
        ],
    ),
}


@dataclass(frozen=True)
class Compared:
    case: str
    basis: str
    margins: tuple[float | None, float]  # as forecast, and real
    groups: tuple[int | None, float] | None
    warned: bool
    seconds: float


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    command = [*DITHER, "serve", "--port", "0", "--workers", "1"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as service:
        assert service.stderr
        try:
            yield next(found[1] for line in service.stderr if (found := re.search(r"Serving at (\S+)", line)))
        finally:
            service.terminate()


def real(project: Any, sql: str) -> Iterator[tuple[float, float]]:
    """At each cost, the margin and the number of groups, as medians over the seeds."""
    plans = [project.query(sql, epsilon=cost)._plan for cost in COSTS]
    with project._gate().warehouse.check(plans[0].reads) as checked, np.errstate(all="ignore"):
        for plan in plans:
            meters = (Meter(plan.cost, SeededSource(seed)) for seed in range(SEEDS))
            found = [plan.run(checked.data, meter, lambda *_: None) for meter in meters]
            margins = [math.inf if (margin := each.accuracy[0].margin) is None else margin for each in found]
            groups = [len(each.answers["result"].with_intervals) for each in found]
            yield float(np.median(margins)), float(np.median(groups))


def compare(project: Any, remote: Any, name: str, basis: str) -> Iterator[Compared]:
    for sql in CASES[name][3]:
        start = time.perf_counter()
        points = {point.cost: point for point in remote.accuracy(sql).points}
        seconds = time.perf_counter() - start
        for cost, (margin, groups) in zip(COSTS, real(project, sql), strict=True):
            point = points[cost]
            yield Compared(
                f"{name} at {cost}: {sql}",
                basis,
                (point.columns[0].margin, margin),
                (point.groups[0].expected, groups) if point.groups else None,
                any("no rows" in warning for warning in point.warnings),
                seconds,
            )


def measure(name: str) -> Iterator[Compared]:
    file, unit, columns, _ = CASES[name]
    with scratch() as folder:
        (link := folder / f"t{''.join(Path(file).suffixes)}").symlink_to(need(DATA / file))
        project = dither.init(link, unit=unit, row_unit=not unit, epsilon=10, delta="1e-5", project=folder)
        copy = project.synth("t", columns=columns, epsilon=1).release(yes=True).label.release
        plain, given = (
            project.add_token("plain", epsilon=1),
            project.add_token("given", epsilon=1, releases=[copy]),
        )
        with serving(folder) as url:
            yield from compare(project, dither.connect(url, given), name, "copy")
            project.profile("t", columns=columns, epsilon=0.5).release(yes=True)
            yield from compare(project, dither.connect(url, plain), name, "profile")


def summary(basis: str, found: list[Compared]) -> list[object]:
    pairs = [each.margins for each in found]
    ratios = np.array([ours / true for ours, true in pairs if ours and 0 < true < math.inf])
    counted = [each.groups for each in found if each.groups and each.groups[0] is not None]
    near = sum(abs((ours or 0) - true) <= max(1, 0.25 * true) for ours, true in counted)
    empty = [each for each in found if each.groups and not each.groups[1]]
    seconds = [each.seconds for each in found]
    return [
        basis,
        f"{ratios.size} of {sum(true < math.inf for _, true in pairs)}",
        f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
        int(((ratios >= 0.5) & (ratios <= 2)).sum()),
        sum(bool(ours) and true == math.inf for ours, true in pairs),
        f"{near} of {len(counted)}",
        f"{sum(each.warned for each in empty)} of {len(empty)}",
        f"{np.median(seconds):.1f} ({max(seconds):.1f})",
    ]


def main(names: Iterable[str] = CASES) -> None:
    found: list[Compared] = []

    def rows() -> Iterator[list[object]]:
        for each in (each for name in names for each in measure(name)):
            found.append(each)
            yield [each.case, each.basis, *each.margins, *(each.groups or ("", ""))]

    table(["Query", "From", "Margin forecast", "Real", "Groups forecast", "Real"], rows())
    header = [
        "From",
        "Margins given",
        "Forecast / real: median (range)",
        "Within a factor of 2",
        "Given, but really open",
        "Groups within 25% or 1",
        "Empty answers warned of",
        "Seconds: median (worst)",
    ]
    table(header, (summary(basis, [e for e in found if e.basis == basis]) for basis in ("profile", "copy")))


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
