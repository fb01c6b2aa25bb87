"""A review of a project, or of any deployment that a file describes."""

from collections.abc import Collection, Iterable
from pathlib import Path

from dither._internal.advice.checks import CHECKS, counted_total, horizon
from dither._internal.advice.compliance import against_policy, own_policy
from dither._internal.advice.deployment import Deployment, project_scope, scope_of
from dither._internal.advice.evidence import examine
from dither._internal.advice.findings import FINDING_IDS, SEVERITIES, Finding, Severity, finding
from dither._internal.advice.graphs import examine_graph, graph_findings
from dither._internal.advice.policy import Rules
from dither._internal.advice.spans import Span
from dither._internal.core.accounting import Attack
from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Account
from dither._internal.core.release import Facts, Guarantee, Shown, how_often, record_sentence
from dither._internal.errors import InputError
from dither._internal.spec import PROJECT_FILE, ProjectSpec, find_name, rough

_CAP = (
    "A budget cannot be lowered. If nothing is spent yet, start again with a smaller one; otherwise hold the "
    "rest back with a policy file."
)
_UNIT = (
    "Start a project with --unit on the column that identifies a person. If each unit already is a whole person, "
    'set kind = "person" under [unit].'
)
_LIFETIME = "Cap the whole person: start with --lifetime, or adopt a policy file with a limit for all time."
_ABOUT_THE_UNIT = ("event-level-unit", "unit-oversold")
_PROJECT_FIXES = {
    "total-high": _CAP,
    "total-in-name-only": _CAP,
    "delta-too-large": "{fix} " + _CAP,
    **dict.fromkeys((*_ABOUT_THE_UNIT, "no-horizon"), _UNIT),
    "no-reason": f'Add reason = "..." under [budget] in {PROJECT_FILE}: the risk that was tolerated and the accuracy '
    "that was needed. `dither explain --max-guess` and `dither tradeoff` give both.",
}


class Review(Shown, Facts):
    format: int = 1
    subject: str
    summary: str
    risk: str = ""  # what that total allows an attacker, in plain words
    steward_only: bool  # true if the raw data was read
    findings: list[Finding]


def reaches(review: Review, severity: Severity) -> bool:
    """Whether any finding is this severe, or more."""
    return any(SEVERITIES.index(found.severity) >= SEVERITIES.index(severity) for found in review.findings)


def review_deployment(
    deployment: Deployment, name: str, policy: Path | None, ignore: Iterable[str]
) -> Review:
    ignored, findings = _known_ids(ignore), _checked(deployment)
    if policy:
        findings += against_policy(deployment, Rules.read(policy))
    total, when = counted_total(deployment), horizon(deployment)[1]
    return Review(
        subject=deployment.name or name,
        summary=f"It comes to {total} {when}." if total else "Its total is not known.",
        risk=_risk(deployment, Attack([(total.epsilon, total.delta)]), "that total") if total else "",
        steward_only=False,
        findings=_reported(findings, ignored),
    )


def review_project(gate: Gate, read_data: bool, ignore: Iterable[str]) -> Review:
    """The budget is what the project promises, so it is reviewed as if all of it were spent."""
    ignored, spec, account = _known_ids(ignore), gate.warehouse.spec, gate.account()
    units, seen = _examined(gate) if read_data else (0, [])
    seen += graph_findings(spec)
    deployment = _as_deployment(spec, account, units)
    fixes = _PROJECT_FIXES | ({"no-horizon": _LIFETIME} if deployment.period else {})
    general = [
        found.model_copy(update={"fix": fixes.get(found.id, "{fix}").format(fix=found.fix)})
        for found in _checked(deployment)
    ]
    if any(found.id in _ABOUT_THE_UNIT for found in seen):  # evidence says it better
        general = [found for found in general if found.id not in _ABOUT_THE_UNIT]
    if spec.unit.split:
        reason = (
            "The budget holds only within the thresholds. A unit k times over one loses k squared times rho."
        )
        general.append(finding("sliding-guarantee", "warning", reason, "Tell the largest contributors so."))
    return Review(
        subject=f"The project of {', '.join(spec.tables)}",
        summary=_standing(account),
        risk=_risk(deployment, _promise(account)[0].attack, _spent_whole(account)),
        steward_only=read_data,
        findings=_reported([*general, *seen, *own_policy(spec, gate.warehouse.folder)], ignored),
    )


def _risk(deployment: Deployment, attack: Attack, spent: str) -> str:
    if deployment.seeded or deployment.invariants:
        return ""  # no such figure holds, and a finding says why
    guess = f"At {spent}, an attacker who knows everything else starts at 50:50 on"
    right = f"and can guess right {how_often(attack.best_guess)}."
    if deployment.trust in ("local", "shuffle"):
        return f"{guess} which of two values one unit sent, {right}"
    return f"{guess} whether one unit is in the data, {right} {record_sentence(attack, 'unit')}"


def _spent_whole(account: Account) -> str:
    renewal = _promise(account)[1]
    return f"the whole budget of one {renewal}" if renewal else "the whole budget"


def _known_ids(ids: Iterable[str]) -> set[str]:
    return {find_name(str(id), FINDING_IDS, "finding") for id in ids}


def _checked(deployment: Deployment) -> list[Finding]:
    return [found for check in CHECKS for found in check(deployment)]


def _reported(findings: Iterable[Finding], ignored: Collection[str]) -> list[Finding]:
    """The most severe first."""
    kept = (found for found in findings if found.id not in ignored)
    return sorted(kept, key=lambda found: -SEVERITIES.index(found.severity))


def _examined(gate: Gate) -> tuple[int, list[Finding]]:
    """About how many units the raw files hold, and what they show."""
    try:
        return (examine_graph if gate.warehouse.spec.graph else examine)(gate.warehouse)
    except InputError as error:
        reason = f"Bounds, keys and the unit were not compared with the data. {error}"
        return 0, [finding("data-not-read", "note", reason, "Correct that, or use --no-data.")]


def _promise(account: Account) -> tuple[Guarantee, str | None]:
    """The most that a unit may lose, and the period at which that renews if no lifetime cap ends it."""
    if account.lifetime:
        return Guarantee.of(account.lifetime), None
    return Guarantee.of(account.budget), account.period


def _as_deployment(spec: ProjectSpec, account: Account, units: int) -> Deployment:
    budget, renewal = _promise(account)
    columns = [table.unit for table in spec.tables.values() if table.unit]
    return Deployment.model_construct(
        unit=columns[0] if columns else spec.unit.name,
        scope=project_scope(spec.unit.kind, columns),
        period=Span(1, renewal) if renewal else None,
        advertised_scope="person" if not spec.unit.kind and scope_of(spec.unit.name) == "person" else None,
        population=spec.unit.population or int(rough(units)) or None,
        epsilon=budget.epsilon,
        delta=budget.delta,
        reason=(spec.budget.reason or "").strip(),
        trust="central",
        invariants=tuple(dict.fromkeys([*spec.sharing.invariants, *account.invariants])),
        seeded=account.seeded,
    )


def _standing(account: Account) -> str:
    budget, renewal = _promise(account)
    lost = f"and has lost {account.balance().person} so far."
    if not renewal:
        return f"Each {account.unit} may lose {budget} in all, {lost}"
    return (
        f"Each {account.unit} may lose {budget} every {renewal}, {lost} The totals below hold only if each "
        f"{renewal} is measured apart; several together cost more."
    )
