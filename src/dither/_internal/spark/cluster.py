"""Spark as a warehouse's `Cluster`. This module loads without PySpark."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from dither._internal.core.ownership import PrivateData
from dither._internal.core.ownership.loader import Loader
from dither._internal.files.read import Address, Frame, Origin
from dither._internal.spark.connect import require_classic_tables
from dither._internal.spark.session import require_installed
from dither._internal.spec import Days, EngineSpec


class Spark:
    def fetch(self, engine: EngineSpec, origin: Origin | Address, most: int | None = None) -> Frame:
        """A table's rows, or the first `most` of them, in this process."""
        require_classic_tables([origin])
        require_installed()
        from dither._internal.spark.sources import fetched

        return fetched(engine, origin, most)

    @contextmanager
    def lend(
        self,
        loader: Loader,
        origins: Mapping[str, Origin | Address],
        read: Mapping[str, Sequence[str]],
        days: Days | None,
    ) -> Iterator[tuple[PrivateData, Callable[[Days], None]]]:
        require_classic_tables(origins.values())
        require_installed()
        from dither._internal.spark.data import spark_data

        with spark_data(loader, origins, read, days) as data:
            yield data, data.narrow


SPARK = Spark()
