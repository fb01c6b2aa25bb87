"""A release as one workbook or data package."""

import getpass
import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import cli, edit, project_of, spent

import dither
from dither._internal.cli.delivery import Delivery
from dither._internal.core.release import Answer
from dither._internal.files import Table, column_of
from dither._internal.files.write import sheet_limits
from dither._internal.remote.messages import Released
from dither._internal.report.exports.codebook import Codebook
from dither._internal.report.exports.meanings import meanings
from dither._internal.spec import weight_note

BOOK = """
-- name: by_sex
-- priority: 3
-- title: People by sex
SELECT sex AS gender, COUNT(*) AS n FROM t GROUP BY 1;
-- name: income
SELECT sex, region, AVG(income) AS mean FROM t WHERE income IS NOT NULL GROUP BY 1, 2;
SELECT COUNT(*) AS n, 1 AS n_flag FROM t;
"""
NAMES = ["by_sex", "income", "query3"]


def survey(folder):
    rng = np.random.default_rng(0)
    rows = {
        "sex": rng.choice(["F", "M"], 2000),
        "region": rng.choice(["=north", "007"], 2000),
        "income": rng.uniform(0, 100, 2000),
    }
    declared = {"sex": {"values": ["F", "M", "X"]}, "income": {"bounds": [0, 100]}}
    return project_of(folder, rows, declared)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return survey(tmp_path_factory.mktemp("survey")).query(BOOK, epsilon=5).release(seed=0)


def text_of(sheet):
    return " ".join(str(cell) for row in sheet.values for cell in row if cell is not None)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_a_workbook_has_contents_every_table_and_the_label(release, tmp_path):
    release.write(path := tmp_path / "book.xlsx")
    book = openpyxl.load_workbook(path)
    assert book.sheetnames == ["Contents", *NAMES, "Label"]
    contents = text_of(book["Contents"])
    assert (
        "People by sex" in contents
        and "Mean of income, by sex and region, where income IS NOT NULL" in contents
    )
    assert "over a third of the figure" in contents and "no upper end" in contents
    assert release.label.risk.sentence in text_of(book["Label"])
    assert all("NOT PRIVATE" in text_of(book[name]) for name in ("Contents", "Label"))
    assert book["by_sex"].freeze_panes == "B2" and book["by_sex"].print_title_rows == "$1:$1"
    for name in NAMES:
        expected = release.to_pandas(name, intervals=True)
        found = pd.read_excel(path, sheet_name=name, engine="openpyxl", dtype={"region": str})
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)
    by_sex = pd.read_excel(path, sheet_name="by_sex", engine="openpyxl")
    assert list(by_sex.columns) == ["gender", "n", "n_margin", "n_low", "n_high", "n_flag"]
    assert list(by_sex["n_flag"].fillna("")) == ["", "", "unreliable"]  # nobody is X
    assert next(book["query3"].values)[-2:] == ("n_flag_", "n_flag")


def test_one_table_comes_first_and_keeps_its_own_accuracy(release, tmp_path):
    release.write(tmp_path / "one.xlsx", "income")
    assert openpyxl.load_workbook(tmp_path / "one.xlsx").sheetnames == ["income", "Contents", "Label"]
    (described,) = Codebook.of(release, ["income"], False).tables
    (stated,) = (entry.description for entry in release.label.accuracy if entry.column == "income.mean")
    assert described.fields[2].accuracy == stated
    with pytest.raises(dither.InputError, match="Did you mean 'income'"):
        release.write(tmp_path / "one.xlsx", "incom")
    with pytest.raises(dither.InputError, match=r"write them all as \.xlsx or \.zip"):
        release.write(tmp_path / "all.csv")
    with pytest.raises(dither.InputError, match=r"\.json or \.xlsx or \.zip"):
        release.write(tmp_path / "all.xls")


def test_a_package_has_every_table_described(release, tmp_path):
    release.write(tmp_path / "book.zip")
    files = members(tmp_path / "book.zip")
    tables = [f"{name}.csv" for name in NAMES]
    assert list(files) == ["datapackage.json", "codebook.html", "label.html", "label.json", *tables]
    assert dither.Label.model_validate_json(files["label.json"]) == release.label
    resources = json.loads(files["datapackage.json"])["resources"]
    for resource in resources:
        frame, fields = pd.read_csv(io.StringIO(files[resource["path"]])), resource["schema"]["fields"]
        assert list(frame.columns) == [field["name"] for field in fields]
        assert len(frame) == len(release.to_dicts(resource["name"]))
        assert all(field["description"] for field in fields)
    assert resources[0]["schema"]["fields"][0]["declaredValues"] == ["F", "M", "X"]
    assert "declaredValues" not in resources[1]["schema"]["fields"][1]  # the regions were found in the data
    assert (
        "Declared values: F, M, X" in files["codebook.html"] and "Key to the flags" in files["codebook.html"]
    )


@pytest.mark.parametrize("suffix", [".xlsx", ".zip"])
def test_the_file_is_the_same_from_the_service_and_names_no_user_or_folder(release, tmp_path, suffix):
    served = Released.model_validate_json(Released.of(release).to_json()).to_release()
    release.write(tmp_path / f"local{suffix}")
    served.write(tmp_path / f"served{suffix}")
    files = members(tmp_path / f"local{suffix}")
    assert files == members(tmp_path / f"served{suffix}")
    assert not any(
        str(tmp_path.parent) in text or f">{getpass.getuser()}<" in text for text in files.values()
    )


def flagged(release, kind, name, rows):
    columns = (
        column_of([v or 0 for v in c], "number", [v is None for v in c]) for c in zip(*rows, strict=True)
    )
    table = Table((name, f"{name}_low", f"{name}_high"), ("number",) * 3, tuple(columns))
    made = replace(
        release, _answers={"t": Answer(table, (name,))}, label=release.label.model_copy(update={"kind": kind})
    )
    return Codebook.of(made, ["t"], False).tables[0].table.select([f"{name}_margin", f"{name}_flag"]).rows()


def test_margins_reach_the_farther_end_and_decide_the_flags(release):
    cases = {
        (90, 60, 100): (30, None),
        (90, 80, 121): (31, "caution"),
        (-90, -150, -80): (60, "caution"),
        (90, 29, 100): (61, "unreliable"),
        (0, 0, 5): (5, "unreliable"),
        (0, 0, 0): (0, None),
        (90, 89, None): (None, "open above"),
        (90, 89, np.inf): (None, "open above"),
        (90, None, 91): (None, "open below"),
        (90, None, None): (None, "open"),
        (None, None, None): (None, "no figure"),
    }
    assert flagged(release, "query", "x", cases) == list(cases.values())
    effects = {(1, 0.1, 2): (1, None), (0.5, -1, 2): (1.5, "spans zero"), (None, None, None): (None, None)}
    assert flagged(release, "compare", "difference", effects) == list(effects.values())


@pytest.mark.parametrize(
    ("sql", "names", "title", "declared"),
    [
        ("SELECT a.sex, COUNT(DISTINCT region) AS k FROM t a GROUP BY 1", "sex k", "Number of different values of region, by sex", ["sex"]),
        ("SELECT sex, COUNT(*) FILTER (income > 1) / COUNT(*) AS k FROM t GROUP BY 1", "period sex k", "Number of rows where income > 1, divided by number of rows, by period and sex", ["sex"]),
        ("SELECT sex, COUNT(*) AS k FROM (SELECT region AS sex FROM t) GROUP BY 1", "sex k", "Number of rows, by sex", []),
        ("SELECT * FROM (SELECT sex, COUNT(*) AS k FROM t GROUP BY 1)", "sex k", "k, by sex", []),
        ("SELECT 1 + COUNT(*) AS k FROM t UNION ALL SELECT 2", "k", "k", []),
        ("PIVOT t ON region USING COUNT(*) GROUP BY sex", "sex k", "k, by sex", []),
        ("not SQL at all (", "k", "Not SQL at all (", []),
    ],
)  # fmt: skip
def test_a_table_is_described_from_its_sql(release, sql, names, title, declared):
    asked = tuple(names.split())
    table = Table(
        (*asked, "k_low", "k_high"),
        ("integer",) * (len(asked) + 2),
        (column_of([], "integer"),) * (len(asked) + 2),
    )
    label = release.label.model_copy(update={"request": sql})
    meaning = meanings({"result": Answer(table, asked)}, label, sql)["result"]
    assert (meaning.title, list(meaning.declared)) == (title, declared)


def test_weighted_figures_are_called_so(release):
    label = release.label.model_copy(update={"notes": [weight_note("w, 2025")]})
    found = meanings(release._answers, label, label.request)
    assert found["query3"].title == "Number of rows, weighted by w, 2025"
    assert found["by_sex"].columns["n"] == "Number of rows, weighted by w, 2025"
    assert found["by_sex"].columns["gender"] == "The value of sex"


def test_an_empty_key_is_explained(tmp_path):
    totals = (
        survey(tmp_path).query("SELECT sex, COUNT(*) AS n FROM t GROUP BY ROLLUP (sex)", epsilon=1).release()
    )
    (described,) = Codebook.of(totals, totals.names, False).tables
    assert described.notes[-1].startswith("An empty sex stands for the total over that column")


@pytest.mark.slow
def test_the_commands_write_one_file_and_a_new_title_is_free(tmp_path):
    project = survey(tmp_path)
    (tmp_path / "book.sql").write_text(BOOK)
    first = cli("query", "-f", "book.sql", "--epsilon", 1, "-o", "book.xlsx", cwd=tmp_path)
    assert "Wrote 3 tables to book.xlsx." in first.stderr and "--intervals" not in first.stderr
    assert [path.name for path in tmp_path.glob("book*.xlsx")] == ["book.xlsx"]
    edit(project, lambda document: document.update(sharing={"recipients": "The public"}))
    assert cli("export", 1, "-o", "book.zip", cwd=tmp_path).returncode == 0
    assert "The public" in members(tmp_path / "book.zip")["label.html"]
    project.query(BOOK.replace("People", "Residents"), epsilon=1).release().write(tmp_path / "book.zip")
    assert "Residents by sex" in members(tmp_path / "book.zip")["codebook.html"] and spent(project) == 1


@pytest.mark.slow
def test_too_many_rows_cost_nothing_if_known_and_are_kept_if_not(tmp_path, monkeypatch):
    project = survey(tmp_path)
    refused = cli("synth", "t", "--epsilon", 1, "--rows", 2**20, "-o", "s.xlsx", cwd=tmp_path)
    assert refused.returncode == 2 and "a sheet holds 1,048,575" in refused.stderr and not spent(project)

    copy = project.synth("t", epsilon=1, method="mst").release()
    with monkeypatch.context() as smaller:
        smaller.setattr(sheet_limits, "MAX_ROWS", 100)
        with pytest.raises(dither.InputError, match="`dither export 1` writes it again for free"):
            Delivery({"t": tmp_path / "s.xlsx"}).deliver(copy)
    assert not (tmp_path / "s.xlsx").exists()
    for name in ("s.xlsx", "s.csv"):
        project.recall(1).write(tmp_path / name)
    from_sheet, from_text = (project.evaluate("t", tmp_path / name) for name in ("s.xlsx", "s.csv"))
    assert from_sheet == from_text
