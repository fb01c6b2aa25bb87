"""Synthetic tables whose rows have parents, siblings, an order, and keys into public tables."""
