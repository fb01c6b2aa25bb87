"""What a review can find. Programs and `--ignore` name findings by their ids, so none may change."""

from typing import Literal, get_args

from dither._internal.core.release import Facts

Severity = Literal["note", "warning", "serious"]
FindingId = Literal[
    "analyst-collusion",
    "bounds-from-data",
    "central-figure-untrusted-server",
    "conversion-understated",
    "data-not-read",
    "delta-not-composed",
    "delta-too-large",
    "event-level-unit",
    "exact-invariants",
    "keys-from-data",
    "labels-only",
    "no-delta",
    "no-horizon",
    "no-parameters",
    "no-reason",
    "no-unit",
    "policy-exceeded",
    "policy-unit",
    "policy-unreadable",
    "predicts-the-secret",
    "pretraining-overlap",
    "public-nodes",
    "relaxation-called-pure",
    "seeded-noise",
    "sliding-guarantee",
    "total-high",
    "total-in-name-only",
    "total-understated",
    "unclear-unit",
    "unit-oversold",
]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # the mildest first
FINDING_IDS: tuple[FindingId, ...] = get_args(FindingId)


class Finding(Facts):
    id: FindingId
    severity: Severity
    reason: str
    fix: str
    remedies: list[str] = []  # noqa: RUF012


def finding(id: FindingId, severity: Severity, reason: str, fix: str) -> Finding:
    return Finding(id=id, severity=severity, reason=reason, fix=fix)
