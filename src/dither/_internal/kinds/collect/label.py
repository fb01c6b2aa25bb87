"""A collection's label: the loss of one report, and of all that a client may ever send."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from fractions import Fraction

from dither._internal.core.release import (
    Accuracy,
    Collected,
    Guarantee,
    Label,
    Mechanism,
    Risk,
    Sharing,
    Trust,
    Unit,
    how_often,
)
from dither._internal.kinds.collect.collection import Collection
from dither._internal.kinds.collect.trusted.methods.numeric import Mean
from dither._internal.spec import Loss, percent, round_up, show, sum_up

Z95 = 1.959964
_POPULATION = 100_000

_CROWD = "of at least {crowd:,} reports, all from honest clients"
_TRUST = {
    "local": "Each client adds its own noise before anything leaves it. The server need not be trusted.",
    "shuffle": "Each client adds its own noise. A shuffler, trusted to tell nobody what it saw, then mixes batches "
    f"{_CROWD}. The server sees only those.",
    "two-aggregator": "Each client adds its own noise, and splits the report between two aggregators. One of them "
    f"is trusted to tell nobody what it saw, and to add up only batches {_CROWD}.",
}
_FAILURE = {
    "shuffle": "the shuffler works with the server",
    "two-aggregator": "the aggregators work together",
}


def collection_label(
    collection: Collection,
    accepted: int | None = None,
    rejected: Counter[str] | None = None,
    margin: float | None = None,
    notes: Sequence[str] = (),
) -> Label:
    """A planned label, unless it is told how many reports were `accepted`."""
    method = collection._method
    local = Loss("epsilon", method.once)
    local_total = Loss("epsilon", collection._cap)
    one, total = _in_a_crowd(collection, local, 1), _in_a_crowd(collection, local_total, collection.reports)
    facts = Collected(
        id=collection.id,
        reports=collection.reports,
        per_day=collection.per_day,
        remember=collection.remember,
        min_batch=collection.min_batch,
        local_report=Guarantee.of(local),
        local_total=Guarantee.of(local_total),
        remembered=Guarantee.of(Loss("epsilon", method.forever)) if collection.remember else None,
        accepted=accepted,
        rejected=dict(sorted((rejected or {}).items())),
    )
    settings = "".join(f", {name} {value}" for name, value in collection.settings.items())
    return Label(
        status="planned" if accepted is None else "released",
        release=None,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        kind="collect",
        request=f"{_question(collection)}, by {method.title}{settings}",
        tables=[collection.name],
        private=True,
        unit=_unit(collection),
        definition=("approximate" if one.delta or total.delta else "pure local") + " differential privacy",
        trust=Trust(
            model=collection.trust, description=_TRUST[collection.trust].format(crowd=collection.min_batch)
        ),
        interactive=False,
        sharing=Sharing(**collection.sharing.model_dump()),
        guarantee=Guarantee.of(one),
        total=Guarantee.of(total),
        horizon=None,
        budget=Guarantee.of(total),
        reason=collection.reason,
        raises=[],
        risk=_risk(collection, Guarantee.of(total), facts.local_total),
        mechanisms=[
            Mechanism(
                purpose="randomise each report",
                name=method.title,
                uses=1,
                cost=f"epsilon {show(method.once)}",
            )
        ],
        accounting=_accounting(collection, amplified=bool(one.delta or total.delta)),
        accuracy=[_accuracy(collection, accepted, margin)],
        notes=[*notes, *_notes(collection)],
        invariants=[],
        not_protected=_not_protected(collection, local_total),
        collection=facts,
    )


def _in_a_crowd(collection: Collection, local: Loss, sent: int) -> Loss:
    if collection.min_batch is None or collection.delta is None:
        return local
    from dither._internal.core.accounting.shuffling import shuffled_total

    each, delta = sum_up(float(collection._method.once)), float(collection.delta) * (1 - 1e-12)
    amplified = round_up(Fraction(sum_up(shuffled_total(each, collection.min_batch, delta, sent))))
    worthwhile = amplified < local.amount * Fraction(99, 100)
    return Loss("epsilon", amplified, Fraction(collection.delta)) if worthwhile else local


def _question(collection: Collection) -> str:
    if collection.bounds:
        return f"A number from {collection.bounds[0]:f} to {collection.bounds[1]:f}"
    if collection._method.domain == "listed":
        rest = ", or anything else" if collection.other is None else ""
        return f"One of {len(collection.values or ()):,} listed values{rest}"
    return "Any text"


def _reuses_answers(collection: Collection) -> bool:
    return bool(collection.remember) and collection.reports > 1


def _patterned(collection: Collection) -> bool:
    """Whether reports show when a value changes, as they do if a client remembers several answers."""
    return (collection.remember or 0) > 1


def _unit(collection: Collection) -> Unit:
    text = "The values that one client reports, replaced by any others"
    if _patterned(collection):
        text += " that, once rounded or grouped, change and come back at the same times"
    return Unit(
        name="client",
        kind="device",
        period=None,
        relation="replace-values-same-pattern" if _patterned(collection) else "replace-values",
        description=f"{text}. A person with several clients loses this on each.",
    )


def _risk(collection: Collection, total: Guarantee, local: Guarantee) -> Risk:
    def chance(guarantee: Guarantee) -> str:
        return how_often(guarantee.attack.best_guess)

    sentence = (
        "An attacker who starts at 50:50 between two possibilities for one client's values can, from everything "
        f"that it may ever send, guess right {chance(total)}."
    )
    if total != local:
        sentence += (
            f" If {_FAILURE[collection.trust]}, or the crowd is fake, the attacker is right {chance(local)}."
        )
    if _patterned(collection):
        sentence += " That is for values that change alike. Whether and when they change is not hidden."
    sentence += " Whether a client takes part is not hidden."
    changes = {
        "sentence": sentence,
        "record_guess": total.attack.best_guess,
    }  # these neighbours differ in a record
    return Risk.of(total, "client", private=True).model_copy(update=changes)


def _accounting(collection: Collection, amplified: bool) -> str:
    text = f"Each client counts its own reports, and stops after {collection.reports:,}. "
    if _reuses_answers(collection):
        return text + (
            f"They are made from at most {collection.remember:,} remembered answer(s), whose epsilons of "
            f"{show(collection._method.forever)} add up."
        )
    if amplified:
        return text + (
            "The gain from the crowd is the numerical bound of Feldman, McMillan and Talwar, with group privacy "
            "over one client's reports."
        )
    return (
        text
        + "Their epsilons add up."
        + (" A crowd of this size gains nothing." if collection.min_batch else "")
    )


def _accuracy(collection: Collection, accepted: int | None, margin: float | None) -> Accuracy:
    method = collection._method
    reports = accepted or collection.population or collection.min_batch or _POPULATION
    if margin is None:
        margin = Z95 * math.sqrt(method.noise * reports) / (reports if isinstance(method, Mean) else 1)
    if isinstance(method, Mean):
        text = f"the mean is within ±{show(margin, digits=3)} (95%)"
    else:
        text = f"a typical count is within ±{math.ceil(margin):,} (95%), which is {percent(margin / reports)} of them"
    return Accuracy(column="estimate", margin=margin, description=f"From {reports:,} reports, {text}.")


def _notes(collection: Collection) -> list[str]:
    notes = ["A dishonest client can skew the estimates, by sending many reports or crafted ones."]
    if collection.trust == "two-aggregator":
        notes.append("Shares carry no proof that they are valid, so one client can spoil a whole batch.")
    if _reuses_answers(collection):
        notes.append(
            f"A client that has had {collection.remember:,} different value(s) repeats its latest answer in place "
            "of any new one, so estimates can lag. Intervals hold for one report from each client."
        )
    return notes


def _not_protected(collection: Collection, local_total: Loss) -> list[str]:
    items = [
        "That a client takes part, how often it reports and when, and whatever the network shows, such as its address.",
        "The client's own state. Whoever deletes it, or restores an older copy, lets the client spend again.",
        "A client that lets the server replace its code or this collection, and so ask for less noise.",
        "Patterns that hold across many clients: they are the point of the collection.",
        "What the same person reveals in other collections.",
    ]
    if _reuses_answers(collection):
        items.insert(
            0, "That two reports came from one client: a remembered answer can act as a fingerprint."
        )
    if _patterned(collection):
        size = " A number's large changes show more often than its small ones." if collection.bounds else ""
        items.insert(
            0,
            "Whether and when a value changes or returns to an earlier one, and what that says to somebody who "
            f"knows one of the values. No epsilon here covers it.{size}",
        )
    if collection.trust != "local":
        items.insert(
            0,
            f"The gain from the crowd, if {_FAILURE[collection.trust]} or the other reports are fake. "
            f"Each client's own noise still holds, at epsilon {show(local_total.amount)} in all.",
        )
    return items
