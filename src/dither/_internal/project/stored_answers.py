"""Queries that an earlier release's stored tables can answer, for free."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any

from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Charge
from dither._internal.core.release import Guarantee, Label, Release
from dither._internal.core.sql.dialects import translate
from dither._internal.errors import InputError, require_format
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.request import QueryOptions
from dither._internal.kinds.query.stored.cells import NotStoredError
from dither._internal.kinds.query.stored.plan import StoredPlan, derived_tables, plan_from_stored
from dither._internal.kinds.query.stored.tables import FORMAT, StoredTables
from dither._internal.project.bound_plan import Plan
from dither._internal.report.preview import Planned

_LOOKED_AT = 20  # earlier releases of the same tables


class PlanFromRelease(Plan):
    """Its label is that of the release, which paid for every figure in it."""

    def __init__(self, plan: StoredPlan, gate: Callable[[], Gate], source: Charge) -> None:
        super().__init__(plan, gate().warehouse.spec, gate)
        self._outcome, self._source = plan.outcome, source

    @property
    def label(self) -> Label:
        number, day = self._source.release, self._source.time[:10]
        note = f"These figures follow from those of release {number}, and are of the data as it was on {day}."
        changes = {"accuracy": list(self._outcome.accuracy), "notes": [note, *self._outcome.notes]}
        return self._gate.label(number).model_copy(update={"request": self._plan.request, **changes})

    @contextmanager
    def _releasing(self, **options: Any) -> Iterator[Release]:
        if options["fresh"]:
            raise InputError(
                "--fresh pays for a new answer, and --from reads an old one. Give only one of them."
            )
        yield Release(self._outcome.answers, self.label, reused=True, _stored=False)

    def _preview(self, fresh: bool) -> Planned:
        return Planned(
            cost=Guarantee.of(self.cost),
            names=self.names,
            stored=self._source.release,
            refusal=None,
            verdict=f"Release {self._source.release} has measured all that this needs, so it would cost nothing.",
            label=self.label,
        )


def from_release(options: QueryOptions, number: int, gates: Callable[[], Gate]) -> PlanFromRelease:
    gate, plain = gates(), QueryOptions(options.sql)
    for name in (field.name for field in fields(options)):
        if name not in ("dialect", "weight", "from_release") and getattr(options, name) != getattr(
            plain, name
        ):
            raise InputError(
                f"With --from, the answer is free and is on that release's terms. Leave out --{name.replace('_', '-')}."
            )
    if gate.analyst and number not in (charge.release for charge in gate.account().releases_of(gate.analyst)):
        raise InputError(f"You have no release {number}. Ask the steward to let you use it.")
    label = gate.label(number)
    source = gate.account().charges[number - 1]
    stored = stored_tables(gate, source) if label.kind == "query" else None
    if stored is None:
        why = "it is not a query" if label.kind != "query" else "it kept only its answers"
        raise InputError(f"Release {number} cannot answer other queries, as {why}. Nothing was spent.")
    if options.weight and options.weight.casefold() != (stored.weight or "").casefold():
        how = f"weighted by {stored.weight}" if stored.weight else "not weighted"
        raise InputError(f"Release {number} is {how}, and answers from it must match. Leave out --weight.")
    catalog = gate.warehouse
    try:
        plan = plan_from_stored(translate(options.sql, options.dialect, catalog.spec), catalog, stored)
    except NotStoredError as error:
        raise InputError(
            f"Release {number} cannot answer this: {error}. Nothing was spent. Ask for less, or pay for a new release."
        ) from None
    return PlanFromRelease(plan, gates, source)


def free_alternative(plan: QueryPlan, gate: Gate) -> str:
    """A sentence on the release that could answer this plan, if there is one."""
    if not (number := answering_release(plan, gate)):
        return ""
    return (
        f"Release {number} can answer this for free, with figures that agree with its own: "
        f"give --from {number} in place of a cost."
    )


def answering_release(plan: QueryPlan, gate: Gate) -> int | None:
    """The latest of the same rows whose stored tables have all that the plan would measure."""
    if plan.is_free or plan.min_audience or gate.each:
        return None
    account = gate.account()
    alike = [
        charge
        for charge in (account.releases_of(gate.analyst) if gate.analyst else account.charges)
        if (charge.kind, charge.claim.days, charge.seeded) == ("query", gate.warehouse.days, False)
        and set(plan.reads) <= set(account.labels.get(charge.release, {}).get("tables", ()))
    ]
    for charge in alike[: -_LOOKED_AT - 1 : -1]:
        with suppress(InputError):
            stored = stored_tables(gate, charge)
            if stored and (stored.weight or "").casefold() == (plan.weight or "").casefold():
                derived_tables(plan.statements, stored, gate.warehouse.spec)
                if not gate.change_since(charge, plan.reads):
                    return charge.release
    return None


def stored_tables(gate: Gate, charge: Charge) -> StoredTables | None:
    """Its messages name no path, as an analyst may read them."""
    lost = InputError(
        f"The stored tables of release {charge.release} cannot be read. Restore them from a backup."
    )
    try:
        content = json.loads(gate.records.answers.model(charge) or "null")
        version = content and content["format"]
    except (InputError, ValueError, KeyError, TypeError):
        raise lost from None
    if not content:
        return None
    require_format(f"Release {charge.release}", version, FORMAT)
    try:
        return StoredTables.model_validate(content)
    except ValueError:
        raise lost from None
