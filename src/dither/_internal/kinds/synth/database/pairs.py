"""Which links between rows may be measured, and which of them the label grades. All of it is public."""

from collections.abc import Mapping, Sequence

from dither._internal.kinds.synth.database.link_search import LinkSearch, Pair, Variable
from dither._internal.kinds.synth.database.names import GAP, PACE, UNIT_SIZE
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.saved_table import SavedTable
from dither._internal.kinds.synth.database.terms import Relation
from dither._internal.kinds.synth.link_check import Link

Graded = dict[tuple[str, str, Relation], Link]
"""Links, by the titles of their two variables."""


def group_pairs(own: Sequence[str], above: Sequence[str], has_siblings: bool) -> list[Pair]:
    """For the variables of a group, in order, and those of its parent."""
    pairs = []
    for i, name in enumerate(own):
        pairs += [Pair(name, given) for given in (*own[:i], *above)]
        pairs += [Pair(name, name, each) for each in ("previous", "habit") if has_siblings]
    return pairs


def row_pairs(table: SavedTable, variables: Mapping[str, Variable]) -> list[Pair]:
    """The links that a row's variables could have beyond those of the table's own model, the likeliest first."""
    sequence = {table.cell(decoder.name): decoder for decoder in table.sequence}
    modelled = {table.cell(name) for name in (*(decoder.name for decoder in table.decoders), UNIT_SIZE)}
    gap, pace, timed = table.cell(GAP), table.cell(PACE), set(map(table.cell, table.timed))
    derived, firsts = (
        timed | set(map(table.cell, table.courses)),
        {each.first.name for each in table.courses.values()},
    )
    changes = {table.cell(each.change.name) for each in table.courses.values()}
    given = [name for name in variables if name not in (*sequence, pace)]
    first: list[Pair] = [Pair(gap, pace)] if table.history else []
    later: list[Pair] = []
    for i, (name, decoder) in enumerate(sequence.items()):
        if name in derived or not variables[name].decoder:
            continue
        earlier = [other for other in list(sequence)[:i] if variables[other].decoder]
        others = [
            other
            for other in (*earlier, *given)
            if not {name, other} <= modelled and not (decoder.name in firsts and other in {gap, *changes})
        ]
        if not (table.outline.one_to_one or decoder.name in firsts):
            if not (decoder.fixed or table.repeated(decoder.name)):
                first += [Pair(name, name, "previous"), Pair(name, name, "habit")]
            sides: Sequence[Relation] = ("previous", "next") if table.outline.order else ()
            later += [Pair(name, other, side) for other in earlier if other not in timed for side in sides]
        later += [Pair(name, other) for other in others]
    nearness = {
        name: i for i, name in enumerate(variables)
    }  # its own come first, and then each table's above
    return [
        *first,
        *sorted(later, key=lambda pair: (pair.relation != "same", nearness[pair.given])),
    ]


def graded(table: SavedTable, search: LinkSearch, probe: Rows, variables: Mapping[str, Variable]) -> Graded:
    """Those that a reader would look at: a variable against one of another table, or against itself a row before."""
    own = {table.cell(each.name) for each in (*table.of_groups, *table.sequence)}

    def is_wanted(pair: Pair) -> bool:
        is_across = pair.relation == "same" and pair.given not in own
        is_step = pair.relation == "previous" and pair.given == pair.variable
        return bool(variables[pair.variable].title and variables[pair.given].title) and (is_across or is_step)

    return {
        (variables[pair.variable].title, variables[pair.given].title, pair.relation): link
        for pair, link in search.check(probe, is_wanted).items()
    }
