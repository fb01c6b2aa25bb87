"""Finding the columns that need no model, and giving references to public tables the attributes that stand for them.

A column needs none if it always equals one of a row above it or of a public row, or just numbers siblings.

Privacy. Each such rule is tested by a noisy marginal of a column that `bounding.linked` works out from the rows of one
unit and from public tables. Which are tried follows from names and types. The rest is in `attributes`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.bounding import Records
from dither._internal.core.bounding.formulas import EmptyCells
from dither._internal.core.bounding.linked import Public, along, compared, looked_up
from dither._internal.core.bounding.siblings import Numbering
from dither._internal.core.mechanisms import Meter
from dither._internal.files import Table
from dither._internal.kinds.synth.database import names
from dither._internal.kinds.synth.database.anchors import Anchor, is_time
from dither._internal.kinds.synth.database.attributes import choose_attributes, measure_popularity
from dither._internal.kinds.synth.database.drawing import public_times
from dither._internal.kinds.synth.database.level import Level
from dither._internal.kinds.synth.database.lookups import Lookup
from dither._internal.kinds.synth.database.members import Member
from dither._internal.kinds.synth.database.public_tables import coded
from dither._internal.kinds.synth.database.usual import TESTED, usual_class
from dither._internal.spec import ColumnSpec, Reference

_THEIRS = "\0theirs"
_FOR_POPULARITY = 0.1  # of that, for one reference
_MOST_TIMES = 3  # of one public table


@dataclass
class References:
    """`records` gets a column for each of `columns` and `anchors`."""

    member: Member
    records: Records
    rows: float  # a noisy count of the records' weight
    meter: Meter
    columns: dict[str, ColumnSpec]  # what is left to model
    anchors: list[Anchor] = field(default_factory=list)  # the times of public rows
    lookups: list[Lookup] = field(default_factory=list)
    inherited: dict[str, str] = field(default_factory=dict)
    numbered: dict[str, int] = field(default_factory=dict)

    @classmethod
    def find(
        cls,
        member: Member,
        records: Records,
        rows: float,
        above: Level | None,
        public: Mapping[str, Table],
        meter: Meter,
    ) -> "References":
        found, values = (
            cls(member, records, rows, meter, dict(member.fit.columns)),
            above.values if above else {},
        )
        for title in member.counters:
            if (first := found._usual(along(records, {TESTED: Numbering(title)}), 3)) in (0, 1):
                found.numbered[title] = first
                del found.columns[title]
        for title in found._free():
            name = values.get((title, member.declared[title].type))
            if name and found._usual(compared(records, TESTED, title, name), 2) == 1:
                found.inherited[title] = name
                del found.columns[title]
        for reference in member.lookups:
            found._look_up(reference, public[reference.table], above)
        for title in member.outline.pointers:
            name = names.is_empty(title)
            found.records = found.records.derived(name, EmptyCells((name,)))
            found.columns[name] = ColumnSpec(type="integer", values=(0, 1), category=True)
        return found

    def _free(self) -> list[str]:
        return [title for title in self.member.unsteered if title in self.columns]

    def _usual(self, records: Records, classes: int) -> int:
        return usual_class(records, classes, self.rows, self.meter)

    def _equals(self, name: str, item: str, public: Table, title: str) -> bool:
        records = looked_up(self.records, item, {_THEIRS: coded(public[title])})
        return self._usual(compared(records, TESTED, name, _THEIRS), 2) == 1

    def _look_up(self, reference: Reference, public: Table, above: Level | None) -> None:
        column, item = reference.column[0], names.item(reference.column[0])
        is_by_time = self.member.outline.order in reference.column  # so its rows' times say nothing more
        matches, copies = {}, {}
        for title, kind in zip(public.names, public.types, strict=True):
            name = above.values.get((title, kind)) if above else None
            if name and self._equals(name, item, public, title):
                matches[title] = name
            is_own = title in self._free() and self.columns[title].type == kind
            if is_own and self._equals(title, item, public, title):
                copies[title] = title
                del self.columns[title]
        amount = self.meter.share(_FOR_POPULARITY / len(self.member.lookups) ** 0.5)
        popularity = measure_popularity(self.records, item, len(public), self.rows, self.meter, amount)
        found = choose_attributes(public, popularity, reference.key, matches)
        attributes = {names.attribute(column, i): each for i, each in enumerate(found)}
        self.columns |= {name: each.declared for name, each in attributes.items()}
        # A key that the public table lacks counts as one of the first class, so that no key is emptied for it.
        added = {name: _numbers(np.append(each.classes, 0.0)) for name, each in attributes.items()}
        if is_by_time:
            rest = [
                title
                for own, title in zip(reference.column, reference.key, strict=True)
                if own != self.member.outline.order
            ]
            codes = np.column_stack([np.zeros(len(public)), *(coded(public[title])[1] for title in rest)])
            added[names.rest_of_key(column)] = _numbers(
                np.unique(codes, axis=0, return_inverse=True)[1].ravel().astype(np.float64)
            )
        times: dict[str, str] = {}
        for title, kind in zip(public.names, public.types, strict=True):
            if (
                not is_by_time
                and len(times) < _MOST_TIMES
                and is_time(title, ColumnSpec(type=kind))
                and public[title].count()
            ):
                name = names.value(f"{self.member.name}\0{column}", title)
                times[name], added[name] = title, _numbers(public_times(public[title]))
                self.anchors.append(Anchor(name, title, kind))
        self.records = looked_up(self.records, item, added)
        self.lookups.append(
            Lookup(
                table=reference.table,
                columns=list(reference.column),
                key=list(reference.key),
                popularity=popularity.round(3).tolist(),
                attributes={name: each.classes.tolist() for name, each in attributes.items()},
                matches=matches,
                copies=copies,
                times=times,
                unique=set(reference.column) in self.member.outline.once_in_group,
            )
        )


def _numbers(values: Floats) -> Public:
    return coded(np.ma.MaskedArray(values))
