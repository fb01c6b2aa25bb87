"""What a synthesis method is given, and the select and measure steps that the methods share.

Privacy. A method touches the data only through the meter, on the statistics of `Coded`. Which ones it
asks for, and for how much, depends on public facts and earlier outputs alone.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats, tally
from dither._internal.binning.marginals import likely_limit, limit_of, measure_marginal
from dither._internal.core.bounding import Coded, Guess
from dither._internal.core.mechanisms import Meter
from dither._internal.core.release import Progress
from dither._internal.graphical.junction import Clique
from dither._internal.graphical.least_squares import Measurement, deviation_of, estimate_rows
from dither._internal.graphical.row_sampler import Codes

MEAN_ABSOLUTE = math.sqrt(2 / math.pi)  # of noise, as a share of its deviation
MAX_PAIRS = 5000


@dataclass
class Task:
    """Variables 0 to `columns` - 1 are the columns. Any others are coarser views of them."""

    data: Coded
    meter: Meter
    budget: Fraction  # what the method may spend in all
    generator: np.random.Generator
    progress: Progress
    columns: int
    measurements: dict[Clique, Measurement]  # single columns come measured
    # For each view, its column, and the view's cell for each of that column's.
    views: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)
    target: int | None = None
    preserve: Sequence[Clique] = ()
    too_large: list[Clique] = field(default_factory=list)  # those to preserve that the method could not
    # Given a sample from a model that is partly learned, it finds rules, and gives what those say of some marginals.
    find_rules: Callable[[Sequence[Codes]], dict[Clique, Measurement]] | None = None
    spent: Fraction = Fraction(0)
    limits: list[float] = field(default_factory=list)  # the length to which each measurement held a unit

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.data.sizes

    @property
    def rows(self) -> float:
        return estimate_rows(self.measurements)

    @property
    def varied(self) -> list[int]:
        return [column for column in range(self.columns) if self.sizes[column] > 1]

    @property
    def power(self) -> float:
        """Total L1 error is least when a marginal's share of the budget goes with its cells to this power."""
        return 2 / 3 if self.meter.norm == 2 else 1 / 2

    def column_of(self, variable: int) -> int:
        return self.views[variable][0] if variable in self.views else variable

    def pairs(self) -> list[Clique]:
        pairs: list[Clique] = list(itertools.combinations(self.varied, 2))
        return self.at_most(MAX_PAIRS, pairs)

    def at_most(self, count: int, cliques: list[Clique]) -> list[Clique]:
        if len(cliques) <= count:
            return cliques
        return [cliques[i] for i in np.sort(self.generator.choice(len(cliques), count, replace=False))]

    def cells(self, variables: Clique) -> int:
        return math.prod(self.sizes[variable] for variable in variables)

    def share(self, fraction: float) -> Fraction:
        """That fraction of what the method has left."""
        return self.meter.share(
            float((self.budget - self.spent) / self.meter.left.amount) * fraction * (1 - 1e-9)
        )

    def noise(self, amount: Fraction) -> float:
        """The deviation that this amount buys in a cell of a marginal."""
        return self.meter.multiplier(amount) * self.data.cap

    def likely_noise(self, amount: Fraction) -> float:
        """As `noise`, but allowing for how units' rows have been spread over the cells of marginals so far."""
        limit = np.median([likely_limit(self.data.cap, self.meter), *self.limits])
        return self.meter.multiplier(amount) * float(limit)

    def pay(self, amount: Fraction) -> Fraction:
        self.spent += amount
        self.progress("Learning how columns relate", float(self.spent / self.budget))
        return amount

    def shares(self, variables: Clique) -> Floats:
        """A measured marginal as probabilities."""
        counts = self.measurements[variables].counts
        return onto_simplex(counts / self.rows)

    def independent(self, *parts: Clique) -> Guess:
        """The counts to expect if these measured sets of variables were unrelated."""
        counts = np.array(self.rows)
        for part in parts:
            counts = np.multiply.outer(counts, self.shares(part))
        variables = [variable for part in parts for variable in part]
        return Guess(tuple(sorted(variables)), counts.transpose(np.argsort(variables)))

    def expected(self, probe: Sequence[np.ndarray] | np.ndarray, variables: Clique, rows: float) -> Floats:
        """The counts to expect among so many rows, going by a sample from the model."""
        return tally([probe[v] for v in variables], [self.sizes[v] for v in variables]) * (
            rows / len(probe[0])
        )

    def select(self, guesses: Sequence[Guess], amount: Fraction) -> Guess:
        scores = self.data.scores(guesses)
        return guesses[
            self.meter.exponential(scores, self.pay(amount), "choose which columns to measure together")
        ]

    def measure(self, variables: Clique, amount: Fraction) -> None:
        purpose = "measure columns together" if len(variables) > 1 else "measure single columns"
        noisy = measure_marginal(self.data, variables, self.rows, self.meter, self.pay(amount), purpose)
        self.limits.append(limit_of(noisy, self.data, self.meter, amount))
        counts = noisy.values.reshape([self.sizes[variable] for variable in variables])
        new = Measurement(counts, deviation_of(noisy))
        self.measurements[variables] = new.pooled(self.measurements.get(variables))

    def measure_all(self, cliques: Sequence[Clique], fraction: float = 1) -> None:
        weights = np.array([self.cells(clique) ** self.power for clique in cliques])
        amounts = [self.share(fraction * weight / weights.sum()) for weight in weights]
        for clique, amount in zip(cliques, amounts, strict=True):
            self.measure(clique, amount)


def onto_simplex(values: Floats) -> Floats:
    """The nearest probabilities: every cell is lowered or raised alike, and none goes below zero."""
    falling = np.sort(values, axis=None)[::-1]
    level = np.max((np.cumsum(falling) - 1) / np.arange(1, falling.size + 1))
    shares: Floats = np.maximum(values - level, 0) + 1e-12
    return shares / float(shares.sum())
