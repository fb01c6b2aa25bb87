"""Small operations on positive matrices, such as a Hessian. A basis is a square matrix whose columns are its axes."""

import numpy as np

from dither._internal.arrays import Floats


def whitening(matrix: Floats) -> Floats:
    """A basis in which the matrix is the identity, and whose axes stay near the given ones."""
    scales = 1 / np.sqrt(np.diag(matrix))
    values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    return np.asarray(scales[:, None] * (vectors / np.sqrt(np.maximum(values, 1e-12))) @ vectors.T)


def inverse(matrix: Floats) -> Floats:
    basis = whitening(matrix)
    return basis @ basis.T


def from_basis(matrix: Floats, basis: Floats) -> Floats:
    """The sum of products of vectors, given that sum for the vectors times the basis."""
    back = np.linalg.inv(basis)
    return np.asarray(back.T @ matrix @ back)


def information(hessian: Floats, rows: Floats) -> Floats:
    """One over each row's leverage: about how many rows like it there are, or in a logistic model how many events."""
    return np.asarray(1 / np.maximum(((rows @ whitening(hessian)) ** 2).sum(axis=1), 1e-300))


def padded(matrix: Floats, rows: Floats, least: float) -> Floats:
    """With enough copies of each of these rows for it to have that much information."""
    return np.asarray(matrix + rows.T * np.maximum(least - information(matrix, rows), 0) @ rows)


def shrunk(noisy: Floats, guess: Floats, deviation: float) -> Floats:
    """A noisy matrix, moved towards a multiple of the guess by as much of their difference as could be noise."""
    guess = guess * max(float((noisy * guess).sum() / (guess**2).sum()), 0)
    noise = deviation**2 * len(noisy) * (len(noisy) + 1) / 2
    return np.asarray(noisy + (guess - noisy) * noise / max(((noisy - guess) ** 2).sum(), noise))
