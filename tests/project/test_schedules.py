"""Declared releases: running them, looking ahead, and approval."""

import datetime as dt
import json
import shutil
import sys

import pandas as pd
import pytest
from core.test_periods import COUNT, daily, losses, visits
from hardship import FORKS, Running
from support import cli, declare, edit

from dither import BudgetError, InputError
from dither._internal.project import schedules
from dither._internal.project.declared import Declared

RELEASE = {"sql": COUNT, "epsilon": 0.5, "every": "day", "output": "out/{period}.csv"}
RELEASE |= {"start": dt.date(2026, 1, 1), "end": dt.date(2026, 1, 10)}


@pytest.fixture
def today(monkeypatch):
    def move(day):
        monkeypatch.setattr("dither._internal.spec.calendar.today", lambda _: dt.date.fromisoformat(day))

    move("2026-01-04")
    return move


def scheduled(folder, release=(), frame=None, **options):
    project = daily(folder, visits(300, 12) if frame is None else frame, **options)
    edit(project, lambda document: document.update(releases={"views": RELEASE | dict(release)}))
    return project


def change(project, **settings):
    edit(project, lambda document: document["releases"]["views"].update(settings))


def ready(project, *periods):
    (project.folder / "ready").mkdir(exist_ok=True)
    for period in periods:
        (project.folder / "ready" / period).touch()


def statuses(project, count=4, **options):
    return [step.status for step in project.run(**options)[:count]]


@pytest.mark.slow
def test_it_waits_for_the_period_to_end_and_for_its_marker_and_never_pays_twice(tmp_path, today):
    project = scheduled(tmp_path)
    ready(project, "2026-01-01", "2026-01-03", "2026-01-04")
    assert statuses(project) == ["released", "waiting", "released", "later"]
    assert pd.read_csv(tmp_path / "out" / "2026-01-03.csv").to_dict("records") == project.recall(2).to_dicts()
    (tmp_path / "out" / "2026-01-01.csv").unlink()
    change(project, sql="SELECT COUNT(x) FROM t")
    edit(project, lambda document: document["tables"]["t"].update(version=2))
    assert statuses(project) == ["done", "waiting", "done", "later"]
    ready(project, "2026-01-02")
    today("2026-01-05")
    assert statuses(project) == ["done", "released", "done", "released"]
    assert losses(project) == ({"2026-01-01..2026-01-04": "1/2"}, "2")
    assert len(list((tmp_path / "out").iterdir())) == 3


@pytest.mark.slow
def test_an_answer_from_before_the_data_was_ready_is_not_published(tmp_path, today):
    project = scheduled(tmp_path, {"ready": False})
    early = project.query(COUNT, epsilon="0.5", during="2026-01-01")
    early.release()
    assert project.run()[0].number == 2 == early.release().label.release


@pytest.mark.slow
def test_an_output_that_failed_is_written_later_for_free(tmp_path, today, monkeypatch):
    def full(*_, **__):
        raise InputError("No space left")

    project = scheduled(tmp_path, {"ready": False})
    with monkeypatch.context() as patch:
        patch.setattr("dither._internal.core.release.result.Release.write", full)
        assert statuses(project) == ["failed", "failed", "failed", "later"]
    project.approve("views", reason="Fine", until="2026-02")
    project.approve("views", reason="Second thoughts", revoke=True)
    assert statuses(project, 1) == ["unapproved"]
    project.approve("views", reason="Fine after all", until="2026-02")
    assert statuses(project) == ["released", "released", "released", "later"]
    assert losses(project) == ({"2026-01-01..2026-01-03": "1/2"}, "3/2")


def test_a_failure_after_the_charge_is_paid_again_only_on_request(tmp_path, today, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    today("2026-01-02")
    project = scheduled(tmp_path, {"ready": False})
    with monkeypatch.context() as patch:
        patch.setattr("dither._internal.kinds.query.plan.QueryPlan.run", exhausted)
        assert statuses(project, 1) == ["failed"]
    visits(301, 12).to_parquet(tmp_path / "t.parquet")  # on the same rows, the next run would finish it
    assert "--retry" in project.run()[0].detail
    assert (statuses(project, 1, retry=True), losses(project)[1]) == (["released"], "1")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_runs_that_overlap_release_each_period_once(tmp_path):
    project = scheduled(tmp_path, {"ready": False, "end": dt.date(2026, 1, 2)})
    start = FORKS.Barrier(4)
    assert [run.wait().status for run in [Running(tmp_path, ["run"], start.wait) for _ in range(4)]] == [
        0
    ] * 4
    assert losses(project)[1] == "1"


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"period": None, "epsilon": 1.7}, {"lifetime": 1.7}])
def test_the_forecast_names_the_day_on_which_a_run_is_first_refused(tmp_path, today, options):
    project = scheduled(tmp_path, {"ready": False}, **options)
    (tmp_path / "t.parquet").rename(tmp_path / "away")
    forecast = project.forecast()
    assert (forecast.ends.due, forecast.ends.period, forecast.total.epsilon) == (
        dt.date(2026, 1, 5),
        "2026-01-04",
        5,
    )
    assert [point.person for point in forecast.points] == [i / 2 for i in range(11)]
    (tmp_path / "away").rename(tmp_path / "t.parquet")
    today("2026-01-05")
    assert statuses(project) == ["released"] * 3 + ["refused"]


def test_rhythms_share_one_total(tmp_path):
    project = daily(tmp_path, visits(1, 1), rho=1)
    release = {key: value for key, value in RELEASE.items() if key != "epsilon"}
    edit(project, lambda d: d.update(releases={"v": release | {"rho": 0.02, "end": dt.date(2026, 12, 31)}}))
    errors = {rhythm.name: rhythm.error for rhythm in project.forecast().rhythms}
    assert (errors["Daily"], errors["Weekly"]) == pytest.approx((5, 5 * (53 / 365) ** 0.5))
    assert errors["A daily stream"] < 5 / 3.5


@pytest.mark.slow
def test_a_monthly_report_over_three_months_and_a_snapshot(tmp_path, today):
    today("2026-05-01")
    monthly = {"every": "month", "start": dt.date(2026, 3, 15), "end": dt.date(2026, 4, 1), "ready": False}
    project = scheduled(tmp_path / "a", monthly | {"window": 3}, period="month")
    project.run(yes=True)
    assert losses(project) == ({"2026-01": "1/2", "2026-02..2026-03": "1", "2026-04": "1/2"}, "3")
    project = scheduled(tmp_path / "b", monthly, period=None)
    edit(project, lambda document: document["tables"]["t"].pop("time"))
    assert [step.number for step in project.run()] == [1, 2] and project.label().covers is None


@pytest.mark.slow
def test_approval_reserves_budget_until_it_is_used_withdrawn_or_expired(tmp_path, today):
    def fits(epsilon):
        return "would be refused" not in project.query("SELECT SUM(x) FROM t", epsilon=epsilon).describe()

    project = scheduled(tmp_path, {"ready": False, "approval": True}, period=None, epsilon=4)
    assert statuses(project, 1) == ["unapproved"]
    with pytest.raises(BudgetError, match="views/2026-01-09"):
        project.approve("views", reason="All of it", until="2026-01")
    project.approve("Views", reason="One week", until="2026-01-08", by="Privacy office")
    assert fits("0.5") and not fits("0.51")
    with pytest.raises(BudgetError, match="reserved for views"):
        project.query(COUNT, epsilon=1).release()
    assert statuses(project) == ["released"] * 3 + ["later"]
    assert fits("0.5") and not fits("0.51")
    assert project.ledger()["approvals"][0]["reserved"]["epsilon"] == 2
    today("2026-01-09")
    assert fits("2.5") and "expired" in project.run()[3].detail
    project.approve("views", reason="Again", until="2026-01-09")
    assert not fits("0.01")
    project.approve("views", reason="Not needed", revoke=True)
    assert fits("2.5") and "withdrawn" in project.run()[3].detail


def test_a_reservation_holds_its_own_periods_and_its_part_of_the_cap(tmp_path, today):
    project = scheduled(tmp_path, lifetime=6)
    project.approve("views", reason="Fine", until="2026-02")
    for during, epsilon in (("2026-01-10", "0.6"), ("2026-01-11..2026-01-12", "0.6")):
        with pytest.raises(BudgetError, match="reserved"):
            project.query(COUNT, epsilon=epsilon, during=during).release()
    project.query(COUNT, epsilon=1, during="2026-01-11").release()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edited", "needs_approval"),
    [
        (lambda p: change(p, sql="SELECT COUNT(*) AS n FROM t WHERE x > 0"), True),
        (lambda p: change(p, epsilon=0.6), True),
        (lambda p: change(p, window=2), True),
        (lambda p: change(p, end=dt.date(2027, 1, 1)), True),
        (lambda p: declare(p, "t", "page", values=["home"]), True),
        (lambda p: change(p, sql="select count(*) as n\nfrom T", output="{period}.json"), False),
        (lambda p: edit(p, lambda d: d["tables"]["t"].update(version="later")), False),
    ],
)
def test_a_changed_plan_needs_approval_again(tmp_path, today, edited, needs_approval):
    project = scheduled(tmp_path, {"ready": False})
    project.approve("views", reason="Fine", until="2026-02")
    edited(project)
    assert project.forecast().steps[0].status == ("unapproved" if needs_approval else "due")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": "same.csv"}, r"need \{period\}"),
        ({"end": dt.date(2025, 1, 1)}, "from start to end"),
        ({"end": dt.date(8000, 1, 1)}, "10,000"),
        ({"synth": "t"}, "exactly one"),
        ({"sql": "SELECT * FROM t"}, "In the declared release views"),
    ],
)
def test_mistakes_in_a_declaration(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        scheduled(tmp_path, settings).forecast()


@pytest.mark.slow
def test_from_the_command_line(tmp_path):
    ready(scheduled(tmp_path, {"approval": True}, lifetime=4), "2026-01-01")
    ahead = cli("run", "--dry-run", cwd=tmp_path)
    assert "It ends on 2026-01-10" in ahead.stdout and "A daily stream" in ahead.stdout
    assert (tmp_path / "horizon.png").read_bytes().startswith(b"\x89PNG")
    assert cli("run", cwd=tmp_path).returncode == 1
    assert cli("budget", "--lifetime", 5, "--reason", "All ten days", cwd=tmp_path).returncode == 0
    approved = cli("approve", "views", "--reason", "Fine", "--until", "2999", cwd=tmp_path)
    assert "Planned release" in approved.stdout and "10 releases are reserved" in approved.stdout
    done = cli("run", "--json", cwd=tmp_path)
    assert (done.returncode, [step["status"] for step in json.loads(done.stdout)[:2]]) == (
        0,
        ["released", "waiting"],
    )


def test_only_the_plan_that_was_shown_is_approved(tmp_path, today):
    project = scheduled(tmp_path)
    shown = Declared.find(project, [])[0].digest
    change(project, epsilon=1)
    with pytest.raises(InputError, match="nothing was approved"):
        schedules.approve(project, "views", "Fine", "2026-02", "", False, shown)


def test_an_edit_during_a_run_stops_it(tmp_path, today):
    project = scheduled(tmp_path, {"ready": False})
    steps = statuses(project, 2, progress=lambda *_: declare(project, "t", "x", bounds=[0, 2]))
    assert steps == ["released", "failed"]


@pytest.mark.slow
def test_no_period_takes_more_delta_than_was_reserved_and_a_raise_keeps_the_approval(tmp_path, today):
    today("2026-03-01")
    sql = """SELECT CAST("at" AS DATE), COUNT(*) FROM t WHERE "at" < '2026-02-03' GROUP BY 1"""
    project = scheduled(
        tmp_path, {"sql": sql, "every": "month", "end": dt.date(2026, 2, 1), "ready": False}, period="month"
    )
    project.approve("views", reason="Fine", until="2026-03")
    reserved = project.ledger()["approvals"][0]["reserved"]["delta"]
    project.raise_budget(epsilon=2, reason="More")
    assert statuses(project, yes=True) == ["released"] * 2
    assert 0 < project.ledger()["person"]["delta"] <= reserved


def test_the_forecast_does_not_trust_a_reservation_for_a_cheaper_plan(tmp_path, today):
    project = scheduled(tmp_path, period=None, epsilon=5)
    project.approve("views", reason="Fine", until="2026-02")
    change(project, epsilon=1)
    assert project.forecast().ends.period == "2026-01-06"


@pytest.mark.slow
def test_a_lost_store_blocks_no_later_period(tmp_path, today):
    project = scheduled(tmp_path, {"ready": False})
    project.run()
    shutil.rmtree(tmp_path / ".dither")
    (tmp_path / "out" / "2026-01-02.csv").unlink()
    edit(project, lambda document: document.update(releases={"VIEWS": RELEASE | {"ready": False}}))
    today("2026-01-05")
    assert statuses(project) == ["done", "failed", "done", "released"]


def test_two_releases_cannot_share_an_output(tmp_path):
    edit(project := scheduled(tmp_path), lambda document: document["releases"].update(more=RELEASE))
    with pytest.raises(InputError, match="same output"):
        project.run()


@pytest.mark.slow
def test_a_period_with_too_few_people_waits_for_the_stewards_word(tmp_path, today):
    rows = visits(300, 3)
    rows = rows[(rows["at"].dt.day != 2) | (rows.who < 2)]
    project = scheduled(tmp_path, {"ready": False}, rows)
    steps = project.run()
    assert [step.status for step in steps[:3]] == ["released", "failed", "released"]
    assert "too few people" in steps[1].detail and "--during 2026-01-02 --yes" in steps[1].detail
    assert len(project.ledger()["releases"]) == 2
    assert statuses(project, during="2026-01-02", yes=True) == ["released"]


@pytest.mark.slow
def test_a_run_gives_the_notes_and_says_where_the_intervals_are(tmp_path):
    days = {"start": dt.date(2026, 1, 1), "end": dt.date(2026, 1, 2), "ready": False}
    project = scheduled(tmp_path, days)
    done = cli("run", "--during", "2026-01-01", cwd=tmp_path)
    assert f"For 2026-01-01: n: {project.label(1).accuracy[0].description}" in " ".join(done.stdout.split())
    assert "`dither export 1 --intervals`" in done.stderr
    change(project, intervals=True)
    done = cli("run", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)[1]["notes"] == project.label(2).notes and "intervals" not in done.stderr
    assert list(pd.read_csv(tmp_path / "out" / "2026-01-02.csv")) == ["n", "n_low", "n_high"]


@pytest.mark.slow
def test_a_period_with_several_tables_can_be_one_workbook(tmp_path, today):
    project = scheduled(tmp_path, {"sql": f"{COUNT}; {COUNT}", "output": "out/{period}.xlsx"})
    ready(project, "2026-01-01")
    assert statuses(project, 1) == ["released"]
    (written,) = (tmp_path / "out").iterdir()
    sheets = pd.read_excel(written, sheet_name=None, engine="openpyxl")
    assert list(sheets) == ["Contents", "query1", "query2", "Label"]
