import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from mariadb_server import MARIADBD, MariaDB
from postgres import Postgres, programs
from support import Shop, make_shop

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

_SERVERS = {"postgresql": "postgres", "mariadb": "mariadb"}  # the marker of a test with such a parameter


@pytest.fixture(scope="session", autouse=True)
def _no_witness_in_the_real_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def new_user(tmp_path_factory, monkeypatch):
    """Each test starts as a user who has seen no ledger. Calling this makes another such user."""

    def become():
        monkeypatch.setenv("XDG_STATE_HOME", str(home := tmp_path_factory.mktemp("state")))
        return home

    become()
    return become


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail every test that would be skipped.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        settings = item.callspec.params.values() if hasattr(item, "callspec") else ()
        needs = {
            *item.fixturenames,
            *(_SERVERS[each] for each in settings if isinstance(each, str) and each in _SERVERS),
        }
        for marker in needs & {"browser", "mariadb", "postgres", "spark"}:
            item.add_marker(marker)


def _without_skips(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Not allowed to skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skips((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _without_skips((yield), item.config)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("DITHER_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"the shared data and reference values are not in {folder}")
    return folder


@pytest.fixture
def few_draws(monkeypatch):
    """For tests that do not judge intervals. A query over aggregates spends most of its time on the draws for those."""
    for name in ("_DRAWS", "_FEW_DRAWS"):
        monkeypatch.setattr(f"dither._internal.kinds.query.simulation.{name}", 5)


@pytest.fixture(scope="session")
def shop_tables():
    return make_shop()


@pytest.fixture
def shop(tmp_path, shop_tables):
    return Shop(tmp_path, shop_tables)


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("PostgreSQL's server is not installed")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    if not MARIADBD:
        pytest.skip("MariaDB's server is not installed")
    with closing(MariaDB()) as server:
        yield server


@pytest.fixture(params=["file", "postgresql"])
def database(request):
    """Runs a test twice: with None, for a ledger in its file, and with the PostgreSQL server."""
    return request.getfixturevalue("postgres") if request.param == "postgresql" else None
