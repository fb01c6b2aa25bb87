"""Least squares and maximum likelihood by noisy Newton steps, with the covariance of the result.

Nothing is binned or penalised, so the steps lead to the ordinary estimate. Each sum is measured in a basis in which the
last noisy Hessian, or the scores' noisy covariance, is the identity. Its noise is then about the same part of every
weight's standard error, whatever the columns' scales and correlations.

Cheap steps first come near the estimate. Dearer ones follow, with a limit that clips next to nothing. Each of those
lands on the estimate plus known noise, and they are averaged. The covariance is the cluster-robust sandwich, plus that
noise, plus what an error in the Hessian can do to the steps.

Privacy. All that is learned of the data comes through `NoisySums`. Weights, bases, limits and shares of the budget
follow from earlier noisy sums alone, so a poor choice costs accuracy and never privacy.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.core.release import Progress
from dither._internal.kinds.fit.clipping import Tail
from dither._internal.kinds.fit.encoding import Category
from dither._internal.kinds.fit.estimate import Curvature, Estimate
from dither._internal.kinds.fit.matrices import from_basis, information, inverse, padded, shrunk, whitening
from dither._internal.kinds.fit.noisy_sums import MOST_FOR_QUANTILE, NoisySums
from dither._internal.kinds.fit.trusted.design import Design

# Shares of what is left of the budget. A matrix gets what its size calls for, within a range.
_EARLY_STEP, _EARLY_HESSIAN, _FIRST_SPREAD = 0.015, (0.004, 0.04), 0.04
_MIDDLE_STEP, _HESSIAN, _SPREAD = 0.06, (0.08, 0.35), 0.1
_FOR_LAST_STEPS = 0.5  # about what the others leave of the whole
_MOST_EARLY_SHARE = 0.35
_MOST_EARLY_STEPS, _MOST_MIDDLE_STEPS, _LAST_STEPS = 10, 3, 3
_MOSTLY_NOISE = 0.3  # of a step's squared length, at which no more of its kind are taken

_EIGENVALUE_NOISE = 0.25  # how far noise should move those of a Hessian in its own basis
# A limit is raised for as long as its noise is slight: in one entry of a matrix in its own basis, and in the last steps
# as a part of the sampling error.
_SLIGHT_MATRIX_NOISE, _SLIGHT_NOISE = 0.02, 0.3
_SPREAD_NOISE = 0.15  # of a weight's whole variance, the noise in the part that is due to sampling
_MOST_PADDING = 0.05  # of the units, the most that a far row is made to stand for
_RESIDUAL_REACH = 4  # standard deviations of a far row's residual that are not clipped
_EVENTS = 2.2  # deviations of the noise in a count, which a level's rarer outcome must reach
_MOST_INFLUENCE = 2.5  # standard errors by which one unit may be able to move the weights
_UNITS_PER_WEIGHT = 10
_HESSIAN_POWER, _SCORE_POWER = 1 / 2, 1 / 8  # for `FarRows.at`; a score can be long where the model is wrong
_ASTRAY = 1000  # times the usual length of a score, which a limit passes only if the early steps went astray
_COLLINEAR = 1e-6  # of the curvature that independent columns would have
_STEP_ERROR = 0.2  # of a step, for what clipping and the loss's changing curvature do to it
_CURVATURE, _PRODUCTS = "sums of products", "spread of gradients"


class _Step(NamedTuple):
    start: Floats
    gradient: Floats  # in the design's own columns
    precision: float  # one over the variance of its noise, in the basis in which it was measured
    change: Floats  # the gradient, less what may be noise
    mostly_noise: bool


def _noise_share(gradient: Noisy) -> float:
    """The part of its squared length that noise explains."""
    noise = (gradient.deviation**2).sum()
    return float(noise / max((gradient.values**2).sum(), noise))


def _mostly_noise(gradient: Noisy) -> bool:
    return _noise_share(gradient) > _MOSTLY_NOISE and bool(
        (np.abs(gradient.values) < 4 * gradient.deviation).all()
    )


def _denoised(gradient: Noisy) -> Floats:
    """Shortened by the part that noise explains, except in cells that stand clear of it."""
    own = (2 * gradient.deviation / np.maximum(np.abs(gradient.values), gradient.deviation)) ** 2
    return np.asarray(gradient.values * (1 - np.minimum(_noise_share(gradient), own)))


class Newton:
    """`units` is a noisy count. `unevenness` is a heavy survey weight over the mean one, or 1 without any.

    `reach` is how many spreads from its centre the target is already known to lie.
    """

    def __init__(
        self, design: Design, meter: Meter, units: float, unevenness: float, reach: float = 0
    ) -> None:
        encoding = design.encoding
        self.design, self.meter, self.sums = design, meter, NoisySums(meter, units)
        self.units, self.unevenness, self.size = units, unevenness, encoding.size
        self.logistic = isinstance(encoding.target, Category)
        far = self.sums.far_rows(design)
        self.far = replace(far, target=far.target or reach)
        self.weights = encoding.first_weights()
        self.hessian = units * encoding.first_curvature(np.maximum(self.far.squares / units, 1))
        self.ridge = _COLLINEAR * units * encoding.first_curvature(np.ones_like(self.far.squares))
        self.row_noise = self.sums.multiplier(_FOR_LAST_STEPS) * unevenness  # on a count, in the last steps
        self.least_events = max(_EVENTS * self.row_noise, 3) if self.logistic else 0

    @property
    def typical(self) -> Floats:
        return self.far.typical(self.hessian)

    def fit(self, progress: Progress) -> Estimate:
        self.approach(progress)
        basis, share = self.last_basis(), 1 - self.hessian_share(_HESSIAN) - _SPREAD
        tail, multiplier = (
            self.sums.tail(self.design.scores(self.weights, basis), share),
            self.sums.multiplier(share),
        )
        progress("Fitting", 0.7)
        if tail is None or self.units < _UNITS_PER_WEIGHT * self.size:
            return self.without_intervals(basis, "there are too few units for so many weights at this cost")
        unbiased = self.unbiased_limit(basis, tail, multiplier)
        if unbiased is None:
            return self.without_intervals(basis, "a few units have too much influence on the weights")
        limit = self.last_limit(basis, unbiased, tail.error, multiplier)
        curvature, travelled, noise = self.last_steps(basis, limit, _SPREAD)
        sampling = from_basis(self.sampling_spread(basis, limit, tail, noise), basis)
        covariance = self.sandwich(
            sampling, from_basis(noise * np.eye(self.size), basis) + curvature.step_noise(travelled)
        )
        covariance += _STEP_ERROR**2 * np.outer(travelled, travelled)
        return Estimate(self.weights, covariance, curvature, self.least_events)

    def without_intervals(self, basis: Floats, failure: str) -> Estimate:
        """Spend the rest on weights that predict well, however much is clipped."""
        limit = 2 * self.sums.long_length(self.design.scores(self.weights, basis))
        curvature, *_ = self.last_steps(basis, limit, 0)
        return Estimate(self.weights, np.zeros_like(basis), curvature, self.least_events, failure)

    def approach(self, progress: Progress) -> None:
        """Take cheap steps until they are mostly noise, and the Hessian has stopped changing."""
        reserved, settled = self.meter.share(1 - _MOST_EARLY_SHARE), False
        for step in range(_MOST_EARLY_STEPS):
            progress("Fitting", 0.6 * step / _MOST_EARLY_STEPS)
            if self.logistic or not settled:
                settled = self.early_hessian()
            if (self.early_step() and settled) or self.meter.left.amount < reserved:
                return

    def evened(self, matrix: Floats, units: float) -> Floats:
        """Padded until no far row has more leverage than one in a level of so many units."""
        whole = information(matrix, self.typical).max()
        return padded(
            matrix,
            self.far.at(self.hessian, self.weights, _HESSIAN_POWER),
            whole * min(units / self.units, _MOST_PADDING),
        )

    def leverage(self, basis: Floats, rows: Floats) -> float:
        """About the largest that a unit has if its rows are like one of these, in a basis that suits the Hessian."""
        lengths = np.linalg.norm(rows @ basis, self.meter.norm, axis=1)
        return float((lengths.max() / lengths[0]) ** 2 * self.unevenness / self.units)

    def hessian_share(self, shares: tuple[float, float]) -> float:
        rows = self.far.at(self.hessian, self.weights, _HESSIAN_POWER)
        leverage = max(self.leverage(whitening(self.hessian), rows) / 2, 4 * self.size / self.units)
        moved = self.sums.multiplier(1) * leverage * math.sqrt(2 * self.size + 8)
        return float(np.clip((moved / (1.3 * _EIGENVALUE_NOISE)) ** self.meter.norm, *shares))

    def curvature(self, amount: Fraction, early: bool) -> Curvature:
        """An early Hessian leans on the last one. Clipping lowers a Hessian, which can only widen an interval."""
        multiplier, uneven = self.meter.multiplier(amount), 2 if self.logistic else 1.3
        allowed = _EIGENVALUE_NOISE / (multiplier * math.sqrt(2 * self.size + 8))  # as one unit's leverage
        basis = whitening(self.evened(self.hessian, uneven * self.unevenness / allowed))
        terms = self.design.curvatures(self.weights, basis)
        usual = self.sums.usual_length(terms) ** 2
        wanted = max(
            6 * usual, uneven * self.leverage(basis, self.far.at(self.hessian, self.weights, _HESSIAN_POWER))
        )
        slight = min(_SLIGHT_MATRIX_NOISE / multiplier, 16 * wanted)
        limit = math.sqrt(max(min(max(wanted, slight), allowed), usual if early else 1.5 * usual))
        matrix, noise = self.sums.products(terms, limit, amount, _CURVATURE)
        if early:
            matrix = shrunk(matrix, basis.T @ self.hessian @ basis, noise)
        values, vectors = np.linalg.eigh(matrix)
        ridge = (vectors * (basis.T @ self.ridge @ basis @ vectors)).sum(axis=0)
        least = np.maximum(ridge, noise * max(math.sqrt(self.size / 3), 2))
        return Curvature(basis, np.maximum(values, least), vectors, noise, values)

    def early_hessian(self) -> bool:
        """Measure it again. True if it has changed little."""
        basis = whitening(self.evened(self.hessian, self.units))
        self.hessian = self.curvature(self.meter.share(self.hessian_share(_EARLY_HESSIAN)), early=True).matrix
        changes = np.linalg.eigvalsh(basis.T @ self.evened(self.hessian, self.units) @ basis)
        return bool(changes[0] > 0.4 and changes[-1] < 2.5)

    def early_step(self) -> bool:
        """Take a step, shortened by the part of it that may be noise. True if that is a good part."""
        if self.logistic:
            events = min(3 * self.sums.multiplier(_EARLY_STEP) * self.unevenness, self.units / 40)
            basis = whitening(padded(self.hessian, self.typical, events))
        else:
            basis = whitening(self.evened(self.hessian, self.units / 50))
        terms = self.design.scores(self.weights, basis)
        if self.logistic:  # clipping only the rarer outcome would drive its chance to zero
            limit = max(2 * self.sums.usual_length(terms), self.surprise(basis, self.typical))
        else:  # and so would clipping all but the zeros of a target that is mostly zero
            limit = max(1.4 * self.sums.long_length(terms), self.target_reach(basis))
        noisy = self.sums.total(terms, limit, self.meter.share(_EARLY_STEP))
        # With no step at all, the zeros of such a target would keep residuals of 0, which give the scores no scale.
        change = 0.8 * _denoised(noisy) + 0.2 * noisy.values if self.far.target else _denoised(noisy)
        self.weights = self.weights + basis @ change
        return _mostly_noise(noisy)

    def surprise(self, basis: Floats, rows: Floats) -> float:
        """The longest score that one of these rows has in a logistic model, if its class is the unlikely one."""
        return float(np.linalg.norm(rows @ basis, self.meter.norm, axis=1).max()) * self.unevenness

    def target_reach(self, basis: Floats) -> float:
        """The score of a unit with a far target and usual features. It is 0 unless the target has a heavy tail."""
        squares = np.trace(basis.T @ self.hessian @ basis) * self.size ** (2 / self.meter.norm - 1)
        return self.far.target * math.sqrt(squares * self.hessian[0, 0]) * self.unevenness / self.units

    def last_basis(self) -> Floats:
        """One in which the covariance of the units' scores is about the identity, and far rows are short."""
        spread = padded(self.hessian, self.typical, self.least_events)
        for _ in range(2):
            basis = whitening(spread)
            terms = self.design.scores(self.weights, basis)
            limit = 1.3 * self.sums.usual_length(terms)
            matrix, noise = self.sums.products(terms, limit, self.meter.share(_FIRST_SPREAD), _PRODUCTS)
            values, vectors = np.linalg.eigh(shrunk(matrix, np.eye(self.size), noise))
            # In a logistic model, clipping takes most of the scores where events are rare. The Hessian has them.
            values = np.maximum(values, max(noise * math.sqrt(self.size / 3), values[-1] / 30))
            values = np.maximum(values, 1) if self.logistic else values
            spread = from_basis(vectors * values @ vectors.T, basis)
            if values[-1] < 5 * values[0]:
                break
        if not self.logistic:
            return whitening(self.evened(spread, max((_RESIDUAL_REACH * self.row_noise) ** 2 / 1.5, 100)))
        events = min(self.row_noise**2, self.units / 200)
        return whitening(padded(spread, self.far.at(self.hessian, self.weights, _SCORE_POWER), events))

    def unbiased_limit(self, basis: Floats, tail: Tail, multiplier: float) -> float | None:
        """None if the tail is too heavy, or if the steps so far have fitted most rows and clipped all the rest."""
        limit, reach = tail.unbiased_limit(multiplier), self.target_reach(basis)
        if limit > _ASTRAY * tail.lengths.quantile(0.9):
            return None
        if self.far.target_ended and limit < 10 * reach:  # a top-coded group can look like a heavy tail
            limit = min(limit, 1.5 * reach)
        return (
            limit
            if limit <= _MOST_INFLUENCE * tail.error * self.size ** (1 / self.meter.norm - 1 / 2)
            else None
        )

    def last_limit(self, basis: Floats, unbiased: float, error: float, multiplier: float) -> float:
        """It is past the tail that can be seen, and past the far rows, of which there may be too few to see."""
        rows = self.far.at(self.hessian, self.weights, _SCORE_POWER)
        if self.logistic:
            far = 1.1 * self.surprise(basis, rows)
        else:
            far = max(
                _RESIDUAL_REACH * error * math.sqrt(self.leverage(basis, rows)),
                1.2 * self.target_reach(basis),
            )
        limit = max(unbiased, far)
        return max(limit, min(_SLIGHT_NOISE * error / multiplier, 4 * limit))

    def step(self, basis: Floats, limit: float, amount: Fraction) -> _Step:
        noisy = self.sums.total(self.design.scores(self.weights, basis), limit, amount)
        gradient, change = np.linalg.solve(basis.T, np.column_stack([noisy.values, _denoised(noisy)])).T
        return _Step(self.weights, gradient, float(noisy.deviation[0]) ** -2, change, _mostly_noise(noisy))

    def close_in(self, basis: Floats, limit: float) -> list[_Step]:
        """The early steps were clipped, and so led somewhere else. Take cheap ones that are not.

        It gives the last of them if that started so near the estimate that it can count with those that follow.
        """
        for _ in range(_MOST_MIDDLE_STEPS):
            step = self.step(basis, limit, self.meter.share(_MIDDLE_STEP))
            self.weights = self.weights + inverse(self.damped()) @ step.change
            if step.mostly_noise:
                return [step]
            if self.logistic:
                self.early_hessian()
        return []

    def last_steps(self, basis: Floats, limit: float, kept: float) -> tuple[Curvature, Floats, float]:
        """Spend all but the share `kept` on a Hessian and on steps, and move to the mean of where those land.

        It gives the Hessian, the mean step, and the variance of the noise in a cell of the mean gradient.
        """
        steps, share = self.close_in(basis, limit), self.hessian_share(_HESSIAN)
        for_hessian = self.meter.share(share)
        for_step = self.meter.share((0.999 - share - kept - MOST_FOR_QUANTILE) / _LAST_STEPS)
        # A Hessian that depends on the weights waits for better ones.
        hessian_turn = _LAST_STEPS - 1 if self.logistic else 0
        for turn in range(_LAST_STEPS):
            if turn == hessian_turn:
                curvature = self.curvature(for_hessian, early=False)
                self.hessian = curvature.matrix
            steps.append(self.step(basis, limit, for_step))
            starts, gradients, precisions, *_ = zip(*steps, strict=True)
            travelled = inverse(self.damped()) @ np.average(gradients, axis=0, weights=precisions)
            self.weights = np.average(starts, axis=0, weights=precisions) + travelled
        return curvature, travelled, 1 / sum(precisions)

    def damped(self) -> Floats:
        """The Hessian for steps. A level with too few events moves slowly, as it would otherwise follow the noise."""
        typical = self.typical
        weak = typical[information(self.hessian, typical) < self.least_events]
        return self.hessian + self.least_events * weak.T @ weak

    def sampling_spread(self, basis: Floats, limit: float, tail: Tail, noise: float) -> Floats:
        """The sum of the products of the units' scores, in the basis. It takes what is left of the budget.

        Its own noise would swamp it at the steps' limit. So it has a lower one, and the tail says what that takes off.
        """
        # At this squared limit, the matrix's noise would be as large as a weight's whole variance.
        per_noise = (tail.error**2 + noise) / self.sums.multiplier(1)
        wanted = max(tail.length_with(1) ** 2, _SLIGHT_MATRIX_NOISE / 2 * per_noise)
        lower = min(limit, math.sqrt(min(wanted, _SPREAD_NOISE * per_noise)))
        terms = self.design.scores(self.weights, basis)
        matrix, deviation = self.sums.products(terms, lower, self.meter.share(1), _PRODUCTS)
        values, vectors = np.linalg.eigh(matrix)
        values = np.maximum(values, 0) + deviation / 2
        seen = self.size ** (2 / self.meter.norm) * tail.error**2
        values *= 1 + self.size / self.units + tail.squares_between(lower, 2 * limit) / seen
        return np.asarray(vectors * values @ vectors.T)

    def sandwich(self, sampling: Floats, noise: Floats) -> Floats:
        """The covariance of the weights, given the two parts of that of the gradient."""
        bread = inverse(self.hessian)
        noise = bread @ noise @ bread
        slopes, multiples = self.far.unseen_pull(self.hessian, self.weights)
        along = slopes @ noise
        noise += along.T * (multiples / (along * slopes).sum(axis=1)) @ along
        return np.asarray(bread @ sampling @ bread + noise)
