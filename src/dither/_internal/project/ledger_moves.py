"""Moving a project's ledger with its stored answers, or recovering it, and keeping `dither.toml` in step."""

import logging
from typing import Any

import tomlkit
from pydantic import ValidationError

from dither._internal.errors import InputError
from dither._internal.project.workspace import Workspace
from dither._internal.spec import LedgerSpec, problems


def move_ledger(project: Workspace, url: str | None, *, schema: str | None = None) -> str:
    """Move the ledger to the PostgreSQL database at `url`, or with None back to its file. Returns the new place."""
    ledger, stated = project._ledger, project._file.spec().ledger
    try:
        to = LedgerSpec.model_validate({"url": url, "schema": schema or stated.schema_name})
    except ValidationError as error:
        raise InputError(f"Cannot move the ledger: {'; '.join(problems(error))}.") from None
    with project._file.editing():
        document: Any = tomlkit.parse(project._file.text())
        before = project._file.answers
        ledger.move(to)
        after = project._file.answers
        for charge in ledger.account().charges:
            if to.url:
                after.share(charge)
            else:
                before.fetch(charge)
        if to.url:
            document.setdefault("ledger", tomlkit.table()).update(url=to.public_url, schema=to.schema_name)
        else:
            del document["ledger"]
        project._file.write(tomlkit.dumps(document))
    if to.secrets:
        logging.getLogger("dither").warning(
            "dither.toml is public, so the password was left out of it. Put it in PGPASSWORD or ~/.pgpass."
        )
    return ledger.store.name


def recover_ledger(project: Workspace, *, reason: str) -> None:
    """Bring an old or copied ledger up to everything that this user has seen of it, on the record."""
    project._file.spec()
    with project._file.editing():
        project._file.recover(reason)
