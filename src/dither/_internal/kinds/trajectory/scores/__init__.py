"""Scores synthetic trips against the real ones."""
