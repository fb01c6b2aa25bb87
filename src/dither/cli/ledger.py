"""The commands that read the ledger."""

import json

import dither
from dither.cli.options import HERE, Folder, Json


def ledger(as_json: Json = False, project: Folder = HERE) -> None:
    """Show the budget and everything charged to it.

    Example: dither ledger --json
    """
    from dither.report import ledger_text

    facts = dither.open(project).ledger()
    print(json.dumps(facts, indent=2) if as_json else ledger_text(facts))
