"""One pass over the columns, in which each is checked in every row and then kept only for a sample of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from dither._internal.evaluate.categories import category_faults, has_stand_ins, lost_column
from dither._internal.evaluate.column_values import ColumnValues
from dither._internal.evaluate.copied_rows import Copies, RowHashes
from dither._internal.evaluate.findings import CARE, NOT_FIT, NOTE, Finding, in_words, worst_first
from dither._internal.evaluate.impossible import impossible_values
from dither._internal.evaluate.keys import (
    copied_ids,
    key_faults,
    repeats_within_units,
    unit_faults,
    varies_within_units,
)
from dither._internal.evaluate.piles import piles
from dither._internal.evaluate.reading import Side
from dither._internal.evaluate.shared_cells import Pair, code
from dither._internal.evaluate.weekdays import calendar_faults
from dither._internal.spec import TableSpec

_FEW_ROWS = 50
# One absurd value can fail all of these, and is named once.
_OVERLAPPING = {
    "out_of_range",
    "invalid_date",
    "invalid_time",
    "wrong_sign",
    "invented_values",
    "wrong_precision",
}


@dataclass(frozen=True)
class Inspection:
    pairs: dict[str, Pair]  # every column that both tables have, but for the unit's and the weight
    scored: list[Pair]  # without ids and free text, whose values no copy should keep
    lost: set[str]
    copies: Copies
    findings: list[Finding]
    whole: dict[str, Pair]  # every column that both tables have, in all rows, if that was asked for


def inspect(
    spec: TableSpec,
    real: Side,
    made: Side,
    weight: str | None,
    extra: Sequence[str],
    made_up: Collection[str],
    keep_whole: bool,
) -> Inspection:
    """`extra` are the copy's columns that the real table lacks. The values of `made_up` keys are not compared."""
    pairs: dict[str, Pair] = {}
    whole: dict[str, Pair] = {}
    findings: list[Finding] = []
    lost, identifiers, missing = set[str](), list[str](), list[str]()
    hashes, repeated = RowHashes(real, made), list[Finding]()
    for name, declared in spec.columns.items():
        if name == weight:
            continue
        column = ColumnValues.read(name, declared, real, made)
        if keep_whole and name in made.types:
            whole[name] = code(column, all_rows=True)
        if name == spec.id_column:
            findings += unit_faults(column) if name in made.types else ()
        elif name in made_up and name in made.types:
            findings += copied_ids(column) if declared.type == "text" else ()
        elif name not in made.types:
            (identifiers if column.is_identifier or not column.real_values else missing).append(name)
        else:
            pairs[name] = code(column)
            if loss := lost_column(column):
                findings.append(loss)
                lost.add(name)
                continue
            findings += _faults(column)
            if column.is_identifier or has_stand_ins(column):
                identifiers.append(name)
            else:
                hashes.add(column)
                repeated += repeats_within_units(column, spec.id_column) if spec.id_column else ()
    findings += worst_first(repeated)[:1]  # a repeated year is a repeated age too
    scored = [pair for name, pair in pairs.items() if name not in identifiers]
    findings += _columns(
        missing, len(scored), identifiers, [name for name in identifiers if name in pairs], extra
    )
    if hashes.columns:
        findings += hashes.findings()
    if min(made.rows, real.rows) < _FEW_ROWS:
        message = (
            f"There are too few rows to judge by: {made.rows:,} in the copy, and {real.rows:,} real ones."
        )
        findings.append(Finding(CARE, "few_rows", [], None, message))
    return Inspection(pairs, scored or list(pairs.values()), lost, hashes.copies(), findings, whole)


def _faults(column: ColumnValues) -> list[Finding]:
    checks = impossible_values, category_faults, key_faults, calendar_faults, piles
    found = [finding for check in checks for finding in check(column)]
    found += () if column.is_identifier else varies_within_units(column)
    if not column.is_categorical and any(each.check == "wrong_precision" for each in found):
        found = [each for each in found if each.check != "invented_values"]  # round amounts are no codes
    kept: list[Finding] = []
    for finding in worst_first(found):
        named = sum(each.share or 0 for each in kept if each.check in _OVERLAPPING)
        if finding.check not in _OVERLAPPING or (finding.share or 0) > 2 * named + 0.05 * bool(named):
            kept.append(finding)
    return kept


def _columns(
    missing: list[str], scored: int, identifiers: list[str], unscored: list[str], extra: Sequence[str]
) -> Iterator[Finding]:
    if missing:
        share = len(missing) / (len(missing) + scored)
        message = (
            f"The copy lacks {len(missing):,} of the real table's columns: {in_words(missing)}. "
            "Its scores cover only the rest."
        )
        yield Finding(NOT_FIT if share >= 0.5 else CARE, "missing_columns", missing, share, message)
    if left_out := [name for name in identifiers if name not in unscored]:
        message = f"Left out of the copy, as ids, free text and empty columns may be: {in_words(left_out)}."
        yield Finding(NOTE, "missing_columns", left_out, None, message)
    if unscored:
        message = f"Not scored, as a copy should make up its ids and free text: {in_words(unscored)}."
        yield Finding(NOTE, "stand_ins", unscored, None, message)
    if extra:
        message = f"Not checked, as the real table has no such column: {in_words(extra)}."
        yield Finding(NOTE, "extra_columns", list(extra), None, message)
