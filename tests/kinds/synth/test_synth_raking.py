"""Drawing one variable by its links."""

import numpy as np
import pytest

from dither._internal.kinds.synth.database import raking
from dither._internal.kinds.synth.database.rows import Rows
from dither._internal.kinds.synth.database.terms import Term
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.spec import ColumnSpec

DECODER = Decoder(
    name="x",
    declared=ColumnSpec(type="text"),
    listed=["a", "b", "c"],
    edges=[0],
    mass=[1, 1, 1, 0, 0],
    cell=[0, 1, 2, 2, 2],
)
LINK = [[0, 40, 10], [0, 10, 40], [0, 0, 0]]


def drawn(shares, terms):
    rows = Rows.units(4000).children("", np.full(4000, 5))
    rows.cells["one"] = rows.cells["twin"] = rows.group % 2
    raking.draw(rows, "x", DECODER, np.array(shares), terms, np.random.default_rng(0))
    return rows


@pytest.mark.parametrize("givens", [["one"], ["one", "twin"]])
def test_a_link_counts_once_however_often_it_is_given_and_a_cell_with_no_share_stays_empty(givens):
    rows = drawn([0, 0.5, 0.5], [Term(variable="x", given=name, counts=LINK) for name in givens])
    assert rows.cells["x"].min() == 1
    assert np.mean(rows.cells["x"] == rows.cells["one"] + 1) == pytest.approx(0.8, abs=0.01)


def test_a_chain_keeps_its_steps_and_its_shares():
    steps = [[45, 3, 2], [3, 26, 1], [2, 1, 17], [12, 8, 5]]
    rows = drawn([0.5, 0.3, 0.2], [Term(variable="x", given="x", relation="previous", counts=steps)])
    cells = rows.cells["x"].reshape(-1, 5)
    assert np.mean(cells[:, 1:] == cells[:, :-1]) == pytest.approx(0.88, abs=0.015)
    assert np.bincount(cells[:, -1]) / len(cells) == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
