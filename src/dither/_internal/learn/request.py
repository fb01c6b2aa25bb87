"""Checking a request to train a PyTorch model, and turning it into a plan from public facts."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from opacus.validators import ModuleValidator
from torch import nn

from dither._internal.accounting import Loss, rough
from dither._internal.accounting.training import one_step_multiplier
from dither._internal.errors import InputError
from dither._internal.learn.columns import chosen_columns
from dither._internal.learn.devices import usable_device
from dither._internal.learn.isolation import Untouched
from dither._internal.learn.recipe import Recipe
from dither._internal.learn.stepping import trainable
from dither._internal.learn.training import WEIGHTS, TrainPlan
from dither._internal.mechanisms import banded, training
from dither._internal.mechanisms.mechanism import whole_number
from dither._internal.relational.examples import Examples
from dither._internal.relational.inputs import Inputs
from dither._internal.release import Accuracy
from dither._internal.spec import ProjectSpec

METHODS = {"sgd": "DP-SGD", "fedavg": "DP-FedAvg", "ftrl": "DP-FTRL"}
MAX_WEIGHTS = 50_000_000


class _Rehearsal:
    """A schedule with no noise, for blank examples."""

    expected = 1.0

    def mean(self, summands: training.Summands) -> np.ndarray:
        return summands._sum(np.arange(summands._units), 0) * 0.0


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
    _check_module(module)
    original, (recipe, module) = module, _copied(recipe, module)
    with Untouched(original):
        _rehearse(module, inputs, recipe)
    population, expected = spec.unit.population, []
    if population and recipe.method != "ftrl":
        sampling = training.Sampling(population, *recipe.schedule(population))
        words = f"Each of {sampling.steps:,} steps has noise of {sampling.multiplier(offered):.3g} times the clip."
        expected = [Accuracy(column=WEIGHTS, margin=None, description=words)]
    return TrainPlan(
        request=f"{METHODS[recipe.method]} model of {target} in {name}, from {', '.join(features)}",
        identity=None,
        reusable=False,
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


def _check_module(module: nn.Module) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"Give a torch.nn.Module, not {type(module).__name__}.")
    if not 0 < sum(math.prod(each.shape) for each in trainable(module).values()) <= MAX_WEIGHTS:
        raise InputError(f"A model needs 1 to {MAX_WEIGHTS:,} trainable weights.")
    if any(each.dtype == torch.bfloat16 for each in module.state_dict().values()):
        raise InputError("Give the model in float32.")
    if any(isinstance(each, nn.RNNBase) for each in module.modules()):
        raise InputError(
            "nn.RNN, nn.GRU and nn.LSTM cannot run on one unit at a time. Use a loop over linear layers."
        )
    mixing = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._NormBase)]
    if faults := [
        fault for each in mixing for fault in ModuleValidator.validate(copy.deepcopy(each).train())
    ]:
        raise InputError(f"{faults[0]} opacus.validators.ModuleValidator.fix(model) replaces such layers.")


def _copied(recipe: Recipe, module: nn.Module) -> tuple[Recipe, nn.Module]:
    try:
        return recipe.copied(module)
    except Exception as error:
        raise InputError(
            f"The model and its loss are copied, and copy.deepcopy fails: {_first_line(error)}"
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _rehearse(module: nn.Module, inputs: Inputs, recipe: Recipe) -> None:
    """One step on blanks, so that a model that does not fit its inputs costs nothing."""
    blanks = inputs.blanks()
    try:
        recipe, trial = recipe.copied(module)
        optimiser = recipe.optimiser(trial.to(recipe.device).train())
        recipe.stepper(trial, Examples.of(blanks))(_Rehearsal())
        optimiser.step()
    except Exception as error:
        raise InputError(
            f"The model cannot be trained on inputs of shape {blanks[0].shape[1:]} and {blanks[1].dtype} targets: "
            f"{_first_line(error)}"
        ) from error
