"""Tables as they are handed over, each with a description of its columns. All of it is public or released."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Literal

from dither._internal.core.release import Answer, Declaration, Label, Labelled, Tables
from dither._internal.files import Table
from dither._internal.report import label as words
from dither._internal.report.exports import reliability
from dither._internal.report.exports.meanings import SYNTHETIC, Meaning, meanings
from dither._internal.report.plain_label import PlainLabel
from dither._internal.report.table_remarks import accuracy_by_column, split_note
from dither._internal.spec import ColumnType

Role = Literal["plain", "estimate", "margin", "low", "high", "flag"]

COLUMN_KEY = (
    (
        "NAME_margin",
        "The margin of error: the distance from the figure to the farther end of its 95% interval.",
    ),
    (
        "NAME_low",
        "The lower end of the 95% interval for the true figure. It is empty where that end is open.",
    ),
    (
        "NAME_high",
        "The upper end of the 95% interval for the true figure. It is empty where that end is open.",
    ),
    ("NAME_flag", "A warning about the figure, from the key to the flags. It is empty where none applies."),
)
_BESIDE: dict[Role, str] = {
    "margin": "The margin of error of {}",
    "low": "The lower end of the 95% interval of {}; empty if open",
    "high": "The upper end of the 95% interval of {}; empty if open",
    "flag": "A warning about {}, if any",
}
_STEWARD_ONLY = "NOT PRIVATE: this file is for the steward only. Do not publish it."


@dataclass(frozen=True)
class Field:
    name: str
    type: ColumnType
    role: Role
    meaning: str
    of: str = ""  # the estimate that it is, or stands beside
    accuracy: str = ""
    declared: Declaration | None = None
    labelled: Labelled | None = None

    @property
    def variable_label(self) -> str:
        return (self.labelled and self.labelled.label) or ""

    @property
    def value_labels(self) -> dict[str, str]:
        return self.labelled.labels if self.labelled else {}

    @property
    def value_labels_text(self) -> str:
        return "; ".join(f"{code} = {label}" for code, label in self.value_labels.items())

    @property
    def declared_text(self) -> str:
        if not (declared := self.declared):
            return ""
        if not declared.values:
            return "{} to {}".format(*declared.bounds or ())
        more = f" and {declared.more_values:,} more" if declared.more_values else ""
        return ", ".join(map(str, declared.values)) + more


@dataclass(frozen=True)
class Described:
    """One table. After each estimate come its margin, the ends of its interval and its flag."""

    name: str
    title: str
    sql: str
    table: Table
    fields: Sequence[Field]
    notes: Sequence[str]  # those that are not about every table

    @property
    def estimates(self) -> list[str]:
        return [field.name for field in self.fields if field.role == "estimate"]

    def beside(self, estimate: str, role: Role) -> str:
        """The name of one of an estimate's columns."""
        return next(field.name for field in self.fields if (field.of, field.role) == (estimate, role))

    @property
    def flag_summary(self) -> str | None:
        counts = self.flag_counts
        return ", ".join(f"{counts[flag]:,} {flag}" for flag in reliability.FLAGS if flag in counts) or None

    @cached_property
    def flag_counts(self) -> Counter[str]:
        columns = (self.table[field.name] for field in self.fields if field.role == "flag")
        return Counter(flag for column in columns for flag in column.compressed().tolist())


@dataclass(frozen=True)
class Codebook:
    tables: Sequence[Described]
    label: Label | None  # rows from a saved model have none
    notes: Sequence[str]  # about every table
    warning: str  # empty unless the file must not be published

    @classmethod
    def of(cls, result: Tables, names: Sequence[str], steward_only: bool) -> "Codebook":
        label = result._label
        found = meanings({name: result._answer(name) for name in names}, label, result._request)
        notes = [split_note(note, result.names) for note in (label.notes if label else [])]
        tables = []
        for name in names:
            accuracy = accuracy_by_column(label, name, result.names) if label else {}
            described = {column: entry.description for column, entry in accuracy.items()}
            if result._is_synthetic:  # rows from a saved model have their labels there
                found[name] = replace(found[name], labelled=result._labelled(name))
            table, fields = _laid_out(
                result._shown(name), _with_label_columns(result, name, found[name]), described
            )
            own = [text for about, text in notes if name in about]
            own += _empty_key_notes(result._answer(name), found[name])
            tables.append(Described(name, found[name].title, found[name].sql, table, fields, own))
        seeded = words.NOT_PRIVATE if label and not label.private else ""
        general = [text for about, text in notes if not about]
        return cls(tables, label, general, _STEWARD_ONLY if steward_only else seeded)

    @property
    def title(self) -> str:
        if not self.label:
            return self.tables[0].title
        what = "Synthetic data" if self.label.kind in SYNTHETIC else "Statistics"
        return f"{what} from {', '.join(self.label.tables)}" if self.label.tables else what

    @property
    def edition(self) -> str:
        """Which release this is."""
        if not (label := self.label):
            return ""
        if label.collection or not label.release:
            return words.title(label)
        covering = f", covering {label.covers}" if label.covers else ""
        return f"Release {label.release} of {label.date!s:.10}{covering}"

    @property
    def protection(self) -> str:
        """The promise in plain words, and the cost of this release, always beside the total."""
        if not (label := self.label) or not (label.release or label.collection):
            return ""
        costs = " ".join(f"{title}: {part.loss}." for title, part in words.totals(label))
        return f"{PlainLabel.of(label).verdict} Noise was added by differential privacy. {costs}"

    @property
    def has_estimates(self) -> bool:
        return any(table.estimates for table in self.tables)

    @property
    def flag_key(self) -> dict[str, str]:
        """The usual flags, so that a reader knows what an unflagged figure has passed, and any others that occur."""
        used = {flag for table in self.tables for flag in table.flag_counts}
        rare = {reliability.SPANS_ZERO, reliability.NO_FIGURE} - used
        return {flag: meaning for flag, meaning in reliability.FLAGS.items() if flag not in rare}


def _with_label_columns(result: Tables, name: str, meaning: Meaning) -> Meaning:
    own, shown = result._answer(name).asked, result._shown(name).asked
    added = {
        title: f"The label of {before}, if it has a public one"
        for before, title in pairwise(shown)
        if title not in own
    }
    return replace(meaning, columns={**meaning.columns, **added})


def _empty_key_notes(answer: Answer, meaning: Meaning) -> list[str]:
    """The keys are the columns before the first estimate."""
    if not answer.estimated or meaning.effect:
        return []
    keys = answer.asked[: answer.asked.index(answer.estimated[0])]
    if not (empty := [name for name in keys if answer.with_intervals[name].mask.any()]):
        return []
    total = "the total over that column, or for " if meaning.has_totals else ""
    return [f"An empty {' or '.join(empty)} stands for {total}values that are missing or not listed."]


def _laid_out(answer: Answer, meaning: Meaning, accuracy: dict[str, str]) -> tuple[Table, list[Field]]:
    source, estimated = answer.with_intervals, answer.estimated
    # An effect's interval is among the columns that are always shown.
    ends = {f"{meaning.effect}_low", f"{meaning.effect}_high"} & set(answer.asked)
    estimated += [meaning.effect] if meaning.effect and ends else []
    taken = {name.casefold() for name in source.names}
    columns, fields = [], []
    for name in answer.asked:
        column, said = source.select([name]), meaning.columns.get(name, "")
        if name in ends:
            continue
        role: Role = "estimate" if name in estimated else "plain"
        columns.append(column)
        stated = meaning.declared.get(name), meaning.labelled.get(name)
        fields.append(Field(name, column.types[0], role, said, name, accuracy.get(name, ""), *stated))
        if role == "plain":
            continue
        for role, beside in _beside(answer, name, is_effect=name == meaning.effect).items():
            title = f"{name}_{role}"
            while role in ("margin", "flag") and title.casefold() in taken:
                title += "_"
            columns.append(beside.renamed([title]))
            fields.append(Field(title, beside.types[0], role, _BESIDE[role].format(name), name))
    return reduce(Table.beside, columns), fields


def _beside(answer: Answer, name: str, is_effect: bool) -> dict[Role, Table]:
    """The columns that follow an estimate."""
    source = answer.with_intervals
    low, high = reliability.interval_ends(answer, name)
    ends = low.columns[0], high.columns[0]
    margin = reliability.margins(source.select([name]), *ends)
    flags = reliability.flags(source[name], *ends, None if margin is None else margin.columns[0], is_effect)
    rest: dict[Role, Table] = {"low": low, "high": high, "flag": Table(("flag",), ("text",), (flags,))}
    return rest if margin is None else {"margin": margin, **rest}
