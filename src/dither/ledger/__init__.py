"""The durable record of a project's budget and of everything charged to it."""

from dither.ledger.book import LEDGER_FILE, Ledger
from dither.ledger.entries import Account, Charge, Entry, Policy, no_policy

__all__ = ["LEDGER_FILE", "Account", "Charge", "Entry", "Ledger", "Policy", "no_policy"]
