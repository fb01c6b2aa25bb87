"""Running a user's model so that one unit cannot reach another, in the same chunk or in a later one.

Privacy. `vmap` keeps the units of a chunk apart, except that for `embedding` and `index_fill` it lays their tensors end
to end and shifts each unit's indices, unchecked. An index out of range would then reach a neighbour's tensor, so those
are brought into range first. Across chunks, a model could remember a unit, or count its calls and so the size of the
sample. So each chunk gets a new copy of the model and the loss, and the originals never run.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from dither._internal.learn.stepping import UnitVector

Held = TypeVar("Held")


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

        def change(place: int, keyword: str, size: int, wraps: bool = False) -> None:
            index = given(place, keyword)
            index = torch.where(index < 0, index + size, index) if wraps else index
            where: Any = args if place < len(args) else kwargs
            where[place if where is args else keyword] = index.clamp(0, size - 1)

        if func is functional.embedding:
            change(0, "input", len(given(1, "weight")))
        elif name == "embedding":
            change(1, "indices", len(given(0, "weight")))
        elif name == "index_fill":
            change(2, "index", (given(0, "input", "self").shape or (1,))[given(1, "dim")], wraps=True)
        return func(*args, **kwargs)
