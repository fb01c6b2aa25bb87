"""Before any noise, a unit contributes what it would if it were alone in the data, whoever else is there."""

import itertools
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, run

import dither
from dither import InputError
from dither._internal.core.sql import functions, guards, windows
from dither._internal.core.sql.relations import table_sql
from dither._internal.core.sql.spellings import name_of
from dither._internal.core.sql.syntax import parse
from dither._internal.files import database
from dither._internal.files.read import Frame

KELVIN_SIGN = "\u212a"
ROWS_PER_UNIT, UNITS = 3, 1500  # more than two of DuckDB's vectors

# Each type's forms. A letter in braces is an expression of that type: Integer, Number, Text, JSON, Boolean
# or Date.
FORMS = {
    "i": """{i} + {i}; {i} - {i}; {i} * {i}; {i} * 4611686018427387904; {i} // {i}; {i} % {i}; -({i}); abs({i});
        sign({i}); CAST({t} AS INTEGER); TRY_CAST({t} AS BIGINT); CAST({n} AS TINYINT); length({t}); strpos({t}, {t});
        year({d}); quarter({d}); month({d}); week({d}); day({d}); dayofmonth({d}); dayofweek({d}); isodow({d});
        dayofyear({d}); hour({d}); minute({d}); second({d}); extract(isoyear FROM {d}); date_diff('day', {d}, {d});
        coalesce({i}, {i}); nullif({i}, {i}); least({i}, {i}); greatest({i}, {i}); if({b}, {i}, {i});
        CASE WHEN {b} THEN {i} ELSE {i} END; CASE {i} WHEN {t} THEN 1 WHEN {i} THEN 2 ELSE 3 END;
        hash({t}) % 7; hash({i}, {d}) % 1000; hash({n}, {b}, {t}) & 255; {i} & {i}; {i} | {i}; xor({i}, {i}); ~({i});
        {i} << {i}; {i} >> {i}; bit_count({i}); ascii({t}); unicode({t}); strlen({t}); len(string_split({t}, 'i'));
        array_length(regexp_extract_all({t}, '[a-z]')); yearweek({d}); date_sub('month', {d}, {d}); epoch_ms({d});
        epoch_us({d}); extract(day FROM {d}::TIMESTAMP - {d}); year(age({d}, {d})); json_array_length({j}, '$.a');
        hour({d} AT TIME ZONE 'America/New_York'); ({j}->'n')::INTEGER; [{i}, 2][{i}]""",
    "n": """{n} / {n}; {n} * {n}; {n} + {i}; pow({n}, {n}); round({n}, 1); floor({n}); ceil({n}); trunc({n}); sqrt({n});
        ln({n}); log({n}); exp({n}); pi(); CAST({t} AS DOUBLE); CAST({n} AS DECIMAL(4, 1)); epoch({d});
        coalesce({n}, {n}); least({n}, {n}); cbrt({n}); sin({n}); cos({n}); tan({n}); cot({n}); asin({n}); acos({n});
        atan({n}); atan2({n}, {n}); sinh({n}); cosh({n}); tanh({n}); radians({n}); degrees({n}); log2({n});
        epoch({d}::TIMESTAMP - {d}); epoch({d} AT TIME ZONE 'Asia/Tokyo')""",
    "t": """lower({t}); upper({t}); trim({t}); left({t}, {i}); right({t}, {i}); substring({t}, {i}, 2); {t} || {t};
        concat({t}, {i}); concat_ws('-', {t}, {t}); split_part({t}, 'i', {i}); reverse({t}); strip_accents({t});
        replace({t}, 'i', 'é'); lpad({t}, 5, 'x'); regexp_extract({t}, '(.)$', 1); regexp_replace({t}, '.', 'x');
        dayname({d}); monthname({d}); strftime({d}, '%Y'); CAST({n} AS TEXT); coalesce({t}, {t}); nullif({t}, {t});
        md5({t}); sha1({t}); sha256({t}); hex({t}); translate({t}, 'ik', 'é'); url_decode({t}); {t}[{i}]; {t}[{i}:{i}];
        printf('%s %03d', {t}, {i}); string_split({t}, 'i')[{i}]; regexp_split_to_array({t}, '[im]')[2];
        {j}->>'n'; {j}->'a'; {j}->'a'->>0; json_value({j}, '$.n'); json_type({j}, '$.n')""",
    "j": """{t}; '[' || {t} || ']'; if({b}, {j}, {t})""",
    "b": f"""{{b}} AND {{b}}; {{b}} OR {{b}}; NOT {{b}}; {{i}} IS NULL; {{t}} IS NULL; {{i}} < 1000000; {{i}} <= {{i}};
        {{n}} > {{n}}; {{d}} >= {{d}}; {{t}} = {{t}}; {{t}} = {{i}}; {{i}} <> {{t}}; {{i}} IS DISTINCT FROM {{i}};
        {{t}} IS NOT DISTINCT FROM {{i}}; {{i}} IN (1, {{i}}); {{t}} IN (1, 2, 3, 4, 5, 6, 7); {{i}} BETWEEN {{i}} AND {{i}};
        {{t}} LIKE 'k%'; {{t}} ILIKE '{KELVIN_SIGN}im%'; {{t}} LIKE '!_%' ESCAPE '!'; starts_with({{t}}, {{t}});
        ends_with({{t}}, '1'); contains({{t}}, {{t}}); regexp_matches({{t}}, '^k'); regexp_full_match({{t}}, '.+');
        CAST({{t}} AS BOOLEAN); coalesce({{b}}, {{b}}); {{b}} IS TRUE; isnan({{n}}); isinf({{n}}); isfinite({{n}});
        {{t}} LIKE ANY ('k%', '1'); {{i}} = ANY([1, 2]); ({{i}}, {{t}}) IN ((1, '1'), (2, 'kim2'));
        ({{t}}, {{i}}) = ({{i}}, {{i}}); ({{i}}, {{n}}) < ({{i}}, {{n}}); list_contains(string_split({{t}}, 'i'), {{t}});
        {{d}}::TIMESTAMP - {{d}} > INTERVAL '30 minutes'; {{d}}::TIMESTAMP::TIME < make_time({{i}}, 0, 0);
        json_valid({{j}}); json_exists({{j}}, '$.n')""",
    "d": """CAST({t} AS DATE); date({d}); {d} + INTERVAL 1 MONTH; {d} + INTERVAL ({i}) YEAR; date_add({d}, INTERVAL 1 DAY);
        date_trunc('month', {d}); last_day({d}); make_date({i}, 1, {i}); strptime({t}, '%Y'); coalesce({d}, {d});
        {d} AT TIME ZONE 'Asia/Tokyo'; {d}::TIMESTAMPTZ AT TIME ZONE 'America/New_York'; to_timestamp({i}); epoch_ms({i});
        make_timestamp({i}); make_timestamp({i}, 1, 1, 0, 0, {n}); time_bucket(INTERVAL 7 DAY, {d});
        {d} + ({t} || ' days')::INTERVAL; {d} + to_seconds({n}); {d} + {i} * INTERVAL '1 day 2 hours'""",
}
FORMS = {kind: [form.strip() for form in text.split(";")] for kind, text in FORMS.items()}
LEAVES = {
    "i": ["salary", "small", "unset", "unset", "2", "CAST(name AS INTEGER)", "salary * 4611686018427387904"],
    "n": ["rate", "salary", "unset", "0.5"],
    "t": ["name", "name", "code", "same", "'1'"],
    "j": ["doc", "doc", "code"],
    "b": ["flag", "salary < 1000000", "true", "unset > 0"],
    "d": ["day", "DATE '2025-01-31'"],
}
SOURCES = [
    "t",
    "t",
    "(SELECT * FROM t WHERE {b})",
    "(SELECT a.* FROM t a JOIN t b ON a.id = b.id AND (a.salary < 1000000 OR b.name = 1))",
    "(SELECT a.* FROM t a LEFT JOIN (SELECT id, {i} AS v FROM t WHERE {b}) b ON a.id = b.id WHERE b.v IS NULL)",
    "(SELECT * FROM t WHERE id IN (SELECT id FROM t GROUP BY id HAVING MAX({i}) > 1 OR SUM({n}) > 1))",
    "(SELECT t.* FROM t JOIN bands ON {i} BETWEEN low AND high)",
    "(SELECT t.* FROM t JOIN bands ON {t} = low)",
    "(SELECT * FROM t WHERE {b} UNION SELECT * FROM t WHERE {b})",
    "(SELECT id, salary, small, unset, rate, code, same, flag, day, doc, unnest(string_split({t}, 'i')) AS name FROM t)",
]


def expression(rng, kind, depth, form=None):
    if not depth:
        return f"({rng.choice(LEAVES[kind])})"
    return f"({filled(rng, form or rng.choice(FORMS[kind]), depth - 1)})"


def filled(rng, form, depth):
    first, *rest = form.split("{")
    return first + "".join(expression(rng, part[0], int(rng.integers(depth + 1))) + part[2:] for part in rest)


def accepted(project, rng, kind, form):
    """Constants that do not fit, such as the date '1', are refused. Then another is drawn."""
    for _ in range(50):
        value = expression(rng, kind, 3, form)
        with suppress(InputError):
            project.query(f"SELECT COUNT({value}) FROM t", epsilon=1)
            return value
    raise AssertionError(f"{form} is always refused")


def queries(project, seed):
    """Every form once, inside a form that can tell a failure from NULL, a few to a query."""
    rng = np.random.default_rng(seed)
    forms = [(kind, form) for kind in FORMS for form in FORMS[kind]]
    for i, chosen in enumerate(np.array_split(rng.permutation(len(forms)), len(SOURCES))):
        values = [accepted(project, rng, *forms[at]) for at in chosen]
        keys = [f"concat(CAST({value} AS TEXT), '.')" for value in values]
        keys.append(f"CASE WHEN {accepted(project, rng, 'b', '{b} OR {b} AND {b}')} THEN name END")
        listed = ", ".join(f"{key} AS k{j}" for j, key in enumerate(keys))
        yield f"SELECT {listed}, COUNT(*) AS n FROM {filled(rng, SOURCES[i], 0)} GROUP BY ALL"


def crowd():
    """Uniform columns, which give the engine every chance to take a short cut."""
    row = np.arange(UNITS * ROWS_PER_UNIT)
    return pd.DataFrame(
        {
            "id": row // ROWS_PER_UNIT,
            "salary": 30_000 + row % 7,
            "small": row % 3,
            "unset": pd.array([None] * row.size, "Int64"),
            "rate": row % 5 / 2,
            "name": [f"kim{i % 3}" for i in row],
            "code": [str(i % 4) for i in row],
            "same": "1",
            "flag": True,
            "day": (np.datetime64("2025-01-01") + row % 3).astype(object),
            "doc": [f'{{"n": {i % 3}, "a": ["x", {i % 2}]}}' for i in row],
        }
    )


def with_hostile_unit(frame):
    day = np.datetime64("9999-12-31").astype(object)
    hostile = pd.DataFrame(
        [
            (-1, 2**63 - 1, -(2**63), 1, 1e308, "José", "x", "é", False, day, '{"n": '),
            (-1, 0, 0, -1, -1e308, "7", "", None, None, None, '{"n": "é", "a": 1e400}'),
        ],
        columns=frame.columns,
    ).astype({"unset": "Int64", "flag": "boolean"})
    return pd.concat([hostile[:1], frame[:3000], hostile[1:], frame[3000:]])


def start(folder, in_place):
    """Parquet is read in place, with its statistics and dictionaries. All else becomes a table of the engine's."""
    crowd().to_parquet(folder / "t.parquet", index=False)
    bands = pd.DataFrame({"low": [0, 2, 30_000], "high": [2, 9, 30_003]})
    source = folder / "t.parquet" if in_place else crowd()
    return dither.init({"t": source}, public={"bands": bands}, unit="id", epsilon=10, project=folder)


@pytest.fixture(params=[True, False], ids=["in place", "copied"])
def project(request, tmp_path):
    return start(tmp_path, request.param)


def contributions(plan, frame, units):
    """For each of these units, the keys of its rows, as the engine gives them to the code that bounds them."""
    warehouse, (section,) = plan._gate.warehouse, plan._plan.sections
    frame.to_parquet(warehouse.folder / "t.parquet", index=False, row_group_size=2500)
    warehouse = replace(warehouse, frames=warehouse.frames | {"t": Frame("t", frame.reset_index(drop=True))})
    keys = ", ".join(f"{key.sql} AS k{i}" for i, key in enumerate(section.keys))
    with warehouse.check(plan._plan.reads) as checked:
        rows = checked.connection.execute(f"SELECT owner, {keys} FROM ({section.rows.sql})").fetchall()
    return {unit: Counter(row for row in rows if row[0] == unit) for unit in units}


def differences(project, sql):
    plan, frame, units = project.query(sql, epsilon=1), crowd(), [0, UNITS - 1]
    alone = {unit: contributions(plan, frame[frame["id"] == unit], [unit])[unit] for unit in units}
    return [
        (sql, alone, together)
        for others in (frame, with_hostile_unit(frame))
        if (together := contributions(plan, others, units)) != alone
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_generated_queries(project, seed):
    assert not [found for sql in queries(project, seed) for found in differences(project, sql)]


# Each gives a column `v`. Their orders are full of ties, which neither other units nor the file's order may break.
WITHIN_UNITS = [
    "SELECT *, row_number() OVER (PARTITION BY id ORDER BY {b}) AS v FROM t",
    "SELECT *, concat(lag({t}) OVER w, lead({n}, 2, 0) OVER w, ntile(2) OVER w, last_value({d}) OVER w) AS v FROM t "
    "WINDOW w AS (PARTITION BY id ORDER BY same)",
    "SELECT *, concat(SUM({n} / 3) OVER (w ROWS 1 PRECEDING), AVG({i}) OVER w, stddev({n}) OVER (w ROWS 2 PRECEDING)) AS v "
    "FROM t WINDOW w AS (PARTITION BY id ORDER BY flag)",
    "SELECT *, concat(COUNT(*) OVER (PARTITION BY id ORDER BY salary RANGE BETWEEN 1 PRECEDING AND 9 FOLLOWING), "
    "MEDIAN({n}) OVER (PARTITION BY id ORDER BY day RANGE BETWEEN CURRENT ROW AND INTERVAL 9999 YEAR FOLLOWING), "
    "percent_rank() OVER (PARTITION BY id, {b} ORDER BY {i}), variance({n}) OVER (PARTITION BY id)) AS v FROM t",
    "SELECT DISTINCT ON (id) *, {i} AS v FROM t ORDER BY id, same",
    "SELECT MIN(name) AS name, concat(arg_min({t}, same), any_value(name), mode(name), string_agg(name), corr({n}, rate), "
    "SUM(DISTINCT {n}), AVG(day), COUNT(DISTINCT (name, {i}))) AS v FROM t GROUP BY id",
    "SELECT *, (SELECT AVG({n}) FROM t b WHERE b.id = a.id AND b.small < a.small) AS v FROM t a",
    "SELECT *, (SELECT name FROM t b WHERE b.id = a.id ORDER BY same LIMIT 1) AS v FROM t a",
    "SELECT *, EXISTS (FROM t b WHERE b.id = a.id AND b.name <> a.name AND {b}) AS v FROM t a",
    "SELECT *, (SELECT MAX(high) FROM bands WHERE low < salary * small) AS v FROM t",
    "SELECT id, name, {i} AS v FROM t INTERSECT ALL SELECT id, name, {i} FROM t EXCEPT SELECT id, {t}, 1 FROM t",
    "SELECT a.name, b.name AS v FROM t a ASOF LEFT JOIN t b ON a.id = b.id AND a.same >= b.same",
    "SELECT name, high AS v FROM t JOIN bands ON small = low OR {i} + salary = high",
    "SELECT name, unnest(generate_series(small, salary - 29998)) AS v FROM t",
    "SELECT name, unnest(generate_series(DATE '2025-01-01', day, INTERVAL 1 DAY)) AS v FROM t",
]


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(WITHIN_UNITS)))
def test_constructs_within_a_unit(tmp_path, number):
    project, rng = start(tmp_path, in_place=number % 2), np.random.default_rng(number)
    sql = f"SELECT name, v, COUNT(*) FROM ({filled(rng, WITHIN_UNITS[number], 0)}) GROUP BY ALL"
    assert not differences(project, sql)
    plan, units = project.query(sql, epsilon=1), [0, 1, UNITS - 1]
    assert contributions(plan, crowd(), units) == contributions(plan, crowd()[::-1], units)


def test_the_property_fails_if_ties_are_left_to_the_engine(tmp_path, monkeypatch):
    over = windows._Window._over
    monkeypatch.setattr(windows._Window, "_over", lambda self, break_ties: over(self, False))
    plan = start(tmp_path, in_place=False).query(
        f"SELECT name, v, COUNT(*) FROM ({WITHIN_UNITS[0].format(b='flag')}) GROUP BY ALL", epsilon=1
    )
    assert contributions(plan, crowd(), [0]) != contributions(plan, crowd()[::-1], [0])


def test_the_generator_covers_the_allow_list():
    written = [filled(np.random.default_rng(0), form, 0) for form in itertools.chain(*FORMS.values())]
    (_, tree), *_ = parse(f"SELECT NULL, {', '.join(written)}")
    nodes = list(functions.respelled(tree).walk())
    assert set(functions._NAMED) <= set(map(name_of, nodes))
    unused = {kind.__name__ for kind in functions._ALLOWED - set(map(type, nodes))}
    assert unused == {"DateTrunc"}  # which is SQLGlot's other name for date_trunc


SHORT_CUTS = [
    "salary < 1000000 OR CAST(name AS INTEGER) > 0",
    f"name ILIKE '{KELVIN_SIGN}im%'",
    "coalesce(unset + salary * 4611686018427387904, 1) = 1",
    "CASE unset WHEN name THEN false ELSE true END",
    "concat(unset + CAST(name AS INTEGER), 'a') = 'a'",
]


def grouped_by(test):
    return f"SELECT concat({test}, same) AS k, COUNT(*) FROM t WHERE ({test}) OR small = 0 GROUP BY 1"


@pytest.mark.slow
@pytest.mark.parametrize("test", SHORT_CUTS)
def test_known_short_cuts(project, test):
    assert not differences(project, grouped_by(test))


def test_the_property_fails_with_the_engines_optimisers(tmp_path, monkeypatch):
    project = start(tmp_path, in_place=False)
    everything = [name for (name,) in duckdb.sql("FROM duckdb_optimizers()").fetchall()]
    monkeypatch.setattr(database, "OPTIMISERS", everything)
    assert differences(project, grouped_by(SHORT_CUTS[1]))


def test_the_property_fails_with_one_guard_round_the_whole_expression(tmp_path, monkeypatch):
    project = start(tmp_path, in_place=True)
    monkeypatch.setattr(guards, "guarded", lambda tree: tree)
    assert any(differences(project, grouped_by(test)) for test in SHORT_CUTS[2:])


def test_only_the_reviewed_optimisers_run(project):
    with project._gate().warehouse.check({"t": ["name"]}) as checked:
        (off,) = checked.connection.execute("SELECT current_setting('disabled_optimizers')").fetchone()
        known = {name for (name,) in checked.connection.execute("FROM duckdb_optimizers()").fetchall()}
        with pytest.raises(duckdb.Error, match="locked"):
            checked.connection.execute(f"SET disabled_optimizers = ''; FROM {table_sql('t')}")
    assert known - set(off.split(",")) == {"unused_columns", "column_lifetime", "build_side_probe_side"}


def staff(extra):
    people = pd.DataFrame({"id": range(2000), "name": [f"kim{i % 3}" for i in range(2000)]})
    people = people.assign(salary=30_000 + people["id"], day="2026-01-05")
    one = pd.DataFrame({"id": [2000], "name": "José", "salary": 5_000_000, "day": "2026-03-05"})
    return pd.concat([people, one]) if extra else people


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("during", [None, "2026-01"])
@pytest.mark.parametrize("test", SHORT_CUTS[:2])
def test_one_more_person_does_not_change_a_count_of_two_thousand(tmp_path, suffix, during, test):
    for extra in (False, True):
        (folder := tmp_path / str(extra)).mkdir()
        frame = staff(extra).astype({"day": "datetime64[us]"})
        getattr(frame, f"to_{suffix}")(folder / f"staff.{suffix}", index=False)
        project = dither.init(folder / f"staff.{suffix}", unit="id", time="day", epsilon=1, project=folder)
        plan = project.query(f"SELECT COUNT(*) FROM staff WHERE {test}", epsilon=1, during=during)
        ((count,),) = run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()
        assert count == pytest.approx(2000, abs=1)


def test_a_failure_is_null_where_it_happens(project):
    plan = project.query("SELECT AVG(coalesce(CAST(name AS INTEGER), 4)) FROM t", epsilon=1)
    assert run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()[0][0] == pytest.approx(
        4, 0.01
    )
    with pytest.raises(InputError, match="Cannot use"):
        project.query("SELECT COUNT(*) FROM t WHERE day > DATE '2025-13-01'", epsilon=1)
