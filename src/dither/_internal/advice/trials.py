"""Running a plan, with its noise, on rows that are public already.

Privacy. Nothing is charged, so the warehouse must hold only released synthetic rows and public tables. The caller
vouches for that.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from dither._internal.core.gate.periods import run_each
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.core.ownership import Reads
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Outcome, Plan, Progress
from dither._internal.spec import Days

Trial = Callable[[Plan, int], Outcome]
"""Runs a plan with the noise of a seed."""


@contextmanager
def trials_on(copy: Warehouse, reads: Reads, each: bool) -> Iterator[Trial]:
    """The tables are opened once for all the trials. With `each`, a trial measures every period apart."""
    with copy.check(reads) as checked, np.errstate(all="ignore"):

        def trial(plan: Plan, seed: int) -> Outcome:
            source = SeededSource(seed)

            def run(days: Days | None, progress: Progress) -> Outcome:
                if days:
                    checked.narrow(days)
                return plan.run(checked.data, Meter(plan.cost, source), progress)

            if each and copy.days and (period := copy.spec.unit.period):
                return run_each(copy.days.split(period), run, lambda *_: None)
            return run(None, lambda *_: None)

        yield trial
