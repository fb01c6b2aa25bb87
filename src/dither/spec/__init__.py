"""The project file and the schema, as typed values. Everything here is public."""

from dither.spec.calendar import Days, Period
from dither.spec.columns import (
    MAX_SIDE,
    NUMERIC,
    SERIAL,
    TEMPORAL,
    ColumnSpec,
    ColumnType,
    Rule,
    Value,
    as_number,
    image_size,
)
from dither.spec.engine import EngineSpec
from dither.spec.ledger import LedgerSpec
from dither.spec.project import FORMAT, BudgetSpec, ProjectSpec, UnitKind, UnitSpec
from dither.spec.releases import Occurrence, ReleaseSpec
from dither.spec.section import find_name, folded
from dither.spec.tables import Layout, Link, TableSpec
from dither.spec.toml import PROJECT_FILE, new_project_text, parse_project, with_budget, with_table

__all__ = [
    "FORMAT",
    "MAX_SIDE",
    "NUMERIC",
    "PROJECT_FILE",
    "SERIAL",
    "TEMPORAL",
    "BudgetSpec",
    "ColumnSpec",
    "ColumnType",
    "Days",
    "EngineSpec",
    "Layout",
    "LedgerSpec",
    "Link",
    "Occurrence",
    "Period",
    "ProjectSpec",
    "ReleaseSpec",
    "Rule",
    "TableSpec",
    "UnitKind",
    "UnitSpec",
    "Value",
    "as_number",
    "find_name",
    "folded",
    "image_size",
    "new_project_text",
    "parse_project",
    "with_budget",
    "with_table",
]
