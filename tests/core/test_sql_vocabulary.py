"""Row by row, each expression gives DuckDB's own value, never raises, and ignores the other rows."""

import re
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import ExactMeter, project_of, run

from dither import InputError
from dither._internal.core.sql import functions
from dither._internal.core.sql.context import Binding, Context, Facts
from dither._internal.core.sql.names import resolve
from dither._internal.core.sql.scalars import compile_scalar
from dither._internal.core.sql.syntax import parse
from dither._internal.files import SQL_TYPES, notepad
from dither._internal.files.database import connect

TYPES = {
    "i": "integer",
    "n": "number",
    "s": "text",
    "j": "text",
    "b": "boolean",
    "d": "date",
    "ts": "timestamp",
}
ORDINARY = {
    "i": [5, -7, 0, 12, 1_700_000_000, None],
    "n": [0.5, -0.25, 1.0, 0.125, 0.75, None],
    "s": ["a/b/c", "Émile/x", "ab", "12", "a%20b", None],
    "j": [
        '{"a": {"b": [1, 2]}, "c": "x"}',
        '{"c": 7, "a": null}',
        "[3, 4]",
        '{"a b": true}',
        '{"c": "8"}',
        None,
    ],
    "b": [True, False, True, False, True, None],
    "d": [date(2025, 1, 31), date(2024, 2, 29), date(2023, 1, 1), date(1999, 12, 31), date(2025, 6, 1), None],
    "ts": [
        datetime(2025, 3, 9, 2, 30),  # which New York's clocks skipped
        datetime(2024, 11, 3, 1, 30, 5, 250_000),  # and which they showed twice
        datetime(2023, 1, 1, 0, 10),
        datetime(2025, 7, 4, 23, 59, 59),
        datetime(2025, 6, 1, 8),
        None,
    ],
}
HOSTILE = {
    "i": [2**63 - 1, -(2**63), -1, 64, 2**31, -62_135_596_800, -70_000_000_000, 9_223_372_036_854, -(2**43)],
    "n": [1.7e308, -1.7e308, 5e-324, -1.0, 1e18, 9.2e12, -9.2e12, -7e10],
    "s": ["", "\0", "%ff%", "%c3", "😀é" * 2000, "/" * 5000, "infinity", "-infinity", "0001-01-01 (BC)", "2147483647 months",
          "2025-01-01 00:00:00 Asia/Tokyo", "294247-01-10 04:00:54", "290309-12-22 (BC) 00:00:00", "24:00:00",
          "99999999999 years"],
    "j": ["", "{", "[" * 200_000 + "]" * 200_000, '{"c":' * 50_000 + "1" + "}" * 50_000, '{"c": "\\ud800"}', '{"c": 1e999}',
          '{"c": "\\u0000"}', '{"c": NaN}', '{"c": 99999999999999999999999}', "null"],
    "b": [True],
    "d": [date.min, date.max, date(1582, 10, 10)],
    "ts": [datetime.min, datetime.max, datetime(1582, 10, 10), datetime(1883, 11, 18, 12)],
}  # fmt: skip


def listed(text):
    return [form.strip() for form in text.split(";")]


ZONED = listed("""
    ts AT TIME ZONE 'America/New_York'; hour(ts AT TIME ZONE 'America/New_York'); timezone('Asia/Tokyo', ts);
    d AT TIME ZONE 'Asia/Kolkata'; ts AT TIME ZONE 'UTC' AT TIME ZONE 'America/New_York';
    (ts AT TIME ZONE 'Asia/Tokyo')::DATE; epoch(ts AT TIME ZONE 'Asia/Tokyo'); epoch_ms((ts AT TIME ZONE 'UTC'));
    extract(epoch FROM to_timestamp(i)); date_trunc('day', ts AT TIME ZONE 'UTC') AT TIME ZONE 'Asia/Tokyo';
    ts::TIMESTAMPTZ AT TIME ZONE 'Asia/Tokyo'; ts > TIMESTAMPTZ '2025-06-01 09:00:00+02';
    ts >= '2025-06-01'::TIMESTAMPTZ; to_timestamp(i); to_timestamp(n); to_timestamp(i) AT TIME ZONE 'Asia/Tokyo';
    to_timestamp(i)::TIMESTAMPTZ; strftime(to_timestamp(i), '%Y-%m-%d %H'); coalesce(to_timestamp(i), ts);
    try_cast(s AS TIMESTAMP) AT TIME ZONE 'Asia/Tokyo'; epoch_ms(i) AT TIME ZONE 'America/New_York'
""")
FORMS = ZONED + listed("""
    hash(i) % 2; hash(s) % 100; hash(i, s) % 7; hash(d) & 255; hash(n) >> 60; hash(s)::TEXT; hash(s) % 10 < 3;
    md5(s); sha1(s); sha256(s); hex(s); hex(i); ascii(s); unicode(s); ord(s); strlen(s); s || chr(10);
    translate(s, 'aé/', 'Aü'); url_decode(s); prefix(s, 'a'); suffix(s, 'b'); substring(s FROM 1 FOR 2);
    printf('%05d|%s|%.2f%%', i, s, n); format('{}-{:03d}-{:.1f}', s, i, n); format('{:,}', i);
    j->'a'; j->>'c'; j->'a'->>'b'; j->'$.a.b[0]'; j->0; j->>-1; j->>'/a/b/1'; j->>'a b'; j->>'$.a.b[#-1]';
    json_extract(j, '$.a'); json_extract_string(j, '$.c'); j::JSON->>'c'; coalesce(j->'a'->>'b', 'none');
    length(j->'a'); (j->'a'->'b'->1)::INT; TRY_CAST(j->'c' AS INT); TRY_CAST(j->>'c' AS DOUBLE); (j->'c')::TEXT;
    json_value(j, '$.c'); json_valid(s); json_type(j, '$.c'); json_array_length(j, '$.a.b'); json_exists(j, '$.a');
    time_bucket(INTERVAL 15 MINUTE, ts); time_bucket(INTERVAL '1 week', d); time_bucket('6 hours', ts);
    time_bucket(INTERVAL 2 MONTH, ts, TIMESTAMP '2020-02-01'); time_bucket(INTERVAL 1 DAY, ts, INTERVAL 6 HOUR);
    time_bucket(INTERVAL 3 MONTH, try_cast(s AS TIMESTAMP)); time_bucket(INTERVAL 7 DAY, try_cast(s AS DATE));
    d - DATE '2020-01-01'; ts - d > INTERVAL '30 minutes'; epoch(ts - d); extract(epoch FROM ts - d);
    extract(day FROM ts - d); date_part('hour', ts - d); year(age(ts, d)); extract(month FROM age(ts, d));
    age(ts, d) > INTERVAL 1 YEAR; ts + INTERVAL '30 days'; ts + INTERVAL '1' year; ts - INTERVAL '30 min';
    ts + INTERVAL '1 day 2 hours'; ts + INTERVAL '1.5 hours'; ts + '3 days'::INTERVAL; ts + INTERVAL 5 MILLISECOND;
    ts + (i % 9 || ' days')::INTERVAL; ts + i % 9 * INTERVAL 1 DAY; d + to_days((i % 9)::INT); ts + to_hours(i % 9);
    ts + to_seconds(n); epoch((ts - d) / 2); date '1998-12-01' - interval '90' day < d; date_add(d, 3);
    date_add(ts, INTERVAL 3 DAY); date_sub('month', d, ts); datesub('hr', d, ts); datediff('day', d, ts);
    date_diff('ms', d, ts); date_trunc('mon', ts); epoch_ms(i); epoch_ms(ts); epoch_us(ts); make_timestamp(i);
    make_timestamp(2020, 1, 1, 1, i % 2 + 1, abs(n)); yearweek(d); weekday(d); weekofyear(d); isoyear(d); century(d);
    decade(d); millisecond(ts); microsecond(ts); date_part('weekday', d); ts::TIME < '09:00'; hour(ts::TIME);
    ts::TIME BETWEEN TIME '01:00' AND make_time(8, 0, 0); try_strptime(s, '%d'); try(s::INT + 1);
    extract(year FROM try_cast(s AS INTERVAL)); ts + try_cast(s AS INTERVAL); try_cast(s AS TIME) > '09:00';
    ifnull(i, 1); log10(abs(n)); log2(abs(n)); floor(log2(pow(2, i % 60))); cbrt(n); sin(n); cos(n); tan(n); cot(n); asin(n); acos(n); atan(n);
    atan2(n, i); sinh(n); cosh(n); tanh(n); radians(n); degrees(n); isnan(n); isinf(n); isfinite(n);
    i & 6; i | 1; xor(i, 3); ~i; abs(i) << 2; i >> 1; 1 << abs(i % 9); bit_count(i); i::HUGEINT % 3; abs(i)::UBIGINT;
    b IS TRUE; b IS NOT FALSE; i = ANY([5, 12]); i <> ALL(ARRAY[5, 12]); list_contains([5, 0], i);
    (i, s) IN ((5, 'a/b/c'), (0, 'x')); (i, s) NOT IN ((5, 'a/b/c'), (0, 'x')); (i, b) = (5, true); (d, i) < (ts, 3);
    string_split(s, '/')[2]; string_split(s, '/')[-1]; string_split(s, '/')[i % 3]; len(string_split(s, '/'));
    array_length(string_split(s, '/'), 1); list_extract(string_split(s, ''), 1); regexp_split_to_array(s, '[/%]')[2];
    list_contains(string_split(s, '/'), 'x'); len(regexp_extract_all(s, '[a-z]')); regexp_extract_all(s, '(.)/', 1)[1];
    ['x', 'y', 'z'][i % 3 + 1]; s[2]; s[1:3]; s[:2]; s[-2:]; s[i:i + 2]; lower(s)[1]; s[i]
""")
# DuckDB lacks these, so each is beside what it means.
BORROWED = {
    "s LIKE ANY ('a/%', '1%', 'x')": "s LIKE 'a/%' OR s LIKE '1%'",
    "s ILIKE ALL (ARRAY['A%', '%B'])": "s ILIKE 'A%' AND s ILIKE '%B'",
    "s NOT LIKE ALL ('a!%%', '12') ESCAPE '!'": "s NOT LIKE 'a!%%' ESCAPE '!' AND s <> '12'",
}
REFUSED = {
    "ts AT TIME ZONE s": "zone must be a constant",
    "ts AT TIME ZONE 'Mars/Olympus'": "'Mars/Olympus'",
    "(ts::TIME AT TIME ZONE 'UTC')::TEXT": "Cannot use",
    "s::TIMESTAMPTZ": "own zone",
    "hash(i)": "remainder",
    "coalesce(hash(i), 0)": "remainder",
    "year(age(d))": "same thing",
    "time_bucket(INTERVAL 0 DAY, ts)": "width",
    "time_bucket(INTERVAL (i) DAY, ts)": "width",
    "time_bucket(INTERVAL '1 month 1 day', ts)": "width",
    "time_bucket(INTERVAL 1 DAY, ts, d::TIMESTAMP)": "constant",
    "time_bucket(INTERVAL 1 DAY, ts, 'UTC')": "constant",
    "date_sub(s, d, ts)": "unit must be",
    "extract(week FROM ts - d)": "Cannot use",
    "date_trunc('day', ts - d) > INTERVAL 1 DAY": "needs a date",
    "j->>s": "path must be a constant",
    "len(j->>'$.a[*]')": "wildcard",
    "len(j->>'$..a')": "wildcard",
    "j->>'$.['": "Cannot use",
    "printf(s, i)": "constant",
    "printf('%999999d', i)": "widths",
    "printf('%*d', i, i)": "widths",
    "printf('%.1s', s)": "widths",
    "format('{:{}}', i, i)": "widths",
    f"format('{'{0}' * 101}', s)": "exhaust memory",
    "hex(" * 7 + "s" + ")" * 7: "exhaust memory",
    "translate(s, s, s)": "constant",
    "string_split(s, '/')::TEXT": "Take an element",
    "string_split(s, s)[1]": "constant",
    "(i, s)::TEXT": "compared",
    "chr(i::INT)": "supported",
    "s[1:3:2]": "step",
    "s LIKE ANY ([])": "at least one",
}


def project_in(folder, zone):
    frame = pd.DataFrame(ORDINARY).astype({"i": "Int64", "b": "boolean"}).assign(u=range(6))
    project = project_of(folder, frame, unit="u", time="ts", timezone=zone)
    assert {name: project._gate().warehouse.spec.tables["t"].columns[name].type for name in TYPES} == TYPES
    return project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_in(tmp_path_factory.mktemp("vocabulary"), "UTC")


def fill(connection, columns):
    connection.execute(
        f"CREATE TABLE t (row INT, {', '.join(f'{c} {SQL_TYPES[t]}' for c, t in TYPES.items())})"
    )
    rows = [(at, *row) for at, row in enumerate(zip(*columns.values(), strict=True))]
    connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})", rows)


def compiled(project, form):
    """SQL that gives the form's value for each row of `t`."""
    ((_, tree),) = parse(f"SELECT {form}")
    with notepad() as connection:
        context = Context(project._gate().warehouse.spec, connection)
        bindings = [Binding(name, None, context.column(Facts(kind))) for name, kind in TYPES.items()]
        scalar = compile_scalar(context, resolve(tree.expressions[0], bindings))
    renamed = ", ".join(f"{binding.name} AS {binding.column}" for binding in bindings)
    return f"SELECT {scalar.sql} FROM (SELECT {renamed} FROM t)"


def plain(rows):
    return [float(value) if isinstance(value, Decimal) else value for (value,) in rows]


def assert_as_duckdb(project, form, meaning, zone):
    with duckdb.connect() as theirs, connect() as ours:  # ours is in UTC, whatever the project's zone
        theirs.execute(f"SET TimeZone = '{zone}'")
        fill(theirs, ORDINARY), fill(ours, ORDINARY)
        if "TIME ZONE" in str(theirs.execute(f"SELECT ({meaning}) FROM t LIMIT 0").description[0][1]):
            meaning = f"({meaning})::TIMESTAMP"
        expected = plain(theirs.execute(f"SELECT ({meaning}) FROM t").fetchall())
        expected = [pytest.approx(each, 1e-14) if isinstance(each, float) else each for each in expected]
        assert plain(ours.execute(compiled(project, form)).fetchall()) == expected


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FORMS, *BORROWED])
def test_the_value_is_duckdbs(project, form):
    assert_as_duckdb(project, form, BORROWED.get(form, form), "UTC")


@pytest.mark.slow
def test_the_value_is_duckdbs_in_the_projects_zone(tmp_path):
    project = project_in(tmp_path, "Europe/Berlin")
    for form in ZONED:
        assert_as_duckdb(project, form, form, "Europe/Berlin")


@pytest.fixture(scope="module")
def hostile():
    """A connection on which `every` holds hostile and ordinary rows, mixed."""
    rng = np.random.default_rng(0)
    values = {name: ORDINARY[name] + HOSTILE[name] for name in TYPES}
    columns = {name: [each[at % len(each)] for at in rng.permutation(40)] for name, each in values.items()}
    with connect(threads=1) as connection:
        fill(connection, columns)
        yield connection.execute("ALTER TABLE t RENAME TO every")


def assert_alone(connection, sql):
    def values(rows):
        return connection.execute(f"WITH t AS ({rows}) SELECT COLUMNS(*)::TEXT FROM ({sql})").fetchall()

    together = values("FROM every")
    assert values("FROM every ORDER BY row DESC")[::-1] == together
    assert [values(f"FROM every WHERE row = {row}")[0] for row in range(len(together))] == together


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FORMS, *BORROWED])
def test_no_value_raises_or_changes_another(project, hostile, form):
    assert_alone(hostile, compiled(project, form))


@pytest.mark.slow
@pytest.mark.parametrize("unit", sorted(functions._UNITS))
def test_a_unit_is_refused_or_never_raises(project, hostile, unit):
    moments = ["d", "ts", "s::TIMESTAMP", "ts::TIME", "s::INTERVAL", "to_timestamp(i)"]
    forms = [
        "extract({unit} FROM {x})",
        "date_trunc('{unit}', {x})::TEXT",
        "date_diff('{unit}', {x}, {x})",
        "date_sub('{unit}', {x}, {x})",
        "date_sub('{unit}', {x}, d)",
        "time_bucket(INTERVAL 999999 {unit}, {x})::TEXT",
        "time_bucket(INTERVAL 1 {unit}, {x}, DATE '0001-01-01')::TEXT",
    ]
    for form in (form.format(unit=unit, x=x) for form in forms for x in moments):
        try:
            sql = compiled(project, form)
        except InputError:
            continue
        hostile.execute(f"WITH t AS (FROM every) SELECT COLUMNS(*)::TEXT FROM ({sql})").fetchall()


@pytest.mark.parametrize("form", REFUSED, ids=lambda form: form[:50])
def test_refused(project, form):
    with pytest.raises(InputError, match=re.escape(REFUSED[form])):
        compiled(project, form)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "is_listed"),
    [
        ("time_bucket(INTERVAL 6 HOUR, ts)", True),
        ("yearweek(ts)", True),
        ("time_bucket(INTERVAL 15 MINUTE, ts)", False),
        ("time_bucket(INTERVAL 1 HOUR, ts, INTERVAL 30 MINUTE)", False),
        ("hour(ts AT TIME ZONE 'Asia/Kolkata')", False),
        ("ts::TIME < '00:30'", False),
        ("hash(ts) % 2", False),
    ],
)
def test_hours_stand_for_timestamps_only_where_the_key_is_the_same_all_hour(tmp_path, key, is_listed):
    frame = {"ts": pd.date_range("2025-01-01", "2025-01-02 23:59", freq="7min")}
    project = project_of(tmp_path, frame, {"ts": {"bounds": [date(2025, 1, 1), date(2025, 1, 2)]}})
    sql = f"SELECT {key} AS k, COUNT(*) FROM t GROUP BY 1 ORDER BY 1"
    plan = project.query(sql, epsilon=1)
    assert (plan.cost.delta == 0) == is_listed
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = 'UTC'; CREATE VIEW t AS FROM '{tmp_path / 't.parquet'}'")
        expected = connection.execute(sql).fetchall()
    assert list(run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()) == expected
