"""A budget for each day, week or month, and what a whole person loses."""

import datetime as dt
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import Notes
from support import assert_neighbours, cli, declare, edit, project_of

import dither
from dither import BudgetError, InputError, LedgerError
from dither._internal.core.accounting import group_loss
from dither._internal.spec import Days, Loss

COUNT = "SELECT COUNT(*) AS n FROM t"


def visits(people=300, days=100):
    """Everyone comes at noon on each day from 2026-01-01."""
    at = np.datetime64("2026-01-01T12:00:00") + np.timedelta64(1, "D") * np.tile(np.arange(days), people)
    return pd.DataFrame({"who": np.repeat(np.arange(people), days), "at": at, "page": "home", "x": 1.5})


def daily(folder, frame=None, **options):
    options = {"period": "day", "epsilon": 1, "delta": "1e-6", **options}
    return project_of(folder, visits() if frame is None else frame, unit="who", time="at", **options)


def losses(project):
    facts = project.ledger()
    return {run["covers"]: run["spent"]["exact"][0] for run in facts["periods"]}, facts["person"]["exact"][0]


def exact(project, sql=COUNT, **when):
    return project.query(sql, epsilon=1000, **when).release(seed=0).to_dicts()


@pytest.mark.parametrize(
    ("text", "first", "last", "shown"),
    [
        ("2026-3-4", "2026-03-04", "2026-03-04", "2026-03-04"),
        ("2024-02", "2024-02-01", "2024-02-29", "2024-02"),
        ("2026-W01", "2025-12-29", "2026-01-04", "2026-W01"),
        ("2026", "2026-01-01", "2026-12-31", "2026-01..2026-12"),
        ("2026-01-30 .. 2026-02", "2026-01-30", "2026-02-28", "2026-01-30..2026-02-28"),
    ],
)
def test_times(text, first, last, shown):
    days = Days.parse(text)
    assert (str(days.first), str(days.last), str(days)) == (first, last, shown)


@given(
    st.dates(dt.date(1990, 1, 1), dt.date(2040, 1, 1)),
    st.integers(0, 70),
    st.sampled_from(["day", "week", "month"]),
)
def test_days_are_written_exactly_and_split_without_gaps(first, length, period):
    days = Days(first, first + dt.timedelta(length))
    parts = days.split(period)
    assert all(Days.parse(str(part)) == part for part in (days, *parts))
    assert sum((part.last - part.first).days + 1 for part in parts) == length + 1


@pytest.mark.parametrize(
    "text", ["March", "2026-13", "2026-02-30", "2026-03..2026-01", "2026..", "1000..8999", "2026-W60"]
)
def test_what_is_not_a_time(text):
    with pytest.raises(InputError):
        Days.parse(text)


@pytest.mark.slow
def test_disjoint_periods_do_not_add_for_the_unit_but_do_for_the_person(tmp_path):
    project = daily(tmp_path)
    for day in ("2026-01-01", "2026-01-02", "2026-01-03"):
        label = project.query(COUNT, epsilon=1, during=day).release().label
    assert losses(project) == ({"2026-01-01..2026-01-03": "1"}, "3")
    assert (label.total.epsilon, label.horizon.total.epsilon, label.horizon.span) == (
        1,
        3,
        "2026-01-01..2026-01-03",
    )
    assert label.risk.best_guess == pytest.approx(1 / (1 + math.exp(-3)), abs=1e-3)
    assert project.label(1).horizon.total.epsilon == 3
    with pytest.raises(BudgetError, match="for 2026-01-03"):
        project.query(COUNT, epsilon="0.1", during="2026-01-03..2026-01-04").release()
    with pytest.raises(InputError, match="at most 1,000"):
        project.query(COUNT, epsilon="0.1", during="2030..2040", each=True).release()
    with pytest.raises(InputError, match="--during"):
        project.query(COUNT, epsilon="0.1").release()


@pytest.mark.slow
def test_overlapping_windows_add_where_they_overlap(tmp_path):
    project = daily(tmp_path, period="month", rho=1, delta=0)
    for window in ("2026-01..2026-03", "2026-02..2026-04", "2026-03-31..2026-04-01"):
        project.query(COUNT, rho="0.25", during=window).release()
    assert losses(project) == (
        {"2026-01": "1/4", "2026-02": "1/2", "2026-03": "3/4", "2026-04": "1/2"},
        "11/2",
    )  # (9 + 9 + 4) / 4


@pytest.mark.slow
def test_a_late_row_is_charged_to_its_own_day(tmp_path):
    project = daily(tmp_path, epsilon=2500)
    first = project.query(COUNT, epsilon=1000, during="2026-01-01")
    assert first.release().to_dicts() == [{"n": 300}]
    pd.concat([visits(), visits(1, 1).assign(who=999)]).to_parquet(tmp_path / "t.parquet")
    assert exact(project, during="2026-01-02") == [{"n": 300}]
    with pytest.raises(dither.StaleError):
        first.release()
    assert first.release(fresh=True).to_dicts() == [{"n": 301}]
    assert losses(project) == ({"2026-01-01": "2000", "2026-01-02": "1000"}, "3000")
    with pytest.raises(BudgetError):
        first.release(fresh=True)


@pytest.mark.slow
def test_noise_of_its_own_for_each_period_costs_k_and_not_k_squared(tmp_path):
    project = daily(tmp_path, rho=1, delta=0)
    together = project.query(COUNT, rho="0.01", during="2026-W02").release(seed=1)
    apart = project.query(COUNT, rho="0.01", during="2026-W02", each=True).release(seed=0)
    assert (together.label.horizon.release.exact[0], apart.label.horizon.release.exact[0]) == (
        "49/100",
        "7/100",
    )
    assert together.to_dicts()[0]["n"] == pytest.approx(2100, abs=200)
    rows = apart.to_dicts()
    assert [row["period"] for row in rows] == [dt.date(2026, 1, 5 + i) for i in range(7)]
    assert len({row["n"] for row in rows}) > 3 and all(abs(row["n"] - 300) < 150 for row in rows)


@pytest.mark.slow
def test_one_day_of_one_person_is_a_neighbour_and_a_whole_person_is_not(tmp_path):
    frame = visits(200, 7)
    plan = daily(tmp_path, frame, epsilon=100).query(
        "SELECT page, COUNT(*), SUM(x) FROM t GROUP BY 1", epsilon=5, during="2026-01"
    )

    def adding(rows):
        frame.to_parquet(tmp_path / "t.parquet")
        return assert_neighbours(plan, lambda: pd.concat([frame, rows]).to_parquet(tmp_path / "t.parquet"))

    assert adding(pd.concat([visits(1, 9)[-1:]] * 50).assign(x=1e9)) > 0.3
    with pytest.raises(AssertionError):
        adding(visits(1, 7).assign(who=999))


def test_group_privacy_is_tight_for_a_mechanism_that_meets_it():
    """Truncated geometric noise: shifting it by k uncovers delta (1 + e^epsilon + ...) of its mass."""
    weights = np.exp(-0.5 * np.abs(np.arange(-30, 31)))
    mass = weights / weights.sum()
    for k in (2, 5, 20):
        assert float(
            group_loss(Loss("epsilon", Fraction(1, 2), Fraction(mass[0])), k).delta
        ) == pytest.approx(mass[:k].sum())
    assert group_loss(Loss("epsilon", Fraction(1), Fraction(1, 10**9)), 1000).delta == 1
    assert group_loss(Loss("rho", Fraction(1, 100), Fraction(1, 10**9)), 3).amount > Fraction(9, 100)


def test_a_release_that_promises_a_whole_person_nothing_says_so(tmp_path):
    label = daily(tmp_path).query("SELECT DISTINCT page FROM t", epsilon=1, during="2026-01").label
    assert label.horizon.total.delta == 1 == label.risk.best_guess
    assert "promises nothing for the whole person" in " ".join(label.notes)


@pytest.mark.slow
def test_the_lifetime_cap(tmp_path):
    project = daily(tmp_path, lifetime=3)
    with pytest.raises(BudgetError, match="each who epsilon 7"):
        project.query(COUNT, epsilon=1, during="2026-W02", each=True).release()
    project.query(COUNT, epsilon=1, during="2026-01-01..2026-01-03").release()
    plan = project.query(COUNT, epsilon=1, during="2026-02-01")
    assert "lifetime cap of epsilon 3" in plan.describe()
    with pytest.raises(InputError, match="only be raised"):
        project.raise_budget(lifetime=2, reason="Less")
    project.raise_budget(lifetime=4, reason="One more day")
    assert plan.release().label.horizon.cap.exact == ("4", "1/250000")


def test_a_policy_counts_the_whole_person(tmp_path):
    project = daily(tmp_path)
    (tmp_path / "policy.toml").write_text("limits = [{ epsilon = 4 }]")
    edit(project, lambda document: document["budget"].update(policy="policy.toml"))
    project.query(COUNT, epsilon=1, during="2026-01-01..2026-01-03").release()
    with pytest.raises(BudgetError, match="policy"):
        project.query(COUNT, epsilon=1, during="2026-02-01..2026-02-02").release()


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["unit"].update(period="week"),
        lambda d: d["unit"].update(timezone="Asia/Tokyo"),
        lambda d: d["budget"].update(lifetime=9),
        lambda d: d["budget"].pop("lifetime"),
        lambda d: d["tables"]["t"].update(time="left"),
    ],
)
def test_what_defines_a_period_cannot_be_edited(tmp_path, change):
    edit(project := daily(tmp_path, visits(1, 1).assign(left=lambda f: f["at"]), lifetime=5), change)
    with pytest.raises(LedgerError):
        dither.open(project.folder)


def test_days_end_at_midnight_in_the_stated_zone(tmp_path):
    times = ["2026-03-28T22:59:59Z", "2026-03-28 23:30", "2026-03-28T23:00:00Z", "2026-03-29 02:30", "2026-03-29T21:59:00Z", "2026-03-29T22:00:00Z", ""]  # fmt: skip
    pd.DataFrame({"who": range(7), "at": times}).to_csv(tmp_path / "t.csv", index=False)
    options = {"unit": "who", "time": "AT", "period": "day", "timezone": "Europe/Berlin", "epsilon": 10**4}
    project = dither.init(tmp_path / "t.csv", project=tmp_path, **options)
    when = {"during": "2026-03-28..2026-03-30"}
    assert [row["n"] for row in exact(project, each=True, **when)] == [2, 3, 1]
    by_day = project.query(
        'SELECT CAST("at" AS DATE), COUNT(*) AS n FROM t GROUP BY 1', epsilon=1000, delta=0, **when
    )
    rows = by_day.release(seed=0, notify=(notes := Notes())).to_dicts()
    assert [row["n"] for row in rows] == [2, 3, 1]
    assert "1 of 7 rows have no who or no at" in notes


@pytest.mark.slow
def test_rows_reached_by_a_foreign_key_lie_in_their_parents_period(tmp_path):
    orders = visits(50, 2).assign(id=range(100))
    project = daily(tmp_path, orders, epsilon=10**4)
    project.add(pd.DataFrame({"order_id": [0, 0, 1, 2]}), via="order_id=t.id", name="items")
    assert exact(project, "SELECT COUNT(*) AS n FROM items", during="2026-01-01") == [{"n": 3}]
    orders.assign(id=orders.who).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="more than one who-day"):
        exact(project, "SELECT COUNT(*) AS n FROM items", during="2026-01-01")
    with pytest.raises(InputError, match="no column 'at'"):
        project.add(pd.DataFrame({"who": [1]}), name="people")


def test_a_time_column_alone_leaves_the_whole_person_as_the_unit(tmp_path):
    project = daily(tmp_path, period=None, epsilon=2000)
    assert exact(project, "SELECT COUNT(DISTINCT who) AS who, COUNT(*) AS n FROM t", during="2026-01") == [
        {"who": 300, "n": 9300}
    ]
    project.query(COUNT, epsilon=1, during="2025").release(notify=(notes := Notes()), yes=True)
    assert "Serious: t.parquet has no rows for 2025-01..2025-12" in notes
    assert project.ledger()["spent"]["epsilon"] == 1001 and project.label().horizon is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "day"}, "needs a time column"),
        ({"time": "page"}, "cannot be the time column"),
        ({"time": "at", "period": "year"}, "'day', 'week' or 'month'"),
        ({"time": "at", "timezone": "Mars/Olympus"}, "not a time zone"),
        ({"time": "at", "lifetime": 5}, "with a period"),
        ({"split": {"x": 5}}, "as rho"),
    ],
)
def test_mistakes_at_the_start(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        project_of(tmp_path, visits(2, 2), unit="who", **options)
    assert not (tmp_path / "dither.ledger").exists()


@pytest.mark.slow
def test_from_the_command_line(tmp_path):
    visits().to_csv(tmp_path / "t.csv", index=False)
    started = cli(
        "init", "t.csv", "--unit", "who", "--time", "at", "--period", "week", "--epsilon", 2, cwd=tmp_path
    )
    assert "no lifetime cap" in started.stdout
    done = cli("synth", "t", "--during", "2026-W02..2026-W03", "--epsilon", 2, "-o", "made.csv", cwd=tmp_path)
    assert "each who has now lost epsilon 4" in " ".join(done.stderr.split())
    assert pd.read_csv(tmp_path / "made.csv")["at"].dropna().between("2026-01-05", "2026-01-19").all()
    assert "Whole person   epsilon 4" in cli("ledger", cwd=tmp_path).stdout
    assert (
        "Whole person   Over 2026-W02..2026-W03, each who loses epsilon 4"
        in cli("label", cwd=tmp_path).stdout
    )


def test_a_row_cannot_be_given_a_second_period(tmp_path):
    (tmp_path / "t.csv").write_text("who,at,left\n1,13/02/2026,2026-02-14\n")
    project = dither.init(
        tmp_path / "t.csv", unit="who", time="at", period="day", epsilon=1, project=tmp_path
    )
    with pytest.raises(InputError, match="cannot be both"):
        project.add(tmp_path / "t.csv", name="again", time="left")
    declare(project, "t", "at", format="%m/%d/%Y")
    with pytest.raises(LedgerError, match="%d/%m/%Y"):
        dither.open(tmp_path)


@pytest.mark.slow
def test_previews_and_scores_are_for_the_days_that_are_read(tmp_path):
    project = daily(tmp_path, visits(300, 31), epsilon=100)
    project.profile("t", epsilon=50, columns=["x"], during="2026-01").release()

    def margin(during):
        return project.query("SELECT AVG(x) FROM t", epsilon=1, during=during).label.accuracy[0].margin

    assert margin("2026-01-04") == pytest.approx(31 * margin("2026-01"), rel=0.3)
    assert project.evaluate("t", visits(300, 1), during="2026-01-01")["distances"]["one_way"] == 0
