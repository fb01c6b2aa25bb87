"""Turns requests about advertising into plans: credit for conversions, counts of listed ids, and browsers' reports."""

from dither.attribution.matching import plan_match
from dither.attribution.plan import plan_attribution
from dither.attribution.request import days_read, read_request

__all__ = ["days_read", "plan_attribution", "plan_match", "read_request"]
