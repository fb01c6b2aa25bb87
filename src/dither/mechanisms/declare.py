"""Inputs for mechanisms, from values that you computed and a sensitivity that you vouch for.

Nothing here can check that claim; a replay audit tests it. No real value raises an error: NaN counts as 0, and anything
past 2^61 grid points counts as that.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dither.errors import InputError
from dither.mechanisms.mechanism import whole_number
from dither.mechanisms.values import FINE, Answers, Bounded, Norm, Proposal, Scores

__all__ = ["answers", "counts", "proposal", "reals", "scores"]

_LARGEST = 2**61


def counts(values: ArrayLike, sensitivity: int = 1, norm: Norm = 1) -> Bounded:
    """A whole number or a list of them, which one unit moves by at most `sensitivity` in the L1 or L2 norm."""
    if not all(isinstance(value, int | np.integer | np.bool_) for value in np.asarray(values, object).flat):
        raise InputError(
            "Counts must be of an integer type, as rounding could move them further. Use declare.reals."
        )
    return Bounded(_points(values, 1.0), whole_number("The sensitivity", sensitivity), _norm(norm))


def reals(values: ArrayLike, sensitivity: float, norm: Norm = 1) -> Bounded:
    """A number or a list of them. Rounding to the grid can move each by one more point, which is paid for."""
    cells = 1 if isinstance(values, int | float) else max(np.size(values), 1)
    rounding = cells if _norm(norm) == 1 else math.isqrt(cells - 1) + 1
    step = _step(sensitivity, rounding)
    return Bounded(_points(values, step), math.ceil(sensitivity / step) + rounding, norm, step)


def scores(values: ArrayLike, sensitivity: float = 1) -> Scores:
    """A score for each candidate. One unit moves every one of them by at most `sensitivity`, either way."""
    step = _step(sensitivity, 1)
    return Scores(_points(values, step), math.ceil(sensitivity / step) + 1, step)


def answers(values: Any, categories: Sequence[Any] = (False, True)) -> Answers:
    """An answer or a list of them, of which one unit changes at most one. Others count as the first category."""
    place = places(categories, least=2)
    if isinstance(values, list | tuple | np.ndarray):
        return Answers(np.array([place.get(value, 0) for value in values], np.int64), tuple(place))
    return Answers(np.array(place.get(values, 0)), tuple(place))


def proposal(value: Any, distance: int, sensitivity: float = 0) -> Proposal:
    """A value that one unit moves by at most `sensitivity` wherever `distance` is above 0.

    One unit must move `distance` by at most 1. With a sensitivity of 0, the value need not be a number.
    """
    safe = max(0, int(_points(distance, 1.0)))
    if sensitivity == 0:
        return Proposal(value, safe, 0)
    number = reals(value, sensitivity)
    return Proposal(int(number._values), safe, number.sensitivity, float(number.step))


def places(listed: Sequence[Any], least: int = 1) -> dict[Any, int]:
    """The position of each item of a public list."""
    found = {item: i for i, item in enumerate(listed)}
    if isinstance(listed, str) or not least <= len(found) == len(listed):
        raise InputError(f"Give a list of at least {least} public values, with none of them twice.")
    return found


def _norm(norm: Norm) -> Norm:
    if norm not in (1, 2):
        raise InputError(f"The norm is 1 or 2, not {norm!r}.")
    return norm


def _step(sensitivity: float, rounding: int) -> float:
    """A power of two, by which division is exact."""
    if not isinstance(sensitivity, int | float | np.number) or not 1e-100 <= sensitivity <= 1e100:
        raise InputError(f"A sensitivity is a number from 1e-100 to 1e100, not {sensitivity!r}.")
    return math.ldexp(1, math.frexp(sensitivity / rounding / FINE)[1] - 1)


def _points(values: ArrayLike, step: float) -> NDArray[np.int64]:
    if isinstance(values, int | float):
        return np.array(_point(values, step), np.int64)
    given = np.asarray(values, object)
    if given.ndim > 1:
        raise InputError("Give one number, or a flat list of them.")
    return np.array([_point(value, step) for value in given.flat], np.int64).reshape(given.shape)


def _point(value: Any, step: float) -> int:
    """Rounded down. Integers do not pass through floating point, which would move large ones further."""
    if isinstance(value, int | np.integer):
        top, bottom = step.as_integer_ratio()
        return max(-_LARGEST, min(int(value) * bottom // top, _LARGEST))
    scaled = 0.0 if value is None else float(value) / step
    return 0 if math.isnan(scaled) else math.floor(max(-_LARGEST, min(scaled, _LARGEST)))
