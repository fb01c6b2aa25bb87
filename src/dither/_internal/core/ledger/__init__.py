"""The durable record of a project's budget and of everything charged to it."""

from dither._internal.core.ledger.account import Account, Approval, Charge, Policy, no_policy
from dither._internal.core.ledger.analysts import Analyst, token_digest
from dither._internal.core.ledger.balance import Balance, Claim
from dither._internal.core.ledger.ledger import LEDGER_FILE, Ledger
from dither._internal.core.ledger.witness import Witness
