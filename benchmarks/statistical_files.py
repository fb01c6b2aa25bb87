"""One table saved in each format: whether Dither reads it alike, and at what cost."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat
from common import DATA, DITHER, need, scratch, table, timed

import dither
from dither._internal.core.sql.relations import table_sql

COLUMNS = [
    "household_id",
    "store_id",
    "basket_id",
    "quantity",
    "sales_value",
    "week",
    "transaction_timestamp",
]
QUERY = "SELECT week, COUNT(*), SUM(sales_value) FROM t GROUP BY week"
WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "feather": pd.DataFrame.to_feather,
    "dta": lambda rows, path: rows.to_stata(path, write_index=False, version=118),
    "sav": lambda rows, path: pyreadstat.write_sav(rows, path, row_compress=True),
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
}


def _contents(folder: Path) -> Any:
    """The schema, and a digest of the rows as a plan finds them."""
    project = dither.open(folder)
    with project._gate().warehouse.check({"t": COLUMNS}) as checked:
        cells = ", ".join(f"f{i}" for i in range(len(COLUMNS)))
        sql = f"SELECT count(*), sum(hash({cells})) FROM {table_sql('t')}"
        return project.schema, checked.connection.execute(sql).fetchall()


def _measured(rows: pd.DataFrame) -> Iterator[list[object]]:
    first = None
    for suffix, write in WRITERS.items():
        with scratch() as folder:
            write(rows, file := folder / f"t.{suffix}")
            start = timed(
                *DITHER, "init", file, "--unit", "household_id", "--epsilon", 1, "--project", folder
            )
            query = timed(*DITHER, "query", QUERY, "--epsilon", 1, "--project", folder)
            found = _contents(folder)
            first = first or found
            figures = (f"{start.cpu:.1f}", f"{query.cpu:.1f}", f"{max(start.peak_gb, query.peak_gb):.2f}")
            yield [suffix, "yes" if found == first else "NO", *figures]


def main() -> None:
    rows = pd.read_parquet(need(DATA / "complete_journey" / "transactions.parquet"), columns=COLUMNS)
    print(f"{len(rows):,} rows of {len(COLUMNS)} columns\n")
    table(["Format", "Same as CSV", "init, CPU s", "query, CPU s", "Peak GB"], _measured(rows))


if __name__ == "__main__":
    main()
