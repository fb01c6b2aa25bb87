"""The command that says what a guarantee means. Values stay text, so that the library checks them."""

from typing import Annotated

from typer import Argument

import dither
from dither._internal.cli.options import Json, Plot, option


def explain(
    schedule: Annotated[
        list[str] | None, Argument(metavar="[SCHEDULE]", help='Such as "twice a day, 90 days".')
    ] = None,
    epsilon: Annotated[
        str | None, option("--epsilon", "E", "Of one release; with --alpha, in Rényi DP.")
    ] = None,
    delta: Annotated[
        str | None,
        option("--delta", "D", "With --epsilon, of one release. Otherwise, where to convert (1e-9)."),
    ] = None,
    rho: Annotated[str | None, option("--rho", "R", "Of one release, in zCDP.")] = None,
    omega: Annotated[str | None, option("--omega", "W", "With --rho, for truncated CDP.")] = None,
    alpha: Annotated[str | None, option("--alpha", "A", "The order of Rényi DP.")] = None,
    mu: Annotated[str | None, option("--mu", "M", "Of one release, in Gaussian DP.")] = None,
    sigma: Annotated[
        str | None, option("--sigma", "S", "A Gaussian noise multiplier, which is 1 / mu.")
    ] = None,
    truth: Annotated[str | None, option("--truth", "P", "How often a randomized response is true.")] = None,
    choices: Annotated[
        str | None, option("--choices", "K", "The answers of a randomized response (2).")
    ] = None,
    releases: Annotated[str | None, option("--releases", "K", "How many releases there are.")] = None,
    composition: Annotated[
        str | None, option("--composition", "NAME", "Total by plain, optimal, zcdp or bounded-range.")
    ] = None,
    total_delta: Annotated[
        str | None, option("--total-delta", "D", "The delta that tighter compositions may reach in all.")
    ] = None,
    group: Annotated[
        str | None, option("--group", "K", "Protect K units together, such as a household.")
    ] = None,
    sample: Annotated[
        str | None, option("--sample", "Q", "Each release uses this share of units, in secret.")
    ] = None,
    shuffle: Annotated[str | None, option("--shuffle", "N", "Local reports are shuffled among N.")] = None,
    fpr: Annotated[str | None, option("--fpr", "P", "The attacker's false-positive rate (0.01).")] = None,
    prior: Annotated[str | None, option("--prior", "P", "The attacker's belief beforehand (0.1).")] = None,
    max_guess: Annotated[
        str | None, option("--max-guess", "P", "Find the budget at which a 50:50 guess is right this often.")
    ] = None,
    max_tpr: Annotated[
        str | None, option("--max-tpr", "P", "Find the budget for this true-positive rate at --fpr.")
    ] = None,
    max_belief: Annotated[
        str | None, option("--max-belief", "P", "Find the budget that lets --prior rise to this.")
    ] = None,
    as_json: Json = False,
    output: Plot = None,
) -> None:
    """Say what a guarantee means, or find the budget for a risk.

    Example: dither explain "epsilon 2, twice a day, 90 days"
    """
    options = {name: value for name, value in locals().items() if name not in ("as_json", "output")}
    from dither._internal.report.advice import explanation_text

    explanation = dither.explain(**options | {"schedule": " ".join(schedule or ())})
    if output:
        from dither._internal.cli.delivery import write_plot
        from dither._internal.report.plots import explanation_plot

        write_plot(explanation_plot(explanation), output)
    print(explanation.to_json() if as_json else explanation_text(explanation))
