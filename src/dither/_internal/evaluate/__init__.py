"""Scores a synthetic table against the real one. This reads the raw data, so it is for the steward only."""
