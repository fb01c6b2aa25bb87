"""The plan for training a user's PyTorch model: DP-SGD, DP-FedAvg or DP-FTRL.

Privacy. The number of units is declared or noisy, and fixes the schedule. Each step is one draw of that paid schedule,
on vectors that `dpsgd.trusted.dp_step` computes and clips for each unit alone. The optimiser sees noisy means only. No
loss or accuracy on the private rows is ever computed.
"""

import math
from dataclasses import dataclass

import torch
from torch import nn

from dither._internal.core.accounting.gaussian import epsilon_for_mu
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.banded_sums import BandedSteps, Cohorts
from dither._internal.core.mechanisms.sampled_sums import SampledSteps, Sampling, noisy_units
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Answer, Outcome, Plan, Progress
from dither._internal.dpsgd.trusted.inputs import Inputs
from dither._internal.files.write.weights import weights_table
from dither._internal.kinds.train.trusted.recipe import Recipe
from dither._internal.spec import DEFAULT_DELTA, show

WEIGHTS = "weights"
_COUNT_SHARE = 0.01


@dataclass(frozen=True, kw_only=True)
class TrainPlan(Plan):
    kind = "train"

    module: nn.Module  # a copy of the user's, which is never changed
    inputs: Inputs
    recipe: Recipe
    population: int | None

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        (recipe, module), examples = self.recipe.copied(self.module), self.inputs.examples(data)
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
        module.to(recipe.device).train()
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
        notes = [*self.notes, steps.describe(), *self._server_notes(steps)]
        return Outcome({WEIGHTS: Answer(table, table.names)}, notes=notes)

    def _server_notes(self, steps: BandedSteps | SampledSteps) -> list[str]:
        if self.recipe.method == "sgd":
            return []
        # That server compares two contents of a unit that is present, whose updates can be two clips apart.
        delta = self.cost.delta or DEFAULT_DELTA
        epsilon = math.ceil(10 * epsilon_for_mu(2 * steps.sensitivity / steps.multiplier, float(delta))) / 10
        loss = f"epsilon {epsilon:g} at delta {show(delta, digits=3)} for the training"
        return [
            "The guarantee on this label is against outsiders, who see any of the models. Against the server there is "
            "none: here it holds the rows, and sees each update before the noise. A server that saw only who took part "
            "and the noisy sums, as behind secure aggregation with the noise added inside it, would know of each "
            f"unit's presence. What a unit's rows hold would be protected from it by {loss}, as no unit joins over "
            f"{steps.turns:,} rounds."
        ]
