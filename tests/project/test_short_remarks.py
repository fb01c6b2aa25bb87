"""What is said beside a release with many tables."""

from support import cli, project_of

from dither._internal.core.release import Answer, Tables
from dither._internal.files import Table, column_of
from dither._internal.report.short_remarks import short_accuracy, short_notes

NAMES = ["a", "b", "c", "d", "e"]


def test_notes_that_differ_only_in_their_figures_stand_once():
    notes = [
        "a, b: Groups under 250 units were held back, up to 2% of all.",
        "c: Groups under 1,200 units were held back, up to 2% of all.",
        "e: Groups under 90 units were held back, up to 3% of all.",
        "a: Those have 12% to 16% of all.",
        "b: Those have 6% to 10% of all.",
        "a: By age // 5: Some are empty.",
        "b: By age // 10: Some are empty.",
        *(f"{name}: Every key appears." for name in NAMES),
        "Units under 5 are held back.",
        "Units under 7 are held back.",
    ]
    assert short_notes(notes, NAMES) == [
        "a, b and 2 other tables: Groups under 90-1,200 units were held back, up to 2-3% of all.",
        *notes[3:7],
        "Every key appears.",
        *notes[-2:],
    ]


def answer(*rows):
    columns = (
        column_of([row[i] or 0 for row in rows], "number", [row[i] is None for row in rows]) for i in range(3)
    )
    return Answer(Table(("x", "x_low", "x_high"), ("number",) * 3, tuple(columns)), ("x",))


def test_a_line_gives_the_typical_margin_and_hides_neither_the_widest_nor_an_open_end():
    answers = {
        "even": answer((50, 40, 55), (70, 65, 80)),
        "mixed": answer((5, 4, 6), (5, 4, 6), (5, 4, 3005), (5, 4, None), (None, None, None)),
        "open": answer((5, 4, None)),
        "none": answer(),
    }
    assert short_accuracy(Tables(answers))[1:] == [
        "even: x ±10",
        "mixed: x ±1 (up to 3,000, 1 open-ended)",
        "open: x is open-ended",
        "none: no group was released",
    ]


def test_the_command_says_a_line_for_each_table(tmp_path):
    project = project_of(tmp_path, {"g": ["p", "q"] * 1000, "x": range(2000)})
    sql = ";".join(f"SELECT g, COUNT(*) AS n, SUM(x) AS s FROM t WHERE x > {i} GROUP BY g" for i in range(6))
    said = cli("query", sql, "--epsilon", 50, "-o", "book.zip", cwd=tmp_path).stderr
    assert all(said.count(f"query{i}: n ±") == 1 for i in range(1, 7))
    assert said.count("were held back") < sum("were held back" in note for note in project.label().notes) == 6
