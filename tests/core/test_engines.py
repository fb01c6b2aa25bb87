"""Choosing Spark as the engine: what is refused, and what runs without it. Nothing here starts Java."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import declare, edit, project_of, spent

import dither
from dither import InputError
from dither._internal.audit.copies import Copy, scratch_release
from dither._internal.files.read import Address
from dither._internal.spark import session
from dither._internal.spec import parse_project
from dither.experimental import custom_plan


def moved_to_spark(project):
    edit(project, lambda document: document.update(engine={"name": "spark"}))
    return project


@pytest.fixture
def no_pyspark(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda project: custom_plan(project, lambda tables, meter: {"a": 1}, epsilon=1),
        lambda project: project.hierarchy("t", levels="g", geography=pd.DataFrame({"g": ["a"]}), epsilon=1),
        lambda project: project.attribute("t", "sales", by="g", epsilon=1),
        lambda project: project.match("t", [1], epsilon=1),
        lambda project: project.stream("s").plan("t", steps=3, max_rows=1, epsilon=1),
    ],
)
def test_other_kinds_of_release_are_refused_before_the_charge_and_in_a_dry_run(tmp_path, no_pyspark, make):
    frame = pd.DataFrame({"u": [1], "g": ["a"], "at": [pd.Timestamp("2026-01-01")]})
    project = project_of(tmp_path, frame, unit="u", time="at")
    frame.to_parquet(tmp_path / "sales.parquet")
    project.add(tmp_path / "sales.parquet", unit="u", time="at")
    plan = make(moved_to_spark(project))
    with pytest.raises(InputError, match="profiles and synthetic tables, and nothing else"):
        plan.release()
    assert not spent(project)
    assert "It would be refused. This project's engine is Spark" in plan.describe()


@pytest.mark.slow
def test_a_rehearsal_on_a_synthetic_copy_runs_on_this_machine(tmp_path, no_pyspark):
    project = project_of(tmp_path, {"g": ["a", "b"] * 200})
    declare(project, "t", "g", values=["a", "b"])
    project.synth("t", epsilon=5, method="mst").release()
    view = moved_to_spark(project).tradeoff("SELECT g, COUNT(*) AS n FROM t GROUP BY g", epsilon=1, release=1)
    assert 0 < view.points[0].margins["n"] < 10


def test_an_audits_many_trial_releases_run_on_this_machine(tmp_path, no_pyspark):
    project = project_of(tmp_path, {"x": range(50)})
    plan = project.query("SELECT COUNT(*) AS n FROM t", epsilon=100)._plan
    copy = Copy.read(project._gate().warehouse, plan.reads, 100)
    with replace(copy, spec=moved_to_spark(project)._file.spec()).written() as written:
        assert scratch_release(plan, written, np.random.default_rng(0)).to_dicts() == [{"n": 50}]


def test_what_is_missing_is_named_and_costs_nothing(tmp_path, monkeypatch):
    project = moved_to_spark(project_of(tmp_path, {"x": [1]}))
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match="apt install openjdk"):
        session.require_java()
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(InputError, match=r"extra `spark`.*pip install"):
        project.query("SELECT COUNT(*) FROM t", epsilon=1).release()
    with pytest.raises(InputError, match=r"extra `spark`.*pip install"):
        dither.init("s3a://bucket/t", row_unit=True, epsilon=1, project=tmp_path / "new")
    assert not spent(project)
    assert not (tmp_path / "new").exists()


def test_bad_choices_of_engine_and_table(tmp_path):
    (tmp_path / "t.csv").write_text("x\n1\n")
    for source, engine, message in [
        (tmp_path / "t.csv", "flink", "--engine: Input should be 'duckdb' or 'spark'"),
        (tmp_path / "t.csv", "spark", "Save it as Parquet"),
        ("catalog:sales.orders", "duckdb", "only Spark can read"),
        ("s3a://key:secret@bucket/t", "spark", "cannot hold a password"),
    ]:
        with pytest.raises(InputError, match=message):
            dither.init(source, row_unit=True, epsilon=1, engine=engine, project=tmp_path / "new")


def test_settings_and_addresses(tmp_path):
    text = project_of(tmp_path, {"x": [1]})._file.text()
    text += '[engine.settings]\nspark.executor.cores = 4\n"spark.speculation" = true\nspark.memory.fraction = 0.5\n'
    assert parse_project(text).engine.settings == {
        "spark.executor.cores": "4",
        "spark.speculation": "true",
        "spark.memory.fraction": "0.5",
    }
    names = {
        "catalog:sales.`Big Orders`": "big_orders",
        "s3a://b/Views/": "views",
        "hdfs://h:1/a/views/*.parquet": "views",
    }
    assert {text: Address.parse(text).table_name for text in names} == names
    assert not any(map(Address.parse, ["catalog.csv", "C://data/t.parquet", "data/catalog:x"]))
