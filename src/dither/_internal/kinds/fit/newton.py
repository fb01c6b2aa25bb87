"""Least squares and maximum likelihood by noisy Newton steps, with the covariance of the result.

Nothing is binned, clamped or penalised, so the steps lead to the ordinary estimate. Each sum is measured in a basis in
which the last noisy Hessian, or the scores' noisy covariance, is the identity. Its noise is then about the same part
of every weight's standard error, whatever the columns' scales and correlations.

Cheap steps first come near the estimate. Dearer ones follow, with a limit that clips next to nothing. Each of those
lands on the estimate plus known noise, and they are averaged. The covariance is the cluster-robust sandwich, plus that
noise, plus what the Hessian's own noise can do to the steps.

Privacy. Every sum is a statistic of `UnitTerms`, and is one mechanism. Weights, bases and limits follow from earlier
noisy sums alone, so a poor choice costs accuracy and never privacy.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.mechanisms import Meter, Noisy
from dither._internal.core.release import Progress
from dither._internal.kinds.fit.clipping import EDGES, Lengths
from dither._internal.kinds.fit.encoding import Category
from dither._internal.kinds.fit.trusted.design import Design
from dither._internal.kinds.fit.trusted.unit_terms import UnitTerms

# Shares of the budget: for each early step and its Hessian, and then for the later sums. The last steps get the rest.
_EARLY_STEP, _EARLY_HESSIAN, _MOST_FOR_QUANTILE = 0.015, 0.015, 0.006
_HESSIAN, _FIRST_SPREAD, _SPREAD, _TAIL = 0.13, 0.04, 0.08, 0.08
STEPS_SHARE = 0.45  # about what that leaves
_MOST_EARLY_STEPS, _LAST_STEPS = 8, 3

_MATRIX_NOISE = 0.3  # how far noise may move the eigenvalues of a Hessian in its own basis
_SPREAD_NOISE = 0.12  # of a weight's whole variance, the noise in the part that is due to sampling
_SLIGHT_NOISE = 0.3  # of the sampling error; a limit is raised for as long as its noise stays under this
_RESIDUAL_REACH = 4  # standard deviations of the rarest level's residuals that are not clipped
_EVENTS = 3  # deviations of noise in a count, which a level's rarer outcome must reach
_COLLINEAR = 1e-5  # of the curvature that independent columns would have
_MOST_DOUBT = 0.3  # relative error in a standard error, past which there is no interval
_STEP_ERROR = 0.2  # of a step, for what clipping and the loss's changing curvature do to it


@dataclass(frozen=True, eq=False)
class Curvature:
    """A noisy Hessian, measured in `basis`. Its eigenvalues there were raised to a level that noise cannot undo."""

    basis: Floats
    values: Floats
    vectors: Floats
    noise: float  # on the diagonal, in the basis
    raised: Floats  # by how much each eigenvalue was

    @property
    def matrix(self) -> Floats:
        return _from_basis(self.vectors * self.values @ self.vectors.T, self.basis)

    def doubt(self, contrasts: Floats) -> Floats:
        """The relative error that the Hessian leaves in each contrast's standard error."""
        parts = (contrasts @ self.basis @ self.vectors) ** 2 / self.values
        parts /= np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
        return np.asarray(parts @ (self.noise / self.values + 2 * (self.raised > 0)))


@dataclass(frozen=True, eq=False)
class Estimate:
    weights: Floats
    covariance: Floats
    curvature: Curvature | None = None  # None if no weight can have an interval
    least_information: float = 0  # with less, a row's fitted log-odds has no interval
    failure: str = ""  # why none can

    def informed(self, rows: Floats) -> np.ndarray:
        """For rows of the design, whether enough units like each one had the rarer outcome."""
        if self.curvature is None:
            return np.zeros(len(rows), np.bool_)
        return _information(self.curvature.matrix, rows) >= self.least_information

    def errors(self, contrasts: Floats) -> Floats:
        """Standard errors of these sums of weights, or NaN where noise leaves one unknown."""
        if self.curvature is None:
            return np.full(len(contrasts), np.nan)
        doubt = self.curvature.doubt(contrasts)
        errors = np.sqrt(np.maximum((contrasts @ self.covariance * contrasts).sum(axis=1), 0))
        return np.where((doubt <= _MOST_DOUBT) & (errors > 0), errors * (1 + 2 * doubt**2), np.nan)


def _whitening(matrix: Floats) -> Floats:
    """A basis in which the positive matrix is the identity."""
    scales = 1 / np.sqrt(np.diag(matrix))
    values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    return np.asarray(scales[:, None] * (vectors / np.sqrt(np.maximum(values, 1e-12))) @ vectors.T)


def _inverse(matrix: Floats) -> Floats:
    basis = _whitening(matrix)
    return basis @ basis.T


def _from_basis(matrix: Floats, basis: Floats) -> Floats:
    back = np.linalg.inv(basis)
    return back.T @ matrix @ back


def _information(hessian: Floats, rows: Floats) -> Floats:
    """About how many rows like each of these the Hessian holds, or in a logistic model how many events."""
    return np.asarray(1 / ((rows @ _whitening(hessian)) ** 2).sum(axis=1))


class Newton:
    """`units` is a noisy count. `unevenness` is the heaviest usual survey weight over the mean, or 1 without any."""

    def __init__(self, design: Design, meter: Meter, units: float, unevenness: float) -> None:
        encoding = design.encoding
        self.design, self.meter, self.units, self.unevenness = design, meter, units, unevenness
        self.budget, self.size = meter.left.amount, encoding.size
        self.logistic = isinstance(encoding.target, Category)
        self.typical = encoding.typical_rows()
        self.weights = encoding.first_weights()
        self.hessian = units * encoding.first_curvature()
        self.ridge = _COLLINEAR * self.hessian
        self.least_information = 0.0
        if self.logistic:
            self.least_information = max(_EVENTS * self.multiplier(STEPS_SHARE) * unevenness, 3)

    def amount(self, share: float) -> Fraction:
        return self.budget * Fraction(share).limit_denominator(10**6)

    def multiplier(self, share: float) -> float:
        return self.meter.multiplier(self.amount(share))

    def fit(self, progress: Progress) -> Estimate:
        for step in range(_MOST_EARLY_STEPS):
            progress("Fitting", step / (_MOST_EARLY_STEPS + _LAST_STEPS))
            if step == 0 or self.logistic or not self.settled:
                self.early_hessian()
            if self.early_step() and self.settled:
                break
        return self.finish(progress)

    def padded(self, matrix: Floats, information: float) -> Floats:
        """With made-up rows in each level that holds less than this, so that none of its real rows reaches far."""
        lacking = np.maximum(information - _information(matrix, self.typical), 0)
        return matrix + self.typical.T * lacking @ self.typical

    def reach(self, basis: Floats) -> float:
        """The length of the longest typical row."""
        return float(np.linalg.norm(self.typical @ basis, self.meter.norm, axis=1).max())

    def lengths(self, terms: UnitTerms, share: float) -> Lengths | None:
        histogram = terms.lengths(EDGES, self.meter.norm)
        return Lengths.of(self.meter.add_noise(histogram, self.amount(share), "see how far units reach"))

    def usual_length(self, terms: UnitTerms) -> float:
        """One that nine in ten units are within. With many units, finding it costs next to nothing."""
        wanted = (100 * self.multiplier(_MOST_FOR_QUANTILE) / self.units) ** self.meter.norm
        lengths = self.lengths(terms, _MOST_FOR_QUANTILE * float(np.clip(wanted, 1e-3, 1)))
        return lengths.quantile(0.9) if lengths else math.sqrt(self.size / self.units)

    def products(self, terms: UnitTerms, limit: float, share: float, purpose: str) -> tuple[Floats, float]:
        """The noisy matrix, and the deviation of the noise on its diagonal."""
        noisy = self.meter.add_noise(terms.products(limit, self.meter.norm), self.amount(share), purpose)
        matrix = noisy.values.reshape(self.size, self.size)
        return (matrix + matrix.T) / 2, float(noisy.deviation[0])

    def measure_hessian(self, share: float, trust_last: bool) -> Curvature:
        allowed = _MATRIX_NOISE / (self.multiplier(share) * math.sqrt(2 * self.size))  # for a limit squared
        largest = self.unevenness * (0.25 if self.logistic else 1)  # of a row's own factor in the Hessian
        basis = _whitening(self.padded(self.hessian, min(1.3 * largest / allowed, self.units * largest / 20)))
        terms = self.design.curvatures(self.weights, basis)
        usual = self.usual_length(terms)
        limit = max(1.6 * usual, min(math.sqrt(allowed), 4 * max(usual, self.reach(basis))))
        matrix, noise = self.products(terms, limit, share, "sums of products")
        if trust_last:  # as far as the change from it could be noise
            last = basis.T @ self.hessian @ basis
            expected = noise**2 * self.size * (self.size + 1) / 2
            matrix += (last - matrix) * min(expected / ((matrix - last) ** 2).sum(), 1)
        found, vectors = np.linalg.eigh(matrix)
        ridge = (vectors * (basis.T @ self.ridge @ basis @ vectors)).sum(axis=0)
        values = np.maximum(found, np.maximum(ridge, noise * max(math.sqrt(self.size / 2), 2)))
        return Curvature(basis, values, vectors, noise, values - found)

    def early_hessian(self) -> None:
        basis = _whitening(self.hessian)
        self.hessian = self.measure_hessian(_EARLY_HESSIAN, trust_last=True).matrix
        changes = np.linalg.eigvalsh(basis.T @ self.hessian @ basis)
        self.settled = bool(changes[0] > 0.4 and changes[-1] < 2.5)

    def gradient(self, terms: UnitTerms, limit: float, amount: Fraction) -> Noisy:
        return self.meter.add_noise(terms.total(limit, self.meter.norm), amount, "gradients")

    def early_step(self) -> bool:
        """Take a step, shortened by the part that may be noise. True if that is a good part of it."""
        multiplier = self.multiplier(_EARLY_STEP)
        events = min(3 * multiplier * self.unevenness, self.units / 40)
        basis = _whitening(self.padded(self.hessian, events) if self.logistic else self.hessian)
        terms = self.design.scores(self.weights, basis)
        limit = 2 * self.usual_length(terms)
        if self.logistic:  # clipping only the rarer outcome would drive its chance to zero
            limit = max(limit, self.reach(basis) * self.unevenness)
        noisy = self.gradient(terms, limit, self.amount(_EARLY_STEP))
        noise = float((noisy.deviation**2).sum() / max((noisy.values**2).sum(), 1e-300))
        self.weights = self.weights + basis @ noisy.values * max(1 - noise, 0)
        return noise > 0.25

    def score_spread(self) -> Floats:
        """Roughly, the sum of the products of the units' scores."""
        hessian = self.padded(self.hessian, self.least_information)
        basis = _whitening(hessian)
        terms = self.design.scores(self.weights, basis)
        matrix, noise = self.products(terms, 2 * self.usual_length(terms), _FIRST_SPREAD, "spread of scores")
        values, vectors = np.linalg.eigh(matrix)
        least = max(noise * math.sqrt(2 * self.size), 1 if self.logistic else values.mean() / 10)
        return _from_basis(vectors * np.maximum(values, least) @ vectors.T, basis)

    def damped(self) -> Floats:
        """The Hessian for steps. A level with too few events moves slowly, as it would otherwise follow the noise."""
        weak = self.typical[_information(self.hessian, self.typical) < self.least_information]
        return self.hessian + self.least_information * weak.T @ weak

    def finish(self, progress: Progress) -> Estimate:
        basis = _whitening(self.score_spread())
        lengths = self.lengths(self.design.scores(self.weights, basis), _TAIL)
        for_steps = self.meter.left.amount - self.amount(_HESSIAN + _SPREAD + _MOST_FOR_QUANTILE)
        multiplier = self.meter.multiplier(for_steps)
        limit, failure = self.last_limit(lengths, basis, multiplier)

        starts, gradients, landings = [], [], []
        for step in range(_LAST_STEPS):
            progress("Fitting", (_MOST_EARLY_STEPS + step) / (_MOST_EARLY_STEPS + _LAST_STEPS))
            if (
                step == self.logistic
            ):  # a logistic model's depends on the weights, so it waits for better ones
                curvature = self.measure_hessian(_HESSIAN, trust_last=False)
                self.hessian = curvature.matrix
            noisy = self.gradient(self.design.scores(self.weights, basis), limit, for_steps / _LAST_STEPS)
            starts.append(self.weights)
            gradients.append(np.linalg.solve(basis.T, noisy.values))
            inverse = _inverse(self.damped())
            self.weights = np.mean(starts, axis=0) + inverse @ np.mean(gradients, axis=0)
        if failure:
            return Estimate(self.weights, np.zeros_like(inverse), failure=failure)

        noise = float(noisy.deviation[0]) ** 2 / _LAST_STEPS
        middle = self.sampling_spread(basis, limit, noise) + noise * np.eye(self.size)
        travelled = self.weights - np.mean(starts, axis=0)
        bread = _inverse(self.hessian)
        covariance = bread @ (_from_basis(middle, basis) + self.step_spread(curvature, travelled)) @ bread
        covariance += _STEP_ERROR**2 * np.outer(travelled, travelled)
        return Estimate(self.weights, covariance, curvature, self.least_information)

    def last_limit(self, lengths: Lengths | None, basis: Floats, multiplier: float) -> tuple[float, str]:
        """The limit for the last steps, and why there can be no intervals if that is so."""
        if lengths is None or self.units < 10 * self.size:
            return math.sqrt(
                self.size / self.units
            ), "there are too few units for so many weights at this cost"
        self.error = error = math.sqrt(lengths.squares / self.size ** (2 / self.meter.norm))
        limit = lengths.unbiased_limit(multiplier, error)
        if limit is None:
            return 2 * lengths.quantile(0.9), "a few units have too much influence on the weights"
        if self.logistic:
            limit = max(limit, 1.1 * self.reach(basis) * self.unevenness)
        else:
            limit = max(limit, _RESIDUAL_REACH * error / math.sqrt(self.design.encoding.rarest))
        return max(limit, min(_SLIGHT_NOISE * error / multiplier, 4 * limit)), ""

    def sampling_spread(self, basis: Floats, limit: float, noise: float) -> Floats:
        """The middle of the sandwich, in the basis. It is raised by a part of its own noise."""
        share = float(self.meter.left.amount / self.budget) * (1 - 1e-4)
        allowed = _SPREAD_NOISE * (self.error**2 + noise) / self.multiplier(share)
        terms = self.design.scores(self.weights, basis)
        matrix, deviation = self.products(terms, min(limit, math.sqrt(allowed)), share, "spread of scores")
        values, vectors = np.linalg.eigh(matrix)
        values = np.maximum(values, 0) * self.units / (self.units - self.size) + deviation / 2
        return np.asarray(vectors * values @ vectors.T)

    def step_spread(self, curvature: Curvature, step: Floats) -> Floats:
        """The covariance of the Hessian's noise times this step."""
        moved = np.linalg.solve(curvature.basis, step)
        spread = curvature.noise**2 / 2 * (moved @ moved * np.eye(self.size) + np.outer(moved, moved))
        return _from_basis(spread, curvature.basis)
