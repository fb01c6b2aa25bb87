"""What a review says of a graph project, beyond what it says of any."""

from collections.abc import Iterator

from dither._internal.advice.deployment import scope_of
from dither._internal.advice.findings import Finding, finding
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, count_rows, graph_reads
from dither._internal.spec import ProjectSpec

_NODE_LEVEL = (
    "Start a project with --node-unit to protect all of a person's edges, at a large cost in accuracy."
)


def graph_findings(spec: ProjectSpec) -> Iterator[Finding]:
    if not (graph := spec.graph):
        return
    if graph.unit == "edge":
        oversold = scope_of(spec.unit.name) == "person"
        yield finding(
            "unit-oversold" if oversold else "event-level-unit",
            "serious" if oversold else "warning",
            f"The unit{f' is called {spec.unit.name!r}, but it' if oversold else ''} is one edge. That does "
            "not hide a person's "
            "presence, and someone with k edges is protected at only k times epsilon.",
            f"{_NODE_LEVEL} Otherwise quote the total for the best connected: `dither explain --group K` gives it.",
        )
    yield finding(
        "public-nodes",
        "note",
        f"The node list, {graph.nodes}, is public with all its columns, and synthetic graphs use its ids.",
        "Remove any column that is not public. If being on the list is a secret, no graph project hides it.",
    )


def examine_graph(warehouse: Warehouse) -> tuple[int, list[Finding]]:
    """How many units there are, and what looks wrong. This is for the steward only."""
    nodes, graph = Nodes.read(warehouse), warehouse.spec.graph
    assert graph is not None
    with warehouse.check(graph_reads(warehouse.spec)) as checked:
        seen = count_rows(checked.data, nodes)
    copied = finding(
        "keys-from-data",
        "warning",
        f"Every node in {graph.nodes} has an edge. If the list was made from the edges, it shows who has one.",
        "Take the node list from a public source, which also names those who have no edge.",
    )
    return seen.edges if graph.unit == "edge" else len(nodes), ([copied] if not seen.isolated else [])
