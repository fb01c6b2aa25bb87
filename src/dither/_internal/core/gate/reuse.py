"""How a request stands with the charges that were made before it.

Privacy. This is judged by whole tables over the days that are read, and never by a request's filter. So all that an
analyst can learn from it is that the steward has changed a table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from dither._internal.core.gate.answer_store import AnswerStore
from dither._internal.core.gate.contents import Contents, difference
from dither._internal.core.gate.tickets import VERSION, Tickets
from dither._internal.core.ledger import Account, Charge, Claim
from dither._internal.core.release import Plan
from dither._internal.errors import InputError, StaleError


@dataclass(frozen=True)
class Standing:
    """At most one of the charges is set. With none, the request is a new one."""

    answered: Charge | None = None  # its stored answer is of the rows as they are now
    unfinished: Charge | None = None  # it can be finished, or has only to be handed over
    outdated: Charge | None = None  # neither, so that another answer would be a second charge
    obstacle: str = ""  # why not, and what to do

    @property
    def paid(self) -> Charge | None:
        return self.answered or self.unfinished

    @property
    def why_free(self) -> str:
        if stored := self.answered:
            return f"Release {stored.release} of {stored.time[:10]} already answers this, so it would cost nothing."
        assert self.unfinished
        return f"Release {self.unfinished.release} has paid for this, and would be finished for free."


@dataclass(frozen=True)
class Request:
    plan: Plan
    claim: Claim
    fingerprint: str | None
    contents: Callable[[], Contents]  # of the rows as they are now, which may take a pass over them

    def earlier(self, account: Account) -> list[Charge]:
        """The charges for the same request, newest first."""
        plan = self.plan
        if not (self.fingerprint or plan.restarts):
            return []
        return [
            charge
            for charge in reversed(account.charges)
            if charge.fingerprint == self.fingerprint
            and (self.fingerprint or (charge.kind, charge.request) == (plan.kind, plan.request))
            and not charge.seeded
            # The service bounds large units, so what it gave an analyst may not be the steward's answer.
            and (self.claim.analyst or not charge.claim.analyst)
            and charge.release not in account.stopped
            and account.is_same_cost(charge, plan.cost)
        ]

    def is_own(self, charge: Charge) -> bool:
        return replace(charge.claim, cost=self.claim.cost) == self.claim


@dataclass(frozen=True)
class Records:
    """What the project's folder keeps of its releases."""

    answers: AnswerStore
    tickets: Tickets
    checkpoints: Path

    def checkpoint(self, charge: Charge) -> Path:
        return self.checkpoints / f"{charge.release}.npz"

    def standing(self, request: Request, account: Account, fresh: bool) -> Standing:
        earlier, fresh = request.earlier(account), fresh or not request.fingerprint
        finished = [charge for charge in earlier if charge.release in account.labels]
        for charge in [] if fresh else finished:
            try:
                if (then := self.answers.contents(charge)) is not None and not difference(
                    then, request.contents()
                ):
                    return Standing(answered=charge)
            except InputError as error:
                raise StaleError(
                    f"Release {charge.release} answered this, and `dither export {charge.release}` gives that answer "
                    f"for free. Whether it is current cannot be told: {error}"
                ) from None
        tickets = self.tickets.names()
        for charge in filter(request.is_own, earlier):
            if charge.ticket is None:  # of format 1 as it began, which kept only checkpoints
                if charge.release not in account.labels and not fresh and self.checkpoint(charge).exists():
                    return Standing(unfinished=charge)
            elif fresh and charge.ticket in tickets and self.tickets.is_held(charge.ticket):
                continue  # a twin is at work on it, and this request asks for a charge of its own
            elif not request.fingerprint and self.answers.label(charge):
                continue  # nothing says that it was of the same code
            elif charge.ticket in tickets and not self._why_not_finish(charge, request, account):
                return Standing(unfinished=charge)
        return Standing() if fresh else self._outdated(request, account, earlier)

    def _why_not_finish(self, charge: Charge, request: Request, account: Account) -> str | None:
        ticket = self.tickets.read(charge.ticket)
        if not ticket:
            return (
                "it was begun on another machine or in another copy of the project, and may be running there"
            )
        if not self.answers.label(charge):
            if charge.release in account.labels and not ticket.shown:
                return "its answer was given out and not kept"
            if ticket.version != VERSION:
                return f"it was begun with Dither {ticket.version}"
        return difference(ticket.contents, request.contents())

    def _outdated(self, request: Request, account: Account, earlier: list[Charge]) -> Standing:
        """An analyst who has not asked this before is told nothing of what others have asked."""
        known = account.releases_of(request.claim.analyst) if request.claim.analyst else earlier
        for charge in (charge for charge in earlier if charge in known):
            head = f"Release {charge.release} of {charge.time[:10]}"
            if charge.release in account.labels:
                if not self.answers.label(charge):
                    text = f"{head} was paid for, but its stored answer cannot be read. Restore it from a backup, or"
                    return Standing(outdated=charge, obstacle=f"{text} pay for a new one with --fresh.")
                why = difference(self.answers.contents(charge), request.contents())
                text = (
                    f"{head} answered this, but {why}. Nothing was spent. Pay for a new answer with --fresh, or get "
                    f"the old one for free with `dither export {charge.release}`."
                )
                return Standing(outdated=charge, obstacle=text)
            if charge.ticket and request.is_own(charge):
                why = self._why_not_finish(charge, request, account)
                text = (
                    f"{head} paid for this and did not finish. It cannot be finished here, as {why}. Nothing was "
                    "spent. Pay for a new answer with --fresh."
                )
                return Standing(outdated=charge, obstacle=text)
        return Standing()
