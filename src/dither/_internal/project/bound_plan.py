"""A plan bound to its project: look at it for free, or release it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dither._internal.core.gate.contents import difference
from dither._internal.core.gate.gate import Gate
from dither._internal.core.release import Guarantee, Label, Progress, Release
from dither._internal.core.release import Plan as CorePlan
from dither._internal.errors import BudgetError, InputError
from dither._internal.notes import Notify, answering, log_diagnostic
from dither._internal.project.profiles import Profiles
from dither._internal.report.preview import Planned
from dither._internal.spec import Loss, ProjectSpec, TableSpec

FREE = "It reads no private table, so it would cost nothing."


def _is_unchanged(then: TableSpec, now: TableSpec | None) -> bool:
    """Keys may have been recorded since, as a plan that was made without them does not use them."""
    if now and then.key is None:
        now = now.model_copy(update={"key": None, "references": then.references})
    return now == then


class Plan:
    """What a release would cost and how accurate it should be. Making one spends nothing."""

    def __init__(
        self,
        plan: CorePlan,
        spec: ProjectSpec,
        gate: Callable[[], Gate],
        profiles: Profiles | None = None,
        alternative: Callable[[Gate], str] = lambda _: "",
    ) -> None:
        self._alternative = alternative  # says if an earlier release could answer it for free
        self._plan, self._spec, self._current_gate, self._profiles = plan, spec, gate, profiles
        public = {name: columns for name, columns in plan.reads.items() if spec.tables[name].public}
        self._public = gate().contents(public) if public else {}  # from which it may have taken its keys

    @property
    def _gate(self) -> Gate:
        gate = self._current_gate()
        tables = gate.warehouse.spec.tables
        if not all(_is_unchanged(table, tables.get(name)) for name, table in self._spec.tables.items()):
            raise InputError(
                "A table in dither.toml has changed since this plan was made. Make the plan again."
            )
        return gate

    def _as(self, occurrence: str) -> "Plan":
        """The same, as one period of a declared release."""
        return Plan(
            self._plan,
            self._spec,
            lambda: replace(self._current_gate(), occurrence=occurrence),
            self._profiles,
        )

    @property
    def cost(self) -> Loss:
        """What it would be charged: `currency`, and `amount` and `delta` as fractions."""
        return self._plan.cost

    @property
    def names(self) -> list[str]:
        """The tables that the release will have."""
        return [*self._plan.names, *self._plan.extras]

    @property
    def label(self) -> Label:
        """The label that the release would have, with expected accuracy."""
        gate = self._gate
        return gate.preview(self._plan, paid=bool(gate.standing(self._plan).paid))

    def release(
        self,
        *,
        fresh: bool = False,
        yes: bool = False,
        seed: int | None = None,
        notify: Notify = log_diagnostic,
        progress: Progress | None = None,
    ) -> Release:
        """Charge the ledger and measure. The same request on the same data is answered from the store, unless `fresh`.

        `yes` goes on where there are no rows or too few units, or a column no longer fits its type.
        A `seed` is for tests: it is charged as usual, and the label says that the release is not private.
        """
        notify = answering(notify, yes)
        with self._releasing(fresh=fresh, seed=seed, notify=notify, progress=progress) as release:
            return release

    @contextmanager
    def _releasing(self, **options: Any) -> Iterator[Release]:
        """For a caller that writes the release out. If the block fails, the same request gives it again."""
        gate = self._gate
        if self._profiles is not None:
            self._profiles.confirm(options["notify"])
        public = {name: self._plan.reads[name] for name in self._public}
        if public and (changed := difference(self._public, gate.contents(public))):
            raise InputError(f"This plan uses a public table, but {changed}. Make the plan again.")
        if not (options["fresh"] or gate.analyst or gate.occurrence) and (
            alternative := self._alternative(gate)
        ):
            standing = gate.standing(self._plan)
            if not (standing.paid or standing.outdated):
                options["notify"](alternative, False)
        with gate.releasing(self._plan, **options) as release:
            yield self._plan.with_extras(release)

    def describe(self, *, fresh: bool = False) -> str:
        """The planned label, and what releasing would do to the ledger."""
        return self._preview(fresh).text()

    def _preview(self, fresh: bool) -> Planned:
        gate, plan, refusal = self._gate, self._plan, None
        claim, standing = gate.claim(plan), gate.standing(plan, fresh=fresh)
        if standing.paid or plan.is_free:
            verdict = standing.why_free if standing.paid else FREE
        elif standing.outdated:
            refusal = standing.obstacle.replace(" Nothing was spent.", "")
            verdict = f"It would be refused. {refusal}"
        else:
            left = gate.account().balance(claim).left(claim)
            verdict = f"It would cost {plan.cost}, and leave {left.describe(down=True)}."
            try:
                gate.admit(claim)
                gate.warehouse.require_engine(plan.reads)
            except (BudgetError, InputError) as error:
                refusal = str(error).replace(" Nothing was spent.", "")
                verdict = f"It would be refused. {refusal}"
            verdict = f"{verdict} {self._alternative(gate)}".strip()
        return Planned(
            cost=Guarantee.of(plan.cost),
            names=self.names,
            stored=standing.answered.release if standing.answered else None,
            refusal=refusal,
            verdict=verdict,
            label=gate.preview(plan, paid=bool(standing.paid)),
        )

    def __repr__(self) -> str:
        return self.describe()
