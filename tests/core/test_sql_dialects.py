"""Other engines' SQL keeps its meaning. PostgreSQL and Spark answer for themselves; the rest are written out."""

import json
import time
from datetime import date, datetime
from decimal import Decimal

import pytest
from serving import Service
from support import ExactMeter, Shop, cli, edit, run, spent

import dither
from core.test_sql_semantics import assert_same
from core.test_sql_vocabulary import ORDINARY, compiled, fill, listed, project_in
from dither import InputError
from dither._internal.core.sql.dialects import translate
from dither._internal.files.database import connect
from dither._internal.spark import session
from dither._internal.spec import EngineSpec

ROWS = [(at, *row) for at, row in enumerate(zip(*ORDINARY.values(), strict=True))]

POSTGRES = listed(r"""
    i / 2; i / 2.0; n / 2; (i + 1) / 2 * 3; 7 / 2 * n; length(s) / 2; i::numeric / 8; i::float / 2; div(i, 2); i % 3;
    (d - DATE '2020-01-01') / 7; extract(month FROM d) / 5; extract(epoch FROM ts - d) / 3600; coalesce(i, 1) / 2;
    abs(i) / 2; CASE WHEN b THEN 1 ELSE 0 END / 2; floor(n * 9) / 2; round(i::numeric) / 2; greatest(i, 3) / 2;
    (n / 1000)::numeric; round(n::numeric, 2); (n * 5)::int; (n * 5)::numeric::int; s::varchar(2); i ^ 2; i # 3;
    log(abs(n)); width_bucket(n, 0, 1, 4); greatest(i, n); concat(s, i); s || 'x';
    extract(dow FROM d); extract(isodow FROM d); date_part('dow', d); extract(week FROM d); extract(doy FROM d);
    extract(second FROM ts); extract(milliseconds FROM ts); date_trunc('week', ts); date_trunc('quarter', ts);
    d + 7; d + (i % 9)::int; ts + INTERVAL '1 mon'; ts - INTERVAL '2 days 3 hours'; d - DATE '2020-01-01';
    extract(year FROM age(ts, d)); extract(month FROM age(ts, d)); extract(day FROM ts - d);
    ts + make_interval(days => (i % 9)::int, hours => 2); date_bin('15 minutes', ts, '2020-01-01 00:05');
    to_char(d, 'YYYY-MM'); to_char(ts, 'Mon Month FMMonth MONTH mon Day Dy FMDay DY'); to_char(d, 'IYYY-"W"IW ID');
    to_char(d, 'YYYY"Q"Q'); to_char(ts, 'D DDD FMDD HH12:MI:SS AM am MS'); to_char(ts, 'yyyy-mm-dd"T"hh24 %');
    to_date('05 Mar ' || extract(year FROM d), 'DD Mon YYYY'); to_timestamp('2025-01-02 03', 'YYYY-MM-DD HH24');
    to_timestamp(i); ts AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo'; ts AT TIME ZONE 'Asia/Tokyo';
    s ~ 'b'; s ~* '^A'; s !~ 'b'; s SIMILAR TO '(a|1)_'; s SIMILAR TO 'a.%'; s LIKE 'a\%%'; s ILIKE ANY (ARRAY['A%']);
    substring(s FROM '/(.)'); substring(s FROM '[0-9]+'); substring(s FROM 2 FOR 2); regexp_replace(s, '/', '-');
    split_part(s, '/', 2); (string_to_array(s, '/'))[2]; position('b' IN s); btrim(s, 'a'); s || E'\n'; md5(s);
    j::json->>'c'; j::jsonb->'a'->'b'->>1; j::jsonb#>>'{a,b,0}'; coalesce(j::json->'a'->'b'->>0, 'x');
    json_extract_path_text(j::json, 'c'); i = ANY(ARRAY[5, 0]); i <> ALL(ARRAY[5, 0])
""")
SPARK = listed(r"""
    i / 2; i div 2; i % 3; pmod(i, 3); try_divide(n, i); CAST(n * 7 AS INT); int(n * 7); CAST(n * 7 AS DECIMAL);
    CAST(i / 2 AS BIGINT); CAST(ts AS LONG); log(abs(n)); nvl(i, 0); nvl2(i, 1, 2); i <=> NULL; isnull(i); isnotnull(i);
    greatest(i, n); if(b, 1, 2); width_bucket(n, 0, 1, 4); round(n, 2);
    dayofweek(d); weekday(d); weekofyear(d); extract(dow FROM d); date_part('dow', d); extract(dow_iso FROM d);
    extract(second FROM ts); second(ts); date_trunc('week', ts); date_trunc('MM', ts); trunc(d, 'MM'); trunc(d, 'YEAR');
    datediff(ts, d); datediff(hour, d, ts); timestampdiff(month, d, ts); date_add(d, 3); date_add(ts, 3); date_sub(d, 3);
    add_months(d, 1); timestampadd(hour, 5, ts); dateadd(day, 1, ts); last_day(d); round(months_between(d, '2020-01-15'), 3);
    date_format(ts, 'yyyy-MM-dd HH:mm:ss.SSS'); date_format(d, "EEEE E MMM MMMM d/M/yy 'Q'Q"); date_format(ts, 'h a D');
    to_date(ts); to_date(concat('05/03/', year(d)), 'dd/MM/yyyy'); to_timestamp('2025-01-02 03', 'yyyy-MM-dd HH');
    unix_timestamp(ts); unix_timestamp(d); from_unixtime(i); from_unixtime(i, 'yyyy-MM'); timestamp_seconds(i);
    from_utc_timestamp(ts, 'Asia/Tokyo'); to_utc_timestamp(ts, 'Asia/Tokyo'); CAST(d AS TIMESTAMP);
    concat(s, 'x'); concat_ws('-', s, "x"); s RLIKE 'b'; s LIKE 'a\\%%'; regexp_extract(s, '/(.)'); locate('b', s);
    regexp_replace(s, '(.)/', '$1$1'); split(s, '/')[0]; element_at(split(s, '[/%]'), 1); substr(s, 0, 2); length(`s`);
    get_json_object(j, '$.a.b[1]'); sha2(s, 256); lpad(s, 7)
""")
# Each beside its meaning in DuckDB's SQL. These engines cannot be run here.
BIGQUERY = {
    "EXTRACT(DAYOFWEEK FROM d)": "dayofweek(d) + 1",
    "EXTRACT(WEEK FROM d)": "(dayofyear(d) + 6 - dayofweek(d)) // 7",
    "EXTRACT(WEEK(MONDAY) FROM d)": "(dayofyear(d) + 7 - isodow(d)) // 7",
    "EXTRACT(ISOWEEK FROM d)": "week(d)",
    "EXTRACT(DATE FROM ts)": "ts::DATE",
    "EXTRACT(MILLISECOND FROM ts)": "millisecond(ts) % 1000",
    "EXTRACT(HOUR FROM ts AT TIME ZONE 'Asia/Tokyo')": "(hour(ts) + 9) % 24",
    "DATE(ts, 'Asia/Tokyo')": "(ts + INTERVAL 9 HOUR)::DATE",
    "DATETIME(ts, 'Asia/Tokyo')": "ts + INTERVAL 9 HOUR",
    "TIMESTAMP_TRUNC(ts, DAY, 'Asia/Tokyo')": "date_trunc('day', ts + INTERVAL 9 HOUR) - INTERVAL 9 HOUR",
    "DATE_TRUNC(d, WEEK)": "d - dayofweek(d)::INT",
    "DATE_TRUNC(d, WEEK(MONDAY))": "d - isodow(d)::INT + 1",
    "DATE_TRUNC(DATE(ts), MONTH)": "date_trunc('month', ts)::DATE",
    "DATE_DIFF(d, DATE '2023-01-07', DAY)": "d - DATE '2023-01-07'",
    "DATE_DIFF(d, DATE '2023-01-07', WEEK)": "floor((d - DATE '2023-01-01') / 7)",
    "DATE_DIFF(d, DATE '2022-12-31', MONTH)": "(year(d) - 2022) * 12 + month(d) - 12",
    "TIMESTAMP_DIFF(ts, TIMESTAMP '2020-01-01 00:45:00', HOUR)": "(epoch(ts)::BIGINT - 1577839500) // 3600",
    "DATE_ADD(d, INTERVAL 1 MONTH)": "(d + INTERVAL 1 MONTH)::DATE",
    "DATE_SUB(d, INTERVAL 7 DAY)": "d - 7",
    "TIMESTAMP_SUB(ts, INTERVAL 90 MINUTE)": "ts - INTERVAL 90 MINUTE",
    "FORMAT_DATE('%E4Y-Q%Q %F', d)": "year(d) || '-Q' || quarter(d) || ' ' || d",
    "FORMAT_TIMESTAMP('%H', ts, 'Asia/Tokyo')": "strftime(ts + INTERVAL 9 HOUR, '%H')",
    "SAFE.PARSE_DATE('%Y%m%d', CONCAT('202501', s))": "CASE s WHEN '12' THEN DATE '2025-01-12' END",
    "TIMESTAMP_MICROS(i)": "make_timestamp(i)",
    "TIMESTAMP(d)": "d::TIMESTAMP",
    "UNIX_SECONDS(ts)": "floor(epoch(ts))",
    "COALESCE(SAFE_DIVIDE(n + 1, i), -1)": "CASE WHEN i <> 0 THEN (n + 1) / i ELSE -1 END",
    "1 / SAFE_MULTIPLY(n, 2)": "1 / (n * 2)",
    "SAFE_CAST(s AS INT64)": "TRY_CAST(s AS BIGINT)",
    "CAST(n * 5 AS INT64)": "round(n * 5)",
    "CAST(n / 1000 AS NUMERIC)": "n / 1000",
    "DIV(i, 2) + MOD(i, 2) + LOG(ABS(n))": "i // 2 + i % 2 + ln(abs(n))",
    "GREATEST(i, 1)": "CASE WHEN i NOTNULL THEN greatest(i, 1) END",
    'CONCAT(s, "x")': "s || 'x'",
    "LENGTH(`s`)": "length(s)",
    "SUBSTR(s, 0, 2)": "left(s, 2)",
    "SPLIT(s, '/')[SAFE_OFFSET(1)]": "string_split(s, '/')[2]",
    r"REGEXP_EXTRACT(s, r'(\d)\d')": r"nullif(regexp_extract(s, '(\d)\d', 1), '')",
    r"REGEXP_CONTAINS(s, r'\d')": r"regexp_matches(s, '\d')",
    "JSON_VALUE(j, '$.c')": "j->>'c'",
    "JSON_EXTRACT_SCALAR(j, '$.a.b')": "NULL",
    "TO_HEX(MD5(s))": "md5(s)",
}
SNOWFLAKE = {
    "DAYOFWEEK(d) * 10 + DAYOFWEEKISO(d)": "dayofweek(d) * 10 + isodow(d)",
    "DAYNAME(d)": "left(dayname(d), 3)",
    "DATE_TRUNC('week', d)": "d - isodow(d)::INT + 1",
    "DATE_TRUNC(hour, ts)": "date_trunc('hour', ts)",
    "DATEDIFF(day, '2023-01-01', d)": "d - DATE '2023-01-01'",
    "DATEDIFF(week, '2023-01-01'::DATE, d)": "floor((d - DATE '2022-12-26') / 7)",
    "DATEDIFF('hour', '2020-01-01 00:45:00'::TIMESTAMP, ts)": "floor((epoch(ts) - 1577836800) / 3600)",
    "DATEADD(day, -7, d)": "d - 7",
    "DATEADD(hour, i % 9, d)": "d + to_hours(i % 9)",
    "ADD_MONTHS(d, 1)": "if(d = last_day(d), last_day(d + 1), (d + INTERVAL 1 MONTH)::DATE)",
    "DATE_PART(epoch_second, ts)": "floor(epoch(ts))",
    "TO_CHAR(ts, 'YYYY-MM Mon MMMM DY HH24:MI')": "strftime(ts, '%Y-%m %b %B %a %H:%M')",
    "TO_VARCHAR(i)": "i::TEXT",
    "TO_DATE(ts)": "ts::DATE",
    "TRY_TO_DATE(s || '/03/2025', 'DD/MM/YYYY')": "CASE s WHEN '12' THEN DATE '2025-03-12' END",
    "TO_TIMESTAMP(i)": "make_timestamp(i * 1000000)",
    "TO_TIMESTAMP_NTZ(i, 3)": "epoch_ms(i)",
    "CONVERT_TIMEZONE('UTC', 'Asia/Tokyo', ts)": "ts + INTERVAL 9 HOUR",
    "CONVERT_TIMEZONE('Asia/Tokyo', ts)": "ts + INTERVAL 9 HOUR",
    "TIME_SLICE(ts, 15, 'MINUTE')": "time_bucket(INTERVAL 15 MINUTE, ts)",
    "DIV0(n, i)": "if(i = 0, 0, n / i)",
    "IFF(b, 1, 2) + NVL(i, 3) + ZEROIFNULL(n)": "if(b, 1, 2) + coalesce(i, 3) + coalesce(n, 0)",
    "NULLIFZERO(i)": "nullif(i, 0)",
    "DECODE(i, 5, 'five', NULL, 'none', 'other')": "CASE WHEN i = 5 THEN 'five' WHEN i ISNULL THEN 'none' ELSE 'other' END",
    "(n * 5)::INT + (i * 10)::INT": "round(n * 5) + i * 10",
    "n::NUMBER(10, 2)": "round(n, 2)",
    "i / 2": "i / 2",
    "PARSE_JSON(j):c::STRING": "j->>'c'",
    "j:a.b[1]::INT": "(j->>'$.a.b[1]')::INT",
    "SPLIT_PART(s, '/', 2)": "split_part(s, '/', 2)",
    "SPLIT(s, '/')[1]::STRING": "string_split(s, '/')[2]",
    "s RLIKE 'a.'": "regexp_full_match(s, 'a.')",
    "REGEXP_SUBSTR(s, '[0-9]+')": "nullif(regexp_extract(s, '[0-9]+'), '')",
    "s ILIKE ANY ('A%', '1%') AND b": "(s ILIKE 'a%' OR s LIKE '1%') AND b",
    "LEN(s) + CHARINDEX('b', s)": "length(s) + strpos(s, 'b')",
}  # fmt: skip


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_in(tmp_path_factory.mktemp("dialects"), "UTC")


@pytest.fixture(scope="module")
def engine():
    with connect() as connection:
        fill(connection, ORDINARY)
        yield connection


def comparable(value):
    if isinstance(value, Decimal | float):
        return pytest.approx(float(value), rel=1e-12)
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


def assert_values(project, engine, dialect, expected):
    found = []
    for form, theirs in expected.items():
        try:
            sql = translate(f"SELECT {form} FROM t", dialect, project._gate().warehouse.spec)
            ours = [value for (value,) in engine.execute(compiled(project, sql[7:-7])).fetchall()]
        except InputError as error:
            ours = str(error)
        if ours != list(map(comparable, theirs)):
            found.append(f"{form} gives {ours}, not {theirs}")
    assert not found, "\n".join(found)


@pytest.mark.slow
def test_expressions_equal_postgresqls(project, engine, postgres):
    import psycopg

    with psycopg.connect(postgres.url) as database:
        database.execute("SET TimeZone = 'UTC'")
        database.execute(
            "CREATE TEMP TABLE t (row int, i bigint, n float8, s text, j text, b bool, d date, ts timestamp)"
        )
        database.cursor().executemany(f"INSERT INTO t VALUES ({', '.join(['%s'] * 8)})", ROWS)
        expected = {
            form: [v for (v,) in database.execute(f"SELECT {form} FROM t ORDER BY row")] for form in POSTGRES
        }
    assert_values(project, engine, "postgres", expected)


@pytest.mark.slow
@pytest.mark.spark
@pytest.mark.xdist_group("spark")
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_expressions_equal_sparks(project, engine):
    try:
        session.require_installed()
        session.require_java()
    except InputError as error:
        pytest.skip(str(error))
    kinds = ["INT", "BIGINT", "DOUBLE", "STRING", "STRING", "BOOLEAN", "DATE", "TIMESTAMP"]

    def cell(value, kind):
        return f"CAST({'NULL' if value is None else repr(str(value))} AS {kind})"

    values = ", ".join(f"({', '.join(map(cell, row, kinds))})" for row in ROWS)
    settings = {
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.session.timeZone": "UTC",
    }
    spark = session.session_for(EngineSpec(name="spark", master="local[1]", settings=settings))
    try:
        items = ", ".join(f"{form} AS v{at}" for at, form in enumerate(SPARK))
        table = spark.sql(f"SELECT {items} FROM VALUES {values} t(at, {', '.join(ORDINARY)})").toArrow()
    finally:
        spark.stop()
    expected = {form: column.to_pylist() for form, column in zip(SPARK, table.columns, strict=True)}
    assert_values(project, engine, "spark", expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dialect", "meanings"), [("bigquery", BIGQUERY), ("snowflake", SNOWFLAKE)], ids=["bq", "sf"]
)
def test_expressions_keep_their_meaning(project, engine, dialect, meanings):
    expected = {
        form: [value for (value,) in engine.execute(f"SELECT {meaning} FROM t").fetchall()]
        for form, meaning in meanings.items()
    }
    assert_values(project, engine, dialect, expected)


@pytest.fixture(scope="module")
def same_shop(tmp_path_factory, shop_tables):
    return Shop(tmp_path_factory.mktemp("shop"), shop_tables)


STATEMENTS = [
    (
        "postgres",
        "SELECT country, COUNT(*) FILTER (WHERE paid) AS n FROM public.orders GROUP BY 1 ORDER BY country DESC",
        "SELECT country, COUNT(*) FILTER (WHERE paid) AS n FROM orders GROUP BY 1 ORDER BY country DESC NULLS FIRST",
    ),
    (
        "postgres",
        "WITH orders AS (SELECT * FROM shop.public.orders), c AS (SELECT customer, COUNT(*) AS n FROM orders GROUP BY 1) "
        "SELECT N / 3 AS k, COUNT(*) AS n FROM c GROUP BY 1 ORDER BY 1",
        "SELECT n // 3, COUNT(*) FROM (SELECT COUNT(*) AS n FROM orders GROUP BY customer) GROUP BY 1 ORDER BY 1",
    ),
    (
        "postgres",
        "SELECT SUM(items) / COUNT(*) AS a, COUNT(items) / COUNT(*) AS b, COUNT(items)::numeric / COUNT(*) AS c FROM orders",
        "SELECT SUM(items) / COUNT(*), 0, COUNT(items) / COUNT(*) FROM orders",
    ),
    (
        "postgres",
        "SELECT COUNT(*) FROM (SELECT SUM(items) AS s, MIN(extract(dow FROM day)) AS w FROM orders GROUP BY customer) x "
        "WHERE s / 2 > 1 AND w / 2 > 0",
        "SELECT COUNT(*) FROM (SELECT SUM(items) AS s, MIN(dayofweek(day)) AS w FROM orders GROUP BY customer) "
        "WHERE s > 2 AND w > 0",
    ),
    (
        "bigquery",
        "SELECT country, SAFE_DIVIDE(COUNTIF(paid), COUNT(*)) AS r, APPROX_COUNT_DISTINCT(customer) AS n "
        "FROM `my-project.shop.orders` GROUP BY country ORDER BY country",
        "SELECT country, COUNT_IF(paid) / COUNT(*), COUNT(DISTINCT customer) FROM orders GROUP BY 1 ORDER BY 1 NULLS FIRST",
    ),
    (
        "snowflake",
        "SELECT PAID, DIV0(SUM(AMOUNT), COUNT(*)) AS R, COUNT_IF(ITEMS > 2) AS N FROM DB.PUBLIC.ORDERS GROUP BY 1 ORDER BY 1 DESC",
        "SELECT paid, SUM(amount) / COUNT(*), COUNT_IF(items > 2) FROM orders GROUP BY 1 ORDER BY 1 DESC NULLS FIRST",
    ),
    (
        "spark",
        "SELECT shop.orders.paid, approx_count_distinct(customer, 0.05) AS n FROM shop.orders GROUP BY 1 ORDER BY 1",
        "SELECT paid, COUNT(DISTINCT customer) FROM orders GROUP BY 1 ORDER BY 1 NULLS FIRST",
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "sql", "meaning"), STATEMENTS, ids=range(len(STATEMENTS)))
def test_whole_statements(same_shop, dialect, sql, meaning):
    plan = same_shop.project.query(sql, epsilon=1, dialect=dialect)
    ours = run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()
    assert_same(ours, same_shop.truth(meaning), ordered=True)


@pytest.mark.parametrize(
    ("dialect", "call", "meaning"),
    [
        ("bigquery", "APPROX_QUANTILES(amount, 100)[OFFSET(50)]", "quantile_disc(amount, 0.5)"),
        ("bigquery", "APPROX_QUANTILES(amount, 4 IGNORE NULLS)[ORDINAL(2)]", "quantile_disc(amount, 0.25)"),
        ("spark", "percentile_approx(amount, 0.9, 100)", "quantile_disc(amount, 0.9)"),
        ("spark", "percentile(amount, 0.9)", "quantile_cont(amount, 0.9)"),
        ("snowflake", "APPROX_PERCENTILE(amount, 0.9)", "quantile_cont(amount, 0.9)"),
        ("postgres", "percentile_cont(0.5) WITHIN GROUP (ORDER BY amount)", "quantile_cont(amount, 0.5)"),
    ],
)
def test_a_translated_request_is_the_same_request(same_shop, dialect, call, meaning):
    theirs = same_shop.project.query(f"SELECT {call} AS q FROM orders", epsilon=1, dialect=dialect)
    ours = same_shop.project.query(f"SELECT {meaning} AS q FROM orders", epsilon=1)
    assert theirs._plan.identity == ours._plan.identity


def test_the_same_text_in_two_dialects_is_two_requests(same_shop):
    sql = "SELECT SUM(items / 2) AS s FROM orders"
    first, second = (same_shop.project.query(sql, epsilon=1, dialect=each) for each in ("duckdb", "postgres"))
    assert first._plan.identity != second._plan.identity and first._plan.request == sql


def test_any_and_all_of_the_same_patterns_are_two_requests(same_shop):
    sql = "SELECT COUNT(*) AS n FROM orders WHERE note LIKE {} (ARRAY['r%', '%d'])"
    first, second = (same_shop.project.query(sql.format(word), epsilon=1) for word in ("ANY", "ALL"))
    assert first._plan.identity != second._plan.identity


def test_a_schedule_takes_a_dialect(shop):
    release = {"sql": "SELECT COUNTIF(paid) AS n FROM shop.orders", "dialect": "bigquery", "epsilon": 1}
    release |= {
        "every": "day",
        "start": date(2025, 1, 1),
        "end": date(2025, 1, 1),
        "output": "{period}.csv",
        "ready": False,
    }
    edit(shop.project, lambda document: document.update(releases={"paid": release}))
    shop.project.run()
    assert (shop.folder / "2025-01-01.csv").exists()


def test_names_are_kept(same_shop):
    sql = "-- name: a\nSELECT COUNT(*) AS n FROM orders; # remark\n-- name: b\nSELECT COUNTIF(paid) AS n FROM orders;"
    assert same_shop.project.query(sql, epsilon=1, dialect="bigquery").names == ["a", "b"]


def nested(template, depth=40):
    value = "items"
    for _ in range(depth):
        value = template.format(value)
    return f"SELECT SUM({value}) FROM orders"


DOUBLING = (
    "WITH t0 AS (SELECT * FROM orders), "
    + ", ".join(f"t{i + 1} AS (SELECT *, * FROM t{i})" for i in range(40))
    + " SELECT MAX(1 / 2) FROM orders"
)
REFUSED = [
    ("mysql", "SELECT COUNT(*) FROM orders", "no dialect 'mysql'"),
    ("postgres", "SELEC COUNT(*) FROM orders", "PostgreSQL's dialect"),
    ("postgres", "DELETE FROM orders", "Only SELECT"),
    ("postgres", "SELECT COUNT(nothing / 2) FROM orders", "no column 'nothing'"),
    ("postgres", "SELECT COUNT(to_char(amount, '999')) FROM orders", "formats are for dates"),
    ("postgres", "SELECT COUNT(to_char(day, 'WW')) FROM orders", "'W' is not supported"),
    ("postgres", "SELECT COUNT(to_char(day, note)) FROM orders", "constant"),
    ("postgres", "WITH orders AS (SELECT * FROM items) SELECT COUNT(*) FROM public.orders", "another name"),
    ("spark", "SELECT COUNT(hash(note) % 2) FROM orders", "hash of its own"),
    ("spark", "SELECT COUNT(*) FROM orders" + " " * 100_000, "limit is 100,000"),
    ("bigquery", "SELECT COUNT(TIMESTAMP()) FROM orders", "wrong arguments"),
    ("spark", nested("({})", 3000), "nested too deeply"),
    ("spark", nested("pmod({}, 3)", 20), "too large"),
    ("snowflake", nested("DIV0(1, {})", 20), "too large"),
    ("bigquery", nested("GREATEST({}, 1)", 20), "too large"),
    ("postgres", DOUBLING, "MAX"),
    ("duckdb", "SELECT SAFE_DIVIDE(COUNT(*), 2) FROM shop.orders", "--dialect bigquery"),
    ("duckdb", "SELECT COUNT(*) FROM `shop.orders`", "--dialect"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "sql", "reason"), REFUSED, ids=range(len(REFUSED)))
def test_refused(same_shop, dialect, sql, reason):
    started = time.process_time()
    with pytest.raises(InputError, match=reason):
        same_shop.project.query(sql, epsilon=1, dialect=dialect)
    assert time.process_time() - started < 20


@pytest.mark.slow
def test_every_front_door_takes_a_dialect(shop):
    sql, project = "SELECT COUNTIF(paid) AS n FROM `shop.orders`", shop.project
    for command in (["query", "--epsilon", 1], ["tradeoff"]):
        result = cli(*command, sql, "--dialect", "bigquery", "--json", cwd=shop.folder)
        assert result.returncode == 0 and json.loads(result.stdout), result.stderr
    project.query("SELECT COUNT_IF(paid) AS n FROM orders", epsilon=1).release()
    assert spent(project) == 1
    token = project.add_token("a", epsilon=100)
    with Service(shop.folder, "--workers", 1, "--pace", 0) as service:
        remote = dither.connect(service.url, token)
        assert remote.query(sql, epsilon=2, dialect="bigquery").release().to_dicts()[0]["n"] > 100
        with pytest.raises(InputError, match="no dialect"):
            remote.query(sql, epsilon=2, dialect="oracle")
