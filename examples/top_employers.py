"""The employers that hired most, in the shape of LinkedIn's labour market reports.

Each month's report looks back over three months, so every month is read three times, and is charged three
times. A privacy officer approves the plan, which reserves its budget.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import dither

generator, size = np.random.default_rng(0), 120_000
pd.DataFrame(
    {
        "member": generator.integers(0, 2_000_000, size),
        "hired": np.datetime64("2025-01-01") + generator.integers(0, 181, size),
        "employer": [f"Employer {rank}" for rank in generator.zipf(1.3, size)],
    }
).to_csv("hires.csv", index=False)

project = dither.init("hires.csv", unit="member", time="hired", period="month", epsilon=1.5, delta=1e-9)
with Path("dither.toml").open("a") as file:
    file.write("""
[releases.top]
sql = "SELECT employer, COUNT(DISTINCT member) AS hires FROM hires GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
epsilon = 0.5
every = "month"
window = 3
start = 2025-03-01
end = 2025-06-30
output = "top-{period}.csv"
ready = false
approval = true
""")
project.approve("top", reason="Only large employers appear.", until=date.today() + timedelta(90))
project.run()

print(pd.read_csv("top-2025-06.csv"))
ledger = project.ledger()
for months in ledger["periods"]:
    print(months["covers"], "has cost epsilon", months["spent"]["epsilon"])
print("One member overall: epsilon", ledger["person"]["epsilon"])
