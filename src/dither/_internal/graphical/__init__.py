"""Graphical models over noisy marginals. All of it is post-processing."""
