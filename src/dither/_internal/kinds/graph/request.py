"""Checking a request for a synthetic graph, and turning it into a plan from public facts."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

from dither._internal.core.accounting import Gaussian, Laplace
from dither._internal.core.mechanisms import Meter, PreviewMeter
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Accuracy, Options
from dither._internal.errors import InputError
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.methods import AUTO, KEEPS, NODE_LEVEL, WEIGHTS, about, amounts
from dither._internal.kinds.graph.plan import GraphPlan
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, check_edges, graph_reads
from dither._internal.spec import find_name, rough


@dataclass(frozen=True)
class GraphOptions(Options):
    """A synthetic graph. `attribute` is the column of the node list by which nodes mix."""

    table: str
    _: KW_ONLY
    method: str = "auto"
    attribute: str | None = None

    def plan(self, catalog: Catalog) -> GraphPlan:
        offered = self.offered(catalog.spec)
        name = find_name(self.table, catalog.spec.tables, "table")
        graph = catalog.spec.tables[name].graph
        if not graph:
            raise InputError(
                f"{name} is not a graph's edge list. A graph has a project of its own: "
                "dither init EDGES --edge-unit --nodes NODES."
            )
        method, nodes = _method(self.method, graph.unit == "node"), Nodes.read(catalog)
        mixes = method in (AUTO, NODE_LEVEL) or "attribute" in WEIGHTS[method]
        if self.attribute is not None and not mixes:
            raise InputError(
                f"The method {method} has no use for --attribute. Use communities or attributes."
            )
        used = Attribute.of(nodes, self.attribute) if mixes else None
        # With so few measurements, zCDP's conversion would cost more than its composition saves.
        meter = PreviewMeter(offered.without_delta())
        needed, accuracy = _expected(method, meter, bool(used))
        remedy = "Spend more on it."
        return GraphPlan(
            request=f"synthetic graph of {name}, between {' and '.join(graph.ends)}",
            identity=[name, method, used and used.name],
            cost=meter.left,
            reads=graph_reads(catalog.spec),
            names=[name],
            accuracy=accuracy,
            mechanisms=_mechanisms(method, meter),
            notes=[about(method, used)],
            remedy=remedy,
            ends=graph.ends,
            nodes=nodes,
            attribute=used,
            method=method,
            check=partial(check_edges, nodes, needed, remedy),
        )


def _method(asked: str, node_level: bool) -> str:
    method = find_name(asked, [AUTO, *KEEPS], "method for graphs called")
    if method == AUTO:
        return NODE_LEVEL if node_level else AUTO
    if node_level and method != NODE_LEVEL:
        raise InputError(
            f"{method} protects single edges, and this project protects nodes. Use {NODE_LEVEL}."
        )
    if method == NODE_LEVEL and not node_level:
        raise InputError(f"{NODE_LEVEL} is for a project that was started with --node-unit.")
    return method


def _mechanisms(method: str, meter: Meter) -> list[str]:
    steps = WEIGHTS.get("communities" if method == AUTO else method, {})
    names = [(Gaussian if meter.norm == 2 else Laplace).name]
    if method == NODE_LEVEL or "vote" in steps:
        names.append("exponential mechanism")
    if "triangles" in steps:
        names.append("ladder mechanism")
    return names


def _expected(method: str, meter: Meter, attributed: bool) -> tuple[int, list[Accuracy]]:
    """The edges that the method needs, and its accuracy."""
    if method == NODE_LEVEL:
        noise = rough(4 * meter.multiplier(meter.share(0.5)))
        words = (
            f"Their number has noise of about ±{noise:,g} times a cap on degrees, which is chosen privately."
        )
        return int(50 * noise), [Accuracy(column="edges", margin=None, description=words)]
    spend = amounts(method, meter, attributed)
    noise = rough(8 * meter.multiplier(spend["distribution"]))
    accuracy = [
        Accuracy(column="edges", margin=noise, description=f"Their number is within about ±{noise:,g}.")
    ]
    if "degrees" in spend:
        margin = rough(2.1 * 2 ** (1 / meter.norm) * meter.multiplier(spend["degrees"]))
        words = f"A node's own is measured to within about ±{margin:,g} (95%)."
        accuracy.append(Accuracy(column="degree", margin=margin, description=words))
    return int(2 * noise), accuracy
