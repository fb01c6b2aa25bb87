import re

import duckdb
import pytest
from support import Shop, exact, project_of, spent

from dither import InputError
from dither._internal.files import notepad
from dither._internal.kinds.query import planning

REFUSED = {
    "SELECT * FROM orders": "rows as they are",
    "SELECT country, amount FROM orders LIMIT 3": "push out",
    "SELECT MIN(amount) FROM orders": "quantile_cont(x, 0.01)",
    "SELECT MAX(amount) FROM orders": "quantile_cont(x, 0.99)",
    "SELECT bool_or(paid) FROM orders": "one row can decide",
    "SELECT string_agg(note, ',') FROM orders": "one customer's own value",
    "SELECT kurtosis(amount) FROM orders": "the aggregates are",
    "SELECT SUM(DISTINCT amount) FROM orders": "DISTINCT goes with COUNT",
    "SELECT quantile_cont(amount, 1) FROM orders": "between 0 and 1",
    "SELECT SUM(country) FROM orders": "needs a number",
    "SELECT SUM(COUNT(*)) FROM orders": "aggregate cannot stand here",
    "SELECT COUNT(*) FROM orders WHERE SUM(amount) > 1": "aggregate cannot stand here",
    "SELECT amount, COUNT(*) FROM orders": "must be in GROUP BY",
    "SELECT customer, COUNT(*) FROM orders GROUP BY customer": "each group would belong to one customer",
    "SELECT country, COUNT(*) FROM orders GROUP BY 3": "position",
    "SELECT COUNT(*) AS n, SUM(amount) AS N FROM orders": "two columns named",
    "SELECT COUNT(*) AS n, SUM(amount) AS n_low FROM orders": "two columns named",
    "SELECT COUNT(contry) FROM orders": "Did you mean 'country'",
    "SELECT COUNT(*) FROM (SELECT * EXCLUDE (contry) FROM orders)": "EXCLUDE takes only",
    "SELECT COUNT(*) FROM ordres": "Did you mean 'orders'",
    "SELECT COUNT(customer) FROM orders JOIN customers ON orders.customer = customers.customer": "several tables",
    "SELECT COUNT(*) FROM orders WHERE day > 'soon'": "soon",
    "SELECT COUNT(*) FROM orders WHERE amount > note": "Cannot compare",
    "SELECT COUNT(*) FROM orders WHERE note": "true or false",
    "SELECT SUM(items * 1e) FROM orders": "not a number",
    "SELECT COUNT(day + INTERVAL (items) dow) FROM orders": "unit must be",
    "SELECT COUNT(*) FROM orders WHERE date() = 1": "function",
    "SELECT nonsense(amount) FILTER (WHERE paid) FROM orders": "the aggregates are",
    "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY items DESC) FROM orders": "upwards",
    "SELECT COUNT(*) FROM products p, products r RIGHT JOIN orders ON items = r.product": "after a comma",
    "SELECT DISTINCT kind FROM items JOIN products USING (product)": "needs no release",
    "SELEC COUNT(*) FROM orders": "cannot be parsed",
    "SELECT COUNT(*) FROM orders WHERE note = 'open": "quote",
    " ; ": "SELECT statements",
    # One unit's rows could change another's.
    "SELECT COUNT(*) FROM orders a JOIN orders b ON a.country = b.country": "one customer's rows change another's",
    "SELECT COUNT(*) FROM orders a JOIN orders b ON a.customer = b.customer + 1": "change another's",
    "SELECT COUNT(*) FROM orders a JOIN orders b ON a.customer = b.customer OR a.paid": "change another's",
    "SELECT COUNT(*) FROM orders a JOIN items b ON a.customer = b.order_id": "change another's",
    "SELECT COUNT(*) FROM orders, customers": "change another's",
    "SELECT COUNT(*) FROM orders JOIN (SELECT age AS customer FROM customers) USING (customer)": "change another's",
    "SELECT COUNT(*) FROM products LEFT JOIN items USING (product)": "no owner",
    "SELECT COUNT(*) FROM items FULL JOIN products USING (product)": "no owner",
    "SELECT COUNT(*) FROM (SELECT c.customer FROM orders LEFT JOIN customers c USING (customer) GROUP BY 1)": "never missing",
    "SELECT COUNT(*) FROM (SELECT * FROM orders LIMIT 10)": "push out",
    "SELECT COUNT(*) FROM (SELECT id FROM orders EXCEPT SELECT age FROM customers)": "EXCEPT",
    "SELECT COUNT(*) FROM (SELECT id FROM orders UNION ALL SELECT product FROM products)": "no owner",
    "SELECT COUNT(*) FROM orders WHERE items IN (SELECT age FROM customers)": "change another's",
    "SELECT COUNT(*) FROM orders WHERE EXISTS (SELECT 1 FROM customers WHERE age > 80)": "change another's",
    "SELECT COUNT(*) FROM orders WHERE EXISTS (SELECT pirce FROM products)": "pirce",
    "SELECT COUNT(*) FROM products WHERE product IN (SELECT product FROM items)": "every unit",
    "SELECT SUM(r) FROM (SELECT row_number() OVER () AS r FROM orders)": "window",
    "SELECT COUNT(*) FROM orders USING SAMPLE 10": "SAMPLE",
    "SELECT COUNT(*) FROM orders POSITIONAL JOIN customers": "POSITIONAL",
    "WITH RECURSIVE r AS (SELECT id FROM orders UNION ALL SELECT id + 1 FROM r) SELECT COUNT(*) FROM r": "only from constants",
    "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r, range(30)) FROM r": "20,000 rows",
    "SELECT COUNT(*) FROM orders, range(100000000)": "at most 1,000,000 steps",
    "SELECT SUM(x) FROM (SELECT lag(amount) OVER (PARTITION BY country ORDER BY day) x FROM orders)": "different units in order",
    "SELECT SUM(x) FROM (SELECT SUM(amount) OVER (ORDER BY day) x FROM orders)": "different units in order",
    "SELECT SUM(x) FROM (SELECT MAX(amount) OVER () x FROM orders)": "an extreme",
    "SELECT SUM(x) FROM (SELECT lag(amount, items) OVER (PARTITION BY customer) x FROM orders)": "constant whole number",
    "SELECT COUNT(*) FROM orders WHERE amount > (SELECT amount FROM orders WHERE id = 1000)": "one customer's own value",
    "SELECT COUNT(*) FROM orders a WHERE amount > (SELECT AVG(amount) FROM orders b WHERE b.day < a.day)": "change another's",
    "SELECT COUNT(*) FROM orders a WHERE items = (SELECT COUNT(*) FROM orders b WHERE b.customer = a.items)": "change another's",
    "SELECT customer, COUNT(*) FROM orders GROUP BY ROLLUP (customer)": "have no owner",
    "SELECT COUNT(*) FROM orders GROUP BY CUBE (country, paid, day, items, note, amount)": "more than 32 levels",
    "SELECT COUNT(*) FROM items JOIN (SELECT product, lgamma(price) g FROM products) USING (product) WHERE g > 1": "joined to private ones",
    "SELECT SUM(price) FROM products LEFT JOIN items USING (product)": "no owner",
    "SELECT COUNT(*), current_setting('temp_directory') FROM orders": "CURRENT_SETTING",
    "SELECT COUNT(*) FROM orders WHERE note = (SELECT string_agg('x') FROM range(1000))": "joined to private ones",
    "SELECT SUM(n) FROM (SELECT COUNT(DISTINCT items) OVER (PARTITION BY customer ORDER BY day ROWS 9 PRECEDING EXCLUDE TIES) n FROM orders)": "square",
    "SELECT COUNT(*) FROM orders, range(items) a (i), range(i) b (j)": "multiplied by another",
    "WITH t0 AS (SELECT 1), "
    + ", ".join(f"t{i + 1} AS (FROM t{i} UNION ALL FROM t{i})" for i in range(30))
    + " FROM t30": "too large",
    "SELECT " + "1 IN (SELECT 1 WHERE " * 12 + "true" + ")" * 12: "too large",
    "SELECT kind, MAX(price), COUNT(*) FROM items JOIN products USING (product) GROUP BY 1": "an extreme",
    "SELECT COUNT(*) + random() FROM orders": "same thing",
    "SELECT repeat(repeat('ab', COUNT(*)), 999) FROM orders": "REPEAT",
    "SELECT COUNT(owner) FROM orders": "no column 'owner'",
    "SELECT COUNT(rowid) FROM orders": "no column 'rowid'",
    # One row could raise an error, or spell a key.
    "SELECT COUNT(*) FROM orders WHERE country LIKE note": "constant",
    "SELECT COUNT(*) FROM orders WHERE note LIKE 'a!' ESCAPE '!'": "cannot end in it",
    "SELECT COUNT(*) FROM orders WHERE note ILIKE 'redX' ESCAPE 'x'": "punctuation",
    f"SELECT COUNT(replace(replace(note, 'z', '{'z' * 20}'), 'z', '{'z' * 20}')) FROM orders": "exhaust memory",
    "SELECT COUNT(s) FROM "
    + "(SELECT s || s AS s FROM " * 8
    + "(SELECT note AS s FROM orders)"
    + ")" * 8: "memory",
    "SELECT COUNT(date_part(note, day)) FROM orders": "constant unit",
    "SELECT COUNT(date_trunc(note, day)) FROM orders": "unit must be",
    "SELECT COUNT(extract(dow FROM placed - placed)) FROM orders": "needs a date",
    "SELECT COUNT(strptime(note, '%Z')) FROM orders": "time zones",
    "SELECT COUNT(repeat(note, items)) FROM orders": "REPEAT",
    "SELECT COUNT(error(note)) FROM orders": "ERROR",
    "SELECT note COLLATE NOCASE AS k, COUNT(*) FROM orders GROUP BY k": "spelling from one row",
    "SELECT placed - placed AS k, COUNT(*) FROM orders GROUP BY k": "INTERVAL",
    "SELECT COUNT(*) FROM orders WHERE random() < 0.5": "same thing",
    # Files and settings are out of reach.
    "SELECT COUNT(*) FROM read_csv('orders.csv')": "never files",
    "SELECT COUNT(*) FROM 'orders.parquet'": "no table",
    "SELECT COUNT(*) FROM information_schema.tables": "schema name",
    "SELECT COUNT(current_setting('threads')) FROM orders": "CURRENT_SETTING",
    "COPY orders TO 'copy.csv'": "Only SELECT",
    "SELECT COUNT(*) FROM orders; DROP TABLE orders": "Only SELECT",
    "SELECT COUNT(*) INTO other FROM orders": "INTO",
    # Limits
    "SELECT COUNT(*) FROM orders" + " " * 100_000: "limit is 100,000",
    "SELECT SUM(" + "(" * 3000 + "1" + ")" * 3000 + ") FROM orders": "The SQL",
    "SELECT SUM(" + "amount + " * 3000 + "1) FROM orders": "nested too deeply",
    "WITH t0 AS (FROM orders), "
    + ", ".join(f"t{i + 1} AS (FROM t{i} UNION ALL FROM t{i})" for i in range(30))
    + " SELECT COUNT(*) FROM t30": "more than 64 times",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory, shop_tables):
    return Shop(tmp_path_factory.mktemp("shop"), shop_tables).project


@pytest.mark.slow
@pytest.mark.parametrize("sql", REFUSED, ids=lambda sql: sql[:70])
def test_refused_with_the_reason(project, sql):
    with pytest.raises(InputError, match=re.escape(REFUSED[sql])):
        project.query(sql, epsilon=1)
    assert spent(project) == 0


REWRITTEN = {
    "SELECT country, MAX(amount) FROM orders GROUP BY 1": "QUANTILE_DISC(amount, 0.99)",
    "SELECT AVG(MAX_day - day) FROM orders, (SELECT MAX(day) AS MAX_day FROM orders)": "QUANTILE_DISC(day, 0.99)",
    "SELECT customer, SUM(amount) AS spent FROM orders GROUP BY 1 ORDER BY 2 DESC LIMIT 10": "AVG(spent)",
    "SELECT * FROM orders WHERE paid": "SELECT COUNT(*)",
    "SELECT AVG(x) FROM (SELECT lag(amount) OVER (ORDER BY day) x FROM orders)": "PARTITION BY customer",
    "SELECT AVG(r) FROM (SELECT rank() OVER (ORDER BY SUM(amount)) r FROM orders GROUP BY customer)": "NTILE(100)",
    "SELECT SUM(s) FROM (SELECT customer, SUM(amount) s FROM orders GROUP BY 1 ORDER BY 2 DESC LIMIT 9)": "QUALIFY NTILE(100)",
    "SELECT COUNT(*) FROM orders a JOIN orders b ON a.day = b.day": "a.customer = b.customer",
    "SELECT COUNT(*) FROM orders WHERE day > current_date - 30": "AS DATE) - 30",
    "SELECT any_value(country), MIN(amount), bool_or(paid) FROM orders": "MODE(country)",
}


@pytest.mark.slow
@pytest.mark.parametrize("sql", REWRITTEN, ids=range(len(REWRITTEN)))
def test_a_refusal_prints_a_rewrite_that_runs(project, sql):
    with pytest.raises(InputError, match=", it runs:") as refused:
        project.query(sql, epsilon=1)
    rewrite = str(refused.value).splitlines()[-1]
    assert REWRITTEN[sql] in rewrite and project.query(rewrite, epsilon=1).cost.amount == 1


def test_constant_tables_have_a_time_limit(project, monkeypatch):
    monkeypatch.setattr(planning, "PLANNING_SECONDS", 0.2)
    with pytest.raises(InputError, match="Make them smaller"):
        project.query("SELECT COUNT(*) FROM range(1000000) a, range(1000000) b, range(1000000) c")


def test_rows_that_are_units_cannot_be_joined_or_put_in_order(tmp_path):
    project = project_of(tmp_path, {"id": [1, 2]})
    for sql in ("t a JOIN t b USING (id)", "(SELECT rank() OVER (PARTITION BY id ORDER BY id) FROM t)"):
        with pytest.raises(InputError, match="change another's"):
            project.query(f"SELECT COUNT(*) FROM {sql}", epsilon=1)


@pytest.mark.slow
def test_a_foreign_key_with_two_owners_is_refused_before_the_charge(shop, shop_tables):
    orders = shop_tables["orders"].copy()
    orders.loc[orders.index[-1], "id"] = orders["id"][0]
    shop.write({"orders": orders})
    with pytest.raises(InputError, match="more than one customer"):
        shop.project.query("SELECT COUNT(*) FROM items", epsilon=1).release()
    assert spent(shop.project) == 0


def test_the_engine_that_compiles_queries_keeps_nothing_between_them_and_reaches_no_file():
    with notepad() as first, notepad() as second:
        first.execute("CREATE TABLE t AS SELECT 1; CREATE TEMP TABLE u AS SELECT 1")
        for sql in ("FROM t", "FROM u", f"FROM read_text('{__file__}')", "SET enable_external_access = true"):
            with pytest.raises(duckdb.Error):
                second.execute(sql)
    with notepad() as third:
        assert not third.execute("FROM duckdb_tables()").fetchall()


def test_a_recursion_that_never_ends_is_stopped(project, monkeypatch):
    monkeypatch.setattr("dither._internal.core.sql.constants._MAX_STEPS", 50)
    with pytest.raises(InputError, match="50 steps"):
        project.query("WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) FROM r", epsilon=1)


@pytest.mark.parametrize("test", ["age = -9", "age IN (30, -9)", "ward = '?' AND age > 3"])
def test_a_filter_on_a_code_that_is_read_as_missing(tmp_path, test):
    declared = {"age": {"missing": ["-9"]}, "ward": {"missing": ["?"]}}
    project = project_of(tmp_path, {"age": [30, -9] * 50, "ward": ["a", "?"] * 50}, declared)
    with pytest.raises(InputError, match=r"matches no row, as .* is read as missing.* IS NULL"):
        project.query(f"SELECT COUNT(*) FROM t WHERE {test}", epsilon=1)
    assert exact(project, "SELECT COUNT(*) FROM t WHERE age IS NULL AND nullif(ward, '?') IS NULL") == [(50,)]
