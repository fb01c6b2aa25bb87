"""Each mechanism has the law, cost and accuracy that it states, alone and in a custom plan."""

import math
import statistics
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import project_of, spent

from core.test_noise import fits, fits_weights
from dither import BudgetError, InputError, ReleaseError
from dither._internal.core.accounting import epsilon_for_rho
from dither._internal.core.bounding import Row, Units
from dither._internal.core.mechanisms import Meter
from dither._internal.spec import Loss
from dither.experimental import (
    AboveThreshold,
    DiscreteGaussian,
    Exponential,
    Gaussian,
    Geometric,
    Laplace,
    Personalized,
    ProposeTestRelease,
    RandomizedResponse,
    ReportNoisyMax,
    SampleAndAggregate,
    SeededSource,
    SparseVector,
    custom_plan,
    declare,
)

COUNTRIES = ["DE", "FR", "it's"]


def larger(orders):
    return orders.scores(lambda rows, size: len(rows) >= size, [30, 20, 2, 1])


def median_amount(rows):
    return statistics.median(row["amount"] for row in rows if row["amount"])


# Every mechanism at epsilon 1, with an input made from the sample shop's orders.
TOOLBOX = [
    (Laplace(1), lambda orders: orders.where(lambda row: row["paid"]).sum("amount", (-5, 100))),
    (Geometric(1), lambda orders: orders.histogram("country", COUNTRIES)),
    (Gaussian(epsilon=1, delta="1e-6"), lambda orders: orders.sum(len, (0, 5))),
    (DiscreteGaussian(epsilon=1, delta="1e-6"), Units.count),
    (Exponential(1), larger),
    (ReportNoisyMax(1), lambda orders: orders.histogram("country", COUNTRIES)),
    (AboveThreshold(1, threshold=50), larger),
    (SparseVector(1, threshold=50, hits=2), larger),
    (
        RandomizedResponse(1),
        lambda orders: orders.answers("country", "customer", range(400), [None, *COUNTRIES]),
    ),
    (SampleAndAggregate(1, blocks=20), lambda orders: orders.estimator(median_amount, (0, 60))),
    (ProposeTestRelease(1, "1e-6"), lambda orders: orders.mean("amount", (0, 100), at_least=80)),
    (ProposeTestRelease(1, "1e-6"), lambda orders: orders.mode("paid")),
    (Personalized(Geometric(1)), lambda orders: orders.budgeted("items", Units.count)),
]


def every_mechanism(tables, meter):
    outputs = [meter.run(one, make(tables["orders"]), f"step {i}") for i, (one, make) in enumerate(TOOLBOX)]
    return [
        {"mechanism": one.name, "output": repr(output)}
        for (one, _), output in zip(TOOLBOX, outputs, strict=True)
    ]


def repeat(mechanism, private, times):
    source = SeededSource(0)
    return [mechanism.apply(private, source=source) for _ in range(times)]


def units(**columns):
    return Units(
        [[Row(zip(columns, row, strict=True))] for row in zip(*columns.values(), strict=True)], tuple(columns)
    )


@pytest.mark.parametrize("size", [8, 16_000])
def test_counts_get_the_noise_paid_for_one_at_a_time_or_all_at_once(size):
    laws = [
        (Geometric(0.8), lambda x, f: -np.abs(x) * 0.4 / f),
        (DiscreteGaussian(rho=0.3), lambda x, f: -(x**2) * 0.3 / 4 / f**2),
    ]
    for mechanism, law in laws:
        draws = np.ravel(repeat(mechanism, declare.counts([5] * size, sensitivity=2), 16_000 // size)) - 5
        for factor in (0.9, 1, 1.1):
            assert fits_weights(draws, lambda x, f=factor, law=law: law(x, f)) == (factor == 1)


@pytest.mark.parametrize(("mechanism", "deviation"), [(Laplace(2), 3 / math.sqrt(2)), (Gaussian(rho=2), 1.5)])
def test_real_values_get_the_noise_and_margin_stated(mechanism, deviation):
    private = declare.reals(np.full(30_000, 0.1), sensitivity=3)
    errors = np.array(repeat(mechanism, private, 1)[0]) - 0.1
    assert errors.std() == pytest.approx(deviation, rel=0.02)
    assert np.mean(np.abs(errors) > mechanism.margin(private)) == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("norm", [1, 2])
def test_declared_sensitivities_cover_the_rounding(norm):
    rng = np.random.default_rng(0)
    for _ in range(200):
        start, move = rng.normal(size=(2, 6))
        before, after = (
            declare.reals(x, 0.3, norm) for x in (start, start + 0.3 * move / np.linalg.norm(move, norm))
        )
        assert 0.999 < before._moved(before._reading(), after._reading()) <= 1


def test_declared_values_are_neither_cut_short_nor_rounded_through_floats():
    for values in (1.7e15, [3e9] * 2000):
        np.testing.assert_allclose(Laplace(1).apply(declare.reals(values, 0.1)), values, rtol=1e-8)
    for start in (2**40 + Fraction(9, 2**16), Decimal(2**40) + Decimal("0.000137")):
        before, after = declare.reals(start - 1, 1), declare.reals(start, 1)
        assert before._moved(before._reading(), after._reading()) <= 1


def test_inputs_may_come_from_pandas_and_numpy():
    assert declare.reals(pd.Series([0, None], dtype="Int64"), 1)._values.tolist() == [0, 0]
    for said in (pd.Series([False, True]), range(2), [[], True]):
        assert declare.answers(said)._values.tolist() == [0, 1]
    scores, hits = declare.scores([99]), 2**23 + 1
    wide, plain = SparseVector(1, 0, np.int64(hits)), SparseVector(1, 0, hits)
    assert wide._noises(scores) == plain._noises(scores)
    assert AboveThreshold(9, np.float32(5)).apply(scores) == 0
    far = units(x=[1e15] * 200).mean("x", (1e15, 1e15 + 1), np.int64(10))
    assert ProposeTestRelease(1, 1e-6).apply(far) == pytest.approx(1e15)


def test_an_estimator_cannot_mix_units_for_later_statistics():
    def centred(rows):
        mean = statistics.mean(row["x"] for row in rows)
        for row in rows:
            row["x"] -= mean

    table = units(x=[1] * 50 + [999])
    SampleAndAggregate(1, blocks=1).apply(table.estimator(centred, (0, 1)))
    assert table.where(lambda row: row["x"] == 1).count()._values == 50


def test_no_value_raises():
    hostile = [math.nan, math.inf, -math.inf, None, 10**400, 1.7e308, np.int64(-(2**63))]
    for private in (declare.reals(hostile, 1e-9), declare.counts([10**400, -(2**63)])):
        assert np.isfinite(Laplace(1).apply(private)).all()
    assert ReportNoisyMax(1).apply(declare.scores(hostile)) in (1, 4, 5)
    assert Exponential(1).apply(declare.scores(hostile)) in (1, 4, 5)
    assert declare.counts(2**60 + 1)._values == 2**60 + 1
    table = units(x=[*hostile, "text", [], 3])
    assert table.sum("x", (0, 4))._values * 4 / 2**20 == 4 + 4 + 3
    assert table.histogram("x", [3, "text"])._values.tolist() == [1, 1]
    assert table.where(lambda row: row["x"] > 2).count()._values == 4


@pytest.mark.parametrize("kinds", [2, 5])
def test_randomized_response(kinds):
    mechanism, private = RandomizedResponse(1), declare.answers([1] * 30_000, range(kinds))
    (reports,) = repeat(mechanism, private, 1)
    for epsilon in (0.9, 1, 1.1):
        assert fits(np.bincount(reports), np.exp(epsilon * (np.arange(kinds) == 1))) == (epsilon == 1)
    errors = np.array(mechanism.estimate(reports, range(kinds))) - 30_000 * (np.arange(kinds) == 1)
    assert np.abs(errors).max() < mechanism.margin(private) < 1000
    for epsilon in ("1e-6", "1", "1e6"):
        assert 0 < math.log1p(RandomizedResponse(epsilon)._odds - 1) < float(epsilon)


def test_an_absent_unit_answers_by_default_so_the_number_of_reports_is_public():
    def codes(**columns):
        return units(**columns).answers("smokes", "id", ["a", "b", "c"])._values.tolist()

    assert codes(id=["c", "z"], smokes=[True, True]) == [0, 0, 1]
    assert codes(id=["c", "a", "c"], smokes=[True, True, False]) == [1, 0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mechanism", "chance"),
    [
        (Exponential(1), lambda gap: 1 / (1 + math.exp(gap))),
        (ReportNoisyMax(1), lambda gap: math.exp(-gap) / 2),
    ],
)
def test_selection_pays_the_factor_of_two(mechanism, chance):
    picks = np.bincount(repeat(mechanism, declare.scores([0, 6], sensitivity=3), 3000))
    for gap in (0.5, 1, 2):
        assert fits(picks, [chance(gap), 1 - chance(gap)]) == (gap == 1)


@pytest.mark.parametrize("hits", [1, 3])
def test_sparse_vector_has_the_noise_that_its_argument_needs(hits):
    mechanism, private = SparseVector(1, threshold=0, hits=hits), declare.scores([-6])
    once, each = (float(noise.scale) * private.step / 2**20 for noise in mechanism._noises(private))
    assert 0.999 < 1 / once + 2 * hits / each <= 1
    above = np.bincount(list(map(len, repeat(mechanism, private, 5000))))
    for factor in (0.7, 1, 1.5):
        a, b = once * factor, each * factor
        tail = (b**2 * math.exp(-6 / b) - a**2 * math.exp(-6 / a)) / (2 * (b**2 - a**2))
        assert fits(above, [1 - tail, tail]) == (factor == 1)
    far = mechanism.margin(declare.scores([0] * 6))
    found = repeat(mechanism, declare.scores([-far, far, -far, far, far, far]), 200)
    assert found.count([1, 3, 4][:hits]) >= 190


def test_sample_and_aggregate_deals_each_unit_by_itself():
    sizes = []
    mechanism = SampleAndAggregate(1, blocks=50)
    private = units(x=[7] * 1000).estimator(lambda rows: sizes.append(len(rows)) or rows[0]["x"], (5, 15))
    errors = np.array(repeat(mechanism, private, 400)) - 7
    assert errors.std() == pytest.approx(math.sqrt(2) * 10 / 50, rel=0.15)
    assert np.mean(np.abs(errors) > mechanism.margin(private)) < 0.08
    assert np.var(sizes) == pytest.approx(20 * 49 / 50, rel=0.05)  # binomial; equal blocks would give 0


def test_propose_test_release():
    mechanism = ProposeTestRelease(1, "0.05")
    unsafe = repeat(mechanism, declare.proposal("secret", distance=0), 4000)
    assert 0.05 / math.e < unsafe.count("secret") / 4000 < 0.05  # a threshold off by one falls outside
    assert "withheld if 5 units" in mechanism.accuracy(declare.proposal("secret", 0))
    assert repeat(mechanism, declare.proposal("safe", distance=5), 1000).count("safe") > 950
    assert repeat(mechanism, units(x=["a"] * 40 + ["b"]).mode("x"), 9) == ["a"] * 9
    means = repeat(mechanism, units(x=[12, 16] * 100).mean("x", (10, 20), at_least=100), 2000)
    assert np.mean(means) == pytest.approx(14, abs=0.02)
    assert np.std(means) == pytest.approx(math.sqrt(2) * 0.1 / 0.5, rel=0.07)


def test_proposals_hold_between_all_small_neighbours():
    for low in range(5):
        for high in range(5):
            for added in (0, 9):
                tables = [units(x=[0] * low + [9] * high + extra) for extra in ([], [added])]
                for make in (
                    lambda t: t.mode("x"),
                    lambda t: t.mean("x", (0, 9), 1),
                    lambda t: t.mean("x", (0, 9), 3),
                ):
                    before, after = map(make, tables)
                    assert before._moved(before._reading(), after._reading()) <= 1
    flips = declare.proposal("a", 1)
    assert flips._moved(flips._reading(), declare.proposal("b", 0)._reading()) > 1
    assert units(x=[1.0, 1, 1]).mode("x")._reading() == (1, 0)


def test_personal_budgets_set_the_chance_of_being_sampled():
    own = [None, -1, 0.5, 1.5, 2, math.inf]
    table = units(epsilon=own * 3000, group=list(range(6)) * 3000)
    private = table.budgeted("epsilon", lambda sample: sample.histogram("group", range(6)))
    mechanism = Personalized(Geometric(2))
    chances = [0, 0, math.expm1(0.5) / math.expm1(2), math.expm1(1.5) / math.expm1(2), 1, 1]
    assert np.array(repeat(mechanism, private, 1)[0]) / 3000 == pytest.approx(chances, abs=0.025)
    assert mechanism.cost() == Loss("epsilon", Fraction(2))


def test_costs_in_each_currency():
    half, delta = Fraction(1, 2), Fraction(1, 10**6)
    assert Laplace("0.5").cost("rho") == Loss("rho", half**2 / 2)
    assert Exponential(0.5).cost("rho") == Loss("rho", half**2 / 8)
    assert ReportNoisyMax(0.5).cost("rho") == Loss("rho", half**2 / 2)
    assert ProposeTestRelease(0.5, 1e-6).cost("rho") == Loss("rho", half**2 / 2, delta)
    gaussian = Gaussian(epsilon=0.5, delta=1e-6)
    assert gaussian.cost() == Loss("epsilon", half, delta)
    assert 0.499 < epsilon_for_rho(gaussian.cost("rho").amount, delta) <= 0.5
    meter = Meter(Loss("epsilon", Fraction(1), delta), SeededSource(0))
    with pytest.raises(InputError, match="concentrate"):
        meter.run(Gaussian(rho=0.01), declare.counts(0), "count")
    meter.concentrate()
    before = meter.left.amount
    meter.run(Gaussian(rho=0.01), declare.counts(0), "count")
    assert before - meter.left.amount == Fraction(1, 100)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Laplace(0),
        lambda: Laplace(math.nan),
        lambda: Gaussian(epsilon=1),
        lambda: Gaussian(epsilon=1, delta=0),
        lambda: ProposeTestRelease(1, 0),
        lambda: SparseVector(1, 5, hits=0),
        lambda: AboveThreshold(1, math.nan),
        lambda: SampleAndAggregate(1, blocks=0),
        lambda: Personalized(Gaussian(rho=1)),
        lambda: Laplace(1).apply(3),
        lambda: Laplace(1).apply(declare.reals([1, 2], 1, norm=2)),
        lambda: Laplace(1).apply(declare.scores([1, 2])),
        lambda: Geometric(1).apply(declare.reals(1.5, 1)),
        lambda: Exponential(1).apply(declare.scores([])),
        lambda: Laplace(1).apply(declare.counts(1), source=0),
        lambda: declare.reals(1, 0),
        lambda: declare.reals(["a"], 1),
        lambda: declare.reals([[1], [1, 2]], 1),
        lambda: declare.answers(1, 5),
        lambda: declare.counts([0.9, 0.9]),
        lambda: declare.answers(1, [1, 1]),
        lambda: units(x=[1]).sum("x", (3, 3)),
    ],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(InputError):
        mistake()


@pytest.mark.slow
def test_a_custom_plan_goes_through_the_gate_and_is_labelled_as_trusted(shop):
    plan = custom_plan(shop.project, every_mechanism, epsilon=len(TOOLBOX), delta="4e-6")
    assert "trusted code" in str(plan)
    assert "within ±300 (95%)" in str(plan)
    assert spent(shop.project) == 0
    first, second = plan.release(), plan.release()
    assert spent(shop.project) == 2 * len(TOOLBOX)
    assert not second.reused and first.to_dicts() != second.to_dicts()
    assert first.label.private and "trusted code" in first.label.notes[0]
    assert [one.name for one in first.label.mechanisms] == [one.name for one, _ in TOOLBOX]
    assert len(first.label.accuracy) == len(TOOLBOX)
    assert shop.project.recall(1).to_dicts() == first.to_dicts()
    with pytest.raises(BudgetError):
        custom_plan(shop.project, every_mechanism, epsilon=999, delta="4e-6").release()


@pytest.fixture
def project(tmp_path):
    return project_of(tmp_path, pd.DataFrame({"u": [1, 1, 2, 3], "x": [1.0, 2.0, 9.0, None]}), unit="u")


def count(tables, meter):
    return meter.run(Geometric(1), tables["t"].count(), "count")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda t, m: {"n": count(t, m) + count(t, m)}, "would cost epsilon 1"),
        (lambda t, m: {"n": Geometric(1).apply(t["t"].count())}, "uncharged"),
        (lambda t, m: {"n": t["t"].count()}, "going through meter.run"),
        (lambda t, m: {"n": t["tt"]}, "Did you mean 't'"),
        (lambda t, m: t["t"].where(lambda row: row["xx"]), "Did you mean 'x'"),
        (lambda t, m: t["t"].where(lambda row: row.x > 0), "no attribute 'x'"),
        (lambda t, m: t["t"].sum(lambda rows: rows["x"], (0, 1)), "list indices"),
        (lambda t, m: {"n": 1 / len(t["t"].trusted_rows())}, "on empty tables"),
        (lambda t, m: {"a": [1], "b": [1, 2]}, "one length"),
        (count, "not a table"),
    ],
)
def test_a_rehearsal_finds_mistakes_before_the_charge(project, function, message):
    with pytest.raises(InputError, match=message):
        custom_plan(project, function, epsilon=1).release()
    assert spent(project) == 0
    assert isinstance(Geometric(1).apply(declare.counts(0)), int)


def test_a_rehearsal_allows_a_lookup_to_miss_its_made_up_value(project):
    def weighed(tables, meter):
        total = tables["t"].sum(lambda rows: 2 * {9.0: 1}.get(rows[0]["x"]), (0, 2))
        return {"total": round(meter.run(Laplace(900), total, "sum"))}

    assert custom_plan(project, weighed, epsilon=900).release(seed=0).to_dicts() == [{"total": 2}]


def test_a_failure_on_real_data_keeps_the_charge_and_quotes_no_value(project):
    def fussy(tables, meter):
        for rows in tables["t"].trusted_rows()[1:]:
            raise ValueError(rows[0]["x"])
        return {"n": 0}

    with pytest.raises(ReleaseError, match=r"^\D*ValueError\D*$"):
        custom_plan(project, fussy, epsilon=1).release()
    assert spent(project) == 1


def test_results_become_tables_and_units_are_clamped_whole(project):
    def report(tables, meter):
        total = meter.run(Laplace(900), tables["t"].sum("x", (0, 4)), "sum")
        return {
            "key": ["a", None],
            "total": round(total),
            "mixed": np.array([1, 2.5]),
            "flag": [np.True_, None],
        }

    assert custom_plan(project, report, epsilon=900, reads={"T": "x"}).release(seed=0).to_dicts() == [
        {"key": "a", "total": 7, "mixed": 1.0, "flag": True},
        {"key": None, "total": 7, "mixed": 2.5, "flag": None},
    ]
    assert custom_plan(project, lambda *_: [], epsilon=1).release().to_dicts() == []
