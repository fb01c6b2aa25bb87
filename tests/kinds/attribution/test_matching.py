"""A count for a list of ids is private however the list is crafted."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from support import ExactMeter, assert_neighbours, cli, project_of, run, spent

from dither import BudgetError, InputError
from dither._internal.core.mechanisms import Bounded, Meter
from dither._internal.core.noise import SeededSource
from dither._internal.files.read import Files
from dither._internal.kinds.attribution import match_plan
from dither._internal.kinds.attribution.lists import read_ids

OTHERS = [f"user{i}@example.com" for i in range(30)]
TARGET = "alice@example.com"
SPELLINGS = [TARGET, "Alice@Example.com", " ALICE@EXAMPLE.COM\t"]
FAKES = [f"nobody{i}@example.org" for i in range(30)]
RUNS = 700


def people(emails):
    return pd.DataFrame({"email": emails, "backup": [email.replace("example", "other") for email in emails]})


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """With the target, who has many rows, and without."""
    tables = people(OTHERS + SPELLINGS * 5), people(OTHERS)
    return [project_of(tmp_path_factory.mktemp("list"), table, unit="email") for table in tables]


def answer(outcome):
    return outcome.answers["result"].with_intervals.rows()[0][0]


def answers(project, ids, seed, monkeypatch, weight=1):
    """Many runs of one plan at epsilon 1, in which the exact count is taken once."""
    plan = project.match("t", ids, epsilon=1)
    with plan._gate.warehouse.check(plan._plan.reads) as checked, monkeypatch.context() as patch:
        count = match_plan.matched_units(checked.data, "t", "email", plan._plan.ids)
        patch.setattr(
            match_plan, "matched_units", lambda *_: Bounded(weight * count._values, count.sensitivity, 1)
        )
        source = SeededSource(seed)
        return Counter(
            answer(plan._plan.run(checked.data, Meter(plan.cost, source), lambda *_: None))
            for _ in range(RUNS)
        )


def test_intervals_hold_the_people_on_the_list_however_many_rows_they_have(projects, monkeypatch):
    ids = [TARGET, *OTHERS[:19], *FAKES]
    margin, seen = (
        projects[0].match("t", ids, epsilon=1)._plan.margin,
        answers(projects[0], ids, 0, monkeypatch),
    )
    held = [
        sum(n for value, n in seen.items() if abs(value - 20) <= reach) / RUNS
        for reach in (margin, margin - 1)
    ]
    assert held[0] > 0.95 > held[1]


def loss_shown(larger, smaller):
    """A lower bound on epsilon from the best threshold. It is too high in under 1 of 1,000 seeds."""
    cuts, best = sorted(larger | smaller), 0.0
    for cut in cuts:
        hits, alarms = (
            binomtest(sum(n for value, n in seen.items() if value >= cut), RUNS).proportion_ci(
                1 - 0.001 / len(cuts)
            )
            for seen in (larger, smaller)
        )
        best = max(best, math.log(max(hits.low, 1e-9) / alarms.high))
    return best


@pytest.mark.slow
def test_one_real_id_among_fakes_reveals_no_more_than_epsilon(projects, monkeypatch):
    ids = FAKES + SPELLINGS * 10
    present, absent = (answers(project, ids, seed, monkeypatch) for seed, project in enumerate(projects))
    assert 0.5 < loss_shown(present, absent) <= 1
    counted_twice = answers(projects[0], ids, 2, monkeypatch, weight=2)
    assert loss_shown(counted_twice, absent) > 1


@pytest.mark.slow
def test_two_lists_that_differ_in_one_person_reveal_no_more_than_epsilon(projects, monkeypatch):
    """The first list does not touch the target, so subtracting its answer is at best as good as knowing its count."""
    base = OTHERS[:10] + FAKES
    without = answers(projects[0], base, 3, monkeypatch)
    present, absent = (
        answers(project, base + SPELLINGS, 4 + i, monkeypatch) for i, project in enumerate(projects)
    )
    assert 0.5 < loss_shown(present, without) <= 1
    assert 0.5 < loss_shown(present, absent) <= 1
    assert loss_shown(absent, without) == 0


@pytest.mark.slow
@pytest.mark.parametrize("column", ["email", "backup"])
def test_a_unit_with_many_listed_rows_moves_the_count_by_one(tmp_path, column):
    project = project_of(tmp_path, people(OTHERS), unit="email")
    plan = project.match("t", [*people(OTHERS + SPELLINGS)[column], *FAKES], column=column, epsilon=1)
    assert answer(run(plan, ExactMeter(plan.cost))) == 30
    larger = pd.concat([people(OTHERS), pd.DataFrame({"email": SPELLINGS * 10, "backup": FAKES})])
    assert assert_neighbours(plan, lambda: larger.to_parquet(tmp_path / "t.parquet")) == 1


def test_the_same_set_is_one_request_and_no_id_is_kept(tmp_path):
    project = project_of(tmp_path, people(OTHERS), unit="email", epsilon=2)
    first = project.match("t", [*OTHERS[:9], TARGET], epsilon=1).release()
    again = project.match("t", pd.Series([*SPELLINGS, None, "", *OTHERS[:9][::-1] * 2]), epsilon=1).release()
    assert again.reused and again.to_dicts() == first.to_dicts() and first.label.guarantee.delta == 0
    assert not project.match("t", [*OTHERS[:9], TARGET, FAKES[0]], epsilon=1).release().reused
    with pytest.raises(BudgetError):
        project.match("t", [*OTHERS[:9], TARGET, FAKES[1]], epsilon=1).release()
    for path in tmp_path.rglob("*"):
        assert path.name == "t.parquet" or path.is_dir() or b"example" not in path.read_bytes(), path


def test_numbers_match_in_any_spelling_under_rho(tmp_path):
    project = project_of(tmp_path, {"id": [7, 7, 8, 9, -3, 10]}, unit="id", rho=10)
    plan = project.match("t", ["007", 7.0, np.int64(8), "'9", -3, 10**30, "x\0y", math.nan], rho=1)
    assert answer(run(plan, ExactMeter(plan.cost))) == 4
    assert "list of 6 ids" in plan.label.request


@pytest.mark.parametrize(
    "ids",
    ["ids.txt", b"ab", {"a": 1}, 5, None, [], [" ", None], [[1]], [True], [1.5], [2.0**60], ["a" * 321], ["\ud800"], [10**5000], [0] * 1_000_001, pd.DataFrame({"a": [1]})],
    ids=lambda ids: type(ids).__name__,
)  # fmt: skip
def test_what_is_not_a_list_of_ids_is_refused(projects, ids):
    with pytest.raises(InputError):
        projects[0].match("t", ids, epsilon=1)
    assert spent(projects[0]) == 0


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (b"a@x.org\nb@x.org", None),
        (b'\xef\xbb\xbfEmail\r\n"a@x.org"\r\n\r\n b@x.org \r\n', None),
        ("a@x.org\nb@x.org\n".encode("utf-16"), None),
        (b"Audience, March\n\nemail\na@x.org\nb@x.org\n", None),
        (b"name;email\nAnn;a@x.org\nBo;b@x.org\nCy;\n", None),
        (b"name,address\nAnn,a@x.org\nBo,b@x.org\n", "Address"),
    ],
)
def test_lists_as_people_save_them(tmp_path, content, column):
    (tmp_path / "list.csv").write_bytes(content)
    assert read_ids(Files(tmp_path / "list.csv"), column, "email", tmp_path) == ["a@x.org", "b@x.org"]


def test_a_sheet_with_no_header_keeps_its_first_id(tmp_path):
    pd.Series(["a@x.org", 1001]).to_excel(tmp_path / "list.xlsx", header=False, index=False)
    first, second = read_ids(Files(tmp_path / "list.xlsx"), None, "email", tmp_path)
    assert (first, float(second)) == ("a@x.org", 1001)


def test_the_command_reads_the_list(tmp_path):
    project = project_of(tmp_path, people(OTHERS), unit="email")
    (tmp_path / "list.txt").write_text("\n".join([*OTHERS[:12], *FAKES]).upper())
    done = cli("match", "t", "list.txt", "--epsilon", 100, "--intervals", cwd=tmp_path)
    assert done.stdout.split() == ["matches,matches_low,matches_high", "12,12,12"], done.stderr
    (tmp_path / "wide.csv").write_text("name,address\nAnn,a@x.org\nBo,b@x.org\n")
    with pytest.raises(InputError, match="--list-column"):
        read_ids(Files(tmp_path / "wide.csv"), None, "email", tmp_path)
    assert spent(project) == 100
