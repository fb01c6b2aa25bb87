"""The command for nested tables that add up."""

from pathlib import Path
from typing import Annotated

from typer import Option

import dither
from dither.cli.options import HERE, Delta, DryRun, During, Epsilon, Folder, Fresh, Output, Rho
from dither.cli.releases import Table
from dither.errors import InputError


def hierarchy(
    table: Table,
    levels: Annotated[
        str, Option("--levels", metavar="A,B", help="The geography's columns, from the largest areas down.")
    ],
    geography: Annotated[
        Path, Option("--geography", metavar="FILE", help="A public file with a row for each smallest area.")
    ],
    by: Annotated[str, Option("--by", metavar="C,D", help="Columns to break each area down by.")] = "",
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    output: Output = None,
    shares: Annotated[
        str, Option("--shares", metavar="X,Y,Z", help="Budget shares: for the total, then each level.")
    ] = "",
    invariant: Annotated[
        str | None,
        Option("--invariant", metavar="LEVEL", help="Publish this level's totals exactly and unprotected."),
    ] = None,
    microdata: Annotated[
        Path | None, Option("--microdata", metavar="FILE", help="Also write the counts as rows, for free.")
    ] = None,
    measurements: Annotated[
        Path | None,
        Option("--measurements", metavar="FILE", help="Also write the unbiased noisy counts, for free."),
    ] = None,
    during: During = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    project: Folder = HERE,
) -> None:
    """Count rows in nested areas, so that the tables add up.

    Example: dither hierarchy people --levels state,county --by sex --geography counties.csv --epsilon 1
    """
    from dither.cli import console
    from dither.files import TABLE_SUFFIXES, Files

    opened = dither.open(project)
    wanted = {"counts": output, "microdata": microdata, "measurements": measurements}
    paths = {name: opened.check_output(path, TABLE_SUFFIXES) for name, path in wanted.items() if path}
    if paths and not output:
        raise InputError("Say where the counts should go too, as in -o counts.csv.")
    areas = Files(geography.expanduser().absolute())
    if len(set(map(Path.resolve, paths.values()))) < len(paths) or any(map(areas.would_read, paths.values())):
        raise InputError("The geography and each output need a file of their own. Write somewhere else.")
    plan = opened.hierarchy(
        table,
        levels=levels,
        geography=geography,
        by=by,
        epsilon=epsilon,
        rho=rho,
        delta=delta,
        shares=shares,
        invariant=invariant,
        microdata=bool(microdata),
        measurements=bool(measurements),
        during=during,
    )
    if dry_run:
        print(plan.describe(fresh=fresh))
        return
    with console.progress_bar() as progress:
        release = plan.release(fresh=fresh, notify=console.tell_steward, progress=progress)
    console.deliver(release, paths, False)
    console.summarise(release)
