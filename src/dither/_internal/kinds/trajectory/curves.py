"""The distribution of one quantity, from a noisy histogram in which most bins are empty. It is all post-processing."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Noisy
from dither._internal.postprocess import magnitudes
from dither._internal.postprocess.saved_model import Reals, require

_BANDWIDTHS = (0.01, 0.5, 0.7, 1, 1.5, 2.5, 4)  # in bins
_FALSE = 0.03  # about how often noise alone makes a run


@dataclass(frozen=True, eq=False)
class Curve:
    """Even within each bin."""

    edges: Reals
    shares: Reals

    def __post_init__(self) -> None:
        fitting = self.shares.ndim == 1 and self.edges.shape == (self.shares.size + 1,)
        require(fitting and (np.diff(self.edges) >= 0).all(), "a distribution's bins are malformed")
        require((self.shares >= 0).all() and self.shares.sum() > 1e-9, "a distribution is empty")

    @classmethod
    def between(cls, low: float, high: float) -> "Curve":
        return cls(np.array([low, high], float), np.ones(1))

    @classmethod
    def of(cls, edges: Floats, counts: Floats) -> "Curve":
        counts = np.maximum(counts, 0)
        return cls(edges, counts / counts.sum() if counts.sum() > 1e-200 else np.diff(edges) / np.ptp(edges))

    def below(self, values: Floats) -> Floats:
        return np.asarray(
            np.interp(values, self.edges, np.append(0, np.cumsum(self.shares)) / self.shares.sum())
        )

    def at(self, ranks: Floats) -> Floats:
        """The quantiles."""
        return magnitudes.quantiles(self.edges, np.append(0, self.shares), ranks)

    def ranked(self, like: Floats, generator: np.random.Generator) -> Floats:
        """Evenly spread quantiles, in the same order as `like`."""
        values = np.empty(like.size)
        ranks = (np.arange(like.size) + generator.random(like.size)) / max(like.size, 1)
        values[np.argsort(like, kind="stable")] = self.at(ranks)
        return values

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self.ranked(generator.random(count), generator)


def octaves(low: float, high: float, steps: float) -> Floats:
    """Edges with about so many bins to each doubling."""
    return np.geomspace(low, high, max(round(np.log2(high / low) * steps), 1) + 1)


def whole_octaves(high: int, steps: float) -> Floats:
    """The same for whole numbers from 1, with each edge halfway between two."""
    return np.asarray(np.append(0, np.unique(np.floor(octaves(1, high, steps) + 1e-6))) + 0.5)


def main_run(noisy: Noisy) -> slice | None:
    """The stretch of bins that stands out most, with its faint sides, or None if noise alone would do as well."""
    deviation = float(noisy.deviation[0])
    running = np.append(0, np.cumsum(noisy.values - deviation))
    end = int(np.argmax(running - np.minimum.accumulate(running)))
    start = int(np.argmin(running[: end + 1]))
    if running[end] - running[start] <= noisy.margin(_FALSE / noisy.values.size)[0]:
        return None
    faint = noisy.values - 0.6 * deviation
    before, after = (
        int(np.argmax(np.append(0, np.cumsum(side)))) for side in (faint[:start][::-1], faint[end:])
    )
    return slice(start - before, end + after)


def smoothed(noisy: Noisy, edges: Floats) -> Curve | None:
    """The bins that stand out, blurred as far as Stein's estimate of the error falls."""
    if not (run := main_run(noisy)):
        return None
    kept = magnitudes.occupied(noisy) > 0
    kept[run] = True
    seen, places = np.where(kept, noisy.values, 0), np.arange(kept.size)

    def blur(width: float) -> tuple[float, Floats]:
        kernel = np.exp(-(((places[:, None] - places) / width) ** 2) / 2)
        kernel /= kernel.sum(axis=0)
        fitted = kernel @ seen
        freedom = kernel.diagonal()[kept].sum()
        return ((fitted - seen) ** 2).sum() + 2 * noisy.deviation[0] ** 2 * freedom, fitted

    counts = min(map(blur, _BANDWIDTHS), key=lambda pair: pair[0])[1]
    return Curve.of(edges, np.where(counts > 1e-4 * counts.max(), counts, 0))
