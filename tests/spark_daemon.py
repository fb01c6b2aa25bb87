"""Starts the tests' Python workers.

For each task Spark has them read its archives again and collect all garbage, which is most of a small one.
"""

import gc
import zipimport

import pandas  # noqa: F401
from pyspark import daemon, worker  # noqa: F401

import dither._internal.spark.data  # noqa: F401  (once, instead of in each worker)

if __name__ == "__main__":
    zipimport.zipimporter.invalidate_caches = lambda self: None
    gc.freeze()
    daemon.manager()
