import re

import numpy as np
import pytest
from support import project_of

from dither._internal.server.trials import expected_of


def bracket(plan):
    return map(int, re.findall(r"(?:than about|up to) (\d+)", expected_of(plan).groups[0].text))


def reported(plan):
    return int(re.search(r"fewer than about (\d+) units were", " ".join(plan.release(seed=1).label.notes))[1])


@pytest.mark.parametrize("rare", [0, 1500], ids=["one round", "every round"])
def test_a_forecast_brackets_the_threshold_that_the_release_reports(tmp_path, rare):
    keys = ["a"] * 3000 + [f"k{i}" for i in range(rare)]
    plan = project_of(tmp_path, {"k": keys, "x": [1.5] * len(keys)}, yes=True).query(
        "SELECT k, SUM(x) FROM t GROUP BY k", epsilon=1
    )
    least, most = bracket(plan)
    assert reported(plan) == pytest.approx(least if rare else most, rel=0.2) and most > 2 * least


def test_it_allows_for_units_that_spread_over_many_groups(tmp_path):
    project = project_of(
        tmp_path, {"u": np.arange(30_000) // 15, "k": list("abcdefghijklmno") * 2000}, unit="u"
    )
    plan = project.query("SELECT k, COUNT(*) FROM t GROUP BY k", epsilon=1)
    least, most = bracket(plan)
    assert least < reported(plan) <= most * 1.2
