"""Which keys the public tables allow, once every join and filter between them is followed.

The query's joins are made again without its private tables. What only a private value could decide is taken to pass,
so a key that could have rows is never lost. This reads no table: it writes SQL over the public ones.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import permutations

from dither._internal.core.sql.context import Context, Known, Relation, Root
from dither._internal.core.sql.links import Computed, Joined, Link, OuterJoined, Term, Test

Columns = frozenset[str]
_Step = Test | Computed | OuterJoined


def with_public_keys(context: Context, rows: Relation, wanted: Columns) -> Relation:
    """Narrow what is known of the `wanted` columns to the combinations that `rows` can have."""
    public, conditions = _public_columns(rows.links), rows.conditions
    listed = {column: known for column in wanted if (known := context.facts[column].known)}
    for part in _Rejoining(rows.links).parts() if listed else ():
        root = Root(f"SELECT *, false AS phantom FROM ({part.distinct(public.intersection(listed))})")
        for column in sorted(part.columns.intersection(listed)):
            known = listed[column]
            if column in public:
                context.facts[column] = replace(context.facts[column], known=Known(root, column))
            elif (
                known.exhaustive
            ):  # a private column with declared values, which must also equal a public one
                allowed = part.distinct(frozenset({column}))
                test = f"phantom OR ({known.sql}) ISNULL OR ({known.sql}) IN ({allowed})"
                conditions += (Known(known.root, test),)
    return replace(rows, conditions=conditions)


def outer_links(rows: Relation, on: Sequence[Test]) -> tuple[Link, ...]:
    """What is left of a relation's links where an outer join may put NULLs in its place."""
    if not rows.private:
        return (OuterJoined(rows.sql, frozenset(rows.columns), tuple(on)),)
    kept = _public_columns(rows.links).intersection(rows.columns)
    parts = [part for part in _Rejoining(rows.links).parts() if part.columns & kept]
    return tuple(OuterJoined(part.distinct(kept), part.columns & kept, None) for part in parts)


def _public_columns(links: Iterable[Link]) -> Columns:
    """Those of public relations, and those computed from them alone."""
    found: set[str] = set()
    for link in links:
        if isinstance(link, Joined | OuterJoined):
            found |= link.columns
        elif isinstance(link, Computed) and link.reads <= found:
            found.add(link.column)
    return frozenset(found)


@dataclass(frozen=True)
class _Part:
    """Public relations that have been joined. Each step keeps only the distinct values that later ones read."""

    columns: Columns
    source: Callable[[Columns], str]  # what follows FROM, with at least these columns

    def distinct(self, wanted: Columns) -> str:
        kept = self.columns & wanted
        return f"SELECT DISTINCT {', '.join(sorted(kept)) or 'true'} FROM {self.source(kept)}"

    def filtered(self, tests: Sequence[Test]) -> "_Part":
        return _Part(
            self.columns, lambda wanted: f"({self.distinct(wanted | _reads(tests))}) WHERE {_all(tests)}"
        )

    def computing(self, steps: Sequence[Computed]) -> "_Part":
        def source(wanted: Columns) -> str:
            if not (used := [step for step in steps if step.column in wanted]):
                return self.source(wanted)
            added = ", ".join(f"{step.term.sql} AS {step.column}" for step in used)
            return f"(SELECT *, {added} FROM ({self.distinct(wanted | _reads(used))}))"

        return _Part(self.columns.union(step.column for step in steps), source)

    def joined(self, other: "_Part", on: Sequence[Test] = ()) -> "_Part":
        def source(wanted: Columns) -> str:
            wanted |= _reads(on)
            return f"({self.distinct(wanted)}) a JOIN ({other.distinct(wanted)}) b ON {_all(on)}"

        return _Part(self.columns | other.columns, source)

    def outer_joined(self, other: "_Part", on: Sequence[Test], *, may_miss: bool) -> "_Part":
        """If a row `may_miss` for a reason that is not in `on`, it also appears unmatched."""

        def source(wanted: Columns) -> str:
            if not wanted & other.columns:
                return self.source(wanted)
            wanted |= _reads(on)
            return f"""
                (SELECT *, unnest([true{", false" if may_miss else ""}]) AS sought FROM ({self.distinct(wanted)})) a
                LEFT JOIN (SELECT *, true AS offered FROM ({other.distinct(wanted)})) b
                ON sought = offered AND {_all(on)}
            """

        return _Part(self.columns | other.columns, source)


_ONE_ROW = _Part(frozenset(), lambda _: "(SELECT true)")


def _part(link: Joined | OuterJoined) -> _Part:
    return _Part(link.columns, lambda _: f"({link.sql})")


def _reads(steps: Iterable[_Step]) -> Columns:
    return frozenset().union(*(step.reads for step in steps))


def _all(tests: Sequence[Test]) -> str:
    return " AND ".join(test.sql for test in tests) or "true"


class _Rejoining:
    """Applies each link once the columns that it reads are there: filters first, and then equalities."""

    def __init__(self, links: Sequence[Link]) -> None:
        self._public = _public_columns(links)
        self._parts = [_part(link) for link in links if isinstance(link, Joined)]
        self._pending = [link for link in links if not isinstance(link, Joined)]

    def parts(self) -> list[_Part]:
        """Sets of public relations with nothing to tie one set to another."""
        while True:
            there = frozenset[str]().union(*(part.columns for part in self._parts))
            self._pending = [s for s in self._pending if not (isinstance(s, Computed) and s.column in there)]
            if self._follow_equality(there):
                continue
            ready = [step for step in self._pending if step.reads <= there]
            outer = [step for step in self._pending if isinstance(step, OuterJoined)]
            if not (ready or outer):
                return self._parts
            step = min(ready, key=self._cost) if ready else outer[0]
            if isinstance(step, OuterJoined):
                self._outer_join(step, there)
            else:
                self._apply(step, ready)

    def _cost(self, step: _Step) -> tuple[int, bool]:
        is_equality = isinstance(step, Test) and len(step.terms) == 2
        return sum(bool(part.columns & step.reads) for part in self._parts), not is_equality

    def _follow_equality(self, there: Columns) -> bool:
        """Let a public value stand in for a private one that must equal it. False if there is no such pair."""
        tests = [step for step in self._pending if isinstance(step, Test)]
        for ours, theirs in (pair for test in tests for pair in permutations(test.terms, 2)):
            if theirs.reads <= there and not (ours.reads <= there or ours.reads & self._public):
                if ours == Term.of(ours.sql):
                    self._parts.append(self._take(theirs.reads).computing([Computed(ours.sql, theirs)]))
                else:
                    self._pending = [_substituted(step, ours, theirs) for step in self._pending]
                return True
        return False

    def _take(self, reads: Columns) -> _Part:
        """Remove the parts that have any of these columns, and give every combination of their rows."""
        taken = [part for part in self._parts if part.columns & reads]
        self._parts[:] = [part for part in self._parts if not part.columns & reads]
        return reduce(_Part.joined, taken) if taken else _ONE_ROW

    def _apply(self, step: Test | Computed, ready: Sequence[_Step]) -> None:
        """Apply it, along with the others of its kind that read the same parts."""
        touched = [part for part in self._parts if part.columns & step.reads]
        columns = frozenset[str]().union(*(part.columns for part in touched))
        batch = [each for each in ready if type(each) is type(step) and each.reads <= columns]
        self._pending = [each for each in self._pending if each not in batch]
        tests = [each for each in batch if isinstance(each, Test)]
        if not tests:
            part = self._take(columns).computing([each for each in batch if isinstance(each, Computed)])
        elif len(touched) > 1:
            part = self._take(touched[0].columns).joined(self._take(columns), tests)
        else:
            part = self._take(columns).filtered(tests)
        self._parts.append(part)

    def _outer_join(self, step: OuterJoined, there: Columns) -> None:
        self._pending.remove(step)
        on = tuple(test for test in step.on or () if test.reads <= there | step.columns)
        # A NULL equals nothing, so it is not matched even by a private value.
        equated = (term for test in step.on or () if len(test.terms) == 2 for term in test.terms)
        present = [Test((term, term)) for term in equated if term.reads <= step.columns]
        other = _part(step).filtered(present)
        self._parts.append(self._take(_reads(on)).outer_joined(other, on, may_miss=on != step.on))


def _substituted(step: _Step, old: Term, new: Term) -> _Step:
    def changed(test: Test) -> Test:
        return Test(tuple(new if term == old else term for term in test.terms))

    if isinstance(step, OuterJoined) and step.on:
        return replace(step, on=tuple(map(changed, step.on)))
    return changed(step) if isinstance(step, Test) else step
