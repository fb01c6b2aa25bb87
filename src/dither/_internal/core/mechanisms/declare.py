"""Inputs for mechanisms, from values that you computed and a sensitivity that you vouch for.

Nothing here can check that claim; a replay audit tests it. No real value raises an error: NaN and missing
values count as 0, and anything past 2^128 grid points counts as that.
"""

import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.mechanisms.values import FINE, Answers, Bounded, Norm, Proposal, Scores
from dither._internal.errors import InputError

__all__ = ["answers", "counts", "proposal", "reals", "scores"]

_LARGEST = 2**128
_NOT_FLAT = "Give one number, or a flat list of them."


def counts(values: ArrayLike, sensitivity: int = 1, norm: Norm = 1) -> Bounded:
    """A whole number or a list of them, which one unit moves by at most `sensitivity` in the L1 or L2 norm."""
    if not all(isinstance(value, int | np.integer | np.bool_) for value in np.asarray(values, object).flat):
        raise InputError(
            "Counts must be of an integer type, as rounding could move them further. Use declare.reals."
        )
    return Bounded(_points(values, 1.0), whole_number("The sensitivity", sensitivity), _norm(norm))


def reals(values: ArrayLike, sensitivity: float, norm: Norm = 1) -> Bounded:
    """A number or a list of them. Rounding to the grid can move each by one more point, which is paid for."""
    cells = 1 if isinstance(values, int | float) else max(np.asarray(values, object).size, 1)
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

    def code(value: Any) -> int:
        return place.get(value, 0) if isinstance(value, Hashable) else 0

    if np.iterable(values) and not isinstance(values, str | bytes):
        return Answers(np.array(list(map(code, values)), np.int64), tuple(place))
    return Answers(np.array(code(values.item() if isinstance(values, np.ndarray) else values)), tuple(place))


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
    items = listed if isinstance(listed, Collection) and not isinstance(listed, str) else ()
    found = {item: i for i, item in enumerate(items) if isinstance(item, Hashable)}
    if not least <= len(found) == len(items):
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


def _points(values: ArrayLike, step: float) -> NDArray[Any]:
    """Python integers, as a long list gets a grid so fine that ordinary values would pass 64 bits."""
    if isinstance(values, int | float):  # an audit comes here millions of times
        return np.array(_point(values, step), object)
    given = np.asarray(values, object)
    if given.ndim > 1:
        raise InputError(_NOT_FLAT)
    return np.array([_point(value, step) for value in given.flat], object).reshape(given.shape)


def _point(value: Any, step: float) -> int:
    """Rounded down exactly. Passing through floating point would move large values further."""
    if isinstance(value, (np.integer, np.bool_)):
        value = int(value)
    elif not hasattr(value, "as_integer_ratio"):
        if value is None or type(value).__name__ == "NAType":  # pandas need not be installed
            return 0
        raise InputError(f"{_NOT_FLAT} This has a {type(value).__name__} in it.")
    try:
        numerator, denominator = value.as_integer_ratio()
    except ValueError:  # NaN
        return 0
    except OverflowError:  # infinity
        return _LARGEST if value > 0 else -_LARGEST
    top, bottom = step.as_integer_ratio()
    return int(max(-_LARGEST, min(numerator * bottom // (denominator * top), _LARGEST)))
