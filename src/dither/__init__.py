"""Publish statistics and synthetic data under differential privacy, with a ledger and a label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dither.errors import BudgetError, DitherError, InputError, LedgerError, ReleaseError, WithheldError

if TYPE_CHECKING:
    from dither.project import Plan, Project, init, open, sample
    from dither.release import Label, Release

__version__ = "0.1.0"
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
    "WithheldError",
    "init",
    "open",
    "sample",
]


def __getattr__(name: str) -> Any:
    """The engine is imported on first use, which keeps `import dither` and `dither --help` quick."""
    if name not in __all__:
        raise AttributeError(f"module 'dither' has no attribute {name!r}")
    return getattr(
        import_module("dither.release" if name in ("Label", "Release") else "dither.project"), name
    )


def __dir__() -> list[str]:
    return __all__
