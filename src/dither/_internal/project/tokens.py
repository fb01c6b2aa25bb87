"""Issuing, changing and revoking the tokens with which analysts use the service."""

import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from fractions import Fraction

from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Account, Analyst, token_digest
from dither._internal.errors import InputError, suggest
from dither._internal.project.workspace import Workspace
from dither._internal.spec import Amount, Days, Loss


def add_token(
    project: Workspace,
    name: str,
    *,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    monthly: bool = False,
    until: str | date | None = None,
    releases: Sequence[int] = (),
) -> str:
    """A new bearer token. Only its hash is kept. What was spent under this name before still counts.

    The analyst may see the `releases`. For free, they can build tables from a query's, and try queries on a synthetic
    copy. With those, no allowance is needed.
    """
    if not re.fullmatch(r"\w[\w.@+' -]{0,63}(?<! )", name):
        raise InputError("An analyst's name is up to 64 letters, digits, spaces and . @ + ' _ -")
    token = f"dither_{secrets.token_urlsafe(32)}"

    def terms(account: Account) -> Analyst:
        known = _named(account, name)
        if known and known.admitted(account.today):
            raise InputError(
                f"{known.name} has a token already. Change its allowance with `dither token change`, or replace "
                "it: revoke it, and add it again."
            )
        is_free = releases and epsilon is None and rho is None and delta is None
        allowance = account.budget.share(Fraction(0)) if is_free else _allowance(account, epsilon, rho, delta)
        return Analyst(
            known.name if known else name, token_digest(token), allowance, monthly, _last(account, until)
        )

    _record(project, terms, name, releases)
    return token


def change_token(
    project: Workspace,
    name: str,
    *,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    monthly: bool | None = None,
    until: str | date | None = None,
    releases: Sequence[int] = (),
) -> None:
    """Change what is given and keep the rest, adding any `releases`. This also lifts a suspension for stopped releases.

    A delta that is the allowance's share of the budget follows its epsilon or rho. Any other stays.
    """

    def terms(account: Account) -> Analyst:
        old = _holder(account, name)
        return replace(
            old,
            allowance=_changed(account, old.allowance, epsilon, rho, delta),
            monthly=old.monthly if monthly is None else monthly,
            until=_last(account, until) or old.until,
        )

    _record(project, terms, name, releases)


def revoke_token(project: Workspace, name: str) -> None:
    """No charge is made with the token from now on, on any machine."""
    _record(project, lambda account: replace(_holder(account, name), digest=None), name, ())


def _record(
    project: Workspace, terms: Callable[[Account], Analyst], name: str, releases: Sequence[int]
) -> None:
    gate = project._gate()
    for number in releases:
        _require_givable(gate, number)
    gate.ledger.record_analyst(terms)
    for number in releases:
        gate.ledger.record_share(_holder(gate.account(), name).name, number)


def _require_givable(gate: Gate, number: int) -> None:
    label = gate.label(number)
    if label.kind not in ("query", "profile", "synth"):
        raise InputError(
            f"Release {number} is not a query, a profile or a synthetic table. Analysts can be given only those."
        )
    if not label.private:
        raise InputError(
            f"Release {number} was seeded, and so is not private. Give analysts one that was not."
        )
    if label.kind == "synth" and gate.recall(number)._saved().get("population"):
        raise InputError(
            f"Release {number} stands for a weighted population, so a query on it would not get the real noise. "
            "Give analysts a copy that was made without --weight."
        )


def _named(account: Account, name: str) -> Analyst | None:
    return next((each for each in account.analysts.values() if each.name.casefold() == name.casefold()), None)


def _holder(account: Account, name: str) -> Analyst:
    if (analyst := _named(account, name)) and analyst.digest:
        return analyst
    holders = [each.name for each in account.analysts.values() if each.digest]
    raise InputError(f"{name!r} has no token. {suggest(name, holders) if holders else 'Nobody has one.'}")


def _allowance(
    account: Account, epsilon: Amount | None = None, rho: Amount | None = None, delta: Amount | None = None
) -> Loss:
    allowance = account.budget.portion(epsilon, rho, delta)
    if not account.budget.covers(allowance):
        raise InputError(
            f"An allowance lies inside the project's budget of {account.budget}, and {allowance} does not. Give less."
        )
    return allowance


def _changed(
    account: Account, old: Loss, epsilon: Amount | None, rho: Amount | None, delta: Amount | None
) -> Loss:
    if epsilon is None and rho is None:
        return old if delta is None else _allowance(account, delta=delta, **{old.currency: old.amount})
    if delta is None and old != account.budget.share(old.amount):
        delta = old.delta
    return _allowance(account, epsilon, rho, delta)


def _last(account: Account, until: str | date | None) -> date | None:
    last = None if until is None else Days.parse(until).last
    if last and last < account.today:
        raise InputError(f"{last} has passed. Give a later day for the token to end.")
    return last
