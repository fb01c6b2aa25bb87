"""Nothing that people ordinarily do to a folder gives spent budget back."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hardship import command, obey_permissions
from kinds.stream.test_streams import make, opened, visits
from reading import Notes
from support import cli, is_private, spent

import dither
from dither import BudgetError, InputError, LedgerError
from dither.client import Client, new_collection

COUNT = "SELECT COUNT(*) AS n FROM t"
QUERY = ("query", COUNT, "--epsilon", "1")


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "t.csv").write_text("who\n" + "".join(f"{i}\n" for i in range(300)))
    dither.init(folder / "t.csv", unit="who", epsilon=1, project=folder)
    return folder


def spend(folder, epsilon):
    return dither.open(folder).query(COUNT, epsilon=epsilon).release(fresh=True)


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def restore(backup, folder):
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)


def test_git_is_given_nothing_secret_and_cannot_roll_the_ledger_back(folder):
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Start")
    spend(folder, 1)
    git(folder, "add", "-A")
    assert git(folder, "ls-files").split() == [".gitignore", "dither.toml"]
    git(folder, "stash", "-u")
    assert spent(dither.open(folder)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("undo", [("stash", "-u"), ("checkout", "HEAD", "--", ".")])
def test_a_ledger_that_was_committed_is_refused_once_git_has_rolled_it_back(folder, undo):
    (folder / ".gitignore").unlink()
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Start")
    spend(folder, 1)
    git(folder, *undo)
    done = cli(*QUERY, cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert "old copy" in done.stderr and "dither ledger recover" in done.stderr


def test_a_copy_is_refused_once_the_other_has_spent(folder):
    copy = shutil.copytree(folder, folder.with_name("copy"))
    spend(copy, 1)
    with pytest.raises(LedgerError, match=r"old copy.*in .*copy"):
        spend(folder, 1)


@pytest.mark.slow
def test_copies_that_race_spend_one_budget(folder):
    copies = [shutil.copytree(folder, folder.with_name(f"copy{i}")) for i in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(lambda copy: command(copy, *QUERY).status, copies)) == [0, 2, 2, 2]


def test_a_moved_folder_just_works(folder):
    spend(folder, 0.5)
    moved = folder.rename(folder.with_name("renamed"))
    assert spend(moved, 0.5).label.total.epsilon == 1
    assert not dither.open(moved).verify()["problems"]


@pytest.mark.slow
def test_recovery_counts_all_that_was_spent_and_is_recorded(folder):
    backup = shutil.copytree(folder, folder.with_name("backup"))
    spend(folder, 0.75)
    restore(backup, folder)
    assert cli("ledger", "recover", "--reason", "The disk failed", cwd=folder).returncode == 0
    project = dither.open(folder)
    assert (spent(project), project.verify()["problems"]) == (Fraction(3, 4), [])
    assert "The disk failed" in cli("ledger", cwd=folder).stdout
    with pytest.raises(BudgetError):
        spend(folder, 0.5)
    assert spend(folder, 0.25).label.release == 2
    with pytest.raises(InputError, match="needs no recovery"):
        project.recover_ledger(reason="Again")


def test_a_deleted_ledger_is_recovered(folder):
    answer = spend(folder, 0.75).to_dicts()
    (folder / "dither.ledger").unlink()
    assert "dither ledger recover" in cli(*QUERY, cwd=folder).stderr
    assert cli("ledger", "recover", "--reason", "git clean", cwd=folder).returncode == 0
    assert dither.open(folder).recall(1).to_dicts() == answer


def test_a_fork_is_refused_and_recovery_adds_both_sides(folder, new_user, monkeypatch):
    copy = shutil.copytree(folder, folder.with_name("copy"))
    new_user()
    theirs = spend(copy, 0.25).to_dicts()
    new_user()
    spend(folder, 0.5)
    with pytest.raises(LedgerError, match="old copy"):
        spend(copy, 0.25)
    assert cli("ledger", "recover", "--reason", "Two copies", cwd=copy).returncode == 0
    assert (spent(dither.open(copy)), dither.open(copy).recall(1).to_dicts()) == (Fraction(3, 4), theirs)
    with pytest.raises(LedgerError, match="old copy"):
        spend(folder, 0.25)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's capabilities")
def test_a_read_only_home_is_no_failure(folder, new_user):
    new_user().chmod(0o500)
    done = command(folder, *QUERY, hardship=obey_permissions)
    assert (done.status, bool(done.stdout)) == (0, True) and "XDG_STATE_HOME" in done.stderr


def test_the_witness_is_private(folder, new_user):
    home = new_user()
    spend(folder, 1)
    assert {is_private(file) for file in home.rglob("*.sqlite")} == {True}


def test_init_names_another_project_that_has_spent_on_the_file(folder, tmp_path):
    def start(name):
        (tmp_path / name).mkdir()
        dither.init(
            folder / "t.csv", unit="who", epsilon=1, project=tmp_path / name, notify=(notes := Notes())
        )
        return notes

    assert "has already spent" not in start("before")
    spend(folder, 0.5)
    assert f"{folder} has already spent epsilon 0.5" in start("after")


def test_a_restored_stream_takes_no_step_again(tmp_path):
    stream = opened(make(folder := tmp_path / "project"))
    backup = shutil.copytree(folder, tmp_path / "backup")
    stream.add(visits(range(30)), batch="1")
    restore(backup, folder)
    with pytest.raises(LedgerError, match="old copy"):
        dither.open(folder).stream("s").add(visits(range(40)), batch="1")
    assert cli("ledger", "recover", "--reason", "Restored", cwd=folder).returncode == 0
    with pytest.raises(LedgerError):
        dither.open(folder).stream("s").add(visits(range(40)), batch="1")


def test_a_client_that_is_deleted_restored_or_copied_sends_no_more(tmp_path):
    collection = new_collection("colour", values=["red", "blue"], epsilon=1, reports=3)
    state, backup = tmp_path / "me.state", tmp_path / "backup.state"
    Client(collection, state).encode("red")
    shutil.copy(state, backup)
    Client(collection, state).encode("red")
    with pytest.raises(LedgerError, match="older copy"):
        Client(collection, backup).encode("red")
    moved = state.rename(tmp_path / "moved.state")
    with pytest.raises(LedgerError, match="is missing"):
        Client(collection, state).encode("red")
    Client(collection, moved).encode("red")
    assert Client(collection, moved).status()["sent"] == 3


@pytest.mark.slow
def test_a_shuffler_that_is_deleted_or_restored_makes_no_batch(tmp_path):
    collection = new_collection("colour", values=["red", "blue"], epsilon=1, trust="shuffle", min_batch=50)
    collection.write(tmp_path / "c.toml")
    state = tmp_path / "shuffler.state"

    def shuffle(batch, clients=()):
        with (tmp_path / "inbox").open("a") as inbox:
            inbox.writelines(
                Client(collection, tmp_path / f"{i}.state").encode("red") + "\n" for i in clients
            )
        return cli("collect", "shuffle", "c.toml", "inbox", "--state", state, "-o", batch, cwd=tmp_path)

    assert shuffle("1.txt", range(50)).returncode == 0
    backup = state.read_bytes()
    assert shuffle("2.txt", range(50, 100)).returncode == 0
    state.write_bytes(backup)
    assert "older copy" in shuffle("3.txt").stderr
    state.unlink()
    assert "is missing" in shuffle("3.txt").stderr and not (tmp_path / "3.txt").exists()


def test_starting_again_in_the_same_folder_needs_the_stewards_word(folder):
    spend(folder, 1)
    shutil.rmtree(folder / ".dither")
    for name in ("dither.toml", "dither.ledger"):
        (folder / name).unlink()
    with pytest.raises(InputError, match="earlier project has spent"):
        dither.init(folder / "t.csv", unit="who", epsilon=1, project=folder)


def test_a_ledger_that_is_lost_after_a_move_is_recovered(folder):
    spend(folder, 0.5)
    dither.open(moved := folder.rename(folder.with_name("renamed")))
    (moved / "dither.ledger").unlink()
    dither.Project(moved).recover_ledger(reason="git clean")
    assert spent(dither.open(moved)) == Fraction(1, 2)
