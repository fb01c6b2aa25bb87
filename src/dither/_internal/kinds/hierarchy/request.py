"""Checking a request for a hierarchy, and turning it into a plan from public facts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from functools import partial

from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import Meter, PreviewMeter
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Options
from dither._internal.errors import InputError, suggest
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.hierarchy import discovery, label_notes, tables
from dither._internal.kinds.hierarchy.design import Design
from dither._internal.kinds.hierarchy.geography import placing, read_geography
from dither._internal.kinds.hierarchy.plan import WHOLE, Amounts, HierarchyPlan, most_counts
from dither._internal.spec import (
    Amount,
    ColumnSpec,
    Loss,
    Names,
    TableSource,
    TableSpec,
    column_names,
    find_name,
    folded,
    rough,
    weight_column,
    weight_note,
)

MAX_LEVELS, MAX_COLUMNS = 10, 8
_TYPICAL_VALUES = 5  # assumed for a column until its values are found
_LEAST_SHARE = 0.001
_TO_SEE_WEIGHTS = 20  # deviations of units, in the histogram of their weights


@dataclass(frozen=True)
class HierarchyOptions(Options):
    """Plan counts for every area of a public geography, in which children add up to their parents.

    `microdata` and `measurements` add tables of those names to `counts`, and cost nothing. With a `weight`, each row
    counts for its survey weight.
    """

    table: str
    _: KW_ONLY
    levels: Names
    geography: TableSource
    by: Names = ()
    weight: str | None = None
    shares: str | Sequence[Amount] = ()
    invariant: str | None = None
    microdata: bool = False
    measurements: bool = False

    def plan(self, catalog: Catalog) -> HierarchyPlan:
        offered, origin = self.offered(catalog.spec), origin_of(self.geography, "geography")
        extras = [
            name
            for name, wanted in (("microdata", self.microdata), ("measurements", self.measurements))
            if wanted
        ]
        spec = catalog.spec
        name = find_name(self.table, spec.tables, "table")
        declared = spec.tables[name]
        levels, columns = _columns(
            name, declared, column_names(self.levels, spec), column_names(self.by, spec), self.measurements
        )
        weight = None if self.weight is None else weight_column(spec, name, self.weight)
        if weight and self.invariant is not None:
            raise InputError(
                "--invariant cannot be used with --weight. An exact sum of weights can give away one unit's own "
                "weight, and with it the traits that the weight was made from. Leave one of them out."
            )
        weights, most = [weight] if weight else [], most_counts(bool(weight))
        given = _shares(self.shares, levels)
        _require_public(origin, catalog)
        geography = read_geography(origin, levels, catalog.work)
        titles = [WHOLE, *levels]
        exact = 0 if self.invariant is None else titles.index(find_name(self.invariant, titles, "level")) + 1

        known = {title: discovery.declared_values(column) for title, column in columns.items()}
        unknown = [title for title, values in known.items() if values is None]
        cells = math.prod(values.size for values in known.values() if values is not None)
        if unknown and not offered.delta:
            raise InputError(
                f"Finding the values of {', '.join(unknown)} needs a delta above 0. "
                'Declare them instead, as values = ["a", "b"] in dither.toml.'
            )
        if sum(geography.sizes) * cells * 2 ** len(unknown) > most:
            raise InputError(
                f"{sum(geography.sizes):,} areas by {cells * 2 ** len(unknown):,} or more cells make over "
                f"{most:,} counts, which is the limit{' with weights' if weight else ''}. "
                "Use fewer levels, columns or values."
            )
        if exact and not columns and geography.sizes[exact - 1] == geography.sizes[-1]:
            raise InputError(
                f"With --invariant {self.invariant} and no --by, every count would be exact and nothing protected. "
                "Choose a higher level, or add --by."
            )

        shape = [_TYPICAL_VALUES if values is None else values.size for values in known.values()]
        design, meter, amounts = _best(
            Design(geography.sizes, shape, 1, exact, given),
            offered,
            bool(unknown),
            spec.row_unit,
            bool(weight),
        )
        noise = meter.multiplier(amounts.counts)
        needs_delta = unknown or (design.norm == 2 and offered.currency == "epsilon")
        threshold = discovery.threshold(meter, amounts.values, len(unknown), spec.row_unit) if unknown else 0
        notes = [
            *label_notes.notes(origin.name, list(columns), unknown, threshold),
            *map(weight_note, weights),
        ]
        invariants, placed = [], replace(placing(geography, name, declared), weight=weight)
        if exact:
            level = levels[exact - 2] if exact > 1 else None
            invariants.append(label_notes.invariant(name, level))
            notes.append(label_notes.guarantee_left(spec.unit.name, level))
        needed = max(3 * threshold, 2 * noise * design.errors[0, 2] * cells)
        if weight:
            needed = max(needed, _TO_SEE_WEIGHTS * meter.multiplier(amounts.limit))
        return HierarchyPlan(
            request=f"counts of {name} in {' > '.join(levels)}"
            + (f" by {', '.join(columns)}" if columns else "")
            + (f", weighted by {weight}" if weight else ""),
            identity=[name, geography.digest, list(columns), given, exact, *weights],
            cost=offered if needs_delta else offered.without_delta(),
            reads={
                name: list(
                    dict.fromkeys(
                        [*(level for level in levels if level in declared.columns), *columns, *weights]
                    )
                )
            },
            names=["counts"],
            accuracy=label_notes.expected_accuracy(titles, design, noise, spec.row_unit, bool(weight)),
            mechanisms=[Gaussian.name if design.norm == 2 else Laplace.name],
            notes=notes,
            invariants=invariants,
            hopeless_share=0.5,
            units_needed=int(rough(needed)),
            remedy="Use fewer levels or columns, declare values in dither.toml, or spend more.",
            geography=geography,
            check=partial(placed.check, geography.name, invariants),
            placing=placed,
            columns=columns,
            weight=declared.columns[weight] if weight else None,
            design=design,
            extras=extras,
        )


def _columns(
    name: str, table: TableSpec, levels: Sequence[str], by: Sequence[str], measurements: bool
) -> tuple[list[str], Mapping[str, ColumnSpec]]:
    """The levels and the `by` columns, spelled as the table spells them."""
    if table.public:
        raise InputError(f"{name} is public, so it can be counted as it is.")
    if not 0 < len(levels) <= MAX_LEVELS or len(by) > MAX_COLUMNS:
        raise InputError(
            f"A hierarchy takes 1 to {MAX_LEVELS} levels and up to {MAX_COLUMNS} --by columns, as in "
            "--levels state,county --by sex,age."
        )
    own = {folded(title): title for title in table.columns}
    levels = [own.get(folded(level), level.strip()) for level in levels]
    by = [find_name(title, table.columns, "column", name) for title in by]
    if levels[-1] not in table.columns:
        raise InputError(
            f"{name} has no column {levels[-1]!r}, so its rows cannot be placed. List the levels from the largest "
            f"to the smallest, and name the last as the table does. {suggest(levels[-1], table.columns)}"
        )
    if table.id_column in (*levels, *by):
        raise InputError(
            f"{table.id_column} names units, so each count would be one unit's own. Leave it out."
        )
    titles = [
        *levels,
        *by,
        tables.COUNT,
        *tables.ENDS,
        *((tables.MEASURED, tables.DEVIATION) if measurements else ()),
    ]
    if twice := [title for i, title in enumerate(titles) if folded(title) in map(folded, titles[:i])]:
        raise InputError(f"The output would have two columns named {twice[0]!r}. Give it once, or rename it.")
    return levels, {title: table.columns[title] for title in by}


def _shares(given: str | Sequence[Amount], levels: Sequence[str]) -> list[float] | None:
    shares = [*filter(str.strip, given.split(","))] if isinstance(given, str) else list(given)
    if not shares:
        return None
    try:
        weights = [Fraction(str(float(share))) for share in shares]
    except (TypeError, ValueError, OverflowError):
        weights = []
    if len(weights) != len(levels) + 1 or min(weights) <= 0 or min(weights) / sum(weights) < _LEAST_SHARE:
        raise InputError(
            f"--shares takes {len(levels) + 1} numbers, for {', '.join([WHOLE, *levels])}, each at least "
            f"{_LEAST_SHARE:.1%} of their sum, as in --shares {','.join('1' * (len(levels) + 1))}."
        )
    return [float(weight / sum(weights)) for weight in weights]


def _require_public(origin: Origin, catalog: Catalog) -> None:
    if catalog.holds_privately(origin):
        raise InputError(
            f"{origin.name} holds a private table. Every area of a geography is published, so it would show where "
            "units are. Use an official list of areas, which has the empty ones too."
        )


def _best(
    design: Design, offered: Loss, undeclared: bool, single: bool, weighted: bool
) -> tuple[Design, Meter, Amounts]:
    """Laplace or Gaussian noise, whichever has the lower error. The meters are asked, and never given data."""
    designs = [design] if offered.currency == "epsilon" else []
    if offered.currency == "rho" or offered.delta:
        designs.append(replace(design, norm=2))
    options = []
    for each in designs:
        meter = PreviewMeter(offered)
        options.append((each, meter, Amounts.of(meter, each, undeclared, single, weighted)))
    return min(options, key=lambda option: option[0].error * option[1].multiplier(option[2].counts))
