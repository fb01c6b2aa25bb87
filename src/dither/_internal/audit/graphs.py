"""Neighbours of a graph that are made to break a plan: they add or remove one edge, or the edges of one node."""

from collections.abc import Iterator, Mapping

import numpy as np

from dither._internal.audit.copies import Copy
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.files import Table, column_of
from dither._internal.kinds.graph.adjacency import Adjacency, Places
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, graph_reads, listed_ends


def graph_neighbours(
    warehouse: Warehouse, edges: int, generator: np.random.Generator
) -> Iterator[tuple[Copy, Mapping[str, Copy]]]:
    """Graphs of about this many edges at most, each with its neighbours, whose rows are shuffled and untidy."""
    spec, nodes = warehouse.spec, Nodes.read(warehouse)
    name = next(iter(graph_reads(spec)))
    assert spec.graph is not None
    declared = spec.graph
    with warehouse.check(graph_reads(spec)) as checked:
        graph = Adjacency.of(len(nodes), *listed_ends(checked.data, nodes))
    graph = graph.where(generator.permutation(len(graph)) < edges)

    def copy(of: Adjacency) -> Copy:
        a, b = (np.concatenate([*each, [0]]) for each in (of.ends, of.ends[::-1]))  # both ways, and a loop
        order, columns = generator.permutation(a.size), spec.tables[name].columns
        ends = dict(zip(declared.ends, (nodes.ids[a[order]], nodes.ids[b[order]]), strict=True))
        rows = Table(
            tuple(columns),
            tuple(
                nodes.table.types[0] if title in ends else column.type for title, column in columns.items()
            ),
            tuple(
                ends.get(title, column_of(np.zeros_like(a), column.type, True))
                for title, column in columns.items()
            ),
        )
        return Copy(spec, warehouse.work, {name: rows, declared.nodes: nodes.table}, {})

    base, others = _by_edge(graph, generator) if declared.unit == "edge" else _by_node(graph)
    yield copy(base), {title: copy(other) for title, other in others.items()}
    first = _star(graph.size, 0, np.arange(graph.size if declared.unit == "node" else 2))
    yield copy(Adjacency.empty(graph.size)), {"one added to an empty graph": copy(first)}


def _star(size: int, node: int, others: Places) -> Adjacency:
    return Adjacency.of(size, np.full(others.size, node), others)


def _without(graph: Adjacency, node: int) -> Adjacency:
    return graph.where((graph.ends[0] != node) & (graph.ends[1] != node))


def _by_edge(graph: Adjacency, generator: np.random.Generator) -> tuple[Adjacency, dict[str, Adjacency]]:
    def flipped(u: int, v: int) -> Adjacency:
        return Adjacency(graph.size, np.setxor1d(graph.keys, _star(graph.size, u, np.array([v])).keys))

    ranked = np.argsort(-graph.degrees, kind="stable").tolist()
    hub = ranked[0]
    shared = (graph.matrix[[hub]] @ graph.matrix).toarray()[0]
    shared[hub] = -1
    pairs = {
        "the two largest hubs": (hub, ranked[1]),
        "the hub and the node that shares most with it": (hub, int(shared.argmax())),
        "the hub and the least linked node": (hub, ranked[-1]),
        "the two least linked nodes": (ranked[-2], ranked[-1]),
        "two nodes at random": tuple(generator.choice(graph.size, 2, replace=False).tolist()),
    }
    if len(graph):
        pairs["the ends of an edge at random"] = divmod(int(generator.choice(graph.keys)), graph.size)
    return graph, {f"one edge changed, between {title}": flipped(*pair) for title, pair in pairs.items()}


def _by_node(graph: Adjacency) -> tuple[Adjacency, dict[str, Adjacency]]:
    ranked = np.argsort(-graph.degrees, kind="stable")
    base, size = _without(graph, ranked[-1]), graph.size
    linked = {
        "every node": ranked,
        "the hubs": ranked[: size // 10 + 1],
        "the least linked": ranked[size // 2 :],
    }
    others = {
        f"one added, linked to {title}": base.joined(_star(size, ranked[-1], to))
        for title, to in linked.items()
    }
    removed = {
        "the largest": ranked[0],
        "a large one": ranked[size // 20],
        "a typical one": ranked[size // 2],
    }
    return base, others | {f"{title} removed": _without(base, node) for title, node in removed.items()}
