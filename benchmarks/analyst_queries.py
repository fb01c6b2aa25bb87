"""Queries as analysts write them, on a real shop and a generated one: analyst_queries.py [retail|webshop] [NAME...]"""

import os
import re
import sys
from pathlib import Path
from unittest import mock

import duckdb
from beside_duckdb import HEADER, cells, quiet
from common import DATA, HERE, SHARED, need, scratch, table

import dither

RUNS, USERS = 10, 20_000
TESTS = HERE.parent / "tests"


def _named(file: Path) -> dict[str, str]:
    return dict(re.findall(r"-- name: (\w+)\n(.*?);$", need(file).read_text(), re.DOTALL | re.MULTILINE))


def _retail(folder: Path, plain: duckdb.DuckDBPyConnection) -> tuple[dither.Project, dict[str, str]]:
    file = need(DATA / "online_retail.parquet")
    plain.read_parquet(str(file)).filter("CustomerID NOTNULL").create_view(file.stem)
    project = dither.init(file, unit="CustomerID", epsilon=10_000, delta="1e-3", project=folder, notify=quiet)
    return project, _named(SHARED / "cases" / "analyst.sql")


def _webshop(folder: Path, plain: duckdb.DuckDBPyConnection) -> tuple[dither.Project, dict[str, str]]:
    sys.path.append(str(TESTS))
    from webshop import make_webshop

    files = {}
    for name, frame in make_webshop(USERS, 1).items():
        files[name] = folder / f"{name}.parquet"
        frame.to_parquet(files[name])
        plain.read_parquet(str(files[name])).create_view(name)
    items, public = files.pop("order_items"), files.pop("products")
    project = dither.init(
        list(files.values()),
        unit="user_id",
        public=public,
        epsilon=10_000,
        delta="1e-3",
        project=folder,
        notify=quiet,
    )
    project.add(items, via="order_id=orders.order_id", notify=quiet)
    return project, _named(TESTS / "fixtures" / "tutorials.sql")


def main(shop: str = "", *only: str) -> None:
    for name, make in {"retail": _retail, "webshop": _webshop}.items():
        if shop not in ("", name):
            continue
        with (
            scratch() as folder,
            mock.patch.dict(os.environ, XDG_STATE_HOME=str(folder / "state")),
            duckdb.connect() as plain,
        ):
            project, texts = make(folder, plain)
            table(HEADER, ([title, *cells(project, plain, texts[title], RUNS)] for title in only or texts))


if __name__ == "__main__":
    main(*sys.argv[1:])
