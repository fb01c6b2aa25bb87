"""Analysts' tokens and allowances, in both kinds of ledger."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from support import cli, project_of, spent

from dither import BudgetError, InputError
from dither._internal.core.ledger import entries
from dither._internal.spec import calendar

COUNT = "SELECT COUNT(*) AS n FROM t"


@pytest.fixture
def project(tmp_path, database):
    project = project_of(tmp_path, {"u": range(300)}, epsilon=1, unit="u")
    if database:
        database.take(project)
    return project


def ask(project, analyst, epsilon, **options):
    plan = project.query(COUNT, epsilon=epsilon, **options)
    return replace(plan._gate, analyst=analyst).release(plan._plan, fresh=True)


def travel(monkeypatch, days):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days)

    for module in (calendar, entries):
        monkeypatch.setattr(module, "datetime", Later)


@pytest.mark.slow
def test_the_commands_print_the_token_alone_and_keep_only_its_hash(project):
    added = cli("token", "add", "Sales", "--epsilon", "0.5", "--monthly", cwd=project.folder)
    (token,) = added.stdout.split()
    assert len(token) > 40
    assert token not in str(project._gate().ledger.chain())
    assert not any(
        token.encode() in file.read_bytes() for file in project.folder.rglob("*") if file.is_file()
    )
    assert "0.25" in cli("token", "change", "sales", "--epsilon", "0.25", cwd=project.folder).stdout
    assert "revoked" in cli("token", "revoke", "SALES", cwd=project.folder).stdout
    (listed,) = json.loads(cli("token", "list", "--json", cwd=project.folder).stdout)
    assert (listed["name"], listed["left"]["epsilon"], listed["renews"][-3:]) == ("Sales", 0.25, "-01")


@pytest.mark.slow
def test_allowances_lie_inside_the_one_budget(project):
    for name in "ab":
        project.add_token(name, epsilon="0.6")
    assert ask(project, "a", "0.6").label.interactive
    with pytest.raises(BudgetError, match=r"your allowance.*used up.*Ask the steward"):
        ask(project, "a", "0.01")
    with pytest.raises(BudgetError, match=r"only epsilon 0\.4"):
        ask(project, "b", "0.5")
    ask(project, "b", "0.4")
    assert [release["analyst"] for release in project.ledger()["releases"]] == ["a", "b"]


def test_a_change_keeps_a_delta_that_the_steward_chose(tmp_path):
    project = project_of(tmp_path, {"u": range(300)}, epsilon=1, delta="1e-6", unit="u")

    def changed(name, **terms):
        project.change_token(name, **terms)
        (allowance,) = (each["allowance"] for each in project.ledger()["analysts"] if each["name"] == name)
        return allowance["epsilon"], allowance["delta"]

    project.add_token("usual", epsilon="0.1")
    project.add_token("pure", epsilon="0.1", delta=0)
    assert changed("usual", epsilon="0.2") == (0.2, 2e-7)
    assert changed("pure", epsilon="0.2") == (0.2, 0)
    assert changed("pure", delta="1e-8") == changed("pure", monthly=True) == (0.2, 1e-8)


@pytest.mark.slow
def test_a_monthly_allowance_renews_and_the_budget_does_not(project, monkeypatch):
    project.add_token("monthly", epsilon="0.3", monthly=True)
    project.add_token("once", epsilon="0.2")
    ask(project, "monthly", "0.3"), ask(project, "once", "0.2")
    travel(monkeypatch, 31)
    ask(project, "monthly", "0.3")
    for name in ("monthly", "once"):
        with pytest.raises(BudgetError, match="allowance"):
            ask(project, name, "0.01")
    travel(monkeypatch, 62)
    with pytest.raises(BudgetError, match=r"only epsilon 0\.2"):
        ask(project, "monthly", "0.3")
    assert spent(project) == Fraction(8, 10)


@pytest.mark.slow
def test_no_charge_follows_a_revocation_or_expiry_and_a_new_token_keeps_the_spending(project, monkeypatch):
    project.add_token("a", epsilon="0.3")
    project.add_token("b", epsilon="0.3", until=datetime.now(UTC).date() + timedelta(1))
    ask(project, "a", "0.2"), ask(project, "b", "0.1")
    project.revoke_token("a")
    travel(monkeypatch, 3)
    for name in "ab":
        with pytest.raises(BudgetError, match="no longer valid"):
            ask(project, name, "0.1")
    project.add_token("A", epsilon="0.3")
    with pytest.raises(BudgetError, match=r"only epsilon 0\.1"):
        ask(project, "a", "0.2")
    project.change_token("a", epsilon="0.1")
    assert [(each["status"], each["left"]["epsilon"]) for each in project.ledger()["analysts"]] == [
        ("active", 0),
        ("expired", 0.2),
    ]


def test_bad_terms_are_refused(project):
    project.add_token("a", epsilon=1)
    for name, terms, message in (
        ("A", {"epsilon": 1}, "has a token already"),
        ("b", {"epsilon": 2}, "inside the project's budget"),
        ("b", {"rho": 1}, "budget is in epsilon"),
        ("b", {}, "how much privacy may be lost"),
        ("b", {"epsilon": 1, "until": "2001-01-01"}, "has passed"),
        ("", {"epsilon": 1}, "name is up to"),
        ("b\x1b[2J", {"epsilon": 1}, "name is up to"),
    ):
        with pytest.raises(InputError, match=message):
            project.add_token(name, **terms)
    with pytest.raises(InputError, match="has no token"):
        project.revoke_token("b")
    assert len(project.ledger()["analysts"]) == 1


def test_with_periods_an_allowance_is_for_each_period_like_the_budget(tmp_path):
    frame = {"u": range(300), "day": [datetime(2025, 3, 1 + i % 2) for i in range(300)]}
    project = project_of(tmp_path, frame, epsilon=1, unit="u", time="day", period="day", lifetime=10)
    project.add_token("a", epsilon="0.5")
    for day in ("2025-03-01", "2025-03-02"):
        ask(project, "a", "0.5", during=day)
    with pytest.raises(BudgetError, match=r"allowance.* for 2025-03-02"):
        ask(project, "a", "0.1", during="2025-03-02..2025-03-03")
    with pytest.raises(BudgetError, match="your share of the lifetime cap, epsilon 5"):
        ask(project, "a", "0.5", during="2025-04-01..2025-04-09")
