"""The plan that counts how many units are on a submitted list of ids.

Privacy. The list is public, and may be crafted. The count has sensitivity 1 for every list
(`trusted.matched_units`), and always gets noise: there is no least size of list or of match whose refusal could give
a unit away. Lists that differ are different requests, and each is charged.
"""

import hashlib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral

import numpy as np

from dither._internal.core.mechanisms import Meter, PreviewMeter
from dither._internal.core.ownership import Catalog, PrivateData
from dither._internal.core.release import Accuracy, Answer, Options, Outcome, Plan, Progress
from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.attribution import arguments
from dither._internal.kinds.attribution.trusted.matched_units import distinct_ids, matched_units
from dither._internal.spec import ProjectSpec

MAX_IDS = 1_000_000
MAX_ID_LENGTH = 320
_ID_SECONDS = 3e-5  # to bring an id of up to 200 bytes to its one spelling
_MISS = 0.05
_NAME = "matches"


@dataclass(frozen=True, kw_only=True)
class MatchPlan(Plan):
    kind = "match"

    table: str
    column: str
    ids: Table = field(repr=False)
    most: float  # that can match, as far as public facts say
    margin: int

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        progress("Matching ids", 0)
        count = matched_units(data, self.table, self.column, self.ids)
        noisy = meter.add_noise(count, meter.left.amount, "count the matches").values
        ends = (np.clip(noisy + shift, 0, self.most) for shift in (0, -self.margin, self.margin))
        names = (_NAME, f"{_NAME}_low", f"{_NAME}_high")
        table = Table(names, ("integer",) * 3, tuple(column_of(end, "integer") for end in ends))
        return Outcome({"result": Answer(table, (_NAME,))}, self.accuracy, self.notes)


def id_column(spec: ProjectSpec, table: object, column: object) -> tuple[str, str]:
    """The table and the column that a list is matched against."""
    name = arguments.private_table(spec, table)
    if column is None and (column := spec.tables[name].unit) is None:
        raise InputError(f"{name} has no unit column. Name the column that holds the ids, with --column.")
    return name, arguments.column(spec, name, column, "--column", ("text", "integer"))


@dataclass(frozen=True)
class MatchOptions(Options):
    """Plan a count of the table's units that are on a list of ids, in the unit column or in another `column`."""

    table: str
    ids: Collection[str | int]
    _: KW_ONLY
    column: str | None = None

    def plan(self, catalog: Catalog) -> MatchPlan:
        spec, offered = catalog.spec, self.offered(catalog.spec)
        name, title = id_column(spec, self.table, self.column)
        listed = distinct_ids(_written(self.ids))
        if not len(listed):
            raise InputError(
                "The list has no ids. Give one or more, such as e-mail addresses or customer numbers."
            )
        cost = offered.without_delta()
        noise = PreviewMeter(cost).calibrate(1, cost.amount)
        margin = noise.tail(_MISS / 2)
        one_each = title == spec.tables[name].unit and not spec.unit.period
        return MatchPlan(
            request=f"count each {spec.unit.title} in {name} whose {title} is on a list of {len(listed):,} ids",
            identity=[
                name,
                title,
                hashlib.sha256(json.dumps(listed["id"].data.tolist()).encode()).hexdigest(),
            ],
            cost=cost,
            unit_seconds=(catalog.unit_rows or 0) * _ID_SECONDS,
            reads={name: [title]},
            names=["result"],
            accuracy=[Accuracy(column=_NAME, margin=margin, description=f"Within ±{margin:,} (95%).")],
            mechanisms=[noise.name],
            notes=[
                "The list is not kept. The promise is about the table: whoever made the list knows who is on it."
            ],
            table=name,
            column=title,
            ids=listed,
            most=len(listed) if one_each else math.inf,
            margin=margin,
        )


def _written(ids: object) -> list[str]:
    """The ids as text. An error names an id's place and never the id, as errors get logged."""
    flat = getattr(ids, "ndim", 1) == 1
    if not flat or not isinstance(ids, Collection) or isinstance(ids, str | bytes | bytearray | Mapping):
        raise InputError(f"ids must be a list of texts or whole numbers, not {type(ids).__name__}.")
    if len(ids) > MAX_IDS:
        raise InputError(f"The list has {len(ids):,} ids; the limit is {MAX_IDS:,}. Count it in parts.")
    written = []
    for place, given in enumerate(ids, start=1):
        if isinstance(given, str):
            if len(given) > MAX_ID_LENGTH or arguments.NOT_TEXT.search(given):
                raise InputError(
                    f"Id {place:,} of the list is not valid text of at most {MAX_ID_LENGTH} characters. Remove it."
                )
            written.append(str(given))
        elif _is_whole(given):
            written.append(str(int(given)))
        elif not _is_missing(given):
            raise InputError(
                f"Id {place:,} of the list is neither text nor a whole number that is held exactly. Give it as text."
            )
    return written


def _is_missing(given: object) -> bool:
    """None, NaN or pandas' NA."""
    return (
        given is None or type(given).__name__ == "NAType" or (isinstance(given, float) and math.isnan(given))
    )


def _is_whole(given: object) -> bool:
    if isinstance(given, float):
        return given.is_integer() and abs(given) < 2**53
    return isinstance(given, Integral) and not isinstance(given, bool) and abs(int(given)) < 10**MAX_ID_LENGTH
