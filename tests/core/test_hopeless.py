"""A request that the steward's check shows to be hopeless spends nothing unless it is told to go on."""

import re
from contextlib import suppress
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import cli, project_of, spent

import dither
from dither import InputError
from dither.learn import LogisticRegression

FEW = {"u": np.repeat(np.arange(17), 100), "side": ["x", "y"] * 850, "ill": [True, True, False, False] * 425}
BY_SIDE = "SELECT side, COUNT(*) AS n FROM t GROUP BY side"
BY_CODE = "SELECT code, COUNT(*) AS n FROM t GROUP BY code"


@pytest.fixture
def few(tmp_path):
    return project_of(tmp_path, FEW, unit="u")


def assert_stops(project, release, reason):
    with pytest.raises(InputError, match=f"{reason}.*Nothing was spent.*yes=True") as stopped:
        release()
    assert not re.search(r"\d", str(stopped.value)) and spent(project) == 0


def warnings_of(plan):
    told = []
    plan.release(seed=0, notify=lambda text, serious: told.append(text) if serious else None)
    return " ".join(told)


@pytest.mark.parametrize(
    "plan",
    [
        lambda project: project.query(BY_SIDE, epsilon=1),
        lambda project: project.synth("t", epsilon=1),
        lambda project: project.fit("t", "ill", epsilon=1),
        lambda project: project.hierarchy(
            "t", levels="side", geography=pd.DataFrame({"side": ["x", "y"]}), epsilon="0.01"
        ),
    ],
    ids=["query", "synth", "fit", "hierarchy"],
)
def test_too_few_people(few, plan):
    assert_stops(few, plan(few).release, "too few people")


def test_once_paid_for_it_is_not_stopped_again(few):
    plan = few.query(BY_SIDE, epsilon=1)
    first = plan.release(yes=True)
    assert plan.release().to_dicts() == first.to_dicts() and spent(few) == 1


def test_nor_is_one_that_was_charged_and_did_not_finish(few):
    def fail(*_):
        raise KeyboardInterrupt

    plan = few.query(BY_SIDE, epsilon=1)
    with pytest.raises(KeyboardInterrupt):
        plan.release(yes=True, progress=fail)
    assert spent(few) == 1
    assert plan.release().label.release == 1 == spent(few)


@pytest.mark.slow
def test_an_unattended_command_stops_and_yes_goes_on(few):
    stopped = cli("query", BY_SIDE, "--epsilon", 1, cwd=few.folder)
    assert (stopped.returncode, stopped.stdout, spent(few)) == (2, "", 0)
    assert "too few people" in stopped.stderr and "--yes" in stopped.stderr
    assert cli("query", BY_SIDE, "--epsilon", 1, "--yes", cwd=few.folder).returncode == 0 < spent(few)


def test_an_estimator_can_be_told_to_go_on(few):
    model = LogisticRegression(few, epsilon=1)
    assert_stops(few, lambda: model.fit("t", "ill"), "too few people")
    with suppress(InputError):  # so few people give no model
        model.fit("t", "ill", yes=True)
    assert spent(few) == 1


def test_groups_that_are_all_too_small(tmp_path):
    project = project_of(tmp_path, {"code": [f"c{i // 2}" for i in range(4000)]}, yes=True)
    assert_stops(project, project.query(BY_CODE, epsilon=1).release, "nearly every group has too few people")
    with_a_total = project.query(f"{BY_CODE}; SELECT COUNT(*) FROM t", epsilon=1)
    assert "groups too small" in warnings_of(with_a_total)


def test_many_large_groups_before_a_long_tail_are_worth_releasing(tmp_path):
    codes = [f"large{i % 12}" for i in range(600)] + [f"c{i // 2}" for i in range(8000)]
    plan = project_of(tmp_path, {"code": codes}, yes=True).query(BY_CODE, epsilon=4)
    assert "groups too small" in warnings_of(plan)


@pytest.mark.slow
def test_a_rough_synthetic_table_gets_only_a_warning(tmp_path):
    project = project_of(tmp_path, {"u": range(400), "side": ["x", "y"] * 200}, unit="u")
    assert "more than noise" in warnings_of(project.synth("t", epsilon=1))


def test_too_few_edges(tmp_path):
    graph = nx.path_graph(30)
    project = dither.init(graph, nodes=graph, edge_unit=True, epsilon=1, project=tmp_path)
    assert_stops(project, project.synth("edges", epsilon="0.1").release, "too few edges")


@pytest.mark.slow
def test_logs_that_share_nobody_stop_only_a_report_of_conversions(tmp_path):
    ads = pd.DataFrame({"user": range(3000), "time": pd.Timestamp("2026-01-01")})
    logs = {"ads": ads, "sales": ads.assign(user=ads.user + 5000)}
    project = dither.init(logs, unit="user", epsilon=10, delta="1e-6", project=tmp_path)
    assert_stops(project, project.attribute("ads", "sales", epsilon=1).release, "cannot be matched")
    assert "in both" in warnings_of(project.attribute("ads", "sales", measures="reach", epsilon=1))


BY_NUMBER = "SELECT k, COUNT(*) AS n FROM t GROUP BY k"


def test_numbers_below_the_threshold_are_worth_releasing_only_in_a_sequence(tmp_path):
    rare = np.arange(4000)
    for name, step in {"sequence": 1, "scattered": 100}.items():
        keys = np.concatenate([rare, (np.arange(40) * step).repeat(10)])
        project = project_of(tmp_path / name, {"k": keys}, yes=True)
        plan = project.query(BY_NUMBER, epsilon=1, delta="1e-7")
        if step == 1:
            assert len(plan.release(seed=0).to_dicts()) > 30
        else:
            assert_stops(project, plan.release, "nearly every group has too few people")


def test_units_with_very_many_keys_support_only_some(tmp_path):
    rows = {"u": np.arange(1000).repeat(400), "k": np.tile([f"k{i}" for i in range(400)], 1000)}
    project = project_of(tmp_path, rows, unit="u")
    plan = project.query(BY_NUMBER, epsilon=1, delta="1e-7")
    (audience,) = plan._plan.audiences
    with plan._gate.warehouse.check(plan._plan.reads) as checked:
        large = [checked.large_groups(replace(audience, threshold=t, in_sequence=t)).number for t in (24, 26)]
    assert large == [400, 0]  # a quarter of the units give each key a tenth
