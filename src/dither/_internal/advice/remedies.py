"""Ways to bring a high total down, each with the figure that it would give."""

import math
from dataclasses import replace

from dither._internal.advice.deployment import Deployment
from dither._internal.advice.totals import Scenario, method_name
from dither._internal.advice.verdicts import HIGH
from dither._internal.core.accounting import rho_for_epsilon
from dither._internal.core.accounting.definitions import Approximate
from dither._internal.core.accounting.search import boundary
from dither._internal.spec import DEFAULT_DELTA, exact, show

_RATE = 0.01
_REPORTS = 100_000


def remedies(scenario: Scenario, deployment: Deployment) -> list[str]:
    return [
        _tighter(scenario),
        _in_rho(scenario),
        _sampling(scenario),
        _shuffling(scenario, deployment),
        _fewer(scenario),
    ]


def _tighter(scenario: Scenario) -> str:
    now, best = scenario.total().guarantee, scenario.tightest()
    if best.guarantee.epsilon < 0.95 * now.epsilon:
        method = method_name(best.composition, best.conversion, scenario.releases)
        return f"Tighter accounting: the same releases are {best.guarantee} ({method})."
    return "Tighter accounting gains little here. It pays for many small releases that are fixed in advance."


def _in_rho(scenario: Scenario) -> str:
    rho = rho_for_epsilon(exact(HIGH), DEFAULT_DELTA)
    share = show(rho / scenario.releases, down=True, digits=3)
    return (
        f"A rho budget: with Gaussian noise, the total grows with about the square root of the number of releases. "
        f"Rho {show(rho, down=True, digits=3)}{f', or {share} a release,' if scenario.releases > 1 else ''} "
        "stays within "
        f"epsilon {HIGH} at delta {show(DEFAULT_DELTA)} (Canonne-Kamath-Steinke)."
    )


def _sampling(scenario: Scenario) -> str:
    total = replace(scenario, rate=_RATE, composition=None).total().guarantee
    return (
        f"Sampling: if each release used a fresh, secret {_RATE:.0%} of the units, the total would be {total}, "
        "at the price of sampling error."
    )


def _shuffling(scenario: Scenario, deployment: Deployment) -> str:
    each, reports = scenario.each, min(deployment.population or _REPORTS, 10**10)
    if deployment.trust != "local" or not isinstance(each, Approximate) or each.delta or reports < 2:
        return "Shuffling helps only where each device adds its own noise, with pure DP, and the server is not trusted."
    from dither._internal.core.accounting.shuffling import shuffled_epsilon

    delta = float(DEFAULT_DELTA / scenario.releases)
    shuffled = Approximate(shuffled_epsilon(each.epsilon, reports, delta), delta)
    return (
        f"Shuffling: if an honest shuffler mixed each round of {reports:,} reports, the server's view would total "
        f"{shuffled.repeated(scenario.releases)} (Feldman-McMillan-Talwar)."
    )


def _fewer(scenario: Scenario) -> str:
    def fits(count: float) -> bool:
        return count < 1 or replace(scenario, releases=math.floor(count)).total().guarantee.epsilon <= HIGH

    if most := math.floor(boundary(fits, 0, scenario.releases, 26)):
        return f"Fewer releases: {most:,} of the {scenario.releases:,} stay within epsilon {HIGH}."
    return (
        f"Fewer releases, or coarser ones: choose what matters most, and spend at most epsilon {HIGH} on it."
    )
