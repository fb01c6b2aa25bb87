"""With noise and clipping switched off, answers equal DuckDB's."""

import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ExactMeter, Shop, assert_same, declare, exact, project_of, run

from dither._internal.core.bounding import blocks

TEXT = (Path(__file__).parents[1] / "fixtures" / "queries.sql").read_text()
QUERIES = [query.strip() for query in re.sub(r"--.*", "", TEXT).split(";") if query.strip()]


@pytest.fixture(scope="module")
def same_shop(tmp_path_factory, shop_tables):
    return Shop(tmp_path_factory.mktemp("shop"), shop_tables)


@pytest.mark.slow
@pytest.mark.parametrize("sql", QUERIES, ids=range(len(QUERIES)))
@pytest.mark.usefixtures("few_draws")
def test_fixture_queries(same_shop, sql):
    assert_same(exact(same_shop.project, sql), same_shop.truth(sql), ordered="ORDER BY" in sql)


@pytest.mark.slow
@pytest.mark.parametrize("sql", QUERIES[2:7])
def test_the_same_under_a_rho_budget_and_in_many_blocks(tmp_path, shop_tables, monkeypatch, sql):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 64)
    shop = Shop(tmp_path, shop_tables, rho=10)
    assert_same(exact(shop.project, sql, rho=1), shop.truth(sql))


numbers = st.recursive(
    st.sampled_from(["amount", "items", "age", "length(note)", "month(day)", "3", "0.5"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{}({})".format, st.sampled_from(["abs", "floor", "-"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["least", "greatest", "coalesce"]), inner, inner),
        st.builds("CASE WHEN paid THEN {} ELSE {} END".format, inner, inner),
    ),
    max_leaves=3,
)
conditions = st.recursive(
    st.builds("{} {} {}".format, numbers, st.sampled_from(["<=", "<>", ">"]), numbers)
    | st.sampled_from(["paid", "note ILIKE 'RED%'", "country IS NULL", "segment = 'home'"]),
    lambda inner: st.builds("({} OR {})".format, inner, inner) | st.builds("(NOT {})".format, inner),
    max_leaves=2,
)


@pytest.mark.slow
@given(
    keys=st.lists(
        st.sampled_from(["country", "paid", "age // 30", "left(note, 1)", "year(day)"]),
        max_size=2,
        unique=True,
    ),
    calls=st.lists(st.tuples(st.sampled_from(["COUNT", "SUM", "AVG"]), numbers), min_size=1, max_size=3),
    condition=conditions,
    side=st.sampled_from(["", "LEFT", "FULL"]),
)
def test_generated_queries(same_shop, keys, calls, condition, side):
    columns = [*keys, *(f"{function}({value}) * 1e0 AS a{i}" for i, (function, value) in enumerate(calls))]
    sql = f"SELECT {', '.join(columns)} FROM orders {side} JOIN customers USING (customer) WHERE {condition} GROUP BY ALL"
    ours = {row[: len(keys)]: row[len(keys) :] for row in exact(same_shop.project, sql)}
    truth = {row[: len(keys)]: row[len(keys) :] for row in same_shop.truth(sql)}
    assert ours.keys() == truth.keys()
    for key, values in truth.items():
        for mine, true in zip(ours[key], values, strict=True):
            # A private answer cannot tell no rows from a few, and gives no sum where no unit has an amount.
            assert true is None or (mine or 0) == pytest.approx(float(true), rel=1e-3, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["amount", "items", "amount - 1000", "2000 + items"])
def test_quantiles_lie_between_the_neighbouring_order_statistics(same_shop, column):
    ours = exact(
        same_shop.project,
        f"SELECT paid, MEDIAN({column}) AS a, quantile_disc({column}, 0.9) AS b FROM orders GROUP BY 1",
    )
    for paid, *found in ours:
        rows = same_shop.truth(
            f"SELECT {column} AS v FROM orders WHERE v NOTNULL AND paid IS NOT DISTINCT FROM {paid} ORDER BY 1".replace(
                "None", "NULL"
            )
        )
        for value, fraction in zip(found, (0.5, 0.9), strict=True):
            place = int(fraction * len(rows))
            assert rows[place - 1][0] - 0.02 <= value <= rows[place][0] + 0.02


@pytest.mark.slow
def test_declared_keys_all_appear_and_other_rows_make_one_group(shop):
    declare(shop.project, "orders", "country", values=["DE", "JP"])
    german, later, rows = shop.truth(
        "SELECT count_if(country = 'DE'), count_if(country > 'E'), COUNT(*) FROM orders"
    )[0]
    assert exact(shop.project, "SELECT country, COUNT(*) FROM orders GROUP BY 1") == [
        ("DE", german),
        ("JP", 0),
        (None, rows - german),
    ]
    assert exact(shop.project, "SELECT country, COUNT(*) FROM orders WHERE country > 'E' GROUP BY 1") == [
        ("JP", 0),
        (None, later),
    ]
    assert exact(shop.project, "SELECT country, COUNT(*) FROM orders WHERE country = 'DE' GROUP BY 1") == [
        ("DE", german)
    ]
    assert [
        row[0]
        for row in exact(shop.project, "SELECT coalesce(country, '?'), COUNT(*) FROM orders GROUP BY 1")
    ] == ["?", "DE", "JP", None]
    mixed = exact(shop.project, "SELECT country, paid, COUNT(*) FROM orders GROUP BY ALL")
    assert {row[:2] for row in mixed} == {(c, p) for c in ("DE", "JP", None) for p in (True, False, None)}


@pytest.mark.slow
def test_keys_from_a_public_table_include_empty_groups(shop):
    rows = exact(
        shop.project,
        "SELECT kind, COUNT(*) FROM items i JOIN products p USING (product) WHERE i.product < least(3, 3 * quantity) GROUP BY 1",
    )
    assert [(kind, n > 0) for kind, n in rows] == [("food", False), ("tool", False), ("toy", True)]


@pytest.mark.slow
def test_a_declared_date_range_implies_its_keys(shop):
    declare(shop.project, "orders", "day", bounds=["2024-10-15", "2025-04-01"])
    declare(shop.project, "orders", "placed", bounds=["2025-01-01", "2025-01-04"])
    months = exact(
        shop.project,
        "SELECT strftime(day, '%Y-%m') AS m, COUNT(*) FROM orders GROUP BY m",
        epsilon=1,
        delta=0,
    )
    assert [month for month, _ in months] == [
        "2024-10",
        "2024-11",
        "2024-12",
        "2025-01",
        "2025-02",
        "2025-03",
        "2025-04",
    ]
    assert [row for row in months if row[1]] == shop.truth(
        "SELECT strftime(day, '%Y-%m'), COUNT(*) FROM orders GROUP BY 1 ORDER BY 1"
    )
    sql = "SELECT date_trunc('hour', placed) AS h, COUNT(*) FROM orders WHERE placed >= '2025-01-02 10:30' GROUP BY h ORDER BY h"
    hours = exact(shop.project, sql, epsilon=1, delta=0)
    assert len(hours) == 14 + 48
    assert [row for row in hours if row[1]] == shop.truth(sql)
    narrow = "SELECT hour(placed), COUNT(*) FROM orders WHERE placed BETWEEN '2025-01-01 10:05' AND '2025-01-01 10:55' GROUP BY 1"
    assert exact(shop.project, narrow, epsilon=1, delta=0) == shop.truth(narrow) != []
    by_minute = "SELECT minute(placed), COUNT(*) FROM orders GROUP BY 1"  # finer than the range is listed
    assert_same(exact(shop.project, by_minute), shop.truth(by_minute))


@pytest.mark.slow
def test_declared_bounds_clamp_each_value(shop):
    declare(shop.project, "orders", "amount", bounds=[5, 20])
    truth = shop.truth(
        "SELECT SUM(least(20, greatest(5, amount))), 2 * SUM(least(20, greatest(5, amount))) FROM orders WHERE amount NOTNULL"
    )
    assert_same(exact(shop.project, "SELECT SUM(amount) AS a, SUM(amount + amount) AS b FROM orders"), truth)


def test_a_file_of_queries_gives_each_its_own_answer(same_shop):
    plan = same_shop.project.query(
        f"-- name: by_country\n{QUERIES[2]};\n{QUERIES[0]};\n{QUERIES[15]};", epsilon=1
    )
    answers = run(plan, ExactMeter(plan.cost)).answers
    assert list(answers) == ["by_country", "query2", "query3"]
    for answer, sql in zip(answers.values(), (QUERIES[2], QUERIES[0], QUERIES[15]), strict=True):
        assert_same(answer.table(False).rows(), same_shop.truth(sql))


def test_bounds_do_not_make_timestamps_whole_hours(tmp_path):
    rows = pd.DataFrame({"person": range(1000), "at": pd.Timestamp("2025-03-01 09:30")})
    project = project_of(tmp_path, rows, {"at": {"bounds": ["2025-03-01", "2025-03-02"]}}, unit="person")
    (row,) = (
        project.query('SELECT "at", COUNT(*) AS n FROM t GROUP BY 1', epsilon=50).release(seed=0).to_dicts()
    )
    assert (row["at"].minute, row["n"]) == (30, 1000)
