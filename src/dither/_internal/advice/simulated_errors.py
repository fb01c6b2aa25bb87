"""A query's errors, measured by running it with noise on released synthetic rows.

Privacy. The rehearsal's warehouse holds the synthetic table and the public ones, and has no path to a private file.
"""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from dither._internal.core import sql
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.core.ownership.engines import on_this_machine
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Outcome, Progress, Release
from dither._internal.core.sql.relations import table_sql
from dither._internal.errors import InputError
from dither._internal.files import Connection, quote
from dither._internal.kinds.query.plan import QueryPlan
from dither._internal.kinds.query.planning import plan_query
from dither._internal.kinds.query.profiles import Profile
from dither._internal.spec import Loss, ProjectSpec, TableSpec, rough

_TRIALS = (3, 20)  # the fewest and the most
_VALUES = 100  # trials stop once they have given this many rows of answers
_ROWS = 2_000_000  # or have read this many

Rows = Sequence[Sequence[Any]]


class Errors(NamedTuple):
    margins: dict[str, float | None]
    relative: dict[str, float | None]
    groups_shown: float | None


def rehearse(
    warehouse: Warehouse,
    table: str,
    copy: Release,
    text: str,
    offers: Sequence[Loss],
    profiles: Mapping[str, Profile],
    progress: Progress,
) -> list[Errors]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "synthetic.parquet"
        copy.write(path)
        rows = copy._table(None, False)
        spec = _twin(warehouse.spec, table, path, rows.names)
        stage = replace(warehouse, spec=spec, frames={}, work=Path(folder) / "work")
        try:
            plans = [plan_query(text, stage, offer, profiles) for offer in offers]
        except InputError as error:
            raise InputError(
                f"Release {copy.label.release} lacks something that the query needs. {error}"
            ) from None
        with stage.check(plans[0].reads) as checked:
            truths = _exact(checked.connection, spec, plans[0])
            wanted = _VALUES // max(1, min(map(len, truths.values())))
            trials, errors = int(np.clip(min(wanted, _ROWS // max(1, len(rows))), *_TRIALS)), list[Errors]()
            for plan in plans:
                progress(f"Rehearsing at {plan.cost}", len(errors) / len(plans))
                meters = (Meter(plan.cost, SeededSource(seed)) for seed in range(trials))
                errors.append(
                    _errors([plan.run(checked.data, meter, lambda *_: None) for meter in meters], truths)
                )
            return errors


def _twin(spec: ProjectSpec, name: str, path: Path, titles: Sequence[str]) -> ProjectSpec:
    real = spec.tables[name]
    if real.id_column and real.id_column not in titles:
        raise InputError(
            f"The synthetic copy has no {real.id_column}, so its rows have no units. Choose another."
        )
    columns = {title: real.columns[title] for title in titles if title in real.columns}
    twin = TableSpec(path=str(path), unit=real.id_column, row_unit=real.row_unit, columns=columns)
    public = {title: table for title, table in spec.tables.items() if table.public}
    return on_this_machine(spec).model_copy(update={"tables": {name: twin, **public}})


def _exact(connection: Connection, spec: ProjectSpec, plan: QueryPlan) -> dict[str, Rows]:
    """Each statement's answer without noise. The SQL has passed the allow-list, and the rows are public."""
    with connection.cursor() as cursor:  # its temporary views are not seen by the plans
        for name in plan.reads:
            fields = ", ".join(f"f{i} AS {quote(title)}" for i, title in enumerate(spec.tables[name].columns))
            cursor.execute(f"CREATE TEMP VIEW {quote(name)} AS SELECT {fields} FROM {table_sql(name)}")
        try:
            answers = [cursor.execute(tree.sql("duckdb")).fetchall() for _, tree in sql.parse(plan.request)]
        except duckdb.Error as error:
            problem = str(error).splitlines()[0]
            raise InputError(f"The query has no exact answer on the synthetic rows: {problem}") from None
    return dict(zip(plan.names, answers, strict=True))


def _errors(outcomes: Sequence[Outcome], truths: Mapping[str, Rows]) -> Errors:
    """A few trials can miss the tail of the noise, so no margin is put below the release's own interval."""
    # Each column's errors, with their true values.
    pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    shown = wanted = 0
    for outcome in outcomes:
        for name, answer in outcome.answers.items():
            noised = [
                i for i, title in enumerate(answer.asked) if f"{title}_low" in answer.with_intervals.names
            ]
            exact, noisy = _by_key(truths[name], noised), _by_key(answer.table(False).rows(), noised)
            both = exact.keys() & noisy.keys()
            if len(noised) < len(answer.asked):
                shown, wanted = shown + len(both), wanted + len(exact)
            for i in noised:
                values = [(noisy[key][i], exact[key][i]) for key in both]
                pairs[(f"{name}." if len(truths) > 1 else "") + answer.asked[i]] += [
                    (abs(got - float(true)), abs(float(true)))
                    for got, true in values
                    if None not in (got, true)
                ]
    margins: dict[str, float | None] = {}
    for title, found in pairs.items():
        stated = [
            i.margin for o in outcomes for i in o.accuracy if i.column == title and i.margin is not None
        ]
        measured = _quantile([error for error, _ in found], 0.95)
        margins[title] = None if measured is None else max(measured, _quantile(stated, 0.5) or 0)
    return Errors(
        margins,
        {
            title: _quantile([error / true for error, true in found if true], 0.5)
            for title, found in pairs.items()
        },
        shown / wanted if wanted else None,
    )


def _by_key(rows: Rows, noised: Sequence[int]) -> dict[tuple[Any, ...], Sequence[Any]]:
    keyed = {tuple(cell for i, cell in enumerate(row) if i not in noised): row for row in rows}
    if len(keyed) < len(rows):
        raise InputError("Noisy rows cannot be matched with exact ones. Select every column of the GROUP BY.")
    return keyed


def _quantile(values: Sequence[float], share: float) -> float | None:
    finite = [value for value in values if np.isfinite(value)]
    return rough(np.quantile(finite, share), 3) if finite else None
