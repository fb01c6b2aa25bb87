"""One hostile unit is added, and the plan is replayed: nothing may raise, or move by more than it declares."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from core.test_sql_semantics import QUERIES
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Shop, assert_neighbours, declare, make_shop, named_queries, project_of

from dither._internal.core.bounding import blocks, vectors

NUMBERS = [None, np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, -0.0, 2.0**53, 9e18, 0.0, 33.3]
INTEGERS = [None, 2**63 - 1, -(2**63), 0, 1, 2**31, -7]
TEXTS = [
    None,
    "",
    "abc",
    "9e18",
    "1e999",
    "nan",
    "\\",
    "%",
    "\0",
    "é" * 300,
    "DE",
    "2025-01-01 00:00 No/Where",
    "(",
    "infinity",
]
DAYS = [None, 0, 20_000, -719_162, 2_932_896, 2**31 - 1, -(2**31) + 1, 10**8]
MOMENTS = [
    None,
    0,
    1_735_700_000_000_000,
    2**63 - 1,
    -(2**63) + 1,
    253_402_300_799_999_999,
    -62_135_596_800_000_000,
]

EXTRA = [
    "SELECT country, MEDIAN(amount) AS a, quantile_cont(items, 0.9) AS b FROM orders GROUP BY country",
    "SELECT note, day, COUNT(DISTINCT amount) AS a, SUM(amount * items) AS b FROM orders GROUP BY ALL",
    "SELECT day, SUM(amount) AS s FROM orders GROUP BY day ORDER BY s DESC LIMIT 2",
    "SELECT amount, AVG(1 / items) AS a, STDDEV(CAST(note AS DOUBLE)) AS b FROM orders GROUP BY amount",
    "SELECT paid, CORR(amount, items) AS a, regr_intercept(amount + items, amount) AS b, "
    "COVAR_SAMP(epoch(placed), items) FILTER (country = 'DE') AS c FROM orders GROUP BY paid",
    "SELECT date_trunc('week', day) AS week, COUNT(DISTINCT customer) AS n FROM orders GROUP BY 1",
]
WITHIN_UNITS, OVER_AGGREGATES = named_queries("within_units.sql"), named_queries("over_aggregates.sql")
COMPOSED = {
    **WITHIN_UNITS,
    **{f"over {name}": sql for name, sql in OVER_AGGREGATES.items() if name != "public_alone"},
}
EVERY_FUNCTION = """
    abs(items); -items; items + items; items * items; items - 1; 1 // items; 7 % items; items // -1; amount / amount;
    round(amount, items::INT); round(items, -19); floor(amount); ceil(amount); trunc(amount); sign(amount); sqrt(amount);
    ln(amount); log(amount); log(amount, items); exp(amount); pow(amount, items); amount::INT; amount::DECIMAL(9, 2);
    amount::FLOAT; note::BIGINT; note::DOUBLE; note::DATE; note::TIMESTAMP; note::BOOLEAN; note = items; note IN (1, 2);
    amount::TEXT; placed::DATE; day::TIMESTAMP; coalesce(items, amount); nullif(note, country); greatest(day, placed);
    CASE note WHEN 1 THEN day END; left(note, items); right(note, items); substring(note, items, items);
    split_part(note, country, items); strpos(note, country); reverse(note); trim(note, country); upper(note);
    strip_accents(note); concat(note, amount); concat_ws(note, day, items); lpad(note, 5, 'ab'); lpad(note, 5, '');
    replace(note, 'a', 'b'); contains(note, country); starts_with(note, country); note LIKE '%!%_' ESCAPE '!';
    note ILIKE 'a\\'; regexp_matches(note, '^.'); regexp_extract(note, '(a)', 1); regexp_replace(note, '(a)', '\\2');
    note SIMILAR TO 'a.*'; day + items::INT; day - day; day + INTERVAL (items) DAY; placed - INTERVAL 9999 YEAR;
    epoch(placed - day); date_diff('second', placed, day); date_diff('month', day, placed); date_trunc('week', day);
    date_trunc('decade', placed); extract(dow FROM day); hour(day); second(day); week(placed); last_day(day);
    monthname(day); make_date(items, items, items); strftime(day, '%c %j %U'); strptime(note, '%Y'); year(note::DATE);
    hour(placed AT TIME ZONE 'America/New_York'); to_timestamp(items); hash(note, items) % 7; md5(note); note->>'a';
    time_bucket(INTERVAL 6 HOUR, placed); string_split(note, ' ')[2]; printf('%03d', items); year(age(placed, day))
"""


def add_hostile_unit(shop, seed, rows):
    rng = np.random.default_rng(seed)

    def pick(options):
        return [options[i] for i in rng.integers(0, len(options), rows)]

    def append(name, **columns):
        table = pq.read_table(shop.folder / f"{name}.parquet")
        table = table.cast(
            pa.schema([(f.name, pa.timestamp("us") if f.name == "placed" else f.type) for f in table.schema])
        )
        added = pa.table({f.name: pa.array(columns[f.name], f.type) for f in table.schema})
        merged = pa.concat_tables([table.replace_schema_metadata(), added])
        pq.write_table(merged.take(rng.permutation(len(merged))), shop.folder / f"{name}.parquet")

    unit, ids = [int(rng.choice([-1, 2**62]))] * rows, list(range(10**6, 10**6 + rows))
    many = TEXTS + [f"key {i}" for i in range(300 * (seed % 2))]
    append("orders", id=ids, customer=unit, country=pick(many), amount=pick(NUMBERS), items=pick(INTEGERS),
           day=pick(DAYS + list(range(20_000, 20_200 if seed % 2 else 0))), placed=pick(MOMENTS),
           paid=pick([None, True, False]), note=pick(TEXTS))  # fmt: skip
    append("customers", customer=unit[:3], segment=pick(TEXTS)[:3], age=pick(INTEGERS)[:3])
    append("items", order_id=pick(ids), product=pick([*INTEGERS, 2, 3]), quantity=pick(INTEGERS))


@pytest.fixture(scope="module")
def tables():
    return make_shop(customers=600)


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(QUERIES + EXTRA)))
@pytest.mark.usefixtures("few_draws")
def test_every_fixture_query(tmp_path, tables, number):
    currency = ("epsilon", "rho")[number % 3 == 0]
    shop = Shop(tmp_path, tables, **{currency: 100, "delta": "1e-3"})
    plan = shop.project.query((QUERIES + EXTRA)[number], **{currency: 20})
    assert_neighbours(plan, lambda: add_hostile_unit(shop, number, 400), seed=number)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPOSED)
@pytest.mark.usefixtures("few_draws")
def test_windows_subqueries_and_stages(tmp_path, tables, name):
    shop, seed = Shop(tmp_path, tables, epsilon=100, delta="1e-3"), len(name)
    assert_neighbours(
        shop.project.query(COMPOSED[name], epsilon=20), lambda: add_hostile_unit(shop, seed, 60), seed=seed
    )


@pytest.mark.slow
@settings(max_examples=25)
@given(
    sql=st.sampled_from(QUERIES[:8] + EXTRA),
    currency=st.sampled_from(["epsilon", "rho"]),
    amount=st.sampled_from(["0.001", "1", "50"]),
    bounded=st.booleans(),
    audience=st.sampled_from([None, 5]),
    rows=st.sampled_from([1, 5, 2000]),
    seed=st.integers(0, 1000),
)
def test_any_budget_and_any_hostile_unit(
    tmp_path_factory, tables, sql, currency, amount, bounded, audience, rows, seed
):
    shop = Shop(tmp_path_factory.mktemp("shop"), tables, **{currency: 100, "delta": "1e-3"})
    if bounded:
        declare(shop.project, "orders", "amount", bounds=[-1e50, 100])
        declare(shop.project, "orders", "country", values=["DE", "FR", "abc", "x", "y"])
    plan = shop.project.query(sql, min_audience=audience, **{currency: amount})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ROWS", 500)
        assert_neighbours(plan, lambda: add_hostile_unit(shop, seed, rows), seed)


@pytest.mark.slow
def test_no_allowed_function_can_be_made_to_raise(shop):
    add_hostile_unit(shop, 0, 600)
    expressions = [text.strip() for text in EVERY_FUNCTION.split(";")]
    counts = ", ".join(f"COUNT({text}) AS a{i}" for i, text in enumerate(expressions))
    filters = " OR ".join(f"({text}) IS NULL" for text in expressions)
    for sql in (f"SELECT {counts} FROM orders", f"SELECT COUNT(*) FROM orders WHERE {filters}"):
        (row,) = shop.project.query(sql, epsilon=1).release(seed=0, yes=True).to_dicts()
        assert all(value is None or value >= 0 for value in row.values())


@pytest.mark.slow
@pytest.mark.parametrize("declared", [{}, {"x": {"bounds": [0, 10]}, "g": {"values": ["a", "b"]}}])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300, 10.0])
def test_rows_as_units(tmp_path, declared, value):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(["a", "b"], 2000), "x": rng.random(2000) * 10})
    project = project_of(tmp_path, frame, declared)
    plan = project.query(
        "SELECT g, COUNT(*), SUM(x), AVG(x), VARIANCE(x), MEDIAN(x), COUNT(DISTINCT x) FROM t GROUP BY g;"
        "SELECT COUNT(*), SUM(x) FROM (FROM t UNION ALL FROM t)",
        epsilon=20,
    )
    first = pd.DataFrame({"g": ["a"], "x": [value]})
    assert (
        assert_neighbours(
            plan, lambda: pd.concat([first, frame]).to_parquet(tmp_path / "t.parquet", index=False)
        )
        == 1
    )


@pytest.mark.slow
def test_a_profile(tmp_path, tables):
    shop = Shop(tmp_path, tables)
    assert (
        assert_neighbours(shop.project.profile("orders", epsilon=30), lambda: add_hostile_unit(shop, 1, 500))
        > 0.9
    )


def test_the_replay_catches_a_sum_that_is_not_clipped(tmp_path, tables, monkeypatch):
    def unclipped(self, limit, norm, grid=vectors.GRID):
        total = sum(vectors.totals(b.index, b.amount / limit, self.size) for b in self._blocks())
        return vectors.Bounded((total * grid).astype(np.int64), grid, norm, limit / grid)

    monkeypatch.setattr(vectors.Vectors, "bounded", unclipped)
    monkeypatch.setattr(vectors.Block, "norms", lambda self, norm: np.ones(self.unit.max() + 1))
    shop = Shop(tmp_path, tables)
    with pytest.raises(AssertionError, match="times its declared sensitivity"):
        assert_neighbours(
            shop.project.query("SELECT COUNT(*) FROM orders", epsilon=5),
            lambda: add_hostile_unit(shop, 0, 400),
        )


def test_sums_do_not_depend_on_row_order(tmp_path):
    frame = pd.DataFrame({"u": [0] * 3001 + list(range(1, 500)), "x": [2.0**53] + [1.0] * 3000 + [0.1] * 499})
    plan = project_of(tmp_path, frame, unit="u").query(
        "SELECT SUM(x), AVG(x), VARIANCE(x) FROM t;"
        "SELECT s, v, COUNT(*) FROM (SELECT u, SUM(x) AS s, VARIANCE(x) AS v FROM t GROUP BY u) GROUP BY ALL",
        epsilon=10,
    )
    assert assert_neighbours(plan, lambda: frame[::-1].to_parquet(tmp_path / "t.parquet")) == 0


def test_neither_the_order_nor_the_spelling_of_keys_follows_a_row(tmp_path):
    frame = pd.DataFrame({"x": [-0.0] + [5.0] * 200 + [np.nan, np.inf] * 100 + [0.0] * 200})
    rows = (
        project_of(tmp_path, frame)
        .query("SELECT x, -x AS y FROM t GROUP BY x", epsilon=5)
        .release(seed=0)
        .to_dicts()
    )
    assert repr(rows) == repr([{"x": 0.0, "y": 0.0}, {"x": 5.0, "y": -5.0}, {"x": None, "y": None}])


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "u"])
def test_no_rows_gives_a_noisy_count_and_no_other_figure(tmp_path, unit):
    frame = pd.DataFrame({"u": [1], "x": [1.5], "d": [dt.date(2020, 1, 1)]})
    project = project_of(tmp_path, frame, unit=unit)
    frame[:0].to_parquet(tmp_path / "t.parquet")
    plan = project.query(
        "SELECT COUNT(*) AS n, SUM(x) AS s, AVG(x) AS a, MEDIAN(x) AS m, STDDEV(x) AS d FROM t", epsilon=0.1
    )
    rows = [plan.release(seed=seed, yes=True).to_dicts()[0] for seed in range(6)]
    assert {row[name] for row in rows for name in "samd"} == {None}
    assert len({row["n"] for row in rows}) > 1
    assert (
        project.query("SELECT d, COUNT(*), AVG(x) FROM t GROUP BY d", epsilon=1).release(yes=True).to_dicts()
        == []
    )
