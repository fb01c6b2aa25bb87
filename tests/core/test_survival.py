"""Races, kills, full disks and read-only folders."""

import itertools
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from fractions import Fraction
from functools import partial

import pytest
from hardship import (
    FORKS,
    Running,
    command,
    fill_disk_after_measuring,
    interrupt_the_engine,
    limit_files,
    obey_permissions,
    signal_at,
)
from support import spent

import dither
from dither._internal.files import scratch_folder

if sys.platform != "linux":
    pytest.skip("uses Linux's signals, limits and capabilities", allow_module_level=True)

INIT = ("init", "t.csv", "--unit", "who", "--epsilon", "1")
QUERY = ("query", "SELECT COUNT(*) AS n FROM t", "--epsilon", "0.25")
SIGNALS = pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])


@pytest.fixture
def empty(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "t.csv").write_text("who,secret\n" + "".join(f"{i},plaintext\n" for i in range(3000)))
    return folder


@pytest.fixture
def folder(empty):
    dither.init(empty / "t.csv", unit="who", epsilon=1, project=empty)
    return empty


def race(folder, commands):
    start = FORKS.Barrier(len(commands))
    return [running.wait() for running in [Running(folder, each, start.wait) for each in commands]]


def leftovers(folder):
    return [
        # The cache of digests is swept when it is next written, which may be much later.
        *(path for path in folder.rglob(".dither-*") if path.parent.name != "contents"),
        *folder.rglob("work-*"),
        *folder.rglob("*-journal"),
        *folder.glob("tmp*"),
    ]


@pytest.mark.slow
def test_16_processes_racing_for_the_last_of_a_budget(folder, database):
    if database:
        database.take(dither.open(folder))
    dither.open(folder).query("SELECT COUNT(*) FROM t", epsilon="0.2").release()
    runs = race(
        folder, [("query", f"SELECT COUNT(*) AS n{i} FROM t", "--epsilon", "0.25") for i in range(16)]
    )
    assert sorted((run.status, bool(run.stdout)) for run in runs) == [(0, True)] * 3 + [(3, False)] * 13
    assert spent(dither.open(folder)) == Fraction(95, 100)
    assert not dither.open(folder).verify()["problems"]


@pytest.mark.slow
def test_16_identical_requests_racing_are_charged_once(folder, database):
    if database:
        database.take(dither.open(folder))
    runs = race(folder, [(*QUERY, *("-o", "out.csv") * (i % 2)) for i in range(16)])
    assert {run.status for run in runs} == {0}
    assert {run.stdout for run in runs} == {"", (folder / "out.csv").read_text()}
    assert spent(dither.open(folder)) == Fraction(1, 4)


@pytest.mark.slow
def test_racing_starts_make_one_project(empty):
    runs = race(empty, [(*INIT[:-1], 1 + i) for i in range(6)])
    assert sorted(run.status for run in runs) == [0] + [2] * 5
    assert dither.open(empty).ledger()["budget"]["epsilon"] == 1 + [run.status for run in runs].index(0)


def stopped_at_each_step(folder, number, arguments):
    """Copies of the folder in which the command got the signal at its first step, its second, and so on."""
    for step in itertools.count(1):
        copy = shutil.copytree(folder, folder.with_name(f"step-{step}"))
        os.environ["XDG_STATE_HOME"] = str(folder.with_name(f"user-{step}"))  # who has seen no other copy
        done = command(copy, *arguments, hardship=partial(signal_at, number, step))
        if done.status == 0:
            assert step > 5
            return
        assert done.status in (-number, 128 + number) and "Traceback" not in done.stderr, done.stderr
        yield copy


@pytest.mark.slow
@SIGNALS
def test_a_release_stopped_at_any_step(folder, number):
    seen = set()
    for copy in stopped_at_each_step(folder, number, (*QUERY, "-o", "out.csv")):
        project = dither.open(copy)
        assert not list(copy.rglob("work-*"))
        charged, stored = spent(project) > 0, (copy / ".dither" / "answers" / "1").exists()
        written = (copy / "out.csv").read_text() if (copy / "out.csv").exists() else None
        assert charged >= stored >= (written is not None)
        again = project.query(QUERY[1], epsilon="0.25").release()
        assert (again.reused, spent(project)) == (stored, Fraction(1, 4))
        again.write(copy / "out.csv")
        assert written in (None, (copy / "out.csv").read_text())
        assert not leftovers(copy) and not project.verify()["problems"]
        seen.add((charged, stored, written is not None))
    assert seen >= {(False, False, False), (True, True, False), (True, True, True)}
    assert number == signal.SIGINT or (True, False, False) in seen


@pytest.mark.slow
def test_ctrl_c_inside_the_engine(folder):
    done = command(folder, *QUERY, hardship=interrupt_the_engine)
    assert (done.status, done.stdout, "Traceback" in done.stderr, leftovers(folder)) == (130, "", False, [])
    assert spent(dither.open(folder)) == Fraction(1, 4)


@pytest.mark.slow
@SIGNALS
def test_a_start_stopped_at_any_step(empty, number):
    for copy in stopped_at_each_step(empty, number, INIT):
        if not (copy / "dither.toml").exists():
            dither.init(copy / "t.csv", unit="who", epsilon=1, project=copy)
        assert not dither.open(copy).verify()["problems"]
        assert not list(copy.rglob("work-*"))


@pytest.mark.slow
@SIGNALS
def test_a_raise_stopped_at_any_step(folder, number):
    raising = ("budget", "--epsilon", "2", "--reason", "More")
    budgets = [
        dither.open(copy).ledger()["budget"]["epsilon"]
        for copy in stopped_at_each_step(folder, number, raising)
    ]
    assert budgets == sorted(budgets) and set(budgets) == {1, 2}


@pytest.mark.slow
def test_an_addition_killed_at_any_step(folder):
    (folder / "more.csv").write_text("who\n1\n")
    for copy in stopped_at_each_step(folder, signal.SIGKILL, ("add", "more.csv")):
        if "more" not in (project := dither.open(copy)).schema:
            project.add(copy / "more.csv")
        assert list(project.schema) == ["t", "more"]


@pytest.mark.slow
@pytest.mark.parametrize("room", [0, 1000, 100_000])
def test_a_full_disk_is_found_before_the_charge(folder, room):
    (folder / "out.csv").write_text("earlier")
    done = command(folder, *QUERY, "-o", "out.csv", hardship=partial(limit_files, room))
    assert (done.status, done.stdout) == (2, "") and "Cannot write" in done.stderr
    assert (spent(dither.open(folder)), (folder / "out.csv").read_text(), leftovers(folder)) == (
        0,
        "earlier",
        [],
    )


@pytest.mark.parametrize(
    "arguments", [("budget", "--epsilon", 2, "--reason", "More"), ("add", "t.csv", "--name", "b")]
)
def test_a_full_disk_leaves_the_project_as_it_was(folder, arguments):
    before = (folder / "dither.toml").read_text(), dither.open(folder).ledger()
    done = command(folder, *arguments, hardship=partial(limit_files, 100))
    assert done.status == 2 and "Traceback" not in done.stderr
    assert before == ((folder / "dither.toml").read_text(), dither.open(folder).ledger())


def test_a_full_disk_starts_no_project(empty):
    assert command(empty, *INIT, hardship=partial(limit_files, 100)).status == 2
    assert [path.name for path in empty.iterdir()] == ["t.csv"]


def test_an_answer_that_no_disk_will_take_is_printed(folder):
    done = command(folder, *QUERY, "-o", "out.csv", hardship=fill_disk_after_measuring)
    assert done.status == 2 and "printed instead" in done.stderr
    assert re.fullmatch(r"n\n\d+\n", done.stdout)
    assert (spent(dither.open(folder)), (folder / "out.csv").exists(), leftovers(folder)) == (
        Fraction(1, 4),
        False,
        [],
    )


@pytest.mark.slow
def test_an_answer_that_could_not_be_printed_is_written_again_for_free(folder):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            [sys.executable, "-m", "dither", *QUERY],
            cwd=folder,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert done.returncode == 2 and "`dither export 1` writes it again for free" in done.stderr
    assert command(folder, "export", 1).stdout == command(folder, *QUERY).stdout != ""
    assert spent(dither.open(folder)) == Fraction(1, 4)


@pytest.mark.slow
@pytest.mark.parametrize("locked", [".", ".dither", "dither.ledger", "out.csv", "everything"])
def test_read_only_places_cost_nothing_and_stored_answers_can_still_be_read(folder, locked):
    first = command(folder, *QUERY).stdout
    (folder / "out.csv").write_text("earlier")
    paths = [folder, *folder.rglob("*")] if locked == "everything" else [folder / locked]
    paths += list((folder / ".dither").rglob("*")) * (locked == ".dither")
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        done = command(
            folder, *QUERY, "--fresh", *("-o", "out.csv") * (locked == "out.csv"), hardship=obey_permissions
        )
        assert (done.status, done.stdout) == (2, "") and "writ" in done.stderr
        assert command(folder, "export", 1, hardship=obey_permissions).stdout == first
        assert command(folder, "ledger", hardship=obey_permissions).status == 0
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)
    assert (spent(dither.open(folder)), (folder / "out.csv").read_text()) == (Fraction(1, 4), "earlier")


@pytest.mark.slow
@pytest.mark.parametrize("closed", ["data", "data/later"])
def test_an_unreadable_data_folder_is_refused_and_blocks_nothing_that_is_free(empty, closed):
    (empty / "data" / "later").mkdir(parents=True)
    (empty / "t.csv").rename(empty / "data" / "t.csv")
    dither.init({"t": empty / "data"}, unit="who", epsilon=1, project=empty).query(
        QUERY[1], epsilon="0.1"
    ).release()
    (empty / closed).chmod(0)
    try:
        assert "Permission denied" in command(empty, *QUERY, hardship=obey_permissions).stderr
        assert command(empty, "export", "-o", "out.csv", hardship=obey_permissions).status == 0
    finally:
        (empty / closed).chmod(0o700)


def test_only_the_steward_can_reach_answers_and_working_copies(folder):
    def is_open(path):
        return bool(stat.S_IMODE(path.stat().st_mode) & 0o077)

    def while_running(*_):
        working.extend(folder.rglob("work-*"))
        assert not any(map(is_open, working))

    working = []
    (folder / ".dither").chmod(0o755)  # as a careless restore leaves it
    dither.open(folder).synth("t", epsilon=1).release(progress=while_running)
    assert working
    assert not any(
        map(is_open, [folder / "dither.ledger", folder / ".dither", *(folder / ".dither").rglob("*")])
    )


def test_a_sweep_spares_the_folders_in_use(folder):
    with scratch_folder(folder / ".dither" / "work") as live:
        (stale := live.with_name("work-stale") / "spill").mkdir(parents=True)
        (stale / "rows").write_text("plaintext")
        assert command(folder, "ledger").status == 0
        assert (live.exists(), stale.parent.exists()) == (True, False)
