"""From whatever a caller passes to text, a number or a hash. None of it can raise, whatever the value."""

import hashlib
import math
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

_GOLDEN = 0x9E3779B97F4A7C15


def as_text(value: object) -> str:
    """One spelling for equal values. A missing one is empty."""
    try:
        if isinstance(value, bool | np.bool_):
            return str(value).lower()
        if value is None or value != value:  # NaN and NaT; for pandas' NA this raises, to the same end
            return ""
        if isinstance(value, float | np.floating) and value.is_integer():
            return str(int(value))
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    except Exception:  # an error would be a silence that depends on the value
        return ""
    return unicodedata.normalize("NFC", text).strip().encode(errors="replace").decode()


def as_number(value: Any) -> float:
    """NaN for anything that is not a number."""
    try:
        return float(value)
    except Exception:  # as above
        return math.nan


def coded(values: Sequence[object], code: Callable[[str], Any], dtype: type) -> NDArray[Any]:
    """The `code` of each value's text, worked out once for each distinct one."""
    places: dict[str, int] = {}
    index = [
        places.setdefault(value if type(value) is str else as_text(value), len(places)) for value in values
    ]
    codes: NDArray[Any] = np.array([code(as_text(text)) for text in places], dtype)
    return codes[np.array(index, np.intp)]


def key(salt: str, text: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{salt}:{text}".encode()).digest()[:8])


def hashed(keys: Keys | np.uint64, number: NDArray[Any] | int) -> Keys:
    """Hash function `number` of each key: that output of SplitMix64, started at the key.

    Only accuracy depends on it. Every method is private whatever its hashes are.
    """
    mixed: Keys = keys + (np.atleast_1d(number).astype(np.uint64) + 1) * np.uint64(_GOLDEN)
    mixed ^= mixed >> 30
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> 27
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> 31
    return mixed
