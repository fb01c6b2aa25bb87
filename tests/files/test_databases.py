import json
import sqlite3
from contextlib import closing
from datetime import date, datetime

import duckdb
import pytest
from support import cli

import dither
from dither._internal.cli.delivery import Delivery
from dither._internal.core.release import Answer, Sampled
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of, quote
from dither._internal.files.write import sqlite_file
from dither._internal.project.workspace import by_table

ENGINES = pytest.mark.parametrize("suffix", [".duckdb", ".sqlite"])


def table(**columns):
    made = (
        column_of(
            [0 if cell is None and kind == "integer" else cell for cell in cells],
            kind,
            [c is None for c in cells],
        )
        for kind, *cells in columns.values()
    )
    return Table(tuple(columns), tuple(kind for kind, *_ in columns.values()), tuple(made))


def keyed(key, *references):
    listed = [{"column": column.split(), "table": to, "key": on.split()} for column, to, on in references]
    return {"key": key.split(), "references": listed}


def sampled(tables, keys, public=None):
    answers = {name: Answer(rows, rows.names) for name, rows in tables.items()}
    return Sampled(answers, {"kind": "database", "keys": keys, "public": public or {}})


def school(copies=("",), mentors=(3, None, 2)):
    tables = {
        "students": table(
            id=("integer", 1, 2, 3),
            card=("text", "a", "=b", "c'\0"),
            mentor=("integer", *mentors),
            adult=("boolean", True, False, None),
        ),
        "results": table(
            student=("text", "1", "1", "3"),
            course=("text", "art", "law", None),
            year=("integer", 2020, 2021, 2020),
            card=("text", "a", "a", None),
            at=("timestamp", datetime(2020, 1, 2, 3, 4, 5), None, datetime(2021, 1, 1)),
            score=("number", 1.5, None, 3.0),
        ),
    }
    keys = {
        "students": keyed("id", ("mentor", "students", "id")),
        "results": keyed(
            "student year",
            ("student", "students", "id"),
            ("card", "students", "card"),
            ("year course", "courses", "year name"),
        ),
        "courses": keyed("name year"),
    }
    courses = {
        "names": ["name", "year", "start", "seats", "open", "fee", "room"],
        "types": ["text", "integer", "date", "integer", "boolean", "number", "text"],
        "columns": [
            ["art", "law"],
            [2020, 2021],
            ["2020-09-01", None],
            [9, None],
            [True, None],
            [0.5, None],
            ["x", None],
        ],
    }
    return sampled(
        {copy + name: rows for copy in copies for name, rows in tables.items()}, keys, {"courses": courses}
    )


def ask(path, sql):
    with closing(sqlite3.connect(path) if path.suffix == ".sqlite" else duckdb.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def foreign_keys(path):
    if path.suffix == ".duckdb":
        sql = "SELECT table_name, referenced_table FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'"
        return sorted(ask(path, sql))
    assert ask(path, "PRAGMA foreign_key_check") == []
    sql = "SELECT name, k.[table] FROM sqlite_master, pragma_foreign_key_list(name) k WHERE type = 'table' AND seq = 0"
    return sorted(ask(path, sql))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@ENGINES
def test_a_database_has_its_types_keys_and_public_tables(tmp_path, suffix):
    school().write(path := tmp_path / f"it's [1]?{suffix}")
    assert names_in(tmp_path) == [path.name]
    assert foreign_keys(path) == [
        ("results", "courses"),
        *[("results", "students")] * 2,
        ("students", "students"),
    ]
    at, start = datetime(2020, 1, 2, 3, 4, 5), date(2020, 9, 1)
    if suffix == ".sqlite":
        at, start = str(at), str(start)
    assert ask(path, "SELECT * FROM results")[0] == (1, "art", 2020, "a", at, 1.5)
    assert ask(path, "SELECT * FROM courses") == [
        ("art", 2020, start, 9, True, 0.5, "x"),
        ("law", 2021, *[None] * 5),
    ]
    assert ask(path, "SELECT * FROM students ORDER BY id") == school()._table("students", False).rows()
    with pytest.raises((duckdb.ConstraintException, sqlite3.IntegrityError)):
        ask(path, "INSERT INTO results (student, year) VALUES (1, 2020)")


@ENGINES
def test_circles_are_declared_where_the_engine_allows(tmp_path, suffix):
    tables = {
        "notes": table(person=("integer", 1)),
        "people": table(id=("integer", 1, 2), spouse=("integer", 2, 1), first=("integer", 7, None)),
        "orders": table(id=("integer", 7), person=("integer", 1)),
    }
    keys = {
        "notes": keyed("", ("person", "people", "id")),
        "people": keyed("id", ("spouse", "people", "id"), ("first", "orders", "id")),
        "orders": keyed("id", ("person", "people", "id")),
    }
    sampled(tables, keys).write(path := tmp_path / f"x{suffix}")
    circles = [("people", "orders"), ("people", "people")] if suffix == ".sqlite" else []
    assert foreign_keys(path) == [("notes", "people"), ("orders", "people"), *circles]
    assert ask(path, "SELECT * FROM people") == [(1, 2, 7), (2, 1, None)]


@ENGINES
def test_a_key_that_the_rows_break_loses_no_row(tmp_path, suffix):
    tables = {
        "a": table(id=("integer", 1, 1), other=("integer", 1, None)),
        "b": table(id=("integer", 1, None), x=("integer", 1, 5)),
        "empty": table(id=("integer",)),
    }
    keys = {
        "a": keyed("id"),
        "b": keyed("id", ("id", "a", "id"), ("x", "a", "other"), ("dropped", "a", "id")),
        "empty": keyed("id", ("id", "a", "other"), ("id", "empty", "id")),
    }
    sampled(tables, keys).write(path := tmp_path / f"x{suffix}")
    assert foreign_keys(path) == [("empty", "a"), ("empty", "empty")]
    assert all(ask(path, f"SELECT * FROM {name}") == rows.rows() for name, rows in tables.items())


@pytest.mark.parametrize("suffix", [".duckdb", ".sqlite", ""])
def test_awkward_names(tmp_path, suffix):
    names = ["sqlite_master", 'a"; DROP TABLE b --', "../up", "con", "draft", "order"]
    rows = table(**{'se"lect': ("integer", 1), "rowid": ("text", "x")})
    keys = {name: keyed('se"lect', ('se"lect', names[0], 'se"lect')) for name in names[1:]}
    sampled(dict.fromkeys(names, rows), keys).write(path := tmp_path / f"x{suffix}")
    assert names_in(tmp_path) == [path.name]
    if suffix:
        assert foreign_keys(path) == [(name, "_sqlite_master") for name in sorted(names[1:])]
        assert all(ask(path, f"SELECT * FROM {quote(name)}") == [(1, "x")] for name in names[1:])
    else:
        assert {"___up.csv", "con_2.csv", "order.csv"} < set(names_in(path)) and len(names_in(path)) == 6


@ENGINES
def test_only_our_own_database_is_replaced(tmp_path, suffix):
    school().write(path := tmp_path / f"x{suffix}")
    school(mentors=(None, None, None)).write(path)
    assert ask(path, "SELECT count(mentor) FROM students") == [(0,)]
    ask(path, "CREATE TABLE real_people (id INTEGER)")
    (text := tmp_path / f"text{suffix}").write_text("notes")
    for kept in (path, text):
        before = kept.read_bytes()
        with pytest.raises(InputError, match="may be real data"):
            school().write(kept)
        assert kept.read_bytes() == before
    (tmp_path / f"open{suffix}{'.wal' if suffix == '.duckdb' else '-wal'}").touch()
    with pytest.raises(InputError, match="Close that program"):
        school().write(tmp_path / f"open{suffix}")


def test_a_failed_write_leaves_the_old_database(tmp_path, monkeypatch):
    school().write(path := tmp_path / "x.sqlite")
    before = path.read_bytes()

    def full(rows):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(sqlite_file, "_records", full)
    with pytest.raises(InputError, match="disk is full"):
        school().write(path)
    assert (names_in(tmp_path), path.read_bytes()) == (["x.sqlite"], before)


def test_a_folder_has_the_private_tables_and_keeps_other_files(tmp_path):
    (folder := tmp_path / "v1.2").mkdir()
    (folder / "notes.txt").write_text("mine")
    school().write(folder)
    assert names_in(folder) == ["notes.txt", "results.csv", "students.csv"]
    assert "2,'=b,,false" in (folder / "students.csv").read_text()
    (tmp_path / "file").touch()
    for path, problem in (("file", "not a folder"), ("no/such", "does not exist"), ("x.db", r"or \.sqlite")):
        with pytest.raises(InputError, match=problem):
            school().write(tmp_path / path)


@pytest.mark.parametrize(
    ("output", "second"),
    [("copy", "copy_2/results.csv"), ("copy.duckdb", "copy_2.duckdb"), ("copy.csv", "copy_2_results.csv")],
)
def test_copies_are_numbered(tmp_path, capsys, output, second):
    drawn = school(["1/", "2/"])
    Delivery(by_table(tmp_path / output, drawn.names), as_json=True).deliver(drawn)
    assert json.loads(capsys.readouterr().out)["files"]["2/results"] == str(tmp_path / second)
    assert (tmp_path / second).is_file() and not (tmp_path / output).exists()
    if output == "copy.duckdb":
        assert len(foreign_keys(tmp_path / second)) == 4


def test_a_projects_tables_are_never_replaced(tmp_path):
    (data := tmp_path / "data").mkdir()
    (real := data / "students.csv").write_text(
        text := "id,age\n" + "".join(f"{i},{i % 7}\n" for i in range(99))
    )
    dither.init(real, unit="id", epsilon=1, project=tmp_path, yes=True)
    with pytest.raises(InputError, match="own files"):
        school().write(data)
    assert (real.read_text(), names_in(data)) == (text, ["students.csv"])


@pytest.mark.slow
def test_the_commands_write_folders_and_databases_and_refuse_before_the_charge(tmp_path):
    (tmp_path / "t.csv").write_text("kind\n" + "a\nb\n" * 200)
    project = dither.init(tmp_path / "t.csv", row_unit=True, epsilon=9, project=tmp_path, yes=True)
    ask(tmp_path / "real.sqlite", "CREATE TABLE t (kind TEXT)")
    synth = ["synth", "t", "--epsilon", "3", "--rows", "5", "-o"]
    for output in (".", ".dither/copy", "real.sqlite", "dither.toml", "no/such/"):
        assert cli(*synth, output, cwd=tmp_path).returncode == 2
    with pytest.raises(InputError):
        project.recall()
    done = cli(*synth, "copy/", "--save-model", "copy/model.json", cwd=tmp_path)
    assert "Wrote t (5 rows) to copy." in done.stderr
    assert names_in(tmp_path / "copy") == ["model.json", "t.csv"]
    assert cli("export", "-o", "copy.duckdb", cwd=tmp_path).returncode == 0
    assert ask(tmp_path / "copy.duckdb", "SELECT count(*) FROM t") == [(5,)]
    assert cli("sample", "copy/model.json", "--rows", "7", "-o", "more.sqlite", cwd=tmp_path).returncode == 0
    assert ask(tmp_path / "more.sqlite", "SELECT count(*) FROM rows") == [(7,)]
