"""Junction trees: which tables a model needs so that inference on it is exact."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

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

    def home(self, columns: Clique) -> int:
        """The smallest clique that holds these columns."""
        holders = (i for i, clique in enumerate(self.cliques) if set(columns) <= set(clique))
        return min(holders, key=lambda i: math.prod(self.shape(self.cliques[i])))

    def separator(self, i: int) -> Clique:
        return tuple(c for c in self.cliques[i] if i and c in self.cliques[self.parents[i]])

    @cached_property
    def cells(self) -> int:
        return _cells(self.sizes, self.cliques)

    @cached_property
    def _later(self) -> dict[int, frozenset[int]]:
        """Each variable's neighbours that are eliminated after it."""
        return {
            v: frozenset(u for c in self.cliques if v in c for u in c if self._rank[u] > self._rank[v])
            for v in self.order
        }

    @cached_property
    def _rank(self) -> dict[int, int]:
        return {variable: place for place, variable in enumerate(self.order)}

    def cells_with(self, clique: Clique) -> int:
        """At most how large the tree would be with this clique in it too.

        Under the same order, only the tables on the way from the clique's variables to the root can grow.
        """
        cells, carried = self.cells, set(clique)
        while len(carried) > 1:
            first = min(carried, key=self._rank.__getitem__)
            carried.remove(first)
            if carried <= self._later[first]:
                break
            carried |= self._later[first]
            cells += self.sizes[first] * math.prod(self.sizes[v] for v in carried)
        return cells


def _cells(sizes: Sequence[int], cliques: Iterable[Iterable[int]]) -> int:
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
