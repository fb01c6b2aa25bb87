"""All columns searched together for rare values, and the smooth shape of a quantity."""

from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest

from dither._internal.binning import density, discovery
from dither._internal.core.bounding import Cells, Records
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise import SeededSource
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.spec import ColumnSpec, Loss

N = 20_000


def records_of(owner, **columns):
    connection = duckdb.connect()
    connection.register("t", pd.DataFrame({"owner": owner, **columns}))
    return Records.load(connection, "t", {name: name for name in columns}, len(set(owner)) == len(owner))


def drawn(columns, types, seed, keeps_rare=True, epsilon=1):
    records = records_of(range(N), **columns)
    specs = {name: ColumnSpec(type=types.get(name, "text")) for name in columns}
    meter, rng = (
        Meter(Loss("epsilon", Fraction(epsilon), Fraction(1, 10**9)), SeededSource(seed)),
        np.random.default_rng(0),
    )
    discovery.concentrate(meter, specs)
    found = discovery.Discovery.of(records, specs, meter, N, 1, keeps_rare).all_leaves(
        records, specs, lambda *_: None
    )
    made = {}
    for name, leaves in found.items():
        decoder = Decoder.of(name, leaves, np.zeros(leaves.mass.size, int), False)
        made[name] = decoder.values(decoder.leaves(np.zeros(N, np.int32), [], rng), rng).compressed()
    return made


def test_rare_categories_and_codes_of_many_columns_are_kept():
    rng = np.random.default_rng(0)
    columns = {
        f"t{letter}": rng.choice(["a", "b", "rare"], N, p=[0.6, 0.39, 0.01]) for letter in "abcdefghij"
    }
    columns |= {f"n{letter}": rng.choice([1.0, 2, 7], N, p=[0.6, 0.392, 0.008]) for letter in "abcdefghij"}
    types = {name: "integer" for name in columns if name.startswith("n")}
    together, apart = (drawn(columns, types, 0, keeps_rare) for keeps_rare in (True, False))
    kept = [
        sum(len(set(values)) == 3 and "(other)" not in set(values) for values in each.values())
        for each in (together, apart)
    ]
    assert kept[0] >= 14 > 6 >= kept[1]
    assert all(set(together[name]) <= {*columns[name], "(other)"} for name in columns)


@pytest.mark.parametrize("norm", [1, 2])
def test_a_unit_with_rare_values_everywhere_moves_each_statistic_by_its_sensitivity(norm):
    rng = np.random.default_rng(0)
    owner = [*range(200), *[200] * 90]
    columns = {
        name: [*rng.choice(["x", "y", "z"], 200), *(f"{name}{i % 30}" for i in range(60)), *["z"] * 30]
        for name in "abc"
    }
    known = dict.fromkeys(columns, np.array(["x"], object))

    def statistics(rows):
        records = records_of(
            owner[:rows], **{name: values[:rows] for name, values in columns.items()}
        ).capped(4)
        coded = records.coded([(name, Cells(np.array(["x", "z"], object))) for name in columns])
        counts = coded.unit_cells([np.array([False, True, True, False])] * 3).bounded(2, norm)
        candidates = records.joint_candidates(known, 20, norm)
        keys, weights = candidates._gathered()
        return counts, pd.Series(weights / candidates.sensitivity, keys)

    (before, votes), (after, more) = statistics(200), statistics(290)
    plain = [np.equal(columns[name][:200], "z") for name in columns]
    rest = [np.equal(columns[name][:200], "y") for name in columns]
    held = plain / np.maximum(np.linalg.norm([*plain, *rest], norm, axis=0) / 2, 1)
    assert (before._values * before.step)[::2] == pytest.approx(held.sum(axis=1), abs=0.01)
    assert 0.99 < np.linalg.norm(after._values - before._values, norm) / before.sensitivity <= 1
    moved = more.sub(votes, fill_value=0)
    assert 0.99 < np.linalg.norm(moved, norm) <= 1 + 1e-12 and np.count_nonzero(moved) == 20
    assert [list(each) for each in Records.by_column(votes.index.to_numpy(object), 3)] == [["y", "z"]] * 3


def test_quantities_keep_their_heaps_and_their_natural_ends():
    rng = np.random.default_rng(0)
    pay = rng.lognormal(10, 0.5, N)
    columns = {
        "pay": np.where(rng.random(N) < 0.4, pay.round(-3), pay.round()),
        "minute": rng.integers(0, 60, N).astype(float),
        "flight": rng.integers(1, 6000, N).astype(float),
        "share": rng.beta(4, 1, N).round(3),
    }
    for seed in range(3):
        made = drawn(columns, dict.fromkeys(columns, "integer") | {"share": "number"}, seed, epsilon="0.5")
        assert np.mean(made["pay"] % 1000 == 0) == pytest.approx(0.4, abs=0.08)
        assert made["minute"].max() <= 59 and made["share"].max() <= 1 and made["flight"].min() >= 1
        assert np.mean(made["flight"] < 300) == pytest.approx(0.05, abs=0.02)


def test_a_faint_run_follows_its_neighbours_unless_it_is_plainly_empty():
    noise, expected = np.full(3, 50.0**2), np.full(3, 120.0)
    assert density.faint_run(np.array([20.0, 190, 130]), noise, expected, 3) == pytest.approx(115, abs=60)
    assert not density.faint_run(np.array([20.0, -40, 30]), noise, 3 * expected, 3).any()
