"""The options of a comparison."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Protocol, cast, get_args

import numpy as np

from dither._internal.core.bounding import LARGEST
from dither._internal.core.ownership import Audience, Catalog, Divisible
from dither._internal.core.release import Options
from dither._internal.core.sql.syntax import Node, canonical
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.kinds.compare.expressions import Expressions, Statistic, parse_expression
from dither._internal.kinds.compare.figures import Figures, compile_figures
from dither._internal.kinds.compare.label_notes import Wording
from dither._internal.kinds.compare.listing import MAX_GROUPS, Listing, control_key, name_of, typed_keys
from dither._internal.kinds.compare.plan import ComparePlan
from dither._internal.kinds.compare.preview import Preview
from dither._internal.kinds.compare.trusted.control import check_control
from dither._internal.spec import ProjectSpec, Value, find_name

_REMEDY = "Use fewer groups, declare their values and the bounds in dither.toml, or spend more."
_FEW_GROUPS = 8  # for a unit in no more than these, Laplace noise is better than Gaussian


class Range(Protocol):
    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...


class Profile(Protocol):
    """What `dither profile` released of a table."""

    @property
    def units(self) -> float: ...

    @property
    def ranges(self) -> Mapping[str, Range]: ...

    @property
    def found(self) -> Mapping[str, Mapping[str | None, float]]: ...


@dataclass(frozen=True)
class CompareOptions(Options):
    """Plan a comparison of groups on a figure for each unit, with differences, intervals and p-values.

    `by`, `value`, `per` and `where` are columns or SQL expressions. The `statistic` is the unit's sum of `value`,
    its mean, a rate, or the ratio of the sums of `value` and `per`.
    """

    table: str
    by: str
    value: str | None = None
    _: KW_ONLY
    statistic: str | None = None
    per: str | None = None
    where: str | None = None
    control: Value | None = None
    cap: float | None = None

    def plan(self, catalog: Catalog, profiles: Mapping[str, Profile]) -> ComparePlan:
        spec, asked = catalog.spec, self._expressions(catalog.spec)
        offered, cap = self.offered(spec), self._cap(asked.statistic)
        figures, profile = compile_figures(catalog, asked, cap), profiles.get(asked.table)
        control = None
        if self.control is not None:
            control = control_key(self.control, figures.key_facts.type, figures.listing)
        profiled = _profiled_groups(figures, asked.table, profile)
        selects = figures.listing is None and offered.delta > 0
        if not (figures.listing or selects or profiled):
            raise InputError(
                "Finding the groups in the data needs a delta above 0. Declare them instead, as "
                'values = ["a", "b"] for the column in dither.toml, or list them with --where "column IN (...)".'
            )
        listed = figures.listing or _listed(figures, control, [] if selects else list(profiled))
        may_be_gaussian = (
            offered.currency == "epsilon" and not figures.one_group and len(listed.keys) > _FEW_GROUPS
        )
        cost = offered if selects or may_be_gaussian else offered.without_delta()

        preview = Preview.of(figures, spec.unit.name, cost, selects)
        named = None if control is None else name_of(control.rows()[0][0])
        wording = Wording(spec.unit.name, figures, asked.statistic == "rate", named, preview.threshold)
        units = profile.units if profile else spec.unit.population
        size = None if asked.where else _group_size(figures, units, profiled)
        seen = profile.ranges.get(figures.value.origin or "") if profile else None
        check = None
        if control is not None:
            check = partial(check_control, figures.rows, figures.key, control, preview.least_group)
        return ComparePlan(
            request=self._described(asked.table, figures, named, cap),
            identity=[
                asked.table,
                asked.statistic,
                *(node and canonical(node) for node in asked.nodes),
                named,
                cap,
            ],
            cost=cost,
            reads=Divisible(figures.reads),
            names=["result"],
            accuracy=[preview.accuracy(size, (seen.low, seen.high) if seen else None)],
            mechanisms=preview.mechanisms,
            notes=wording.planned(),
            units_needed=preview.units_needed,
            audiences=[
                Audience(figures.rows, [figures.key], max(preview.threshold or 0, preview.least_group))
            ],
            check=check,
            remedy=_REMEDY,
            figures=figures,
            listed=listed,
            selects=selects,
            control=control,
            wording=wording,
        )

    def _expressions(self, spec: ProjectSpec) -> Expressions:
        table = find_name(self.table, spec.tables, "table")
        if spec.tables[table].public:
            raise InputError(f"{table} is public, so it has no units to compare. Name a private table.")
        default = "sum" if self.per is None else "ratio"
        statistic = find_name(str(self.statistic or default), get_args(Statistic), "statistic called")
        if self.per is not None and statistic != "ratio":
            raise InputError(
                f"--per is the denominator of a ratio. Leave out --statistic {statistic}, or --per."
            )
        if self.value is None and statistic != "sum" and self.per is None:
            raise InputError(
                f"A {statistic} needs something to measure. Give --value, such as --value amount."
            )
        if self.value is None and self.per is None and spec.tables[table].row_unit:
            raise InputError(
                "Each unit is one row, so rows cannot be compared. Give --value, such as --value age."
            )
        columns = spec.tables[table].columns

        def parsed(text: str | None, option: str) -> Node | None:
            return None if text is None else parse_expression(text, option, columns)

        return Expressions(
            table,
            parse_expression(self.by, "--by", columns),
            cast(Statistic, statistic),
            parsed(self.value, "--value"),
            parsed(self.per, "--per"),
            parsed(self.where, "--where"),
        )

    def _cap(self, statistic: Statistic) -> float | None:
        if self.cap is None:
            return None
        if statistic in ("rate", "ratio"):
            raise InputError(
                f"--cap limits a sum or a mean, and does not go with a {statistic}. Leave it out."
            )
        if not isinstance(self.cap, Real) or not abs(self.cap) < LARGEST:
            raise InputError(f"--cap must be a number, not {self.cap!r}.")
        return float(self.cap)

    def _described(self, table: str, figures: Figures, control: str | None, cap: float | None) -> str:
        parts = [
            f"compare {figures.value.title}",
            f"per {figures.per.title}" if figures.per else "",
            "" if cap is None else f"capped at {cap:,.12g}",
            f"in {table}",
            f"where {self.where.strip()}" if self.where else "",
            f"by {self.by.strip()}",
            "" if control is None else f"against {control}",
        ]
        return " ".join(filter(None, parts))


def _profiled_groups(figures: Figures, table: str, profile: Profile | None) -> Mapping[str | None, float]:
    """The values that a profile found in the column of the groups, and their numbers of units."""
    origin = figures.key_facts.origin
    return profile.found.get(origin[1], {}) if profile and origin and origin[0] == table else {}


def _listed(figures: Figures, control: Table | None, profiled: list[str | None]) -> Listing:
    """A control that the user named is public, so it is measured even if it would not be found."""
    others = typed_keys(profiled[:MAX_GROUPS], figures.key_facts.type)
    if control is None:
        return Listing(others, 0)
    rest = [place for place, row in enumerate(others.rows()) if row not in control.rows()]
    return Listing(control.above(others.take(np.array(rest, np.intp))), 1)


def _group_size(figures: Figures, units: float | None, profiled: Mapping[str | None, float]) -> float | None:
    """Of a typical group, if public facts say. Without a profile's sizes, the groups are taken to be equal."""
    if len(profiled) > 1:
        return sorted(profiled.values())[(len(profiled) - 1) // 2]
    return units and units / (figures.listing.expected if figures.listing and figures.listing.expected else 2)
