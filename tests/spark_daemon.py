"""Starts the tests' Python workers. Before each task Spark has them read its archives again, which is most of a small one."""

import zipimport

from pyspark import daemon

import dither._internal.relational.spark.data  # noqa: F401  (once, instead of in each worker)

if __name__ == "__main__":
    zipimport.zipimporter.invalidate_caches = lambda self: None
    daemon.manager()
