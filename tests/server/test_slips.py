"""An analyst's slips are caught before they are paid for: quotes, dialects, misspelt values and days without data."""

import numpy as np
import pytest
from serving import Service
from support import project_of

import dither

pytestmark = [pytest.mark.xdist_group("slips"), pytest.mark.slow]
PROFILE = 1


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    rows = np.arange(900)
    frame = {
        "patient_id": rows,
        "ward": np.array(["North Wing", "Ward 12", "O'Hara"])[rows % 3],
        "shift": np.array(["day", "night"])[rows % 2],
        "cost (£)": rows % 7,
        "day": (np.datetime64("2019-03-01") + rows % 61).astype(object),
    }
    declared = {"shift": {"values": ["day", "night"]}}
    project = project_of(
        tmp_path_factory.mktemp("slips"), frame, declared, unit="patient_id", time="day", period="month"
    )
    project.profile("t", epsilon=3, during="2019-03..2019-04").release()
    with Service(project.folder, "--workers", 1, "--pace", 0) as service:
        service.given = project.add_token("given", epsilon=5, releases=[PROFILE])
        service.bare = project.add_token("bare", epsilon=5)
        yield service


def planned(served, sql, during="2019-03", token=None):
    return served.call(
        token or served.given, "/v1/plans", {"sql": sql, "epsilon": 1, "during": during}
    ).json()


@pytest.mark.parametrize(
    ("test", "caution"),
    [
        ("ward = 'north wing'", "Did you mean 'North Wing'?"),
        ("'Nort Wing' <> t.WARD", "Did you mean 'North Wing'?"),
        ("ward IN ('Ward 12', 'OHara')", "Did you mean 'O''Hara'?"),
        ("shift = 'evening'", "not among the declared values of shift"),
        ("ward = 'North Wing' AND shift = 'day'", None),
        ("ward IN ('Ward 13', 'Annexe')", None),  # a profile lacks rare values
        ("lower(ward) = 'north wing'", None),
        ("day = '2019-03-02'", None),
    ],
)
def test_a_value_that_looks_misspelt_is_pointed_out(served, test, caution):
    cautions = planned(served, f"SELECT COUNT(*) FROM t WHERE {test}")["cautions"]
    assert [caution in each for each in cautions] == ([True] if caution else [])


@pytest.mark.parametrize(
    ("during", "is_far"),
    [("2019-04", False), ("2019-06", False), ("2019", False), ("2020-03", True), ("2017", True)],
)
def test_days_far_from_the_data_are_pointed_out(served, during, is_far):
    cautions = planned(served, "SELECT COUNT(*) FROM t", during)["cautions"]
    assert ["Check the days" in each for each in cautions] == [True] * is_far


def test_cautions_tell_nothing_of_a_release_that_was_not_given(served):
    sql = "SELECT COUNT(*) FROM t WHERE ward = 'north wing'"
    assert planned(served, sql, "2021", served.bare)["cautions"] == []
    plan = dither.connect(served.url, served.given).query(sql, epsilon=1, during="2021")
    assert str(plan).count("Warning: ") == 2


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (
            "SELECT SUM(cost (£)) FROM t WHERE ward <> 'cost (£)'",
            "SELECT SUM(\"cost (£)\") FROM t WHERE ward <> 'cost (£)'",
        ),
        (
            'SELECT COUNT(*) AS "n" FROM t WHERE "ward" IN ("O\'Hara", "x"); SELECT COUNT(*) FROM t',
            "SELECT COUNT(*) AS \"n\" FROM t WHERE \"ward\" IN ('O''Hara', 'x'); SELECT COUNT(*) FROM t",
        ),
        ("SELECT `ward`, COUNT(*) FROM t GROUP BY 1", 'SELECT "ward", COUNT(*) FROM t GROUP BY 1'),
        ('SELECT "wrad", COUNT(*) FROM t GROUP BY 1', None),
        ("SELECT COUNT(*) FROM t WHERE \"wrad\" = 'x'", None),
        ("SELECT cost (£) FROM t", None),  # it would still be refused
    ],
)
def test_wrong_quotes_and_other_dialects_get_a_query_that_runs(served, written, meant):
    failure = planned(served, written)
    assert (failure["kind"], failure.get("suggestion")) == ("input", meant), failure


def test_the_unit_has_an_everyday_word_and_accuracy_names_its_period(served):
    assert served.call(served.bare, "/v1/schema").json()["noun"] == "patient"
    asked = {"sql": "SELECT COUNT(*) FROM t", "epsilon": 1, "during": "2019-03..2019-04", "each": True}
    notes = served.call(served.given, "/v1/releases", asked).json()["notes"]
    assert [note["text"][:11] for note in notes if note["kind"] == "accuracy"] == ["In 2019-04:"]
