"""Whom a label protects and from what, in everyday words."""

import re
from dataclasses import dataclass

from dither._internal.core.release import Label, Unit
from dither._internal.pages.text import short_line
from dither._internal.report.label_odds import trusts_a_crowd
from dither._internal.spec import PEOPLE

_HOLDERS = (
    f"{PEOPLE}|reader|child|household|family|business|company|firm|establishment|organi[sz]ation|school"
)
_BELONGINGS = (
    "account|device|browser|meter|vehicle|card|event|session|visit|encounter|admission|claim|prescription|order|"
    "invoice|purchase|payment|transaction|trip|ride|booking|call|ticket"
)
_ID_ENDING = r"[ _-]?(id|no|nbr|num|number|key|code)"
_THRESHOLDS = re.compile(r"within every threshold \((.*)\)\. One that", re.DOTALL)


@dataclass(frozen=True)
class Subject:
    noun: str  # as in "each patient"
    who: str
    from_what: str
    presence: str  # the first question: is this one in the data?
    record: str  # the second: what is in their record?
    topics: tuple[str, str]  # the same two, as they follow "the promise is weak for"
    caveat: str = ""  # what a reader would expect the promise to cover, and it does not


def subject_of(label: Label) -> Subject:
    if label.collection:
        return _device(label)
    if label.unit.relation == "add-remove-edge":
        return _LINK
    if label.unit.relation == "add-remove-node-edges":
        return _MEMBER
    return _in_tables(label.unit)


_LINK = Subject(
    noun="link",
    who="Each link between two members of the network, one link at a time. A member with many links is protected "
    "much less.",
    from_what="From someone working out whether two members are linked. Roughly how many links a member has, and "
    "which group they belong to, can still show.",
    presence="Are these two members linked?",
    record="Which of two possible links is the real one?",
    topics=("whether it exists", "whom it joins"),
    caveat="It does not cover a whole person. Who is in the network is not hidden.",
)
_MEMBER = Subject(
    noun="member",
    who="Each member of the network, with all their links. The list of members is public, with everything else "
    "that is on it.",
    from_what="From someone working out whom a member is linked to. Patterns across the whole network still show.",
    presence="Are this member's links in the data?",
    record="Which of two sets of links is theirs?",
    topics=("whether their links are in the data", "whom they are linked to"),
    caveat="Who is in the network is not hidden.",
)


def _device(label: Label) -> Subject:
    from_what = "From anyone, the collector included, working out a device's true answers."
    if trusts_a_crowd(label):
        from_what += (
            " Part of the protection comes from a go-between, trusted to hide each report in a crowd."
        )
    caveat = "Taking part is not hidden."
    if label.unit.relation == "replace-values-same-pattern":
        caveat = "Taking part is not hidden, nor is a change of answer."
        from_what += " Whether and when an answer changes is not hidden, and that can give answers away."
    return Subject(
        noun="device",
        who="Each device or app that sends reports. It adds noise before anything leaves it. A person with several "
        "devices is protected less.",
        from_what=from_what,
        presence="Does this device take part?",
        record="Which of two answers is its true one?",
        topics=("whether it takes part", "what its true answers are"),
        caveat=caveat,
    )


def _in_tables(unit: Unit) -> Subject:
    named, is_split = noun_in(unit.name), unit.relation == "per-record"
    # The relation "per-record" does not say whether rows are units, but the description does.
    by_row = unit.description.startswith("One row,")
    noun = named or unit.kind or ("individual" if not by_row else "entry" if is_split else "person")
    is_thing = bool(re.fullmatch(f"entry|{_BELONGINGS}", noun))
    them, they_are, their = ("it", "it is", "its") if is_thing else ("them", "they are", "their")

    if by_row:
        who = "Each entry in the data." if noun == "entry" else f"Each {noun} with one entry in the data."
    else:
        column = "" if named else f" (one “{short_line(unit.name, 60)}” in the data)"
        who = f"Each {noun}{column}, with everything recorded about {them}."
    caveats = []
    if is_thing:
        caveats.append("Anyone with several is protected less.")
    elif by_row:
        caveats.append("Anyone with several entries is protected less.")
    else:
        who += " Anyone listed under two ids is protected less."
    if is_split:
        sizes = _THRESHOLDS.search(unit.description)
        limits = f" ({short_line(sizes[1], 200)})" if sizes else ""
        who += f" The promise and its odds hold only up to a set size{limits}."
        caveats.insert(0, "Those above a set size are protected less, and the largest hardly at all.")

    presence, record = f"whether {they_are} in the data", f"what {their} record says"
    return Subject(
        noun=noun,
        who=who,
        from_what=f"From someone using what is published to work out {presence}, or {record}. "
        "Patterns shared by many still show, and the publisher still holds the original data.",
        presence=f"Is this {noun} in the data?",
        record=f"Which of two things does {their} record say?",
        topics=(presence, record),
        caveat=" ".join(caveats),
    )


def noun_in(name: str) -> str | None:
    """A unit is often named after its column. `PatientID` is a patient, but `SEQN` is no word for a reader."""
    found = re.fullmatch(f"({_HOLDERS}|{_BELONGINGS})s?({_ID_ENDING})?", name.lower())
    return found[1] if found else None
