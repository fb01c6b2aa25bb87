"""Explanations, reviews, policies and the registry of real deployments. Nothing here spends budget.

A plain release needs none of it, so each module is imported by name, when it is used.
"""
