"""PrivTree's loss over all its outcomes, what one unit adds to each tally of trips, and replays of every method."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from support import assert_neighbours
from trips import clicks, commutes, trips_project

from dither._internal.core.mechanisms import Meter, privtree
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.trajectory.partitions import Contexts, Region, Span
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.spec import Loss
from dither.experimental import audit_replay

DEPTH = 3


def tree_chances(events, scale, decay):
    """Of every set of nodes that can split, with two symbols, from the definition."""
    ratio = math.exp(-1 / scale)

    def below(context):
        if len(context) > DEPTH:
            return {(): 1.0}
        counts = [
            sum(w for (*before, own), w in events.items() if (own, *before[: len(context)]) == (s, *context))
            for s in (0, 1)
        ]
        biased = max(min(counts) - (len(context) - 1) * decay, -decay)
        splits = ratio ** (1 - biased) / (1 + ratio) if biased <= 1 else 1 - ratio**biased / (1 + ratio)
        return {(): 1 - splits} | {
            (context, *tree): splits * chance for tree, chance in both(context).items()
        }

    def both(context):
        pairs = itertools.product(below((*context, 0)).items(), below((*context, 1)).items())
        return {a + b: p * q for (a, p), (b, q) in pairs}

    return {frozenset(tree): chance for tree, chance in both(()).items()}


def largest_losses(scale, decay):
    rng, losses = np.random.default_rng(0), []
    for size in (0, 2, 4, 8, 16):
        for _ in range(3):
            events = {
                (0, 0, 0, 0): 99,
                (0, 0, 0, 1): size,
                (0, 1, 0, 1): int(rng.integers(5)),
                (0, 0, 1, 1): int(rng.integers(5)),
            }
            one, other = (tree_chances(events | {(0, 0, 0, 1): size + more}, scale, decay) for more in (0, 2))
            losses += [math.log(other[tree] / one[tree]) for tree in one]
    return min(losses), max(losses)


def test_privtree_keeps_its_epsilon_and_would_not_with_half_the_noise():
    scale = 2 / privtree.share_of_epsilon(2, Fraction(1), "epsilon")
    low, high = largest_losses(scale, privtree.decay(2, scale))
    assert -1 / 3 - 1e-9 <= low < -0.3 and 0.5 < high <= 1
    assert (high - low) ** 2 / 8 <= Fraction(2, 9) and privtree.share_of_epsilon(
        2, Fraction(2, 9), "rho"
    ) <= Fraction(1, 3)
    assert largest_losses(scale / 2, privtree.decay(2, scale / 2))[1] > 1


@pytest.mark.slow
def test_privtree_is_drawn_as_defined():
    events = {(0, 0, 0, 0): 9, (0, 0, 0, 1): 7, (0, 1, 0, 1): 3, (1, 0, 1, 1): 2, (1, 0, 0, 0): 1}
    rows = np.array(list(events))
    histories = privtree.Histories(rows[:, :3], rows[:, 3], np.array(list(events.values())), 2, 1)
    meter = Meter(Loss("epsilon", Fraction(2000)), SeededSource(0))
    drawn = Counter(frozenset(meter.privtree(histories, 99, Fraction(1), "")) for _ in range(2000))

    def fits(scale):
        chances = {
            tree: p for tree, p in tree_chances(events, scale, privtree.decay(2, scale)).items() if p > 0.005
        }
        seen, expected = np.array([[drawn[tree], p] for tree, p in chances.items()]).T
        return chisquare(seen, expected * seen.sum() / expected.sum()).pvalue > 1e-3

    assert fits(Fraction(3)) and not fits(Fraction(2))


def tracks_of(units):
    """Units that are the same whichever others are there."""
    parts = []
    for number, unit in enumerate(units):
        own = np.random.default_rng(unit)
        trip = np.sort(own.integers(0, 1 + unit % 5 * 9, 1 + unit % 7 * 30))
        parts.append(
            pd.DataFrame({"unit": number, "trip": trip}).assign(
                lon=own.random(trip.size),
                lat=own.random(trip.size),
                code=own.integers(0, 4, trip.size),
                time=np.sort(own.random(trip.size)) * 1e5,
            )
        )
    rows = pd.concat(parts)
    arrays = {name: rows[name].to_numpy() for name in rows} | {
        "trip": rows.groupby(["unit", "trip"]).ngroup().to_numpy()
    }
    return Tracks(**arrays, symbols=np.array(list("abcd"), object))


def tallies(trips, norm):
    region, edges, wide = Region(0, 0, 1, 1), np.linspace(0, 1, 9), np.geomspace(0.1, 1e5, 30)
    walks, spelled = trips.through(region, edges), trips.spelled(["a", "c", "d"])
    vectors = [
        trips.count(), trips.sizes(wide), trips.paces(wide), trips.hours(wide), trips.departures(Span(0, 1e5), edges),
        trips.longitudes(edges, norm), trips.latitudes(edges, norm), trips.within(Region(0, 0, 0.5, 1)).density(region, edges, norm),
        *(trips.histogram(feature, wide) for feature in ("diameter", "winding", "leap")),
        walks.ends(norm), walks.pairs(), walks.returns(norm), walks.sizes(wide), walks.grams(Contexts(8, [(1, 2)]), norm),
        spelled.frequencies(), spelled.varieties(wide), spelled.grams(Contexts(3, [(0, 1), (0, 1, 2)])),
    ]  # fmt: skip
    return [each.bounded(1.5, norm) for each in vectors] + [trips.symbols(2, norm), spelled.histories(3, 4)]


@pytest.mark.slow
@pytest.mark.parametrize("norm", [1, 2])
def test_a_unit_adds_one_bounded_vector_whoever_else_is_there(norm):
    units = list(range(1, 13))
    whole, largest = tallies(Trips(tracks_of(units)), norm), 0
    for unit in units:
        rest = tallies(Trips(tracks_of([other for other in units if other != unit])), norm)
        alone = tallies(Trips(tracks_of([unit])), norm)
        largest = np.maximum(
            largest, [a._moved(a._reading(), b._reading()) for a, b in zip(whole, rest, strict=True)]
        )
        for a, b, c in list(zip(whole, rest, alone, strict=True))[:-2]:
            assert (a._values == b._values + c._values).all()
    assert largest.min() > 0.9 and largest.max() <= 1


def packed(frame):
    points = frame.assign(path=[[x, y] for x, y in zip(frame.lon, frame.lat, strict=True)])
    rows = points.groupby(["person", "trip"], as_index=False).agg(
        time=("time", "min"), polyline=("path", list)
    )
    return rows.assign(polyline=rows.polyline.map(str))


def events(frame):
    rows = frame.assign(page=frame.sequence.str.split()).explode("page")[["person", "page"]]
    return rows.assign(step=rows.groupby("person").cumcount()).reset_index(drop=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (lambda: commutes(40), {"method": "second-order", "epsilon": 200}),
        (lambda: commutes(40), {"method": "first-order", "epsilon": 20, "delta": 0, "region": "10,59,11,61"}),
        (lambda: packed(commutes(40)), {"epsilon": 20}),
        (lambda: clicks(200), {"epsilon": 20}),
        (lambda: events(clicks(200)), {"epsilon": 20, "delta": 0, "alphabet": "a,b,c,d"}),
    ],
    ids=["second-order", "first-order", "paths", "sequences", "events"],
)
def test_every_method_replays_on_hostile_neighbours(tmp_path, frame, options):
    result = audit_replay(
        trips_project(tmp_path, frame()).synth("t", kind="trajectory", rows=3, **options), seed=0
    )
    assert not result.findings
    assert len(result.neighbours) == 8
    assert all(one.steps > 1 and one.moved <= 1 for one in result.neighbours.values())
    assert result.neighbours["the largest removed"].moved > 0.9


def test_a_person_with_many_trips_who_shares_trip_ids_is_one_unit(tmp_path):
    frame = commutes(60)
    plan = trips_project(tmp_path, frame).synth("t", kind="trajectory", epsilon=50, rows=3)
    busy = commutes(200, seed=1).assign(trip=lambda rows: 2 * rows.person + rows.trip, person=-1)
    moved = assert_neighbours(plan, lambda: pd.concat([busy, frame]).to_parquet(tmp_path / "t.parquet"))
    assert 0.9 < moved <= 1


@pytest.mark.slow
def test_the_replay_catches_a_region_that_is_read_from_the_data(tmp_path, monkeypatch):
    def peek(survey, trips):
        tracks = trips._tracks
        return Region.around(tracks.lon, tracks.lat) if tracks.lon.size else None

    monkeypatch.setattr("dither._internal.kinds.trajectory.plan.find_region", peek)
    plan = trips_project(tmp_path, commutes(10)).synth("t", kind="trajectory", epsilon=5, rows=3)
    assert audit_replay(plan, seed=0).violated
