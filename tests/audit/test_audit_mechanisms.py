"""The black-box audit catches each broken mechanism, and passes its correct twin on the same inputs and runs.

All is seeded. Unseeded, a twin would be accused at most 5% of the time.
"""

import itertools
import json
import math
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dither import InputError
from dither._internal.audit.bounds import interval
from dither._internal.audit.outputs import Collector
from dither._internal.report.audit import facts
from dither.experimental import (
    AboveThreshold,
    Exponential,
    Gaussian,
    Geometric,
    Laplace,
    RandomizedResponse,
    ReportNoisyMax,
    SeededSource,
    SparseVector,
    audit_mechanism,
    declare,
)

ONE, HALF = Laplace(1), Laplace(0.5)


class Zoo:
    """Every mechanism here claims epsilon 1. Broken ones round their output, so that its low bits tell nothing."""

    def __init__(self):
        self.rng, self.source = np.random.default_rng(0), SeededSource(0)

    def noised(self, x, mechanism=ONE, sensitivity=1):
        return mechanism.apply(declare.reals(x, sensitivity), source=self.source)

    def laplace(self, x):
        return self.noised(x)

    def short_noise(self, x):
        return round(x + self.rng.laplace(scale=0.9), 3)

    def floating_point(self, x):
        return x + self.rng.laplace()

    def reused_seed(self, x):
        return ONE.apply(declare.reals(x, 1), source=SeededSource(7))

    def geometric(self, x):
        return Geometric(1).apply(declare.counts(x), source=self.source)

    def even_noise(self, x):
        return x + 2 * Geometric(0.1).apply(declare.counts(0), source=self.source)

    def split_budget(self, x):
        return self.noised(x, HALF), self.noised(x, HALF)

    def double_spend(self, x):
        return self.noised(x), self.noised(x)

    def histogram(self, counts):
        return self.noised(counts)

    def shared_noise(self, counts):
        return np.add(counts, self.noised(0))

    def randomized_response(self, match):
        return RandomizedResponse(1).apply(declare.answers(match), source=self.source)

    def only_matches_count(self, match):
        return match and self.rng.random() < 0.6

    def above_threshold(self, queries):
        return AboveThreshold(1, threshold=1).apply(declare.scores(queries), source=self.source)

    def sparse_vector(self, queries):
        return SparseVector(1, threshold=1, hits=2).apply(declare.scores(queries), source=self.source)

    def _sparse(self, queries, once, each):
        noised = queries + self.rng.laplace(0, each, len(queries))
        above = (noised >= 1 + self.rng.laplace(0, once)).tolist()
        return noised, above, above.index(True) if True in above else None

    # Numbered as by Lyu, Su and Li, "Understanding the Sparse Vector Technique" (2017).
    def sparse_1(self, queries):
        return self._sparse(queries, 2, 4)[2]

    def sparse_3_returns_the_value(self, queries):
        noised, _, first = self._sparse(queries, 2, 2)
        return None if first is None else (str(first), round(noised[first], 3))

    def sparse_4_skimps_on_noise(self, queries):
        return self._sparse(queries, 4, 4 / 3)[2]

    def sparse_5_leaves_queries_exact(self, queries):
        return self._sparse(queries, 2, 0)[1]

    def sparse_6_never_stops(self, queries):
        return self._sparse(queries, 2, 2)[1]

    def noisy_max(self, scores):
        return ReportNoisyMax(1).apply(declare.scores(scores), source=self.source)

    def noisy_max_value(self, scores):
        return round(max(scores + self.rng.laplace(scale=2, size=len(scores))), 3)

    def exponential(self, scores):
        return Exponential(1).apply(declare.scores(scores), source=self.source)

    def taken_as_monotonic(self, scores):
        return int(np.argmax(scores + self.rng.gumbel(size=len(scores))))

    def clipped_sum(self, values):
        return self.noised(sum(min(max(x, 0), 1) for x in values if not math.isnan(x)))

    def unclipped_sum(self, values):
        return self.noised(sum(x for x in values if math.isfinite(x)))

    def nan_through_a_clamp(self, values):
        return sum(min(max(x, 0), 1) for x in values) + self.noised(0)

    def raises_on_nothing(self, values):
        return self.clipped_sum(values) + 0 / len(values)

    def noisy_denominator(self, values):
        return self.noised(sum(values), HALF) / max(self.noised(len(values), HALF), 1)

    def exact_denominator(self, values):
        return round(self.noised(sum(values)) / len(values), 3)

    def declared_domain(self, values):
        return dict(zip("ab", self.noised([values.count(key) for key in "ab"]), strict=True))

    def domain_from_the_data(self, values):
        return {key: self.noised(values.count(key)) for key in sorted(set(values))}


CROSSING = np.repeat([[0, 1], [1, 0]], 8, axis=1)
HIGH_AT_THE_END = np.repeat([[-1, 1], [0, 0]], [8, 3], axis=1)
TWINS = [
    ("laplace", {"inputs": [0, 1], "runs": 40_000}, ["short_noise", "floating_point"]),
    ("geometric", {"search": "number", "runs": 1000}, ["even_noise", "reused_seed"]),
    ("split_budget", {"inputs": [0, 1], "runs": 4000}, ["double_spend"]),
    ("histogram", {"search": "counts", "size": 2, "runs": 1000}, ["shared_noise"]),
    ("randomized_response", {"inputs": [False, True], "runs": 2000}, ["only_matches_count"]),
    ("sparse_1", {"inputs": list(HIGH_AT_THE_END), "runs": 60_000}, ["sparse_3_returns_the_value"]),
    (
        "sparse_1",
        {"inputs": list(CROSSING), "runs": 30_000},
        ["sparse_4_skimps_on_noise", "sparse_6_never_stops"],
    ),
    ("above_threshold", {"search": "queries", "size": 2, "runs": 2000}, ["sparse_5_leaves_queries_exact"]),
    ("sparse_vector", {"inputs": [[0, 1], [1, 0]], "runs": 2000}, ["sparse_5_leaves_queries_exact"]),
    ("noisy_max", {"inputs": [[0] * 5, [1] * 5], "runs": 4000}, ["noisy_max_value"]),
    ("exponential", {"inputs": [[0, 1, 1, 1], [1, 0, 0, 0]], "runs": 3000}, ["taken_as_monotonic"]),
    (
        "clipped_sum",
        {"search": "records", "runs": 2000},
        ["unclipped_sum", "nan_through_a_clamp", "raises_on_nothing"],
    ),
    ("noisy_denominator", {"inputs": [[0], [0, 0]], "runs": 6000}, ["exact_denominator"]),
    ("declared_domain", {"inputs": [["a"], ["a", "c"]], "runs": 500}, ["domain_from_the_data"]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("correct", "settings", "broken"), TWINS, ids=[twin[2][0] for twin in TWINS])
def test_the_broken_are_caught_and_their_twin_passes(correct, settings, broken):
    for name in [correct, *broken]:
        bound = audit_mechanism(getattr(Zoo(), name), epsilon=1, seed=0, **settings)
        assert bound.violated == (name != correct), f"{name}: {bound}"
        assert bound.lower_bound <= bound.ceiling
        if name == "laplace":
            assert bound.lower_bound > 0.9
        if name == "floating_point":
            assert "bit" in bound.evidence[0]


def test_delta_is_allowed_for():
    def leaks_sometimes(x):
        return f"it is {x}" if rng.random() < 0.1 else None

    rng = np.random.default_rng(0)
    for delta, violated in (("0.05", True), ("0.1", False)):
        assert (
            audit_mechanism(leaks_sometimes, [0, 1], epsilon=1, delta=delta, runs=10_000, seed=0).violated
            == violated
        )
    mechanism, source = Gaussian(epsilon=1, delta="1e-3"), SeededSource(0)
    bound = audit_mechanism(
        lambda x: mechanism.apply(declare.reals(x, 1), source=source),
        [0, 1],
        epsilon=1,
        delta="1e-3",
        runs=4000,
        seed=0,
    )
    assert 0 < bound.lower_bound < 1


def test_accusations_are_as_rare_as_promised_despite_the_search():
    """The mechanism meets its claim exactly, and has noise that a search could overfit."""

    def tight(x):
        return rng.random() < (odds if x else 1 - odds), *rng.random(2).round(2)

    def accused(epsilon):
        bounds = (
            audit_mechanism(tight, [0, 1], epsilon=epsilon, runs=200, confidence=0.8, seed=i)
            for i in range(40)
        )
        return sum(bound.violated for bound in bounds)

    rng, odds = np.random.default_rng(1), math.e / (1 + math.e)
    assert accused(1) <= 8
    assert accused(0.2) > 8


def test_drift_over_time_is_not_a_difference_between_inputs():
    calls = itertools.count()
    for drifting in (lambda _: next(calls), lambda _: next(calls) % 2):
        assert not audit_mechanism(drifting, [0, 1], epsilon=0.1, runs=2000, seed=0).violated


def test_intervals_are_clopper_and_pearsons():
    for hits, trials in ((0, 10), (3, 10), (10, 10), (412, 1000)):
        assert interval(hits, trials, 0.9) == pytest.approx(stats.binomtest(hits, trials).proportion_ci(0.9))


def test_it_says_its_ceiling_and_never_verified():
    bound = audit_mechanism(lambda x: x, [0, 1], epsilon=5, runs=100, seed=0)
    share = 0.025 ** (1 / 30)
    assert bound.lower_bound == bound.ceiling == pytest.approx(math.log(share / (1 - share)))
    assert str(bound).startswith("No violation found")
    assert "could not have found" in str(bound)
    assert "verified" not in json.dumps(facts(bound), allow_nan=False).lower()


class Box:
    def __init__(self, x):
        self.x = x


class Slotted:
    __slots__ = ("x",)
    __init__ = Box.__init__


async def awaited(x):
    return x


@pytest.mark.parametrize(
    "wrap",
    [
        str,
        Box,
        Slotted,
        lambda x: 2**70 + x,
        Fraction,
        np.float32,
        lambda x: {x},
        lambda x: [[]] * x,
        lambda x: 10**400 * x,
        lambda x: 1e140 * x,
        lambda x: [math.nan, math.inf][x],
        lambda x: [0] * 300 + [x],
        lambda x: pd.DataFrame({"n": [x]}),
        lambda x: 1 / x,
        lambda x: x or sys.exit(),
        lambda x: iter([x]),
    ],
)
def test_any_output_is_examined(wrap):
    assert audit_mechanism(wrap, [0, 1], epsilon=1, runs=100, seed=0).violated
    assert audit_mechanism(lambda _: wrap(1), [0, 1], epsilon=1, runs=100, seed=0).lower_bound == 0


@pytest.mark.parametrize("wrap", [str, complex, lambda x: json.dumps({"n": x})])
def test_decimals_within_text_are_examined(wrap):
    rng = np.random.default_rng(0)
    assert audit_mechanism(lambda x: wrap(x + rng.random()), [0, 1], epsilon=1, runs=200, seed=0).violated


def test_a_function_may_change_its_input_and_reuse_its_output():
    inputs, kept, collector = [[0], [1]], [], Collector()
    assert audit_mechanism(list.pop, inputs, epsilon=1, runs=100).violated
    assert inputs == [[0], [1]]
    for value in (1, 2):
        kept.append(value)
        collector.add(kept)
    np.testing.assert_equal(collector.outputs().numbers, [[1, np.nan], [1, 2]])


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (abs, {}, "either two"),
        (abs, {"inputs": [0, 1], "search": "number"}, "either two"),
        (abs, {"search": "numbers"}, "Did you mean 'number'"),
        (abs, {"search": "records"}, "only raises TypeError"),
        (abs, {"inputs": [0, 1], "runs": 10**9}, "20,000,000"),
        (abs, {"inputs": [0, 1], "confidence": 95}, "such as 0.95"),
        (lambda _: np.ndarray, {"inputs": [0, 1]}, "Return numbers"),
        (awaited, {"inputs": [0, 1]}, "asyncio.run"),
        (abs, {"inputs": [0, 1], "seed": -1}, "seed"),
        (lambda _: [0] * 100, {"inputs": [0, 1], "runs": 10**6}, "at most 500,000 runs"),
    ],
)
def test_bad_requests_are_refused(function, settings, message):
    with pytest.raises(InputError, match=message):
        audit_mechanism(function, epsilon=1, **settings)
