"""Training a user's network by DP-SGD, DP-FedAvg and DP-FTRL."""

import copy
import re
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from support import project_of, spent
from torch import nn

from dither import InputError
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.banded_sums import BandedSteps, Cohorts
from dither._internal.core.mechanisms.sampled_sums import RADIUS, Summands
from dither._internal.core.noise import SeededSource
from dither._internal.errors import MeterError
from dither._internal.kinds.train.trusted.opacus_gradients import by_opacus, keeps_examples_apart
from dither._internal.spec import Loss
from dither.experimental import audit_replay

DECLARED = {"a": {"bounds": [0, 100]}, "b": {"bounds": [0, 100]}, "side": {"values": ["in", "out"]}}


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def ring(count, seed=0):
    a, b = 100 * np.random.default_rng(seed).random((2, count))
    side = np.where(np.hypot(a - 50, b - 50) < 40, "in", "out")
    return pd.DataFrame({"person": np.arange(count) // 4, "a": a, "b": b, "side": side})


def network():
    return nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_of(tmp_path_factory.mktemp("ring"), ring(12_000), DECLARED, unit="person")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"per_unit": 1, "optimizer": lambda weights: torch.optim.Adam(weights, 0.05)},
        {"loss": nn.CrossEntropyLoss(), "optimizer": lambda weights: torch.optim.Adam(weights, 0.05)},
        {"method": "fedavg", "local_rate": 0.5, "local_steps": 2},
        {"method": "ftrl", "local_rate": 0.5, "local_steps": 2},
    ],
    ids=["opacus", "vmap", "fedavg", "ftrl"],
)
def test_a_copy_of_the_network_learns(project, options):
    model, rows = network(), ring(1000, 1)
    start, before = copy.deepcopy(model.state_dict()), spent(project)
    release = project.train("t", "side", model, epsilon=4, **options).release(seed=0)
    assert all(torch.equal(start[name], value) for name, value in model.state_dict().items())
    model.load_state_dict(project.recall().to_torch())
    guesses = model(torch.tensor(rows[["a", "b"]].to_numpy() / 50 - 1, dtype=torch.float32)).argmax(1)
    assert np.mean(guesses.numpy() == (rows.side == "out")) > 0.85
    assert spent(project) == before + 4
    notes = " ".join(release.label.notes)
    assert ("Against the server there is none" in notes) == ("method" in options) and "integer grid" in notes


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sgd", "fedavg", "ftrl"])
@pytest.mark.parametrize("per_unit", [1, 4])
def test_every_method_replays_on_hostile_neighbours(tmp_path, method, per_unit):
    project = project_of(tmp_path, ring(80), {"side": DECLARED["side"]}, unit="person")
    options = {
        "method": method,
        "per_unit": per_unit,
        "clip": 0.01,
        "epochs": 1,
        "batch": 10,
        "local_steps": 2,
    }
    result = audit_replay(project.train("t", "side", network(), epsilon=500, **options), seed=0)
    assert not result.findings
    assert max(one.moved for one in result.neighbours.values()) > 0.9
    assert result.neighbours["the largest removed"].steps > 2


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    "options", [{"padding": "same"}, {"padding": 2, "dilation": 2, "groups": 2}], ids=str
)
def test_opacus_gives_each_examples_own_gradient_also_after_one_raised(layout, options):
    convolutions = nn.Conv2d(1, 2, 3), nn.Conv2d(2, 4, 3, **options)
    model = nn.Sequential(*convolutions, nn.GroupNorm(1, 4), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4, 3))
    model.to(memory_format=layout)
    plain, x, y = copy.deepcopy(model), torch.randn(4, 1, 1, 4, 4), torch.tensor([[0], [1], [2], [1]])
    gradients = by_opacus(
        model, lambda module, x, y: nn.functional.cross_entropy(module(x), y, reduction="none")
    )
    with pytest.raises(IndexError):
        gradients(x, y + 5)
    x[3] = torch.nan
    found = gradients(x, y)
    for i in range(3):
        wanted = torch.autograd.grad(nn.functional.cross_entropy(plain(x[i]), y[i]), list(plain.parameters()))
        assert all(torch.allclose(a[i], b, atol=1e-5) for a, b in zip(found, wanted, strict=True))


def test_opacus_gets_no_model_that_could_mix_examples():
    class Centred(nn.Linear):
        def forward(self, x):
            return super().forward(x - x.mean(0))

    watched, twice = network(), nn.Linear(2, 2)
    watched[0].register_forward_hook(lambda _, __, output: output - output.mean(0))
    assert keeps_examples_apart(network(), 2)
    for model in (
        Centred(2, 2),
        watched,
        nn.Sequential(nn.Softmax(0)),
        nn.Flatten(0),
        nn.Sequential(twice, twice),
    ):
        assert not keeps_examples_apart(model, 2)
    assert not keeps_examples_apart(nn.Conv2d(1, 1, 3, padding=1, padding_mode="reflect"), 4)


def banded(cohorts, seed=0):
    return BandedSteps(Meter(Loss("rho", Fraction(1, 2)), SeededSource(seed)), cohorts, "")


def test_ftrl_enforces_its_turns_and_their_distance():
    steps, joined = banded(Cohorts(100, 20, 12)), []
    for _ in range(12):
        steps.mean(Summands(100, lambda units, _: joined.append(set(units)) or np.zeros(1, np.int64), 1))
    assert steps.cohorts.turns == 3
    for unit in range(100):
        turns = [step for step, units in enumerate(joined) if unit in units]
        assert len(turns) in (2, 3) and set(np.diff(turns)) == {5}
    with pytest.raises(MeterError):
        steps.mean(Summands(100, lambda *_: np.zeros(1, np.int64), 1))


def test_ftrl_noise_covers_the_worst_unit_and_cancels_in_the_running_sum():
    cohorts = Cohorts(80, 10, 24)
    column = np.pad(cohorts.bands, (0, 24 - len(cohorts.bands)))
    matrix = np.array([np.concatenate([np.zeros(t), column[: 24 - t]]) for t in range(24)]).T
    worst = max(np.linalg.norm(matrix[:, first::8].sum(axis=1)) for first in range(8))
    steps = banded(cohorts)
    assert steps.multiplier == pytest.approx(worst, rel=1e-6)  # rho of 1/2 is a deviation of one sensitivity
    sums = np.array([10 * steps.mean(Summands(80, lambda *_: np.full(4000, RADIUS), 1)) for _ in range(24)])
    assert sums.mean() == pytest.approx(1, abs=0.02)
    assert (matrix @ (sums - 1)).std() == pytest.approx(worst, rel=0.02)
    assert (sums - 1).sum(axis=0).std() < 0.6 * np.sqrt(24 * cohorts.turns)  # as independent noise would have


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: nn.Linear(3, 2), {}, "inputs of shape"),
        (lambda: nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), {}, "ModuleValidator"),
        (lambda: "model", {}, "torch.nn.Module"),
        (lambda: Remembering(n for n in ()), {}, "deepcopy fails"),
        (lambda: nn.GRU(2, 2), {}, "one unit at a time"),
        (lambda: nn.LazyLinear(2), {}, "Lazy layers"),
        (lambda: holding(torch.eye(2).to_sparse()), {}, "sparse tensor"),
        (lambda: nn.Linear(2, 1), {}, "classes 0 to 1.*the model has 1"),
        (lambda: nn.Linear(2, 1), {"loss": lambda output, y: ((output - y) ** 2).mean()}, "every target"),
        (lambda: nn.Linear(2, 1), {"loss": lambda o, y: nn.functional.l1_loss(o, y.float())}, "every target"),
        (lambda: Listing(), {}, "closure or a list"),
        (network, {"delta": 0}, "needs a delta"),
        (network, {"device": "nowhere"}, "cannot use the device"),
        (network, {"epochs": 0}, "epochs must be"),
        (network, {"method": "adam"}, "method of training"),
        (network, {"optimizer": lambda weights: 1 / 0}, "division by zero"),
    ],
)
def test_bad_requests_are_refused_while_planning(project, model, options, message):
    with pytest.raises(InputError, match=message):
        project.train("t", "side", model(), epsilon=1, **options)


def holding(buffer):
    model = network()
    model.register_buffer("held", buffer)
    return model


class Listing(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.listed = [self.weight]

    def forward(self, x):
        return x @ self.listed[0] + self.bias


@pytest.mark.slow
def test_every_declared_class_needs_an_output(tmp_path):
    project = project_of(tmp_path, ring(8).assign(side=3), {"side": {"bounds": [1, 5]}}, unit="person")
    for outputs, loss in ((5, None), (5, nn.CrossEntropyLoss()), (1, nn.BCEWithLogitsLoss())):
        with pytest.raises(InputError, match="classes 1 to 5"):
            project.train("t", "side", nn.Linear(2, outputs), loss=loss, epsilon=1)
    assert project.train("t", "side", nn.Linear(2, 6), epsilon=1).cost.amount == 1


class Recurrent(nn.GRUCell):
    def forward(self, x):
        return super().forward(x, x.new_zeros(len(x), self.hidden_size))


def test_a_cell_and_a_loss_over_pairs_are_accepted(project):
    def ranking(output, y):
        return torch.relu(1 - (output - output.T) * (y[:, None] - y))

    assert project.train("t", "side", Recurrent(2, 1), loss=ranking, epsilon=1).cost.amount == 1


@pytest.mark.slow
def test_stock_losses_do_what_they_would_on_a_whole_batch(tmp_path):
    rows = ring(2000).assign(amount=lambda rows: 0.8 * (rows.a / 50 - 1), high=lambda rows: rows.b > 75)
    project = project_of(tmp_path, rows, DECLARED, unit="person")

    def weights(target, outputs, loss, **options):
        settings = {"epochs": 6, "clip": 10, "optimizer": lambda weights: torch.optim.Adam(weights, 0.1)}
        model = nn.Linear(1, outputs)
        plan = project.train("t", target, model, columns=["a"], loss=loss, epsilon=100, **settings, **options)
        return plan.release(seed=0).to_torch()

    assert weights("amount", 1, nn.MSELoss())["weight"].item() == pytest.approx(0.8, abs=0.1)
    assert weights("high", 1, nn.BCEWithLogitsLoss())["bias"].item() == pytest.approx(-np.log(3), abs=0.3)
    balanced = nn.CrossEntropyLoss(torch.tensor([1.0, 3]))
    assert weights("high", 2, balanced, per_unit=1)["bias"].diff().item() == pytest.approx(0, abs=0.4)
    assert balanced.reduction == "mean"


def test_a_network_cannot_take_its_size_from_the_data(tmp_path):
    with pytest.raises(InputError, match="declare the values of side"):
        project_of(tmp_path, ring(8), unit="person").train("t", "side", network(), epsilon=1)


class Remembering(nn.Module):
    def __init__(self, extra=None):
        super().__init__()
        self.layer, self.seen, self.extra = nn.Linear(2, 2), [], extra
        self.register_buffer("mean", torch.zeros(2))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.mean, self.calls = 0.9 * self.mean + x.detach().mean(0), self.calls + 1
        self.seen.append(x.detach())
        return self.layer(x - self.mean + self.seen[0])


@pytest.mark.slow
def test_a_model_cannot_carry_one_unit_into_the_next_or_into_its_buffers(tmp_path):
    project = project_of(tmp_path, ring(400), DECLARED, unit="person")
    plan = project.train("t", "side", Remembering(), epsilon=500, epochs=1, batch=40, clip=0.01)
    assert not audit_replay(plan, seed=0).findings
    weights = plan.release().to_torch()
    assert not weights["calls"].any() and not weights["mean"].any()


@pytest.mark.slow
def test_the_figure_against_the_server_covers_two_contents_of_one_unit(tmp_path):
    project = project_of(tmp_path, ring(400), DECLARED, unit="person")
    plan = project.train("t", "side", network(), method="ftrl", epsilon=1, delta=1e-6, epochs=1, batch=50)
    stated = float(
        re.search(r"by epsilon (\S+) at delta 1e-6", " ".join(plan.release(seed=0).label.notes))[1]
    )
    assert 2 < stated < 2.3  # twice the distance, at a little under epsilon 1


def test_opacus_gets_no_model_with_a_hook_of_any_kind():
    model = network()
    for register in (
        model[0].register_forward_pre_hook,
        model[0].register_full_backward_pre_hook,
        nn.modules.module.register_module_forward_hook,
        nn.modules.module.register_module_full_backward_pre_hook,
    ):
        with register(lambda *_: None):
            assert not keeps_examples_apart(model, 2)
        assert keeps_examples_apart(model, 2)


class Tempered(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.heat = nn.Parameter(torch.ones(()))

    def loss(self, output, y):
        return nn.functional.cross_entropy(output * self.heat, y)


@pytest.mark.slow
def test_a_loss_may_be_part_of_the_model_but_a_closure_may_not_reach_the_original(tmp_path):
    project, model = project_of(tmp_path, ring(400), DECLARED, unit="person"), Tempered()
    train = partial(project.train, "t", "side", model, epsilon=400, epochs=1, batch=100)
    still = {"optimizer": lambda weights: torch.optim.SGD(weights, 1)}
    assert abs(train(loss=model.loss, **still).release(seed=0).to_torch()["heat"] - 1) > 0.005
    for options in (
        {"loss": lambda output, y: model.loss(output, y)},
        {"optimizer": lambda _: torch.optim.SGD(model.parameters(), 1)},
    ):
        with pytest.raises(InputError, match="closure"):
            train(**options)
    assert train(loss=lambda output, y: nn.functional.cross_entropy(output, y.to(model.weight.device))).names
