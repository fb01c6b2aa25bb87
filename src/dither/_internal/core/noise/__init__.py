"""The only source of privacy randomness: exact samplers on cryptographic bytes."""

from dither._internal.arrays import Integers
from dither._internal.core.noise.bits import biased_bytes
from dither._internal.core.noise.samplers import (
    bernoulli,
    discrete_gaussian,
    discrete_laplace,
    exponential_choice,
    exponential_choices,
    randomized_response,
)
from dither._internal.core.noise.single import one_gaussian, one_laplace
from dither._internal.core.noise.source import WORD_LIMIT, BulkSource, SeededSource, Source
