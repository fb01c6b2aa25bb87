"""DP-MERF (Harder, Adamczewski and Park, 2021): measure the mean of random Fourier features once, and fit to it.

Each feature is a wave over a few columns. The generator is a mixture of independent columns, whose mean features
have a closed form, so fitting it needs neither sampling nor a neural network.
"""

from typing import Any

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms.waves import WAVES
from dither._internal.kinds.synth.samplers import RowSampler, Sampler
from dither._internal.kinds.synth.task import Task

_WAYS, _PER_SET = 3, 12  # the columns in a feature, and the features on each such set
# By norm: rows over noise, for each set. Laplace noise grows faster with their number.
_CLARITY = {1: 1000, 2: 10}
_FEWEST_SETS, _MOST_SETS = 4, 300
_COMPONENTS, _STEPS, _RATE = 64, 250, 0.1
_MAX_ROWS = 50_000
_STRIDE = 1.5  # the most turns that a wave typically wanders over a column
_NEAR = 0.95  # of the noise: fitting stops at this squared error, as more would follow the noise


def learn(task: Task) -> Sampler:
    generator, amount = task.generator, task.share(1)
    count = int(np.clip(task.rows / task.noise(amount) / _CLARITY[task.meter.norm], _FEWEST_SETS, _MOST_SETS))
    ways = min(_WAYS, len(task.varied))
    sets = [tuple(np.sort(generator.choice(task.varied, ways, replace=False)).tolist()) for _ in range(count)]
    phases = [[_phases(task.sizes[column], generator) for column in columns] for columns in sets]
    waves = task.data.waves(sets, phases, task.meter.norm)
    noisy = task.meter.add_noise(waves, task.pay(amount), "mean of random features")
    wanted = noisy.values.reshape(-1, 2) @ np.array([1, 1j]) / task.rows
    chances = _fitted(
        task, [_slot(task, sets, phases, way) for way in range(ways)], wanted, noisy.deviation[0] / task.rows
    )
    component = np.arange(int(np.clip(task.rows, 1000, _MAX_ROWS))) % _COMPONENTS
    codes = [
        (np.cumsum(block, axis=1)[component, :-1] < generator.random((component.size, 1)))
        .sum(axis=1)
        .tolist()
        for block in chances
    ]
    return RowSampler(sizes=list(task.sizes), codes=codes)


def _phases(size: int, generator: np.random.Generator) -> np.ndarray:
    """A random walk over a column's cells for each feature, so that neighbouring cells count as alike."""
    strides = generator.uniform(0, _STRIDE, (_PER_SET, 1)) * len(WAVES) / np.sqrt(size)
    return np.asarray(
        np.rint(np.cumsum(strides * generator.standard_normal((_PER_SET, size)), axis=1)).astype(np.int64)
        % len(WAVES)
    )


def _slot(task: Task, sets: list[tuple[int, ...]], phases: list[list[np.ndarray]], way: int) -> Any:
    """For each feature, the wave on each cell of its first, second or third column, among the cells of all columns."""
    from scipy.sparse import csr_array, vstack

    starts, blocks = np.cumsum([0, *task.sizes]), []
    for columns, tables in zip(sets, phases, strict=True):
        rows, cells = np.indices(tables[way].shape).reshape(2, -1)
        values = np.exp(2j * np.pi * tables[way].ravel() / len(WAVES)).astype(np.complex64)
        blocks.append(csr_array((values, (rows, starts[columns[way]] + cells)), (_PER_SET, starts[-1])))
    return vstack(blocks, format="csr")


def _fitted(task: Task, slots: list[Any], wanted: np.ndarray, noise: float) -> list[Floats]:
    """Each column's chances in each component, by Adam. Columns keep the shares that were measured of each alone."""
    sizes = task.sizes[: task.columns]
    starts, column = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
    singles = np.concatenate([task.shares((each,)) for each in range(len(sizes))])[:, None]
    logits = np.log(singles) + 0.5 * task.generator.standard_normal((column.size, _COMPONENTS))
    first, second = np.zeros((2, *logits.shape))
    for step in range(1, _STEPS + 1):
        chances = np.exp(logits - np.maximum.reduceat(logits, starts)[column])
        chances /= np.add.reduceat(chances, starts)[column]
        means = [slot @ chances.astype(np.float32) for slot in slots]
        error = np.conj(np.prod(means, axis=0).mean(axis=1) - wanted).astype(np.complex64)[:, None]
        if np.mean(np.abs(error) ** 2) < _NEAR * 2 * noise**2:
            break
        slope = sum(
            (slot.T @ (error * np.prod(means[:way] + means[way + 1 :], axis=0))).real
            for way, slot in enumerate(slots)
        )
        slope = chances * (slope - np.add.reduceat(chances * slope, starts)[column])
        first, second = 0.9 * first + 0.1 * slope, 0.99 * second + 0.01 * slope**2
        logits -= _RATE * first / (np.sqrt(second / (1 - 0.99**step)) + 1e-12)
        logits += np.log(singles / (chances.mean(axis=1, keepdims=True) + 1e-300)).clip(-1, 1) / 2
    return [block.T for block in np.split(chances, starts[1:])]
