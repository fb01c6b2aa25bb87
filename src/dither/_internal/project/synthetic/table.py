"""A synthetic table."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dither._internal import evaluate as scoring
from dither._internal.accounting import Loss
from dither._internal.files import write_text
from dither._internal.files.foreign import origin_of
from dither._internal.project.arguments import Names, Source, column_names, listed
from dither._internal.relational import Warehouse
from dither._internal.release import Gate, Plan
from dither._internal.report import evaluation_html
from dither._internal.synth import plan_synth


def plan(
    warehouse: Warehouse,
    table: str,
    offered: Loss,
    *,
    method: str = "auto",
    rows: int | None = None,
    columns: Names = (),
    drop: Names = (),
    target: str | None = None,
    preserve: Sequence[Names] = (),
    max_1way: float | None = None,
    max_2way: float | None = None,
) -> Plan:
    spec = warehouse.spec
    return plan_synth(
        spec,
        table,
        offered,
        method=method,
        rows=rows,
        columns=column_names(columns, spec),
        drop=column_names(drop, spec),
        target=target,
        preserve=[column_names(group, spec) for group in listed(preserve)],
        limits={ways: limit for ways, limit in ((1, max_1way), (2, max_2way)) if limit is not None},
    )


def evaluate(
    gate: Gate,
    table: str,
    synthetic: Source,
    page: Path | None,
    *,
    target: str | None = None,
    quasi: Names = (),
    sensitive: str | None = None,
) -> dict[str, Any]:
    made, known = origin_of(synthetic, "synthetic"), column_names(quasi, gate.warehouse.spec)
    scores = scoring.evaluate(gate.warehouse, table, made, target, known, sensitive)
    if page:
        write_text(page, evaluation_html(scores), private=True)
    return asdict(scores)
