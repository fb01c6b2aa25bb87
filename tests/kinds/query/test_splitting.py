"""Split sums in a per-record project: unbiased, and at most k squared times rho for a unit of k pieces."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, assert_neighbours, project_of, repeat, run, spent

from dither import InputError, ReleaseError
from dither._internal.audit.replay import Recording
from dither._internal.core.bounding import Block, Vectors
from dither._internal.kinds.query.trusted.split_sums import split_sums
from dither.experimental import audit_replay

THRESHOLDS = {"pay": 1000.1, "staff": 10}
SQL = "SELECT trade, COUNT(*) AS n, SUM(pay) AS pay, SUM(staff) AS staff FROM t GROUP BY trade"
TRADES = pd.DataFrame({"code": [0, 1, 2], "sector": ["goods", "goods", "care"], "spelled": ["0", "00", "2"]})


def firms(count=600):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "firm": np.arange(count) // 2,
            "trade": rng.choice(["a", "b", "c"], count),
            "code": rng.integers(0, 3, count),
            "pay": (300 * rng.pareto(0.8, count)).round(2),
            "staff": rng.geometric(0.1, count),
        }
    )


def split_project(folder, rows, unit=None):
    TRADES.to_parquet(folder / "trades.parquet")
    declared = {"trade": {"values": ["a", "b", "c"]}, "staff": {"bounds": [5, 20]}}
    return project_of(
        folder, rows, declared, unit=unit, rho=100, split=THRESHOLDS, public=folder / "trades.parquet"
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return split_project(tmp_path_factory.mktemp("rows"), firms())


@pytest.fixture(scope="module")
def unspent(tmp_path_factory):
    return split_project(tmp_path_factory.mktemp("firms"), firms(20), "firm")


def noiseless(plan):
    return run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()


@pytest.mark.parametrize("unit", [None, "firm"])
def test_nothing_is_clipped_and_counts_are_not_of_pieces(tmp_path, unit):
    rows = firms()
    rows.loc[:5, "pay"], rows.loc[6, "staff"] = [np.nan, np.inf, -np.inf, 0, -5e6, 3e12], 10**14
    counted = "COUNT(DISTINCT firm)" if unit else "COUNT(*)"
    sql = f"SELECT {counted}, SUM(pay), SUM(staff), SUM(pay) FILTER (trade = 'a') FROM t WHERE code < 9"
    (found,) = noiseless(split_project(tmp_path, rows, unit).query(sql, rho=1))
    finite = rows[np.isfinite(rows.pay)]
    assert (found[0], found[2]) == (300 if unit else 600, rows.staff.sum())
    assert found[1::2] == pytest.approx((finite.pay.sum(), finite.pay[finite.trade == "a"].sum()), abs=0.005)


def test_sums_are_exact_at_any_size_and_in_any_order():
    amounts = np.array([1e18, 2.0**53, -1e18, 1e50, *[1.0] * 50, -0.5])
    for order in (amounts, amounts[::-1]):
        block = Block(np.arange(order.size), np.zeros(order.size, np.intp), order)
        sums = split_sums(Vectors(lambda block=block: [block], 1), 3)
        assert sums._values[0] * Fraction(sums.step) == sum(map(Fraction, amounts))


@pytest.mark.slow
def test_sums_are_unbiased_with_the_noise_that_the_preview_gives(project):
    plan, truth = project.query(SQL, rho=1), firms().groupby("trade").pay.sum()
    runs = pd.DataFrame([row for rows in repeat(plan, 50) for row in rows])
    true, deviation = runs.trade.map(truth), THRESHOLDS["pay"] * math.sqrt(3 / 2)
    errors = (runs.pay - true) / deviation
    assert abs(errors.mean()) < 0.25
    assert 0.85 < errors.std() < 1.15
    assert 0.9 < true.between(runs.pay_low, runs.pay_high).mean() < 0.99
    assert plan.label.accuracy[1].margin == pytest.approx(1.96 * deviation, rel=0.001)
    assert not plan.cost.delta


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pay", "k"),
    [([1000.1], 1), ([-3000.2], 3), ([2000.2, 2000.2, 0], 4), ([900, -900, 900], 3), ([1e15], 10**12)],
)
def test_a_unit_of_k_pieces_loses_at_most_k_squared_times_rho(tmp_path, pay, k):
    project = split_project(tmp_path, firms(), "firm")
    plan = project.query("SELECT trade, SUM(pay) FROM t GROUP BY trade", rho=1)
    (before,) = Recording.of(plan._plan, plan._gate.warehouse, 0)._tape
    added = pd.DataFrame({"firm": -1, "trade": "a", "code": 0, "pay": pay, "staff": 1})
    neighbour = pd.concat([firms(), added], ignore_index=True)
    assert assert_neighbours(plan, lambda: neighbour.to_parquet(tmp_path / "t.parquet")) <= 1
    (after,) = Recording.of(plan._plan, plan._gate.warehouse, 0)._tape
    loss = sum((after.reading - before.reading)[:-1] ** 2) / (2 * before.output.noise.variance)
    assert loss <= k**2
    assert float(loss) == pytest.approx((sum(pay) / THRESHOLDS["pay"]) ** 2)


@pytest.mark.slow
def test_hostile_units_reach_the_result_and_label_only_through_the_noise(project):
    sql = "SELECT sector, COUNT(*), SUM(pay), AVG(pay) FROM t JOIN trades USING (code) GROUP BY sector"
    assert not audit_replay(project.query(sql, rho=1), seed=0).findings


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "t JOIN trades USING (code)",
        "t f LEFT JOIN trades s ON s.code = f.code AND sector <> 'x' JOIN trades again(c, x) ON f.code = c",
        "t JOIN trades ON t.code = trades.code WHERE t.code IN (SELECT code FROM trades)",
    ],
)
def test_a_public_table_can_give_the_keys(project, source):
    sql = f"SELECT s, pay FROM (SELECT sector AS s, SUM(pay) AS pay FROM {source} GROUP BY 1) WHERE s NOTNULL"
    truth = firms().merge(TRADES).groupby("sector").pay.sum().to_dict()
    assert dict(noiseless(project.query(sql, rho=1))) == pytest.approx(truth)


@pytest.mark.parametrize(
    ("sql", "remedy"),
    [
        ("SELECT code, SUM(pay) FROM t GROUP BY code", "Declare them"),
        ("SELECT SUM(12 * pay) FROM t", r"12 \* SUM\(pay\)"),
        ("SELECT SUM(pay + staff) FROM t", "Sum the column itself"),
        ("SELECT SUM(pay) FROM t, trades", "could repeat a row"),
        ("SELECT SUM(pay) FROM t JOIN trades ON t.code <= trades.code", "could repeat a row"),
        ("SELECT SUM(pay) FROM t JOIN trades ON t.code = trades.code OR true", "could repeat a row"),
        ("SELECT SUM(pay) FROM t JOIN trades ON t.code = spelled", "of the same type"),
        ("SELECT SUM(pay) FROM t JOIN trades s ON s.code = s.code", "could repeat a row"),
        ("SELECT SUM(pay) FROM t JOIN trades ON trade = sector", "several rows with the same sector"),
        ("SELECT SUM(pay) FROM t JOIN trades s(sector, code) ON trade = s.code", "the same sector"),
        ("SELECT SUM(a.pay) FROM t a JOIN t b USING (firm)", "could repeat a row"),
        ("SELECT SUM(pay) FROM (SELECT pay, unnest(string_split(trade, '')) FROM t)", "could repeat a row"),
        (
            "WITH trades AS (FROM trades UNION ALL FROM trades) SELECT SUM(pay) FROM t JOIN trades USING (code)",
            "could repeat a row",
        ),
    ],
)
def test_what_would_break_the_policy_is_refused(unspent, sql, remedy):
    with pytest.raises(InputError, match=remedy):
        unspent.query(sql, rho=1)
    assert spent(unspent) == 0


def test_a_key_that_repeats_after_planning_stops_the_release(tmp_path):
    project = split_project(tmp_path, firms(20))
    plan = project.query("SELECT SUM(pay) FROM t JOIN trades USING (code)", rho=1)
    TRADES.assign(code=0).to_parquet(project.folder / "trades.parquet")
    with pytest.raises(InputError, match="Make the plan again"):
        plan.release()
    with pytest.raises(ReleaseError, match="now repeats a key"):  # had it changed after that check
        plan._gate.release(plan._plan)


def test_other_sums_are_clipped_as_usual(project):
    sql = "SELECT SUM(pay) AS split, AVG(pay) AS mean FROM t; SELECT SUM(p) FROM (SELECT 2 * pay AS p FROM t)"
    label = project.query(sql, rho=1).release(seed=0).label
    assert [column.clipped is None for column in label.accuracy] == [True, False, False]
    assert any("k squared" in note for note in label.notes)
