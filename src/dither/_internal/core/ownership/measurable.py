"""A column's values in the form in which plans measure them."""

from dither._internal.files import SQL_TYPES, literal
from dither._internal.spec import ColumnSpec


def measurable(value: str, column: ColumnSpec) -> str:
    """SQL for a column's values in the form that `PrivateData.records` describes."""
    if column.bounds:
        low, high = (f"CAST({literal(end)} AS {SQL_TYPES[column.type]})" for end in column.bounds)
        value = f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"
    if column.type == "integer" and column.category:  # as doubles, larger codes would run together
        value = f"CASE WHEN {value} BETWEEN {-(2**53)} AND {2**53} THEN {value} END"
    forms = {
        "integer": "CAST({} AS DOUBLE)",
        "date": "floor(epoch({}) / 86400)",
        "timestamp": "floor(epoch({}))",
    }
    return forms.get(column.type, "{}").format(value)
