"""Error against the true answers of realistic queries on real data, with nothing declared."""

import logging
from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd
from common import DATA, need, scratch, table

import dither

RUNS = 20
SETS = {
    "flights": ("tailnum", ["flights/flights.parquet"], ["flights/airlines.csv.gz"]),
    "retail": ("CustomerID", ["online_retail.parquet"], []),
    "journey": (
        "household_id",
        ["complete_journey/transactions.parquet", "complete_journey/demographics.parquet"],
        [],
    ),
}
# Data set, title, number of key columns, SQL.
QUERIES = [
    ("flights", "Flights and delay by origin", 1,
     "SELECT origin, COUNT(*) AS n, AVG(dep_delay) AS delay FROM flights GROUP BY origin"),
    ("flights", "Late share by month", 1,
     "SELECT month, AVG(CASE WHEN arr_delay > 15 THEN 1 ELSE 0 END) AS late FROM flights GROUP BY month"),
    ("flights", "Top ten destinations", 1,
     "SELECT dest, COUNT(*) AS n FROM flights GROUP BY dest ORDER BY n DESC LIMIT 10"),
    ("flights", "Aircraft by airline (public join)", 1,
     "SELECT name, COUNT(DISTINCT tailnum) AS aircraft FROM flights JOIN airlines USING (carrier) GROUP BY name"),
    ("flights", "Air time quantiles by origin", 1,
     "SELECT origin, MEDIAN(air_time) AS median, quantile_cont(air_time, 0.9) AS p90 FROM flights GROUP BY 1"),
    ("retail", "Customers and revenue by month", 1,
     "SELECT strftime(InvoiceDate, '%Y-%m') AS month, COUNT(DISTINCT CustomerID) AS customers, "
     "SUM(Quantity * UnitPrice) AS revenue FROM online_retail GROUP BY month"),
    ("retail", "Customers by country", 1,
     "SELECT Country, COUNT(DISTINCT CustomerID) AS customers FROM online_retail GROUP BY Country"),
    ("retail", "Histogram of orders per customer", 1,
     "SELECT LEAST(orders, 10) AS orders, COUNT(*) AS customers FROM (SELECT CustomerID, "
     "COUNT(DISTINCT InvoiceNo) AS orders FROM online_retail GROUP BY CustomerID) GROUP BY 1"),
    ("journey", "Basket value: mean, spread, median", 0,
     "WITH baskets AS (SELECT household_id, basket_id, SUM(sales_value) AS value FROM transactions GROUP BY ALL) "
     "SELECT AVG(value) AS mean, STDDEV(value) AS spread, MEDIAN(value) AS median FROM baskets"),
    ("journey", "Sales by age (private join)", 1,
     "SELECT d.age, SUM(t.sales_value) AS sales FROM transactions t "
     "LEFT JOIN demographics d ON t.household_id = d.household_id GROUP BY d.age"),
]  # fmt: skip


def _truth(name: str, sql: str) -> pd.DataFrame:
    unit, private, public = SETS[name]
    with duckdb.connect() as connection:
        for file in private + public:
            owned = f" WHERE {unit} NOTNULL" if file in private else ""
            connection.execute(
                f"CREATE VIEW {file.split('/')[-1].split('.')[0]} AS FROM '{DATA / file}'{owned}"
            )
        return connection.execute(sql).df()


def _rows(runs: int) -> Iterator[list[object]]:
    for name, title, keys, sql in QUERIES:
        unit, private, public = SETS[name]
        truth = _truth(name, sql).assign(_all=0)
        on = [*truth.columns[:keys], "_all"]
        every = _truth(name, sql.partition(" LIMIT ")[0]).assign(_all=0)
        with scratch() as folder:
            files = [need(DATA / file) for file in private]
            tables = [DATA / file for file in public]
            project = dither.init(
                files, unit=unit, epsilon=runs, delta=f"{runs}e-7", public=tables, project=folder
            )
            plan = project.query(sql, epsilon=1)
            answers = [plan.release(fresh=True).to_pandas(intervals=True).assign(_all=0) for _ in range(runs)]
        found = np.mean([len(truth.merge(answer, on=on)) for answer in answers])
        both = pd.concat(every.merge(answer, on=on, suffixes=("_true", "")) for answer in answers)
        errors, covered = [], []
        for column in truth.columns[keys:-1]:
            true, got, low, high = (
                both[column + end].astype(float) for end in ("_true", "", "_low", "_high")
            )
            errors.append(f"{column} {(got / true - 1).abs().median():.1%}")
            covered.append((~(true < low) & ~(true > high)).mean())
        yield [
            f"{name}: {title}",
            f"{found:.1f} of {len(truth)}",
            ", ".join(errors),
            f"{np.mean(covered):.0%}",
        ]


def main(runs: int = RUNS) -> None:
    logging.getLogger("dither").setLevel(logging.ERROR)
    table(["Query", "Groups", "Median relative error", "Intervals holding the unclipped truth"], _rows(runs))
