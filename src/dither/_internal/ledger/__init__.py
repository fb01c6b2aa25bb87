"""The durable record of a project's budget and of everything charged to it."""

from dither._internal.ledger.account import Account, Approval, Charge, Policy, no_policy
from dither._internal.ledger.analysts import Analyst, token_digest
from dither._internal.ledger.balance import Balance, Claim
from dither._internal.ledger.book import LEDGER_FILE, Ledger
from dither._internal.ledger.sparing import sparing_budgets
from dither._internal.ledger.witness import Witness

__all__ = [
    "LEDGER_FILE",
    "Account",
    "Analyst",
    "Approval",
    "Balance",
    "Charge",
    "Claim",
    "Ledger",
    "Policy",
    "Witness",
    "no_policy",
    "sparing_budgets",
    "token_digest",
]
