"""Bringing an old or forked copy of a ledger up to all that its witness has seen.

Privacy. No charge of either is dropped. What the copy merely lacks is added as it was, so the two are one chain
again. If they have forked, the witness's charges are entered anew, with no way to reuse or finish them, and any
stream that it took further is ended, as this copy would take those steps again with other noise.
"""

import json
from dataclasses import replace
from typing import Any

from dither._internal.core.ledger.chain import Chain
from dither._internal.core.ledger.entries import Entry


def recovered(ours: Chain, witnessed: Chain) -> tuple[Chain, dict[str, Any]]:
    """The chain with what it lacked, and the facts for the entry that records this."""
    pairs = zip(ours.hashes, witnessed.hashes, strict=False)
    shared = sum(one == other for one, other in pairs)
    lacking = witnessed.entries[shared:]
    if not lacking or ours.accounts_for(len(witnessed.hashes), witnessed.head):
        return ours, {"replaces": [], "releases": [], "ended": []}
    if shared == len(ours.hashes):
        whole, replaces, ended = witnessed, [], []
    else:
        common = _releases(ours.entries[:shared])
        whole, replaces = ours.plus(*_entered_anew(ours, lacking, common)), witnessed.hashes[shared:]
        stepped = {entry.facts["release"] for entry in lacking if entry.kind == "step"}
        stepped.update(*(entry.facts["ended"] for entry in lacking if entry.kind == "recover"))
        ended = sorted(release for release in stepped if release <= common)
    releases = list(range(_releases(ours.entries) + 1, _releases(whole.entries) + 1))
    return whole, {"replaces": replaces, "releases": releases, "ended": ended}


def _releases(entries: list[Entry]) -> int:
    return sum(entry.kind == "charge" for entry in entries)


def _entered_anew(ours: Chain, lacking: list[Entry], common: int) -> list[Entry]:
    """Charges, the labels of releases that both have, and revoked tokens. Other entries only allow more."""
    known = {_identity(entry) for entry in ours.entries if entry.kind == "charge"}
    labelled = {entry.facts["release"] for entry in ours.entries if entry.kind == "label"}
    entries = []
    for entry in lacking:
        facts = entry.facts
        if entry.kind == "charge" and _identity(entry) not in known:
            entries.append(
                replace(entry, details=json.dumps(facts | {"fingerprint": None, "instance": None}))
            )
        elif (entry.kind == "label" and facts["release"] <= common and facts["release"] not in labelled) or (
            entry.kind == "analyst" and not facts["digest"]
        ):
            entries.append(entry)
    return entries


def _identity(charge: Entry) -> object:
    return charge.time, charge.facts["request"], charge.facts.get("ticket")
