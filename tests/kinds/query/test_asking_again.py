"""A release's stored tables answer other queries for free, or say that they cannot."""

import json
import logging
from pathlib import Path

import pandas as pd
import pytest
from support import assert_same, cli, declare, project_of, spent, truth

from dither import InputError
from dither._internal.kinds.query.stored.plan import plan_from_stored
from dither._internal.kinds.query.stored.tables import StoredTables
from kinds.query.test_books import DECLARED, book, survey

KEYS = {"sex_job": ["sex", "job"], "job_area": ["job", "area"], "decade": ["age // 10", "sex"]}
SQL = book(keys=KEYS) + "-- name: middle\nSELECT sex, MEDIAN(age) AS q FROM t GROUP BY 1"
FIRST_FORMAT = """SELECT sex, age // 40, AVG(pay) FROM t GROUP BY ALL;
    SELECT sex, COUNT(*) FILTER (NOT (job + 1) * 2 > 4 OR state LIKE 'n%') FROM t GROUP BY ALL"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    project = project_of(tmp_path_factory.mktemp("book"), survey(), DECLARED)
    return project, project.query(SQL, epsilon=8, delta="1e-6").release(seed=0)


def again(released, sql):
    return released[0].query(sql, from_release=1).release().to_pandas(intervals=True)


def test_the_same_statements_give_the_same_tables_for_free(released):
    project, first = released
    second = project.query(SQL, from_release=1).release()
    for name in first.names:
        pd.testing.assert_frame_equal(*(each.to_pandas(name, intervals=True) for each in (first, second)))
    assert (
        spent(project) == 8 and second.label.release == 1 and second.label.guarantee == first.label.guarantee
    )


def test_a_cell_has_one_number_however_it_is_asked_for(released):
    cells = released[1].to_pandas("sex_job").set_index(["sex", "job"])
    assert again(released, "SELECT COUNT(*) AS n FROM t").n[0] == cells.n.sum()
    assert again(released, "select SUM(t.PAY) s from T where (sex = 'f') and job = 2").s[0] == cells.s["f", 2]
    assert again(released, "SELECT AVG(age) AS m FROM t WHERE job = 2 AND sex = 'f'").m[0] == cells.m["f", 2]
    wide = again(released, "SELECT job, COUNT(*) FILTER (sex = 'f') AS f, COUNT(*) AS n FROM t GROUP BY 1")
    assert wide.f.tolist() == cells.n["f"].tolist() and (wide.n - wide.f).tolist() == cells.n["m"].tolist()
    recoded = again(released, "SELECT job < 2 AS low, COUNT(*) AS n FROM t GROUP BY 1").set_index("low")
    assert recoded.n[True] == cells.n[:, 0].sum() + cells.n[:, 1].sum()
    median = again(released, "SELECT MEDIAN(age) AS q FROM t WHERE sex = 'm'").q[0]
    assert median == released[1].to_pandas("middle").q[1]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) AS x FROM t WHERE job BETWEEN 1 AND 3 AND sex <> 'm'",
        "SELECT COUNT(*) AS x FROM t WHERE area NOT IN ('area 0', 'area 1')",
        "SELECT SUM(pay) AS x FROM t WHERE job > 0",
        "SELECT SUM(age) AS x FROM t WHERE area = 'area 1'",
        "SELECT AVG(age) AS x FROM t WHERE age // 10 >= 5",
        "SELECT COUNT(*) AS x FROM t WHERE area LIKE 'a%'",
        "SELECT MAX(n) AS x FROM (SELECT job, COUNT(*) AS n FROM t GROUP BY 1)",
        "SELECT COUNT(*) FILTER (sex = 'f') / COUNT(*) AS x FROM t",
        "SELECT AVG((area IN ('area 0', 'area 2'))::INT) AS x FROM t WHERE job < 3",
        "SELECT SUM(CASE WHEN sex = 'm' THEN job ELSE 0 END) AS x FROM t",
    ],
)
def test_what_is_added_up_has_an_interval_that_holds_the_truth(released, sql):
    ((right,),), (found,) = truth(released[0].folder, sql), again(released, sql).to_dict("records")
    assert found["x_low"] <= right <= found["x_high"] and found["x_high"] - found["x_low"] < 0.5 * right


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT sex, area, COUNT(*) FROM t GROUP BY ALL", r"none of its tables has count\(\*\) by"),
        ("SELECT COUNT(*) FROM t WHERE age > 44", "none of its tables has"),
        ("SELECT SUM(w) FROM t", r"no sum\(w\)"),
        ("SELECT MEDIAN(age) FROM t", "cannot be put together"),
        ("SELECT COUNT(*) FROM t WHERE area = 'hamlet 7'", "do not show 'hamlet 7'"),
        ("SELECT COUNT(*) FROM t WHERE job > 50", "no cell"),
        ("SELECT COUNT(*) FROM t WHERE area IS NULL", "no cell"),
        ("SELECT COUNT(*) FROM t WHERE area LIKE '%1%'", "too rare to show"),
        ("SELECT DISTINCT job FROM t", "needs a count"),
        ("SELECT COUNT(*) FROM t WHERE pay > (SELECT AVG(age) FROM t)", "noisy figure"),
    ],
)
def test_what_was_not_measured_is_refused(released, sql, reason):
    with pytest.raises(InputError, match=f"Release 1 cannot answer this: .*{reason}"):
        again(released, sql)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"from_release": 1, "epsilon": 1}, "Leave out --epsilon"),
        ({"from_release": 1, "weight": "w"}, "is not weighted"),
        ({"from_release": 2}, "does not exist"),
        ({"from_release": -1}, "does not exist"),
    ],
)
def test_other_terms_are_refused(released, options, message):
    with pytest.raises(InputError, match=message):
        released[0].query("SELECT COUNT(*) FROM t", **options)


def test_it_needs_no_rows_and_outlasts_new_declarations(tmp_path):
    project = project_of(tmp_path, survey(3000), DECLARED)
    first = project.query(
        "SELECT sex, job, COUNT(*) AS n FROM t GROUP BY ALL", epsilon=1, weight="w"
    ).release()
    declare(project, "t", "age", bounds=[0, 100])
    (tmp_path / "t.parquet").unlink()
    done = cli("query", "SELECT COUNT(*) AS n FROM t", "--from", 1, "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert answer["tables"][0]["rows"][0]["n"] == first.to_pandas().n.sum()
    assert "as it was on" in answer["label"]["notes"][0] and spent(project) == 1


def test_groups_that_were_held_back_are_not_taken_for_a_total(tmp_path):
    project = project_of(tmp_path, survey())
    first = project.query("SELECT area, COUNT(*) AS n FROM t GROUP BY 1", epsilon=1).release()
    with pytest.raises(InputError, match="held back"):
        project.query("SELECT COUNT(*) FROM t", from_release=1)
    one = project.query("SELECT COUNT(*) AS n FROM t WHERE area = 'area 0'", from_release=1).release()
    assert one.to_dicts()[0]["n"] == first.to_dicts()[0]["n"]


def test_a_request_says_when_an_earlier_release_could_answer_it(tmp_path, caplog):
    project, sql = project_of(tmp_path, survey(3000), DECLARED), "SELECT sex, COUNT(*) FROM t GROUP BY 1"
    project.query(book("COUNT(*)", {"a": ["sex", "job"], "b": ["job"]}), epsilon=1).release()
    assert "--from 1" in project.query(sql, epsilon=1).describe()
    assert "--from" not in project.query("SELECT SUM(age) FROM t", epsilon=1).describe()
    assert "--from" not in project.query(sql, epsilon=1, weight="w").describe()
    with caplog.at_level(logging.WARNING, "dither"):
        project.query(sql, epsilon=1).release()
    assert "Release 1 can answer this for free" in caplog.text
    survey(3001).to_parquet(tmp_path / "t.parquet")
    assert "--from" not in project.query(sql, epsilon=2).describe()


def test_tables_stored_in_the_first_format_still_answer(tmp_path):
    """The fixture is the model of `FIRST_FORMAT` on `survey(4000)`, at epsilon 50 with seed 0."""
    stored = StoredTables.model_validate_json(
        (Path(__file__).parents[2] / "fixtures" / "book-1.json").read_text()
    )
    catalog = project_of(tmp_path, survey(4000))._gate().warehouse
    for sql in [*FIRST_FORMAT.split(";"), "SELECT AVG(pay) FROM t WHERE age // 40 = 1"]:
        (answer,) = plan_from_stored(sql, catalog, stored).outcome.answers.values()
        assert_same(
            *(
                [list(map(float, row[-1:])) for row in rows]
                for rows in (answer.table(False).rows(), truth(tmp_path, sql))
            ),
            rel=0.02,
        )
