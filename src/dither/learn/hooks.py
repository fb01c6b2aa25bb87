"""Per-example gradients by Opacus, for models that are known not to mix examples.

Privacy. Opacus runs a model on a whole batch, and reads each example's gradient from hooks. Those are that example's
own only if no layer mixes examples, which it cannot check. So it gets only plain sequences of the stock layers below,
under a stock loss. Every other model goes through `vmap`, which keeps them apart.
"""

from collections.abc import Callable

import torch
from opacus import GradSampleModule
from torch import Tensor, nn

_SEPARATE = (
    *(nn.Sequential, nn.Linear, nn.Conv2d, nn.GroupNorm, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d),
    *(nn.Identity, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Flatten),
)


def keeps_examples_apart(module: nn.Module, rank: int) -> bool:
    """`rank` counts the dimensions of a batch. A layer for images would take a batch of rank 3 as one image."""
    layers = [layer for _, layer in module.named_modules(remove_duplicate=False)]
    shared = len(list(module.named_parameters(remove_duplicate=False))) > len(list(module.parameters()))
    return (
        rank in (2, 4)
        and not shared
        and all(type(layer) in _SEPARATE and "forward" not in vars(layer) for layer in layers)
        and not any(
            layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks for layer in layers
        )
        and not any(getattr(layer, "inplace", False) for layer in layers)
        and all(
            (layer.start_dim, layer.end_dim) == (1, -1) for layer in layers if isinstance(layer, nn.Flatten)
        )
    )


def hooked(module: nn.Module, losses: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """Each unit's gradient, from arrays by unit and draw, with one draw. `losses` gives one for each example."""
    sampled = GradSampleModule(module, loss_reduction="sum")
    weights = [each for each in module.parameters() if each.requires_grad]

    def gradients(*arrays: Tensor) -> list[Tensor]:
        sampled.zero_grad(set_to_none=True)
        try:
            with torch.enable_grad():
                losses(sampled, *(array[:, 0] for array in arrays)).sum().backward()  # type: ignore[no-untyped-call]
            return [each.grad_sample for each in weights]  # type: ignore[attr-defined]
        finally:
            for layer in module.modules():  # a batch that raised leaves its inputs behind
                getattr(layer, "activations", []).clear()
            for each in weights:
                each.grad = None
                vars(each).pop("_current_grad_sample", None)
                vars(each)["_forward_counter"] = 0

    return gradients
