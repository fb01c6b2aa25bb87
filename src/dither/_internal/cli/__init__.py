"""The command line: parse, call, print. Commands import the engine only when they run."""

import io
import os
import sys

import typer

from dither._internal.cli import (
    advice,
    attribution,
    audits,
    compare,
    demo,
    evaluation,
    explain,
    hierarchies,
    ledger,
    models,
    projects,
    records,
    registry,
    releases,
    schedules,
    serve,
    streams,
    synthesis,
    tokens,
)
from dither._internal.cli import collect as collecting
from dither._internal.cli.console import say
from dither._internal.errors import DitherError

app = typer.Typer(
    help="Publish statistics, synthetic data and models under differential privacy. Try `dither demo` first.",
    epilog="""\b
    Five steps to a release that you can stand behind:
      1. Define the analysis   dither query --dry-run
      2. State the guarantee   dither init --unit
      3. Set parameters        dither explain --max-guess, dither registry
      4. Evaluate              dither tradeoff, dither check
      5. Document              dither init --reason, dither label""",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which can be private
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    projects.init,
    projects.add,
    releases.query,
    compare.compare,
    synthesis.synth,
    synthesis.sample,
    evaluation.evaluate,
    models.fit,
    models.predict,
    releases.profile,
    hierarchies.hierarchy,
    attribution.attribute,
    attribution.match,
    schedules.run,
    schedules.approve,
    serve.serve,
    records.label,
    records.export,
    projects.budget,
    explain.explain,
    advice.check,
    advice.tradeoff,
):
    app.command()(command)
app.add_typer(streams.app, name="stream")
app.add_typer(collecting.app, name="collect")
app.add_typer(ledger.app, name="ledger")
app.add_typer(tokens.app, name="token")
app.add_typer(audits.app, name="audit")
app.add_typer(registry.app, name="registry")


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        from dither import __version__

        print(f"dither {__version__}")
        raise typer.Exit


def main() -> None:
    # Nothing here is large enough for threaded linear algebra, whose idle threads only burn CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a paid answer must print in any locale
            if not stream.isatty():  # a pipe or a file gets the same bytes on every system
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        # Or on Windows a `*` in SQL, or a pattern that names one table, would become the names of files.
        app(prog_name="dither", windows_expand_args=False)
    except (DitherError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(getattr(error, "exit_status", DitherError.exit_status))
