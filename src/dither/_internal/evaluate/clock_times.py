"""Times of day that are written as text, such as 11:38:36 or 7:05 pm."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

DAY = np.timedelta64(24, "h")
_CLOCK = re.compile(r"\s*(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?\s*", re.IGNORECASE)


def clock_time(text: str) -> np.timedelta64:
    """Since midnight, or NaT. Hours may pass 24, as they do in timetables."""
    if not (match := _CLOCK.fullmatch(text)) or (match[4] and not 1 <= int(match[1]) <= 12):
        return np.timedelta64("NaT", "us")
    hours = int(match[1]) % 12 + (12 if match[4] in "pP" else 0) if match[4] else int(match[1])
    return np.timedelta64(round((hours * 3600 + int(match[2]) * 60 + float(match[3] or 0)) * 1e6), "us")


def clock_times(texts: NDArray[Any]) -> NDArray[np.timedelta64]:
    return np.array([clock_time(text) for text in texts], "timedelta64[us]")


def clock_text(time: np.timedelta64) -> str:
    minutes, seconds = divmod(int(time / np.timedelta64(1, "s")), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
