"""Each graph measurement's sensitivity by brute force, each mechanism's distribution, and replays of every method."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chisquare

import dither
from dither._internal.core.mechanisms import graphs
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.graph.adjacency import Adjacency
from dither._internal.kinds.graph.methods import METHODS
from dither._internal.kinds.graph.trusted.edges import Edges, Neighbourhoods, _scrambled, bounded_degrees
from dither.experimental import audit_replay


def graph_of(size, pairs):
    return Adjacency.of(size, *np.array(list(pairs), int).reshape(-1, 2).T)


def random_graphs(count, size=8):
    rng, pairs = np.random.default_rng(0), list(itertools.combinations(range(size), 2))
    for density in np.linspace(0, 1, count):
        yield {pair for pair in pairs if rng.random() < density}


def moved(measure, handle, size, before, after):
    one, other = (measure(handle(graph_of(size, edges))) for edges in (before, after))
    return one._moved(one._reading(), other._reading())


LABELS = np.array([0, 1, 2, 0, 1, 2, 0, 0])
EDGE_LEVEL = {
    "degrees in L1": lambda edges: edges.degrees(1),
    "degrees in L2": lambda edges: edges.degrees(2),
    "bands": lambda edges: edges.bands(np.array([0, 1, 3, 7])),
    "mixing": lambda edges: edges.mixing(LABELS, 3),
    "products": lambda edges: edges.products(np.array([9, -9, 0.3, np.nan, np.inf, 1, 0, -1e300])),
    "closed": lambda edges: edges.closed(5),
    "triangles": lambda edges: edges.triangles(),
    "links": lambda edges: edges.links(None),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EDGE_LEVEL)
def test_one_edge_moves_a_measurement_by_no_more_than_it_declares(name):
    with np.errstate(all="ignore"):
        shares = [
            moved(EDGE_LEVEL[name], Edges, 8, edges, edges ^ {pair})
            for edges in random_graphs(14)
            for pair in itertools.combinations(range(8), 2)
        ]
    assert 0.7 < max(shares) <= 1


NODE_LEVEL = {
    "bands": lambda graph: graph.bands(2, np.array([0, 1, 2])),
    "alike": lambda graph: graph.alike(2, LABELS),
    "fit": lambda graph: graph.fit([1, 2, 4, 8], [0, 0.5, 1, 1e300]),
}


@pytest.mark.parametrize("name", NODE_LEVEL)
def test_one_node_moves_a_measurement_by_no_more_than_it_declares(name):
    shares = [
        moved(NODE_LEVEL[name], Neighbourhoods, 8, edges, {pair for pair in edges if node not in pair})
        for edges in random_graphs(60)
        for node in range(8)
    ]
    assert 0.7 < max(shares) <= 1


def test_bounding_agrees_with_taking_every_edge_in_turn_and_dropping_hubs_would_not_be_stable():
    for edges, cap in itertools.product(random_graphs(20, 12), (1, 2, 5)):
        graph, taken = graph_of(12, edges), [0] * 12
        for key in graph.keys[np.argsort(_scrambled(graph.keys))]:
            u, v = divmod(key, 12)
            if max(taken[u], taken[v]) < cap:
                taken[u] += 1
                taken[v] += 1
        assert bounded_degrees(graph, cap).tolist() == taken
    ring = {(node, (node + 1) % 11) for node in range(11)}
    hub = graph_of(12, ring | {(node, 11) for node in range(11)})
    assert np.abs(bounded_degrees(hub, 2) - bounded_degrees(graph_of(12, ring), 2)).sum() <= 4
    assert (hub.degrees > 2).all()  # so dropping every overfull node would lose the whole ring


def vote_chances(graph, ballot, epsilon):
    """Of every outcome, from the definition."""
    chances, links = {}, graph.matrix.toarray()
    for outcome in itertools.product(range(ballot.choices), repeat=graph.size):
        labels, chance = np.full(graph.size, -1), 1.0
        for turn in ballot.turns:
            member = labels[:, None] == np.arange(ballot.choices)
            scores = links[turn] @ member - ballot.expected(turn, ballot.degrees @ member) / graphs.LINK
            weights = np.exp(epsilon * scores)
            labels[turn] = np.array(outcome)[turn]
            chance *= np.prod(weights[np.arange(turn.size), labels[turn]] / weights.sum(axis=1))
        chances[outcome] = chance
    return chances


BALLOT = graphs.Ballot([np.array([2]), np.array([0, 3]), np.array([1])], 2, np.array([2.0, 3, 1, 2]))


def test_a_vote_has_a_bounded_range():
    ranges = []
    for edges, pair in itertools.product(random_graphs(4, 4), itertools.combinations(range(4), 2)):
        one, other = (vote_chances(graph_of(4, each), BALLOT, 1) for each in (edges, edges ^ {pair}))
        losses = [math.log(one[outcome] / other[outcome]) for outcome in one]
        assert max(map(abs, losses)) <= 1 + 1e-9
        for earlier in itertools.product(range(2), repeat=3):  # the last chooser, given all before it
            ranges.append(
                np.ptp([loss for o, loss in zip(one, losses, strict=True) if (o[0], *o[2:]) == earlier])
            )
    assert max(ranges) == pytest.approx(1)


def fits(drawn, chances):
    counts = Counter(drawn)
    seen = np.array([counts[outcome] for outcome in chances])
    expected = np.array(list(chances.values()))
    return chisquare(seen, expected * seen.sum() / expected.sum()).pvalue > 1e-3


@pytest.mark.slow
def test_a_vote_is_drawn_as_defined():
    graph, source = graph_of(4, [(0, 1), (0, 2), (1, 2), (2, 3)]), SeededSource(0)
    drawn = [tuple(graphs.vote(source, Edges(graph).links(BALLOT), Fraction(1))) for _ in range(700)]
    assert fits(drawn, vote_chances(graph, BALLOT, 1))
    assert not fits(drawn, vote_chances(graph, BALLOT, 2))
    with pytest.raises(ValueError, match="exactly one turn"):
        graphs.vote(
            source, Edges(graph).links(graphs.Ballot(BALLOT.turns * 2, 2, BALLOT.degrees)), Fraction(1)
        )


def ladder_chances(value, bound, epsilon, reach=4000):
    rungs = [
        0,
        *itertools.islice((rung for rung in itertools.count(1) for _ in range(bound + rung - 1)), 2 * reach),
    ]
    weights = {x: math.exp(-epsilon * rungs[abs(x - value)] / 2) for x in range(-reach, reach)}
    return {x: weight / sum(weights.values()) for x, weight in weights.items() if abs(x) < 300}


def test_the_ladder_keeps_its_epsilon():
    for bound, other in itertools.product((1, 4), (-1, 0, 1)):
        one, two = (
            ladder_chances(0, bound, 1, 1000),
            ladder_chances(min(bound, bound + other), bound + other, 1, 1000),
        )
        assert max(abs(math.log(one[x] / two[x])) for x in one) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("bound", [0, 3])
def test_the_ladder_is_drawn_as_defined(bound, monkeypatch):
    monkeypatch.setattr(graphs, "_PROPOSALS", 16)
    source = SeededSource(0)
    drawn = [graphs.ladder(source, graphs.Laddered(7, bound), Fraction(2)) for _ in range(1500)]
    near = lambda epsilon: {x: p for x, p in ladder_chances(7, bound, epsilon, 500).items() if abs(x - 7) < 9}  # noqa: E731
    assert fits(drawn, near(2))
    assert not fits(drawn, near(3))


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    graph = nx.powerlaw_cluster_graph(120, 4, 0.5, seed=0)
    graph.add_nodes_from(["lonely"])
    graph = nx.relabel_nodes(graph, str)
    nx.set_node_attributes(graph, {node: len(node) % 2 for node in graph}, "kind")
    return {
        name: dither.init(graph, nodes=graph, project=tmp_path_factory.mktemp(name), **options)
        for name, options in {
            "edge": {"edge_unit": True, "epsilon": 100},
            "rho": {"edge_unit": True, "rho": 100},
            "node": {"node_unit": True, "epsilon": 100},
        }.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "method"),
    [("edge", "auto"), *(("edge", m) for m in METHODS), ("rho", "communities"), ("node", "auto")],
)
def test_every_method_replays_on_hostile_neighbours(projects, unit, method):
    plan = projects[unit].synth("edges", method=method, **{"rho" if unit == "rho" else "epsilon": 8})
    result = audit_replay(plan, seed=0)
    assert not result.findings
    assert len(result.neighbours) == 7
    assert all(one.steps > 1 and 0 < one.moved <= 1 for one in result.neighbours.values())


@pytest.mark.slow
def test_the_replay_catches_a_degree_that_is_read_from_the_data(projects, monkeypatch):
    honest = Edges.bands
    monkeypatch.setattr(
        Edges, "bands", lambda self, levels: honest(self, np.append(levels, self._graph.degrees.max()))
    )
    assert audit_replay(projects["edge"].synth("edges", method="dk-1", epsilon=1), seed=0).violated


@pytest.mark.slow
def test_the_replay_catches_unbounded_degrees_at_node_level(projects, monkeypatch):
    monkeypatch.setattr(
        "dither._internal.kinds.graph.trusted.edges.bounded_degrees", lambda graph, cap: graph.degrees
    )
    assert "declared sensitivity" in str(audit_replay(projects["node"].synth("edges", epsilon=8), seed=0))
