import numpy as np
import pytest
from support import project_of

from dither import InputError
from dither._internal.core.accounting import Attack
from dither._internal.evaluate import attacks
from dither._internal.evaluate.neighbours import EMPTY, FAR, Feature, Rows

from .tables import orders, visits

ATTACKS = ["singling_out", "linkage", "inference", "membership"]
COLUMNS = ["age", "income", "town", "answer", "call", "price", "postage", "month"]
REAL, FRESH, HELD_OUT = (orders(seed, 600)[COLUMNS] for seed in range(3))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("risk"), REAL)


def alarms(scores):
    return [finding for finding in scores["findings"] if finding["check"] == "risk"]


@pytest.mark.parametrize("options", [{"risk": True}, {"control": HELD_OUT}], ids=["other units", "held out"])
def test_every_attack_succeeds_on_the_real_rows_and_none_on_a_fresh_sample(project, options):
    leaked, fresh = (project.evaluate("t", made, **options) for made in (REAL, FRESH))
    assert [each["attack"] for each in leaked["risk"]["attacks"]] == ATTACKS
    assert all(each["interval"][0] > 0.2 for each in leaked["risk"]["attacks"]) and len(alarms(leaked)) == 4
    assert all(each["risk"] < 0.08 for each in fresh["risk"]["attacks"]) and fresh["verdict"] == "fit"


def test_a_copy_of_one_row_links_nobody(project):
    assert not alarms(project.evaluate("t", FRESH.loc[[0] * 600], risk=True))


def test_a_secret_that_anyone_could_infer_is_no_leak(tmp_path):
    real, made = (orders(seed, 600)[["town", "land", "age"]] for seed in (0, 1))
    scores = project_of(tmp_path, real).evaluate("t", made, risk=True, quasi="town,age", sensitive="land")
    inference = scores["risk"]["attacks"][2]
    assert (inference["success"], inference["control"], inference["risk"]) == (1, 1, 0)


def test_a_units_other_rows_are_not_its_control(tmp_path):
    project = project_of(tmp_path, visits(0), unit="person")
    assert alarms(project.evaluate("t", visits(0), risk=True))
    assert not alarms(project.evaluate("t", visits(1), risk=True))


@pytest.mark.slow
def test_the_guarantee_is_that_of_the_latest_copy(tmp_path):
    project = project_of(tmp_path, REAL)
    assert project.evaluate("t", FRESH)["risk"] is None
    label = project.synth("t", epsilon=1, columns="town", method="mst").release().label
    scores = project.evaluate("t", REAL, risk=True)
    membership = scores["risk"]["attacks"][-1]
    assert scores["risk"]["release"] == label.release
    assert np.e * membership["control"] < membership["allowed"] < 0.07
    assert any("more than the guarantee allows" in finding["message"] for finding in alarms(scores))


@pytest.mark.parametrize(
    ("control", "words"),
    [
        (REAL, "rows of the real table"),
        (HELD_OUT[:10], "at least 50 units"),
        (HELD_OUT[["age"]], "no column"),
    ],
)
def test_a_control_that_cannot_serve_is_refused(project, control, words):
    with pytest.raises(InputError, match=words):
        project.evaluate("t", FRESH, control=control)


def test_the_risk_and_its_interval():
    ours, theirs = np.arange(500) < 300, np.arange(500) < 250
    assert attacks.excess(ours, theirs) == pytest.approx((0.198, 0.111), abs=0.001)
    outcome, finding = attacks.judged("linkage", ours, theirs, Attack([(1, 0)]))
    assert (
        outcome.allowed == pytest.approx(1 - (1 - 0.5437) / np.e, abs=0.001)
        and finding.level == "fit with care"
    )
    assert attacks.judged("linkage", np.arange(500) < 270, theirs, None)[1] is None


def test_distances_match_the_obvious_sum():
    rng = np.random.default_rng(0)
    coarse = [rng.integers(0, FAR + 1, 50).astype(np.int8), rng.integers(0, 3, 50).astype(np.uint8)]
    coarse[0][:3] = EMPTY, 0, FAR
    rows = Rows([Feature(True, None), Feature(False, None)], coarse, coarse, np.arange(50))
    cells = list(zip(*(column.tolist() for column in coarse), strict=True))
    for row, (a, b) in enumerate(cells):
        obvious = [(FAR * (a != x) if EMPTY in (a, x) else abs(a - x)) + FAR * (b != y) for x, y in cells]
        assert rows.distances(rows, row, [0, 1]).tolist() == obvious
