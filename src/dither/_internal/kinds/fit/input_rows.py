"""Reading rows for a saved model. This needs no project or budget."""

import tempfile
from pathlib import Path

from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import opened
from dither._internal.kinds.fit.saved import SavedFit
from dither._internal.notes import Notify, log_diagnostic


def rows_for(model: SavedFit, origin: Origin, notify: Notify = log_diagnostic) -> Table:
    """The model's columns in the model's types, in the order of the rows. It tells of cells that it cannot use."""
    with tempfile.TemporaryDirectory() as work, opened(origin, Path(work) / "work", None) as file:
        twins = {term.name: (twin, term.type) for term in model.terms if (twin := file.twin(term.name))}
        if lacking := [term.name for term in model.terms if term.name not in twins]:
            raise InputError(f"{origin.name} lacks {', '.join(lacking)}, which the model needs.")
        rows = Table.from_sql(file.connection, f"FROM {file.rows(twins)}")
    for term in model.terms:
        cells = f"of {len(rows):,} cells of {term.name!r}"
        if misfits := file.misfits[twins[term.name][0]]:
            notify(f"{misfits:,} {cells} do not fit the type {term.type}, and count as missing.", False)
        if unlisted := term.unlisted(rows[term.name]):
            notify(
                f"{len(unlisted):,} {cells} have a value that the model does not list, such as "
                f"{unlisted[0]!r:.60}, and count as rare values.",
                False,
            )
    return rows
