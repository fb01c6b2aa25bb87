"""A stream's intervals hold the totals of all rows, whatever its limits drop."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import declare

from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counters
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.stream.design import Design
from dither._internal.kinds.stream.dropped import SHARES, Dropped
from dither._internal.kinds.stream.measures import Measure
from dither._internal.kinds.stream.trusted.history import History
from dither._internal.spec import Loss
from kinds.stream.test_streams import make, opened, visits

RUNS, UNITS, PAGES = 30, 4000, ["a", "b", "c"]


def last_steps(folder, sizes, monkeypatch):
    """The truth by page, many answers to the second of two batches, and the design."""
    rng, units = np.random.default_rng(0), np.repeat(np.arange(sizes.size), sizes)
    rows = visits(units, np.array(PAGES)[units % 3], rng.uniform(-2, 10, units.size))
    project = make(folder, epsilon=1)
    declare(project, "t", "page", values=PAGES)
    stream = opened(project, by="page", sums="x", steps=2, max_keys=1, max_rows=8)
    runs = [Counters(Meter(Loss("rho", Fraction(1)), SeededSource(seed))) for seed in range(RUNS)]
    answers, honest = [], Design.measure

    def measure(design, history, counters, step, before):
        totals = history.totals(design._first_keys())
        history.totals = lambda _: totals
        answers[:] = [honest(design, history, each, step, None) for each in runs]
        return answers[0]

    monkeypatch.setattr(Design, "measure", measure)
    for batch in range(2):
        stream.add(rows[batch::2], batch=str(batch))
    found = pd.concat(pd.DataFrame(table.rows(), columns=table.names) for table in answers).dropna(
        subset="page"
    )
    truth = rows.groupby("page").x.agg(count="size", sum_x="sum").loc[found.page]
    return truth, found.drop(columns="page").astype(float), stream._opened()[1]


@pytest.mark.slow
@pytest.mark.parametrize("tail", ["none", "light", "heavy"])
def test_intervals_hold_the_truth(tmp_path, monkeypatch, tail):
    rng = np.random.default_rng(1)
    sizes = {
        "none": rng.integers(1, 9, UNITS),
        "light": rng.geometric(1 / 6, UNITS),
        "heavy": np.minimum(4 * (1 + rng.pareto(0.7, UNITS)), 300).astype(int),
    }[tail]
    truth, found, design = last_steps(tmp_path, sizes, monkeypatch)
    for name, margins in design.margins().items():
        true, low, high = truth[name].to_numpy(), found[f"{name}_low"], found[f"{name}_high"]
        assert (~(true < low) & ~(true > high)).mean() >= 0.9
        assert ((abs(found[name] - true) <= margins[-1]).mean() >= 0.9) == (tail == "none")  # by noise alone
        assert (high.isna().mean() > 0.9) if tail == "heavy" else high.notna().all()
        assert low.isna().equals(high.isna()) if name == "sum_x" else low.notna().all()
        if tail == "none":
            assert (high - low).median() <= 1.25 * 2 * margins[-1] * math.sqrt(1 - sum(SHARES))
        if (tail, name) == ("light", "count"):
            assert (high / true).median() < 1.8


@pytest.mark.slow
def test_bands_add_up_what_each_unit_lost_over_all_batches(tmp_path, monkeypatch):
    stream, seen, honest = opened(make(tmp_path), by="page", max_keys=1, max_rows=4), [], History.dropped

    def dropped(history):
        seen[:] = [band._amounts[np.argsort(band._steps)].tolist() for band in honest(history)]
        return honest(history)

    monkeypatch.setattr(History, "dropped", dropped)
    stream.add(visits([1] * 6 + [2] * 4 + [3] * 100), batch="1")
    stream.add(None, batch="2")
    stream.add(pd.concat([visits([1] * 5 + [3] * 9), visits([2] * 3, "new")]), batch="3")
    assert stream._opened()[1].bands == (1, 4, 16, 64)
    assert seen == [[2, 1], [1 + 3, 2 + 2], [12, 3], [48, 0]]


def test_what_the_bands_say():
    def read(*bands):
        return Dropped.of(np.array(bands, float), np.ones(4)).at_most

    assert read(2, 50, 50, 50) == 0
    assert 150 < read(100, 50, 0, 999) < 155
    assert 1500 + 90 < read(800, 400, 200, 100) < 1500 + 110
    assert read(100, 100, 100, 100) == math.inf


@pytest.mark.parametrize(
    ("low", "high", "ends"), [(0, 5, ["x_high"]), (-5, 0, ["x_low"]), (-5, 5, ["x_low", "x_high"])]
)
def test_only_the_ends_that_dropped_rows_can_move_are_open(low, high, ends):
    measure, totals = replace(Measure("x"), low=low, high=high), np.array([100.0])
    table = measure.columns(totals, 1, Dropped(at_most=math.inf), totals, 1)
    assert [name for name in table.names if table[name].mask.any()] == measure.movable_ends == ends


@pytest.mark.slow
def test_a_single_total_has_the_dropped_rows_added_back(tmp_path):
    stream = opened(make(tmp_path), sums="x", max_rows=4)
    stream.add(visits([1] * 6 + [2] * 3, x=2.0), batch="1")
    (row,) = stream.add(visits([1] * 5 + [2] * 3, x=2.0), batch="2").to_dicts(intervals=True)
    assert row["count_low"] == row["count"] == 17 >= row["count_high"] - 1
    assert row["sum_x_low"] < row["sum_x"] == pytest.approx(34, abs=1)
