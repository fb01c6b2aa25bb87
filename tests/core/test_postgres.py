"""What is particular to a ledger on PostgreSQL: moving it, sharing it between machines, and losing the database."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fractions import Fraction
from unittest.mock import Mock

import psycopg
import pytest
from postgres import PGBOUNCER
from serving import Service, eventually
from support import cli, edit, project_of, spent

import dither
from dither import BudgetError, InputError, LedgerError, ServiceError
from dither._internal.core.ledger import moves
from dither._internal.core.ledger.postgres import PostgresStore
from dither._internal.spec import LedgerSpec

COUNT = "SELECT COUNT(*) AS n FROM t"


@pytest.fixture
def project(tmp_path):
    project = project_of(tmp_path / "one", {"u": range(3000)}, epsilon=1, unit="u")
    project.query(COUNT, epsilon="0.25").release()
    return project


def second_machine(project, name="two"):
    """It has the project file and the data, and neither the ledger's file nor the stored answers."""
    folder = project.folder.with_name(name)
    shutil.copytree(project.folder, folder, ignore=shutil.ignore_patterns(".dither", "dither.ledger"))
    return dither.open(folder)


@pytest.mark.slow
def test_machines_share_the_budget_and_the_answers(project, postgres):
    postgres.take(project)
    other = second_machine(project)
    assert other.recall(1).to_dicts() == project.recall(1).to_dicts()
    theirs = other.query(COUNT, epsilon="0.5").release()
    ours = project.query(COUNT, epsilon="0.5").release()
    assert ours.reused and ours.to_dicts(intervals=True) == theirs.to_dicts(intervals=True)
    with pytest.raises(BudgetError):
        project.query(COUNT, epsilon="0.3").release()


@pytest.mark.slow
def test_identical_requests_on_several_machines_are_charged_once(project, postgres):
    postgres.take(project)
    plans = [second_machine(project, f"m{i}").query(COUNT, epsilon="0.1") for i in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(lambda plan: plan.release().reused, plans)) == [False, True, True, True]


@pytest.mark.slow
def test_there_and_back_by_the_command_with_one_live_ledger_throughout(project, postgres):
    toml, schema = project.folder / "dither.toml", postgres.new_schema()
    before, head = toml.read_text(), project.verify()["head"]
    moved = cli("ledger", "move", postgres.url + "&password=hunter2", "--schema", schema, cwd=project.folder)
    assert moved.returncode == 0 and "PGPASSWORD" in moved.stderr
    assert "hunter2" not in moved.stderr + toml.read_text() + str(postgres.execute(schema, "TABLE entries"))
    other = second_machine(project)
    answer = other.query(COUNT, epsilon="0.5").release().to_dicts()

    shared = toml.read_text()
    toml.write_text(before)
    with pytest.raises(LedgerError, match="has moved to"):
        project.query(COUNT, epsilon="0.7").release()
    toml.write_text(shared)

    assert cli("ledger", "move", "--back", cwd=project.folder).returncode == 0
    assert "postgresql" not in toml.read_text()
    assert (spent(project), project.recall(2).to_dicts()) == (Fraction(3, 4), answer)
    with pytest.raises(LedgerError, match="only a copy"):
        other.query(COUNT, epsilon="0.1").release()
    project.query(COUNT, epsilon="0.1").release()
    project.move_ledger(postgres.url, schema=schema)
    assert spent(other) == Fraction(85, 100) and not other.verify(head)["problems"]


@pytest.mark.slow
@pytest.mark.parametrize("back", [False, True])
@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("finished", [False, True])
def test_a_move_cut_short_is_finished_by_running_it_again(
    project, postgres, monkeypatch, back, copies, finished
):
    schema, copy, calls = postgres.take(project) if back else postgres.new_schema(), moves._copy, []
    url = None if back else postgres.url

    def failing(*arguments, **options):
        calls.append(1)
        if len(calls) < copies or finished:
            copy(*arguments, **options)
        if len(calls) == copies:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(moves, "_copy", failing)
        project.move_ledger(url, schema=schema)
    live = 0
    for where in (LedgerSpec(), LedgerSpec(url=postgres.url, schema=schema)):
        project._ledger.use(where)
        with suppress(LedgerError):
            live += bool(project._ledger.account())
    assert live == (copies == 1 or finished)
    project.move_ledger(url, schema=schema)
    assert spent(project) == Fraction(1, 4) and not project.verify()["problems"]


@pytest.mark.slow
def test_a_budget_does_not_start_again_in_an_empty_database(project, postgres):
    schema = postgres.new_schema()
    edit(project, lambda document: document.update(ledger={"url": postgres.url, "schema": schema}))
    with pytest.raises(LedgerError, match="dither ledger move"):
        project.ledger()
    project.move_ledger(postgres.url)
    second_machine(project).query(COUNT, epsilon="0.75").release()
    postgres.execute(schema, f"DROP SCHEMA {schema} CASCADE")
    with pytest.raises(LedgerError, match="no longer there"):
        project.move_ledger(postgres.url)
    with pytest.raises(InputError, match="cannot move"):
        project.move_ledger(postgres.url, schema=postgres.new_schema())
    with pytest.raises(LedgerError):
        project.move_ledger(None)


@pytest.mark.slow
def test_a_move_that_cannot_be_made_changes_nothing(project, postgres, tmp_path):
    taken = postgres.take(project_of(tmp_path / "another", {"x": [1]}))
    for url, schema, message in (
        (postgres.url, taken, "another ledger"),
        (postgres.url, 'a"; --', "schema's name"),
        ("mysql://localhost/x", None, "postgresql://"),
        (f"postgresql://me:hunter2@/x?host={tmp_path}", None, "database is up"),
        ("postgresql://me:hunter2%zz@/x", None, "database is up"),
        (None, None, "already"),
    ):
        with pytest.raises(dither.DitherError, match=message) as caught:
            project.move_ledger(url, schema=schema)
        assert "hunter2" not in str(caught.value)
    assert not project.query(COUNT, epsilon="0.1").release().reused


@pytest.mark.slow
def test_a_database_that_could_forget_a_commit_is_refused(project, postgres):
    postgres.take(project)
    postgres.crash()
    postgres.start("-c fsync=off")
    try:
        with pytest.raises(LedgerError, match="fsync off"):
            project.query(COUNT, epsilon="0.5").release()
    finally:
        postgres.crash()
        postgres.start()
    assert spent(project) == Fraction(1, 4)


def test_a_reader_that_keeps_its_place_notices_lost_entries(project, postgres):
    schema = postgres.take(project)
    project.query(COUNT, epsilon="0.5").release()
    project._ledger.account()
    lose = "DROP TRIGGER no_delete ON entries; DELETE FROM entries WHERE id > 5; UPDATE head SET issued = 5"
    postgres.execute(schema, lose)
    with pytest.raises(LedgerError, match="a moment ago"):
        project._ledger.account()


@pytest.mark.slow
def test_8_clients_race_through_1000_queries_on_two_machines_while_the_database_crashes(project, postgres):
    """The budget has room for 300 of them, and each allowance for 50, so that both limits are raced for."""
    schema = postgres.take(project)
    tokens = [project.add_token(f"team {i}", epsilon="0.125") for i in range(8)]
    answered, refused, failed = [], [], []

    def analyst(number):
        remote = dither.connect(services[number % 2].url, tokens[number])
        plan = remote.query(COUNT, epsilon="0.0025")
        for _ in range(125):
            try:
                answered.append((plan.release(fresh=True).label.release, f"team {number}"))
            except BudgetError:
                refused.append(number)
            except ServiceError:
                failed.append(number)

    with ExitStack() as running:
        folders = project.folder, second_machine(project).folder
        services = [Service(folder, "--workers", 1, "--pace", 0) for folder in folders]
        services = [running.enter_context(service) for service in services]
        with ThreadPoolExecutor(8) as threads:
            clients = threads.map(analyst, range(8))
            eventually(lambda: len(answered) >= 150, 300)
            postgres.crash()
            postgres.start()
            list(clients)

    ledger = project.ledger()
    charged = [(release["release"], release["analyst"]) for release in ledger["releases"][1:]]
    assert len(answered) + len(refused) + len(failed) == 1000 and len(failed) <= 8
    assert len(set(answered)) == len(answered) and set(answered) <= set(charged)
    assert len(charged) == 300 <= len(answered) + len(failed) and spent(project) == 1
    assert all(each["spent"]["epsilon"] <= 0.125 for each in ledger["analysts"])
    assert postgres.execute(schema, "SELECT count(*) FROM entries WHERE kind = 'charge'") == [(301,)]
    assert not project.verify()["problems"]


def test_only_one_copy_of_the_folder_can_take_the_ledger_back(project, postgres):
    postgres.take(project)
    twin = dither.open(shutil.copytree(project.folder, project.folder.with_name("twin")))
    project.move_ledger(None)
    with pytest.raises(InputError, match="Use the machine that has that file"):
        twin.move_ledger(None)
    edit(twin, lambda document: document.remove("ledger"))
    with pytest.raises(LedgerError, match="has moved"):
        twin.ledger()


def test_a_forked_child_that_cannot_connect_leaves_its_parents_connection_alone(monkeypatch):
    monkeypatch.setattr("dither._internal.core.ledger.postgres._RESTART_SECONDS", 0)
    monkeypatch.setattr(PostgresStore, "_connect", Mock(side_effect=psycopg.OperationalError("full")))
    store, parents = PostgresStore(LedgerSpec(url="postgresql://")), Mock(closed=False)
    store._connection, store._process = parents, os.getppid()
    with pytest.raises(LedgerError, match="full"), store.transaction(write=False):
        pass
    assert not parents.method_calls


@pytest.mark.slow
@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")
def test_projects_that_share_a_pooled_session_keep_their_own_ledgers(tmp_path, postgres):
    projects = [project_of(tmp_path / name, {"u": range(300)}, epsilon=100, unit="u") for name in "ab"]
    with postgres.behind_pgbouncer() as url:
        for project in projects:
            project.move_ledger(url, schema=postgres.new_schema())
        for _ in range(7):  # more than psycopg runs a statement before it prepares it
            for project, epsilon in zip(projects, (1, 2), strict=True):
                project.query(COUNT, epsilon=epsilon).release(fresh=True)
        assert [(spent(each), each.verify()["problems"]) for each in projects] == [(7, []), (14, [])]


@pytest.mark.slow
def test_a_restored_dump_is_refused_by_every_machine_until_it_is_recovered(
    project, postgres, new_user, monkeypatch
):
    home = os.environ["XDG_STATE_HOME"]
    dump = postgres.dump(postgres.take(project))
    other = second_machine(project)
    project.query(COUNT, epsilon="0.75").release()
    new_user()
    assert spent(other) == 1
    postgres.restore(dump)
    for machine in (other, project):
        with pytest.raises(LedgerError, match="dither ledger recover"):
            machine.query(COUNT, epsilon="0.5").release()
        new_user()  # who has seen nothing, and is refused all the same
    monkeypatch.setenv("XDG_STATE_HOME", home)
    project.recover_ledger(reason="Restored from the dump")
    assert (spent(project), spent(other)) == (1, 1)


@pytest.mark.slow
def test_an_answer_belongs_to_its_charge_and_not_to_its_number(project, postgres, new_user):
    dump = postgres.dump(postgres.take(project))
    other = second_machine(project)
    project.query("SELECT COUNT(*) AS mine FROM t", epsilon="0.5").release()
    postgres.restore(dump)
    new_user()
    other.recover_ledger(reason="The first machine is away")
    theirs = other.query("SELECT COUNT(*) AS theirs FROM t WHERE u < 9", epsilon="0.5").release()
    assert theirs.label.release == 2
    assert dither.open(project.folder).recall(2).to_dicts() == theirs.to_dicts()


def test_a_copy_in_another_database_is_refused(project, postgres, new_user):
    dump = postgres.dump(schema := postgres.take(project))
    postgres.execute(schema, f"CREATE DATABASE copy_of_{schema}")
    postgres.restore(dump, url := postgres.url.replace("/postgres?", f"/copy_of_{schema}?"))
    other = second_machine(project)
    edit(other, lambda document: document["ledger"].update(url=url))
    new_user()
    with pytest.raises(LedgerError, match="holds a copy"):
        other.query(COUNT, epsilon="0.5").release()
    assert cli("verify", cwd=other.folder).returncode != 0
    assert project.query(COUNT, epsilon="0.5").release().label.release == 2


@pytest.mark.slow
def test_a_charge_outlives_a_crash_though_the_session_was_made_asynchronous(project, postgres):
    postgres.take(project)
    assert spent(project) == Fraction(1, 4)
    project._ledger.store._connection.execute("SET synchronous_commit = off")
    project.query(COUNT, epsilon="0.5").release()
    postgres.crash()
    postgres.start()
    assert spent(dither.open(project.folder)) == Fraction(3, 4)
