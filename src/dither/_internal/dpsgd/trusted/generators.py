"""The generators that a model may draw from during a private step.

Privacy. PyTorch gives each row its own draws, so each chunk gets a seed of its own. A draw from `random` or
`numpy.random` is shared by a whole chunk, so those get one seed for the whole step: otherwise a unit that pushed
another into the next chunk would change that one's vector. All are put back afterwards, as their state would count the
chunks.
"""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_NEW = {"rand", "randn", "randint", "normal"}
_FILLS = {
    *("bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_", "random_", "uniform_"),
    *("rand_like", "randn_like", "randint_like"),
}


def seed_all(step: int, chunk: int, device: torch.device) -> None:
    """On a CPU, `manual_seed` keeps only 32 bits, so the generator's 624 words are written instead."""
    shared = np.random.SeedSequence([step, 0, 2]).generate_state(8)
    random.seed(shared[:4].tobytes())
    np.random.seed(shared[4:])
    words = np.random.SeedSequence([step, chunk + 1]).generate_state(624)
    state = torch.Generator().manual_seed(0).get_state()
    state.numpy().view(np.uint64)[3:627] = words
    torch.set_rng_state(state)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(int(words.view(np.uint64)[0] >> 1)).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def sealed(device: torch.device) -> Iterator[None]:
    """Neither warnings nor the use of generators show outside."""
    others = [] if device.type == "cpu" else [device]
    python, numpy = random.getstate(), np.random.get_state()
    with warnings.catch_warnings(), torch.random.fork_rng(others, device_type=device.type), torch.no_grad():
        warnings.simplefilter("ignore")
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


class SameDraws(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Gives all rows the draws of the first, while the kernels stay those of a real step, unlike `vmap`'s "same".

    Only draws that are known to have a row each, and to follow from no tensor, are copied.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        only_shape = name in _FILLS or func is torch.ops.aten.bernoulli.p
        given = (*args[only_shape:], *(kwargs or {}).values())
        if (only_shape or name in _NEW) and not any(map(torch.is_tensor, given)) and result.ndim:
            result[:] = result[0].clone()
        return result
