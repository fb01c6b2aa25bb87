"""Private estimators in the style of scikit-learn. They need the extra `learn`, and are imported on first use."""

from typing import TYPE_CHECKING, Any

from dither._internal.errors import needing

if TYPE_CHECKING:
    from dither._internal.project.estimators import LinearRegression, LogisticRegression, NaiveBayes, load

__all__ = ["LinearRegression", "LogisticRegression", "NaiveBayes", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dither.learn' has no attribute {name!r}")
    with needing("learn", f"dither.learn.{name}"):
        from dither._internal.project import estimators
    return getattr(estimators, name)


def __dir__() -> list[str]:
    return __all__
