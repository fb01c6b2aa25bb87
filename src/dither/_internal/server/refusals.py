"""Every failure that an analyst is told about. Any other becomes `unavailable`, and only the steward reads why."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dither._internal.errors import DitherError
from dither._internal.remote.messages import Failure, Place, Trouble

STATUS: dict[Trouble, int] = {
    "input": 400,
    "token": 401,
    "budget": 403,
    "missing": 404,
    "cost": 409,
    "size": 413,
    "stopped": 422,
    "rate": 429,
    "unavailable": 503,
}
BAD_TOKEN = "The token is missing, unknown, expired or revoked. Ask the steward for one."
UNAVAILABLE = "The service cannot do that now, and the steward's log says why."


class Refusal(Exception):
    """`retry` is the seconds after which the request may be sent again, where nothing has been charged for it."""

    def __init__(
        self,
        kind: Trouble,
        message: str,
        retry: int | None = None,
        at: Place | None = None,
        suggestion: str | None = None,
    ) -> None:
        super().__init__(kind, message, retry, at, suggestion)
        self.kind, self.retry = kind, retry
        self._failure = Failure(kind=kind, error=message, at=at, suggestion=suggestion)

    def body(self) -> str:
        return json.dumps(self._failure.model_dump(exclude_none=True))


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
