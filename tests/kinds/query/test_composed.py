"""With noise: queries over aggregates have intervals that hold the truth, and subtotals that add up."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import cli, declare, exact, named_queries, project_of, repeat, spent

import dither
from dither._internal.kinds.query import scenarios, stages
from dither._internal.pages.estimates import answer_text

pytestmark = pytest.mark.slow

MONTHLY = "(SELECT month AS k, COUNT(*) AS n FROM t GROUP BY 1)"
TOWNS = "(SELECT town, COUNT(*) AS n FROM t GROUP BY 1)"


@pytest.fixture(scope="module")
def frame():
    """Twelve even months, and four large towns beside a thousand tiny ones."""
    generator, size = np.random.default_rng(0), 12_000
    towns = [*generator.choice(list("abcd"), size - 3000), *(f"tiny{i // 3}" for i in range(3000))]
    return pd.DataFrame(
        {
            "month": np.arange(size) % 12,
            "town": towns,
            "side": generator.choice(["x", "y"], size),
            "pay": generator.normal(50, 10, size),
        }
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory, frame):
    return project_of(tmp_path_factory.mktemp("composed"), frame, yes=True)


def scored(project, frame, sql, runs=8, epsilon="0.5"):
    """A row for each run and group: the truth, the estimate `v` and its ends, with open ones infinite."""
    found = pd.DataFrame([row for rows in repeat(project.query(sql, epsilon=epsilon), runs) for row in rows])
    truth = duckdb.from_df(frame).query("t", sql).df().rename(columns={"v": "true"})
    both = found.merge(truth, on="k") if "k" in truth else found.assign(true=truth.true[0])
    both = both.dropna(subset="true").astype(dict.fromkeys(["v", "v_low", "v_high", "true"], float))
    both = both.fillna({"v_low": -np.inf, "v_high": np.inf})
    return both.assign(held=both.true.between(both.v_low, both.v_high), width=(both.v_high - both.v_low) / 2)


def test_growth_has_the_width_of_its_noise(project, frame):
    runs = scored(project, frame, f"SELECT k, n / lag(n) OVER (ORDER BY k) - 1 AS v FROM {MONTHLY}")
    assert runs.held.mean() > 0.88 and runs.width.median() < 3.5 * (runs.v - runs.true).std()


def test_a_running_total_widens_as_a_square_root(project, frame):
    runs = scored(project, frame, f"SELECT k, SUM(n) OVER (ORDER BY k) AS v FROM {MONTHLY}")
    widths = runs.groupby("k").width.median()
    assert runs.held.mean() > 0.88 and 2.3 < widths[11] / widths[0] < 4.5


@pytest.mark.parametrize("function", ["MAX", "STDDEV"])
def test_what_noise_pushes_up_is_allowed_for(project, frame, monkeypatch, function):
    sql = f"SELECT {function}(n) AS v FROM (SELECT month, side, COUNT(*) AS n FROM t GROUP BY 1, 2)"
    even = frame.assign(side=np.arange(len(frame)) // 12 % 10)
    project = project_of(
        project.folder / function, even, {"month": {"bounds": [0, 11]}, "side": {"bounds": [0, 9]}}, yes=True
    )
    assert scored(project, even, sql).held.mean() > 0.85
    monkeypatch.setattr(scenarios, "extremes", lambda _: [])
    assert scored(project, even, sql).held.mean() < 0.3


@pytest.mark.parametrize(
    "total", ["SUM(n) OVER ()", f"(SELECT SUM(n) FROM {TOWNS})", "(SELECT COUNT(*) FROM t)"]
)
def test_a_share_is_of_the_groups_held_back_too(project, frame, total):
    runs = scored(project, frame, f"SELECT town AS k, n / {total} AS v FROM {TOWNS}", runs=4)
    assert runs.held.mean() > 0.85 and (runs.v / runs.true).median() == pytest.approx(1, abs=0.02)


def test_a_mean_of_groups_counts_those_held_back(project, frame):
    runs = scored(project, frame, f"SELECT AVG(n) AS v FROM {TOWNS}", runs=4)
    assert runs.true[0] < 12 and runs.held.mean() >= 0.75 and runs.width.median() < 1


def test_an_end_is_open_only_where_groups_held_back_could_move_it(project, frame, monkeypatch):
    small, top = (
        f"SELECT COUNT(*) AS v FROM {TOWNS} WHERE n < 2300",
        f"SELECT SUM(n) AS v FROM (FROM {TOWNS} ORDER BY n DESC LIMIT 2)",
    )
    assert np.isinf(scored(project, frame, small, runs=2).v_high).all()
    assert scored(project, frame, top, runs=2).width.max() < 100
    monkeypatch.setattr(scenarios, "with_unshown", lambda _: [])
    assert not scored(project, frame, small, runs=2).held.any()


@pytest.mark.parametrize(
    "names", ["(VALUES ('a'), ('tiny7'), ('none')) v (town)", "(SELECT DISTINCT town FROM t)"]
)
def test_a_group_that_an_outer_join_misses_is_not_taken_for_empty(project, frame, names):
    counts = "(SELECT town, COUNT(*) AS n FROM t WHERE town <> 'b' OR month = 0 AND pay > 68 GROUP BY 1)"
    runs = scored(
        project,
        frame,
        f"SELECT town AS k, coalesce(n, 0) AS v FROM {names} LEFT JOIN {counts} USING (town)",
        runs=3,
    )
    assert runs.true.between(1, 20).any() and runs.held.mean() > 0.85 and (runs.width > 0).mean() > 0.6


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT COUNT(*) AS v FROM {TOWNS} WHERE n = 3",
        f"SELECT MAX(CASE WHEN town = 'tiny7' THEN n ELSE 0 END) AS v FROM {TOWNS}",
        f"SELECT COUNT(*) AS v FROM (SELECT SUM(n) OVER (ORDER BY n DESC, town) / SUM(n) OVER () share FROM {TOWNS}) WHERE share < 0.9",
        "SELECT town AS k, rank() OVER (ORDER BY AVG(pay)) AS v FROM t GROUP BY 1",
    ],
)
def test_groups_held_back_are_not_taken_to_be_absent(project, frame, sql):
    assert scored(project, frame, sql, runs=2).held.all()


def test_a_group_with_no_figure_could_have_any_rank(tmp_path):
    frame = pd.DataFrame(
        {
            "g": np.repeat(list("abcd"), [3000, 3000, 3000, 2]),
            "x": np.repeat([20, 30, 40, 1.0], [3000, 3000, 3000, 2]),
        }
    )
    project = project_of(tmp_path, frame, {"g": {"values": list("abcd")}})
    runs = scored(
        project, frame, "SELECT g AS k, rank() OVER (ORDER BY AVG(x)) AS v FROM t GROUP BY 1", runs=3
    )
    assert runs.held.all() and (runs.v_low >= 1).all()


@pytest.mark.parametrize(
    "rate",
    [
        "COUNT(*) FILTER (WHERE x) / COUNT(*)",
        "(COUNT(*) - COUNT(nullif(x, true))) / COUNT(*)",
        "COUNT(DISTINCT u) FILTER (WHERE x) / COUNT(DISTINCT u)",
    ],
)
def test_a_rate_stays_within_a_whole(tmp_path, rate):
    generator = np.random.default_rng(0)
    units = np.arange(3000).repeat(generator.geometric(0.2, 3000))
    frame = pd.DataFrame({"u": units, "k": units % 6, "x": generator.random(units.size) < 0.99})
    runs = scored(
        project_of(tmp_path, frame, unit="u"),
        frame,
        f"SELECT k, {rate} AS v FROM t GROUP BY 1",
        runs=3,
        epsilon=1,
    )
    assert runs.v_high.max() <= 1 and runs.held.mean() > 0.8 and runs.v.min() > 0.9


@pytest.mark.parametrize(("test", "true"), [("rank >= 0.997", 90), ("rank * 100 < 72", 21_600)])
def test_a_percent_rank_is_measured_where_it_is_compared(tmp_path, test, true):
    project = project_of(tmp_path, {"x": np.random.default_rng(0).lognormal(0, 1, 30_000)})
    sql = f"SELECT COUNT(*) FROM (SELECT percent_rank() OVER (ORDER BY x) AS rank FROM t) WHERE {test}"
    assert exact(project, sql) == [(pytest.approx(true, abs=8),)]


def test_tiles_follow_a_second_key(tmp_path):
    frame = pd.DataFrame({"n": 1, "x": np.linspace(0, 100, 20_000)})
    sql = "SELECT tile, AVG(x) FROM (SELECT x, NTILE(2) OVER (ORDER BY n, x) AS tile FROM t) GROUP BY 1"
    assert exact(project_of(tmp_path, frame), sql) == [
        (1, pytest.approx(25, abs=1)),
        (2, pytest.approx(75, abs=1)),
    ]


def test_no_subtotal_is_less_than_its_parts(project):
    sql = "SELECT side, town, GROUPING(side, town) AS level, COUNT(*) AS n FROM t GROUP BY CUBE (side, town)"
    for seed in range(3):
        rows = project.query(sql, epsilon="0.5").release(seed=seed).to_pandas()
        parts = rows[(rows.level == 0) & (rows.town != "(other)")].groupby("town").n.sum()
        assert (rows.n >= 0).all() and (rows[rows.level == 2].set_index("town").n[parts.index] >= parts).all()


def test_a_second_stage_allows_for_the_noise_of_the_first(tmp_path, monkeypatch):
    """A few large values make the mean uncertain, and many rows lie close to it."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.append(generator.normal(0, 1, 9000), generator.uniform(-900, 900, 3000))})
    frame["x"] -= frame.x.mean() * (frame.index >= 9000) * 4
    project, sql = project_of(tmp_path, frame), "SELECT COUNT(*) AS v FROM t WHERE x > (SELECT AVG(x) FROM t)"
    assert scored(project, frame, sql).held.mean() > 0.85
    monkeypatch.setattr(stages, "_widened", lambda aggregate, estimate, shifts: estimate)
    assert scored(project, frame, sql).held.mean() < 0.4


def test_rows_that_find_no_figure_for_their_group_leave_a_count_open(project, frame):
    sql = "SELECT COUNT(*) AS v FROM t a WHERE pay > (SELECT AVG(pay) FROM t b WHERE b.town = a.town)"
    runs = scored(project, frame, sql, runs=2, epsilon=1)
    assert runs.held.all() and np.isinf(runs.v_high).all()


def test_tiles_are_even_though_most_values_tie(tmp_path):
    frame = pd.DataFrame({"id": range(20_000), "orders": np.random.default_rng(0).geometric(0.6, 20_000)})
    sql = "SELECT tile, COUNT(*) AS n FROM (SELECT NTILE(5) OVER (ORDER BY orders, id) AS tile FROM t) GROUP BY 1"
    rows = project_of(tmp_path, frame, unit="id").query(sql, epsilon=1).release(seed=0).to_dicts()
    assert [row["n"] for row in rows] == pytest.approx([4000] * 5, rel=0.1)


@pytest.mark.parametrize("levels", ["ROLLUP (side, month)", "CUBE (side, month)", "ROLLUP (side, town)"])
def test_subtotals_add_up(project, frame, levels):
    inner = "town" if "town" in levels else "month"
    sql = f"SELECT side, {inner} AS k, GROUPING(side, {inner}) AS level, COUNT(*) n, SUM(pay) pay FROM t GROUP BY {levels}"
    rows = project.query(sql, epsilon=1).release(seed=1).to_pandas()
    cells, total = rows[rows.level == 0], rows[rows.level == 3].iloc[0]
    for level, key in ((1, "side"), (2, "k")):
        if (margin := rows[rows.level == level].set_index(key)).size:
            sums = cells.groupby(key)[["n", "pay"]].sum()
            assert (margin.n == sums.n).all() and np.allclose(margin.pay, sums.pay)
    assert total.n == cells.n.sum() == pytest.approx(len(frame), abs=60) and total.pay == pytest.approx(
        cells.pay.sum()
    )
    assert (cells.k == "(other)").sum() == (2 if inner == "town" else 0)


def test_a_figure_that_is_named_twice_is_measured_once(project):
    sql = f"SELECT a.k, a.n - b.n AS v FROM {MONTHLY} a JOIN (SELECT month, COUNT(1) n FROM t AS u GROUP BY u.month) b ON k = month"
    plan = project.query(sql, epsilon=1)
    assert len(plan._plan.sections) == 1
    assert {tuple(row.values())[1:] for row in plan.release(seed=0).to_dicts(intervals=True)} == {(0, 0, 0)}


def test_a_minimum_audience_holds_for_every_use_of_a_group(tmp_path, frame):
    project = project_of(tmp_path, frame, yes=True)
    declare(project, "t", "town", values=["a", "b", "tiny0"])
    rows = project.query(
        f"SELECT town, rank() OVER (ORDER BY n) FROM {TOWNS}", epsilon=1, min_audience=100
    ).release()
    assert {row["town"] for row in rows.to_dicts()} == {"a", "b", None}


def test_lists_and_dates_have_ends_of_their_own_kind(tmp_path):
    days = np.datetime64("2025-01-01") + np.arange(6000) % 100
    project = project_of(tmp_path, {"x": np.linspace(0, 100, 6000), "day": days.astype(object)})
    release = project.query(
        "SELECT quantile_cont(x, [0.25, 0.75]) q, quantile_disc(day, 0.5) d FROM t", epsilon=2
    ).release(seed=0)
    (row,) = release.to_dicts(intervals=True)
    low, value, high = (np.array(json.loads(row[name])) for name in ("q_low", "q", "q_high"))
    assert value == pytest.approx([25, 75], abs=2) and (low < value).all() and (value < high).all()
    assert str(row["d_low"]) <= "2025-02-19" <= str(row["d_high"]) < "2025-03-01"
    assert f"({row['d_low']} to {row['d_high']})" in answer_text(release._answer(None))


def test_public_tables_alone_are_free_and_current(shop):
    sql = "SELECT kind, SUM(price) AS total FROM products GROUP BY 1 ORDER BY 2 DESC LIMIT 1"
    done = cli("query", sql, cwd=shop.folder)
    assert (done.returncode, done.stdout) == (
        0,
        "kind,total\nfood,12.25\n",
    ) and "costs nothing" in done.stderr
    assert "cost nothing" in shop.project.query(sql, epsilon=1).describe()
    shop.write(
        {"products": pd.read_parquet(shop.folder / "products.parquet").assign(price=[50.0, 1, 1, 1, 1])}
    )
    assert shop.project.query(sql, epsilon=1).release().to_dicts() == [{"kind": "toy", "total": 51}]
    assert spent(shop.project) == 0 and not shop.project.ledger()["releases"]


def test_everyday_questions_about_a_real_shop_run_as_written(shared, tmp_path):
    project = dither.init(
        shared / "data" / "online_retail.parquet",
        unit="CustomerID",
        epsilon=30,
        delta="3e-6",
        project=tmp_path,
    )
    questions = named_queries(shared / "cases" / "analyst.sql")
    assert len(questions) == 26
    for name, sql in questions.items():
        assert project.query(sql, epsilon=1).release(seed=0).to_dicts(), name
