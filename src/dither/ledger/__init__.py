"""The durable record of a project's budget and of everything charged to it."""

from dither.ledger.account import Account, Approval, Charge, Policy, no_policy
from dither.ledger.analysts import Analyst, token_digest
from dither.ledger.balance import Balance, Claim
from dither.ledger.book import LEDGER_FILE, Ledger
from dither.ledger.sparing import sparing_budgets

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
    "no_policy",
    "sparing_budgets",
    "token_digest",
]
