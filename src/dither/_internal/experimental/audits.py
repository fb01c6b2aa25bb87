"""The audits. Those that read a project work on copies, and never charge its ledger.

Each imports its statistics when it runs, so that a mechanism can be used without loading SciPy.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dither._internal.audit.attacks import Demonstration, demonstrate
from dither._internal.audit.copies import Copy
from dither._internal.audit.graphs import graph_neighbours
from dither._internal.audit.hostile import Replay, replay_on_hostile, unit_neighbours
from dither._internal.audit.neighbours import pairs_of
from dither._internal.core.ledger.audit_guard import sparing_budgets
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Guarantee, Progress
from dither._internal.errors import InputError
from dither._internal.project.bound_plan import Plan
from dither._internal.project.project import Project
from dither._internal.spec import Amount, ProjectSpec, find_name, listed

if TYPE_CHECKING:
    from dither._internal.audit.bounds import Bound

_MOST_UNITS = 1_000_000
_PEOPLE = 50_000  # in a demonstration


def _quiet(doing: str, done: float) -> None:
    pass


@sparing_budgets()
def audit_mechanism(
    function: Callable[[Any], Any],
    inputs: Sequence[Any] | None = None,
    *,
    epsilon: Amount,
    delta: Amount = 0,
    search: str | None = None,
    size: int = 5,
    runs: int = 200_000,
    confidence: float = 0.95,
    seed: int | None = None,
    progress: Progress = _quiet,
) -> "Bound":
    """A lower bound on a function's epsilon, on two neighbouring `inputs` or on those that a `search` finds.

    `seed` fixes the audit's own choices. The function brings its own randomness.
    """
    from dither._internal.audit.blackbox import audit_function
    from dither._internal.audit.bounds import Claim

    claim = Claim.parse(epsilon, delta, confidence)
    if search is not None and inputs is None:
        pairs = pairs_of(search, size)
    elif search is None and isinstance(inputs, list | tuple) and len(inputs) == 2:
        pairs = [(inputs[0], inputs[1])]
    else:
        raise InputError(
            "Give either two neighbouring inputs, as in --inputs 0 1, or a kind to search among: "
            "--search number, counts, queries or records."
        )
    return audit_function(function, pairs, claim, runs, _generator(seed), progress)


@sparing_budgets()
def audit_training(
    train: Callable[[list[Any]], Any],
    score: Callable[[Any, Any], float],
    canaries: Sequence[Any],
    *,
    epsilon: Amount,
    delta: Amount = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> "Bound":
    """A lower bound on the epsilon of training, from one run.

    `train(some canaries)` adds each as a unit to its own data and returns a model. `score(model, canary)` is higher
    if the canary seems to have been used, and must learn that from the model alone.
    """
    from dither._internal.audit.bounds import Claim
    from dither._internal.audit.one_run import audit_one_run

    return audit_one_run(train, score, canaries, Claim.parse(epsilon, delta, confidence), _generator(seed))


@sparing_budgets()
def audit_replay(
    plan: Plan, *, units: int = 20_000, seed: int | None = None, progress: Progress = _quiet
) -> Replay:
    """Record any plan on a copy of up to about so many units, and replay it on hostile neighbours."""
    warehouse, generator = _checked(plan)._gate.warehouse, _generator(seed)
    if warehouse.spec.graph:
        pairs = graph_neighbours(warehouse, _units(units), generator)
    else:
        pairs = unit_neighbours(_copy(plan, units), generator)
    return replay_on_hostile(plan._plan, pairs, generator, progress)


@sparing_budgets()
def audit_synthesizer(
    plan: Plan,
    synthesizer: Callable[[list[dict[str, Any]]], Any] | None = None,
    *,
    units: int = 500,
    runs: int = 200,
    confidence: float = 0.95,
    seed: int | None = None,
    progress: Progress = _quiet,
) -> "Bound":
    """A canary audit of a plan from `Project.synth`, or of another `synthesizer` on its table and at its cost."""
    from dither._internal.audit.bounds import Claim
    from dither._internal.audit.canary import audit_canary

    inner = _checked(plan)._plan
    if inner.kind != "synth":
        raise InputError(
            f"A canary audit takes a plan from Project.synth, not a {inner.kind}. Use a replay for that."
        )
    if len(inner.reads) > 1:
        raise InputError("A canary audit takes a plan for one table. Use a replay for several.")
    promise, ((table, columns),) = Guarantee.of(inner.cost), inner.reads.items()
    claim = Claim.parse(promise.epsilon, promise.delta, confidence)
    copy, generator = _copy(plan, units), _generator(seed)
    return audit_canary(synthesizer or inner, copy, table, list(columns), claim, runs, generator, progress)


@sparing_budgets()
def audit_attacks(
    project: Project,
    table: str,
    *,
    quasi: Sequence[str],
    sensitive: str,
    value: Any = None,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    k: int = 5,
    targets: int = 400,
    seed: int | None = None,
    progress: Progress = _quiet,
) -> Demonstration:
    """Try membership, differencing and linkage on exact counts, k-anonymous rows and Dither's releases.

    The attacker knows people's `quasi` columns, and wants to learn who has `value` in the `sensitive` one.
    """
    warehouse = project._gate().warehouse
    name, known, secret = _columns(warehouse.spec, table, listed(quasi), sensitive)
    cost, generator = warehouse.spec.budget.loss.portion(epsilon, rho, delta), _generator(seed)
    copy = Copy.read(warehouse, {name: [*known, secret]}, _PEOPLE)
    return demonstrate(copy, name, known, secret, value, cost, k, targets, generator, progress)


def _columns(
    spec: ProjectSpec, table: str, quasi: Sequence[str], sensitive: str
) -> tuple[str, list[str], str]:
    name = find_name(table, [name for name, one in spec.tables.items() if not one.public], "private table")
    declared = spec.tables[name]
    known = list(dict.fromkeys(find_name(column, declared.columns, "column", name) for column in quasi))
    secret = find_name(sensitive, declared.columns, "column", name)
    if not 0 < len(known) <= 20 or secret in known or declared.id_column in (*known, secret):
        raise InputError(
            "Name 1 to 20 columns that an attacker could know with --quasi, and another as --sensitive. "
            "The unit's id is never published, so it can be neither."
        )
    return name, known, secret


def _checked(plan: Plan) -> Plan:
    if not isinstance(plan, Plan):
        raise InputError(
            f"Give a plan, as project.query or custom_plan returns it, not {type(plan).__name__}."
        )
    return plan


def _copy(plan: Plan, units: int) -> Copy:
    return Copy.read(plan._gate.warehouse, plan._plan.reads, _units(units))


def _units(units: int) -> int:
    return whole_number("The number of units", units, 1, _MOST_UNITS)


def _generator(seed: int | None) -> np.random.Generator:
    """Apart from `default_rng(seed)`: audited code that used that too would seem to know the audit's coins."""
    return np.random.default_rng(None if seed is None else [whole_number("A seed", seed, 0), *b"audit"])
