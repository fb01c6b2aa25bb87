"""A table of edges as a NetworkX graph."""

from collections.abc import Iterable
from typing import Any

from dither._internal.errors import InputError, needing
from dither._internal.files.table import Table


def network(edges: Table, nodes: Iterable[Any] | None) -> Any:
    if nodes is None:
        raise InputError("Only a synthetic graph can become a NetworkX graph. Use to_pandas or to_dicts.")
    with needing("networkx", "to_networkx"):
        import networkx
    graph: Any = networkx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges.rows())
    return graph
