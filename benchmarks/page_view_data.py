"""The page-view table, which is made up, and how an answer about it is scored."""

from pathlib import Path

import duckdb
import numpy as np

_COUNTRIES, _PAGES, _DAYS = 50, 100_000, 30
_TOP = 1000


def write_views(rows: int, path: Path) -> None:
    """Users have a log-normal number of views, about ten on average. Pages and countries follow Zipf's law."""
    generator = np.random.default_rng(0)

    def by_zipf(values: int, size: int) -> np.ndarray:
        weights = 1 / np.arange(1, values + 1)
        return generator.choice(values, size, p=weights / weights.sum())

    views_each = generator.lognormal(1.45, 1.3, rows // 5).round().clip(min=1).astype(int)
    user = np.repeat(np.arange(views_each.size), views_each)[:rows]
    generator.shuffle(user)
    home, abroad = by_zipf(_COUNTRIES, views_each.size)[user], generator.random(rows) < 0.03
    drawn = {
        "user": user,
        "days": generator.integers(0, _DAYS, rows, np.int32),
        "country": np.where(abroad, by_zipf(_COUNTRIES, rows), home),
        "page": by_zipf(_PAGES, rows),
        "seconds": generator.lognormal(3.5, 1.2, rows),
    }
    with duckdb.connect() as connection:
        connection.register("drawn", drawn)
        connection.sql("""
            SELECT 1000000000 + 7919 * "user" AS user_id, DATE '2026-01-01' + days AS day,
                printf('C%02d', country) AS country, printf('wiki/Page_%06d', page) AS page, seconds
            FROM drawn
        """).write_parquet(str(path))


def score_answer(views: Path, answer: Path) -> dict[str, float]:
    """Median relative errors over the true top pages, where a missing page is wholly wrong."""
    with duckdb.connect() as connection:
        truth = connection.execute(
            "SELECT page, count(*), sum(seconds), avg(seconds) FROM read_parquet(?) "
            f"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_TOP}",
            [str(views)],
        ).fetchall()
        rows = connection.execute("SELECT page, n, total, mean FROM read_csv(?)", [str(answer)]).fetchall()
    given = {page: figures for page, *figures in rows}
    found = np.array([given.get(page, (0, 0, 0)) for page, *_ in truth], float)
    errors = np.nan_to_num(np.abs(found / np.array([figures for _, *figures in truth]) - 1), nan=1)
    medians = dict(zip(("n", "total", "mean"), np.median(errors, axis=0), strict=True))
    return {"pages": len(given), **medians, "n_top10": float(np.median(errors[:10, 0]))}
