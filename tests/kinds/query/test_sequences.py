"""Days, hours and small numbers are shown well below the threshold for unknown keys."""

import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, assert_neighbours, project_of, repeat, run

from dither._internal.kinds.query import estimates, occupancy, sequences

DAILY = "SELECT d AS k, COUNT(*) AS n FROM t GROUP BY 1"
DAYS = pd.date_range("2023-01-01", "2023-07-31")
OPEN_DAYS = DAYS[(DAYS.day_of_week != 5) & ((DAYS < "2023-04-01") | (DAYS > "2023-04-14"))]


def visits(keys, each, rows_a_unit=2):
    """About `each` rows for every key."""
    rng = np.random.default_rng(0)
    rows = each * len(keys)
    return pd.DataFrame({"u": np.arange(rows) // rows_a_unit, "d": rng.choice(np.asarray(keys), rows)})


def shown(project, sql=DAILY, runs=5, **options):
    plan = project.query(sql, epsilon=1, delta="1e-7", **options)
    rows = [row for rows in repeat(plan, runs) for row in rows]
    return pd.DataFrame(rows, columns=["k", "n", "n_low", "n_high"])


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("shop"), visits(OPEN_DAYS, 30), unit="u")


def test_most_open_days_are_shown_and_few_others(shop, monkeypatch):
    days = shown(shop).k
    assert days.isin(OPEN_DAYS).sum() > 0.9 * 5 * len(OPEN_DAYS) and (~days.isin(OPEN_DAYS)).sum() <= 10
    monkeypatch.setattr(sequences, "may_follow", lambda section: False)
    assert len(shown(shop)) < 0.2 * 5 * len(OPEN_DAYS)


@pytest.mark.parametrize(
    "keys",
    [
        pd.date_range("2023-01-02", periods=60, freq="7D"),
        pd.date_range("1980-01-01", periods=60, freq="MS").date,
        pd.date_range("2023-01-31", periods=60, freq="ME").date,
        np.arange(-10, 50),
        np.arange(0, 600, 10),
    ],
    ids=["weeks", "months", "ends of months", "numbers", "tens"],
)
def test_the_step_is_found(tmp_path, keys):
    found = shown(project_of(tmp_path, visits(keys, 30), unit="u"), runs=3).k
    assert found.isin(keys).sum() > 0.85 * 3 * 60 and (~found.isin(keys)).sum() <= 2


def test_hours(tmp_path):
    hours = pd.date_range("2024-03-01", periods=24 * 20, freq="h")
    hours = hours[hours.hour > 7]
    project = project_of(tmp_path, visits(hours, 30), unit="u")
    found = shown(project, "SELECT date_trunc('hour', d) AS k, COUNT(*) AS n FROM t GROUP BY 1", runs=1).k
    assert found.isin(hours).sum() > 0.9 * len(hours) and (~found.isin(hours)).sum() <= 2


def test_scattered_codes_gain_no_neighbours(tmp_path):
    codes = np.random.default_rng(0).choice(1000, 100, replace=False)
    found = shown(project_of(tmp_path, visits(codes, 100)), runs=10).k
    assert found.isin(codes).sum() == 1000 and len(found) <= 1001


def test_keys_outside_the_list_pass_the_usual_threshold(tmp_path):
    odd = [None] * 600 + ["9999-12-31"] * 600 + ["2023-02-01 10:30"] * 600 + ["1800-01-01"]
    days = np.concatenate([visits(DAYS, 8).d.to_numpy("datetime64[us]"), np.array(odd, "datetime64[us]")])
    (rows,) = repeat(project_of(tmp_path, {"d": days}).query(DAILY, epsilon=1, delta="1e-7"), 1)
    large = {str(row["k"]) for row in rows if abs(row["n"] - 600) < 10}
    assert large == {"None", "9999-12-31 00:00:00", "2023-02-01 10:30:00"}
    assert len(rows) > 0.9 * len(DAYS) and not any(str(row["k"]).startswith("1800") for row in rows)


@pytest.mark.parametrize("unit", ["u", None])
def test_without_noise_exactly_the_days_with_rows_are_shown(tmp_path, unit):
    frame = visits(OPEN_DAYS, 2)
    plan = project_of(tmp_path, frame, unit=unit).query(DAILY, epsilon=1)
    rows = run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()
    assert dict(rows) == frame.d.value_counts().to_dict()


@pytest.mark.parametrize(
    ("sql", "options"),
    [
        ("SELECT DISTINCT d FROM t", {}),
        ("SELECT d FROM t GROUP BY d", {}),
        ("SELECT DISTINCT d FROM t GROUP BY d HAVING COUNT(*) >= 0", {}),
        (f"{DAILY}; SELECT DISTINCT d FROM t", {}),
        (DAILY, {"min_audience": 1}),
        ("SELECT d::TEXT, COUNT(*) FROM t GROUP BY 1", {}),
    ],
)
def test_nothing_is_listed_where_a_key_promises_rows(shop, sql, options):
    (section,) = shop.query(sql, epsilon=1, **options)._plan.sections
    assert sequences.window(section, None) is None


def test_counts_that_chose_their_own_days_allow_for_that(tmp_path, monkeypatch):
    """With one row a unit the weights are the counts, and an empty day is shown only when its noise is high."""
    frame = visits(DAYS[np.random.default_rng(1).random(len(DAYS)) < 0.8], 6)
    project = project_of(tmp_path, frame)

    def held():
        runs = shown(project, runs=15)
        true = runs.k.map(frame.d.value_counts()).fillna(0)
        inside = true.between(runs.n_low, runs.n_high)
        return inside.mean(), inside[true == 0].mean()

    overall, when_empty = held()
    assert overall > 0.95 and when_empty > 0.9
    monkeypatch.setattr(estimates, "thresholded", lambda noisy, *_: estimates.measured(noisy))
    assert held()[1] < when_empty - 0.05


def test_the_label_says_that_some_days_may_be_empty(shop):
    plan = shop.query(DAILY, epsilon=1, delta="1e-7")
    assert "unless they continue a sequence" in " ".join(plan._plan.notes)
    label = str(plan.release(seed=0).label)
    assert "continue a sequence" in " ".join(label.split()) and "no rows" in " ".join(label.split())


@pytest.mark.parametrize("unit", ["u", None])
@pytest.mark.parametrize(
    "day", ["2023-01-07", "2023-01-09", "2040-01-01", "1700-01-01", "2023-01-09 00:00:01"]
)
def test_one_more_unit(tmp_path, unit, day):
    frame = visits(OPEN_DAYS[:40], 12)
    plan = project_of(tmp_path, frame, unit=unit).query(DAILY, epsilon=1, delta="1e-7")
    days = pd.date_range(day, periods=200 if unit else 1, unit="us")
    neighbour = pd.concat([frame, pd.DataFrame({"u": -1, "d": days})])
    assert assert_neighbours(plan, lambda: neighbour.to_parquet(tmp_path / "t.parquet", index=False)) > 0.99


@pytest.mark.parametrize("laplace", [False, True])
def test_noise_alone_shows_nothing(laplace):
    """Each run has a chance of about 0.002 of showing a day. Noise twice as large as claimed shows many."""
    rng = np.random.default_rng(0)
    window = sequences.Window("date", "day", np.arange(5000))
    lattices, alone = window.lattices(), 9.9 if laplace else 4.9

    def days(deviation):
        noise = rng.laplace(0, np.sqrt(0.5), 5000) if laplace else rng.normal(size=5000)
        return occupancy.judge(deviation * noise, np.zeros(5000, bool), lattices, laplace, alone).shown.sum()

    assert sum(days(1) for _ in range(50)) <= 1 < days(2)


@pytest.mark.parametrize("laplace", [False, True])
def test_days_beyond_the_ends_or_in_a_long_gap_are_rare(laplace):
    rng, occupied = np.random.default_rng(0), np.zeros(500, bool)
    occupied[100:230] = occupied[260:400] = True
    lattices, alone = [occupancy.Lattice(np.arange(500), ())], 9.9 if laplace else 4.9
    noise = rng.laplace(0, np.sqrt(0.5), (200, 500)) if laplace else rng.normal(size=(200, 500))
    runs = np.array(
        [
            occupancy.judge(each + 2.5 * occupied, np.zeros(500, bool), lattices, laplace, alone).shown
            for each in noise
        ]
    )
    strays, found = runs[:, ~occupied].any(axis=1).sum(), runs[:, occupied].mean()
    assert strays <= 10 and found > 0.94
