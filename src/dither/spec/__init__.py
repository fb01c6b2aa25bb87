"""The project file and the schema, as typed values. Everything here is public."""

from dither.spec.columns import NUMERIC, TEMPORAL, ColumnSpec, ColumnType, Rule, Value
from dither.spec.project import FORMAT, ProjectSpec, UnitKind, UnitSpec
from dither.spec.section import find_name
from dither.spec.tables import Link, TableSpec
from dither.spec.toml import PROJECT_FILE, new_project_text, parse_project, with_budget, with_table

__all__ = [
    "FORMAT",
    "NUMERIC",
    "PROJECT_FILE",
    "TEMPORAL",
    "ColumnSpec",
    "ColumnType",
    "Link",
    "ProjectSpec",
    "Rule",
    "TableSpec",
    "UnitKind",
    "UnitSpec",
    "Value",
    "find_name",
    "new_project_text",
    "parse_project",
    "with_budget",
    "with_table",
]
