"""What stands before every route: the token, the rate, the size of the body, and the headers of the answer."""

import asyncio
import time
from collections import Counter

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dither._internal.core.ledger import Account, token_digest
from dither._internal.server.limits import MAX_BODY, MAX_WAITING, Limits, Rate
from dither._internal.server.refusals import BAD_TOKEN, STATUS, UNAVAILABLE, Refusal, log_failure
from dither._internal.server.snapshot_cache import SnapshotCache

_BODY_SECONDS = 30
_STRANGERS_RATE = 60  # unknown tokens a minute, from one address
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def refused(refusal: Refusal) -> Response:
    headers = {"Retry-After": str(refusal.retry)} if refusal.retry else {}
    headers |= {"WWW-Authenticate": "Bearer"} if refusal.kind == "token" else {}
    return Response(refusal.body(), STATUS[refusal.kind], headers, "application/json")


class Guard:
    """A route under /v1 finds `analyst`, `digest` and `account` in its request's state."""

    def __init__(self, app: ASGIApp, cache: SnapshotCache, limits: Limits) -> None:
        self._app, self._cache = app, cache
        self._rate, self._strangers = Rate(limits.rate), Rate(_STRANGERS_RATE)
        self._waiting: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            if scope["path"].startswith("/v1"):
                await self._serve_analyst(scope, receive, send_guarded)
            else:
                await self._app(scope, receive, send_guarded)
        except Refusal as refusal:
            await refused(refusal)(scope, receive, send_guarded)
        except Exception as error:
            log_failure(error)
            await refused(Refusal("unavailable", UNAVAILABLE))(scope, receive, send_guarded)

    async def _serve_analyst(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        digest = token_digest(token.strip()) if scheme.lower() == "bearer" else ""
        # A token that is known by sight has a rate of its own, so strangers at its address cannot lock it out.
        known = _holder(self._cache.last_account, digest)
        rate, caller = (self._rate, known) if known else (self._strangers, (scope.get("client") or [""])[0])
        if wait := rate.wait(caller, time.monotonic()):
            raise Refusal("rate", f"Too many requests. Nothing was spent. Try again in {wait} s.", wait)
        if self._waiting[digest] >= MAX_WAITING:
            raise Refusal(
                "rate", f"{MAX_WAITING} of your requests are waiting already. Nothing was spent.", 1
            )
        self._waiting[digest] += 1
        try:
            account = await asyncio.to_thread(self._cache.account)
            if not (analyst := _holder(account, digest)):
                raise Refusal("token", BAD_TOKEN)
            scope.setdefault("state", {}).update(analyst=analyst, digest=digest, account=account)
            messages = [await _body(scope, receive)]
            MutableHeaders(scope=scope)["content-type"] = "application/json"  # whatever curl -d says

            async def replay() -> Message:
                return messages.pop() if messages else await receive()

            await self._app(scope, replay, send)
        finally:
            self._waiting -= Counter([digest])


def _holder(account: Account, digest: str) -> str | None:
    holders = (each for each in account.analysts.values() if each.digest == digest)
    return next((each.name for each in holders if each.admitted(account.today)), None)


async def _body(scope: Scope, receive: Receive) -> Message:
    too_large = Refusal("size", f"A request may have at most {MAX_BODY:,} bytes. Nothing was spent.")
    if int(Headers(scope=scope).get("content-length", 0)) > MAX_BODY:
        raise too_large
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while more:
                message = await receive()
                if message["type"] != "http.request":
                    raise TimeoutError
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > MAX_BODY:
                    raise too_large
    except TimeoutError:
        raise Refusal(
            "input", "The request did not arrive whole. Nothing was spent. Send it again."
        ) from None
    return {"type": "http.request", "body": bytes(body)}
