"""Linear regression, logistic regression and naive Bayes."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from support import cli, project_of, spent

import dither
from dither import InputError
from dither._internal.core.bounding import Coded
from dither.experimental import audit_replay
from dither.learn import LinearRegression, LogisticRegression, NaiveBayes, load


def people(count, seed=0):
    """Scales that nothing declares: pay is in the tens of thousands, and rate in thousandths."""
    rng = np.random.default_rng(seed)
    pay, rate, town = (
        rng.normal(50_000, 10_000, count),
        rng.random(count) / 100,
        rng.choice(["=a", "b", "c"], count),
    )
    score = (pay - 50_000) / 5000 - 300 * (rate - 0.005) + 1.5 * (town == "b")
    return pd.DataFrame(
        {
            "pay": pay,
            "rate": np.where(rng.random(count) < 0.05, np.nan, rate),
            "town": town,
            "day": np.datetime64("2025-01-01") + rng.integers(0, 300, count),
            "amount": 7 + 100 * score + rng.normal(0, 50, count),
            "buys": rng.random(count) < expit(score),
            "band": np.digitize(score, [-1, 2]) * 10,
        }
    )


FEATURES = ["pay", "rate", "town", "day"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("people"), people(20_000))


def fitted(project, tmp_path, target, model, **options):
    plan = project.fit("t", target, model=model, **{"columns": FEATURES, "epsilon": 2} | options)
    plan.release(seed=0).save_model(tmp_path / "m.json")
    return load(tmp_path / "m.json")


def test_linear_weights_are_in_the_columns_own_units(project, tmp_path):
    model, rows = fitted(project, tmp_path, "amount", "linear"), people(2000, 1)
    weights = dict(zip(model.terms_, model.coef_, strict=True))
    slopes = {term.split(":")[0]: weight for term, weight in weights.items() if "each 1" in term}
    assert (slopes["pay"], slopes["rate"]) == pytest.approx((0.02, -30_000), rel=0.15)
    assert weights["town: b"] - weights["town: c"] == pytest.approx(150, rel=0.15)
    assert model.score(rows, rows.amount) > 0.92


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "model", "options", "least"),
    [
        ("buys", "logistic", {}, 0.8),
        ("buys", "logistic", {"delta": 0, "columns": ["pay", "rate"]}, 0.77),
        ("band", "logistic", {}, 0.85),
        ("buys", "naive-bayes", {}, 0.78),
        ("band", "naive-bayes", {}, 0.8),
    ],
)
def test_classifiers_learn_and_are_calibrated(project, tmp_path, target, model, options, least):
    found, rows = fitted(project, tmp_path, target, model, **options), people(4000, 1)
    assert found.score(rows, rows[target]) > least
    assert found.classes_.tolist() == sorted(set(rows[target]))
    assert found.predict_proba(rows).mean(axis=0) == pytest.approx(
        rows[target].value_counts(normalize=True).sort_index(), abs=0.07
    )


def test_estimators_are_charged_once_and_act_as_scikit_learns(project):
    before, model = spent(project), LogisticRegression(project, epsilon=1)
    assert is_classifier(model) and model.get_params()["epsilon"] == 1 and is_classifier(NaiveBayes())
    with pytest.raises(NotFittedError):
        model.predict(people(1))
    first = model.fit("t", "buys", columns=["pay"]).coef_
    assert (model.fit("t", "buys", columns=["pay"]).coef_ == first).all() and spent(project) == before + 1
    assert model.release_.label.kind == "fit"
    with pytest.raises(InputError, match="names of a table"):
        LinearRegression(project, epsilon=1).fit(people(5), people(5).amount)
    with pytest.raises(InputError, match="lacks pay"):
        model.predict(pd.DataFrame({"town": ["b"]}))


@pytest.mark.slow
@pytest.mark.parametrize(("target", "model"), [("buys", "logistic"), ("amount", "linear")])
def test_a_value_that_was_never_seen_counts_as_average_and_is_reported(project, tmp_path, target, model):
    weights = fitted(project, tmp_path, target, model)
    assert any(term.startswith("day: each ") and ", from 202" in term for term in weights.terms_)
    rows = pd.DataFrame({"town": ["=a", "b", "c", "B", None], "pay": ["50000"] * 5, "day": "2025-06-01"})
    rows["rate"], said = "soon", []
    dither.predict(tmp_path / "m.json", rows, notify=lambda message, _: said.append(message))
    assert len(said) == 2 and "5 of 5 cells of 'rate' do not fit" in said[0]
    assert "1 of 5 cells of 'town'" in said[1] and "'B'" in said[1]
    scores = weights.predict(rows) if model == "linear" else logit(weights.predict_proba(rows)[:, 1])
    assert scores[3:] == pytest.approx(scores[:3].mean(), abs=0.03 * np.ptp(scores))


@pytest.mark.slow
def test_from_the_command_line(project, tmp_path):
    request = ("fit", "t", "--target", "town", "--columns", "amount", "--columns", "pay", "--epsilon", 3)
    printed = cli(*request, "--save-model", tmp_path / "m.json", cwd=project.folder).stdout
    assert printed.startswith("column,value,class,weight\n(intercept),,'=a,")
    (tmp_path / "new.csv").write_text("Pay;amount\n50000;400\nunknown;\n50000;-200\n")
    cli("predict", "m.json", "new.csv", "-o", "out.csv", cwd=tmp_path)
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == ["town", "town_probability"] and [town == "b" for town in found.town[::2]] == [
        True,
        False,
    ]
    model = json.loads((tmp_path / "m.json").read_text())
    for change in (
        {"intercepts": [1]},
        {"terms": []},
        {"terms": [model["terms"][0] | {"weights": [[1, 2, 3]]}]},
    ):
        (tmp_path / "m.json").write_text(json.dumps(model | change))
        with pytest.raises(InputError, match="not a model"):
            dither.predict(tmp_path / "m.json", tmp_path / "new.csv")


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("band", {}, "class or an amount"),
        ("day", {}, "is a date|is a timestamp"),
        ("town", {"model": "linear"}, "is a category"),
        ("buys", {"model": "forest"}, "model called"),
        ("buys", {"columns": ["buys"]}, "cannot be a feature"),
        ("buys", {"delta": 0}, "needs a delta"),
    ],
)
def test_bad_requests_are_refused_while_planning(project, target, options, message):
    with pytest.raises(InputError, match=message):
        project.fit("t", target, epsilon=1, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "model", "options"),
    [
        ("amount", "linear", {"columns": ["pay", "town"]}),
        ("amount", "linear", {"columns": ["pay", "buys"], "delta": 0}),
        ("band", "logistic", {"columns": ["rate", "town"]}),
        ("buys", "logistic", {"columns": ["rate"], "delta": 0}),
        ("buys", "naive-bayes", {"columns": ["day", "town"]}),
    ],
)
def test_every_model_replays_on_hostile_neighbours(tmp_path, target, model, options):
    project = project_of(tmp_path, people(600).assign(person=np.arange(600) // 2), unit="person")
    result = audit_replay(project.fit("t", target, model=model, epsilon=30, **options), seed=0)
    assert not result.findings
    assert all(one.steps and 0.5 < one.moved <= 1 for one in result.neighbours.values())


@pytest.mark.parametrize("norm", [1, 2])
def test_a_rows_gradient_and_waves_are_exact_and_bounded(norm):
    rng = np.random.default_rng(0)
    tables = [np.pad(rng.normal(0, 2, (4, 2)), ((0, 0), (2 * i, 2 - 2 * i))) for i in range(2)]
    codes, weights, wanted = rng.integers(0, [[4], [4], [3]], (3, 50)), rng.normal(0, 0.3, (4, 3)), np.eye(3)
    phases = [[rng.integers(0, 256, (5, 4)) for _ in range(2)]]

    def coded(rows):
        return Coded(list(codes[:, rows]), None, (4, 4, 3), 1, 1)

    z, whole = tables[0][codes[0]] + tables[1][codes[1]], coded(slice(None))
    loose = whole.residuals(tables, weights, wanted, 100, norm)
    assert loose._values * loose.step == pytest.approx(
        (z.T @ (wanted[codes[2]] - softmax(z @ weights, axis=1))).ravel(), abs=0.3
    )
    waves = whole.waves([(0, 1)], phases, norm)
    exact = np.exp(2j * np.pi * (phases[0][0][:, codes[0]] + phases[0][1][:, codes[1]]) / 256).sum(axis=1)
    assert (waves._values * waves.step).reshape(-1, 2) @ [1, 1j] == pytest.approx(exact, abs=0.1)
    for measure in (
        lambda data: data.residuals(tables, weights, wanted, 1, norm),
        lambda data: data.waves([(0, 1)], phases, norm),
        lambda data: data.moments(tables, 2, norm),
    ):
        full = measure(whole)
        moved = [
            full._moved(full._reading(), measure(coded(np.arange(50) != row))._reading()) for row in range(50)
        ]
        assert 0.6 < max(moved) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", ["1e-4", 500])
def test_one_row_gives_a_normal_answer(tmp_path, epsilon):
    project = project_of(tmp_path, people(1), epsilon=10_000)
    for target, model in (
        ("amount", "linear"),
        ("buys", "logistic"),
        ("buys", "naive-bayes"),
        ("town", "logistic"),
    ):
        rows = project.fit("t", target, model=model, epsilon=epsilon).release(seed=0, yes=True).to_pandas()
        assert rows.notna().all(axis=None) and (len(rows) or target == "town")


def test_huge_numbers_give_a_normal_answer(tmp_path):
    huge = np.random.default_rng(0).choice([-1.7e308, 1.7e308, 1e200], 600)
    project = project_of(tmp_path, people(600).assign(pay=huge, amount=huge[::-1], rate=1e-300))
    for target in ("amount", "buys"):
        assert np.isfinite(project.fit("t", target, epsilon=50).release(seed=0).to_pandas().weight).all()


def test_predicting_leaves_the_folder_for_temporary_files_as_it_was(project, tmp_path, monkeypatch):
    model = fitted(project, tmp_path, "buys", "naive-bayes")
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    monkeypatch.setattr("tempfile.tempdir", str(shared))
    model.predict(people(2))
    assert shared.stat().st_mode & 0o777 == 0o777 and not list(shared.iterdir())


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, NaiveBayes])
def test_the_arguments_of_fit_are_not_offered_as_metadata(kind):
    assert not hasattr(kind(), "set_fit_request")
