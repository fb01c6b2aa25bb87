"""Sample projects, and the meter that exists only in tests."""

import os
import re
import subprocess
import sys
import tempfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import tomlkit
from hardship import FORKS, redirected

import dither
from dither._internal.audit.replay import Recording
from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.attribution.browser.request import BrowserOptions
from dither._internal.project.planners import planner


def is_private(path):
    """Whether other users are kept out of a file or folder."""
    if sys.platform != "win32":
        return not path.stat().st_mode & 0o077
    from dither._internal import windows

    everyone_or_all_users = ("WD", "AU", "BU")
    entries = windows.access_list(path)
    return bool(entries) and not any(f";{group})" in entries for group in everyone_or_all_users)


def cli(*arguments, cwd):
    """Run a command in a process of its own, forked from one that has imported Dither, which is much quicker."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        process = FORKS.Process(
            target=redirected, args=(cwd, list(map(str, arguments)), dict(os.environ), streams)
        )
        process.start()
        process.join()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text("utf-8") for path in streams)
        )


def project_of(folder, frame, declared=None, *, epsilon=1000, delta="1e-4", unit=None, **options):
    """A project with one table `t`, whose rows are units unless a unit column is named."""
    folder.mkdir(exist_ok=True)
    pd.DataFrame(frame).to_parquet(folder / "t.parquet")
    epsilon = None if "rho" in options else epsilon
    project = dither.init(
        folder / "t.parquet",
        unit=unit,
        row_unit=not unit,
        epsilon=epsilon,
        delta=delta,
        project=folder,
        **options,
    )
    for column, settings in (declared or {}).items():
        declare(project, "t", column, **settings)
    return project


def edit(project, change):
    path = project.folder / "dither.toml"
    document = tomlkit.parse(path.read_text(encoding="utf-8"))
    change(document)
    path.write_text(tomlkit.dumps(document), encoding="utf-8")


def declare(project, table, column, **settings):
    edit(project, lambda document: document["tables"][table]["columns"][column].update(settings))


def spent(project):
    return Fraction(project.ledger()["spent"]["exact"][0])


def make_shop(customers=150, seed=0):
    """Orders and customers by unit, items through a foreign key, and public products."""
    rng = np.random.default_rng(seed)
    owner = np.repeat(np.arange(customers), rng.geometric(0.3, customers))
    n = owner.size

    def gappy(values, dtype):
        return pd.Series(values).astype(dtype).mask(rng.random(len(values)) < 0.1)

    orders = pd.DataFrame(
        {
            "id": np.arange(n) + 1000,
            "customer": owner,
            "country": gappy(rng.choice(["DE", "FR", "it's", "=1+1"], n), "string"),
            "amount": gappy(rng.lognormal(3, 1, n).round(2), "Float64"),
            "items": gappy(rng.integers(-1, 6, n), "Int64"),
            "day": (np.datetime64("2024-11-01") + rng.integers(0, 120, n)).astype(object),
            "placed": np.datetime64("2025-01-01T00:00:00") + rng.integers(0, 3 * 86400, n),
            "paid": gappy(rng.random(n) < 0.7, "boolean"),
            "note": gappy(rng.choice(["red big box", "red", "12", "2025-01-05", " small red "], n), "string"),
        }
    )
    people = pd.DataFrame(
        {
            "customer": np.arange(20, customers + 20),
            "segment": rng.choice(["home", "trade"], customers),
            "age": rng.integers(18, 90, customers),
        }
    )
    lines = rng.integers(0, n, 2 * n)
    items = pd.DataFrame(
        {
            "order_id": lines + 1000,
            "product": rng.integers(1, 7, 2 * n),
            "quantity": rng.integers(1, 5, 2 * n),
        }
    )
    products = pd.DataFrame(
        {
            "product": [1, 2, 3, 4, 5],
            "kind": ["toy", "toy", "food", "food", "tool"],
            "price": [1.5, 2, 3, 9.25, 4],
        }
    )
    return {"orders": orders, "customers": people, "items": items, "products": products}


class Shop:
    def __init__(self, folder, tables, **budget):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.write(tables)
        files = {name: folder / f"{name}.parquet" for name in tables}
        self.project = dither.init(
            [files["orders"], files["customers"]],
            unit="customer",
            public=files["products"],
            project=folder,
            **(budget or {"epsilon": 1000, "delta": "1e-3"}),
        )
        self.project.add(files["items"], via="order_id=orders.id")

    def write(self, tables):
        for name, frame in tables.items():
            frame.to_parquet(self.folder / f"{name}.parquet")

    def truth(self, sql):
        return truth(self.folder, sql)


def named_queries(file):
    """By name, from a file in the fixtures or elsewhere."""
    text = (Path(__file__).parent / "fixtures" / file).read_text()
    return dict(re.findall(r"-- name: (\w+)\n(.*?);$", text, re.DOTALL | re.MULTILINE))


def truth(folder, sql):
    """DuckDB's own answer, on the folder's Parquet files."""
    with duckdb.connect() as connection:
        for path in folder.glob("*.parquet"):
            connection.execute(f"CREATE VIEW {path.stem} AS FROM '{path}'")
        return connection.execute(sql).fetchall()


def exact(project, sql, **cost):
    """The answer with noise, thresholds and clipping switched off."""
    plan = project.query(sql, **(cost or {"epsilon": 1}))
    return run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()


def assert_same(ours, theirs, ordered=False, rel=2e-4):
    def key(row):
        exact_first = sorted(row, key=lambda value: isinstance(value, float))
        return [f"{value:020.2f}" if isinstance(value, float) else str(value) for value in exact_first]

    def plain(rows):
        return [
            [float(v) if type(v) in (int, Decimal) and is_real[i] else v for i, v in enumerate(row)]
            for row in rows
        ]

    is_real = [
        any(isinstance(v, float | Decimal) for v in column) for column in zip(*ours, *theirs, strict=True)
    ]
    ours, theirs = plain(ours), plain(theirs)
    if not ordered:
        ours, theirs = sorted(ours, key=key), sorted(theirs, key=key)
    assert len(ours) == len(theirs)
    for mine, true in zip(ours, theirs, strict=True):
        # Each unit's contribution is cut to a millionth of the limit.
        assert mine == [pytest.approx(v, rel=rel, abs=1e-3) if isinstance(v, float) else v for v in true]


def run(plan, meter):
    """Run a plan on its project's files with this meter, outside the ledger."""
    with plan._gate.warehouse.check(plan._plan.reads) as checked:
        return plan._plan.run(checked.data, meter, lambda *_: None)


def repeat(plan, times, seed=0):
    """Many seeded runs of a query that share one pass over the data, as lists of dictionaries."""
    with plan._gate.warehouse.check(plan._plan.reads) as checked:
        group, cache = checked.data.grouped, {}
        checked.data.grouped = lambda *asked: (
            cache.get(repr(asked)) or cache.setdefault(repr(asked), group(*asked))
        )
        for i in range(times):
            outcome = plan._plan.run(checked.data, Meter(plan.cost, SeededSource(seed + i)), lambda *_: None)
            table = outcome.answers["result"].with_intervals
            yield [dict(zip(table.names, row, strict=True)) for row in table.rows()]


class ExactMeter(Meter):
    """No noise and no threshold. Told that noise is free, a plan also chooses not to clip."""

    def __init__(self, charge):
        super().__init__(charge, SeededSource(0))

    def calibrate(self, sensitivity, amount):
        scale = Fraction(sensitivity, 10**9)
        return Gaussian(scale**2) if self.norm == 2 else Laplace(max(scale, Fraction(1, 500)))

    @staticmethod
    def threshold(shares, distribution, delta):
        return 0

    @staticmethod
    def _noised(source, values, distribution):
        return values


def assert_neighbours(plan, make_neighbour, seed=0):
    """Run, change the files by one unit, and replay. Returns how much of a sensitivity the unit used."""
    recording = Recording.of(plan._plan, plan._gate.warehouse, seed)
    make_neighbour()
    comparison = recording.replay(plan._gate.warehouse)
    assert not comparison.findings, comparison.findings
    return comparison.moved


on_device = planner(BrowserOptions)
hierarchy = dither.Project.hierarchy
