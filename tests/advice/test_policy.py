"""An organization's policy, at the gate."""

import re
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import pytest
from support import cli, edit, project_of, spent

import dither
from dither import BudgetError, InputError
from dither._internal.advice.policy import Rules
from dither._internal.core.ledger import Account, Charge, Claim
from dither._internal.spec import Loss

COUNT = "SELECT COUNT(*) FROM t"
MANUAL = (Path(__file__).parents[1].parent / "docs" / "checks.md").read_text("utf-8")
POLICY = re.findall(r"```toml\n(.*?)```", MANUAL, re.S)[1]  # 4 for each person in 6 months, and 10 in all


@pytest.fixture
def project(tmp_path):
    made = project_of(tmp_path, {"x": range(500)}, epsilon=20, delta="1e-6")
    (tmp_path / "policy.toml").write_text(POLICY)
    edit(made, lambda document: document["budget"].update(policy="policy.toml"))
    edit(made, lambda document: document["unit"].update(kind="person"))
    return made


def test_the_gate_enforces_it_and_a_dry_run_says_so(project):
    first, second = (project.query(COUNT, epsilon=amount) for amount in (3, 2))
    first.release()
    assert "It would be refused. The policy 'Data protection office'" in second.describe()
    refused = cli("query", COUNT, "--epsilon", 2, cwd=project.folder)
    assert (refused.returncode, "--epsilon 1 or less, or wait until" in refused.stderr) == (3, True)
    project.query(COUNT, epsilon=1).release()
    assert (first.release().reused, spent(project)) == (True, 4)
    assert not any(point.allowed for point in project.tradeoff(COUNT).points)


@pytest.mark.parametrize(
    "text",
    [None, "", "limits = []", "[[limits]]", "[[limits]]\nepsilon = nan", "[[limit]]\nepsilon = 4", "[[limits]]\nepsilon = 4\nper = 'soon'", "format = 2\n[[limits]]\nepsilon = 4"],
)  # fmt: skip
def test_a_missing_or_malformed_policy_refuses(project, text):
    plan, path = project.query(COUNT, epsilon=1), project.folder / "policy.toml"
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(InputError, match="Nothing is released until"):
        plan.release()
    assert ("would be refused" in plan.describe(), spent(project)) == (True, 0)
    assert "policy-unreadable" in [finding.id for finding in project.check(data=False).findings]


@pytest.mark.parametrize("kind", [None, "event", "device"])
def test_a_limit_for_people_needs_a_unit_that_is_one(project, kind):
    edit(
        project, lambda document: document["unit"].update(kind=kind) if kind else document["unit"].pop("kind")
    )
    with pytest.raises(BudgetError, match="limits for each person"):
        project.query(COUNT, epsilon=1).release()


def test_a_release_that_slips_in_after_the_first_check_still_counts(project):
    def meanwhile(*_):
        project.query(COUNT, epsilon=3).release()

    plan = project.query(
        "SELECT x, COUNT(*) FROM t GROUP BY x", epsilon=2
    )  # its warning comes before the charge
    with pytest.raises(BudgetError, match="at most epsilon 4"):
        plan.release(fresh=True, notify=meanwhile, yes=True)
    assert spent(project) == 3


def test_a_label_cannot_be_written_over_the_policy(project):
    edit(project, lambda document: document["budget"].update(policy="policy.yaml"))
    with pytest.raises(InputError, match="own files"):
        project.write_label(project.folder / "policy.yaml")


def allowed(limit, earlier, asked, today="2026-07-15", currency="epsilon"):
    def loss(amount):
        return Loss(currency, Fraction(str(amount)), Fraction(1, 10**9))

    account = Account("person", {}, "add-remove-unit", loss(100), None)
    account.charges = [
        Charge(0, f"{day}T12:00:00+00:00", "", "", Claim(loss(x)), loss(x), None, False, loss(100), None)
        for day, x in earlier
    ]
    now = datetime.fromisoformat(today).replace(hour=12, tzinfo=UTC)
    try:
        Rules(limits=[limit]).require(None, account, loss(asked), now)
    except BudgetError:
        return False
    return True


def test_the_window_rolls_by_the_calendar():
    limit = {"epsilon": 4, "per": "six months"}
    assert allowed(limit, [("2026-01-14", 4)], 4)
    assert not allowed(limit, [("2026-01-15", 4)], 0.001)
    assert not allowed(limit, [("2026-06-30", 3), ("2025-01-01", 1)], 1.1, today="2026-07-01")
    assert not allowed(limit, [("2027-01-01", 4)], 1)
    assert not allowed({"epsilon": 4}, [("2001-01-01", 4)], 1)
    assert allowed({"epsilon": 0.3}, [("2026-07-01", 0.1), ("2026-07-02", 0.1)], 0.1)


def test_limits_in_delta_and_in_the_other_currency():
    assert [allowed({"epsilon": 9, "delta": d}, [("2026-07-01", 1)], 1) for d in (2e-9, 1e-9, 0)] == [
        True,
        False,
        False,
    ]
    assert [allowed({"rho": 1}, [("2026-07-01", 1)], x) for x in (1, 1.01)] == [True, False]
    most = dither.explain(rho=0.2).epsilon
    assert [
        allowed({"epsilon": most * f}, [("2026-07-01", 0.1)], 0.1, currency="rho") for f in (1.001, 0.999)
    ] == [True, False]


@pytest.mark.parametrize(
    ("deployment", "expected"),
    [
        ("unit: user\nepsilon: 0.5\nperiod: month\nhorizon: 1 year", []),
        ("unit: user\nepsilon: 0.8\nperiod: month\nhorizon: 1 year", ["policy-exceeded"]),
        ("unit: user\nepsilon: 0.5\nperiod: month", ["policy-exceeded"]),
        ("unit: user\nepsilon: 0.5\nrenews: true", ["policy-exceeded"] * 2),
        ("unit: click\nrho: 0.01", ["policy-unit"]),
    ],
)
def test_another_deployment_can_be_held_to_it(tmp_path, deployment, expected):
    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "d.yaml").write_text(deployment)
    review = dither.check(tmp_path / "d.yaml", policy=tmp_path / "policy.toml")
    assert [finding.id for finding in review.findings if finding.id.startswith("policy")] == expected
