"""Spark Connect is refused by name, before a session starts and before the charge. Nothing here starts Java."""

import pytest
from support import edit, project_of, spent

import dither
from dither import InputError
from dither._internal.spark import session

ADDRESS = "sc://localhost:15002/;token=hunter2"
# Connect's own classes need gRPC, so these stand in for them by name.
ConnectFrame = type("DataFrame", (), {"__module__": "pyspark.sql.connect.dataframe"})
ConnectSession = type("SparkSession", (), {"__module__": "pyspark.sql.connect.session"})


@pytest.fixture(autouse=True)
def nothing_running_or_started(monkeypatch):
    session.require_installed()
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    def none():
        raise PySparkRuntimeError("There is no session.")

    monkeypatch.setattr(SparkSession, "active", none)
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", lambda _: pytest.fail("Spark was started"))


def refused(action):
    with pytest.raises(InputError, match=r"through Spark Connect\. Nothing was spent") as refusal:
        action()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("source", [ADDRESS, ConnectFrame()], ids=["address", "frame"])
def test_a_table_on_connect(tmp_path, source):
    for engine in (None, "spark", "duckdb"):
        refused(
            lambda engine=engine: dither.init(
                {"t": source}, unit="x", epsilon=1, engine=engine, project=tmp_path / "new"
            )
        )
        assert not (tmp_path / "new").exists()
    project = project_of(tmp_path, {"x": [1]})
    refused(lambda: project.add(source, name="u", public=True))
    assert "hunter2" not in (tmp_path / "dither.toml").read_text("utf-8")


@pytest.mark.parametrize(
    ("engine", "variables"),
    [
        ({"master": ADDRESS}, {}),
        ({"settings": {"spark.master": ADDRESS}}, {}),
        ({"settings": {"spark.remote": "local"}}, {}),
        ({"settings": {"spark.api.mode": "Connect"}}, {}),
        ({}, {"SPARK_REMOTE": ADDRESS}),
        ({}, {"SPARK_API_MODE": "connect"}),
        ({}, {"SPARK_CONNECT_MODE_ENABLED": "1"}),
    ],
)
def test_settings_that_ask_for_connect(tmp_path, monkeypatch, engine, variables):
    project = project_of(tmp_path, {"x": [1]})
    edit(project, lambda document: document.update(engine={"name": "spark", **engine}))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    refused(project.query("SELECT COUNT(*) FROM t", epsilon=1).release)
    assert not spent(project)


def test_a_running_connect_session(tmp_path, monkeypatch):
    project = project_of(tmp_path, {"x": [1]})
    edit(project, lambda document: document.update(engine={"name": "spark"}))
    monkeypatch.setattr("pyspark.sql.SparkSession.active", type("Vendors", (ConnectSession,), {}))
    refused(project.query("SELECT COUNT(*) FROM t", epsilon=1).release)
    assert not spent(project)
