"""Running counts and sums, released after every batch under one charge."""

from dither.stream.accuracy import running_error

__all__ = ["running_error"]
