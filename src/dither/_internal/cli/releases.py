"""The commands that release statistics."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import dither
from dither._internal.cli.options import (
    HERE,
    Columns,
    Delta,
    DryRun,
    During,
    Epsilon,
    Folder,
    Fresh,
    Intervals,
    Json,
    Output,
    Rho,
    Sql,
    SqlFile,
    Table,
    Yes,
    option,
    requested,
)
from dither._internal.errors import InputError

_MOST_READ = 10_000_000  # characters, far past the limit on SQL


def query(
    context: Context,
    sql: Sql = None,
    file: SqlFile = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    margin: Annotated[
        float | None, option("--margin", "X", "Find the least budget for ±X. Spends nothing.")
    ] = None,
    min_audience: Annotated[
        int | None,
        option("--min-audience", "N", "Hold back groups that may have under N units."),
    ] = None,
    during: During = None,
    each: Annotated[
        bool, Option("--each", help="Measure each day, week or month apart, and add the column period.")
    ] = False,
    output: Output = None,
    intervals: Intervals = False,
    fresh: Fresh = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Answer SQL with noise.

    Example: dither query "SELECT country, COUNT(*) AS n FROM orders GROUP BY country" --epsilon 1
    """
    from dither._internal.cli.delivery import run_plan

    text, opened = sql_text(sql, file), dither.open(project)
    plan = opened.query(**requested(context, opened.query, sql=text))
    dry_run = dry_run or margin is not None
    run_plan(opened, plan, output, intervals=intervals, fresh=fresh, dry_run=dry_run, as_json=as_json)
    if margin is not None and not as_json:
        from dither._internal.spec import show

        cost = f"--{plan.cost.currency} {show(plan.cost.amount)}" + (
            f" --delta {delta}" if delta is not None else ""
        )
        print(f"For a margin of {margin:g}, run it with {cost}")


def profile(
    context: Context,
    table: Table,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    columns: Columns = None,
    during: During = None,
    output: Output = None,
    fresh: Fresh = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Buy a table's rough size, keys and ranges. Later queries reuse them free.

    Example: dither profile orders --columns country,amount --epsilon 0.2
    """
    from dither._internal.cli.delivery import run_plan

    opened = dither.open(project)
    plan = opened.profile(**requested(context, opened.profile))
    run_plan(opened, plan, output, fresh=fresh, dry_run=dry_run, as_json=as_json)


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
