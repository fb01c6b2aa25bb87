"""Splitting a report between two aggregators, which can add reports up without seeing one.

Privacy. Share A is a fresh seed. Share B is the report's tally minus that seed's SHAKE128 stream, modulo 2^32, and
so looks uniform without the seed. Together they give the report's tally, which is already randomised.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.noise import Source
from dither._internal.kinds.collect.trusted.methods.method import Method
from dither._internal.kinds.collect.trusted.payloads import Rows, uniform_rows

SEED = 32  # bytes
WORD = 4

Vectors = NDArray[np.uint32]


def expanded(seeds: Rows, cells: int) -> Vectors:
    stream = b"".join(hashlib.shake_128(seed.tobytes()).digest(WORD * cells) for seed in seeds)
    return np.frombuffer(stream, ">u4").reshape(len(seeds), cells).astype(np.uint32)


def split(source: Source, method: Method, payloads: Rows) -> tuple[Rows, Rows]:
    tallies = np.zeros((len(payloads), method.cells), np.int64)
    for tally, payload in zip(tallies, payloads, strict=True):
        method.add(tally, payload[None])
    seeds = uniform_rows(source, len(payloads), SEED)
    return seeds, (tallies.astype(np.uint32) - expanded(seeds, method.cells)).astype(">u4").view(np.uint8)
