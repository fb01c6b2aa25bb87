"""A plan whose steps are a user's function.

Privacy. The function gets opaque handles and the meter, as any plan does, and the meter holds it to its charge. But
it is Python, and could look inside a handle or open the files. So the guarantee rests on trusting it, and the label
says so.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import Any

from dither._internal.core.bounding import Row, Units
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.mechanism import inside_plan
from dither._internal.core.noise import SeededSource
from dither._internal.core.ownership import PrivateData
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Accuracy, Answer, Outcome, Plan, Progress
from dither._internal.errors import InputError, ReleaseError
from dither._internal.experimental.results import table_of
from dither._internal.project.bound_plan import Plan as BoundPlan
from dither._internal.project.project import Project
from dither._internal.spec import Amount, ColumnSpec, During, Loss, ProjectSpec, find_name, listed

TRUSTED = (
    "This is a custom plan, which runs trusted code. Dither meters its mechanisms, but the guarantee holds only if "
    "that code lets nothing else from the data reach its result, and declares true sensitivities."
)
_EXAMPLES = {
    "text": "a",
    "integer": 1,
    "number": 1.0,
    "boolean": True,
    "date": date(2000, 1, 1),
    "timestamp": datetime(2000, 1, 1),
}


class Tables:
    """A plan's private tables by name. Each is read when it is first asked for."""

    def __init__(
        self, reads: Mapping[str, Sequence[str]], read: Callable[[str, Sequence[str]], Units]
    ) -> None:
        self._reads, self._read = reads, read
        self._known: dict[str, Units] = {}

    def __getitem__(self, table: str) -> Units:
        name = find_name(table, self._reads, "private table")
        if name not in self._known:
            self._known[name] = self._read(name, self._reads[name])
        return self._known[name]


Steps = Callable[[Tables, Meter], Any]


@dataclass(frozen=True, kw_only=True)
class CustomPlan(Plan):
    kind = "custom"

    reads: Mapping[str, Sequence[str]]
    function: Steps

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Running the custom plan", 0)
        try:
            return self._outcome(data.units, meter)
        except Exception as error:
            # Its message may quote a private value, so it is left to the traceback that only the steward sees.
            raise ReleaseError(
                f"The custom plan raised {type(error).__name__} on the real data, and its charge stays. Whether it "
                "raises must not depend on the data: find the cause with `dither audit replay`, which is free."
            ) from error

    def preflight_checked(self, spec: ProjectSpec) -> "CustomPlan":
        """With the accuracy seen on made-up tables. That finds mistakes before the charge, from public facts."""
        for count, setting in ((1, "one made-up unit"), (0, "empty tables")):

            def read(table: str, columns: Sequence[str], count: int = count) -> Units:
                row = Row({name: _example(spec.tables[table].columns[name]) for name in columns})
                return Units([[row]] * count, tuple(columns), made_up=True)

            meter = Meter(self.cost, SeededSource(0))
            try:
                outcome = self._outcome(read, meter)
            except Exception as error:
                raise InputError(
                    f"In a rehearsal on {setting}, the {self.request} raised {type(error).__name__}: "
                    f"{str(error).rstrip('.')}. A plan must give an answer within its charge on any data. "
                    "Nothing was spent."
                ) from error
        mechanisms = list(dict.fromkeys(step.mechanism for step in meter.steps))
        return replace(self, accuracy=outcome.accuracy, mechanisms=mechanisms)

    def _outcome(self, read: Callable[[str, Sequence[str]], Units], meter: Meter) -> Outcome:
        outside = inside_plan.set(True)
        try:
            with warnings.catch_warnings(action="ignore"):  # one unit's rows can set one off
                table = table_of(self.function(Tables(self.reads, read), meter))
        finally:
            inside_plan.reset(outside)
        stated = dict.fromkeys(
            (step.purpose, step.margin, step.accuracy) for step in meter.steps if step.accuracy
        )
        accuracy = [
            Accuracy(column=purpose, margin=margin, description=words) for purpose, margin, words in stated
        ]
        return Outcome({self.names[0]: Answer(table, table.names)}, accuracy, self.notes)


def custom_plan(
    project: Project,
    function: Steps,
    *,
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount = 0,
    reads: Mapping[str, Sequence[str]] | None = None,
    during: During = None,
) -> BoundPlan:
    """Plan to release what `function(tables, meter)` returns: a dictionary of values or columns, or a list of rows.

    The whole cost is charged, whatever the function uses. `reads` lists the columns it needs from each private
    table, and defaults to all. The function is first tried on made-up tables, so it runs more than once.
    """
    if not callable(function):
        raise InputError("A custom plan is a function of two arguments: the tables and the meter.")
    title = getattr(function, "__name__", type(function).__name__)

    def make(warehouse: Warehouse, cost: Loss) -> CustomPlan:
        plan = CustomPlan(
            request=f"custom plan {title}",
            identity=title,
            reusable=False,
            cost=cost,
            reads=_columns_read(warehouse.spec, reads),
            names=["result"],
            notes=[TRUSTED],
            function=function,
        )
        return plan.preflight_checked(warehouse.spec)

    gates = partial(project._gate, during)
    warehouse = gates().warehouse
    return BoundPlan(
        make(warehouse, warehouse.spec.budget.loss.portion(epsilon, rho, delta)), warehouse.spec, gates
    )


def _columns_read(spec: ProjectSpec, reads: Mapping[str, Sequence[str]] | None) -> dict[str, list[str]]:
    """Of each private table, under their declared names. A table with none named is read by its first."""
    private = {name: list(table.columns) for name, table in spec.tables.items() if not table.public}
    wanted = {}
    for table, columns in (private if reads is None else reads).items():
        name = find_name(table, private, "private table")
        found = (find_name(column, private[name], "column", name) for column in listed(columns))
        wanted[name] = list(dict.fromkeys(found)) or private[name][:1]
    if not wanted:
        raise InputError("A plan reads at least one private table. Leave `reads` out to read them all.")
    return wanted


def _example(column: ColumnSpec) -> Any:
    return (column.values or column.bounds or [_EXAMPLES[column.type]])[0]
