"""One person is one unit, however their id is written."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import Notes, begin, contents, start
from support import declare

import dither
from dither import InputError
from dither._internal.files.read import identity
from dither._internal.files.read.identifiers import _respelled

UUID = "0F8FAD5B-D9CB-469F-A165-70867728950E"


def owners(project):
    with project._gate().warehouse.check(dict.fromkeys(project.schema, ())) as checked:
        rows = " UNION ALL ".join(f'SELECT owner FROM "table {name}"' for name in project.schema)
        return sorted(
            n
            for (n,) in checked.connection.execute(f"SELECT count(*) FROM ({rows}) GROUP BY owner").fetchall()
        )


@pytest.mark.slow
@pytest.mark.parametrize("other", ["A7", "7"])
@pytest.mark.parametrize(
    "forms",
    [
        ["17850", "17850.0", " 17850", "17850\u00a0", "+017850", "1.785e+04", "17850,0", "'17850", '="17850"', "17,850", "\uff11\uff17\uff18\uff15\uff10"],
        ["100000", "1e+05", "1.0E5"],
        ["17850", "1.785E4"],
        ["A123", "'A123", '="A123"'],
        ["0012345678901234567890123", "12345678901234567890123.0"],
        [UUID, UUID.lower(), "{" + UUID + "}", UUID.replace("-", "")],
        ["Zoë@example.org", "zoe\u0308@EXAMPLE.org "],
    ],
)  # fmt: skip
def test_forms_of_one_id(tmp_path, forms, other):
    pd.DataFrame({"who": [*forms, other, "", "NA"], "x": 1}).to_csv(tmp_path / "t.csv", index=False)
    assert owners(begin(tmp_path, tmp_path / "t.csv", unit="WHO")) == [1, len(forms)]


def test_ids_that_only_look_alike_stay_apart(tmp_path):
    project = start(
        tmp_path, "who\n00e12345\n000e1234\n12e3\n12000\n1.5\n1.50\naB3\nAb3\n", unit="who", yes=True
    )
    assert owners(project) == [1] * 8
    contents(project, notes=(notes := Notes()))
    assert "Serious: 1 ids in 'who' differ from another only in letter case" in notes


def test_one_id_across_tables_and_formats(tmp_path):
    project = start(tmp_path, "who\n17850\n10000000000000000\n", unit="who")
    pd.DataFrame({"who": [17850.0, 1e16, np.nan]}).to_parquet(tmp_path / "floats.parquet")
    pd.DataFrame({"who": [" 17850"]}).to_excel(tmp_path / "sheet.xlsx", index=False)
    (tmp_path / "log.jsonl").write_text('{"who": 17850.0}\n{"who": "017850"}\n')
    for name in ("floats.parquet", "sheet.xlsx", "log.jsonl"):
        project.add(tmp_path / name)
    project.add(pd.DataFrame({"id": ["17850.0"]}), unit="id")
    assert owners(project) == [2, 6]
    declare(project, "t", "who", type="number")
    with pytest.raises(InputError, match="integer or text"):
        dither.open(tmp_path)


def test_binary_and_grouped_ids(tmp_path):
    project = start(tmp_path, "who;x\n17.000;a\n", unit="who")
    project.add(pd.DataFrame({"who": [UUID, "17000"]}), name="text")
    pd.DataFrame({"who": [bytes.fromhex(UUID.replace("-", ""))]}).to_parquet(tmp_path / "binary.parquet")
    project.add(tmp_path / "binary.parquet")
    assert owners(project) == [2, 2]


def test_ids_that_a_spreadsheet_rounded(tmp_path):
    start(tmp_path, "who\n1.23457E+11\n5\n", unit="who", yes=True, notify=(notes := Notes()))
    assert "Serious: t.csv: a spreadsheet or a floating-point type has rounded 1 ids" in notes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "warns"),
    [
        ("customer_id", lambda i: i // 3, True),
        ("PatientNo", lambda i: i // 50, True),
        ("id", lambda i: i // 2, True),
        ("contact", lambda i: f"p{i // 2}@example.org", True),
        ("tailnum", lambda i: f"N{i // 4}AA", True),
        ("customer_id", lambda i: i, False),
        ("customer_type", lambda i: i % 30, False),
        ("product_id", lambda i: i // 3, False),
        ("region_id", lambda i: i % 5, False),
        ("income", lambda i: 1000 * (i // 2), False),
        ("member", lambda i: i % 2, False),
    ],
)
@pytest.mark.parametrize("unit", [{}, {"unit": "visit"}])
def test_a_repeating_person_is_noticed_when_rows_are_the_unit(tmp_path, name, value, warns, unit):
    begin(
        tmp_path,
        pd.DataFrame({"visit": range(1000), name: map(value, range(1000))}),
        notify=(notes := Notes()),
        yes=True,
        **unit,
    )
    assert (f"--unit {name} instead" in notes) == warns


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "columns"),
    [
        ("adult_train.csv.gz", []),
        ("acs/ma2019.csv.gz", []),
        ("flights/flights.parquet", ["tailnum"]),
        ("online_retail.parquet", ["CustomerID"]),
    ],
)
def test_the_warning_on_real_data(tmp_path, shared, file, columns):
    begin(tmp_path, shared / "data" / file, yes=True, notify=(notes := Notes()))
    assert [note.split()[-2] for note in notes if "--unit" in note] == columns


@pytest.mark.slow
@settings(max_examples=10)
@given(
    st.lists(
        st.text("019aeEFgZ-+._ @", max_size=6) | st.text("01aF", min_size=15, max_size=33),
        min_size=200,
        max_size=200,
    )
)
def test_the_quick_path_agrees_with_the_full_one(ids):
    with duckdb.connect() as connection:
        sql = f"FROM unnest(?) t(id) WHERE {identity('id')} IS DISTINCT FROM {_respelled('id')}"
        assert connection.execute(sql, [ids]).fetchall() == []
