"""Running a plan once for each period, with noise of its own.

Privacy. Each run sees one period's rows and has a meter of its own, so a unit, which lies in one period, meets
one run. No run is told anything about another.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from dither._internal.core.release import Answer, Outcome, Progress
from dither._internal.files import Table, unused_name
from dither._internal.spec import Days

MAX_RUNS = 1000


def run_each(
    periods: Sequence[Days], run: Callable[[Days, Progress], Outcome], progress: Progress
) -> Outcome:
    """The runs' tables one below another, with each period's first day in front."""
    outcomes = []
    for done, days in enumerate(periods):
        progress(f"Measuring {days}", done / len(periods))
        outcomes.append(run(days, lambda *_: None))
    last = outcomes[-1]
    answers = {
        name: _stacked(periods, [outcome.answers[name] for outcome in outcomes]) for name in last.answers
    }
    note = f"Each period was measured apart. The accuracy and mechanisms shown are those of {periods[-1]}."
    return replace(last, answers=answers, model=None, notes=[*last.notes, note])


def _stacked(periods: Sequence[Days], answers: Sequence[Answer]) -> Answer:
    title = unused_name("period", answers[0].with_intervals.names)
    tables = (
        Table.single(title, [days.first] * len(answer.with_intervals), "date").beside(answer.with_intervals)
        for days, answer in zip(periods, answers, strict=True)
    )
    return Answer(reduce(Table.above, tables), (title, *answers[0].asked))
