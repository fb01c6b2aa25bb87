"""What an installed copy holds, and how it behaves without its extras."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from support import project_of

import dither

ROOT = Path(__file__).parent.parent
CORE_ONLY = """
import sys

for name in "dp_accounting fastapi networkx opacus pandas psycopg pyarrow pyspark sklearn torch uvicorn".split():
    sys.modules[name] = None

import dither
import dither.learn
from dither._internal.cli import app

project, images = dither.open("."), dither.open("images")
for extra, feature in (
    ("pandas", project.query("SELECT COUNT(*) FROM t", epsilon=1).release().to_pandas),
    ("learn", lambda: dither.learn.LogisticRegression),
    ("learn", lambda: project.train("t", "h", None, epsilon=1)),
    ("learn", lambda: images.synth("dots", epsilon=1, method="vae")),
    ("learn", lambda: images.evaluate("dots", "dots.npz")),
    ("server", lambda: app(["serve"])),
    ("server", lambda: project.move_ledger("postgresql://localhost/none")),
):
    try:
        feature()
    except dither.InputError as error:
        assert f"To add the extra `{extra}`, run" in str(error), error
    else:
        raise AssertionError(extra)
project.fit("t", "h", epsilon=1).release().save_model("fit.json")
assert dither.predict("fit.json", "t.parquet").to_dicts()
assert project.synth("t", epsilon=1).release().to_dicts()
assert len(images.synth("dots", epsilon=40, rows=3).release().to_arrays()[0]) == 3
project.write_label("label.html")
"""


def test_the_wheel_holds_every_template_and_record(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert {".html", ".toml", ".js", ".json", ".typed"} <= {Path(name).suffix for name in packed}
    assert f"dither-{dither.__version__}-" in wheel


@pytest.mark.slow
def test_the_core_works_alone_and_names_the_extra_that_is_missing(tmp_path):
    project_of(tmp_path, {"x": range(400), "h": [True, False] * 200})
    np.savez(tmp_path / "dots.npz", x=np.arange(1800).reshape(200, 3, 3) % 251, y=np.arange(200) % 2)
    dither.init(tmp_path / "dots.npz", row_unit=True, epsilon=50, delta=1e-3, project=tmp_path / "images")
    done = subprocess.run([sys.executable, "-c", CORE_ONLY], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
