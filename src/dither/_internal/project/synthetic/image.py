"""Synthetic images."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dither._internal.accounting import Loss
from dither._internal.errors import needing
from dither._internal.files import write_text
from dither._internal.files.foreign import origin_of
from dither._internal.learn.images import plan_images
from dither._internal.project.arguments import Source
from dither._internal.relational import Warehouse
from dither._internal.release import Gate, Plan


def plan(
    warehouse: Warehouse,
    table: str,
    offered: Loss,
    *,
    method: str = "auto",
    rows: int | None = None,
    epochs: float | None = None,
    device: Any = "cpu",
) -> Plan:
    return plan_images(warehouse.spec, table, offered, method, rows, epochs, device)


def evaluate(
    gate: Gate, table: str, synthetic: Source, page: Path | None, *, device: Any = "cpu"
) -> dict[str, Any]:
    with needing("learn", "Scoring images"):
        from dither._internal.evaluate.images import compare_images

    comparison = compare_images(gate.warehouse, table, origin_of(synthetic, "synthetic"), device)
    if page:
        from dither._internal.report.images import images_html

        write_text(page, images_html(comparison), private=True)
    return asdict(comparison.scores)
