"""Delimited files, as people save them and as they go wrong."""

import csv
import datetime as dt
import gzip
import io
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import CLEAN, NAMES, ROWS, Notes, contents, start
from support import cli, declare, edit, spent

from dither import InputError
from dither._internal.encodings import detect_encoding
from dither._internal.files.read.delimited import Delimited
from dither._internal.spec import Layout

HEADER, BODY = CLEAN.split("\n", 1)


def respelled(delimiter=",", **changes):
    """The clean file with some columns' cells replaced."""
    rows = list(csv.DictReader(io.StringIO(CLEAN)))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(NAMES)
    writer.writerows(
        [changes[name][i] if name in changes else row[name] for name in NAMES] for i, row in enumerate(rows)
    )
    return text.getvalue()


SAVED = {
    "clean": CLEAN,
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "one crlf": CLEAN.replace("Zoë\n", "Zoë\r\n"),
    "cr, and no last one": CLEAN.strip().replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "latin-1": CLEAN.encode("latin-1"),
    "windows-1252": respelled(";", amount=["1.500,25 €", "", "-7,50 €"]).encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "pipes": CLEAN.replace(",", "|"),
    "all quoted": "".join('"' + line.replace(",", '", "') + '" \n' for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "german": respelled(";", amount=["1.500,25", "", "-7,5"], day=["14.03.2025", "01.12.2025", "2.1.2025"], paid=["WAHR", "FALSCH", "WAHR"]),
    "french": respelled(";", amount=["1\u202f500,25", "-", "\u22127,5"], day=["14/03/25", "01/12/25", "02/01/25"]),
    "swiss": respelled(";", amount=["1'500.25", "NULL", "7.5-"]),
    "american": respelled(amount=["$1,500.25", "N/A", "($7.50)"], day=["3/14/2025 0:00", "12/1/2025 0:00", "1/2/2025 0:00"], paid=["Yes", "no", "YES"]),
    "r": respelled(amount=["1.50025e+03", "NA", "-7.5"], paid=["T", "F", "T"]),
    "month names": respelled(day=["March 14, 2025", "December 1, 2025", "January 2, 2025"], paid=["Y", "N", "Y"]),
    "oracle": respelled(day=["14-MAR-25", "01-DEC-25", "02-JAN-25"], amount=["1500.25 kg", "#DIV/0!", "-7.5 kg"]),
    "title": "Orders,,,,,\n\n" + CLEAN,
    "export details": 'Report: orders; all of them\nMade on,2025-06-01\n"Filter, if any"\n' + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "merged groups above": "Who,,What,,,\n" + CLEAN,
    "repeated groups above": "Who,Who,What,What,What,Who\n" + CLEAN,
    "descriptions above": "Order number,Post code,Amount due,Day of order,Is it paid,First name\n" + CLEAN,
    "units below": f"{HEADER}\n,,(EUR),yyyy-mm-dd,,\n{BODY}",
    "totals": CLEAN + "Total,,1492.75,,,\n",
    "blank rows": "\n" + CLEAN.replace("\n2,", "\n\n,,,,,\n2,") + "\n,,\n  \n",
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "trailing commas in the header": f"{HEADER},,\n{BODY}",
    "trailing commas in the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "a rule below the header": f"{HEADER}\n--,---,------,---,----,----\n{BODY}",
    "two rows below": f"{HEADER}\nOrder number,Post code,Amount due,Day of order,Is it paid,First name\nq1,q2,q3,q4,q5,q6\n{BODY}",
    "joined files": CLEAN.replace("\n3,", f"\n\ufeff{HEADER}\n3,"),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    raw = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    assert contents(start(tmp_path, gzip.compress(raw), "a [1]'s.CSV.gz")) == (NAMES, ROWS)


def test_init_shows_and_records_how_the_file_is_read(tmp_path):
    (tmp_path / "t.csv").write_bytes(("Bestellungen\n" + SAVED["german"]).encode("cp1252"))
    done = cli("init", "t.csv", "--row-unit", "--epsilon", 1, cwd=tmp_path)
    assert "t: t.csv, cp1252, separated by semicolons, header on line 2" in done.stdout
    assert "decimal comma" in done.stdout and "%d.%m.%Y" in done.stdout
    assert "--encoding" in done.stderr and "--skip" in done.stderr
    assert (
        'layout = { delimiter = ";", encoding = "cp1252", skip = 1, width = 6 }'
        in (tmp_path / "dither.toml").read_text()
    )


def test_what_the_steward_says_is_not_second_guessed(tmp_path):
    text = "x\n名前:18:25\n東京:1:2\n".encode("shift-jis")
    project = start(tmp_path, text, encoding="shift-jis", delimiter=":", skip=1)
    assert contents(project) == (("名前", "18", "25"), [("東京", 1, 2)])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,age\nAnn,withheld\nBob,3\nCy,4\nDi,5\n", ("name", "age")),
        ("name,age,income\nAnn Lee,private,secret\nBob,3,1\nCy,4,2\nDi,5,3\n", ("name", "age", "income")),
        ("name,ill,age\n\nAnn Lee,flu,private\nBob,cold,3\nCy,cold,4\n", ("name", "ill", "age")),
        (",city\n0,Oslo\n1,Rome\n", ("column_1", "city")),
        ("name,town\n\nAnn,Oslo\nBob,Rome\n", ("name", "town")),
        ("country,2019,2020\nDE,1,2\nFR,3,4\n", ("country", "2019", "2020")),
        ('"Unit\nprice",n\n1,2\n', ("Unit price", "n")),
        ("Made on,2025-01-01\n\nname,age\nAnn,3\nBob,4\n", ("name", "age")),
    ],
)
def test_nobodys_row_is_taken_for_the_header(tmp_path, text, names):
    assert tuple(start(tmp_path, text).schema["t"]) == names


@pytest.mark.parametrize("first", ["Ann,flu,14/03/1980,52000", "Ann,flu,NA,52000", "Ann,flu,,1980"])
def test_a_file_with_no_header_is_refused(tmp_path, first):
    with pytest.raises(InputError, match=r"no header.*--skip 0"):
        start(tmp_path, first + "\nBob,cold,15/03/1980,1981\nCy,cold,16/03/1980,1975\n")


@pytest.mark.parametrize("text", ["Ann,flu\nBob,flu\n", "name,notes,,\nAnn,flu,a,b\nBob,cold,c,d\n"])
def test_a_doubtful_header_is_a_serious_matter(tmp_path, text):
    with pytest.raises(InputError, match="may have no header"):
        start(tmp_path, text, notify=(notes := Notes()))
    assert notes[0].startswith("Serious") and "someone's row" in notes


def test_backslashes_before_quotes(tmp_path):
    project = start(tmp_path, 'a,b\n"say \\"hi\\", ok",1\n"tv 55\\"",2\n')
    assert contents(project)[1] == [('say "hi", ok', 1), ('tv 55"', 2)]


def test_a_row_that_sums_the_others_is_noticed_under_any_name(tmp_path):
    project = start(tmp_path, "who,pay\n" + "a,1.1\n" * 9)
    contents(project, notes=(notes := Notes()))
    assert not notes
    (tmp_path / "t.csv").write_text("who,pay\nEveryone,9.9\n" + "a,1.1\n" * 9)
    contents(project, notes=notes)
    assert "Serious: t.csv: one cell of 'pay' is the sum" in notes


@pytest.mark.parametrize("amount", ["1", "secret"])
def test_the_swallowing_row_does_not_decide_what_a_row_looks_like(tmp_path, amount):
    project = start(tmp_path, "id,city,amount,note\nu1,Paris,1,ok\n")
    rows = f"u1,Paris,{amount},ok\n" * 400
    (tmp_path / "t.csv").write_text(f'id,city,amount,note\nx,75001,none,"a\n{rows}x,Paris,{amount},tv 55"\n')
    with pytest.raises(InputError, match="runs over line 3"):
        contents(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause", "setting", "value"),
    [
        ("a;b\n03/04/2025;x\n", "a day and a month", {"type": "date", "format": "%d/%m/%Y"}, dt.date(2025, 4, 3)),
        ("a;b\n1,234;x\n", "thousands separator", {"type": "number", "decimal": ","}, 1.234),
        ("a;b\n1.234;x\n", "thousands separator", {"type": "integer", "decimal": ","}, 1234),
        ('a,b\n"1,234",x\n', "thousands separator", {"type": "number", "decimal": ","}, 1.234),
        ("birthday,b\n45000,x\n", "may hold dates", {"type": "date", "format": "serial"}, dt.date(2023, 3, 15)),
        ("date,b\n20250102,x\n", "may hold dates", {"type": "date", "format": "%Y%m%d"}, dt.date(2025, 1, 2)),
    ],
)  # fmt: skip
def test_an_ambiguous_column_names_the_cause_and_the_setting(tmp_path, text, cause, setting, value):
    project = start(tmp_path, text, notify=(notes := Notes()))
    assert cause in notes
    assert ", ".join(f'{key} = "{item}"' for key, item in setting.items()) in notes
    declare(project, "t", next(iter(project.schema["t"])), **setting)
    assert contents(project)[1] == [(value, "x")]


def test_other_columns_settle_an_ambiguous_one(tmp_path):
    project = start(tmp_path, "a;b;c;d\n1.234;0,5;03/04/2025;31/01/2025 9:05 PM\n")
    assert contents(project)[1] == [(1234, 0.5, dt.date(2025, 4, 3), dt.datetime(2025, 1, 31, 21, 5))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["7"] * 25 + ["abc"], "integer"),
        ([*map(str, range(500)), "C1", "C2", "C3", "C4", "C5"], "integer"),
        ([*map(str, range(5000)), *(f"C{i}" for i in range(20))], "text"),
        (["1e+05", "3"], "integer"),
        (["5.0", "3.0"], "number"),
        (["0", "1"], "integer"),
        (["12345678901234567890123", "4"], "text"),
        (["+4915112345678"], "text"),
        (["yes", "no"] * 200 + ["maybe"], "boolean"),
        (["yes", "no"] * 2000 + ["maybe"] * 20, "text"),
        (["yes", "no", "unknown"], "text"),
        (["true", "NA"], "boolean"),
        (["F", "F"], "text"),
        (["N", "S", "N"], "text"),
        (["Room 1", "Room 2"], "text"),
        (["1st", "2nd"], "text"),
        (["$1", "€2", "£3"], "text"),
        (["1.2.3", "1.2.4"], "text"),
        (["2025-01-02T03:04:05Z", "2025-01-02"], "timestamp"),
    ],
)
def test_proposed_types(tmp_path, cells, kind):
    assert start(tmp_path, "\n".join(["x", *cells]), skip=0).schema == {"t": {"x": kind}}


def test_a_later_cell_that_does_not_fit_is_missing_and_counted_for_the_steward(tmp_path):
    project = start(tmp_path, "n\n" + "7777\n" * 200)
    assert "7777" not in (tmp_path / "dither.toml").read_text()
    (tmp_path / "t.csv").write_text("n\n1\n1.6\nabc\n9e99\n2.0\nNA\n1.55e+01\n")
    assert contents(project)[1] == [(1,), (None,), (None,), (None,), (2,), (None,), (None,)]
    release = project.query("SELECT SUM(n) FROM t", epsilon=1).release(notify=(notes := Notes()), yes=True)
    assert "Serious: t.csv: 4 of 6 cells" in notes
    assert "4 of 6" not in release.label.to_json()


def test_declared_marks_are_missing(tmp_path):
    project = start(tmp_path, "job,age\n?,-999\nNA,5\n\\N,-999.0\n", notify=(notes := Notes()))
    assert "missing = [" in notes
    declare(project, "t", "job", missing=["?"])
    declare(project, "t", "age", missing=[-999])
    assert contents(project, notes=(notes := Notes()))[1] == [(None, None), ("NA", 5), (None, None)]
    assert not notes


def test_a_later_file_may_reorder_and_recase_its_columns(tmp_path):
    project = start(tmp_path, "a,Größe\n1,x\n")
    (tmp_path / "t.csv").write_text(" GRÖSSE , A\ny,2\n", encoding="utf-8")
    assert contents(project) == (("a", "Größe"), [(2, "y")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,x\n2,y,z\n", "line 3 has more fields"),
        ("a,b\n1,x\n1,x\n2,y,\n", "line 4 has more fields"),
        ('a,b\n1,"x\ny"\n\n2\n', "line 5 has fewer fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 has a quote"),
        ('a,b\n0,w\n1,"x\n2,y\n3,z"\n4,v\n', "quote opened on line 3 runs over line 4"),
        ('a,b\n1,"\n2,27"\n', "runs over line 3"),
        ("a,c\n1,x\n", "line 1, has no column 'b'.*it has 'c'"),
        ("a;b\n1;x\n", "line 1, has no column 'a', 'b'.*it has 'a;b'"),
        ("a,b,c\n1,x,y\n", "line 1, has 3 columns.*'c' may be new"),
        ("a,b,A\n1,x,2\n", "has 3 columns.*'A_2' may be new"),
        ("a,b\n1,x\nTotal,1\n", "line 3 looks like a row of totals"),
        (b"a,b\n1,x\n2,Zo\xeb\n", 'line 3 is not utf-8 text. It looks like "cp1252"'),
        ("a,b\n1,x\n".encode("utf-16"), 'looks like "utf-16"'),
        ("", "no header"),
    ],
)
def test_a_malformed_later_file_is_refused_with_its_line_and_costs_nothing(tmp_path, text, message):
    project = start(tmp_path, 'a,b\n1,"two\nlines"\n')
    (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    with pytest.raises(InputError, match=message):
        project.query("SELECT COUNT(*) FROM t", epsilon=1).release()
    assert spent(project) == 0


def test_rows_and_line_numbers_carry_across_blocks(tmp_path):
    rows = [(i, "two\nlines" if i % 61 == 0 else "x" * 20) for i in range(9000)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerows([("a", "b"), *rows])
    project = start(tmp_path, text.getvalue())
    assert contents(project)[1] == rows
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode() + b"1,2,3")
    with pytest.raises(InputError, match=f"line {text.getvalue().count(chr(10)) + 1:,} has more"):
        contents(project)


@pytest.mark.slow
def test_a_damaged_parquet_page_is_found_before_the_charge(tmp_path):
    whole = pd.DataFrame({"who": range(50_000)}).to_parquet(compression="gzip")
    project = start(tmp_path, whole, "t.parquet", unit="who")
    (tmp_path / "t.parquet").write_bytes(whole[:2000] + bytes(5000) + whole[7000:])
    with pytest.raises(InputError, match="Cannot read"):
        project.query("SELECT COUNT(*) FROM t", epsilon=1).release()
    assert spent(project) == 0


def test_text_is_never_garbled(tmp_path):
    with pytest.raises(InputError, match="line 4 is not utf-8"):
        start(tmp_path, "a\nZoë\nRené\n".encode() + b"\xff\n")
    project = start(tmp_path, "a\nZoë\n".encode("cp1252"))
    (tmp_path / "t.csv").write_text("a\nZoë\n", encoding="utf-8")
    with pytest.raises(InputError, match='looks like "utf-8"'):
        contents(project)


def test_no_row_is_dropped_for_its_position(tmp_path):
    project = start(tmp_path, "a,b\n(kg),(m)\n1,2\n3,4\nTotal,6\n")
    (tmp_path / "t.csv").write_text("a,b\n(kg),(m)\n1,2\n3,4\n")
    assert contents(project)[1] == [(1, 2), (3, 4)]
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(InputError, match="line 2 holds data"):
        contents(project)


def test_total_can_be_a_value(tmp_path):
    assert len(contents(start(tmp_path, "brand,litres\nTotal,5\nEsso,6\nTotal,7\n"))[1]) == 3


def test_honest_text_over_several_lines(tmp_path):
    texts = ["Flat 1, High St\nLondon, UK", 'Hello,\n\nsee "a, b, c",\nthanks, bye\n', "one\ntwo"]
    text = io.StringIO()
    csv.writer(text).writerows([("id", "address", "age"), *((i, cell, 30) for i, cell in enumerate(texts))])
    project = start(tmp_path, text.getvalue())
    assert [row[1] for row in contents(project)[1]] == [cell.strip() for cell in texts]
    (tmp_path / "t.csv").write_text('id,address,age\n1,"x,y\n2,z,3\n",4\n')
    with pytest.raises(InputError, match="multiline = true"):
        contents(project)
    edit(project, lambda document: document["tables"]["t"]["layout"].update(multiline=True))
    assert contents(project)[1] == [(1, "x,y\n2,z,3", 4)]


def copied(text, **layout):
    source, copy = Delimited(iter(io.StringIO(text)), Layout(**layout), "t"), io.StringIO()
    source.copy_to(copy)
    return list(csv.reader(io.StringIO(copy.getvalue()), strict=True))


CELLS = st.text('ab ,"\n7', max_size=5)


@settings(max_examples=300)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4))
def test_the_quick_path_agrees_with_the_csv_module(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("id", "x", "y"), *((1, *row) for row in rows)])
    found = copied(text.getvalue(), multiline=True)
    assert [[cell.strip() for cell in row] for row in found] == [["1", x.strip(), y.strip()] for x, y in rows]


@pytest.mark.slow
@settings(max_examples=1500)
@given(CELLS, CELLS, st.lists(st.sampled_from(["a", '27"', '"a,b"', '"a\nb"', ""]), min_size=2, max_size=4))
def test_one_row_never_hides_another(first, second, others):
    """One unit's cells are written with no quoting at all, between other people's rows."""
    honest = "".join(f"{i},{cell},b\n" for i, cell in enumerate(others, 100))
    try:
        found = copied(f"id,x,y\n99,a,b\n1,{first},{second}\n{honest}")
    except InputError:
        return
    assert found[-len(others) :] == copied("id,x,y\n" + honest)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.xls", "t.xlsx", "t.jsonl", "t.csv"])
def test_a_file_that_is_not_a_table_starts_no_project(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x00\x01\xff junk")
    done = cli("init", name, "--row-unit", "--epsilon", 1, "--project", "p/q", cwd=tmp_path)
    assert (done.returncode, name in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    ("last", "encoding"), [(b"Bob", "utf-8"), ("Zoë".encode(), "utf-8"), ("Zoë".encode("cp1252"), "cp1252")]
)
@pytest.mark.parametrize("rows", [1, 500_000])
def test_the_encoding_is_found_wherever_the_first_accent_is(tmp_path, rows, last, encoding):
    (file := tmp_path / "t.csv").write_bytes(b"Ann,flu\n" * rows + last + b",flu\n")
    assert detect_encoding(file) == encoding


def test_western_text_may_gain_a_euro_sign_later(tmp_path):
    project = start(tmp_path, ("name,n\n" + "José Muñoz,1\nRenée Zoë,2\n" * 200).encode("cp1252"))
    (tmp_path / "t.csv").write_bytes("name,n\n5 €,1\n".encode("cp1252"))
    assert contents(project)[1] == [("5 €", 1)]


def test_a_nul_does_not_stop_the_search_for_the_delimiter(tmp_path):
    assert list(start(tmp_path, "name;n\n" + "a;1\n" * 50 + "b\0c;2\n").schema["t"]) == ["name", "n"]
