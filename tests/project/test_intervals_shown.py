"""Intervals and notes go wherever the figures do."""

import html
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, project_of

from dither import Release
from dither._internal.core.release import Answer
from dither._internal.files import Table
from dither._internal.pages.estimates import answer_text, shown_columns
from dither._internal.remote.messages import Released

QUERY = "SELECT g, day, COUNT(*) AS n FROM t GROUP BY ALL"
NOTE = "<b>Mind</b> the \x1b[2J gap."


def answer_of(rows, kind="number", names=("n",)):
    table = Table.single("g", [f"g{i}" for i in range(len(rows))], "text")
    for name in names:
        for end, cells in zip(
            ("", "_low", "_high"), zip(*rows, strict=True) if rows else [()] * 3, strict=True
        ):
            missing = np.array([cell is None for cell in cells], bool)
            table = table.beside(Table.single(name + end, [cell or 0 for cell in cells], kind, missing))
    return Answer(table, ("g", *names))


def written(rows, kind="number"):
    _, column = shown_columns(answer_of(rows, kind))
    return [
        f"{value} {interval}".strip() for value, interval in zip(column.cells, column.intervals, strict=True)
    ]


@pytest.fixture
def project(tmp_path):
    rows = {"g": ["a", "b"] * 500, "day": pd.Timestamp("2026-03-01").date()}
    return project_of(tmp_path, rows)


@pytest.fixture
def release(project):
    return project.query(QUERY, epsilon=1).release()


@pytest.mark.parametrize(
    ("row", "kind", "text"),
    [
        ((1898.37, 1520.9, 2609.2), "number", "1,898 (1,520 to 2,610)"),
        ((8_301_234, 7_912_345, 8_712_345), "integer", "8,301,000 (7,912,000 to 8,713,000)"),
        ((0.123456, 0.11112, 0.13581), "number", "0.123 (0.111 to 0.136)"),
        ((-0.0001, -1.23, 1.23), "number", "0 (-1.3 to 1.3)"),
        ((12, 9, 15), "integer", "12 (9 to 15)"),
        ((8101.7, 3904.2, None), "number", "8,100 (at least 3,900)"),
        ((-51.23, None, -40.01), "number", "-51 (at most -40)"),
        ((123456.789, None, None), "number", "123,500 (could be anything)"),
        ((0, None, None), "number", "0 (could be anything)"),
        ((2**60 + 1,) * 3, "integer", "{0:,} ({0:,} to {0:,})".format(2**60 + 1)),
        ((3e30, 1e30, 5e30), "number", "3.00e+30 (1.00e+30 to 5.00e+30)"),
        ((None, None, None), "number", ""),
    ],
)
def test_an_estimate_has_the_digits_that_its_noise_supports(row, kind, text):
    assert written([row], kind) == [text]


def test_like_rows_get_like_digits_and_others_their_own():
    rows = [(5.123, 4.073, 6.173), (5.123, 4.173, 6.073), (5.123, 4.073, 6.173), (91234.5, 90000.1, 92500.1)]
    assert [text.split()[0] for text in written(rows)] == ["5.1", "5.1", "5.1", "91,230"]


@given(
    st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3), max_size=4)
)
def test_rounding_never_narrows_an_interval(rows):
    rows = [(middle, low, high) for low, middle, high in map(sorted, rows)]
    for text, (_, low, high) in zip(written(rows), rows, strict=True):
        value, first, _, last = text.translate(str.maketrans("", "", "(),")).split()
        assert float(first) <= min(low, float(value)) and max(high, float(value)) <= float(last)


def test_estimates_that_do_not_fit_go_on_below_with_their_keys(monkeypatch):
    answer = answer_of([(18980, 15200, 26100)], names=("first", "second", "third"))
    monkeypatch.setenv("COLUMNS", "80")
    assert [block.split()[:2] for block in answer_text(answer).split("\n\n")] == [
        ["g", "first"],
        ["g", "third"],
    ]
    assert max(map(len, answer_text(answer).splitlines())) <= 80
    monkeypatch.setenv("COLUMNS", "120")
    assert "\n\n" not in answer_text(answer)


def test_a_prompt_a_notebook_and_a_client_show_open_ends_and_notes(release):
    answer, label = answer_of([(8101.7, 3904.2, None)]), release.label.model_copy(update={"notes": [NOTE]})
    sent = Released.of(Release({"result": answer}, label, False)).to_json()
    for each in (Release({"result": answer}, label, False), Released.model_validate_json(sent).to_release()):
        for shown in (str(each), html.unescape(each._repr_html_())):
            assert "(at least 3,900)" in shown and "<b>Mind</b>" in shown
            assert f"n: {label.accuracy[0].description}" in " ".join(shown.split())
        assert "\x1b" not in str(each) and "<b>" not in each._repr_html_()
        assert each.to_pandas().attrs["intervals"]["n_high"] == (None,)


@pytest.mark.slow
def test_a_synthetic_table_shows_its_notes_and_no_line_for_each_column(project):
    copy = project.synth("t", epsilon=5).release(seed=0)
    assert "made up" in str(copy) and "Accuracy" not in str(copy) + copy._repr_html_()
    assert copy.to_pandas().attrs == {
        "release": 1,
        "private": False,
        "accuracy": [],
        "notes": copy.label.notes,
    }


def test_a_frame_keeps_its_columns_and_carries_the_rest(release, tmp_path):
    frame = release.to_pandas()
    assert list(frame) == list(release.to_dicts()[0]) == ["g", "day", "n"]
    assert frame.attrs["notes"] == release.label.notes != [] and frame.attrs["accuracy"][0].startswith("n: ")
    frame.to_parquet(tmp_path / "out.parquet")
    pickled = pickle.dumps(frame)
    assert b"dither" not in pickled
    expected = [row | {"day": "2026-03-01"} for row in release.to_dicts(intervals=True)]
    for kept in (
        frame.sort_values("g", ascending=False, ignore_index=True),
        pd.concat([frame, release.to_pandas()]),
        pickle.loads(pickled),
        pd.read_parquet(tmp_path / "out.parquet"),
    ):
        assert pd.DataFrame(kept.attrs["intervals"]).to_dict("records") == expected
    other = Release({"result": answer_of([(1, 0, None)])}, release.label, True).to_pandas()
    assert len(pd.concat([frame, other])) == 3 and len(frame.merge(other, "outer", "g")) == 3
    assert frame.copy().attrs["intervals"]["n"] is frame.attrs["intervals"]["n"]


def test_a_very_large_frame_says_where_its_intervals_are(release):
    attrs = Release({"result": answer_of([(1, 0, 2)] * 70_000)}, release.label, True).to_pandas().attrs
    assert "intervals" not in attrs and "intervals=True" in attrs["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("command", [("query", QUERY, "--epsilon", 1), ("export",)], ids=["query", "export"])
def test_csv_keeps_its_columns_and_the_summary_says_how_to_get_more(project, release, command):
    def run(*more):
        done = cli(*command, *more, cwd=project.folder)
        said = " ".join(done.stderr.split())
        assert all(note in said for note in release.label.notes) and "Accuracy n: " in said
        return done.stdout, "`dither export 1 --intervals`" in said

    output, hinted = run()
    assert output.startswith("g,day,n\n") and hinted
    assert run("-o", "out.csv") == ("", True)
    output, hinted = run("--intervals")
    assert output.startswith("g,day,n,n_low,n_high\n") and not hinted
    output, hinted = run("--json")
    facts = json.loads(output)
    assert "n_high" in facts["tables"][0]["rows"][0] and facts["label"]["notes"] and not hinted


@pytest.mark.slow
def test_a_terminal_gets_the_intervals_unasked(project, release):
    screen, device = pytest.importorskip("pty", exc_type=ImportError).openpty()
    command = [sys.executable, "-m", "dither", "export"]
    done = subprocess.run(command, cwd=project.folder, stdout=device, stderr=subprocess.PIPE, text=True)
    shown = os.read(screen, 4096).decode()
    os.close(device)
    os.close(screen)
    assert "{n}  ({n_low} to {n_high})".format(**release.to_dicts(intervals=True)[0]) in shown
    assert "Notes" in done.stderr and "--intervals" not in done.stderr
