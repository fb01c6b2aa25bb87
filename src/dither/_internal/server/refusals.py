"""Every failure that an analyst is told about. Any other becomes `unavailable`, and only the steward reads why."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from dither._internal.errors import DitherError
from dither._internal.remote.messages import Trouble

STATUS: dict[Trouble, int] = {
    "input": 400,
    "token": 401,
    "budget": 403,
    "missing": 404,
    "size": 413,
    "stopped": 422,
    "rate": 429,
    "unavailable": 503,
}
BAD_TOKEN = "The token is missing, unknown, expired or revoked. Ask the steward for one."
UNAVAILABLE = "The service cannot do that now, and the steward's log says why."
_STEWARDS_WORDS = {
    r"(?<![\w-])--(epsilon|rho|delta|during|each|fresh|weight|margin)\b": r"\1",
    r"--from\b": "from_release",
    r"--min-audience\b": "min_audience",
    r"Declare bounds or run `dither profile` for": "With bounds or a profile from the steward, there would be",
    r"Run `dither profile` for": "With a profile from the steward, there would be",
    r"with `dither export \d+`": "from your history",
    r"Restore it from a backup, or pay": "Pay",
    r"use `dither synth`": "ask the steward for synthetic ones",
    r"in dither\.toml": "in the steward's project file",
}


class Refusal(Exception):
    """`retry` is the seconds after which the request may be sent again, where nothing has been charged for it."""

    def __init__(self, kind: Trouble, message: str, retry: int | None = None) -> None:
        super().__init__(kind, message, retry)
        self.kind, self.message, self.retry = kind, message, retry


def for_analyst(text: str) -> str:
    """Advice that names the steward's commands and options, as it applies to a request."""
    for pattern, words in _STEWARDS_WORDS.items():
        text = re.sub(pattern, words, text)
    return text


def log_failure(error: BaseException) -> None:
    expected = isinstance(error, DitherError | OSError)
    logging.getLogger("dither").error("A request failed: %s", error, exc_info=None if expected else error)


@contextmanager
def stewards_business(retry: int | None = None) -> Iterator[None]:
    """Around work on the project's own files, whose errors name paths and hosts."""
    try:
        yield
    except (DitherError, OSError) as error:
        log_failure(error)
        raise Refusal("unavailable", f"{UNAVAILABLE} Nothing was spent.", retry) from None
