"""The commands that test a privacy claim."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import dither
from dither.cli.kinds import Kind, given
from dither.cli.options import HERE, Delta, Epsilon, Folder, Json, Rho
from dither.cli.releases import Table
from dither.errors import InputError

if TYPE_CHECKING:
    from dither.audit.bounds import Bound
    from dither.audit.hostile import Replay
    from dither.release import Progress

app = typer.Typer(
    help="""Test a privacy claim, for free. Exits with 1 on a violation.

    Example: dither audit mechanism noise.py:count --inputs 0 1 --epsilon 1
    """,
    no_args_is_help=True,
    rich_markup_mode=None,
)

_FUNCTION = "FILE.py:FUNCTION"
Claimed = Annotated[str, Option("--epsilon", metavar="E", help="The epsilon that is claimed.")]
ClaimedDelta = Annotated[str, Option("--delta", metavar="D", help="The delta that is claimed.")]
Confidence = Annotated[float, Option("--confidence", metavar="P", help="That the lower bound is true.")]
Runs = Annotated[int, Option("--runs", metavar="N", help="In all; half go to each neighbour.")]
Units = Annotated[int, Option("--units", metavar="N", help="Copy about this many units at most.")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="Fix the audit's own random choices.")]
Plot = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Plot the trade-off curve as .png, .svg or .pdf."),
]
Method = Annotated[str, Option("--method", metavar="M", help="As for `dither synth`.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="NAME", help="Synthesise only these; repeat it.")
]


@app.command()
def mechanism(
    function: Annotated[str, Argument(metavar=_FUNCTION, help="A Python function of one argument.")],
    epsilon: Claimed,
    delta: ClaimedDelta = "0",
    inputs: Annotated[
        tuple[str, str] | None, Option("--inputs", metavar="JSON JSON", help="Two neighbouring inputs.")
    ] = None,
    search: Annotated[
        str | None,
        Option("--search", metavar="KIND", help="Find inputs: number, counts, queries or records."),
    ] = None,
    size: Annotated[int, Option("--size", metavar="N", help="The length of the lists searched.")] = 5,
    runs: Runs = 200_000,
    confidence: Confidence = 0.95,
    output: Plot = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Bound any function's epsilon from below, by running it.

    Example: dither audit mechanism noise.py:count --inputs 0 1 --epsilon 1 -o curve.png
    """
    from dither.experimental import audit_mechanism

    if inputs and inputs[0] == inputs[1]:
        raise InputError(
            "The two inputs are the same. Give two that differ by one person, as in --inputs 0 1."
        )
    pair = inputs and [_parsed(text) for text in inputs]
    with _auditing(output) as progress:
        bound = audit_mechanism(
            _load(function),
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
    synth: Annotated[
        str | None, Option("--synth", metavar="TABLE", help="Replay a synthesis instead.")
    ] = None,
    plan: Annotated[
        str | None, Option("--plan", metavar=_FUNCTION, help="Or any plan: a function from a project to it.")
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    kind: Kind = None,
    method: Method = "auto",
    column: Columns = None,
    units: Units = 20_000,
    seed: Seed = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Record a plan, and replay it on hostile neighbours.

    Example: dither audit replay "SELECT country, SUM(amount) FROM orders GROUP BY country" --epsilon 1
    """
    from dither.experimental import audit_replay

    if [sql, synth, plan].count(None) != 2:
        raise InputError(
            f"Say what to replay, with exactly one of SQL, --synth TABLE and --plan {_FUNCTION}."
        )
    if synth is None and (kind or column or method != "auto"):
        raise InputError("--kind, --method and --column go with --synth.")
    if plan is not None and (epsilon, rho, delta) != (None, None, None):
        raise InputError("With --plan, the function sets the cost. Leave out --epsilon, --rho and --delta.")
    opened = dither.open(project)
    with _auditing(None) as progress:
        if plan is not None:
            with _blaming(plan):
                planned = _load(plan)(opened)
        elif synth is not None:
            options = given({"method": method, "columns": column})
            planned = opened.synth(synth, kind=kind, epsilon=epsilon, rho=rho, delta=delta, **options)
        else:
            planned = opened.query(sql or "", epsilon=epsilon, rho=rho, delta=delta)
        result = audit_replay(planned, units=units, seed=seed, progress=progress)
    _report(result, None, as_json)


@app.command()
def synth(
    table: Table,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    method: Method = "auto",
    column: Columns = None,
    synthesizer: Annotated[
        str | None, Option("--synthesizer", metavar=_FUNCTION, help="Audit this function of rows instead.")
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

    Example: dither audit synth orders --column country --column amount --epsilon 1
    """
    from dither.experimental import audit_synthesizer

    plan = dither.open(project).synth(
        table, epsilon=epsilon, rho=rho, delta=delta, method=method, columns=column or ()
    )
    with _auditing(output) as progress:
        other = None if synthesizer is None else _load(synthesizer)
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
    canaries: Annotated[int, Option("--canaries", metavar="N", help="They are numbered from 0.")] = 1000,
    confidence: Confidence = 0.95,
    output: Plot = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Bound the epsilon of your training from below, in one run.

    Example: dither audit training model.py:train model.py:score --epsilon 2 --delta 1e-6
    """
    from dither.audit.one_run import canary_count
    from dither.experimental import audit_training

    with _auditing(output):
        bound = audit_training(
            _load(train),
            _load(score),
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
    quasi: Annotated[
        list[str], Option("--quasi", metavar="COLUMN", help="One that an attacker knows; repeat it.")
    ],
    sensitive: Annotated[str, Option("--sensitive", metavar="COLUMN", help="The column to keep secret.")],
    value: Annotated[
        str | None, Option("--value", metavar="V", help="The secret value; by default the second commonest.")
    ] = None,
    epsilon: Epsilon = None,
    rho: Rho = None,
    delta: Delta = None,
    k: Annotated[
        int, Option("-k", metavar="K", help="The threshold for counts, and the k of k-anonymity.")
    ] = 5,
    targets: Annotated[int, Option("--targets", metavar="N", help="How many people to attack.")] = 400,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write an .html page.")
    ] = None,
    seed: Seed = None,
    as_json: Json = False,
    project: Folder = HERE,
) -> None:
    """Try membership, differencing and linkage on your table.

    Example: dither audit attacks people --quasi age --quasi postcode --sensitive diagnosis --epsilon 1
    """
    from dataclasses import asdict

    from dither.cli.console import say
    from dither.experimental import audit_attacks
    from dither.files import write_text
    from dither.report.audit import attacks_text

    opened = dither.open(project)
    page = output and opened.check_output(output, (".html",))
    with _auditing(None) as progress:
        shown = audit_attacks(
            opened,
            table,
            quasi=quasi,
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
    print(json.dumps(asdict(shown), indent=2) if as_json else attacks_text(shown), flush=True)
    if page:
        from dither.report.audit_figures import attacks_html

        write_text(page, attacks_html(shown))
        say(f"Wrote {page}.")


@contextmanager
def _auditing(plot: Path | None) -> Iterator["Progress"]:
    """Checks the plot's path before the long wait, and keeps what audited code prints out of the results."""
    from dither.cli.console import progress_bar
    from dither.files import check_writable
    from dither.ledger import sparing_budgets

    if plot:
        from dither.report.figures import PLOT_SUFFIXES

        check_writable(plot, PLOT_SUFFIXES)
    with sparing_budgets(), redirect_stdout(sys.stderr), progress_bar() as progress:
        yield progress


def _report(result: "Bound | Replay", plot: Path | None, as_json: bool) -> None:
    from dither.audit.hostile import Replay
    from dither.cli.console import say
    from dither.report import audit

    text = audit.replay_text(result) if isinstance(result, Replay) else audit.bound_text(result)
    print(json.dumps(audit.facts(result), indent=2) if as_json else text, flush=True)
    if plot and not isinstance(result, Replay):
        from dither.report import audit_figures, figures

        figures.save(audit_figures.trade_off(result), plot)
        say(f"Wrote {plot}.")
    if result.violated:
        raise typer.Exit(1)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"The input {text[:40]!r} is not JSON. Write it as 0, '[1, 2]' or '\"text\"', quoted for the shell."
        ) from None


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except dither.DitherError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Running {source} raised {type(error).__name__}: {error}. Correct that first."
        ) from None


def _load(reference: str) -> Callable[..., Any]:
    """A function from a file, which runs once as a module that can import its neighbours."""
    from importlib.util import module_from_spec, spec_from_file_location

    from dither.errors import suggest

    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser().resolve()
    key = f"audited {path}"
    spec = spec_from_file_location(key, path)
    if path.suffix != ".py" or not name or spec is None or spec.loader is None:
        raise InputError(f"Name a function as {_FUNCTION}, such as noise.py:count, not {reference!r}.")
    if not path.is_file():
        raise InputError(f"{file} does not exist. Check the path.")
    if key not in sys.modules:
        sys.path.append(str(path.parent))
        sys.modules[key] = module_from_spec(spec)
        with _blaming(file):
            spec.loader.exec_module(sys.modules[key])
    functions: dict[str, Callable[..., Any]] = {
        n: f for n, f in vars(sys.modules[key]).items() if callable(f)
    }
    if name not in functions:
        raise InputError(f"{file} has no function {name!r}. {suggest(name, functions) if functions else ''}")
    return functions[name]
