"""More synthetic data from a saved model. This needs no project, data or budget."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Answer, Sampled, Tables
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.graph.saved import SavedGraph
from dither._internal.kinds.image.saved import SavedImages
from dither._internal.kinds.synth.conditions import rows_where
from dither._internal.kinds.synth.database.saved import SavedDatabase
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.trajectory.saved import SavedTrips
from dither._internal.notes import Notify, log_diagnostic
from dither._internal.postprocess.saved_model import read_model
from dither._internal.spec import PathLike, TableSource

_MOST_COPIES = 1000
_MODELS: dict[str, type[SavedGraph | SavedTrips | SavedImages | SavedModel]] = {
    "graph": SavedGraph,
    "trajectory": SavedTrips,
    "image": SavedImages,
}


def sample(
    model: PathLike,
    *,
    rows: int | None = None,
    where: str | None = None,
    copies: int | None = None,
    seed: int | None = None,
) -> Tables:
    """Rows from a model file. The same options give the same table; a seed here costs no privacy.

    A table's model can give only the rows `where` an SQL condition holds. It can also give several `copies`, named
    from "1", which differ as much as the model may be off. `combine` makes one interval of their estimates.
    For a database, `rows` is the number of units, and `where` keeps those that have such a row.
    """
    if seed is not None and seed < 0:
        raise InputError(f"A seed is a whole number of 0 or more, not {seed}.")
    content = read_model(model)
    if content.get("kind") == "fit":
        raise InputError(f"{model} predicts a column, and makes no rows. Use `dither predict`.")
    if content.get("kind") == "database":
        return _sampled(_databases(SavedDatabase.of(content, str(model)), rows, where, copies, seed), content)
    saved = _MODELS.get(str(content.get("kind")), SavedModel).of(content, str(model))
    if where is None and copies is None:
        tables = {"rows": saved.sample(rows, seed)}
    elif isinstance(saved, SavedModel):
        tables = _tables(saved, rows, where, copies, saved.generator(seed))
    else:
        raise InputError(f"--where and --copies are for synthetic tables, and {model} is no table's model.")
    return _sampled(tables, content)


def _sampled(tables: Mapping[str, Table], content: Mapping[str, Any]) -> Sampled:
    return Sampled({name: Answer(table, table.names) for name, table in tables.items()}, content)


def _databases(
    saved: SavedDatabase, rows: int | None, where: str | None, copies: int | None, seed: int | None
) -> dict[str, Table]:
    saved.check_rows(rows)
    generator = saved.generator(seed)
    if copies is None:
        tables = saved.sample(rows, generator, where)
        return tables if saved.whole else {"rows": tables[saved.tables[0].name]}
    _check_copies(copies, rows or saved.usual, saved.most)
    return {
        f"{number}/{name}" if saved.whole else str(number): table
        for number in range(1, copies + 1)
        for name, table in saved.varied(generator).sample(rows, generator, where, balanced=False).items()
    }


def _tables(
    saved: SavedModel, rows: int | None, where: str | None, copies: int | None, generator: np.random.Generator
) -> dict[str, Table]:
    saved.check_rows(rows, saved.most)

    def drawn(model: SavedModel) -> Table:
        if where is not None:
            return rows_where(model, where, rows, generator)
        return model.finished(model.draft(saved.count_for(rows), generator, balanced=False), generator)

    if copies is None:
        return {"rows": drawn(saved)}
    _check_copies(copies, saved.count_for(rows), saved.most)
    return {str(number): drawn(saved.varied(generator)) for number in range(1, copies + 1)}


def _check_copies(copies: int, rows: int, most: int) -> None:
    whole_number("The number of copies", copies, most=_MOST_COPIES)
    if copies * rows > most:
        raise InputError(
            f"That is more than the {most:,} rows that can be drawn at a time. Ask for fewer copies or --rows, "
            "and draw the rest with another --seed."
        )


def predict(model: PathLike, rows: TableSource, *, notify: Notify = log_diagnostic) -> Tables:
    """A saved model's prediction for each row, in order. Those are only as private as the rows."""
    from dither._internal.kinds.fit.input_rows import rows_for
    from dither._internal.kinds.fit.saved import SavedFit

    saved = SavedFit.of(read_model(model), str(model))
    table = saved.predictions(rows_for(saved, origin_of(rows, "rows"), notify))
    return Tables({"predictions": Answer(table, table.names)})
