"""Labels, plans and the ledger as text, JSON data and HTML."""

from dither._internal.files import printable
from dither._internal.report.html import evaluation_html, label_html
from dither._internal.report.label import label_text
from dither._internal.report.ledger import LedgerFacts, ledger_facts, ledger_text
from dither._internal.report.text import table_text

__all__ = [
    "LedgerFacts",
    "evaluation_html",
    "label_html",
    "label_text",
    "ledger_facts",
    "ledger_text",
    "printable",
    "table_text",
]
