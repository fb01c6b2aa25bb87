"""Names and values stay text in SQL, HTML, the terminal and spreadsheets."""

import io
import json

import pandas as pd
import pytest
from reading import begin, start
from support import cli

from dither._internal.files import Table, column_of
from dither._internal.files.write import print_csv, write_table

NAMES = [
    'a"b',
    "it's",
    "select",
    "a.b",
    "Größe (m)",
    "<b>",
    "=x",
    "owner",
    "rowid",
    "f0",
    "%s {0} $1 ?",
    "\\",
    "]=#",
]
VALUES = ["=1+1", "<script>alert(1)</script>", "'); DROP TABLE t; --", "\x1b[31mred", "[bold]x[/]"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_odd_names_work_everywhere(tmp_path, suffix):
    frame = pd.DataFrame({NAMES[0]: range(400), **dict.fromkeys(NAMES[1:], "é")}).rename(columns={"=x": "-x"})
    writers = {
        "jsonl": lambda path, **_: frame.to_json(path, orient="records", lines=True),
        "xlsx": frame.to_excel,
    }
    writers.get(suffix, getattr(frame, f"to_{suffix}", None))(path := tmp_path / f"t.{suffix}", index=False)
    project, names = begin(tmp_path, path, unit='A"B'), list(frame)
    keys = ", ".join(quoted(name.upper().replace("SS", "ß")) for name in names[1:])
    (row,) = (
        project.query(f'SELECT {keys}, COUNT(*) AS "x\'""; --" FROM t GROUP BY ALL', epsilon=30)
        .release(seed=0)
        .to_dicts()
    )
    assert row == {**dict.fromkeys(names[1:], "é"), "x'\"; --": pytest.approx(400, rel=0.1)}
    if suffix == "csv":
        project.synth("t", epsilon=60).release(seed=0).write(tmp_path / "made.csv")
        assert [
            item["column"] for item in project.evaluate("t", tmp_path / "made.csv")["histograms"]
        ] == names[1:]


def test_odd_values_in_pages_and_the_terminal(tmp_path):
    text = pd.DataFrame({"<i>\x1b[2J": VALUES * 400}).to_csv(index=False)
    project = start(tmp_path, text, unit_name="<u>\x1b[2J")
    sql = 'SELECT "<i>\x1b[2J", COUNT(*) AS "<script>" FROM t WHERE "<i>\x1b[2J" <> \'<script>\' GROUP BY 1'
    assert {
        next(iter(row.values())) for row in project.query(sql, epsilon=5).release(seed=0).to_dicts()
    } == set(VALUES)
    project.write_label(tmp_path / "label.html")
    project.synth("t", epsilon=5).release(seed=0).write(tmp_path / "made.csv")
    assert (
        project.evaluate("t", tmp_path / "made.csv", output=tmp_path / "report.html")["distances"]["one_way"]
        < 0.05
    )
    for page in ("label.html", "report.html"):
        html = (tmp_path / page).read_text(encoding="utf-8")
        assert "&lt;script&gt;" in html
        assert not any(tag in html for tag in ("<script", "<i>\x1b", "<u>"))
    for command in (["label", 1], ["ledger"], ["add", "t.csv", "--name", "\x1b[2J", "--public"]):
        done = cli(*command, cwd=tmp_path)
        assert "\x1b" not in done.stdout + done.stderr and "\\x1b" in done.stdout + done.stderr


def test_text_stays_text_in_every_output(tmp_path):
    texts = ["=1+1", "@x", "-2+3", "\t+cmd", "\uff1d1", "-5", 'a,"b"\nc', "<=50K"]
    numbers = column_of([-1] * 8, "integer", [0] * 7 + [1])
    table = Table(("=k", "n"), ("text", "integer"), (column_of(texts, "text"), numbers))
    for suffix in ("csv", "json", "parquet"):
        write_table(table, tmp_path / f"out.{suffix}")
    assert list(pd.read_csv(tmp_path / "out.csv")["'=k"]) == [*("'" + text for text in texts[:5]), *texts[5:]]
    assert list(pd.read_parquet(tmp_path / "out.parquet")["=k"]) == texts
    assert json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))[-1] == {"=k": "<=50K", "n": None}
    assert len(list(tmp_path.iterdir())) == 3
    print_csv(table, printed := io.StringIO())
    assert printed.getvalue() == (tmp_path / "out.csv").read_text(encoding="utf-8")
