"""A graphical model: exact marginals by belief propagation, and rows drawn from it. All post-processing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither.relational import Floats
from dither.synth.junction import Clique, JunctionTree

Codes = NDArray[np.int32]
_FLOOR = 1e-100  # keeps every cell possible, so that dividing out a message is always defined


def _spread(table: Floats, columns: Clique, over: Clique) -> Floats:
    """A view of a table over `columns` that broadcasts against one over `over`."""
    return table.reshape([table.shape[columns.index(c)] if c in columns else 1 for c in over])


def _summed(table: Floats, columns: Clique, onto: Clique) -> Floats:
    einsum: Any = np.einsum  # its stubs lack this form
    result: Floats = einsum(table, list(range(len(columns))), [columns.index(c) for c in onto])
    return result


class Layout:
    """Where each potential and message sits in a tree. Worked out once, and used for many fitting steps."""

    def __init__(self, tree: JunctionTree, sets: list[Clique]) -> None:
        self.tree = tree
        self.separators = [tree.separator(i) for i in range(len(tree.cliques))]
        self.homes: dict[Clique, int] = {}
        for columns in sets:
            home = tree.home(columns)
            assert home is not None
            self.homes[columns] = home


@dataclass(frozen=True, eq=False)
class Model:
    """The distribution proportional to the exponential of the summed potentials."""

    layout: Layout
    potentials: Mapping[Clique, Floats]

    @cached_property
    def beliefs(self) -> list[Floats]:
        """Each clique's marginal, by one pass towards the root and one back."""
        tree, separators = self.layout.tree, self.layout.separators
        logs: list[Floats] = [np.zeros([1] * len(clique)) for clique in tree.cliques]
        for columns, potential in sorted(self.potentials.items(), key=lambda item: item[1].size):
            home = self.layout.homes[columns]
            logs[home] = logs[home] + _spread(potential, columns, tree.cliques[home])
        tables = [
            np.add(np.exp(log - log.max()), _FLOOR, out=np.empty(tree.shape(clique)))
            for log, clique in zip(logs, tree.cliques, strict=True)
        ]
        sent: dict[int, Floats] = {}
        for i in range(len(tables) - 1, 0, -1):
            parent = tree.parents[i]
            sent[i] = _summed(tables[i], tree.cliques[i], separators[i]) + _FLOOR**3
            tables[parent] *= _spread(sent[i] / sent[i].max(), separators[i], tree.cliques[parent])
        tables[0] /= tables[0].sum()
        for i in range(1, len(tables)):
            parent = tree.parents[i]
            wanted = _summed(tables[parent], tree.cliques[parent], separators[i])
            tables[i] *= _spread(wanted / sent[i], separators[i], tree.cliques[i])
        return tables

    def marginal(self, columns: Clique) -> Floats:
        """Probabilities for columns that have a potential."""
        home = self.layout.homes[columns]
        return _summed(self.beliefs[home], self.layout.tree.cliques[home], columns)

    def sample(self, rows: int, generator: np.random.Generator) -> list[Codes]:
        """One array of codes for each column, filled in clique by clique."""
        tree = self.layout.tree
        codes: dict[int, Codes] = {}
        for clique, given, belief in zip(tree.cliques, self.layout.separators, self.beliefs, strict=True):
            new = tuple(column for column in clique if column not in given)
            table = belief.transpose([clique.index(c) for c in given + new]).reshape(
                math.prod(tree.shape(given)), -1
            )
            context = (
                np.ravel_multi_index([codes[c] for c in given], tree.shape(given))
                if given
                else np.zeros(rows, np.intp)
            )
            drawn = np.unravel_index(allot(table, np.asarray(context), generator), tree.shape(new))
            codes.update((column, values.astype(np.int32)) for column, values in zip(new, drawn, strict=True))
        return [codes[column] for column in range(len(tree.sizes))]


def allot(weights: Floats, context: NDArray[np.integer], generator: np.random.Generator) -> NDArray[np.intp]:
    """For each row, a cell drawn from weights[context].

    Rows that share a context get each cell's expected number of them to within one, which removes most of the
    error of independent draws. They get them in random order, so no correlation is invented.
    """
    weights = weights + _FLOOR**3
    running = np.cumsum(weights, axis=1)
    ladder = (running / running[:, -1:] + np.arange(len(weights))[:, None]).ravel()
    shuffled = generator.permutation(context.size)
    order = shuffled[np.argsort(context[shuffled].astype(np.min_scalar_type(len(weights))), kind="stable")]
    group, counts = context[order], np.bincount(context, minlength=len(weights))
    rank = np.arange(context.size) - (np.cumsum(counts) - counts)[group]
    point = group + (rank + generator.random(len(weights))[group]) / counts[group]
    cells = np.empty(context.size, np.intp)
    cells[order] = np.minimum(
        np.searchsorted(ladder, point, side="right") - group * weights.shape[1], weights.shape[1] - 1
    )
    return cells
