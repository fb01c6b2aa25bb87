"""The plan for a synthetic graph.

Privacy. The edges reach this plan as the one handle that fits the project's neighbours. The arguments for its uses are
in `measurements` and `node_level`. The graph is drawn from the saved model alone.
"""

from dataclasses import dataclass, field

from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Answer, Outcome, Plan, Progress
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.measurements import GraphMeasurer
from dither._internal.kinds.graph.methods import about, measured
from dither._internal.kinds.graph.node_level import bounded_shape
from dither._internal.kinds.graph.saved import SavedGraph
from dither._internal.kinds.graph.trusted.edge_rows import Nodes
from dither._internal.kinds.graph.trusted.edges import Edges, private_graph
from dither._internal.postprocess.saved_model import new_seed


@dataclass(frozen=True, kw_only=True)
class GraphPlan(Plan):
    kind = "graph"

    ends: tuple[str, str]
    nodes: Nodes = field(repr=False)
    attribute: Attribute | None = field(repr=False)
    method: str

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        generator = meter.public_generator()
        seed = new_seed(generator)
        progress("Reading edges", 0)
        graph = private_graph(data, self.nodes)
        progress("Measuring the graph", 0.2)
        if isinstance(graph, Edges):
            asked = GraphMeasurer(graph, len(self.nodes), meter, generator)
            method, shape = measured(self.method, asked, self.attribute, seed)
            accuracy = asked.accuracy
        else:
            method = self.method
            shape, accuracy = bounded_shape(graph, len(self.nodes), self.attribute, meter, generator)
        progress("Writing edges", 0.9)
        model = SavedGraph(names=self.ends, ids=self.nodes.ids.tolist(), shape=shape, seed=seed)
        edges = model.sample()
        answers = {self.names[0]: Answer(edges, edges.names)}
        return Outcome(answers, accuracy, [about(method, self.attribute)], model=model.model_dump_json())
