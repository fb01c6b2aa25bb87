"""Values spread over Spark's workers. This is all of Spark that is used once the tables are scanned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

import duckdb
import numpy as np

from dither._internal.errors import InputError
from dither._internal.spark.session import after_charge, before_charge

if TYPE_CHECKING:
    from pyspark import RDD, Broadcast, SparkContext

T = TypeVar("T")
U = TypeVar("U")

VERSIONS = f"Dither {import_module('dither').__version__} and DuckDB {duckdb.__version__}"


def on_worker(function: Callable[[T], U]) -> Callable[[T], U]:
    return partial(_guarded, VERSIONS, function)


def _guarded(versions: str, function: Callable[[T], U], value: T) -> U:
    """Workers that hashed an id differently would split its unit between two partitions."""
    if versions != VERSIONS:
        raise InputError(f"A Spark worker has {VERSIONS}, and this process has {versions}. Install the same.")
    with np.errstate(all="ignore"):  # as in the gate, a warning could reveal a unit
        return function(value)


@dataclass
class Cluster:
    """One release's use of Spark. Closing it removes what the workers hold."""

    context: "SparkContext"
    width: int = 1  # how many ways a shuffle deals
    charged: bool = False  # or about to be, after which no message of Spark's is passed on
    _held: list[Callable[[], object]] = field(default_factory=list)

    def failures(self) -> AbstractContextManager[None]:
        return after_charge() if self.charged else before_charge("read the tables")

    def one(self, value: T) -> "Partitions[T]":
        return Partitions(self, self.context.parallelize([value], 1))

    def broadcast(self, value: T) -> "Broadcast[T]":
        shared = self.context.broadcast(value)
        self._held.append(shared.destroy)
        return shared

    def close(self) -> None:
        while self._held:
            with suppress(Exception):  # a paid answer is not lost because Spark has gone
                self._held.pop()()


@dataclass(frozen=True)
class Partitions(Generic[T]):
    """Nothing is computed until `collect` or `reduce`. Functions must be pure, as Spark may run them again."""

    cluster: Cluster
    _rdd: "RDD[T]" = field(repr=False)

    def map(self, function: Callable[[T], U]) -> "Partitions[U]":
        return Partitions(self.cluster, self._rdd.map(on_worker(function)))

    def beside(self, other: "Partitions[T]") -> "Partitions[T]":
        return Partitions(self.cluster, self._rdd.union(other._rdd))

    @staticmethod
    def zipped(parts: "Sequence[Partitions[U]]") -> "Partitions[tuple[U, ...]]":
        """Each partition has one value of each, as those do that are mapped from the same partitions."""
        rdd = parts[0]._rdd.map(lambda value: tuple[U, ...]([value]))
        for other in parts[1:]:
            rdd = rdd.zip(other._rdd).map(lambda pair: (*pair[0], pair[1]))
        return Partitions(parts[0].cluster, rdd)

    def exchanged(self: "Partitions[list[tuple[int, U]]]") -> "Partitions[tuple[int, list[U]]]":
        """Shuffle. Each partition sends values to numbered partitions, all of which then exist, even if empty."""
        width, sent = self.cluster.width, self._rdd.flatMap(iter)
        if not width == sent.getNumPartitions() == 1:
            sent = sent.partitionBy(width, int)

        def gather(number: int, received: Iterable[tuple[int, U]]) -> Iterator[tuple[int, list[U]]]:
            yield number, [value for _, value in received]

        return Partitions(self.cluster, sent.mapPartitionsWithIndex(gather))

    def kept(self, copies: int = 1) -> "Partitions[T]":
        """Stored on the workers' disks once computed, and computed again if lost."""
        from pyspark import StorageLevel

        if not self._rdd.is_cached:
            self._rdd.persist(StorageLevel(True, False, False, False, copies))
            self.cluster._held.append(self._rdd.unpersist)
        return self

    def fixed(self) -> "Partitions[T]":
        """Stored, and never computed again: if every copy of a partition is lost, the job fails."""
        self.kept(1 if self.cluster.context._jsc.isLocal() else 2)._rdd.localCheckpoint()
        return self

    def discard(self) -> None:
        self._rdd.unpersist()

    def collect(self) -> list[T]:
        with self.cluster.failures():
            return self._rdd.collect()

    def reduce(self, join: Callable[[T, T], T]) -> T:
        """Joined in a tree, so that the driver receives about the square root of the number of partitions."""
        with self.cluster.failures():
            return self._rdd.treeReduce(join)
