"""Where PyTorch computes."""

import torch

from dither._internal.errors import InputError


def usable_device(device: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=device).add(1).cpu().to(device).device
    except (RuntimeError, AssertionError, TypeError, ImportError):
        raise InputError(f"PyTorch cannot use the device {device!r} here. Try cpu.") from None
