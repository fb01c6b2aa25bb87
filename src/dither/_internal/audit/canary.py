"""Membership inference against a synthesizer.

The synthesizer runs many times on one table, with and without a conspicuous made-up unit. Shadow runs teach an
attack which features of the synthetic rows give the canary away, and fresh runs count how often it succeeds. This is
the black-box audit with those features as the output, so its bound is valid in the same way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dither._internal.audit import STEWARD_ONLY
from dither._internal.audit.blackbox import LEAST_RUNS, Experiment
from dither._internal.audit.bounds import Bound, Claim
from dither._internal.audit.copies import Copy, scratch_release
from dither._internal.audit.hostile import made_up_unit
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Plan, Progress
from dither._internal.errors import InputError, WithheldError
from dither._internal.files import Column, column_of
from dither._internal.spec import NUMERIC, ColumnSpec

Rows = Sequence[Mapping[str, Any]]
Synthesizer = Callable[[list[dict[str, Any]]], Any]

_ROWS = 20  # of the canary, where a unit can have several
_MOST_COLUMNS = 45  # that get features of their own


def audit_canary(
    synthesizer: Plan | Synthesizer,
    copy: Copy,
    table: str,
    columns: Sequence[str],
    claim: Claim,
    runs: int,
    generator: np.random.Generator,
    progress: Progress,
) -> Bound:
    whole_number("The number of runs", runs, LEAST_RUNS, 100_000)
    declared = copy.spec.tables[table]
    # A function that is not shown whose rows are whose can only be held to its claim for one row.
    sees_units = isinstance(synthesizer, Plan) or declared.id_column in columns
    unit = made_up_unit(copy, lambda column, spec: column, _ROWS if sees_units else 1, generator)
    rows = unit[table]
    odd = (_outlier(copy.tables[table][title], declared.columns[title], len(rows)) for title in rows.names)
    unit[table] = replace(rows, columns=tuple(odd))
    known = [title for title in columns if title != declared.id_column]
    canary = dict(zip(known, unit[table].select(known).rows()[0], strict=True))
    with (
        _runner(synthesizer, copy, table, columns, generator) as without,
        _runner(synthesizer, copy.with_unit(unit), table, columns, generator) as within,
    ):
        titles = list(_features([], canary))
        experiment = Experiment(
            lambda side: list(_features((without, within)[side](), canary).values()),
            ("without the canary", "with the canary"),
            titles,
        )
        bound = experiment.bound(claim, runs, generator, progress)
    setting = (
        f"The canary is a made-up {copy.spec.unit.name} with {len(rows)} outlying row{'s' if len(rows) > 1 else ''}, "
        f"beside {np.unique(copy.owners[table]).size:,} real ones from {table}."
    ) + (" A guarantee for each row does not cover it." if len(rows) > 1 else "")
    return replace(bound, evidence=[setting, *bound.evidence], warning=STEWARD_ONLY)


def _outlier(column: Column, spec: ColumnSpec, rows: int) -> Column:
    """The rarest value that the declarations allow, or one that no one has."""
    seen = column.compressed()
    value: Any
    if spec.values or spec.type == "boolean":
        listed = seen.tolist()
        value = min(spec.values or (False, True), key=listed.count)
    elif spec.bounds:
        value = spec.bounds[1]
    elif spec.type == "text":
        value = "(canary)"
    elif spec.type in NUMERIC:
        value = min(2 * float(np.abs(seen.astype(float)).max(initial=0)) + 1, 2.0**53)
    else:
        value = "2999-12-31"
    return column_of([value] * rows, spec.type)


@contextmanager
def _runner(
    synthesizer: Plan | Synthesizer,
    copy: Copy,
    table: str,
    columns: Sequence[str],
    generator: np.random.Generator,
) -> Iterator[Callable[[], Rows]]:
    if not isinstance(synthesizer, Plan):
        real = copy.tables[table].select(columns).rows()
        yield lambda: _rows_of(synthesizer, [dict(zip(columns, row, strict=True)) for row in real])
        return
    with copy.written() as warehouse:

        def release() -> Rows:
            try:
                return scratch_release(synthesizer, warehouse, generator).to_dicts()
            except WithheldError:
                return []

        yield release


def _rows_of(synthesizer: Synthesizer, real: list[dict[str, Any]]) -> Rows:
    try:
        made = synthesizer(real)
        return [dict(row) for row in (made.to_dict("records") if hasattr(made, "to_dict") else made)]
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The synthesizer failed with {type(error).__name__}: {error}. It is given a list of rows, each a "
            "dictionary, and returns such a list or a pandas DataFrame."
        ) from error


def _features(rows: Rows, canary: Mapping[str, Any]) -> dict[str, float]:
    features, agreeing = {"the number of rows": float(len(rows))}, np.zeros(len(rows))
    each = {}
    for i, (title, value) in enumerate(canary.items()):
        cells = [row.get(title) for row in rows]
        same = np.array([cell == value for cell in cells], bool)
        agreeing += same
        if i < _MOST_COLUMNS:
            each[f"the number of rows with the canary's {title}"] = float(same.sum())
            if isinstance(value, int | float) and not isinstance(value, bool):
                numbers = [float(cell) for cell in cells if isinstance(cell, int | float | np.number)]
                each[f"the largest {title}"] = max(filter(lambda x: abs(x) < 1e100, numbers), default=0)
    features["the most columns in which a row agrees with the canary"] = float(agreeing.max(initial=0))
    features["the number of rows that agree with the canary in two columns or more"] = float(
        (agreeing > 1).sum()
    )
    return features | each
