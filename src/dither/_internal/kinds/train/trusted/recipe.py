"""The user's settings for training, and the step that they make.

The privacy arguments are in `dpsgd.trusted.dp_step`, `traced_program`, `separable` and `opacus_gradients`.
"""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.nn import functional

from dither._internal.dpsgd.trusted.dp_step import (
    Device,
    Steps,
    detached,
    gradient_of,
    private_gradient,
    trainable,
)
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.kinds.train.trusted.opacus_gradients import by_opacus, keeps_examples_apart
from dither._internal.kinds.train.trusted.traced_program import Program, trace

Optimiser = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
Criterion = Callable[[Tensor, Tensor], Tensor]

_MOST_STEPS = 100_000
_ELEMENTWISE = (
    *(nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss),
    *(nn.BCELoss, nn.BCEWithLogitsLoss, nn.PoissonNLLLoss),
)


def as_input(x: Tensor) -> Tensor:
    """Pixels are held as bytes, and run from 0 to 1."""
    return x / 255 if x.dtype == torch.uint8 else x


@dataclass(frozen=True)
class Recipe:
    method: str
    loss: Criterion | None
    optimizer: Optimiser | None
    epochs: float
    batch: int | None
    clip: float
    per_unit: int
    local_steps: int
    local_rate: float
    device: Device

    def schedule(self, units: float) -> tuple[int, int]:
        """The size of a batch, and the number of steps."""
        batch = max(round(min(self.batch or 4 * math.sqrt(units), units)), 1)
        return batch, min(max(round(self.epochs * units / batch), 1), _MOST_STEPS)

    def losses(self, module: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
        return self.compare(module(as_input(x)), y)

    def compare(self, output: Tensor, y: Tensor) -> Tensor:
        """Cross-entropy for classes, and squared error for numbers, unless the user gave a loss."""
        if type(self.loss) in _ELEMENTWISE:  # which would set every output against every target
            y = y.reshape(output.shape).to(output.dtype)
        if self.loss:
            return self.loss(output, y)
        if y.is_floating_point():
            return torch.square(output.reshape(y.shape) - y)
        known = y.clamp(0, output.shape[-1] - 1)  # on a GPU, any other class would end the process
        return functional.cross_entropy(output, known, reduction="none") * (known == y)

    def copied(self, module: nn.Module) -> tuple["Recipe", nn.Module]:
        """Both at once, so that a loss that is part of the model stays part of its copy."""
        loss, module = copy.deepcopy((self.loss, module))
        if (
            isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss)
            and loss.weight is not None
            and loss.reduction == "mean"
        ):
            # A weighted mean over one unit's examples would cancel their class's weight.
            loss.reduction = "none"
        return replace(self, loss=loss), module

    def shows_weights(self, module: nn.Module, blanks: Examples) -> bool:
        """Whether the user's code would see the weights before training ends, and so could keep them."""
        if self.optimizer or self._is_stock(module, blanks):
            return bool(self.optimizer)
        recipe, module = self.copied(module)
        weights = list(detached(module.to(self.device).train()).values())
        return trace(partial(recipe._vector, module), weights, blanks, self.per_unit).varies

    def _is_stock(self, module: nn.Module, examples: Examples) -> bool:
        plain = self.method == "sgd" and not self.loss and self.per_unit == 1
        return plain and keeps_examples_apart(module, examples.blank(1, 1)[0].ndim - 1)

    def stepper(self, module: nn.Module, examples: Examples) -> Callable[[Steps], None]:
        """A function that takes a schedule's next step, and leaves its noisy mean in each `.grad`."""
        settings: dict[str, Any] = {"clip": self.clip, "per_unit": self.per_unit, "device": self.device}
        if self._is_stock(module, examples):
            gradients = by_opacus(module, self.losses)
            return lambda steps: private_gradient(
                module, gradients, examples, steps, batched=True, **settings
            )
        code, numbers = partial(self._vector, module), itertools.count()
        program: Program | None = None

        def step(steps: Steps) -> None:
            nonlocal program
            weights, number = list(detached(module).values()), next(numbers)
            if program is None or program.varies:
                program = trace(code, weights, examples, self.per_unit, number)
            run = program.run
            if program.batches:
                private_gradient(
                    module, lambda *batch: run(weights, list(batch)), examples, steps, **settings
                )
            else:

                def alone(*batch: Tensor) -> list[Tensor]:
                    return [part[None] for part in run(weights, [each[0] for each in batch])]

                private_gradient(module, alone, examples, steps, batched=True, chunk=1, **settings)

        return step

    def _vector(
        self, original: nn.Module, weights: Sequence[Tensor], arrays: Sequence[Tensor]
    ) -> list[Tensor]:
        """One unit's gradient. If federated, it trains on its own examples, and the way back stands in for that."""
        with disable_proxy_modes_tracing():
            module, loss = copy.deepcopy((original, self.loss))
        gradient = gradient_of(module, replace(self, loss=loss).losses)
        start = dict(zip(trainable(module), weights, strict=True))
        if self.method == "sgd":
            return list(gradient(start, *arrays).values())
        own = start
        for step in range(self.local_steps):
            slopes = gradient(own, *(array[step % self.per_unit :: self.local_steps] for array in arrays))
            own = {name: own[name] - self.local_rate * slope for name, slope in slopes.items()}
        return [start[name] - own[name] for name in start]

    def optimiser(self, module: nn.Module) -> torch.optim.Optimizer:
        weights = trainable(module).values()
        if self.optimizer:
            return self.optimizer(weights)
        if self.method == "sgd":
            return torch.optim.Adam(weights, 0.01)
        return torch.optim.SGD(weights, 1, momentum=0.8)
