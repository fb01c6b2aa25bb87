"""Junction trees: which tables a model needs so that inference on it is exact."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Clique = tuple[int, ...]
"""Column numbers in rising order."""


@dataclass(frozen=True)
class JunctionTree:
    """Cliques with every parent before its children. The first is the root and its own parent."""

    sizes: tuple[int, ...]
    cliques: tuple[Clique, ...]
    parents: tuple[int, ...]
    order: tuple[int, ...]  # the elimination order that made it

    @classmethod
    def covering(
        cls, sizes: Sequence[int], sets: Iterable[Clique], hint: Sequence[int] | None = None
    ) -> "JunctionTree":
        """A tree with each set inside some clique, from the better of a greedy order and the hinted one."""
        sets = list(sets)
        options = [_eliminate(sizes, sets, None)] + ([_eliminate(sizes, sets, hint)] if hint else [])
        order, found = min(options, key=lambda option: _cells(sizes, option[1]))
        # A spanning tree that maximises overlaps has the running intersection property.
        cliques, parents, waiting = [found[0]], [0], found[1:]
        best = [(len(clique & found[0]), 0) for clique in waiting]
        while waiting:
            chosen = best.index(max(best))
            cliques.append(waiting.pop(chosen))
            parents.append(best.pop(chosen)[1])
            best = [
                max(old, (len(c & cliques[-1]), len(cliques) - 1))
                for old, c in zip(best, waiting, strict=True)
            ]
        return cls(tuple(sizes), tuple(tuple(sorted(clique)) for clique in cliques), tuple(parents), order)

    def shape(self, columns: Clique) -> tuple[int, ...]:
        return tuple(self.sizes[column] for column in columns)

    def home(self, columns: Clique) -> int | None:
        """The smallest clique that holds these columns."""
        holders = (i for i, clique in enumerate(self.cliques) if set(columns) <= set(clique))
        return min(holders, key=lambda i: math.prod(self.shape(self.cliques[i])), default=None)

    def separator(self, i: int) -> Clique:
        return tuple(c for c in self.cliques[i] if i and c in self.cliques[self.parents[i]])

    def cells_with(self, sets: Sequence[Clique], greedy: bool) -> int:
        """The size of a tree for `sets`, by this tree's order or by a fresh greedy one."""
        return _cells(self.sizes, _eliminate(self.sizes, sets, None if greedy else self.order)[1])


def _cells(sizes: Sequence[int], cliques: Iterable[set[int]]) -> int:
    return sum(math.prod(sizes[column] for column in clique) for clique in cliques)


def _eliminate(
    sizes: Sequence[int], sets: Iterable[Clique], order: Sequence[int] | None
) -> tuple[tuple[int, ...], list[set[int]]]:
    """Triangulate, and return the order used and the maximal cliques. Greedy takes the smallest table next."""
    near = {column: {column} for column in range(len(sizes))}
    for members in sets:
        for column in members:
            near[column].update(members)
    weight = {} if order else {column: _cells(sizes, [around]) for column, around in near.items()}
    used, cliques = [], []
    holding: dict[int, list[set[int]]] = {column: [] for column in near}
    for step in range(len(sizes)):
        column = order[step] if order else min(weight, key=weight.__getitem__)
        clique = near.pop(column)
        weight.pop(column, None)
        used.append(column)
        if not any(clique <= earlier for earlier in holding[column]):
            cliques.append(clique)
            for other in clique:
                holding[other].append(clique)
        for other in clique - {column}:
            near[other] = (near[other] | clique) - {column}
            if not order:
                weight[other] = _cells(sizes, [near[other]])
    return tuple(used), cliques
