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
_GROWING = r"[lr]?pad|(regexp_)?replace|printf|format$|(list|array)_resize|bitstring|equi_width_bins"
_LONGEST = 200
_SYNTAX = r"(try_)?cast|coalesce|ifnull|extract|position|substring|trim|try"


def with_short_repeats(tree: Node) -> Node:
    """A bar drawn with repeat has a greatest length, whatever the noise."""
    tree = tree.copy()
    for node in tree.find_all(exp.Repeat):
        times = node.args["times"]
        node.set("times", exp.case().when(exp.paren(times) > _LONGEST, str(_LONGEST)).else_(times.copy()))
    return tree


def _may_grow(node: Node) -> bool:
    """Whether its result could be far larger than its arguments."""
    if isinstance(node, exp.Repeat):
        return not (node.this.is_string and len(node.this.name) <= 10)
    if isinstance(node, exp.Func) and re.match(
        _GROWING, node.sql_name() if not isinstance(node, exp.Anonymous) else node.name, re.I
    ):
        arguments = list(node.iter_expressions())
        fixed = arguments[:1] if re.match("printf|format", node.sql("duckdb"), re.I) else arguments[1:]
        return not all(
            isinstance(each, exp.Literal) and not re.search(r"\d{4}|\*|\{[^}]*\{", each.name)
            for each in fixed
        )
    return False


def has_only_those(connection: Connection, tree: Node) -> bool:
    """Whether each function gives the same for the same arguments, and reads nothing else."""
    names = set()
    for node in tree.walk():
        if is_call(node) or isinstance(
            node, exp.Window | exp.Explode | exp.Lambda | exp.Dot | exp.Collate | exp.AtTimeZone
        ):
            return False
        if _may_grow(node):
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
        HAVING bool_and(stability = 'CONSISTENT' AND NOT has_side_effects) FILTER (function_type = 'scalar')
        """
    ).fetchall()
    return names <= {name for (name,) in stable}
