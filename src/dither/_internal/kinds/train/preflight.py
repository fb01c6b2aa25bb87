"""Trying a user's model on blanks, so that one that would fail, or learn the wrong thing, costs nothing."""

import copy
import math
from typing import Any

import numpy as np
import torch
from opacus.validators import ModuleValidator
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from dither._internal.core.mechanisms import sampled_sums
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.dpsgd.devices import usable_device
from dither._internal.dpsgd.trusted.dp_step import detached, gradient_of, trainable
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.dpsgd.trusted.generators import sealed
from dither._internal.dpsgd.trusted.inputs import Inputs
from dither._internal.errors import InputError
from dither._internal.kinds.train.trusted.recipe import Recipe, as_input
from dither._internal.spec import ColumnSpec

MAX_WEIGHTS = 50_000_000
_LOOKUPS = ("device", "dtype", "shape", "requires_grad")


class _Rehearsal:
    """A schedule with no noise, for blank examples."""

    expected = 1.0

    def mean(self, summands: sampled_sums.Summands) -> np.ndarray:
        return summands._sum(np.arange(summands._units), 0) * 0.0


def preflight_checked(module: nn.Module, inputs: Inputs, recipe: Recipe) -> tuple[Recipe, nn.Module]:
    """Copies of the two, which have passed every check."""
    _check_module(module)
    try:
        original, (recipe, module) = module, recipe.copied(module)
    except Exception as error:
        raise InputError(
            f"The model and its loss are copied, and copy.deepcopy fails: {_first_line(error)}"
        ) from error
    blanks = inputs.blanks()
    try:
        with _Untouched(original):
            _step(*recipe.copied(module), Examples.of(blanks))
            _one_unit(*recipe.copied(module), Examples.of(blanks), inputs.target[1])
    except Exception as error:
        raise InputError(
            f"The model cannot be trained on inputs of shape {blanks[0].shape[1:]} and {blanks[1].dtype} targets: "
            f"{_first_line(error)}"
        ) from error
    return recipe, module


def _check_module(module: nn.Module) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"Give a torch.nn.Module, not {type(module).__name__}.")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError("Lazy layers have no weights yet. Call the model once, on zeros.")
    if not 0 < sum(math.prod(each.shape) for each in trainable(module).values()) <= MAX_WEIGHTS:
        raise InputError(f"A model needs 1 to {MAX_WEIGHTS:,} trainable weights.")
    if any(each.dtype == torch.bfloat16 for each in module.state_dict().values()):
        raise InputError("Give the model in float32.")
    if any(each.layout != torch.strided for each in module.state_dict().values()):
        raise InputError(
            "A sparse tensor cannot be released. Make it dense, or a buffer with persistent=False."
        )
    if any(isinstance(each, nn.RNNBase) for each in module.modules()):
        raise InputError(
            "nn.RNN, nn.GRU and nn.LSTM cannot run on one unit at a time. Loop over a cell, from x.new_zeros(...)."
        )
    mixing = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._NormBase)]
    if faults := [
        fault for each in mixing for fault in ModuleValidator.validate(copy.deepcopy(each).train())
    ]:
        raise InputError(f"{faults[0]} opacus.validators.ModuleValidator.fix(model) replaces such layers.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _step(recipe: Recipe, module: nn.Module, blanks: Examples) -> None:
    optimiser = recipe.optimiser(module.to(recipe.device).train())
    recipe.stepper(module, blanks)(_Rehearsal())
    optimiser.step()


def _one_unit(recipe: Recipe, module: nn.Module, blanks: Examples, target: ColumnSpec) -> None:
    """Look for the mistakes that raise nothing. A step has passed, so any other error is one of chance."""

    def losses(module: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        with untouched:
            output = module(as_input(x))
            if not y.is_floating_point():
                _check_classes(recipe.loss, output, target)
            with _Uncrossed(len(y)):
                return recipe.compare(output, y)

    device = torch.device(recipe.device)
    weights, untouched = detached(module.to(device).train()), _Untouched(module)
    batch = [torch.tensor(array[0], device=device) for array in blanks.blank(1, recipe.per_unit)]
    try:
        with sealed(device):
            gradient_of(module, losses)(weights, *batch)
    except InputError:
        raise
    except Exception:
        return


def _check_classes(loss: object, output: Tensor, target: ColumnSpec) -> None:
    """A unit whose class has no output would add nothing."""
    low, high = (0, len(target.values) - 1) if target.values else target.bounds or (0, 1)
    taken = f"the target is taken as the classes {low} to {max(high, 1)}"
    if isinstance(loss, nn.BCELoss | nn.BCEWithLogitsLoss) and (low < 0 or high > 1):
        raise InputError(f"{taken}, and this loss is for 0 and 1. Use the default, with an output for each.")
    by_class = loss is None or (
        isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) and loss.ignore_index == -100
    )
    if by_class and (low < 0 or output.shape[-1] <= max(high, 1)):
        raise InputError(
            f"{taken}, which need an output each from 0, and the model has {output.shape[-1]}. For one logit of two "
            "classes give loss=nn.BCEWithLogitsLoss(), and for an amount nn.MSELoss()."
        )


class _Uncrossed(TorchFunctionMode):
    """Raises if a column of so many outputs is broadcast against a row of targets."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self._rows = rows

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, rows = func(*args, **(kwargs or {})), self._rows
        given = {(each.shape, each.requires_grad) for each in args if isinstance(each, Tensor)}
        if rows > 1 and given >= {((rows, 1), True), ((rows,), False)}:
            name = getattr(func, "__name__", "")
            if name.endswith("_loss") or getattr(result, "shape", ()) == (rows, rows):
                raise InputError(
                    "the loss sets every output against every target. Targets have the shape (n,), so squeeze the "
                    "output."
                )
        return result


class _Untouched(TorchFunctionMode):
    """Raises if this module's own weights are used, where only those that stand in for them get a gradient."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._weights = {id(each) for each in trainable(module).values()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        looked_up = getattr(getattr(func, "__self__", None), "__name__", "") in _LOOKUPS
        if not (looked_up or self._weights.isdisjoint(map(id, tree_leaves((args, kwargs))))):
            raise InputError(
                "a copy is trained, but a closure or a list leads to other weights. Reach them as attributes of the "
                "model, from one of its methods, and in `optimizer` use the parameters that it is given."
            )
        return func(*args, **(kwargs or {}))


def check_recipe(recipe: Recipe) -> None:
    for name, value in (("epochs", recipe.epochs), ("clip", recipe.clip), ("local_rate", recipe.local_rate)):
        if isinstance(value, bool) or not (isinstance(value, int | float) and 1e-6 <= value <= 1e6):
            raise InputError(f"{name} must be a number from 1e-6 to 1e6, not {value!r}.")
    whole_number("batch", recipe.batch or 1, 1, 10**9)
    whole_number("per_unit", recipe.per_unit, 1, 1024)
    whole_number("local_steps", recipe.local_steps, 1, 100)
    usable_device(recipe.device)
