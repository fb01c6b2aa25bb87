"""Regressions with standard errors: their weights, their intervals and their privacy."""

import json
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import linear_model
from support import cli, project_of, run, spent

import dither
from dither import InputError
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.errors import StoppedError
from dither._internal.kinds.fit.contrasts import Contrasts
from dither._internal.kinds.fit.encoding import Category, Encoding, Number
from dither._internal.kinds.fit.newton import Newton
from dither._internal.kinds.fit.trusted.design import Design
from dither._internal.kinds.fit.trusted.unit_terms import UnitTerms
from dither._internal.pages.text import table_text
from dither._internal.spec import ColumnSpec, Loss
from dither.experimental import audit_replay
from dither.learn import load

FEATURES = ["pay", "year", "town"]
NO_NOISE = 100_000


def visits(people, each=1, seed=0):
    """Pay is skewed, the year is far from 0, and the weight `w` favours rows in which pay matters more."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.integers(1, 2 * each, people))
    count = person.size
    pay, year = rng.lognormal(10, 0.5, count), rng.integers(2015, 2025, count)
    town, favoured = rng.choice(["c", "=a", "b"], people, p=[0.6, 0.2, 0.2])[person], rng.random(count) < 0.3
    score = (pay - 25_000) / 20_000 * (1 + favoured) + 0.1 * (year - 2020) + (town == "b")
    score += rng.normal(0, 1, people)[person]
    return pd.DataFrame(
        {
            "person": person,
            "pay": pay,
            "year": year,
            "town": town,
            "w": np.where(favoured, 400.0, 100.0),
            "amount": 7 + 100 * score + rng.normal(0, 50, count),
            "buys": rng.random(count) < expit(score),
            "band": np.array(["high", "low", "mid"])[np.digitize(score + rng.logistic(size=count), [-1, 1])],
        }
    )


def ordinary(rows, target, weight=None):
    """scikit-learn's unpenalised weights by term and class, and their standard errors clustered by person."""
    centred = np.column_stack([rows.pay / 1e4, rows.year - 2020, rows.town == "b", rows.town == "c"])
    w = rows[weight].to_numpy() / 100 if weight else np.ones(len(rows))
    x = np.column_stack([np.ones(len(rows)), centred])
    if target == "amount":
        model = linear_model.LinearRegression().fit(centred, rows[target], w)
        weights = np.append(model.intercept_, model.coef_)[:, None]
        residuals, variances = rows[[target]].to_numpy() - x @ weights, np.ones((len(x), 1, 1))
    else:
        model = linear_model.LogisticRegression(C=np.inf, tol=1e-9, max_iter=1000).fit(
            centred, rows[target], w
        )
        weights = np.column_stack([model.intercept_, model.coef_]).T
        weights = weights[:, 1:] - weights[:, :1] if target == "band" else weights
        p = softmax(np.insert(x @ weights, 0, 0, axis=1), axis=1)[:, 1:]
        residuals = (rows[[target]].to_numpy() == model.classes_[1:]) - p
        variances = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
    size = weights.size
    hessian = np.einsum("n,ni,nj,nab->iajb", w, x, x, variances, optimize=True).reshape(size, size)
    scores = pd.DataFrame(np.einsum("n,ni,na->nia", w, x, residuals).reshape(-1, size))
    influence = scores.groupby(rows.person.to_numpy()).sum().to_numpy() @ np.linalg.inv(hessian)
    to_raw = np.diag([1, 1e-4, 1, 1, 1])
    to_raw[0, 2] = -2020
    to_raw = np.kron(to_raw, np.eye(weights.shape[1]))
    return to_raw @ weights.ravel(), np.linalg.norm(influence @ to_raw.T, axis=0)


@pytest.fixture(scope="module")
def rows():
    return visits(3000, each=3)


@pytest.fixture(scope="module")
def project(tmp_path_factory, rows):
    return project_of(tmp_path_factory.mktemp("visits"), rows, unit="person", epsilon=10**6, delta="1e-2")


def table_of(project, target, epsilon, seed=0, **options):
    plan = project.fit(
        "t", target, **{"columns": FEATURES, "intervals": True, "delta": "1e-6"} | options, epsilon=epsilon
    )
    outcome = run(plan, Meter(plan.cost, SeededSource(seed)))
    table = outcome.answers["coefficients"].table(False)
    return pd.DataFrame(table.rows(), columns=table.names), " ".join(outcome.notes)


@pytest.mark.parametrize(
    ("target", "weight"), [("amount", None), ("amount", "w"), ("buys", "w"), ("band", None)]
)
def test_without_noise_the_weights_and_errors_are_the_ordinary_ones(project, rows, target, weight):
    found, _ = table_of(project, target, NO_NOISE, weight=weight)
    weights, errors = ordinary(rows, target, weight)
    assert list(dict.fromkeys(zip(found.column, found.value, found.reference, strict=True))) == [
        ("(intercept)", "", ""),
        ("pay", "each 1", ""),
        ("year", "each 1", ""),
        ("town", "b", "=a"),
        ("town", "c", "=a"),
    ]
    assert np.abs((found.weight - weights) / errors).max() < 0.1
    assert found.std_error.to_numpy() == pytest.approx(errors, rel=0.04)
    assert found.z.to_numpy() == pytest.approx(found.weight / found.std_error)
    assert (found.weight_high - found.weight).to_numpy() == pytest.approx(1.96 * found.std_error, rel=1e-3)
    assert ((found.p_value < 0.05) == (found.weight_low * found.weight_high > 0)).all()
    if target == "amount":  # it can tell: the other weighting and the unclustered errors are far off
        assert np.abs((found.weight - ordinary(rows, target, None if weight else "w")[0]) / errors).max() > 3
        assert (errors / ordinary(rows.assign(person=rows.index), target, weight)[1]).max() > 1.3


def design_of(frame, target):
    """With no project, and with levels and scales that are given."""
    with duckdb.connect() as connection:
        connection.register("t", frame.assign(owner=frame.person))
        expressions = {"pay": "pay", "town": "town", target: target}
        records = Records.load(connection, "t", expressions, frame.person.is_unique)
    number, text = ColumnSpec(type="number"), ColumnSpec(type="text")
    towns = Category("town", text, Cells(np.array(["=a", "b", "c"], object)), np.array([2.0, 2, 6]))
    targets = {
        "amount": Number("amount", number, 0, 100),
        "buys": Category(
            "buys", ColumnSpec(type="boolean"), Cells(np.array([False, True])), np.array([4.0, 5])
        ),
        "band": Category(
            "band", text, Cells(np.array(["high", "low", "mid"], object)), np.array([3.0, 4, 3])
        ),
    }
    return Design.of(records, Encoding([Number("pay", number, 20_000, 10_000), towns], targets[target]))


@pytest.mark.slow
@pytest.mark.parametrize(("target", "each"), [("amount", 3), ("buys", 1)])
def test_intervals_hold_the_populations_weights_and_would_not_without_the_noise(target, each):
    def fitted(frame, rho, seed):
        design, meter = design_of(frame, target), Meter(Loss("rho", rho), SeededSource(seed))
        estimate = Newton(design, meter, frame.person.nunique(), 1).fit(lambda *_: None)
        found = Contrasts(design.encoding, estimate).inference().coefficients
        return np.array([(one.weight, one.std_error) for one in found], float).T

    people, larger = 1500, 60
    truth, errors = fitted(visits(people * larger, each, 1000), Fraction(10**5), 0)
    trials = np.array([fitted(visits(people, each, seed), Fraction(1, 50), seed) for seed in range(40)])
    misses, given = np.abs(trials[:, 0] - truth), np.isfinite(trials[:, 1])
    assert given.mean() > 0.9
    # Of 160 intervals that hold 95% of the time, under 88% hold about once in a hundred runs, allowing for correlation.
    assert (misses <= 1.96 * trials[:, 1])[given].mean() >= 0.88
    assert (misses <= 1.96 * errors * np.sqrt(larger)).mean() < 0.85
    assert np.nanmedian(trials[:, 1] / (errors * np.sqrt(larger))) < 4


@pytest.mark.slow
def test_what_the_data_cannot_tell_has_no_interval(tmp_path):
    frame = visits(12_000)
    frame["twice"], frame["same"] = 2 * frame.year + 1, 5.0
    frame.loc[:399, ["town", "buys"]] = "a, where nobody buys", False
    project = project_of(tmp_path, frame)
    found, notes = table_of(project, "buys", 1, columns=[*FEATURES, "twice", "same"])
    unknown = found[found.std_error.isna()]
    assert set(unknown.column) == {"(intercept)", "year", "twice", "same", "town"}
    assert list(unknown.value[unknown.column == "town"]) == ["a, where nobody buys"]
    assert unknown[["z", "p_value", "weight_low", "weight_high"]].isna().all(axis=None)
    assert "no interval" in notes and "year: each 1" in notes
    pay, (weights, _) = found.set_index("column").loc["pay"], ordinary(frame[400:], "buys")
    assert pay.weight_low < weights[1] < pay.weight_high < 2 * weights[1]


@pytest.mark.parametrize("column", ["amount", "pay"])
def test_a_column_that_is_nearly_always_zero_is_not_taken_for_zero(tmp_path, column):
    frame = visits(10_000)
    frame[column] = np.where(np.random.default_rng(1).random(10_000) < 0.04, frame.pay, 0)
    project, (weights, errors) = project_of(tmp_path, frame), ordinary(frame, "amount")
    for seed in range(2):
        found, _ = table_of(project, "amount", 1, seed)
        assert (np.abs(found.weight - weights) < 3.5 * found.std_error).all()
        assert (found.std_error / errors).between(0.8, 12).all()


def test_a_tail_too_heavy_to_see_the_end_of_gives_no_intervals(tmp_path):
    frame = visits(5000).assign(amount=np.random.default_rng(1).pareto(0.7, 5000))
    found, notes = table_of(project_of(tmp_path, frame), "amount", 1)
    assert found.std_error.isna().all() and "too much influence" in notes


@pytest.mark.slow
def test_incomplete_rows_are_left_out_and_rare_values_are_pooled(tmp_path):
    frame = visits(6000)
    frame.loc[:999, "town"] = [f"village {i // 2}" for i in range(1000)]
    frame.loc[1000:1999, ["pay", "amount"]] = np.nan, 1e6
    frame["empty"] = np.where(frame.index < 20, frame.pay, np.nan)
    project = project_of(tmp_path, frame)
    found, notes = table_of(project, "amount", 5)
    assert list(found.value[found.column == "town"]) == ["b", "c", "(other)"] and "share the level" in notes
    assert found.weight[1] == pytest.approx(1.3 / 200, rel=0.1)
    with pytest.raises(StoppedError, match="too few rows have all"):
        project.fit("t", "amount", columns=["pay", "empty"], intervals=True, epsilon=1).release()
    assert spent(project) == 0


@pytest.mark.slow
def test_from_the_command_line(project, rows, tmp_path):
    request = ("fit", "t", "--target", "band", "--drop", "amount,buys", "--epsilon", 300, "--weight", "W")
    result = cli(*request, "--intervals", "--save-model", tmp_path / "m.json", cwd=project.folder)
    assert result.stdout.startswith(
        "column,value,reference,class,weight,std_error,z,p_value,weight_low,weight_high\n"
    )
    assert "\ntown,b,'=a,low," in result.stdout and "\nw," not in result.stdout
    assert "survey's own sampling error" in " ".join(result.stderr.split())
    model, new = load(tmp_path / "m.json"), rows.head(50).assign(pay=lambda some: some.pay * 3)
    x = np.column_stack([new.pay, new.year, new.town == "b", new.town == "c"])
    assert model.predict_proba(new) == pytest.approx(softmax(x @ model.coef_.T + model.intercept_, axis=1))
    assert len(dither.predict(tmp_path / "m.json", new).to_dicts()) == 50
    saved = json.loads((tmp_path / "m.json").read_text())
    saved["inference"]["coefficients"].pop()
    (tmp_path / "m.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="not a model"):
        load(tmp_path / "m.json")


def test_small_errors_and_p_values_keep_their_digits(project):
    plan = project.fit("t", "buys", columns=FEATURES, intervals=True, epsilon=20, delta="1e-6")
    table = run(plan, Meter(plan.cost, SeededSource(0))).answers["coefficients"].table(False)
    printed = table_text(table.select(["std_error", "p_value"])).splitlines()[2:]
    numbers = np.array([line.split() for line in printed], float).T
    assert numbers == pytest.approx(np.array([table["std_error"], table["p_value"]]), rel=0.06, abs=0)


@pytest.mark.parametrize("model", ["linear", "logistic", "naive-bayes"])
def test_a_fit_for_prediction_follows_the_survey_weights(tmp_path, model):
    frame = visits(4000).assign(amount=lambda some: some.w / 400, buys=lambda some: some.w > 100)
    plan = project_of(tmp_path, frame).fit(
        "t", "amount" if model == "linear" else "buys", model=model, columns=["town"], weight="w", epsilon=20
    )
    release = plan.release(seed=0)
    release.save_model(tmp_path / "m.json")
    fitted = load(tmp_path / "m.json")
    if model == "linear":
        assert fitted.predict(frame).mean() == pytest.approx(
            np.average(frame.amount, weights=frame.w), abs=0.06
        )
    else:
        assert fitted.predict_proba(frame)[:, 1].mean() == pytest.approx(0.63, abs=0.04)  # unweighted, 0.3
    assert any("survey's own sampling error" in note for note in release.label.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "naive-bayes", "intervals": True}, "Naive Bayes has no intervals"),
        ({"weight": "town"}, "A weight is a number"),
        ({"weight": "person"}, "cannot be a weight"),
        ({"weight": "pay", "target": "pay"}, "both the target and"),
        ({"weight": "w", "drop": "pay,year,town,amount,band"}, "No column"),
    ],
)
def test_bad_requests_are_refused_while_planning(project, options, message):
    with pytest.raises(InputError, match=message):
        project.fit("t", **{"target": "buys"} | options, epsilon=1)


def test_each_new_option_is_a_request_of_its_own(project):
    asked = [{}, {"intervals": True}, {"weight": "w"}, {"intervals": True, "weight": "w"}]
    identities = [
        project.fit("t", "buys", columns=["pay"], epsilon=1, **each)._plan.identity for each in asked
    ]
    assert identities[0] == ["t", "logistic", "buys", ["pay"]] and len(set(map(json.dumps, identities))) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("amount", {"intervals": True, "columns": ["pay", "town"], "weight": "w"}),
        ("band", {"intervals": True, "columns": ["year"]}),
        ("buys", {"intervals": True, "columns": ["pay"], "delta": 0}),
        ("amount", {"columns": ["pay"], "weight": "w"}),
    ],
)
def test_it_replays_on_hostile_neighbours(tmp_path, target, options):
    project = project_of(tmp_path, visits(300, each=2), unit="person")
    result = audit_replay(project.fit("t", target, epsilon=30, **options), seed=0)
    assert not result.findings
    # A unit with only missing values is left out, and moves nothing.
    assert all(one.steps and one.moved <= 1 for one in result.neighbours.values())
    assert np.median([one.moved for one in result.neighbours.values()]) > 0.9


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("terms", [1, 2, 9])
def test_sums_of_terms_are_right_and_each_unit_is_held_to_the_limit(norm, terms):
    values = np.random.default_rng(0).standard_t(3, (40, terms, 4))
    values[0, 0, 0], values[1, 0, 0] = np.nan, np.inf

    def handle(units):
        return UnitTerms(lambda: [values[units].copy()], 4)

    flat, whole = values[2:].reshape(-1, 4), handle(slice(None))
    for found, exact in (
        (whole.total(60, norm), flat.sum(axis=0)),
        (whole.products(60, norm), flat.T @ flat),
    ):
        assert found._values * found.step == pytest.approx(exact.ravel(), abs=0.2)
    for measure in (UnitTerms.total, UnitTerms.products):
        full = measure(whole, 1, norm)
        others = (measure(handle(np.arange(40) != unit), 1, norm) for unit in range(40))
        assert 0.95 < max(full._moved(full._reading(), each._reading()) for each in others) <= 1


@pytest.mark.parametrize("target", ["amount", "band"])
def test_a_units_terms_have_the_same_bits_among_any_others_and_in_any_order(target):
    frame, rng = visits(12, each=4), np.random.default_rng(0)
    size = design_of(frame, target).encoding.size
    weights, basis = rng.normal(0, 0.3, size), rng.normal(size=(size, size))

    def bits(rows):
        design = design_of(rows, target)
        handles = (design.scores(weights, basis), design.curvatures(weights, basis))
        return {unit.tobytes() for each in handles for block in each._blocks() for unit in block}

    assert bits(frame) == set().union(*(bits(own[::-1]) for _, own in frame.groupby("person")))


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", ["1e-4", 1, 5000])
def test_hostile_tables_give_a_normal_answer(tmp_path, epsilon):
    huge = np.random.default_rng(0).choice([-1.7e308, 1.7e308, 1e200, 1e-300], 600)
    frames = [
        visits(1),
        visits(600).assign(pay=huge, amount=huge[::-1], w=np.abs(huge)),
        visits(600).assign(amount=3.0, buys=True, town="b", w=0.0),
        visits(600).assign(amount=lambda some: 2.0 * some.year, buys=lambda some: some.year > 2019),
    ]
    for number, frame in enumerate(frames):
        project = project_of(tmp_path / str(number), frame, epsilon=10_000)
        for target, weight in (("amount", None), ("buys", None), ("band", "w")):
            with np.errstate(all="ignore"):
                found, _ = table_of(project, target, epsilon, weight=weight)
            assert np.isfinite(found.weight.to_numpy(float)).all()
            assert number or found.std_error.isna().all()


@pytest.mark.slow
@pytest.mark.parametrize("usual", [0, 7])
def test_a_target_that_is_nearly_always_one_value_keeps_its_slope(tmp_path, usual):
    rng = np.random.default_rng(0)
    damp = rng.uniform(0, 100, 9000).round()
    rain = usual + np.where(rng.random(9000) < damp / 800, rng.lognormal(0, 1.3, 9000), 0).round(2)
    plan = project_of(tmp_path, {"damp": damp, "rain": rain}).fit("t", "rain", intervals=True, epsilon=1)
    slope = np.polyfit(damp, rain, 1)[0]
    errors = []
    for seed in range(6):
        table = run(plan, Meter(plan.cost, SeededSource(seed))).answers[plan.names[0]].with_intervals
        weight, error = table.select(["weight", "std_error"]).rows()[1]
        if error is not None:
            assert abs(weight - slope) < 3 * error
            errors.append(error)
    assert len(errors) >= 4 and np.median(errors) < slope


def test_a_target_that_is_mostly_a_huge_sentinel_does_not_lose_the_release(tmp_path):
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=3000), "y": np.where(rng.random(3000) < 0.9, 1e300, rng.normal(size=3000))}
    release = project_of(tmp_path, rows).fit("t", "y", intervals=True, epsilon=5).release(seed=0, yes=True)
    assert len(release.to_dicts()) == 2


def test_a_unit_too_large_for_memory_is_stood_for_by_some_of_its_rows(monkeypatch):
    frame = visits(40, 3)
    frame = pd.concat([frame, visits(3000, seed=1).assign(person=-1)])

    def hessians(rows):
        design = design_of(rows, "amount")
        terms = design.curvatures(np.zeros(design.encoding.size), np.eye(design.encoding.size))
        return [(unit.shape[0], unit.T @ unit) for block in terms._blocks() for unit in block]

    whole = hessians(frame)[-1]
    monkeypatch.setattr("dither._internal.kinds.fit.trusted.design._UNIT_CELLS", 1200)
    thinned, alone = hessians(frame)[-1], hessians(frame[frame.person < 0][::-1])[-1]
    assert (whole[0], thinned[0]) == (3000, 300)
    assert thinned[1] == pytest.approx(whole[1], rel=0.2, abs=200) and (thinned[1] == alone[1]).all()
