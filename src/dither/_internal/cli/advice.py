"""The commands that advise before a release. Both are free."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import dither
from dither._internal.cli.console import progress_bar
from dither._internal.cli.options import HERE, Dialect, During, Folder, Json, Plot, Sql, SqlFile, option
from dither._internal.cli.releases import sql_text


class Level(StrEnum):
    note = "note"
    warning = "warning"
    serious = "serious"


def check(
    target: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]", help="A deployment in TOML or YAML, or a registry id; by default this project."
        ),
    ] = None,
    fail_on: Annotated[
        Level, Option("--fail-on", help="Exit with status 1 at this severity or above.")
    ] = Level.serious,
    ignore: Annotated[list[str] | None, option("--ignore", "ID", "Leave out a finding; repeat it.")] = None,
    policy: Annotated[
        Path | None, option("--policy", "FILE", "Hold the deployment to this policy too.")
    ] = None,
    no_data: Annotated[
        bool, Option("--no-data", help="Do not compare declarations with the raw files.")
    ] = False,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Review a project or deployment for promises it does not keep.

    Example: dither check deployment.toml --fail-on warning
    """
    from dither._internal.advice.review import reaches
    from dither._internal.report.advice import review_text

    with progress_bar("Checking"):
        review = dither.check(
            target or project / "dither.toml", policy=policy, ignore=ignore or (), data=not no_data
        )
    print(review.to_json() if as_json else review_text(review))
    if reaches(review, fail_on.value):
        raise Exit(1)


def tradeoff(
    sql: Sql = None,
    file: SqlFile = None,
    dialect: Dialect = "duckdb",
    epsilon: Annotated[list[str] | None, option("--epsilon", "E", "A cost to compare; repeat it.")] = None,
    rho: Annotated[list[str] | None, option("--rho", "R", "The same, for a rho budget.")] = None,
    release: Annotated[
        int | None, option("--release", "N", "Rehearse on this earlier synthetic release.")
    ] = None,
    during: During = None,
    as_json: Json = False,
    output: Plot = None,
    project: Folder = HERE,
) -> None:
    """Show a query's error against its cost. Reads no private rows, spends nothing.

    Example: dither tradeoff "SELECT country, COUNT(*) AS n FROM orders GROUP BY country" -o tradeoff.png
    """
    from dither._internal.report.advice import tradeoff_text

    text, opened = sql_text(sql, file), dither.open(project)
    with progress_bar("Planning") as progress:
        view = opened.tradeoff(
            text,
            epsilon=epsilon or (),
            rho=rho or (),
            release=release,
            during=during,
            dialect=dialect,
            progress=progress,
        )
    if output:
        from dither._internal.cli.delivery import write_plot
        from dither._internal.report.plots import tradeoff_plot

        write_plot(tradeoff_plot(view), output)
    print(view.to_json() if as_json else tradeoff_text(view))
