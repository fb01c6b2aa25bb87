"""The light side of local differential privacy: one value in, one randomised report out."""

from dither._internal.client import Client, Collection, new_collection

__all__ = ["Client", "Collection", "new_collection"]
