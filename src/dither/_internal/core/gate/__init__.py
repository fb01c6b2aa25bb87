"""The gate: the one way from a plan to a release. It checks the files, charges the ledger, and lends the data."""
