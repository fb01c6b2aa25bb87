"""A user's model cannot reach from one unit to another."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import grad, vmap
from torch.nn import functional

from dither._internal.learn.isolation import isolated
from dither._internal.learn.recipe import Recipe
from dither._internal.mechanisms.training import RADIUS
from dither._internal.relational.examples import Examples

pytestmark = pytest.mark.xdist_group("torch")

# Each takes a unit's own table of 5 by 2, and two of its indices.
SHIFTED = {
    "embedding": lambda table, at: functional.embedding(at, table),
    "embedding by name": lambda table, at: torch.embedding(indices=at, weight=table),
    "embedding as an operator": lambda table, at: torch.ops.aten.embedding.default(table, at),
    "index_fill": lambda table, at: table.index_fill(0, at, 9),
    "index_fill by name": lambda table, at: torch.index_fill(input=table.T, dim=-1, index=at, value=9),
    "index_fill_": lambda table, at: table.clone().index_fill_(0, at, 9) + 1,
}
CHECKED = {
    "index_fill_ from a tensor": lambda table, at: table.clone().index_fill_(0, at, table[0, 0]),
    "index": lambda table, at: table[at],
    "index_select": lambda table, at: table.index_select(0, at),
    "index_add": lambda table, at: table.index_add(0, at, table[:2]),
    "index_copy": lambda table, at: table.index_copy(0, at, table[:2]),
    "index_put": lambda table, at: table.index_put((at,), table[:2], accumulate=True),
    "gather": lambda table, at: table.gather(0, at[None]),
    "scatter": lambda table, at: table.scatter(0, at[None], table[:1]),
    "scatter_add": lambda table, at: table.scatter_add(0, at[None], table[:1]),
    "scatter_reduce": lambda table, at: table.scatter_reduce(0, at[None], table[:1], "sum"),
    "take_along_dim": lambda table, at: table.take_along_dim(at[None], 0),
    "cross_entropy": lambda table, at: functional.cross_entropy(table.T, at),
    "embedding_bag": lambda table, at: functional.embedding_bag(at[None], table),
    "grid_sample": lambda table, at: functional.grid_sample(
        table[None, None], at.float().view(1, 1, 1, 2), align_corners=True
    ),
}


def reaches_others(operation, wrap):
    """Whether an index of the middle unit changes the gradient of a neighbour. An error drops that unit alone."""
    tables, at = torch.arange(30.0).view(3, 5, 2) / 30, torch.tensor([[0, 1], [2, 3], [0, 1]])
    gradients = vmap(wrap(grad(lambda table, at: (operation(table, at) ** 2).sum())))
    before = gradients(tables, at)
    for stray in (-6, -1, 5, 7):
        at[1, 0] = stray
        try:
            after = gradients(tables, at)
        except (IndexError, RuntimeError):
            continue
        if not torch.equal(before[::2], after[::2]):
            return True
    return False


def guarded(function):
    return isolated(None, lambda _, *batch: function(*batch))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", [*SHIFTED, *CHECKED])
def test_an_index_out_of_range_stays_within_its_unit(name):
    operation = (SHIFTED | CHECKED)[name]
    assert not reaches_others(operation, guarded)
    assert reaches_others(operation, lambda function: function) == (name in SHIFTED)


@pytest.mark.parametrize("name", SHIFTED)
def test_indices_in_range_mean_what_they_did(name):
    table, at = torch.arange(10.0).view(5, 2), torch.tensor([4, -2 if "fill" in name else 0])
    assert torch.equal(guarded(SHIFTED[name])(table, at), SHIFTED[name](table, at))


def summed(model, method, x, y, owners=None):
    found = []

    def mean(summands):
        found.append(summands._sum(np.arange(summands._units), None))
        return found[0] * 0.0

    recipe = Recipe(method, None, None, 1, None, 1.0, 1 if owners is None else 4, 4, 0.1, "cpu")
    examples = Examples.of([np.float32(x), np.float32(y)], owners)
    recipe.stepper(model, examples)(type("Steps", (), {"expected": 12.0, "mean": staticmethod(mean)})())
    return found[0]


class Lookup(nn.Embedding):
    def forward(self, x):
        return super().forward(x[:, 0].long())


def test_a_unit_cannot_train_the_copies_of_others():
    torch.manual_seed(0)
    model, owners = Lookup(5, 1), np.arange(44) // 4
    x, y = np.r_[1, 6, 11, 16, np.ones(40)][:, None], np.r_[np.full(4, -1000), np.full(40, 3)]
    moved = summed(model, "fedavg", x, y, owners) - summed(model, "fedavg", x[4:], y[4:], owners[4:])
    assert 0.9 * RADIUS < np.linalg.norm(moved) <= RADIUS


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
    each = summed(model, "sgd", np.ones((1, 1)), np.ones(1))
    assert each.any() and np.array_equal(summed(model, "sgd", np.ones((70, 1)), np.ones(70)), 70 * each)
    assert all(map(torch.equal, before, model.buffers())) and not model.deep["warm-up"].calls.any()


@pytest.mark.parametrize("padding", ["border", "reflection"])
def test_a_place_that_is_not_a_number_does_not_crash(padding):
    def slope(image, grid):
        return grad(
            lambda at: functional.grid_sample(image, at, padding_mode=padding, align_corners=True).sum()
        )(grid)

    image, grids = (
        torch.arange(9.0).view(1, 1, 3, 3),
        torch.tensor([torch.nan, 0.25]).view(2, 1, 1, 1, 1).expand(-1, -1, -1, -1, 2),
    )
    assert vmap(guarded(slope), (None, 0))(image, grids).flatten().tolist() == [0, 0, 1, 3]
