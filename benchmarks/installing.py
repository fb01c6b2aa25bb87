"""Install the committed source as a user would, outside the checkout, and time its start."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import HERE, need, table

RUNS = 21


def _seconds(*command: object, cwd: Path) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - start


def _megabytes(folder: Path) -> float:
    """On disk, with pip itself and compiled files."""
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def _rows() -> Iterator[list[object]]:
    root = need(HERE.parent / ".git").parent
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _seconds(sys.executable, "-m", "pip", "wheel", "--no-deps", root, cwd=folder)
        for title, source in (("A wheel", next(folder.glob("*.whl"))), ("A git URL", f"git+{root.as_uri()}")):
            home = Path(tempfile.mkdtemp(dir=folder))
            python, dither = home / "bin" / "python", home / "bin" / "dither"
            _seconds(sys.executable, "-m", "venv", home, cwd=folder)
            _seconds(python, "-m", "pip", "install", source, cwd=folder)
            size, demo = _megabytes(home), _seconds(dither, "demo", cwd=folder)
            _seconds(dither, "registry", "show", "apple-emoji", cwd=folder)
            starts = (
                statistics.median(_seconds(*command, cwd=folder) for _ in range(RUNS))
                for command in ((dither, "--help"), (python, "-c", "pass"))
            )
            yield [title, f"{size:.0f}", f"{demo:.1f}", *(f"{seconds:.2f}" for seconds in starts)]


def main() -> None:
    table(["From", "MB", "`dither demo`, s", "`dither --help`, s", "Python alone, s"], _rows())
