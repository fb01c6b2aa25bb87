"""Synthetic trips: movement between coordinates, or sequences of symbols."""
