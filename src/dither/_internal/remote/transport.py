"""JSON over HTTP, with the service's failures raised as Dither's exceptions."""

import http.client
import ipaddress
import json
import logging
import re
import time
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from dither._internal.errors import BudgetError, DitherError, InputError, ReleaseError, ServiceError
from dither._internal.remote.messages import Failure

_PATIENCE = 120  # seconds of waiting for the rate limit
_ERRORS: dict[str, type[DitherError]] = {
    "input": InputError,
    "missing": InputError,
    "size": InputError,
    "budget": BudgetError,
    "stopped": ReleaseError,
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _plain(value: Any) -> Any:
    """Sets, and NumPy's and pandas' arrays and numbers, as JSON can hold them."""
    return value.tolist() if hasattr(value, "tolist") else list(value)


class Transport:
    """It follows no redirect, which would hand the token on, and repeats only what the service did not start."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("Give the service's address as http://HOST:PORT or https://HOST.")
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("Give the token that the steward issued, as token=... or in DITHER_TOKEN.")
        self._secure, self._root = parts.scheme == "https", parts.path.rstrip("/")
        self.url, self._token, self._timeout = url.rstrip("/"), token, timeout
        if not self._secure and not is_loopback(self._host):
            logging.getLogger("dither").warning(
                "%s is not encrypted, so the token can be overheard.", self.url
            )

    def call(self, path: str, body: dict[str, Any] | None = None) -> bytes:
        patience = time.monotonic() + _PATIENCE
        while True:
            status, wait, content = self._exchange(path, body)
            if status == 200:
                return content
            try:
                failure = Failure.model_validate_json(content)
            except ValidationError:
                raise ServiceError(
                    f"{self.url} answered with status {status}, and not as Dither does. Check the address."
                ) from None
            if not wait.isdecimal() or time.monotonic() + int(wait) > patience:
                raise _ERRORS.get(failure.kind, ServiceError)(failure.error)
            time.sleep(int(wait))

    def _exchange(self, path: str, body: dict[str, Any] | None) -> tuple[int, str, bytes]:
        kind = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            content = None if body is None else json.dumps(body, allow_nan=False, default=_plain).encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"The request cannot be sent: {error}.") from None
        try:
            with closing(kind(self._host, self._port, timeout=self._timeout)) as connection:
                # A request that is too large is answered before it has all gone.
                with suppress(BrokenPipeError):
                    connection.request("GET" if body is None else "POST", self._root + path, content, headers)
                response = connection.getresponse()
                return response.status, response.headers.get("Retry-After", ""), response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ServiceError(
                f"No answer from {self.url}: {error}. If a release was under way, the same request again "
                "returns it for free once it has finished."
            ) from None
