"""Turns requests about advertising into plans: credit for conversions, counts of listed ids, and browsers' reports."""

from dither._internal.attribution.matching import plan_match
from dither._internal.attribution.plan import plan_attribution
from dither._internal.attribution.request import days_read, read_request

__all__ = ["days_read", "plan_attribution", "plan_match", "read_request"]
