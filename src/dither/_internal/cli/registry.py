"""The commands of the Epsilon Registry."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer
from typer.core import TyperGroup

from dither._internal.cli.console import print_json, say
from dither._internal.cli.options import Json, Plot, option, output_option
from dither._internal.cli.wildcards import expand_wildcards
from dither._internal.errors import InputError

if TYPE_CHECKING:
    from dither._internal.advice.registry import Record


class _ListByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and (args[0] == "--help" or not args[0].startswith("-"))
        if not named:
            args = ["list", *args]
        elif args[0] not in ("--help", *self.commands):
            args = ["show", *args]
        return super().parse_args(ctx, args)


app = Typer(
    cls=_ListByDefault,
    rich_markup_mode=None,
    help="""Look up real deployments and what they cost in all. By itself, it lists them.

    Example: dither registry show apple-emoji
    """,
)

Year = Annotated[str | None, option("--year", "YEAR", "Such as 2020, or 2017-2021.")]
Sector = Annotated[str | None, option("--sector", "NAME", "Such as government or commercial.")]
Trust = Annotated[str | None, option("--trust", "MODEL", "central, local or shuffle.")]
Unit = Annotated[str | None, option("--unit", "SCOPE", "person, person-period or event.")]
Search = Annotated[str | None, option("--search", "TEXT", "Part of a name or organization.")]
Source = Annotated[
    list[Path] | None,
    option("--from", "PATH", "Use the records in this file or folder instead; repeat it."),
]


class Grouping(StrEnum):
    year = "year"
    sector = "sector"
    trust = "trust"
    unit = "unit"
    by_name = "name"


def _records(source: list[Path] | None, ids: Sequence[str] = ()) -> list["Record"]:
    from dither._internal.advice.deployment_files import read_records
    from dither._internal.advice.registry import find

    records = read_records(source or [])
    return [find(records, id) for id in ids] or records


@app.command("list")
def list_records(
    year: Year = None,
    sector: Sector = None,
    trust: Trust = None,
    unit: Unit = None,
    search: Search = None,
    source: Source = None,
    as_json: Json = False,
) -> None:
    """List deployments, with the epsilon of one release and of all.

    Example: dither registry list --trust local --year 2017-2020
    """
    from dither._internal.advice.registry import select
    from dither._internal.report.registry import list_text

    records = select(_records(source), year, sector, trust, unit, search)
    if as_json:
        print_json([record.facts() for record in records])
    else:
        print(list_text(records))


@app.command()
def show(id: Annotated[str, Argument(metavar="ID")], source: Source = None, as_json: Json = False) -> None:
    """Show one deployment, with its sources and where they disagree.

    Example: dither registry show google-rappor-chrome
    """
    from dither._internal.report.registry import record_text

    (record,) = _records(source, [id])
    if as_json:
        print_json(record.facts())
    else:
        print(record_text(record))


@app.command()
def compare(
    ids: Annotated[list[str], Argument(metavar="ID...")],
    source: Source = None,
    as_json: Json = False,
    output: Plot = None,
) -> None:
    """Set deployments side by side.

    Example: dither registry compare apple-emoji census-2020
    """
    from dither._internal.report.registry import comparison_text

    if len(ids) < 2:
        raise InputError("Give two or more ids to compare. `dither registry list` shows them.")
    records = _records(source, ids)
    if output:
        from dither._internal.cli.delivery import write_plot
        from dither._internal.report.plots import registry_plot

        write_plot(registry_plot(records, "name"), output)
    if as_json:
        print_json([record.facts() for record in records])
    else:
        print(comparison_text(records))


@app.command()
def plot(
    output: Annotated[Path, output_option("Write .png, .svg or .pdf.")],
    by: Annotated[Grouping, Option("--by", help="What to group by.")] = Grouping.year,
    year: Year = None,
    sector: Sector = None,
    trust: Trust = None,
    unit: Unit = None,
    search: Search = None,
    source: Source = None,
) -> None:
    """Plot the epsilon of one release and of all.

    Example: dither registry plot --by sector -o sectors.png
    """
    from dither._internal.advice.registry import select
    from dither._internal.cli.delivery import write_plot
    from dither._internal.report.plots import registry_plot

    write_plot(registry_plot(select(_records(source), year, sector, trust, unit, search), by.value), output)


@app.command("import")
def import_records(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="OpenDP YAML files, or folders of them.", callback=expand_wildcards),
    ],
    output: Annotated[Path | None, output_option("Keep them in a .toml file, for --from.")] = None,
    as_json: Json = False,
) -> None:
    """Read records of the OpenDP deployments registry.

    Example: dither registry import deployments/ -o opendp.toml
    """
    from dither._internal.advice.registry import registry_text
    from dither._internal.atomic import check_writable, write_text

    if output:
        check_writable(output, (".toml",))
        if output.exists():
            raise InputError(
                f"{output} exists, and importing would replace it. Remove it, or write somewhere else."
            )
        records = _records(paths)
        write_text(output, registry_text(records))
        say(f"Wrote {len(records):,} records to {output}. Use them with --from {output}.")
    if as_json or not output:
        list_records(source=paths, as_json=as_json)


@app.command()
def export(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="By default, all. Several need -o.")
    ] = None,
    output: Annotated[Path | None, output_option("A .yaml file for one, or a folder.", "PATH")] = None,
    source: Source = None,
) -> None:
    """Write records as YAML for the OpenDP deployments registry. For your own, see `dither label`.

    Example: dither registry export apple-emoji -o emoji.yaml
    """
    from dither._internal.advice.deployment_files import files_in
    from dither._internal.advice.documents import YAML_SUFFIXES
    from dither._internal.advice.opendp import record_yaml
    from dither._internal.atomic import write_text

    texts = {record.id: record_yaml(record) for record in _records(source, ids or ())}
    if len(texts) > 1 and (output is None or output.suffix.lower() in YAML_SUFFIXES):
        raise InputError(
            f"A YAML file holds one record, and there are {len(texts)}. Name an id, or a folder with -o."
        )
    if output is None:
        print(*texts.values(), end="")
        return
    read = {file.resolve() for path in source or () for file in files_in(path)}
    if read & {output.resolve(), *((output / f"{id}.yaml").resolve() for id in texts)}:
        raise InputError(
            f"That would replace records in {output} with exports that keep only part of them. Write somewhere else."
        )
    if output.suffix.lower() in (".json", ".toml", ".csv"):
        raise InputError("An export is YAML: name a .yaml file or a folder. `list --json` gives JSON.")
    if output.suffix.lower() in YAML_SUFFIXES:
        write_text(output, *texts.values())
    else:
        if len({id.casefold() for id in texts}) < len(texts):
            raise InputError(
                "Two ids differ only in case, so on Windows and macOS they would name one file. Rename one."
            )
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot use the folder {output}: {error.strerror}. Write somewhere else."
            ) from None
        for id, text in texts.items():
            write_text(output / f"{id}.yaml", text)
    say(f"Wrote {len(texts):,} to {output}.")
