"""Turns requests about advertising into plans: credit for conversions, counts of listed ids, and browsers' reports."""
