"""A plan bound to its project: look at it for free, or release it."""

from collections.abc import Callable
from dataclasses import replace

from dither._internal import release as spine
from dither._internal.accounting import Loss
from dither._internal.errors import BudgetError, InputError
from dither._internal.report.preview import Planned, already_answered
from dither._internal.spec import ProjectSpec


class Plan:
    """What a release would cost and how accurate it should be. Making one reads no rows and spends nothing."""

    def __init__(self, plan: spine.Plan, spec: ProjectSpec, gate: Callable[[], spine.Gate]) -> None:
        self._plan, self._spec, self._current_gate = plan, spec, gate

    @property
    def _gate(self) -> spine.Gate:
        gate = self._current_gate()
        tables = gate.warehouse.spec.tables
        if any(tables.get(name) != table for name, table in self._spec.tables.items()):
            raise InputError(
                "A table in dither.toml has changed since this plan was made. Make the plan again."
            )
        return gate

    def _as(self, occurrence: str) -> "Plan":
        """The same, as one period of a declared release."""
        return Plan(self._plan, self._spec, lambda: replace(self._current_gate(), occurrence=occurrence))

    @property
    def cost(self) -> Loss:
        """What it would be charged: `currency`, and `amount` and `delta` as fractions."""
        return self._plan.cost

    @property
    def names(self) -> list[str]:
        """The tables that the release will have."""
        return [*self._plan.names, *self._plan.extras]

    @property
    def label(self) -> spine.Label:
        """The label that the release would have, with expected accuracy."""
        return self._gate.preview(self._plan)

    def release(
        self,
        *,
        fresh: bool = False,
        seed: int | None = None,
        notify: spine.Notify = spine.log_diagnostic,
        progress: spine.Progress | None = None,
    ) -> spine.Release:
        """Charge the ledger and measure. The same request again is answered from the store, unless `fresh`.

        A `seed` is for tests: it is charged as usual, and the label says that the release is not private.
        """
        release = self._gate.release(self._plan, fresh=fresh, seed=seed, notify=notify, progress=progress)
        return self._plan.with_extras(release)

    def describe(self, *, fresh: bool = False) -> str:
        """The planned label, and what releasing would do to the ledger."""
        return self._preview(fresh).text()

    def _preview(self, fresh: bool) -> Planned:
        gate, plan, refusal = self._gate, self._plan, None
        claim, stored = gate.claim(plan), None if fresh else gate.stored(plan)
        if stored:
            verdict = already_answered(stored)
        elif paused := None if fresh else gate.paused(plan):
            verdict = (
                f"Release {paused.release} has paid for this, and would go on from its checkpoint for free."
            )
        else:
            left = gate.account().balance(claim).left(claim)
            verdict = f"It would cost {plan.cost}, and leave {left.describe(down=True)}."
            try:
                gate.admit(claim)
                gate.warehouse.require_engine(plan.reads)
            except (BudgetError, InputError) as error:
                refusal = str(error).replace(" Nothing was spent.", "")
                verdict = f"It would be refused. {refusal}"
        return Planned(
            cost=spine.Guarantee.of(plan.cost),
            names=self.names,
            stored=stored.release if stored else None,
            refusal=refusal,
            verdict=verdict,
            label=gate.preview(plan, fresh=fresh),
        )

    def __repr__(self) -> str:
        return self.describe()
