"""Which sums of a per-record project are left unclipped.

Privacy. A split sum costs a unit of k pieces k^2 times its rho (`trusted.split_sums`), provided that each of the
unit's values enters it unchanged and at most once. That is checked here. Every other step costs any unit its own rho,
so the whole plan costs at most k^2 times its charge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

from sqlglot import exp

from dither._internal.core.bounding import clamped
from dither._internal.core.ownership import Catalog, Reads
from dither._internal.core.sql.calls import Call
from dither._internal.core.sql.context import Binding, Context, Relation
from dither._internal.core.sql.from_clause import is_project_table
from dither._internal.core.sql.names import matches
from dither._internal.core.sql.scalars import Scalar
from dither._internal.core.sql.syntax import Node, bare, conjuncts, refuse
from dither._internal.errors import InputError
from dither._internal.kinds.query.aggregates import Aggregate
from dither._internal.kinds.query.trusted.split_sums import Lookup
from dither._internal.spec import find_name

NOTE = (
    "Sums of split columns are not clipped, so a unit k times over a threshold loses k squared times the rho."
)


def with_threshold(context: Context, call: Call, aggregate: Aggregate) -> Aggregate:
    """The aggregate, marked if it is the sum of a split column."""
    if call.function != "sum" or call.argument is None:
        return aggregate
    spec = context.spec
    for column in call.argument.find_all(exp.Column):
        origin = context.facts[column.name].origin
        if origin and origin[1] in spec.unit.split and not spec.tables[origin[0]].public:
            if column is not bare(call.argument):
                refuse(
                    call.node,
                    f"an expression could take {origin[1]} past its threshold. Sum the column itself and compute "
                    f"outside, as in 12 * SUM({origin[1]}), with FILTER (WHERE ...) for a condition.",
                )
            # Declared bounds are set aside: they would clip large values, and could raise small ones.
            number, threshold = (
                clamped(f"CAST({aggregate.argument.sql} AS DOUBLE)"),
                spec.unit.split[origin[1]],
            )
            argument = replace(aggregate.argument, number=number, bounds=None, threshold=threshold)
            return replace(aggregate, argument=argument)
    return aggregate


def lookups(context: Context, node: Node, rows: Relation) -> Iterator[Lookup]:
    """FROM must be one private table, and then only public tables that are each joined on a key."""
    if rows.from_ is None:
        _repeating(node)
    select, bindings = rows.from_.select, rows.from_.bindings
    joins = select.args.get("joins") or []
    items = [select.args["from_"].this, *(join.this for join in joins)]
    aliases = [item.alias_or_name.casefold() for item in items]
    for i, item in enumerate(items):
        if not is_project_table(item, rows.from_.defined) or aliases[i] in aliases[:i]:
            _repeating(item)
        if i and joins[i - 1].kind in ("SEMI", "ANTI"):  # which only filter
            continue
        table = find_name(item.name, context.spec.tables, "table")
        if context.spec.tables[table].public != bool(i):
            _repeating(item)
        if i:
            own = [b for b in bindings if (b.table or "").casefold() == aliases[i]]
            earlier = [b for b in bindings if (b.table or "").casefold() in aliases[:i]]
            titles = dict(zip((b.column for b in own), context.spec.tables[table].columns, strict=True))
            key = [
                titles[ours]
                for ours, theirs in _equated(joins[i - 1], own, earlier)
                if len({context.facts[c].type for c in (ours, *theirs)}) == 1  # a cast could merge two keys
            ]
            yield Lookup(table, tuple(key)) if key else _repeating(item)


def _equated(
    join: exp.Join, own: Sequence[Binding], earlier: Sequence[Binding]
) -> Iterator[tuple[str, list[str]]]:
    """Each column of the joined table that must equal an earlier one, with all that the earlier name can mean."""
    pairs: list[tuple[Node, ...]] = [(exp.column(name.name),) * 2 for name in join.args.get("using") or ()]
    for test in conjuncts(join.args.get("on")):
        if isinstance(test, exp.EQ):
            pairs += [(test.left, test.right), (test.right, test.left)]
    for one, other in pairs:
        if isinstance(one, exp.Column) and isinstance(other, exp.Column):
            ours, theirs = _named(own, one), _named(earlier, other)
            if len(ours) == 1 and theirs:
                yield ours[0], theirs


def _named(bindings: Sequence[Binding], column: exp.Column) -> list[str]:
    return [binding.column for binding in matches([replace(b, hidden=False) for b in bindings], column)]


def _repeating(item: Node) -> NoReturn:
    refuse(
        item,
        "it could repeat a row in the sum of a split column. Select from the private table itself, JOIN only public "
        "tables, each ON a unique key of the same type, and test other tables with IN or EXISTS.",
    )


def require_unique(lookup: Lookup, catalog: Catalog, reads: Reads) -> None:
    if len(catalog.public_rows(lookup.repeats(catalog.spec), reads)):
        raise InputError(
            f"{lookup.table} has several rows with the same {', '.join(lookup.key)}, so joining it would repeat rows "
            "in the sum of a split column. Remove the repeats from its file, or join on more columns."
        )


def require_public(node: Node, key: Scalar) -> None:
    if key.facts.known is None:
        refuse(
            node,
            "its values would have to be found in the data, which takes a delta that the guarantee of a split sum "
            'does not cover. Declare them, as values = ["a", "b"] in dither.toml, list them with WHERE column IN '
            "(...), or join a public table.",
        )
