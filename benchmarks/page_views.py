"""Counts, sums and means by page at epsilon 1 and delta 1e-7, as whole processes."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from common import DITHER, HERE, PEER_PYTHON, WORK, Usage, need, released_source, scratch, table, timed
from page_view_data import score_answer, write_views

SQL = "SELECT page, COUNT(*) AS n, SUM(seconds) AS total, AVG(seconds) AS mean FROM views GROUP BY page"
HEADER = ["", "Pages", "n", "total", "mean", "n, top 10", "CPU s", "Wall s", "Peak GB"]
# Pages a user, rows a page, and the largest number of seconds.
GRIDS = {
    "OpenDP": [(8, 2, 400), (32, 1, 400), (32, 1, 200), (64, 1, 200), (128, 1, 400)],
    "PipelineDP": [(32, 1, 200), (128, 1, 200)],
}


def views_file(rows: int) -> Path:
    path = WORK / str(rows) / "views.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft.parquet")
        write_views(rows, draft)
        draft.rename(path)
    return path


def _row(name: str, views: Path, answer: Path, usage: Usage) -> list[object]:
    score = score_answer(views, answer)
    errors = [f"{score[column]:.1%}" for column in ("n", "total", "mean", "n_top10")]
    return [
        name,
        f"{score['pages']:,}",
        *errors,
        f"{usage.cpu:.1f}",
        f"{usage.wall:.1f}",
        f"{usage.peak_gb:.2f}",
    ]


def _dither(name: str, views: Path, command: Sequence[object] = DITHER) -> list[object]:
    with scratch() as folder:
        budget = ("--epsilon", 1, "--delta", "1e-7", "--project", folder)
        timed(*command, "init", views, "--unit", "user_id", *budget)
        usage = timed(*command, "query", SQL, *budget, "-o", folder / "answer.csv")
        return _row(name, views, folder / "answer.csv", usage)


def _beside_peers(views: Path) -> Iterator[list[object]]:
    for run in range(1, 4):
        yield _dither(f"Dither, nothing declared, run {run}", views)
    for peer, grid in GRIDS.items():
        for bounds in grid:
            with scratch() as folder:
                script = HERE / "peers" / f"{peer.lower()}_views.py"
                usage = timed(need(PEER_PYTHON), script, views, folder / "answer.csv", *bounds)
                yield _row(
                    "{}, {} x {}, up to {} s".format(peer, *bounds), views, folder / "answer.csv", usage
                )


def main() -> None:
    table(HEADER, _beside_peers(views_file(10_000_000)))


def scale() -> None:
    table(HEADER, (_dither(f"{rows:,} rows", views_file(rows)) for rows in (10**6, 10**7, 10**8)))


def beside_release() -> None:
    """This checkout and the last release, in turns."""
    with scratch() as folder:
        timed(sys.executable, "-m", "compileall", "-q", released_source(folder), HERE.parent / "src")
        commands = {"This version": DITHER, "0.1.0": ("env", f"PYTHONPATH={folder / 'src'}", *DITHER)}
        views = views_file(10_000_000)
        table(HEADER, (_dither(name, views, commands[name]) for _ in range(5) for name in commands))
