"""Running every check and score of a synthetic table."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Label
from dither._internal.errors import InputError
from dither._internal.evaluate import attacks, fidelity, neighbours, utility
from dither._internal.evaluate.anonymity import Anonymity, anonymity
from dither._internal.evaluate.copied_rows import Copies, near_copies
from dither._internal.evaluate.declared_rules import broken_rules
from dither._internal.evaluate.findings import NOT_FIT, NOTE, Finding, verdict, worst_first
from dither._internal.evaluate.inspection import Inspection, inspect
from dither._internal.evaluate.linked.families import Family, score_family
from dither._internal.evaluate.linked.groups import Groups
from dither._internal.evaluate.linked.joins import LinkedTable
from dither._internal.evaluate.patterns import broken_patterns
from dither._internal.evaluate.reading import Side, read_like, read_real
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import Foreign, opened
from dither._internal.pages.scores import WARNING
from dither._internal.spec import TableSpec, find_name, weight_column


@dataclass(frozen=True)
class Options:
    weight: str | None = None
    target: str | None = None
    quasi: Sequence[str] = ()
    sensitive: str | None = None
    risk: bool = False
    control: Origin | None = None  # real rows that the copy was not made from
    order: str | None = None  # the column by which each unit's rows make a history
    label: Label | None = None  # of the release that the copy is taken to come from


@dataclass(frozen=True)
class Weights:
    """The column of survey weights, and its sums."""

    column: str
    real: float
    synthetic: float | None  # None if the synthetic table has none


@dataclass(frozen=True)
class Evaluation:
    verdict: str
    findings: list[Finding]  # worst first
    notes: list[Finding]  # which do not bear on the verdict
    table: str
    real_rows: int
    synthetic_rows: int
    distances: dict[str, float | None]  # mean total variation: one_way, two_way, three_way, two_way_shuffled
    baselines: dict[str, dict[str, float | None]]  # the first three, for shuffled and resampled
    histograms: list[utility.Histogram]
    links: list[utility.Link]
    subgroups: list[utility.Subgroup]
    prediction: utility.Prediction | None
    copies: Copies
    quasi_identifiers: list[str]
    sensitive: str | None
    anonymity: list[Anonymity]
    risk: attacks.Risk | None
    weights: Weights | None
    family: Family | None = None  # how its rows are shared out among parents or units
    warning: str = WARNING

    def with_findings(self, findings: Iterable[Finding], family: Family | None = None) -> "Evaluation":
        """With these in place of its own."""
        ranked = [replace(finding, table=self.table) for finding in worst_first(findings)]
        return replace(
            self,
            verdict=verdict(ranked),
            findings=[finding for finding in ranked if finding.level != NOTE],
            notes=[finding for finding in ranked if finding.level == NOTE],
            family=family,
        )


def evaluate(warehouse: Warehouse, table: str, synthetic: Origin, options: Options) -> Evaluation:
    name = find_name(table, warehouse.spec.tables, "table")
    spec, origin, zone = warehouse.spec.tables[name], warehouse.origin(name), warehouse.spec.unit.timezone
    weight = None if options.weight is None else weight_column(warehouse.spec, name, options.weight)
    with ExitStack() as stack:
        file = stack.enter_context(
            opened(synthetic, warehouse.work, zone, origin, multiline=spec.layout.multiline)
        )
        real = read_real(file, origin, spec, weight, warehouse.days)
        made, control = read_like(file, synthetic, spec, weight, real), None
        if options.control:
            held_out = stack.enter_context(
                opened(options.control, warehouse.work, zone, multiline=spec.layout.multiline)
            )
            control = read_like(held_out, options.control, spec, weight, real)
        evaluation, linked = judge_table(
            name, spec, real, made, file, options, control=control, weight=weight
        )
        if not linked or not linked.order or real.rows == real.units:
            return evaluation
        findings = [*evaluation.findings, *evaluation.notes]
        if not (spec.id_column and made.has_ids):
            message = (
                f"Histories are not scored, as the copy has no {spec.id_column} to say whose its rows are."
            )
            return evaluation.with_findings([*findings, Finding(NOTE, "missing_columns", [], None, message)])
        groups = Groups.of(0, real.owners, real.units), Groups.of(1, made.owners, made.units)
        family, found = score_family(linked, None, spec.id_column, *groups, above=[])
        return evaluation.with_findings([*(f for f in findings if f.check != "units"), *found], family)


def judge_table(
    name: str,
    spec: TableSpec,
    real: Side,
    made: Side,
    file: Foreign,
    options: Options,
    *,
    control: Side | None = None,
    weight: str | None = None,
    made_up: Collection[str] | None = None,
) -> tuple[Evaluation, LinkedTable | None]:
    """The table's own checks and scores. With an order, or with a database's `made_up` keys, its rows are kept."""
    compared = [title for title in made.types if title not in (spec.id_column, weight)]
    quasi = [find_name(column, compared, "compared column") for column in options.quasi]
    sensitive = options.sensitive and find_name(options.sensitive, compared, "compared column")
    target = options.target and find_name(options.target, compared, "compared column")
    if sensitive and not quasi:
        raise InputError("A sensitive column is scored within groups, so name those too, with --quasi.")

    twins = {file.twin(title) for title in spec.columns}
    extra = [title for title in file.titles if title not in twins]
    is_linked = made_up is not None or options.order is not None
    seen = inspect(spec, real, made, weight, extra, made_up or (), is_linked)
    pairs, scored, generator = seen.pairs, seen.scored, np.random.default_rng(0)
    # With no target named, take the last column that has few values, as data sets often end in their label.
    if not target and scored:  # a table may have nothing but keys
        target = ([pair for pair in scored if 1 < pair.size <= 10] or scored)[-1].name
    weights = utility.RowWeights.of(real, made, generator)
    histograms = utility.histograms(scored, weights)
    links, subgroups = utility.links_and_subgroups(scored, weights)
    three_way, three_shuffled, three_resampled = utility.three_way(scored, weights, generator)
    two_shuffled = _mean([link.independent for link in links])

    rules = list(broken_rules(spec, real, made))
    ruled = [set(finding.columns) for finding in rules]  # a declared key is named once
    findings = rules + [f for f in seen.findings if not (f.check == "broken_key" and set(f.columns) in ruled)]
    findings += _between_columns(seen, histograms, links, weights, real, made, findings)
    risk = None
    if (options.risk or control) and scored:
        risk, found = _risk(
            spec, seen, [real, made, *filter(None, [control])], quasi, sensitive, options.label
        )
        findings += found
    evaluation = Evaluation(
        verdict="fit",
        findings=[],
        notes=[],
        table=name,
        real_rows=real.rows,
        synthetic_rows=made.rows,
        distances={
            "one_way": _mean([histogram.distance for histogram in histograms]),
            "two_way": _mean([link.distance for link in links]),
            "three_way": three_way,
            "two_way_shuffled": two_shuffled,
        },
        baselines={
            "shuffled": {"one_way": 0.0, "two_way": two_shuffled, "three_way": three_shuffled},
            "resampled": {
                "one_way": _mean([histogram.resampled for histogram in histograms]),
                "two_way": _mean([link.resampled for link in links]),
                "three_way": three_resampled,
            },
        },
        histograms=histograms,
        links=links,
        subgroups=subgroups,
        prediction=utility.prediction(scored, pairs[target], weights, generator) if target else None,
        copies=seen.copies,
        quasi_identifiers=quasi,
        sensitive=sensitive,
        anonymity=anonymity([pairs[c] for c in quasi], pairs[sensitive] if sensitive else None)
        if quasi
        else [],
        risk=risk,
        weights=Weights(weight, real.total, made.total) if weight and real.total else None,
    )
    linked = _linked(name, (real, made), seen, options.order) if is_linked else None
    return evaluation.with_findings(findings), linked


def _linked(name: str, sides: tuple[Side, Side], seen: Inspection, order: str | None) -> LinkedTable:
    times = seen.whole.get(order) if order else None
    if times and times.numbers is None:
        raise InputError(
            f"{name} cannot be put in order by {order}, whose type is {times.kind}. Name a column of numbers, "
            "dates or times, or set this one's type in dither.toml."
        )
    scored = [seen.whole[pair.name] for pair in seen.scored if pair.name not in seen.lost]
    return LinkedTable(name, sides, seen.whole, scored, times)


def _mean(distances: Sequence[float]) -> float | None:
    return float(np.mean(distances)) if distances else None


def _between_columns(
    seen: Inspection,
    histograms: Sequence[utility.Histogram],
    links: Sequence[utility.Link],
    weights: utility.RowWeights,
    real: Side,
    made: Side,
    so_far: Sequence[Finding],
) -> list[Finding]:
    """What the sampled rows show. A fault that is already named is not named again by its effects."""
    faults = [finding for finding in so_far if finding.level != NOTE]
    spoiled = {
        f.columns[0]: f.level
        for f in reversed(worst_first(faults))
        if len(f.columns) == 1 and (f.level == NOT_FIT or (f.share or 0) >= 0.05)
    }
    ruled = [set(finding.columns) for finding in faults if finding.check == "broken_rule"]
    live = [pair for pair in seen.scored if pair.name not in seen.lost]
    sound = [link for link in links if seen.lost.isdisjoint(link.columns)]
    found = [f for f in broken_patterns(live, real, made, sound) if set(f.columns) not in ruled]
    for pair, histogram in zip(seen.scored, histograms, strict=True):
        if pair.name not in seen.lost and spoiled.get(pair.name) != NOT_FIT:
            shapes = fidelity.distorted(pair, histogram, weights, min(real.units, made.units))
            found += (each for each in shapes if pair.name not in spoiled or each.level == NOT_FIT)
    found += fidelity.poor_links(sound, real.sample.size / made.sample.size)
    if sound:
        means = np.mean([(link.distance, link.independent, link.resampled) for link in sound], axis=0)
        found += fidelity.worse_than_shuffled(*means.tolist())
    if not any(finding.check == "copied_rows" for finding in faults):
        found += near_copies(live, real)
    return found


def _risk(
    spec: TableSpec,
    seen: Inspection,
    sides: Sequence[Side],
    quasi: Sequence[str],
    sensitive: str | None,
    label: Label | None,
) -> tuple[attacks.Risk, list[Finding]]:
    """`sides` are the real table, the copy, and a control if there is one."""
    usable = [pair.name for pair in seen.scored if pair.name not in seen.lost] or [seen.scored[0].name]
    names = list(dict.fromkeys([*usable, *quasi, *filter(None, [sensitive])]))
    if lacking := [name for name in names if name not in sides[-1].types]:
        raise InputError(
            f"The control has no column {lacking[0]!r}. It needs every column that the copy has."
        )
    real, made, *held_out = neighbours.coded({name: spec.columns[name] for name in names}, sides)
    control = held_out[0] if held_out else None
    if control:
        attacks.require_held_out(real, control)
    known, secret = [names.index(name) for name in quasi], names.index(sensitive) if sensitive else None
    label = label if label and label.private else None
    results = [
        attacks.judged(name, ours, theirs, label.guarantee.attack if label else None)
        for name, ours, theirs in attacks.run_attacks(real, made, control, known, secret)
        if ours.size and theirs.size
    ]
    risk = attacks.Risk(
        "held out" if control else "other units",
        label.release if label else None,
        str(label.guarantee.loss) if label else None,
        [outcome for outcome, _ in results],
    )
    return risk, [finding for _, finding in results if finding]
