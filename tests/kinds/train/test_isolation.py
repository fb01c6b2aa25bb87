"""A user's model cannot reach from one unit to another."""

import random
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import project_of
from torch import nn
from torch.func import vmap
from torch.nn import functional as F

import dither
from dither import InputError
from dither._internal.core.mechanisms.sampled_sums import RADIUS
from dither._internal.dpsgd.trusted.dp_step import detached
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.kinds.train.trusted import separable
from dither._internal.kinds.train.trusted.recipe import Recipe
from dither._internal.kinds.train.trusted.traced_program import trace

pytestmark = [
    pytest.mark.xdist_group("torch"),
    pytest.mark.filterwarnings("ignore:There is a performance drop"),
]


class Model(nn.Module):
    """`function` gets the features mixed by a layer, the features, and the other layers. Its results are summed."""

    def __init__(self, function, *layers):
        torch.manual_seed(0)
        super().__init__()
        self.function, self.first, self.layers = function, nn.Linear(4, 4), nn.ModuleList(layers)

    def forward(self, x):
        results = self.function(self.first(x), x, *self.layers)
        return torch.stack([(each.float() ** 2).mean() for each in results]).sum().expand(len(x))


def recipe(method="sgd", per_unit=2):
    return Recipe(method, None, None, 1, None, 1e-3, per_unit, 4, 1e-4, "cpu")


def traced(model):
    examples = Examples.of([np.zeros((1, 4), np.float32), np.zeros(1, np.float32)])
    return trace(partial(recipe()._vector, model), list(detached(model).values()), examples, 2)


def assigned(h):
    made = h.clone()
    made[0], made[:, 1:3] = h[1], h[:, :2]
    return [made]


def image(h):
    return h.view(2, 1, 2, 2)


def at(x):
    return x[:, 0].long()


# fmt: off
BATCHED = {
    "shapes": lambda: Model(lambda h, x: [
        h.T @ h, h.flip(0) * h, h.roll(1, 1) * h, torch.cat([h, x]), *h.split(2, 1), *h.split([1, 3], 1), *h.unbind(),
        F.pad(h, (1, 1)), h.repeat(2, 1), h.tril(), h.triu(), h[None].transpose(0, 2).squeeze(), h[0] @ h[1],
        h @ h[0], h[None] @ h.T[None], torch.baddbmm(h[None, :, :2], h[None], h.T[None]),
        h.clone().fill_(2) * h, h.clone().zero_() + h, h.detach() * h[...],
    ]),
    "constants": lambda: Model(lambda h, x: [
        h * torch.arange(4), h + torch.full((4,), 2.0), h * torch.full_like(h, 2), h + h.new_full((4,), 2),
        h + h.new_ones(4), h + h.new_zeros(4), h + torch.ones(4), h + torch.zeros(4), h * torch.tensor([2.0]),
    ]),
    "arithmetic": lambda: Model(lambda h, x: [
        h.abs().sqrt(), 1 - h, h.reciprocal(), h.exp().rsqrt(), h.expm1(), h.exp().log(), h.abs().log1p(), h.sin(),
        h.erf(), h.sign() * h, h.clamp(0, 1), h.clamp_min(0), h.clamp_max(0), h.maximum(x), h.minimum(x),
        h.nan_to_num(), h * ((h >= 0) & ~(h == 1) | (h != 2) & (h <= 0)), h * h.isinf().logical_or(h < 0),
        h.var(1), h.std(1), h.amax(1), h.amin(1), h.max(), h.min(), h[:, 0] * h.argmax(1), h.cumsum(1),
        h.logsumexp(1), h.norm(dim=1),
    ]),
    "activations": lambda: Model(lambda h, x, prelu: [
        F.elu(h), F.gelu(h), F.hardtanh(h), F.leaky_relu(h), F.relu(h), h.sigmoid(), F.silu(h), F.softplus(h),
        h.tanh(), F.logsigmoid(h), h.softmax(1), F.hardswish(h), F.mish(h), prelu(h),
    ], nn.PReLU()),
    "images": lambda: Model(lambda h, x, conv, norm: [
        F.max_pool2d(norm(conv(image(h))), 2), F.avg_pool2d(image(h), 2), F.adaptive_avg_pool2d(image(h), (2, 1)),
    ], nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4)),
    "sequences": lambda: Model(lambda h, x, cell, attention: [
        cell(h, h), attention(h[None]), F.scaled_dot_product_attention(h, h, h),
    ], nn.GRUCell(4, 4), nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)),
    "losses": lambda: Model(lambda h, x: [
        F.binary_cross_entropy_with_logits(h, x), F.huber_loss(h, x), F.mse_loss(h, x), F.smooth_l1_loss(h, x),
    ]),
    "embedding": lambda: Model(lambda h, x, table: [table(at(x)) * h], nn.Embedding(5, 4)),
    "gather": lambda: Model(lambda h, x: [h.gather(1, at(x)[:, None])]),
    "scatter": lambda: Model(lambda h, x: [h.scatter(1, at(x)[:, None], h[:, :1] * 2)]),
    "index": lambda: Model(lambda h, x: [h.T[at(x)]]),
    "index_select": lambda: Model(lambda h, x: [h.index_select(1, at(x))]),
    "cross_entropy": lambda: Model(lambda h, x: [F.cross_entropy(h, at(x))]),
    "binary": lambda: Model(lambda h, x: [F.binary_cross_entropy(h.sigmoid(), x / 4)]),
}
ALONE = {
    "index_fill": lambda h, x: [h.index_fill(1, at(x), 0.0)],
    "assignment": lambda h, x: assigned(h),
    "sort": lambda h, x: [h.sort(1).values * x],
    "a drawn index": lambda h, x: [h.gather(1, (3 * torch.rand(2, 1) + x[:, :1]).long())],
    "randperm": lambda h, x: [h[:, torch.randperm(4)] * x],
    "grid_sample": lambda h, x: [F.grid_sample(image(h), x[:, :2].view(2, 1, 1, 2), "bilinear", "border", True)],
    "Python's draws": lambda h, x: [h * random.random()],
}
# fmt: on
HOSTILE = [-6, -1, 4, 5, 7, 17, 1e30, np.nan, np.inf]


@pytest.fixture(scope="module")
def programs():
    models = {name: make() for name, make in BATCHED.items()}
    return {name: (traced(model), list(detached(model).values())) for name, model in models.items()}


@pytest.mark.slow
def test_every_listed_operation_is_tried(programs):
    used = {separable.operation(node) for program, _ in programs.values() for node in program.run.graph.nodes}
    assert (separable.TOTAL | separable.CHECKED | separable.IN_RANGE) - used == set()


@pytest.mark.parametrize("name", BATCHED)
def test_among_hostile_units_each_gets_what_it_would_alone(programs, name):
    program, weights = programs[name]
    assert program.batches
    x, y = 3.9 * torch.rand(3, 2, 4, generator=torch.Generator().manual_seed(0)), torch.zeros(3, 2)
    alone = [program.run(weights, [x[i], y[i]]) for i in (0, 2)]
    for value in [1, *HOSTILE]:
        x[1] = value
        try:
            together = vmap(program.run, in_dims=(None, 0))(weights, [x, y])
        except (IndexError, RuntimeError):
            with pytest.raises((IndexError, RuntimeError)):  # so halving drops that unit, and no other
                program.run(weights, [x[1], y[1]])
            continue
        for i, own in zip((0, 2), alone, strict=True):
            assert all(
                torch.allclose(a[i], b, rtol=1e-3, atol=1e-4) for a, b in zip(together, own, strict=True)
            )


def summed(model, x, method="sgd", owners=None, seed=None):
    found = []

    def mean(summands):
        found.append(summands._sum(np.arange(summands._units), seed))
        return found[0] * 0.0

    examples = Examples.of([np.float32(x), np.full(len(x), -50, np.float32)], owners)
    steps = type("Steps", (), {"expected": 12.0, "mean": staticmethod(mean)})()
    recipe(method, 2 if owners is None else 4).stepper(model, examples)(steps)
    return found[0]


def moved(model, value, **options):
    """By a unit that comes before all the others, in clips."""
    x = np.random.default_rng(0).random((40, 4))
    before = summed(model, x, **options)
    assert before.any()
    return np.linalg.norm(summed(model, np.insert(x, 0, value, axis=0), **options) - before) / RADIUS


@pytest.mark.slow
@pytest.mark.parametrize("name", ALONE)
def test_any_other_program_runs_on_one_unit_at_a_time(name):
    model = Model(ALONE[name])
    assert not traced(model).batches
    assert 0.9 < max(moved(model, value) for value in (0.5, 17, np.nan)) <= 1


class Filling(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(h, i):
        return h.index_fill(0, i, 0.0)

    @staticmethod
    def setup_context(context, inputs, output):
        pass

    @staticmethod
    def backward(context, slope):
        return slope, None


def filling():
    return Model(lambda h, x: [Filling.apply(h[0, :2], at(x)[:1])])


@pytest.mark.slow
def test_an_index_inside_a_function_of_the_users_own_stays_within_its_unit():
    assert max(moved(filling(), value) for value in (1, 2, 3, 9, 17)) <= 1


@pytest.mark.slow
def test_that_index_would_reach_other_units_if_it_were_batched(monkeypatch):
    monkeypatch.setattr(separable, "TOTAL", separable.TOTAL | {"index_fill"})
    assert max(moved(filling(), value) for value in (2, 3, 9, 17)) > 1


def reseeding(h, x):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return [h + torch.randn(())]


def counting(h, x, calls=[]):  # noqa: B006
    calls.append(1)
    return [h + len(calls)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (reseeding, "setting a seed"),
        (counting, "in a global"),
        (lambda h, x: [h * torch.tensor(x.tolist())], "through NumPy"),
        (lambda h, x: [h + torch.randn(4, generator=torch.Generator())], "generator of its own"),
        (lambda h, x: [h if x.sum() >= 0 else -h], "depend on the rows' values"),
        (lambda h, x: [h[x >= 0]], "depend on the rows' values"),
    ],
)
def test_code_that_its_operations_do_not_describe_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        traced(Model(function))


@pytest.mark.slow
def test_a_seed_that_goes_unnoticed_still_leaves_each_unit_its_own_draws(monkeypatch):
    monkeypatch.setattr("dither._internal.kinds.train.trusted.traced_program._TRIALS", 0)
    model, x = Model(reseeding), np.ones((1, 4))
    assert len({summed(model, x, seed=seed).tobytes() for seed in range(3)}) == 3
    assert moved(model, 0.5) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("function", [lambda h, x: [F.dropout(h + torch.randn_like(h))], ALONE["randperm"]])
def test_units_have_draws_of_their_own(function):
    model, x = Model(function), np.tile([0.1, 0.9, 0.4, 0.7], (30, 1))
    assert np.linalg.norm(summed(model, x, seed=1)) < 0.99 * 30 * RADIUS
    assert np.linalg.norm(summed(model, x, seed=None)) > 0.99 * 30 * RADIUS


@pytest.mark.slow
def test_a_unit_cannot_train_the_copies_of_others():
    model, owners = BATCHED["embedding"](), np.arange(44) // 4
    x = np.pad(np.r_[1, 6, 11, 16, np.ones(40)][:, None], [(0, 0), (0, 3)])
    change = summed(model, x, "fedavg", owners) - summed(model, x[4:], "fedavg", owners[4:])
    assert 0.9 * RADIUS < np.linalg.norm(change) <= RADIUS


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.deep = {"warm-up": SimpleNamespace(calls=np.zeros(1))}
        self.unused = nn.utils.parametrizations.spectral_norm(nn.Linear(30, 30)).requires_grad_(False)

    def forward(self, x):
        self.deep["warm-up"].calls += 1
        self.unused(torch.ones(30))  # which changes its buffers in place
        return super().forward(x) + 100 * (-1) ** int(self.deep["warm-up"].calls[0])


def test_a_model_cannot_count_the_chunks():
    model = Counting()
    before = [each.clone() for each in model.buffers()]
    each = summed(model, np.ones((1, 1)))
    assert each.any() and np.array_equal(summed(model, np.ones((70, 1))), 70 * each)
    assert all(map(torch.equal, before, model.buffers())) and not model.deep["warm-up"].calls.any()


def test_the_users_code_never_sees_a_row():
    seen = []

    def watching(h, x):
        seen.append(x.max().tolist())
        return [h]

    summed(Model(watching), np.full((5, 4), 1234.0))
    assert seen and max(seen) <= 1


def test_memory_that_was_not_cleared_reads_as_zeros():
    program = traced(Model(lambda h, x: [h + 0 * torch.empty(2, 4).nan_to_num(0, 0, 0)]))
    assert not any("empty" in str(node.target) for node in program.run.graph.nodes)


class Killed(BaseException):
    pass


def training(project, model=None, **options):
    return project.train("t", "y", model or nn.Linear(1, 1), epsilon=1, epochs=1, **options)


def kill(doing, share):
    if share > 0.2:
        raise Killed


@pytest.mark.parametrize(("options", "charges"), [({}, 1), ({"optimizer": torch.optim.SGD}, 2)])
def test_killed_training_starts_again_for_free_unless_its_weights_were_seen(tmp_path, options, charges):
    project = project_of(tmp_path, {"x": np.arange(1500.0), "y": 0.5})
    with pytest.raises(Killed):
        training(project, **options).release(progress=kill)
    assert training(project, **options).release().label.release == charges


def test_a_copy_made_during_training_gives_no_second_model(tmp_path):
    project = project_of(tmp_path / "one", {"x": np.arange(1500.0), "y": 0.5})

    def finish_in_a_copy(doing, share):
        if share > 0.2 and not (tmp_path / "copy").exists():
            copy = dither.open(shutil.copytree(project.folder, tmp_path / "copy"))
            assert training(copy).release().label.release == 1

    with pytest.raises(dither.LedgerError, match="old copy"):
        training(project).release(progress=finish_in_a_copy)
    assert not list(project.folder.glob(".dither/answers/1"))
