"""What the label says of a comparison: what was compared, at which caps, and how sure that is."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dither._internal.core.release import Accuracy
from dither._internal.files import Table
from dither._internal.kinds.compare.figures import Figures
from dither._internal.kinds.compare.groups import Crowd
from dither._internal.kinds.compare.inference import DETECTABLE, Estimates
from dither._internal.kinds.compare.listing import name_of
from dither._internal.kinds.compare.means import Means
from dither._internal.spec import rough

_MOST_NAMED = 5


def about(value: float, digits: int = 2) -> str:
    return f"{rough(value, digits):,.12g}"


@dataclass(frozen=True)
class Wording:
    unit: str
    figures: Figures
    is_rate: bool
    control: str | None  # the user's own
    threshold: float | None  # the units that a group needs to be found, if groups are looked for

    def planned(self) -> list[str]:
        notes = [self._subject()]
        if not self.figures.value.span.is_binary or self.figures.per:
            chosen = f"It will compare capped figures, with caps chosen privately to cut few {self.unit}s."
            notes.append(self._own_cap() or chosen)
        return [*notes, *self._held_back(), self._scope()]

    def no_figures(self) -> list[str]:
        return [
            self._subject(),
            f"There are too few {self.unit}s to compare at this cost. Use fewer groups, declare "
            "bounds, or spend more.",
            *self._held_back(),
        ]

    def notes(
        self,
        keys: Table,
        is_shown: NDArray[np.bool_],
        control: int | None,
        crowd: Crowd,
        means: Means,
        denominators: Means | None,
    ) -> list[str]:
        names, usable = np.array([name_of(key) for (key,) in keys.rows()], object), int(means.is_usable.sum())
        notes = [self._subject()]
        if control is None and self.control is not None:
            notes.append(
                f"The control group, {self.control}, has too few {self.unit}s or none, so there are no differences."
            )
        elif usable < 2:
            notes.append(f"Fewer than two groups have enough {self.unit}s, so there are no differences.")
        else:
            notes.append(f"Each difference is a group's mean less that of the group {names[control]}.")
        notes += filter(None, [self._own_cap(), self._caps(means, denominators)])
        is_piled = np.any([tail.is_piled for tail in means.tails], axis=0) & means.is_usable
        if is_piled.any():
            remedy = (
                "" if denominators else " With a --cap of your own, the intervals are for capped means too."
            )
            notes.append(
                f"Some {self.unit}s of {_listed(names[is_piled])} lie beyond the cap by an amount that could not be "
                f"seen. An empty end of an interval is open, and p_value is for the capped figures only.{remedy}"
            )
        if (small := is_shown & ~means.is_usable).any():
            why = f"Too few {self.unit}s" + (", or a denominator too near 0," if denominators else "")
            notes.append(f"{why} for a mean: {_listed(names[small])}.")
        notes += self._overlap(crowd, int(is_shown.sum())) + self._held_back()
        if usable > 2:
            notes.append(
                f"Each p_value is for its own row. To allow for the {usable - 1} comparisons, take only those under "
                f"{about(0.05 / (usable - 1))} as significant at 5% (Bonferroni)."
            )
        return [*notes, self._scope()]

    def accuracy(
        self,
        means: Means,
        estimates: Estimates,
        differences: Estimates | None,
        is_compared: NDArray[np.bool_],
    ) -> list[Accuracy]:
        margin = max(rough(2 * means.units_deviation), 0.5)
        lines = [Accuracy(column="units", margin=margin, description=f"Within ±{about(margin)} (95%).")]
        if means.is_usable.any():
            lines.append(_accuracy("mean", estimates, means.is_usable, ""))
        if differences and is_compared.any():
            share = np.median((means.noise / (means.noise + means.sampling + 1e-300))[means.is_usable])
            smallest = DETECTABLE * np.median(differences.error[is_compared])
            more = (
                f" An effect of about {about(smallest)} would be detected four times in five. "
                f"Noise is about {share:.0%} of the variance, and sampling the rest."
            )
            lines.append(_accuracy("difference", differences, is_compared, more))
        return lines

    def _subject(self) -> str:
        value, per = self.figures.value, self.figures.per
        if per:
            return (
                f"mean is the ratio of two totals over a group's {self.unit}s: {value.title} to {per.title}."
            )
        start = f"the share of {self.unit}s" if self.is_rate else f"the average of each {self.unit}'s"
        left_out = f" A {self.unit} with only NULL values is left out." if value.can_be_null else ""
        return f"mean is {start} {value.title}.{left_out}"

    def _own_cap(self) -> str:
        if not (span := self.figures.value.span).is_capped:
            return ""
        return (
            f"It compares capped means, as --cap asks: a {self.unit}'s figure counts as at most {span.high:,.15g}. "
            "The intervals are for those means."
        )

    def _caps(self, means: Means, denominators: Means | None) -> str:
        capped = [each for each in (denominators, means) if each and each.tails]
        if not capped:
            return ""
        if denominators:
            parts = (
                ("denominator", denominators),
                ("numerator, less a rough ratio times the denominator,", means),
            )
            cuts = ", and its ".join(f"{name} {_limits(each)}" for name, each in parts if each.tails)
            start = f"It compares capped ratios: a {self.unit}'s {cuts}."
        elif self.figures.value.span.is_capped:
            start = f"A figure also {_limits(means)}."
        else:
            start = f"It compares capped means: a {self.unit}'s figure {_limits(means)}."
        count, margin = max(_capped_units(each, means.is_usable) for each in capped)
        if count > margin:
            how_many = f"About {about(round(count))} figures were capped."
        else:
            how_many = f"Few figures or none were capped: at most about {about(math.ceil(count + margin))}."
        assumption = "Intervals allow for them, if they are no larger than the rest of the tail suggests."
        return f"{start} {how_many} {assumption}"

    def _overlap(self, crowd: Crowd, groups: int) -> list[str]:
        if self.figures.one_group:
            return []
        start = f"A {self.unit} with rows in several groups has a figure in each"
        if crowd.most_groups == 1:
            return [f"{start}, and is shared between them."]
        fewer = (
            f" One in more than {crowd.most_groups} has less weight." if crowd.most_groups < groups else ""
        )
        return [f"{start}, and the intervals allow for that.{fewer}"]

    def _held_back(self) -> list[str]:
        if self.figures.listing:
            return []
        if self.threshold is None:
            return ["With no delta to find others, the groups are those that the profile found."]
        return [
            f"Groups with under about {about(math.ceil(self.threshold))} {self.unit}s are held back. Declaring "
            "the values in dither.toml shows them all, and leaves more of the budget for the figures."
        ]

    def _scope(self) -> str:
        return (
            f"Intervals (95%) and p-values allow for noise and for sampling, with {self.unit}s as independent draws. A "
            "difference is an effect only if the groups were assigned at random."
        )


def _capped_units(means: Means, is_usable: NDArray[np.bool_]) -> tuple[float, float]:
    """How many figures were beyond a cap, and the margin of that."""
    count = sum(float(tail.units[is_usable].sum()) for tail in means.tails)
    return max(count, 0), max(2 * means.tails[0].deviation * math.sqrt(len(means.tails) * is_usable.sum()), 1)


def _limits(means: Means) -> str:
    ends = zip(("at least", "at most"), means.knots.caps, means.knots.can_pass, strict=True)
    return "counts as " + " and ".join(f"{words} {cap:,.15g}" for words, cap, can_pass in ends if can_pass)


def _listed(names: NDArray[np.object_]) -> str:
    more = f" and {names.size - _MOST_NAMED:,} more" if names.size > _MOST_NAMED else ""
    return f"the group{'s' if names.size > 1 else ''} {', '.join(names[:_MOST_NAMED])}{more}"


def _accuracy(column: str, estimates: Estimates, given: NDArray[np.bool_], more: str) -> Accuracy:
    margin = float(np.median((estimates.high - estimates.low)[given])) / 2
    if not math.isfinite(margin):
        return Accuracy(column=column, margin=None, description=f"Intervals have an open end.{more}")
    within = "Typically within" if given.sum() > 1 else "Within"
    return Accuracy(
        column=column, margin=rough(margin, 3), description=f"{within} ±{about(margin, 3)} (95%).{more}"
    )
