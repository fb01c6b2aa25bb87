"""What an analyst is shown of the project file and the ledger. Each field is named here, so nothing else follows."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from dither._internal.core.gate.answer_store import AnswerStore
from dither._internal.core.ledger import Account
from dither._internal.core.release import Guarantee
from dither._internal.kinds.query.profiles import Profile
from dither._internal.remote.messages import (
    Budget,
    Copy,
    Declared,
    DeclaredTable,
    History,
    Left,
    Past,
    Schema,
    Standing,
)
from dither._internal.report.label_subjects import noun_in
from dither._internal.report.ledger import analyst_facts, left_facts
from dither._internal.server.copies import given_copies
from dither._internal.server.given import given_profiles
from dither._internal.server.handlers import unremarked
from dither._internal.server.limits import Limits
from dither._internal.spec import ProjectSpec, TableSpec, show

_FOUND = 200  # values of a column


def schema_view(spec: ProjectSpec, account: Account, analyst: str, answers: AnswerStore) -> Schema:
    profiles = given_profiles(spec, account, analyst, answers)
    copies = [
        Copy(
            release=charge.release,
            date=charge.time,
            covers=str(charge.claim.days) if charge.claim.days else None,
            tables=[
                name
                for name, table in spec.tables.items()
                if not table.public and name in account.labels[charge.release]["tables"]
            ],
        )
        for charge in given_copies(account, analyst)
    ]
    return Schema(
        unit=spec.unit.name,
        noun=noun_in(spec.unit.name) or spec.unit.kind or spec.unit.name,
        currency=spec.budget.loss.currency,
        period=spec.unit.period,
        tables=[_table(name, table, profiles[name]) for name, table in spec.tables.items()],
        copies=copies,
    )


def _table(name: str, table: TableSpec, profile: Profile) -> DeclaredTable:
    columns = []
    for title, column in table.columns.items():
        weights = profile.found.get(title, {})
        common = [key for key in sorted(weights, key=weights.__getitem__, reverse=True) if key is not None]
        values, bounds = _cells(column.values), _cells(column.bounds)
        columns.append(
            Declared(
                name=title, type=column.type, values=values, bounds=bounds, found=common[:_FOUND] or None
            )
        )
    return DeclaredTable(
        name=name,
        public=table.public,
        unit=table.id_column,
        time=table.time,
        units=round(profile.units) or None,
        columns=columns,
    )


def _cells(values: Iterable[Any] | None) -> list[Any] | None:
    if values is None:
        return None
    return [value.isoformat() if isinstance(value, date) else value for value in values]


def budget_view(account: Account, analyst: str, limits: Limits) -> Budget:
    return Budget(
        unit=account.unit,
        period=account.period,
        budget=Guarantee.of(account.budget),
        spent=Guarantee.of(account.spent),
        left=Left(**left_facts(account.left)),
        person=Guarantee.of(account.balance().person),
        analyst=Standing.model_validate(analyst_facts(account, analyst)),
        min_cost=show(limits.least_for(account.analysts[analyst].allowance)),
    )


def history_view(account: Account, analyst: str, before: int | None, limit: int) -> History:
    charges = [charge for charge in account.releases_of(analyst) if before is None or charge.release < before]
    releases = [
        Past(
            release=charge.release,
            date=charge.time,
            kind=charge.kind,
            request=charge.request if charge.claim.analyst == analyst else unremarked(charge),
            cost=Guarantee.of(charge.cost),
            covers=str(charge.claim.days) if charge.claim.days else None,
            each=charge.claim.each,
            paid=charge.claim.analyst == analyst,
            finished=charge.release in account.labels,
            stopped=charge.release in account.stopped,
        )
        for charge in reversed(charges[-limit:])
    ]
    return History(releases=releases, more=len(charges) > limit)
