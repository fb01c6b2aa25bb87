"""The page-view query in PipelineDP: pipelinedp_views.py VIEWS OUT PAGES_PER_USER ROWS_PER_PAGE MAX_SECONDS"""

import csv
import sys
from pathlib import Path

import pipeline_dp as dp
import pyarrow.parquet as pq

views, out, (pages, rows, most) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
columns = pq.read_table(views, columns=["user_id", "page", "seconds"]).to_pydict().values()

accountant = dp.NaiveBudgetAccountant(total_epsilon=1, total_delta=1e-7)
answer = dp.DPEngine(accountant, dp.LocalBackend()).aggregate(
    zip(*columns, strict=True),
    dp.AggregateParams(
        metrics=[dp.Metrics.COUNT, dp.Metrics.SUM, dp.Metrics.MEAN],
        noise_kind=dp.NoiseKind.GAUSSIAN,
        partition_selection_strategy=dp.PartitionSelectionStrategy.GAUSSIAN_THRESHOLDING,
        max_partitions_contributed=pages,
        max_contributions_per_partition=rows,
        min_value=0,
        max_value=most,
    ),
    dp.DataExtractors(
        privacy_id_extractor=lambda row: row[0],
        partition_extractor=lambda row: row[1],
        value_extractor=lambda row: row[2],
    ),
)
accountant.compute_budgets()
with Path(out).open("w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["page", "n", "total", "mean"])
    writer.writerows([page, metrics.count, metrics.sum, metrics.mean] for page, metrics in answer)
