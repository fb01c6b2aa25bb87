"""Turns SQL into a plan."""
