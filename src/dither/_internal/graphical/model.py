"""A graphical model: exact marginals by belief propagation, and rows drawn from it. All post-processing."""

import math
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.graphical.junction import Clique, JunctionTree
from dither._internal.graphical.row_sampler import Codes, allot

_FLOOR = -150.0  # of a log weight: every cell stays possible, so that a message can always be divided out


def summed(table: Floats, columns: Clique, onto: Clique) -> Floats:
    return _sum_by(table, _recipe(columns, onto))


def _recipe(columns: Clique, onto: Clique) -> str:
    return f"{string.ascii_letters[: len(columns)]}->{''.join(string.ascii_letters[columns.index(c)] for c in onto)}"


def _sum_by(table: Floats, recipe: str) -> Floats:
    result: Floats = np.einsum(recipe, table)
    return result


class _Place(NamedTuple):
    """Where some variables sit in one clique."""

    clique: int
    recipe: str  # sums the clique's table onto them
    shape: tuple[int, ...]  # makes a table over them broadcast against the clique's


class Layout:
    """Where each potential and message sits in a tree. Worked out once, and used for many fitting steps."""

    def __init__(self, tree: JunctionTree, sets: list[Clique]) -> None:
        self.tree = tree
        self.shapes = [tree.shape(clique) for clique in tree.cliques]
        self.separators = [tree.separator(i) for i in range(len(tree.cliques))]
        self.edges = [
            (self._place(s, i), self._place(s, tree.parents[i])) for i, s in enumerate(self.separators) if i
        ]
        smallest_first = sorted(sets, key=lambda columns: math.prod(tree.shape(columns)))
        self.homes = {columns: self._place(columns, tree.home(columns)) for columns in smallest_first}

    def _place(self, columns: Clique, i: int) -> _Place:
        clique = self.tree.cliques[i]
        return _Place(
            i, _recipe(clique, columns), tuple(self.tree.sizes[c] if c in columns else 1 for c in clique)
        )


@dataclass(frozen=True, eq=False)
class Model:
    """The distribution proportional to the exponential of the summed potentials."""

    layout: Layout
    potentials: Mapping[Clique, Floats]

    @cached_property
    def beliefs(self) -> list[Floats]:
        """Each clique's marginal, by one pass towards the root and one back."""
        layout = self.layout
        logs: list[Floats] = [np.zeros(1)] * len(layout.shapes)
        for columns, home in layout.homes.items():
            logs[home.clique] = logs[home.clique] + self.potentials[columns].reshape(home.shape)
        tables = []
        for log, shape in zip(logs, layout.shapes, strict=True):
            tables.append(np.exp(np.maximum(log - log.max(), _FLOOR), out=np.empty(shape)))
        sent = {}
        for child, parent in reversed(layout.edges):
            message = sent[child.clique] = _sum_by(tables[child.clique], child.recipe) + 1e-300
            tables[parent.clique] *= (message / message.max()).reshape(parent.shape)
        tables[0] /= tables[0].sum()
        for child, parent in layout.edges:
            wanted = _sum_by(tables[parent.clique], parent.recipe)
            tables[child.clique] *= (wanted / sent[child.clique]).reshape(child.shape)
        return tables

    def marginal(self, columns: Clique) -> Floats:
        """Probabilities for columns that have a potential."""
        home = self.layout.homes[columns]
        return _sum_by(self.beliefs[home.clique], home.recipe)

    def sample(self, rows: int, generator: np.random.Generator, balanced: bool = False) -> list[Codes]:
        """One array of codes for each variable, filled in one at a time along the tree."""
        codes: dict[int, Codes] = {}
        for variable, given, table, context in self.conditionals(codes, rows):
            others = [values for other, values in codes.items() if balanced and other not in given]
            codes[variable] = allot(table, context, generator, others).astype(np.int32)
        return [codes[variable] for variable in range(len(codes))]

    def conditionals(
        self, codes: Mapping[int, Codes], rows: int
    ) -> Iterator[tuple[int, Clique, Floats, Indices]]:
        """Each variable in turn, those that it depends on, its joint shares with them, and each row's line of those.

        The caller adds the variable to `codes` before it asks for the next.
        """
        tree = self.layout.tree
        for clique, given, belief in zip(tree.cliques, self.layout.separators, self.beliefs, strict=True):
            for variable in [variable for variable in clique if variable not in given]:
                table = summed(belief, clique, (*given, variable)).reshape(-1, tree.sizes[variable])
                context = np.zeros(rows, np.intp)
                for known in given:
                    context = context * tree.sizes[known] + codes[known]
                yield variable, given, table, context
                given += (variable,)
