"""What the project file may not change once the ledger has it."""

from dither._internal.core.ledger import Account
from dither._internal.errors import LedgerError
from dither._internal.spec import ProjectSpec


def require_agreement(spec: ProjectSpec, account: Account) -> None:
    for what, stated, recorded in (
        ("budget", spec.budget.loss, account.budget),
        ("lifetime cap", spec.budget.cap, account.lifetime),
    ):
        if stated != recorded:
            raise LedgerError(
                f"dither.toml says {stated or 'none'}, but the ledger's {what} is {recorded or 'none'}. Put it back. "
                "To raise it, use `dither budget`, which records a reason."
            )
    if (spec.unit.name, spec.unit.terms) != (account.unit, account.terms):
        terms = "".join(f", {key} {value}" for key, value in account.terms.items())
        raise LedgerError(
            f"The ledger protects the unit {account.unit!r}{terms}. Put that back in dither.toml."
        )
    for name in spec.tables:
        if name not in account.tables:
            raise LedgerError(
                f"The ledger has no table {name!r}. Remove it from dither.toml; use `dither add`."
            )
        if spec.ownership(name) != account.tables[name]:
            raise LedgerError(
                f"dither.toml has {name} as {spec.ownership(name)!r}, but the ledger has {account.tables[name]!r}. "
                "Put it back: the promise made so far is about that unit."
            )
