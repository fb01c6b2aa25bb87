"""Budgeting on the device, as in the W3C's Attribution Level 1 Working Draft of 14 May 2026."""

from dither._internal.attribution.browser.request import plan_browsers
from dither._internal.attribution.browser.settings import read_settings

__all__ = ["plan_browsers", "read_settings"]
