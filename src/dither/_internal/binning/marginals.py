"""Measuring a marginal, with less noise where a unit's rows are spread over its cells.

Gaussian noise need only hide a unit's L2 length. A hundred rows in one cell have a length of 100, but spread over 25
cells they have one of 20. So the typical length is measured first, and units are held to a little more than that.

Every marginal starts from the same weight for each unit, which is what makes marginals agree. Holding a unit to a
length lowers its weight in that marginal alone. The limit is set so that little weight is lost, and the counts are
scaled back up to the common total.

Privacy. There are two mechanisms, whose costs add up to the amount given. Both add noise to a sum over units that
`Vectors.bounded` has held to its sensitivity. The limit of the second is post-processing of the first.
"""

import math
from fractions import Fraction

import numpy as np

from dither._internal.core.bounding import Coded, Vectors
from dither._internal.core.mechanisms import Meter, Noisy

_LEAST_CAP = 4  # with fewer rows for each unit, the saving would not pay for finding the length
_LENGTH_SHARE = Fraction(1, 16)
_SHORTEST = 1 / 32  # of the cap
_USUAL_LIMIT = 0.4  # of the cap
_SLACK = 1.3  # the limit, as a multiple of the typical length
_HARMLESS = 0.01  # the share of rows that noise may misplace before any bias is accepted to lessen it
_KEPT, _KEPT_DEVIATION = 0.92, 0.07  # the share of weight that such a limit tends to leave


def _may_spread(cap: int, meter: Meter) -> bool:
    """Whether a marginal can have less noise than the cap on rows calls for."""
    return meter.norm == 2 and cap >= _LEAST_CAP


def likely_limit(cap: int, meter: Meter) -> float:
    """The length to which units will be held, as best it can be told before any measurement."""
    return _USUAL_LIMIT * cap if _may_spread(cap, meter) else cap


def measure_marginal(
    data: Coded, variables: tuple[int, ...], rows: float, meter: Meter, amount: Fraction, purpose: str
) -> Noisy:
    """Noisy counts, flattened, for exactly `amount`. `rows` is a noisy count of the records' weight."""
    cells = math.prod(data.sizes[variable] for variable in variables)
    misplaced = 0.4 * cells * meter.multiplier(amount) / rows  # by the noise, for each row of the limit
    harmless = _HARMLESS / max(misplaced, 1e-300)
    if not _may_spread(data.cap, meter) or harmless >= data.cap:
        return meter.add_noise(data.marginal(variables), amount, purpose)
    units, for_length = data.unit_marginals(variables), amount * _LENGTH_SHARE
    limit = max(_SLACK * _typical_length(units, data.cap, rows, meter, for_length), harmless)
    if limit >= data.cap:
        return meter.add_noise(data.marginal(variables), amount - for_length, purpose)
    noisy = meter.add_noise(units.bounded(limit, 2), amount - for_length, purpose)
    kept = _kept_share(noisy, rows)
    return Noisy(noisy.values / kept, noisy.noise, noisy.step / kept)


def limit_of(noisy: Noisy, data: Coded, meter: Meter, amount: Fraction) -> float:
    """The rows in one cell that the noise of such a measurement hides, which predicts that of the next."""
    return float(noisy.deviation[0]) / meter.multiplier(amount) if _may_spread(data.cap, meter) else data.cap


def _typical_length(units: Vectors, cap: int, rows: float, meter: Meter, amount: Fraction) -> float:
    """The geometric mean over rows of their unit's length. Doubt raises it, since too low a limit is a bias."""
    lengths = np.geomspace(_SHORTEST * cap, cap, 41)
    ranks = units.length_ranks(lengths).bounded(cap, 1)
    noisy = meter.add_noise(ranks, amount, "see how a unit's rows spread")
    rank = (noisy.values[0] + 0.5 * noisy.deviation[0]) / rows
    return float(np.interp(rank, np.linspace(-1, 1, lengths.size), lengths))


def _kept_share(noisy: Noisy, rows: float) -> float:
    """The share of the weight that a limit left, going by the noisy total and by what is usual."""
    variance = noisy.values.size * (noisy.deviation[0] / rows) ** 2
    trust = _KEPT_DEVIATION**2 / (_KEPT_DEVIATION**2 + variance)
    return float(np.clip(_KEPT + trust * (noisy.values.sum() / rows - _KEPT), 0.25, 1))
