"""A trained network as plain arrays, so that drawing from it needs no PyTorch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.postprocess.saved_model import Reals, require

LEAK = 0.1  # the slope of each hidden unit below zero
LEVELS = (0.05, 20.0)  # of the noise in diffusion
_DENOISING_STEPS = 30


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron. Its input is noise and then the class, one-hot.

    If it `denoises`, its input is a noisy point scaled to a variance of 1, the class and the log of the noise's
    deviation, and its output corrects the best linear guess of the clean point (Karras and others, 2022).
    """

    classes: int
    weights: list[Reals]
    biases: list[Reals]
    denoises: bool = False

    def __post_init__(self) -> None:
        layers = len(self.weights) == len(self.biases) > 0 and all(each.ndim == 2 for each in self.weights)
        require(
            layers and all(a.shape[1] == len(b) for a, b in pairwise(self.weights)), "the layers disagree"
        )
        require(
            [each.shape[1:] for each in self.weights] == [each.shape for each in self.biases],
            "a bias is malformed",
        )
        require(
            self._noise > 0 and (self._noise == self.width or not self.denoises), "the input is malformed"
        )

    @property
    def width(self) -> int:
        return self.biases[-1].size

    @property
    def _noise(self) -> int:
        return len(self.weights[0]) - self.classes - self.denoises

    def __call__(self, *inputs: Floats) -> Floats:
        values = np.hstack(inputs, dtype=np.float32)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (np.maximum(values, LEAK * values) if depth else values) @ weight.astype(
                np.float32
            ) + bias.astype(np.float32)
        return np.nan_to_num(values.astype(np.float64)).clip(-1e3, 1e3)

    def draw(self, labels: Indices, generator: np.random.Generator) -> Floats:
        noise, hot = generator.standard_normal((labels.size, self._noise)), np.eye(self.classes)[labels]
        if not self.denoises:
            return self(noise, hot)
        levels = np.append(np.geomspace(LEVELS[1], LEVELS[0], _DENOISING_STEPS), 0)
        points = noise * levels[0]
        for level, lower in pairwise(levels):
            total = np.hypot(level, 1)
            clean = (
                points / total + level * self(points / total, hot, np.full((labels.size, 1), np.log(level)))
            ) / total
            fresh = lower * np.sqrt(1 - (lower / level) ** 2)  # as in ancestral sampling
            points = (
                clean
                + (points - clean) * (lower / level) ** 2
                + fresh * generator.standard_normal(points.shape)
            )
        return np.asarray(points)
