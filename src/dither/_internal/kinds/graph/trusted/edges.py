"""A private graph as a plan sees it. Each level of privacy has a handle, and a project lends only its own.

Every argument of a handle's method must be public or already noised.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.mechanisms import Bounded, Norm, Scores
from dither._internal.core.mechanisms.graphs import Ballot, Laddered, Links
from dither._internal.core.ownership import PrivateData
from dither._internal.kinds.graph.adjacency import Adjacency, Places
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, listed_ends

_FINE = 1000  # grid points to one, where a bound or a score is not whole
_ROOT_TWO = 1415
_SHARED_PAIR = 2  # the most nodes that count for one closed pair


def _bands(degrees: Places, levels: Places) -> Places:
    """Stack each node's edge ends from 0 up to its degree, and count the ends between each level and the next."""
    ordered, levels = np.sort(degrees), np.unique(levels)
    lower = np.searchsorted(ordered, levels)
    return np.asarray(np.diff(np.append(0, np.cumsum(ordered))[lower] + levels * (ordered.size - lower)))


@dataclass(frozen=True)
class Edges:
    """For neighbours that differ in one edge."""

    _graph: Adjacency = field(repr=False)

    def degrees(self, norm: Norm) -> Bounded:
        """An edge adds 1 at each of its two ends."""
        if norm == 2:
            return Bounded(self._graph.degrees * _FINE, _ROOT_TWO, 2, 1 / _FINE)
        return Bounded(self._graph.degrees, 2, 1)

    def bands(self, levels: Places) -> Bounded:
        """The degree distribution, as edge ends in bands. Each end of an edge adds 1 to at most one band."""
        return Bounded(_bands(self._graph.degrees, levels), 2, 1)

    def mixing(self, labels: Places, count: int) -> Bounded:
        """The edges between each two labels, by rows of the upper triangle. An edge is in one cell."""
        return Bounded(self._graph.mixing(labels, count)[np.triu_indices(count)], 1, 1)

    def products(self, values: NDArray[np.float64]) -> Bounded:
        """The sum over edges of the product of their ends' values. An edge is one term, clipped to ±1."""
        a, b = (values[end] for end in self._graph.ends)
        terms = np.rint(np.clip(np.nan_to_num(a * b), -1, 1) * _FINE).astype(np.int64)
        return Bounded(terms.sum(keepdims=True), _FINE, 1, 1 / _FINE)

    def closed(self, salt: int) -> Bounded:
        """The nodes whose two first neighbours are linked, which estimates the sum of the clustering coefficients.

        Each node ranks all others by a hash, and so picks a pair of its neighbours as if at random. A linked pair
        counts for at most two of the nodes that pick it. Add an edge in three steps. Each end may pick another pair,
        which takes at most 1 from the count and gives at most 1. Then the edge's own pair adds at most 2.
        """
        graph = self._graph
        nodes, others = np.concatenate(graph.ends), np.concatenate(graph.ends[::-1])
        ranked = others[np.lexsort((_scrambled((nodes * graph.size + others) ^ salt), nodes))]
        first = (np.cumsum(graph.degrees) - graph.degrees)[graph.degrees > 1]
        a, b = ranked[first], ranked[first + 1]
        pairs, pickers = np.unique(np.minimum(a, b) * graph.size + np.maximum(a, b), return_counts=True)
        counted = np.minimum(pickers, _SHARED_PAIR)[graph.has(pairs)]
        return Bounded(counted.sum(keepdims=True), 2 + _SHARED_PAIR, 1)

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
    """For neighbours that differ in all the edges of one node. Everything is measured on `bounded_degrees`.

    A node that keeps k edges moves the other degrees by at most k in all. So it adds 0 to k bounded edges.
    """

    _graph: Adjacency = field(repr=False)

    def fit(self, caps: Sequence[int], penalties: Sequence[float]) -> Scores:
        """For each cap, minus a public penalty, and minus the edges that doubling it would add, divided by the cap.

        A node adds 0 to `cap` edges under the cap and 0 to twice that under its double, so the quotient moves by
        at most 2, also when rounded down.
        """
        top = int(self._graph.degrees.max())  # every cap from here on keeps the whole graph
        edges = cache(lambda cap: _bounded_edges(self._graph, cap))
        losses = (
            (edges(min(2 * cap, top)) - edges(min(cap, top))) * _FINE // cap
            + round(min(penalty, 2**40) * _FINE)
            for cap, penalty in zip(caps, penalties, strict=True)
        )
        return Scores(-np.fromiter(losses, np.int64), 2 * _FINE, 1 / _FINE)

    def bands(self, cap: int, levels: Places) -> Bounded:
        """As for `Edges`. The node has at most `cap` ends, and the other nodes gain or lose at most as many."""
        return Bounded(_bands(bounded_degrees(self._graph, cap), levels), 2 * cap, 1)

    def alike(self, cap: int, labels: Places) -> Bounded:
        """The edges within a label, and the others. The two graphs are bounded apart, so each moves by `cap`."""
        a, b = (labels[end] for end in self._graph.ends)
        counts = [_bounded_edges(self._graph.where(kept), cap) for kept in (a == b, a != b)]
        return Bounded(np.array(counts), 2 * cap, 1)


def _bounded_edges(graph: Adjacency, cap: int) -> int:
    return int(bounded_degrees(graph, cap).sum()) // 2


def bounded_degrees(graph: Adjacency, cap: int) -> Places:
    """The degrees after taking edges in a fixed order, and skipping any with an end that has `cap` already.

    Privacy (after Day, Li and Lyu, 2016). The order ranks all possible pairs, whatever the data. Run it on a graph,
    and on the same without one node's edges, and let D be the L1 distance between the other nodes' degrees so far.
    An edge of that node adds at most 1 to D if it is taken, and at most `cap` are. Any other edge that both runs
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


def _scrambled(keys: Places) -> NDArray[np.uint64]:
    """One to one, so that no two pairs tie. In the order of the ids, early nodes would always come first."""
    mixed = keys.astype(np.uint64)
    for _ in range(3):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed


def private_graph(data: PrivateData, nodes: Nodes) -> Edges | Neighbourhoods:
    declared = data.spec.graph
    assert declared is not None
    graph = Adjacency.of(len(nodes), *listed_ends(data, nodes))
    return Edges(graph) if declared.unit == "edge" else Neighbourhoods(graph)
