"""The ways in which a deployment promises more than it gives."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from dither._internal.advice.deployment import Deployment
from dither._internal.advice.findings import Finding, finding
from dither._internal.advice.remedies import remedies
from dither._internal.advice.spans import YEAR
from dither._internal.advice.totals import MAX_RELEASES, Scenario, method_name
from dither._internal.advice.verdicts import HIGH, NAME_ONLY
from dither._internal.core.accounting.definitions import Approximate, Concentrated, GaussianDP
from dither._internal.spec import exact, show

_NIST = "(NIST SP 800-226)"
_USUAL_POPULATION = 10_000  # assumed where none is given
_SCOPES = {"event": "one event", "person-period": "one person for one period", "person": "a whole person"}


def horizon(d: Deployment) -> tuple[Scenario | None, str]:
    """The releases that a review counts, and a phrase for them. With no end, it counts the first year."""
    if d.period and not d.horizon:
        span = d.period if d.period.minutes > YEAR.minutes else YEAR
        if d.count_in(span) > MAX_RELEASES:
            return d.scenario(MAX_RELEASES), f"after {MAX_RELEASES:,} releases"
        return d.scenario(d.count_in(span)), f"after {span}"
    when = f"over {d.horizon}" if d.horizon else "each time" if d.renews else "in all"
    return d.scenario(d.count or 1), when


def counted_total(d: Deployment) -> Approximate | None:
    """What the releases add up to, or what is advertised if their number is unknown and that is more."""
    scenario = horizon(d)[0]
    ours = scenario.total().guarantee if scenario else None
    if d.total_epsilon and (ours is None or (not d.count and d.total_epsilon > ours.epsilon)):
        return Approximate(d.total_epsilon, d.total_delta or (ours.delta if ours else 0))
    return ours


def _unit(d: Deployment) -> Iterator[Finding]:
    covers, sold = d.covers, d.advertised_scope
    fix = (
        "Make the person the unit and bound what each contributes. Otherwise say what the unit is, and quote the "
        "total for the busiest person: `dither explain --group K` gives it."
    )
    if not d.unit and not covers:
        reason = f"No unit is stated, and an epsilon means nothing without one {_NIST}."
        yield finding(
            "no-unit", "serious", reason, "Set `unit` to what one epsilon protects, such as 'user'."
        )
    elif covers and sold and list(_SCOPES).index(sold) > list(_SCOPES).index(covers):
        reason = (
            f"The guarantee is presented as covering {_SCOPES[sold]}, but its unit, {d.unit or covers!r}, covers "
            f"{_SCOPES[covers]}. Someone who is k units is protected at only k times epsilon."
        )
        yield finding("unit-oversold", "serious", reason, fix)
    elif covers == "event":
        reason = (
            f"The unit, {d.unit or covers!r}, is one event. That does not protect a person with many {_NIST}."
        )
        yield finding("event-level-unit", "warning", reason, fix)
    elif covers is None:
        reason = f"Whether the unit {d.unit!r} covers a whole person cannot be told from its name."
        yield finding("unclear-unit", "note", reason, "Set `scope` to person, person-period or event.")


def _horizon(d: Deployment) -> Iterator[Finding]:
    if d.renews or (not d.horizon and (d.period or (d.covers == "person-period" and not d.releases))):
        total, when = counted_total(d), horizon(d)[1]
        growth = f": it is {total} {when}" if total and d.period else ""
        yield finding(
            "no-horizon",
            "serious",
            f"The budget renews with no stated end, so one person's total grows without limit{growth}.",
            "Set a `horizon` after which a person contributes no more, and publish the total over it. "
            "A limit on retention is not one, unless collection stops too.",
        )


def _size(d: Deployment) -> Iterator[Finding]:
    (scenario, when), total = horizon(d), counted_total(d)
    if total is None:
        reason = "No epsilon, rho or mu is stated, so there is no guarantee to review."
        yield finding("no-parameters", "serious", reason, "Publish the parameters of each release.")
        return
    if total.epsilon > HIGH:
        odds = f"10^{total.epsilon / math.log(10):,.0f}"
        effect = "It protects in name only" if total.epsilon > NAME_ONLY else "It rules out few attacks"
        yield Finding(
            id="total-in-name-only" if total.epsilon > NAME_ONLY else "total-high",
            severity="serious" if total.epsilon > NAME_ONLY else "warning",
            reason=f"The total is {total} {when}. {effect}: an attacker's odds about one unit may grow by a "
            f"factor of about {odds}. Up to 1 is conservative {_NIST}.",
            fix=f"Bring the total down to {HIGH} or less.",
            remedies=remedies(
                scenario if scenario and scenario.total().guarantee == total else Scenario(total), d
            ),
        )
    if scenario and d.total_epsilon and (d.count or not d.period):
        least = scenario.tightest()
        if d.total_epsilon < 0.99 * least.guarantee.epsilon:
            method = method_name(least.composition, least.conversion, scenario.releases)
            reason = (
                f"The stated total is epsilon {show(d.total_epsilon)}, but the least that the releases support "
                f"is {least.guarantee} ({method})."
            )
            yield finding("total-understated", "serious", reason, "Quote the total over all releases.")


def _delta(d: Deployment) -> Iterator[Finding]:
    total, n = counted_total(d), d.population or _USUAL_POPULATION
    delta = max(total.delta if total else 0, d.total_delta or 0)
    if delta * n > 0.1:
        size = f"about {n:,} units" if d.population else f"even {n:,} units (no population is given)"
        yield finding(
            "delta-too-large",
            "serious" if delta * n >= 1 else "warning",
            f"The total delta, {show(delta, digits=3)}, is not far below one over the population. With "
            f"{size}, publishing {show(exact(delta) * n, digits=2)} records outright, on average, would meet it.",
            f"Keep the total delta at {show(0.01 / n, down=True, digits=1)} or less.",
        )
    scenario = horizon(d)[0]
    if scenario and scenario.releases > 1 and total and (d.total_epsilon or d.total_delta is not None):
        # Where rho adds, one delta serves for the whole; where epsilons add, so do deltas.
        added = isinstance(scenario.each, Approximate) or d.composition == "plain"
        needed = replace(scenario, composition="plain").total().guarantee.delta if added else 0
        if (d.total_delta or 0) < 0.99 * needed:
            stated = "no delta" if d.total_delta is None else f"a delta of {show(d.total_delta)}"
            reason = (
                f"The total is stated with {stated}, but deltas add up too: those of {scenario.releases:,} "
                f"releases come to {show(needed, digits=3)}."
            )
            yield finding("delta-not-composed", "serious", reason, f"State the total as {total}.")
        elif d.total_epsilon and not d.total_delta and isinstance(scenario.each, Approximate):
            plain, least = scenario.each.repeated(scenario.releases), scenario.tightest().guarantee
            if 0.99 * least.epsilon <= d.total_epsilon < 0.99 * plain.epsilon:
                reason = (
                    f"The total is stated with no delta, but then epsilons add up, to {show(plain.epsilon)}. "
                    "Every tighter composition spends a delta."
                )
                yield finding("delta-not-composed", "serious", reason, f"State the total as {least}.")


def _definition(d: Deployment) -> Iterator[Finding]:
    each = d.each
    relaxed = each.name if each and each.name != "pure DP" else "approximate DP" if d.total_delta else None
    if d.definition == "pure" and relaxed:
        reason = f"It is called pure DP, but its parameters are those of {relaxed}, which is weaker."
        yield finding("relaxation-called-pure", "serious", reason, f"Call it {relaxed}, and state its delta.")
    if d.definition and d.delta_unknown:
        reason = "It is not pure DP, but only an epsilon is stated. A large delta would void the guarantee."
        yield finding("no-delta", "warning", reason, "State delta beside epsilon, or give rho, mu or alpha.")
    if isinstance(each, Concentrated | GaussianDP) and d.epsilon and d.delta:
        sound = each.epsilon_at(d.delta)
        if d.epsilon < 0.99 * sound:
            reason = (
                f"Epsilon {show(d.epsilon)} does not follow from {each} at delta {show(d.delta)}, which gives "
                f"{show(sound, digits=4)} ({each.conversion})."
            )
            fix = "Quote that figure, or name the property of the mechanism that allows a smaller one."
            yield finding("conversion-understated", "warning", reason, fix)


def _trust(d: Deployment) -> Iterator[Finding]:
    if d.trust == "central" and d.server_trusted is False:
        yield finding(
            "central-figure-untrusted-server",
            "serious",
            "The figure holds in the central model, where the server sees the data before the noise, but the "
            "server is not trusted. Against the server it promises nothing.",
            "Quote the local epsilon of each report, or add a shuffler or secure aggregation and say who must "
            "not collude.",
        )
    if d.budget_per_analyst and d.analysts != 1:
        total, count = counted_total(d), d.analysts or 2
        pooled = total and total.repeated(count)
        yield finding(
            "analyst-collusion",
            "serious" if pooled and pooled.epsilon > NAME_ONLY else "warning",
            "Each analyst has a budget of their own, so analysts who share answers add their budgets up"
            + (f": {count:,} of them hold {pooled}." if pooled else "."),
            "Put all analysts under one budget for the data, and give each a share of it.",
        )


def _leaks(d: Deployment) -> Iterator[Finding]:
    if d.bounds_from == "data":
        reason = f"Bounds were read from the raw data, so a bound can be one person's exact value {_NIST}."
        fix = "Take bounds from public knowledge, or find them with a private mechanism and count its cost."
        yield finding("bounds-from-data", "serious", reason, fix)
    if d.keys_from == "data":
        reason = (
            f"Group keys were read from the raw data, so a key can show that one person is there {_NIST}."
        )
        fix = "Take keys from a public list, or select them with a noisy threshold and count its cost."
        yield finding("keys-from-data", "serious", reason, fix)
    if d.invariants:
        yield finding(
            "exact-invariants",
            "warning",
            f"These are published exactly: {'; '.join(d.invariants)}. Epsilon does not cover them, and it "
            "compares only data sets that agree on them, where a change to one person can force changes to others.",
            "Add noise to them too, or list them beside every statement of the guarantee.",
        )
    if d.seeded:
        reason = "The noise comes from a seed, so anyone who has or guesses the seed can subtract it."
        fix = "Draw noise from a cryptographic source, and treat what was released with a seed as raw data."
        yield finding("seeded-noise", "serious", reason, fix)


def _models(d: Deployment) -> Iterator[Finding]:
    if d.protects == "labels":
        yield finding(
            "labels-only",
            "serious" if d.advertised_scope else "warning",
            "Only the label of each example is protected. Its features, and that it is in the data, are not, and "
            "features often give the label away.",
            "Protect whole examples, or call it label DP and say that the features are treated as public.",
        )
    if d.pretraining in ("overlapping", "unknown"):
        known = d.pretraining == "overlapping"
        yield finding(
            "pretraining-overlap",
            "serious" if known else "warning",
            f"The pretraining data {'overlaps' if known else 'may overlap'} the private data. Epsilon covers "
            "fine-tuning only, and the model may already have memorised the same records.",
            "Remove the private data's people from the pretraining data, or start from a model that never saw them.",
        )
    secrets = {secret.casefold() for secret in d.secrets}
    if exposed := [target for target in d.predicts if target.casefold() in secrets]:
        yield finding(
            "predicts-the-secret",
            "serious",
            f"The model is meant to predict {', '.join(exposed)}, which is also what should stay secret. DP hides "
            "who was in the training data; an accurate model reveals the secret of anyone, in the data or not.",
            "No epsilon fixes this. Limit who may query the model and about whom, or do not build it.",
        )


def _reason(d: Deployment) -> Iterator[Finding]:
    if not d.reason:
        yield finding(
            "no-reason",
            "warning",
            "No reason is given for the choice of epsilon, so nobody can judge or revisit it.",
            "Write down, as `reason`, the risk that was tolerated and the accuracy that was needed. "
            "`dither explain --max-guess` and `dither tradeoff` give both.",
        )


CHECKS: tuple[Callable[[Deployment], Iterator[Finding]], ...] = (
    _unit,
    _horizon,
    _size,
    _delta,
    _definition,
    _trust,
    _leaks,
    _models,
    _reason,
)
