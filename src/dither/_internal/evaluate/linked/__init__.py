"""Checks and scores of how rows hang together: across tables, and within one parent."""
