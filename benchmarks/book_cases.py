"""The books that are scored. A table is its keys, and then what is shown for each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from common import SHARED, need

COUNT = "COUNT(*) AS n"


@dataclass(frozen=True)
class Case:
    file: str
    statements: Sequence[str]
    unit: str | None = None
    declared: Sequence[str] = ()  # columns whose values are declared, as the data has them
    weight: str | None = None
    # With a weight: for each aggregate in the statements, the same in plain SQL.
    plain: Mapping[str, str] = field(default_factory=dict)


def tables(source: str, shown: str, *keys: Sequence[str]) -> list[str]:
    def statement(own: Sequence[str]) -> str:
        named = "".join(f"{key} AS k{i}, " for i, key in enumerate(own))
        return f"SELECT {named}{shown} FROM {source}" + (" GROUP BY ALL" if own else "")

    return [statement(own) for own in keys]


def up_to(count: int, keys: Sequence[str]) -> list[Sequence[str]]:
    return [own for length in range(1, count + 1) for own in combinations(keys, length)]


ACS_KEYS = ("SEX", "MSP", "HISP", "RAC1P", "EDU", "OWN_RENT", "PUMA")
MARGINALS = Case(
    "acs/national2019.csv.gz", tables("national2019", COUNT, *up_to(2, ACS_KEYS)), declared=ACS_KEYS
)


def cases() -> dict[str, Case]:
    office = need(SHARED / "cases" / "book.sql").read_text().split(";")[:-1]
    month = "date_trunc('month', InvoiceDate)"
    return {
        "ACS, 28 counts, keys found": Case(MARGINALS.file, MARGINALS.statements),
        "ACS, an office's 20 tables": Case(MARGINALS.file, office),
        "ACS Texas, weighted": Case(
            "acs/tx2019.csv.gz",
            tables("tx2019", f"{COUNT}, AVG(AGEP) AS age", (), *up_to(2, ("SEX", "OWN_RENT", "PUMA"))),
            weight="PWGTP",
            plain={"COUNT(*)": "SUM(PWGTP)", "AVG(AGEP)": "SUM(AGEP * PWGTP) / SUM(PWGTP)"},
        ),
        "Adult, three-way counts": Case(
            "adult_train.csv.gz",
            tables(
                "adult_train", COUNT, *combinations(("sex", "race", "relationship", "workclass", "income"), 3)
            ),
        ),
        "Credit, three small tables": Case(
            "tables/credit_default.csv.gz",
            tables("credit_default", f"{COUNT}, SUM(LIMIT_BAL) AS credit", (), ["SEX"], ["SEX", "MARRIAGE"]),
        ),
        "Hospital visits": Case(
            "tables/diabetes_visits.csv.gz",
            tables(
                "diabetes_visits",
                f"{COUNT}, AVG(time_in_hospital) AS days",
                (),
                *up_to(2, ("race", "gender", "age", "readmitted")),
            ),
            unit="patient_nbr",
        ),
        "Flights": Case(
            "flights/flights.parquet",
            tables(
                "flights", f"{COUNT}, SUM(distance) AS miles", (), *up_to(2, ("origin", "carrier", "month"))
            ),
            unit="tailnum",
        ),
        "Retail": Case(
            "online_retail.parquet",
            tables(
                "online_retail",
                f"{COUNT}, SUM(Quantity * UnitPrice) AS revenue",
                (),
                [month],
                ["dayofweek(InvoiceDate)"],
                [month, "Country = 'United Kingdom'"],
            ),
            unit="CustomerID",
        ),
    }
