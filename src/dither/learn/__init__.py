"""Private models. Importing this package imports no PyTorch or scikit-learn; the modules that need them come late."""

from typing import TYPE_CHECKING, Any

from dither.errors import needing

if TYPE_CHECKING:
    from dither.learn.classical.estimators import LinearRegression, LogisticRegression, NaiveBayes, load

__all__ = ["LinearRegression", "LogisticRegression", "NaiveBayes", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dither.learn' has no attribute {name!r}")
    with needing("learn", f"dither.learn.{name}"):
        from dither.learn.classical import estimators
    return getattr(estimators, name)
