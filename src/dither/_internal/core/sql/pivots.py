"""PIVOT and UNPIVOT, written out as ordinary queries."""

from collections.abc import Sequence

from sqlglot import exp

from dither._internal.core.sql.calls import calls_in
from dither._internal.core.sql.context import Binding
from dither._internal.core.sql.syntax import Node, only, refuse, written

MAX_COLUMNS = 1000
_PLACE, _VALUE = "pivot place", "pivot value"


def outermost(tree: Node) -> exp.Pivot | None:
    """The PIVOT that is the whole statement, but for its ORDER BY and LIMIT."""
    if isinstance(tree, exp.Pivot):
        return tree
    clauses = {part for part, value in tree.args.items() if value} - {"order", "limit", "with_"}
    if clauses != {"expressions", "from_"} or tree.expressions != [exp.Star()]:
        return None
    source = tree.args["from_"].this
    return source.this if isinstance(source, exp.Subquery) and isinstance(source.this, exp.Pivot) else None


def source_of(statement: exp.Pivot) -> exp.Select:
    return exp.select("*").from_(statement.this.copy())


def as_select(pivot: exp.Pivot, source: Node, bindings: Sequence[Binding]) -> exp.Select:
    """`source` is an item of FROM that has these columns. The values are groups, so they share one measurement."""
    only(pivot, *(part for part in pivot.args if part not in ("default_on_null", "sample")))
    if pivot.unpivot:
        return _unpivoted(pivot, source, bindings)
    key, calls = _key_and_calls(pivot)
    if not (isinstance(key, exp.In) and 0 < len(key.expressions) * len(calls) <= MAX_COLUMNS):
        refuse(
            pivot,
            f"inside a query it needs its values, as in ON year IN (2024, 2025), and at most {MAX_COLUMNS:,}.",
        )
    values = [value.this if isinstance(value, exp.Alias) else value for value in key.expressions]
    place = exp.case()
    for i, value in enumerate(values):
        place = place.when(
            exp.NullSafeEQ(this=exp.paren(key.this), expression=value.copy()), exp.Literal.number(i)
        )
    groups, long = _long(pivot, source, bindings, place)
    columns: list[Node] = [exp.column(name, quoted=True) for name in groups]
    for i, value in enumerate(key.expressions):
        for j, call in enumerate(calls):
            cell: Node = exp.Filter(
                this=exp.First(this=exp.column(f"{_VALUE} {j}", quoted=True)),
                expression=exp.Where(this=exp.column(_PLACE, quoted=True).eq(i)),
            )
            if isinstance(call.unalias(), exp.Count):
                cell = exp.Coalesce(this=cell, expressions=[exp.Literal.number(0)])
            name = value.alias or (value.name if isinstance(value, exp.Literal) else written(value))
            columns.append(exp.alias_(cell, name + suffix(call, len(calls)), quoted=True))
    wide = exp.select(*columns).from_(long.subquery())
    return wide.group_by(*(exp.column(name, quoted=True) for name in groups)) if groups else wide


def as_long(statement: exp.Pivot, bindings: Sequence[Binding]) -> tuple[exp.Select, list[str]] | None:
    """For a PIVOT that lists no values: its groups, key and aggregates, and a suffix for each of the last."""
    if statement.unpivot:
        return None
    key, calls = _key_and_calls(statement)
    if isinstance(key, exp.In):
        return None
    only(statement, "this", "expressions", "using", "group", "with_")
    return _long(statement, statement.this, bindings, key)[1], [suffix(call, len(calls)) for call in calls]


def suffix(call: Node, count: int) -> str:
    return f"_{call.alias or written(call)}" if call.alias or count > 1 else ""


def _key_and_calls(pivot: exp.Pivot) -> tuple[Node, list[Node]]:
    keys, calls = (
        (pivot.fields, pivot.expressions) if pivot.fields else (pivot.expressions, pivot.args.get("using"))
    )
    if not keys or (len(keys) > 1 and any(isinstance(key, exp.In) for key in keys)):
        refuse(pivot, "it takes one column after ON or FOR. Join several into one text with ||.")
    key = keys[0]
    for other in keys[1:]:
        key = exp.DPipe(
            this=exp.DPipe(this=key.copy(), expression=exp.Literal.string("_")), expression=other.copy()
        )
    calls = calls or [exp.Count(this=exp.Star())]
    if not all(map(calls_in, calls)):
        refuse(pivot, "each of its cells must be an aggregate, such as SUM(amount).")
    return key, calls


def _long(
    pivot: exp.Pivot, source: Node, bindings: Sequence[Binding], key: Node
) -> tuple[list[str], exp.Select]:
    calls = _key_and_calls(pivot)[1]
    if clause := pivot.args.get("group"):
        if not all(isinstance(each, exp.Column) for each in clause.expressions):
            refuse(clause, "a PIVOT is grouped by plain columns. Compute others in a subquery.")
        groups = [each.name for each in clause.expressions]
    else:
        used = {column.name.casefold() for node in (key, *calls) for column in node.find_all(exp.Column)}
        groups = [binding.name for binding in bindings if binding.name.casefold() not in used]
    keys = [*(exp.column(name, quoted=True) for name in groups), exp.alias_(key, _PLACE, quoted=True)]
    cells = (exp.alias_(call.unalias(), f"{_VALUE} {j}", quoted=True) for j, call in enumerate(calls))
    return groups, exp.select(*keys, *cells).from_(source.copy()).group_by(
        *(str(i + 1) for i in range(len(keys)))
    )


def _unpivoted(pivot: exp.Pivot, source: Node, bindings: Sequence[Binding]) -> exp.Select:
    if pivot.fields:
        name, values, turned = pivot.fields[0].this.name, pivot.expressions, pivot.fields[0].expressions
    else:
        into = pivot.args.get("into")
        name, values, turned = (
            into.this.name if into else "name",
            into.expressions if into else [],
            pivot.expressions,
        )
    columns = [each.this if isinstance(each, exp.Alias) else each for each in turned]
    if len(values) > 1 or not all(isinstance(column, exp.Column) for column in columns):
        refuse(pivot, "it takes a list of plain columns, and one name for their values.")
    value, gone = values[0].name if values else "value", {column.name.casefold() for column in columns}
    labels = [exp.Literal.string(each.alias or each.name) for each in turned]
    rows = exp.select(
        *(exp.column(b.name, quoted=True) for b in bindings if b.name.casefold() not in gone),
        exp.alias_(exp.Explode(this=exp.Array(expressions=labels)), name, quoted=True),
        exp.alias_(
            exp.Explode(this=exp.Array(expressions=[column.copy() for column in columns])), value, quoted=True
        ),
    ).from_(source.copy())
    result = exp.select("*").from_(rows.subquery())
    return (
        result
        if pivot.args.get("include_nulls")
        else result.where(exp.column(value, quoted=True).is_(exp.Null()).not_())
    )
