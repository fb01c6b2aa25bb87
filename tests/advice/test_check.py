"""Reviews of deployments and of projects."""

import json
import re
import time
from datetime import date
from pathlib import Path

import pytest
import tomlkit
import yaml
from support import cli, declare, edit, project_of, spent
from typer.testing import CliRunner

import dither
from dither import InputError
from dither._internal.advice.findings import FINDING_IDS
from dither._internal.cli import app

SOUND = {
    "unit": "user",
    "epsilon": 1,
    "population": 100_000,
    "trust": "central",
    "reason": "Agreed with the board.",
}
DAILY = {"epsilon": 0.1, "period": "day", "horizon": "30 days"}
SUMMED = {"epsilon": None, "rho": 0.025, "delta": 1e-7, "releases": 10, "total_delta": 1e-12}
MANUAL = (Path(__file__).parents[1].parent / "docs" / "checks.md").read_text("utf-8")

# Each fault, the finding that it alone causes, and the nearest deployment that is sound.
FAULTS = [
    ("unit-oversold", "serious", {"unit": "page view", "advertised_scope": "person"}, {"advertised_scope": "person"}),
    ("unit-oversold", "serious", {**DAILY, "unit": "user-day", "advertised_scope": "person"}, {**DAILY, "unit": "user-day"}),
    ("event-level-unit", "warning", {"unit": "order_id"}, {"unit": "CustomerID"}),
    ("unclear-unit", "note", {"unit": "tailnum"}, {"unit": "tailnum", "scope": "person"}),
    ("no-unit", "serious", {"unit": None}, {}),
    ("no-parameters", "serious", {"epsilon": None}, {"epsilon": None, "rho": 0.01}),
    ("no-horizon", "serious", {"period": "year"}, {"period": "year", "horizon": "5 years"}),
    ("no-horizon", "serious", {"unit": "user-day"}, {"unit": "user-day", "releases": 1}),
    ("total-in-name-only", "serious", {"epsilon": 50}, {"epsilon": 10}),
    ("total-in-name-only", "serious", {**DAILY, "epsilon": 1}, DAILY),
    ("total-in-name-only", "serious", {"total_epsilon": 50}, {"total_epsilon": 5}),
    ("total-high", "warning", {"epsilon": 12}, {}),
    ("total-understated", "serious", {**DAILY, "total_epsilon": 0.1}, {**DAILY, "total_epsilon": 3}),
    ("delta-too-large", "serious", {"delta": 1e-5}, {"delta": 1e-7}),
    ("delta-too-large", "warning", {**DAILY, "delta": 1e-7}, {**DAILY, "delta": 1e-9}),
    ("delta-not-composed", "serious", {**DAILY, "delta": 1e-9, "total_epsilon": 3, "total_delta": 1e-9}, {**DAILY, "delta": 1e-9, "total_epsilon": 3, "total_delta": 3e-8}),
    ("no-horizon", "serious", {**DAILY, "renews": True}, DAILY),
    ("event-level-unit", "warning", {"unit": "all rows of one user session"}, {"unit": "user, with all their records"}),
    ("event-level-unit", "warning", {"unit": "record_number"}, {"unit": "MedicalRecordNumber"}),
    ("no-horizon", "serious", {"unit": "user_date"}, {"unit": "user_update"}),
    ("delta-too-large", "serious", {"total_delta": 0.1}, {"total_delta": 1e-9}),
    ("delta-not-composed", "serious", {"epsilon": 0.1, "releases": 100, "total_epsilon": 6.5}, {"epsilon": 0.1, "releases": 100, "total_epsilon": 6.5, "total_delta": 1e-9}),
    ("total-understated", "serious", {**SUMMED, "total_epsilon": 3.9}, {**SUMMED, "total_epsilon": 5.2}),
    ("conversion-understated", "warning", {"mu": 1.5, "epsilon": 8, "delta": 1e-7}, {"mu": 1.5, "epsilon": 8.6, "delta": 1e-7}),
    ("no-delta", "warning", {"definition": "renyi"}, {"definition": "renyi", "alpha": 10}),
    ("no-delta", "warning", {"definition": "zcdp"}, {"definition": "zcdp", "delta": 1e-9}),
    ("no-delta", "warning", {"definition": "approximate"}, {"definition": "approximate", "delta": 1e-9}),
    ("relaxation-called-pure", "serious", {"definition": "pure", "delta": 1e-9}, {"definition": "pure", "delta": 0}),
    ("relaxation-called-pure", "serious", {"definition": "pure", "rho": 0.01}, {"definition": "zcdp", "rho": 0.01}),
    ("conversion-understated", "warning", {"rho": 0.25, "epsilon": 4.4, "delta": 1e-10}, {"rho": 0.25, "epsilon": 4.7, "delta": 1e-10}),
    ("central-figure-untrusted-server", "serious", {"server_trusted": False, "trust": "Central"}, {"server_trusted": False, "trust": "local"}),
    ("analyst-collusion", "warning", {"budget_per_analyst": True}, {"analysts": 30}),
    ("analyst-collusion", "serious", {"budget_per_analyst": True, "analysts": 30}, {"budget_per_analyst": True, "analysts": 1}),
    ("bounds-from-data", "serious", {"bounds_from": "data"}, {"bounds_from": "private"}),
    ("keys-from-data", "serious", {"keys_from": "data"}, {"keys_from": "public"}),
    ("exact-invariants", "warning", {"invariants": ["state totals"]}, {"invariants": []}),
    ("seeded-noise", "serious", {"seeded": True}, {"seeded": False}),
    ("labels-only", "warning", {"protects": "labels"}, {"protects": "everything"}),
    ("pretraining-overlap", "serious", {"pretraining": "overlapping"}, {"pretraining": "disjoint"}),
    ("predicts-the-secret", "serious", {"predicts": ["HIV"], "secrets": ["hiv"]}, {"predicts": ["cost"], "secrets": ["hiv"]}),
    ("no-reason", "warning", {"reason": " "}, {}),
]  # fmt: skip


def described(folder, changes, suffix=".toml"):
    facts = {key: value for key, value in (SOUND | changes).items() if value is not None}
    path = folder / f"deployment{suffix}"
    path.write_text(tomlkit.dumps(facts) if suffix == ".toml" else yaml.safe_dump(facts), encoding="utf-8")
    return path


def found(review):
    return [(finding.id, finding.severity) for finding in review.findings]


@pytest.mark.parametrize(("id", "severity", "faulty", "sound"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_each_fault_is_found_and_its_sound_twin_passes(tmp_path, id, severity, faulty, sound):
    for suffix in (".toml", ".yaml"):
        assert found(dither.check(described(tmp_path, faulty, suffix))) == [(id, severity)]
        assert found(dither.check(described(tmp_path, sound, suffix))) == []
    assert f"`{id}`" in MANUAL


def test_deltas_that_leave_no_room_for_a_tighter_composition_are_a_finding(tmp_path):
    path = described(tmp_path, {"epsilon": 0.01, "delta": 0.01, "releases": 200, "composition": "optimal"})
    assert found(dither.check(path)) == [("delta-too-large", "serious")]


def test_the_exit_status_follows_the_chosen_severity(tmp_path):
    path = described(tmp_path, {"epsilon": 12, "name": "\x1b[2J"})
    lenient = CliRunner().invoke(app, ["check", str(path)])
    strict = CliRunner().invoke(app, ["check", str(path), "--fail-on", "warning", "--json"])
    assert (lenient.exit_code, strict.exit_code, "\\x1b[2J" in lenient.stdout) == (0, 1, True)
    assert json.loads(strict.stdout)["findings"][0].keys() >= {"id", "severity", "reason", "fix"}
    assert found(dither.check(path, ignore="total-high")) == []


def test_an_id_that_no_finding_has_cannot_be_ignored(tmp_path):
    path, project = described(tmp_path, {"epsilon": 12}), project_of(tmp_path, {"g": ["a", "b"]})
    for ignore in ("total-hihg", ["no-reason", "total-hihg"]):
        for target in (path, project.folder):
            with pytest.raises(InputError, match=r"no finding 'total-hihg'\. Did you mean 'total-high'"):
                dither.check(target, ignore=ignore)
    assert found(dither.check(path, ignore=["Total-High", "seeded-noise"])) == []
    assert "no-reason" not in dict(found(project.check(ignore="no-reason", data=False)))


def test_the_manual_lists_every_finding():
    assert [id for id in FINDING_IDS if f"`{id}`" not in MANUAL] == []


def test_the_manuals_example_gets_remedies_with_figures(tmp_path):
    (tmp_path / "d.toml").write_text(re.findall(r"```toml\n(.*?)```", MANUAL, re.S)[0])
    (high,) = [f for f in dither.check(tmp_path / "d.toml").findings if f.id == "total-in-name-only"]
    _, rho, sampling, shuffling, fewer = high.remedies
    assert ("epsilon 360" in high.reason, "5 of the 180" in fewer) == (True, True)
    assert str(dither.explain(epsilon=2, releases=180, sample=0.01)._guarantee) in sampling
    assert dither.explain(rho=re.search(r"or (\S+) a release", rho)[1], releases=180).epsilon <= 10
    assert float(re.search(r"total epsilon ([\d.]+)", shuffling)[1]) < 20
    many = dither.check(described(tmp_path, {"epsilon": 0.01, "releases": 5000})).findings[0]
    assert "optimal composition" in many.remedies[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.toml", "epsilon = nan"),
        ("d.toml", "epsilom = 1"),
        ("d.toml", "epsilon = "),
        ("d.toml", ""),
        ("d.toml", "a = " + "[" * 5000),
        ("d.toml", "releases = " + "9" * 5000),
        ("d.toml", 'epsilon = 1\nperiod = "minute"\nhorizon = "999 years"'),
        ("d.toml", 'epsilon = 1\nhorizon = "1 year"'),
        ("d.toml", 'rho = 1\ncomposition = "optimal"'),
        ("d.toml", b"name = '\xff'"),
        ("d.yaml", "epsilon: .nan"),
        ("d.yaml", "epsilon: 1:30"),
        ("d.yaml", "epsilon: 50\nepsilon: 1"),
        ("d.yaml", "a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]"),
        ("d.yaml", "[" * 100_000),
        ("d.yaml", "# padding\n" * 100_000),
        ("d.yaml", "- epsilon: 1"),
        ("d.yaml", "? [a]\n: 1"),
        ("d.yaml", "epsilon: !!python/object/apply:os.getcwd []"),
        ("d.yaml", "url_slug: a\ndeployment: [1]"),
        ("d.txt", "epsilon = 1"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_files_are_refused_quickly(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    start = time.process_time()
    with pytest.raises(InputError, match=re.escape(name)):
        dither.check(tmp_path / name)
    assert time.process_time() - start < 3


def test_a_project_with_a_budget_of_fifty_fails(tmp_path):
    project_of(tmp_path, {"x": [1]}, epsilon=50, delta="1e-9")
    result = cli("check", "--json", cwd=tmp_path)
    assert result.returncode == 1
    assert [f["id"] for f in json.loads(result.stdout)["findings"]] == ["total-in-name-only", "no-reason"]


@pytest.fixture
def visits(tmp_path):
    rows = {
        "patient_id": [i // 2 for i in range(200)],
        "cost": [5] * 199 + [8137],
        "ward": ["a"] * 199 + ["rare"],
    }
    return lambda **options: project_of(
        tmp_path, rows, **{"epsilon": 1, "delta": "1e-9", "reason": "Agreed."} | options
    )


def test_declarations_copied_from_the_data_are_found_and_never_quoted(visits):
    project = visits(unit="patient_id")
    declare(project, "t", "cost", bounds=[0, 10_000])
    declare(project, "t", "ward", values=["a", "b", "rare"])
    assert found(project.check()) == []
    declare(project, "t", "cost", bounds=[0, 8137])
    declare(project, "t", "ward", values=["a", "rare"])
    review = project.check()
    assert found(review) == [("bounds-from-data", "serious"), ("keys-from-data", "serious")]
    assert (review.steward_only, re.search("8137|rare", review.to_json()), spent(project)) == (True, None, 0)
    (project.folder / "t.parquet").unlink()
    assert found(project.check()) == [("data-not-read", "note")]
    assert (found(project.check(data=False)), project.check(data=False).steward_only) == ([], False)


def test_rows_sold_as_people_are_found(visits):
    project = visits(yes=True)
    assert found(project.check()) == [("unit-oversold", "serious")]
    edit(project, lambda document: document["unit"].update(kind="event"))
    assert found(project.check()) == found(project.check(data=False)) == [("event-level-unit", "warning")]


@pytest.mark.parametrize(("column", "id"), [("order_id", "event-level-unit"), ("user_day", "no-horizon")])
def test_a_unit_named_like_less_than_a_person_is_questioned_until_declared(tmp_path, column, id):
    project = project_of(tmp_path, {column: [1, 2]}, unit=column, epsilon=1, delta=0, reason="Agreed.")
    assert [finding.id for finding in project.check(data=False).findings] == [id]
    edit(project, lambda document: document["unit"].update(kind="person"))
    assert found(project.check(data=False)) == []


def test_a_project_answers_for_its_delta_invariants_and_seeds(visits):
    project = visits(unit="patient_id", delta="0.02")
    edit(project, lambda document: document.update(sharing={"invariants": ["beds"]}))
    project.query("SELECT COUNT(*) FROM t", epsilon=0.5).release(seed=1, yes=True)
    assert [f.id for f in dither.check(project.folder).findings] == [
        "delta-too-large",
        "seeded-noise",
        "exact-invariants",
    ]


def test_round_bounds_that_the_data_happens_to_meet_are_not_suspect(tmp_path):
    rows = {"age": [5] * 9 + [120], "day": [date(2024, 5, 5)] * 9 + [date(2024, 12, 31)]}
    declared = {"age": {"bounds": [0, 120]}, "day": {"bounds": ["2024-01-01", "2024-12-31"]}}
    assert found(project_of(tmp_path, rows, declared, epsilon=1, delta=0, reason="Agreed.").check()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lifetime", "ids"), [(None, ["no-horizon", "total-in-name-only"]), (12, ["total-high"]), (3, [])]
)
def test_a_budget_for_each_day_is_reviewed_for_the_whole_person(tmp_path, lifetime, ids):
    options = {"unit": "who", "time": "day", "period": "day", "lifetime": lifetime, "reason": "Agreed."}
    project = project_of(tmp_path, {"who": [1], "day": [date(2024, 1, 1)]}, epsilon=1, delta=0, **options)
    project.query("SELECT COUNT(*) FROM t", epsilon=1, during="2024-01-01..2024-01-02").release(yes=True)
    assert [finding.id for finding in project.check().findings] == ids
    assert "has lost epsilon 2" in project.check().summary


@pytest.mark.parametrize(
    ("facts", "limit", "exceeded"),
    [
        ('unit = "user"\nepsilon = 1', 'per = "6 months"', False),
        ('unit = "user"\nepsilon = 1\ntotal_epsilon = 50', 'per = "6 months"', True),
        ('unit = "user-day"\nepsilon = 1', 'per = "6 months"', True),
        ('unit = "user"\nepsilon = 1\nbudget_per_analyst = true\nanalysts = 30', 'per = "6 months"', True),
        ('unit = "user"\nepsilon = 0.01\nperiod = "day"\nhorizon = "90 days"', "", False),
        ('unit = "user"\nepsilon = 0.01\nperiod = "day"\nhorizon = "90 days"\nrenews = true', "", True),
        ('unit = "user"\nepsilon = 1\nbudget_per_analyst = true', "", True),
        ('unit = "user"\nepsilon = 1\ndefinition = "approximate"', "delta = 1e-6", True),
        ('unit = "user"\nepsilon = 1\ndelta = 0', "delta = 1e-6", False),
        ('unit = "user"\nepsilon = 8\ntotal_epsilon = 1', "", True),
        ('unit = "user"\nrho = 1e-6\ndelta = 1e-9\nreleases = 100\nperiod = "minute"', 'per = "hour"', False),
        ('unit = "user"\nrho = 1e-8\ndelta = 1e-9\nreleases = 100\nperiod = "minute"', 'per = "year"', True),
        ('unit = "user"\nrho = 0.01\ncomposition = "zcdp"\ntotal_epsilon = 3', "", False),
        ('unit = "user"\nepsilon = 0.1\nalpha = 20\ncomposition = "renyi"\ntotal_epsilon = 3', "", False),
    ],
)
def test_a_policy_counts_all_that_a_deployment_can_spend(tmp_path, facts, limit, exceeded):
    (tmp_path / "d.toml").write_text(facts)
    (tmp_path / "p.toml").write_text(f"[[limits]]\nepsilon = 4\n{limit}")
    review = dither.check(tmp_path / "d.toml", policy=tmp_path / "p.toml")
    assert ("policy-exceeded" in [finding.id for finding in review.findings]) == exceeded


def test_a_review_that_cannot_count_a_whole_year_says_how_far_it_got(tmp_path):
    (tmp_path / "d.toml").write_text('unit = "user"\nepsilon = 1e-6\nreleases = 100\nperiod = "minute"')
    assert dither.check(tmp_path / "d.toml").summary.endswith("after 10,000,000 releases.")
