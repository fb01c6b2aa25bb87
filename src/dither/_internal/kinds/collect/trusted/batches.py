"""The parties that hide each report in a crowd: a shuffler, or two aggregators.

Privacy. What leaves is a function of the unordered payloads of at least `min_batch` reports, none of which is in
another batch. That is what `core.accounting.shuffling` assumes. The ids are on disk before any of the batch leaves
the temporary folder.
"""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Literal

import numpy as np
from pydantic import Field

from dither._internal.atomic import replacing
from dither._internal.core.noise import Source
from dither._internal.errors import BudgetError, InputError, require_format
from dither._internal.kinds.collect import wire
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted import shares
from dither._internal.kinds.collect.trusted.intake import Intake, intake, rejections
from dither._internal.kinds.collect.trusted.payloads import Counts, uniform_rows
from dither._internal.kinds.collect.trusted.used_ids import holding
from dither._internal.spec import Section

Side = Literal["a", "b"]

_SHARES: dict[Side, wire.Kind] = {"a": "share-a", "b": "share-b"}
_ROSTERS: dict[Side, wire.Kind] = {"a": "roster-a", "b": "roster-b"}
_MAX_SUM = 2_000_000  # bytes
_BLOCK = 1 << 20


class Sum(Section):
    """One aggregator's total of one batch. Alone, it is uniformly random."""

    format: Literal[1] = 1
    collection: str
    side: Side
    reports: int = Field(ge=1, lt=2**31)
    batch: str  # the exclusive or of its ids, by which the two halves find each other
    totals: list[Annotated[int, Field(ge=0, lt=2**32)]]


def shuffle(
    collection: Collection, files: Sequence[Path], state: Path, output: Path, source: Source | None = None
) -> Intake:
    """Write the payloads alone, in a random order and under new ids."""
    _require(collection, "shuffle")
    source = source or Source()
    with _batch(collection, "report", files, state, output) as (taken, file):
        for payloads in taken.shuffled(source):
            file.write(
                wire.lines(collection, "shuffled", uniform_rows(source, len(payloads), wire.ID), payloads)
            )
    return taken


def roster(collection: Collection, side: Side, files: Sequence[Path], state: Path, output: Path) -> Intake:
    """Write the ids that one aggregator could add up, for the other. A share may have been lost on its way."""
    _require(collection, "two-aggregator")
    with holding(state, collection, _SHARES[side]) as used, intake(collection, _SHARES[side]) as taken:
        taken.take(files, used.ids())
        if not taken.accepted:
            raise InputError(
                f"Those files have no new shares for aggregator {side}. {rejections(taken.rejected)} "
                "Check --side, and the collection."
            )
        with replacing(output) as draft, draft.open("wb") as file:
            for ids, _ in taken.records():
                file.write(wire.lines(collection, _ROSTERS[side], ids, ids[:, :0]))
    return taken


def add_up(
    collection: Collection,
    side: Side,
    files: Sequence[Path],
    rosters: Sequence[Path],
    state: Path,
    output: Path,
) -> Intake:
    """Write the sum of exactly the shares on both rosters, so that it fits the other's whatever has come since."""
    _require(collection, "two-aggregator")
    method = collection._method
    totals, batch = np.zeros(method.cells, np.uint32), np.zeros(wire.ID, np.uint8)
    step = max(1, (1 << 21) // method.cells)
    with _batch(collection, _SHARES[side], files, state, output, rosters) as (taken, file):
        if lacking := taken.agreed - taken.accepted:
            raise InputError(
                f"{lacking:,} shares on both rosters are not in these files, or were in an earlier batch, so the "
                "two sums would not fit. Nothing was used up. Give all the files that the roster was made from."
            )
        if taken.accepted > (most := (2**31 - 1) // method.reach):
            raise InputError(
                f"A sum can hold at most {most:,} of these reports. Add them up in several batches."
            )
        for ids, payloads in taken.records():
            batch ^= np.bitwise_xor.reduce(ids, axis=0)
            for part in (payloads[start : start + step] for start in range(0, len(payloads), step)):
                vectors = shares.expanded(part, method.cells) if side == "a" else part.copy().view(">u4")
                totals += vectors.sum(axis=0, dtype=np.uint32)
        found = Sum(
            collection=collection.id,
            side=side,
            reports=taken.accepted,
            batch=batch.tobytes().hex(),
            totals=totals.tolist(),
        )
        file.write(found.model_dump_json().encode() + b"\n")
    return taken


@contextmanager
def _batch(
    collection: Collection,
    kind: wire.Kind,
    files: Sequence[Path],
    state: Path,
    output: Path,
    rosters: Sequence[Path] = (),
) -> Iterator[tuple[Intake, IO[bytes]]]:
    with holding(state, collection, kind) as used, intake(collection, kind) as taken:
        if output.exists():
            raise InputError(f"{output} exists, and a batch cannot be made again. Choose another name.")
        taken.take(files, used.ids(), rosters)
        require_crowd(collection, taken.accepted, taken.rejected)
        with tempfile.TemporaryFile() as staged:
            yield taken, staged
            size = staged.tell()
            staged.seek(0)
            with replacing(output) as draft, draft.open("wb") as file:
                # Take the room first, so that a full disk uses nothing up.
                for start in range(0, size, _BLOCK):
                    file.write(bytes(min(_BLOCK, size - start)))
                file.seek(0)
                used.add(ids for ids, _ in taken.records())
                shutil.copyfileobj(staged, file)


def _require(collection: Collection, trust: str) -> None:
    if collection.trust != trust:
        raise InputError(
            f"This step is for a collection whose trust is {trust}, and {collection.name!r} has {collection.trust}. "
            "See `dither collect --help` for its steps."
        )


def require_crowd(collection: Collection, count: int, rejected: Counter[str]) -> None:
    if count < (collection.min_batch or 0):
        raise BudgetError(
            f"This batch has {count:,} reports, and clients were promised a crowd of at least "
            f"{collection.min_batch:,}. {rejections(rejected)} Nothing was used up. Try again with more."
        )


def joined(collection: Collection, files: Sequence[Path]) -> tuple[Counts, int]:
    """The tally and the number of reports, from both halves of each batch. A copy of a half is passed over."""
    method, tally, count = collection._method, collection._method.empty(), 0
    halves: dict[tuple[str, int], dict[Side, Path]] = {}
    for file in files:
        found = _read_sum(collection, file)
        halves.setdefault((found.batch, found.reports), {}).setdefault(found.side, file)
    for (_, reports), pair in halves.items():
        if len(pair) < 2:
            raise InputError(
                f"{next(iter(pair.values()))} is half of a batch, and no other file is its other half. Give the "
                "other aggregator's sum of the same reports."
            )
        require_crowd(collection, reports, Counter())
        first, second = (np.array(_read_sum(collection, file).totals, np.uint32) for file in pair.values())
        whole = (first + second).view(np.int32).astype(np.int64)
        if np.abs(whole).max() > reports * method.reach:
            raise InputError(
                f"{pair['a']} and {pair['b']} add up to more than {reports:,} reports could. A client sent false "
                "shares, or a file is damaged, and there is no telling which. Leave this batch out."
            )
        tally, count = tally + whole, count + reports
    return tally, count


def _read_sum(collection: Collection, path: Path) -> Sum:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_MAX_SUM))
        if isinstance(content, dict) and type(version := content.get("format")) is int:
            require_format(path, version, 1)
        found = Sum.model_validate(content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{path} is not an aggregator's sum. Give the files that `dither collect sum` wrote, and no shares."
        ) from None
    if found.collection != collection.id or len(found.totals) != collection._method.cells:
        raise InputError(f"{path} is a sum for another collection. Leave it out.")
    return found
