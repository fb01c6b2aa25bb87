"""JSON over HTTP, with the service's failures raised as Dither's exceptions."""

import ipaddress
import json
import logging
import re
import ssl
import time
from contextlib import suppress
from typing import Any

import httpx
from pydantic import ValidationError

from dither._internal.errors import BudgetError, DitherError, InputError, ReleaseError, ServiceError
from dither._internal.remote.messages import Failure

_PATIENCE = 120  # seconds of waiting for the rate limit
_ERRORS: dict[str, type[DitherError]] = {
    "input": InputError,
    "missing": InputError,
    "size": InputError,
    "budget": BudgetError,
    "cost": BudgetError,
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
    """It uses no redirect or proxy, which would see the token, and repeats only what the service did not start."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.username:
            raise InputError("Give the service's address as http://HOST:PORT or https://HOST.")
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("Give the token that the steward issued, as token=... or in DITHER_TOKEN.")
        self.url, self._token, self._timeout = url.rstrip("/"), token, timeout
        if address.scheme == "http" and not is_loopback(address.host):
            logging.getLogger("dither").warning(
                "%s is not encrypted, so the token can be overheard.", self.url
            )

    def call(self, path: str, body: dict[str, Any] | None = None) -> bytes:
        patience = time.monotonic() + _PATIENCE
        while True:
            response = self._send(path, body)
            status, wait, content = (
                response.status_code,
                response.headers.get("Retry-After", ""),
                response.content,
            )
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

    def _send(self, path: str, body: dict[str, Any] | None) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            content = None if body is None else json.dumps(body, allow_nan=False, default=_plain).encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"The request cannot be sent: {error}.") from None
        try:
            with httpx.Client(
                headers=headers, timeout=self._timeout, verify=ssl.create_default_context(), trust_env=False
            ) as client:
                return client.request("GET" if body is None else "POST", self.url + path, content=content)
        except httpx.HTTPError as error:
            raise ServiceError(
                f"No answer from {self.url}: {error}. If a release was under way, the same request again "
                "returns it for free once it has finished."
            ) from None
