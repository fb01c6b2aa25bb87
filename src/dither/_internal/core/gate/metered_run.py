"""Running a plan that has been charged, with a meter that holds it to the charge."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from dither._internal.core.gate.checkpoints import ResumingMeter
from dither._internal.core.gate.periods import run_each
from dither._internal.core.ledger import Charge
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import Source
from dither._internal.core.ownership.warehouse import Checked
from dither._internal.core.release import Outcome, Plan, Progress
from dither._internal.errors import InputError, ReleaseError, is_disk_full
from dither._internal.spec import Days, Period

_log = logging.getLogger("dither")


def measure(
    plan: Plan,
    checked: Checked,
    charge: Charge,
    period: Period | None,
    source: Source,
    progress: Progress,
    checkpoint: Path | None,
    can_finish: bool,
) -> tuple[Outcome, Meter]:
    meters = []
    again = " The same request finishes it, at no further cost." if can_finish else ""

    def run(days: Days | None, progress: Progress) -> Outcome:
        if days:
            checked.narrow(days)
        meters.append(
            ResumingMeter(charge.cost, source, checkpoint) if checkpoint else Meter(charge.cost, source)
        )
        return plan.run(checked.data, meters[-1], progress)

    try:
        with np.errstate(all="ignore"):  # a warning that one unit's values set off would reveal the unit
            if charge.claim.each and charge.claim.days and period:
                return run_each(charge.claim.days.split(period), run, progress), meters[-1]
            return run(None, progress), meters[-1]
    except (duckdb.Error, MemoryError, OSError) as error:
        # The engine's own message can quote a private value.
        cause = "the disk is full" if is_disk_full(error) else type(error).__name__
        advice = "Free some disk space" + (
            "" if is_disk_full(error) else ", or allow more memory with DITHER_MEMORY=8GB"
        )
        raise ReleaseError(
            f"Release {charge.release} failed while measuring ({cause}), and its charge stays. {advice}.{again}"
        ) from None
    except BaseException as error:
        if checkpoint and checkpoint.exists():
            again = " The same request goes on from its checkpoint, at no further cost."
        again = "" if isinstance(error, InputError) else again
        _log.warning("Release %d was stopped, and its charge stays.%s", charge.release, again)
        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends."""
    in_main = threading.current_thread() is threading.main_thread()
    if not (in_main and callable(signal.getsignal(signal.SIGINT))):
        yield
        return
    held: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            signal.raise_signal(signal.SIGINT)
