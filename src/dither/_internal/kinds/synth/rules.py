"""Making declared rules hold in every row. All post-processing."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.files import Column, column_of
from dither._internal.spec import ColumnSpec, Rule

Rows = dict[str, Column]
_ATTEMPTS = 12


def enforce(
    rows: Rows,
    rules: Sequence[Rule],
    columns: Mapping[str, ColumnSpec],
    fixed: set[str],
    generator: np.random.Generator,
) -> None:
    """Repair what can be repaired, redraw what cannot, and as a last resort leave a value missing.

    A missing value breaks no order or forbidden combination. Columns that are `fixed` within a unit are changed
    only where a rule has no other column.
    """
    for attempt in range(_ATTEMPTS):
        if not any(_broken(rows, rule, columns).any() for rule in rules):
            return
        for rule in rules:
            if rule.fixes:
                _take_commonest(rows, *rule.fixes)
                continue
            bad = _broken(rows, rule, columns)
            free = [name for name in rule.columns if name not in fixed] or list(rule.columns)
            free += [r.fixes[0] for r in rules if r.fixes and r.fixes[1] in free and r.fixes[0] not in fixed]
            if (
                rule.order
                and attempt == 0
                and not fixed & set(rule.order)
                and _alike(*(columns[name] for name in rule.order))
            ):
                first, second = (rows[name] for name in rule.order)
                first[bad], second[bad] = second[bad], first[bad]
            elif not bad.all():
                # First one column alone is redrawn from rows that keep the rule, and later all together.
                donors = generator.choice(np.flatnonzero(~bad), int(bad.sum()))
                for name in [free[attempt % len(free)]] if attempt < _ATTEMPTS // 2 else free:
                    rows[name][bad] = rows[name][donors]
    # Each pass blanks something, so this ends.
    while any(_broken(rows, rule, columns).any() for rule in rules):
        for rule in rules:
            free = [name for name in rule.columns if name not in fixed] if rule.unique else []
            rows[(free or rule.columns)[-1]][_broken(rows, rule, columns)] = np.ma.masked


def _alike(one: ColumnSpec, other: ColumnSpec) -> bool:
    return (one.type, one.bounds, one.values) == (other.type, other.bounds, other.values)


def _codes(column: Column) -> Indices:
    """Equal values get equal codes, and missing ones get 0."""
    return np.where(column.mask, 0, np.unique(column.data, return_inverse=True)[1] + 1)


def _broken(rows: Rows, rule: Rule, columns: Mapping[str, ColumnSpec]) -> NDArray[np.bool_]:
    present = ~np.any([rows[name].mask for name in rule.columns], axis=0)
    result: NDArray[np.bool_]
    if rule.order:
        result = present & (rows[rule.order[0]].data > rows[rule.order[1]].data)
    elif rule.forbid:
        listed = (
            np.isin(rows[n].data, column_of(values, columns[n].type).data)
            for n, values in rule.forbid.items()
        )
        result = present & np.all(list(listed), axis=0)
    elif rule.unique:  # every row but the first with its values
        codes = np.column_stack([_codes(rows[name]) for name in rule.unique])
        result = present.copy()
        result[np.unique(codes, axis=0, return_index=True)[1]] = False
    else:  # every row of a group with two answers
        key, value = (_codes(rows[name]) for name in rule.columns)
        some = np.zeros(key.max() + 1, np.intp)
        some[key] = value
        result = (np.bincount(key, value != some[key]) > 0)[key] & (key > 0)
    return result


def _take_commonest(rows: Rows, by: str, name: str) -> None:
    key, value = _codes(rows[by]), _codes(rows[name])
    _, examples, counts = np.unique(key * (value.max() + 1) + value, return_index=True, return_counts=True)
    examples = examples[np.argsort(counts, kind="stable")]
    source = np.zeros(key.max() + 1, np.intp)
    source[key[examples]] = examples  # the last, and so the commonest, stays
    rows[name] = rows[name][np.where(key > 0, source[key], np.arange(key.size))]
