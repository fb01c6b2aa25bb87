"""One browser: the impressions that it has saved, its budgets, and the histogram that it reports for a conversion.

Privacy. A histogram adds up to at most the conversion's value. An epoch's impressions take part in it only after that
epoch's three budgets have all paid for the most that those impressions could change it. What is left of a budget
depends on the impressions, so nothing here shows it: lack of budget looks the same as lack of a match. What
`at_risk` shows is whether the budgets could have run out whatever the impressions are, which follows from the
conversions alone.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dither._internal.kinds.attribution.browser.options import (
    MILLION,
    ConversionOptions,
    ImpressionOptions,
    Limits,
    noise_scale,
)

HOUR = 3600  # times are Unix seconds
DAY = 24 * HOUR

Histogram = dict[int, int]
"""The values at the indices that have any."""


@dataclass(frozen=True)
class _Impression:
    time: float
    expires: float
    site: str
    caller: str
    conversion_sites: frozenset[str]
    conversion_callers: frozenset[str]
    options: ImpressionOptions


class Device:
    """Calls come in order of time. `draw` gives uniform numbers from 0 up to 1."""

    def __init__(self, limits: Limits, draw: Callable[[], float]) -> None:
        self.enabled = True
        self.at_risk = False  # whether the latest conversion could have met a budget that was spent
        self._limits, self._draw = limits, draw
        self._impressions: list[_Impression] = []
        self._spent: Counter[tuple[str, int, str]] = Counter()  # by kind of budget, epoch and site
        self._asked: Counter[tuple[int, str]] = Counter()  # by epoch and site, had every conversion matched
        self._origin: float | None = None
        self._cleared: float | None = None

    def save_impression(
        self, now: float, site: str, intermediary: str | None, options: ImpressionOptions
    ) -> None:
        limits = self._limits
        site, caller = self._parties(site, intermediary)
        options.check(limits)
        sites = limits.sites(
            options.conversion_sites, limits.max_conversion_sites_per_impression, "conversionSites"
        )
        callers = limits.sites(
            options.conversion_callers, limits.max_conversion_callers_per_impression, "conversionCallers"
        )
        expires = now + DAY * min(options.lifetime_days, limits.max_lookback_days)
        if self.enabled:
            self._impressions.append(_Impression(now, expires, site, caller, sites, callers, options))

    def measure_conversion(
        self, now: float, site: str, intermediary: str | None, options: ConversionOptions
    ) -> Histogram:
        limits = self._limits
        site, caller = self._parties(site, intermediary)
        options.check(limits)
        sites = limits.sites(
            options.impression_sites, limits.max_impression_sites_for_conversion, "impressionSites"
        )
        callers = limits.sites(
            options.impression_callers, limits.max_impression_callers_for_conversion, "impressionCallers"
        )
        self.at_risk = False
        if not self.enabled:
            return {}
        since = now - DAY * min(options.lookback_days or limits.max_lookback_days, limits.max_lookback_days)
        usable, matches = self._usable_epochs(now), defaultdict(list)
        scale = noise_scale(options.epsilon, options.max_value)
        most = math.ceil(MILLION * 2 * options.value / scale)
        window = range(self._epoch(since, now), usable.stop)
        own = math.ceil(MILLION * options.value / scale) if len(window) == 1 else most
        self.at_risk = not self._could_pay(
            range(max(window.start, usable.start), usable.stop), site, own, most
        )
        self._impressions = [saved for saved in self._impressions if now <= saved.expires]
        for saved in self._impressions:
            if (
                saved.time >= since
                and _accepts(saved.conversion_sites, site)
                and _accepts(saved.conversion_callers, caller)
                and _accepts(options.match_values, saved.options.match_value)
                and _accepts(sites, saved.site)
                and _accepts(callers, saved.caller)
                and (epoch := self._epoch(saved.time, now)) in usable
            ):
                matches[epoch].append(saved)
        if not matches:
            return {}
        # The window decides this, and never where the matches lie: without its one epoch, the histogram is empty.
        if len(window) == 1:
            epoch = window.start
            histogram = self._credit(matches[epoch], options)
            own = math.ceil(MILLION * sum(histogram.values()) / scale)
            return histogram if self._pay(epoch, site, matches[epoch], own, most) else {}
        paid = [found for epoch, found in matches.items() if self._pay(epoch, site, found, most, most)]
        return self._credit([saved for found in paid for saved in found], options)

    def clear_impressions(self, site: str) -> None:
        """What a site's own request to clear its data removes."""
        gone = {self._limits.site(site)}
        self._impressions = [
            replace(
                saved,
                conversion_sites=saved.conversion_sites - gone,
                conversion_callers=saved.conversion_callers - gone,
            )
            for saved in self._impressions
            if gone not in ({saved.caller}, saved.conversion_sites, saved.conversion_callers)
        ]

    def clear_history(self, now: float, sites: Collection[str], forget_visits: bool) -> None:
        """Forgetting what was spent is safe only because it also closes every epoch up to this one."""
        listed = set(map(self._limits.site, sites))
        if not forget_visits:
            for epoch in self._usable_epochs(now):
                for site in listed:
                    self._spent["site", epoch, site] = self._limits.per_site_privacy_budget
            return
        self._impressions = [saved for saved in self._impressions if listed and saved.site not in listed]
        self._spent = Counter(
            {key: spent for key, spent in self._spent.items() if listed and key[2] not in listed}
        )
        self._cleared = now

    def _parties(self, site: str, intermediary: str | None) -> tuple[str, str]:
        """The top-level site, and the caller."""
        top = self._limits.site(site)
        return top, top if intermediary is None else self._limits.site(intermediary)

    def _epoch(self, time: float, now: float) -> int:
        length = DAY * self._limits.privacy_budget_epoch_days
        if self._origin is None:
            self._origin = (now - length * self._uniform(self._limits.epoch_start)) // HOUR * HOUR
        return int((time - self._origin) // length)

    def _usable_epochs(self, now: float) -> range:
        first = self._epoch(now - DAY * self._limits.max_lookback_days, now)
        if self._cleared is not None:
            first = max(first, self._epoch(self._cleared, now) + 1)
        return range(first, self._epoch(now, now) + 1)

    def _could_pay(self, epochs: range, site: str, own: int, most: int) -> bool:
        """Whether these epochs could pay if every conversion so far had matched impressions of one site in each."""
        limits = self._limits
        shared = min(limits.global_privacy_budget_per_epoch, limits.impression_site_quota_per_epoch)
        for epoch in epochs:
            self._asked[epoch, site] += own
            self._asked[epoch, ""] += most
        return all(
            self._asked[epoch, site] <= limits.per_site_privacy_budget and self._asked[epoch, ""] <= shared
            for epoch in epochs
        )

    def _pay(self, epoch: int, site: str, matches: Sequence[_Impression], own: int, most: int) -> bool:
        """Take from all of the epoch's budgets, or from none."""
        limits = self._limits
        bills = {
            ("site", epoch, site): (own, limits.per_site_privacy_budget),
            ("global", epoch, ""): (most, limits.global_privacy_budget_per_epoch),
            **{
                ("quota", epoch, saved.site): (most, limits.impression_site_quota_per_epoch)
                for saved in matches
            },
        }
        if any(self._spent[key] + cost > budget for key, (cost, budget) in bills.items()):
            return False
        self._spent.update({key: cost for key, (cost, _) in bills.items()})
        return True

    def _credit(self, matches: Sequence[_Impression], options: ConversionOptions) -> Histogram:
        ranked = sorted(matches, key=lambda saved: (saved.options.priority, saved.time))[::-1]
        shares = fair_shares(
            options.value,
            options.credit[: len(ranked)],
            lambda: self._uniform(self._limits.fairly_allocate_credit_fraction),
        )
        histogram: Counter[int] = Counter()
        for saved, share in zip(ranked, shares, strict=False):
            if share and saved.options.histogram_index < options.histogram_size:
                histogram[saved.options.histogram_index] += share
        return dict(histogram)

    def _uniform(self, fixed: float | None) -> float:
        return self._draw() if fixed is None else fixed


def _accepts(allowed: Collection[object], candidate: object) -> bool:
    return not allowed or candidate in allowed


def fair_shares(value: int, credit: Sequence[float], draw: Callable[[], float]) -> list[int]:
    """Whole numbers that add up to `value`, and whose expectations are in proportion to `credit`.

    One share at a time is left fractional. It and the next trade mass in one direction or the other, until one of them
    is whole, with the chances that leave both expectations as they were.
    """
    weights = list(map(Fraction, credit))
    whole = sum(weights)
    shares, open_share = [value * weight / whole for weight in weights], 0
    for other in range(1, len(shares)):
        ours, theirs = shares[open_share] % 1, shares[other] % 1
        if ours and theirs:
            gain, loss = min(1 - ours, theirs), min(ours, 1 - theirs)
            moved = gain if draw() < loss / (gain + loss) else -loss
            shares[open_share] += moved
            shares[other] -= moved
        if shares[other] % 1:
            open_share = other
    return list(map(int, shares))
