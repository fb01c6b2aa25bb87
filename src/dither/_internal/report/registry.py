"""Real deployments as text."""

import textwrap
from collections.abc import Iterable, Sequence

from dither._internal.advice.registry import SOURCES, Record
from dither._internal.advice.totals import Total
from dither._internal.pages.text import fields, grid, one_line
from dither._internal.spec import show

_UNKNOWN = "unknown"
_SHORT = {"kt": "Khavkin and Toch", "dv": "Del Vasto-Terrientes et al.", "opendp": "OpenDP"}


def _epsilon(total: Total | None) -> str:
    return show(total.guarantee.epsilon, digits=4) if total else "?"


def _endless(record: Record) -> bool:
    return bool(record.each and (record.period or record.renews) and not record.horizon)


def _credit(records: Iterable[Record]) -> str:
    used = {s for r in records for s in (*r.sources, *(s for dispute in r.disputes for s in dispute.says))}
    return "; ".join(name for source, name in SOURCES.items() if source in used)


def list_text(records: Sequence[Record]) -> str:
    if not records:
        return "No deployment passes all of those filters."
    header = ["id", "year", "sector", "trust", "unit", "base", "total", "over"]
    rows = []
    for r in records:
        total = r.total
        facts = (str(fact or "?") for fact in (r.year, r.sector, r.trust, r.covers))
        span = "" if not total else f"{r.horizon or r.timing}{', renews' if r.renews else ''}"
        rows.append(
            [
                r.id + (" *" if r.disputes else ""),
                *facts,
                _epsilon(r.base),
                "no end" if _endless(r) else _epsilon(total),
                span,
            ]
        )
    key = [
        "base is the epsilon of one release, and total that of all of them, as Dither computes them. A rho is "
        "converted by Canonne-Kamath-Steinke, at its stated delta or else 1e-9. Figures for "
        "different units or trust models are not comparable.",
        "? is unknown. * marks one on which the sources disagree: see `dither registry show ID`.",
    ]
    table = grid(header, rows, [name in ("base", "total") for name in header])
    return f"{table}\n\n" + fields([(f"{len(records)} listed", key), ("Sources", _credit(records))])


def _facts(r: Record) -> dict[str, str]:
    base, total = r.base, r.total
    amounts = {"epsilon": r.epsilon, "delta": r.delta, "rho": r.rho, "mu": r.mu, "alpha": r.alpha}
    published = ", ".join(f"{name} {show(value)}" for name, value in amounts.items() if value)
    year = r.yearly
    facts = {
        "Organization": r.organization,
        "Year": r.year,
        "Sector": ", ".join(filter(None, (r.sector, r.domain))),
        "Trust model": r.trust,
        "Unit": r.unit and r.unit + (f" ({r.covers})" if r.covers not in (None, r.unit) else ""),
        "Definition": r.definition,
        "Mechanism": r.mechanism,
        "Published": published
        and published + (f"; total epsilon {show(r.total_epsilon or 0)}" if r.total_epsilon else ""),
        "One release": base and r.figure(base),
        "Released": r.timing,
        "Total": total and r.figure(total, r.count or 1),
    }
    if _endless(r):
        facts["Total"] = "no limit" + (f"; each year adds {r.figure(year)}" if year else "")
    return {name: str(value or _UNKNOWN) for name, value in facts.items()}


def _disputes(record: Record) -> list[str]:
    return [
        f"{dispute.about}: "
        + "; ".join(f"{claim} ({_SHORT[source]})" for source, claim in dispute.says.items())
        for dispute in record.disputes
    ]


def record_text(r: Record) -> str:
    scenario = r.scenario(r.count) if r.count and not r.delta_unknown else None
    others = [t for t in scenario.totals() if t.guarantee != scenario.total().guarantee] if scenario else []
    limit = r.unchanged_value_limit
    extras: list[tuple[str, str | list[str]]] = [
        ("Other methods", [r.figure(total, r.count or 1) for total in others]),
        (
            "Memoization",
            f"A value that never changes costs at most epsilon {show(limit, digits=4)}." if limit else "",
        ),
        (
            "Parts",
            [
                f"{name}: epsilon {part if isinstance(part, str) else show(part)}"
                for name, part in r.parts.items()
            ],
        ),
        ("Part of", r.part_of or ""),
        ("Population", f"about {r.population:,}" if r.population else ""),
        ("Not protected", list(r.invariants)),
        ("Disagreements", _disputes(r)),
        ("Notes", r.notes or ""),
        ("Sources", _credit([r])),
    ]
    return f"{one_line(r.name or r.id)}\n\n{fields([*_facts(r).items(), *extras])}"


def comparison_text(records: Sequence[Record]) -> str:
    columns, width = [_facts(record) for record in records], max(18, 94 // len(records) - 2)
    rows = []
    for name in columns[0]:
        cells = [[name], *(textwrap.wrap(one_line(column[name]), width) for column in columns)]
        rows += [[cell[i] if i < len(cell) else "" for cell in cells] for i in range(max(map(len, cells)))]
    differing: dict[str, set[object]] = {
        "units": {record.covers for record in records},
        "spans of time": {record.span for record in records},
        "trust models": {record.trust for record in records},
        "deltas": {
            base.guarantee.delta if (base := r.base) and not r.delta_unknown else None for r in records
        },
    }
    names = ", ".join(name for name, values in differing.items() if len(values) > 1 or None in values)
    notes: list[tuple[str, str | list[str]]] = [
        ("Caution", names and f"These differ or are unknown: {names}. So their epsilons do not rank them."),
        ("Disagreements", [f"{record.id}, {line}" for record in records for line in _disputes(record)]),
        ("Sources", _credit(records)),
    ]
    table = grid(["", *(record.id for record in records)], rows, [False] * (len(records) + 1))
    return f"{table}\n\n{fields(notes)}".rstrip()
