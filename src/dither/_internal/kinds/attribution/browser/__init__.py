"""Budgeting on the device, as in the W3C's Attribution Level 1 Working Draft of 14 May 2026."""
