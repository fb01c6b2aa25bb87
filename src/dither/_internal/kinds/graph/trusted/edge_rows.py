"""From a graph's rows to its edges: pairs of places in the public node list.

Privacy. A row's pair follows from that row and the public list alone, and a pair is an edge if any row has it. So
the rows of one unordered pair decide one edge, and the rows that name one node decide that node's edges. Edges come
sorted, whatever the order of the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dither._internal.core.ownership import Catalog, Ends, PrivateData, Reads, raw
from dither._internal.core.ownership.loader import EDGE_ROWS
from dither._internal.core.sql.relations import column_sql, table_sql
from dither._internal.errors import InputError
from dither._internal.files import Column, Connection, Table
from dither._internal.files.read import identity
from dither._internal.kinds.graph.adjacency import Adjacency, Places, distinct
from dither._internal.notes import Note
from dither._internal.spec import ProjectSpec

MAX_NODES = 5_000_000


def graph_reads(spec: ProjectSpec) -> Reads:
    name, graph = next((name, table.graph) for name, table in spec.tables.items() if table.graph)
    return {name: Ends(graph.ends), graph.nodes: [graph.id]}


@dataclass(frozen=True, eq=False)
class Nodes:
    """The public list: each id once, in order, and then the other columns."""

    table: Table

    @classmethod
    def read(cls, catalog: Catalog) -> "Nodes":
        graph = catalog.spec.graph
        assert graph is not None
        declared = catalog.spec.tables[graph.nodes]
        titles = list(declared.columns)
        names = [graph.id, *(title for title in titles if title != graph.id)]
        key, fields = column_sql(declared, graph.id), ", ".join(column_sql(declared, name) for name in names)
        sql = f"""
            SELECT DISTINCT ON (plain) {fields} FROM (SELECT *, {identity(key)} AS plain FROM {table_sql(graph.nodes)})
            WHERE {key} NOTNULL ORDER BY {fields} LIMIT {MAX_NODES + 1}
        """
        found = catalog.public_rows(sql, {graph.nodes: titles})
        if not 2 <= len(found) <= MAX_NODES:
            raise InputError(
                f"A graph has 2 to {MAX_NODES:,} nodes, and {graph.nodes} lists "
                f"{'more' if len(found) > 2 else len(found)}. Check its column {graph.id!r}."
            )
        return cls(found.renamed(names))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def ids(self) -> Column:
        return self.table.columns[0]

    def places(self, connection: Connection, rows: str) -> Sequence[Places]:
        """Of both ends of a relation with the columns a and b; -1 for an end that is missing or not listed."""
        ids = self.table.select(self.table.names[:1]).renamed(["id"])
        with ids.as_sql(connection, position="place") as listed:
            found = connection.execute(
                f"""
                WITH listed AS (SELECT {identity("id")} AS plain, min(place) AS place FROM {listed} GROUP BY 1),
                seen AS (SELECT id, {identity("id")} AS plain FROM (
                    SELECT CAST(a AS VARCHAR) AS id FROM {rows} UNION SELECT CAST(b AS VARCHAR) FROM {rows})),
                known AS MATERIALIZED (SELECT id, place FROM seen JOIN listed USING (plain))
                SELECT coalesce(x.place, -1) AS a, coalesce(y.place, -1) AS b FROM {rows} r
                LEFT JOIN known x ON x.id = CAST(r.a AS VARCHAR) LEFT JOIN known y ON y.id = CAST(r.b AS VARCHAR)
                """
            ).fetchnumpy()
        return [np.asarray(ends, np.int64) for ends in found.values()]


def listed_ends(data: PrivateData, nodes: Nodes) -> Sequence[Places]:
    """Private values, for the handles and for what only the steward sees."""
    return nodes.places(raw.connection(data), EDGE_ROWS)


class RowCounts(NamedTuple):
    """What became of an edge list's rows. It is exact, so it is for the steward only."""

    rows: int
    unlisted: int
    loops: int
    repeated: int
    reversed: int
    edges: int
    isolated: int  # nodes

    @classmethod
    def of(cls, size: int, a: Places, b: Places) -> "RowCounts":
        listed, graph = (a >= 0) & (b >= 0), Adjacency.of(size, a, b)
        proper = listed & (a != b)
        rows, directed = int(proper.sum()), distinct(a[proper] * size + b[proper]).size
        return cls(
            rows=a.size,
            unlisted=a.size - int(listed.sum()),
            loops=int(listed.sum()) - rows,
            repeated=rows - directed,
            reversed=directed - len(graph),
            edges=len(graph),
            isolated=int((graph.degrees == 0).sum()),
        )

    def notes(self) -> Iterator[Note]:
        if self.unlisted:
            yield Note(
                f"{self.unlisted:,} of {self.rows:,} rows have an end that is missing or not on the node list, "
                "and are left out.",
                serious=self.unlisted > self.rows / 10,
            )
        for count, what in (
            (self.loops, "are self-loops, and are left out"),
            (self.repeated, "are repeated edges, which count once"),
            (self.reversed, "are reversed edges, which count once, as direction is dropped"),
        ):
            if count:
                yield Note(f"{count:,} of {self.rows:,} rows {what}.")
        if not self.edges:
            yield Note("No edge is left, so a synthetic graph would be all noise.", serious=True)
        elif not self.isolated:
            yield Note(
                "Every listed node has an edge. If the node list was made from the edges, it shows who has one, "
                "and the guarantee does not cover that."
            )


def count_rows(data: PrivateData, nodes: Nodes) -> RowCounts:
    return RowCounts.of(len(nodes), *listed_ends(data, nodes))


def check_edges(nodes: Nodes, needed: int, remedy: str, data: PrivateData) -> Iterator[Note]:
    """With fewer edges than are `needed`, the result is mostly noise. With under half, it is hopeless."""
    counts = count_rows(data, nodes)
    yield from counts.notes()
    if counts.edges < needed:
        few = f"The graph has {counts.edges:,} edges, and this release needs about {needed:,} to be more than noise."
        stops = "the graph has too few edges for this release" if 2 * counts.edges < needed else ""
        yield Note(f"{few} {remedy}", serious=True, stops=stops)
