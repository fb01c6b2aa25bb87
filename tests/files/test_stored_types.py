"""Types that Parquet files and tables in memory can have, and DuckDB or Dither does not."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import Notes, begin, contents

from dither import InputError

UNITS = 200


def saved(folder, table, **options):
    pq.write_table(table, folder / "data.parquet", **options)
    return folder / "data.parquet"


def around(start):
    return [start + i for i in range(UNITS)]


LONG_IDS = {
    "uint64": lambda folder: saved(folder, pa.table({"id": pa.array(around(2**63 - 100), pa.uint64())})),
    "decimal128": lambda folder: saved(folder, pa.table({"id": pa.array(around(10**30), pa.decimal128(38))})),
    "decimal256": lambda _: pa.table({"id": pa.array(around(10**50), pa.decimal256(60))}),
    "pandas": lambda _: pd.DataFrame({"id": np.array(around(2**63 - 100), np.uint64)}),
    "int128": lambda _: pl.DataFrame({"id": pl.Series(around(-(2**100)), dtype=pl.Int128)}),
}


@pytest.mark.parametrize("kind", LONG_IDS)
def test_long_ids_lose_nobody(tmp_path, kind):
    project = begin(tmp_path, LONG_IDS[kind](tmp_path), unit="id")
    assert project.schema["data"] == {"id": "text"}
    assert len(set(contents(project)[1])) == UNITS


@pytest.mark.parametrize("kind", [pa.uint64(), pa.decimal128(38)], ids=str)
@pytest.mark.parametrize(("long", "proposed"), [(0, "integer"), (1, "integer"), (20, "text")])
def test_a_wide_type_is_text_only_if_many_units_need_it(tmp_path, kind, long, proposed):
    ids = [*range(UNITS)] + [*range(long)] * 50
    table = pa.table({"id": ids, "n": pa.array([7] * UNITS + [2**63] * 50 * long, kind)})
    assert begin(tmp_path, saved(tmp_path, table), unit="id").schema["data"]["n"] == proposed


def test_ids_that_a_float_has_rounded_stop_it(tmp_path):
    with pytest.raises(InputError, match="ids have been rounded"):
        begin(tmp_path, pd.DataFrame({"id": np.array(around(2**60), float)}), unit="id")


def test_spark_times_are_instants(tmp_path):
    table = pa.table({"id": [1], "at": [dt.datetime(2026, 3, 2, 2, 30, tzinfo=dt.UTC)]})
    file = saved(tmp_path, table, use_deprecated_int96_timestamps=True, store_schema=False)
    project = begin(tmp_path, file, unit="id", time="at", timezone="America/New_York")
    assert contents(project)[1] == [(1, dt.datetime(2026, 3, 1, 21, 30))]


HALF, WIDE = pa.array([1.5, None], pa.float16()), pa.array([Decimal("1.25"), None], pa.decimal256(50, 2))
COLUMNS = {
    "months": (lambda: pd.DataFrame({"x": pd.PeriodIndex(["2026-03", None], freq="M")}), "2026-03"),
    "days": (lambda: pd.DataFrame({"x": pd.PeriodIndex(["2026-03-14", None], freq="D")}), dt.date(2026, 3, 14)),
    "cut": (lambda: pd.DataFrame({"x": pd.cut([5, np.nan], [0, 10, 20])}), "(0, 10]"),
    "numpy float16": (lambda: pd.DataFrame({"x": np.array([1.5, np.nan], np.float16)}), 1.5),
    "arrow float16": (lambda: pa.table({"x": HALF}), 1.5),
    "arrow decimal256": (lambda: pa.table({"x": WIDE}), 1.25),
    "pandas on arrow float16": (lambda: pa.table({"x": HALF}).to_pandas(types_mapper=pd.ArrowDtype), 1.5),
    "pandas on arrow decimal256": (lambda: pa.table({"x": WIDE}).to_pandas(types_mapper=pd.ArrowDtype), 1.25),
    "polars float16": (lambda: pl.from_arrow(pa.table({"x": HALF})), 1.5),
}  # fmt: skip


@pytest.mark.parametrize("kind", COLUMNS)
def test_unusual_columns_in_memory(tmp_path, kind):
    make, value = COLUMNS[kind]
    assert contents(begin(tmp_path, make()))[1] == [(value,), (None,)]


def test_unusual_numbers_in_parquet(tmp_path):
    project = begin(tmp_path, saved(tmp_path, pa.table({"half": HALF, "wide": WIDE})))
    assert contents(project, notes=(notes := Notes()))[1] == [(1.5, 1.25), (None, None)] and not notes


def test_periods_in_parquet_are_as_in_memory(tmp_path):
    days = pd.to_datetime(["2026-03-14 09:00", "1968-11-02 00:00", None])
    frame = pd.DataFrame({unit: days.to_period(unit) for unit in ("D", "M", "Q", "W", "Y", "h")})
    frame.to_parquet(tmp_path / "t.parquet")
    assert contents(begin(tmp_path / "a", tmp_path / "t.parquet")) == contents(begin(tmp_path / "b", frame))


def test_unusual_numbers_in_an_arrow_file(tmp_path):
    table = pa.table({"half": HALF, "wide": WIDE})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write(table)
    assert contents(begin(tmp_path, tmp_path / "t.arrow"))[1] == [(1.5, 1.25), (None, None)]
