"""The estimators, as scikit-learn copies, stores and chains them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from support import spent

import dither
from dither import BudgetError, InputError
from dither.learn import LinearRegression, LogisticRegression, NaiveBayes, load

SECRET = "a note that only the steward may read"
KINDS = [(LinearRegression, "y", True), (LogisticRegression, "band", True), (NaiveBayes, "band", False)]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, flag = rng.normal(5, 2, 3000), rng.random(3000) < 0.4
    y = 1 + 2 * x - flag + rng.normal(0, 3, 3000)
    return pd.DataFrame({"x": x, "flag": flag, "y": y, "band": np.digitize(y, [8, 13]), "note": SECRET})


def in_memory(rows, folder, epsilon=100):
    return dither.init({"t": rows}, row_unit=True, epsilon=epsilon, delta="1e-5", project=folder)


@pytest.fixture(scope="module")
def project(rows, tmp_path_factory):
    return in_memory(rows, tmp_path_factory.mktemp("memory"))


@pytest.mark.parametrize(("kind", "target", "intervals"), KINDS)
def test_a_pickle_predicts_the_same_and_holds_no_rows(project, rows, kind, target, intervals):
    model = kind(project, epsilon=10, intervals=intervals)
    unfitted = pickle.loads(pickle.dumps(model))
    assert unfitted.get_params() == model.get_params() | {"project": str(project.folder)}
    with pytest.raises(NotFittedError):
        unfitted.predict(rows)
    stored = pickle.dumps(model.fit("t", target, columns=["x", "flag"]))
    assert SECRET.encode() not in stored and rows.x[0].tobytes() not in stored
    assert model.project is project
    for twin in (pickle.loads(stored), copy.deepcopy(model)):
        assert (twin.predict(rows) == model.predict(rows)).all() and (twin.coef_ == model.coef_).all()
        assert twin.release_.label == model.release_.label
        assert not intervals or twin.summary().to_dicts() == model.release_.to_dicts()
    assert copy.deepcopy(model).project is project


def test_clones_and_pickles_spend_the_one_budget(rows, tmp_path):
    rows.to_parquet(tmp_path / "t.parquet")
    project = dither.init(tmp_path / "t.parquet", row_unit=True, epsilon=3, delta="1e-5", project=tmp_path)
    model = LinearRegression(project, epsilon=1)
    early_clone, early_pickle = clone(model), pickle.dumps(model)
    model.fit("t", "y", columns=["x"])
    assert clone(model).get_params() == model.get_params() and not hasattr(clone(model), "coef_")
    assert (pickle.loads(early_pickle).fit("t", "y", columns=["x"]).coef_ == model.coef_).all()
    assert spent(project) == 1
    early_clone.set_params(epsilon=2, intervals=True).fit("t", "y", columns=["x"])
    assert spent(project) == 3 and model.epsilon == 1
    for twin in (clone(model), pickle.loads(early_pickle)):
        with pytest.raises(BudgetError):
            twin.fit("t", "y", columns=["flag"])


def test_a_pickle_of_a_project_in_memory_needs_the_project_to_fit(project):
    model = pickle.loads(pickle.dumps(LinearRegression(project, epsilon=1)))
    with pytest.raises(InputError, match="tables="):
        model.fit("t", "y", columns=["flag"])
    assert model.set_params(project=project).fit("t", "y", columns=["flag"]).terms_


def test_in_a_pipeline(project, rows):
    pipeline = clone(Pipeline([("model", LinearRegression(project))])).set_params(model__epsilon=5)
    pipeline.fit("t", "y", model__columns=["x", "flag"])
    assert pickle.loads(pickle.dumps(pipeline)).score(rows, rows.y) > 0.55


def test_intervals_are_laid_out_as_the_weights_are(project, tmp_path):
    linear = LinearRegression(project, epsilon=10, intervals=True).fit("t", "y", columns=["x", "flag"])
    table = linear.summary().to_pandas()
    assert linear.terms_ == ["x: each 1", "flag: True"] and linear.coef_ == pytest.approx([2, -1], abs=0.6)
    assert [linear.intercept_, *linear.coef_] == pytest.approx(table.weight)
    assert [linear.intercept_bse_, *linear.bse_] == list(table.std_error)
    assert list(linear.pvalues_) == list(table.p_value[1:])
    assert linear.conf_int() == pytest.approx(table[["weight_low", "weight_high"]][1:].to_numpy())
    assert np.ptp(linear.conf_int(0.3173), axis=1) == pytest.approx(2 * linear.bse_, rel=1e-3)
    assert np.sqrt(np.diag(linear.cov_params())) == pytest.approx(table.std_error)
    assert linear.cov_params()[0, 1] < 0 and "std_error" in str(linear.summary())
    with pytest.raises(InputError, match="between 0 and 1"):
        linear.conf_int(95)

    classes = LogisticRegression(project, epsilon=10, intervals=True).fit("t", "band", columns=["x", "flag"])
    table = classes.summary().to_pandas().set_index(["column", "class"])
    assert classes.coef_.shape == classes.bse_.shape == (3, 2) and classes.conf_int().shape == (3, 2, 2)
    assert (classes.coef_[2, 0], classes.bse_[2, 0]) == tuple(table.loc[("x", "2"), ["weight", "std_error"]])
    classes.release_.save_model(tmp_path / "m.json")
    np.testing.assert_equal(load(tmp_path / "m.json").bse_, classes.bse_)


def test_a_model_for_prediction_says_how_to_get_intervals(project):
    model = LinearRegression(project, epsilon=5).fit("t", "y", columns=["x", "flag"])
    assert not hasattr(model, "bse_") and not hasattr(LinearRegression(), "bse_")
    with pytest.raises(InputError, match="intervals=True"):
        model.summary()
    with pytest.raises(InputError, match="Naive Bayes has no intervals"):
        NaiveBayes(project, epsilon=1, intervals=True).fit("t", "band")
