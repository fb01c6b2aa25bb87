"""The code of this kind that sees private values."""
