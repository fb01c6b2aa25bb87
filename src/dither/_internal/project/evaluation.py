"""Scoring synthetic data of every kind, for the steward. The keyword-only parameters of a scorer are its options.

Each scorer imports what it needs, as a release has no use for any of it.
"""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from functools import cache
from inspect import signature
from pathlib import Path
from typing import Any

from dither._internal.atomic import write_text
from dither._internal.core.gate.gate import Gate
from dither._internal.core.release import read_label
from dither._internal.errors import DitherError, InputError, needing
from dither._internal.files.read.foreign import origin_of
from dither._internal.project.planners import SYNTHETIC, named_kind, require_known, usual_kind
from dither._internal.project.workspace import Workspace
from dither._internal.spec import (
    Database,
    During,
    Names,
    PathLike,
    TableSource,
    column_names,
    find_name,
    folded,
)


def evaluate(
    project: Workspace,
    table: str | None = None,
    synthetic: TableSource | Mapping[str, TableSource] | None = None,
    *,
    all: bool = False,
    kind: str | None = None,
    output: PathLike | None = None,
    during: During = None,
    **options: Any,
) -> dict[str, Any]:
    """Score synthetic data against the real table, and write an .html report to `output` if given.

    The `kind` is by default that of the table's latest synthetic copy.
    A table gets a `verdict`, which is "fit", "fit with care" or "not fit", and `findings`, worst first.
    With `all`, no table is named, and `synthetic` is a whole database: a folder, a .duckdb or .sqlite file, or a dict.
    The scores come from the raw data: they are for the steward only, and are not private.
    """
    from dither._internal.kinds.trajectory.columns import Roles

    page = None if output is None else project._output(output, (".html",))
    if all:
        if (table is None) == (synthetic is None) or kind not in (None, "table"):
            raise InputError("With --all, name only the copy, as in: dither evaluate --all copy/")
        if unknown := sorted(set(options) - {"order", "risk"}):
            raise InputError(
                f"--{unknown[0]} is for one table, and cannot go with --all. Name that table instead."
            )
        return _score_database(project, table if synthetic is None else synthetic, page, during, **options)
    if table is None or synthetic is None:
        raise InputError(
            "Name a table and its copy, as in: dither evaluate orders copy.csv. For a database, add --all."
        )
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
    order: Names = (),
) -> dict[str, Any]:
    """The guarantee beside the `risk` is that of the table's latest synthetic copy."""
    from dither._internal.evaluate import evaluation
    from dither._internal.report.evaluation import evaluation_html

    spec = gate.warehouse.spec
    name = find_name(table, spec.tables, "table")
    latest = _latest_label(gate, name, ("synth",))
    options = evaluation.Options(
        weight,
        target,
        column_names(quasi, spec),
        sensitive,
        risk,
        None if control is None else origin_of(control, "control"),
        _orders(gate, {name: spec.tables[name].id_column}, order).get(name),
        read_label(latest) if latest else None,
    )
    scores = evaluation.evaluate(gate.warehouse, table, origin_of(synthetic, "synthetic"), options)
    if page:
        write_text(page, evaluation_html(scores), private=True)
    return asdict(scores)


def _score_database(
    project: Workspace,
    synthetic: Any,
    page: Path | None,
    during: During,
    *,
    order: Names = (),
    risk: bool = False,
) -> dict[str, Any]:
    from dither._internal.evaluate import evaluation
    from dither._internal.evaluate.linked.database import evaluate_database
    from dither._internal.project.keys import with_keys
    from dither._internal.report.evaluation import database_html

    gate = project._gate(during)
    spec = gate.warehouse.spec
    if any(usual_kind(spec, name) != "table" for name in spec.tables):
        raise InputError(
            "--all is for ordinary tables. Evaluate a graph or images by the name of their table."
        )
    warehouse = gate.warehouse.with_spec(spec.model_copy(update={"tables": with_keys(project).tables}))
    database = Database(warehouse.spec.tables)
    shared = {
        name: None if database.is_one_to_one(name) else database.group_column(name)
        for name in database.private
    }
    latest = _latest_label(gate, database.private[0], ("synth",))
    options = evaluation.Options(risk=risk, label=read_label(latest) if latest else None)
    scores = evaluate_database(warehouse, synthetic, _orders(gate, shared, order), options)
    if page:
        write_text(page, database_html(scores), private=True)
    return asdict(scores)


def _orders(gate: Gate, shared: Mapping[str, str | None], given: Names) -> dict[str, str]:
    """By table: the column that is given, else its time, else the one by which its latest copy was made.

    `shared` has the column that siblings share in each table, or None if its rows have none.
    """
    tables, named = gate.warehouse.spec.tables, dict[str, str]()
    for text in [given] if isinstance(given, str) else given or ():
        name, column = _order_column(text, {name: tables[name].columns for name in shared})
        if not shared[name]:
            raise InputError(
                f"{name} has one row for each unit or parent, so it has no histories to put in order."
            )
        if named.setdefault(name, column) != column:
            raise InputError(f"{name} can have one order, and was given {named[name]} and {column}.")
    orders, saved = {}, cache(lambda release: _saved_orders(gate, release))
    for name in filter(shared.get, shared):
        found = named.get(name) or tables[name].time
        if not found and (latest := _latest_label(gate, name, ("synth",))):
            found = saved(latest["release"]).get(name)
        if found and found in tables[name].columns:
            orders[name] = found
    return orders


def _order_column(text: str, columns: Mapping[str, Collection[str]]) -> tuple[str, str]:
    """From TABLE.COLUMN, or from the name of a column that one table has."""
    every = [(name, column) for name in columns for column in columns[name]]
    matches = [each for each in every if folded(each[1]) == folded(text)]
    if len(matches) > 1:
        raise InputError(
            f"Several tables have a column {text!r}. Say which, as in --order {'.'.join(matches[0])}."
        )
    full = {".".join(each): each for each in every}
    return matches[0] if matches else full[find_name(text, full, "column")]


def _saved_orders(gate: Gate, release: int) -> dict[str, str]:
    with suppress(DitherError):  # a copy that was withheld, or is stored no longer, names none
        model = json.loads(gate.recall(release)._model or "{}")
        if model.get("kind") == "database":
            return dict(model["orders"])
    return {}


def _score_trajectory(
    gate: Gate,
    table: str,
    synthetic: TableSource,
    page: Path | None,
    **named: Any,
) -> dict[str, Any]:
    """With no column named, they are those of the table's latest synthetic trips."""
    from dither._internal.kinds.trajectory.columns import Roles, trip_columns
    from dither._internal.kinds.trajectory.saved import SavedTrips
    from dither._internal.kinds.trajectory.trusted.comparison import compare_trips

    if isinstance(named.get("order"), list | tuple):  # the option can be repeated, for a database
        if len(named["order"]) > 1:
            raise InputError("Trips have one --order.")
        named["order"] = next(iter(named["order"]), None)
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
