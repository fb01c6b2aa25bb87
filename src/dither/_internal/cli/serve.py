"""The command that serves a team of analysts."""

from pathlib import Path
from typing import Annotated

from typer import Option

import dither
from dither._internal.cli.console import say
from dither._internal.cli.options import HERE, Folder, option
from dither._internal.errors import InputError, needing


def serve(
    port: Annotated[int, Option("--port", metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, option("--host", "ADDRESS", "By default, this machine only.")] = "127.0.0.1",
    workers: Annotated[
        int, Option("--workers", metavar="N", min=1, max=256, help="Queries run at once.")
    ] = 2,
    time_limit: Annotated[
        float,
        option("--time-limit", "SECONDS", "Stop a query after this long. Its charge stays."),
    ] = 60,
    memory: Annotated[float, option("--memory", "GB", "The most that one query may use.")] = 4,
    disk: Annotated[float, option("--disk", "GB", "The most that one query may spill.")] = 20,
    max_answer: Annotated[
        int, Option("--max-answer", metavar="N", min=1, help="The most rows that are sent.")
    ] = 100_000,
    rate: Annotated[
        int, Option("--rate", metavar="N", min=1, help="Requests a minute for each token.")
    ] = 1200,
    pace: Annotated[
        float,
        option("--pace", "SECONDS", "Measuring seems to take this long, or 2, 4, ... times it."),
    ] = 0.1,
    min_cost: Annotated[
        str | None,
        option(
            "--min-cost",
            "X",
            "The least epsilon or rho of a query; by default a hundredth of the allowance, up to epsilon 0.01.",
        ),
    ] = None,
    max_stops: Annotated[
        int,
        Option("--max-stops", metavar="N", min=1, help="Suspend a token after this many stopped queries."),
    ] = 3,
    unit_rows: Annotated[
        int,
        Option("--unit-rows", metavar="N", min=100, help="The most rows of one unit that a table serves."),
    ] = 20_000,
    certificate: Annotated[Path | None, option("--certificate", "FILE", "For HTTPS, in PEM.")] = None,
    key: Annotated[Path | None, option("--key", "FILE", "The certificate's private key.")] = None,
    project: Folder = HERE,
) -> None:
    """Let analysts query over HTTP and in a browser. They never see a row.

    Example: dither serve --port 8000
    """
    from dither._internal.spec import parse_amount

    with needing("server", "The service"):
        from dither._internal.server.limits import Limits
        from dither._internal.server.service import run_service
    opened = dither.open(project)
    least = None if min_cost is None else parse_amount(opened.ledger()["left"]["currency"], min_cost)
    if key and not certificate:
        raise InputError("--key goes with --certificate. Give both.")
    limits = Limits(workers, time_limit, memory, disk, max_answer, rate, pace, least, max_stops, unit_rows)
    run_service(opened.folder, limits, host, port, certificate, key, say)
