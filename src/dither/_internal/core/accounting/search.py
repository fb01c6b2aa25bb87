"""Searching along a monotone condition. The value returned is always one at which the condition was seen to hold."""

from collections.abc import Callable


def boundary(holds: Callable[[float], bool], safe: float, unsafe: float, steps: int = 60) -> float:
    """The value nearest to `unsafe` that `holds`, or else `safe`, which must hold."""
    for _ in range(steps):
        middle = (safe + unsafe) / 2
        safe, unsafe = (middle, unsafe) if holds(middle) else (safe, middle)
    return safe
