"""A synthetic table."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dither import evaluate as scoring
from dither.accounting import Loss
from dither.files import write_text
from dither.files.foreign import origin_of
from dither.project.tables import Source, listed
from dither.relational import Warehouse
from dither.release import Gate, Plan
from dither.report import evaluation_html
from dither.synth import plan_synth


def plan(
    warehouse: Warehouse,
    table: str,
    offered: Loss,
    *,
    method: str = "auto",
    rows: int | None = None,
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
    target: str | None = None,
    preserve: Sequence[str | Sequence[str]] = (),
    max_1way: float | None = None,
    max_2way: float | None = None,
) -> Plan:
    return plan_synth(
        warehouse.spec,
        table,
        offered,
        method=method,
        rows=rows,
        columns=listed(columns),
        drop=listed(drop),
        target=target,
        preserve=[group.split(",") if isinstance(group, str) else group for group in listed(preserve)],
        limits={ways: limit for ways, limit in ((1, max_1way), (2, max_2way)) if limit is not None},
    )


def evaluate(
    gate: Gate,
    table: str,
    synthetic: Source,
    page: Path | None,
    *,
    target: str | None = None,
    quasi: Sequence[str] = (),
    sensitive: str | None = None,
) -> dict[str, Any]:
    made = origin_of(synthetic, "synthetic")
    scores = scoring.evaluate(gate.warehouse, table, made, target, listed(quasi), sensitive)
    if page:
        write_text(page, evaluation_html(scores))
    return asdict(scores)
