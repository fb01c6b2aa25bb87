"""One private step in PyTorch: a vector for each sampled unit, clipped, put on a grid, summed and noised.

Privacy. The function of a unit is Dither's own, or a program from `kinds.train.trusted.traced_program`, and keeps
nothing from one call to the next. `torch.func.vmap` runs it as if on one unit at a time. Each vector is then cut to
RADIUS grid points and summed exactly. A unit whose vector is not finite, or whose values make the function raise, adds
zero, and warnings are dropped. `generators` seeds dropout and the like in secret, and `batch_slots` keeps a unit's
rounding apart from who else was sampled.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from dither._internal.arrays import Indices
from dither._internal.core.mechanisms.sampled_sums import Summands
from dither._internal.dpsgd.trusted.batch_slots import BatchSlots
from dither._internal.dpsgd.trusted.clip_grid import Grid
from dither._internal.dpsgd.trusted.examples import Arrays, Examples
from dither._internal.dpsgd.trusted.generators import SameDraws, sealed, seed_all

Device = str | torch.device
UnitLoss = Callable[..., Tensor]
"""Called as loss(module, *tensors) with one unit's examples as a batch, and returns their mean loss."""
UnitVector = Callable[..., Sequence[Tensor]]
"""Called with one unit's examples as a batch. The tensors that it returns are clipped together, as one vector."""

_BLANK_TRIES = 8  # a function that fails on blanks with so many seeds is taken to fail on everything
_BLANK_EVERY = 16  # steps, since weights that overflow can make it so


class Steps(Protocol):
    """A paid schedule, such as `core.mechanisms.sampled_sums.SampledSteps`."""

    @property
    def expected(self) -> float: ...

    def mean(self, summands: Summands) -> NDArray[np.float64]: ...


_SEATINGS: WeakKeyDictionary[Steps, dict[object, BatchSlots]] = WeakKeyDictionary()
"""Kept for as long as a schedule lasts, whose steps must all run one function."""


def private_step(module: nn.Module, loss: UnitLoss, examples: Examples, steps: Steps, **options: Any) -> None:
    """`private_gradient`, for a loss and a module that are trusted to keep no state and to index nothing."""
    gradient, weights = gradient_of(module, loss), detached(module)
    private_gradient(
        module, lambda *batch: list(gradient(weights, *batch).values()), examples, steps, **options
    )


def private_gradient(
    module: nn.Module, vector: UnitVector, examples: Examples, steps: Steps, **options: Any
) -> None:
    """`private_mean` of a tensor for each trainable parameter, which is left in its `.grad`."""
    weights = trainable(module).values()
    means = private_mean(vector, [each.shape for each in weights], examples, steps, **options)
    for parameter, mean in zip(weights, means, strict=True):
        parameter.grad = mean.to(parameter.dtype)


def private_mean(
    vector: UnitVector,
    shapes: Sequence[Sequence[int]],
    examples: Examples,
    steps: Steps,
    *,
    clip: float = 1,
    per_unit: int = 1,
    device: Device = "cpu",
    chunk: int | None = None,
    batched: bool = False,
) -> list[Tensor]:
    """Take the schedule's next step on any vector, and return its noisy mean as tensors of these shapes.

    A unit's vector comes from `per_unit` draws of its examples; where it has one example, those are copies, which
    helps if the function is random. `chunk` is how many units to hold at once. A `batched` function takes a whole
    chunk in place of `vmap`, and is trusted to keep its units apart.
    """
    sizes, place = [math.prod(shape) for shape in shapes], torch.device(device)
    rows = chunk or _chunk_for(sum(sizes), steps.expected, per_unit, place)
    grid = Grid(sizes, rows, clip, place)
    apart = vector if batched else vmap(vector, randomness="different")

    def alike(*batch: Tensor) -> Sequence[Tensor]:
        """All rows get the same draws."""
        with nullcontext() if batched else SameDraws():  # type: ignore[no-untyped-call]
            return apart(*batch)

    def trial(rng: np.random.Generator) -> NDArray[np.float32] | None:
        parts = _attempt(alike, examples.made_up(rows, per_unit, rng), (int(rng.integers(2**32)), 0), place)
        return None if parts is None else grid.scaled(parts)[0].cpu().numpy()

    def total(units: Indices, seed: int | None) -> NDArray[np.int64]:
        summed, draws = np.zeros(sum(sizes), np.int64), examples._draws(units, per_unit, seed)
        with sealed(place):
            for number, (members, slots) in enumerate(batch_slots.chunks(units.size, seed)):
                each, secret = (alike, (0, 0)) if seed is None else (apart, (seed, number))
                arrays = examples._chunk(draws[members], slots, rows)
                for parts, live in _surviving(each, arrays, slots, secret, place):
                    summed += grid.sum(parts, live)
        return summed

    use = (tuple(sizes), rows, per_unit, place, torch.get_num_threads())
    with sealed(place):
        batch_slots = _SEATINGS.setdefault(steps, {}).setdefault(use, BatchSlots(rows))
        if batch_slots.steps % _BLANK_EVERY == 0:
            # Real steps drop whoever raises, so an error that has nothing to do with the data must show here.
            blanks = examples.blank(1 if batch_slots.steps else rows, per_unit)
            if all(_attempt(alike, blanks, (tried, 0), place) is None for tried in range(_BLANK_TRIES)):
                _call(alike, blanks, (0, 0), place)
        batch_slots.review(trial)
    mean = torch.from_numpy(steps.mean(Summands(examples._units, total, clip))).float().to(place)
    return [
        part.view(*shape) if shape else part[0]
        for part, shape in zip(torch.split(mean, sizes), shapes, strict=True)
    ]


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def detached(module: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach() for name, value in trainable(module).items()}


def gradient_of(module: nn.Module, loss: UnitLoss) -> Callable[..., dict[str, Tensor]]:
    """The gradient as a function of the weights, by name, and a batch."""
    whole = _WithLoss(module, loss)

    def value(weights: dict[str, Tensor], *batch: Tensor) -> Any:
        return functional_call(whole, {f"module.{name}": part for name, part in weights.items()}, batch)

    gradient: Callable[..., dict[str, Tensor]] = grad(value)
    return gradient


class _WithLoss(nn.Module):
    """Within its `forward`, the loss sees the module itself with the weights swapped in, submodules and all."""

    def __init__(self, module: nn.Module, loss: UnitLoss) -> None:
        super().__init__()
        self.module, self.loss = module, [loss]  # in a list, it is not taken for a submodule

    def forward(self, *batch: Tensor) -> Tensor:
        return self.loss[0](self.module, *batch).mean()


def _surviving(
    each: UnitVector, arrays: Arrays, live: Indices, seed: tuple[int, int], device: torch.device
) -> Iterator[tuple[Sequence[Tensor], Indices]]:
    """The vectors of the units in the rows `live`, less those that raise, which are found by halving.

    Spare rows hold a copy of a live one. Where rows are batched, no draw decides whether one raises. So a chunk raises
    exactly if one of its units would by itself.
    """
    sources = np.full(len(arrays[0]), live[0])
    sources[live] = live
    parts = _attempt(each, tuple(array[sources] for array in arrays), seed, device)
    if parts is not None:
        yield parts, live
    elif live.size > 1:
        for half in np.array_split(live, 2):
            yield from _surviving(each, arrays, half, seed, device)


def _attempt(
    each: UnitVector, arrays: Arrays, seed: tuple[int, int], device: torch.device
) -> Sequence[Tensor] | None:
    try:
        return _call(each, arrays, seed, device)
    except Exception:
        return None


def _call(each: UnitVector, arrays: Arrays, seed: tuple[int, int], device: torch.device) -> Sequence[Tensor]:
    """On copies in PyTorch's own memory, which is always aligned alike, and which the function may write to."""
    seed_all(*seed, device)
    return each(*(torch.tensor(array, device=device) for array in arrays))


def _chunk_for(size: int, expected: float, per_unit: int, device: torch.device) -> int:
    """So that a few chunks, which each fit in memory, hold nearly any sample with little left over."""
    examples, cells = (320, 5 * 2**20) if device.type == "cpu" else (2048, 2**29)
    most = max(min(max(examples // per_unit, 16), cells // size), 1)
    likely = expected + 1.5 * math.sqrt(expected)
    chunk = math.ceil(likely / math.ceil(likely / most))
    return -(-chunk // 16) * 16 if chunk > 8 else chunk
