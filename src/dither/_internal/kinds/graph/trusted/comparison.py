"""Reading both graphs and gathering the scores."""

from dataclasses import dataclass

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.files.read import Origin
from dither._internal.files.read.foreign import opened
from dither._internal.kinds.graph.adjacency import Adjacency
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.scores.structure import Structure, classified, distances
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, RowCounts, graph_reads, listed_ends
from dither._internal.pages.scores import WARNING
from dither._internal.spec import find_name


@dataclass(frozen=True)
class GraphScores:
    table: str
    nodes: int
    attribute: str | None
    distances: dict[str, float]
    real: dict[str, float]
    synthetic: dict[str, float]
    classification: dict[str, float] | None  # the share guessed right: from_real, from_synthetic, baseline
    ignored_rows: int  # of the synthetic file: loops, repeats, and ends that are not listed
    warning: str = WARNING


@dataclass(frozen=True)
class GraphComparison:
    scores: GraphScores
    real: Structure
    made: Structure
    attribute: Attribute | None


def compare_graphs(
    warehouse: Warehouse, table: str, synthetic: Origin, attribute: str | None
) -> GraphComparison:
    name = find_name(table, warehouse.spec.tables, "table")
    if not warehouse.spec.tables[name].graph:
        raise InputError(f"{name} is not a graph's edge list.")
    nodes = Nodes.read(warehouse)
    used = Attribute.of(nodes, attribute)
    with opened(synthetic, warehouse.work, warehouse.spec.unit.timezone) as file:
        if len(file.titles) < 2:
            raise InputError(f"{synthetic.name} has one column, and an edge list needs two.")
        wanted = {end: (title, nodes.table.types[0]) for end, title in zip("ab", file.titles, strict=False)}
        ends = nodes.places(file.connection, file.rows(wanted, ids=True))
    seen = RowCounts.of(len(nodes), *ends)
    if seen.rows and seen.unlisted == seen.rows:
        raise InputError(
            f"The first two columns of {synthetic.name} never name two listed nodes. Check the file."
        )
    with warehouse.check(graph_reads(warehouse.spec)) as checked:
        real_ends = listed_ends(checked.data, nodes)
    real, made = (Structure.of(Adjacency.of(len(nodes), *each), used) for each in (real_ends, ends))
    teachers = {
        "from_real": real.graph,
        "from_synthetic": made.graph,
        "baseline": Adjacency.empty(len(nodes)),
    }
    scores = GraphScores(
        table=name,
        nodes=len(nodes),
        attribute=used.name if used else None,
        distances=distances(real, made, used),
        real=real.figures,
        synthetic=made.figures,
        classification={key: classified(graph, real.graph, used) for key, graph in teachers.items()}
        if used
        else None,
        ignored_rows=seen.rows - seen.edges,
    )
    return GraphComparison(scores, real, made, used)
