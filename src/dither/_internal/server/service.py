"""Starting and ending the service."""

import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn

from dither._internal.errors import InputError
from dither._internal.files import scratch_folder
from dither._internal.project.projectfile import STATE_FOLDER
from dither._internal.remote.transport import is_loopback
from dither._internal.server.limits import Limits
from dither._internal.server.routes import application
from dither._internal.server.snapshot_cache import SnapshotCache
from dither._internal.server.workers import Pool

_CONNECTIONS = 1000


def run_service(
    folder: Path,
    limits: Limits,
    host: str,
    port: int,
    certificate: Path | None,
    key: Path | None,
    say: Callable[[str], None],
) -> None:
    """Serve until Ctrl-C or SIGTERM, and then let the requests in hand finish."""
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError:
            raise InputError(
                f"{certificate} and its key cannot be read. Give both in PEM, unencrypted."
            ) from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":  # Ctrl-Break, which is also how one program stops another there
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as running:
        listener = running.enter_context(_listen(host, port))
        scratch = running.enter_context(scratch_folder(folder / STATE_FOLDER / "work"))
        cache = SnapshotCache(folder, scratch, limits.unit_rows, say)
        pool = running.enter_context(closing(Pool(folder, scratch, limits, cache.ledger.record_stop)))
        done = threading.Event()
        watcher = threading.Thread(target=cache.watch, args=(done,))
        watcher.start()
        running.callback(watcher.join)
        running.callback(done.set)
        if not (certificate or is_loopback(host)):
            say(
                "Warning: tokens and answers cross the network unencrypted. Give --certificate, or use a TLS proxy."
            )
        if not cache.last_account.analysts:
            say("Nobody has a token yet. Issue one with `dither token add NAME --epsilon E`.")
        address = f"[{host}]" if ":" in host else host
        say(
            f"Serving at http{'s' if certificate else ''}://{address}:{listener.getsockname()[1]} until Ctrl-C."
        )
        config = uvicorn.Config(
            application(cache, pool, limits),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            lifespan="off",
            ws="none",
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            limit_concurrency=_CONNECTIONS,
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host} port {port}: {reason}. Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
