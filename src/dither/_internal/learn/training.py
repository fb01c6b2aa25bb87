"""The plan for training a user's PyTorch model: DP-SGD, DP-FedAvg or DP-FTRL.

Privacy. The number of units is declared or noisy, and fixes the schedule. Each step is one draw of that paid schedule,
on vectors that `stepping` computes and clips for each unit alone. The optimiser sees noisy means only. No loss or
accuracy on the private rows is ever computed.
"""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dither._internal.accounting import DEFAULT_DELTA
from dither._internal.accounting.gaussian import epsilon_for_mu
from dither._internal.files.weights import weights_table
from dither._internal.learn.stepping import (
    Device,
    Steps,
    forgetting,
    gradient_of,
    private_mean,
    private_step,
    trainable,
)
from dither._internal.learn.stock import by_opacus, keeps_examples_apart
from dither._internal.mechanisms import Meter
from dither._internal.mechanisms.banded import BandedSteps, Cohorts
from dither._internal.mechanisms.training import SampledSteps, Sampling, noisy_units
from dither._internal.relational import PrivateData
from dither._internal.relational.examples import Examples
from dither._internal.relational.inputs import Inputs
from dither._internal.release import Answer, Outcome, Plan, Progress

Optimiser = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
Criterion = Callable[[Tensor, Tensor], Tensor]

WEIGHTS = "weights"
_COUNT_SHARE = 0.01
_MOST_STEPS = 100_000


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

    def losses(self, module: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        """Cross-entropy for classes, and squared error for numbers, unless the user gave a loss."""
        output = module(x / 255 if x.dtype == torch.uint8 else x)
        if self.loss:
            return self.loss(output, y)
        if y.is_floating_point():
            return torch.square(output.reshape(y.shape) - y)
        known = y.clamp(0, output.shape[-1] - 1)  # on a GPU, any other class would end the process
        return functional.cross_entropy(output, known, reduction="none") * (known == y)

    def _stateless(self, module: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        with forgetting(module, self.loss):
            return self.losses(module, x, y)

    def stepper(self, module: nn.Module, examples: Examples) -> Callable[[Steps], None]:
        """A function that takes a schedule's next step, and leaves its noisy mean in each `.grad`."""
        settings: dict[str, Any] = {"clip": self.clip, "per_unit": self.per_unit, "device": self.device}
        if self.method != "sgd":
            return lambda steps: self._federated(module, examples, steps, settings)
        plain = (
            not self.loss
            and self.per_unit == 1
            and keeps_examples_apart(module, examples.blank(1, 1)[0].ndim - 1)
        )
        gradients = by_opacus(module, self.losses) if plain else None
        return lambda steps: private_step(
            module, self._stateless, examples, steps, batched=gradients, **settings
        )

    def _federated(
        self, module: nn.Module, examples: Examples, steps: Steps, settings: dict[str, Any]
    ) -> None:
        """Each unit trains a copy on its own examples. How far that moved it back stands in for a gradient."""
        weights, loss = trainable(module), self._stateless
        gradient, start = gradient_of(module, loss), {name: value.detach() for name, value in weights.items()}

        def change(*arrays: Tensor) -> list[Tensor]:
            own = start
            for step in range(self.local_steps):
                batch = (array[step % self.per_unit :: self.local_steps] for array in arrays)
                own = {
                    name: own[name] - self.local_rate * slope for name, slope in gradient(own, *batch).items()
                }
            return [start[name] - own[name] for name in start]

        means = private_mean(change, [each.shape for each in start.values()], examples, steps, **settings)
        for parameter, mean in zip(weights.values(), means, strict=True):
            parameter.grad = mean.to(parameter.dtype)

    def optimiser(self, module: nn.Module) -> torch.optim.Optimizer:
        weights = trainable(module).values()
        if self.optimizer:
            return self.optimizer(weights)
        return (
            torch.optim.Adam(weights, 0.01)
            if self.method == "sgd"
            else torch.optim.SGD(weights, 1, momentum=0.8)
        )


@dataclass(frozen=True, kw_only=True)
class TrainPlan(Plan):
    kind = "train"

    module: nn.Module  # a copy of the user's, which is never changed
    inputs: Inputs
    recipe: Recipe
    population: int | None

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        recipe, examples = self.recipe, self.inputs.examples(data)
        units = float(
            self.population
            or noisy_units(meter.add_noise(examples.count(), meter.share(_COUNT_SHARE), "count units"))
        )
        batch, count = recipe.schedule(units)
        steps: BandedSteps | SampledSteps
        if recipe.method == "ftrl":
            steps = BandedSteps(meter, Cohorts(units, batch, count), "training")
        else:
            limit = (
                None if recipe.method == "sgd" else math.ceil(recipe.epochs + 3 * math.sqrt(recipe.epochs))
            )
            steps = SampledSteps(meter, Sampling(units, batch, count, limit), "training")
        module = copy.deepcopy(self.module).to(recipe.device).train()
        step, optimiser = recipe.stepper(module, examples), recipe.optimiser(module)
        slowing = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min(1, 2 * (1 - done / count)))
        for done in range(count):
            progress("Training", done / count)
            step(steps)
            optimiser.step()
            slowing.step()
        # Nothing but the trained weights is taken from the copy that has met the data.
        weights = self.module.state_dict() | dict(module.named_parameters(remove_duplicate=False))
        table = weights_table({name: value.detach().cpu().numpy() for name, value in weights.items()})
        notes = [*self.notes, steps.describe(), *self._server(steps)]
        return Outcome({WEIGHTS: Answer(table, table.names)}, notes=notes)

    def _server(self, steps: BandedSteps | SampledSteps) -> list[str]:
        if self.recipe.method == "sgd":
            return []
        if isinstance(steps, BandedSteps):
            loss = "this label's figures, since none of them rests on sampling"
        else:
            turns, delta = (
                min(steps.sampling.limit or 0, steps.sampling.steps),
                float(self.cost.delta or DEFAULT_DELTA),
            )
            epsilon = math.ceil(10 * epsilon_for_mu(math.sqrt(turns) / steps.multiplier, delta)) / 10
            loss = f"epsilon {epsilon:g} at delta {delta:.3g} for the training, as no unit joins over {turns:,} rounds"
        return [
            "The guarantee on this label is against outsiders, who see any of the models. Against the server there is "
            "none: here it holds the rows, and sees each update before the noise. A server that saw only who took part "
            "and the noisy sums, as behind secure aggregation with the noise added inside it, would know of each "
            f"unit's presence. What a unit's rows hold would be protected from it by {loss}."
        ]
