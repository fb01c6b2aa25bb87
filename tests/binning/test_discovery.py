"""Columns found by themselves, with no model: every value that is drawn could have been real."""

from fractions import Fraction

import numpy as np
import pytest

from dither._internal.binning import discovery
from dither._internal.binning.codes import existing_values
from dither._internal.binning.support import Histogram, moved_rows, supported
from dither._internal.core.bounding.formulas import DateFromDigits, IsClock
from dither._internal.core.bounding.records import Records, _Column
from dither._internal.core.mechanisms import Meter
from dither._internal.core.noise.source import SeededSource
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.identifiers import is_named_as_code, made_distinct
from dither._internal.kinds.synth.numbers import as_doubles
from dither._internal.spec import ColumnSpec, Loss

N = 10_000
rng = np.random.default_rng(0)


def mostly(common, rare, share):
    return np.where(rng.random(N) < share, rare, common).astype(float)


QUANTITIES = {
    "balance": ("integer", mostly(rng.lognormal(9, 1.2, N), -rng.lognormal(5, 2.2, N), 0.02).round()),
    "rainfall": ("number", mostly(0, rng.lognormal(0, 1.3, N).round(1), 0.06)),
    "days since": ("integer", mostly(999, rng.poisson(6, N), 0.04)),
    "birth": ("date", np.floor(10_400 - rng.gamma(2.5, 3000, N).clip(0, 29_000))),
    "one month": ("timestamp", 1.75e9 + rng.integers(0, 30 * 86_400, N)),
    "latitude": ("number", rng.normal(40.7, 0.05, N).round(5)),
}


def drawn(columns, epsilon, seed, delta=Fraction(1, 10**9)):
    records = Records(np.arange(N), {n: _Column.of_numbers(x) for n, (_, x) in columns.items()}, None, True)
    specs = {name: ColumnSpec(type=kind) for name, (kind, _) in columns.items()}
    meter, generator = (
        Meter(Loss("epsilon", Fraction(epsilon), delta), SeededSource(seed)),
        np.random.default_rng(0),
    )
    discovery.concentrate(meter, specs)
    few = [name for name, (_, values) in columns.items() if np.unique(values).size < N / 30]
    found = discovery.Discovery.of(records, specs, meter, N, 1).all_leaves(
        records, specs, lambda *_: None, few, list(filter(is_named_as_code, columns))
    )
    for name, leaves in found.items():
        existing = existing_values(leaves, name in few, is_named_as_code(name)).tolist()
        decoder = Decoder.of(name, leaves, np.zeros(leaves.mass.size, int), False, existing=existing)
        leaf = decoder.leaves(np.zeros(N, np.int32), [], generator)
        yield name, columns[name][1], as_doubles(decoder.values(leaf, generator))


@pytest.mark.parametrize(
    ("epsilon", "delta", "most_gap"),
    [(1, Fraction(1, 10**9), 0.15), (1, 0, 0.15), ("0.25", Fraction(1, 10**9), 0.3)],
)
def test_no_value_is_wild_and_means_are_kept(epsilon, delta, most_gap):
    for seed in range(3):
        for name, real, made in drawn(QUANTITIES, epsilon, seed, Fraction(delta)):
            margin = np.ptp(real) / 4
            assert real.min() - margin <= made.min() <= made.max() <= real.max() + margin, name
            assert abs(made.mean() - real.mean()) < most_gap * real.std(), name


def test_codes_and_scales_keep_to_the_values_that_exist():
    industries = np.sort(rng.choice(np.arange(170, 9920), 200, replace=False))
    weights = rng.permutation(1 / np.arange(1, 201))
    columns = {
        "answer": ("integer", rng.choice([-1.0, 1, 2], N, p=[0.1, 0.5, 0.4])),
        "scale": ("integer", rng.choice([1.0, 2, 3, 5, 9, 99], N)),
        "industry": ("integer", rng.choice(industries, N, p=weights / weights.sum()).astype(float)),
        "rate": ("number", rng.choice([-3.4, -1.8, -0.2, 1.1, 1.4], N, p=[0.1, 0.3, 0.005, 0.195, 0.4])),
        "limit": ("integer", np.ceil(rng.lognormal(2.5, 0.8, N)) * 10_000),
    }
    for seed in range(3):
        for name, real, made in drawn(columns, 2, seed):
            assert not (made % 10_000).any() if name == "limit" else set(made) <= set(real), name
            assert abs(made.mean() - real.mean()) < 0.1 * real.std(), name


def test_counts_thin_out_and_a_far_code_keeps_its_place():
    own = np.random.default_rng(1)
    shares = np.array([10, 5, 35, 5, 1, 14, 2, 18, 10]) / 100
    columns = {
        "accounts": ("integer", own.negative_binomial(6, 0.35, N).astype(float)),
        "months": ("integer", np.minimum(own.geometric(0.11, N) - 1.0, own.integers(15, 25, N))),
        "job": ("integer", own.choice([1.0, 2, 3, 4, 5, 6, 7, 8, 17], N, p=shares)),
    }
    for seed in range(4):
        for name, real, made in drawn(columns, "0.25", seed):
            ours, theirs = (np.bincount(each.astype(int), minlength=99) / N for each in (made, real))
            assert (ours - theirs).max() < 0.03, name
            assert abs(made.mean() - real.mean()) < 0.12 * real.std(), name


def test_a_lump_after_a_count_is_spread_out_and_rows_that_are_dropped_count_as_moved():
    edges, mass = np.array([*range(11), 18.0]), np.array([*[500.0] * 8, 400, 350, 1400])
    seen = Histogram(edges, mass, np.full(11, 900.0), np.full(11, 4.5), True)
    kept = supported(seen, np.zeros(0))
    densities = (kept.mass / np.diff(kept.edges))[10:]
    assert densities[0] < 400 and (np.diff(densities) < 0).all() and kept.mass.sum() == pytest.approx(6150)
    assert moved_rows(seen, kept) == 0 and moved_rows(seen, seen.part(0, 10)) == 1400


def test_round_numbers_fixed_charges_and_postcodes_keep_their_form():
    own = np.random.default_rng(1)
    income, zips = own.lognormal(11, 0.5, N), 98_100 + own.choice(99, 40, replace=False)
    columns = {
        "income": ("number", np.where(own.random(N) < 0.8, income.round(-3), income.round())),
        "fare": ("number", np.ceil(own.lognormal(3.5, 0.8, N)) / 2),
        "toll": ("number", np.where(own.random(N) < 0.055, 5.76, 0)),
        "zip": ("integer", zips[np.minimum(own.geometric(0.09, N), 40) - 1].astype(float)),
        "age": ("number", np.where(own.random(N) < 0.1, own.integers(1, 10, N) / 10, own.integers(1, 80, N))),
    }
    for seed in range(3):
        made = {name: values for name, _, values in drawn(columns, "0.6", seed)}
        assert (made["income"] % 1000 == 0).mean() > 0.65 and not (made["fare"] % 0.5).any()
        assert set(made["toll"]) == {0, 5.76} and set(made["zip"]) <= set(zips)
        assert np.array_equal(made["age"], made["age"].round(1))
        assert (made["age"] < 1).mean() == pytest.approx(0.1, abs=0.03)


def test_which_names_are_those_of_codes():
    assert all(map(is_named_as_code, ["zip", "Zip Code", "occ_code", "ICD9", "postcode_2", "countyFips"]))
    assert not any(map(is_named_as_code, ["lines_of_code", "code_length", "zip_population", "7", ""]))


def test_numbered_items_lend_each_other_their_scale():
    answers = [("integer", rng.choice([1.0, 2, 3], N, p=[0.6, 0.37, 0.03])) for _ in range(12)]

    def keeping_the_rare_answer(names):
        return sum(3 in made for _, _, made in drawn(dict(zip(names, answers, strict=True)), "0.25", 0))

    assert (
        keeping_the_rare_answer([f"Q2_{i}" for i in range(12)]) >= keeping_the_rare_answer("abcdefghijkl") + 4
    )


def test_a_wide_end_bin_keeps_its_rows_but_not_its_width():
    edges, mass = np.array([-1e18, 0, 10, 20, 30, 1e18]), np.array([60.0, 900, 500, 200, 80])
    kept = supported(Histogram(edges, mass, np.full(5, 100.0), np.full(5, 4.3), False), np.zeros(0))
    assert kept.mass.sum() == pytest.approx(mass.sum())
    assert -7.5 < kept.edges[0] < 0 and 30 < kept.edges[-1] <= 40


def test_rows_in_one_wide_bin_stay_near_the_values_that_were_found():
    seen = Histogram(np.array([64.0, 128]), np.array([900.0]), np.array([100.0]), np.array([4.5]), False)
    assert supported(seen, np.array([92.0, 94, 93])).edges == pytest.approx([91.6, 94.4])


@pytest.mark.parametrize("cap", [1, 3])
def test_repeats_match_a_plain_count_and_move_by_one_unit_s_weight(cap):
    unit, values = np.sort(rng.integers(0, 40, 200)), rng.choice([*range(150), np.nan], 200)
    unit = np.unique(unit, return_inverse=True)[1]

    def repeats(units):
        kept = unit < units
        return Records(unit[kept], {"x": _Column.of_numbers(values[kept])}, None, False, cap).repeats("x")

    weights = 4096 * np.minimum(np.bincount(unit), cap)[unit] // np.bincount(unit)[unit]
    firsts = sum(weights[values == value].max() for value in set(values[~np.isnan(values)]))
    empty = weights[np.isnan(values)].sum()
    assert repeats(40)._values.tolist() == [firsts, weights.sum() - firsts - empty, empty]
    moves = [np.abs(repeats(n + 1)._values - repeats(n)._values).sum() for n in range(1, 40)]
    assert 0.99 * repeats(40).sensitivity < max(moves) <= repeats(40).sensitivity


def test_which_digits_are_dates_and_times():
    days = DateFromDigits((), 8).of(np.array([19700102, 20240229, 20250229, 20251301, 0, -1e300, np.nan]))
    assert np.array_equal(days, [1, 19_782, *[np.nan] * 5], equal_nan=True)
    clock = IsClock((), 4).of(np.array([1745, 2400, 1760, 2401, -5, 30, np.nan]))
    assert np.array_equal(clock, [1, 1, 0, 0, 0, np.nan, np.nan], equal_nan=True)


def test_keys_are_made_distinct_within_their_bounds():
    crowded = np.ma.MaskedArray([5, 5, 5, 9, 9, 0], [False] * 5 + [True])
    assert made_distinct(crowded, 1, (1, 9)).tolist() == [5, 6, 7, 8, 9, None]
    assert made_distinct(crowded, 1, (7, 9)).tolist() == [7, 8, 9, None, None, None]
    largest = np.ma.MaskedArray([2**63 - 1024] * 3 + [-(2**63)] * 3)
    assert len(set(made_distinct(largest, 1, (-np.inf, np.inf)).tolist())) == 6
