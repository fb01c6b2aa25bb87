"""What survey tools, databases, archivers and spreadsheets write, and what is easily misread in it."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import zipfile

import pandas as pd
import pytest
import xlsxwriter
from reading import CLEAN, NAMES, ROWS, Notes, begin, contents, start
from support import declare

import dither
from dither import InputError
from dither._internal import compression
from dither._internal.errors import StoppedError
from dither._internal.files.database import connect, literal
from dither._internal.files.read import Files, cells, distinct_cells
from dither._internal.spec import ColumnSpec


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


PACKERS = {
    "t.csv.gz": gzip.compress,
    "t.csv.bz2": bz2.compress,
    "t.CSV.XZ": lzma.compress,
    "t.tsv.zst": compression.zstd.compress,
    "t.zip": lambda content: zipped({"x/": b"", "x/t.csv": content, "__MACOSX/x/._t.csv": b"\0"}),
    "t.csv.zip": lambda content: zipped(
        {"README.txt": "", "t.csv": content, "Guide.PDF": "", "Thumbs.db": ""}
    ),
}


@pytest.mark.parametrize("name", PACKERS)
def test_compressed_files(tmp_path, name, monkeypatch):
    whole = PACKERS[name](CLEAN.encode())
    project = start(tmp_path, whole, name)
    assert contents(project) == (NAMES, ROWS)
    for damaged in (whole[:-9], CLEAN.encode()):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match="is not a whole"):
            contents(project)
    monkeypatch.setattr(compression, "ANY_RATIO", 100_000)
    (tmp_path / name).write_bytes(PACKERS[name](CLEAN.encode() + b"1,,,,,\n" * 200_000))
    with pytest.raises(InputError, match="unpacks to over 500 times"):
        contents(project)


def test_a_zip_is_read_by_what_it_holds(tmp_path):
    with pytest.raises(InputError, match=r"holds 2 files, such as 'a\.csv' and 'b\.csv'"):
        start(tmp_path, zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "t.zip")
    with pytest.raises(InputError, match=r"Cannot read t\.zip"):
        start(tmp_path, zipped({"a.parquet": "PAR1"}), "t.zip")
    assert contents(start(tmp_path, zipped({"a.jsonl": '{"x": 1}'}), "t.zip")) == (("x",), [(1,)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.dat", "id|city|x\n1|New York|2.5\n20|Rome|3\n"),
        ("t.xls", "id\tcity\tx\n1\tNew York\t2.5\n20\tRome\t3\n"),
        ("t.asc", 'id city x\n1 "New York" 2.5\n20 Rome 3\n'),
        ("t.txt", '  id  city        x\n   1  "New York"  2.5 \n  20  Rome \t 3\n'),
    ],
)
def test_text_under_other_names_and_in_spaced_columns(tmp_path, name, text):
    assert contents(start(tmp_path, text, name)) == (
        ("id", "city", "x"),
        [(1, "New York", 2.5), (20, "Rome", 3)],
    )


def test_what_a_folder_leaves_out_is_named(tmp_path):
    (folder := tmp_path / "t").mkdir()
    (folder / "_old").mkdir()
    (tmp_path / "far").mkdir()
    (folder / "link").symlink_to(tmp_path / "far")
    for name in (
        "a.csv",
        "b.txt",
        "_late.csv",
        "c.csv.bak",
        "all.zip",
        "_SUCCESS",
        ".a.csv.crc",
        "README.md",
    ):
        (folder / name).write_text(CLEAN, encoding="utf-8")
    project = begin(tmp_path, folder, notify=(first := Notes()))
    later = Notes()
    assert contents(project, notes=later)[1] == ROWS
    for notes in (first, later):
        assert "not read: _late.csv, _old, all.zip, b.txt, c.csv.bak, link." in notes
    (folder / "a.csv.xz").write_bytes(lzma.compress(CLEAN.encode()))
    contents(project, notes=later)
    assert "Serious: a.csv and a.csv.xz seem to be one file" in later


@pytest.mark.parametrize(("path", "name"), [("orders/2026-*.csv", "orders"), ("2026.csv", "table_2026")])
def test_a_name_needs_no_quotes(tmp_path, path, name):
    (tmp_path / "orders").mkdir()
    assert Files(tmp_path / path).table_name == name


def test_a_repeated_name_is_numbered(tmp_path):
    project = start(tmp_path, "id,score,Score,score_2\n1,2,3,4\n", notify=(notes := Notes()))
    assert contents(project) == (("id", "score", "Score_3", "score_2"), [(1, 2, 3, 4)])
    assert "'Score_3'" in notes


def test_names_on_two_rows(tmp_path):
    header = "Respondent,Seen it?,Rank,,,Age\n,Response,Tea,Coffee,Milk,Open-Ended Response\n"
    project = start(tmp_path, f"{header}7,a,1,2,3,30\n8,b,2,1,3,40\n")
    names = ("Respondent", "Seen it?", "Rank: Tea", "Rank: Coffee", "Rank: Milk", "Age")
    assert contents(project) == (names, [(7, "a", 1, 2, 3, 30), (8, "b", 2, 1, 3, 40)])
    (tmp_path / "t.csv").write_text(f"{header}7,a,1,2,3,30\n{header}8,b,2,1,3,40\n")
    assert len(contents(project)[1]) == 2
    (ticked := tmp_path / "ticked").mkdir()
    assert tuple(start(ticked, f"{header}7,a,Tea,,Milk,30\n8,b,,Coffee,,40\n").schema["t"]) == names


@pytest.mark.parametrize(
    ("top", "usual"),
    [
        ("name,dx,dx,age,kg,cm\nAnn Lee,HIV,gout,forty,not given,not given", "flu,flu,30,70,170"),
        ("name,,age,kg\n,Ann Lee,forty,not given", "flu,30,70"),
        ("name,,,age,kg\n,Ann Lee,HIV,forty,not given", "flu,flu,30,70"),
        ("name,scan,scan,notes\nAnn Lee,Response,Worse,Response", "Stable,Stable,x"),
        (",sex,age,kg\nAnn Lee,X,forty,not given", "F,30,70"),
        (",,sex,age,kg\nAnn Lee,HIV,X,forty,not given", "flu,F,30,70"),
        ("name,dx,dx,dx,age,kg\nAnn Lee,HIV,gout,TB,forty,not given", "flu,flu,flu,30,70"),
        ("name,dx,,,other,age,kg\nAnn Lee,HIV,gout,TB,other,forty,not given", "flu,flu,flu,flu,30,70"),
        (",sex,age,kg,cm\nAnn Lee,X,forty,not given,not given", "F,30,70,170"),
    ],
)
def test_a_gap_in_the_header_does_not_make_names_of_the_first_row(tmp_path, top, usual):
    with pytest.raises(StoppedError, match=r"someone's|no header"):
        start(tmp_path, top + "".join(f"\np{i},{usual}" for i in range(50)))


@pytest.mark.parametrize("age", ["47", "", "private"])
def test_somebody_with_no_id_is_not_the_second_row_of_names(tmp_path, age):
    project = start(tmp_path, f"id,name,,age\n,Ann Lee,flu,{age}\n1,Bob,cold,30\n2,Cy,flu,31\n", skip=0)
    assert list(project.schema["t"]) == ["id", "name", "column_3", "age"]


def column(cells):
    return "id,c\n" + "".join(f'{i},"{cell}"\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("usual", "code"),
    [("250.01", "V57"), ("428", "E812.0"), ("12", "12B"), ("3.5", "A-1"), ("250.01", "038.9")],
)
def test_one_code_that_many_units_have_keeps_its_column_text(tmp_path, usual, code):
    assert start(tmp_path, column([usual] * 2000 + [code] * 20), unit="id").schema["t"]["c"] == "text"


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ("2026-03-01 12:00:00 -0400", None),
        ("2026-03-01T12:00-04:00", None),
        ("2026-03-01T16:00Z", None),
        ("2026-03-01 11:00:00 -0500 EST", None),
        ("2026-03-01T17:00:00+01:00[Europe/Paris]", None),
        ("Sun Mar 01 17:00:00 +0100 2026", "%a %b %d %H:%M:%S %z %Y"),
        ("2026-03-01 16:00:00 GMT", None),
        ("2026-03-01 16:00:00,000", None),
        ("2026-03-01 12:00:00.0000000 -04:00", None),
        ("2026-03-01 4:00 PM", None),
        ("3/1/2026 12:00:00 PM -04:00", "%m/%d/%Y"),
        ("3/1/2026, 4:00:00 PM", "%m/%d/%Y"),
        ("01-MAR-26 04.00.00.000000000 PM", "%d-%b-%y"),
        ("01MAR2026:16:00:00", "%d%b%Y"),
        ("01/Mar/2026:12:00:00 -0400", "%d/%b/%Y"),
        ("Sun, 01 Mar 2026 16:00:00 GMT", "%a, %d %b %Y"),
    ],
)
def test_clocks_and_offsets(written, form):
    value = cells.parsed(literal(written), ColumnSpec(type="timestamp", format=form))
    with connect() as connection:
        assert connection.execute(f"SELECT {value}").fetchall() == [(dt.datetime(2026, 3, 1, 16),)]


def test_times_with_an_offset_move_to_the_projects_zone(tmp_path):
    text = column(["2026-03-01 23:30:00 -0400", "2026-03-01 1:30 PM"])
    project = start(tmp_path, text, unit="id", time="c", timezone="Europe/Paris")
    assert contents(project)[1] == [(0, dt.datetime(2026, 3, 2, 4, 30)), (1, dt.datetime(2026, 3, 1, 13, 30))]


YEARS = [f"07/24/{40 + i % 60}" for i in range(120)]


def test_nobody_is_born_in_the_future(tmp_path):
    project = start(tmp_path, column(YEARS).replace("id,c", "id,born"), notify=(notes := Notes()))
    assert contents(project)[1][15] == (15, dt.date(1955, 7, 24))
    assert "two-digit years" in notes and "first_year" in notes


def test_other_years_that_may_be_far_off_are_left_to_the_steward(tmp_path):
    project = start(tmp_path, column(YEARS), notify=(notes := Notes()))
    assert project.schema["t"]["c"] == "text" and 'format = "%m/%d/%y", first_year = ' in notes
    for first_year, year in ((1856, 1955), (1955, 1955), (1956, 2055), (1855, 1855)):
        declare(project, "t", "c", type="date", format="%m/%d/%y", first_year=first_year)
        assert contents(project)[1][15] == (15, dt.date(year, 7, 24))


def test_one_units_year_does_not_choose_the_century(tmp_path):
    start(tmp_path, column(["07/24/99"] * 200 + ["07/24/55"]).replace("id,c", "id,born"))
    assert "first_year" not in (tmp_path / "dither.toml").read_text()


@pytest.mark.parametrize("line", [";;;;;", "======,===", "----+----", "\x1a", "(3 rows affected)"])
def test_a_line_with_no_cell_is_no_row(tmp_path, line):
    assert contents(start(tmp_path, f"{CLEAN}{line}\n"))[1] == ROWS


@pytest.mark.parametrize(
    ("line", "count"),
    [("NA,NA,NA", 1), ("#N/A,,-", 100), (",0,FALSE", 70), ("-999,-999,-999", 3), ("77,,0", 5)],
)
def test_fill_values_below_a_table_are_named(tmp_path, line, count):
    project = start(tmp_path, table := "a,b,c\n0,0,0\n" + "5,1,2\n" * 99 + "0,0,0\n")
    contents(project, notes=(notes := Notes()))
    assert not notes
    (tmp_path / "t.csv").write_text(table + "5,1,2\n" + f"{line}\n" * count)
    contents(project, notes=notes)
    assert f"the last {count} row(s) hold only blanks and fill values" in notes


def test_rows_with_no_value_are_named_in_other_formats(tmp_path):
    begin(tmp_path, pd.DataFrame({"a": [1, None, None], "b": ["x", None, ""]}), notify=(notes := Notes()))
    assert "2 row(s) have no value at all" in notes


def test_columns_get_the_same_types_in_a_batch_as_alone(tmp_path, monkeypatch):
    kinds = [
        ["1", "2"],
        ["1", "007"],
        ["1.5", "NA"],
        ["1,5", "2"],
        ["1.234"],
        ["yes", "no"],
        ["yes", "maybe"],
        [""],
    ]
    kinds += [["13/01/2026"], ["01/13/2026"], ["$1", "$2.5"], ["1"] * 99 + ["x"], ["1", "1A"]]
    rows = [[f"c{i}" for i in range(len(kinds))], *([own[i % len(own)] for own in kinds] for i in range(200))]
    text, written = "".join(";".join(row) + "\n" for row in rows), []
    for size in (1, 250):
        monkeypatch.setattr(distinct_cells, "_BATCH_COLUMNS", size)
        (folder := tmp_path / str(size)).mkdir()
        start(folder, text, notify=(notes := Notes()))
        written.append(((folder / "dither.toml").read_text(), notes))
    assert written[0] == written[1]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_with_no_result_are_named(tmp_path, engine):
    pd.DataFrame({"a": [1, 2], "b": ["=A2*2", "=A3*2"]}).to_excel(
        tmp_path / "t.xlsx", engine=engine, index=False
    )
    begin(tmp_path, tmp_path / "t.xlsx", notify=(notes := Notes()))
    assert "Serious: t.xlsx: formulas in column B were never calculated" in notes


def test_formulas_with_results_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["id", 0, 2])
        sheet.write("B1", "twice")
        sheet.write_formula("B2", "=A2*2", value=0)
        sheet.write_formula("B3", "=A3*2", value=4)
    notes = Notes()
    assert contents(begin(tmp_path, tmp_path / "t.xlsx"), notes=notes)[1] == [(0, 0), (2, 4)] and not notes


@pytest.mark.parametrize(
    "row",
    [
        {"text": "I bank elsewhere, but want to move.\n.", "category": "transfer"},
        {"text": "Hello, Sam\nmy card broke\nthanks, bye", "category": "card"},
        {"id": 8, "text": "Two unknowns:\n1) how many of us will enter at all, and\n2) the rest"},
        {"id": 8, "text": "So\nthe numbers to choose from are all in [1,9]\nI think"},
    ],
)
def test_prose_over_several_lines(tmp_path, row):
    rows = pd.DataFrame([row | {"text": "plain"}] * 3 + [row])
    assert contents(start(tmp_path, rows.to_csv(index=False), skip=0))[1][3] == tuple(row.values())


@pytest.mark.parametrize(
    "text",
    [
        'text,category\n"stray,a\nsomebody,b\ntv 55",c\n',
        'text,category\n"stray,a\ntv 55",c\n',
        'text,category\n"stray, a\nsomebody,\ntv 55",c\n',
        'id,dx,area\nx,"flu, north\np1, flu, north\nx, flu",north\n',
        'id,dx,age\np1, flu, 27\np2, flu, 31\nx, "flu\np3, flu, not asked\nx", 5\n',
        'id,dx,age\n"p1","flu",27\n"p2","flu",31\n"x\n"p3","flu",41\n',
        'id,dx,area\nx, "flu, north\np1, tv 55", north\n',
        'text, category\n"stray, a\nsomebody, b\ntv 55", c\n',
    ],
)
def test_rows_of_words_are_not_taken_for_prose(tmp_path, text):
    with pytest.raises(InputError, match="looks like another row"):
        start(tmp_path, text, skip=0)


@pytest.mark.parametrize("upper", ["id,Before,,After,", ",Before,,After,", ",Before,Before,After,After"])
def test_groups_tell_repeated_names_apart(tmp_path, upper):
    project = start(
        tmp_path, f"{upper}\nid,weight,pulse,weight,pulse\n1,70,60,71,62\n2,80,65,79,66\n", unit="id"
    )
    assert list(project.schema["t"]) == [
        "id",
        "Before: weight",
        "Before: pulse",
        "After: weight",
        "After: pulse",
    ]


def test_the_three_header_rows_of_qualtrics(tmp_path):
    text = (
        'Progress,Q1\nProgress,1. How old are you?\n"{""ImportId"":""progress""}","{""ImportId"":""QID1""}"\n'
    )
    assert contents(start(tmp_path, text + "100,31\n50,47\n")) == (("Progress", "Q1"), [(100, 31), (50, 47)])


@pytest.mark.parametrize("unit", [{}, {"unit": "id"}], ids=["rows", "ids"])
@pytest.mark.parametrize(
    "cover",
    [
        {"Exported": []},
        {"Read me": ["Made on Monday", "by us"]},
        {"Variable": ["id", "x"], "Means": ["Who", "What"]},
    ],
    ids=["title", "notes", "codebook"],
)
def test_a_cover_sheet_is_passed_over(tmp_path, unit, cover):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame(cover).to_excel(book, sheet_name="About", index=False)
        pd.DataFrame({"id": [1, 2], "x": [3, 4]}).to_excel(book, sheet_name="Data", index=False)
    assert contents(begin(tmp_path, tmp_path / "t.xlsx", **unit))[1] == [(1, 3), (2, 4)]


def test_zstandard_with_a_long_window(tmp_path):
    packer = compression.zstd.ZstdCompressor(options={compression.zstd.CompressionParameter.window_log: 28})
    assert contents(start(tmp_path, packer.compress(CLEAN.encode()) + packer.flush(), "t.csv.zst"))[1] == ROWS


def test_what_a_hospitals_export_holds(tmp_path):
    rows = "250.1,250.1,12,Y,Y\n250.10,250.10,.a,N,N\n401.9,401.9,.R,Y,N\n" * 50 + "428.0,428.0,3,U,Y\n"
    project = start(tmp_path, "DX1,age_at_diagnosis,n,a,b\n" + rows, notify=(notes := Notes()))
    assert contents(project)[1][1] == ("250.10", 250.1, None, False, False)
    assert "'a', 'b' are read as true and false" in notes and "1 of 151 cells of 'a' do not fit" in notes


@pytest.mark.parametrize("clock", ["16:00:00.0000", "17:00:00 +0100", "04.00.00.000000 PM"])
def test_four_digits_in_a_clock_are_not_the_year(tmp_path, clock):
    assert contents(start(tmp_path, column([f"13-MAR-26 {clock}"])))[1] == [(0, dt.datetime(2026, 3, 13, 16))]


@pytest.mark.parametrize("ages", [range(65, 112), range(100)], ids=["elders", "everyone"])
def test_centenarians_are_not_taken_for_children(tmp_path, ages):
    years = [dt.date.today().year - age for age in ages] * 3
    project = start(tmp_path, column(f"07/24/{year % 100:02}" for year in years).replace("id,c", "id,dob"))
    assert [born.year for _, born in contents(project)[1]] == years


def test_a_web_page_named_xls_is_called_one(tmp_path):
    with pytest.raises(InputError, match="is a web page"):
        start(tmp_path, "<table>\n\t<tr><td>1</td></tr></table>", "t.xls")


def test_a_table_in_a_zip_is_not_taken_for_a_document(tmp_path):
    assert contents(start(tmp_path, zipped({"licensees.csv": CLEAN, "LICENSE": ""}), "t.zip"))[1] == ROWS
    (tmp_path / "t.zip").write_bytes(zipped({"licences.csv": CLEAN, "renewals.csv": CLEAN}))
    with pytest.raises(InputError, match="holds 2 files"):
        contents(dither.open(tmp_path))


def test_one_unit_does_not_choose_the_sheet(tmp_path):
    visits = pd.DataFrame({"pid": [999] * 160 + list(range(200)), "age": [None] * 160 + [30] * 200})
    with pd.ExcelWriter(file := tmp_path / "t.xlsx") as book:
        visits.to_excel(book, sheet_name="visits", index=False)
        pd.DataFrame({"pid": range(200), "kg": 70}).to_excel(book, sheet_name="weights", index=False)
    assert [list(columns) for columns in begin(tmp_path, file, unit="pid").schema.values()] == [
        ["pid", "age"]
    ]
