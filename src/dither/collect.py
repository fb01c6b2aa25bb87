"""The server's side of local differential privacy: estimates from the reports that clients sent."""

from dither._internal.collect import Estimates, estimate

__all__ = ["Estimates", "estimate"]
