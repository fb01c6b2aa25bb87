"""What the analyst's page and client rest on: agreed costs, days, notes, downloads, books, forecasts and trials."""

import csv
import io
import json
import zipfile
from fractions import Fraction

import numpy as np
import openpyxl
import pandas as pd
import pytest
from serving import Service, eventually
from support import declare, edit, project_of, spent

import dither
from dither import BudgetError, InputError
from dither._internal.advice.trials import trials_on
from dither._internal.server.forecasts import Forecaster, ladder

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


def test_a_book_does_not_show_another_analysts_comments(served):
    sql = "SELECT kind, COUNT(*) AS visits FROM visits WHERE cost > 77 GROUP BY kind"
    author, other = (dither.connect(served.url, new_token(served, epsilon=5)) for _ in range(2))
    author.query(f"-- title: Our secret plan\n{sql}", epsilon=2).release()
    assert other.query(sql, epsilon=2).release().reused
    titles = [remote.books()[0]["tables"][0]["title"] for remote in (author, other, author)]
    assert titles == ["Our secret plan", "By kind", "Our secret plan"]


def test_a_forecast_says_what_public_facts_give_and_when_they_give_nothing(served, token):
    remote = dither.connect(served.url, token)
    unknown = remote.accuracy(BY_WARD, margin=10)
    assert (unknown.basis, unknown.least.cost) == ("nothing", None) and "Ask the steward" in str(unknown)
    assert [unknown.points[0].cost, unknown.points[-1].cost] == ["0.01", "20"]
    assert all(
        point.groups[0].expected is None and "no rows" in point.warnings[0] for point in unknown.points
    )
    assert "Warning: Unless a group has" in remote.query(BY_WARD, epsilon=0.1).describe()

    sql = "SELECT kind, COUNT(DISTINCT patient) AS n FROM visits WHERE kind = 'day' GROUP BY 1"
    known = remote.accuracy(sql, margin=25)
    assert known.basis == "declared" and {point.groups[0].expected for point in known.points} == {1}
    margins = [
        remote.query(sql, epsilon=float(known.least.cost) * f).label.accuracy[0].margin for f in (1, 0.85)
    ]
    assert margins[0] <= 25.05 < margins[1]
    assert remote.accuracy("SELECT COUNT(*) FROM rates").points == []
    assert "Even epsilon 20" in remote.accuracy(sql, margin=1e-6).least.text
    for wrong in ({"margin": 0.0}, {"margin": 1.0, "epsilon": 1}, {"from_release": 1}, {"sql": "SELECT"}):
        assert served.call(token, "/v1/forecasts", {"sql": sql} | wrong).status_code == 400


@pytest.fixture(scope="module")
def copy(served):
    """Drawn far smaller than the data, and without one of its columns."""
    plan = served.project.synth("visits", drop=["kind"], rows=300, epsilon=50)
    return plan.release(yes=True).label.release


def test_a_trial_is_marked_and_free_and_reads_no_private_row(served, token, copy):
    with pytest.raises(InputError, match="You have no synthetic copy"):
        dither.connect(served.url, token).query(COUNT, epsilon=1).trial()
    given = new_token(served, releases=[copy])
    assert [each["release"] for each in served.call(given, "/v1/schema").json()["copies"]] == [copy]
    entries, asked = len(served.project._gate().ledger.chain().entries), {"sql": BY_WARD, "epsilon": 1}
    private = next(served.project.folder.rglob("tables-*")) / "1.parquet"
    assert len(pd.read_parquet(private)) > PATIENTS
    hidden = private.rename(private.with_suffix(".hidden"))
    try:
        first, second = (served.call(given, "/v1/trials", asked).json() for _ in range(2))
        assert served.call(given, "/v1/forecasts", {"sql": COUNT}).json()["basis"] == "copy"
        joined = "SELECT COUNT(*) FROM visits, rates WHERE rate = 2"
        assert served.call(given, "/v1/trials", {"sql": joined, "epsilon": 1, "during": "2025-03"}).is_success
    finally:
        hidden.rename(private)
    assert (first["release"], first["copy_release"], first["notes"][0]["kind"]) == (None, copy, "trial")
    assert first["tables"] != second["tables"]
    assert first["label"]["total"]["epsilon"] == pytest.approx(float(spent(served.project)) + 1)
    assert sum(row["n"] for row in first["tables"][0]["rows"]) == pytest.approx(3 * PATIENTS, rel=0.15)
    for sql, reason in (
        ("SELECT * FROM visits", "private rows"),
        (f"{COUNT} WHERE kind = 'day'", "no column kind"),
    ):
        assert reason in served.call(given, "/v1/trials", asked | {"sql": sql}).json()["error"]
    assert len(served.project._gate().ledger.chain().entries) == entries
    assert served.call(given, "/v1/releases", asked).status_code == 403


def test_a_copy_foretells_margins_and_groups(served, copy):
    remote = dither.connect(served.url, new_token(served, epsilon=5, releases=[copy]))
    expected = remote.accuracy(BY_WARD, margin=30)
    points = {point.cost: point for point in expected.points}
    assert (
        points["0.01"].groups[0].expected == 0
        and "likely to come back with no rows" in points["0.01"].warnings[0]
    )
    assert points["2"].groups[0].expected == 4 and not points["2"].warnings
    real = served.project.query(BY_WARD, epsilon=expected.least.cost).release(seed=0, yes=True)
    assert 10 < real.label.accuracy[0].margin < 90
    plan = remote.query(BY_WARD, epsilon=2)
    assert "About 4 groups should appear" in plan.describe() and "not real figures" in str(plan.trial())


def test_a_profile_foretells_groups_and_is_shown_only_to_those_given_it(served, token):
    number = served.project.profile("visits", columns=["ward"], epsilon=20).release().label.release

    def ward(token):
        (visits,) = (each for each in served.call(token, "/v1/schema").json()["tables"] if not each["public"])
        return visits["units"], visits["columns"][1]["found"]

    assert ward(token) == (None, None)
    given = new_token(served, epsilon=1, releases=[number])
    assert ward(given) == (pytest.approx(PATIENTS, abs=20), ["north", "south", "east", "west"])
    assert served.call(given, f"/v1/releases/{number}").is_success
    expected = dither.connect(served.url, given).accuracy(BY_WARD)
    assert expected.basis == "profile" and expected.points[-1].groups[0].expected == 4
    cheapest, *_, dearest = expected.points
    assert cheapest.columns[0].margin is None and "mostly noise" in cheapest.warnings[0]
    assert 10 < dearest.columns[0].margin < 100 and not dearest.warnings


def test_a_copy_that_is_seeded_or_weighted_is_not_given(tmp_path):
    project = project_of(tmp_path, {"x": [1, 2] * 200, "w": [1.0, 3.0] * 200})
    for options, seed, reason in (
        ({"drop": ["w"]}, 1, "seeded"),
        ({"weight": "w"}, None, "weighted population"),
    ):
        number = project.synth("t", epsilon=100, **options).release(seed=seed, yes=True).label.release
        with pytest.raises(InputError, match=reason):
            project.add_token("a", releases=[number])


def test_a_forecast_follows_a_pivot_whose_columns_change_with_the_cost(tmp_path):
    project = project_of(tmp_path, {"k": ["a"] * 1900 + ["b"] * 100, "x": [1, 2] * 1000})
    sql, costs = "PIVOT t ON k USING COUNT(*) GROUP BY x", ladder(Fraction(1, 10), Fraction(5))

    def priced(cost):
        return project.query(sql, epsilon=cost)._plan

    with trials_on(project._gate().warehouse, priced(1).reads, each=False) as trial:
        assert [
            len(trial(priced(cost), 0).answers["result"].estimated) for cost in (costs[0], costs[-1])
        ] == [1, 2]
        cheapest, *_, dearest = Forecaster(priced, costs, trial).forecast(None, 1).points
    assert dearest.columns[0].margin < 3 < 20 < cheapest.columns[0].margin
