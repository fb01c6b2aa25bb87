"""Publish statistics, synthetic data and models under differential privacy, with a ledger and a label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dither._internal.errors import (
    BudgetError,
    DitherError,
    InputError,
    LedgerError,
    ReleaseError,
    ServiceError,
    StaleError,
    WithheldError,
)

if TYPE_CHECKING:
    from dither._internal.advice.explaining import explain
    from dither._internal.project import Plan, Project, init, open
    from dither._internal.project.advising import check
    from dither._internal.project.learning import predict
    from dither._internal.project.sampling import sample
    from dither._internal.release import Label, Release
    from dither._internal.remote import connect

__version__ = "0.2.0"
__all__ = [
    "BudgetError",
    "DitherError",
    "InputError",
    "Label",
    "LedgerError",
    "Plan",
    "Project",
    "Release",
    "ReleaseError",
    "ServiceError",
    "StaleError",
    "WithheldError",
    "check",
    "connect",
    "explain",
    "init",
    "open",
    "predict",
    "sample",
]
_HOMES = {
    "Label": "release",
    "Release": "release",
    "check": "project.advising",
    "connect": "remote",
    "explain": "advice.explaining",
    "predict": "project.learning",
    "sample": "project.sampling",
}


def __getattr__(name: str) -> Any:
    """The engine is imported on first use, which keeps `import dither` and `dither --help` quick."""
    if name in ("client", "collect", "experimental", "learn"):
        return import_module(f"dither.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'dither' has no attribute {name!r}")
    return getattr(import_module(f"dither._internal.{_HOMES.get(name, 'project')}"), name)


def __dir__() -> list[str]:
    return __all__
