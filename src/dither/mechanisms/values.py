"""What goes into a mechanism, and what comes out.

The inputs are opaque. Their underscored fields are private data: `relational` writes them, the meter reads
them, and nothing else may. Their other fields are public.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from dither.accounting import Distribution

Norm = Literal[1, 2]
Keys = TypeVar("Keys")


@dataclass(frozen=True, eq=False)
class Bounded:
    """An integer vector of public length that one unit moves by at most `sensitivity` in `norm`."""

    _values: NDArray[np.int64] = field(repr=False)
    sensitivity: int
    norm: Norm
    step: float | NDArray[np.float64] = 1.0  # what one grid point is worth, overall or in each cell


@dataclass(frozen=True, eq=False)
class Scores:
    """Integer scores of public candidates. One unit moves each by at most `sensitivity`, either way."""

    _values: NDArray[np.int64] = field(repr=False)
    sensitivity: int


@dataclass(frozen=True, eq=False)
class Candidates(Generic[Keys]):
    """Weights on the keys that occur in the data, in key order; even their number is private.

    A unit that holds t keys adds `shares[t - 1]` to each of them, and never to more than `len(shares)`.
    A key that no unit adds to is absent.
    """

    _values: NDArray[np.int64] = field(repr=False)
    _keys_at: Callable[[NDArray[np.intp]], Keys] = field(repr=False)
    shares: tuple[int, ...]
    norm: Norm

    @property
    def sensitivity(self) -> int:
        return self.shares[0]


@dataclass(frozen=True, eq=False)
class Noisy:
    """A mechanism's output. Anything may be done with it, at no further cost."""

    values: NDArray[np.float64]
    noise: Distribution
    step: float | NDArray[np.float64]

    @property
    def deviation(self) -> NDArray[np.float64]:
        return np.broadcast_to(self.noise.deviation * self.step, self.values.shape)

    def margin(self, miss: float) -> NDArray[np.float64]:
        """A distance that the noise in a cell exceeds with probability at most `miss`."""
        return np.broadcast_to(float(self.noise.tail(miss / 2)) * self.step, self.values.shape)
