"""The top of a label, for the public: who is protected, from what, how well and for how long.

The page, the text, the Markdown and the exports all lead with these words.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from dither._internal.core.release import Label
from dither._internal.pages.text import short_line
from dither._internal.report.label_odds import (
    GRADES,
    VERY_WEAK,
    Odds,
    has_exact_totals,
    is_seeded,
    presence_odds,
    record_delta,
    record_odds,
    trusts_a_crowd,
    whole_total,
)
from dither._internal.report.label_subjects import Subject, subject_of
from dither._internal.spec import exact, show

_MODEL = "The odds hold for anyone who has the model, however often it is used."
_MADE_UP = (
    "What is published is made up, from noisy figures. Drawing more from the same figures adds no risk."
)
_BY_KIND = {
    "stream": "The odds already count every update that this running total will ever publish.",
    **dict.fromkeys(("fit", "train"), _MODEL),
    **dict.fromkeys(("synth", "trajectory", "graph", "image"), _MADE_UP),
}
_LARGE_DELTA = GRADES[1].delta  # past this, a promise is weak whatever its odds
_LARGE_NUMBERS = ((10**12, "trillion"), (10**9, "billion"), (10**6, "million"))


@dataclass(frozen=True)
class Question:
    text: str
    odds: Odds
    basis: str  # what the guesser has seen, or why nothing is promised

    @property
    def answer(self) -> str:
        right = self.odds.total
        return f"At most {right} of 100 guesses right" if right < 100 else "Up to 100 of 100 guesses right"

    def __str__(self) -> str:
        parts = "".join(f" {title}: {right}." for title, right in self.odds.parts)
        return f"{self.text} {self.answer}, {self.basis}.{parts}"


@dataclass(frozen=True)
class PlainLabel:
    verdict: str
    is_warning: bool
    who: str
    from_what: str
    how_well: str
    questions: tuple[Question, Question]
    how_long: str
    small_print: list[tuple[str, str]]

    @classmethod
    def of(cls, label: Label) -> "PlainLabel":
        subject, presence, record = subject_of(label), presence_odds(label), record_odds(label)
        basis = _basis(label)
        questions = (
            Question(subject.presence, presence, "as this is not hidden" if label.collection else basis),
            Question(subject.record, record, basis),
        )
        if is_seeded(label):
            return cls(
                verdict=_seeded(label),
                is_warning=True,
                who="Nobody.",
                from_what="From nothing, once someone has or guesses the seed that the noise was made from.",
                how_well="Someone who can remove the noise could answer both of these questions.",
                questions=questions,
                how_long="No promise is made for any time.",
                small_print=[],
            )
        return cls(
            verdict=_verdict(label, subject, presence, record),
            is_warning=record.grade in ("weak", VERY_WEAK),
            who=subject.who,
            from_what=subject.from_what,
            how_well="Random noise blurs what comes from private data. Suppose that someone knows all the rest "
            "of the data, and guesses between two equally likely answers. A coin toss would get 50 of 100 right.",
            questions=questions,
            how_long=_how_long(label, subject.noun),
            small_print=_small_print(label, subject),
        )

    def fields(self) -> list[tuple[str, str | list[str]]]:
        return [
            ("In plain words", self.verdict),
            ("Who", self.who),
            ("From what", self.from_what),
            ("How well", [self.how_well, *map(str, self.questions)]),
            ("How long", self.how_long),
            *self.small_print,
        ]


def _seeded(label: Label) -> str:
    source = "Another release from the same data" if label.private else "This release"
    return f"NOT PRIVATE. {source} used seeded noise, which is for tests only and can be removed."


def _basis(label: Label) -> str:
    if is_seeded(label):
        return "once the noise is removed"
    if has_exact_totals(label):
        return "where the exact totals show it"
    if label.collection:
        return "from all that it may ever send"
    return "from all releases so far" if label.release else "from all releases, this one included"


def _verdict(label: Label, subject: Subject, presence: Odds, record: Odds) -> str:
    noun = subject.noun
    if has_exact_totals(label):
        return (
            f"The privacy promise for each {noun} is very weak: some totals are published exactly, with no "
            f"noise. They can show whether one {noun} is in the data, and in which of the totals. Other facts are "
            "still blurred by noise."
        )
    if label.collection:
        grade = f"{record.grade} for {subject.topics[1]}"
        grade += ", as long as a go-between can be trusted" if trusts_a_crowd(label) else ""
    elif presence.grade == record.grade:
        grade = record.grade
    else:
        grade = f"{presence.grade} for {subject.topics[0]}, and {record.grade} for {subject.topics[1]}"
    opening = "The" if label.collection else "So far, the" if label.release else "With this release, the"
    sentences = [f"{opening} privacy promise for each {noun} is {grade}."]
    if not label.guarantee.loss.amount:
        sentences.insert(0, "This answer uses only what is already public, and adds no risk.")
    if presence.total == record.total == 100:
        sentences.append("It does not stop a well-informed person from guessing right almost every time.")
    elif record_delta(label) > _LARGE_DELTA:
        sentences.append("Its chance of failing altogether is large.")
    sentences.append(subject.caveat)
    if label.horizon and not label.horizon.cap and presence.total < 100:
        sentences.append("It weakens over time, with no lifetime limit.")
    if label.invariants:
        sentences.append("Some figures are also published exactly, and can reveal more.")
    return " ".join(filter(None, sentences))


def _how_long(label: Label, noun: str) -> str:
    lasting = "The promise does not expire."
    if facts := label.collection:
        cap = (
            "reports only once" if facts.reports == 1 else f"stops by itself after {facts.reports:,} reports"
        )
        return (
            f"{lasting} Each device {cap}, unless its own count is wiped. Other collections add to the risk."
        )
    if not label.unit.period:
        raised = f" It was last raised on {label.raises[-1].date[:10]}." if label.raises else ""
        return f"{lasting} Each new release weakens it, up to a limit that the publisher sets and can raise.{raised}"
    period, horizon = label.unit.period.removeprefix("1 "), label.horizon
    text = f"The publisher's limit is for one {period} at a time, so the risk to each {noun} grows with every {period}."
    if horizon:
        text += f" The odds here cover {horizon.span.replace('..', ' to ')}, and do not expire."
    if horizon and horizon.cap:
        return f"{text} A lifetime limit, which the publisher can raise, stops the growth."
    return f"{text} There is no lifetime limit."


def _small_print(label: Label, subject: Subject) -> list[tuple[str, str]]:
    worst = "The odds are the most that such a guesser can expect. They do not mean that anyone has been found out."
    if label.total.conversion:
        worst += " They are worked out from a measure called rho, by the Canonne-Kamath-Steinke conversion."
    odds = " ".join(filter(None, [worst, _BY_KIND.get(label.kind)]))
    if has_exact_totals(label):
        return [("What is exact?", f"These have no noise: {short_line('; '.join(label.invariants), 400)}.")]
    return [
        ("Can it fail?", _delta(whole_total(label).delta, record_delta(label), subject)),
        ("What else?", odds),
    ]


def _delta(delta: float, of_record: float, subject: Subject) -> str:
    """At worst, an (epsilon, delta) mechanism tells all with chance delta, and otherwise has no delta."""
    meaning = f"At worst, the noise fails altogether to hide one {subject.noun}. The chance of that is called delta."
    if not delta:
        return f"{meaning} Here it is zero."
    if delta >= 1:
        return f"{meaning} Here it has reached 1, so nothing is promised."
    text = f"{meaning} Here it is at most {_chance(delta)}."
    if of_record >= 1:
        text += f" For {subject.topics[1]}, it has no limit."
    elif of_record > delta:
        text += f" For {subject.topics[1]}, it is at most {_chance(of_record)}."
    return f"{text} The odds allow for it."


def _chance(delta: float) -> str:
    large = ", which is large" if delta > _LARGE_DELTA else ""
    if delta <= 0.1:
        return f"1 in {_rounded_down(1 / exact(delta))}{large}"
    return f"{show(100 * exact(delta), digits=2)}%{large}"


def _rounded_down(number: Fraction) -> str:
    """To two digits, so that "1 in" so many never understates a chance."""
    for size, word in _LARGE_NUMBERS:
        if number >= size:
            return f"{show(min(number / size, Fraction(1000)), down=True, digits=2)} {word}"
    return f"{math.floor(float(show(number, down=True, digits=2))):,}"
