"""Totals with intervals, from sums that were measured by size class. All of this is post-processing.

The smallest class is measured well in every cell. Each larger class is worth more and has fewer units, so its noise
would swamp a cell. Those are judged over all cells together (`tails`), and then shared out: a cell gets about its share
of the class below, moved towards its own measurement as far as the noise allows. A cell that does not fit that pattern
is judged by itself.
"""

from dataclasses import dataclass, replace

import numpy as np

from dither._internal.arrays import Floats
from dither._internal.core.accounting import Gaussian
from dither._internal.core.mechanisms import Noisy
from dither._internal.postprocess.tails import HEAVY, SHARP_END, UNBOUNDED, Counts, plausible
from dither._internal.postprocess.totals import Tail, Totals

_DRIFTS = np.array([0.15, 0.25, 0.4, 0.65, 1.0, 1.6])  # by how much of itself a share may change in one class
_FIRST_DRIFT = 0.4
_FADING = 0.6  # of the drift, in each class that noise hides
_ODD, _ODD_DRIFT = (
    0.06,
    1.0,
)  # the chance that a cell starts to drift by more than the others, and by how much
_TILT = 0.15  # by how much of itself a share may change in one class, in a cell that is e times as large
_RARE = 0.3  # units expected in a cell and class
_MISFIT = {False: 3.7, True: 6.0}  # what Gaussian and Laplace noise pass once in 10,000 times
_FEW = 15  # deviations; with fewer units than this no tail can be seen, and so none can be continued
_MOST_MISFITS = 100


@dataclass(frozen=True)
class Layers:
    """What `Vectors.by_size` measured, in units of each class's size."""

    first: Floats  # by cell
    later: Floats  # by sign, class and cell
    sizes: Floats
    deviations: Floats  # by class
    laplace: bool
    unit: float  # what one large unit typically adds to all cells together
    entry: float  # and to each cell that it is in
    is_long: bool = False  # whether a long tail was seen beforehand
    heavy: float = HEAVY  # the index of the heaviest tail that is expected
    smooth: bool = False  # whether the guess at cells' shares is steadier than their own first class
    whole: "Layers | None" = None  # all cells as one, if that was measured better than their sum shows
    sharp_end: float = SHARP_END  # the chance that nothing follows the first class

    @staticmethod
    def of(noisy: Noisy, sizes: Floats, signed: bool, spread: float = 1, norm: int = 1) -> "Layers":
        """`spread` is the number of cells that a large unit is typically in."""
        values = noisy.values.reshape(1 + (sizes.size - 1) * (1 + signed), -1)
        later = values[1:].reshape(1 + signed, sizes.size - 1, values.shape[1])
        deviations = np.full(sizes.size, max(noisy.deviation[0], 1e-9))
        entry = spread ** (-1 / norm)
        return Layers(
            values[0],
            later,
            sizes,
            deviations,
            not isinstance(noisy.noise, Gaussian),
            spread ** (1 - 1 / norm),
            entry,
        )

    def between(self, low: int, high: int) -> "Layers":
        """With all classes up to `low` merged into the first, and without those from `high` on."""
        worth = self.sizes[: low + 1] / self.sizes[low]
        merged = np.tensordot(worth[1:], self.later[:, :low], (0, 1))
        deviations = self.deviations[low:high].copy()
        deviations[0] *= np.sqrt(worth[0] ** 2 + len(merged) * (worth[1:] ** 2).sum())
        first = worth[0] * self.first + merged[0] - merged[1:].sum(axis=0)
        return replace(
            self,
            first=first,
            later=self.later[:, low : high - 1],
            sizes=self.sizes[low:high],
            deviations=deviations,
        )


def corrected(layers: Layers, shares: Floats, mass: float = 0) -> Totals:
    """Each cell's total over all classes.

    `shares` is a rough guess at how units are spread over the cells. `mass` is the absolute sum in the first class,
    if positive and negative amounts may have cancelled there.
    """
    totals, misfits = _shared_out(layers, shares / shares.sum(), mass)
    if totals.values.size == 1 or not misfits.any():
        return totals
    cells = np.argsort(-misfits, kind="stable")[: min(np.count_nonzero(misfits), _MOST_MISFITS)]
    assert totals.added is not None
    tails = list(totals.tails)
    for tail in tails:
        tail.parts[cells] = 0
    for cell in cells:
        alone = replace(layers, first=layers.first[[cell]], later=layers.later[:, :, [cell]], whole=None)
        own, _ = _shared_out(alone, np.ones(1), mass * shares[cell] / shares.sum())
        assert own.added is not None
        totals.values[cell], totals.deviation[cell], totals.added[cell] = (
            own.values[0],
            own.deviation[0],
            own.added[0],
        )
        tails += [replace(tail, cell=int(cell)) for tail in own.tails]
    return replace(totals, tails=tuple(tails))


def _shared_out(layers: Layers, shares: Floats, mass: float) -> tuple[Totals, Floats]:
    """The totals, and by how many deviations each cell is clearly above the pattern."""
    base, deviation, sizes = layers.sizes[0], layers.deviations[0], layers.sizes[1:]
    values, variances = base * layers.first, np.full(shares.size, (base * deviation) ** 2)
    misfits, added = np.zeros((2, shares.size))
    if not sizes.size:
        return Totals(values, np.sqrt(variances), layers.laplace), misfits
    starts = _starts(layers, shares, mass)
    pooled = [_pooled(layers, start, sign) for sign, start in enumerate(starts[: len(layers.later)])]
    units = [each.values[: each.last_clear + 1].sum() for each in pooled]
    seen = sum(each.seen(layers.sizes) for each in pooled)
    tails = []
    for sign, start, later, counts, own_units in zip(
        (1, -1), starts, layers.later, pooled, units, strict=False
    ):
        draws, clear = plausible(counts)[:, 1:], counts.last_clear
        likely = np.median(draws, axis=0)
        # A sum of skewed parts has a higher median than the sum of their medians. A guess never outweighs the rest.
        if (unseen := likely[clear:] @ sizes[clear:]) > 0:
            guess = np.median(draws[:, clear:] @ sizes[clear:])
            likely[clear:] *= np.clip(guess, 0, counts.seen(layers.sizes)) / unseen
        doubt = np.diff(np.quantile(draws, [0.05, 0.95], axis=0), axis=0)[0] * sizes
        cells = _by_cell(layers, start, shares, later, likely, doubt, clear)
        values += sign * cells.values
        variances += cells.variances
        added += cells.added
        misfits = np.maximum(misfits, cells.misfits)
        is_blind = layers.is_long and sum(units) < _FEW * counts.deviations[1] and own_units > sum(units) / 4
        most = 0 if is_blind else UNBOUNDED * (seen + 3 * base * counts.deviations[0])
        tails.append(Tail((draws - likely) @ sizes, cells.parts, most, sign))
    return Totals(values, np.sqrt(variances), layers.laplace, tuple(tails), added), misfits


def _starts(layers: Layers, shares: Floats, mass: float) -> list[Floats]:
    """What each cell's first class holds of either sign. Where noise or the other sign hides that, it is guessed."""
    deviation = layers.deviations[0]
    clear = np.maximum(np.abs(layers.first) - deviation, 0)
    cancelled = max(mass - clear.sum(), 0.1 * clear.sum() + deviation) / 2
    signed = [clear * (sign * layers.first > 0) for sign in (1, -1)]
    return [own + np.minimum(own.sum() * shares, deviation) + cancelled * shares for own in signed]


def _pooled(layers: Layers, start: Floats, sign: int) -> Counts:
    """The classes over all cells. Small cells would add more noise than units, so the large ones stand for them."""
    order = np.argsort(-start, kind="stable")
    held = np.cumsum(start[order]) / start.sum()
    last = int(np.argmax(np.where(held >= 0.95, held / np.sqrt(np.arange(1, held.size + 1)), 0)))
    later = layers.later[sign][:, order[: last + 1]].sum(axis=1) / held[last]
    deviations = layers.deviations * np.sqrt(last + 1) / held[last]
    if layers.whole and layers.whole.deviations[0] < deviations[0]:
        later, deviations = layers.whole.later[sign, :, 0], layers.whole.deviations
    return Counts(
        np.append(start.sum(), later),
        deviations,
        layers.laplace,
        layers.unit,
        layers.is_long,
        layers.heavy,
        sharp_end=layers.sharp_end,
    )


@dataclass(frozen=True)
class _Cells:
    values: Floats
    variances: Floats
    parts: Floats  # of the pooled error
    added: Floats
    misfits: Floats


def _by_cell(
    layers: Layers, start: Floats, guess: Floats, later: Floats, counts: Floats, doubt: Floats, clear: int
) -> _Cells:
    """A Kalman filter over the classes, whose state is each cell's share of a class and its total so far."""
    total, parts, added, misfits, odd = np.zeros((5, start.size))
    share, (covariance, variance) = start / start.sum(), np.zeros((2, start.size))
    share_variance = np.minimum(np.maximum(share, guess), layers.deviations[0] / start.sum()) ** 2 * (
        1 - share
    )
    drift, least = _FIRST_DRIFT, share / 2
    if layers.smooth:  # or a cell that noise made small gets a narrow interval just where it is most wrong
        least = np.maximum(least, guess)
    trend = np.log(guess) - share @ np.log(guess)
    classes = zip(layers.sizes[1:], layers.deviations[1:], later, np.maximum(counts, 0), doubt, strict=True)
    for k, (size, deviation, measured, count, weight) in enumerate(classes):
        likely = np.clip(np.maximum(share, least), 0, 1)
        # Units come in whole numbers. One that is too unlikely to be in a cell does not widen its interval.
        lumps = (
            count
            * likely
            * (1 - likely)
            * layers.entry
            * np.minimum(count * likely / layers.entry / _RARE, 1)
        )
        surprise, room = measured - count * share, likely**2 * (1 - likely)
        fixed = deviation**2 + lumps + count**2 * share_variance
        scaled = count**2 * room
        # Large units may favour large cells or small ones, which many cells can show together.
        tilt, weights = count * likely * trend, 1 / (fixed + drift**2 * scaled)
        share = share + likely * trend * ((weights * tilt) @ surprise) / (weights @ tilt**2 + _TILT**-2)
        surprise = measured - count * share
        if k <= clear:
            drift = _drift(surprise, fixed, scaled, drift)
        usual, fading = fixed + drift**2 * scaled, _FADING ** max(k - clear, 0)
        odd = _odd_chances(surprise, usual, usual + _ODD_DRIFT**2 * scaled, _ODD + 0.7 * odd)
        share_variance += fading**2 * (drift**2 + odd * _ODD_DRIFT**2) * room
        own = count**2 * share_variance + lumps
        spread = own + deviation**2
        clearness = surprise / np.sqrt(spread)
        misfits = np.maximum(misfits, np.where(clearness > _MISFIT[layers.laplace], clearness, 0))
        with_total, with_share = count * covariance + size * own, count * share_variance
        total += size * count * share + with_total * surprise / spread
        variance += 2 * size * count * covariance + size**2 * own - with_total**2 / spread
        covariance += size * with_share - with_total * with_share / spread
        share_variance -= with_share**2 / spread
        parts += weight * likely * deviation**2 / spread
        added += size * count * np.maximum(share, 0) * (k >= clear)
        share = share + with_share * surprise / spread
    parts = parts / doubt.sum() if doubt.any() else np.maximum(share, 0)
    return _Cells(total, np.maximum(variance, 0), parts, added, misfits)


def _drift(surprise: Floats, fixed: Floats, scaled: Floats, before: float) -> float:
    """How much shares change from class to class, going by these cells and by the class before."""
    variances = fixed + _DRIFTS[:, None] ** 2 * scaled
    misfit = (surprise**2 / variances + np.log(variances)).sum(axis=1) + (np.log(_DRIFTS / before) / 0.5) ** 2
    return float(np.sqrt(np.average(_DRIFTS**2, weights=np.exp((misfit.min() - misfit) / 2))))


def _odd_chances(surprise: Floats, usual: Floats, odd: Floats, before: Floats) -> Floats:
    """The chance that each cell is an odd one, given the variance of its surprise if it is not, and if it is."""
    against = (1 - before) / before * np.sqrt(odd / usual) * np.exp(surprise**2 * (1 / odd - 1 / usual) / 2)
    result: Floats = 1 / (1 + against)
    return result
