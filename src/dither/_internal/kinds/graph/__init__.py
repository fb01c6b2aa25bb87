"""Synthetic graphs over a public list of nodes, at edge level or at node level."""
