"""Scoring synthetic data of every kind, for the steward. The keyword-only parameters of a scorer are its options."""

from collections.abc import Callable, Collection
from dataclasses import asdict, fields
from inspect import signature
from pathlib import Path
from typing import Any

from dither._internal.atomic import write_text
from dither._internal.core.gate.gate import Gate
from dither._internal.core.release import read_label
from dither._internal.errors import needing
from dither._internal.evaluate import evaluation
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.trajectory.columns import Roles, trip_columns
from dither._internal.project.planners import SYNTHETIC, named_kind, require_known, usual_kind
from dither._internal.project.workspace import Workspace
from dither._internal.report.evaluation import evaluation_html
from dither._internal.spec import During, Names, PathLike, TableSource, column_names, find_name


def evaluate(
    project: Workspace,
    table: str,
    synthetic: TableSource,
    *,
    kind: str | None = None,
    output: PathLike | None = None,
    during: During = None,
    **options: Any,
) -> dict[str, Any]:
    """Score synthetic data against the real table, and write an .html report to `output` if given.

    The `kind` is by default that of the table's latest synthetic copy.
    A table gets a `verdict`, which is "fit", "fit with care" or "not fit", and `findings`, worst first.
    The scores come from the raw data: they are for the steward only, and are not private.
    """
    page = None if output is None else project._output(output, (".html",))
    gate = project._gate(during)
    spec = gate.warehouse.spec
    latest = _latest_label(gate, find_name(table, spec.tables, "table"), ("synth", *SYNTHETIC))
    kind = named_kind(kind) or (
        latest["kind"] if latest and latest["kind"] in SYNTHETIC else usual_kind(spec, table)
    )
    scorer = _SCORERS[kind]
    known = [name for name, each in signature(scorer).parameters.items() if each.kind is each.KEYWORD_ONLY]
    require_known(options, [field.name for field in fields(Roles)] if kind == "trajectory" else known, kind)
    return scorer(gate, table, synthetic, page, **options)


def _latest_label(gate: Gate, table: str, kinds: Collection[str]) -> dict[str, Any] | None:
    labels = (label for _, label in sorted(gate.account().labels.items(), reverse=True))
    return next((label for label in labels if label["kind"] in kinds and table in label["tables"]), None)


def _score_table(
    gate: Gate,
    table: str,
    synthetic: TableSource,
    page: Path | None,
    *,
    weight: str | None = None,
    target: str | None = None,
    quasi: Names = (),
    sensitive: str | None = None,
    risk: bool = False,
    control: TableSource | None = None,
) -> dict[str, Any]:
    """The guarantee beside the `risk` is that of the table's latest synthetic copy."""
    spec = gate.warehouse.spec
    latest = _latest_label(gate, find_name(table, spec.tables, "table"), ("synth",))
    options = evaluation.Options(
        weight,
        target,
        column_names(quasi, spec),
        sensitive,
        risk,
        None if control is None else origin_of(control, "control"),
        read_label(latest) if latest else None,
    )
    scores = evaluation.evaluate(gate.warehouse, table, origin_of(synthetic, "synthetic"), options)
    if page:
        write_text(page, evaluation_html(scores), private=True)
    return asdict(scores)


def _score_trajectory(
    gate: Gate,
    table: str,
    synthetic: TableSource,
    page: Path | None,
    **named: str,
) -> dict[str, Any]:
    """With no column named, they are those of the table's latest synthetic trips."""
    from dither._internal.kinds.trajectory.saved import SavedTrips
    from dither._internal.kinds.trajectory.trusted.comparison import compare_trips

    spec, roles = gate.warehouse.spec, Roles(**named)
    name = find_name(table, spec.tables, "table")
    latest = None if any(named.values()) else _latest_label(gate, name, ("trajectory",))
    model = latest and gate.recall(latest["release"])._model
    columns = SavedTrips.parse(model, "The latest model").columns if model else None
    if not (columns and set(columns.names) <= set(spec.tables[name].columns)):
        columns = trip_columns(name, spec.tables[name], roles)
    comparison = compare_trips(gate.warehouse, name, columns, origin_of(synthetic, "synthetic"))
    if page:
        from dither._internal.kinds.trajectory.page import trips_html

        write_text(page, trips_html(comparison), private=True)
    return asdict(comparison.scores)


def _score_graph(
    gate: Gate, table: str, synthetic: TableSource, page: Path | None, *, attribute: str | None = None
) -> dict[str, Any]:
    from dither._internal.kinds.graph.trusted.comparison import compare_graphs

    comparison = compare_graphs(gate.warehouse, table, origin_of(synthetic, "synthetic"), attribute)
    if page:
        from dither._internal.kinds.graph.page import graph_html

        write_text(page, graph_html(comparison), private=True)
    return asdict(comparison.scores)


def _score_image(
    gate: Gate, table: str, synthetic: TableSource, page: Path | None, *, device: Any = "cpu"
) -> dict[str, Any]:
    with needing("learn", "Scoring images"):
        from dither._internal.kinds.image.trusted.comparison import compare_images

    comparison = compare_images(gate.warehouse, table, origin_of(synthetic, "synthetic"), device)
    if page:
        from dither._internal.kinds.image.page import images_html

        write_text(page, images_html(comparison), private=True)
    return asdict(comparison.scores)


_SCORERS: dict[str, Callable[..., dict[str, Any]]] = {
    "table": _score_table,
    "trajectory": _score_trajectory,
    "graph": _score_graph,
    "image": _score_image,
}
