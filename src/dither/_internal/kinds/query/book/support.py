"""Which cells of a book's tables can have rows, going by public lists and noisy totals. This is post-processing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Indices
from dither._internal.kinds.query.book.basis import Axes, subsets
from dither._internal.kinds.query.book.joint import Joint
from dither._internal.kinds.query.book.layout import Book, Member
from dither._internal.kinds.query.book.links import Link
from dither._internal.kinds.query.book.variables import Domain
from dither._internal.postprocess.totals import Totals, multiplier

Mask = NDArray[np.bool_]

_FALSE_ALARM = 0.001
_CLEAR = 4  # deviations, for the one cell that holds a value's rows
_NESTED = 0.8  # the least share of all rows that such cells hold, if one variable lies within another


class Limit(NamedTuple):
    axes: Axes
    allowed: Mask
    shows_all: bool = False  # combinations of declared keys appear even where counts show them empty


@dataclass(frozen=True)
class Support:
    sizes: Sequence[int]
    limits: Sequence[Limit]

    def possible(self, table: Axes, or_shown: bool = False) -> Mask:
        mask = np.ones([self.sizes[axis] for axis in table], bool)
        for axes, allowed, shows_all in self.limits:
            if set(axes) <= set(table) and not (or_shown and shows_all):
                mask &= np.expand_dims(allowed, tuple(i for i, axis in enumerate(table) if axis not in axes))
        return mask


def support_of(
    book: Book,
    domains: Sequence[Domain],
    links: Sequence[Link],
    measured: Sequence[Joint],
    rows: Joint | None,
) -> Support:
    limits = [Limit(link.axes, link.mask) for link in links]
    is_used = [
        domain.has_others or len(domain) == 1 or any(each.clearness.get(axis, 0) > 1 for each in measured)
        for axis, domain in enumerate(domains)
    ]
    for link in links:  # a last cell is needed if another variable's rows can only be there
        sources = np.ix_(*(range(len(domains[axis]) - (not is_used[axis])) for axis in link.sources))
        is_used[link.axis] |= bool((~link.allowed[sources][..., :-1].any(axis=-1)).any())
    for axis, domain in enumerate(domains):
        limits.append(Limit((axis,), np.append(np.ones(len(domain.values), bool), is_used[axis])))
    limits += [Limit(*each) for member in book.members for each in _listed(member, domains)]
    pairs = {pair for member in book.members for pair in combinations(member.table, 2)}
    for pair in sorted(pairs - {link.axes for link in links}):
        nested = _nested(rows.totals[pair], (len(domains[pair[0]]), len(domains[pair[1]]))) if rows else None
        if nested is not None:
            limits.append(Limit(pair, nested, not any(domains[axis].selection for axis in pair)))
    return Support([len(domain) for domain in domains], limits)


def _listed(member: Member, domains: Sequence[Domain]) -> Iterator[tuple[Axes, Mask]]:
    """Keys from one public table come in the combinations that it has. Any of them may also be missing or unlisted."""
    keys = member.section.public_keys
    if not keys:
        return
    columns = {member.axes[name]: keys[name].tolist() for name in keys.names}
    for own in filter(None, subsets(tuple(sorted(columns)))):
        axes = tuple(sorted({*own, *member.chosen}))
        places = {axis: domains[axis].places() for axis in axes}
        listed = np.ones([len(domains[axis]) for axis in axes], bool)
        spoken_of = ([places[a][v] for v in member.chosen.get(a, places[a])] for a in axes)
        listed[np.ix_(*map(_indices, spoken_of))] = False
        rows = (columns.get(axis) or member.chosen[axis] for axis in axes)
        listed[
            tuple(_indices([places[a].get(v, -1) for v in row]) for a, row in zip(axes, rows, strict=True))
        ] = True
        yield axes, listed


def _indices(places: Sequence[int]) -> Indices:
    return np.array(places, np.intp)


def _nested(rows: Totals, shape: tuple[int, int]) -> Mask | None:
    """If each value of one variable goes with just one of the other, as a county does with its state: those cells.

    Noise in all the other cells would show counties in the wrong states. The last cell of the finer variable holds
    values of any kind, and a value that is too small to place may be anywhere.
    """
    is_turned = shape[0] < shape[1]
    values, deviations = (each.reshape(shape) for each in (rows.values, rows.deviation))
    values, deviations = (each.T[:-1] if is_turned else each[:-1] for each in (values, deviations))
    if not values.size:
        return None
    best = values.argmax(axis=1)[:, None] == np.arange(values.shape[1])
    is_placed = values[best] > _CLEAR * deviations[best]
    empty = ~best & is_placed[:, None]
    noise = np.sqrt(2 * np.sum(deviations[best][is_placed] ** 2))
    is_nested = (
        np.count_nonzero(best[is_placed].any(axis=0)) > 1
        and values[best][is_placed].sum() > _NESTED * values.sum()
        and values[empty].sum() < 3 * noise
        and (values[empty] < multiplier(rows.laplace, _FALSE_ALARM / empty.sum()) * deviations[empty]).all()
    )
    if not is_nested:
        return None
    allowed: Mask = np.vstack([~empty, np.ones(values.shape[1], bool)])
    return allowed.T if is_turned else allowed
