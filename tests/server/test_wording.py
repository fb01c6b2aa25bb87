"""Advice is for whoever reads it, and a refusal says where in the SQL it lies."""

import ast
import re
from pathlib import Path

import pytest
from support import Shop

import dither
from dither import InputError
from dither._internal.server.sql_faults import refusal_of
from dither._internal.server.wording import for_analyst

SOURCE = Path(dither.__file__).parent / "_internal"
# What planning, the ledger and a label can say to an analyst. Any other error is only told to the steward.
REACHED = [
    "core/sql/*.py",
    "kinds/query/**/*.py",
    "kinds/attribution/arguments.py",
    "kinds/attribution/*plan.py",
    "kinds/attribution/request.py",
    "kinds/synth/label_notes.py",
    "kinds/synth/database/notes.py",
    "core/gate/gate.py",
    "core/gate/periods.py",
    "core/gate/reuse.py",
    "core/ledger/balance.py",
    "core/release/label_builder.py",
    "spec/calendar.py",
    "spec/loss.py",
    "spec/weights.py",
    "project/bound_plan.py",
    "project/stored_answers.py",
    "advice/policy.py",
    "server/handlers.py",
    "server/routes.py",
]
NEVER_SENT = [
    "Nothing has been released yet.",  # an analyst always names a release
    "To weaken the promise on the record",  # the other branch is for analysts
    "Table names, column names and types",  # a fact of the label, and no advice
]
STEWARDS = re.compile(
    r"(?<![\w-])--[a-z]|`dither |dither\.toml|docs/|DITHER_|backup|unit\.population"
    r"|(?<!steward to )\b([Dd]eclare|[Mm]end|(set|correct) its type)\b"
)


def messages(path):
    """Its strings, with 7 for whatever is put in them, other than docstrings."""
    tree = ast.parse(path.read_text("utf-8"))
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped |= set(map(id, node.values))
            parts = (
                part.value
                if isinstance(part, ast.Constant)
                else "dither.toml"
                if ast.unparse(part.value) == "PROJECT_FILE"
                else "7"
                for part in node.values
            )
            yield "".join(parts)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in skipped:
            yield node.value


def test_no_message_gives_an_analyst_the_stewards_advice():
    files = [list(SOURCE.glob(pattern)) for pattern in REACHED]
    assert all(files)
    texts = [text for paths in files for path in paths for text in messages(path)]
    advice = [text for text in texts if STEWARDS.search(text) and not text.startswith(tuple(NEVER_SENT))]
    assert len(advice) > 50
    assert [text for text in map(for_analyst, advice) if STEWARDS.search(text)] == []


@pytest.mark.parametrize(
    ("stewards", "analysts"),
    [
        ("Cast it, or set its type in dither.toml", "Cast it, or ask the steward to correct its type"),
        (
            "Say which are clicks with --click, or --half-life.",
            "Say which are clicks with click, or half_life.",
        ),
        ("Pay for a new answer with --fresh.", "Pay for a fresh answer."),
        (
            "Smaller is more private; 1 is a common choice.",
            "A higher cost buys a closer answer.",
        ),
        (
            "Dither reads DuckDB's dialect, or another with --dialect postgres|spark.",
            "Dither reads DuckDB's dialect.",
        ),
        (
            "Within about ±3 times the rows one patient may add.",
            "Within about ±3 if each patient has one row, and ten times that with ten.",
        ),
        ("as in `-- priority: 3`, a--b", "as in `-- priority: 3`, a--b"),
    ],
)
def test_rewordings(stewards, analysts):
    assert for_analyst(stewards) == analysts


@pytest.fixture(scope="module")
def project(tmp_path_factory, shop_tables):
    return Shop(tmp_path_factory.mktemp("wording"), shop_tables).project


def refused(project, sql, dialect="duckdb"):
    with pytest.raises(InputError) as caught:
        project.query(sql, epsilon=1, dialect=dialect)
    return refusal_of(caught.value, sql, dialect)._failure


@pytest.mark.parametrize(
    "marked",
    [
        "SELECT COUNT(*) FROM orders WHERE amount > 1 AND «random()» < 0.5",
        "SELECT '😀' AS face,\n  SUM(«amout») FROM orders",
        "SELECT COUNT(*) FROM «order_»",
        "SELECT COUNT(*) FROM orders WHERE note = «'red GROUP BY 1»",
        "SELECT COUNT(*)\nFROM orders\nWHERE amount > 1 «2»",
        "SELECT COUNT(*) FROM orders; -- amount\nSELECT «max( amount )» FROM orders",
        "SELECT country, «string_agg(note, ',')» FROM orders GROUP BY 1",
        "SELECT COUNT(*) FROM orders WHERE «amount + 'x' > country»",
        "SELECT COUNT(*) FROM orders o «join customers c on o.id=c.age»",
        "SELECT COUNT(«x».amount) FROM orders",
    ],
)
def test_a_refusal_says_where_it_lies(project, marked):
    sql = marked.replace("«", "").replace("»", "")
    at = refused(project, sql).at
    assert f"{sql[: at.start]}«{sql[at.start : at.end]}»{sql[at.end :]}" == marked
    assert sql.splitlines()[at.line - 1][at.column - 1] == sql[at.start]


def test_a_place_is_in_the_text_as_it_was_written(project):
    sql = "SELECT   IFF(paid, 1, 0),   SUM(amout) FROM orders GROUP BY 1"
    at = refused(project, sql, "snowflake").at
    assert sql[at.start : at.end] == "amout"


def test_a_suggestion_runs_and_keeps_the_analysts_text(project):
    failure = refused(project, "SELECT MAX(amount) FROM orders WHERE note <> ' --from dither.toml'")
    assert "' --from dither.toml'" in failure.suggestion and failure.error.endswith(failure.suggestion)
    assert project.query(failure.suggestion, epsilon=1).names == ["result"]
