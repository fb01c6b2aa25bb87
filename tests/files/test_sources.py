"""Workbooks, JSON, Parquet, folders, patterns and tables in memory."""

import datetime as dt
import gzip
import json

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import CLEAN, NAMES, ROWS, Notes, begin, contents, start
from support import cli, spent

import dither
from dither import InputError
from dither._internal.files.read import Files

RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
COUNT = "SELECT COUNT(*) AS n FROM orders"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_a_margin_and_totals(tmp_path):
    table = [NAMES, ROWS[0], (), *ROWS[1:], ("Total", None, 1492.75)]
    path = workbook(
        tmp_path / "t.xlsx", empty=[], Orders=[["Orders\nof 2025"], (), *([None, *row] for row in table)]
    )
    assert contents(begin(tmp_path, path)) == (NAMES, ROWS)


def test_a_workbook_keeps_times_and_text_that_looks_like_rows(tmp_path):
    rows = [(dt.datetime(2025, 1, 2, 3, 4), "x\n1,y\n2,z", 1.234), (dt.datetime(2025, 1, 3), 'say "a"', 2.0)]
    assert (
        contents(begin(tmp_path, workbook(tmp_path / "t.xlsx", one=[("at", "note", "x"), *rows])))[1] == rows
    )


def test_sheets(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Kinds=[["kind"], ["a"]], Orders=[NAMES, *ROWS])
    assert (
        "--sheet chooses another of 'Kinds'"
        in cli("init", path, "--row-unit", "--epsilon", 1, cwd=tmp_path).stderr
    )
    with pytest.raises(InputError, match="Did you mean 'Orders'"):
        begin(tmp_path / "p", path, sheet="order")
    project = begin(tmp_path / "p", path, sheet="orders")
    project.add(path, public=True, sheet="Kinds", name="kinds")
    assert contents(project, "t") == (NAMES, ROWS)
    assert contents(project, "kinds")[1] == [("a",)]
    with pytest.raises(InputError, match="cannot be both"):
        project.add(path, public=True, sheet="ORDERS", name="again")


def test_a_later_workbook_with_more_sheets_is_not_guessed_at(tmp_path):
    project = begin(tmp_path, workbook(tmp_path / "t.xlsx", a=[NAMES, *ROWS]))
    workbook(tmp_path / "t.xlsx", old=[NAMES, *ROWS], a=[NAMES, *ROWS])
    with pytest.raises(InputError, match=r"layout\.sheet"):
        contents(project)


LINES = "".join(json.dumps(record, default=str, ensure_ascii=False) + "\n" for record in RECORDS)
JSON = {
    "t.jsonl": LINES.encode(),
    "t.ndjson.gz": gzip.compress(
        ("\n" + LINES.replace('"amount": null, ', "").replace("\n", "\r\n\r\n")).encode("utf-8-sig")
    ),
    "t.JSONL": LINES.replace('{"id": 2', '{"ID": 2').encode("utf-16"),
    "t.json": json.dumps(RECORDS, default=str, indent=2).encode(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", JSON)
def test_json(tmp_path, name):
    assert contents(start(tmp_path, JSON[name], name)) == (NAMES, ROWS)


def test_nested_and_rare_keys(tmp_path):
    rows = [{"user": {"id": i, "a/b": None}, "tags": ["x"]} for i in range(30)] + [
        {"user": None, "hiv": True}
    ]
    project = start(
        tmp_path, "\n".join(map(json.dumps, rows)), "t.jsonl", unit="user.id", notify=(notes := Notes())
    )
    assert list(project.schema["t"]) == ["user.id", "user.a/b", "tags"]
    assert contents(project)[1][7] == (7, None, '["x"]')
    assert "units have 'hiv'" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": "x}\n{"a": "y"}\n', "line 3 is not valid JSON"),
        ('{"a": 1}\n[2]\n', "must be an object"),
        ('{"b": 1}\n', "no column 'a'"),
        ("", "is empty"),
    ],
)
def test_malformed_json(tmp_path, text, message):
    project = start(tmp_path, '{"a": 1}', "t.jsonl")
    (tmp_path / "t.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        project.query("SELECT COUNT(*) FROM t", epsilon=1).release()
    assert spent(project) == 0


def test_one_units_keys_do_not_change_what_is_read_from_others(tmp_path):
    honest = '{"u": {"x": 1}, "v": 1, "V": 100}\n' * 2
    project = start(tmp_path, honest, "t.jsonl")
    before = contents(project)[1]
    many = json.dumps({f"k{i}": 0 for i in range(3000)})
    (tmp_path / "t.jsonl").write_text('{"V": 0, "u": "s", "u.x": 0}\n' * 3 + f"{many}\n{honest}")
    assert contents(project)[1][-2:] == before


def test_an_object_keyed_by_people_is_refused(tmp_path):
    with pytest.raises(InputError, match="not rows"):
        start(tmp_path, '{"illness": {"ann": "flu"}}', "t.json")


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=len(frame) == 1),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.slow
@pytest.mark.parametrize("given", ["orders", "orders/**/*.{}", "orders/**"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_folders_and_patterns(tmp_path, suffix, given):
    folder = tmp_path / "a [1]" / "orders"
    (folder / "later").mkdir(parents=True)
    frame = pd.DataFrame(RECORDS)
    WRITERS[suffix](frame[:2], folder / f"a.{suffix}")
    WRITERS[suffix](frame[2:][list(NAMES[::-1])].rename(columns=str.upper), folder / "later" / f"b.{suffix}")
    (folder / f"link.{suffix}").symlink_to(folder / f"a.{suffix}")
    for clutter in ("_SUCCESS", f".hidden.{suffix}", f"~$a.{suffix}", "README.md"):
        (folder / clutter).write_text("not a table")
    project = begin(folder.parent, folder.parent / given.format(suffix))
    names, rows = contents(project, "orders")
    assert [dict(zip(names, row, strict=True)) for row in rows] == RECORDS
    with pytest.raises(InputError, match="project's own files"):
        project._output(folder / "later" / f"new.{suffix}", [f".{suffix}"])
    with pytest.raises(InputError, match="cannot be both"):
        project.add(folder / f"a.{suffix}", public=True)


def test_partition_folders_are_columns(tmp_path):
    pd.DataFrame({"x": [1, 2], "year": [2024, 2025]}).to_parquet(tmp_path / "t", partition_cols=["year"])
    assert contents(begin(tmp_path, tmp_path / "t")) == (("x", "year"), [(1, 2024), (2, 2025)])


def test_unlike_files_are_refused_by_name(tmp_path):
    (folder := tmp_path / "orders").mkdir()
    with pytest.raises(InputError, match="no table files"):
        begin(tmp_path, folder)
    (folder / "a.csv").write_text(CLEAN, encoding="utf-8")
    (folder / "notes.txt").write_text("About these files")
    project = begin(tmp_path, folder)
    (folder / "b.csv").write_text(CLEAN, encoding="utf-8")
    contents(project, notes=(notes := Notes()))
    assert "Serious: a.csv and b.csv are identical" in notes
    (folder / "b.csv").write_text("id,zip\n1,2\n")
    with pytest.raises(InputError, match=r"b\.csv, on line 1, has no column 'amount'"):
        project.query(COUNT, epsilon=1).release()
    (folder / "b.csv").write_text("")
    assert contents(project, notes=notes)[1] == ROWS and "b.csv is empty" in notes
    (tmp_path / "link.csv").hardlink_to(folder / "a.csv")
    with pytest.raises(InputError, match="cannot be both"):
        project.add(tmp_path / "link.csv", public=True)
    (folder / "_delta_log").mkdir()
    with pytest.raises(InputError, match="old versions"):
        project.query(COUNT, epsilon=1).release()
    (folder / "_delta_log").rmdir()
    (folder / "c.jsonl").write_text("{}")
    with pytest.raises(InputError, match="different kinds"):
        project.query(COUNT, epsilon=1).release()
    assert spent(project) == 0


@pytest.mark.parametrize(
    ("path", "name"),
    [("My Orders-2025.csv.gz", "my_orders_2025"), ("visits_*.csv", "visits"), ("d/*.csv", "d")],
)
def test_table_names(tmp_path, path, name):
    (tmp_path / "d").mkdir()
    assert Files(tmp_path / path).table_name == name


FRAMES = {
    "pandas": lambda: pd.DataFrame(RECORDS),
    "pandas with an index and categories": lambda: (
        pd.DataFrame(RECORDS).astype({"name": "category"}).set_index("id")
    ),
    "pandas objects": lambda: pd.DataFrame(RECORDS, dtype=object),
    "pandas on arrow": lambda: pa.Table.from_pylist(RECORDS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas on arrow, with shuffled row numbers": lambda: (
        pd.DataFrame(RECORDS)
        .convert_dtypes(dtype_backend="pyarrow")
        .set_axis([i * i + 1 for i in range(len(RECORDS))])
    ),
    "polars": lambda: pl.DataFrame(RECORDS),
    "arrow": lambda: pa.Table.from_pylist(RECORDS),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", FRAMES)
def test_tables_in_memory(tmp_path, kind):
    frame = FRAMES[kind]()
    before = repr(frame)
    assert contents(begin(tmp_path, frame), "data") == (NAMES, ROWS)
    assert repr(frame) == before


@pytest.mark.slow
def test_a_table_in_memory_is_never_saved(tmp_path):
    frame = pd.DataFrame({"who": range(500), "secret": "plaintext"})
    project = begin(tmp_path, {"orders": frame}, unit="who", public={"kinds": pa.table({"kind": ["a"]})})
    project.add(pl.DataFrame({"who": [1]}), name="more")
    assert [project.query(COUNT, epsilon=1).release().reused for _ in range(2)] == [False, True]
    assert not any(b"plaintext" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with pytest.raises(InputError, match="cannot be both"):
        project.add(frame, public=True, name="again")
    with pytest.raises(InputError, match=r"tables=\{'orders': frame\}"):
        dither.open(tmp_path).query(COUNT, epsilon=1).release()
    again = dither.open(tmp_path, tables={"Orders": frame[:100]})
    assert again.query(COUNT, epsilon=20).release(seed=1).to_dicts() == [{"n": pytest.approx(100, abs=10)}]
    assert spent(project) == 21
    assert again.evaluate("orders", frame)["distances"]["one_way"] == 0


def test_one_odd_object_does_not_respell_other_rows(tmp_path):
    begin(tmp_path, pd.DataFrame({"code": ["a"]}))
    for values, kind in (
        ([1, ""], object),
        ([1, "", 1.5], object),
        (["1 ", "#N/A"], None),
        (["1 ", "#N/A", 7], None),
    ):
        project = dither.open(tmp_path, tables={"data": pd.DataFrame({"code": values}, dtype=kind)})
        assert contents(project)[1][:2] == [("1",), (None,)]


@pytest.mark.parametrize("table", [5, pd.Series([1]), pl.LazyFrame({"a": [1]}), pd.DataFrame(), [[1, 2]]])
def test_what_is_not_a_table(tmp_path, table):
    with pytest.raises(InputError, match=r"DataFrame|no columns"):
        begin(tmp_path, table)


def test_a_copy_is_noticed_among_other_files_of_its_size(tmp_path):
    (folder := tmp_path / "days").mkdir()
    for name, value in (("a", 1), ("b", 2), ("copy of a", 1)):
        (folder / f"{name}.csv").write_text(f"x\n{value}\n")
    contents(begin(tmp_path, folder, yes=True), notes=(notes := Notes()))
    assert "Serious: a.csv and copy of a.csv are identical" in notes
