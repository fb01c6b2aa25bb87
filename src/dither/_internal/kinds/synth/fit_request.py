"""Checking what is asked of one table's model."""

from collections.abc import Collection, Mapping, Sequence

from dither._internal.errors import InputError
from dither._internal.kinds.synth import expressions
from dither._internal.kinds.synth.methods import METHODS
from dither._internal.kinds.synth.table_fit import TableFit
from dither._internal.spec import ColumnSpec, ProjectSpec, Rule, TableSpec, find_name

MAX_COLUMNS = 300
_WIDE = 150
_MAX_PRESERVED = 4


def table_fit(
    table: TableSpec,
    kept: Sequence[str],
    made_up: Collection[str | None],
    rules: Sequence[Rule],
    keys: Collection[str],
    method: str,
    target: str | None,
    preserve: Sequence[Sequence[str]],
) -> tuple[TableFit, str]:
    """With rows as units and no weights or limits, and why it has its method. `made_up` columns are not modelled."""
    computed = {rule.column: table.columns[rule.column] for rule in rules if rule.column}
    modelled = {title: table.columns[title] for title in kept if title not in (*made_up, *computed)}
    if len(modelled) > MAX_COLUMNS:
        raise InputError(
            f"Synthesis takes 1 to {MAX_COLUMNS} columns of a table besides the unit's, not {len(modelled)}. "
            "Use --columns or --drop."
        )
    target = target and find_name(target, modelled, "synthesised column")
    groups = sorted(
        {tuple(sorted({find_name(c, modelled, "synthesised column") for c in group})) for group in preserve}
    )
    if any(not 2 <= len(group) <= _MAX_PRESERVED for group in groups):
        raise InputError(
            f"--preserve takes 2 to {_MAX_PRESERVED} different columns, as in --preserve age,income."
        )
    method, why = _method(
        find_name(method, ["auto", *METHODS], "method"), len(modelled), bool(target or groups)
    )
    _require_exact(modelled)
    fit = TableFit(
        kept=kept,
        columns=modelled,
        rules=rules,
        keys=[title for title in modelled if title in keys],
        computed=computed,
        method=method,
        target=target,
        preserve=groups,
    )
    return fit, why


def kept_columns(name: str, table: TableSpec, columns: Sequence[str], drop: Sequence[str]) -> list[str]:
    wanted, unwanted = (
        {find_name(title, table.columns, "column", name) for title in titles} for titles in (columns, drop)
    )
    return [title for title in table.columns if title not in unwanted and (title in wanted or not wanted)]


def kept_rules(table: TableSpec, kept: Sequence[str], weight: str | None) -> list[Rule]:
    """Those whose columns are all in the copy."""
    unit = table.id_column
    if any(unit in rule.columns and len(rule.unique or ()) < 2 for rule in table.rules):
        raise InputError(f"A rule names {unit}, whose values are made up. Remove that rule.")
    if weight in kept and any(weight in rule.columns for rule in table.rules):
        raise InputError(
            f"A rule names {weight}, which is evened out in the copy. Remove the rule, or --drop it."
        )
    rules = [rule for rule in table.rules if set(rule.columns) <= set(kept)]
    for i, rule in enumerate(rules):
        if rule.column:
            expressions.check(rule, table.columns)
            later = [other for other in rules[i + 1 :] if not other.column or other.column == rule.column]
            if any(rule.column in other.columns for other in [*rules[:i], *later]):
                raise InputError(
                    f"{rule.column} is given by an expression, so only later expressions can name it. "
                    "Remove the other rule that names it, or move that expression down."
                )
    return rules


def key_columns(spec: ProjectSpec, name: str) -> set[str]:
    """The columns that a rule makes unique, or that another table refers to."""
    referred = {table.via.key for table in spec.tables.values() if table.via and table.via.table == name}
    return referred | {
        rule.unique[0] for rule in spec.tables[name].rules if rule.unique and len(rule.unique) == 1
    }


def _require_exact(columns: Mapping[str, ColumnSpec]) -> None:
    """Synthesis holds numbers and times as floats."""
    for title, column in columns.items():
        for value in [*(column.values or ()), *(column.bounds or ())]:
            if (column.type == "integer" and abs(value) > 2**53) or getattr(value, "microsecond", 0):
                raise InputError(
                    f"{title} declares {value}, but synthesis keeps integers up to 2^53 and whole seconds. "
                    "Round it, or make the column text."
                )


def _method(asked: str, columns: int, steered: bool) -> tuple[str, str]:
    if steered and asked not in ("auto", "aim"):
        raise InputError(f"--target and --preserve steer the aim method, and {asked} has no use for them.")
    if asked != "auto":
        return asked, ""
    if steered:
        return "aim", ", the one that can be steered"
    if columns > _WIDE:
        return "privsyn", f", as fitting a model to over {_WIDE} columns is slow"
    return "aim", f", the most accurate in general, and quick enough for up to {_WIDE} columns"
