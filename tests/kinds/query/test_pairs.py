"""Covariances, correlations and lines across units."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, assert_neighbours, project_of, repeat, run

from dither import InputError
from dither._internal.kinds.query.aggregates import asks_of
from dither._internal.kinds.query.pairs import Pairs
from dither._internal.postprocess.totals import Totals
from kinds.query.test_true_intervals import scored

FUNCTIONS = ["CORR", "COVAR_POP", "COVAR_SAMP", "regr_slope", "regr_intercept", "regr_r2"]


def every_function(y, x, after=""):
    return ", ".join(f"{function}({y}, {x}) {after} AS {function}_{y}_{x}" for function in FUNCTIONS)


def visits(units=300, rows=1500):
    rng = np.random.default_rng(0)
    x = rng.lognormal(1, 0.7, rows)
    frame = pd.DataFrame(
        {
            "u": rng.integers(0, units, rows),
            "g": rng.choice([1.0, 2.0], rows),
            "x": x,
            "y": 5 - 3 * x + rng.normal(0, 2, rows),
            "seconds": 1.7e9 + 1000 * x + rng.normal(0, 5000, rows),
            "far": 1.7e12 + 1e6 * (x + rng.normal(0, 1, rows)),
            "flag": x + rng.normal(0, 2, rows) > 3,
        }
    )
    return frame.assign(x=frame.x.mask(rng.random(rows) < 0.1), y=frame.y.mask(rng.random(rows) < 0.1))


@pytest.mark.parametrize("unit", ["u", None])
@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {every_function('y', 'x')}, {every_function('x', 'y')} FROM t",
        f"SELECT g, {every_function('y', 'seconds', 'FILTER (x > 2)')}, AVG(y) FROM t GROUP BY g ORDER BY g",
        "SELECT CORR(far, seconds), COVAR_POP(seconds, far), CORR(x, x), regr_slope(flag::INT, x) FROM t",
    ],
    ids=["both ways", "grouped and filtered", "far from zero"],
)
def test_without_noise_they_equal_duckdb(tmp_path, sql, unit):
    frame = visits()
    plan = project_of(tmp_path, frame, unit=unit).query(sql, epsilon=1)
    ours = run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()
    theirs = duckdb.from_df(frame).query("t", sql).fetchall()
    assert ours == [pytest.approx(row, rel=1e-3) for row in theirs]


def test_measurements_are_shared(tmp_path):
    project = project_of(tmp_path, visits(), unit="u")
    sql = f"SELECT CORR(x, y), COVAR_POP(x, y), {every_function('y', 'x')} FROM t"
    (section,) = project.query(sql, epsilon=1)._plan.sections
    kinds = sorted(kind for kind, _ in section.needs)
    assert kinds == ["centred", "centred", "count", "products", "residuals", "squares"]


def test_every_piece_of_sql_can_be_rewritten(tmp_path):
    project = project_of(tmp_path, visits(), unit="u")
    sql = "SELECT CORR(y, x) FILTER (flag), COUNT(*), COUNT(x), MEDIAN(y) FROM t"
    (section,) = project.query(sql, epsilon=1)._plan.sections
    for aggregate in section.aggregates:
        changed = aggregate.with_sql(lambda _: "changed")
        assert "CASE" not in repr(changed) and aggregate.with_sql(str) in {aggregate}
    assert section.aggregates[1].with_sql(lambda _: "changed") == section.aggregates[1]
    asks = asks_of((kind, argument.with_sql(lambda sql: f"[{sql}]")) for kind, argument in section.needs)
    assert all(ask.sql.startswith("[") and ask.partner in (None, *asks) for ask in asks)


def test_text_is_refused(tmp_path):
    with pytest.raises(InputError, match="it needs a number"):
        project_of(tmp_path, visits()).query("SELECT CORR(x, g::TEXT) FROM t", epsilon=1)


@pytest.mark.parametrize("declared", [{}, {"x": {"bounds": [0, 30]}, "y": {"bounds": [-90, 10]}}])
@pytest.mark.parametrize("unit", ["u", None])
def test_one_more_unit(tmp_path, unit, declared):
    frame = visits(2000, 4000)
    plan = project_of(tmp_path, frame, declared, unit=unit).query(
        f"SELECT g, {every_function('y', 'x')} FROM t GROUP BY g", epsilon=20
    )
    x, y = [1e300, -1e300, 3, np.inf, 1e-300, 2], [-1e300, 4, np.nan, 1, 1e300, 2]
    added = frame[:6].assign(u=-1, x=x, y=y)[: 6 if unit else 1]
    neighbour = pd.concat([frame, added]).sample(frac=1, random_state=0)
    assert assert_neighbours(plan, lambda: neighbour.to_parquet(tmp_path / "t.parquet", index=False)) > 0.99


def test_the_order_of_rows_does_not_matter(tmp_path):
    frame = visits(20).assign(y=lambda t: t.y.round())
    plan = project_of(tmp_path, frame, unit="u").query("SELECT CORR(y, far) FROM t", epsilon=500)
    assert assert_neighbours(plan, lambda: frame[::-1].to_parquet(tmp_path / "t.parquet", index=False)) == 0


def test_no_figure_where_nothing_is_known(tmp_path):
    frame = visits(3000, 3000).assign(same=7.0)
    project = project_of(tmp_path, frame)
    for sql in (
        "CORR(y, x) FILTER (u < 3) r, regr_slope(y, x) FILTER (u < 3) b",
        "CORR(y, same) r, regr_slope(y, same) b",
    ):
        for (row,) in repeat(project.query(f"SELECT {sql} FROM t", epsilon=1), 5):
            assert row == {"r": None, "r_low": -1, "r_high": 1, "b": None, "b_low": None, "b_high": None}


def skewed():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.9, 20_000)
    return pd.DataFrame(
        {"x": x, "y": x * rng.lognormal(0, 0.25, x.size), "z": x + rng.lognormal(1, 0.8, x.size)}
    )


@pytest.mark.slow
@pytest.mark.parametrize("function", ["CORR", "COVAR_SAMP", "regr_slope", "regr_intercept", "regr_r2"])
def test_intervals_hold_on_skewed_data(tmp_path, function):
    frame = skewed()
    runs = scored(project_of(tmp_path, frame), frame, f"SELECT {function}(z, x) v FROM t")
    assert runs.held.mean() >= 0.85 and runs.error.median() < 0.25


@pytest.mark.slow
def test_they_would_not_hold_without_the_hidden_units(tmp_path, monkeypatch):
    monkeypatch.setattr(Totals, "hidden", lambda self, miss: np.zeros((2, self.values.size)))
    frame = skewed()
    assert scored(project_of(tmp_path, frame), frame, "SELECT COVAR_SAMP(z, x) v FROM t").held.mean() < 0.85


@pytest.mark.slow
def test_a_rough_line_makes_a_close_fit_more_exact(tmp_path, monkeypatch):
    frame = skewed()
    project, sql = project_of(tmp_path, frame), "SELECT regr_slope(y, x) v FROM t"
    runs = scored(project, frame, sql)
    monkeypatch.setattr(Pairs, "about_rough_line", lambda self, step_budget: self)
    assert runs.held.mean() >= 0.85 and runs.width.median() < 0.6 * scored(project, frame, sql).width.median()


@pytest.mark.slow
@pytest.mark.parametrize("function", ["CORR(y, x)", "STDDEV(y)"])
def test_values_that_are_nearly_all_zero(tmp_path, function):
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    frame = pd.DataFrame({"x": x, "y": np.where(x > 1.6, rng.lognormal(8, 0.8, x.size), 0)})
    runs = scored(project_of(tmp_path, frame), frame, f"SELECT {function} v FROM t", epsilon=0.5)
    assert runs.held.mean() >= 0.85
