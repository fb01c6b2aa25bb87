"""Checking a request for a synthetic graph, and turning it into a plan from public facts."""

from dither._internal.accounting import Gaussian, Laplace, Loss, rough
from dither._internal.errors import InputError
from dither._internal.graph.attribute import Attribute
from dither._internal.graph.methods import AUTO, KEEPS, NODE_LEVEL, WEIGHTS, about, amounts
from dither._internal.graph.plan import GraphPlan
from dither._internal.mechanisms import Meter
from dither._internal.noise import Source
from dither._internal.relational import Warehouse
from dither._internal.relational.edge_rows import Nodes, graph_reads
from dither._internal.release import Accuracy
from dither._internal.spec import find_name


def plan_graph(
    warehouse: Warehouse, table: str, offered: Loss, method: str = "auto", attribute: str | None = None
) -> GraphPlan:
    name = find_name(table, warehouse.spec.tables, "table")
    graph = warehouse.spec.tables[name].graph
    if not graph:
        raise InputError(
            f"{name} is not a graph's edge list. A graph has a project of its own: "
            "dither init EDGES --edge-unit --nodes NODES."
        )
    method, nodes = _method(method, graph.unit == "node"), Nodes.read(warehouse)
    mixes = method in (AUTO, NODE_LEVEL) or "attribute" in WEIGHTS[method]
    if attribute is not None and not mixes:
        raise InputError(f"The method {method} has no use for --attribute. Use communities or attributes.")
    used = Attribute.of(nodes, attribute) if mixes else None
    # With so few measurements, zCDP's conversion would cost more than its composition saves.
    meter = Meter(offered.without_delta(), Source())
    needed, accuracy = _expected(method, meter, bool(used))
    return GraphPlan(
        request=f"synthetic graph of {name}, between {' and '.join(graph.ends)}",
        identity=[name, method, used and used.name],
        cost=meter.left,
        reads=graph_reads(warehouse.spec),
        names=[name],
        accuracy=accuracy,
        mechanisms=_mechanisms(method, meter),
        notes=[about(method, used)],
        remedy="Spend more on it.",
        ends=graph.ends,
        nodes=nodes,
        attribute=used,
        method=method,
        edges_needed=needed,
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
