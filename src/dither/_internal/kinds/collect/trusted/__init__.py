"""The light side of local differential privacy: one value in, one randomised report out.

Nothing here may import DuckDB, SciPy or Matplotlib.
"""
