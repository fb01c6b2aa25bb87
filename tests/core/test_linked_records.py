"""Columns from a row's parent, children, siblings and public rows: against obvious code, and on neighbours."""

import numpy as np
import pandas as pd
import pytest
from support import Shop, make_shop

from dither._internal.core.bounding import Cells
from dither._internal.core.bounding.linked import (
    FIRST,
    GROUP,
    LAST,
    ROWS,
    adding_up,
    along,
    compared,
    joined,
    looked_up,
    numbered,
    summarised,
)
from dither._internal.core.bounding.siblings import (
    First,
    Gap,
    Habit,
    Numbering,
    Pace,
    Position,
    Repeated,
    Shifted,
    Siblings,
    Turn,
)
from dither._internal.core.ownership import Divisible, LinkedRows, Parents
from dither._internal.files import Table

PRODUCTS = Table.single("product", ["1", "2", "02", "4"], "text")  # two of these are one id
SMALL = Cells(np.arange(-3.0, 6))
HABIT = Habit("cell", np.column_stack([np.arange(11) * 300 - 1500, np.ones(11)]))


def linked_statistics(data):
    """Marginals of every kind of linked column, by name."""
    orders = data.linked(
        LinkedRows("orders", {"paid": "paid", "day": "day", "n": "items"}, None, False, "day", {"key": "id"})
    ).capped(2)
    rows = LinkedRows(
        "items", {"quantity": "quantity"}, "order_id", False, items={"item": (["product"], PRODUCTS)}
    )
    items = joined(data.linked(rows).capped(3), GROUP, orders, "key", {"n": None})
    items = looked_up(items, "item", {"price": (np.array([1.0, 2, 3]), np.array([0, 1, 2, 3]))})
    items = numbered(compared(items, "same", "quantity", "n"), {"cell": ("quantity", SMALL)})
    items = along(items, {"before": Shifted("cell", 5), "habit": HABIT, "again": Repeated("item")})
    orders = along(
        summarised(orders, "key", items, "quantity"), {"gap": Gap("day", 20), "pace": Pace("day", 20)}
    )
    orders = adding_up(orders, "adds", "n", "key", items, ["quantity"])
    units = summarised(data.linked(Parents({"orders": None, "customers": None})), GROUP, orders, None)
    one_each = data.linked(LinkedRows("orders", {"n": "items"}, None, True))
    wanted = [
        *((items, name) for name in ("n", "price", "same", "before", "habit", "again")),
        *((orders, name) for name in (ROWS, FIRST, LAST, "gap", "pace", "adds")),
        (units, ROWS),
        (one_each, "n"),
    ]
    return [records.coded([(name, SMALL)]).marginal((0,)) for records, name in wanted]


def statistics_of(folder, tables):
    folder.mkdir()
    project = Shop(folder, tables).project
    with project._gate().warehouse.check(Divisible(project.schema)) as checked:
        return linked_statistics(checked.data)


@pytest.mark.slow
def test_a_unit_moves_each_marginal_by_its_sensitivity_at_most_and_file_order_by_nothing(tmp_path):
    tables = make_shop()
    tables["orders"]["day"] = tables["orders"]["day"].where(
        tables["orders"].index % 2 == 0, tables["orders"]["day"][0]
    )
    orders = tables["orders"].sample(40, random_state=0).assign(customer=-1, id=[1, 1, *range(2, 40)])
    items = tables["items"].sample(300, random_state=0).assign(order_id=np.arange(300) % 30 + 1)
    more = tables | {
        name: pd.concat([new, tables[name]]) for name, new in (("orders", orders), ("items", items))
    }
    shuffled = {name: rows.sample(frac=1, random_state=1) for name, rows in tables.items()}
    usual, added, reordered = (
        statistics_of(tmp_path / str(i), each) for i, each in enumerate((tables, more, shuffled))
    )
    for one, other, same in zip(usual, added, reordered, strict=True):
        change = other._values - one._values
        assert change.min() >= 0 and 0.9 * one.sensitivity < change.sum() <= one.sensitivity
        assert (same._values == one._values).all() and np.count_nonzero(one._values) > 1


def test_parents_and_children_are_those_of_a_join(tmp_path):
    tables = make_shop()
    project = Shop(tmp_path, tables).project
    with project._gate().warehouse.check(Divisible(project.schema)) as checked:
        orders = checked.data.linked(LinkedRows("orders", {"id": "id"}, None, False, addresses={"key": "id"}))
        items = checked.data.linked(
            LinkedRows("items", {"own": "order_id", "q": "quantity"}, "order_id", False)
        )
    found = joined(items, GROUP, orders, "key", {"id": None})._columns
    assert (found["id"].numbers() == found["own"].numbers()).all()
    found = {
        name: summarised(orders, "key", items, "q")._columns[name].numbers() for name in ("id", ROWS, FIRST)
    }
    expected = tables["items"].groupby("order_id").quantity.agg(["size", "min"]).reindex(found["id"])
    assert (found[ROWS] == expected["size"].fillna(0)).all()
    np.testing.assert_array_equal(found[FIRST], expected["min"])


def test_each_feature_is_what_a_loop_over_groups_gives():
    rng = np.random.default_rng(0)
    groups = [np.sort(rng.integers(0, 11, size)).astype(float) for size in rng.integers(1, 9, 60)]
    groups += [np.array([1.0, 2, 3]), np.array([0.0, 1])]
    siblings = Siblings(np.concatenate([np.arange(each.size) == 0 for each in groups]))

    def habit(own, i):
        return 5 if not i else sum(own[:i].mean() * 300 - 1500 > level for level in (-800, -250, 250, 800))

    obvious = {
        Shifted("", 99): lambda own, i: own[i - 1] if i else 99,
        Shifted("", 99, ahead=True): lambda own, i: own[i + 1] if i + 1 < own.size else 99,
        First(""): lambda own, i: np.nan if i else own[0],
        Repeated(""): lambda own, i: own[i] == own[i - 1] if i else np.nan,
        Gap("", 1): lambda own, i: own[i] - own[i - 1] if i else np.nan,
        Pace("", 1): lambda own, i: np.ceil(np.diff(own).mean()) if own.size > 1 else np.nan,
        Position(""): lambda own, i: 0 if not i else 4 if i == own.size - 1 else 1 + 3 * i // (own.size - 1),
        Turn(""): lambda own, i: [0, 1, 2, 3, 4, 4, 5, 5][i],
        Numbering(""): lambda own, i: own[0] if own[0] < 2 and np.ptp(own) + 1 == own.size else 2,
        HABIT: habit,
    }
    for feature, slow in obvious.items():
        expected = [slow(own, i) for own in groups for i in range(own.size)]
        np.testing.assert_array_equal(feature.of(np.concatenate(groups), siblings), np.array(expected, float))
