"""One private step in PyTorch: a vector for each sampled unit, clipped, put on a grid, summed and noised.

Privacy. `torch.func.vmap` runs the caller's function as if on one unit at a time, so no layer and no loss can mix units
or branch on their values. It must keep nothing from one call to the next, which `forgetting` sees to. Each vector is
then cut to RADIUS grid points and summed exactly. A unit whose vector is not finite, or whose values make the function
raise, adds zero, and warnings are dropped. Dropout and other randomness come from a secret seed, and leave PyTorch's
generators as they were, whose state would otherwise tell the size of the sample. `seating` keeps a unit's rounding
apart from who else was sampled.
"""

import copy
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from dither._internal.learn.seating import Seating
from dither._internal.mechanisms.training import RADIUS, Summands
from dither._internal.relational import Indices
from dither._internal.relational.examples import Arrays, Examples

Device = str | torch.device
UnitLoss = Callable[..., Tensor]
"""Called as loss(module, *tensors) with one unit's examples as a batch, and returns their mean loss."""
UnitVector = Callable[..., Sequence[Tensor]]
"""Called with one unit's examples as a batch. The tensors that it returns are clipped together, as one vector."""

_EXACT_ROWS = 2**24 // RADIUS  # so many rows add up exactly in float32, in any order


class Steps(Protocol):
    """A paid schedule, such as `mechanisms.training.SampledSteps`."""

    @property
    def expected(self) -> float: ...

    def mean(self, summands: Summands) -> NDArray[np.float64]: ...


_SEATINGS: WeakKeyDictionary[Steps, dict[object, Seating]] = WeakKeyDictionary()
"""Kept for as long as a schedule lasts, whose steps all run one function."""


def private_step(
    module: nn.Module,
    loss: UnitLoss,
    examples: Examples,
    steps: Steps,
    *,
    clip: float = 1,
    per_unit: int = 1,
    device: Device = "cpu",
    chunk: int | None = None,
    batched: UnitVector | None = None,
) -> None:
    """Take the schedule's next step, and leave the noisy mean gradient in `.grad` of each trainable parameter.

    The module must be on `device` already. A unit's gradient is that of `per_unit` draws of its examples; where it
    has one example, those are copies, which helps if the loss is random. `chunk` is how many units to hold at once.
    `batched` gives the gradients of many units in place of `vmap`, and is trusted to keep them apart.
    """
    weights = trainable(module)
    gradient, fixed = gradient_of(module, loss), {name: value.detach() for name, value in weights.items()}
    means = private_mean(
        lambda *batch: list(gradient(fixed, *batch).values()),
        [value.shape for value in weights.values()],
        examples,
        steps,
        clip=clip,
        per_unit=per_unit,
        device=device,
        chunk=chunk,
        batched=batched,
    )
    for parameter, mean in zip(weights.values(), means, strict=True):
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
    batched: UnitVector | None = None,
) -> list[Tensor]:
    """Take the schedule's next step on any vector, and return its noisy mean as tensors of these shapes."""
    sizes, place = [math.prod(shape) for shape in shapes], torch.device(device)
    rows = chunk or _chunk_for(sum(sizes), steps.expected, per_unit, place)
    grid = _Grid(sizes, rows, clip, place)
    alike, apart = (batched or vmap(vector, randomness=kind) for kind in ("same", "different"))

    def trial(rng: np.random.Generator) -> NDArray[np.float32] | None:
        try:
            parts = _call(alike, examples.made_up(rows, per_unit, rng), [int(rng.integers(2**32))], place)
        except Exception:
            return None
        return grid.scaled(parts)[0].cpu().numpy()

    def total(units: Indices, seed: int | None) -> NDArray[np.int64]:
        summed, draws = np.zeros(sum(sizes), np.int64), examples._draws(units, per_unit, seed)
        with _sealed(place):
            for number, (members, seats) in enumerate(seating.chunks(units.size, seed)):
                each, secret = (alike, [0]) if seed is None else (apart, [seed, number + 1])
                arrays = examples._chunk(draws[members], seats, rows)
                for parts, live in _surviving(each, arrays, seats, secret, place):
                    summed += grid.sum(parts, live)
        return summed

    use = (tuple(sizes), rows, per_unit, place)
    seating = _SEATINGS.setdefault(steps, {}).setdefault(use, Seating(rows))
    with _sealed(place):
        seating.review(trial)
    mean = torch.from_numpy(steps.mean(Summands(examples._units, total, clip))).float().to(place)
    return [
        part.view(*shape) if shape else part[0]
        for part, shape in zip(torch.split(mean, sizes), shapes, strict=True)
    ]


@contextmanager
def forgetting(*modules: object) -> Iterator[None]:
    """Undo whatever is stored on these modules meanwhile. A running mean would carry one unit into the next."""
    owners = [vars(part) for module in modules if isinstance(module, nn.Module) for part in module.modules()]
    held = [
        *owners,
        *(each for owner in owners for each in owner.values() if isinstance(each, dict | list | set | deque)),
    ]
    copies = [copy.copy(each) for each in held]
    try:
        yield
    finally:
        for each, before in zip(held, copies, strict=True):
            each.clear()
            (each.extend if isinstance(each, list | deque) else each.update)(before)


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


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


class _Grid:
    """An exact sum of clipped vectors.

    A length is taken over blocks, and then over those, so at most `block + blocks` roundings of relative size 2^-24
    reach its square. The margin is four times what that needs. Rounding towards zero only shortens a vector.
    """

    def __init__(self, sizes: Sequence[int], rows: int, clip: float, device: torch.device) -> None:
        if not 1e-9 <= clip <= 1e9:  # so that no square that matters underflows
            raise ValueError("the clipping norm is out of range")
        self._sizes, self._clip = list(sizes), clip
        self._block = 1 << (sum(sizes).bit_length() + 1) // 2
        blocks = -(-sum(sizes) // self._block)
        self._radius = RADIUS * (1 - (self._block + blocks + 16) * 2**-23)
        self._rows = torch.empty(rows, blocks * self._block, dtype=torch.float32, device=device)
        self._rows[:, sum(sizes) :] = 0

    def scaled(self, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Each row in grid points, clipped but not yet rounded, and whether it is finite."""
        rows = self._rows[:, : sum(self._sizes)]
        for target, part in zip(torch.split(rows, self._sizes, 1), parts, strict=True):
            target.view(part.shape).copy_(part.detach())
        lengths = self._rows.view(len(rows), -1, self._block).norm(dim=2).norm(dim=1, keepdim=True)
        return rows.mul_(self._radius / lengths.clamp(min=self._clip)), lengths[:, 0].isfinite()

    def sum(self, parts: Sequence[Tensor], live: Indices) -> NDArray[np.int64]:
        """Of the vectors in these rows."""
        rows, finite = self.scaled(parts)
        unused = torch.ones_like(finite).index_fill_(0, torch.as_tensor(live, device=finite.device), False)
        rows.trunc_().index_fill_(0, (unused | ~finite).nonzero()[:, 0], 0)
        sums = [some.sum(0).long() for some in torch.split(rows, _EXACT_ROWS)]
        return torch.stack(sums).sum(0).cpu().numpy()


def _surviving(
    each: UnitVector, arrays: Arrays, live: Indices, seed: list[int], device: torch.device
) -> Iterator[tuple[Sequence[Tensor], Indices]]:
    """The vectors of the units in the rows `live`, less those that raise, which are found by halving.

    A function that fails on blanks alone fails whatever the data is, so that error is let through.
    """
    try:
        parts = _call(each, arrays, seed, device)
    except Exception:
        if not live.size:
            raise
    else:
        yield parts, live
        return
    for half in np.array_split(live, 2) if live.size > 1 else [live[:0]]:
        kept = tuple(np.zeros_like(array) for array in arrays)
        for target, array in zip(kept, arrays, strict=True):
            target[half] = array[half]
        yield from _surviving(each, kept, half, seed, device)


def _call(each: UnitVector, arrays: Arrays, seed: list[int], device: torch.device) -> Sequence[Tensor]:
    """On copies in PyTorch's own memory, which is always aligned alike, and which the function may write to."""
    _seed(seed, device)
    return each(*(torch.tensor(array, device=device) for array in arrays))


def _seed(seed: list[int], device: torch.device) -> None:
    """On a CPU, `manual_seed` keeps only 32 bits, so the generator's 624 words are written instead."""
    words = np.random.SeedSequence(seed).generate_state(624)
    state = torch.Generator().manual_seed(0).get_state()
    state.numpy().view(np.uint64)[3:627] = words
    torch.set_rng_state(state)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(int(words.view(np.uint64)[0] >> 1)).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def _sealed(device: torch.device) -> Iterator[None]:
    """Neither warnings nor the use of PyTorch's generators show outside."""
    others = [] if device.type == "cpu" else [device]
    with warnings.catch_warnings(), torch.random.fork_rng(others, device_type=device.type), torch.no_grad():
        warnings.simplefilter("ignore")
        yield


def _chunk_for(size: int, expected: float, per_unit: int, device: torch.device) -> int:
    """So that a few chunks, which each fit in memory, hold nearly any sample with little left over."""
    examples, cells = (320, 2**23) if device.type == "cpu" else (2048, 2**29)
    most = max(min(max(examples // per_unit, 16), cells // size), 1)
    likely = expected + 1.5 * math.sqrt(expected)
    chunk = math.ceil(likely / math.ceil(likely / most))
    return -(-chunk // 16) * 16 if chunk > 8 else chunk
