"""Synthetic graphs as a steward uses them, and their figures against NetworkX."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import cli, spent

import dither
from dither import InputError
from dither._internal.kinds.graph.adjacency import Adjacency
from dither._internal.kinds.graph.kronecker import expected_counts
from dither._internal.kinds.graph.methods import METHODS
from dither._internal.kinds.graph.scores.communities import agreement, leiden, modularity
from dither._internal.kinds.graph.scores.structure import Structure


def planted():
    """Four communities with triangles, and a public attribute that is unrelated to half of that."""
    graph = nx.disjoint_union_all(nx.powerlaw_cluster_graph(150, 8, 0.8, seed=seed) for seed in range(4))
    graph.add_edges_from(nx.gnm_random_graph(600, 300, seed=0).edges)
    nx.set_node_attributes(graph, {node: "ab"[node // 300] for node in graph}, "side")
    graph.add_node(600, side="a")
    return graph


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return dither.init(
        planted(), nodes=planted(), edge_unit=True, epsilon=1000, project=tmp_path_factory.mktemp("g")
    )


def scores(project, epsilon, **options):
    release = project.synth("edges", epsilon=epsilon, **options).release(seed=1)
    return project.evaluate("edges", release.to_pandas())["distances"]


@pytest.mark.slow
def test_figures_agree_with_networkx():
    graph = planted()
    ours = Adjacency.of(len(graph), *np.array(graph.edges).T)
    figures = Structure.of(ours, None).figures
    assert ours.triangles_at.tolist() == [nx.triangles(graph, node) for node in range(len(graph))]
    assert ours.triangles() == figures["triangles"]
    assert figures["clustering"] == pytest.approx(nx.average_clustering(graph))
    assert figures["transitivity"] == pytest.approx(nx.transitivity(graph))
    assert figures["assortativity"] == pytest.approx(nx.degree_assortativity_coefficient(graph))
    assert figures["mean_path"] == pytest.approx(
        nx.average_shortest_path_length(graph.subgraph(range(600))), rel=0.03
    )
    rng = np.random.default_rng(0)
    found = leiden(ours, rng)
    groups = [np.flatnonzero(found == label).tolist() for label in np.unique(found)]
    assert modularity(ours, found) == pytest.approx(nx.community.modularity(graph, groups))
    assert agreement(found, np.arange(601) // 150, rng) > 0.95
    assert abs(agreement(found, np.arange(601) % 4, rng)) < 0.05


def test_kronecker_counts_agree_with_the_matrix_of_chances():
    chances = np.ones((1, 1))
    for _ in range(4):
        chances = np.kron(chances, [[0.9, 0.5], [0.5, 0.2]])
    np.fill_diagonal(chances, 0)
    stars = [np.poly(-row)[2:4] for row in chances]  # elementary symmetric sums
    wanted = [chances.sum() / 2, *np.sum(stars, axis=0), np.linalg.matrix_power(chances, 3).trace() / 6]
    assert expected_counts(np.array([0.9, 0.5, 0.2]), 16) == pytest.approx(wanted)


@pytest.mark.slow
def test_each_method_keeps_what_it_says(project):
    found = {method: scores(project, 8, method=method) for method in METHODS}
    assert all(found[method]["node_degrees"] < 0.15 for method in METHODS if method != "kronecker")
    assert found["kronecker"]["node_degrees"] > 0.4
    for method in ("communities", "attributes"):
        assert found[method]["homophily"] < 0.05 < 0.3 < found["dk-1"]["homophily"]
        assert found[method]["clustering"] < 0.06 < 0.2 < found["dk-1"]["clustering"]
        assert found[method]["triangles"] < 0.3
    assert found["communities"]["communities"] < found["attributes"]["communities"] - 0.1


@pytest.mark.slow
def test_the_default_looks_for_communities_only_where_they_would_show(project):
    notes = [project.synth("edges", epsilon=epsilon).release(seed=0).label.notes[0] for epsilon in (0.5, 8)]
    assert ["attributes" in notes[0], "communities" in notes[1]] == [True, True]


@pytest.mark.slow
def test_node_level_keeps_degrees_and_homophily_but_not_whose_they_are(tmp_path):
    project = dither.init(planted(), nodes=planted(), node_unit=True, epsilon=100, project=tmp_path)
    found = scores(project, 20)
    assert found["degrees"] < 0.25 and found["homophily"] < 0.1 and found["node_degrees"] > 0.3
    assert project.label().unit.relation == "add-remove-node-edges"
    with pytest.raises(InputError, match="protects single edges"):
        project.synth("edges", epsilon=1, method="dk-1")


@pytest.mark.slow
def test_networkx_out_and_a_saved_model(project, tmp_path):
    release = project.synth("edges", epsilon=2).release()
    made = release.to_networkx()
    assert list(made) == list(range(601)) and not nx.number_of_selfloops(made)
    assert (
        made.number_of_edges()
        == len(release.to_dicts())
        == pytest.approx(planted().number_of_edges(), rel=0.15)
    )
    assert release.label.guarantee.delta == 0
    assert "does not hide a person's presence" in release.label.not_protected[0]
    release.save_model(tmp_path / "m.json")
    assert dither.sample(tmp_path / "m.json").to_dicts() == release.to_dicts()
    assert set(dither.sample(tmp_path / "m.json", seed=1).to_networkx().edges) != set(made.edges)
    assert project.evaluate("edges", made)["synthetic"]["edges"] == made.number_of_edges()

    model = json.loads((tmp_path / "m.json").read_text())
    for change in ({"ids": [1, 2]}, {"shape": model["shape"] | {"degrees": [10**9] * 601}}, {"shape": {}}):
        (tmp_path / "m.json").write_text(json.dumps(model | change))
        with pytest.raises(InputError, match="not a model"):
            dither.sample(tmp_path / "m.json")


def test_the_real_graph_scores_zero(project):
    assert set(project.evaluate("edges", planted())["distances"].values()) == {0}


@pytest.mark.slow
def test_untidy_edges_from_the_command_line(tmp_path):
    rows = ["ann,bob", "bob,ann", "ann,bob", "cy,cy", "ann,nobody", ",bob", "=1+1,bob", "<b>,ann"]
    (tmp_path / "ties.csv").write_text("\n".join(["from,to", *rows]))
    (tmp_path / "people.csv").write_text("name,<i>team\nann,x\nbob,x\ncy,y\n=1+1,y\n<b>,x\n")
    started = cli("init", "ties.csv", "--edge-unit", "--nodes", "people.csv", "--epsilon", 1000, cwd=tmp_path)
    made = cli("synth", "ties", "--kind", "graph", "--epsilon", 900, "-o", "made.csv", cwd=tmp_path)
    for words in (
        "2 of 8 rows have an end",
        "1 of 8 rows are self-loops",
        "1 of 8 rows are repeated",
        "are reversed",
    ):
        assert words in started.stderr and words in made.stderr
    assert "of 8" not in cli("label", "--json", cwd=tmp_path).stdout
    text = (tmp_path / "made.csv").read_text()
    assert text.startswith("from,to\n") and "'=1+1" in text
    found = json.loads(cli("evaluate", "ties", "made.csv", "--json", cwd=tmp_path).stdout)
    assert (found["real"]["edges"], found["ignored_rows"]) == (3, 0)
    page = (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 3 and "&lt;i&gt;team" in page and "<i>" not in page


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", ["1e-6", 100])
@pytest.mark.parametrize("unit", ["edge", "node"])
def test_no_edges_and_two_nodes_give_a_normal_answer(tmp_path, unit, epsilon):
    edges, nodes = pd.DataFrame({"a": [1], "b": [1]}), pd.DataFrame({"id": [1, 2]})
    project = dither.init(edges, nodes=nodes, epsilon=1000, project=tmp_path, **{f"{unit}_unit": True})
    for method in METHODS if unit == "edge" else ["bounded"]:
        release = project.synth("edges", epsilon=epsilon, method=method).release(seed=0, yes=True)
        assert release.to_dicts() in ([], [{"a": 1, "b": 2}])
    assert project.evaluate("edges", release.to_pandas(), output=tmp_path / "e.html")["real"]["edges"] == 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.query("SELECT COUNT(*) FROM edges", epsilon=1).release(), "only a synthetic graph"),
        (lambda p: p.synth("edges", kind="table", epsilon=1).release(), "only a synthetic graph"),
        (lambda p: p.synth("edges", kind="trajectory", epsilon=1), "has no trips"),
        (lambda p: p.synth("nodes", epsilon=1), "not a graph's edge list"),
        (lambda p: p.synth("edges", epsilon=1, rows=5), "no option 'rows'"),
        (lambda p: p.synth("edges", epsilon=1, method="aim"), "method for graphs"),
        (lambda p: p.synth("edges", epsilon=1, method="bounded"), "--node-unit"),
        (lambda p: p.synth("edges", epsilon=1, attribute="sid"), "side"),
        (lambda p: p.synth("edges", epsilon=1, method="dk-1", attribute="side"), "no use for --attribute"),
        (lambda p: p.evaluate("edges", pd.DataFrame({"a": [-1], "b": [-2]})), "never name two listed nodes"),
    ],
)
def test_bad_requests_spend_nothing(project, ask, message):
    before = spent(project)
    with pytest.raises(InputError, match=message):
        ask(project)
    assert spent(project) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ann,bob\nbob,cy\n", "looks like an edge"),
        ("Ann,unlisted\nbob,cy\n", "looks like an edge"),
        ("edge_id,a,b\n1,bob,cy\n", "Put the ends first"),
        ("day,source,target\n1,bob,cy\n", "Put the ends first"),
        (",a,b\n0,bob,cy\n", "Put the ends first"),
    ],
)
def test_a_graph_needs_a_node_list_a_header_and_its_ends_first(tmp_path, text, message):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(InputError, match="--nodes"):
        dither.init(tmp_path / "e.csv", edge_unit=True, epsilon=1, project=tmp_path)
    nodes = pd.DataFrame({"id": ["ann", "bob", "cy"]})
    with pytest.raises(InputError, match=message):
        dither.init(tmp_path / "e.csv", edge_unit=True, nodes=nodes, epsilon=1, project=tmp_path, yes=True)
    assert not (tmp_path / "dither.toml").exists()
