"""Each local randomiser keeps its promise on neighbouring values, and each estimator is unbiased."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from dither._internal.core.accounting.shuffling import shuffled_epsilon, shuffled_total
from dither._internal.core.noise import BulkSource, SeededSource, biased_bytes, bits
from dither._internal.kinds.collect import estimators
from dither._internal.kinds.collect.estimates import guessed
from dither._internal.kinds.collect.trusted import payloads as packing
from dither.client import Collection, new_collection


def made(salt=0, **options):
    collection = new_collection("test", **options)
    return Collection.model_validate(collection.model_dump() | {"salt": f"{salt:016x}"})


def payloads(collection, values, counts, seed=0):
    method = collection._method
    return np.vstack(list(method.fresh(SeededSource(seed), np.repeat(method.codes(values), counts, axis=0))))


def tallied(collection, values, counts, seed=0):
    tally = collection._method.empty()
    collection._method.add(tally, payloads(collection, values, counts, seed))
    return tally


def chances(p):
    return [p ** byte.bit_count() * (1 - p) ** (8 - byte.bit_count()) for byte in range(256)]


@pytest.mark.parametrize("p", [Fraction(3, 25), Fraction(1, 10**9)])
def test_the_tables_of_biased_bytes_add_up_to_the_exact_law(p):
    found, unsettled = [Fraction(0)] * 256, Fraction(1)
    for depth in range(6):
        table = bits._table(p, depth)[0]
        found = [
            f + unsettled * int(n) / 65536
            for f, n in zip(found, np.bincount(table, minlength=256), strict=True)
        ]
        unsettled *= Fraction(65536 - table.size, 65536)
    assert unsettled < 1e-14
    assert all(0 <= exact - f <= unsettled for exact, f in zip(chances(p), found, strict=True))


def test_biased_bytes_follow_their_law_and_no_nearby_one():
    seen = np.bincount(biased_bytes(SeededSource(1), Fraction(3, 10), 1_000_000), minlength=256)
    fit = [stats.chisquare(seen, 1e6 * np.array(chances(p))).pvalue for p in (0.3, 0.297, 0.303)]
    assert fit[0] > 0.001 and max(fit[1:]) < 1e-6
    assert biased_bytes(BulkSource(), Fraction(1), 9).tolist() == [255] * 9
    assert BulkSource().read(32) != BulkSource().read(32)


def test_a_byte_too_rare_for_a_slot_is_still_drawn():
    assert 255 not in bits._table(Fraction(1, 5), 0)[0]
    assert 3 <= np.sum(biased_bytes(SeededSource(2), Fraction(1, 5), 5_000_000) == 255) <= 26  # 12.8 expected


SMALL = {"hashes": 1, "buckets": 8}
NEIGHBOURS = {
    "response": ({"values": list("abc")}, ["a", "c", None]),
    "unary": ({"values": list("abc")}, ["a", "c", "unlisted"]),
    "hashing": ({"values": list("abc"), "settings": {"buckets": 4}}, ["a", "c", math.nan]),
    "hadamard": ({"values": list("abcde"), "settings": {"blocks": 2}}, ["a", "b", "c", ""]),
    "sketch": ({"settings": SMALL}, ["a", "b", None]),
    "hadamard-sketch": ({"settings": SMALL}, ["a", "b", None]),
    "rappor": ({"settings": {"bits": 8, "cohorts": 1}}, ["a", "b", "c", "d", None]),
    "words": ({"settings": SMALL | {"length": 2}}, ["a", "no", "É!", None]),
    "mean": ({"bounds": (0, 10), "settings": {"steps": 4, "flip": "0.2"}}, [-math.inf, 3, 1e300, "x"]),
    "histogram": ({"bounds": (0, 3), "settings": {"buckets": 3, "bits": 2, "flip": "0.1"}}, [0, 99, None]),
}


def measured_loss(samples, at_least=1500):
    """The largest log ratio between the chances of one payload, leaving out the bits that never tell anything."""
    spread = [np.unpackbits(sample, axis=1) for sample in samples]
    means = np.array([each.mean(axis=0) for each in spread])
    telling = np.flatnonzero(means.max(axis=0))
    if telling.size > 7:
        telling = np.flatnonzero(np.ptp(means, axis=0) > 0.015)
    numbers = [each[:, telling] @ (1 << np.arange(telling.size)) for each in spread]
    counts = np.array([np.bincount(each, minlength=1 << telling.size) for each in numbers])
    counts = counts[:, counts.max(axis=0) >= at_least]
    return np.log(counts.max(axis=0) / np.maximum(counts.min(axis=0), 1e-9)).max()


@pytest.mark.slow
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_one_report_loses_its_epsilon_and_no_more(name):
    """The tolerance is over three standard errors; a method that lost a fifth more or less would fail."""
    options, values = NEIGHBOURS[name]
    collection = made(method=name, epsilon="1.2", **options)
    samples = [payloads(collection, [value], 250_000, seed) for seed, value in enumerate(values)]
    assert all(collection._method.possible(sample).all() for sample in samples)
    assert collection._method.once <= Fraction("1.2")
    assert measured_loss(samples) == pytest.approx(float(collection._method.once), abs=0.13)


@pytest.mark.parametrize("name", ["rappor", "mean", "histogram"])
def test_a_remembered_answer_loses_its_epsilon_and_no_more(name):
    options, values = NEIGHBOURS[name]
    method, source, samples = made(method=name, epsilon="0.6", **options)._method, SeededSource(3), []
    for value in values:
        codes, setup = np.repeat(method.codes([value]), 250_000), method.setup(source, 250_000)
        samples.append(method.answer(source, method.rounded(codes, setup), setup))
    assert measured_loss(samples) == pytest.approx(float(method.forever), abs=0.11)
    assert method.forever > method.once + 0.11


@pytest.mark.parametrize(("f", "once", "forever"), [("0.75", 0.5343, 2.0433), ("0.5", 1.0743, 4.3944)])
def test_rappors_published_epsilons(f, once, forever):
    method = made(method="rappor", settings={"f": f, "p": "0.5", "q": "0.75"})._method
    assert (round(float(method.once), 4), round(float(method.forever), 4)) == (once, forever)


@pytest.mark.parametrize("epsilon", ["0.001", "0.1", "2", "15", "39", "1000"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_every_method_works_at_any_epsilon(name, epsilon):
    options, values = NEIGHBOURS[name]
    method = (collection := made(method=name, epsilon=epsilon, **options))._method
    assert 0 < method.once <= Fraction(epsilon)
    assert method.possible(payloads(collection, values, 5)).all()


def test_output_perturbation_gives_the_published_formula():
    assert float(made(epsilon=1, bounds=(0, 1), settings={"flip": "0.2"})._method.once) == pytest.approx(
        0.569, abs=5e-4
    )


E = math.exp(1.5)
LETTERS, HELD = list("abcdefgh"), np.array([900, 500, 300, 200, 100, 0, 0, 0])
N = HELD.sum()


def by_support(p, q):
    return (HELD * p * (1 - p) + (N - HELD) * q * (1 - q)) / (p - q) ** 2


COLLIDING = ((HELD**2).sum() - HELD**2) / (16 * 64) + (N - HELD) / 64
IN_BLOCK = np.tile([HELD[::2].sum(), HELD[1::2].sum()], 4)
SIGN = math.sqrt(E) / (math.sqrt(E) - 1) ** 2
LISTED, SKETCH = {"values": LETTERS, "other": "h"}, {"settings": {"hashes": 16, "buckets": 64}}
THEORY = {
    "response": (LISTED, by_support(E / (E + 7), 1 / (E + 7))),
    "unary": (LISTED, by_support(1 / 2, 1 / (E + 1))),
    "hashing": (LISTED, by_support(E / (E + 3), 1 / 4)),
    "hadamard": (LISTED, (2 * N + (E - 1) * IN_BLOCK) * (E + 3) / (E - 1) ** 2 - HELD),
    "sketch": (SKETCH, (64 / 63) ** 2 * (N * SIGN + COLLIDING)),
    "hadamard-sketch": (SKETCH, (64 / 63) ** 2 * (N * ((E + 1) / (E - 1)) ** 2 - HELD + COLLIDING)),
    "words": ({"settings": SKETCH["settings"] | {"length": 2, "word_share": "0.5"}}, N * E**0.25 / (E**0.25 - 1) ** 2 * (64 / 63) ** 2 + COLLIDING),
    "rappor": ({"settings": {"cohorts": 4}}, np.full(8, N * E**0.25 / (E**0.25 - 1) ** 2 / 2)),
    "histogram": ({"bounds": (0, 8), "settings": {"buckets": 8, "bits": 2}}, 4 * N * SIGN + 3 * HELD),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("name", THEORY)
def test_counts_are_unbiased_with_the_variance_of_theory(name):
    """Each bound is about four standard errors wide, and the same runs reject a bias or a variance that is off."""
    (options, theory), runs, guesses = THEORY[name], 200, []
    values = np.arange(8) if name == "histogram" else LETTERS
    for seed in range(runs):
        collection = made(seed, method=name, epsilon="1.5", **options)
        guesses.append(guessed(collection, tallied(collection, values, HELD, seed), N, LETTERS)[1])
    estimates, stated = np.array(guesses).transpose(1, 0, 2)

    def unbiased(truth):
        return np.all(np.abs(estimates.mean(axis=0) - truth) < 4 * np.sqrt(theory / runs))

    def varies_as(variance):
        return abs(np.mean((estimates - HELD) ** 2 / variance) - 1) < 0.15

    assert unbiased(HELD) and not unbiased(HELD * 1.1)
    assert varies_as(theory) and not varies_as(theory * 1.4) and not varies_as(theory / 1.4)
    assert stated.mean(axis=0) == pytest.approx(theory, rel=0.15)
    assert 0.925 < np.mean(np.abs(estimates - HELD) < 1.96 * np.sqrt(stated)) < 0.975


@pytest.mark.parametrize(("steps", "flip"), [(1, 0), (5, 0.2)])
def test_the_mean_is_unbiased_with_the_variance_of_theory(steps, flip):
    collection = made(epsilon="1.5", bounds=(-10, 90), settings={"steps": steps, "flip": flip})
    guesses = [
        guessed(collection, tallied(collection, [3.3], 1000, seed), 1000, None)[1] for seed in range(1000)
    ]
    estimates, stated = np.array(guesses)[:, :, 0].T
    gap = (1 - 2 * flip) * (E - 1) / (E + 1)
    chance = (1 - gap) / 2 + 0.133 * gap
    theory = (100 / gap) ** 2 * chance * (1 - chance) / 1000
    assert abs(estimates.mean() - 3.3) < 4 * math.sqrt(theory / 1000) < abs(estimates.mean() - 3.9)
    assert estimates.var() == pytest.approx(theory, rel=0.15) and stated.mean() == pytest.approx(
        theory, rel=0.02
    )


def test_the_transform_finds_the_support_that_hashing_each_value_would():
    collection = made(method="hashing", epsilon=2, values=range(50))
    method, support = collection._method, np.zeros(51)
    for payload in payloads(collection, range(50), 4):
        *masks, said = (int.from_bytes(bytes(payload[i : i + 3])) for i in range(0, 12, 3))
        for value in range(51):
            support[value] += said == sum((m & value).bit_count() % 2 << i for i, m in enumerate(masks))
    found = estimators.supported(method, tallied(collection, range(50), 4), 200).estimate
    assert found == pytest.approx((support - 200 / 8) / method.gap)


def test_bits_are_counted_as_one_by_one():
    rows = np.vstack([np.full((600, 3), 255, np.uint8), packing.uniform_rows(SeededSource(0), 700, 3)])
    groups, table = np.arange(1300) % 2 * 2, np.zeros((3, 22), np.int64)
    packing.count_by_group(table, groups, rows)
    spread = np.unpackbits(rows, axis=1)[:, :21]
    assert table.tolist() == [[*spread[groups == g].sum(axis=0), np.sum(groups == g)] for g in range(3)]


@pytest.mark.parametrize(
    ("size", "epsilon", "method"),
    [
        (2, 1, "response"),
        (20, 3, "response"),
        (1024, 2.4, "unary"),
        (50_000, 2, "hashing"),
        (1024, 0.2, "hadamard"),
    ],
)
def test_the_method_suits_the_domain_and_epsilon(size, epsilon, method):
    assert made(epsilon=epsilon, values=range(size)).method == method


def test_rappor_picks_the_held_values_out_of_many_candidates():
    collection, candidates = made(method="rappor", epsilon=3), [f"site{i}" for i in range(3000)]
    held = np.array([30_000, 20_000, 10_000, 5_000, *[10] * 500])
    tally = tallied(collection, [*candidates[:4], *(f"unlisted{i}" for i in range(500))], held)
    estimates, variances = guessed(collection, tally, held.sum(), candidates)[1]
    assert np.all(np.abs(estimates[:4] - held[:4]) < 3.5 * np.sqrt(variances[:4]))
    assert np.count_nonzero(estimates[4:]) <= 1


def test_words_are_found_with_no_candidates():
    held = Counter({"banana": 9000, "a": 6000, "Nab": 4000, "bandanna": 3000, "bb": 5})
    settings = {"alphabet": "abn", "length": 6, "hashes": 16, "buckets": 256}
    collection = made(method="words", epsilon=8, settings=settings)
    words, guess, _ = guessed(
        collection, tallied(collection, list(held), list(held.values())), held.total(), None
    )
    assert words == ["banana", "a", "nab", "ban?an"]
    assert guess.estimate == pytest.approx([9000, 6000, 4000, 3000], abs=700)
    assert guessed(collection, tallied(collection, ["a"], 1), 1, None)[0] == []


def test_consistent_counts_are_the_nearest_possible():
    noisy = np.array([70.0, 40, 4, -20])
    assert estimators.consistent(noisy, 100, complete=True).tolist() == [65, 35, 0, 0]
    assert estimators.consistent(noisy, 200, complete=False).tolist() == [70, 40, 4, 0]


def test_several_shuffled_reports_stay_within_delta_by_group_privacy():
    assert 0.169 < shuffled_total(4, 10**5, 1e-6, 1) < 0.176
    each = shuffled_total(4, 10**5, 1e-6, 10) / 10
    assert shuffled_epsilon(4, 10**5, 1e-6 / sum(math.exp(i * each) for i in range(10))) <= each < 0.25
    assert shuffled_total(4, 100, 1e-6, 1000) == 4000
