"""The page-view query in Tumult Analytics: tumult_views.py VIEWS OUT MASTER PAGES_PER_USER ROWS_PER_PAGE MAX_SECONDS

Finding keys needs its approximate DP, under which counts and sums get Laplace noise. The mean is the free quotient of
its sum and count.
"""

import os
import sys
import warnings

from pyspark.sql import SparkSession
from tmlt.analytics import (
    AddRowsWithID,
    ApproxDPBudget,
    KeySet,
    MaxGroupsPerID,
    MaxRowsPerGroupPerID,
    QueryBuilder,
    Session,
)

warnings.simplefilter("ignore")
os.environ["PYSPARK_PYTHON"] = sys.executable
(views, out, master), (pages, rows, most) = sys.argv[1:4], map(int, sys.argv[4:])
os.chdir(os.path.dirname(out))  # noqa: PTH120  (it keeps working tables in the current folder)
settings = {
    "spark.master": master,
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.execution.arrow.pyspark.enabled": "false",
}
spark = SparkSession.builder.config(map=settings).getOrCreate()
table = spark.read.parquet(views).selectExpr(
    "user_id", "page", "coalesce(bigint(round(seconds)), 0) AS seconds"
)
session = Session.from_dataframe(ApproxDPBudget(1, 1e-7), "views", table, AddRowsWithID("user_id"))
bounded = (
    QueryBuilder("views").enforce(MaxGroupsPerID("page", pages)).enforce(MaxRowsPerGroupPerID("page", rows))
)

keys = KeySet.from_dataframe(session.evaluate(bounded.get_groups(["page"]), ApproxDPBudget(0.4, 1e-7)))
counts = session.evaluate(bounded.groupby(keys).count(name="n"), ApproxDPBudget(0.3, 0))
sums = session.evaluate(
    bounded.groupby(keys).sum("seconds", 0, most, name="total"), session.remaining_privacy_budget
)
answer = counts.join(sums, "page").toPandas()
answer.assign(mean=answer.total / answer.n.clip(lower=1)).to_csv(out, index=False)
