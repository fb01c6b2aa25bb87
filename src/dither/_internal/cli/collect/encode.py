"""Encoding from the command line. One value needs only the light client, so the rest is imported late."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dither._internal.cli.console import abandon_output, say, tell_steward
from dither._internal.errors import InputError, ReleaseError
from dither._internal.kinds.collect import wire
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted.reports import Sent, send
from dither._internal.kinds.collect.trusted.state import files_of
from dither._internal.spec import Layout

_HOLDS = {"report": "reports", "share-a": "shares for aggregator A", "share-b": "shares for aggregator B"}


def encode_value(spec: Path, state: Path, value: str | None, outputs: Sequence[Path]) -> None:
    collection = Collection.read(spec)
    targets = _targets(collection, outputs, [spec, *files_of(state)])
    _deliver(lambda: send(collection, state.expanduser(), None, "client", [value]), targets)


def encode_file(
    spec: Path,
    state: Path,
    file: Path,
    column: str,
    unit: str | None,
    layout: Layout,
    outputs: Sequence[Path],
) -> None:
    from dither._internal.kinds.collect.trusted.columns import read_columns
    from dither._internal.kinds.collect.trusted.methods.listed import Listed

    collection = Collection.read(spec)
    method = collection._method
    targets = _targets(collection, outputs, [spec, file, *files_of(state)])
    numbers = [column] if method.domain == "number" else []
    wanted = [column, *filter(None, [unit])]
    table = read_columns(file, wanted, layout, tell_steward, numbers=numbers, spelled=True, unit=unit)
    owned = table.take(~np.ma.getmaskarray(table.columns[1])) if unit else table
    if not len(owned):
        raise InputError(
            f"{file} has no rows{' with a unit' if unit else ''}, so there is nothing to encode."
        )
    values, names = owned.columns[0].tolist(), owned.columns[1].tolist() if unit else None
    if isinstance(method, Listed) and (odd := int((method.codes(values) == len(method.terms.values)).sum())):
        tell_steward(f"{odd:,} of {len(values):,} values are missing or not listed.", odd > len(values) / 2)
    sent = _deliver(
        lambda: send(collection, state.expanduser(), None, "unit" if unit else "row", values, names),
        targets,
    )
    left_out = {"had no unit": len(table) - len(owned), "were past their unit's cap": len(owned) - sent.count}
    say(" ".join([f"Encoded {sent.count:,} rows.", *(f"{n:,} {why}." for why, n in left_out.items() if n)]))
    if sent.stale:
        tell_steward(
            f"{sent.stale:,} reports repeat an earlier answer, as their unit remembers no more.", False
        )


def _targets(collection: Collection, outputs: Sequence[Path], kept: Sequence[Path]) -> list[Path]:
    """Refuse now what would fail after the charge. Two shares are never printed, as they would travel together."""
    targets = [path.expanduser() for path in outputs]
    if collection.trust != "two-aggregator":
        if len(targets) > 1:
            raise InputError("Give -o only once.")
    elif len(targets) != 2 or targets[0].resolve() == targets[1].resolve():
        raise InputError("Give -o twice: a file for aggregator A, and then another for B.")
    kinds = ["share-a", "share-b"] if collection.trust == "two-aggregator" else ["report"]
    for path, kind in zip(targets, kinds, strict=False):
        if any(path.resolve() == own.expanduser().resolve() for own in kept):
            raise InputError(f"{path} is one of this command's inputs. Write somewhere else.")
        if path.suffix.lower() == ".gz" or (path.exists() and not path.is_file()):
            raise InputError(f"Reports are added to a plain text file, and {path} is not one. Name another.")
        folder = path.resolve().parent
        if not folder.is_dir() or not os.access(path if path.exists() else folder, os.R_OK | os.W_OK):
            raise InputError(f"Cannot write {path}. Check that its folder exists and is writable.")
        if path.is_file() and path.stat().st_size:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                start = file.read(32)
            if not start.startswith(f"dither:{wire.VERSION}:{kind}:"):
                raise InputError(f"{path} holds something other than {_HOLDS[kind]}. Name another file.")
    return targets


def _deliver(charge: Callable[[], Sent], targets: Sequence[Path]) -> Sent:
    """Adds to the files, since the reports in them have been paid for and cannot be made again."""
    sent = charge()
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("a+b")) for path in targets]
            for file in files:
                if file.tell() and file.seek(-1, os.SEEK_END) and file.read(1) != b"\n":
                    file.write(b"\n")  # or a line that a kill cut short would spoil the next one
            for block in sent.blocks:
                if not files:
                    print(block[0].decode(), end="", flush=True)
                for file, lines in zip(files, block, strict=False):
                    file.write(lines)
                    file.flush()
    except OSError as error:
        if not targets:
            abandon_output()
        raise ReleaseError(
            f"Cannot write the reports: {error.strerror}. They were charged, and that stays."
        ) from None
    return sent
