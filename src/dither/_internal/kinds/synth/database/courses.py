"""Quantities that move by small steps along a history, such as an age or a running total.

A table of each row against the one before would let them jump about within its cells. So the model holds the first
value and the change from row to row.

Privacy. A change follows from two rows of one unit (`bounding.siblings`). Each measurement is a marginal of the
weighted records, in bins that follow from earlier noisy outputs. The rest is post-processing.
"""

from fractions import Fraction

import numpy as np
from pydantic import PositiveFloat

from dither._internal.arrays import Floats, tally
from dither._internal.binning.leaves import Leaves
from dither._internal.binning.marginals import measure_marginal
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.bounding.siblings import Siblings
from dither._internal.core.mechanisms import Meter
from dither._internal.graphical.least_squares import deviation_of
from dither._internal.kinds.synth.database.histories import leaves_of
from dither._internal.kinds.synth.database.scales import MAGNITUDES, WHOLE_NUMBERS
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.postprocess.saved_model import Stored

_SMALL = 0.8  # the share of changes that must be within half of the column's interquartile range
_SURE, _CLEAR, _FAINT = 7, 3.2, 1.5  # deviations
_BOTH_WAYS = 0.02  # of the changes
_TRIALS, _ROUNDS = 20_000, 12
_PURPOSE = "see how values change along a history"


class Course(Stored):
    step: PositiveFloat
    ends: tuple[float, float]  # of the variable
    first: Decoder  # the variable's own, under another name
    change: Decoder  # in steps

    def first_shares(
        self, changes: Floats, siblings: Siblings, typical: Floats, generator: np.random.Generator
    ) -> Floats:
        """Of the first rows' cells, such that all rows together come out like the `typical` ones.

        This is Richardson-Lucy deconvolution, on trials that each add some row's change so far to a typical value.
        """
        so_far = generator.choice(siblings.running(np.nan_to_num(changes)), _TRIALS) * self.step
        firsts, cell = generator.choice(typical, _TRIALS), np.array(self.first.cell)
        before, after = (cell[leaves_of(self.first, each)] for each in (firsts, firsts + so_far))
        size, is_within = (
            cell.max() + 1,
            (firsts + so_far >= self.ends[0]) & (firsts + so_far <= self.ends[1]),
        )
        moves = tally([before, after], [size, size], is_within * 1.0).reshape(size, size)
        wanted = np.bincount(before, minlength=size) / _TRIALS
        moves, shares = moves / np.maximum(wanted * _TRIALS, 1)[:, None], wanted
        for _ in range(_ROUNDS):
            shares = shares * (moves @ (wanted / (shares @ moves + 1e-12))) + 1e-6 * wanted
        return np.asarray(shares / shares.sum())

    def values(self, firsts: Floats, changes: Floats, siblings: Siblings, typical: Floats) -> Floats:
        """`typical` are sorted values that the variable's own model drew.

        A walk that goes both ways would spread ever wider, so its values take those of the same rank.
        """
        steps = np.where(siblings.first, np.rint(firsts / self.step), changes)
        values = siblings.running(np.nan_to_num(steps)) * self.step
        if min((changes > 0).sum(), (changes < 0).sum()) > _BOTH_WAYS * np.count_nonzero(
            np.nan_to_num(changes)
        ):
            _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks = (np.cumsum(counts) - counts / 2) / values.size
            return np.asarray(typical[(ranks * typical.size).astype(np.intp)][place])
        low, high = (siblings.each(function, values) for function in (np.minimum, np.maximum))
        # Its whole group moves back.
        past = np.maximum(high - self.ends[1], 0) - np.maximum(self.ends[0] - low, 0)
        return np.asarray(np.clip(values - np.rint(past / self.step) * self.step, *self.ends).round(9))


def runs_a_course(
    records: Records, name: str, reach: float, rows: float, meter: Meter, amount: Fraction
) -> bool:
    """Whether its changes are small, or never down. `name` holds them in steps, and `reach` is what counts as small."""
    cells = Cells(np.zeros(0), np.array([-np.inf, -reach - 1, -1, 0, reach, np.inf]))
    noisy = measure_marginal(records.coded([(name, cells)]), (0,), rows, meter, amount, _PURPOSE)
    (far_down, down, same, up, far_up), deviation = noisy.values[:-2], deviation_of(noisy)
    near, far = down + up, far_down + far_up
    is_small = near > _CLEAR * deviation and far < max((1 - _SMALL) * (near + far), 2 * deviation)
    only_rises = up + far_up > _SURE * deviation and down + far_down < min(3 * deviation, (up + far_up) / 10)
    return bool((is_small and near + same > _SURE * deviation) or only_rises)


def measure_changes(
    records: Records, name: str, most: float, rows: float, meter: Meter, amount: Fraction
) -> Leaves:
    """By sign and magnitude. A side on which no bin is clear has none, so that what never falls does not."""
    upper = MAGNITUDES[(MAGNITUDES >= 0) & (max(most, 1) >= MAGNITUDES)]
    cells = Cells(np.zeros(0), np.concatenate([-upper[::-1] - 1, upper]))
    noisy = measure_marginal(records.coded([(name, cells)]), (0,), rows, meter, amount, _PURPOSE)
    counts, deviation = noisy.values[:-2], deviation_of(noisy)
    is_clear, side = counts > _CLEAR * deviation, np.sign(cells.edges[1:])
    is_clear[np.argmax(counts)] = True
    is_beside = (np.convolve(is_clear, np.ones(3), "same") > 0) & np.isin(side, side[is_clear])
    mass = np.where(is_clear | (is_beside & (counts > _FAINT * deviation)), np.maximum(counts, deviation), 0)
    return Leaves(WHOLE_NUMBERS, cells, np.append(mass, [0, 0]), np.full(cells.size, deviation**2))
