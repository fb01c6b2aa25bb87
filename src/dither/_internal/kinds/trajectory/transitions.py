"""Measuring the routes between zones. `measurements` has the privacy argument.

Most cells of a table between zones are far below the noise. So each table is first fitted by a law of gravity, in
which flows grow with the zones' weights and fall with distance, and cells depart from that as far as they stand out.
"""

from functools import partial

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.core.mechanisms import Noisy
from dither._internal.kinds.trajectory.curves import Curve, whole_octaves
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import Contexts
from dither._internal.kinds.trajectory.routes import MAX_VISITS, Routes
from dither._internal.kinds.trajectory.trusted.handles import Walks
from dither._internal.kinds.trajectory.weighted_draws import normalised
from dither._internal.postprocess.shrinkage import nearest, scaled_to, shrunk

ENDS, PAIRS, VISITS = "where trips start and end", "start and end pairs", "zones in a trip"
RETURNS, MOVES = "moves straight back", "moves between zones"

_POWERS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)  # of distance
_FIRST_PART = 0.6  # of the step for moves, where some may go to the second order
_CLEAR, _ENOUGH, _MOST_CONTEXTS = 8, 0.25, 512


def nearness(x: Floats, y: Floats) -> list[Floats]:
    """For each power, the mean of distance to minus that power between two zones. A row has one zone's samples."""
    zones, samples = x.shape
    spread = np.sqrt(x.var(axis=1) + y.var(axis=1)).repeat(samples) + 1e-6
    gaps = np.hypot(x.ravel()[:, None] - x.ravel(), y.ravel()[:, None] - y.ravel())
    logs = np.log(gaps + np.minimum(spread[:, None], spread) / 2)
    return [
        np.exp(-power * logs).reshape(zones, samples, zones, samples).mean(axis=(1, 3)) for power in _POWERS
    ]


def measure_routes(
    measurer: TripMeasurer, walks: Walks, weights: Floats, near: list[Floats], hopping: bool, second: bool
) -> Routes:
    """`weights` is each zone's share of the points. `second` allows the second order."""
    pairs = _pairs(measurer, walks, weights, near)
    near = near if hopping else near[-1:]  # a path can only lead into a zone that is close by
    visits = measurer.curve(walks.sizes, partial(whole_octaves, MAX_VISITS), VISITS, Curve.between(0.5, 4.5))
    returns = measurer.measure(walks.returns(measurer.meter.norm), RETURNS)
    zones, norm = walks.symbols, measurer.meter.norm
    grams, part = walks.grams(Contexts(zones), norm), _FIRST_PART if second else 1
    noisy = measurer.measure(grams, MOVES, part)
    seen, deviation = _rows(noisy, zones)[:zones], float(noisy.deviation[0])
    flows = _flows(seen, deviation, weights, near)
    count = min((flows > _CLEAR * deviation).sum(), _MOST_CONTEXTS)
    busy = np.sort(np.argsort(-flows.T.ravel(), kind="stable")[:count])
    if not second or flows.T.ravel()[busy].sum() <= _ENOUGH * flows.sum():
        busy = busy[:0]
    if second and not busy.size:
        again = measurer.measure(grams, MOVES, 1 - part)
        trust = deviation**2 / (deviation**2 + again.deviation[0] ** 2)
        flows = _flows(
            seen + trust * (_rows(again, zones)[:zones] - seen), deviation * np.sqrt(1 - trust), weights, near
        )
    turning = _turning(returns, flows)
    informed = _informed(measurer, walks, flows, turning, busy) if busy.size else np.zeros((0, zones))
    return Routes(pairs, visits, flows, turning, busy, informed)


def _rows(noisy: Noisy, zones: int) -> Floats:
    return noisy.values.reshape(-1, zones + 1)[:, :zones]


def _pairs(measurer: TripMeasurer, walks: Walks, weights: Floats, near: list[Floats]) -> Floats:
    zones = walks.symbols
    noisy = measurer.measure(walks.ends(measurer.meter.norm), ENDS)
    seen = noisy.values.reshape(2, zones)
    guess = scaled_to(seen, np.tile(weights, (2, 1)))
    starts, ends = normalised(shrunk(seen, guess, noisy.deviation[0]) + 1e-6 * weights)
    noisy = measurer.measure(walks.pairs(), PAIRS)
    seen = noisy.values.reshape(zones, zones)
    laws = [
        stay * np.diag(starts) + (1 - stay) * starts[:, None] * normalised(ends * each)
        for each in near
        for stay in (0, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
    ]
    pairs = shrunk(seen, nearest(seen, laws), noisy.deviation[0]) + 1e-9 * np.outer(starts, ends)
    for _ in range(10):
        pairs = starts[:, None] * normalised(normalised(pairs.T).T * ends)
    return np.asarray(pairs)


def _flows(seen: Floats, deviation: float, weights: Floats, near: list[Floats]) -> Floats:
    """A walk never stays in its zone, as a stay counts as one visit."""
    away = 1 - np.eye(weights.size)
    laws = [weights[:, None] * normalised(weights * each * away) for each in near]
    flows: Floats = (shrunk(seen, nearest(seen, laws), deviation) + 1e-3 * deviation * laws[-1]) * away
    return flows


def _turning(returns: Noisy, flows: Floats) -> float:
    """The measured odds of going straight back, over those that the first order would give."""
    expected = np.clip((flows * normalised(flows).T).sum() / max(flows.sum(), 1e-300), 0.01, 0.99)
    doubt = 2 * returns.deviation[0] + 1e-9
    on, back = np.maximum(returns.values, 0) + doubt * np.array([1 - expected, expected])
    return float(np.clip(back / on * (1 - expected) / expected, 0.01, 100))


def _informed(measurer: TripMeasurer, walks: Walks, flows: Floats, turning: float, busy: Indices) -> Floats:
    zones = walks.symbols
    here, before = np.divmod(busy, zones)
    contexts = Contexts(zones, list(zip(here.tolist(), before.tolist(), strict=True)))
    noisy = measurer.measure(walks.grams(contexts, measurer.meter.norm), MOVES, 1 - _FIRST_PART)
    seen, chances = _rows(noisy, zones)[zones + 1 :], normalised(flows)[here]
    chances[np.arange(busy.size), before] *= turning
    guess = scaled_to(seen, flows[before, here][:, None] * normalised(chances))
    return normalised((shrunk(seen, guess, noisy.deviation[0]) + 1e-9 * chances) * (chances > 0))
