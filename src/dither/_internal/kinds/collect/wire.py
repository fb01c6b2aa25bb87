"""Reports as lines of text, each with one spelling: `dither:1:KIND:COLLECTION:BASE64`.

The last part holds an id and the payload. Ids are drawn afresh for each report, so they link nothing.
"""

import binascii
from typing import Literal

import numpy as np

from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted.payloads import Rows

VERSION = 1
ID = 16  # bytes

Kind = Literal["report", "shuffled", "share-a", "share-b", "roster-a", "roster-b"]


def prefix(collection: Collection, kind: Kind) -> bytes:
    return f"dither:{VERSION}:{kind}:{collection.id}:".encode()


def body_width(payload: int) -> int:
    """Zeros fill the id and the payload up to a multiple of three bytes, so that Base64 needs no padding."""
    return -(-(ID + payload) // 3) * 3


def lines(collection: Collection, kind: Kind, ids: Rows, payloads: Rows) -> bytes:
    start, (count, width) = prefix(collection, kind), payloads.shape
    bodies = np.zeros((count, body_width(width)), np.uint8)
    bodies[:, :ID], bodies[:, ID : ID + width] = ids, payloads
    spelled = np.frombuffer(binascii.b2a_base64(bodies.data, newline=False), np.uint8)
    text = np.empty((count, len(start) + bodies.shape[1] // 3 * 4 + 1), np.uint8)
    text[:, : len(start)], text[:, -1] = np.frombuffer(start, np.uint8), ord("\n")
    text[:, len(start) : -1] = spelled.reshape(count, bodies.shape[1] // 3 * 4)
    return text.tobytes()
