"""The service for analysts who must never see a row. docs/threats.md states what it defends, and what it cannot."""

from dither._internal.server.limits import Limits
from dither._internal.server.running import run_service

__all__ = ["Limits", "run_service"]
