"""The commands that release statistics."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dither
from dither.cli.options import HERE, Delta, DryRun, During, Epsilon, Folder, Fresh, Intervals, Output, Rho
from dither.errors import InputError

if TYPE_CHECKING:
    from dither.project import Plan, Project
    from dither.release import Release

_MOST_READ = 10_000_000  # characters, far past the limit on SQL
Table = Annotated[str, Argument(metavar="TABLE", help="A private table of the project.")]
SaveModel = Annotated[Path | None, Option("--save-model", metavar="FILE", help="Write the model, as .json.")]
Sql = Annotated[str | None, Argument(metavar="SQL", help="A SELECT with aggregates.")]
SqlFile = Annotated[Path | None, Option("--file", "-f", metavar="FILE", help="Several queries, as one plan.")]


def query(
    sql: Sql = None,
    file: SqlFile = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    margin: Annotated[
        float | None, Option("--margin", metavar="X", help="Find the least budget for ±X. Spends nothing.")
    ] = None,
    min_audience: Annotated[
        int | None,
        Option("--min-audience", metavar="N", help="Hold back groups that may have under N units."),
    ] = None,
    during: During = None,
    each: Annotated[
        bool, Option("--each", help="Measure each day, week or month apart, and add the column period.")
    ] = False,
    output: Output = None,
    intervals: Intervals = False,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    project: Folder = HERE,
) -> None:
    """Answer SQL with noise.

    Example: dither query "SELECT country, COUNT(*) AS n FROM orders GROUP BY country" --epsilon 1
    """
    text, opened = sql_text(sql, file), dither.open(project)
    plan = opened.query(
        text,
        epsilon=epsilon,
        rho=rho,
        delta=delta,
        margin=margin,
        min_audience=min_audience,
        during=during,
        each=each,
    )
    run_plan(opened, plan, output, intervals, fresh, dry_run or margin is not None)
    if margin is not None:
        from dither.accounting import show

        print(f"For a margin of {margin:g}, run it with --{plan.cost.currency} {show(plan.cost.amount)}")


def profile(
    table: Table,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    column: Annotated[
        list[str] | None, Option("--column", metavar="NAME", help="Only these; repeat it.")
    ] = None,
    during: During = None,
    output: Output = None,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    project: Folder = HERE,
) -> None:
    """Buy a table's rough size, keys and ranges, for later queries to reuse free.

    Example: dither profile orders --column country --column amount --epsilon 0.2
    """
    opened = dither.open(project)
    plan = opened.profile(table, epsilon=epsilon, rho=rho, delta=delta, columns=column or (), during=during)
    run_plan(opened, plan, output, False, fresh, dry_run)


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


def run_plan(
    project: "Project", plan: "Plan", output: Path | None, intervals: bool, fresh: bool, dry_run: bool
) -> "Release | None":
    from dither.cli import console

    paths = console.output_paths(project, output, plan.names, plan._plan.suffixes)
    if dry_run:
        print(plan.describe(fresh=fresh))
        return None
    with console.progress_bar() as progress:
        release = plan.release(fresh=fresh, notify=console.tell_steward, progress=progress)
    console.deliver(release, paths, intervals)
    console.summarise(release)
    return release


def run_saving(
    project: "Project", plan: "Plan", output: Path | None, model: Path | None, fresh: bool, dry_run: bool
) -> None:
    """`run_plan`, and write the release's model."""
    if model and project.check_output(model, (".json",)).resolve() == (output and output.resolve()):
        raise InputError("The rows and the model need different files.")
    release = run_plan(project, plan, output, False, fresh, dry_run)
    if release and model:
        release.save_model(model)
