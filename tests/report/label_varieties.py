"""One label of every variety that Dither writes."""

import json
from collections import Counter
from pathlib import Path

import networkx as nx
import pandas as pd
from core.test_periods import visits
from support import edit, project_of

import dither
from dither._internal.core.release import read_label
from dither._internal.kinds.collect.label import collection_label
from dither.client import new_collection

COUNT = "SELECT COUNT(*) AS n FROM t"
HOSTILE = "<img src=x> **bold** [link](y) www.example.org `code` &amp; " + "long" * 30
STORED = Path(__file__).parents[1] / "fixtures" / "format-1" / "label.json"
PEOPLE = {"patient_id": range(400), "x": [0, 1] * 200, "ward": ["a", "b"] * 200}
DECLARED = {"x": {"bounds": [0, 1]}, "ward": {"values": ["a", "b"]}}


def people(folder, **options):
    return project_of(folder, PEOPLE, DECLARED, **{"unit": "patient_id", "epsilon": 2, "delta": 0} | options)


def counted(project, **cost):
    return project.query(COUNT, **cost).release(yes=True).label


def named(folder):
    project = people(folder, delta="1e-7")
    project.query("SELECT patient_id % 2, COUNT(*) FROM t GROUP BY 1", epsilon=0.75).release(yes=True)
    return counted(project, epsilon=0.25)


def hostile(folder):
    project = people(folder, unit_name=HOSTILE, reason=f"1. {HOSTILE}")
    edit(
        project, lambda document: document.update(sharing={"terms": f"- {HOSTILE}", "invariants": [HOSTILE]})
    )
    return counted(project, epsilon=0.5)


def daily(folder, **options):
    project = project_of(
        folder, visits(300, 3), unit="who", unit_name="reader", time="at", period="day", epsilon=1, **options
    )
    counted(project, epsilon=0.25, during="2026-01-01")
    return counted(project, epsilon=0.25, during="2026-01-02..2026-01-03", each=True)


def graph(folder, **unit):
    club = nx.karate_club_graph()
    project = dither.init(club, nodes=club, epsilon=2, project=folder, **unit)
    return project.synth("edges", epsilon=1).label


def stream(folder):
    plan = people(folder, delta="1e-7").stream("s").plan("t", steps=4, max_rows=1, epsilon=1)
    return plan.release().label


def exact_totals(folder):
    plan = people(folder).hierarchy(
        "t", levels="ward", by="x", geography=pd.DataFrame({"ward": ["a", "b"]}), invariant="ward", epsilon=1
    )
    return plan.release(yes=True).label


def after_seeded(folder):
    project = people(folder)
    project.query(COUNT, epsilon=1).release(seed=1)
    return counted(project, epsilon=0.5)


def from_public(folder):
    project = people(folder, public={"wards": pd.DataFrame({"beds": range(9)})})
    return project.query("SELECT COUNT(*) FROM wards", epsilon=1).release().label


def collected(**options):
    return collection_label(new_collection("browser", values=["a", "b"], **options), 5000, Counter())


MAKERS = {
    "named": named,
    "rows": lambda folder: counted(people(folder, unit=None), epsilon=0.5),
    "events": lambda folder: counted(people(folder, unit_name="order_id"), epsilon=1.5),
    "hostile": hostile,
    "daily": daily,
    "daily-capped": lambda folder: daily(folder, lifetime=3),
    "edge": lambda folder: graph(folder, edge_unit=True),
    "node": lambda folder: graph(folder, node_unit=True),
    "split": lambda folder: counted(people(folder, unit=None, rho=1, split={"x": 500_000}), rho=0.1),
    "rho": lambda folder: counted(people(folder, rho=0.5), rho=0.1),
    "stream": stream,
    "model": lambda folder: people(folder, delta="1e-7").fit("t", "ward", columns=["x"], epsilon=1).label,
    "exact-totals": exact_totals,
    "huge": lambda folder: counted(people(folder, epsilon=5000), epsilon=1000),
    "large-delta": lambda folder: (
        people(folder, delta="0.04").query("SELECT x + 1, COUNT(*) FROM t GROUP BY 1", epsilon=0.1).label
    ),
    "public": from_public,
    "seeded": lambda folder: people(folder).query(COUNT, epsilon=1).release(seed=1).label,
    "after-seeded": after_seeded,
    "local": lambda _: collected(epsilon="0.1", reports=10),
    "remembered": lambda _: collected(method="rappor", epsilon=1, reports=365, remember=3),
    "shuffled": lambda _: collected(epsilon=4, trust="shuffle", min_batch=10**4, delta="1e-6"),
    "stored": lambda _: read_label(json.loads(STORED.read_text("utf-8"))),
}


def every_label(folder):
    return {name: make(folder / name) for name, make in MAKERS.items()}
