"""Time, memory, disk and rate: what an untrusted analyst may use, and what that can tell them."""

import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from serving import Service, eventually
from support import project_of, spent

import dither
from dither import InputError
from dither._internal.server.limits import Limits, Rate

LIMITS = Limits(
    workers=1,
    seconds=60,
    memory=4,
    disk=20,
    rows=10,
    rate=60,
    pace=0.1,
    least=None,
    stops=3,
    unit_rows=20_000,
)
COUNT = {"sql": "SELECT COUNT(*) AS n FROM t", "epsilon": 1}
ENDLESS = {
    "sql": "SELECT MEDIAN(a.x * b.x + c.x) FROM t a JOIN t b USING (u) JOIN t c USING (u)",
    "epsilon": 1,
}
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's processes and limits")


@pytest.fixture
def project(tmp_path):
    """No unit is too large, but joining each one's rows to themselves twice takes very long in all."""
    return project_of(tmp_path, {"u": np.arange(350_000) // 35, "x": np.arange(350_000.0)}, unit="u")


def test_a_duration_is_seen_as_one_of_few_values_and_never_as_shorter():
    durations = np.random.default_rng(0).uniform(0, 1, 5000) ** 8 * 60
    seen = np.array([LIMITS.paced(seconds) for seconds in durations])
    assert sorted(set(seen)) == pytest.approx([0.1 * 2**k for k in range(10)] + [60])
    assert (durations <= seen).all() and (seen <= np.maximum(0.1, 2 * durations)).all()
    assert {replace(LIMITS, pace=60).paced(seconds) for seconds in durations} == {60}
    for wrong in ({"pace": 61}, {"seconds": float("nan")}, {"memory": 0}):
        with pytest.raises(InputError, match="must be from"):
            replace(LIMITS, **wrong)


def test_a_rate_allows_a_burst_and_then_refills():
    rate = Rate(30)
    assert [rate.wait("a", 1000) for _ in range(32)] == [0] * 30 + [2, 2]
    assert (rate.wait("b", 1000), rate.wait("a", 1002), rate.wait("a", 1002)) == (0, 0, 2)
    assert [rate.wait("a", 9999) for _ in range(31)] == [0] * 30 + [2]


@pytest.mark.slow
def test_a_trial_that_runs_too_long_is_stopped_and_leaves_no_mark(tmp_path):
    project = project_of(tmp_path, {"u": np.arange(7000) // 35, "x": np.arange(7000) % 7}, unit="u")
    token = project.add_token(
        "a", epsilon=1, releases=[project.synth("t", epsilon=100).release().label.release]
    )
    with Service(
        project.folder, "--workers", 1, "--time-limit", 0.1, "--pace", 0, "--max-stops", 1
    ) as service:
        stopped = service.call(token, "/v1/trials", ENDLESS)
        assert stopped.status_code == 422 and "Nothing was spent" in stopped.text
        assert service.call(token, "/v1/plans", COUNT).json()["refusal"] is None
        assert service.call(token, "/v1/budget").json()["analyst"]["stops"] == 0 and spent(project) == 100


@pytest.mark.slow
def test_a_query_that_runs_too_long_keeps_its_charge_and_repeated_ones_suspend_the_token(project):
    token, other = (project.add_token(name, epsilon=10) for name in "ab")
    options = (
        "--workers",
        1,
        "--time-limit",
        4,
        "--pace",
        0,
        "--max-stops",
        1,
        "--min-cost",
        0.5,
        "--rate",
        10,
    )
    with Service(project.folder, *options) as service:
        stopped = service.call(token, "/v1/releases", ENDLESS)
        assert (stopped.status_code, spent(project)) == (422, 1) and "charge stays" in stopped.text
        assert "--time-limit" in service.log
        eventually(lambda: len(list(project.folder.glob(".dither/work/*/worker-*"))) == 1)
        (past,) = service.call(token, "/v1/releases").json()["releases"]
        assert (past["stopped"], past["finished"]) == (True, False)
        assert "suspended" in service.call(token, "/v1/releases", COUNT).text
        assert "suspended" in service.call(token, "/v1/releases", {"sql": "SELECT 1"}).text
        assert service.call(other, "/v1/releases", {"sql": "SELECT 1 AS one"}).json()["tables"][0][
            "rows"
        ] == [{"one": 1}]
        assert "at least epsilon 0.5" in service.call(other, "/v1/releases", COUNT | {"epsilon": 0.1}).text
        project.change_token("a")
        assert service.call(token, "/v1/releases", COUNT).status_code == 200

        refused = eventually(
            lambda: (found := service.call(token, "/v1/budget")).status_code == 429 and found
        )
        assert 1 <= int(refused.headers["Retry-After"]) <= 6
        eventually(lambda: service.call("guess", "/v1/budget").status_code == 429)
        assert service.call(other, "/v1/budget").status_code == 200


def children(pid):
    return [
        int(child)
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for child in file.read_text().split()
    ]


def workers(service):
    return [worker for child in children(service.process.pid) for worker in children(child)]


@pytest.mark.slow
@linux
def test_every_way_of_failing_after_the_charge_looks_the_same(project):
    token = project.add_token("a", epsilon=10)
    answers = []
    with Service(project.folder, "--workers", 1, "--pace", 0, "--memory", 0.5, "--disk", 0.05) as service:
        answers.append(service.call(token, "/v1/releases", ENDLESS))
        assert "stopped (--disk)" in service.log or "stopped (--memory" in service.log
        with ThreadPoolExecutor() as threads:
            eventually(lambda: len(workers(service)) == 1)
            (worker,) = workers(service)
            crashed = threads.submit(service.call, token, "/v1/releases", ENDLESS)
            eventually(lambda: spent(project) == 2)
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
            answers.append(crashed.result())
        assert service.call(token, "/v1/releases", COUNT).status_code == 200
        (worker,) = workers(service)
        assert "unlimited" not in re.search("Max data size.*", Path(f"/proc/{worker}/limits").read_text())[0]
        service.process.kill()
        eventually(lambda: not Path(f"/proc/{worker}/cwd").exists())
    assert {(each.status_code, re.sub(r"\d", "", each.text)) for each in answers} == {
        (422, re.sub(r"\d", "", answers[0].text))
    }
    assert spent(project) == 3 and not list(dither.open(project.folder).folder.rglob("work-*"))


def test_an_answer_is_neither_stored_nor_recorded_until_its_pace_is_kept(project):
    """Otherwise the history, or the same request from elsewhere, would show when measuring ended."""
    seen = []

    @contextmanager
    def measuring(charge):
        seen.append(spent(project))
        yield
        seen.append((project.ledger()["releases"][0]["finished"], list(project.folder.rglob("groups_*"))))

    plan = project.query(COUNT["sql"], epsilon=1)
    replace(plan._gate, measuring=measuring).release(plan._plan)
    assert seen == [1, (False, [])]


@pytest.mark.slow
def test_a_twin_request_cannot_see_when_a_failure_came_nor_slip_past_the_suspension(project):
    token = project.add_token("a", epsilon=10)
    options = (
        "--workers",
        2,
        "--pace",
        6,
        "--time-limit",
        6,
        "--memory",
        0.5,
        "--disk",
        0.01,
        "--max-stops",
        1,
    )
    with Service(project.folder, *options) as service, ThreadPoolExecutor() as threads:
        twins = threads.map(lambda _: service.call(token, "/v1/releases", ENDLESS).status_code, range(2))
        assert (sorted(twins), spent(project)) == ([403, 422], 1)
