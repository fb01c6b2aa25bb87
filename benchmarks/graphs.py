"""Synthetic graphs: each method beside a random graph and beside itself without noise, and a million edges."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, DITHER, EPSILONS, NOISELESS, need, outcome, scratch, standings, table, timed

import dither
from dither._internal.kinds.graph.adjacency import Adjacency
from dither._internal.kinds.graph.attribute import Attribute
from dither._internal.kinds.graph.methods import METHODS
from dither._internal.kinds.graph.saved import SavedGraph
from dither._internal.kinds.graph.scores.structure import Structure, distances
from dither._internal.kinds.graph.trusted.edge_rows import Nodes, graph_reads, listed_ends

GRAPHS = ("facebook_combined", "ca_grqc", "ca_hepph", "lastfm_asia_edges")
RUNS = 3
NODES, EDGES = 200_000, 1_000_000


class Case:
    """A graph with its two projects. Only LastFM comes with a node list; the others list the ends of their edges."""

    def __init__(self, name: str, folder: Path) -> None:
        edges, nodes = need(DATA / "graphs" / f"{name}.csv.gz"), DATA / "graphs" / "lastfm_asia_nodes.csv.gz"
        if "lastfm" not in name:
            nodes = pd.DataFrame({"id": np.unique(pd.read_csv(edges))})
        quiet = {"nodes": nodes, "epsilon": NOISELESS, "notify": lambda *_: None}
        self.name = name
        self.edge = dither.init(edges, edge_unit=True, project=folder / "edge", **quiet)
        self.node = dither.init(edges, node_unit=True, project=folder / "node", **quiet)
        warehouse = self.edge._gate().warehouse
        listed = Nodes.read(warehouse)
        self.attribute = Attribute.of(listed, None)
        with warehouse.check(graph_reads(warehouse.spec)) as checked:
            self.real = Structure.of(
                Adjacency.of(len(listed), *listed_ends(checked.data, listed)), self.attribute
            )

    def score(self, method: str, epsilon: float, seed: int) -> dict[str, float]:
        graph = self._random(epsilon, seed) if method == "baseline" else self._made(method, epsilon, seed)
        return distances(self.real, Structure.of(graph, self.attribute), self.attribute)

    def _made(self, method: str, epsilon: float, seed: int) -> Adjacency:
        project = self.node if method == "bounded" else self.edge
        model = SavedGraph.parse(
            outcome(project.synth(self.name, epsilon=epsilon, method=method), seed).model, ""
        )
        return model.shape.draw(model.generator(None))

    def _random(self, epsilon: float, seed: int) -> Adjacency:
        rng, size = np.random.default_rng(seed), self.real.graph.size
        count = round(len(self.real.graph) + rng.laplace(0, 1 / epsilon))
        graph = Adjacency.of(size, *rng.integers(size, size=(2, 2 * count)))
        return graph.where(rng.permutation(len(graph)) < count)


def main() -> None:
    scores = {}
    for name in GRAPHS:
        with scratch() as folder:
            case = Case(name, folder)
            for method in ("baseline", "auto", *METHODS, "bounded"):
                for epsilon in (*EPSILONS, NOISELESS):
                    runs = [
                        case.score(method, epsilon, seed)
                        for seed in range(1 if epsilon == NOISELESS else RUNS)
                    ]
                    scores[name, method, epsilon] = pd.DataFrame(runs).mean()
    standings(scores, "auto")


def _large(folder: Path) -> None:
    """Degrees follow a power law, and four in five edges stay within one of 50 communities."""
    rng = np.random.default_rng(0)
    weights = np.cumsum(rng.pareto(1.8, NODES) + 1)
    a = np.searchsorted(weights, rng.random(EDGES) * weights[-1])
    size = NODES // 50
    borders = np.append(0, weights[size - 1 :: size])
    low, high = np.where(
        rng.random(EDGES) < 0.8, [borders[a // size], borders[a // size + 1]], [[0], [weights[-1]]]
    )
    pd.DataFrame({"a": a, "b": np.searchsorted(weights, rng.uniform(low, high))}).to_csv(
        folder / "edges.csv", index=False
    )
    pd.DataFrame({"id": range(NODES), "kind": np.arange(NODES) // size % 8}).to_csv(
        folder / "nodes.csv", index=False
    )


def _timings() -> Iterator[list[object]]:
    with scratch() as folder:
        _large(folder)
        for unit, methods in (("edge", METHODS), ("node", ["bounded"])):
            here, made = ("--project", folder / unit), folder / "made.csv"
            timed(
                *DITHER,
                "init",
                folder / "edges.csv",
                f"--{unit}-unit",
                "--nodes",
                folder / "nodes.csv",
                "--epsilon",
                9,
                *here,
            )
            for method in methods:
                usage = timed(
                    *DITHER, "synth", "edges", "--method", method, "--epsilon", 1, "-o", made, *here
                )
                yield [method, f"{len(pd.read_csv(made)):,}", *usage.cells]
        yield [
            "`dither evaluate`",
            "",
            *timed(*DITHER, "evaluate", "edges", made, "-o", folder / "e.html", *here).cells,
        ]


def scale() -> None:
    table(["Method", "Edges written", "CPU s", "Wall s", "Peak GB"], _timings())
