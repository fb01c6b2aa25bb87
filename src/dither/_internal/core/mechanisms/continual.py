"""Running sums with noise that is drawn a step at a time, under one payment for all the steps.

Privacy. For every key there could be, a counter adds discrete Gaussian noise to C x, where x has the key's amount
at each step. Row t of C x needs only the first t steps, and its noise is drawn once. A unit that moves row t by d_t
costs |d_t|^2 / (2 variance) in zCDP, and those costs add up to at most the counter's rho however later batches
respond to earlier outputs. Noise that nothing has depended on yet is drawn when its key is first needed, which
gives the same distribution. Running sums, and tests against a threshold, are functions of the noisy C x.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core import noise
from dither._internal.core.accounting import Gaussian
from dither._internal.core.mechanisms.factorisation import SCALE, Factorisation
from dither._internal.core.mechanisms.meter import Meter, Prepaid, Step
from dither._internal.core.mechanisms.values import Keys, Private
from dither._internal.core.noise import WORD_LIMIT
from dither._internal.errors import MeterError
from dither._internal.spec import Loss, round_up, sqrt_down

Numbers = NDArray[np.int64]

NAME = "discrete Gaussian on a matrix factorisation"


@dataclass(frozen=True)
class Limits:
    """What one unit can add over a whole stream: to so many keys, so much to each, and so much of it at a step."""

    keys: int
    in_all: int
    at_once: int

    def times(self, factor: int) -> "Limits":
        return Limits(self.keys, self.in_all * factor, self.at_once * factor)


@dataclass(frozen=True, eq=False)
class Increments(Private, Generic[Keys]):
    """An opaque handle on what has been added to some keys, at every step so far.

    `_keys` are numbers that mean the same throughout a stream. Each entry has a place among them, a step counted
    from 0 and an amount, and no two have the same place and step.
    """

    _keys: Numbers = field(repr=False)
    _places: Numbers = field(repr=False)
    _steps: Numbers = field(repr=False)
    _amounts: Numbers = field(repr=False)
    _keys_at: Callable[[NDArray[np.intp]], Keys] = field(repr=False)
    limits: Limits

    def _reading(self) -> dict[Any, dict[int, int]]:
        table: Any = self._keys_at(np.arange(self._keys.size))
        keys = table.rows()
        amounts: dict[Any, dict[int, int]] = {key: {} for key in keys}
        for place, step, amount in zip(self._places, self._steps, self._amounts, strict=True):
            amounts[keys[place]][int(step)] = int(amount)
        return amounts

    def _moved(self, before: dict[Any, dict[int, int]], after: dict[Any, dict[int, int]]) -> float:
        """A key on one side only has just reached a selector's floor, which `Selector` accounts for."""
        changes = [
            [abs(after[key].get(step, 0) - before[key].get(step, 0)) for step in before[key] | after[key]]
            for key in before.keys() & after.keys()
            if before[key] != after[key]
        ]
        return max(
            len(changes) / self.limits.keys,
            max(map(sum, changes), default=0) / self.limits.in_all,
            max(map(max, changes), default=0) / self.limits.at_once,
        )


@dataclass(frozen=True)
class Counter:
    """One running sum for each key. All of its steps together are rho-zCDP."""

    name: str
    factors: Factorisation
    limits: Limits
    rho: Fraction

    @cached_property
    def squared_sensitivity(self) -> int:
        return self.limits.keys * self.factors.squared_sensitivity(self.limits.in_all, self.limits.at_once)

    @cached_property
    def noise(self) -> Gaussian:
        return Gaussian(round_up(self.squared_sensitivity / (2 * self.rho)))

    @property
    def deviations(self) -> Floats:
        """Of the running sum at each step."""
        return self.noise.deviation * self.factors.gains


@dataclass(frozen=True)
class Selector:
    """Shows a key once its noisy running count of units passes a threshold. It looks at keys with `floor` units.

    Privacy. The floor is the only use of the counts without noise, and a unit matters to it only where it brings one
    of its keys to exactly the floor. A sum of discrete Gaussians is subgaussian, so on either data set all those
    tests fail except with probability delta, and when they fail the output is one function of the counters' noisy
    values. So the stream is delta-approximate zCDP, at a rho that `rho_for_noise` allows for.
    """

    counter: Counter
    floor: int
    delta: Fraction

    @property
    def thresholds(self) -> Floats:
        tests = self.counter.limits.keys * self.counter.factors.steps
        margins = self.counter.deviations * math.sqrt(2 * math.log(tests / self.delta))
        return (self.floor + margins) * (1 + 1e-6)  # covers floating-point error, here and in decoding


def rho_for_noise(allowance: Loss) -> Loss:
    """The rho that all counters together can have, and the delta for their selector, within an allowance in zCDP.

    Privacy. The event that `Selector` excludes involves noise that later steps use too, so conditioning on it has a
    price. With h = -ln(1 - delta), it adds at most h a / (a - 1) to the divergence of order a. Divergences rise
    with the order, so those below 1 + sqrt(h / rho) are bounded by that one, and the result is
    (sqrt(rho) + sqrt(h))^2-zCDP. Here h is under 2 delta, and delta is kept small enough to cost 1% of sqrt(rho).
    """
    if not allowance.delta:
        return allowance
    delta = min(allowance.delta, allowance.amount / 20_000, Fraction(1, 4))
    return Loss("rho", (sqrt_down(allowance.amount) - 1 / sqrt_down(1 / (2 * delta))) ** 2, delta)


class Counters:
    """Runs a stream's counters, each once a step. It remembers their noisy values, which are secret.

    The meter holds the stream's whole charge, in zCDP. Each counter pays it for all its steps, and takes the next one.
    """

    def __init__(self, meter: Meter, saved: Path | None = None) -> None:
        self._meter = meter
        self._paid: dict[str, Prepaid] = {}
        self._memory: dict[str, NDArray[np.generic]] = {}
        if saved:
            with saved.open("rb") as file, NpzFile(file) as arrays:
                self._memory = dict(arrays)

    def save(self, path: Path) -> None:
        np.savez(path, allow_pickle=False, **self._memory)

    def running_sums(self, counter: Counter, step: int, increments: Increments[Keys]) -> Floats:
        """The noisy sum of the first `step` steps, for keys that are public. A key must stay once it has come."""
        paid = self._prepaid(counter, step, increments, Fraction(0))
        return paid.draw(increments, lambda source: self._advance(source, counter, step, increments))

    def select_keys(self, selector: Selector, step: int, audiences: Increments[Keys]) -> Keys:
        """Those that pass, of all the keys that have reached the floor and have not passed before."""

        def sample(source: noise.Source) -> Keys:
            counts = self._advance(source, selector.counter, step, audiences)
            return audiences._keys_at(np.flatnonzero(counts > selector.thresholds[step - 1]))

        return self._prepaid(selector.counter, step, audiences, selector.delta).draw(audiences, sample)

    def _prepaid(self, counter: Counter, step: int, increments: Increments[Keys], delta: Fraction) -> Prepaid:
        if increments.limits != counter.limits or not 0 < step <= counter.factors.steps:
            raise MeterError(f"step {step} of {counter.name} was not reserved")
        if counter.name not in self._paid:
            whole = Step(counter.name, NAME, Loss("rho", counter.rho, delta))
            self._paid[counter.name] = self._meter.prepay(whole, counter.factors.steps, taken=step - 1)
        return self._paid[counter.name]

    def _advance(
        self, source: noise.Source, counter: Counter, step: int, increments: Increments[Keys]
    ) -> Floats:
        known = np.asarray(self._memory.get(f"{counter.name} keys", ()), np.int64)
        past = np.asarray(self._memory.get(counter.name, np.zeros((0, 0))), np.float64)
        if len(past) != step - 1:
            raise MeterError(f"{counter.name} has had {len(past)} steps, so the next is not step {step}")
        _, old, before = np.intersect1d(increments._keys, known, assume_unique=True, return_indices=True)
        new = np.ones(increments._keys.size, np.bool_)
        new[old] = False
        latest, earlier = _encoded(counter.factors, step, increments, new)
        noisy = np.empty((step, new.size))
        noisy[:-1, old] = past[:, before]
        noisy[:-1, new] = _noised(source, counter, earlier)
        noisy[-1] = _noised(source, counter, latest)
        self._memory |= {counter.name: noisy, f"{counter.name} keys": increments._keys}
        return counter.factors.decoded(noisy)


def _noised(source: noise.Source, counter: Counter, values: noise.Integers) -> Floats:
    # Both terms are below 2^62 or are Python integers, so the sum cannot wrap.
    drawn = noise.discrete_gaussian(source, counter.noise.variance, values.size)
    return np.asarray(values + drawn.reshape(values.shape), np.float64)


def _encoded(
    factors: Factorisation, step: int, increments: Increments[Keys], new: NDArray[np.bool_]
) -> tuple[noise.Integers, noise.Integers]:
    """C x, exactly: its latest row for every key, and its earlier rows for the `new` ones."""
    places, steps, amounts = increments._places, increments._steps, increments._amounts
    largest = np.bincount(places, np.abs(amounts)).max(initial=0) * SCALE
    amounts = amounts.astype(object if largest > WORD_LIMIT / 2 else np.int64)
    latest = np.zeros(new.size, amounts.dtype)
    np.add.at(latest, places, amounts * factors.encoder[step - 1 - steps])
    earlier, columns = np.zeros((step - 1, int(new.sum())), amounts.dtype), np.cumsum(new) - 1
    entries = np.flatnonzero(new[places])
    for when in np.unique(steps[entries]).tolist():
        then = entries[steps[entries] == when]
        earlier[when:, columns[places[then]]] += np.outer(factors.encoder[: step - 1 - when], amounts[then])
    return latest, earlier
