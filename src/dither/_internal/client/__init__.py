"""The light side of local differential privacy: one value in, one randomised report out.

Nothing here may import DuckDB, SciPy or Matplotlib.
"""

from dither._internal.client.client import Client
from dither._internal.client.collection import Collection
from dither._internal.client.designing import new_collection

__all__ = ["Client", "Collection", "new_collection"]
