"""The commands of local differential privacy, from a new collection to its estimates."""

import typer

from dither._internal.cli.collect import client, server, steward

app = typer.Typer(
    help="""Collect from clients that add their own noise. The server need not be trusted.

    Example: dither collect simulate visits.csv browser --epsilon 2 -o estimates.csv
    """,
    epilog="""\b
    Trust            Steps
    local            new, encode, estimate
    shuffle          new, encode, shuffle, estimate
    two-aggregator   new, encode, roster and sum on each side, estimate""",
    no_args_is_help=True,
    rich_markup_mode=None,
)
for name, command in (
    ("new", steward.new),
    ("encode", client.encode),
    ("status", client.status),
    ("shuffle", server.shuffle),
    ("roster", server.roster),
    ("sum", server.add_up),
    ("estimate", server.estimate),
    ("label", steward.show_label),
    ("simulate", steward.simulate),
):
    app.command(name)(command)
