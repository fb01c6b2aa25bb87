"""The commands that release statistics."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import dither
from dither._internal.cli.options import (
    Columns,
    Dialect,
    Intervals,
    Shared,
    Sql,
    SqlFile,
    Table,
    Weight,
    option,
    requested,
    with_options,
)
from dither._internal.errors import InputError

_MOST_READ = 10_000_000  # characters, far past the limit on SQL


@with_options(Shared)
def query(
    context: Context,
    sql: Sql = None,
    file: SqlFile = None,
    dialect: Dialect = "duckdb",
    margin: Annotated[
        float | None, option("--margin", "X", "Find the least budget for ±X. Spends nothing.")
    ] = None,
    min_audience: Annotated[
        int | None,
        option("--min-audience", "N", "Hold back groups that may have under N units."),
    ] = None,
    each: Annotated[
        bool, Option("--each", help="Measure each day, week or month apart, and add the column period.")
    ] = False,
    weight: Weight = None,
    from_release: Annotated[
        int | None, option("--from", "RELEASE", "Answer for free from what that release measured.")
    ] = None,
    intervals: Intervals = False,
    **options: Any,
) -> None:
    """Answer SQL with noise.

    Example: dither query "SELECT country, COUNT(*) AS n FROM orders GROUP BY country" --epsilon 1
    """
    from dither._internal.cli.delivery import run_plan

    shared = Shared(**options)
    text, opened = sql_text(sql, file), dither.open(shared.project)
    plan = opened.query(**requested(context, opened.query, sql=text))
    shared = shared._replace(dry_run=shared.dry_run or margin is not None)
    run_plan(opened, plan, shared, intervals=intervals)
    if margin is not None and not shared.as_json:
        from dither._internal.spec import show

        cost = f"--{plan.cost.currency} {show(plan.cost.amount)}" + (
            f" --delta {shared.delta}" if shared.delta is not None else ""
        )
        print(f"For a margin of {margin:g}, run it with {cost}")


@with_options(Shared)
def profile(
    context: Context,
    table: Table,
    columns: Columns = None,
    **options: Any,
) -> None:
    """Buy a table's rough size, keys and ranges. Later queries reuse them free.

    Example: dither profile orders --columns country,amount --epsilon 0.2
    """
    from dither._internal.cli.delivery import run_plan

    shared = Shared(**options)
    opened = dither.open(shared.project)
    plan = opened.profile(**requested(context, opened.profile))
    run_plan(opened, plan, shared)


def sql_text(sql: str | None, file: Path | None) -> str:
    if (sql is None) == (file is None):
        raise InputError(
            'Give the SQL in quotes, as "SELECT COUNT(*) FROM t", or a file with -f, but not both.'
        )
    if file is None:
        return sql or ""
    try:
        with file.open(encoding="utf-8-sig") as text:
            return text.read(_MOST_READ)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
