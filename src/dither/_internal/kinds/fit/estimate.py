"""Noisy weights with their covariance, and the tests of whether that can be trusted. It is all post-processing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.kinds.fit.matrices import from_basis, information

_MOST_DOUBT = 0.4  # relative error in a standard error, past which there is no interval
_WIDEST_LOG_ODDS = 0.7  # the standard error of a level's, past which the loss is far from quadratic


@dataclass(frozen=True, eq=False)
class Curvature:
    """A noisy Hessian, by its eigenvalues and eigenvectors in the basis in which it was measured."""

    basis: Floats
    values: Floats
    vectors: Floats
    noise: float  # the deviation on its diagonal
    measured: Floats  # the eigenvalues before those that could not be told from 0 were raised

    @property
    def matrix(self) -> Floats:
        return from_basis(self.vectors * self.values @ self.vectors.T, self.basis)

    def doubt(self, contrasts: Floats) -> Floats:
        """The relative error that this leaves in each contrast's standard error."""
        loads = (contrasts @ self.basis @ self.vectors) ** 2
        parts = loads / self.values
        errors = np.where(self.measured < self.values, 1, self.noise / self.values)
        # Noise mixes the eigenvectors of small values, so the curvature along the contrast itself is looked at too.
        along = np.maximum(loads @ self.measured / loads.sum(axis=1), self.noise)
        return np.asarray(np.maximum(parts @ errors / parts.sum(axis=1), 1.5 * self.noise / along))

    def step_noise(self, step: Floats) -> Floats:
        """The covariance of this matrix's noise times a step."""
        moved = np.linalg.solve(self.basis, step)
        spread = self.noise**2 / 2 * (moved @ moved * np.eye(moved.size) + np.outer(moved, moved))
        return from_basis(spread, self.basis)


@dataclass(frozen=True, eq=False)
class Estimate:
    weights: Floats
    covariance: Floats
    curvature: Curvature
    least_events: float  # that a level of a logistic model needs; 0 for a linear one
    failure: str = ""  # why no weight has an interval, if that is so

    def _deviations(self, contrasts: Floats) -> Floats:
        return np.asarray(np.sqrt(np.maximum((contrasts @ self.covariance * contrasts).sum(axis=1), 0)))

    def informed(self, rows: Floats) -> NDArray[np.bool_]:
        """For the mean rows of levels, whether enough units in each had the rarer outcome."""
        if not self.least_events:
            return np.ones(len(rows), np.bool_)
        enough = information(self.curvature.matrix, rows) >= self.least_events
        return enough & (self._deviations(rows) <= _WIDEST_LOG_ODDS)

    def errors(self, contrasts: Floats) -> Floats:
        """Standard errors of these sums of weights, raised for their own error, or NaN where that is too large."""
        doubt, errors = self.curvature.doubt(contrasts), self._deviations(contrasts)
        known = (doubt <= _MOST_DOUBT) & (errors > 0) & (not self.failure)
        return np.where(known, errors * (1 + 2 * doubt**2), np.nan)
