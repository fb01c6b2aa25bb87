"""Each example runs as a user would run it, and prints what it set out to show."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dither

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
SHOWS = {
    "coupon_attribution": r"last-touch.*Type A +\d{4,5} .*time-decay.*Type C .*Of 500 listed households, about 3[0-4]\d ",
    "daily_page_views": r"2025-03-02 released\n2025-03-03 waiting\n.*Page 1 .*overall: rho 0\.03,",
    "mobility_change": r"2025-03-02 +[1-5]\d\.0 +-[2-5]\d\.0 +-[5-7]\d\.0.*overall: epsilon 12\.32,",
    "top_employers": r"Employer 1 .*2025-03\.\.2025-04 has cost epsilon 1\.5.*overall: epsilon 6\.0",
    "earnings_percentiles": r"Biology +13\d{3} 2\d,\d{3} 3\d,\d{3}.*Computing +13\d{3} 5\d,\d{3} 7\d,\d{3}",
    "payroll_by_industry": r"Retail +\d{4} 2,3[67]\d,.* 2,370,410,967.*k squared times rho",
}


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(tmp_path, example, request):
    real = example.stem == "coupon_attribution"
    data = [request.getfixturevalue("shared") / "data" / "complete_journey"] if real else []
    done = subprocess.run([sys.executable, example, *data], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(SHOWS[example.stem], done.stdout, re.DOTALL), done.stdout
    releases = [
        each
        for toml in tmp_path.rglob("dither.toml")
        for each in dither.open(toml.parent).ledger()["releases"]
    ]
    assert releases and all(release["finished"] and release["private"] for release in releases)
