"""Turns a request for a synthetic table into a plan."""
