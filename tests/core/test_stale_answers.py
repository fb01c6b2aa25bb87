"""A stored answer or a profile passes as current only while the rows that it read are the same."""

import itertools
import os
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from reading import Notes
from serving import Service, eventually
from support import cli, edit, project_of, spent

import dither
from core.test_periods import COUNT as DAILY_COUNT
from core.test_periods import daily, visits
from dither import InputError, StaleError

COUNT = "SELECT COUNT(*) AS n FROM t"
ROWS = [f"{i},{i % 7}\n" for i in range(300)]


def save(path, rows):
    path.write_text("who,x\n" + "".join(rows))


def point(project, path):
    edit(project, lambda document: document["tables"]["t"].update(path=path))


@pytest.fixture
def project(tmp_path):
    save(tmp_path / "t.csv", ROWS)
    project = dither.init(tmp_path / "t.csv", unit="who", epsilon=10, project=tmp_path)
    project.query(COUNT, epsilon=1).release()
    return project


def same_size_and_time(project):
    before = (file := project.folder / "t.csv").stat()
    save(file, ["0,6\n", *ROWS[1:]])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "appended": lambda project: save(project.folder / "t.csv", [*ROWS, "300,1\n"]),
    "a row twice": lambda project: save(project.folder / "t.csv", [*ROWS, ROWS[0], ROWS[0]]),
    "replaced": lambda project: save(project.folder / "t.csv", ROWS[:100]),
    "cells swapped": lambda project: save(project.folder / "t.csv", ["0,1\n", "1,0\n", *ROWS[2:]]),
    "same size and time": same_size_and_time,
    "another path": lambda project: (save(project.folder / "u.csv", ROWS[1:]), point(project, "u.csv")),
}
NO_CHANGES = {
    "touched": lambda project: (project.folder / "t.csv").touch(),
    "sorted anew": lambda project: save(project.folder / "t.csv", ROWS[::-1]),
    "moved": lambda project: (
        (project.folder / "t.csv").rename(project.folder / "u.csv"),
        point(project, "u.csv"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_changed_rows_are_refused_for_free_with_both_ways_on(project, change):
    old = project.recall(1).to_dicts()
    CHANGES[change](project)
    with pytest.raises(StaleError, match=r"rows of t have changed.*--fresh.*dither export 1"):
        project.query(COUNT, epsilon=1).release()
    assert "would be refused" in project.query(COUNT, epsilon=1).describe()
    assert (spent(project), project.recall(1).to_dicts()) == (1, old)
    assert project.query(COUNT, epsilon=1).release(fresh=True).label.release == 2
    assert project.query(COUNT, epsilon=1).release().label.release == 2


@pytest.mark.slow
@pytest.mark.parametrize("change", NO_CHANGES)
def test_the_same_rows_are_no_change(project, change):
    NO_CHANGES[change](project)
    assert project.query(COUNT, epsilon=1).release().reused


@pytest.mark.slow
def test_the_command_exits_2_and_prints_no_figure(project):
    CHANGES["appended"](project)
    done = cli("query", COUNT, "--epsilon", 1, cwd=project.folder)
    assert (done.returncode, done.stdout, spent(project)) == (2, "", 1)
    assert cli("export", 1, cwd=project.folder).stdout.startswith("n")


@pytest.mark.slow
def test_rows_that_are_gone_leave_the_answer_to_be_exported(project):
    (project.folder / "t.csv").unlink()
    with pytest.raises(StaleError, match=r"dither export 1.*does not exist"):
        project.query(COUNT, epsilon=1).release()
    assert project.recall(1).to_dicts()


@pytest.mark.slow
def test_rows_that_come_back_find_their_answer_again(project):
    CHANGES["replaced"](project)
    project.query(COUNT, epsilon=1).release(fresh=True)
    save(project.folder / "t.csv", ROWS)
    assert project.query(COUNT, epsilon=1).release().label.release == 1


@pytest.mark.slow
def test_only_the_days_that_were_read_count(tmp_path):
    rows = visits(300, 12)
    project = daily(tmp_path, rows)
    time = project._gate().warehouse.spec.tables["t"].time
    plan = project.query(DAILY_COUNT, epsilon="0.1", during="2026-01-02")
    plan.release(yes=True)
    days = rows[time].astype(str).str[:10]
    rows[days != "2026-01-05"].to_parquet(tmp_path / "t.parquet")
    assert plan.release().reused
    pd.concat([rows, rows[days == "2026-01-02"][:1]]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(StaleError):
        plan.release()


@pytest.mark.slow
def test_a_change_to_a_joined_or_owning_table_counts(shop, shop_tables):
    def release():
        return shop.project.query(
            "SELECT COUNT(*) FROM items JOIN products USING (product)", epsilon=1
        ).release()

    release()
    shop.write({"customers": shop_tables["customers"][1:]})
    assert release().reused
    for name in ("products", "orders"):
        shop.write(shop_tables | {name: shop_tables[name][1:]})
        with pytest.raises(StaleError, match=name):
            release()


@pytest.mark.slow
def test_an_analyst_learns_that_the_table_changed_whatever_the_filter(project):
    token = project.add_token("a", epsilon=5)
    asks = [{"sql": f"{COUNT} WHERE who {test} 300", "epsilon": 1} for test in ("=", "<>")]
    with Service(project.folder, "--workers", 1, "--pace", 0) as service:
        assert [service.call(token, "/v1/releases", ask).status_code for ask in asks] == [200, 200]
        CHANGES["appended"](project)
        eventually(lambda: service.call(token, "/v1/releases", asks[0]).status_code != 200)
        refusals = [service.call(token, "/v1/releases", ask) for ask in asks]
    assert all("have changed" in refusal.text for refusal in refusals)
    assert spent(project) == 3


@pytest.mark.slow
def test_a_stale_profile_does_not_clamp_new_data(tmp_path):
    costs = np.random.default_rng(0).uniform(10, 100, 5000)
    project = project_of(tmp_path, {"cost": costs}, epsilon=100)
    project.profile("t", epsilon=5).release()
    made_before = project.query("SELECT AVG(cost) AS mean FROM t", epsilon=5)
    pd.DataFrame({"cost": costs * 10}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="uses a profile"):
        made_before.release()
    plan = project.query("SELECT AVG(cost) AS mean FROM t", epsilon=5)
    (row,) = plan.release(notify=(notes := Notes()), seed=0).to_dicts()
    assert row["mean"] == pytest.approx(550, abs=15)
    assert "The profile in release 1 is not used" in notes


def test_a_notebook_cell_is_free_while_its_frame_is_the_same(tmp_path):
    frame = pd.DataFrame({"who": range(300), "x": 1})
    dither.init({"t": frame}, unit="who", epsilon=10, project=tmp_path)

    def cell(rows):
        return dither.open(tmp_path, tables={"t": rows}).query(COUNT, epsilon=1).release()

    first, second = cell(frame), cell(frame.copy())
    assert second.reused and second.to_dicts() == first.to_dicts()
    frame.loc[0, "x"] = 2
    with pytest.raises(StaleError):
        cell(frame)
    assert spent(dither.open(tmp_path)) == Fraction(1)


def test_what_tells_the_rows_apart_is_in_neither_the_ledger_nor_the_label(project):
    digest = project._gate().contents({"t": ()})["t"].split()[-1].encode()
    holders = [file for file in project.folder.rglob("*") if file.is_file() and digest in file.read_bytes()]
    assert holders and all(".dither" in file.parts for file in holders)
    assert digest.decode() not in project.label(1).to_json()


def test_changes_that_cancel_in_the_engines_hash_are_seen(tmp_path):
    """That hash lets the eighth and sixteenth bytes of a text make up for each other."""
    project, digests = project_of(tmp_path, {"place": ["a"]}), set()
    for ward, bed in itertools.product(range(10), repeat=2):
        pd.DataFrame({"place": [f"ward 10{ward} bed 10{bed}"]}).to_parquet(tmp_path / "t.parquet")
        digests.add(project._gate().warehouse.contents({"t": ()})["t"])
    assert len(digests) == 100


def test_a_plan_is_refused_once_its_public_keys_have_changed(shop, shop_tables):
    plan = shop.project.query(
        "SELECT kind, COUNT(*) FROM items JOIN products USING (product) GROUP BY 1", epsilon=1
    )
    shop.write({"products": shop_tables["products"].assign(kind=list("abcde"))})
    with pytest.raises(InputError, match="Make the plan again"):
        plan.release()


def test_the_steward_does_not_get_an_answer_that_the_service_bounded(tmp_path):
    project = project_of(tmp_path, {"u": np.arange(400_000) // 200}, unit="u")
    token = project.add_token("a", epsilon=100)
    with Service(tmp_path, "--workers", 1, "--pace", 0, "--unit-rows", 100) as service:
        (served,) = dither.connect(service.url, token).query(COUNT, epsilon=50).release().to_dicts()
    (own,) = project.query(COUNT, epsilon=50).release().to_dicts()
    assert (served["n"], own["n"]) == pytest.approx((200_000, 400_000), rel=0.05)
