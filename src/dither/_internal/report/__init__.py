"""Labels, plans and the ledger as text, JSON data and HTML."""
