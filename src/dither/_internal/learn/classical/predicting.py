"""Reading rows for a saved model. This needs no project or budget."""

import tempfile
from pathlib import Path

from dither._internal.errors import InputError
from dither._internal.files import Origin, Table
from dither._internal.files.foreign import opened
from dither._internal.learn.classical.saved import SavedFit


def rows_for(model: SavedFit, origin: Origin) -> Table:
    """The model's columns in the model's types, in the order of the rows."""
    with tempfile.TemporaryDirectory() as work, opened(origin, Path(work) / "work", None) as file:
        twins = {term.name: (twin, term.type) for term in model.terms if (twin := file.twin(term.name))}
        if lacking := [term.name for term in model.terms if term.name not in twins]:
            raise InputError(f"{origin.name} lacks {', '.join(lacking)}, which the model needs.")
        return Table.from_sql(file.connection, f"FROM {file.rows(twins)}")
