"""The server's side of local differential privacy. Clients have paid already, so all of it is post-processing."""

from dither._internal.collect.estimating import Estimates, estimate

__all__ = ["Estimates", "estimate"]
