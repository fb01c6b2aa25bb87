"""Stored collections, reports and states still open, and are what docs/collect-formats.md says they are.

The reports were made at so large an epsilon that each is certain, given its public choices.
"""

import base64
import hashlib
import re
import shutil
import struct
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest

from dither import BudgetError, DitherError
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.collect.trusted import batches
from dither._internal.kinds.collect.trusted.methods import METHODS
from dither._internal.kinds.collect.trusted.reports import send
from dither.client import Client, Collection
from dither.collect import estimate


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "fixtures" / "collect-1", tmp_path / "stored")


def identity(spec):
    stated = {key: value for key, value in spec.items() if key != "settings"}
    stated |= {f"settings.{key}": value for key, value in spec.get("settings", {}).items()}
    items = [
        (key, item)
        for key, value in sorted(stated.items())
        for item in (value if type(value) is list else [value])
    ]
    texts = [(key, f"{item:f}" if type(item) is Decimal else str(item)) for key, item in items]
    return hashlib.sha256("".join(f"{k}={len(t.encode())}:{t}\n" for k, t in texts).encode()).hexdigest()[:16]


def mixed(key, j):
    z = (key + (j + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def as_documented(spec, payload):
    """Whether the payload says "dog", which is at place 1, or the top of the bounds."""

    def number(start, end):
        return int.from_bytes(payload[start:end])

    def key(text):
        return int.from_bytes(hashlib.sha256(f"{spec['salt']}:{text}".encode()).digest()[:8])

    def sketch(start, of):
        return number(start + 2, start + 4) == 0x8000 >> mixed(of, number(start, start + 2)) % 16

    match spec["method"]:
        case "response":
            return number(0, 3) == 1
        case "unary":
            return payload[0] in (0, 0x40)
        case "hashing":
            return number(9, 12) == sum((number(3 * i, 3 * i + 3) & 1) << i for i in range(3))
        case "hadamard":
            return number(0, 3) in (4, 6)
        case "sketch":
            return sketch(0, key("dog"))
        case "hadamard-sketch":
            return payload[4] == (number(2, 4) & mixed(key("dog"), number(0, 2)) % 16).bit_count() % 2
        case "rappor":
            return number(2, 6) == sum(
                {2**31 >> mixed(key("dog"), 2 * number(0, 2) + i) % 32 for i in (0, 1)}
            )
        case "words":
            a, b = [(5, 16), (8, 0)][payload[0]]
            return sketch(1, key("dog")) and sketch(5, mixed(key(""), ((key("dog") >> 56) * 28 + a) * 28 + b))
        case "mean":
            return payload[0] == 1
    return number(0, 4) == 0xFFC00040


@pytest.mark.parametrize("method", METHODS)
def test_stored_and_new_reports_are_as_documented(home, method):
    path, value = home / f"{method}.toml", 10 if METHODS[method].domain == "number" else "dog"
    spec = tomllib.loads(path.read_text("utf-8"), parse_float=Decimal)
    fresh = next(send(Collection.read(path), home / "new", SeededSource(0), "row", [value] * 8).blocks)[0]
    for line in ((home / f"{method}.txt").read_bytes() + fresh).decode().split():
        head, _, body = line.rpartition(":")
        assert head == f"dither:1:report:{identity(spec)}" and as_documented(
            spec, base64.b64decode(body)[16:]
        )
    found = estimate(path, home / f"{method}.txt", candidates=["cat", "dog"] if method == "words" else None)
    best = max(found.to_dicts(), key=lambda row: row["estimate"])
    assert found.label.collection.accepted == 8 and best["value"] in ("dog", "mean", "9 to 10")


def test_a_stored_client_keeps_its_answer_and_its_count(home):
    client = Client(home / "daily.toml", home / "daily.state")
    old, new = (
        base64.b64decode(line.split(":")[-1])
        for line in ((home / "daily.txt").read_text(), client.encode("dog"))
    )
    assert old[16:] == new[16:] and old[:16] != new[:16]
    with pytest.raises(BudgetError):
        client.encode("dog")


def add_up_again(home):
    collection = Collection.read(home / "split.toml")
    rosters = [home / "a.roster", home / "b.roster"]
    batches.add_up(collection, "a", [home / "a.shares"], rosters, home / "a.state", home / "again")


def test_stored_shares_sums_and_used_ids(home):
    seed, rest = (
        base64.b64decode((home / f"{s}.shares").read_text().split()[0].split(":")[-1])[16:] for s in "ab"
    )
    halves = struct.unpack(">3I", hashlib.shake_128(seed).digest(12)), struct.unpack(">3I", rest[:12])
    assert [sum(pair) % 2**32 for pair in zip(*halves, strict=True)] == [0, 1, 0]
    found = estimate(home / "split.toml", [home / "a.sum", home / "b.sum"])
    assert [row["estimate"] for row in found.to_dicts()] == [0, 3, 0]
    with pytest.raises(BudgetError, match="3 used in an earlier batch"):
        add_up_again(home)


READERS = {
    "daily.toml": lambda home: Collection.read(home / "daily.toml"),
    "daily.state": lambda home: Client(home / "daily.toml", home / "daily.state").encode("dog"),
    "a.state": add_up_again,
    "a.sum": lambda home: estimate(home / "split.toml", [home / "a.sum", home / "b.sum"]),
}


@pytest.mark.parametrize("name", READERS)
def test_a_newer_format_is_refused(home, name):
    path = home / name
    path.write_bytes(newer := re.sub(rb'(format"?\s*[:=]\s*)1', rb"\g<1>99", path.read_bytes(), count=1))
    with pytest.raises(DitherError, match=r"format 99.*Upgrade Dither"):
        READERS[name](home)
    assert path.read_bytes() == newer
