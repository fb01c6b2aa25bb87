"""The server's side of local differential privacy: estimates from the reports that clients sent."""

from dither._internal.kinds.collect.estimates import Estimates, estimate
from dither._internal.report import display as _display  # noqa: F401  (which makes results printable)

__all__ = ["Estimates", "estimate"]
