"""Randomness for work that may be done twice, and must come out the same both times."""

import hashlib

from dither._internal.core.noise.source import Source

SECRET_BYTES = 32


class KeyedSource(Source):
    """SHAKE-256 in counter mode. Under a secret from a `Source`, each numbered stream is independent of the rest."""

    def __init__(self, secret: bytes, stream: int) -> None:
        self._key, self._reads = secret + stream.to_bytes(8), 0

    def read(self, count: int) -> bytes:
        self._reads += 1
        return hashlib.shake_256(self._key + self._reads.to_bytes(8)).digest(count)
