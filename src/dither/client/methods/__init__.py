"""The randomisers. Each states its privacy argument, and says how its reports add up."""

from dither.client.methods.listed import Hadamard, LocalHashing, RandomizedResponse, Unary
from dither.client.methods.method import Method, Terms
from dither.client.methods.numeric import Histogram, Mean
from dither.client.methods.rappor import Rappor
from dither.client.methods.sketches import CountMeanSketch, HadamardSketch
from dither.client.methods.words import Words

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

__all__ = ["METHODS", "Method", "Terms"]
