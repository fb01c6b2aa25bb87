"""The only source of privacy randomness: exact samplers on cryptographic bytes."""

from dither._internal.noise.bits import biased_bytes
from dither._internal.noise.samplers import (
    bernoulli,
    discrete_gaussian,
    discrete_laplace,
    exponential_choice,
    randomized_response,
)
from dither._internal.noise.single import one_gaussian, one_laplace
from dither._internal.noise.source import BulkSource, Integers, SeededSource, Source

__all__ = [
    "BulkSource",
    "Integers",
    "SeededSource",
    "Source",
    "bernoulli",
    "biased_bytes",
    "discrete_gaussian",
    "discrete_laplace",
    "exponential_choice",
    "one_gaussian",
    "one_laplace",
    "randomized_response",
]
