"""Running a user's model so that one unit cannot reach another, in the same chunk or in a later one.

Privacy. `vmap` keeps the units of a chunk apart, except that for `embedding` and `index_fill` it lays their tensors end
to end and shifts each unit's indices, unchecked. An index out of range would then reach a neighbour's tensor, so those
are brought into range first. Across chunks, a model could remember a unit, or count its calls and so the size of the
sample. So each chunk gets a new copy of the model and the loss, and the originals never run.

A place that is not a number crashes the process in `grid_sample`, which would show that some unit had one. So those
places are brought into range too.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from dither._internal.errors import InputError
from dither._internal.learn.stepping import UnitVector, trainable

Held = TypeVar("Held")

_FAR = 1e4  # in half-widths of an image
_LOOKUPS = ("device", "dtype", "shape", "requires_grad")


def isolated(held: Held, vector: Callable[..., Sequence[Tensor]]) -> UnitVector:
    """`vector` is called with a copy of `held`, and then a unit's batch."""

    def run(*batch: Tensor) -> Sequence[Tensor]:
        own = copy.deepcopy(held)
        with _IndicesInRange():
            return vector(own, *batch)

    return run


class _IndicesInRange(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0]  # which also covers torch.ops.aten
        args, kwargs = list(args), dict(kwargs or {})

        def given(place: int, *names: str) -> Any:
            return args[place] if place < len(args) else next(kwargs[n] for n in names if n in kwargs)

        def change(place: int, keyword: str, safe: Callable[[Tensor], Tensor]) -> None:
            if place < len(args):
                args[place] = safe(args[place])
            else:
                kwargs[keyword] = safe(kwargs[keyword])

        if func is functional.embedding:
            change(0, "input", lambda index: index.clamp(0, len(given(1, "weight")) - 1))
        elif name == "embedding":
            change(1, "indices", lambda index: index.clamp(0, len(given(0, "weight")) - 1))
        elif name in ("index_fill", "index_fill_"):  # in place, it is the backward pass that shifts
            size = (given(0, "input", "self").shape or (1,))[given(1, "dim")]
            change(2, "index", lambda index: index.clamp(-size, size - 1) % size)
        elif name in ("grid_sample", "grid_sampler", "grid_sampler_2d", "grid_sampler_3d"):
            change(1, "grid", lambda grid: grid.nan_to_num(0).clamp(-_FAR, _FAR))
        return func(*args, **kwargs)


class Untouched(TorchFunctionMode):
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
