"""Finding the keys that `dither.toml` does not give, and recording them there."""

from collections.abc import Mapping

from dither._internal.kinds.synth.trusted.key_search import find_keys
from dither._internal.notes import Notify
from dither._internal.project.workspace import Workspace
from dither._internal.spec import (
    PROJECT_FILE,
    Database,
    ProjectSpec,
    TableSpec,
    parse_project,
    with_table_keys,
)


def with_keys(project: Workspace) -> ProjectSpec:
    """The project as `record_keys` would leave it. Nothing is written."""
    warehouse = project._gate().warehouse
    return warehouse.spec.model_copy(update={"tables": find_keys(warehouse)})


def record_keys(project: Workspace, notify: Notify) -> None:
    """Give each table that has no `key` its key and references, and tell the steward."""
    while True:
        text, warehouse = project._file.text(), project._gate().warehouse
        tables = find_keys(warehouse)  # outside the lock, as it reads every table
        if tables == warehouse.spec.tables:
            return
        with project._file.editing():
            if project._file.text() == text:
                text = with_table_keys(text, tables)
                parse_project(text)
                project._file.write(text)
                break
    notify(_summary(tables), False)


def _summary(tables: Mapping[str, TableSpec]) -> str:
    database = Database(tables)
    lines = [f"  {name}: {'; '.join(_facts(database, name))}." for name in database.private]
    heading = (
        f"These keys are now in {PROJECT_FILE}. If one is wrong, edit its table's key or references there."
    )
    return "\n".join([heading, *lines])


def _facts(database: Database, name: str) -> list[str]:
    key, parent = database.tables[name].key, database.parent(name)
    facts = [f"key {' + '.join(key)}" if key else "no key"]
    if parent:
        facts.append(f"child of {parent.table} by {parent.column}")
    for each in database.foreign_keys(name):
        if not (parent and (each.table, each.column) == (parent.table, (parent.column,))):
            verb = "may refer" if each.optional else "refers"
            public = "the public " if database.tables[each.table].public else ""
            facts.append(f"{' + '.join(each.column)} {verb} to {public}{each.table}")
    return facts
