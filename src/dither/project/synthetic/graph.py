"""A synthetic graph."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dither.accounting import Loss
from dither.files import write_text
from dither.files.foreign import origin_of
from dither.graph import plan_graph
from dither.project.arguments import Source
from dither.relational import Warehouse
from dither.release import Gate, Plan


def plan(
    warehouse: Warehouse, table: str, offered: Loss, *, method: str = "auto", attribute: str | None = None
) -> Plan:
    return plan_graph(warehouse, table, offered, method, attribute)


def evaluate(
    gate: Gate, table: str, synthetic: Source, page: Path | None, *, attribute: str | None = None
) -> dict[str, Any]:
    from dither.evaluate.graphs import compare_graphs

    comparison = compare_graphs(gate.warehouse, table, origin_of(synthetic, "synthetic"), attribute)
    if page:
        from dither.report.graphs import graph_html

        write_text(page, graph_html(comparison))
    return asdict(comparison.scores)
