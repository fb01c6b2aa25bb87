"""Real deployments, with every figure that can be computed worked out by our own accountant."""

import re
import statistics
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import tomlkit
from pydantic import Field, RootModel

from dither._internal.advice.deployment import Deployment, Scope, project_scope
from dither._internal.advice.documents import Epsilon, read_document, validated
from dither._internal.advice.explanation import method_of
from dither._internal.advice.spans import Span
from dither._internal.advice.totals import Total, method_name
from dither._internal.core.accounting import rappor_limit
from dither._internal.core.release import Label
from dither._internal.errors import InputError, suggest
from dither._internal.spec import Section, find_name, show

Source = Literal["kt", "dv", "opendp"]
SOURCES: dict[Source, str] = {
    "kt": "Khavkin and Toch (2025)",
    "dv": "Del Vasto-Terrientes, Sánchez and Domingo-Ferrer (2025)",
    "opendp": "the OpenDP deployments registry",
}


class Dispute(Section):
    about: str
    says: dict[Source, str]


class Memo(Section):
    """RAPPOR's permanent randomization."""

    noise: float = Field(gt=0, lt=1)
    hashes: int = Field(ge=1, le=1000)


class Record(Deployment):
    id: str = Field(pattern=r"^\w[\w.-]{0,199}$")  # it names a file on export
    domain: str | None = None
    part_of: str | None = None  # the id of a record that counts this one too
    sources: tuple[Source, ...] = ()
    parts: dict[str, Epsilon | Literal["unknown"]] = Field(default_factory=dict)
    disputes: tuple[Dispute, ...] = ()
    memo: Memo | None = None

    @property
    def unchanged_value_limit(self) -> float | None:
        return rappor_limit(self.memo.noise, self.memo.hashes) if self.memo else None

    @property
    def unit_spans_all(self) -> bool:
        """A whole person pays for every release, and an event or a day for one."""
        return self.covers == "person" or (
            self.covers == "person-period" and self.period is not None and self.horizon == self.period
        )

    @property
    def unit_period(self) -> Span | None:
        """How long a unit lasts, where it is a person for a period and that is known."""
        if self.covers != "person-period":
            return None
        named = re.search(r"-(day|week|month)\b", self.unit or "")
        return Span(1, named[1]) if named else self.period

    @property
    def span(self) -> str | None:
        """The time that the figure for one release is about. Only those with the same can be ranked together."""
        if period := self.unit_period or self.period:
            return f"for {period}"
        return "for all time" if self.count and not self.renews else None

    @property
    def for_one_unit(self) -> Total | None:
        """All that one unit ever loses. None if the figures are for some other span of time, or an unknown one."""
        if (span := self.unit_period) and self.period == span:
            scenario = self.scenario(self.count_in(span))
            return scenario.total() if scenario else None
        return None if self.period or self.renews else self.total

    def figure(self, total: Total, releases: int = 1) -> str:
        """A computed figure, with its method unless it is as published."""
        known = total.guarantee
        text = f"epsilon {show(known.epsilon, digits=4)}, delta unknown" if self.delta_unknown else str(known)
        if releases == 1 and not total.conversion:
            return text
        method = method_name(total.composition, total.conversion, releases)
        return f"{text} ({method}{f'; only if {total.assumes}' if total.assumes else ''})"

    def facts(self) -> dict[str, Any]:
        """What is stated, with null for what is not known, and what we compute from it."""
        computed = {"base": self.base, "total": self.total}
        unknown = {"delta": None} if self.delta_unknown else {}
        return {
            **self.model_dump(mode="json"),
            "scope": self.covers,
            "sources": [SOURCES[source] for source in self.sources],
            "total_releases": self.count,
            **{key: total and method_of(total).to_dict() | unknown for key, total in computed.items()},
            "unchanged_value_limit": self.unchanged_value_limit,
        }


def records_in(content: dict[str, Any], path: Path) -> list[Record]:
    """From a file in our own format, which has one table for each id."""
    tables = {
        key: {**table, "id": key} if isinstance(table, dict) else table for key, table in content.items()
    }
    return list(
        validated(RootModel[dict[str, Record]], tables, f"{path} is not a valid registry:").root.values()
    )


def registry_text(records: Iterable[Record]) -> str:
    return tomlkit.dumps(
        {r.id: r.model_dump(mode="json", exclude_defaults=True, exclude={"id"}) for r in records}
    )


@cache
def shipped() -> list[Record]:
    path = Path(__file__).with_name("deployments.toml")
    return records_in(read_document(path), path)


def find(records: Sequence[Record], id: str) -> Record:
    by_id = {record.id: record for record in records}
    return by_id[find_name(id, by_id, "deployment")]


def select(
    records: Sequence[Record],
    year: str | None = None,
    sector: str | None = None,
    trust: str | None = None,
    unit: str | None = None,
    search: str | None = None,
) -> list[Record]:
    """Those that pass every filter. A record passes none on a fact that is not known."""
    kept = list(records)
    if year is not None:
        first, dash, last = year.partition("-")
        if not (first + last).isdecimal() or {len(first), len(last)} - {0, 4}:
            raise InputError(
                f"--year takes a year or a range, such as 2020, 2017-2021 or 2022-, not {year[:20]!r}."
            )
        years = range(int(first or 0), int((last if dash else first) or 9999) + 1)
        kept = [record for record in kept if record.year in years]
    for name, wanted, fields in (
        ("sector", sector, ("sector", "domain")),
        ("trust model", trust, ("trust",)),
        ("unit", unit, ("covers", "unit")),
    ):
        if wanted is not None:
            known = sorted({value for r in records for field in fields if (value := getattr(r, field))})
            if (word := wanted.casefold()) not in map(str.casefold, known):
                raise InputError(f"No deployment has the {name} {wanted!r}. {suggest(wanted, known)}")
            kept = [r for r in kept if any((getattr(r, field) or "").casefold() == word for field in fields)]
    if search is not None:
        kept = [r for r in kept if search.casefold() in f"{r.id} {r.name} {r.organization}".casefold()]
    return kept


def label_scope(label: Label) -> Scope:
    unit = label.unit
    names = [unit.name] if unit.name != "row" else []  # --row-unit says that each row is a person
    return "person-period" if unit.period else project_scope(unit.kind, names)


def peers(label: Label) -> list[tuple[Record, float]]:
    """Deployments whose unit is like the label's and lasts as long, with what one unit loses there, least first."""
    return _alike(label_scope(label), Span.parse(label.unit.period) if label.unit.period else None)


def _alike(scope: Scope, period: Span | None) -> list[tuple[Record, float]]:
    alike = [
        (record, record.for_one_unit)
        for record in shipped()
        if (record.covers, record.unit_period) == (scope, period) and not record.part_of
    ]
    return sorted(((r, total.guarantee.epsilon) for r, total in alike if total), key=lambda pair: pair[1])


def placing(label: Label) -> str:
    period = label.unit.period and label.unit.period.removeprefix("1 ")
    whole = "a whole person, household or business for all time"
    protect = {
        "person": whole,
        "person-period": f"a person for one {period}",
        "event": "a single event for all time",
    }
    own = f"the most that this project has spent on one {period}" if period else "this project's total so far"
    sentences = [_ranked(peers(label), protect[label_scope(label)], label.total.epsilon, own)]
    if label.horizon:
        own = "what a whole person has lost here so far"
        sentences.append(_ranked(_alike("person", None), whole, label.horizon.total.epsilon, own))
    return f"{' '.join(sentences)} Deltas and data differ, so this is a rough guide, and common does not mean safe."


def _ranked(others: list[tuple[Record, float]], protect: str, epsilon: float, own: str) -> str:
    figures = [figure for _, figure in others]
    if len(figures) == 1:
        return (
            f"The one published deployment that protects {protect} has epsilon {show(figures[0], digits=3)}."
        )
    return (
        f"Of {len(figures)} published deployments that protect {protect}, {sum(each > epsilon for each in figures)} "
        f"have a larger epsilon than {own}. Their median is {show(statistics.median(figures), digits=3)}."
    )
