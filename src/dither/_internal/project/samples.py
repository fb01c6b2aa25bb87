"""More synthetic data from a saved model. This needs no project, data or budget."""

from dither._internal.core.release import Answer, Sampled, Tables
from dither._internal.errors import InputError
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.graph.saved import SavedGraph
from dither._internal.kinds.image.saved import SavedImages
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.trajectory.saved import SavedTrips
from dither._internal.notes import Notify, log_diagnostic
from dither._internal.postprocess.saved_model import read_model
from dither._internal.spec import PathLike, TableSource

_MODELS: dict[str, type[SavedGraph | SavedTrips | SavedImages | SavedModel]] = {
    "graph": SavedGraph,
    "trajectory": SavedTrips,
    "image": SavedImages,
}


def sample(model: PathLike, *, rows: int | None = None, seed: int | None = None) -> Tables:
    """Rows from a model file. The same `rows` and `seed` give the same table; a seed here costs no privacy."""
    if seed is not None and seed < 0:
        raise InputError(f"A seed is a whole number of 0 or more, not {seed}.")
    content = read_model(model)
    if content.get("kind") == "fit":
        raise InputError(f"{model} predicts a column, and makes no rows. Use `dither predict`.")
    table = _MODELS.get(str(content.get("kind")), SavedModel).of(content, str(model)).sample(rows, seed)
    return Sampled({"rows": Answer(table, table.names)}, content)


def predict(model: PathLike, rows: TableSource, *, notify: Notify = log_diagnostic) -> Tables:
    """A saved model's prediction for each row, in order. Those are only as private as the rows."""
    from dither._internal.kinds.fit.input_rows import rows_for
    from dither._internal.kinds.fit.saved import SavedFit

    saved = SavedFit.of(read_model(model), str(model))
    table = saved.predictions(rows_for(saved, origin_of(rows, "rows"), notify))
    return Tables({"predictions": Answer(table, table.names)})
