"""What many releases cost one unit in all, by each method of accounting that applies."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dither._internal.core.accounting import Attack, bun_steinke, mironov
from dither._internal.core.accounting.definitions import (
    CKS,
    Approximate,
    Concentrated,
    Convertible,
    Definition,
    GaussianDP,
    Renyi,
)
from dither._internal.errors import InputError
from dither._internal.spec import DEFAULT_DELTA, sum_up

MAX_RELEASES = 10**7

Composition = Literal["plain", "optimal", "zcdp", "renyi", "bounded-range"]

_FIXED = "the number and size of the releases are fixed in advance"
_CONTINUOUS = "all the noise is continuous Gaussian"
_BOUNDED = "each step has a bounded range, as the exponential mechanism does"


@dataclass(frozen=True)
class Total:
    composition: Composition
    guarantee: Approximate
    conversion: str | None = None
    assumes: str | None = None
    attack: Callable[[], Attack] | None = None  # where the method says more than its one pair does

    def best_attack(self) -> Attack:
        known = self.attack() if self.attack else Attack([])
        return replace(known, pairs=[*known.pairs, (self.guarantee.epsilon, self.guarantee.delta)])


@dataclass(frozen=True)
class Scenario:
    """Releases that each meet one guarantee.

    Sampling and shuffling come before the group: members are sampled one by one, and not together.
    """

    each: Definition
    releases: int = 1
    delta: float | None = None  # at which to state the total; by default, a second delta of 1e-9 is spent
    group: int = 1
    rate: float = 1
    composition: Composition | None = None

    def total(self, computed: Sequence[Total] = ()) -> Total:
        """By the composition asked for, or else by the one that is natural to the definition."""
        offered = []
        for total in computed or self.totals():
            if self.composition in (None, total.composition):
                return total
            offered.append(total.composition)
        raise InputError(
            f"{self.composition} composition gives no total for this guarantee, at this delta. "
            f"Choose from: {', '.join(dict.fromkeys(offered))}."
        )

    def tightest(self) -> Total:
        """Of those that hold for any mechanism."""
        general = (total for total in self.totals() if total.assumes != _CONTINUOUS)
        return min(general, key=lambda total: total.guarantee.epsilon)

    def totals(self) -> Iterator[Total]:
        """Every valid total, the natural one first. The later ones take longer to compute."""
        if isinstance(self.each, Approximate):
            return self._added(self.each)
        return self._converted(self.each) if self.rate == 1 else self._sampled(self.each)

    @property
    def _stated_delta(self) -> float:
        return self.delta or float(DEFAULT_DELTA)

    def _added(self, each: Approximate) -> Iterator[Total]:
        each = each.sampled(self.rate) if self.rate < 1 else each
        each = each.for_group(self.group) if self.group > 1 else each
        plain = each.repeated(self.releases)
        yield Total("plain", plain)
        delta = self.delta or float(f"{plain.delta + self._stated_delta:.12g}")
        if not plain.delta < delta < 1 or (self.releases == 1 and self.composition is None):
            return
        # An (epsilon, delta)-DP step is delta-approximate epsilon^2/2-zCDP (Bun and Steinke), and one with a
        # bounded range is epsilon^2/8-zCDP (Cesar and Rogers). The steps' deltas add; the conversion gets the rest.
        bounded, slack = self.composition == "bounded-range", (delta - plain.delta) * (1 - 1e-15)
        summed = Concentrated(self.releases * each.epsilon**2 / (8 if bounded else 2))

        def attack() -> Attack:
            return Attack.along(summed.epsilon_at, plain.delta)

        if bounded:
            epsilon = min(plain.epsilon, bun_steinke(summed.rho, slack))
            yield Total("bounded-range", Approximate(epsilon, delta), "Bun-Steinke", _BOUNDED, attack)
        yield Total(
            "zcdp", Approximate(summed.epsilon_at(slack), delta), CKS, _BOUNDED if bounded else None, attack
        )

        from dither._internal.core.accounting.composition import compose_optimally

        composed = compose_optimally(each.epsilon, each.delta, self.releases)
        least = min(plain.epsilon, composed.epsilon(delta))
        yield Total("optimal", Approximate(least, delta), None, _FIXED, lambda: composed.attack(least))

    def _converted(self, each: Convertible) -> Iterator[Total]:
        each = each.for_group(self.group) if self.group > 1 else each
        whole, delta = each.repeated(self.releases), self._stated_delta
        kinds: dict[type, Composition] = {Concentrated: "zcdp", Renyi: "renyi", GaussianDP: "optimal"}

        def by(conversion: str, epsilon: float, assumes: str | None = None) -> Total:
            return Total(kinds[type(whole)], Approximate(epsilon, delta), conversion, assumes)

        mu = whole.mu if isinstance(whole, GaussianDP) else None
        natural = by(whole.conversion, whole.epsilon_at(delta))
        yield replace(natural, attack=lambda: replace(Attack.along(whole.epsilon_at), mu=mu))
        if self.releases > 1 or self.composition == "plain":
            added = Approximate(each.epsilon_at(delta), delta).repeated(self.releases)
            yield Total("plain", added, f"{each.conversion}, for each release")
        match whole:
            case GaussianDP():
                yield Total("zcdp", Approximate(Concentrated(whole.mu**2 / 2).epsilon_at(delta), delta), CKS)
            case Renyi():
                yield by("Mironov", mironov(whole.alpha, whole.epsilon, delta))
            case Concentrated(omega=math.inf):
                yield by("Bun-Steinke", bun_steinke(whole.rho, delta))
                exact = GaussianDP(math.sqrt(2 * whole.rho))
                yield by(exact.conversion, exact.epsilon_at(delta), _CONTINUOUS)

    def _sampled(self, each: Convertible) -> Iterator[Total]:
        """The least of three bounds: with no credit for sampling, by way of epsilon, and for Gaussian DP exactly."""
        from dither._internal.core.accounting.composition import MAX_SAMPLED_MU, compose_sampled_gaussian

        delta, unsampled = self._stated_delta, next(self._converted(each))
        found = [replace(unsampled, conversion=f"{each.conversion}, with no credit for sampling")]
        share = min(0.5, delta / (2 * self.releases * self.rate))
        each_converted = Approximate(each.epsilon_at(share), share)
        for total in replace(self, delta=delta)._added(each_converted):
            found.append(replace(total, conversion=f"{each.conversion}, for each release"))
        if isinstance(each, GaussianDP) and each.mu <= MAX_SAMPLED_MU and self.group == 1:
            composed = compose_sampled_gaussian(each.mu, self.rate, self.releases)
            if (least := composed.epsilon(delta)) < math.inf:
                name = "privacy loss distributions"
                found.append(
                    Total("optimal", Approximate(least, delta), name, _FIXED, lambda: composed.attack(least))
                )
        fitting = [total for total in found if total.guarantee.delta <= sum_up(delta)]
        fitting.sort(key=lambda total: total.guarantee.epsilon)
        return iter(fitting if self.composition else fitting[:2])


def method_name(composition: Composition, conversion: str | None, releases: int) -> str:
    names = {"zcdp": "zCDP composition", "renyi": "Rényi composition", "plain": "plain sum"}
    steps = [names.get(composition, f"{composition} composition")] if releases > 1 or not conversion else []
    return ", ".join(steps + ([f"converted by {conversion}"] if conversion else []))
