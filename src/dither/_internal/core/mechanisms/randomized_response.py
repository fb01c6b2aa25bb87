"""Randomized response, for two categories or more."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

from dither._internal.core.mechanisms.mechanism import Pure
from dither._internal.core.mechanisms.values import Answers
from dither._internal.core.noise import Source, randomized_response
from dither._internal.errors import InputError
from dither._internal.spec import odds_down


class RandomizedResponse(Pure[Answers]):
    """Each answer, kept with odds exp(epsilon) against each other category.

    Privacy. The odds are rounded down to a rational, so changing one answer changes the chance of any report by a
    factor of at most exp(epsilon). That protects what a respondent said, and not that they took part: there is
    one report for each. In a project the respondents are therefore a public list, on which an absent unit has a
    default answer. Adding or removing a unit then changes one answer, and costs the same epsilon.
    """

    name = "randomized response"
    takes = (Answers,)
    _accuracy = "Each count that `estimate` makes from the reports is within ±{margin} (95%)."

    @cached_property
    def _odds(self) -> Fraction:
        return odds_down(self._epsilon)

    def estimate(self, reports: Sequence[Any], categories: Sequence[Any] = (False, True)) -> list[float]:
        """An unbiased count of the true answers in each category. This is post-processing, and is free."""
        seen, odds = Counter(reports), float(self._odds)
        if not seen.keys() <= set(categories):
            raise InputError("Some reports are not among these categories. Give those that the answers had.")
        return [
            (seen[kind] * (odds + len(categories) - 1) - len(reports)) / (odds - 1) for kind in categories
        ]

    def _margin(self, private: Answers, miss: float) -> float:
        """Hoeffding's inequality, for a sum of one coin for each respondent."""
        scale = float((self._odds + len(private.categories) - 1) / (self._odds - 1))
        return scale * math.sqrt(private._values.size * math.log(2 / miss) / 2)

    def _sample(self, source: Source, private: Answers) -> Any:
        said = randomized_response(source, self._odds, private._values.ravel(), len(private.categories))
        reports = [private.categories[code] for code in said]
        return reports if private._values.ndim else reports[0]
