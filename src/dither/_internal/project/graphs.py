"""Describing an edge list and its public node list as the tables of a project."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.errors import InputError
from dither._internal.files.read import Address, Frame, Origin, Owners
from dither._internal.files.read.networks import is_network
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, count_rows, graph_reads
from dither._internal.notes import Notify, tell
from dither._internal.project.projectfile import ProjectFile
from dither._internal.project.tables import NewTable, describe_table, table_origin
from dither._internal.spec import EngineSpec, GraphSpec, Layout, TableSource, TableSpec, folded

Level = Literal["edge", "node"]
Named = tuple[str | None, Origin | Address]

_ENDS = {"source", "target", "from", "to", "src", "dst", "sender", "receiver", "recipient"}
_ROW_NUMBER = re.compile(r"column_1|unnamed: 0|index|(edge|row)?[ _]?(id|no|number)")


def graph_origins(
    level: Level | None, private: Sequence[Named], nodes: TableSource, plain: bool
) -> list[Named]:
    """The edge list and the node list. `plain` says that no other option shapes the unit."""
    if not level:
        if nodes is not None:
            raise InputError("--nodes goes with --edge-unit or --node-unit.")
        return []
    if nodes is None:
        raise InputError(
            "A graph needs --nodes FILE: a public list of every node that could have an edge, with the id first. "
            "Take it from a register, and not from the edges, as it would then show who has one."
        )
    if len(private) != 1 or not plain:
        raise InputError("A graph is one edge list, with no --time, --period or --split.")
    name, edges = private[0]
    if isinstance(edges, Frame) and not name:
        edges = replace(edges, name="edges")
    listed = table_origin(nodes.nodes if is_network(nodes) else nodes, "nodes")
    same_name = not (name or isinstance(edges, Frame) or isinstance(listed, Frame)) and (
        edges.table_name == listed.table_name
    )
    return [(name, edges), ("nodes" if same_name else None, listed)]


def describe_graph(
    level: Level,
    origins: Sequence[Named],
    project: ProjectFile,
    layout: Layout,
    notify: Notify,
    engine: EngineSpec,
) -> tuple[dict[str, TableSpec], dict[str, Frame]]:
    """Both tables, and those of them that are in memory. The ends take their type from the public ids."""
    if engine.name == "spark":
        raise InputError("A graph is processed on one machine, and not on Spark. Give its edges as a file.")
    (name, edge_origin), (listing, node_origin) = origins
    describe = partial(describe_table, project=project, engine=engine)
    name, edges = describe(
        NewTable(edge_origin, name), taken=(), layout=layout, notify=notify, owners=Owners("edge")
    )
    if len(edges.columns) < 2:
        raise InputError(
            f"{edge_origin.name} has one column, and an edge list needs two, for the ends. "
            "Separate them with commas or tabs, under a header such as source,target."
        )
    shared = Layout(**layout.model_dump(include={"encoding"}, exclude_unset=True))
    listing, nodes = describe(NewTable(node_origin, listing), taken=[name], layout=shared, notify=notify)
    first, second, *_ = edges.columns
    _require_ends_first(edge_origin.name, list(edges.columns))
    key = next(iter(nodes.columns))
    # Read as an id, the column gets a type that every cell fits.
    _, keyed = describe(
        NewTable(node_origin, listing, unit=key), taken=(), layout=shared, notify=lambda *_: None
    )
    graph = GraphSpec(unit=level, ends=(first, second), nodes=listing, id=key)
    columns = edges.columns | dict.fromkeys(graph.ends, keyed.columns[key])
    tables = {
        name: edges.model_copy(update={"public": False, "graph": graph, "columns": columns}),
        listing: nodes.model_copy(update={"columns": nodes.columns | {key: keyed.columns[key]}}),
    }
    held = zip(tables, (edge_origin, node_origin), strict=True)
    return tables, {title: origin for title, origin in held if isinstance(origin, Frame)}


def _require_ends_first(file: str, titles: list[str]) -> None:
    """Were a row number taken for an end, the rows that name a node would not be what is protected."""
    names = [folded(title) for title in titles]
    if len(names) > 2 and (
        _ROW_NUMBER.fullmatch(names[0]) or (_ENDS & set(names[2:]) and not set(names[:2]) <= _ENDS)
    ):
        raise InputError(
            f"The first two columns of {file} are taken as an edge's ends, and {titles[0]} and {titles[1]} do not "
            "look like that. Put the ends first, or name them source and target if they are."
        )


def introduce_graph(warehouse: Warehouse, notify: Notify) -> None:
    """Tell the steward how the two lists fit together, while a mistake can still be undone."""
    nodes, graph = Nodes.read(warehouse), warehouse.spec.graph
    assert graph is not None
    listed = {folded(str(id)) for id in nodes.ids.tolist()}
    if any(folded(end) in listed or re.fullmatch(r"[-\d.]+|\S+@\S+", end) for end in graph.ends):
        raise InputError(
            "The edge list's first line names a node, so it looks like an edge, and column names are public. "
            "Put a header above it, such as source,target."
        )
    with warehouse.check(graph_reads(warehouse.spec)) as checked:
        tell(count_rows(checked.data, nodes).notes(), notify)
