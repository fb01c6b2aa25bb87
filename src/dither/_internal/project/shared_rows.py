"""Refusing two tables of a database that show the same rows with different owners, or with none.

`Warehouse.require_one_role_for_each_file` goes by addresses. This asks the database, which alone knows that two
addresses lead to it, and which tables are partitions or views of others.
"""

from itertools import permutations

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.files import scratch_folder
from dither._internal.files.read.databases.catalog import Rows
from dither._internal.files.read.databases.sessions import session
from dither._internal.spec import folded


def require_rows_apart(warehouse: Warehouse) -> None:
    spec = warehouse.spec
    origins = {name: origin for name in spec.tables if (origin := warehouse.in_database(name))}
    if len({spec.ownership(name) for name in origins}) < 2:
        return
    own: dict[str, Rows] = {}
    shown: dict[str, Rows] = {}
    for database in dict.fromkeys(origin.database for origin in origins.values()):
        with scratch_folder(warehouse.work) as scratch, session(database, scratch) as source:
            for name in (name for name in origins if origins[name].database == database):
                table = origins[name].source_name
                own[name] = _folded(source.rows_of(table, through_views=False))
                # A private view may join any tables, but a public one must show nothing private.
                is_public = spec.tables[name].public
                shown[name] = _folded(source.rows_of(table, through_views=True)) if is_public else own[name]
    for name, other in permutations(origins, 2):
        ours, theirs = spec.ownership(name), spec.ownership(other)
        if ours != theirs and shown[name] & own[other]:
            raise InputError(
                f"{name} ({ours}) shows rows of {other} ({theirs}): the promise holds only if each row has one owner."
            )


def _folded(rows: Rows) -> Rows:
    return {tuple(map(folded, place)) for place in rows}
