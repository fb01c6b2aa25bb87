"""Aggregations over the same rows and keys form a section, and share its keys and measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.core.ownership import Catalog, Reads
from dither._internal.core.sql.context import Figure, Known, Relation, Root
from dither._internal.core.sql.scalars import Scalar
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.query.aggregates import ALL_ROWS, Aggregate, Argument, Need, needs_of
from dither._internal.kinds.query.aggregations import Aggregation
from dither._internal.kinds.query.profiles import Profile, Range
from dither._internal.kinds.query.scales import WIDE, Amounts
from dither._internal.kinds.query.statement import Composed, Statement

MAX_GROUPS = 1_000_000

# Weights of the steps around the measurements, where a measurement that is shown weighs 1.
KEYS = 1.6  # a cheap first round often finds every key, and most of this is then passed on
KEYS_WHEN_WIDE = 0.8  # with a long tail of keys it is all spent, and buys ever smaller groups
POPULARITY = 0.1
SHORTLIST = 0.4
REPEAT = 0.25  # of a section's own weight, for each time that it is measured again
SEARCH = 0.15  # of a measurement's own weight, for each bound or centre that must be found first


@dataclass(frozen=True)
class Section:
    aggregations: tuple[Aggregation, ...]
    statements: tuple[Statement, ...]  # those that use it
    columns: dict[str, Aggregate]
    top: tuple[Aggregate, int] | None  # if only so many groups are used, those with the most of this
    is_selective: bool  # its listed keys leave some of its rows out
    rows: Relation
    keys: tuple[Scalar, ...]
    private: int  # how many of the keys, from the first, are selected privately
    public_keys: Table | None  # every combination of the others
    catch_alls: tuple[
        tuple[int, ...], ...
    ]  # the places of keys that are all NULL in a group for undeclared values
    profiled_keys: tuple[Table, Floats] | None  # private keys that a profile found, and their weights
    profiles: Mapping[str, Profile]
    audience: Aggregate | None  # the count of units, if that decides which groups are kept
    needs: dict[Need, float]
    spread: float = 1  # the effective number of groups of a busy unit, once that has been measured
    priority: float = 1  # multiplies all its weights
    joint: frozenset[Need] = frozenset()  # if it is in a book: those of its needs that the book measures

    @property
    def wide(self) -> bool:
        return self.spread > WIDE

    @property
    def aggregates(self) -> list[Aggregate]:
        listed = list(self.columns.values())
        return list(dict.fromkeys([*listed, self.audience] if self.audience else listed))

    @property
    def table(self) -> str:
        return self.aggregations[0].table

    @property
    def is_read_across(self) -> bool:
        """Whether a statement goes on to use its groups together."""
        return any(
            isinstance(each.result, Composed) or each.result.table != self.table for each in self.statements
        )

    @property
    def waits_for(self) -> frozenset[str]:
        return self.aggregations[0].waits_for

    @property
    def leans_on(self) -> frozenset[Figure]:
        return frozenset[Figure]().union(*(each.leans_on for each in self.aggregations))

    @property
    def lacks(self) -> frozenset[str]:
        return self.aggregations[0].lacks

    @property
    def repeats(self) -> int:
        """How often it is measured again, with other values for the noisy figures that its rows lean on."""
        return min(len(self.leans_on), 2) + 1 if self.leans_on and self.needs else 0

    @property
    def keys_give_count(self) -> bool:
        """With one row a unit, the weights that select keys are the counts themselves."""
        alone = self.rows.single and 0 < self.private == len(self.keys) and not self.joint
        return alone and ("count", ALL_ROWS) in self.needs and not self.profiled_keys

    @property
    def shortlist(self) -> tuple[Aggregate, int] | None:
        """For a top-k query: what it ranks by, and how many groups are worth measuring in full."""
        if not self.top or self.audience or self.rows.single or not self.keys:
            return None
        ranked, wanted = self.top
        is_total = ranked.function in ("count", "units", "sum") and not ranked.argument.threshold
        return (ranked, max(2 * wanted, wanted + 10)) if is_total else None

    @property
    def finds_keys(self) -> bool:
        """A book finds the keys for its sections."""
        return bool(self.private) and not self.joint

    def adds_one_row(self, argument: Argument) -> bool:
        """Whether each unit counts for exactly one row of this argument, if for any."""
        return self.rows.single and not argument.weight

    def amounts(self, kind: str, argument: Argument) -> Amounts:
        """What is publicly known of what one unit adds to a count or a sum."""
        most, is_whole = argument.heaviest if self.rows.single else np.inf, argument.has_whole_weights
        if kind != "sum":
            return Amounts(whole=is_whole, most=most)
        low, high = argument.bounds or (-np.inf, np.inf)
        if np.isfinite(most) and argument.bounds:
            return Amounts(low < 0, most=most * max(-low, high) or 1)
        return Amounts(low < 0, is_whole and argument.integer)

    def profiled(self, argument: Argument) -> Range | None:
        """What a profile found out about this argument, if it is a whole column."""
        if argument.origin is None or argument.origin[0] not in self.profiles:
            return None
        return self.profiles[argument.origin[0]].ranges.get(argument.origin[1])

    def searches(self, need: Need) -> int:
        """How many histograms come before this measurement."""
        (kind, argument), one_row = need, self.adds_one_row(need[1])
        if kind == "quantiles":
            return 1 if one_row else 2
        one_each = (kind == "count" and one_row) or (kind == "units" and not self.keys)
        settled = kind not in ("squares", "products", "residuals") and one_row and argument.few_values
        if one_each or settled or kind == "distinct" or argument.threshold:
            return 0
        return 2 if kind == "centred" else 1

    def demand(self, need: Need) -> float:
        """The weight of this measurement, if it were taken by itself."""
        return self.priority * self.needs[need] * (1 + SEARCH * self.searches(need))

    def weight(self, need: Need) -> float:
        is_given = need in self.joint or (need == ("count", ALL_ROWS) and self.keys_give_count)
        return 0 if is_given else self.demand(need)

    @property
    def keys_weight(self) -> float:
        return self.priority * (KEYS_WHEN_WIDE if self.wide else KEYS) if self.finds_keys else 0

    @property
    def popularity_weight(self) -> float:
        """Choosing size classes needs a rough size for each group. Selecting keys gives one; public keys do not.

        With one row a unit, a count gives it too, and declared bounds leave little to choose.
        """
        searching = [argument for kind, argument in self.needs if self.searches((kind, argument))]
        searching = [
            each
            for each in searching
            if not (self.adds_one_row(each) and (each.bounds or ("count", each.presence) in self.needs))
        ]
        return POPULARITY if searching and self.public_keys is not None and not self.joint else 0

    @property
    def total_weight(self) -> float:
        shortlist = SHORTLIST if self.shortlist else 0
        return self.keys_weight + self.popularity_weight + shortlist + sum(map(self.weight, self.needs))

    @property
    def whole_weight(self) -> float:
        return self.total_weight * (1 + REPEAT * self.repeats)

    @property
    def listed_groups(self) -> int:
        """How many combinations the public keys have, apart from those for undeclared values."""
        if self.public_keys is None:
            return 1
        others = [
            are_null(self.public_keys, [place - self.private for place in each]) for each in self.catch_alls
        ]
        return len(self.public_keys) - int(np.any(others, axis=0).sum())

    @property
    def widest_spread(self) -> int:
        """The most groups that one unit can be in."""
        if self.rows.single or not self.keys:
            return 1
        return MAX_GROUPS if self.private or self.public_keys is None else self.listed_groups


def build_sections(
    statements: Sequence[Statement], catalog: Catalog, profiles: Mapping[str, Profile], audience: bool
) -> tuple[Section, ...]:
    alike: dict[str, list[tuple[Aggregation, Statement]]] = {}
    for statement in statements:
        for made in statement.aggregations:
            alike.setdefault(made.table, []).append((made, statement))
    sections = [_section(members, catalog, profiles, audience) for members in alike.values()]
    # Priorities average 1, so that the weights still say roughly how many measurements there are.
    priorities = [max(statement.priority for statement in section.statements) for section in sections]
    return tuple(
        replace(section, priority=priority * len(sections) / sum(priorities))
        for section, priority in zip(sections, priorities, strict=True)
    )


def _section(
    members: Sequence[tuple[Aggregation, Statement]],
    catalog: Catalog,
    profiles: Mapping[str, Profile],
    audience: bool,
) -> Section:
    aggregations, statements = [made for made, _ in members], {each.name: each for _, each in members}
    first, reads = members[0][0], members[0][1].reads
    if is_selective := bool(first.sought and len(members) == 1):
        root = Root(f"SELECT *, false AS phantom FROM ({first.sought})")
        listed = {
            name: replace(key, facts=replace(key.facts, known=Known(root, name)))
            for name, key in first.keys.items()
        }
        first = replace(first, keys=listed)
    rows, keys = first.rows, tuple(first.keys.values())
    private = [key for key in keys if key.facts.known is None]
    columns = {column: each for made in aggregations for column, each in made.in_terms_of(first).items()}
    needs, units = needs_of(columns.values()), None
    # Only a count can show which of the listed keys are there, if a query goes on to use them.
    is_used = not (needs or private) and any(
        isinstance(each.result, Composed) for each in statements.values()
    )
    if audience or is_used:
        units = Aggregate("count" if rows.single else "units")
        needs = dict.fromkeys(needs_of([units]), 0.5) | needs
    if not needs and not private:
        raise InputError(
            "Those keys are declared or public, so listing them needs no release. Add an aggregate."
        )
    profiled = None
    # A profile saw the whole table. Among fewer rows a key may be empty, which only an aggregate can show.
    fits = rows.whole or all(made.aggregates for made in aggregations)
    if fits and len(private) == 1 and (origin := private[0].facts.origin) and origin[0] in profiles:
        profiled = profiles[origin[0]].keys(origin[1], private[0])
    public, catch_alls = _public_keys(first, catalog, reads)
    return Section(
        aggregations=tuple(aggregations),
        statements=tuple(statements.values()),
        columns=columns,
        top=first.top if len(aggregations) == 1 else None,
        is_selective=is_selective,
        rows=rows,
        keys=keys,
        private=len(private),
        public_keys=public,
        catch_alls=catch_alls,
        profiled_keys=profiled,
        profiles={
            name: profiles[name] for each in statements.values() for name in each.reads if name in profiles
        },
        audience=units,
        needs=needs,
    )


def are_null(keys: Table, places: Sequence[int]) -> NDArray[np.bool_]:
    """The rows in which all of these columns are NULL."""
    return np.asarray(np.all([np.ma.getmaskarray(keys[keys.names[place]]) for place in places], axis=0))


def crossed(left: Table, right: Table) -> Table:
    """Every row of one beside every row of the other."""
    ours, theirs = np.divmod(np.arange(len(left) * len(right)), max(len(right), 1))
    return left.take(ours).beside(right.take(theirs))


def _public_keys(
    made: Aggregation, catalog: Catalog, reads: Reads
) -> tuple[Table | None, tuple[tuple[int, ...], ...]]:
    """Keys from one public source appear in the combinations it has; different sources are crossed.

    Where rows can hold other values than a source lists, those have a NULL key. Its places are returned too.
    """
    by_root: dict[Root, dict[str, str]] = {}
    for column, key in made.keys.items():
        if known := key.facts.known:
            by_root.setdefault(known.root, {})[column] = known.sql
    combined, catch_alls = None, []
    for root, keys in by_root.items():
        tests = [f"({known.sql})" for known in made.rows.conditions if known.root == root]
        tests.append(f"NOT (phantom AND ({' OR '.join(f'({value}) ISNULL' for value in keys.values())}))")
        found = catalog.public_rows(
            f"""
            SELECT DISTINCT {", ".join(f"{value} AS key_{column}" for column, value in keys.items())}
            FROM ({root.sql}) WHERE {" AND ".join(tests)} ORDER BY ALL LIMIT {MAX_GROUPS + 1}
            """,
            reads,
        ).renamed(list(keys))
        if not len(found):
            raise InputError(
                "The WHERE clause rules out every declared or public key, so there are no groups."
            )
        if root.partial and (None,) * len(keys) not in found.rows():
            found = found.above(_nulls(found))
            catch_alls.append(tuple(map(list(made.keys).index, keys)))
        if len(found) * (len(combined) if combined else 1) > MAX_GROUPS:
            raise InputError(
                f"The declared keys make more than {MAX_GROUPS:,} groups. Use fewer or coarser keys."
            )
        combined = crossed(combined, found) if combined else found
    combined = combined and combined.select([column for column in made.keys if column in combined.names])
    return combined, tuple(catch_alls)


def _nulls(like: Table) -> Table:
    return Table(like.names, like.types, tuple(column_of([0], kind, [True]) for kind in like.types))
