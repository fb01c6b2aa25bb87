"""Findings about an organization's policy."""

from collections.abc import Iterator
from pathlib import Path

from dither._internal.advice.checks import counted_total
from dither._internal.advice.deployment import Deployment
from dither._internal.advice.findings import Finding, finding
from dither._internal.advice.policy import Limit, Rules
from dither._internal.advice.spans import YEAR
from dither._internal.core.accounting.definitions import Approximate, Concentrated, GaussianDP
from dither._internal.errors import InputError
from dither._internal.spec import Loss, ProjectSpec, exact


def against_policy(d: Deployment, rules: Rules) -> Iterator[Finding]:
    if rules.unit not in (None, "event") and d.covers in (None, "event"):
        reason = f"{rules.title} sets limits for each {rules.unit}, and the unit is not known to cover one."
        yield finding("policy-unit", "serious", reason, f"Make each {rules.unit} the unit.")
    for limit in rules.limits:
        used = _within(d, limit)
        if used is None or not limit.allows([used]):
            spent = f"this spends {used}" if used else "what this spends has no known bound"
            reason = f"{rules.title} allows {limit}, and {spent}."
            yield finding(
                "policy-exceeded", "serious", reason, "Spend less on each release, or release less often."
            )


def _within(d: Deployment, limit: Limit) -> Loss | None:
    """The most that one window of the limit can cost, if that has a known bound."""
    if d.definition and d.delta_unknown and limit.delta is not None:  # a bare epsilon counts as pure
        return None
    ends = None if d.renews else d.horizon
    window = min(filter(None, (limit.per, ends)), key=lambda span: span.minutes, default=None)
    if d.period and not window:  # the releases never end, and the limit is for all time
        return None
    if not d.period and (d.renews or (d.covers == "person-period" and not d.releases)):
        return None  # they recur, and nothing says how often
    analysts = d.analysts if d.budget_per_analyst else 1
    if analysts is None:  # each has a budget, and nothing says how many they are
        return None
    stated = None if d.period or d.releases else counted_total(d)
    if stated and stated.epsilon == d.total_epsilon:  # the count is unknown, so the total is one release
        d = Deployment.model_construct(epsilon=stated.epsilon, delta=max(stated.delta, d.total_delta or 0))
    return _used(d, analysts * d.count_in(window or YEAR), limit)


def _used(d: Deployment, count: int, limit: Limit) -> Loss | None:
    """So many releases, in the limit's currency. Rényi DP at one order has no rho."""
    scenario = d.scenario(count)
    if scenario and limit.epsilon:
        total = scenario.total().guarantee
        return Loss("epsilon", exact(total.epsilon), exact(total.delta))
    match d.each:
        case Concentrated(rho):
            return Loss("rho", count * exact(rho))
        case GaussianDP(mu):
            return Loss("rho", count * exact(mu) ** 2 / 2)
        case Approximate(epsilon, delta):
            return Loss("rho", count * exact(epsilon) ** 2 / 2, count * exact(delta))
    return None


def own_policy(spec: ProjectSpec, folder: Path) -> Iterator[Finding]:
    """The gate keeps a project within its limits, so what is left to find is why it would refuse everything."""
    if path := spec.budget.policy_file(folder):
        try:
            rules = Rules.read(path)
        except InputError as error:
            reason = f"Every release is refused, because the policy cannot be read. {error}"
            yield finding("policy-unreadable", "serious", reason, "Restore or correct the policy file.")
            return
        if not rules.covers(spec.unit.kind):
            reason = f"Every release is refused: the policy's limits are for each {rules.unit}."
            fix = f'If one {spec.unit.name} is one {rules.unit}, set kind = "{rules.unit}" under [unit].'
            yield finding("policy-unit", "serious", reason, fix)
