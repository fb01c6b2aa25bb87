"""The installed command, as a steward uses it."""

import csv
import json
import math
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from support import cli, project_of, spent

from dither._internal.files import Table, column_of
from dither._internal.pages.text import table_text

QUERY = "SELECT g, COUNT(*) AS n, AVG(x) AS mean FROM t GROUP BY g"


@pytest.fixture
def folder(tmp_path):
    rows = "".join(f"{i // 2},{'ab'[i % 2]},{i % 10}\n" for i in range(8000))
    (tmp_path / "t.csv").write_text(f"who,g,x\n{rows},a,1\n")
    assert (
        cli("init", "t.csv", "--unit", "who", "--epsilon", 3, "--delta", "1e-7", cwd=tmp_path).returncode == 0
    )
    return tmp_path


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("cli"), {"g": ["a"], "x": [1]})


@pytest.mark.slow
def test_the_main_job(folder):
    first = cli("query", QUERY, "--epsilon", 1, cwd=folder)
    assert [row["g"] for row in csv.DictReader(first.stdout.splitlines())] == ["a", "b"]
    assert first.stdout.startswith("g,n,mean\n")
    assert "1 of 8,001 rows have no who" in first.stderr

    again = cli("query", QUERY, "--epsilon", 1, "--intervals", "-o", "a.json", cwd=folder)
    assert (again.stdout, "stored answer" in again.stderr) == ("", True)
    assert list(json.loads((folder / "a.json").read_text())[0]) == [
        "g",
        "n",
        "n_low",
        "n_high",
        "mean",
        "mean_low",
        "mean_high",
    ]

    assert cli("synth", "t", "--epsilon", 1.5, "--rows", 50, "-o", "s.csv", cwd=folder).returncode == 0
    assert len((folder / "s.csv").read_text().splitlines()) == 51
    refused = cli("query", QUERY, "--epsilon", 1, "--fresh", "-o", "b.csv", cwd=folder)
    assert (refused.returncode, "--epsilon 0.5" in refused.stderr) == (3, True)
    assert not (folder / "b.csv").exists()
    assert cli("export", 1, cwd=folder).stdout == first.stdout

    ledger = json.loads(cli("ledger", "--json", "--project", folder, cwd=folder.parent).stdout)
    assert (ledger["spent"]["epsilon"], ledger["left"]["epsilon"], len(ledger["releases"])) == (2.5, 0.5, 2)
    label = json.loads(cli("label", 1, "--json", cwd=folder).stdout)
    assert (label["guarantee"]["epsilon"], label["total"]["epsilon"], label["unit"]["name"]) == (
        1,
        2.5,
        "who",
    )
    assert label["risk"]["best_guess"] == pytest.approx(1 / (1 + math.exp(-2.5)))
    assert "92.5%" in cli("label", cwd=folder).stdout

    assert cli("budget", "--epsilon", 4, "--reason", "Board decision", cwd=folder).returncode == 0
    assert "Board decision" in cli("ledger", cwd=folder).stdout


@pytest.mark.slow
def test_a_file_of_queries_previews_and_margins(folder):
    (folder / "report.sql").write_text(
        f"-- name: groups\n{QUERY};\nSELECT COUNT(DISTINCT who) AS people FROM t;\n", encoding="utf-8-sig"
    )
    preview = cli("query", "-f", "report.sql", "--epsilon", 1, "--dry-run", "-o", "r.csv", cwd=folder)
    assert "groups.mean" in preview.stdout
    margin = cli("query", "SELECT COUNT(DISTINCT who) FROM t", "--margin", 10, cwd=folder)
    assert margin.stdout.endswith("--epsilon 0.285\n")
    pure = cli("query", "SELECT COUNT(DISTINCT who) FROM t", "--margin", 10, "--delta", 0, cwd=folder)
    assert pure.stdout.endswith(" --delta 0\n")
    assert "No releases yet" in cli("ledger", cwd=folder).stdout
    assert cli("query", "-f", "report.sql", "--epsilon", 1, "-o", "r.csv", cwd=folder).returncode == 0
    assert sorted(path.name for path in folder.glob("r_*")) == ["r_groups.csv", "r_query2.csv"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["query", QUERY, "--epsilon", "0"],
        ["query", QUERY, "--epsilon", "-1"],
        ["query", QUERY, "--epsilon", "nan"],
        ["query", QUERY],
        ["approve", "daily", "--revoke", "--dry-run"],
        ["query", QUERY, "--epsilon", "1", "--delta", "0"],
        ["query", QUERY, "--epsilon", "1", "-o", "nowhere/a.csv"],
        ["query", QUERY, "--epsilon", "1", "-o", "a.xls"],
        ["query", QUERY, "--epsilon", "1", "-o", "t.parquet"],
        ["query", "SELECT SUM(nope) FROM t", "--epsilon", "1", "-o", "a.csv"],
        ["query", "SELECT * FROM t", "--epsilon", "1"],
        ["query", "-f", "nope.sql", "--epsilon", "1"],
        ["query", QUERY, "--epsilon", "1", "--project", "nowhere"],
        ["synth", "t", "--epsilon", "1"],
        ["label"],
        ["add", "t.parquet", "--name", "again"],
        ["init", "t.parquet", "--row-unit", "--epsilon", "1"],
        ["init", "t.parquet", "--epsilon", "1", "--project", "new"],
        ["init", "t.parquet", "--unit", "nope", "--epsilon", "1", "--project", "new"],
        ["init", "nope.csv", "--row-unit", "--epsilon", "1", "--project", "new"],
    ],
    ids=lambda arguments: " ".join(arguments).replace(QUERY, "SQL"),
)
def test_bad_input_gets_one_message_and_leaves_nothing(project, arguments):
    result = cli(*arguments, cwd=project.folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"Error: [^\n]+\n(With .*, it runs:\n.*\n)?", result.stderr)
    assert {path.name for path in project.folder.iterdir()} <= {
        "t.parquet",
        "dither.toml",
        "dither.ledger",
        ".dither",
        ".gitignore",
    }
    assert spent(project) == 0


def test_the_html_label_is_self_contained_and_keeps_text_as_text(tmp_path):
    project = project_of(tmp_path, {"g": ["a"] * 99}, unit_name="<b>pupil")
    project.query("""SELECT COUNT(*) AS "<img src=x>" FROM t WHERE g <> '<script>'""", epsilon=1).release(
        seed=1
    )
    project.write_label(tmp_path / "label.html")
    tags, texts = set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data)

    Reader().feed((tmp_path / "label.html").read_text(encoding="utf-8"))
    assert not tags & {"script", "img", "b", "link", "src", "href"}
    for words in ("'<script>'", "<b>pupil", "NOT PRIVATE", "discrete Laplace", "Within ±3"):
        assert words in "".join(texts)


def test_exporting_a_seeded_release_says_that_it_is_not_private(tmp_path):
    plan = project_of(tmp_path, {"x": range(50)}).query("SELECT COUNT(*) FROM t", epsilon=1)
    plan.release(seed=1), plan.release()
    assert "NOT PRIVATE" in cli("export", 1, "-o", "seeded.csv", cwd=tmp_path).stderr
    assert "NOT PRIVATE" not in cli("export", 2, cwd=tmp_path).stderr


def test_control_characters_are_shown_and_not_obeyed():
    assert table_text(Table(("k",), ("text",), (column_of(["\x1b[2J"], "text"),))).endswith("\\x1b[2J")


@pytest.mark.slow
def test_demo(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "dither", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "Refused" in result.stdout
    assert "Islands" in result.stdout
    assert {"synthetic.csv", "label.html"} <= {path.name for path in (tmp_path / "dither-demo").iterdir()}


def test_importing_is_lazy():
    script = (
        "import sys, dither, dither._internal.cli; print({'numpy', 'duckdb', 'sqlglot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
