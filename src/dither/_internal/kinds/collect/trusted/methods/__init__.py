"""The randomisers. Each states its privacy argument, and says how its reports add up."""

from dither._internal.kinds.collect.trusted.methods.listed import (
    Hadamard,
    LocalHashing,
    RandomizedResponse,
    Unary,
)
from dither._internal.kinds.collect.trusted.methods.method import Method, Terms
from dither._internal.kinds.collect.trusted.methods.numeric import Histogram, Mean
from dither._internal.kinds.collect.trusted.methods.rappor import Rappor
from dither._internal.kinds.collect.trusted.methods.sketches import CountMeanSketch, HadamardSketch
from dither._internal.kinds.collect.trusted.methods.words import Words

METHODS: dict[str, type[Method]] = {
    "response": RandomizedResponse,
    "unary": Unary,
    "hashing": LocalHashing,
    "hadamard": Hadamard,
    "rappor": Rappor,
    "sketch": CountMeanSketch,
    "hadamard-sketch": HadamardSketch,
    "words": Words,
    "mean": Mean,
    "histogram": Histogram,
}
