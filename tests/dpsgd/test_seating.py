"""A unit's kind of row must not depend on who else was sampled."""

import numpy as np
import pytest

from dither._internal.dpsgd.trusted.batch_slots import BatchSlots

UNEVEN = np.array([1.0, 2, 1, 2, 1, 2, 1, 3])[:, None]


def seating_after(*results):
    seating = BatchSlots(8)
    for each in results:
        seating.review(lambda _, each=each: each)
    return seating


def rows_of(seating, units, seed):
    found = np.full(units, -1)
    for members, rows in seating.chunks(units, seed):
        assert (np.diff(rows) > 0).all() and (found[members] == -1).all()
        found[members] = rows
    assert (found >= 0).all()
    return found


def test_rows_that_are_alike_are_filled_in_order():
    assert rows_of(seating_after(np.ones((8, 1))), 19, 1).tolist() == [row % 8 for row in range(19)]
    assert not list(seating_after(UNEVEN).chunks(0, 1))


@pytest.mark.parametrize(
    "result", [None, np.zeros((8, 1)), np.full((8, 1), np.nan)], ids=["fails", "zero", "nan"]
)
def test_a_trial_that_shows_nothing_leaves_every_row_apart(result):
    assert seating_after(result).kinds.tolist() == list(range(8))


def test_a_few_trials_are_not_enough():
    seating, results = BatchSlots(8), iter([np.ones((8, 1))] * 5)
    seating.review(lambda _: next(results, None))
    assert seating.kinds.tolist() == list(range(8))


def test_a_difference_that_shows_late_is_kept():
    same = np.ones((8, 1))
    assert seating_after(same, same, same, UNEVEN, *[same] * 5).kinds.tolist() == [0, 1, 0, 1, 0, 1, 0, 7]


@pytest.mark.slow
@pytest.mark.parametrize("units", [1, 2, 9])
def test_kinds_are_drawn_independently_however_many_units_there_are(units):
    seating = seating_after(UNEVEN)
    kinds = np.array([seating.kinds[rows_of(seating, units, seed)] for seed in range(1500)])
    for place in (0, -1):
        assert np.bincount(kinds[:, place])[[0, 1, 7]] / 1500 == pytest.approx(
            [4 / 8, 3 / 8, 1 / 8], abs=0.04
        )
    assert units == 1 or (kinds[:, 0] == kinds[:, 1]).mean() == pytest.approx(26 / 64, abs=0.04)
