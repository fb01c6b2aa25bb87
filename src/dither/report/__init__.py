"""Labels, plans and the ledger as text, JSON data and HTML."""

from dither.report.html import evaluation_html, label_html
from dither.report.label import label_text
from dither.report.ledger import ledger_facts, ledger_text
from dither.report.text import printable, table_text

__all__ = [
    "evaluation_html",
    "label_html",
    "label_text",
    "ledger_facts",
    "ledger_text",
    "printable",
    "table_text",
]
