"""Payroll by industry, in the shape of the US Census Bureau's County Business Patterns.

A few firms hold most of the payroll, so an ordinary query gives only rough totals. Unit splitting keeps the totals
unbiased, and in return protects a firm k times over the threshold at k squared times rho. The data is made up.
"""

import numpy as np
import pandas as pd

import dither

FIRMS = 20_000
generator = np.random.default_rng(0)
industries = pd.DataFrame({"code": [23, 31, 44, 52], "industry": ["Building", "Making", "Retail", "Finance"]})
firms = pd.DataFrame(
    {
        "code": generator.choice(industries.code, FIRMS),
        "payroll": (60_000 * (1 + generator.pareto(1.1, FIRMS))).round(),
    }
)
firms.to_csv("firms.csv", index=False)
industries.to_csv("industries.csv", index=False)

SQL = """
    SELECT industry, COUNT(*) AS firms, SUM(payroll) AS payroll
    FROM firms JOIN industries USING (code) GROUP BY industry
"""
settings = {"row_unit": True, "unit_name": "firm", "public": "industries.csv", "rho": 0.5}
project = dither.init("firms.csv", split={"payroll": 500_000}, project="split", **settings)
release = project.query(SQL, rho=0.5).release()
release.write("payroll.csv", intervals=True)

# Real data allows neither comparison: a second project is a second budget, and the truth is private.
ordinary = dither.init("firms.csv", project="ordinary", **settings).query(SQL, rho=0.5).release()
table = release.to_pandas(intervals=True).set_index("industry").filter(regex="^firms$|payroll")
table["ordinary"] = ordinary.to_pandas().set_index("industry").payroll
table["true"] = firms.merge(industries).groupby("industry").payroll.sum()
print(table.to_string(float_format="{:,.0f}".format))
print(f"\n{release.label.unit.description}")
