"""The figures of one graph, and how far two graphs are apart in each."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.kinds.graph.adjacency import Adjacency, Places
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.scores.communities import agreement, leiden, modularity

LONGEST = 40  # longer paths count as this long
_SOURCES = 100


@dataclass(frozen=True, eq=False)
class Structure:
    graph: Adjacency
    communities: Places
    paths: Floats  # the share of connected pairs at each distance
    figures: dict[str, float]

    @classmethod
    def of(cls, graph: Adjacency, attribute: Attribute | None) -> "Structure":
        generator = np.random.default_rng(0)
        communities, paths = leiden(graph, generator), _paths(graph, generator)
        triangles = int(graph.triangles_at.sum()) // 3
        figures = {
            "edges": len(graph),
            "largest_degree": int(graph.degrees.max()),
            "clustering": float(graph.clustering().mean()),
            "transitivity": 6 * triangles / max(float(graph.degrees @ (graph.degrees - 1.0)), 1),
            "triangles": triangles,
            "assortativity": graph.assortativity(),
            "mean_path": float(paths @ np.arange(paths.size)),
            "modularity": modularity(graph, communities),
        }
        if attribute:
            alike = graph.mixing(attribute.labels, attribute.count).trace()
            figures["homophily"] = float(alike / max(len(graph), 1))
        return cls(graph, communities, paths, figures)


def _paths(graph: Adjacency, generator: np.random.Generator) -> Floats:
    """By breadth-first search from a sample of the nodes that have an edge."""
    from scipy.sparse.csgraph import breadth_first_order

    matrix, counts = graph.matrix.astype(float), np.zeros(LONGEST + 1)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    position = np.zeros(graph.size, np.int64)
    for source in generator.permutation(np.flatnonzero(graph.degrees))[:_SOURCES]:
        order, parents = breadth_first_order(matrix, source)
        position[order] = np.arange(order.size)
        # Parents come in order too, so the children of the first k nodes are a prefix of the rest.
        ahead, reached = position[parents[order[1:]]], [1]
        while len(reached) < LONGEST and reached[-1] < order.size:
            reached.append(1 + int(np.searchsorted(ahead, reached[-1])))
        counts[1 : len(reached) + 1] += np.diff([*reached, order.size])
    return np.divide(counts, max(counts.sum(), 1))


def classified(taught_by: Adjacency, real: Adjacency, attribute: Attribute) -> float:
    """The share of hidden nodes whose attribute is guessed right from their known neighbours in the real graph.

    Half the nodes are known. Naive Bayes learns how their values mix from the edges of `taught_by`.
    """
    labels, count = attribute.labels, attribute.count
    known = np.random.default_rng(0).permutation(labels.size) % 2 == 0
    upper = taught_by.where(known[taught_by.ends[0]] & known[taught_by.ends[1]]).mixing(labels, count)
    sizes = np.bincount(labels[known], minlength=count) + 0.5
    mixing = upper + upper.T + count * sizes / sizes.sum()
    evidence = np.log(mixing / mixing.sum(axis=1, keepdims=True))
    neighbours = real.matrix[np.flatnonzero(~known)] @ (
        np.eye(count, dtype=np.float32)[labels] * known[:, None]
    )
    return float(np.mean((np.log(sizes) + neighbours @ evidence.T).argmax(axis=1) == labels[~known]))


def distances(real: Structure, made: Structure, attribute: Attribute | None) -> dict[str, float]:
    """Each is 0 for a perfect copy."""
    ours, theirs = real.graph.degrees, made.graph.degrees
    top, linked = max(ours.max(), theirs.max()) + 1, ours > 0
    apart = np.cumsum(np.bincount(ours, minlength=top) - np.bincount(theirs, minlength=top))
    gaps = {name: abs(made.figures[name] - value) for name, value in real.figures.items()}
    shared = agreement(real.communities[linked], made.communities[linked], np.random.default_rng(0))
    found = {
        "degrees": float(np.abs(apart).max() / ours.size),
        "node_degrees": float(np.abs(ours - theirs).sum() / max(ours.sum(), 1)),
        "clustering": gaps["clustering"],
        "transitivity": gaps["transitivity"],
        "triangles": gaps["triangles"] / max(real.figures["triangles"], 1),
        "assortativity": gaps["assortativity"],
        "path_lengths": float(np.abs(real.paths - made.paths).sum() / 2),
        "modularity": gaps["modularity"],
        "communities": 0.0 if np.array_equal(real.communities, made.communities) else 1 - shared,
    }
    if attribute:
        from_real, from_made = (classified(each.graph, real.graph, attribute) for each in (real, made))
        found |= {"homophily": gaps["homophily"], "classification": max(from_real - from_made, 0)}
    return found
