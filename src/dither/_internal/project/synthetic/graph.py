"""A synthetic graph."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dither._internal.accounting import Loss
from dither._internal.files import write_text
from dither._internal.files.foreign import origin_of
from dither._internal.graph import plan_graph
from dither._internal.project.arguments import Source
from dither._internal.relational import Warehouse
from dither._internal.release import Gate, Plan


def plan(
    warehouse: Warehouse, table: str, offered: Loss, *, method: str = "auto", attribute: str | None = None
) -> Plan:
    return plan_graph(warehouse, table, offered, method, attribute)


def evaluate(
    gate: Gate, table: str, synthetic: Source, page: Path | None, *, attribute: str | None = None
) -> dict[str, Any]:
    from dither._internal.evaluate.graphs import compare_graphs

    comparison = compare_graphs(gate.warehouse, table, origin_of(synthetic, "synthetic"), attribute)
    if page:
        from dither._internal.report.graphs import graph_html

        write_text(page, graph_html(comparison), private=True)
    return asdict(comparison.scores)
