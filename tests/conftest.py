import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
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


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("DITHER_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"the shared data and reference values are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def shop_tables():
    return make_shop()


@pytest.fixture
def shop(tmp_path, shop_tables):
    return Shop(tmp_path, shop_tables)
