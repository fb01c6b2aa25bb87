"""What goes into a workbook's cells comes out the same, and what cannot is refused."""

import csv
import io
import json
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from support import is_private

import dither
from dither._internal.core.release import Answer, Tables
from dither._internal.files import Table, column_of
from dither._internal.files.read.foreign import opened, origin_of
from dither._internal.files.write import sheet_limits, sheets
from dither._internal.files.write.names import field_names, member_names, resource_names, sheet_names
from dither._internal.report import display  # noqa: F401  (which registers the writers)

TEXTS = [
    "=1+1", "{=A1}", "+44 20", "-x", "@SUM(A1)", "00501", "1234567890123456789012", "1e5", "#N/A", "#DIV/0!", "TRUE",
    "https://example.org/a", "mailto:a@example.org", "internal:Sheet1!A1", " padded ", "'quoted", "2025-01-05", "a\nb",
    "a\tb", "a\r\nb", "\x00\x01\x1b[2J", "_x000D_", "_x005F_", "_x000D_x000A_", "_x000D__x000A_", "<r><t>x</t></r>",
    "a & <b>", "\ufffe\uffff", "😀" * 16_383, "x" * 32_767,
]  # fmt: skip


def table_of(**columns):
    """Each column is its type and its values, with None for missing."""
    made = []
    for kind, values in columns.values():
        filler = next(value for value in values if value is not None)
        made.append(
            column_of([filler if v is None else v for v in values], kind, [v is None for v in values])
        )
    return Table(tuple(columns), tuple(kind for kind, _ in columns.values()), tuple(made))


def write(path, **tables):
    Tables({name: Answer(table, table.names) for name, table in tables.items()}).write(path)
    return path


def cells(path, sheet=0):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_name(book.sheet_names[sheet]).to_python()


@pytest.mark.parametrize("in_memory", [0, 1000])
def test_text_stays_text(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(sheets, "_IN_MEMORY", in_memory)
    path = write(tmp_path / "t.xlsx", t=table_of(**{"=name": ("text", TEXTS)}))
    assert [text for (text,) in cells(path)] == ["=name", *TEXTS]
    for (cell,) in openpyxl.load_workbook(path)["t"]:
        assert (cell.data_type, cell.number_format, cell.hyperlink) == ("s", "@", None)


def test_a_control_character_that_would_complete_an_escape_is_spelled_out(tmp_path):
    path = write(tmp_path / "t.xlsx", t=table_of(x=("text", ["_x0041\x01"])))
    assert cells(path)[1] == ["_x0041\\x01"]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("integer", [10**15 - 1, None, -3], [10**15 - 1, "", -3]),
        ("integer", [2**53 + 1, None, 3], ["9007199254740993", "", "3"]),
        ("integer", [-(2**63), 1], ["-9223372036854775808", "1"]),
        ("number", [0.1, None, -np.inf, np.nan, 1.7e308], [0.1, "", "-inf", "nan", "1.7e+308"]),
        ("boolean", [True, None, False], [True, "", False]),
        ("date", ["1900-03-01", None, "9999-12-31"], [date(1900, 3, 1), "", date(9999, 12, 31)]),
        ("date", ["1899-12-31", None, "2025-01-05"], ["1899-12-31", "", "2025-01-05"]),
        ("date", ["1900-02-28"], ["1900-02-28"]),
        ("date", ["12025-01-05"], ["12025-01-05"]),
        ("timestamp", ["2025-01-05T23:59:59.123"], [datetime(2025, 1, 5, 23, 59, 59, 123_000)]),
        ("timestamp", ["2025-01-05T10:00:00.000001"], ["2025-01-05T10:00:00.000001"]),
    ],
)
def test_a_value_that_a_sheet_would_change_is_written_as_text(tmp_path, kind, values, expected):
    assert [
        cell for (cell,) in cells(write(tmp_path / "t.xlsx", t=table_of(x=(kind, values))))[1:]
    ] == expected


def test_pandas_and_dither_get_the_table_back(tmp_path):
    table = table_of(
        code=("text", ["00501", "=1+1", None, "x y"]),
        big=("integer", [2**53 + 1, 2, 3, 4]),
        share=("number", [0.25, None, -1e-9, 3.0]),
        paid=("boolean", [True, False, True, False]),
        born=("date", ["1850-01-02", "2001-02-03", None, "1999-01-01"]),
        day=("date", ["1950-01-02", "2001-02-03", None, "1999-01-01"]),
        at=("timestamp", ["2025-01-05T00:00", "2025-01-05T10:30:01", "2025-01-06T10:30:01.5", None]),
    )
    path = write(tmp_path / "t.xlsx", rows=table)
    with opened(origin_of(path), tmp_path / ".dither" / "work", None) as found:
        rows = found.rows({name: (name, kind) for name, kind in zip(table.names, table.types, strict=True)})
        assert Table.from_sql(found.connection, f"FROM {rows}").rows() == table.rows()
    frame = pd.read_excel(path, sheet_name="rows", engine="openpyxl")
    assert tuple(frame.columns) == table.names
    assert frame["big"][0] == 2**53 + 1 and frame["at"][1] == datetime(2025, 1, 5, 10, 30, 1)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (Table.single("x", np.zeros(sheet_limits.MAX_ROWS + 1), "number"), "needs 1,048,576 rows"),
        (Table.single("x", ["x" * 32_768], "text"), "a text of 32,768 characters"),
        (Table.single("x", ["😀" * 16_384], "text"), "a text of 32,768 characters"),
        (Table.single("x" * 32_768, [1], "integer"), "a text of 32,768 characters"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_and_the_old_file_stays(tmp_path, table, reason):
    (path := tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(dither.InputError, match=f"{reason}.* Write .zip"):
        write(path, t=table)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.zip"])
def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch, name):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    (path := tmp_path / name).write_text("old")
    monkeypatch.setattr(zipfile.ZipFile, "open", full)
    with pytest.raises(dither.InputError, match="the disk is full"):
        write(path, t=table_of(x=("integer", [1])))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_names_are_kept_where_they_can_be():
    long = "population_by_region_and_by_age"
    wanted = [f"{long}_1", long, f"{long}_2", "a/b", "A_B", "History", "'x'", "R&D (2025)", "_x0041_"]
    assert sheet_names(wanted) == [
        f"{long[:29]}_2", long, f"{long[:29]}_3", "a_b_2", "A_B", "History_2", "_x_", "R&D (2025)", "__0041_",
    ]  # fmt: skip
    assert member_names(["../up", "NUL", "größe", "GRÖSSE", "a.b"]) == [
        "___up",
        "NUL_2",
        "größe",
        "GRÖSSE_2",
        "a_b",
    ]
    assert field_names([" a", "a", "\ufeffb "]) == ["a_2", "a", "b"]
    assert resource_names(["Größe", "gr__e"]) == ["gr__e_2", "gr__e"]


@given(
    st.lists(
        st.text("aA'/:_ 😀ß\n", max_size=2).map(lambda end: "x" * 30 * (len(end) % 2) + end * 2), max_size=6
    )
)
def test_any_names_make_distinct_sheets(wanted):
    book = xlsxwriter.Workbook(io.BytesIO(), {"in_memory": True})
    names = sheet_names(wanted)
    assert [book.add_worksheet(name).name for name in names] == names  # which refuses what Excel would


def test_every_link_leads_to_its_sheet(tmp_path):
    names = ["Contents", "it's #1 & 100%", "x" * 40, "X" * 41, "a[1]"]
    path = write(tmp_path / "t.xlsx", **{name: table_of(x=("integer", [i])) for i, name in enumerate(names)})
    book = openpyxl.load_workbook(path)
    links = {cell.value: cell.hyperlink.location for cell in book.worksheets[0]["A"] if cell.hyperlink}
    assert book.sheetnames[:3] == ["Contents_2", "Contents", names[1]] and list(links) == names
    for i, location in enumerate(links.values()):
        assert book[location.removesuffix("!A1")[1:-1].replace("''", "'")]["A2"].value == i


def test_a_package_describes_its_files_as_they_are_written(tmp_path):
    table = table_of(
        **{"=a": ("text", ["=1+1"]), "b\x1b": ("date", ["12025-01-05"]), "at": ("timestamp", ["2025-01-05"])}
    )
    with zipfile.ZipFile(write(tmp_path / "t.zip", **{"../<b>": table})) as archive:
        (resource,) = json.loads(archive.read("datapackage.json"))["resources"]
        header, row = csv.reader(io.StringIO(archive.read(resource["path"]).decode()))
        assert "<b>" not in archive.read("codebook.html").decode()
    assert resource["path"] == "____b_.csv" and row[0] == "'=1+1"
    fields = resource["schema"]["fields"]
    assert [field["name"] for field in fields] == header == ["'=a", "b\\x1b", "at"]
    assert [field["type"] for field in fields] == ["string", "string", "datetime"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.zip"])
def test_a_file_for_the_steward_alone_says_so(tmp_path, name):
    table = table_of(x=("number", [1]), x_low=("number", [0]), x_high=("number", [2]))
    Tables({"t": Answer(table, ("x",))})._write_tables(tmp_path / name, None, False, private=True)
    assert is_private(tmp_path / name)
    with zipfile.ZipFile(tmp_path / name) as archive:
        assert any(b"NOT PRIVATE" in archive.read(member) for member in archive.namelist())
