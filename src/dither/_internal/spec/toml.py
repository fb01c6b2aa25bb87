"""`dither.toml` as text. Edits go through tomlkit, which keeps the steward's comments and layout."""

import tomllib
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import tomlkit
from pydantic import ValidationError
from tomlkit.items import AoT

from dither._internal.errors import InputError, require_format
from dither._internal.spec.columns import ColumnSpec
from dither._internal.spec.engine import EngineSpec
from dither._internal.spec.loss import Loss, show
from dither._internal.spec.project import FORMAT, ProjectSpec
from dither._internal.spec.tables import TableSpec

PROJECT_FILE = "dither.toml"

_HEADER = """\
# Everything in this file is treated as public. Never copy a value, range or count here from the data.
# A column may declare values = [...] or bounds = [low, high] from public knowledge, which saves budget.
# The unit and the budget are recorded in the ledger too; raise the budget with `dither budget`.
"""


def parse_project(text: str) -> ProjectSpec:
    try:
        content = tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{PROJECT_FILE} is not valid TOML: {error}. Correct that line.") from None
    if isinstance(version := content.get("format"), int):
        require_format(PROJECT_FILE, version, FORMAT)
    try:
        return ProjectSpec.model_validate(content)
    except ValidationError as error:
        raise InputError(
            f"{PROJECT_FILE} is not a valid project:\n  " + "\n  ".join(problems(error))
        ) from None


def problems(error: ValidationError) -> list[str]:
    return [
        f"{'.'.join(map(str, item['loc'])) or 'project'}: {item['msg'].removeprefix('Value error, ')}"
        for item in error.errors()
    ]


def new_project_text(
    unit: Mapping[str, Any],
    budget: Loss,
    lifetime: Loss | None,
    reason: str | None,
    tables: Mapping[str, TableSpec],
    engine: EngineSpec | None = None,
) -> str:
    why = {"reason": reason} if reason else {}
    text = f"{_HEADER}format = {FORMAT}\n\n[unit]\n{_lines(unit)}\n[budget]\n{_lines(why)}"
    text = with_budget(text, budget, lifetime)
    if chosen := engine and engine.model_dump(exclude_defaults=True):
        text += f"\n[engine]\n{_lines(chosen)}"
    for name, table in tables.items():
        text = with_table(text, name, table)
    return text


def with_budget(text: str, budget: Loss, lifetime: Loss | None) -> str:
    document: Any = tomlkit.parse(text)
    amounts: dict[str, Fraction] = {budget.currency: budget.amount, "delta": budget.delta}
    amounts |= {"lifetime": lifetime.amount, "lifetime_delta": lifetime.delta} if lifetime else {}
    for key, amount in amounts.items():
        document["budget"][key] = tomlkit.value(show(amount, down=True, digits=17))
    return tomlkit.dumps(document)


def with_table(text: str, name: str, table: TableSpec) -> str:
    settings = table.model_dump(exclude_defaults=True, exclude={"columns", "layout"})
    # The delimiter and encoding are shown even where they are the usual ones.
    stated = table.layout.model_dump(include=table.layout.model_fields_set & {"delimiter", "encoding"})
    if layout := stated | table.layout.model_dump(exclude_defaults=True, by_alias=True):
        settings["layout"] = layout
    columns = {key: _column_settings(column) for key, column in table.columns.items()}
    section = f"tables.{tomlkit.key(name).as_string()}"
    return f"{text.rstrip()}\n\n[{section}]\n{_lines(settings)}\n[{section}.columns]\n{_lines(columns)}"


def _column_settings(column: ColumnSpec) -> dict[str, Any]:
    words = {"label": column.label, "labels": column.labels}
    return column.model_dump(exclude_defaults=True) | {key: value for key, value in words.items() if value}


def with_table_keys(text: str, tables: Mapping[str, TableSpec]) -> str:
    """Add the keys and references that these tables have and the text lacks."""
    document: Any = tomlkit.parse(text)
    for name, stated in parse_project(text).tables.items():
        section, table = document["tables"][name], tables[name]
        if stated.key is None and table.key is not None:
            section["key"] = _names(table.key)
        for each in table.references[len(stated.references) :]:
            fields = {"column": _names(each.column), "table": each.table, "key": _names(each.key)}
            fields |= {"optional": True} if each.optional else {}
            if "references" not in section:
                section["references"] = tomlkit.array().multiline(True)
            if isinstance(section["references"], AoT):  # written as [[tables.NAME.references]]
                section["references"].append(fields)
            else:
                section["references"].append(
                    tomlkit.value(f"{{ {', '.join(map(_pair, fields, fields.values()))} }}")
                )
    return tomlkit.dumps(document)


def _names(columns: tuple[str, ...]) -> Any:
    return columns[0] if len(columns) == 1 else list(columns)


def _lines(settings: Mapping[str, Any]) -> str:
    return "".join(f"{_pair(key, value)}\n" for key, value in settings.items())


def _pair(key: str, value: Any) -> str:
    if isinstance(value, dict):
        written = f"{{ {', '.join(_pair(*item) for item in value.items())} }}"
    else:
        written = tomlkit.item(list(value) if isinstance(value, tuple) else value).as_string()
    return f"{tomlkit.key(key).as_string()} = {written}"
