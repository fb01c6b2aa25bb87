"""Synthetic trips as a steward uses them."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from support import cli, declare, spent
from trips import SHOP, clicks, commutes, trips_project

import dither
from dither import InputError
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.trajectory.measurements import TripMeasurer
from dither._internal.kinds.trajectory.partitions import Region
from dither._internal.kinds.trajectory.scores.patterns import predicted, supports
from dither._internal.kinds.trajectory.tracks import Tracks, widths
from dither._internal.kinds.trajectory.trusted.handles import Trips
from dither._internal.postprocess.shrinkage import shrunk
from dither._internal.spec import Loss
from kinds.trajectory.test_trajectory_privacy import events, packed


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return trips_project(tmp_path_factory.mktemp("trips"), commutes())


def made(project, epsilon=10, **options):
    return project.synth("t", kind="trajectory", epsilon=epsilon, **options).release(seed=0, yes=True)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["first-order", "second-order"])
def test_trips_keep_their_places_shapes_direction_and_times(project, method):
    rows = made(project, method=method).to_pandas()
    assert list(rows) == ["person", "trip", "time", "lat", "lon"]
    assert rows.trip.nunique() == pytest.approx(800, rel=0.1)
    found = project.evaluate("t", rows)
    assert found["distances"]["density"] < 0.45 and found["distances"]["trips"] < 0.3
    for figure in ("median_points", "median_length_km", "median_diameter_km"):
        assert found["synthetic"][figure] == pytest.approx(found["real"][figure], rel=0.25)
    trips = rows.assign(shop=np.hypot(rows.lon - SHOP[0], rows.lat - SHOP[1]) < 0.02).groupby("trip")
    outward = trips.lon.first() < trips.lon.last()
    assert trips.shop.any()[outward].mean() > 0.7 > 0.3 > trips.shop.any()[~outward].mean()
    assert trips.time.first().dt.hour.between(7, 17).mean() > 0.9 and (rows.time.dt.month == 3).mean() > 0.85
    assert trips.time.diff().dt.total_seconds().median() == pytest.approx(60, rel=0.3)


def test_the_real_trips_score_zero_and_others_do_not(project):
    assert set(project.evaluate("t", commutes(), kind="trajectory")["distances"].values()) == {0}
    elsewhere = project.evaluate("t", commutes(shift=1), kind="trajectory")["distances"]
    assert elsewhere["density"] > 0.9 and elsewhere["patterns"] == 1 and elsewhere["points"] == 0


@pytest.mark.slow
def test_a_region_across_the_antimeridian_is_found(tmp_path):
    rows = made(trips_project(tmp_path, commutes(shift=169.25))).to_pandas()
    assert rows.lon.abs().between(179.5, 180).all() and 0.2 < (rows.lon > 0).mean() < 0.8


def test_declared_bounds_are_never_left(tmp_path):
    project = trips_project(tmp_path, commutes(50))
    declare(project, "t", "lon", bounds=[10.7, 10.76])
    declare(project, "t", "lat", bounds=[59.8, 60])
    declare(project, "t", "time", bounds=["2026-03-05T00:00:00", "2026-03-09T00:00:00"])
    release = made(project, 0.1)
    rows = release.to_pandas()
    assert rows.lon.between(10.7, 10.76).all() and rows.time.between("2026-03-05", "2026-03-09").all()
    assert not any("find the" in step.purpose for step in release.label.mechanisms)


def test_longer_contexts_are_learned(tmp_path):
    project = trips_project(tmp_path, clicks())
    sequences = made(project).to_pandas().sequence
    assert sequences.isin(clicks().sequence).mean() > 0.85
    assert sequences.str.contains("a b e|d b c").mean() < 0.03
    assert project.evaluate("t", pd.DataFrame({"sequence": sequences}))["distances"]["transitions"] < 0.1


def test_a_symbol_of_one_unit_is_not_shown(tmp_path):
    secret = pd.DataFrame({"person": -1, "sequence": ["secret " * 50] * 200})
    assert "secret" not in " ".join(
        made(trips_project(tmp_path, pd.concat([clicks(), secret]))).to_pandas().sequence
    )


def in_parts(frame):
    return frame.drop(columns="time").assign(date=frame.time.dt.date, time=frame.time.dt.strftime("%H:%M:%S"))


def as_wkt(frame):
    rows = packed(frame)
    shapes = rows.pop("polyline").map(lambda text: ", ".join(f"{x} {y}" for x, y in json.loads(text)))
    return rows.assign(geometry="LINESTRING (" + shapes + ")")


FORMS = {
    "JSON paths": packed,
    "WKT": as_wkt,
    "a date and a time": in_parts,
    "milliseconds": lambda frame: frame.assign(time=frame.time.astype("datetime64[ms]").astype("int64")),
    "days and minutes": lambda frame: frame.drop(columns="time").assign(
        day=frame.time.dt.day, minute=frame.time.dt.hour * 60 + frame.time.dt.minute
    ),
    "an order": lambda frame: frame.drop(columns="time").assign(
        step=frame.index, person="p" + frame.person.astype(str)
    ),
    "other names, shuffled": lambda frame: frame.rename(columns={"lat": "GPS Latitude", "lon": "Lng"}).sample(
        frac=1, random_state=0
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike_and_comes_back_in_that_form(tmp_path, form):
    frame = FORMS[form](commutes(150))
    project = trips_project(tmp_path, frame)
    release = made(project, 50, rows=40)
    assert list(release.to_pandas()) == list(frame)
    found = []
    for suffix in ("csv", "parquet", "geojson"):
        release.write(tmp_path / f"made.{suffix}")
        found.append(project.evaluate("t", tmp_path / f"made.{suffix}"))
    assert found[0]["real"] == pytest.approx(
        {
            "trips": 300,
            "points": 6000,
            "median_points": 20,
            "median_length_km": 9.6,
            "median_diameter_km": 7.9,
        },
        rel=0.15,
    )
    assert found[0]["synthetic"]["trips"] == 40
    assert found[0]["synthetic"] == found[1]["synthetic"] == pytest.approx(found[2]["synthetic"], rel=0.15)


@pytest.mark.slow
def test_symbols_in_rows_and_with_a_separator(tmp_path):
    numbered = events(clicks(500)).assign(page=lambda rows: rows.page.map(ord))
    assert set(made(trips_project(tmp_path / "a", numbered)).to_pandas().page) == set(range(97, 103))
    spaced = clicks(500).assign(
        sequence=lambda rows: rows.sequence.str.replace(" ", "/").str.replace("a", "=New York")
    )
    project = trips_project(tmp_path / "b", spaced)
    made(project, separator="/").write(tmp_path / "made.csv")
    assert "'=New York/b/c" in (tmp_path / "made.csv").read_text()
    found = project.evaluate("t", tmp_path / "made.csv", output=tmp_path / "e.html")
    assert found["synthetic"]["symbols"] == 6 and found["distances"]["density"] < 0.1
    assert "=New York → b" in (tmp_path / "e.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_untidy_points_from_the_command_line(tmp_path):
    frame = commutes(100)
    frame.loc[[0, 1, 2, 3], ["lat", "lon"]] = [[91, 10], [0, 0], [np.nan, 10], [60, np.inf]]
    frame.loc[45, "time"], frame.loc[61, "time"] = pd.NaT, frame.time[79] + pd.Timedelta(hours=1)
    pd.concat([frame, frame[100:102], frame[100:101].assign(trip=9)]).to_csv(
        tmp_path / "gps.csv", index=False
    )
    cli("init", "gps.csv", "--unit", "person", "--epsilon", 100, "--delta", "1e-5", cwd=tmp_path)
    request = ("synth", "gps", "--kind", "trajectory", "--epsilon", 20)
    told = cli(*request, "-o", "made.geojson", "--save-model", "m.json", cwd=tmp_path).stderr
    for words in (
        "4 of 4,003 points have missing or impossible",
        "1 of 4,003 points have no trip or time",
        "2 of 4,003 points repeat",
        "trips are not in order of time",
        "1 of 201 trips have one point",
    ):
        assert words in told
    assert "4,003" not in cli("label", "--json", cwd=tmp_path).stdout
    feature = json.loads((tmp_path / "made.geojson").read_text())["features"][0]
    assert feature["geometry"]["type"] == "LineString" and feature["properties"]["trip"] == 1
    assert len(feature["properties"]["time"]) == len(feature["geometry"]["coordinates"])

    assert "Cost nothing" in cli(*request, "--rows", 7, "-o", "seven.csv", cwd=tmp_path).stderr
    assert pd.read_csv(tmp_path / "seven.csv").trip.nunique() == 7
    cli("sample", "m.json", "-o", "again.geojson", cwd=tmp_path)
    cli("export", "-o", "exported.geojson", cwd=tmp_path)
    assert len({(tmp_path / f"{name}.geojson").read_text() for name in ("made", "again", "exported")}) == 1
    assert "range_queries" in cli("evaluate", "gps", "made.geojson", cwd=tmp_path).stdout
    assert (tmp_path / "evaluation.html").read_text(encoding="utf-8").count("<svg") == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "budget", [{"epsilon": "1e-4", "delta": 0}, {"epsilon": 500}, {"rho": "0.01"}], ids=str
)
def test_no_trips_or_one_point_give_a_normal_answer(tmp_path, budget):
    whole = {"rho": 1} if "rho" in budget else {"epsilon": 10_000, "delta": "1e-3"}
    for i, (frame, options) in enumerate(
        [(commutes(1)[:1], {}), (commutes(1).assign(lat=99.0), {}), (clicks(1), {"alphabet": "x"})]
    ):
        plan = trips_project(tmp_path / str(i), frame, **whole).synth(
            "t", kind="trajectory", **budget, **options
        )
        rows = plan.release(seed=i, yes=True).to_pandas()
        assert 0 < len(rows) < 1_000_000 and rows.notna().all(axis=None)


def test_nothing_is_written_where_no_symbol_is_common(tmp_path):
    release = made(trips_project(tmp_path, clicks(3)), 1)
    assert release.to_dicts() == [] and "--alphabet" in release.label.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop(columns="time"), {}, "--time or --order"),
        (lambda f: f.drop(columns="lat"), {"trip": "trip"}, "Say where the trips"),
        (lambda f: f.assign(start_lat=1.0), {}, "lat or start_lat could be"),
        (lambda f: f, {"lat": "time"}, "needs a column of type"),
        (lambda f: f, {"lat": "lon", "lon": "lon"}, "two purposes"),
        (lambda f: f, {"order": "person"}, "identifies the unit"),
        (lambda f: f, {"lat": "lat", "symbol": "trip"}, "only one of"),
        (lambda f: f, {"region": "1,2,3"}, "west,south,east,north"),
        (lambda f: f, {"region": "0,60,1,59"}, "west,south,east,north"),
        (lambda f: f, {"alphabet": "a"}, "is for symbols"),
        (lambda f: f, {"method": "ngram"}, "method for movement"),
        (lambda f: f, {"rows": 0}, "number of trips"),
        (lambda f: f, {"separator": ","}, "--sequence"),
        (lambda f: clicks(5), {"delta": 0}, "--alphabet"),
        (lambda f: clicks(5), {"region": "0,0,1,1"}, "is for coordinates"),
    ],
)
def test_bad_requests_spend_nothing(tmp_path, change, options, message):
    project = trips_project(tmp_path, change(commutes(3)))
    with pytest.raises(InputError, match=message):
        made(project, **options)
    assert spent(project) == 0


def test_symbols_cannot_be_geojson_and_that_is_said_before_the_charge(tmp_path):
    project = trips_project(tmp_path, clicks(5))
    result = cli("synth", "t", "--kind", "trajectory", "--epsilon", 1, "-o", "a.geojson", cwd=tmp_path)
    assert (result.returncode, spent(project)) == (2, 0)


def test_a_damaged_model_is_refused(project, tmp_path):
    made(project, 1, rows=1).save_model(tmp_path / "m.json")
    model = json.loads((tmp_path / "m.json").read_text())
    body = model["body"]
    for change in (
        {"body": body | {"zones": [0, 1]}},
        {"body": body | {"region": [0, 9, 1, 8]}},
        {"body": body | {"density": {"edges": [0, 1], "shares": ["a"]}}},
        {"clock": None},
        {"ids": ["other"]},
    ):
        (tmp_path / "m.json").write_text(json.dumps(model | change))
        with pytest.raises(InputError, match="not a model"):
            dither.sample(tmp_path / "m.json")


@pytest.mark.parametrize(
    "region", [Region(10, 59, 11, 61), Region(170, -5, -150, 0), Region(-180, -90, 180, 90)]
)
def test_keys_lead_back_to_their_places(region):
    lon, lat = region.degrees(*np.random.default_rng(0).random((2, 500)))
    assert np.abs(np.subtract(region.places(region.keys(lon, lat)), [lon, lat])).max() < 1e-4


def test_fast_figures_agree_with_obvious_ones():
    rng = np.random.default_rng(0)
    tracks = Tracks.of(rng.integers(2, 9, 60))
    x, y = rng.normal(size=(2, tracks.trip.size))
    exact = [pdist(np.column_stack([x, y])[tracks.trip == trip]).max() for trip in range(60)]
    assert widths(x, y, tracks.starts) == pytest.approx(exact, rel=0.04)
    tracks = tracks.coded(rng.integers(0, 3, x.size))
    words = ["".join(map(str, tracks.code[tracks.trip == trip])) for trip in range(60)]
    assert tracks.varieties().tolist() == [len(set(word)) for word in words]
    for pattern, share in supports(tracks, 3).items():
        assert share == np.mean(["".join(map(str, pattern)) in word for word in words])
    cycle = tracks.coded(np.arange(x.size) % 3)
    assert predicted(cycle, cycle, 3) == 1 and predicted(cycle, tracks, 3) < 0.5


def test_shrinking_beats_clipping_and_leaves_clear_counts_alone():
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(2000) < 0.05, rng.exponential(60, 2000), 0)
    seen = truth + rng.normal(0, 5, 2000)
    found = shrunk(seen, np.full(2000, 3.0), 5)
    assert ((found - truth) ** 2).sum() < ((seen.clip(0) - truth) ** 2).sum() / 3
    assert (found[seen > 50] == seen[seen > 50]).all() and found.min() >= 0


def test_lists_keep_their_symbols_whole(tmp_path):
    cities = pd.DataFrame({"person": range(300), "sequence": '["New York", "Los Angeles"]'})
    assert (
        made(trips_project(tmp_path, cities)).to_pandas().sequence.mode()[0] == '["New York","Los Angeles"]'
    )


@pytest.mark.slow
@pytest.mark.parametrize("charge", [Loss("epsilon", Fraction(1)), Loss("rho", Fraction(1, 70))], ids=str)
def test_noise_seldom_passes_for_data_and_never_for_millions_of_trips(charge):
    many, none = (Trips(Tracks.of(np.ones(count, int))) for count in (1500, 0))

    def counts(trips):
        return [TripMeasurer(Meter(charge, SeededSource(seed)), None, {}).count(trips) for seed in range(250)]

    assert np.mean([abs(count - 1500) < 250 for count in counts(many)]) > 0.9
    assert np.mean([count is None for count in counts(none)]) > 0.9
