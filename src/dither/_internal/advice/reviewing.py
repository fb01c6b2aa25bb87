"""A review of a project, or of any deployment that a file describes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dither._internal.advice.checks import (
    CHECKS,
    SEVERITIES,
    Finding,
    Severity,
    counted_total,
    finding,
    horizon,
)
from dither._internal.advice.compliance import against_policy, own_policy
from dither._internal.advice.deployment import Deployment, project_scope, scope_of
from dither._internal.advice.evidence import examine
from dither._internal.advice.graphs import examine_graph, graph_findings
from dither._internal.advice.policy import Rules
from dither._internal.advice.spans import Span
from dither._internal.errors import InputError
from dither._internal.release import Facts, Gate, Guarantee, Shown
from dither._internal.spec import PROJECT_FILE

_CAP = (
    "A budget cannot be lowered. If nothing is spent yet, start again with a smaller one; otherwise hold the "
    "rest back with a policy file."
)
_UNIT = (
    "Start a project with --unit on the column that identifies a person. If each unit already is a whole person, "
    'set kind = "person" under [unit].'
)
_LIFETIME = "Cap the whole person: start with --lifetime, or adopt a policy file with a limit for all time."
_PROJECT_FIXES = {
    "total-high": _CAP,
    "total-in-name-only": _CAP,
    "delta-too-large": "{fix} " + _CAP,
    **dict.fromkeys(("event-level-unit", "unit-oversold", "no-horizon"), _UNIT),
    "no-reason": f'Add reason = "..." under [budget] in {PROJECT_FILE}: the risk that was tolerated and the accuracy '
    "that was needed. `dither explain --max-guess` and `dither tradeoff` give both.",
}


class Review(Shown, Facts):
    format: int = 1
    subject: str
    summary: str
    steward_only: bool  # true if the raw data was read
    findings: list[Finding]

    def without(self, ids: Sequence[str]) -> "Review":
        ignored = [ids] if isinstance(ids, str) else ids
        return self.model_copy(
            update={"findings": [found for found in self.findings if found.id not in ignored]}
        )

    def reaches(self, severity: Severity) -> bool:
        return any(SEVERITIES.index(found.severity) >= SEVERITIES.index(severity) for found in self.findings)


def _ordered(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda found: -SEVERITIES.index(found.severity))


def review_deployment(deployment: Deployment, name: str, policy: Path | None = None) -> Review:
    findings = [found for check in CHECKS for found in check(deployment)]
    if policy:
        findings += against_policy(deployment, Rules.read(policy))
    total, when = counted_total(deployment), horizon(deployment)[1]
    summary = f"It comes to {total} {when}." if total else "Its total is not known."
    return Review(
        subject=deployment.name or name, summary=summary, steward_only=False, findings=_ordered(findings)
    )


def review_project(gate: Gate, read_data: bool) -> Review:
    """The budget is what the project promises, so it is reviewed as if all of it were spent."""
    spec, account = gate.warehouse.spec, gate.account()
    units, seen = 0, list[Finding]()
    if read_data:
        try:
            units, seen = (examine_graph if spec.graph else examine)(gate.warehouse)
        except InputError as error:
            reason = f"Bounds, keys and the unit were not compared with the data. {error}"
            seen = [finding("data-not-read", "note", reason, "Correct that, or use --no-data.")]
    seen += graph_findings(spec)
    budget, endless = (
        Guarantee.of(account.lifetime or account.budget),
        not account.lifetime and account.period,
    )
    columns = [table.unit for table in spec.tables.values() if table.unit]
    deployment = Deployment.model_construct(
        unit=columns[0] if columns else spec.unit.name,
        scope=project_scope(spec.unit.kind, columns),
        period=Span(1, endless) if endless else None,
        advertised_scope="person" if not spec.unit.kind and scope_of(spec.unit.name) == "person" else None,
        population=spec.unit.population or int(float(f"{units:.2g}")) or None,
        epsilon=budget.epsilon,
        delta=budget.delta,
        reason=(spec.budget.reason or "").strip(),
        trust="central",
        invariants=tuple(dict.fromkeys([*spec.sharing.invariants, *account.invariants])),
        seeded=account.seeded,
    )
    fixes = _PROJECT_FIXES | ({"no-horizon": _LIFETIME} if endless else {})
    general = [
        found.model_copy(update={"fix": fixes.get(found.id, "{fix}").format(fix=found.fix)})
        for check in CHECKS
        for found in check(deployment)
    ]
    if any(found.id in ("unit-oversold", "event-level-unit") for found in seen):  # evidence says it better
        general = [found for found in general if found.id not in ("unit-oversold", "event-level-unit")]
    if spec.unit.split:
        reason = (
            "The budget holds only within the thresholds. A unit k times over one loses k squared times rho."
        )
        general.append(finding("sliding-guarantee", "warning", reason, "Tell the largest contributors so."))
    span = f"every {endless}" if endless else "in all"
    caveat = f" The totals below hold only if each {endless} is measured apart; several together cost more."
    return Review(
        subject=f"The project of {', '.join(spec.tables)}",
        summary=f"Each {account.unit} may lose {budget} {span}, and has lost {account.balance().person} so far."
        + caveat * bool(endless),
        steward_only=read_data,
        findings=_ordered([*general, *seen, *own_policy(spec, gate.warehouse.folder)]),
    )
