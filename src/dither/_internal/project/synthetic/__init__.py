"""Synthetic data of every kind. Each kind is a module here, with `plan` and `evaluate`.

The keyword-only parameters of those two functions are the kind's options.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from inspect import signature
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dither._internal import release as spine
from dither._internal.accounting import Amount, Loss
from dither._internal.errors import InputError, suggest
from dither._internal.project.arguments import During, PathLike, Source
from dither._internal.project.planned import Plan
from dither._internal.relational import Warehouse
from dither._internal.release import Gate
from dither._internal.spec import ProjectSpec, find_name

if TYPE_CHECKING:
    from dither._internal.project.project import Project

KINDS = ("table", "trajectory", "graph", "image")


def synth(
    project: "Project",
    table: str,
    *,
    kind: str | None = None,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
    **options: Any,
) -> Plan:
    """Plan a synthetic copy of a table. Every `kind` takes `method`, and its other options are:

    table: rows, columns, drop, target, preserve, max_1way, max_2way
    trajectory: rows, region, alphabet, trip, time, order, lat, lon, path, symbol, sequence, separator
    graph: attribute
    image: rows, epochs, device
    """

    def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
        chosen = _named(kind) or _usual(warehouse.spec, table)
        made: spine.Plan = _with(_module(chosen).plan, chosen, options)(warehouse, table, offered)
        return made

    return project._bind(plan, epsilon, rho, delta, during)


def evaluate(
    project: "Project",
    table: str,
    synthetic: Source,
    *,
    kind: str | None = None,
    output: PathLike | None = None,
    during: During = None,
    **options: Any,
) -> dict[str, Any]:
    """Score synthetic data against the real table, and write an .html report to `output` if given.

    The `kind` is by default that of the table's latest synthetic copy.
    The scores come from the raw data: they are for the steward only, and are not private.
    """
    page = None if output is None else project._output(output, (".html",))
    gate = project._gate(during)
    spec = gate.warehouse.spec
    latest = latest_label(gate, find_name(table, spec.tables, "table"), ("synth", *KINDS))
    kind = _named(kind) or (latest["kind"] if latest and latest["kind"] in KINDS else _usual(spec, table))
    scores: dict[str, Any] = _with(_module(kind).evaluate, kind, options)(gate, table, synthetic, page)
    return scores


def latest_label(gate: Gate, table: str, kinds: Collection[str]) -> dict[str, Any] | None:
    labels = (label for _, label in sorted(gate.account().labels.items(), reverse=True))
    return next((label for label in labels if label["kind"] in kinds and table in label["tables"]), None)


def _named(kind: str | None) -> str | None:
    return kind and find_name(kind, KINDS, "kind of synthetic data called")


def _usual(spec: ProjectSpec, table: str) -> str:
    columns = spec.tables[find_name(table, spec.tables, "table")].columns
    return "graph" if spec.graph else "image" if any(each.shape for each in columns.values()) else "table"


def _module(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{kind}")


def _with(call: Callable[..., Any], kind: str, options: Mapping[str, Any]) -> Callable[..., Any]:
    known = [name for name, each in signature(call).parameters.items() if each.kind is each.KEYWORD_ONLY]
    for name in options:
        if name not in known:
            raise InputError(f"With --kind {kind}, there is no option {name!r}. {suggest(name, known)}")
    return partial(call, **options)
