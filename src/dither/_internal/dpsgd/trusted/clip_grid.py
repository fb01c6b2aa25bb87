"""Clipping in PyTorch: vectors are cut to RADIUS grid points, and summed without rounding."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dither._internal.arrays import Indices
from dither._internal.core.mechanisms.sampled_sums import RADIUS

_EXACT_ROWS = 2**24 // RADIUS  # so many rows add up exactly in float32, in any order


class Grid:
    """An exact sum of clipped vectors.

    A length is taken over blocks, and then over those, so at most `block + blocks` roundings of relative size 2^-24
    reach its square. The margin is four times what that needs. Rounding towards zero only shortens a vector.
    """

    def __init__(self, sizes: Sequence[int], rows: int, clip: float, device: torch.device) -> None:
        if not 1e-9 <= clip <= 1e9:  # so that no square that matters underflows
            raise ValueError("the clipping norm is out of range")
        self._sizes, self._clip = list(sizes), clip
        self._block = 1 << (sum(sizes).bit_length() + 1) // 2
        blocks = -(-sum(sizes) // self._block)
        self._radius = RADIUS * (1 - (self._block + blocks + 16) * 2**-23)
        self._rows = torch.empty(rows, blocks * self._block, dtype=torch.float32, device=device)
        self._rows[:, sum(sizes) :] = 0

    def scaled(self, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Each row in grid points, clipped but not yet rounded, and whether it is finite."""
        rows = self._rows[:, : sum(self._sizes)]
        for target, part in zip(torch.split(rows, self._sizes, 1), parts, strict=True):
            target.view(part.shape).copy_(part.detach())
        lengths = self._rows.view(len(rows), -1, self._block).norm(dim=2).norm(dim=1, keepdim=True)
        return rows.mul_(self._radius / lengths.clamp(min=self._clip)), lengths[:, 0].isfinite()

    def sum(self, parts: Sequence[Tensor], live: Indices) -> NDArray[np.int64]:
        """Of the vectors in these rows."""
        _, finite = self.scaled(parts)
        unused = torch.ones_like(finite).index_fill_(0, torch.as_tensor(live, device=finite.device), False)
        rows = self._rows.trunc_()  # with the padding, which is quicker
        rows.index_fill_(0, (unused | ~finite).nonzero()[:, 0], 0)
        sums = [some.sum(0).long() for some in torch.split(rows, _EXACT_ROWS)]
        return torch.stack(sums).sum(0)[: sum(self._sizes)].cpu().numpy()
