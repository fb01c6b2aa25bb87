"""What was paid for is delivered, and what can be known to fail costs nothing."""

import os
import shutil
import signal
import stat
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hardship import command
from kinds.stream.test_streams import counts, make, opened, visits
from project.test_schedules import ready, scheduled
from support import cli, declare, edit, project_of, spent

import dither
from dither import InputError, StaleError
from dither._internal.files import Table, column_of
from dither._internal.files.write import write_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

SQL = "SELECT g, COUNT(*) AS n, AVG(x) AS mean FROM t GROUP BY g"
REQUESTS = {
    "query": ("query", SQL),
    "profile": ("profile", "t"),
    "synth": ("synth", "t", "--rows", 200),
}


def killed_after_measuring():
    from dither._internal.core.gate import gate

    measure = gate.measure
    gate.measure = lambda *arguments: (measure(*arguments), os.kill(os.getpid(), signal.SIGKILL))


def frame(units=2000):
    return pd.DataFrame({"g": np.arange(units) % 5, "x": np.arange(units) % 37 * 1.5})


@pytest.mark.slow
@pytest.mark.parametrize("kind", REQUESTS)
def test_a_killed_release_is_finished_under_its_charge_with_the_same_noise(tmp_path, new_user, kind):
    project = project_of(tmp_path / "one", frame(), epsilon=1)
    request = (*REQUESTS[kind], "--epsilon", 1, "-o", "out.csv")
    assert command(project.folder, *request, hardship=killed_after_measuring).status == -signal.SIGKILL
    twin = shutil.copytree(project.folder, tmp_path / "twin")
    for folder in (project.folder, twin):
        new_user()
        assert command(folder, *request).status == 0
        assert (spent(dither.open(folder)), list(folder.glob(".dither/tickets/*.json"))) == (1, [])
    assert (twin / "out.csv").read_text() == (project.folder / "out.csv").read_text()


@pytest.mark.slow
def test_its_noise_is_never_put_on_other_rows(tmp_path):
    project = project_of(tmp_path, frame(), epsilon=2)
    command(tmp_path, "query", SQL, "--epsilon", 1, hardship=killed_after_measuring)
    frame(2001).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(StaleError, match="cannot be finished"):
        project.query(SQL, epsilon=1).release()
    assert project.query(SQL, epsilon=1).release(fresh=True).label.release == 2


@pytest.mark.slow
def test_nor_used_by_another_version(tmp_path, monkeypatch):
    project = project_of(tmp_path, frame(), epsilon=2)
    command(tmp_path, "query", SQL, "--epsilon", 1, hardship=killed_after_measuring)
    monkeypatch.setattr("dither._internal.core.gate.reuse.VERSION", "99")
    with pytest.raises(StaleError, match="begun with Dither"):
        project.query(SQL, epsilon=1).release()


@pytest.mark.slow
def test_the_next_run_finishes_a_day_whose_whole_budget_was_charged(tmp_path):
    project = scheduled(tmp_path, {"epsilon": 1}, epsilon=1)
    ready(project, "2026-01-01")
    assert command(tmp_path, "run", hardship=killed_after_measuring).status == -signal.SIGKILL
    assert command(tmp_path, "run").status == 0
    assert (tmp_path / "out" / "2026-01-01.csv").exists() and len(project.ledger()["releases"]) == 1


@pytest.mark.slow
def test_a_run_stops_before_the_charge_on_a_period_with_no_rows(tmp_path):
    project = scheduled(tmp_path, {"start": "2026-02-01", "end": "2026-02-01"})
    ready(project, "2026-02-01")
    done = cli("run", cwd=tmp_path)
    assert done.returncode == 2 and "no rows" in done.stdout + done.stderr
    assert not project.ledger()["releases"] and not list(tmp_path.glob("out/*"))
    assert cli("run", "--yes", cwd=tmp_path).returncode == 0 and len(project.ledger()["releases"]) == 1


@pytest.mark.parametrize("cell", ["$12.50", ""])
def test_a_run_stops_before_the_charge_on_a_column_that_no_longer_fits(tmp_path, cell):
    def save(second_day):
        rows = [
            f"{i},2026-01-01,12.50\n{i},2026-01-02,{second_day}\n{i},2026-01-03,1.5\n" for i in range(300)
        ]
        (tmp_path / "t.csv").write_text("u,day,x\n" + "".join(rows))

    save("12.50")
    project = dither.init(tmp_path / "t.csv", unit="u", period="day", time="day", epsilon=1, project=tmp_path)
    release = {"sql": "SELECT SUM(x) FROM t", "epsilon": 1, "every": "day", "output": "out/{period}.csv"}
    release |= {"start": "2026-01-01", "end": "2026-01-03", "ready": False}
    edit(project, lambda document: document.update(releases={"takings": release}))
    save(cell)
    steps = project.run()
    assert [step.status for step in steps] == ["released", "failed", "released"]
    assert "--during 2026-01-02 --yes" in steps[1].detail and len(project.ledger()["releases"]) == 2
    assert [step.status for step in project.run(during="2026-01-02", yes=True)] == ["released"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_wide_table_of_text_is_written_in_little_memory(tmp_path, monkeypatch, suffix):
    """A fifth of 500,000 rows, in under a tenth of the usual memory."""
    monkeypatch.setenv("DITHER_MEMORY", "256MB")
    column = column_of(np.array([f"answer number {i}" for i in range(10)] * 10_000, object), "text")
    table = Table(tuple(f"c{i}" for i in range(100)), ("text",) * 100, (column,) * 100)
    write_table(table, path := tmp_path / f"out{suffix}")
    read = pd.read_csv(path, usecols=["c99"]) if suffix == ".csv" else pd.read_parquet(path, columns=["c99"])
    assert read.c99.tolist() == column.tolist()


@pytest.mark.slow
def test_a_cumulative_export_is_not_counted_twice(tmp_path):
    stream = opened(make(tmp_path))
    visits(range(1000)).to_csv(tmp_path / "monday.csv", index=False)
    visits(range(2000)).to_csv(tmp_path / "tuesday.csv", index=False)
    assert counts(stream.add(tmp_path / "monday.csv")) == {None: 1000}
    with pytest.raises(InputError, match="rows that step 1 counted"):
        stream.add(tmp_path / "tuesday.csv")
    assert counts(stream.add(visits(range(1000, 2000)), batch="new")) == {None: 2000}


@pytest.mark.slow
def test_new_rows_at_an_old_path_are_a_new_step(tmp_path):
    stream, file = opened(make(tmp_path)), tmp_path / "today.csv"
    for users, step, total in ((range(100), 1, 100), (range(100, 250), 2, 250), (range(100, 250), 2, 250)):
        visits(users).to_csv(file, index=False)
        added = stream.add(file)
        assert (added.number, counts(added)) == (step, {None: total})


def test_a_second_empty_day_at_one_path_takes_a_step(tmp_path):
    stream, file = opened(make(tmp_path)), tmp_path / "today.csv"
    for step, users in enumerate(([], range(100), []), 1):
        visits(users).to_csv(file, index=False)
        assert stream.add(file).number == step


@pytest.mark.slow
def test_other_rows_under_an_old_name_are_refused(tmp_path):
    stream = opened(make(tmp_path))
    stream.add(visits(range(100)), batch="monday")
    assert stream.add(visits(range(100)), batch="monday").number == 1
    with pytest.raises(InputError, match="other rows"):
        stream.add(visits(range(100, 200)), batch="monday")


@pytest.mark.slow
def test_the_stewards_report_is_for_its_owner_only(tmp_path):
    project_of(tmp_path, frame())
    frame(500).to_csv(tmp_path / "copy.csv", index=False)
    (report := tmp_path / "evaluation.html").touch(0o644)
    assert cli("evaluate", "t", "copy.csv", "-o", report, cwd=tmp_path).returncode == 0
    assert stat.S_IMODE(report.stat().st_mode) == 0o600 and report.stat().st_size


@pytest.mark.slow
def test_csv_output_holds_no_control_characters(tmp_path):
    keys = ["\x1b]0;title\x07", "\x9b2J", "a\rb", "\u202eevil"]
    project = project_of(tmp_path, {"g": keys * 50})
    declare(project, "t", "g", values=keys)
    request = ("query", "SELECT g, COUNT(*) FROM t GROUP BY g", "--epsilon", 1)
    printed = cli(*request, cwd=tmp_path).stdout
    cli(*request, "-o", "out.csv", cwd=tmp_path)
    assert (tmp_path / "out.csv").read_bytes().decode() == printed
    assert printed.replace("\n", "").isprintable() and "\\x1b" in printed
    assert {row["g"] for row in project.recall(1).to_dicts()} == set(keys) and spent(project) == Fraction(1)
