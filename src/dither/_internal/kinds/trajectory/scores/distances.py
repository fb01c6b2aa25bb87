"""How far synthetic trips are from real ones. Cells are a uniform grid over the real points."""

from dataclasses import dataclass

import numpy as np

from dither._internal.arrays import Floats, Indices
from dither._internal.kinds.trajectory.partitions import Region
from dither._internal.kinds.trajectory.scores.patterns import (
    Supports,
    grams,
    largest_gap,
    pattern_errors,
    predicted,
    supports,
    variation,
)
from dither._internal.kinds.trajectory.tracks import Tracks

_SPARED = 0.005  # of the real points on each side, so that strays do not stretch the grid
_DENSITY, _ENDS, _PATTERNS = 32, 6, 16  # cells a side
_QUERIES = 200
_SYMBOLS = 10_000  # the rarer ones count as one


@dataclass(frozen=True)
class Scored:
    distances: dict[str, float]
    prediction: dict[str, float]  # the share guessed right: from_real, from_synthetic, baseline
    supports: tuple[Supports, Supports]
    region: Region | None = None
    alphabet: tuple[str, ...] = ()


def score_movement(real: Tracks, made: Tracks) -> Scored:
    region = Region.around(real.lon, real.lat, _SPARED)
    placed = [region.fractions(each.lon, each.lat) for each in (real, made)]

    def coded(side: int) -> list[Tracks]:
        return [each.coded(_cells(*at, side)) for each, at in zip((real, made), placed, strict=True)]

    distances = {
        "density": variation(*(each.code for each in coded(_DENSITY))),
        "trips": variation(*(_ends(each, _ENDS**2 + 1) for each in coded(_ENDS))),
        "points": largest_gap(real.sizes, made.sizes),
        "length": largest_gap(real.geometry.length, made.geometry.length),
        "diameter": largest_gap(real.geometry.diameter, made.geometry.diameter),
        "range_queries": _range_error(real, made, placed),
    }
    walks = [each.visits() for each in coded(_PATTERNS)]
    return Scored(*_as_sequences(walks[0], walks[1], _PATTERNS**2 + 1, distances), region=region)


def score_symbols(real: Tracks, made: Tracks) -> Scored:
    ranked = real.symbols[np.argsort(-np.bincount(real.code), kind="stable")[:_SYMBOLS]].tolist()
    codes = len(ranked) + 1
    real, made = (each.spelled(ranked, other=codes - 1) for each in (real, made))
    distances = {
        "density": variation(real.code, made.code),
        "trips": variation(_ends(real, codes), _ends(made, codes)),
        "points": largest_gap(real.sizes, made.sizes),
        "transitions": variation(grams(real, 2, codes)[0], grams(made, 2, codes)[0]),
    }
    return Scored(*_as_sequences(real, made, codes, distances), alphabet=(*ranked, "(other)"))


def _as_sequences(
    real: Tracks, made: Tracks, codes: int, distances: dict[str, float]
) -> tuple[dict[str, float], dict[str, float], tuple[Supports, Supports]]:
    """Half the real trips teach the model that the synthetic one is compared with, and the others test both."""
    found = supports(real, codes), supports(made, codes)
    missed, off = pattern_errors(*found)
    taught, tested = (real.where(real.trip % 2 == half) for half in (0, 1))
    prediction = {
        "from_real": predicted(taught, tested, codes),
        "from_synthetic": predicted(made, tested, codes),
        "baseline": predicted(taught, tested, codes, depth=0),
    }
    lost = max(prediction["from_real"] - prediction["from_synthetic"], 0)
    return distances | {"patterns": missed, "pattern_support": off, "next_location": lost}, prediction, found


def _cells(across: Floats, up: Floats, side: int) -> Indices:
    """All that is outside is one more cell."""
    inside = (np.abs(across - 0.5) < 0.5) & (np.abs(up - 0.5) < 0.5)
    return np.where(inside, np.floor(across * side) * side + np.floor(up * side), side**2).astype(np.int64)


def _ends(tracks: Tracks, codes: int) -> Indices:
    return np.add(tracks.code[tracks.starts] * codes, tracks.code[tracks.ends])


def _range_error(real: Tracks, made: Tracks, placed: list[tuple[Floats, Floats]]) -> float:
    """The mean relative error in the share of trips that enter a box. Shares under 1% count as 1% in dividing."""
    generator = np.random.default_rng(0)
    boxes = np.hstack([generator.random((_QUERIES, 2)), generator.uniform(0.02, 0.2, (_QUERIES, 2))])

    def entering(tracks: Tracks, across: Floats, up: Floats) -> Floats:
        inside = ((np.abs(across - x) < wide) & (np.abs(up - y) < high) for x, y, wide, high in boxes)
        return np.array([np.logical_or.reduceat(points, tracks.starts).mean() for points in inside])

    truth, found = entering(real, *placed[0]), entering(made, *placed[1])
    return float(np.mean(np.abs(found - truth) / np.maximum(truth, 0.01)))
