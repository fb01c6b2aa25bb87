"""Other projects of the same user that have spent budget on a file."""

from collections.abc import Iterable
from pathlib import Path

from dither._internal.core.ledger import Account, Witness
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.files.read import DatabaseTable, Files
from dither._internal.notes import Note
from dither._internal.spec import PROJECT_FILE

_NAMED = 3


def other_projects(warehouse: Warehouse, names: Iterable[str]) -> list[Note]:
    """Several tables of one database file give their notes once."""
    private = (warehouse.stored(name) for name in names if not warehouse.spec.tables[name].public)
    return list(dict.fromkeys(note for each in private if each for note in _spent_on(each, warehouse.folder)))


def _spent_on(files: Files | DatabaseTable, folder: Path) -> list[Note]:
    """`folder` may once have held such a project too. The one that it holds now is not another."""
    marks, notes = files.marks(), []
    for witness in Witness.every():
        place = witness.folder() if witness.has_any(marks) else None
        if place and not (place == folder.resolve() and (folder / PROJECT_FILE).exists()):
            spent = Account.of(witness.chain().entries).balance().person
            text = (
                f"A project in {place} has already spent {spent} on {files.name}. People lose the sum over all "
                "projects, and no label will show that. Use that project if you can, and raise its budget if need be."
            )
            stops = (
                "this folder's earlier project has spent budget on it" if place == folder.resolve() else ""
            )
            notes.append(Note(text, serious=True, stops=stops))
    notes.sort(key=lambda note: not note.stops)
    if more := notes[_NAMED:]:
        notes[_NAMED:] = [Note(f"So have {len(more):,} more project(s).", serious=True)]
    return notes
