"""Synthetic trips: each method beside a first-order chain and beside itself without noise, and a million points."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, DITHER, EPSILONS, NOISELESS, need, outcome, scratch, standings, table, timed

import dither
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.trajectory.partitions import Contexts, Region
from dither._internal.kinds.trajectory.saved import SavedTrips
from dither._internal.kinds.trajectory.scores.distances import score_movement, score_symbols
from dither._internal.kinds.trajectory.tracks import Tracks
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.kinds.trajectory.weighted_draws import pick

CASES = {
    "Porto, by trip": ("trajectories/porto_taxi_1500.csv.gz", "TRIP_ID"),
    "Porto, by taxi": ("trajectories/porto_taxi_1500.csv.gz", "TAXI_ID"),
    "Foursquare, by trip": ("trajectories/foursquare_nyc.csv.gz", "tid"),
    "Foursquare, by user": ("trajectories/foursquare_nyc.csv.gz", "user_id"),
    "Ships, by vessel": ("trajectories/ais_us_coastal.csv.gz", "vessel_id"),
    "MSNBC": ("msnbc_10k.csv.gz", "user_id"),
    "Foursquare, venue types": ("trajectories/foursquare_nyc.csv.gz", "tid"),
}
RUNS, DELTA = 3, "1e-7"
CELLS = (16, 64, 256)  # the baseline gets whichever grid turns out best
POINTS = 1_000_000


class Case:
    def __init__(self, name: str, folder: Path) -> None:
        file, unit = CASES[name]
        quiet = {"epsilon": NOISELESS, "delta": DELTA, "notify": lambda *_: None}
        self.project = dither.init({"t": need(DATA / file)}, unit=unit, project=folder, **quiet)
        request = {"kind": "trajectory", "delta": DELTA} | ({"symbol": "category"} if "types" in name else {})
        self.plan = lambda epsilon, **options: self.project.synth("t", epsilon=epsilon, **request, **options)
        plan = self.plan(1)._plan
        with self.project._gate().warehouse.check(plan.reads) as checked:
            self.real = plan.source.unprotected_tracks(checked.data)
        self.moving = plan.source.columns.moving
        self.region = Region.around(self.real.lon, self.real.lat, 0.002) if self.moving else None

    def score(self, made: Tracks) -> dict[str, float]:
        return (score_movement if self.moving else score_symbols)(self.real, made).distances

    def made(self, epsilon: float, seed: int, **options: object) -> Tracks:
        model = SavedTrips.parse(outcome(self.plan(epsilon, **options), seed).model, "")
        return model.tracks(model.count_for(None), model.generator(None))

    def chain(self, epsilon: float, seed: int, cells: int) -> Tracks:
        """One Gaussian measurement of starts, moves and ends. The region, symbols and number of trips are free."""
        trips, meter = Trips(self.real), Meter(self.plan(epsilon).cost, SeededSource(seed))
        walks = (
            trips.through(self.region, np.linspace(0, 1, cells + 1))
            if self.region
            else trips.spelled(self.real.symbols)
        )
        end, rng = walks.symbols, np.random.default_rng(seed)
        meter.concentrate()
        noisy = meter.add_noise(walks.grams(Contexts(end)).bounded(1, 2), meter.left.amount, "").values
        ordered = np.sort(noisy)[
            ::-1
        ]  # negative counts go by taking the same from all, which keeps the total
        cut = np.max((np.cumsum(ordered) - max(noisy.sum(), ordered[0])) / np.arange(1, noisy.size + 1))
        chances = np.maximum(noisy - cut, 0).reshape(end + 1, -1)
        chances[end, :end] += 1e-9
        chances[:, end] = np.append(chances[:end, end] + 1e-9, 0)
        going, steps = np.arange(self.real.starts.size), []
        here = np.full(going.size, end)
        while going.size and len(steps) < 1000:
            here = pick(chances[here], rng.random(here.size))
            going, here = going[here < end], here[here < end]
            steps.append((going, here))
        trip, code = map(np.concatenate, zip(*steps, strict=True))
        code = code[np.argsort(trip, kind="stable")]
        if not self.region:
            return Tracks.of(np.bincount(trip), code=code, symbols=self.real.symbols)
        lon, lat = self.region.places((code + rng.random(code.size)) / cells)
        return Tracks.of(np.bincount(trip), lon=lon, lat=lat)

    def mean(self, epsilon: float, make) -> pd.Series:
        return pd.DataFrame(
            [self.score(make(seed)) for seed in range(1 if epsilon == NOISELESS else RUNS)]
        ).mean()

    def baseline(self, epsilon: float) -> pd.Series:
        tried = [
            self.mean(epsilon, lambda seed, n=n: self.chain(epsilon, seed, n))
            for n in CELLS[: 3 if self.moving else 1]
        ]
        return min(tried, key=lambda scores: scores.clip(upper=1).mean())


def main() -> None:
    scores = {}
    for name in CASES:
        with scratch() as folder:
            case = Case(name, folder)
            methods = {"default": {}}
            if case.moving:
                methods |= {
                    "first-order": {"method": "first-order"},
                    "region declared": {"region": case.region},
                }
            for epsilon in (*EPSILONS, NOISELESS):
                scores[name, "baseline", epsilon] = case.baseline(epsilon)
                for method, options in methods.items():
                    scores[name, method, epsilon] = case.mean(
                        epsilon,
                        lambda seed, case=case, epsilon=epsilon, options=options: case.made(
                            epsilon, seed, **options
                        ),
                    )
    standings(scores, "default")


def _large(path: Path) -> None:
    """Trips of 50 points between 300 places in a city, east or west first, by people who make four each."""
    rng, trips = np.random.default_rng(0), POINTS // 50
    places = rng.normal(0, 0.04, (300, 2)) + np.array([13.4, 52.5])
    start, end = (places[rng.zipf(1.3, trips) % 300] + rng.normal(0, 0.002, (trips, 2)) for _ in range(2))
    done = np.clip(np.linspace(0, 2, 50)[:, None] - [0, 1], 0, 1)
    lon, lat = (start[:, None] + (end - start)[:, None] * done).reshape(-1, 2).T
    trip, turn = np.divmod(np.arange(POINTS), 50)
    time = np.datetime64("2026-03-01T00:00:00") + rng.integers(0, 30 * 86_400, trips)[trip] + 20 * turn
    page = (rng.zipf(1.5, POINTS) + trip % 7) % 200
    rows = {
        "person": trip // 4,
        "trip": trip,
        "time": time,
        "lat": lat.round(6),
        "lon": lon.round(6),
        "page": page,
    }
    pd.DataFrame(rows).to_csv(path, index=False)


def _timings() -> Iterator[list[object]]:
    with scratch() as folder:
        here, made = ("--project", folder), folder / "made.csv"
        _large(folder / "trips.csv")
        timed(
            *DITHER,
            "init",
            folder / "trips.csv",
            "--unit",
            "person",
            "--epsilon",
            9,
            "--delta",
            "1e-6",
            *here,
        )
        for method, options in (("ngram", ("--symbol", "page")), ("first-order", ()), ("second-order", ())):
            request = ("trips", "--kind", "trajectory", "--method", method, *options, "--epsilon", 1)
            usage = timed(*DITHER, "synth", *request, "-o", made, *here)
            yield [method, f"{len(pd.read_csv(made)):,}", *usage.cells]
        yield [
            "`dither evaluate`",
            "",
            *timed(*DITHER, "evaluate", "trips", made, "-o", folder / "e.html", *here).cells,
        ]


def scale() -> None:
    table(["Method", "Points written", "CPU s", "Wall s", "Peak GB"], _timings())
