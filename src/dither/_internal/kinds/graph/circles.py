"""Triangles, from small dense circles of nodes (after the blocks of BTER: Seshadhri, Kolda and Pinar, 2012).

A node splits its degree into seats, and seats of like size sit together. Dense circles raise every node's
clustering, and large seats raise the number of triangles, so the two can be fitted apart.
"""

import numpy as np

from dither._internal.kinds.graph.adjacency import Adjacency, Places


def circles(
    degrees: Places, homes: Places, density: float, seat: float, core: float, generator: np.random.Generator
) -> Adjacency:
    """Circles within each home, whose pairs are linked with chance `density`, or up to `core` in the largest.

    No seat is for more than `seat` edges, and no circle has more others than its smallest seat is for. So no node
    passes its degree, and the pairs that are tried are no more than the edges of the whole graph.
    """
    seats = np.where(degrees > 1, np.ceil(degrees / seat), 0).astype(np.int64)
    nodes = generator.permutation(np.repeat(np.arange(degrees.size), seats))
    room = degrees[nodes] // seats[nodes]
    order = np.lexsort((-room, homes[nodes]))
    nodes, room = nodes[order], room[order]
    sizes = _sizes(room, homes[nodes])
    later = np.repeat(np.cumsum(sizes), sizes) - np.arange(nodes.size) - 1
    first = np.repeat(np.arange(nodes.size), later)
    second = first + 1 + np.arange(first.size) - np.repeat(np.cumsum(later) - later, later)
    largeness = np.minimum(2 * sizes / max(sizes @ sizes.astype(float) ** 2 / max(sizes @ sizes, 1), 1), 1)
    chances = np.repeat(density + max(core - density, 0) * largeness, sizes)
    linked = generator.random(first.size) < chances[first]
    return Adjacency.of(degrees.size, nodes[first[linked]], nodes[second[linked]])


def _sizes(room: Places, homes: Places) -> Places:
    """Cut the seats, which descend within each home, into the longest runs that their last seat has room for."""
    sizes, size, home = [], 0, -1
    for others, own in zip(room.tolist(), homes.tolist(), strict=True):
        if size > others or own != home:
            sizes.append(size)
            size, home = 0, own
        size += 1
    return np.array([*sizes, size], np.int64)
