"""Every step of a stream, recorded on one data set and replayed on its hostile neighbours."""

import math
from collections import defaultdict
from fractions import Fraction
from tempfile import mkdtemp

import numpy as np
import pytest
from support import Shop, declare, make_shop

from dither._internal.audit import hostile
from dither._internal.audit.copies import Copy
from dither._internal.core.accounting import epsilon_for_rho
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counters, _encoded
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.stream.trusted.history import History
from dither._internal.project.streams import Stream
from dither._internal.spec import Loss

STEPS = 3


class Tape(Counters):
    """Records C x for each counter, step and key. Given an earlier tape, it returns that tape's outputs."""

    def __init__(self, earlier=None):
        super().__init__(Meter(Loss("rho", Fraction(10**30), Fraction(1, 2)), SeededSource(0)))
        self.earlier, self.outputs, self.inputs = earlier, {}, defaultdict(dict)

    def note(self, counter, step, increments):
        assert increments.limits == counter.limits
        size = increments._keys.size
        latest, _ = _encoded(counter.factors, step, increments, np.zeros(size, bool))
        keys = increments._keys_at(np.arange(size)).rows()
        self.inputs[counter] |= {(step, key): value for key, value in zip(keys, latest.tolist(), strict=True)}

    def output(self, name, step, draw):
        self.outputs[name, step] = self.earlier.outputs[name, step] if self.earlier else draw()
        return self.outputs[name, step]

    def running_sums(self, counter, step, increments):
        return self.output(counter.name, step, lambda: Counters.running_sums(self, counter, step, increments))

    def select_keys(self, selector, step, audiences):
        return self.output("keys", step, lambda: Counters.select_keys(self, selector, step, audiences))


def run(design, copy, folder, tape):
    """Each order's id says which batch it is in. A made-up unit's orders have one id, and are put in every batch."""
    answers, earlier = [], []
    for step in range(1, STEPS + 1):
        ids = copy.tables["orders"]["id"].data
        batch = copy.select(lambda owner: (ids % STEPS == step - 1) | (owner < 0))  # noqa: B023
        with (
            batch.written() as warehouse,
            warehouse.check({"orders": [*design.keys, *design.sums]}) as checked,
        ):
            history = History(checked.data, design.tally, earlier)
            history.add_batch("secret")
            answers.append(design.measure(history, tape, step, answers[-1] if answers else None))
            # The argument is about every key there is, whether or not its noise has been drawn yet.
            everyone = history.audiences(1, answers[-1].select(list(design.keys)).take(slice(0)))
            keys = everyone._keys_at(np.arange(everyone._keys.size))
            tape.note(design.selector.counter, step, everyone)
            for counter, increments in zip(design.counters, history.totals(keys)[1], strict=True):
                tape.note(counter, step, increments)
            for counter, increments in zip(design.band_counters, history.dropped(), strict=True):
                tape.note(counter, step, increments)
            earlier.append(folder / mkdtemp(dir=folder))
            saved = checked.scratch / "saved"
            saved.mkdir()
            history.save(saved)
            saved.replace(earlier[-1])
    return [answer.rows() for answer in answers]


def moved(one, other):
    """For each counter, how far its C x is apart over all steps and keys, as a share of its sensitivity."""
    shares = []
    for counter in one.inputs:
        a, b = one.inputs[counter], other.inputs[counter]
        squared = sum((a.get(cell, 0) - b.get(cell, 0)) ** 2 for cell in a | b)
        shares.append(Fraction(squared, counter.squared_sensitivity))
    return shares


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Shop(tmp_path_factory.mktemp("shop"), make_shop(customers=100)).project
    declare(project, "orders", "amount", bounds=[-30, 70])
    plan = Stream(project, "s").plan(
        "orders",
        steps=STEPS,
        by="country",
        sums="amount",
        max_keys=2,
        max_rows=4,
        max_batch_rows=2,
        epsilon=30,
    )
    copy = Copy.read(project._gate().warehouse, {"orders": ["id", "country", "amount"]}, 1000)
    return plan._plan.design, copy


def test_all_steps_on_hostile_neighbours(shop, tmp_path):
    (design, copy), worst = shop, []
    for data, neighbours in hostile.unit_neighbours(copy, np.random.default_rng(0)):
        recording = Tape()
        answers = run(design, data, tmp_path, recording)
        assert answers[-1] or data is not copy
        for name, neighbour in neighbours.items():
            replay = Tape(recording)
            assert run(design, neighbour, tmp_path, replay) == answers, name
            worst.append(moved(recording, replay))
    assert len(worst) == 8
    reached = np.max(worst, axis=0).tolist()
    assert reached[:5] == [1] * 5  # by selection, count, sum and the first two bands
    assert 0 < min(reached[5:]) <= max(reached[5:]) <= 1


def test_limits_that_restart_with_each_batch_are_caught(shop, tmp_path, monkeypatch):
    design, copy = shop
    honest = History.add_batch
    monkeypatch.setattr(History, "add_batch", lambda self, secret: honest(self, str(len(self._earlier))))
    unit = hostile.made_up_unit(copy, hostile._extreme(1), 100, np.random.default_rng(0))
    recording = Tape()
    run(design, copy, tmp_path, recording)
    run(design, copy.with_unit(unit), tmp_path, replay := Tape(recording))
    assert min(moved(recording, replay)[:6]) > 1


@pytest.mark.slow
@pytest.mark.parametrize("cost", [{"epsilon": 1}, {"epsilon": "1e-6", "delta": "0.4"}, {"epsilon": 900}])
def test_the_noise_and_the_threshold_fit_the_charge(tmp_path, shop_tables, cost):
    project = Shop(tmp_path, shop_tables, epsilon=1000, delta="0.5").project
    declare(project, "orders", "amount", bounds=[0, 1e50])
    plan = Stream(project, "s").plan(
        "orders", steps=9, by="note", sums="amount", max_keys=3, max_rows=7, **cost
    )
    design, label = plan._plan.design, plan.release().label
    counters = [*design.counters, *design.band_counters, design.selector.counter]
    rho = sum(counter.squared_sensitivity / (2 * counter.noise.variance) for counter in counters)
    conditioned = (math.sqrt(rho) + math.sqrt(-math.log1p(-design.selector.delta))) ** 2
    assert 0.97 * plan.cost.amount < epsilon_for_rho(conditioned, plan.cost.delta / 2) or cost.get("delta")
    assert epsilon_for_rho(conditioned, plan.cost.delta / 2) <= label.guarantee.loss.amount
    assert design.selector.delta <= plan.cost.delta / 2
