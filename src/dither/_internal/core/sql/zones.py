"""Time zones in row-wise expressions.

DuckDB gives `x AT TIME ZONE 'z'` and `to_timestamp(n)` a type that holds an instant, and reads the clock off it in the
connection's zone. Here each instant becomes a plain timestamp on the project's clocks at once, unless what takes it
needs the instant itself.

Privacy. So the one operation that ever meets a calendar with zones is `timezone` with a constant zone, which has been
tried beforehand. An expression also means the same on every connection, whatever that connection's zone.
"""

import re
from collections.abc import Callable, Sequence

from sqlglot import exp

from dither._internal.core.sql.functions import unit_of
from dither._internal.core.sql.spellings import call, name_of, taker
from dither._internal.core.sql.syntax import Node, bare, refuse
from dither._internal.errors import InputError

_INSTANT = "TIMESTAMP WITH TIME ZONE"
_WITH_OFFSET = r".*:\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)"

TypesOf = Callable[[Sequence[Node]], list[str]]
"""Runs expressions on NULLs, and gives DuckDB's types for them."""


def on_local_clocks(tree: Node, zone: str, types_of: TypesOf) -> Node:
    """The checked expression, changed in place so that its value is no instant. `zone` is the project's."""
    nodes = list(tree.dfs())
    if not any(name_of(node) in ("timezone", "to_timestamp") or _casts_to_instant(node) for node in nodes):
        return tree
    readers = [node for node in nodes if _reads_instant(node) or _casts_to_instant(node)]
    types = types_of([_operand(node) for node in readers]) if readers else []
    operand_types = dict(zip(map(id, readers), types, strict=True))
    top = exp.Paren(this=tree)
    instants: set[int] = set()

    def convert(node: Node) -> Node:
        """From an instant to the project's clocks, or back."""
        converted = call("timezone", exp.Literal.string(zone))
        node.replace(converted)
        converted.append("expressions", node)
        return converted

    for node in reversed(nodes):  # arguments come before what takes them
        given = operand_types.get(id(node))
        if given == _INSTANT and id(bare(_operand(node))) not in instants:
            convert(_operand(node))
        if name_of(node) == "timezone":
            _check_conversion(node, str(given), types_of)
            is_instant = given != _INSTANT
        elif _casts_to_instant(node):
            is_instant = True
            if given != _INSTANT and not re.fullmatch(_WITH_OFFSET, _constant_text(node.this)):
                _check_cast(node, str(given))
                node.set("to", exp.DataType.build("timestamp"))
                node = convert(node)
        else:
            is_instant = name_of(node) == "to_timestamp"
        if is_instant:
            outer = taker(node)
            if outer is not None and (_reads_instant(outer) or _casts_to_instant(outer)):
                instants.add(id(node))
            else:
                convert(node)
    result: Node = top.this.pop()
    return result


def _casts_to_instant(node: Node) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type("timestamptz")


def _reads_instant(node: Node) -> bool:
    if isinstance(node, exp.Extract):
        return unit_of(node) == "epoch"
    return isinstance(node, exp.TimeToUnix) or name_of(node) in ("timezone", "epoch_ms", "epoch_us")


def _operand(node: Node) -> Node:
    if isinstance(node, exp.Anonymous):
        operand: Node = node.expressions[-1]
    else:
        operand = node.expression if isinstance(node, exp.Extract) else node.this
    return operand


def _constant_text(node: Node) -> str:
    return bare(node).name if bare(node).is_string else ""


def _check_conversion(node: Node, given: str, types_of: TypesOf) -> None:
    """TRY does not cover an unknown zone, and DuckDB looks one up only when it has a value to convert."""
    if given != "DATE" and not given.startswith("TIMESTAMP"):
        refuse(node, "it needs a date or timestamp.")
    zone = node.expressions[0]
    try:
        types_of([call("timezone", zone.copy(), exp.cast(exp.Literal.string("2000-01-01"), "timestamp"))])
    except InputError:
        refuse(node, f"there is no time zone {zone.name!r}. Give a name such as 'America/New_York'.")


def _check_cast(node: Node, given: str) -> None:
    """A text could name a zone of its own."""
    is_plain = re.fullmatch(r"[-\d :.T]+", _constant_text(node.this))
    if not (is_plain or given == "DATE" or given.startswith("TIMESTAMP")):
        refuse(node, "a text's own zone is not read here. Cast it to TIMESTAMP, and add AT TIME ZONE 'zone'.")
