"""Change in visits against a baseline, in the shape of Google's mobility reports.

Each day is measured with noise of its own. The baseline is the median of the same weekday in three earlier
weeks; taking it, and the change, is arithmetic on released counts and costs nothing more.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import dither

generator = np.random.default_rng(0)
usual = {"parks": 1500, "shops": 4000, "transit": 3000}
change = {"parks": 1.3, "shops": 0.6, "transit": 0.35}  # from the fourth week on
pd.concat(
    pd.DataFrame(
        {
            "device": generator.choice(20_000, int(size * (change[place] if i >= 21 else 1)), replace=False),
            "day": day.date(),
            "place": place,
        }
    )
    for i, day in enumerate(pd.date_range("2025-02-03", periods=28))
    for place, size in usual.items()
).to_csv("visits.csv", index=False)

project = dither.init("visits.csv", unit="device", time="day", period="day", epsilon=0.44, delta=0)
toml = Path("dither.toml")  # the kinds of place are public, so no delta is needed to find them
toml.write_text(
    toml.read_text().replace('place = { type = "text"', f'place = {{ values = {list(usual)}, type = "text"')
)

sql = "SELECT place, COUNT(DISTINCT device) AS visitors FROM visits GROUP BY place"
release = project.query(sql, epsilon=0.44, during="2025-W06..2025-W09", each=True).release()

counts = release.to_pandas().assign(weekday=lambda frame: frame.period.dt.day_name())
earlier = counts.period < "2025-02-24"
baseline = counts[earlier].groupby(["place", "weekday"]).visitors.median().rename("baseline")
latest = counts[~earlier].join(baseline, on=["place", "weekday"])
latest["change_percent"] = (100 * (latest.visitors / latest.baseline - 1)).round()
print(latest.pivot(index="period", columns="place", values="change_percent"))
print("One device for one day:", release.label.total, "| overall:", release.label.horizon.total)
