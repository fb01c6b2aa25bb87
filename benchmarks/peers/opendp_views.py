"""The page-view query in OpenDP: opendp_views.py VIEWS OUT PAGES_PER_USER ROWS_PER_PAGE MAX_SECONDS

It gets zCDP accounting at the rho that converts to epsilon 1, as Dither does, and its mean is the free
quotient of its sum and count.
"""

import sys
import warnings

import opendp.prelude as dp
import polars as pl

warnings.simplefilter("ignore")
dp.enable_features("contrib")
views, out, (pages, rows, most) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
RHO = 0.01919  # converts to epsilon 1 at delta 5e-8; the other half of delta selects keys

context = dp.Context.compositor(
    data=pl.scan_parquet(views).select("user_id", "page", pl.col("seconds").round().cast(pl.Int64)),
    privacy_unit=dp.unit_of(contributions=1, identifier="user_id"),
    privacy_loss=dp.loss_of(rho=RHO, delta=5e-8),
    split_evenly_over=1,
    margins=[dp.polars.Margin(max_length=100_000_000)],
)
answer = (
    context.query()
    .truncate_per_group(rows, by=["page"])
    .truncate_num_groups(pages + 1, by=["page"], keep="first")  # it keeps one fewer than asked
    .group_by("page")
    .agg(dp.len().alias("n"), pl.col("seconds").fill_null(0).dp.sum((0, most)).alias("total"))
    .release()
    .collect()
)
answer.with_columns(mean=pl.col("total") / pl.col("n")).write_csv(out)
