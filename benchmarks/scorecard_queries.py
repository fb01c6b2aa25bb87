"""The scorecard's data sets, and the everyday questions that are asked of them."""

# ruff: noqa: E501

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class DataSet:
    unit: str | None  # None where a row is the unit
    files: list[str]
    queries: dict[str, str]  # by title; a key's name starts with k
    public: list[str] = field(default_factory=list)
    via: dict[str, str] = field(default_factory=dict)  # by file
    bounds: dict[str, list[float]] = field(default_factory=dict)  # to declare, by column of the first table
    make: Callable[[np.random.Generator], pd.DataFrame] | None = None  # the table t, if it is generated


_MONTH, _REVENUE = "strftime(InvoiceDate, '%Y-%m')", "SUM(Quantity * UnitPrice)"
_JOURNEY = ("transactions", "demographics", "campaigns", "coupon_redemptions")

# fmt: off
REAL = {
    "retail": DataSet("CustomerID", ["online_retail.parquet"], {
        "Revenue by month": f"SELECT {_MONTH} k, {_REVENUE} revenue FROM online_retail GROUP BY 1",
        "Customers and revenue by month":
            f"SELECT {_MONTH} k, COUNT(DISTINCT CustomerID) customers, {_REVENUE} revenue FROM online_retail GROUP BY 1",
        "Revenue per customer":
            f"SELECT AVG(r) mean, STDDEV(r) spread FROM (SELECT {_REVENUE} r FROM online_retail GROUP BY CustomerID)",
        "Total revenue": f"SELECT {_REVENUE} revenue FROM online_retail",
        "Lines by country": "SELECT Country k, COUNT(*) n FROM online_retail GROUP BY 1",
        "Invoices and products": "SELECT COUNT(DISTINCT InvoiceNo) invoices, COUNT(DISTINCT StockCode) products FROM online_retail",
        "Invoices by month": f"SELECT {_MONTH} k, COUNT(DISTINCT InvoiceNo) invoices FROM online_retail GROUP BY 1",
        "Quantity by weekday": "SELECT dayofweek(InvoiceDate) k, AVG(Quantity) mean, MEDIAN(Quantity) median FROM online_retail GROUP BY 1",
        "Top products": "SELECT StockCode k, COUNT(*) n FROM online_retail GROUP BY 1 ORDER BY n DESC LIMIT 10",
        "Histogram of orders":
            "SELECT LEAST(orders, 10) k, COUNT(*) n FROM (SELECT COUNT(DISTINCT InvoiceNo) orders FROM online_retail "
            "GROUP BY CustomerID) GROUP BY 1",
    }),
    "flights": DataSet("tailnum", ["flights/flights.parquet", "flights/planes.csv.gz"], {
        "Flights and delay by origin": "SELECT origin k, COUNT(*) n, AVG(dep_delay) delay FROM flights GROUP BY 1",
        "Late share by month": "SELECT month k, AVG(CASE WHEN arr_delay > 15 THEN 1 ELSE 0 END) late FROM flights GROUP BY 1",
        "Top ten destinations": "SELECT dest k, COUNT(*) n FROM flights GROUP BY 1 ORDER BY n DESC LIMIT 10",
        "Miles by airline": "SELECT name k, SUM(distance) miles FROM flights JOIN airlines USING (carrier) GROUP BY 1",
        "Air time quantiles": "SELECT origin k, MEDIAN(air_time) median, quantile_cont(air_time, 0.9) p90 FROM flights GROUP BY 1",
        "Flights by time zone": "SELECT tzone k, COUNT(*) n FROM flights JOIN airports ON dest = faa GROUP BY 1",
        "Seats by engine": "SELECT engine k, COUNT(*) n, AVG(seats) seats FROM planes GROUP BY 1",
        "Destinations by origin": "SELECT origin k, COUNT(DISTINCT dest) places FROM flights GROUP BY 1",
    }, public=["flights/airlines.csv.gz", "flights/airports.csv.gz"]),
    "journey": DataSet("household_id", [f"complete_journey/{name}.parquet" for name in _JOURNEY], {
        "Basket value":
            "SELECT AVG(v) mean, STDDEV(v) spread, MEDIAN(v) median FROM (SELECT SUM(sales_value) v FROM transactions "
            "GROUP BY household_id, basket_id)",
        "Sales by age": "SELECT age k, SUM(sales_value) sales FROM transactions LEFT JOIN demographics USING (household_id) GROUP BY 1",
        "Sales and discounts by week": "SELECT week k, SUM(sales_value) sales, SUM(retail_disc) discount FROM transactions GROUP BY 1",
        "Mailings by type": "SELECT campaign_type k, COUNT(*) n FROM campaigns JOIN campaign_descriptions USING (campaign_id) GROUP BY 1",
        "Redemptions": "SELECT COUNT(*) n FROM coupon_redemptions WHERE coupon_upc IN (SELECT coupon_upc FROM coupons)",
    }, public=["complete_journey/campaign_descriptions.parquet", "complete_journey/coupons.parquet"]),
    "cdnow": DataSet("customer_id", ["cdnow.csv.gz"], {
        "Sales by month": "SELECT strftime(date, '%Y-%m') k, SUM(dollar_value) sales, COUNT(*) n FROM cdnow GROUP BY 1",
        "Purchase by year": "SELECT year(date) k, AVG(dollar_value) mean, SUM(dollar_value) sales FROM cdnow GROUP BY 1",
        "Price of a disc": "SELECT SUM(dollar_value) / SUM(number_of_cds) price FROM cdnow",
    }),
    "adult": DataSet(None, ["adult_train.csv.gz"], {
        "Capital gain": 'SELECT AVG("capital-gain") mean FROM adult_train',
        "Capital gain by income": 'SELECT income k, SUM("capital-gain") gain FROM adult_train GROUP BY 1',
        "Age by education": "SELECT education k, COUNT(*) n, AVG(age) age FROM adult_train GROUP BY 1",
    }),
    "adult test": DataSet(None, ["adult_test.csv.gz"], {
        "Hours by sex": 'SELECT sex k, AVG("hours-per-week") mean, STDDEV("hours-per-week") spread FROM adult_test GROUP BY 1',
    }),
    "adult coded": DataSet(None, ["adult_coded.csv.gz"], {
        "Commonest ages": "SELECT age k, COUNT(*) n FROM adult_coded GROUP BY 1 ORDER BY n DESC LIMIT 5",
    }),
    "acs": DataSet(None, ["acs/national2019.csv.gz"], {
        "Population by area": "SELECT PUMA k, SUM(PWGTP) people FROM national2019 GROUP BY 1",
        "Income by area": "SELECT PUMA k, AVG(TRY_CAST(PINCP AS DOUBLE)) mean FROM national2019 GROUP BY 1",
        "Weighted income by sex":
            "SELECT SEX k, SUM(TRY_CAST(PINCP AS DOUBLE) * PWGTP) / SUM(PWGTP) mean FROM national2019 GROUP BY 1",
    }),
    "acs ma": DataSet(None, ["acs/ma2019.csv.gz"], {
        "Income by education": "SELECT TRY_CAST(EDU AS INT) k, SUM(TRY_CAST(PINCP AS DOUBLE)) income FROM ma2019 GROUP BY 1",
    }),
    "acs tx": DataSet(None, ["acs/tx2019.csv.gz"], {
        "Median income by sex": "SELECT SEX k, MEDIAN(TRY_CAST(PINCP AS DOUBLE)) median FROM tx2019 GROUP BY 1",
    }),
    "oulad": DataSet("id_student", ["oulad/students.csv.gz", "oulad/enrolments.csv.gz"], {
        "Credits by region": "SELECT region k, AVG(studied_credits) mean FROM students JOIN enrolments USING (id_student) GROUP BY 1",
        "Scores by assessment type":
            "SELECT assessment_type k, COUNT(*) n, AVG(score) mean FROM submissions JOIN assessments USING (id_assessment) GROUP BY 1",
    }, public=["oulad/assessments.csv.gz"], via={"oulad/submissions.csv.gz": "id_enrolment=enrolments.id_enrolment"}),
    "credit": DataSet(None, ["tables/credit_default.csv.gz"], {
        "Payments by education": "SELECT EDUCATION k, SUM(PAY_AMT2) paid FROM credit_default GROUP BY 1",
        "Bills by sex": "SELECT SEX k, AVG(BILL_AMT1) mean, STDDEV(BILL_AMT1) spread FROM credit_default GROUP BY 1",
    }),
    "bank": DataSet(None, ["tables/bank_marketing.csv.gz"], {
        "Call length by outcome": "SELECT y k, AVG(duration) mean FROM bank_marketing GROUP BY 1",
        "Calls by job": "SELECT job k, SUM(campaign) calls FROM bank_marketing GROUP BY 1",
    }),
    "diabetes": DataSet("patient_nbr", ["tables/diabetes_visits.csv.gz"], {
        "Days by age": "SELECT age k, COUNT(*) n, SUM(time_in_hospital) AS days FROM diabetes_visits GROUP BY 1",
        "Emergencies by sex": "SELECT gender k, AVG(number_emergency) mean FROM diabetes_visits GROUP BY 1",
    }),
    "nonvoters": DataSet(None, ["tables/nonvoters.csv.gz"], {
        "Weight by category": "SELECT voter_category k, SUM(weight) weight, AVG(ppage) age FROM nonvoters GROUP BY 1",
    }),
    "bikes": DataSet(None, ["tables/seoul_bikes.csv.gz"], {
        "Rentals by season": 'SELECT Seasons k, AVG("Rented Bike Count") mean FROM seoul_bikes GROUP BY 1',
        "Rain": 'SELECT SUM("Rainfall(mm)") rain FROM seoul_bikes',
    }),
    "msnbc": DataSet(None, ["msnbc_10k.csv.gz"], {
        "Pages a visitor": "SELECT AVG(length(sequence) - length(replace(sequence, ' ', '')) + 1) mean FROM msnbc_10k",
    }),
    "banking": DataSet(None, ["banking77/test.csv.gz"], {
        "Length of a question": "SELECT AVG(length(text)) mean, COUNT(DISTINCT category) intents FROM test",
    }),
    "words": DataSet(None, ["english_word_counts.csv.gz"], {
        "Uses of long words": 'SELECT SUM("count") uses FROM english_word_counts WHERE length(word) > 8',
    }),
    "commuting": DataSet(None, ["commuting/ny_flows.csv.gz"], {
        "Commuters between counties": "SELECT SUM(flow) commuters FROM ny_flows WHERE origin <> destination",
    }),
    "ships": DataSet("vessel_id", ["trajectories/ais_us_coastal.csv.gz"], {
        "Positions by hour": "SELECT hour(timestamp) k, COUNT(*) n FROM ais_us_coastal GROUP BY 1",
    }),
    "check-ins": DataSet("user_id", ["trajectories/foursquare_nyc.csv.gz"], {
        "Check-ins": "SELECT COUNT(*) n FROM foursquare_nyc",
    }),
    "taxis": DataSet("TAXI_ID", ["trajectories/porto_taxi_1500.csv.gz"], {
        "Trips by call type": "SELECT CALL_TYPE k, COUNT(*) n FROM porto_taxi_1500 GROUP BY 1",
    }),
    "friends": DataSet("source", ["graphs/facebook_combined.csv.gz"], {
        "Links and people linked to": "SELECT COUNT(*) n, COUNT(DISTINCT target) people FROM facebook_combined",
    }),
    "authors": DataSet("source", ["graphs/ca_hepph.csv.gz"], {"Links": "SELECT COUNT(*) n FROM ca_hepph"}),
    "relativists": DataSet("source", ["graphs/ca_grqc.csv.gz"], {"Links": "SELECT COUNT(*) n FROM ca_grqc"}),
    "listeners": DataSet("id", ["graphs/lastfm_asia_nodes.csv.gz"], {
        "Listeners by country": "SELECT target k, COUNT(*) n FROM lastfm_asia_nodes GROUP BY 1",
    }),
    "followers": DataSet("node_1", ["graphs/lastfm_asia_edges.csv.gz"], {"Links": "SELECT COUNT(*) n FROM lastfm_asia_edges"}),
}
# fmt: on

_ASKED = {
    "Total": "SELECT SUM(x) total FROM t",
    "Totals by group": "SELECT g k, SUM(x) total FROM t GROUP BY 1",
    "Counts and means": "SELECT g k, COUNT(*) n, AVG(x) mean FROM t GROUP BY 1",
    "Spreads and medians": "SELECT g % 3 k, STDDEV(x) spread, MEDIAN(x) median FROM t GROUP BY 1",
}
_Draw = Callable[[np.random.Generator, int], np.ndarray]


def _generated(values: _Draw, rows: _Draw | None = None, units: int = 20_000) -> DataSet:
    def make(generator: np.random.Generator) -> pd.DataFrame:
        unit = np.repeat(np.arange(units), np.ceil(rows(generator, units)).astype(int) if rows else 1)
        group = generator.integers(0, 12, unit.size)
        return pd.DataFrame({"u": unit, "g": group, "x": values(generator, unit.size) * (1 + group / 12)})

    return DataSet("u" if rows else None, [], _ASKED, make=make)


EVEN = {
    "beta": _generated(lambda r, n: 100 * r.beta(2, 5, n)),
    "normal": _generated(lambda r, n: r.normal(170, 10, n)),
    "uniform, 1 to 8 rows": _generated(lambda r, n: r.uniform(0, 50, n), lambda r, n: r.integers(1, 9, n)),
}
SKEWED = {
    "log-normal 1": _generated(lambda r, n: r.lognormal(3, 1, n)),
    "log-normal 2": _generated(lambda r, n: r.lognormal(3, 2, n)),
    "log-normal rows": _generated(lambda r, n: r.lognormal(3, 1, n), lambda r, n: r.lognormal(1, 1, n)),
    "Pareto 2.5": _generated(lambda r, n: 1 + r.pareto(2.5, n)),
    "Pareto 1.5": _generated(lambda r, n: 1 + r.pareto(1.5, n)),
    "Pareto 1.1": _generated(lambda r, n: 1 + r.pareto(1.1, n)),
}
# Each is a data set above, with bounds that are true but loose.
LOOSE = {
    "acs, bounded": replace(REAL["acs"], bounds={"PWGTP": [1, 9999], "PINCP": [-9000, 1_341_000]}),
    "adult, bounded": replace(REAL["adult"], bounds={"capital-gain": [0, 10**9], "age": [0, 200]}),
    "normal, bounded": replace(EVEN["normal"], bounds={"x": [0, 2**47]}),
}
SETS = REAL | EVEN | SKEWED | LOOSE
