"""The changes to a project that its ledger records: another table, and a larger budget."""

import re
from dataclasses import replace

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.read import Files, Frame, Owners, identity
from dither._internal.notes import Notify, answering, log_diagnostic, tell
from dither._internal.project.gitignore import ignore_secrets
from dither._internal.project.siblings import other_projects
from dither._internal.project.tables import describe_table, given_layout, table_origin
from dither._internal.project.workspace import Workspace
from dither._internal.spec import (
    Amount,
    Link,
    Loss,
    ProjectSpec,
    TableSource,
    find_name,
    parse_project,
    with_table,
)


def add(
    project: Workspace,
    file: TableSource,
    *,
    unit: str | None = None,
    public: bool = False,
    via: str | None = None,
    name: str | None = None,
    time: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    skip: int | None = None,
    multiline: bool = False,
    yes: bool = False,
    notify: Notify = log_diagnostic,
) -> str:
    """Put another table under the same budget, and return its name.

    Its unit column defaults to the one the project already uses. `via="order_id=orders.id"` is for a table
    that reaches its unit through a foreign key. `yes` accepts a header or a unit that is in doubt.
    """
    notify = answering(notify, yes)
    layout = given_layout(encoding=encoding, delimiter=delimiter, sheet=sheet, skip=skip, multiline=multiline)
    origin = table_origin(file, name)
    project._gate()
    with project._file.editing():
        spec = project._file.spec()
        if (unit is not None) + public + (via is not None) > 1:
            raise InputError("Give only one of --unit, --via and --public.")
        if spec.graph and not public:
            raise InputError(
                "This project protects a graph, which cannot be followed into a second private table. "
                "Add it with --public if it is public, or start a project with --unit."
            )
        if spec.row_unit and not public:
            raise InputError(
                "This project protects single rows, which cannot be followed into a second private table. "
                "Add it with --public if it is public, or start a project with --unit."
            )
        if not public and via is None:
            unit = unit or next(table.unit for table in spec.tables.values() if table.unit)
            if spec.unit.period:
                time = time or next(table.time for table in spec.tables.values() if table.time)
        elif time is not None:
            raise InputError("--time is for a table with a unit column. One with --via takes its parent's.")
        link = None if via is None else _link(via, spec)
        name, table = describe_table(
            origin,
            name,
            project._file,
            spec.tables,
            layout,
            notify,
            engine=spec.engine,
            unit=unit,
            via=link,
            time=time,
            owners=None if public else Owners("key", _key_owners(project, link)) if link else Owners("id"),
        )
        if isinstance(origin, Files) and not public:
            tell(other_projects(origin, project.folder), notify)
        text = with_table(project._file.text(), name, table)
        frames = project._frames | ({name: origin} if isinstance(origin, Frame) else {})
        spec = parse_project(text)
        Warehouse(spec, project.folder, project._file.work, frames).require_one_role_for_each_file()
        ignore_secrets(project.folder, spec)
        project._ledger.record_table(name, spec.ownership(name))
        project._file.write(text)
        project._frames = frames
    return name


def raise_budget(
    project: Workspace,
    *,
    reason: str,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    lifetime: Amount | None = None,
    lifetime_delta: Amount | None = None,
) -> None:
    """Weaken the promise, on the record. What is not given stays, except that a cap's delta grows with it."""
    project._file.spec()
    with project._file.editing():
        account = project._ledger.account()
        old, cap = account.budget, account.lifetime
        if epsilon is None and rho is None:
            epsilon, rho = (old.amount, None) if old.currency == "epsilon" else (None, old.amount)
        asked = Loss.parse(epsilon, rho, old.delta if delta is None else delta)
        if asked.currency != old.currency:
            raise InputError(f"This project's budget is in {old.currency}. Raise it with --{old.currency}.")
        if lifetime is not None or lifetime_delta is not None:
            if not cap:
                raise InputError("This project has no lifetime cap to raise. A policy file can set one.")
            cap = cap.scaled_to(cap.amount if lifetime is None else lifetime, lifetime_delta)
        project._file.raise_budget(asked, cap, reason)


def _key_owners(project: Workspace, link: Link) -> Table | None:
    """The owner of each key, where the parent table is at hand. Otherwise each key has to pass for a unit."""
    warehouse = project._gate().warehouse
    lineage = warehouse.spec.lineage(link.table)
    if warehouse.on_spark or not all(warehouse.files(name) or name in warehouse.frames for name in lineage):
        return None
    key = identity(column_sql(warehouse.spec.tables[link.table], link.key))
    # A person is one unit here, however many periods they have rows in.
    whole = warehouse.spec.model_copy(
        update={"unit": warehouse.spec.unit.model_copy(update={"period": None})}
    )
    with replace(warehouse, spec=whole).check({link.table: [link.key]}) as checked:
        return Table.from_sql(
            checked.connection, f"SELECT DISTINCT {key} AS key, owner FROM {table_sql(link.table)}"
        )


def _link(text: str, spec: ProjectSpec) -> Link:
    parts = re.fullmatch(r"([^=]+)=([^.]+)\.(.+)", text)
    if not parts:
        raise InputError(
            f"A foreign key is written COLUMN=TABLE.KEY, as in order_id=orders.id, not {text!r}."
        )
    parent = find_name(parts[2], spec.tables, "table")
    if spec.tables[parent].public:
        raise InputError(f"{parent} is public, so it cannot say whose a row is. Refer to a private table.")
    return Link(
        column=parts[1], table=parent, key=find_name(parts[3], spec.tables[parent].columns, "column", parent)
    )
