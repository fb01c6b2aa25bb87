"""The accuracy that public facts allow us to expect, before anything is read or spent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.bounding import GRID
from dither._internal.core.mechanisms import Meter, Norm, PreviewMeter
from dither._internal.core.ownership import Audience
from dither._internal.core.release import Accuracy
from dither._internal.kinds.query import regime, sequences
from dither._internal.kinds.query.aggregates import Aggregate, Need, needs_of, pair_of
from dither._internal.kinds.query.book.design import USUAL_SIZE, design_for, expected_sizes
from dither._internal.kinds.query.book.layout import Book
from dither._internal.kinds.query.book.parts import with_parts
from dither._internal.kinds.query.estimates import MISS
from dither._internal.kinds.query.keys import Threshold, expected_threshold, key_cap
from dither._internal.kinds.query.scales import CENTRE_SHARE, GLANCE, SIZE_SHARE
from dither._internal.kinds.query.sections import Section
from dither._internal.kinds.query.statement import Statement
from dither._internal.spec import Loss, ProjectSpec, rough

DERIVED = "Computed from noisy aggregates; its interval follows from theirs."


@dataclass(frozen=True)
class Scaled:
    """A margin that is known only as a multiple of something that public facts do not give."""

    factor: float
    of: str
    hint: str = ""

    def __str__(self) -> str:
        return f"Within about ±{self.factor:.3g} {self.of}. {self.hint}".strip()


@dataclass
class Preview:
    mechanisms: list[str]
    accuracy: list[Accuracy] = field(default_factory=list)
    scaled: dict[str, Scaled] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    audiences: list[Audience] = field(default_factory=list)
    thresholds: dict[str, Threshold] = field(default_factory=dict)
    units: dict[str, float] = field(default_factory=dict)
    units_needed: int = 0  # for every table to be more than noise
    fewest_units: float = math.inf  # for any figure to be


def column_title(statement: Statement, name: str, several: bool) -> str:
    return f"{statement.name}.{name}" if several else name


def _audience(section: Section, threshold: float) -> Audience:
    """What the steward's check needs to tell which of the section's groups would be released."""
    keys = [key.sql for key in section.keys[: section.private]]
    least = threshold * (sequences.LOWER if sequences.may_follow(section) else 1)
    # Units may turn out to spread widely, and then get the highest cap.
    cap = key_cap(replace(section, spread=math.inf))
    return Audience(section.rows.sql, keys, threshold, cap, least)


def preview(
    statements: Sequence[Statement],
    sections: Sequence[Section],
    books: Sequence[Book],
    cost: Loss,
    spec: ProjectSpec,
) -> Preview:
    """Works on a meter of its own, which is asked about noise and never given data."""
    meter = PreviewMeter(cost)
    finders = [finder for book in books for finder in book.finders]
    private = sum(section.finds_keys for section in (*sections, *finders)) + bool(finders)
    widest = max(section.widest_spread for section in sections)
    result = Preview([Laplace.name])
    if not regime.prefers_laplace(cost, sections, books, min(widest, 2.2)):
        meter.concentrate(bool(private))
        result.mechanisms = [Gaussian.name]
    if (
        cost.delta
        and regime.prefers_laplace(cost, sections, books, 1)
        and not regime.prefers_laplace(cost, sections, books, widest)
    ):
        result.mechanisms = [f"{Laplace.name} or {Gaussian.name}, whichever suits the data"]
    usable = 1 - (regime.probe_share(meter) if any(map(regime.needs_probe, sections)) else 0)
    joint, weight = _joint_weights(books, meter.norm)
    per_weight = usable / (weight + sum(section.whole_weight for section in (*sections, *finders)))
    outlooks = {
        each.table: _Outlook(each, joint.get(each.table, {}), meter, per_weight, spec) for each in sections
    }
    for statement in statements:
        for column in statement.columns:
            if column.has_interval:
                figure = column.figure
                margin, description = (
                    outlooks[figure.table].describe(figure.column) if figure else (None, DERIVED)
                )
                title = column_title(statement, column.name, len(statements) > 1)
                result.accuracy.append(Accuracy(column=title, margin=margin, description=str(description)))
                if isinstance(description, Scaled):
                    result.scaled[title] = description
    for variable in (each for book in books for each in book.variables):
        if (finder := variable.finder) and cost.delta:
            threshold, _ = expected_threshold(
                meter, finder, per_weight * finder.keys_weight, meter.left.delta / private / 2
            )
            result.audiences.append(_audience(finder, threshold))
            result.notes.append(
                f"Values of {variable.name} with fewer than about {rough(threshold):,g} units will be counted together."
            )
    if finders:
        result.notes.append(f"The margins suppose that each undeclared key has {USUAL_SIZE} values.")
    for section in sections:
        outlook = outlooks[section.table]
        needed, fewest = outlook.units_needed(), outlook.fewest_units()
        if section.finds_keys and cost.delta:
            result.thresholds[section.table] = expected_threshold(
                meter, section, per_weight * section.keys_weight, meter.left.delta / private / 2
            )
            threshold = result.thresholds[section.table].least
            needed, fewest = (
                max(needed, 3 * threshold),
                max(fewest, (1.5 if section.rows.single else 2.5) * threshold),
            )
            in_sequence = sequences.may_follow(section)
            if not section.waits_for:
                result.audiences.append(_audience(section, threshold))
            first = section.aggregations[0]
            names = ", ".join([first.key_names[column] for column in first.keys][: section.private])
            result.notes.append(
                f"Groups of {names} with fewer than about {rough(threshold):,g} units will be held back"
                + (", unless they continue a sequence" if in_sequence else "")
                + ("." if section.rows.single else "; a unit in many groups counts only partly for each.")
            )
        result.units_needed = max(result.units_needed, int(rough(needed)))
        result.fewest_units = min(result.fewest_units, fewest)
        if outlook.units:
            result.units[section.table] = outlook.units
        if outlook.units and outlook.units < needed:
            result.notes.append(
                f"With about {outlook.units:,.0f} units this release will be mostly noise; it needs about "
                f"{rough(needed):,.0f}. Use coarser groups or fewer columns, declare keys and bounds, or spend more."
            )
    return result


def _joint_weights(books: Sequence[Book], norm: Norm) -> tuple[dict[str, dict[Need, float]], float]:
    """By table and need, the weight that would give it as little noise by itself. Also the books' own weight."""
    found, total = dict[str, dict[Need, float]](), 0.0
    for book in books:
        whole = with_parts(book, ())
        designs = {need: design_for(whole, need, expected_sizes(whole), norm) for need in whole.needs}
        total += sum(design.weight for design in designs.values())
        for before, member in zip(book.members, whole.members, strict=True):
            # What has become a part of a finer table is about as noisy as the cells of that.
            finer = max(map(member.table_of, member.parts.values()), key=len, default=member.table)
            found[member.section.table] = {}
            for own, need in before.needs.items():
                design, table = (
                    (designs[need], member.table) if own in member.needs else (designs[book.size], finer)
                )
                found[member.section.table][own] = design.weight / design.deviation(table) ** norm
    return found, total


class _Outlook:
    def __init__(
        self,
        section: Section,
        joint: Mapping[Need, float],
        meter: Meter,
        per_weight: float,
        spec: ProjectSpec,
    ) -> None:
        self._joint = joint
        self._section, self._meter, self._per_weight, self._unit = section, meter, per_weight, spec.unit.name
        tables = [table for table in section.statements[0].reads if not spec.tables[table].public]
        self._profile = section.profiles.get(tables[0]) if len(tables) == 1 else None
        self.units = self._profile.units if self._profile else spec.unit.population
        self._groups = section.listed_groups
        if section.private:
            self._groups *= len(section.profiled_keys[0]) if section.profiled_keys else 0

    def _amount(self, need: Need) -> Fraction:
        weight = self._joint.get(need) or self._section.weight(need) or 0.95 * self._section.keys_weight
        searches = self._section.searches(need)
        left = (1 - SIZE_SHARE) ** min(searches, 1) * (1 - CENTRE_SHARE) ** max(searches - 1, 0)
        if self._section.adds_one_row(need[1]) and need[1].bounds and need[0] == "centred":
            left = (1 - GLANCE) ** min(searches, 1)
        return self._meter.share(self._per_weight * weight * left)

    def _margin(self, need: Need) -> float:
        """As a multiple of the most that one unit may contribute."""
        grid = (
            1
            if need[0] in ("count", "units")
            and not self._section.searches(need)
            and self._section.weight(need)
            else GRID
        )
        return self._meter.calibrate(grid, self._amount(need)).tail(MISS / 2) / grid

    def units_needed(self) -> float:
        needs = needs_of(self._section.aggregates).keys() & self._section.needs.keys()
        needed = [2 * self._margin(need) * max(self._groups, 1) for need in needs]
        searching = [need for need in needs if self._section.searches(need)]
        return max([0, *needed, *(12 * self._meter.multiplier(self._amount(need) / 3) for need in searching)])

    def fewest_units(self) -> float:
        """Below this, the easiest figure would be noise even if all units were in one group."""
        section = self._section
        return min(
            ((3 if section.searches(need) else 1.5) * self._margin(need) for need in section.needs), default=0
        )

    def describe(self, column: str) -> tuple[float | None, str | Scaled]:
        margin, sentence = self._expect(self._section.columns[column])
        if margin is None:
            return None, sentence
        return margin, f"Within about ±{rough(margin, 3):,.12g} (95%){sentence}."

    def _expect(self, aggregate: Aggregate) -> tuple[float | None, str | Scaled]:
        section, function, argument = self._section, aggregate.function, aggregate.argument
        hint = (
            "Declare bounds or run `dither profile` for a figure."
            if section.rows.single
            else "Run `dither profile` for a figure."
        )
        rows = 1 if section.rows.single else self._profile.rows_per_unit if self._profile else None
        if argument.weight and function != "avg":
            rows = rows * argument.heaviest if rows and argument.weight.bounds else None
            hint = "Declare bounds for the weight, for a figure."
        seen = section.profiled(argument)
        bounds = argument.bounds or (seen and (seen.low, seen.high))
        basis = (
            ""
            if section.rows.single and (argument.bounds or aggregate.is_count)
            else ", going by the profile"
        )
        size = self.units / self._groups if self.units and self._groups else None
        if function == "distinct":
            margin = self._margin(("distinct", argument))
            return (
                (margin, "")
                if section.rows.single
                else (None, Scaled(2 * margin, f"times the values one {self._unit} may add"))
            )
        if function == "units":
            margin = self._margin(("units", argument))
            return (
                margin,
                "" if not section.keys else f" if each {self._unit} is in one group, and more if in several",
            )
        if function.startswith("quantile"):
            ranks = 3 * self._margin(("quantiles", argument))
            share = f", about {min(ranks / size, 1):.1%} of an average group" if size else ""
            return None, f"Off by up to about {rough(ranks):,g} units' worth of ranks{share}."
        if function == "count":
            margin = self._margin(("count", argument.presence))
            if rows:
                return margin * rows, basis
            return None, Scaled(
                margin, f"times the {'weight' if argument.weight else 'rows'} one {self._unit} may add", hint
            )
        if aggregate.other:
            y, x = pair_of(aggregate, section.aggregates)
            margin = self._margin(("products", replace(y, partner=x)))
            return (
                None,
                f"The covariance behind it is within about ±{margin:.3g} times the largest product of "
                "differences from the means, divided by the group's units.",
            )
        if function not in ("sum", "avg"):
            margin = self._margin(("squares", argument))
            return (
                None,
                f"The variance is within about ±{margin:.3g} times the largest squared difference from "
                "the mean, divided by the group's units.",
            )
        if argument.threshold:
            return self._margin(("sum", argument)) * argument.threshold, ""
        direct = ("sum", argument) in section.needs
        margin = self._margin(("sum" if direct else "centred", argument))
        if not direct:  # the count's noise matters too, by up to as much again
            margin = math.hypot(
                margin, self._margin(("count", argument.presence)) / (1 if function == "sum" else 2)
            )
        reach = bounds and (max(map(abs, bounds)) if function == "sum" else (bounds[1] - bounds[0]) / 2)
        if function == "sum":
            if reach and rows:
                return margin * reach * rows, basis
            return None, Scaled(margin, f"times the amount one {self._unit} may add", hint)
        if reach and size:
            return margin * reach / size, f" for a group of {size:,.0f} units{basis}"
        if reach:
            return None, Scaled(
                margin * reach, "divided by the group's units", "Set unit.population for a figure."
            )
        return None, Scaled(margin, "times the spread of the values, divided by the group's units", hint)
