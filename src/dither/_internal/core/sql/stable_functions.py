"""The functions that an expression may use on public or noisy rows, where a failure can show nothing."""

import re

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dither._internal.core.sql.syntax import Node, is_call
from dither._internal.files import Connection

# DuckDB calls these unstable, since their forms for times with a zone read a setting. That setting is fixed here.
_OF_DATES = (
    r"iso\w+|m\w+second|week\w*|year\w*|(date|day)\w*|strftime|minute|month\w*|second|quarter|century|hour"
)
_OF_DATES += r"|decade|julian|last_day|time_bucket|millennium|era"
_MACROS = r"(list|array)_\w+|date_add|days_in_month|fdiv|if|nullif|split_part"
_SYNTAX = r"(try_)?cast|coalesce|ifnull|extract|position|substring|trim|try"


def has_only_those(connection: Connection, tree: Node) -> bool:
    """Whether each function gives the same for the same arguments, and reads nothing else."""
    names = set()
    for node in tree.walk():
        if is_call(node) or isinstance(node, exp.Window | exp.Explode | exp.Lambda | exp.Dot | exp.Collate):
            return False
        if isinstance(node, exp.Func) and not isinstance(node, exp.Case | exp.If | exp.Array | exp.Binary):
            try:
                names.add(re.split(r"[ (]", node.sql("duckdb"))[0].lower())
            except SqlglotError:
                return False
    names = {name for name in names if not re.fullmatch(f"{_OF_DATES}|{_MACROS}|{_SYNTAX}", name)}
    stable = connection.execute(
        """
        SELECT function_name FROM duckdb_functions() GROUP BY 1
        HAVING bool_and(function_type = 'scalar' AND stability = 'CONSISTENT' AND NOT has_side_effects)
        """
    ).fetchall()
    return names <= {name for (name,) in stable}
