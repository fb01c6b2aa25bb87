"""Everything that imports PyTorch, which is slow to import, is tested here and by one worker."""

import random
import warnings
from fractions import Fraction

import numpy as np
import pytest

from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.sampled_sums import RADIUS, SampledSteps, Sampling
from dither._internal.core.noise import SeededSource
from dither._internal.dpsgd.trusted.batch_slots import BatchSlots
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.spec import Loss

torch = pytest.importorskip("torch")
nn, cross_entropy = torch.nn, torch.nn.functional.cross_entropy

from dither._internal.dpsgd.trusted.clip_grid import Grid  # noqa: E402
from dither._internal.dpsgd.trusted.dp_step import private_mean, private_step  # noqa: E402
from dither._internal.dpsgd.trusted.generators import SameDraws  # noqa: E402

pytestmark = pytest.mark.xdist_group("torch")


class Exact:
    """Stands in for a schedule: every unit, and no noise."""

    expected = 1

    def __init__(self, seed=None):
        self.seed = seed

    def mean(self, summands):
        self.total = summands._sum(np.arange(summands._units), self.seed)
        return self.total * summands.clip / RADIUS


def network(*more):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 9), nn.Tanh(), *more, nn.Linear(9, 3))


def classify(model, x, y):
    return cross_entropy(model(x), y)


def arrays(rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, 6)).astype(np.float32), rng.integers(3, size=rows)


def summed(model, examples, loss=classify, seed=None, **options):
    steps = Exact(seed)
    private_step(model, loss, examples, steps, **options)
    return steps.total


@pytest.mark.slow
@pytest.mark.parametrize("per_unit", [1, 3])
def test_a_step_matches_one_unit_at_a_time(per_unit):
    model, (x, y), clip = network(), arrays(150 * per_unit), 1.2
    wanted, cut = 0, 0
    for xs, ys in zip(torch.tensor(x).split(per_unit), torch.tensor(y).split(per_unit), strict=True):
        parts = torch.autograd.grad(classify(model, xs, ys), list(model.parameters()))
        gradient = torch.cat([part.flatten() for part in parts])
        wanted, cut = wanted + gradient * min(1, clip / gradient.norm()), cut + int(gradient.norm() > clip)
    assert 0 < cut < 150
    examples = Examples.of([x, y], np.arange(y.size) // per_unit)
    summed(model, examples, clip=clip, per_unit=per_unit, chunk=128)
    assert torch.allclose(torch.cat([p.grad.flatten() for p in model.parameters()]), wanted, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "label", "counts"),
    [(1e6, 0, True), (np.nan, 0, False), (np.inf, 0, False), (1, 7, False), (1, -5, False)],
)
def test_one_unit_moves_the_sum_by_at_most_the_radius_and_never_raises(value, label, counts):
    def noisy_loss(model, x, y):
        warnings.warn("a warning that values could set off", stacklevel=1)
        return classify(model, x - x.mean(0) / 2, y) * (1 + x.abs().sum())  # would mix a real batch

    model, (x, y) = network(nn.Dropout(0.2)), arrays(48)
    before = summed(model, Examples.of([x, y]), noisy_loss)
    x, y = np.insert(x, 5, value, axis=0), np.insert(y, 5, label)
    moved = int(((summed(model, Examples.of([x, y]), noisy_loss) - before) ** 2).sum())
    assert 0.99 * RADIUS**2 < moved <= RADIUS**2 if counts else moved == 0


def test_vectors_on_the_grid_are_never_too_long():
    rows = np.random.default_rng(0).normal(size=(8, 1000)) * np.geomspace(1e-3, 1e20, 8)[:, None]
    rows[5, 0], rows[6, 0], rows[7] = np.nan, np.inf, 1e30
    grid, parts = Grid([1000], 8, 2, torch.device("cpu")), [torch.tensor(rows, dtype=torch.float32)]
    each = np.array([grid.sum(parts, np.array([row])) for row in range(8)])
    squares = (each**2).sum(axis=1)
    assert (squares <= RADIUS**2).all() and (squares[1:5] > 0.999 * RADIUS**2).all() and not each[5:].any()
    assert each[0] * 2 / RADIUS == pytest.approx(rows[0], abs=3 / RADIUS)


@pytest.mark.parametrize("seated", [True, False])
def test_a_kernel_that_treats_rows_differently_does_not_let_one_unit_move_others(seated, monkeypatch):
    def uneven(x):
        return [x[:, 0] * (1 + torch.arange(len(x))[:, None] % 3 / 1000)]

    def total(x):
        private_mean(uneven, [(6,)], Examples.of([x]), steps := Exact(), clip=9, batched=True)
        return steps.total

    if not seated:
        monkeypatch.setattr(BatchSlots, "kinds", property(lambda self: np.zeros(self._rows, np.intp)))
    x, _ = arrays(48)
    assert (total(x) == total(np.insert(x, 5, 0, axis=0))).all() == seated


def test_real_steps_seat_each_unit_by_its_own_draw():
    def total(x, seed):
        uneven = lambda x: [x[:, 0] * (1 + torch.arange(len(x))[:, None] % 2)]  # noqa: E731
        private_mean(uneven, [(40,)], Examples.of([x]), steps := Exact(seed), clip=20, chunk=8, batched=True)
        return np.rint(steps.total * 20 / RADIUS)

    x = np.eye(40, dtype=np.float32)
    factors = [total(x, seed) for seed in range(5)]
    assert set(np.ravel(factors)) == {1, 2}
    assert np.mean(np.diff(factors) == 0) == pytest.approx(0.5, abs=0.12)  # 0 if units sat in order
    assert (total(x[:-1], 0)[:-1] == factors[0][:-1]).all()


@pytest.mark.parametrize("draw", [random.random, np.random.random], ids=["python", "numpy"])
def test_a_draw_that_rows_share_is_the_same_in_every_chunk_and_leaves_no_trace(draw):
    def total(seed):
        examples = Examples.of([np.eye(12, dtype=np.float32)])
        private_mean(lambda x: [x[0] * draw()], [(12,)], examples, steps := Exact(seed), chunk=4)
        return set(steps.total.tolist())

    before = random.getstate(), str(np.random.get_state())
    one, other = total(1), total(2)
    assert len(one) == len(other) == 1 and one != other
    assert before == (random.getstate(), str(np.random.get_state()))


def test_trials_give_rows_the_same_draws_by_the_kernels_of_a_real_step():
    def vector(x):
        return nn.functional.dropout(x + torch.randn(5) + torch.rand_like(x) + torch.randint(9, ()), 0.5)

    with SameDraws():
        rows = torch.func.vmap(vector, randomness="different")(torch.ones(4, 5))
    assert rows.stride(0) and (rows == rows[0]).all()


def test_a_spare_row_that_would_fail_drops_nobody():
    def vector(x):
        fails = (x.sum() == 0) | (x[0, 2] == 1)
        return [x[0] * torch.ones(1).gather(0, (fails & real).long()[None])]

    class Steps(Exact):
        def mean(self, summands):
            real.fill_(True)
            return super().mean(summands)

    real = torch.tensor(False)
    private_mean(vector, [(5,)], Examples.of([np.eye(5, dtype=np.float32)]), steps := Steps(0), chunk=8)
    assert np.rint(steps.total / RADIUS).tolist() == [1, 1, 0, 1, 1]


def test_a_loss_that_always_fails_is_not_hidden():
    with pytest.raises(RuntimeError, match="shapes"):
        summed(nn.Linear(5, 3), Examples.of(arrays(20)))


def test_weights_that_come_to_fail_on_everything_end_the_training():
    weight, steps, examples = torch.ones(1, 1), Exact(0), Examples.of([np.ones(2, np.float32)])
    private_mean(vector := lambda x: [x * torch.linalg.cholesky(weight)], [(1,)], examples, steps)
    weight.neg_()
    with pytest.raises(RuntimeError, match="positive-definite"):
        for _ in range(20):
            private_mean(vector, [(1,)], examples, steps)


@pytest.mark.slow
def test_randomness_is_each_units_own_and_leaves_no_trace():
    examples, state = Examples.of([np.zeros(400)]), torch.get_rng_state()
    totals = [
        float(private_mean(lambda x: [torch.randn(()).sign()], [()], examples, Exact(seed))[0])
        for seed in range(30)
    ]
    assert 12 < np.std(totals) < 28  # 80 if a chunk shared its draws, and 100 if chunks repeated
    assert torch.equal(state, torch.get_rng_state())


def test_private_steps_learn():
    model, (x, _) = network(), arrays(2000)
    y, optimiser = x[:, :3].argmax(axis=1), torch.optim.SGD(model.parameters(), 1)
    meter = Meter(Loss("rho", Fraction(1)), SeededSource(0))
    steps, examples = SampledSteps(meter, Sampling(2000, 300, 25), "train"), Examples.of([x, y])
    while steps.taken < 25:
        private_step(model, classify, examples, steps)
        optimiser.step()
    assert (model(torch.tensor(x)).argmax(1).numpy() == y).mean() > 0.85
