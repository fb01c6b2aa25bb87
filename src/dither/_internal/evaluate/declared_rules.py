"""Rules of dither.toml that the copy breaks. What enforces them is not used here, so this tests it."""

from collections.abc import Iterator, Sequence

import numpy as np

from dither._internal.arrays import run_starts
from dither._internal.evaluate.column_values import Marks
from dither._internal.evaluate.findings import NOT_FIT, NOTE, Finding, beyond_chance, in_words, of_rows
from dither._internal.evaluate.reading import Side, distinct, joint_codes
from dither._internal.evaluate.sampled_rows import differ
from dither._internal.files import column_of
from dither._internal.kinds.synth.decoders import OTHER
from dither._internal.kinds.synth.expressions import computed
from dither._internal.spec import Rule, TableSpec


def broken_rules(spec: TableSpec, real: Side, made: Side) -> Iterator[Finding]:
    """A rule is checked in every row, if the copy has all its columns. So is the table's key."""
    for rule in spec.rules:
        yield from _faults(rule, "broken_rule", f"The declared rule that {_in_words(rule)}", spec, real, made)
    if spec.key and not any(set(rule.unique or ()) == set(spec.key) for rule in spec.rules):
        yield from broken_key(spec.key, spec, real, made)


def broken_key(key: tuple[str, ...], spec: TableSpec, real: Side, made: Side) -> Iterator[Finding]:
    rule = Rule(unique=key)
    return _faults(rule, "broken_key", f"The key, by which {_in_words(rule)},", spec, real, made)


def _faults(
    rule: Rule, check: str, subject: str, spec: TableSpec, real: Side, made: Side
) -> Iterator[Finding]:
    # Made-up ids may be of another type than the real ones, and must still be unique.
    if not all(
        name in made.types and (rule.unique or made.types[name] == real.types[name]) for name in rule.columns
    ):
        return

    def found(columns: Sequence[str], ours: Marks, theirs: Marks, message: str, also: str) -> Finding:
        level = NOT_FIT
        if ours.any():
            message += f" {also}, in {of_rows(int(ours.sum()), real.rows)}."
            if not beyond_chance(real, made, real.units_among(ours), made.units_among(theirs)):
                level = NOTE
        return Finding(level, check, list(columns), float(theirs.mean()), message)

    if (theirs := _broken(rule, made, spec)).any():
        message = f"{subject} is broken in {of_rows(int(theirs.sum()), made.rows)}."
        yield found(rule.columns, _broken(rule, real, spec), theirs, message, "The real table breaks it too")
    for name in rule.unique or ():
        if (theirs := np.ma.getmaskarray(made.column(name))).any():
            message = (
                f"{name}, which should tell rows apart, is empty in {of_rows(int(theirs.sum()), made.rows)}."
            )
            ours = np.ma.getmaskarray(real.column(name))
            yield found([name], ours, theirs, message, "It is in the real table too")


def _in_words(rule: Rule) -> str:
    if rule.order:
        return " is at most ".join(rule.order)
    if rule.unique:
        return f"no two rows have the same {in_words(rule.unique)}"
    if rule.column:
        return f"{rule.column} equals {rule.equals}"
    if rule.fixes:
        return " fixes ".join(rule.fixes)
    forbidden = (
        f"{name} {in_words([str(v) for v in values], 'or')}" for name, values in (rule.forbid or {}).items()
    )
    return f"no row has {' with '.join(forbidden)}"


def _broken(rule: Rule, side: Side, spec: TableSpec) -> Marks:
    """An empty cell breaks no rule."""
    columns = [side.column(name) for name in rule.columns]
    filled: Marks = ~np.any([column.mask for column in columns], axis=0)
    if rule.order:
        return filled & (columns[0].data > columns[1].data)
    if rule.column:
        given = computed(rule, dict(zip(rule.columns, columns, strict=True)), spec.columns)
        if given.dtype.kind == "f":
            return filled & ~given.mask & differ(columns[0].data, given.data)
        return np.asarray(filled & ~given.mask & (columns[0].data != given.data))
    if rule.forbid:
        for column, (name, values) in zip(columns, rule.forbid.items(), strict=True):
            filled &= np.isin(column.data, column_of(values, side.types[name]).data)
        return filled
    for column in columns:  # a placeholder stands for many values
        filled &= column.data != OTHER if column.dtype == object else True
    if rule.unique:  # every row but the first with its values
        codes = joint_codes([distinct(column)[1] for column in columns])
        filled[np.unique(codes, return_index=True)[1]] = False
        return filled
    key, value = (distinct(column)[1] for column in columns)
    rows = np.flatnonzero(filled)
    both, codes, counts = np.unique(
        key[rows] * side.rows + value[rows], return_inverse=True, return_counts=True
    )
    # The rows to blame are those without their key's commonest value.
    order = np.lexsort((-counts, both // side.rows))
    commonest = order[run_starts(both[order] // side.rows)]
    filled[rows] = ~np.isin(codes, commonest)
    return filled
