"""The stream commands, also when they are killed, raced or denied the disk."""

import io
import json
import os
import signal
import sys
from fractions import Fraction
from functools import partial

import pandas as pd
import pytest
from hardship import Running, command, limit_files
from support import declare, spent

import dither
from dither._internal.kinds.stream.trusted.steps import Reservation
from kinds.stream.test_streams import counts, make, opened, visits


def table_of(done):
    assert done.status == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


@pytest.mark.slow
def test_the_commands(tmp_path):
    project, run = make(tmp_path, epsilon=10), partial(command, tmp_path, "stream")
    visits(range(2000), ["=home", "help"] * 1000).to_csv(tmp_path / "day.csv", index=False)
    opening = [
        "open",
        "s",
        "t",
        "--by",
        "page",
        "--sum",
        "x",
        "--steps",
        "3",
        "--max-keys",
        "1",
        "--max-rows",
        "2",
        "--epsilon",
        "2",
    ]
    assert "A key is shown once" in run(*opening, "--dry-run").stdout and spent(project) == 0
    assert run(*opening).status == 0
    for mistake in (["day.csv", "-o", "no/such.csv"], ["day.csv", "-o", "day.csv"], []):
        refused = run("add", "s", *mistake)
        assert refused.status == 2 and "Traceback" not in refused.stderr
    first = table_of(run("add", "s", "day.csv", "--intervals"))
    assert first.page.tolist() == ["'=home", "help"] and (abs(first["count"] - 1000) < 100).all()
    assert (first.sum_x_low < first.sum_x).all() and (first["count"] < first.count_high).all()
    assert run("add", "s", "--empty", "--batch", "holiday", "-o", "totals.csv").status == 0
    assert list(pd.read_csv(tmp_path / "totals.csv")) == ["step", "page", "count", "sum_x"]
    assert table_of(run("export", "s", "--step", 1, "--intervals")).equals(first)
    assert table_of(run("export", "s", "--all")).step.tolist() == [1, 1, 2, 2]
    status = json.loads(run("status", "s", "--json").stdout)
    assert [item["batch"] for item in status["batches"]] == ["day.csv", "holiday"]
    assert run("close", "s").status == 0 and "2 of 3 taken, and no more" in run("status").stdout
    assert run("add", "s", "--empty", "--batch", "late").status == 3
    label = project.label()
    assert (label.kind, label.total.loss.amount, len(label.mechanisms)) == ("stream", Fraction(2), 4)
    assert not project.verify()["problems"]


def kill_before(method):
    setattr(Reservation, method, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "kept"), [("_commit", False), ("_mark", True), ("_forget", True)])
def test_a_step_is_shown_only_once_it_is_kept(tmp_path, method, kept):
    stream = opened(make(tmp_path, epsilon=1))
    visits(range(1000)).to_parquet(tmp_path / "day.parquet")
    adding = ["stream", "add", "s", "day.parquet", "--batch", "1"]
    done = command(tmp_path, *adding, hardship=partial(kill_before, method))
    assert (done.status, done.stdout) == (-signal.SIGKILL, "")
    assert stream.status()["taken"] == (method == "_forget")
    if kept:
        with pytest.raises(dither.InputError, match="other rows"):
            stream.add(visits([]), batch="1")
    step = stream.add(tmp_path / "day.parquet", batch="1")
    assert (step.number, step.reused, counts(step)[None] > 500) == (1, kept, True)
    assert not list(dither.open(tmp_path).folder.glob(".dither/work/work-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
def test_a_full_disk_takes_no_step(tmp_path):
    stream = opened(make(tmp_path))
    done = command(tmp_path, "stream", "add", "s", "t.parquet", hardship=partial(limit_files, 100))
    assert (done.status, done.stdout, stream.status()["taken"]) == (2, "", 0)


@pytest.mark.slow
def test_racing_processes_open_one_stream_and_take_each_step_once(tmp_path):
    project = make(tmp_path, epsilon=5)
    opening = ["stream", "open", "s", "t", "--steps", "2", "--max-rows", "1", "--epsilon", "1"]
    assert [one.wait().status for one in [Running(tmp_path, opening) for _ in range(2)]] == [0, 0]
    racing = [
        Running(tmp_path, ["stream", "add", "s", "--empty", "--intervals", "--batch", name])
        for name in "aabc"
    ]
    done = [one.wait() for one in racing]
    assert done[0].stdout == done[1].stdout and {one.status for one in done} == {0, 3}
    assert len({one.stdout for one in done if one.stdout}) == 2
    assert spent(project) == 1


def added_once(folder):
    project = make(folder, epsilon=100)
    stream = project.stream("s")
    stream.plan("t", steps=5, sums="x", max_rows=1, epsilon=50).release()
    stream.add(visits(range(50)), batch="1")
    return project, stream


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["usage.parquet", "cells.parquet", "keys.parquet", "lost.parquet", "noise.npz"]
)
def test_one_flipped_bit_is_refused_and_the_stream_can_still_be_closed(tmp_path, name):
    _, stream = added_once(tmp_path)
    path = tmp_path / ".dither" / "streams" / "1" / "1" / name
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
    with pytest.raises(dither.LedgerError, match="has changed"):
        stream.add(None, batch="2")
    path.with_name("step.json").unlink()
    stream.close()
    assert not path.exists()


def test_ids_must_be_read_as_they_were_and_a_batch_with_no_unit_takes_no_step(tmp_path):
    project, stream = added_once(tmp_path)
    with pytest.raises(dither.InputError, match="no step was taken"):
        stream.add(visits(range(2)).assign(u=None), batch="2")
    declare(project, "t", "u", type="integer", decimal=",")
    with pytest.raises(dither.InputError, match="could count twice"):
        stream.add(None, batch="2")
    assert stream.status()["taken"] == 1
