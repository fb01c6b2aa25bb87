"""The plan for a synthetic graph.

Privacy. The edges reach this plan as the one handle that fits the project's neighbours. The arguments for its uses are
in `measuring` and `node_level`. The graph is drawn from the saved model alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dither._internal.files import Note
from dither._internal.graph.attribute import Attribute
from dither._internal.graph.measuring import Survey
from dither._internal.graph.methods import about, measured
from dither._internal.graph.node_level import bounded_shape
from dither._internal.graph.saved import SavedGraph
from dither._internal.mechanisms import Meter
from dither._internal.relational import PrivateData
from dither._internal.relational.edge_rows import Nodes, survey
from dither._internal.relational.edges import Edges, private_graph
from dither._internal.release import Answer, Outcome, Plan, Progress
from dither._internal.release.saved import new_seed


@dataclass(frozen=True, kw_only=True)
class GraphPlan(Plan):
    kind = "graph"

    ends: tuple[str, str]
    nodes: Nodes = field(repr=False)
    attribute: Attribute | None = field(repr=False)
    method: str
    edges_needed: int  # with fewer, the result is mostly noise

    def diagnose(self, data: PrivateData) -> Sequence[Note]:
        seen = survey(data, self.nodes)
        notes = list(seen.notes())
        if 0 < seen.edges < self.edges_needed:
            few = (
                f"The graph has {seen.edges:,} edges, and this release needs about {self.edges_needed:,} to be more "
                f"than noise. {self.remedy}"
            )
            notes.append(Note(few, serious=True))
        return notes

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        generator = meter.public_generator()
        seed = new_seed(generator)
        progress("Reading edges", 0)
        graph = private_graph(data, self.nodes)
        progress("Measuring the graph", 0.2)
        if isinstance(graph, Edges):
            asked = Survey(graph, len(self.nodes), meter, generator)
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
