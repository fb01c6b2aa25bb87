"""Earnings percentiles by programme, in the shape of the US Census Bureau's Post-Secondary Employment Outcomes.

Each graduate is protected, with all of their jobs. The catalogue of programmes is public, so no budget goes on finding
them. The data is made up.
"""

import numpy as np
import pandas as pd

import dither

GRADUATES = 60_000
TYPICAL = {"Biology": 38_000, "Computing": 74_000, "History": 35_000, "Nursing": 62_000}
generator = np.random.default_rng(0)
graduates = pd.DataFrame(
    {"graduate": range(GRADUATES), "programme": generator.choice(list(TYPICAL), GRADUATES)}
)
jobs = graduates.loc[graduates.index.repeat(generator.choice([0, 1, 2], GRADUATES, p=[0.1, 0.75, 0.15]))]
pay = jobs.programme.map(TYPICAL) / jobs.groupby("graduate").graduate.transform("size")
jobs = jobs[["graduate"]].assign(earnings=(pay * generator.lognormal(0, 0.45, len(jobs))).round())
graduates.to_csv("graduates.csv", index=False)
jobs.to_csv("jobs.csv", index=False)
pd.DataFrame({"programme": list(TYPICAL)}).to_csv("catalogue.csv", index=False)

project = dither.init(
    "graduates.csv", "jobs.csv", unit="graduate", public="catalogue.csv", epsilon=1.5, project="earnings"
)
release = project.query(
    """
    WITH yearly AS (SELECT graduate, SUM(earnings) AS earnings FROM jobs GROUP BY graduate)
    SELECT catalogue.programme, COUNT(*) AS employed,
        quantile_cont(earnings, 0.25) AS p25, MEDIAN(earnings) AS p50, quantile_cont(earnings, 0.75) AS p75
    FROM yearly JOIN graduates USING (graduate) JOIN catalogue USING (programme)
    WHERE earnings >= 12000
    GROUP BY catalogue.programme
    """,
    epsilon=1.5,
).release()
release.write("earnings.csv", intervals=True)

print(release.to_pandas().to_string(index=False, float_format="{:,.0f}".format), end="\n\n")
for column in release.label.accuracy:
    print(f"{column.column}: {column.description}")
print(release.label.risk.sentence)
