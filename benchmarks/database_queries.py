"""Join and cohort queries on one seeded copy of a database, at epsilon 2: database_queries.py [DATABASE...]

Each query gives one figure for each group. Its error is the sum of the figures' absolute errors over the sum of the
true figures, where a group that one side lacks has the figure 0 there. The baseline is the real rows, dealt to
parents at random.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import tpch
from common import DATA, WORK, on_every_core, scratch, table
from databases import DATABASES, Database, synthesise

OULAD = {
    "Pass rate by education": """
        SELECT highest_education, avg((final_result IN ('Pass', 'Distinction'))::INT)
        FROM students JOIN enrolments USING (id_student) GROUP BY ALL""",
    "Withdrawal rate by deprivation": """
        SELECT imd_band, avg((final_result = 'Withdrawn')::INT)
        FROM students JOIN enrolments USING (id_student) GROUP BY ALL""",
    "Enrolments by module and gender": """
        SELECT code_module, gender, count(*) FROM students JOIN enrolments USING (id_student) GROUP BY ALL""",
    "Mean score by final result": """
        SELECT final_result, avg(score) FROM enrolments JOIN submissions USING (id_enrolment) GROUP BY ALL""",
    "Mean score by age and kind of assessment": """
        SELECT age_band, assessment_type, avg(score)
        FROM students JOIN enrolments USING (id_student) JOIN submissions USING (id_enrolment)
        JOIN assessments USING (id_assessment) GROUP BY ALL""",
    "Submissions an enrolment, by module and result": """
        SELECT code_module, final_result, count(id_assessment) / count(DISTINCT id_enrolment)
        FROM enrolments LEFT JOIN submissions USING (id_enrolment) GROUP BY ALL""",
    "Share submitted late, by result": """
        SELECT final_result, avg((date_submitted > date)::INT)
        FROM enrolments JOIN submissions USING (id_enrolment) JOIN assessments USING (id_assessment)
        GROUP BY ALL""",
    "Enrolments active each month, by result": """
        SELECT final_result, date_submitted // 30, count(DISTINCT id_enrolment)
        FROM enrolments JOIN submissions USING (id_enrolment) GROUP BY ALL""",
    "Pass rate by first score": """
        WITH firsts AS (
            SELECT id_enrolment, first(score ORDER BY date_submitted, id_assessment) AS score
            FROM submissions GROUP BY ALL)
        SELECT least(score // 20, 4), avg((final_result IN ('Pass', 'Distinction'))::INT)
        FROM enrolments JOIN firsts USING (id_enrolment) WHERE score IS NOT NULL GROUP BY ALL""",
    "Share who enrol in a later term, by result": """
        SELECT final_result, avg(EXISTS(
            FROM enrolments later
            WHERE later.id_student = e.id_student AND later.code_presentation > e.code_presentation)::INT)
        FROM enrolments e GROUP BY ALL""",
}

JOURNEY = {
    "Sales by income": """
        SELECT income, sum(sales_value) FROM transactions JOIN demographics USING (household_id) GROUP BY ALL""",
    "Spending a household, by its size": """
        SELECT household_size, sum(sales_value) / count(DISTINCT household_id)
        FROM transactions JOIN demographics USING (household_id) GROUP BY ALL""",
    "Mean basket by age": """
        WITH baskets AS (SELECT household_id, basket_id, sum(sales_value) AS total FROM transactions GROUP BY ALL)
        SELECT age, avg(total) FROM baskets JOIN demographics USING (household_id) GROUP BY ALL""",
    "Households active each month": """
        SELECT month(transaction_timestamp), count(DISTINCT household_id) FROM transactions GROUP BY ALL""",
    "Retention by quarter of first purchase": """
        WITH active AS (SELECT DISTINCT household_id, quarter(transaction_timestamp) AS quarter FROM transactions),
        cohorts AS (SELECT household_id, min(quarter) AS cohort FROM active GROUP BY ALL)
        SELECT cohort, quarter, count(*) FROM active JOIN cohorts USING (household_id) GROUP BY ALL""",
    "Weeks between shopping days": """
        WITH days AS (SELECT DISTINCT household_id, transaction_timestamp::DATE AS day FROM transactions),
        gaps AS (SELECT day - lag(day) OVER (PARTITION BY household_id ORDER BY day) AS gap FROM days)
        SELECT least(gap // 7, 8), count(*) FROM gaps WHERE gap IS NOT NULL GROUP BY ALL""",
    "Households reached, by kind of campaign": """
        SELECT campaign_type, count(DISTINCT household_id)
        FROM campaigns JOIN campaign_descriptions USING (campaign_id) GROUP BY ALL""",
    "Redemption rate by kind of campaign": """
        SELECT campaign_type, avg(EXISTS(
            FROM coupon_redemptions r WHERE r.household_id = c.household_id AND r.campaign_id = c.campaign_id)::INT)
        FROM campaigns c JOIN campaign_descriptions USING (campaign_id) GROUP BY ALL""",
    "Spending a household, by campaigns received": """
        WITH spending AS (SELECT household_id, sum(sales_value) AS total FROM transactions GROUP BY ALL),
        received AS (SELECT household_id, count(*) AS campaigns FROM campaigns GROUP BY ALL)
        SELECT least(ceil(coalesce(campaigns, 0) / 3), 3), avg(total)
        FROM spending LEFT JOIN received USING (household_id) GROUP BY ALL""",
    "Sales to a campaign's households while it ran": """
        SELECT campaign_type, sum(sales_value)
        FROM transactions JOIN campaigns USING (household_id) JOIN campaign_descriptions USING (campaign_id)
        WHERE transaction_timestamp BETWEEN start_date AND end_date GROUP BY ALL""",
}

TPCH = {
    "Revenue by market segment": """
        SELECT c_mktsegment, sum(l_extendedprice * (1 - l_discount))
        FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON o_orderkey = l_orderkey GROUP BY ALL""",
    "Orders by region and year": """
        SELECT r_name, year(o_orderdate), count(*)
        FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON c_nationkey = n_nationkey
        JOIN region ON n_regionkey = r_regionkey GROUP BY ALL""",
    "Customers by number of orders": """
        WITH counts AS (
            SELECT c_custkey, count(o_orderkey) AS orders
            FROM customer LEFT JOIN orders ON c_custkey = o_custkey GROUP BY ALL)
        SELECT ceil(orders / 5), count(*) FROM counts GROUP BY ALL""",
    "Order's price by number of lines": """
        WITH counts AS (SELECT l_orderkey, count(*) AS lines FROM lineitem GROUP BY ALL)
        SELECT lines, avg(o_totalprice) FROM orders JOIN counts ON o_orderkey = l_orderkey GROUP BY ALL""",
    "Days from order to shipping, by mode": """
        SELECT l_shipmode, avg(l_shipdate - o_orderdate)
        FROM orders JOIN lineitem ON o_orderkey = l_orderkey GROUP BY ALL""",
    "Orders with a late line, by priority": """
        SELECT o_orderpriority, count(DISTINCT o_orderkey)
        FROM orders JOIN lineitem ON o_orderkey = l_orderkey WHERE l_receiptdate > l_commitdate GROUP BY ALL""",
    "Lines by their status and the order's": """
        SELECT o_orderstatus, l_linestatus, count(*)
        FROM orders JOIN lineitem ON o_orderkey = l_orderkey GROUP BY ALL""",
    "Revenue by manufacturer and supplier's region": """
        SELECT p_mfgr, n_regionkey, sum(l_extendedprice * (1 - l_discount))
        FROM lineitem JOIN part ON l_partkey = p_partkey JOIN supplier ON l_suppkey = s_suppkey
        JOIN nation ON s_nationkey = n_nationkey GROUP BY ALL""",
    "Profit by year": """
        SELECT year(o_orderdate), sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity)
        FROM orders JOIN lineitem ON o_orderkey = l_orderkey
        JOIN partsupp ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey GROUP BY ALL""",
    "Retention by year of first order": """
        WITH active AS (SELECT DISTINCT o_custkey, year(o_orderdate) AS year FROM orders),
        cohorts AS (SELECT o_custkey, min(year) AS cohort FROM active GROUP BY ALL)
        SELECT cohort, year, count(*) FROM active JOIN cohorts USING (o_custkey) GROUP BY ALL""",
}


def _journey() -> Database:
    return Database(
        DATA / "complete_journey",
        ".parquet",
        unit="household_id",
        epsilon=2,
        order="transaction_timestamp,redemption_date",
        tables=("transactions", "demographics", "campaigns", "coupon_redemptions"),
        public=("campaign_descriptions",),
    )


def _tpch() -> Database:
    return Database(
        tpch.generated(0.1, WORK),
        ".parquet",
        unit="c_custkey",
        epsilon=2,
        order="orders.o_orderdate",
        tables=("customer",),
        added={"orders": {"unit": "o_custkey"}, "lineitem": {"via": "l_orderkey=orders.o_orderkey"}},
        public=tpch.PUBLIC,
    )


class Case(NamedTuple):
    database: Callable[[], Database]
    parent_keys: Mapping[str, str]  # by table
    queries: Mapping[str, str]


CASES = {
    "OULAD": Case(
        lambda: DATABASES["OULAD"], {"enrolments": "id_student", "submissions": "id_enrolment"}, OULAD
    ),
    "Journey": Case(_journey, dict.fromkeys(_journey().tables, "household_id"), JOURNEY),
    "TPC-H": Case(_tpch, {"orders": "o_custkey", "lineitem": "l_orderkey"}, TPCH),
}

Answer = dict[tuple[Any, ...], float]


def _answers(
    files: Mapping[str, Path], queries: Mapping[str, str], shuffled: Mapping[str, str]
) -> dict[str, Answer]:
    """`shuffled` names a column of some tables, whose values are first dealt to the rows at random."""
    generator = np.random.default_rng(0)
    with duckdb.connect() as connection:
        for name, file in files.items():
            read = connection.read_parquet if file.suffix == ".parquet" else connection.read_csv
            rows = read(str(file)).to_arrow_table()
            if key := shuffled.get(name):
                dealt = rows[key].take(generator.permutation(len(rows)))
                rows = rows.drop_columns(key).append_column(key, dealt)
            connection.from_arrow(rows).create(name)
        return {
            title: {tuple(map(str, row[:-1])): float(row[-1] or 0) for row in connection.sql(sql).fetchall()}
            for title, sql in queries.items()
        }


def _error(true: Answer, found: Answer) -> float:
    wrong = sum(abs(found.get(group, 0) - true.get(group, 0)) for group in true.keys() | found.keys())
    return wrong / sum(map(abs, true.values()))


def _errors(name: str) -> list[dict[str, float]]:
    """Those of the copy and those of the baseline, by query."""
    case = CASES[name]
    database = case.database()
    real = {each: database.file(each) for each in (*database.private, *database.public)}
    with scratch() as folder:
        synthesise(database, folder / "copy", seed=0)
        copy = real | {each: folder / "copy" / f"{each}.csv" for each in database.private}
        both = _answers(copy, case.queries, {}), _answers(real, case.queries, case.parent_keys)
    truth = _answers(real, case.queries, {})
    return [{title: _error(truth[title], found[title]) for title in truth} for found in both]


def _summary(errors: Mapping[str, float]) -> list[str]:
    worst = max(errors, key=errors.get)
    return [f"{np.median(list(errors.values())):.1%}", f"{errors[worst]:.0%} ({worst})"]


def main(names: Sequence[str] = tuple(CASES)) -> None:
    results = dict(zip(names, on_every_core(_errors, names), strict=True))
    table(
        ["Data", "Median error", "Worst", "Dealt at random: median", "Worst"],
        ([name, *_summary(copy), *_summary(dealt)] for name, (copy, dealt) in results.items()),
    )
    table(
        ["Data", "Query", "Error", "Dealt at random"],
        (
            [name, title, f"{copy[title]:.1%}", f"{dealt[title]:.1%}"]
            for name, (copy, dealt) in results.items()
            for title in copy
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", metavar="DATABASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    if unknown := set(arguments.databases) - set(CASES):
        parser.error(f"unknown databases: {', '.join(sorted(unknown))}")
    main(arguments.databases or tuple(CASES))
