"""What the analyst's page and client rest on: agreed costs, days, notes, downloads, books, forecasts and trials."""

import csv
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from serving import Service, eventually
from support import declare, edit, spent

import dither
from dither import BudgetError, InputError

pytestmark = [pytest.mark.xdist_group("workbench"), pytest.mark.slow]
COUNT = "SELECT COUNT(*) AS n FROM visits"
BY_WARD = "SELECT ward, COUNT(*) AS n FROM visits GROUP BY ward"
PATIENTS = 3000


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    patient = np.repeat(np.arange(PATIENTS), rng.integers(1, 6, PATIENTS))
    visits = {
        "patient": patient,
        "ward": rng.choice(["north", "south", "east", "west"], PATIENTS, p=[0.6, 0.25, 0.1, 0.05])[patient],
        "kind": rng.choice(["day", "night", "other"], patient.size),
        "cost": rng.gamma(4, 25, patient.size).round(),
        "day": (np.datetime64("2025-03-01") + rng.integers(0, 61, patient.size)).astype(object),
    }
    pd.DataFrame(visits).to_parquet(folder / "visits.parquet")
    pd.DataFrame({"kind": ["day", "night"], "rate": [1, 2]}).to_parquet(folder / "rates.parquet")
    project = dither.init(
        folder / "visits.parquet",
        unit="patient",
        time="day",
        public=folder / "rates.parquet",
        epsilon=1000,
        delta="1e-4",
        project=folder,
    )
    declare(project, "visits", "kind", values=["day", "night"])
    with Service(folder, "--workers", 1, "--pace", 0, "--min-cost", "0.01") as service:
        service.project = project
        yield service


def new_token(served, **terms):
    return served.project.add_token(f"analyst {len(served.project.ledger()['analysts'])}", **terms)


@pytest.fixture
def token(served):
    return new_token(served, epsilon=20)


def test_a_request_is_never_charged_more_than_it_agreed_to(served, token):
    asked, before = {"sql": BY_WARD, "epsilon": 0.31}, spent(served.project)
    shown = served.call(token, "/v1/plans", asked).json()["max_cost"]
    for most in (0, 0.3, "0.309", [shown[0], "0"]):
        response = served.call(token, "/v1/releases", asked | {"max_cost": most})
        assert (response.status_code, response.json()["kind"]) == (409, "cost")
    for wrong in (-1, "nan", "1/0", "1e99999", ["1"], True):
        assert served.call(token, "/v1/releases", asked | {"max_cost": wrong}).status_code == 400
    assert spent(served.project) == before
    assert not served.call(token, "/v1/releases", asked | {"max_cost": shown}).json()["reused"]
    assert served.call(token, "/v1/plans", asked).json()["max_cost"] == ["0", "0"]
    assert served.call(token, "/v1/releases", asked | {"max_cost": 0}).json()["reused"]
    assert served.call(token, "/v1/releases", asked | {"max_cost": 0, "fresh": True}).status_code == 409
    # Or a ceiling of 0 would try guesses at what others have asked, and leave no trace.
    assert (
        served.call(new_token(served, epsilon=1), "/v1/releases", asked | {"max_cost": 0}).status_code == 409
    )


def test_a_stored_answer_is_not_charged_for_once_the_table_has_a_new_version(served, token):
    plan = dither.connect(served.url, token).query(COUNT, epsilon=0.32)
    plan.release()
    assert "would cost nothing" in plan.describe()
    loads, before = served.log.count("Loaded"), spent(served.project)
    edit(served.project, lambda document: document["tables"]["visits"].update(version=2))
    eventually(lambda: served.log.count("Loaded") > loads)
    with pytest.raises(BudgetError, match="more than you agreed to"):
        plan.release()
    assert spent(served.project) == before
    assert "It would cost epsilon 0.32" in plan.describe() and not plan.release().reused


def test_answers_and_their_files_say_which_days_they_are_for(served, token):
    asked = {"sql": BY_WARD, "epsilon": 2, "during": "2025-03..2025-04"}
    assert served.call(token, "/v1/plans", asked).json()["covers"] == "2025-03..2025-04"
    answer = served.call(token, "/v1/releases", asked).json()
    (past,) = served.call(token, "/v1/releases").json()["releases"]
    assert answer["covers"] == past["covers"] == "2025-03..2025-04"
    files = {
        end: served.call(token, f"/v1/releases/{past['release']}/rows.{end}")
        for end in ("csv", "xlsx", "zip")
    }
    for end, response in files.items():
        assert response.headers["Content-Disposition"].endswith(f'-2025-03-to-2025-04.{end}"')
    rows = list(csv.DictReader(io.StringIO(files["csv"].text)))
    assert list(rows[0]) == ["ward", "n", "n_low", "n_high", "days_covered"]
    assert {row["days_covered"] for row in rows} == {"2025-03..2025-04"}
    book = openpyxl.load_workbook(io.BytesIO(files["xlsx"].content))
    assert "2025-03..2025-04" in str(list(book["Label"].values))
    with zipfile.ZipFile(io.BytesIO(files["zip"].content)) as package:
        assert json.loads(package.read("label.json"))["covers"] == "2025-03..2025-04"
        texts = [package.read(name).decode() for name in package.namelist() if name.endswith(".html")]
    for text in (*texts, str([list(sheet.values) for sheet in book])):
        assert "`dither " not in text and "--intervals" not in text


def test_notes_say_which_columns_and_rows_they_are_about(served, token):
    sql = """
        -- name: wards
        SELECT ward, kind, COUNT(*) AS n FROM visits GROUP BY ALL;
        -- name: kinds
        SELECT kind, COUNT(*) AS n FROM visits GROUP BY ALL
    """
    answer = served.call(token, "/v1/releases", {"sql": sql, "epsilon": 5}).json()
    rows = {table["name"]: table["rows"] for table in answer["tables"]}
    assert [(n["table"], n["columns"]) for n in answer["notes"] if n["kind"] == "accuracy"] == [
        ("wards", ["n"]),
        ("kinds", ["n"]),
    ]
    lumps = [note for note in answer["notes"] if note["text"].startswith("An empty kind")]
    assert [note["table"] for note in lumps] == ["wards", "kinds"]
    for note in lumps:
        assert note["rows"] == [i for i, row in enumerate(rows[note["table"]]) if row["kind"] is None] != []
    said = {note["text"] for note in answer["notes"]}
    assert all(note in said or note.partition(": ")[2] in said for note in answer["label"]["notes"])


def test_a_book_offers_only_what_it_answers(served):
    rows = "FROM visits JOIN rates USING (kind) WHERE cost > 10"
    sql = f"""
        -- title: Visits by ward
        SELECT ward, rate * 2 AS "double rate", COUNT(*) AS n, SUM(cost) {rows} GROUP BY ALL;
        SELECT ward, MEDIAN(cost) AS middle {rows} GROUP BY 1
    """
    number = served.project.query(sql, epsilon=50).release().label.release
    reader = new_token(served, releases=[number])
    remote, before = dither.connect(served.url, reader), spent(served.project)
    (book,) = remote.books()
    first, second = book["tables"]
    assert (first["title"], [key["name"] for key in first["keys"]]) == (
        "Visits by ward",
        ["ward", "double rate"],
    )
    assert set(first["keys"][0]["values"]) == {"north", "south", "east", "west"}
    assert [(each["name"], each["needs_all_keys"]) for each in second["figures"]] == [
        ("middle", True),
        ("COUNT(*)", False),
    ]
    for key in first["keys"]:
        for figure in first["figures"]:
            built = f"SELECT {key['sql']}, {figure['sql']} FROM {first['source']} WHERE {first['where'][0]} GROUP BY 1"
            assert remote.query(built, from_release=number).release(max_cost=0).to_dicts()
    file = served.call(reader, "/v1/tables/rows.xlsx", {"sql": built, "from_release": number})
    assert "Label" in openpyxl.load_workbook(io.BytesIO(file.content)).sheetnames
    paying = new_token(served, epsilon=1)
    assert served.call(paying, "/v1/tables/rows.csv", {"sql": COUNT, "epsilon": 1}).status_code == 400
    assert dither.connect(served.url, paying).books() == [] and spent(served.project) == before
    with pytest.raises(InputError, match="cannot answer this"):
        remote.query(f"SELECT MEDIAN(cost) {rows}", from_release=number)
