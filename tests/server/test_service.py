"""The service, as analysts use it: over HTTP and through the Python client."""

import inspect
import json
import socket
import time
from dataclasses import replace
from fractions import Fraction

import jsonschema
import numpy as np
import pytest
from serving import Service, eventually
from support import ExactMeter, Shop, cli, declare, edit, project_of, run, spent

import dither
from dither import BudgetError, InputError, ServiceError
from dither._internal.core.ownership.snapshot import Snapshot, take_snapshot
from dither._internal.remote.client import RemoteProject
from dither._internal.remote.messages import Attribution, Match, Query
from dither._internal.server.limits import MAX_BODY
from dither._internal.spec import Days

pytestmark = pytest.mark.xdist_group("service")
COUNT = "SELECT COUNT(*) AS n FROM orders"


@pytest.fixture(scope="module")
def served(tmp_path_factory, shop_tables):
    orders = shop_tables["orders"].astype({"customer": "Int64"})
    orders.loc[:6, "customer"] = None
    shop = Shop(
        tmp_path_factory.mktemp("secret-folder"), shop_tables | {"orders": orders}, epsilon=1e5, delta="1e-3"
    )
    shop_tables["orders"][["customer", "day", "paid"]].to_parquet(shop.folder / "ads.parquet")
    shop.project.add(shop.folder / "ads.parquet", unit="customer")
    declare(shop.project, "orders", "country", values=["DE", "FR", "=1+1"])
    with Service(shop.folder, "--workers", 1, "--pace", 0, "--max-answer", 50) as service:
        service.project = shop.project
        yield service


@pytest.fixture
def token(served):
    return served.project.add_token(f"analyst {len(served.project.ledger()['analysts'])}", epsilon=1000)


@pytest.mark.slow
def test_a_release_over_http_matches_its_openapi_description(served, token):
    document = served.call(None, "/openapi.json").json()

    def described(path, body=None):
        response = served.call(token, path.replace("{number}", str(number)), body)
        assert response.status_code == 200, response.text
        content = document["paths"][path]["post" if body else "get"]["responses"]["200"]["content"]
        jsonschema.validate(response.json(), content["application/json"]["schema"] | document)
        return response.json()

    number, asked = 0, {"sql": "SELECT country, COUNT(*) AS n FROM orders GROUP BY 1", "epsilon": 0.1}
    before = spent(served.project)
    planned = described("/v1/plans", asked)
    assert (planned["refusal"], planned["cost"]["exact"][0], spent(served.project)) == (None, "1/10", before)
    released = described("/v1/releases", asked)
    number, (table,) = released["release"], released["tables"]
    assert [(column["name"], column["interval"]) for column in table["columns"]] == [
        ("country", False),
        ("n", True),
    ]
    assert all(row["n_low"] <= row["n"] <= (row["n_high"] or row["n"]) for row in table["rows"])
    assert described("/v1/releases/{number}")["tables"] == [table]
    assert described("/v1/releases/{number}/label")["interactive"]
    assert described("/v1/plans", asked)["stored"] == number
    assert [past["release"] for past in described("/v1/releases")["releases"]] == [number]
    assert described("/v1/budget")["analyst"]["left"]["epsilon"] == 999.9
    assert {each["name"] for each in described("/v1/schema")["tables"]} == set(served.project.schema)
    assert "\n'=1+1," in served.call(token, f"/v1/releases/{number}/rows.csv").text
    assert "Privacy label" in served.call(token, f"/v1/releases/{number}/label.html").text


def test_the_client_has_a_local_projects_calls_and_gets_its_values(served, token, tmp_path, monkeypatch):
    monkeypatch.setenv("DITHER_TOKEN", token)
    remote, local = dither.connect(served.url), served.project
    for name in ("query", "match", "ledger", "label", "write_label", "recall"):
        assert set(inspect.signature(getattr(remote, name)).parameters) == set(
            inspect.signature(getattr(local, name)).parameters
        )
    for message in (Query, Attribution, Match):
        assert hasattr(RemoteProject, message.method)
        assert set(message.model_fields) - {"kind", "fresh", "max_cost"} == set(
            inspect.signature(getattr(local, message.method)).parameters
        )
    sql = """
        -- name: kinds
        SELECT date_trunc('year', placed) AS year, CAST(placed AS DATE) AS day, paid, NULL AS nothing,
            AVG(amount) AS "mean x", COUNT(*) AS n FROM orders GROUP BY ALL;
        SELECT note, COUNT(*) FROM orders GROUP BY 1 HAVING COUNT(*) < -1e9
    """
    plan = remote.query(sql, epsilon=Fraction(500))
    assert (plan.cost, plan.names) == (local.query(sql, epsilon=500).cost, ["kinds", "query2"])
    assert "It would cost epsilon 500" in str(plan) and plan.label.status == "planned"
    release = plan.release()
    assert release.to_dicts("kinds") and not release.reused and plan.release().reused
    for name in release.names:
        for intervals in (False, True):
            stored = local.recall(release.label.release).to_pandas(name, intervals=intervals)
            assert remote.recall().to_pandas(name, intervals=intervals).equals(stored)
    assert (remote.schema, remote.label()) == (local.schema, local.label())
    remote.write_label(tmp_path / "label.html")
    assert remote.ledger()["analyst"]["spent"]["epsilon"] == 500 and "500" in repr(remote)
    assert remote.query("SELECT COUNT(DISTINCT customer) FROM orders", margin=20).release().label.accuracy
    with pytest.raises(BudgetError, match=r"What would fit: epsilon 499"):
        remote.query(COUNT, epsilon=600).release()
    with pytest.raises(InputError, match="Did you mean 'orders'"):
        remote.query("SELECT COUNT(*) FROM order_", epsilon=1)
    with pytest.raises(ServiceError, match="token"):
        dither.connect(served.url, "dither_wrong")


def test_attribution_and_lists_are_offered(served, token):
    remote = dither.connect(served.url, token)
    report = remote.attribute(
        "ads", "orders", by=["paid"], lookback="90d", conversion_time="placed", epsilon=100
    )
    assert list(report.release().to_dicts()[0]) == ["paid", "conversions"]
    (row,) = remote.match("customers", np.arange(10, 70), epsilon=100).release().to_dicts()
    assert list(row.values()) == [pytest.approx(50, abs=1)]


def test_analysts_see_only_their_own_releases(served, token):
    seeded = served.project.query(COUNT, epsilon="0.123").release(seed=1, yes=True).label.release
    other = served.project.add_token("rival", epsilon=1)
    theirs = served.call(other, "/v1/releases", {"sql": f"{COUNT} -- our merger", "epsilon": "0.123"}).json()
    assert theirs["label"]["private"]
    for number in (seeded, theirs["release"], 10**30, 0, -1):
        for form in ("", "/label", "/label.html", "/rows.csv"):
            assert served.call(token, f"/v1/releases/{number}{form}").status_code == 404
    assert served.call(token, "/v1/releases").json() == {"releases": [], "more": False}

    assert served.call(token, "/v1/plans", {"sql": COUNT, "epsilon": 0.123}).json()["stored"] is None
    ours = served.call(token, "/v1/releases", {"sql": COUNT, "epsilon": 0.123})
    assert ours.json()["reused"] and ours.json()["tables"] == theirs["tables"]
    seen = [served.call(token, f"/v1/releases{path}") for path in ("", f"/{theirs['release']}/label.html")]
    assert [past["paid"] for past in seen[0].json()["releases"]] == [False]
    assert all(
        each.status_code == 200 and "merger" not in each.text and "rival" not in each.text
        for each in [ours, *seen]
    )
    assert served.call(token, "/v1/budget").json()["analyst"]["spent"]["epsilon"] == 0


def test_every_route_needs_a_live_token(served):
    revoked = served.project.add_token("leaver", epsilon=1)
    assert served.call(revoked, "/v1/budget").status_code == 200
    served.project.revoke_token("leaver")
    digest = served.project._gate().ledger.chain().entries[-2].facts["digest"]
    for path, methods in served.call(None, "/openapi.json").json()["paths"].items():
        for method in methods:
            for token in (None, revoked, digest):
                body = {"sql": COUNT, "epsilon": 1} if method == "post" else None
                assert served.call(token, path.replace("{number}", "1"), body).status_code == 401


def test_a_request_that_is_under_way_ends_with_its_token(served):
    old = served.project.add_token("leaky", epsilon=1)

    def body():
        yield b" "
        time.sleep(0.5)  # for the service to accept the token
        served.project.revoke_token("leaky")
        served.project.add_token("leaky", epsilon=1)
        yield json.dumps({"sql": COUNT, "epsilon": 0.9}).encode()

    assert served.call(old, "/v1/releases", content=body()).status_code == 401


WRONG = [
    {"sql": "SELECT COUNT(*) FROM read_parquet('orders.parquet')"},
    {"sql": "SELECT COUNT(*) FROM 'orders.parquet'"},
    {"sql": "COPY orders TO 'stolen.csv'"},
    {"sql": "SET enable_external_access = true"},
    {"sql": "ATTACH 'dither.ledger'"},
    {"sql": "SELECT current_setting('temp_directory'), COUNT(*) FROM orders GROUP BY 1"},
    {"sql": "SELECT COUNT(*) FROM duckdb_settings()"},
    {"sql": "SELECT * FROM orders"},
    {"sql": "SELECT SUM(CASE WHEN customer = 3 THEN error('x') END) FROM orders"},
    {"sql": "SELECT SUM(country + 1) FROM orders; SELECT COUNT(*) FROM orders"},
    {"sql": "SELECT COUNT(*) FROM orders WHERE regexp_matches(note, '(')"},
    {"sql": "(" * 5000},
    {"sql": "\ud800"},
    {"sql": None},
    {"seed": 1},
    {"kind": "synth"},
    {"kind": []},
    {"during": "2026-13"},
    {"during": "2026"},
    {"each": True},
    {"margin": float("nan"), "epsilon": None},
    *({"epsilon": bad} for bad in (0, -1, "NaN", float("inf"), "1/3", True, [1], 10**400, "1" * 99, None)),
    {"delta": -1},
    {"rho": 1},
]


def test_wrong_requests_cost_nothing_and_name_no_path_or_engine(served, token):
    before = spent(served.project)
    bodies = [json.dumps({"sql": COUNT, "epsilon": 1} | wrong) for wrong in WRONG]
    for body in [*bodies, "", "{", "[]", "null", "[" * 100_000, b"\xff"]:
        response = served.call(token, "/v1/releases", content=body)
        assert (response.status_code, response.json()["kind"]) == (400, "input"), body[:99]
        for word in ("secret-folder", "Traceback", "Error", "VARCHAR", "missing )", "--epsilon"):
            assert word not in response.text
    assert spent(served.project) == before and not (served.project.folder / "stolen.csv").exists()


def test_what_the_steward_is_told_stays_in_the_log(served, token):
    assert "7 of" in served.log and "have no customer" in served.log
    told = served.log.count("steward only")
    hopeless = served.call(
        token, "/v1/releases", {"sql": "SELECT note FROM orders GROUP BY 1", "epsilon": 0.01}
    )
    assert hopeless.status_code == 200 and "steward only" not in hopeless.text
    assert served.log.count("steward only") == told


def test_faults_in_the_stewards_files_are_not_explained_to_analysts(served, token):
    folder, asked = served.project.folder, {"sql": COUNT, "epsilon": 0.77}
    number = served.call(token, "/v1/releases", asked).json()["release"]
    (folder / ".dither" / "answers" / str(number) / "0.parquet").write_text("damaged")
    responses = [served.call(token, "/v1/releases", asked), served.call(token, f"/v1/releases/{number}")]
    toml, fresh = (folder / "dither.toml").read_text(), asked | {"fresh": True}
    for change in (
        lambda d: d["budget"].update(policy="gone.toml"),
        lambda d: d["budget"].update(epsilon=1),
        lambda d: d.remove("unit"),
    ):
        edit(served.project, change)
        responses += [served.call(token, path, fresh) for path in ("/v1/plans", "/v1/releases")]
        (folder / "dither.toml").write_text(toml)
    assert {response.status_code for response in responses} == {503}
    assert not any(word in response.text for response in responses for word in ("secret-folder", ".toml"))
    assert "gone.toml" in served.log and served.call(token, "/v1/releases", fresh).status_code == 200


def test_sizes_are_limited_and_too_large_an_answer_keeps_its_charge(served, token):
    for body in (b" " * (MAX_BODY + 1), iter([b" " * (MAX_BODY // 4)] * 5)):  # with its length, and without
        assert served.call(token, "/v1/releases", content=body).status_code == 413
    sql = f"SELECT items, COUNT(*) FROM orders WHERE items IN {tuple(range(60))} GROUP BY 1"
    response = served.call(token, "/v1/releases", {"sql": sql, "epsilon": 1})
    assert response.status_code == 413 and "charge stays" in response.text
    assert served.call(token, "/v1/budget").json()["analyst"]["spent"]["epsilon"] == 1
    assert len(served.project.recall().to_dicts()) == 60


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT kind, SUM(quantity * price) FROM items JOIN products USING (product) GROUP BY 1",
        "SELECT segment, paid, AVG(amount), COUNT(DISTINCT day) FROM orders JOIN customers USING (customer) GROUP BY ALL",
    ],
)
def test_a_snapshot_answers_as_the_files_do(shop, sql):
    plan = shop.project.query(sql, epsilon=500)
    warehouse, exact = plan._gate.warehouse, run(plan, ExactMeter(plan.cost))
    (folder := shop.folder / "snapshot").mkdir()
    take_snapshot(replace(warehouse, unit_rows=1000), folder)
    for file in shop.folder.glob("*.parquet"):
        file.unlink()
    with Snapshot(warehouse.spec, folder, warehouse.work).check(plan._plan.reads) as checked:
        outcome = plan._plan.run(checked.data, ExactMeter(plan.cost), lambda *_: None)
    assert outcome.answers["result"].table(False).rows() == exact.answers["result"].table(False).rows()


def test_a_snapshot_knows_each_rows_day_though_the_unit_has_no_period(tmp_path):
    (file := tmp_path / "t.csv").write_text("u,day\n1,2025-03-01\n2,2025-03-02\n3,2025-03-02\n4,\n")
    project = dither.init(file, unit="u", time="day", epsilon=1000, project=tmp_path)
    plan, warehouse = project.query("SELECT COUNT(*) FROM t", epsilon=1), project._gate().warehouse
    (folder := tmp_path / "snapshot").mkdir()
    assert not take_snapshot(replace(warehouse, unit_rows=1000), folder)
    for days, count in ((Days.parse("2025-03-02"), 2), (None, 4)):
        with Snapshot(warehouse.spec, folder, warehouse.work, days=days).check(plan._plan.reads) as checked:
            outcome = plan._plan.run(checked.data, ExactMeter(plan.cost), lambda *_: None)
        assert outcome.answers["result"].table(False).rows() == [(count,)]


@pytest.mark.slow
def test_an_analyst_builds_tables_from_a_release_that_the_steward_has_shared(served, token):
    rows = "FROM orders JOIN customers USING (customer)"
    book = f"SELECT country, segment, COUNT(*) AS n {rows} GROUP BY ALL; SELECT COUNT(*) AS n {rows}"
    release = served.project.query(book, epsilon=500).release()
    number, before, sql = release.label.release, spent(served.project), f"SELECT COUNT(*) AS n {rows}"
    stranger = dither.connect(served.url, token)
    with pytest.raises(InputError, match=f"You have no release {number}"):
        stranger.query(sql, from_release=number)
    assert "from_release" not in stranger.query(COUNT, epsilon=1).describe()
    reader = dither.connect(served.url, served.project.add_token("reader", releases=[number]))
    answer = reader.query(sql, from_release=number).release()
    assert answer.to_dicts() == release.to_dicts("query2") and answer.label.request == sql
    with pytest.raises(InputError, match="cannot answer this"):
        reader.query(f"SELECT SUM(amount) {rows}", from_release=number)
    with pytest.raises(BudgetError):
        reader.query(COUNT, epsilon=0.01).release()
    assert reader.ledger()["analyst"]["left"]["epsilon"] == 0 and spent(served.project) == before


@pytest.mark.slow
def test_changed_files_are_loaded_again_and_a_broken_one_changes_nothing_for_analysts(tmp_path):
    rows = lambda day, count: "".join(f"{i},2025-03-0{day}\n" for i in range(count))  # noqa: E731
    (file := tmp_path / "t.csv").write_text("u,day\n" + rows(1, 100))
    project = dither.init(file, unit="u", time="day", period="day", epsilon=1000, project=tmp_path)
    with Service(tmp_path, "--workers", 1, "--pace", 0) as service:
        remote = dither.connect(service.url, project.add_token("a", epsilon=1000))

        def counts():
            sql = "SELECT COUNT(DISTINCT u) AS n FROM t"
            plan = remote.query(sql, epsilon=100, during="2025-03-01..2025-03-02", each=True)
            return [row["n"] for row in plan.release(fresh=True).to_dicts()]

        assert counts() == [100, 0]
        for during in ("1900", "2000..2020", "2999-01-01"):
            with pytest.raises(InputError, match="from 1970 to the present"):
                remote.query("SELECT COUNT(*) FROM t", epsilon=1, during=during)
        file.write_text("u,day\n" + rows(1, 100) + rows(2, 50))
        eventually(lambda: service.log.count("Loaded") == 2)
        assert counts() == [100, 50]
        project.raise_budget(epsilon=2000, reason="More")
        declare(project, "t", "u", bounds=[0, 999])
        assert counts() == [100, 50] and service.log.count("Loaded") == 3
        file.write_text('u,day\n"7,2025-03-01\n' + rows(1, 10))
        eventually(lambda: "quote" in service.log)
        assert counts() == [100, 50]
        eventually(lambda: len(list(tmp_path.rglob("tables-*"))) == 1)
    assert service.process.returncode == 0 and not list(tmp_path.rglob("work-*"))


@pytest.mark.slow
def test_a_service_that_cannot_start_says_why(tmp_path):
    project = project_of(tmp_path, {"x": [1]})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", taken.getsockname()[1], cwd=tmp_path)
    assert done.returncode == 2 and "another --port" in done.stderr
    stated = (tmp_path / "dither.toml").read_text()
    (tmp_path / "dither.toml").write_text(stated + '\n[engine]\nname = "spark"\n')
    done = cli("serve", "--port", 0, cwd=tmp_path)
    assert done.returncode == 2 and 'set name = "duckdb"' in done.stderr
    (tmp_path / "dither.toml").write_text(stated)
    (project.folder / "t.parquet").unlink()
    done = cli("serve", "--port", 0, cwd=tmp_path)
    assert done.returncode == 2 and "does not exist" in done.stderr and not list(tmp_path.rglob("work-*"))
