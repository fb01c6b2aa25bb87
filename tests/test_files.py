import datetime as dt
import gzip
import json

import pandas as pd
import pytest
from support import ExactMeter, declare, run, spent

import dither
from dither import InputError
from dither.files import Files, Table, column_of, connect, load_table, propose_schema, readable, write_table
from dither.spec import TableSpec, parse_project

CLEAN = "id,zip,amount,day,paid,name\n1,01234,1500.25,2025-03-14,true,Zoë\n2,99999,,2025-12-01,false,NA\n"
ROWS = [
    (1, "01234", 1500.25, dt.date(2025, 3, 14), True, "Zoë"),
    (2, "99999", None, dt.date(2025, 12, 1), False, "NA"),
]
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "one crlf": CLEAN.replace("Zoë\n", "Zoë\r\n").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "pipes": CLEAN.replace(",", "|").encode(),
    "german": CLEAN.replace(",", ";")
    .replace("1500.25", "1.500,25")
    .replace("2025-03-14", "14.03.2025")
    .replace("2025-12-01", "01.12.2025")
    .encode(),
    "american": CLEAN.replace("1500.25", '"1,500.25"')
    .replace("2025-03-14", "3/14/2025")
    .replace("2025-12-01", "12/1/2025")
    .encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "title": ("Orders,,,,,\n\n" + CLEAN).encode(),
    "blank rows": (CLEAN + "\n,,,,,\n  \n").encode(),
    "trailing commas": CLEAN.replace("\n", ",,\n").encode(),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,").encode(),
    "missing": CLEAN.replace(",,", ",N/A,").replace("true", "TRUE").encode(),
}


def read(path, **options):
    origin = Files(path)
    proposal = propose_schema(origin, path.parent, **options)
    spec = TableSpec(public=True, layout=proposal.layout, columns=proposal.columns)
    with connect(path.parent, readable(origin)) as connection:
        load_table(connection, origin, spec, spec.columns, [], path.parent, "t")
        return Table.from_sql(connection, "FROM t")


def start(folder, text, **options):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return dither.init(folder / "t.csv", epsilon=100, project=folder, **(options or {"row_unit": True}))


def exact(project, sql):
    plan = project.query(sql, epsilon=1)
    return run(plan, ExactMeter(plan.cost)).answers["result"].table(False).rows()


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    path = tmp_path / "a [1]'s.csv.gz"
    path.write_bytes(gzip.compress(SAVED[form]))
    table = read(path)
    assert (table.names, table.rows()) == (("id", "zip", "amount", "day", "paid", "name"), ROWS)


def test_an_ambiguous_column_names_the_setting_that_settles_it(tmp_path):
    notes = []
    project = start(tmp_path, "day\n03/04/2025\n", row_unit=True, notify=lambda note, _: notes.append(note))
    assert project.schema == {"t": {"day": "text"}}
    assert 'format = "%d/%m/%Y"' in notes[0]
    declare(project, "t", "day", type="date", format="%d/%m/%Y")
    assert exact(project, "SELECT DISTINCT day FROM t") == [(dt.date(2025, 4, 3),)]


def test_one_odd_cell_neither_changes_a_type_nor_raises(tmp_path):
    project = start(tmp_path, "n\n" + "7777\n" * 200 + "abc\n")
    assert project.schema == {"t": {"n": "integer"}}
    assert "7777" not in (tmp_path / "dither.toml").read_text()
    (tmp_path / "t.csv").write_text("n\n1\n1.6\nabc\n9e99\n2.0\n")
    assert exact(project, "SELECT COUNT(*), COUNT(n), SUM(n) FROM t") == [(5, 2, 3)]
    notes = []
    project.query("SELECT SUM(n) FROM t", epsilon=1).release(notify=lambda note, _: notes.append(note))
    assert "3 of 5 cells" in notes[0]


def test_a_stray_quote_between_tabs_is_found(tmp_path):
    project = start(tmp_path, 'id\ta\tb\n2\t27"\ty\n')
    (tmp_path / "t.csv").write_text('id\ta\tb\n1\t"\t\n2\t27"\ty\n')
    with pytest.raises(InputError, match="runs over"):
        project.query("SELECT COUNT(*) FROM t", epsilon=1).release()


def test_an_id_is_one_unit_however_it_is_written(tmp_path):
    project = start(tmp_path, "who,x\n17850,1\n17850.0,1\n +017850,1\nA7,1\n,1\nNA,1\n", unit="WHO")
    pd.DataFrame({"who": [17850.0, 3.0]}).to_parquet(tmp_path / "floats.parquet")
    pd.DataFrame({"id": [17850, 3]}).to_parquet(tmp_path / "ints.parquet")
    project.add(tmp_path / "floats.parquet")
    project.add(tmp_path / "ints.parquet", unit="id")
    assert exact(project, "SELECT COUNT(*), COUNT(DISTINCT who) FROM t") == [(4, 2)]
    assert exact(project, "SELECT COUNT(*) FROM t JOIN ints ON id = t.who JOIN floats f ON id = f.who") == [
        (3,)
    ]
    declare(project, "ints", "id", type="number")
    with pytest.raises(InputError, match="integer or text"):
        dither.open(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,x\n2,y,z\n", "line 3 has more fields"),
        ("a,b\n1,x\n2\n", "line 3 has fewer fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 has a quote"),
        ('a,b\n0,w\n1,"x\n2,y\n3,z"\n4,v\n', "quote opened on line 3"),
        ("a,c\n1,x\n", "no column 'b'"),
        ("a,b,A\n1,x,2\n", "two columns"),
        ("", "no header"),
    ],
)
def test_a_malformed_later_file_costs_nothing(tmp_path, text, message):
    project = start(tmp_path, 'a,b\n1,"two\nlines"\n')
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        project.query("SELECT COUNT(*) FROM t", epsilon=1).release()
    assert spent(project) == 0


@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.xls", "t.csv"])
def test_a_file_that_is_not_a_table_starts_no_project(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x00\x01\xff junk")
    with pytest.raises(InputError):
        dither.init(tmp_path / name, row_unit=True, epsilon=1, project=tmp_path / "p")
    assert not (tmp_path / "p").exists()


def test_odd_names_work_everywhere(tmp_path):
    rows = "".join(f"{i},1,é,2,3\n" for i in range(3000))
    project = start(tmp_path, '"a""b",owner,Größe (m.),select,rowid\n' + rows, unit='a"b')
    sql = 'SELECT "größe (M.)", SUM(owner + "select" + rowid) AS "x\'""; --" FROM t GROUP BY 1'
    assert project.query(sql, epsilon=10).release(seed=0).to_dicts() == [
        {"Größe (m.)": "é", "x'\"; --": pytest.approx(18_000, rel=0.02)}
    ]
    assert list(project.synth("t", epsilon=10).release(seed=0).to_pandas()) == list(project.schema["t"])


def test_table_names(tmp_path):
    assert Files(tmp_path / "My Orders-2025.csv.gz").table_name == "my_orders_2025"


def test_text_stays_text_in_every_output(tmp_path):
    texts = ["=1+1", "@x", "-2+3", "-5", 'a,"b"\nc', "<=50K"]
    table = Table(
        ("=k", "n"),
        ("text", "integer"),
        (column_of(texts, "text"), column_of([-1] * 6, "integer", [0, 0, 0, 0, 0, 1])),
    )
    for suffix in ("csv", "json", "parquet"):
        write_table(table, tmp_path / f"out.{suffix}")
    assert list(pd.read_csv(tmp_path / "out.csv")["'=k"]) == ["'=1+1", "'@x", "'-2+3", *texts[3:]]
    assert list(pd.read_parquet(tmp_path / "out.parquet")["=k"]) == texts
    assert json.loads((tmp_path / "out.json").read_text())[-1] == {"=k": "<=50K", "n": None}
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "Upgrade"),
        ("format = 1", "format =", "not valid TOML"),
        ('type = "integer"', 'type = "int"', "columns.a.type"),
        ('type = "integer"', 'type = "integer", bounds = [5, 1]', "low below high"),
        ('type = "integer"', 'type = "integer", bounds = [0, nan]', "does not fit"),
        ('type = "integer"', 'type = "integer", values = ["x"]', "does not fit"),
        ('type = "integer"', 'type = "integer", bound = [0, 1]', "columns.a.bound"),
        ("row_unit = true", "public = true", "needs a private table"),
    ],
)
def test_mistakes_in_the_project_file_are_named(tmp_path, old, new, message):
    start(tmp_path, "a\n1\n")
    with pytest.raises(InputError, match=message):
        parse_project((tmp_path / "dither.toml").read_text().replace(old, new))
