"""A plan bound to its project: look at it for free, or release it."""

from collections.abc import Callable
from dataclasses import replace

from dither import release as spine
from dither.accounting import Loss
from dither.errors import BudgetError, InputError
from dither.report import plan_text
from dither.spec import ProjectSpec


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
        return self._plan.cost

    @property
    def names(self) -> list[str]:
        """The tables that the release will have."""
        return list(self._plan.names)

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
        return self._gate.release(self._plan, fresh=fresh, seed=seed, notify=notify, progress=progress)

    def describe(self, *, fresh: bool = False) -> str:
        gate, refusal = self._gate, None
        claim = gate.claim(self._plan)
        if not (fresh or gate.stored(self._plan)) and (paused := gate.paused(self._plan)):
            return (
                f"Release {paused.release} has paid for this, and would go on from its checkpoint for free."
            )
        try:
            gate.admit(claim)
            gate.warehouse.require_engine(self._plan.reads)
        except (BudgetError, InputError) as error:
            refusal = str(error)
        stored, left = None if fresh else gate.stored(self._plan), gate.account().balance(claim).left(claim)
        return plan_text(gate.preview(self._plan, fresh=fresh), stored, refusal, left)

    def __repr__(self) -> str:
        return self.describe()
