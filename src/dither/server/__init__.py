"""The service for analysts who must never see a row. docs/threats.md states what it defends, and what it cannot."""

from dither.server.limits import Limits
from dither.server.running import run_service

__all__ = ["Limits", "run_service"]
