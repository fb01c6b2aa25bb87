"""What is wrong with a copy, how bad that is, and the verdict that follows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from dither._internal.evaluate.reading import Side

Level = Literal["not fit", "fit with care", "note"]
NOT_FIT: Level = "not fit"
CARE: Level = "fit with care"
NOTE: Level = "note"  # worth knowing, and no fault

# At each level, findings are listed in this order.
CHECKS = (
    "copied_rows",
    "copied_identifiers",
    "risk",
    "missing_tables",
    "missing_columns",
    "lost_column",
    "unreadable",
    "out_of_range",
    "invalid_date",
    "invalid_time",
    "wrong_sign",
    "invented_values",
    "broken_key",
    "orphans",
    "disagreement",
    "broken_rule",
    "lost_values",
    "empty_cells",
    "wrong_precision",
    "order",
    "calendar",
    "empty_together",
    "computed",
    "fixed_value",
    "fixed_within_unit",
    "combination",
    "pile",
    "distribution",
    "children",
    "childless",
    "starts",
    "gaps",
    "retention",
    "links",
    "siblings",
    "steps",
    "scores",
    "units",
    "few_rows",
    "stand_ins",
    "extra_columns",
)
CHANCE = 1e-4  # that one check of one column alarms on a fresh sample of the real population
_MOST_NAMED = 5


@dataclass(frozen=True)
class Finding:
    level: Level
    check: str
    columns: list[str]
    share: float | None  # of the copy's rows, or of the real ones for something that was lost
    message: str
    table: str | None = None  # set once all of a table's findings are in


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    levels = (NOT_FIT, CARE, NOTE)
    return sorted(findings, key=lambda f: (levels.index(f.level), CHECKS.index(f.check), -(f.share or 0)))


def verdict(findings: Iterable[Finding]) -> str:
    levels = {finding.level for finding in findings}
    return NOT_FIT if NOT_FIT in levels else CARE if CARE in levels else "fit"


def graded(share: float, care: float, not_fit: float = 2) -> Level:
    """The level of a fault in this share of rows, given the least shares that reach each level."""
    return NOT_FIT if share >= not_fit else CARE if share >= care else NOTE


def beyond_chance(real: Side, made: Side, in_real: int, in_made: int, chance: float = CHANCE) -> bool:
    """Whether more of the copy's units show something than would in a fresh sample of the real population.

    If both tables came from one population, each unit that shows it would fall in either in proportion to its
    size. Units are counted and not rows, since one unit's rows are alike.
    """
    from scipy.special import bdtrc

    part = made.units / (made.units + real.units)
    return in_made > 0 and bool(bdtrc(in_made - 1, in_made + in_real, part) < chance)


def percent(share: float) -> str:
    """Never 0% or 100% unless it is so."""
    if 0.995 <= share < 1 - 1e-9:
        return "over 99%"
    if 0 < share < 0.0001:
        return "under 0.01%"
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def of_rows(count: int, rows: int) -> str:
    """As in "in 12 rows (0.3%)"."""
    if count == rows:
        return "every row"
    return f"{count:,} {'row' if count == 1 else 'rows'} ({percent(count / rows)})"


def in_words(names: Sequence[str], last: str = "and") -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {last} {names[-1]}"
