"""Daily page views by country, in the shape of Wikimedia's release: each reader is protected one day at a time.

It runs on made-up views, and writes a project into the current folder.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import dither

generator, size = np.random.default_rng(0), 150_000
pd.DataFrame(
    {
        "reader": generator.integers(0, 40_000, size),
        "time": np.datetime64("2025-03-01T00:00:00") + generator.integers(0, 3 * 86_400, size),
        "country": generator.choice(["BR", "DE", "IN"], size),
        "page": [f"Page {rank}" for rank in generator.zipf(1.5, size)],
    }
).to_csv("views.csv", index=False)

project = dither.init(
    "views.csv",
    unit="reader",
    time="time",
    period="day",
    timezone="UTC",
    rho=0.015,
    delta=1e-7,
    lifetime=5.5,
    reason="Within the limit that our publication guidelines set for one day.",
)
with Path("dither.toml").open("a") as file:
    file.write("""
[releases.views]
sql = "SELECT country, page, COUNT(*) AS views FROM views GROUP BY ALL ORDER BY views DESC"
rho = 0.015
every = "day"
start = 2025-03-01
end = 2026-02-28
output = "published/{period}.csv"
""")
print(project.forecast())

# Whatever loads the data leaves a marker once a day is complete. The third day's has not come yet.
Path("ready").mkdir()
for day in ("2025-03-01", "2025-03-02"):
    Path("ready", day).touch()

for step in project.run()[:3]:  # from cron: dither run
    print(step.period, step.status)
print(pd.read_csv("published/2025-03-02.csv").head())
print("One reader, overall:", project.label().horizon.total)
