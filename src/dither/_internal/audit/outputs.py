"""Whatever a function returns or raises, as a form and a row of numbers."""

import math
import re
from array import array
from collections.abc import Coroutine, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.errors import InputError

MOST_NUMBERS = 100
_MOST_DEPTH, _MOST_ITEMS = 20, 10_000
_LARGEST = 1e150  # so that squares and sums stay finite
_EXACT = 2**53  # a float holds every integer below this
_DECIMAL = re.compile(r"-?(?<!\d)\d+\.\d+(?:e[+-]?\d+)?")


@dataclass(frozen=True)
class Outputs:
    forms: NDArray[np.int64]  # a code for everything but the numbers: lengths, keys, text, booleans, errors
    numbers: Floats  # a row for each run, padded with NaN

    def __getitem__(self, runs: Any) -> "Outputs":
        return Outputs(self.forms[runs], self.numbers[runs])

    def __len__(self) -> int:
        return self.forms.size


class Collector:
    """Takes each output apart at once, as a function may hand back the same object changed."""

    def __init__(self) -> None:
        self.forms: dict[str, int] = {}
        self.width = 0
        self.cut = False  # whether some output had more numbers than are kept
        self._codes, self._lengths, self._numbers = array("q"), array("q"), array("d")

    def add(self, output: Any) -> None:
        numbers: list[float] = []
        try:
            form = _form(output, numbers, 0)
        except Exception as error:
            raise InputError(
                f"Reading an output of type {type(output).__name__} raised {type(error).__name__}: {error}. "
                "Return numbers, text, lists or dictionaries."
            ) from error
        self._codes.append(self.forms.setdefault(form, len(self.forms)))
        if len(numbers) > MOST_NUMBERS:
            self.cut, numbers = True, [*numbers[: MOST_NUMBERS - 1], math.fsum(numbers[MOST_NUMBERS - 1 :])]
        self.width = max(self.width, len(numbers))
        self._lengths.append(len(numbers))
        self._numbers.extend(numbers)

    def outputs(self) -> Outputs:
        numbers = np.full((len(self._codes), self.width), np.nan)
        numbers[np.arange(self.width) < np.array(self._lengths)[:, None]] = self._numbers
        return Outputs(np.array(self._codes), numbers)


def _form(value: Any, numbers: list[float], depth: int) -> str:
    """The value as text, with each ordinary number moved to `numbers`."""
    if isinstance(value, bool) and depth:
        numbers.append(value)  # as well, since a long list of them has too many forms to learn from
    if isinstance(value, bool) or value is None:
        return repr(value)
    if isinstance(value, str):
        return _text(repr(value), numbers, depth)
    if isinstance(value, float | int | Fraction) or (isinstance(value, Decimal) and value.is_finite()):
        if not -_LARGEST < value < _LARGEST:
            return "NaN" if value != value else "huge" if value > 0 else "-huge"
        numbers.append(float(value))
        if isinstance(value, int) and abs(value) >= _EXACT:
            numbers.append(value - int(float(value)))
        return "integer" if isinstance(value, int) else "number"
    if depth > _MOST_DEPTH:
        return "..."
    if isinstance(value, list | tuple):
        return f"[{', '.join([_form(item, numbers, depth + 1) for item in value])}]"
    if isinstance(value, Mapping):
        return (
            f"{{{', '.join([f'{key!r}: {_form(item, numbers, depth + 1)}' for key, item in value.items()])}}}"
        )
    if isinstance(value, BaseException):
        return _text(f"{type(value).__name__}: {value}", numbers, depth)
    if isinstance(value, Iterator):
        return _form(list(islice(value, _MOST_ITEMS)), numbers, depth + 1)
    for method in ("to_dict", "tolist"):
        if hasattr(value, method):
            return _form(getattr(value, method)(), numbers, depth + 1)
    if isinstance(value, Coroutine):
        value.close()
        raise TypeError("it has not run yet, so call the function through asyncio.run")
    if is_dataclass(value) or " object at 0x" in repr(value):
        return _form(object.__getstate__(value), numbers, depth + 1)  # its attributes, slots included
    return _text(repr(value), numbers, depth)


def _text(text: str, numbers: list[float], depth: int) -> str:
    """Decimals are taken out, as they would give every run a form of its own."""
    return _DECIMAL.sub(lambda match: _form(float(match[0]), numbers, depth), text)
