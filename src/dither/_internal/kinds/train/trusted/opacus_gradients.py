"""Per-example gradients by Opacus, for models that are known not to mix examples.

Privacy. The model runs on a whole batch, and Opacus gives each example's gradient. Those are that example's own only if
no layer mixes examples, which it cannot check. So it gets only plain sequences of the stock layers below, under a stock
loss. Every other model goes through `traced_program`.
"""

import re
from collections.abc import Callable

import torch
from opacus import GradSampleModule
from torch import Tensor, nn

_SEPARATE = (
    *(nn.Sequential, nn.Linear, nn.Conv2d, nn.GroupNorm, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d),
    *(nn.Identity, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Flatten),
)
_HOOKS = re.compile(r"(_global)?_(forward|backward)(_pre)?_hooks")


def _has_hooks(owner: object) -> bool:
    """A hook sees the whole batch. PyTorch keeps those for all layers in the globals of `nn.modules.module`."""
    return any(hooks for name, hooks in vars(owner).items() if _HOOKS.fullmatch(name))


def keeps_examples_apart(module: nn.Module, rank: int) -> bool:
    """`rank` counts the dimensions of a batch. A layer for images would take a batch of rank 3 as one image."""
    layers = [layer for _, layer in module.named_modules(remove_duplicate=False)]
    shared = len(list(module.named_parameters(remove_duplicate=False))) > len(list(module.parameters()))
    return (
        rank in (2, 4)
        and not shared
        and all(type(weight) is nn.Parameter for weight in module.parameters())
        and all(type(layer) in _SEPARATE and "forward" not in vars(layer) for layer in layers)
        and not any(map(_has_hooks, [*layers, nn.modules.module]))
        and not any(getattr(layer, "inplace", False) for layer in layers)
        and all(getattr(layer, "padding_mode", "zeros") == "zeros" for layer in layers)  # as Opacus assumes
        and all(
            (layer.start_dim, layer.end_dim) == (1, -1) for layer in layers if isinstance(layer, nn.Flatten)
        )
    )


def by_opacus(module: nn.Module, losses: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """Each unit's gradient, from arrays by unit and draw, with one draw. `losses` gives one for each example.

    Opacus's rule for each layer is applied directly, which spares the sum over the batch that its hooks would cause.
    """
    layers = [
        layer for _, layer in module.named_modules(remove_duplicate=False) if type(layer) is not nn.Sequential
    ]
    weights = [each for each in module.parameters() if each.requires_grad]

    def gradients(*arrays: Tensor) -> list[Tensor]:
        seen = []

        def forward(values: Tensor) -> Tensor:
            for layer in layers:
                given = values.detach()
                if isinstance(layer, nn.MaxPool2d):  # which is several times quicker in this layout
                    values = layer(values.contiguous(memory_format=torch.channels_last)).contiguous()
                else:
                    values = layer(values)
                if any(each.requires_grad for each in layer.parameters()):
                    seen.append((layer, given, values))
            return values

        with torch.enable_grad():
            total = losses(forward, *(array[:, 0] for array in arrays)).sum()
            slopes = torch.autograd.grad(total, [output for *_, output in seen])
        found: dict[Tensor, Tensor] = {}
        for (layer, given, _), slope in zip(seen, slopes, strict=True):
            found |= GradSampleModule.GRAD_SAMPLERS[type(layer)](
                layer, [given.contiguous()], slope.contiguous()
            )
        return [found[each] for each in weights]

    return gradients
