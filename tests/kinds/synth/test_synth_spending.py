"""Where synthesis spends its budget: units held to a length, lost categories, and links that would be noise."""

from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import project_of

from dither._internal.binning import lost_values
from dither._internal.binning.leaves import Leaves
from dither._internal.binning.lost_values import search_again
from dither._internal.binning.marginals import measure_marginal
from dither._internal.core.bounding import Cells, Coded, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.graphical.least_squares import Measurement
from dither._internal.graphical.shrinkage import towards_independence
from dither._internal.kinds.synth.cells import prepare
from dither._internal.kinds.synth.methods import aim
from dither._internal.kinds.synth.task import Task
from dither._internal.spec import ColumnSpec, Loss
from dither.experimental import audit_replay

CELLS, CAP = 25, 64


def records_of(owner, weight=None, **columns):
    connection = duckdb.connect()
    connection.register(
        "t", pd.DataFrame({"owner": owner, "w": 1.0 if weight is None else weight, **columns})
    )
    single = len(set(owner)) == len(owner)
    return Records.load(
        connection, "t", {name: name for name in columns}, single, None if weight is None else "w"
    )


def coded_of(owner, x, weight=None):
    records = records_of(owner, weight, x=np.asarray(x, float)).capped(CAP)
    records = records if weight is None else records.weighted(2)
    return records.coded([("x", Cells(np.arange(CELLS, dtype=float)))])


def meter_of(rho, seed=0, currency="rho"):
    return Meter(Loss(currency, Fraction(rho), Fraction(1, 10**9)), SeededSource(seed))


def measured(coded, rows, meter):
    return measure_marginal(coded, (0,), rows, meter, meter.left.amount, "test")


@pytest.fixture(scope="module")
def spread():
    owner = np.repeat(np.arange(1000), CAP)
    chances = np.arange(1, CELLS + 1) / np.arange(1, CELLS + 1).sum()
    x = np.random.default_rng(0).choice(CELLS, owner.size, p=chances)
    return coded_of(owner, x), np.bincount(x, minlength=CELLS + 2)


def test_units_marginals_are_those_of_obvious_code():
    generator = np.random.default_rng(0)
    owner, x = generator.integers(0, 30, 900), generator.integers(0, 6, 900)
    counts = pd.crosstab(owner, x).to_numpy()
    held = counts * np.minimum(1, 12 / np.linalg.norm(counts, axis=1, keepdims=True))
    bounded = coded_of(owner, x).unit_marginals((0,)).bounded(12, 2)
    assert held.sum() < 880
    assert (bounded._values * bounded.step)[:6] == pytest.approx(held.sum(axis=0), abs=0.01)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "added", [[3], [3] * CAP, [3] * 5000, list(range(CELLS)) * 200, [np.nan, 1e300] * 40]
)
def test_a_hostile_unit_moves_each_statistic_by_its_sensitivity_at_most(added, weighted):
    generator = np.random.default_rng(1)
    owner = np.append(generator.integers(1, 20, 800), [0] * len(added))  # it renumbers all the others
    x, weight = np.append(generator.integers(0, CELLS, 800), added), generator.lognormal(size=owner.size)

    def statistics(end):
        units = coded_of(owner[:end], x[:end], weight[:end] if weighted else None).unit_marginals((0,))
        return units.bounded(7.3, 2), units.length_ranks(np.geomspace(2, CAP, 41)).bounded(CAP, 1)

    for before, after in zip(statistics(800), statistics(None), strict=True):
        assert 0 < before._moved(before._reading(), after._reading()) <= 1


def test_rows_that_are_spread_out_get_less_noise_and_no_bias(spread):
    coded, truth = spread
    runs = [measured(coded, truth.sum(), meter_of("1/1000", seed)) for seed in range(12)]
    plain = meter_of(1).multiplier(Fraction(1, 1000)) * CAP
    errors = np.array([run.values - truth for run in runs])
    assert errors.std() < 0.45 * plain
    assert errors.std() == pytest.approx(np.mean([run.deviation[0] for run in runs]), rel=0.2)
    assert abs(errors.sum(axis=1).mean()) < 0.08 * truth.sum()


def test_a_rare_group_of_a_fixed_column_keeps_its_share():
    owner = np.repeat(np.arange(2000), CAP)
    coded = coded_of(owner, owner < 200)
    counts = np.mean(
        [measured(coded, owner.size, meter_of("1/200", seed)).values for seed in range(8)], axis=0
    )
    assert counts[:2] / owner.size == pytest.approx([0.9, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("amount", "currency", "steps"), [("1/1000", "rho", 2), (10, "rho", 1), ("1/10", "epsilon", 1)]
)
def test_the_cost_is_exact_and_no_length_is_sought_where_it_cannot_help(spread, amount, currency, steps):
    meter = meter_of(amount, currency=currency)
    measured(spread[0], spread[1].sum(), meter)
    assert (len(meter.steps), meter.left.amount) == (steps, 0)


@pytest.mark.slow
def test_a_plan_that_holds_units_to_a_length_passes_its_replay(tmp_path, monkeypatch):
    generator = np.random.default_rng(0)
    owner = np.repeat(np.arange(150), 16)
    rows = {"u": owner, "a": generator.integers(0, 12, owner.size), "b": generator.zipf(1.5, owner.size) % 40}
    rows["b"] = [f"v{value}" for value in rows["b"]]
    plan = project_of(tmp_path, rows, {"a": {"values": list(range(12))}}, unit="u").synth(
        "t", epsilon=25, rows=5
    )
    honest, asked = Coded.unit_marginals, []
    monkeypatch.setattr(Coded, "unit_marginals", lambda self, each: asked.append(each) or honest(self, each))
    assert not audit_replay(plan, seed=0).findings
    assert asked


def first_search(values, listed):
    """As a first search would leave a column, had it found these values."""
    counts = [np.count_nonzero(values == value) for value in listed]
    mass = np.array([*counts, values.size - sum(counts), 0.0])
    return Leaves(ColumnSpec(type="text"), Cells(np.array(listed, object)), mass, np.full(mass.size, 100.0))


def test_a_second_search_finds_lost_categories_and_spares_identifiers():
    kinds = np.repeat(list("abcdef"), [3000, 1000, 400, 300, 299, 1])
    ids = np.array([f"id{i}" for i in range(kinds.size)])
    leaves = {"kind": first_search(kinds, ["a", "b"]), "id": first_search(ids, [])}
    meter = meter_of("1/100")
    found = search_again(records_of(range(5000), kind=kinds, id=ids), leaves, meter, 5000)
    assert found["kind"].cells.listed.tolist() == list("abcde")
    assert found["kind"].mass == pytest.approx([3000, 1000, 400, 300, 299, 0, 0], abs=100)
    assert found["id"] is leaves["id"] and len(meter.steps) == 2


def test_like_columns_lend_values_but_none_is_invented():
    first = np.repeat(["a", "b", "lent", "absent"], 1250)
    second = np.array([*np.repeat(["a", "b", "lent"], [2000, 2000, 700]), *(f"rare{i}" for i in range(300))])
    leaves = {"x": first_search(first, ["a", "b", "lent", "absent"]), "y": first_search(second, ["a", "b"])}
    records = records_of(range(5000), x=first, y=second)
    # So small a delta puts the threshold beyond what the value could pass by itself.
    meter = Meter(Loss("rho", Fraction(1, 300), Fraction(1, 10**200)), SeededSource(0))
    assert search_again(records, leaves, meter, 5000)["y"].cells.listed.tolist() == ["a", "b", "lent"]
    meter = Meter(Loss("rho", Fraction(1, 300), Fraction(1, 10**200)), SeededSource(0))
    assert search_again(records, {"y": leaves["y"]}, meter, 5000)["y"].cells.listed.tolist() == ["a", "b"]


def shrinking_errors(joint, rows, deviation):
    """The mean L1 error of a noisy table, as measured and once shrunk."""
    generator, errors = np.random.default_rng(0), []
    for _ in range(50):
        seen = Measurement(joint * rows + generator.normal(0, deviation, joint.shape), deviation)
        shrunk = towards_independence(seen, joint)
        for axis in range(joint.ndim):
            others = tuple(set(range(joint.ndim)) - {axis})
            assert shrunk.counts.sum(axis=others) == pytest.approx(seen.counts.sum(axis=others))
        errors.append([np.abs(each.counts - joint * rows).sum() for each in (seen, shrunk)])
    return np.mean(errors, axis=0)


@pytest.mark.parametrize("shape", [(8, 8), (4, 4, 4)])
def test_a_link_that_is_all_noise_is_shrunk_away(shape):
    raw, shrunk = shrinking_errors(np.full(shape, 1 / 64), 5000, 50)
    assert shrunk < 0.6 * raw


def test_a_strong_link_is_not_shrunk_even_in_a_rare_category():
    raw, shrunk = shrinking_errors(np.diag([0.5, 0.3, 0.15, 0.05]), 5000, 20)
    assert shrunk < 1.05 * raw


def task_of(rows, columns=12):
    codes = np.random.default_rng(0).integers(0, 3, (columns, rows))
    codes[1] = codes[0]
    singles = {(i,): Measurement(np.bincount(column).astype(float), 50) for i, column in enumerate(codes)}
    meter, data = meter_of("1/100"), Coded(list(codes), None, (3,) * columns, 1, 1)
    return Task(data, meter, meter.left.amount, np.random.default_rng(0), lambda *_: None, columns, singles)


def test_a_small_table_spends_on_single_columns_and_a_large_one_on_links():
    task = task_of(400)
    aim.learn(task)
    spent = sum(step.cost.amount for step in task.meter.steps if step.purpose == "measure single columns")
    assert 0.7 * task.budget < spent < task.spent <= task.budget
    assert sum(len(clique) > 1 for clique in task.measurements) <= 1
    assert aim._worth_measuring(task_of(20_000)) == (36, 1)


def test_rows_that_discovery_lost_do_not_shorten_the_copy():
    kinds = np.repeat(["a", "b"], 400)
    leaves = {name: first_search(kinds, ["a", "b"]) for name in "xy"}
    records, steering = records_of(range(800), x=kinds, y=kinds), {"target": None, "together": ()}
    generator, meter = np.random.default_rng(0), meter_of(1)
    task, _ = prepare(records, leaves, None, 1000, meter, generator, print, with_views=False, **steering)
    assert task.rows == pytest.approx(1000)
    assert task.measurements[0,].deviation > 50


@pytest.mark.slow
def test_a_plan_that_searches_again_and_lends_values_passes_its_replay(tmp_path, monkeypatch):
    generator = np.random.default_rng(0)
    rows = {name: [f"v{value}" for value in generator.zipf(1.4, 900) % 200] for name in ("first", "second")}
    rows["second"] = [value if value != "v3" else "v1" for value in rows["second"]]
    plan = project_of(tmp_path, {"u": np.arange(900) // 2, **rows}, unit="u").synth("t", epsilon=8, rows=5)
    honest, lent = lost_values._with_counts, []
    monkeypatch.setattr(lost_values, "_with_counts", lambda *given: lent.append(given[2]) or honest(*given))
    assert not audit_replay(plan, seed=0).findings
    assert any(lent)
