"""The ledger and the gate, with the ledger in its file and on PostgreSQL."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction

import duckdb
import numpy as np
import psycopg
import pytest
from support import cli, declare, edit, project_of, spent

import dither
from dither import BudgetError, InputError, LedgerError, ReleaseError
from dither._internal.core.ledger import Claim
from dither._internal.core.release import Outcome, Plan
from dither._internal.errors import MeterError
from dither._internal.spec import Loss

COUNT = "SELECT COUNT(*) AS n FROM t"
SUM = "SELECT SUM(x) AS s FROM t"


@pytest.fixture
def project(tmp_path, database):
    frame = {"u": range(4321), "x": [0.5] * 4321, "g": ["a"] * 4321}
    project = project_of(tmp_path, frame, epsilon=1, delta="1e-6", unit="u")
    if database:
        database.take(project)
    return project


def execute(project, *statements):
    """Run SQL on the ledger itself, and return the last statement's rows."""
    where = project._file.spec().ledger
    if where.url:
        connection = psycopg.connect(
            where.url, autocommit=True, options=f"-c search_path={where.schema_name}"
        )
        statements = [re.sub(r"DROP TRIGGER \w+", r"\g<0> ON entries", text) for text in statements]
    else:
        connection = sqlite3.connect(project.folder / "dither.ledger", isolation_level=None)
    with closing(connection):
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.slow
def test_ten_tenths_fit_exactly_and_no_more(project):
    for _ in range(10):
        project.query("SELECT g, COUNT(*), SUM(x), AVG(x) FROM t GROUP BY g", epsilon=0.1).release(fresh=True)
    assert project.ledger()["left"]["exact"] == ["0", "0"]
    with pytest.raises(BudgetError, match="used up"):
        project.query(COUNT, epsilon=1e-6).release()


@pytest.mark.slow
def test_a_refusal_says_what_is_left_and_what_it_says_would_fit_does(project):
    grouped = "SELECT g FROM t GROUP BY g"
    project.query(grouped, epsilon="0.25", delta="9e-7").release()
    with pytest.raises(
        BudgetError, match=r"only epsilon 0.75, delta 1e-7 is left.*--epsilon 0.75 --delta 1e-7\."
    ):
        project.query(grouped, epsilon=1).release()
    project.query(grouped, epsilon="0.75", delta="1e-7").release()


@pytest.mark.slow
def test_a_release_that_needs_no_delta_takes_none(project):
    assert project.query(COUNT, epsilon="0.5").release().label.guarantee.exact == ("1/2", "0")
    assert project.query("SELECT DISTINCT g FROM t", epsilon="0.5").release().label.guarantee.exact == (
        "1/2",
        "1/2000000",
    )


def test_a_rho_budget(tmp_path):
    project = project_of(tmp_path, {"g": ["a"] * 500}, rho="0.5", delta="1e-8")
    project.query(COUNT, rho="0.25").release()
    label = project.query("SELECT DISTINCT g FROM t", rho="0.25").release().label
    assert label.total.exact == ("1/2", "1/200000000")
    assert (label.total.rho, label.total.delta) == (0.5, 6e-9)
    assert "second delta" in label.total.conversion
    assert 6 < label.total.epsilon < 7


@pytest.mark.slow
def test_the_same_request_is_answered_again_for_free(project):
    first = project.query(SUM, epsilon="0.1").release()
    again = (
        dither.open(project.folder)
        .query('select sum( "X" ) as s -- again\nfrom T;', epsilon=Fraction(1, 10))
        .release()
    )
    assert (first.reused, again.reused) == (False, True)
    assert (
        again.to_dicts(intervals=True)
        == first.to_dicts(intervals=True)
        == project.recall(1).to_dicts(intervals=True)
    )
    assert again.label == first.label
    assert spent(project) == Fraction(1, 10)


@pytest.mark.slow
def test_what_makes_a_request_new(project):
    def paid(epsilon="0.05", **options):
        return not project.query(SUM, epsilon=epsilon).release(**options).reused

    assert paid(seed=1) and paid(seed=1) and paid() and not paid()
    assert paid(fresh=True) and paid("0.06")
    declare(project, "t", "x", bounds=[0, 1])
    assert paid() and not paid()
    edit(project, lambda document: document["tables"]["t"].update(version="2027"))
    assert paid()
    project.raise_budget(epsilon=2, reason="More")
    assert not paid()


@pytest.mark.slow
def test_noise_differs_between_projects_unless_seeded(tmp_path):
    def release(name, seed):
        return project_of(tmp_path / name, {"x": [1.0] * 999}).query(SUM, epsilon=1).release(seed=seed)

    assert release("a", None).to_dicts() != release("b", None).to_dicts()
    seeded = release("c", 5)
    assert seeded.to_dicts() == release("d", 5).to_dicts()
    assert not seeded.label.private


def test_planning_reads_no_rows(project):
    (project.folder / "t.parquet").unlink()
    assert "would cost epsilon 0.5" in str(project.query(SUM, epsilon="0.5"))
    assert "would be refused" in str(project.synth("t", epsilon=2))
    with pytest.raises(InputError, match="does not exist"):
        project.query(SUM, epsilon="0.5").release()
    assert spent(project) == 0


@dataclass(frozen=True, kw_only=True)
class Custom(Plan):
    kind = "custom"
    action: object

    def run(self, data, meter, progress):
        return self.action(data, meter)


def release_custom(project, action):
    cost = Loss("epsilon", Fraction(1, 4))
    project._gate().release(
        Custom(request="test", identity=1, cost=cost, reads={"t": []}, names=[], action=action)
    )


@pytest.mark.slow
def test_the_charge_is_on_disk_before_the_plan_runs_and_outlives_its_failure(project):
    def fail(data, meter):
        assert json.loads(cli("ledger", "--json", cwd=project.folder).stdout)["spent"]["epsilon"] == 0.25
        raise duckdb.ConversionException("Could not convert 'a secret'")

    with pytest.raises(ReleaseError, match="charge stays") as caught:
        release_custom(project, fail)
    assert "secret" not in str(caught.value)
    assert [release["finished"] for release in project.ledger()["releases"]] == [False]
    assert not list((project.folder / ".dither" / "work").glob("work-*"))


def test_a_plan_cannot_spend_beyond_its_charge(project):
    def greedy(data, meter):
        meter.add_noise(data.records("t", ["x"]).sizes().bounded(1, 1), Fraction(1, 2), "count")

    with pytest.raises(MeterError):
        release_custom(project, greedy)


@pytest.mark.slow
def test_no_true_figure_or_duration_is_recorded(project):
    project.query("SELECT g, AVG(x) FROM t GROUP BY g", epsilon=1).release(seed=987654)
    entries = execute(project, "SELECT time, details FROM entries WHERE kind IN ('charge', 'label')")
    assert entries[0][0] == entries[1][0]
    assert not any(secret in str(entries) for secret in ("4321", "4,321", "987654", str(project.folder)))


def test_entries_cannot_be_changed_and_other_relations_are_refused(project):
    for statement in ("UPDATE entries SET amount = '9'", "DELETE FROM entries"):
        with pytest.raises((sqlite3.IntegrityError, psycopg.errors.RaiseException), match="append-only"):
            execute(project, statement)
    with pytest.raises(LedgerError, match="project of its own"):
        project._ledger.charge(Claim(Loss.parse("0.1", None, 0)), "add-remove-edge", "t", "", None)


DAMAGE = {
    "missing": lambda p: (p.folder / "dither.ledger").unlink(),
    "emptied": lambda p: (p.folder / "dither.ledger").write_bytes(b""),
    "garbage": lambda p: (p.folder / "dither.ledger").write_bytes(b"junk" * 999),
    "old copy": lambda p: shutil.copy(p.folder / "backup", p.folder / "dither.ledger"),
    "edited": lambda p: execute(
        p, "DROP TRIGGER no_update", "UPDATE entries SET amount = '0' WHERE kind = 'charge'"
    ),
    "cut short": lambda p: execute(p, "DROP TRIGGER no_delete", "DELETE FROM entries WHERE kind = 'label'"),
    "newer": lambda p: execute(p, "PRAGMA user_version = 99"),
    "budget": lambda p: edit(p, lambda d: d["budget"].update(epsilon=2)),
    "delta": lambda p: edit(p, lambda d: d["budget"].update(delta=0.01)),
    "unit name": lambda p: edit(p, lambda d: d["unit"].update(name="household")),
    "unit column": lambda p: edit(p, lambda d: d["tables"]["t"].update(unit="g")),
    "new table": lambda p: edit(
        p,
        lambda d: d["tables"].update(
            w={"path": "t.parquet", "public": True, "columns": {"x": {"type": "number"}}}
        ),
    ),
}

IN_DATABASE = {
    "missing": ["DROP TABLE entries, head"],
    "emptied": ["DROP TRIGGER no_delete", "TRUNCATE entries, head"],
    "garbage": ["ALTER TABLE entries DROP COLUMN hash"],
    "old copy": ["DROP TRIGGER no_delete", "DELETE FROM entries WHERE id > 3", "UPDATE head SET issued = 3"],
    "newer": ["UPDATE head SET format = 99"],
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_refused_and_never_reset(project, database, damage):
    shutil.copy(project.folder / "dither.ledger", project.folder / "backup")
    project.query(COUNT, epsilon="0.5").release()
    if database and damage in IN_DATABASE:
        execute(project, *IN_DATABASE[damage])
    else:
        DAMAGE[damage](project)
    for _ in range(2):
        with pytest.raises(LedgerError):
            project.query(SUM, epsilon="0.1").release()
    assert project.verify()["problems"]
    (project.folder / "dither.toml").unlink()
    with pytest.raises(InputError, match="already holds a project"):
        dither.init(project.folder / "t.parquet", unit="u", epsilon=1, project=project.folder)


@pytest.mark.slow
def test_verify_names_every_edited_or_removed_entry(project, database):
    if not database:
        project._ledger.record_table(
            "t", "unit u"
        )  # in place of the move, so that the entries' numbers agree
    for epsilon in ("0.1", "0.2", "0.3"):
        project.query(COUNT, epsilon=epsilon).release()
    assert cli("ledger", "verify", cwd=project.folder).returncode == 0
    execute(
        project,
        "DROP TRIGGER no_update",
        "DROP TRIGGER no_delete",
        "UPDATE entries SET amount = " + ("'0'" if database else "x'00'") + " WHERE id = 4",
        "DELETE FROM entries WHERE id IN (6, 7, 9)",
    )
    done = cli("ledger", "--project", project.folder, "verify", "--json", cwd=project.folder.parent)
    assert done.returncode == 1
    assert [problem.split(",")[0] for problem in json.loads(done.stdout)["problems"]] == [
        "entry 4 was changed",
        "entries 6 to 7 were removed",
        "entry 9 was removed",
    ]


def test_a_head_shows_another_user_that_the_whole_folder_was_rolled_back(
    tmp_path, tmp_path_factory, new_user
):
    project = project_of(tmp_path, {"x": [1.0] * 99}, epsilon=1)
    early = project.verify()["head"]
    backup = shutil.copytree(project.folder, tmp_path_factory.mktemp("backup") / "p")
    project.query(COUNT, epsilon=1).release()
    head = project.verify(early[:16].upper())["head"]
    new_user()
    restored = dither.open(backup)
    assert not restored.verify()["problems"]
    assert "has not seen the later one" in restored.verify()["cannot_detect"][0]
    assert "old copy" in restored.verify(head)["problems"][0]
    with pytest.raises(InputError, match="A head is"):
        project.verify("abc")
    shutil.rmtree(project.folder / ".dither" / "answers")
    assert project.verify()["problems"] == ["the stored answer of release 1 cannot be read"]


@pytest.mark.slow
def test_raising_the_budget_records_the_reason_and_keeps_comments(project):
    toml = project.folder / "dither.toml"
    toml.write_text(toml.read_text() + "# ours\n")
    for bad in (
        {"epsilon": 2, "reason": " "},
        {"epsilon": "0.5", "reason": "Less"},
        {"rho": 2, "reason": "Other"},
    ):
        with pytest.raises(InputError):
            project.raise_budget(**bad)
    before = toml.read_text()
    project.raise_budget(epsilon="2.5", reason="Annual report")
    toml.write_text(before)  # as if it had been restored from an older backup
    project.raise_budget(epsilon="2.5", reason="Annual report")
    assert [(r["budget"]["epsilon"], r["reason"]) for r in project.ledger()["raises"]] == [
        (2.5, "Annual report")
    ]
    assert "# ours" in toml.read_text()
    project.query(COUNT, epsilon="2.5").release()


@pytest.mark.slow
@pytest.mark.parametrize("delta", [None, "1e-7"])
def test_a_raise_keeps_stored_answers_and_earlier_plans(project, delta):
    sql = "SELECT DISTINCT g FROM t"
    plan = project.query(sql, epsilon="0.1", delta=delta)
    plan.release()
    project.raise_budget(epsilon=3, reason="More")
    assert plan.release().reused
    assert project.query(sql, epsilon="0.1", delta=delta).release().reused
    assert not project.query(sql, epsilon="0.1", delta="2e-8").release().reused
    declare(project, "t", "x", bounds=[0, 1])
    with pytest.raises(InputError, match="plan again"):
        plan.release()


@pytest.mark.slow
@pytest.mark.parametrize("role", [{"public": True}, {"unit": "g"}])
def test_a_private_file_cannot_be_added_again_in_another_role(project, role):
    with pytest.raises(InputError, match="cannot be both"):
        project.add(project.folder / "t.parquet", name="twin", **role)
    assert list(project.schema) == ["t"]


def test_no_numerical_warning_escapes_a_plan(project):
    def overflow(data, meter):
        np.array([1e200]) ** 2  # warnings are errors in these tests
        return Outcome({})

    release_custom(project, overflow)
    assert project.ledger()["releases"][0]["finished"]


def test_an_entry_that_could_not_be_read_back_is_never_written(project):
    project.query(COUNT, epsilon=0.5).release()
    with pytest.raises(KeyError):
        project._ledger.record_stop(1)  # no analyst asked for it
    assert spent(dither.open(project.folder)) == Fraction(1, 2)
