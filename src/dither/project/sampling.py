"""More synthetic rows from a saved model. This needs no project, data or budget."""

from dither.errors import InputError
from dither.project.tables import PathLike
from dither.release import Answer, Tables
from dither.synth import SavedModel


def sample(model: PathLike, *, rows: int | None = None, seed: int | None = None) -> Tables:
    """Rows from a model file. The same `rows` and `seed` give the same table; a seed here costs no privacy."""
    if seed is not None and seed < 0:
        raise InputError(f"A seed is a whole number of 0 or more, not {seed}.")
    table = SavedModel.read(model).sample(rows, seed)
    return Tables({"rows": Answer(table, table.names)})
