"""Checking the ledger against itself, the project file, the stored answers and a head noted earlier."""

import re
from collections.abc import Callable
from typing import Any

from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Ledger
from dither._internal.errors import InputError, LedgerError

_REWRITTEN = (
    "An old or rewritten copy of the project, on a machine or account that has not seen the later one"
)
_ELSEWHERE = "A second project on the same data, or anything published without Dither."


def verification(ledger: Ledger, gate: Callable[[], Gate], head: str | None) -> dict[str, Any]:
    if head is not None and not re.fullmatch(r"[0-9a-f]{16,64}", head := head.strip().lower()):
        raise InputError(
            "A head is the hash that `dither ledger verify` printed, or at least its first 16 characters."
        )
    hashes: list[str] = []
    problems: list[str] = []
    try:
        chain = ledger.chain()
        hashes, problems = chain.hashes, chain.problems
        if head and not any(digest.startswith(head) for digest in hashes):
            problems.append(
                "no entry has the head that you gave: this is an old copy, a rewritten one, or another ledger"
            )
        if not problems:
            problems += [
                f"the stored answer of release {release} cannot be read" for release in gate().lost_answers()
            ]
    except LedgerError as error:
        problems.append(str(error))
    since = ", after the head that you gave." if head else "."
    return {
        "entries": len(hashes),
        "head": hashes[-1] if hashes and not problems else None,
        "anchored": head is not None,
        "problems": problems,
        "cannot_detect": [_REWRITTEN + since, _ELSEWHERE],
    }
