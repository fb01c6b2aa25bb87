"""A private graph as a plan sees it. Each level of privacy has a handle, and a project lends only its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from dither.mechanisms import Bounded, Norm, Scores
from dither.mechanisms.graphs import Ballot, Laddered, Links
from dither.relational.adjacency import Adjacency, Places
from dither.relational.edge_rows import Nodes, listed_ends
from dither.relational.private import PrivateData

_FINE = 1000  # grid points to one, where a bound or a score is not whole
_ROOT_TWO = 1415


def _at_least(degrees: Places, levels: Places) -> Places:
    return degrees.size - np.searchsorted(np.sort(degrees), levels)


def _two_steps(counts: Places, norm: Norm, apart: bool) -> Bounded:
    """Counts to which an edge adds 1 twice: in two different cells if `apart`."""
    return Bounded(counts * _FINE, _ROOT_TWO, 2, 1 / _FINE) if norm == 2 and apart else Bounded(counts, 2, 1)


@dataclass(frozen=True)
class Edges:
    """For neighbours that differ in one edge. Every argument of a method must be public or already noised."""

    _graph: Adjacency = field(repr=False)

    def degrees(self, norm: Norm) -> Bounded:
        """An edge adds 1 at each of its two ends."""
        return _two_steps(self._graph.degrees, norm, apart=True)

    def at_least(self, levels: Places) -> Bounded:
        """The nodes whose degree reaches each level. An edge lifts each of its ends to at most one more."""
        return _two_steps(_at_least(self._graph.degrees, np.unique(levels)), 1, apart=False)

    def mixing(self, labels: Places, count: int) -> Bounded:
        """The edges between each two labels, by rows of the upper triangle. An edge is in one cell."""
        return Bounded(self._graph.mixing(labels, count)[np.triu_indices(count)], 1, 1)

    def contrast(self, values: np.ndarray) -> Bounded:
        """The sum over edges of the squared difference between their ends' values. Each term is from 0 to 1."""
        a, b = (np.clip(np.nan_to_num(values), 0, 1)[end] for end in self._graph.ends)
        terms = np.rint((a - b) ** 2 * _FINE**2).astype(np.int64)
        return Bounded(terms.sum(keepdims=True), _FINE**2, 1, 1 / _FINE**2)

    def triangles(self) -> Laddered:
        """An edge closes one triangle for each neighbour that its ends share.

        With or without the edge, those are no more than either end's degree, and so than the second largest degree.
        An edge moves every degree by at most 1, and so that one too. The largest number of shared neighbours would
        be a tighter bound, but finding it takes time quadratic in a hub's degree.
        """
        return Laddered(self._graph.triangles(), int(np.sort(self._graph.degrees)[-2]))

    def links(self, ballot: Ballot) -> Links:
        return Links(self._graph.matrix, ballot)


@dataclass(frozen=True)
class Neighbourhoods:
    """For neighbours that differ in all the edges of one node. Everything is measured on `bounded` graphs."""

    _graph: Adjacency = field(repr=False)

    def fit(self, caps: Sequence[int], wanted: Sequence[float]) -> Scores:
        """For each cap, how near its bounded graph's edges, divided by the cap, are to a wanted figure.

        A node moves the edges by at most the cap, and so each quotient by at most 1, also when rounded down.
        """
        edges = cache(lambda cap: int(bounded_degrees(self._graph, cap).sum()) // 2)
        top = int(self._graph.degrees.max())  # every cap from here on keeps the whole graph
        gaps = (
            edges(min(cap, top)) * _FINE // cap - round(min(figure, 2**40) * _FINE)
            for cap, figure in zip(caps, wanted, strict=True)
        )
        return Scores(-np.abs(np.fromiter(gaps, np.int64)), _FINE, 1 / _FINE)

    def at_least(self, cap: int, levels: Places) -> Bounded:
        """The nodes whose bounded degree reaches each level.

        The other nodes' degrees take at most `cap` steps of 1 in all, and each step crosses at most one level. The
        node itself crosses each level at most once.
        """
        levels = np.unique(levels)
        return Bounded(_at_least(bounded_degrees(self._graph, cap), levels), cap + levels.size, 1)

    def count(self, cap: int) -> Bounded:
        """Half the sum of the bounded degrees, which moves by `cap` at the node and by `cap` at all others."""
        return Bounded(bounded_degrees(self._graph, cap).sum(keepdims=True) // 2, cap, 1)

    def alike(self, cap: int, labels: Places) -> Bounded:
        """`count` of the edges within a label, and of the others. The two graphs are bounded apart."""
        a, b = (labels[end] for end in self._graph.ends)
        parts = map(partial(bounded_degrees, cap=cap), map(self._graph.where, (a == b, a != b)))
        return Bounded(np.array([part.sum() // 2 for part in parts]), 2 * cap, 1)


def bounded_degrees(graph: Adjacency, cap: int) -> Places:
    """The degrees after taking edges in a fixed order, and skipping any with an end that has `cap` already.

    Privacy (after Day, Li and Lyu, 2016). The order ranks all possible pairs, whatever the data. Run it on a graph,
    and on the same without one node's edges, and let D be the L1 distance between the other nodes' degrees so far.
    An edge of that node adds at most 1 to D, and at most `cap` of them are taken. Any other edge that both runs
    take, or both skip, leaves D alone. If only one run takes it, some end is full in the other run and not in this
    one, so that end's gap narrows by 1 while the other end's widens by at most 1. So D never passes `cap`.

    Only degrees are stable like this. Which edges are kept can change along a chain of any length.
    """
    a, b = graph.ends
    # An edge between two nodes that can never be overfull is always taken, and never makes another be skipped.
    contested = (graph.degrees[a] > cap) | (graph.degrees[b] > cap)
    taken, rest = graph.where(~contested).degrees.tolist(), graph.keys[contested]
    rest = rest[np.argsort(_scrambled(rest))]
    for u, v in zip(*(end.tolist() for end in np.divmod(rest, graph.size)), strict=True):
        if taken[u] < cap and taken[v] < cap:
            taken[u] += 1
            taken[v] += 1
    return np.array(taken, np.int64)


def _scrambled(keys: Places) -> np.ndarray:
    """One to one, so that no two pairs tie. In the order of the ids, early nodes would take all the room."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(32)
    return mixed * np.uint64(0x9E3779B97F4A7C15)


def private_graph(data: PrivateData, nodes: Nodes) -> Edges | Neighbourhoods:
    declared = data._spec.graph
    assert declared is not None
    graph = Adjacency.of(len(nodes), *listed_ends(data, nodes))
    return Edges(graph) if declared.unit == "edge" else Neighbourhoods(graph)
