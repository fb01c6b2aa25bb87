"""NetworkX graphs as tables, and back. NetworkX is imported only by whoever has such a graph, or asks for one."""

import sys
from typing import Any

from dither._internal.errors import needing


def is_network(value: Any) -> bool:
    return "networkx" in sys.modules and isinstance(value, sys.modules["networkx"].Graph)


def tabular(value: Any) -> Any:
    """A graph as a frame of its edges, and its `nodes` as one of ids and attributes. Anything else is left alone."""
    library = sys.modules.get("networkx")
    if not (library and isinstance(value, library.Graph | library.classes.reportviews.NodeView)):
        return value
    with needing("networkx", "Reading a NetworkX graph"):
        import pandas
    if is_network(value):
        return pandas.DataFrame(list(value.edges()), columns=["source", "target"])
    attributes = pandas.DataFrame([value[node] for node in value], index=range(len(value)))
    attributes.insert(0, "node" if "id" in attributes else "id", list(value))
    return attributes
