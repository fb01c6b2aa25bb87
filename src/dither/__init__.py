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
    from dither._internal.advice.explanation import explain
    from dither._internal.core.release import Label, Release
    from dither._internal.postprocess.combining import combine
    from dither._internal.project.bound_plan import Plan
    from dither._internal.project.new_project import init
    from dither._internal.project.project import Project, open
    from dither._internal.project.reviews import check
    from dither._internal.project.samples import predict, sample
    from dither._internal.remote.client import connect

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
    "combine",
    "connect",
    "explain",
    "init",
    "open",
    "predict",
    "sample",
]
_HOMES = {
    "Label": "core.release.label",
    "Plan": "project.bound_plan",
    "Project": "project.project",
    "Release": "core.release.result",
    "check": "project.reviews",
    "combine": "postprocess.combining",
    "connect": "remote.client",
    "explain": "advice.explanation",
    "init": "project.new_project",
    "open": "project.project",
    "predict": "project.samples",
    "sample": "project.samples",
}


def __getattr__(name: str) -> Any:
    """The engine is imported on first use, which keeps `import dither` and `dither --help` quick."""
    if name in ("client", "collect", "experimental", "learn"):
        return import_module(f"dither.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'dither' has no attribute {name!r}")
    import_module("dither._internal.report.display")  # which makes results printable
    return getattr(import_module(f"dither._internal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
