"""More synthetic data from a saved model. This needs no project, data or budget."""

from dither._internal.errors import InputError
from dither._internal.graph import SavedGraph
from dither._internal.learn.images import SavedImages
from dither._internal.project.arguments import PathLike
from dither._internal.release import Answer, Tables
from dither._internal.release.result import Sampled
from dither._internal.release.saved import read_model
from dither._internal.synth import SavedModel
from dither._internal.trajectory import SavedTrips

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
