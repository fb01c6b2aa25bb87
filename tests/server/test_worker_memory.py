"""Where the system sets no limit on a worker's memory, the service watches it."""

import multiprocessing
import os
from types import SimpleNamespace

import pytest

from dither._internal.server import workers


@pytest.mark.parametrize(("gigabytes", "cause"), [(0.001, "--memory"), (1000, "--time-limit")])
def test_a_worker_is_stopped_only_if_it_is_past_its_memory(tmp_path, monkeypatch, gigabytes, cause):
    monkeypatch.setattr(workers, "_WATCH_MEMORY", True)
    monkeypatch.setattr(workers, "_LOOK_SECONDS", 0.01)
    ours, theirs = multiprocessing.Pipe()
    this_process = SimpleNamespace(
        _pipe=ours,
        _home=tmp_path,
        _process=SimpleNamespace(pid=os.getpid()),
        _limits=SimpleNamespace(memory=gigabytes, disk=1),
    )
    with ours, theirs:
        assert workers._Worker._next(this_process, 60 if cause == "--memory" else 0.1) == (cause, None)
