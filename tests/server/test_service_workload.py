"""Through the service, one unit shows neither in an answer nor in how long it takes."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from core.test_sql_semantics import QUERIES
from core.test_unit_alone import staff
from kinds.query.test_query_privacy import COMPOSED, EVERY_FUNCTION, EXTRA
from reading import Notes
from serving import Service
from support import ExactMeter, project_of, run

import dither
from dither import InputError
from dither._internal.audit.replay import _plain
from dither._internal.core.ownership import PrivateData
from dither._internal.core.ownership.snapshot import Snapshot, take_snapshot
from dither._internal.core.sql.relations import table_sql
from dither._internal.files import database
from dither._internal.spec import Loss
from server.test_service_limits import LIMITS

LIMIT = 200


def served(project, limit):
    """Make the project plan and read as the service does. Returns what the steward is told."""
    gate, notes = project._gate(), Notes()
    (folder := project.folder / ".dither" / "served").mkdir(parents=True)
    for note in take_snapshot(replace(gate.warehouse, unit_rows=limit), folder):
        notes(note.text, note.serious)
    snapshot = Snapshot(gate.warehouse.spec, folder, gate.warehouse.work, unit_rows=limit)
    project._gate = lambda *_: replace(gate, warehouse=snapshot)
    return notes


def rows_of(project, sql):
    """How many rows each unit has when they reach the aggregates."""
    plan = project.query(sql, epsilon=1)
    (section,) = plan._plan.sections
    with plan._gate.warehouse.check(plan._plan.reads) as checked:
        counting = f"SELECT owner, count(*) FROM ({section.rows.sql}) GROUP BY owner"
        return dict(checked.connection.execute(counting).fetchall())


@pytest.mark.slow
def test_halving_a_threshold_does_not_find_the_top_salary(tmp_path):
    """Each of these counts was 0 if anybody earned more than the threshold, and otherwise 2,000."""
    project = project_of(tmp_path, staff(extra=True), unit="id")
    token = project.add_token("a", epsilon=100)
    with Service(tmp_path, "--workers", 1, "--pace", 0) as service:
        for threshold in (2**23, 5_000_001, 5_000_000, 2**22):
            sql = f"SELECT COUNT(*) AS n FROM t WHERE salary < {threshold} OR CAST(name AS INTEGER) > 0"
            (answer,) = dither.connect(service.url, token).query(sql, epsilon=5).release().to_dicts()
            assert answer["n"] == pytest.approx(2000, abs=30)
        refusal = service.call(token, "/v1/releases", {"sql": sql, "epsilon": 0.004})
    assert refusal.status_code == 403 and "at least epsilon 0.01" in refusal.text


@pytest.mark.parametrize(("allowance", "least"), [("0.1", 0.001), ("1", 0.01), ("50", 0.01)])
def test_the_least_cost_by_default(allowance, least):
    assert float(LIMITS.least_for(Loss.parse(allowance, None, None))) == least


@pytest.mark.slow
@pytest.mark.usefixtures("few_draws")
def test_ordinary_queries_give_what_they_give_the_steward(shop):
    def answers():
        with shop.project._gate().warehouse.check(shop.project.schema) as checked:
            for sql in [*QUERIES, *EXTRA, *COMPOSED.values(), *by_function]:
                plan = shop.project.query(sql, epsilon=1)
                yield repr(
                    _plain(plan._plan.run(checked.data, ExactMeter(plan.cost), lambda *_: None).answers)
                )

    by_function = [
        f"SELECT {text} AS k, COUNT(*) FROM orders GROUP BY 1" for text in EVERY_FUNCTION.split(";")
    ]
    unbounded = list(answers())
    assert not served(shop.project, LIMITS.unit_rows)
    for served_answer, answer in zip(answers(), unbounded, strict=True):
        assert served_answer == answer
    for sql in [*QUERIES, *EXTRA, *COMPOSED.values()]:
        LIMITS.require_bounded(shop.project.query(sql, epsilon=1)._plan.unit_seconds)


def crowd(*large):
    """Ten units of three rows, and for each of `large` one more, with so many rows and that text."""
    sizes = [(3, "a b")] * 10 + list(large)
    return pd.concat(
        pd.DataFrame({"u": unit, "x": np.arange(rows), "note": note})
        for unit, (rows, note) in enumerate(sizes)
    )


def test_a_large_unit_keeps_a_sample_that_follows_from_its_own_rows(tmp_path):
    kept = []
    for name, frame in {"a": crowd((5000, "")), "b": crowd((5000, ""), (900, "x"))[::-1]}.items():
        project = project_of(tmp_path / name, frame, unit="u")
        assert "--unit-rows" in served(project, LIMIT)
        with project._gate().warehouse.check({"t": ["x"]}) as checked:
            kept.append(
                checked.connection.execute(f"SELECT f1 FROM {table_sql('t')} WHERE owner = 10").fetchall()
            )
    assert sorted(kept[0]) == sorted(kept[1]) and len(kept[0]) == LIMIT
    assert np.mean(kept[0]) == pytest.approx(2500, abs=400)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "each"),
    [
        ("SELECT COUNT(*) FROM t a JOIN t b USING (u)", 9),
        ("SELECT COUNT(*) FROM t a LEFT JOIN t b ON a.u = b.u AND a.x + b.x >= 0 JOIN t c ON a.u = c.u", 27),
        ("SELECT COUNT(*) FROM (SELECT unnest(string_split(note, ' ')) AS word FROM t)", 6),
    ],
)
def test_a_unit_whose_rows_would_multiply_is_left_out_and_no_other(tmp_path, sql, each):
    project = project_of(tmp_path, crowd((100, "a " * 20)), unit="u")
    assert rows_of(project, sql)[10] > 5 * LIMIT
    served(project, LIMIT)
    assert rows_of(project, sql) == dict.fromkeys(range(10), each)


def test_long_text_is_cut(tmp_path):
    project = project_of(tmp_path, crowd((1, "é" * 50_000)), unit="u")
    assert "first 10,000 characters of 'note'" in served(project, LIMIT)
    assert rows_of(project, "SELECT COUNT(*) FROM t WHERE length(note) = 10000") == {10: 1}


@pytest.mark.slow
def test_a_costlier_expression_is_given_longer_and_an_absurd_one_is_refused(tmp_path):
    project = project_of(tmp_path, crowd(), unit="u")
    served(project, LIMITS.unit_rows)

    def seconds(test):
        return project.query(f"SELECT COUNT(*) FROM t WHERE {test}", epsilon=1)._plan.unit_seconds

    assert LIMITS.shortest(seconds("x > 1 AND note = 'a'")) == LIMITS.pace
    assert LIMITS.shortest(seconds("regexp_matches(note, 'a{900}b')")) > LIMITS.pace
    for ordinary in ("[^a-z]+", "\\s+|,", "(\\d+)", "<[^>]*>", "[,;] *"):
        LIMITS.require_bounded(seconds(f"regexp_replace(note, '{ordinary}', '-', 'g') = ''"))
    for rescanning in ("a.*b|a", ".(.*zz)?", "a(a*b)*"):
        with pytest.raises(InputError, match="its time would show"):
            LIMITS.require_bounded(seconds(f"regexp_replace(note, '{rescanning}', '-', 'g') = ''"))
    failing = [f"strptime(note, '%Y {i}')" for i in range(500)]
    with pytest.raises(InputError, match="its time would show"):
        LIMITS.require_bounded(seconds(f"coalesce({', '.join(failing)}) NOTNULL"))


@pytest.mark.parametrize(
    ("cheap", "dear", "times"),
    [
        (
            "regexp_matches('ab', 'a[ab]{200}c') AND x > 0",
            f"regexp_matches('{'ab' * 2500}', 'a[ab]{{200}}c') AND x > 0",
            10,
        ),
        ("nullif(note = 1, false)", f"{'nullif(' * 6}note = 1{', false)' * 6}", 16),
        ("note IS NULL", "note IS TRUE", 5),
    ],
    ids=["a long constant", "nested macros", "an implicit cast"],
)
def test_work_that_the_engine_does_unseen_is_counted(tmp_path, cheap, dear, times):
    project = project_of(tmp_path, crowd(), unit="u")
    served(project, LIMITS.unit_rows)
    less, more = (
        project.query(f"SELECT COUNT(*) FROM t WHERE {test}", epsilon=1)._plan.unit_seconds
        for test in (cheap, dear)
    )
    assert more > times * less


def test_an_expression_is_counted_as_often_as_it_is_run(tmp_path):
    project = project_of(tmp_path, crowd(), unit="u")
    served(project, LIMITS.unit_rows)
    once, often = (
        project.query(sql, epsilon=1)._plan.unit_seconds
        for sql in (
            "SELECT COUNT(*) FROM t WHERE note = 1",
            "SELECT a, COUNT(*) FROM (SELECT u, AVG(if(note = 1, 1, 0.5::DOUBLE)) AS a FROM t GROUP BY u) GROUP BY a",
        )
    )
    assert often > 10 * once


@pytest.mark.parametrize(
    ("sql", "salts"),
    [
        ("SELECT COUNT(*) FROM (SELECT DISTINCT u, note FROM t)", 1),
        ("SELECT SUM(n) FROM (SELECT COUNT(DISTINCT note) AS n FROM t GROUP BY u)", 2),
        ("SELECT COUNT(*) FROM t a JOIN t b ON a.u = b.u AND a.note = b.note", 2),
        ("SELECT COUNT(*) FROM t WHERE u IN (SELECT u FROM t WHERE x = 1)", 2),
    ],
)
def test_every_grouping_and_join_has_a_secret_key(tmp_path, sql, salts):
    project = project_of(tmp_path, crowd(), unit="u")
    unsalted = rows_of(project, sql)
    served(project, LIMIT)
    (section,) = project.query(sql, epsilon=1)._plan.sections
    assert section.rows.sql.count(f"'{database._SECRET}'") >= salts and rows_of(project, sql) == unsalted


def test_texts_that_collide_in_the_engines_hash_have_different_salts():
    texts = "(SELECT 'ward ' || a || ' bed ' || b AS t FROM range(100, 400) x(a), range(100, 400) y(b))"
    plain, salted = duckdb.sql(
        f"SELECT count(DISTINCT hash(t)), count(DISTINCT {database.salt(['t'])}) FROM {texts}"
    ).fetchall()[0]
    assert plain < salted == 90_000


def test_a_unit_is_left_out_before_its_series_are_built(tmp_path):
    project = project_of(tmp_path, crowd((150, "")), unit="u")
    served(project, LIMIT)
    sql = "SELECT COUNT(*) FROM (SELECT unnest(generate_series(1, x)) AS i FROM t)"
    assert rows_of(project, sql) == dict.fromkeys(range(10), 3)
    rows = project.query(sql, epsilon=1)._plan.sections[0].rows.sql
    assert rows.index("generate_series") < rows.index("QUALIFY")  # and so is computed after it


@pytest.mark.parametrize(
    "copy",
    [
        "MAX(note) OVER (PARTITION BY u)",
        "lag(note) OVER (PARTITION BY u)",
        "(SELECT MAX(note) FROM t b WHERE b.u = a.u)",
    ],
)
def test_a_text_that_is_copied_to_other_rows_is_cut(tmp_path, copy):
    project = project_of(tmp_path, crowd((2, "x" * 5000)), unit="u")
    served(project, LIMIT)
    assert rows_of(
        project, f"SELECT COUNT(*) FROM (SELECT {copy} AS copy FROM t a) WHERE length(copy) = 250"
    ).keys() == {10}


def test_a_book_counts_every_pass_that_it_makes_over_its_rows(tmp_path, monkeypatch):
    costly = "try(strptime(note, '%Y')) IS DISTINCT FROM TIMESTAMP '1999-01-01'"
    rows = {"u": range(300), "note": "x", **{f"x{i}": 1 for i in range(8)}}
    project = project_of(tmp_path, rows, unit="u")
    served(project, 4000)
    host = f"SELECT COUNT(*) FROM t WHERE {' AND '.join([costly] * 6)}"
    others = [f"SELECT x{i}, x{i + 1}, COUNT(*) FROM t WHERE {costly} GROUP BY ALL" for i in range(0, 8, 2)]
    one = project.query(f"SELECT COUNT(*) FROM t WHERE {costly}", epsilon=1)._plan.statements[0].workload
    plan, grouped, evaluations = (
        project.query(";".join([host, *others]), epsilon=900),
        PrivateData.grouped,
        [],
    )

    def counting(data, sql, keys, *rest):
        evaluations.append(sql.lower().count("strptime(") * (2 if keys else 1))
        return grouped(data, sql, keys, *rest)

    monkeypatch.setattr(PrivateData, "grouped", counting)
    run(plan, ExactMeter(plan.cost))
    assert sum(evaluations) > 100 and plan._plan.unit_seconds >= sum(evaluations) * max(
        one.expressions.values()
    )
