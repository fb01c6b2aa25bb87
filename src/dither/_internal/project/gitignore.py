"""Keeping what is secret, and what must never be rolled back, out of git."""

import re
from pathlib import Path

from dither._internal.core.ledger import LEDGER_FILE
from dither._internal.files import writing_in
from dither._internal.files.read import Address, database_at
from dither._internal.project.projectfile import STATE_FOLDER
from dither._internal.spec import ProjectSpec

_HEADING = "# Dither: private tables, steward-only files, and the ledger, of which there must be one copy"


def ignore_secrets(folder: Path, spec: ProjectSpec) -> None:
    """Add to the folder's .gitignore whatever it lacks."""
    tables = [
        Path(table.path)
        for table in spec.tables.values()
        if table.path and not (table.public or Address.parse(table.path))
    ]
    inside = [path.as_posix() for path in tables if path.parts and not path.is_absolute()]
    wanted = [f"/{STATE_FOLDER}/", f"/{LEDGER_FILE}*", "evaluation.html"]
    inside += [  # a database's recent changes lie beside it
        path + suffix
        for path in inside
        if database_at(path, folder)
        for suffix in ("-wal", "-shm", "-journal", ".wal")
    ]
    wanted += [
        "/" + (re.sub(r"([\\*?\[ ])", r"\\\1", path) if (folder / path).exists() else path) for path in inside
    ]
    file = folder / ".gitignore"
    with writing_in(folder):
        present = file.read_bytes() if file.exists() else b""
        lines = [line.encode(errors="surrogateescape") for line in dict.fromkeys((_HEADING, *wanted))]
        if missing := [line for line in lines if line not in present.splitlines()]:
            with file.open("ab") as added:
                added.write(
                    (b"\n" if present and not present.endswith(b"\n") else b"") + b"\n".join(missing) + b"\n"
                )
