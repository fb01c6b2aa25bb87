"""Intervals are about the figure that plain SQL gives, on skewed data too."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import declare, project_of, repeat

import dither
from dither._internal.kinds.query import answers
from dither._internal.postprocess.totals import Totals

pytestmark = pytest.mark.slow

REVENUE = "SUM(Quantity * UnitPrice)"


def scored(project, frame, sql, runs=20, epsilon=1):
    """A row for each run and group: the truth, the estimate `v` and its ends, with open ones infinite."""
    plan = project.query(sql, epsilon=epsilon, delta="1e-7")
    found = pd.DataFrame([row for rows in repeat(plan, runs) for row in rows])
    (table,) = project.schema
    truth = duckdb.from_df(frame).query(table, sql.partition(" LIMIT")[0]).df().rename(columns={"v": "true"})
    both = found.merge(truth, on="k") if "k" in truth else found.assign(true=truth.true[0])
    both = both.astype(dict.fromkeys(["v", "v_low", "v_high"], float)).fillna(
        {"v_low": -np.inf, "v_high": np.inf}
    )
    return both.assign(
        held=both.true.between(both.v_low, both.v_high),
        error=(both.v / both.true - 1).abs(),
        width=(both.v_high - both.v_low) / 2 / both.true,
    )


def generated(tmp_path, sql, declared=None, runs=20, **columns):
    frame = pd.DataFrame(columns)
    return scored(project_of(tmp_path, frame, declared, unit="u" if "u" in frame else None), frame, sql, runs)


@pytest.fixture
def retail(shared, tmp_path):
    file = shared / "data" / "online_retail.parquet"
    project = dither.init(file, unit="CustomerID", epsilon=1, delta="1e-7", project=tmp_path)
    return project, pd.read_parquet(file).dropna(subset="CustomerID")


def test_revenue_by_month(retail):
    runs = scored(
        *retail, f"SELECT strftime(InvoiceDate, '%Y-%m') k, {REVENUE} v FROM online_retail GROUP BY 1"
    )
    assert runs.error.median() < 0.17 and runs.held.mean() > 0.85 and runs.width.median() < 0.55


def test_revenue_for_each_customer(retail):
    each = f"(SELECT {REVENUE} r FROM online_retail GROUP BY CustomerID)"
    mean, spread = (scored(*retail, f"SELECT {function}(r) v FROM {each}") for function in ("AVG", "STDDEV"))
    assert mean.true[0] == pytest.approx(1898, abs=1) and mean.error.median() < 0.15
    assert mean.held.mean() >= 0.85 and mean.width.median() < 0.6
    assert spread.held.mean() >= 0.8 and np.isinf(spread.v_high).mean() > 0.5 and spread.v_low.median() > 1500


def test_a_top_code_far_above_the_other_values(shared, tmp_path):
    frame = pd.read_csv(shared / "data" / "adult_train.csv.gz")
    runs = scored(project_of(tmp_path, frame), frame, 'SELECT AVG("capital-gain") v FROM t', epsilon="0.2")
    assert runs.held.mean() >= 0.85 and runs.error.median() < 0.15


@pytest.mark.parametrize(
    "values",
    [
        lambda r, n: r.lognormal(3, 2, n),
        lambda r, n: 1 + r.pareto(1.5, n),
        lambda r, n: -r.lognormal(3, 1.5, n),
    ],
)
@pytest.mark.parametrize("function", ["SUM", "AVG"])
def test_long_tails(tmp_path, monkeypatch, values, function):
    generator = np.random.default_rng(1)
    columns = {"g": generator.integers(0, 8, 20_000), "x": values(generator, 20_000)}
    sql = f"SELECT g k, {function}(x) v FROM t GROUP BY 1"
    runs = generated(tmp_path, sql, **columns)
    assert runs.held.mean() > 0.85 and runs.width.abs().median() < 0.7
    assert abs((runs.v / runs.true).median() - 1) < 0.1

    monkeypatch.setattr(Totals, "hidden", lambda self, miss: (0 * self.values, 0 * self.values))
    assert generated(tmp_path / "noise alone", sql, **columns).held.mean() < runs.held.mean()


def test_a_tail_too_heavy_to_bound_has_an_open_end(tmp_path):
    runs = generated(tmp_path, "SELECT SUM(x) v FROM t", x=1 + np.random.default_rng(0).pareto(0.6, 20_000))
    assert (
        np.isinf(runs.v_high).mean() > 0.7 and (runs.v_low <= runs.true).all() and runs.v_low.median() > 1e5
    )


def test_one_giant_breaks_the_assumption_but_not_the_lower_end(tmp_path):
    """An interval that held this total would show that the giant is there."""
    values = np.append(np.random.default_rng(0).uniform(0, 100, 20_000), 1e7)
    runs = generated(tmp_path, "SELECT SUM(x) v FROM t", x=values)
    assert runs.held.mean() < 0.2 and (runs.v_low <= runs.true).all()


def test_a_small_group_of_large_units_is_judged_by_itself(tmp_path):
    generator, kinds = np.random.default_rng(0), np.repeat(["home", "shop", "firm"], [30_000, 20_000, 150])
    values = generator.uniform(20, 100, kinds.size) * np.where(kinds == "firm", 300, 1)
    runs = generated(tmp_path, "SELECT g k, SUM(x) v FROM t GROUP BY 1", g=kinds, x=values)
    firms = runs[runs.k == "firm"]
    assert len(firms) > 15 and firms.held.mean() >= 0.85 and firms.error.median() < 0.25


def test_few_units_with_many_rows_get_a_rough_answer(tmp_path):
    sides = np.random.default_rng(0).choice(["x", "y"], 10_000)
    runs = generated(
        tmp_path, "SELECT g k, COUNT(*) v FROM t GROUP BY 1", u=np.arange(100).repeat(100), g=sides
    )
    assert len(runs) > 10 and runs.held.mean() > 0.85 and runs.error.median() < 0.4


def test_too_few_units_give_no_sum_and_a_count_of_at_least(tmp_path):
    columns = {"u": np.arange(4).repeat(500), "x": 12.5}
    assert generated(tmp_path, "SELECT SUM(x) v FROM t", **columns).v.isna().all()
    counts = generated(tmp_path / "counts", "SELECT COUNT(*) v FROM t", **columns)
    assert counts.held.all() and counts.v.notna().all()


@pytest.mark.parametrize("function", ["SUM", "AVG", "STDDEV"])
@pytest.mark.parametrize("bounds", [[0, 100], [0, 9999], [-9000, 1_341_000], [0, 2**47]])
def test_true_bounds_never_hurt(tmp_path, function, bounds):
    generator = np.random.default_rng(0)
    columns = {"g": generator.integers(0, 12, 6000), "x": generator.normal(79, 5, 6000).clip(0, 100)}
    sql = f"SELECT g k, {function}(x) v FROM t GROUP BY 1"
    free = generated(tmp_path / "free", sql, runs=15, **columns)
    bounded = generated(tmp_path / "bounded", sql, {"x": {"bounds": bounds}}, runs=15, **columns)
    assert bounded.width.median() < 1.2 * free.width.median() and bounded.held.mean() > 0.88


def test_rare_distinct_values_are_allowed_for(tmp_path):
    generator = np.random.default_rng(0)
    units = np.arange(4000).repeat(np.ceil(generator.lognormal(1, 1.2, 4000)).astype(int))
    for name, values in {"own": np.arange(units.size), "shared": generator.zipf(1.3, units.size)}.items():
        runs = generated(tmp_path / name, "SELECT COUNT(DISTINCT x) v FROM t", u=units, x=values)
        assert runs.held.mean() >= 0.85 and runs.error.median() < 0.1 and runs.width.median() < 1


@pytest.mark.parametrize("choice", ["ORDER BY v DESC LIMIT 5", "ORDER BY v LIMIT 5", "HAVING COUNT(*) > 104"])
def test_the_luck_of_being_chosen_is_allowed_for(tmp_path, monkeypatch, choice):
    frame = pd.DataFrame({"g": np.arange(400).repeat(100)})
    project = project_of(tmp_path, frame, {"g": {"bounds": [0, 399]}})

    def held():
        plan = project.query(f"SELECT g, COUNT(*) v FROM t GROUP BY 1 {choice}", epsilon="0.5")
        return np.mean([row["v_low"] <= 100 <= row["v_high"] for rows in repeat(plan, 20) for row in rows])

    assert held() > 0.9
    monkeypatch.setattr(answers, "_chosen_by_luck", lambda *_: (None, 0.05))
    assert held() < 0.7


def test_declared_values_keep_the_other_rows(shared, tmp_path):
    file = shared / "data" / "acs" / "national2019.csv.gz"
    project = dither.init(file, row_unit=True, epsilon=9, delta="1e-5", project=tmp_path)
    declare(project, "national2019", "MSP", type="integer", values=[1, 2, 3, 4, 5, 6])
    declare(project, "national2019", "SEX", values=[1, 2])
    plan = project.query("SELECT MSP, SEX, COUNT(*) n FROM national2019 GROUP BY 1, 2", epsilon=1)
    rows = plan.release(seed=0).to_pandas()
    assert rows.n.sum() == pytest.approx(27_253, abs=20)
    assert (rows.MSP.isna().sum(), rows.SEX.isna().sum()) == (2, 0)


def test_notes_are_no_more_confident_than_intervals(retail):
    project, _ = retail
    release = project.query(f"SELECT {REVENUE} v FROM online_retail", epsilon=1).release(seed=0)
    (row,), (accuracy,) = release.to_dicts(intervals=True), release.label.accuracy
    stated = [
        float(word.replace(",", ""))
        for word in re.findall(r"([\d,]+) (?:lower|higher)", accuracy.description)
    ]
    assert stated == pytest.approx([row["v"] - row["v_low"], row["v_high"] - row["v"]], rel=0.01)


@pytest.mark.parametrize("epsilon", ["6.5", "13", "25", "100"])
def test_a_count_for_which_selecting_keys_takes_all_the_budget(tmp_path, epsilon):
    plan = project_of(tmp_path, {"k": ["a", "b"] * 500}).query(
        "SELECT k, COUNT(*) n FROM t GROUP BY k", epsilon=epsilon
    )
    assert [row["n"] for row in plan.release(seed=0).to_dicts()] == pytest.approx([500, 500], abs=3)


def test_groups_held_back_give_no_total_under_a_minimum_audience(tmp_path):
    project = project_of(tmp_path, {"k": [f"k{i}" for i in range(3000)], "x": 75.0})
    totals = [
        project.query("SELECT k, SUM(x) FROM t GROUP BY k", epsilon=1, min_audience=least).release(
            seed=0, yes=True
        )
        for least in (None, 5000)
    ]
    assert [each.label.accuracy[0].held_back for each in totals] == [pytest.approx(225_000, rel=0.3), None]


def test_quantiles_where_large_units_have_large_values(tmp_path):
    generator = np.random.default_rng(0)
    years = generator.geometric(0.2, 5000)
    units = np.arange(5000).repeat(years)
    pay = generator.lognormal(12 + 0.15 * years[units], 0.8)
    runs = generated(tmp_path, "SELECT quantile_cont(x, 0.9) v FROM t", u=units, x=pay)
    assert runs.held.mean() >= 0.9 and runs.error.median() < 0.2 and (runs.width > 0).all()


def test_a_few_dozen_uneven_units_give_an_open_end(tmp_path):
    units = np.arange(50).repeat(np.random.default_rng(0).lognormal(4.5, 1.2, 50).astype(int))
    assert generated(tmp_path, "SELECT COUNT(*) v FROM t", u=units).held.mean() >= 0.9


def test_medians_of_skewed_values_from_units_with_many_rows(retail):
    runs = scored(
        *retail, "SELECT dayofweek(InvoiceDate) k, MEDIAN(Quantity) v FROM online_retail GROUP BY 1"
    )
    assert runs.error.fillna(1).median() < 0.2 and runs.held.mean() > 0.9


@pytest.mark.parametrize("rate", [0.002, 0.99])
def test_the_mean_of_a_flag_that_is_nearly_always_the_same(tmp_path, rate):
    generator = np.random.default_rng(0)
    units = np.arange(3000).repeat(generator.geometric(0.85, 3000))
    flags = generator.random(units.size) < rate
    runs = generated(
        tmp_path, "SELECT g k, AVG(x::INT) v FROM t GROUP BY 1", runs=10, u=units, g=units % 6, x=flags
    )
    assert runs.held.mean() > 0.85 and runs.v.notna().all() and (runs.v_high - runs.v_low).median() < 0.12
