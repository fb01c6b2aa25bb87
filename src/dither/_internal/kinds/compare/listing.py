"""The groups that are known without looking at the data, and the control among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from dither._internal.core.ownership import Catalog, Reads
from dither._internal.core.sql.context import Facts, Known
from dither._internal.core.sql.syntax import Node, bare
from dither._internal.errors import InputError, suggest
from dither._internal.files import SQL_TYPES, Table, notepad
from dither._internal.spec import ColumnType

MAX_GROUPS = 1000


@dataclass(frozen=True)
class Listing:
    """Public keys, in the column `k0`. The first `expected` always get a row; the others, if they have units."""

    keys: Table
    expected: int
    is_partial: bool = False  # rows may hold other values than these


def listing_of(
    catalog: Catalog, reads: Reads, by: Node, facts: Facts, conditions: Sequence[Known]
) -> Listing | None:
    """True and false, declared values, or the remainders of a division. Each has the missing value last."""
    missing = Table.single("k0", np.zeros(1, int), facts.type, True)
    if facts.type == "boolean":
        return Listing(Table.single("k0", [False, True], "boolean").above(missing), 2)
    if (known := facts.known) and known.exhaustive:
        tests = [f"({test.sql})" for test in conditions if test.root == known.root]
        declared = catalog.public_rows(
            f"""
            SELECT DISTINCT {known.sql} AS k0 FROM ({known.root.sql})
            WHERE {" AND ".join([*tests, f"({known.sql}) NOTNULL"])} ORDER BY ALL LIMIT {MAX_GROUPS + 1}
            """,
            reads,
        )
        if len(declared) < 2 and not known.root.partial:
            raise InputError("--by and --where leave fewer than two groups, so there is nothing to compare.")
        if len(declared) <= MAX_GROUPS:
            return Listing(declared.above(missing), len(declared), known.root.partial)
    by = bare(by)
    if facts.type == "integer" and isinstance(by, exp.Mod) and by.right.is_int:
        divisor = abs(int(by.right.to_py()))
        if divisor < 2:
            raise InputError(f"A remainder after dividing by {divisor} makes one group. Divide by 2 or more.")
        if divisor <= MAX_GROUPS:  # the remainder of a negative number is negative
            remainders = [*range(divisor), *range(1 - divisor, 0)]
            return Listing(Table.single("k0", remainders, "integer").above(missing), divisor)
    return None


def typed_keys(texts: Sequence[str | None], kind: ColumnType) -> Table:
    """Keys that were written as text. One that does not fit the type becomes the missing value."""
    written = Table.single("t", [text or "" for text in texts], "text", [text is None for text in texts])
    fits = "TRY_CAST(t AS DOUBLE) % 1 = 0" if kind == "integer" else "true"
    with notepad() as connection, written.as_sql(connection, position="place") as rows:
        typed = f"CASE WHEN {fits} THEN TRY_CAST(t AS {SQL_TYPES[kind]}) END"
        return Table.from_sql(connection, f"SELECT {typed} AS k0 FROM {rows} ORDER BY place")


def control_key(given: object, kind: ColumnType, listing: Listing | None) -> Table:
    """The control group, as a table of one key."""
    text = str(given)
    key = typed_keys([text.encode(errors="replace").decode()], kind)
    (row,) = key.rows()
    if listing and (row == (None,) or row not in listing.keys.rows()):
        names = [name_of(value) for (value,) in listing.keys.rows()[: listing.expected]]
        raise InputError(f"--control {text!r} is none of the groups. {suggest(text, names)}")
    if row == (None,):
        raise InputError(f"--control {text!r} cannot be a group, as the values of --by are of type {kind}.")
    return key


def name_of(key: object) -> str:
    return "NULL" if key is None else str(key).lower() if isinstance(key, bool) else str(key)
