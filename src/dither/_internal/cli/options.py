"""Arguments and options that commands share. Amounts stay text until they are parsed as exact decimals."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from typer import Argument, Context, Option

from dither._internal.cli.console import say_yes


def option(flag: str, metavar: str, meaning: str) -> Any:
    return Option(flag, metavar=metavar, help=meaning)


def output_option(meaning: str, metavar: str = "FILE") -> Any:
    return Option("--output", "-o", metavar=metavar, help=meaning)


def names_option(flag: str, meaning: str) -> Any:
    """Every list of columns takes commas, and may be repeated."""
    return option(flag, "A,B", meaning)


Command = TypeVar("Command", bound=Callable[..., None])

HERE = Path()
Folder = Annotated[
    Path,
    Option("--project", metavar="DIR", show_default=False, help="The project's folder, if not this one."),
]
Table = Annotated[str, Argument(metavar="TABLE", help="A private table of the project.")]
Sql = Annotated[str | None, Argument(metavar="SQL", help="A SELECT with aggregates.")]
SqlFile = Annotated[Path | None, Option("--file", "-f", metavar="FILE", help="Several queries, as one plan.")]
Dialect = Annotated[
    str, option("--dialect", "NAME", "The SQL's: duckdb, postgres, bigquery, snowflake or spark.")
]

# What a release reads and costs
Epsilon = Annotated[str | None, option("--epsilon", "E", "Privacy loss; smaller is more private.")]
Rho = Annotated[str | None, option("--rho", "R", "Privacy loss in zCDP, for a rho budget.")]
Delta = Annotated[
    str | None, option("--delta", "D", "By default, the same share of the budget as epsilon or rho.")
]
During = Annotated[
    str | None, option("--during", "TIME", "Read only 2026-03-14, 2026-W11, 2026-03 or FIRST..LAST.")
]
Columns = Annotated[list[str] | None, names_option("--columns", "Only these columns.")]
Drop = Annotated[list[str] | None, names_option("--drop", "All but these columns.")]
Weight = Annotated[str | None, option("--weight", "COLUMN", "Count each row for its survey weight.")]
Fresh = Annotated[bool, Option("--fresh", help="Pay for a new answer even if one is stored.")]
Yes = Annotated[
    bool,
    Option("--yes", callback=say_yes, help="Go on without asking, also where there is no one to ask."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Show cost, accuracy and label. It spends nothing.")]

# Where results go
Output = Annotated[
    Path | None,
    output_option("Write .csv, .parquet, .json, .xlsx or .zip; if synthetic, also DIR/, .duckdb or .sqlite."),
]
Plot = Annotated[Path | None, output_option("Plot to .png, .svg or .pdf.")]
LabelOutput = Annotated[
    Path | None, output_option("Write .html, .md, .json, or .yaml for the OpenDP registry.")
]
SaveModel = Annotated[Path | None, option("--save-model", "FILE", "Write the model, as .json.")]
Intervals = Annotated[
    bool, Option("--intervals", help="Add NAME_low and NAME_high, a 95% interval, to CSV and files.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


class LayoutOptions(NamedTuple):
    """How a file is laid out."""

    sheet: Annotated[str | None, option("--sheet", "NAME", "Of a workbook; by default the first.")] = None
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "Of text that is not Unicode or Western European.")
    ] = None
    delimiter: Annotated[str | None, option("--delimiter", "MARK", "If it is not found; a mark, or tab.")] = (
        None
    )
    skip: Annotated[int | None, option("--skip", "N", "Lines above the header, if they are not found.")] = (
        None
    )
    multiline: Annotated[
        bool, Option("--multiline", help="Trust quoted text even where its lines look like rows.")
    ] = False


def requested(context: Context, method: Callable[..., object], **instead: Any) -> dict[str, Any]:
    """The command's options that were given and that this method of a project takes, under the same names."""
    taken = signature(method).parameters
    given = context.params | instead
    return {name: value for name, value in given.items() if name in taken and value not in (None, ())}


class Shared(NamedTuple):
    """The options of every command that makes a release."""

    epsilon: Epsilon = None
    rho: Rho = None
    delta: Delta = None
    during: During = None
    output: Output = None
    fresh: Fresh = False
    yes: Yes = False
    dry_run: DryRun = False
    as_json: Json = False
    project: Folder = HERE


def with_options(*groups: type, before: str | None = None) -> Callable[[Command], Command]:
    """Show Typer the fields of these named tuples in place of the command's `**options`.

    They come last, or ahead of its parameter `before`. A parameter of its own replaces a field of that name.
    """

    def decorate(command: Command) -> Command:
        own = [each for each in signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD]
        place = [each.name for each in own].index(before) if before else len(own)
        more = (each for group in groups for each in signature(group).parameters.values())
        own[place:place] = [each for each in more if each.name not in signature(command).parameters]
        vars(command)["__signature__"] = Signature(
            [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own]
        )
        command.__annotations__ = {each.name: each.annotation for each in own}
        return command

    return decorate
