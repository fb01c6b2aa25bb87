"""With a survey weight, each row counts for that much."""

import numpy as np
import pandas as pd
import pytest
from support import (
    ExactMeter,
    Shop,
    assert_neighbours,
    assert_same,
    make_shop,
    project_of,
    repeat,
    run,
    spent,
    truth,
)

from dither import InputError
from kinds.query.test_books import survey
from kinds.query.test_query_privacy import add_hostile_unit


def without_noise(project, sql):
    plan = project.query(sql, epsilon=1, weight="w")
    return run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()


@pytest.mark.parametrize("unit", [None, "flat"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sex, COUNT(*), COUNT(job), SUM(pay), AVG(pay), VAR_POP(age), COVAR_POP(age, pay) FROM t GROUP BY 1",
        "SELECT sex, COUNT(*) FILTER (age > 50) / COUNT(*), COUNT(*) / SUM(COUNT(*)) OVER () FROM t GROUP BY 1",
        "WITH old AS (SELECT sex, w FROM t WHERE age > 60) SELECT sex, COUNT(*) FROM old GROUP BY ROLLUP (sex)",
    ],
)
def test_a_whole_weight_is_as_good_as_repeating_the_row(tmp_path, unit, sql):
    rows = survey(500).assign(w=lambda t: (t.w // 30 - 1).astype("Int64").mask(t.age == 30))
    rows["job"] = rows.job.where(rows.job > 0)
    project = project_of(tmp_path / "sample", rows, unit=unit)
    rows.loc[rows.index.repeat(rows.w.fillna(0).clip(lower=0))].to_parquet(tmp_path / "t.parquet")
    assert_same(without_noise(project, sql), truth(tmp_path, sql), rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-6, 1, 1e5])
def test_intervals_hold_the_weighted_truth_at_any_scale(tmp_path, scale):
    rows = survey(20_000)
    rows["w"] = np.random.default_rng(1).lognormal(0, 0.6, len(rows)) * (1 + (rows.age > 50)) * scale
    project = project_of(tmp_path, rows)
    plan = project.query(
        "SELECT COUNT(*) AS n, AVG(age) AS mean, MEDIAN(age) AS middle FROM t", epsilon=1, weight="w"
    )
    ordered = rows.sort_values("age")
    middle = ordered.age[ordered.w.cumsum() >= rows.w.sum() / 2].iloc[0]
    answers = pd.DataFrame([row for (row,) in repeat(plan, 40)])
    for name, right in {
        "n": rows.w.sum(),
        "mean": np.average(rows.age, weights=rows.w),
        "middle": middle,
    }.items():
        assert ((answers[f"{name}_low"] <= right) & (right <= answers[f"{name}_high"])).mean() >= 0.85, name
        assert answers[name].to_numpy() == pytest.approx(right, rel=0.04)
    assert (answers.mean_low > rows.age.mean()).all()


def test_the_label_says_what_intervals_leave_out(tmp_path):
    project = project_of(tmp_path, survey(3000))
    plan = project.query("SELECT COUNT(*) FROM t", epsilon=1, weight="W")
    for label in (plan.label, plan.release().label):
        assert any("survey's own sampling error" in note for note in label.notes)
    assert not project.query("SELECT COUNT(*) FROM t", epsilon=1).release().reused


@pytest.mark.parametrize(
    ("sql", "weight", "message"),
    [
        ("SELECT COUNT(*) FROM t", "wt", "no column 'wt' to weight by"),
        ("SELECT COUNT(*) FROM t", "sex", "A weight is a number"),
        ("SELECT COUNT(*) FROM t", "flat", "cannot be a weight"),
        ("SELECT COUNT(*) FROM (SELECT sex FROM t)", "w", "leaves out the weight"),
        ("SELECT COUNT(DISTINCT flat) FROM t", "w", "may have different weights"),
        ("SELECT 1 AS one", "w", "query has none|only constants"),
    ],
)
def test_what_cannot_be_weighted_is_refused(tmp_path, sql, weight, message):
    project = project_of(tmp_path, survey(30), unit="flat")
    with pytest.raises(InputError, match=message):
        project.query(sql, epsilon=1, weight=weight)
    assert spent(project) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "weight", "value"), [(0, "amount", "items"), (1, "items", "amount")])
def test_hostile_weights_move_nothing_by_more_than_is_declared(tmp_path, seed, weight, value):
    shop = Shop(tmp_path, make_shop(600))
    sql = f"SELECT paid, COUNT(*), SUM({value}), STDDEV({value}), MEDIAN({value}), CORR(amount, items) FROM orders GROUP BY 1"
    plan = shop.project.query(sql, epsilon=50, weight=weight)
    assert assert_neighbours(plan, lambda: add_hostile_unit(shop, seed, 300), seed) > 0.5


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_rare_flag_that_was_not_declared_has_a_mean(tmp_path, weight):
    rows = survey(10_000).assign(ill=lambda t: (t.index % 40 == 0).astype(int))
    plan = project_of(tmp_path, rows).query("SELECT AVG(ill) AS rate FROM t", epsilon=0.3, weight=weight)
    assert [row["rate"] for (row,) in repeat(plan, 8)] == pytest.approx([0.025] * 8, abs=0.02)
