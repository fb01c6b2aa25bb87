"""Every kind of plan is replayed on hostile neighbours, and the replay catches each broken plan."""

import ast
import importlib
import inspect
import pkgutil
from contextlib import ExitStack

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from core.test_toolbox import TOOLBOX, every_mechanism
from kinds.image.test_images import bars, images_project
from kinds.stream.test_streams import visits
from support import Shop, hierarchy, make_shop, on_device, project_of, spent
from trips import commutes, trips_project

import dither
from dither._internal.audit import hostile
from dither._internal.audit.copies import Copy
from dither._internal.audit.replay import Recording
from dither._internal.core.bounding import Coded
from dither._internal.core.mechanisms import Meter
from dither._internal.core.mechanisms.continual import Counters
from dither._internal.core.mechanisms.mechanism import Mechanism
from dither._internal.core.release import Plan
from dither._internal.core.release.plan import Outcome
from dither._internal.core.release.result import Answer
from dither._internal.files import database
from dither._internal.kinds.stream.trusted.history import History
from dither.experimental import Geometric, Laplace, SampleAndAggregate, audit_replay, custom_plan, declare

# A new kind of Plan needs a line here, which makes one for the sample shop.
PLANS = {
    "QueryPlan": lambda project: project.query(
        "SELECT country, SUM(amount * quantity), MEDIAN(amount) FROM items JOIN orders ON order_id = id GROUP BY 1",
        epsilon=20,
    ),
    "IntervalFitPlan": lambda project: project.fit(
        "orders", "paid", columns=["amount", "country"], intervals=True, epsilon=30
    ),
    "ComparePlan": lambda project: project.compare("orders", "country", "amount", per="items", epsilon=40),
    "ProfilePlan": lambda project: project.profile("orders", epsilon=20, columns=["country", "amount"]),
    "SynthPlan": lambda project: project.synth(
        "orders", epsilon=20, columns=["country", "day", "paid"], rows=50
    ),
    "DatabasePlan": lambda project: project.synth(
        all=True, order="orders.day", columns="orders.day,orders.paid,returns.refund", epsilon=60, rows=20
    ),
    "HierarchyPlan": lambda project: hierarchy(
        project,
        "orders",
        levels="region,paid",
        by="country,items",
        geography=pd.DataFrame({"region": [1, 2], "paid": [False, True]}),
        epsilon=20,
    ),
    "AttributionPlan": lambda project: project.attribute(
        "orders",
        "returns",
        by="country",
        model="time-decay",
        lookback="30d",
        value="refund",
        click="paid",
        measures="reach,frequency",
        impression_time="placed",
        epsilon=20,
    ),
    "MatchPlan": lambda project: project.match("orders", [*range(300), 9 * 10**11, -9 * 10**11], epsilon=20),
    "BrowserPlan": lambda project: on_device(
        project, "events", project.folder / "browsers.toml", epsilon=0.5
    ),
    "CustomPlan": lambda project: custom_plan(project, every_mechanism, epsilon=len(TOOLBOX), delta="1e-5"),
    "FitPlan": lambda project: project.fit("orders", "paid", columns=["amount", "country"], epsilon=30),
}


def stream_step(folder):
    """Opening a stream measures nothing, so this plan takes its first step instead."""
    stream = project_of(
        folder, visits(range(300), ["a", "b"] * 150), {"x": {"bounds": [0, 5]}}, unit="u"
    ).stream("s")
    plan = stream.plan("t", steps=2, by="page", sums="x", max_keys=2, max_rows=2, epsilon=30)
    design = plan._plan.design

    def run(data, meter, progress):
        history = History(data, design.tally, [])
        history.add_batch("secret")
        meter.concentrate(keep_delta=True)
        totals = design.measure(history, Counters(meter), 1, None)
        return Outcome({"totals": Answer(totals, totals.names)})

    object.__setattr__(plan._plan, "run", run)
    return plan


def graph_plan(folder):
    graph = nx.powerlaw_cluster_graph(120, 4, 0.5, seed=0)
    project = dither.init({"edges": graph}, nodes=graph, edge_unit=True, epsilon=100, project=folder)
    return project.synth("edges", epsilon=8)


def training_plan(folder):
    project = project_of(folder, {"u": np.arange(160) // 2, "x": np.arange(160) % 7 / 7, "y": 0.5}, unit="u")
    return project.train("t", "y", torch.nn.Linear(1, 1), epsilon=500, clip=0.01, epochs=1, batch=20)


# Or here, if it needs data of its own.
OWN_DATA = {
    "StreamPlan": stream_step,
    "GraphPlan": graph_plan,
    "TrajectoryPlan": lambda folder: trips_project(folder, commutes(40)).synth(
        "t", kind="trajectory", rows=3, epsilon=200
    ),
    "TrainPlan": training_plan,
    "ImagePlan": lambda folder: images_project(folder, *bars(60)).synth("bars", epsilon=300, rows=4),
}


def product_classes(base):
    """Every concrete subclass in the package, wherever it is defined."""
    for module in pkgutil.walk_packages(dither.__path__, "dither."):
        if module.name not in ("dither.__main__", "dither._internal.windows"):
            importlib.import_module(module.name)
    found, pending = set(), [base]
    while pending:
        kind = pending.pop()
        pending += kind.__subclasses__()
        if kind.__module__.startswith("dither.") and not inspect.isabstract(kind):
            found.add(kind.__name__)
    return found


def test_no_kind_of_plan_is_left_out():
    covered = {*PLANS, *OWN_DATA, "StoredPlan"}  # the last is lent no data, so there is nothing to replay
    assert product_classes(Plan) == covered, "add the new kind of Plan to PLANS"

    def run(self, data, meter, progress): ...

    forgotten = type("Forgotten", (Plan,), {"__module__": "dither.forgotten", "run": run})
    assert product_classes(Plan) - covered == {"Forgotten"}
    forgotten.__module__ = __name__


def test_no_mechanism_can_bypass_the_replay():
    """Only `_draw`, which a replay overrides, hands out privacy randomness; and only after payment."""

    def users(attribute):
        methods = ast.parse(inspect.getsource(Meter)).body[0].body
        return {m.name for m in methods for node in ast.walk(m) if getattr(node, "attr", None) == attribute}

    assert users("__source") == {"__init__", "_draw", "public_generator"}
    assert users("_draw") == {"_measure", "prepay"}
    assert "Source()" not in inspect.getsource(Meter)
    assert product_classes(Mechanism) == {type(one).__name__ for one, _ in TOOLBOX}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    tables = make_shop(customers=300)
    shop = Shop(tmp_path_factory.mktemp("shop"), tables)
    returns = tables["orders"][["customer", "placed", "amount"]].rename(columns={"amount": "refund"})
    shop.write({"returns": returns.assign(placed=returns["placed"] + np.timedelta64(1, "D"))})
    place = np.arange(len(returns))
    events = returns[["customer"]].assign(
        seconds=place % 2, site="shop.example", histogram_index=place % 3, histogram_size=3
    )
    shop.write({"events": events.assign(event=np.where(place % 2, "measureConversion", "saveImpression"))})
    (shop.folder / "browsers.toml").write_text('queries = [{ site = "shop.example", histogramSize = 3 }]')
    for name in ("returns", "events"):
        shop.project.add(shop.folder / f"{name}.parquet", unit="customer")
    return shop.project


@pytest.mark.slow
@pytest.mark.parametrize("kind", PLANS)
def test_every_kind_of_plan_on_hostile_neighbours(project, kind):
    plan, ledger = PLANS[kind](project), (project.folder / "dither.ledger").read_bytes()
    assert type(plan._plan).__name__ == kind
    result = audit_replay(plan, seed=0)
    assert not result.findings
    assert len(result.neighbours) == 8
    if kind in (
        "HierarchyPlan",
        "AttributionPlan",
        "ComparePlan",
        "IntervalFitPlan",
    ):  # rows with no area, time or value are left out
        assert result.neighbours.pop("one added, with NULL, NaN and infinity").moved == 0
    if kind == "BrowserPlan":  # a browser rejects every event with such values
        assert not any(result.neighbours.pop(title).moved for title in list(result.neighbours)[1:5])
    assert all(one.steps and 0.5 < one.moved <= 1 for one in result.neighbours.values()), result.neighbours
    assert (project.folder / "dither.ledger").read_bytes() == ledger
    assert not list((project.folder / ".dither").rglob("*.parquet"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", OWN_DATA)
def test_every_kind_of_plan_with_data_of_its_own(tmp_path, kind):
    plan = OWN_DATA[kind](tmp_path)
    assert type(plan._plan).__name__ == kind
    result = audit_replay(plan, seed=0)
    assert not result.findings and all(one.steps for one in result.neighbours.values())
    assert 0.5 < max(one.moved for one in result.neighbours.values()) <= 1


def test_a_hostile_unit_is_one_unit_in_every_table(project):
    reads = {"items": ["quantity"], "customers": ["age"]}
    copy = Copy.read(project._gate().warehouse, reads, 100)
    assert 60 < np.unique(copy.owners["orders"]).size < 140
    added = copy.with_unit(hostile.made_up_unit(copy, hostile._unseen, 7, np.random.default_rng(0)))
    with added.written() as warehouse:
        again = Copy.read(warehouse, reads, 1000)
    for name in ("orders", "items", "customers"):
        owners, rows = np.unique(again.owners[name], return_counts=True)
        assert (len(again.tables[name]), rows[-1]) == (len(copy.tables[name]) + 7, 7)
        assert owners[-1] == again.owners["orders"].max()


@pytest.mark.slow
def test_a_fault_in_the_products_own_bounding_is_caught(project, monkeypatch):
    honest = Coded.marginal

    def understated(self, variables):
        marginal = honest(self, variables)
        return type(marginal)(marginal._values, marginal.sensitivity - 1, 1, marginal.step)

    monkeypatch.setattr(Coded, "marginal", understated)
    rows = project_of(
        project.folder / "rows", {"a": [1, 2] * 50, "u": range(100)}, {"a": {"values": [1, 2]}}, unit="u"
    )
    assert "declared sensitivity" in str(audit_replay(rows.synth("t", epsilon=5, rows=5), seed=0))


@pytest.mark.slow
def test_a_short_cut_that_the_engine_takes_only_in_its_own_tables_is_caught(tmp_path, monkeypatch):
    pd.DataFrame({"u": range(300), "name": "kim"}).to_csv(tmp_path / "t.csv", index=False)
    project = dither.init(tmp_path / "t.csv", unit="u", epsilon=10, project=tmp_path)
    plan = project.query("SELECT COUNT(*) FROM t WHERE name ILIKE '\u212aim%'", epsilon=5)
    assert not audit_replay(plan, seed=0).findings
    everything = [name for (name,) in duckdb.sql("FROM duckdb_optimizers()").fetchall()]
    monkeypatch.setattr(database, "OPTIMISERS", everything)
    assert "moved by 300 times" in str(audit_replay(plan, seed=0).findings)


def values(tables):
    return np.array([row["x"] for (row,) in tables["t"].trusted_rows()], float)


def total(meter, number, epsilon=1):
    return meter.run(Laplace(epsilon), declare.reals(number, 10), "sum")


def clipped_sum(tables, meter):
    return {"sum": total(meter, np.nansum(np.clip(values(tables), 0, 10)))}


def unclipped_sum(tables, meter):
    return {"sum": total(meter, np.nansum(values(tables)))}


def clipped_on_one_side(tables, meter):
    return {"sum": total(meter, np.nansum(np.minimum(values(tables), 10)))}


def nan_through_a_clamp(tables, meter):
    return {"sum": total(meter, np.clip(values(tables), 0, 10).sum())}


def bounds_from_the_data(tables, meter):
    top = min(np.nanmax(values(tables), initial=1), 1e9)
    return {"sum": meter.run(Laplace(1), tables["t"].sum("x", (0, top)), "sum")}


def raises_on_a_missing_value(tables, meter):
    return {"sum": total(meter, sum(min(max(row["x"], 0), 10) for (row,) in tables["t"].trusted_rows()))}


def declared_domain(tables, meter, keys=("a", "b")):
    return {"key": keys, "n": meter.run(Geometric(1), tables["t"].histogram("g", keys), "count")}


def domain_from_the_data(tables, meter):
    return declared_domain(
        tables, meter, sorted({"a"} | {str(row["g"]) for (row,) in tables["t"].trusted_rows()})
    )


def noisy_denominator(tables, meter):
    count = meter.run(Geometric(0.5), tables["t"].count(), "count")
    return {"mean": meter.run(Laplace(0.5), tables["t"].sum("x", (0, 10)), "sum") / max(count, 1)}


def exact_denominator(tables, meter):
    return {"mean": meter.run(Laplace(1), tables["t"].sum("x", (0, 10)), "sum") / max(len(values(tables)), 1)}


def branch_on_noise(tables, meter):
    crowded = meter.run(Geometric(0.5), tables["t"].count(), "count") > 50
    return {"n": meter.run(Geometric(0.5), tables["t"].count(), "recount") if crowded else 0}


def branch_on_the_data(tables, meter):
    if np.isnan(values(tables)).any():
        meter.run(Geometric(0.5), tables["t"].count(), "count the missing")
    return {"n": 0}


def double_spend(tables, meter):
    first = clipped_sum(tables, meter)
    return clipped_sum(tables, meter) if first["sum"] > 200 else first


def own_noise(tables, meter):
    return {"n": len(values(tables)) + np.random.default_rng(0).laplace()}


def blocks_apart(tables, meter, shift=0):
    estimator = tables["t"].estimator(lambda rows: np.median([row["x"] for row in rows]) + shift, (0, 20))
    return {"median": meter.run(SampleAndAggregate(1, blocks=10), estimator, "median")}


def blocks_that_see_the_whole(tables, meter):
    return blocks_apart(tables, meter, len(values(tables)) / 100)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(100) * 10, "g": rng.choice(["a", "b"], 100)})
    return project_of(tmp_path_factory.mktemp("rows"), frame)


@pytest.fixture(scope="module")
def neighbours(rows):
    """The audit's own neighbours, written once for all the plans."""
    copy = Copy.read(rows._gate().warehouse, {"t": ["x", "g"]}, 1000)
    data, others = next(hostile.unit_neighbours(copy, np.random.default_rng(0)))
    with ExitStack() as stack:
        yield [stack.enter_context(one.written()) for one in (data, *others.values())]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (clipped_sum, None),
        (unclipped_sum, "sensitivity"),
        (clipped_on_one_side, "sensitivity"),
        (nan_through_a_clamp, "sensitivity"),
        (bounds_from_the_data, "control flow"),
        (raises_on_a_missing_value, "error"),
        (double_spend, "error"),
        (own_noise, "output"),
        (declared_domain, None),
        (domain_from_the_data, "sensitivity"),
        (noisy_denominator, None),
        (exact_denominator, "output"),
        (branch_on_noise, None),
        (branch_on_the_data, "control flow"),
        (blocks_apart, None),
        (blocks_that_see_the_whole, "sensitivity"),
    ],
)
def test_broken_plans_are_caught_and_their_twins_pass(rows, neighbours, function, fault):
    recording = Recording.of(custom_plan(rows, function, epsilon=1)._plan, neighbours[0], 0)
    kinds = (finding.kind for other in neighbours[1:] for finding in recording.replay(other).findings)
    assert next(kinds, None) == fault
    assert spent(rows) == 0


def test_a_step_that_only_the_first_run_takes_is_caught(rows, neighbours):
    recording = Recording.of(custom_plan(rows, branch_on_the_data, epsilon=1)._plan, neighbours[4], 0)
    (finding,) = recording.replay(neighbours[0]).findings
    assert "Step 1 (count the missing) is taken on only one" in finding.message


@pytest.mark.slow
def test_tables_in_memory_and_with_no_rows_can_be_replayed(tmp_path):
    frame = pd.DataFrame({"u": ["a"], "x": [1.5], "s": ["b"], "d": pd.to_datetime(["2020-01-01 10:00"])})
    dither.init({"t": frame}, unit="u", epsilon=1, project=tmp_path)
    plan = dither.open(tmp_path, tables={"t": frame[:0]}).query(
        "SELECT s, d, SUM(x) FROM t GROUP BY ALL", epsilon=1
    )
    assert not audit_replay(plan, seed=0).violated
