"""The smallest effect that a comparison could detect, from public facts alone."""

import math
from dataclasses import dataclass
from fractions import Fraction

from dither._internal.core.mechanisms import PreviewMeter
from dither._internal.core.release import Accuracy
from dither._internal.kinds.compare import caps, groups
from dither._internal.kinds.compare.figures import Figures
from dither._internal.kinds.compare.inference import DETECTABLE
from dither._internal.kinds.compare.label_notes import about
from dither._internal.kinds.compare.means import PILOT_SHARES, USABLE
from dither._internal.spec import Loss, rough

_EXAMPLE_SIZES = (100, 1_000, 10_000, 100_000)
_LIGHT_REACH = 4.5  # standard deviations from the centre to a cap, where tails are light
_GLANCE = 0.05  # the usual share for finding the centre
_USUAL_CELLS = 14  # for each group
_PROFILED_DEVIATIONS = 5  # in the range of a profile, which holds nearly all values


@dataclass(frozen=True)
class Preview:
    """What noise a cost would buy. It takes each unit to be in one group."""

    figures: Figures
    unit: str
    cell_noise: float  # the standard deviation in each cell of a group
    look_noise: float  # and in each bin of the histogram that caps are chosen from
    threshold: float | None  # the units that a group needs to be found
    noise_name: str

    @classmethod
    def of(cls, figures: Figures, unit: str, cost: Loss, selects: bool) -> "Preview":
        meter = PreviewMeter(cost)
        share = 1 - (groups.SELECTION_SHARE if selects else groups.SIZES_SHARE)
        share *= 1 if figures.one_group else 1 - groups.OVERLAP_SHARE
        share *= 1 - 2 * PILOT_SHARES[1] if figures.per else 1
        look = meter.multiplier(cost.amount * Fraction(share * caps.TAILS_SHARE))
        if figures.per or not figures.value.span.is_binary:
            share *= (1 - _GLANCE) * (1 - caps.TAILS_SHARE)
        threshold = groups.selection_threshold(meter, figures.one_group) if selects else None
        name = meter.calibrate(1, cost.amount).name
        return cls(figures, unit, meter.multiplier(cost.amount * Fraction(share)), look, threshold, name)

    @property
    def _is_binary(self) -> bool:
        return self.figures.value.span.is_binary and not self.figures.per

    @property
    def least_group(self) -> int:
        """The units that a group needs to be given a mean."""
        return max(2, math.ceil(USABLE * self.cell_noise * math.sqrt(2 if self._is_binary else _USUAL_CELLS)))

    @property
    def units_needed(self) -> int:
        """For two groups, and to see where the figures lie."""
        is_bounded = self.figures.value.span.is_bounded and not self.figures.per
        to_see = 0 if is_bounded else (25 if self.figures.per else 14) * self.look_noise
        return math.ceil(max(2 * self.least_group, 2 * (self.threshold or 0), to_see))

    @property
    def mechanisms(self) -> list[str]:
        steps = (
            []
            if self.threshold is None
            else [f"choose which groups to show: {self.noise_name} with a threshold"]
        )
        steps += [] if self._is_binary else [f"choose the caps: {self.noise_name}"]
        return [*steps, f"measure each group: {self.noise_name}"]

    def error(self, size: float) -> float:
        """Of a difference between two groups of this size, in standard deviations of one unit's figure."""
        if self._is_binary:  # at a rate of a half, both cells are one deviation from the mean
            return math.sqrt(2 * (size + 2 * self.cell_noise**2)) / size
        at_caps = 2 * (_LIGHT_REACH * caps.CAP_NOISE * self.cell_noise) ** 2
        return math.sqrt(2 * (size + max(at_caps, 2 * caps.FREE_NOISE * size))) / size

    def accuracy(self, size: float | None, profiled: tuple[float, float] | None) -> Accuracy:
        """`size` is that of a group, and `profiled` the range of the figures, if those are public."""
        if size and size < self.least_group:
            small = f"Groups of {about(size)} {self.unit}s are too small: a mean needs {self.least_group:,}."
            return Accuracy(column="difference", margin=None, description=small)
        examples = [each for each in _EXAMPLE_SIZES if each >= self.least_group] or [self.least_group]
        first, *others = [size] if size else examples
        deviation, basis = self._deviation(profiled)

        def effect(units: float) -> str:
            return about(DETECTABLE * self.error(units) * (deviation or 1))

        measure = "" if deviation else f" times the standard deviation of a {self.unit}'s figure"
        cases = [f"about {effect(first)}{measure}, with {about(first)} {self.unit}s in each group"]
        cases += [f"{effect(units)} with {about(units)}" for units in others]
        sentences = [
            f"The smallest effect that would be detected four times in five (p < 0.05) is {'; '.join(cases)}.",
            basis,
            "" if size else "Set unit.population, or buy a profile, for your own size.",
        ]
        margin = rough(1.96 * self.error(size) * deviation, 3) if size and deviation else None
        return Accuracy(column="difference", margin=margin, description=" ".join(filter(None, sentences)))

    def _deviation(self, profiled: tuple[float, float] | None) -> tuple[float | None, str]:
        """Of one unit's figure, and a sentence on where that comes from."""
        span = self.figures.value.span
        widest = (span.high - span.low) / 2
        if self.figures.per:
            return None, "That figure is (numerator - ratio * denominator) / the mean denominator."
        if self._is_binary:
            return widest, "That is at a rate of 50%. At 10% it is about 0.6 of this."
        if profiled and 0 < (likely := (profiled[1] - profiled[0]) / _PROFILED_DEVIATIONS) < widest:
            return (
                likely,
                f"That takes a standard deviation of {about(likely)}, from the range in the profile.",
            )
        if span.is_bounded:
            return (
                widest,
                f"That is for a standard deviation of {about(widest)}, the most that the bounds allow.",
            )
        return None, "A long tail can make it up to half as large again."
