"""Checking a request to train a PyTorch model, and turning it into a plan from public facts."""

from collections.abc import Sequence

from torch import nn

from dither._internal.accounting import Loss, rough
from dither._internal.accounting.training import one_step_multiplier
from dither._internal.errors import InputError
from dither._internal.learn.columns import chosen_columns
from dither._internal.learn.devices import usable_device
from dither._internal.learn.recipe import Recipe
from dither._internal.learn.rehearsal import rehearsed
from dither._internal.learn.training import WEIGHTS, TrainPlan
from dither._internal.mechanisms import banded, training
from dither._internal.mechanisms.mechanism import whole_number
from dither._internal.relational.inputs import Inputs
from dither._internal.release import Accuracy
from dither._internal.spec import ProjectSpec

METHODS = {"sgd": "DP-SGD", "fedavg": "DP-FedAvg", "ftrl": "DP-FTRL"}


def plan_training(
    spec: ProjectSpec,
    table: str,
    module: nn.Module,
    target: str,
    columns: Sequence[str],
    drop: Sequence[str],
    offered: Loss,
    recipe: Recipe,
) -> TrainPlan:
    name, target, features = chosen_columns(spec, table, target, columns, drop)
    inputs = Inputs.of(name, spec.tables[name], features, target)
    training.require_delta(offered)
    _check_recipe(recipe)
    recipe, module = rehearsed(module, inputs, recipe)
    population, expected = spec.unit.population, []
    if population and recipe.method != "ftrl":
        sampling = training.Sampling(population, *recipe.schedule(population))
        words = f"Each of {sampling.steps:,} steps has noise of {sampling.multiplier(offered):.3g} times the clip."
        expected = [Accuracy(column=WEIGHTS, margin=None, description=words)]
    return TrainPlan(
        request=f"{METHODS[recipe.method]} model of {target} in {name}, from {', '.join(features)}",
        identity=None,
        reusable=False,
        restarts=True,
        cost=offered,
        reads={name: [*features, target]},
        names=[WEIGHTS],
        accuracy=expected,
        mechanisms=[banded.NAME if recipe.method == "ftrl" else training.NAME],
        notes=[
            "The model's design, first weights and settings are not protected, so they must not come from the rows."
        ],
        units_needed=int(rough(50 * one_step_multiplier(offered), 1)),
        module=module,
        inputs=inputs,
        recipe=recipe,
        population=population,
    )


def _check_recipe(recipe: Recipe) -> None:
    for name, value in (("epochs", recipe.epochs), ("clip", recipe.clip), ("local_rate", recipe.local_rate)):
        if isinstance(value, bool) or not (isinstance(value, int | float) and 1e-6 <= value <= 1e6):
            raise InputError(f"{name} must be a number from 1e-6 to 1e6, not {value!r}.")
    whole_number("batch", recipe.batch or 1, 1, 10**9)
    whole_number("per_unit", recipe.per_unit, 1, 1024)
    whole_number("local_steps", recipe.local_steps, 1, 100)
    usable_device(recipe.device)
