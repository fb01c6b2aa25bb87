"""The project file and the schema, as typed values. Everything here is public."""

from dither._internal.spec.calendar import Days, Period
from dither._internal.spec.columns import (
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
from dither._internal.spec.engine import EngineSpec
from dither._internal.spec.ledger import LedgerSpec
from dither._internal.spec.people import PEOPLE
from dither._internal.spec.project import FORMAT, BudgetSpec, ProjectSpec, UnitKind, UnitSpec
from dither._internal.spec.releases import Occurrence, ReleaseSpec
from dither._internal.spec.section import find_name, folded
from dither._internal.spec.tables import Layout, Link, TableSpec
from dither._internal.spec.toml import PROJECT_FILE, new_project_text, parse_project, with_budget, with_table

__all__ = [
    "FORMAT",
    "MAX_SIDE",
    "NUMERIC",
    "PEOPLE",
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
