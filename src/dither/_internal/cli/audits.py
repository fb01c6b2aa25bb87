"""The commands that test a privacy claim."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import dither
from dither._internal.cli.console import print_facts, progress_bar, say
from dither._internal.cli.kinds import Kind, given
from dither._internal.cli.options import (
    HERE,
    Columns,
    Delta,
    Dialect,
    Epsilon,
    Folder,
    Json,
    Plot,
    Rho,
    Table,
    names_option,
    option,
    output_option,
)
from dither._internal.cli.user_code import FUNCTION, blaming, load
from dither._internal.errors import InputError

if TYPE_CHECKING:
    from dither._internal.audit.bounds import Bound
    from dither._internal.audit.hostile import Replay
    from dither._internal.core.release import Progress

app = typer.Typer(
    help="""Test a privacy claim, for free. Exits with 1 on a violation.

    Example: dither audit mechanism noise.py:count --inputs 0 1 --epsilon 1
    """,
    no_args_is_help=True,
    rich_markup_mode=None,
)

Claimed = Annotated[str, option("--epsilon", "E", "The epsilon that is claimed.")]
ClaimedDelta = Annotated[str, option("--delta", "D", "The delta that is claimed.")]
Confidence = Annotated[float, option("--confidence", "P", "That the lower bound is true.")]
Runs = Annotated[int, option("--runs", "N", "In all; half go to each neighbour.")]
Units = Annotated[int, option("--units", "N", "Copy about this many units at most.")]
Seed = Annotated[int | None, option("--seed", "N", "Fix the audit's own random choices.")]
Method = Annotated[str, option("--method", "M", "As for `dither synth`.")]


@app.command()
def mechanism(
    function: Annotated[str, Argument(metavar=FUNCTION, help="A Python function of one argument.")],
    epsilon: Claimed,
    delta: ClaimedDelta = "0",
    inputs: Annotated[
        tuple[str, str] | None, option("--inputs", "JSON JSON", "Two neighbouring inputs.")
    ] = None,
    search: Annotated[
        str | None,
        option("--search", "KIND", "Find inputs: number, counts, queries or records."),
    ] = None,
    size: Annotated[int, option("--size", "N", "The length of the lists searched.")] = 5,
    runs: Runs = 200_000,
    confidence: Confidence = 0.95,
    output: Plot = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Bound any function's epsilon from below, by running it.

    Example: dither audit mechanism noise.py:count --inputs 0 1 --epsilon 1 -o curve.png
    """
    from dither._internal.experimental.audits import audit_mechanism

    if inputs and inputs[0] == inputs[1]:
        raise InputError(
            "The two inputs are the same. Give two that differ by one person, as in --inputs 0 1."
        )
    pair = inputs and [_parsed(text) for text in inputs]
    with _auditing(output) as progress:
        bound = audit_mechanism(
            load(function),
            pair,
            epsilon=epsilon,
            delta=delta,
            search=search,
            size=size,
            runs=runs,
            confidence=confidence,
            seed=seed,
            progress=progress,
        )
    _report(bound, output, as_json)


@app.command()
def replay(
    sql: Annotated[str | None, Argument(metavar="SQL", help="A query to replay.")] = None,
    dialect: Dialect = "duckdb",
    synth: Annotated[str | None, option("--synth", "TABLE", "Replay a synthesis instead.")] = None,
    plan: Annotated[
        str | None, Option("--plan", metavar=FUNCTION, help="Or any plan: a function from a project to it.")
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    kind: Kind = None,
    method: Method = "auto",
    columns: Columns = None,
    units: Units = 20_000,
    seed: Seed = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Record a plan, and replay it on hostile neighbours.

    Example: dither audit replay "SELECT country, SUM(amount) FROM orders GROUP BY country" --epsilon 1
    """
    from dither._internal.experimental.audits import audit_replay

    if [sql, synth, plan].count(None) != 2:
        raise InputError(f"Say what to replay, with exactly one of SQL, --synth TABLE and --plan {FUNCTION}.")
    if synth is None and (kind or columns or method != "auto"):
        raise InputError("--kind, --method and --columns go with --synth.")
    if sql is None and dialect != "duckdb":
        raise InputError("--dialect goes with SQL.")
    if plan is not None and (epsilon, rho, delta) != (None, None, None):
        raise InputError("With --plan, the function sets the cost. Leave out --epsilon, --rho and --delta.")
    opened = dither.open(project)
    with _auditing(None) as progress:
        if plan is not None:
            with blaming(plan):
                planned = load(plan)(opened)
        elif synth is not None:
            options = given({"method": method, "columns": columns})
            planned = opened.synth(synth, kind=kind, epsilon=epsilon, rho=rho, delta=delta, **options)
        else:
            planned = opened.query(sql or "", epsilon=epsilon, rho=rho, delta=delta, dialect=dialect)
        result = audit_replay(planned, units=units, seed=seed, progress=progress)
    _report(result, None, as_json)


@app.command()
def synth(
    table: Table,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    method: Method = "auto",
    columns: Columns = None,
    synthesizer: Annotated[
        str | None, Option("--synthesizer", metavar=FUNCTION, help="Audit this function of rows instead.")
    ] = None,
    units: Units = 500,
    runs: Runs = 200,
    confidence: Confidence = 0.95,
    output: Plot = None,
    seed: Seed = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Plant a canary, and look for it in synthetic rows.

    Example: dither audit synth orders --columns country,amount --epsilon 1
    """
    from dither._internal.experimental.audits import audit_synthesizer

    plan = dither.open(project).synth(
        table, epsilon=epsilon, rho=rho, delta=delta, method=method, columns=columns or ()
    )
    with _auditing(output) as progress:
        other = None if synthesizer is None else load(synthesizer)
        bound = audit_synthesizer(
            plan, other, units=units, runs=runs, confidence=confidence, seed=seed, progress=progress
        )
    _report(bound, output, as_json)


@app.command()
def training(
    train: Annotated[
        str, Argument(metavar="FILE.py:TRAIN", help="From a list of canary numbers to a model.")
    ],
    score: Annotated[
        str, Argument(metavar="FILE.py:SCORE", help="From a model and a canary number to a score.")
    ],
    epsilon: Claimed,
    delta: ClaimedDelta = "0",
    canaries: Annotated[int, option("--canaries", "N", "They are numbered from 0.")] = 1000,
    confidence: Confidence = 0.95,
    output: Plot = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Bound the epsilon of your training from below, in one run.

    Example: dither audit training model.py:train model.py:score --epsilon 2 --delta 1e-6
    """
    from dither._internal.audit.one_run import canary_count
    from dither._internal.experimental.audits import audit_training

    with _auditing(output):
        bound = audit_training(
            load(train),
            load(score),
            range(canary_count(canaries)),
            epsilon=epsilon,
            delta=delta,
            confidence=confidence,
            seed=seed,
        )
    _report(bound, output, as_json)


@app.command()
def attacks(
    table: Table,
    quasi: Annotated[list[str], names_option("--quasi", "Columns that an attacker knows.")],
    sensitive: Annotated[str, option("--sensitive", "COLUMN", "The column to keep secret.")],
    value: Annotated[
        str | None, option("--value", "V", "The secret value; by default the second commonest.")
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    k: Annotated[
        int, Option("-k", metavar="K", help="The threshold for counts, and the k of k-anonymity.")
    ] = 5,
    targets: Annotated[int, option("--targets", "N", "How many people to attack.")] = 400,
    output: Annotated[Path | None, output_option("Write an .html page.")] = None,
    seed: Seed = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Try membership, differencing and linkage on your table.

    Example: dither audit attacks people --quasi age,postcode --sensitive diagnosis --epsilon 1
    """
    from dataclasses import asdict

    from dither._internal.atomic import write_text
    from dither._internal.experimental.audits import audit_attacks
    from dither._internal.report.audit import attacks_text
    from dither._internal.spec import column_names

    opened = dither.open(project)
    page = output and opened._output(output, (".html",))
    with _auditing(None) as progress:
        shown = audit_attacks(
            opened,
            table,
            quasi=column_names(quasi, opened._file.spec()),
            sensitive=sensitive,
            value=value,
            epsilon=epsilon,
            rho=rho,
            delta=delta,
            k=k,
            targets=targets,
            seed=seed,
            progress=progress,
        )
    print_facts(asdict(shown), lambda _: attacks_text(shown), as_json)
    if page:
        from dither._internal.report.audit_figures import attacks_html

        write_text(page, attacks_html(shown), private=True)
        say(f"Wrote {page}.")


@contextmanager
def _auditing(plot: Path | None) -> Iterator["Progress"]:
    """Checks the plot's path before the long wait, and keeps what audited code prints out of the results."""
    from dither._internal.atomic import check_writable
    from dither._internal.core.ledger.audit_guard import sparing_budgets

    if plot:
        from dither._internal.pages.figures import PLOT_SUFFIXES

        check_writable(plot, PLOT_SUFFIXES)
    with sparing_budgets(), redirect_stdout(sys.stderr), progress_bar("Auditing") as progress:
        yield progress


def _report(result: "Bound | Replay", plot: Path | None, as_json: bool) -> None:
    from dither._internal.audit.hostile import Replay
    from dither._internal.report import audit

    text = audit.replay_text(result) if isinstance(result, Replay) else audit.bound_text(result)
    print_facts(audit.facts(result), lambda _: text, as_json)
    if plot and not isinstance(result, Replay):
        from dither._internal.cli.delivery import write_plot
        from dither._internal.report.audit_figures import trade_off

        write_plot(trade_off(result), plot, private=True)
    if result.violated:
        raise typer.Exit(1)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"The input {text[:40]!r} is not JSON. Write it as 0, '[1, 2]' or '\"text\"', quoted for the shell."
        ) from None
