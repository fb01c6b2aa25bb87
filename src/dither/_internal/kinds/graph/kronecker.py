"""The stochastic Kronecker graph, fitted to counts of small subgraphs (Gleich and Owen, 2012; Mir and Wright, 2012).

A node is a string of bits. The chance of an edge is a product over the bits: a where both ends have 0, c where both
have 1, and b otherwise. There are more strings than nodes, and the nodes take theirs at random.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.graph.adjacency import Adjacency, Places
from dither._internal.kinds.graph.degrees import MAX_EDGES
from dither._internal.postprocess.saved_model import require

_ROUNDS = 12


def _bits(nodes: int) -> int:
    return (nodes - 1).bit_length()


@dataclass(frozen=True)
class Kronecker:
    nodes: int
    edges: int
    initiator: tuple[float, float, float]  # a, b and c

    def __post_init__(self) -> None:
        require(
            0 <= self.edges <= MAX_EDGES and all(0 < p <= 1 for p in self.initiator),
            "the initiator is malformed",
        )

    def draw(self, generator: np.random.Generator) -> Adjacency:
        """Drop edges into quadrants bit by bit, and drop again for those that hit no node or an earlier edge."""
        (a, b, c), bits = self.initiator, _bits(self.nodes)
        places = generator.permutation(1 << bits)
        places[places >= self.nodes] = -1
        borders = np.cumsum([a, b, b]) / (a + 2 * b + c)
        graph = Adjacency.empty(self.nodes)
        for _ in range(_ROUNDS):
            missing = self.edges - len(graph)
            ends = np.zeros((2, round(missing * (places.size / self.nodes) ** 2)), np.int64)
            for _ in range(bits):
                ends = 2 * ends + np.divmod(np.searchsorted(borders, generator.random(ends.shape[1])), 2)
            new = Adjacency.of(self.nodes, *places[ends])
            new = new.where(~graph.has(new.keys))
            graph = graph.joined(new.where(generator.permutation(len(new)) < missing))
        return graph


def expected_counts(initiator: Floats, nodes: int) -> Floats:
    """Edges, paths of two edges, stars of three, and triangles. Each leaves out the terms in which nodes coincide."""
    a, b, c = initiator
    bits, chances = _bits(nodes), np.array([[a, b], [b, c]])
    row, own = chances.sum(axis=1), chances.diagonal()
    squares, cubes = (chances**2).sum(axis=1), (chances**3).sum(axis=1)

    def total(terms: Floats) -> float:
        return float(terms.sum() ** bits)

    # With p1, p2 and p3 the sums of powers of a node's chances, its stars follow from Newton's identities.
    p1_p1 = total(row**2) - 2 * total(row * own) + total(own**2)
    p1_p1_p1 = total(row**3) - 3 * total(row**2 * own) + 3 * total(row * own**2) - total(own**3)
    p1_p2 = total(row * squares) - total(row * own**2) - total(own * squares) + total(own**3)
    walks = total(np.linalg.matrix_power(chances, 3).diagonal())
    counts = [
        (total(row) - total(own)) / 2,
        (p1_p1 - total(squares) + total(own**2)) / 2,
        (p1_p1_p1 - 3 * p1_p2 + 2 * (total(cubes) - total(own**3))) / 6,
        (walks - 3 * total(own * squares) + 2 * total(own**3)) / 6,
    ]
    return np.asarray(np.multiply(np.maximum(counts, 0), (nodes / 2**bits) ** np.array([2, 3, 4, 3])))


def fit_kronecker(degrees: Places, triangles: float) -> Kronecker:
    """The initiator whose expected counts have the least squared relative error."""
    from scipy.optimize import least_squares

    d = degrees.astype(float)
    seen = np.array([d.sum() / 2, d @ (d - 1) / 2, (d * (d - 1)) @ (d - 2) / 6, max(triangles, 0)])

    def errors(initiator: Floats) -> Floats:
        return np.asarray(np.divide(expected_counts(initiator, d.size) - seen, seen + 1))

    grid = np.array(list(itertools.product(np.linspace(0.05, 0.95, 7), repeat=3)))
    start = min(grid[grid[:, 0] >= grid[:, 2]], key=lambda point: float((errors(point) ** 2).sum()))
    a, b, c = least_squares(errors, start, bounds=(1e-3, 1)).x.tolist()
    return Kronecker(d.size, round(seen[0]), (a, b, c))
