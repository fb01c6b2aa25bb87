"""The changes to a project that its ledger records: another table, and a larger budget."""

import re
from collections.abc import Sequence

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.files.read import Frame
from dither._internal.notes import Notify, answering, log_diagnostic, tell
from dither._internal.project.database_tables import Wanted
from dither._internal.project.gitignore import ignore_secrets
from dither._internal.project.key_owners import owners_of
from dither._internal.project.shared_rows import require_rows_apart
from dither._internal.project.siblings import other_projects
from dither._internal.project.sources import added_tables
from dither._internal.project.tables import NewTable, describe_table, given_layout, table_origin
from dither._internal.project.workspace import Workspace
from dither._internal.spark.cluster import SPARK
from dither._internal.spec import (
    Amount,
    Link,
    Loss,
    ProjectSpec,
    TableSource,
    find_name,
    listed,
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
    table: str | Sequence[str] = (),
    time: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    skip: int | None = None,
    multiline: bool = False,
    public_labels: bool = False,
    yes: bool = False,
    notify: Notify = log_diagnostic,
) -> str | list[str]:
    """Put another table under the same budget, and return its name.

    Its unit column defaults to the one the project already uses. `via="order_id=orders.id"` is for a table
    that reaches its unit through a foreign key. `yes` accepts a header or a unit that is in doubt.
    Of a database, `table` names the tables, or else all are added that are about the unit. Several give a list.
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
        usual = [table.unit for table in spec.tables.values() if table.unit]
        by_unit = not public and via is None
        if by_unit and spec.unit.period:
            time = time or next(table.time for table in spec.tables.values() if table.time)
        elif time is not None and not by_unit:
            raise InputError("--time is for a table with a unit column. One with --via takes its parent's.")
        link = None if via is None else _link(via, spec)
        given = NewTable(origin, name, (unit or usual[0]) if by_unit else None, via=link, time=time)
        wanted = Wanted(listed(table), unit, time, bool(spec.unit.period), usual)
        text, frames = project._file.text(), dict(project._frames)
        added: list[str] = []

        def so_far() -> Warehouse:
            return Warehouse(parse_project(text), project.folder, project._file.work, frames, cluster=SPARK)

        for new in added_tables(file, given, wanted, so_far(), notify):
            taken = [*spec.tables, *added]
            name, described = describe_table(
                new, project._file, taken, layout, notify, spec.engine, owners_of(new, so_far, public_labels)
            )
            text = with_table(text, name, described)
            frames |= {name: new.origin} if isinstance(new.origin, Frame) else {}
            added.append(name)
        warehouse = so_far()
        tell(other_projects(warehouse, added), notify)
        warehouse.require_one_role_for_each_file()
        require_rows_apart(warehouse)
        ignore_secrets(project.folder, warehouse.spec)
        for name in added:
            project._ledger.record_table(name, warehouse.spec.ownership(name))
        project._file.write(text)
        project._frames = frames
    return added[0] if len(added) == 1 else added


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
