"""The light side of local differential privacy: one value in, one randomised report out."""

from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.design import new_collection
from dither._internal.kinds.collect.trusted.client import Client

__all__ = ["Client", "Collection", "new_collection"]
