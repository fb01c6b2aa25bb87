"""Which coupon mailings came before a shopping trip, in 84.51°'s Complete Journey data.

Run it with the folder of that data, as Parquet files. A mailing is the impression, on the day its campaign starts,
and a basket is the conversion. Credit says what came first, and not what a household would have bought anyway.
"""

import sys
from pathlib import Path

import pandas as pd

import dither

if len(sys.argv) != 2:
    sys.exit(
        "Give the folder with campaigns.parquet, campaign_descriptions.parquet and transactions.parquet."
    )
data = Path(sys.argv[1])

mailings = pd.read_parquet(data / "campaigns.parquet").merge(
    pd.read_parquet(data / "campaign_descriptions.parquet")
)
mailings[["household_id", "campaign_type", "start_date"]].to_parquet("mailings.parquet")
lines = pd.read_parquet(data / "transactions.parquet")
baskets = lines.groupby(["household_id", "basket_id"], as_index=False).agg(
    bought=("transaction_timestamp", "min"), sales=("sales_value", "sum")
)
baskets.to_parquet("baskets.parquet")

project = dither.init(["mailings.parquet", "baskets.parquet"], unit="household_id", epsilon=4, delta=1e-6)
for model, more in (("last-touch", {"value": "sales"}), ("time-decay", {"measures": "reach,frequency"})):
    plan = project.attribute(
        "mailings", "baskets", by="campaign_type", model=model, lookback="14d", epsilon=1.5, **more
    )
    release = plan.release()
    print(f"\n{model}\n{release.to_pandas().round(1).to_string(index=False)}")
    for column in release.label.accuracy:
        print(f"{column.column}: {column.description}")

(matched,) = project.match("mailings", range(1, 501), epsilon=0.5).release().to_dicts()
print(f"\nOf 500 listed households, about {matched['matches']} were sent a mailing.")
project.write_label("label.html", release=1)
