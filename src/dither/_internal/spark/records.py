"""The handles of synthesis, over partitions. Each stands for one handle on every partition, and holds no data."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats, Indices
from dither._internal.core.bounding import Cells, Coded, Records, Vectors, key_shares
from dither._internal.core.bounding.formulas import Formula
from dither._internal.core.bounding.records import heaviest_by_key
from dither._internal.core.mechanisms import Bounded, Candidates, Norm
from dither._internal.files import Table
from dither._internal.spark.grouped import ScatteredVectors, added
from dither._internal.spark.keys import Addressed, ScatteredCandidates, addressed
from dither._internal.spark.partitions import Partitions
from dither._internal.spark.worker_database import workbench
from dither._internal.spec import ColumnType

PASS_CELLS = 1 << 22
"""The most cells that one pass counts, which limits what a task sends back."""

_KINDS: dict[str, ColumnType] = {"O": "text", "f": "number", "b": "boolean"}


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatteredCoded(Coded):
    _codes: Sequence[Indices] = field(init=False, repr=False)
    _weights: Floats | None = field(init=False, repr=False)
    _unit: Indices | None = field(init=False, repr=False)
    _partitions: Partitions[Coded] = field(repr=False)

    def unit_marginals(self, variables: tuple[int, ...]) -> Vectors:
        size = math.prod(self.sizes[variable] for variable in variables)
        return ScatteredVectors(size, self._partitions.map(methodcaller("unit_marginals", variables)))

    def unit_cells(self, counted: Sequence[NDArray[np.bool_]]) -> Vectors:
        size = sum(np.count_nonzero(wanted) for wanted in counted)
        return ScatteredVectors(int(size), self._partitions.map(methodcaller("unit_cells", counted)))

    def _tallies(self, cliques: Sequence[tuple[int, ...]]) -> list[NDArray[np.int64]]:
        if self._known or len(cliques) > 1:  # a handle made for a single marginal is not worth storing
            self._partitions.kept()
        tallies = []
        for batch in self._batches(cliques):
            tallies += self._partitions.map(methodcaller("_tallies", batch)).reduce(
                lambda ones, others: list(map(np.add, ones, others))
            )
        return tallies

    def _batches(self, cliques: Sequence[tuple[int, ...]]) -> Iterator[list[tuple[int, ...]]]:
        batch: list[tuple[int, ...]] = []
        room = PASS_CELLS
        for clique in cliques:
            cells = math.prod(self.sizes[variable] for variable in clique)
            if batch and cells > room:
                yield batch
                batch, room = [], PASS_CELLS
            batch.append(clique)
            room -= cells
        if batch:
            yield batch

    def _products(self, tables: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
        return self._partitions.map(lambda coded: coded._products(tables)).reduce(np.add)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatteredRecords(Records):
    _unit: Indices = field(init=False, repr=False)
    _columns: Mapping[str, Any] = field(init=False, repr=False)
    _survey_weights: Floats | None = field(init=False, repr=False)
    _partitions: Partitions[Records] = field(repr=False)

    def _changed(self, change: Callable[..., Records], *others: Records) -> Records:
        parts = [each._partitions for each in (self, *others) if isinstance(each, ScatteredRecords)]
        partitions = Partitions.zipped(parts).map(lambda records: change(*records)).kept()
        return ScatteredRecords(self.single, self.cap, self.weight_cap, _partitions=partitions)

    def capped(self, cap: int) -> Records:
        partitions = self._partitions.map(lambda records: records.capped(cap))
        return ScatteredRecords(self.single, cap, self.weight_cap, _partitions=partitions)

    def weighted(self, weight_cap: float) -> Records:
        partitions = self._partitions.map(lambda records: records.weighted(weight_cap))
        return ScatteredRecords(self.single, self.cap, weight_cap, _partitions=partitions)

    def with_sizes(self, name: str) -> Records:
        partitions = self._partitions.map(lambda records: records.with_sizes(name))
        return ScatteredRecords(self.single, self.cap, self.weight_cap, _partitions=partitions)

    def derived(self, name: str, formula: Formula) -> Records:
        partitions = self._partitions.map(lambda records: records.derived(name, formula))
        return ScatteredRecords(self.single, self.cap, self.weight_cap, _partitions=partitions)

    def repeats(self, name: str) -> Bounded:
        """Rows with one value may be in several partitions, so each value's heaviest rows are brought together."""
        width = self._partitions.cluster.width

        def send(records: Records) -> list[tuple[int, tuple[NDArray[np.uint64], NDArray[np.int64]]]]:
            hashes, heaviest, _ = records._heaviest(name)
            address = hashes % np.uint64(width)
            return [(i, (hashes[address == i], heaviest[address == i])) for i in range(width)]

        def add(arrived: tuple[int, list[tuple[NDArray[np.uint64], NDArray[np.int64]]]]) -> int:
            hashes, weights = map(np.concatenate, zip(*arrived[1], strict=True))
            return int(heaviest_by_key(hashes, weights)[1].sum())

        firsts = sum(self._partitions.map(send).exchanged().map(add).collect())
        totals = self._partitions.map(lambda records: records._heaviest(name)[2]).reduce(np.add)
        return self._repeats(firsts, totals)

    def sizes(self) -> Vectors:
        return ScatteredVectors(1, self._partitions.map(Records.sizes))

    def capped_sizes(self) -> Vectors:
        return ScatteredVectors(1, self._partitions.map(Records.capped_sizes))

    def total_weights(self) -> Vectors:
        return ScatteredVectors(1, self._partitions.map(Records.total_weights))

    def size_histogram(self, edges: Floats) -> Bounded:
        return added(self._partitions.map(lambda records: records.size_histogram(edges)))

    def weight_histogram(self, edges: Floats) -> Bounded:
        return added(self._partitions.map(lambda records: records.weight_histogram(edges)))

    def varying(self, name: str) -> Bounded:
        return added(self._partitions.map(lambda records: records.varying(name)))

    def repeating(self, name: str) -> Bounded:
        return added(self._partitions.map(lambda records: records.repeating(name)))

    def candidates(self, name: str, known: NDArray[Any], cap: int, norm: Norm) -> Candidates[NDArray[Any]]:
        return self._candidates(methodcaller("candidates", name, known, cap, norm), cap, norm)

    def joint_candidates(
        self, known: Mapping[str, NDArray[Any]], cap: int, norm: Norm
    ) -> Candidates[NDArray[Any]]:
        return self._candidates(methodcaller("joint_candidates", dict(known), cap, norm), cap, norm)

    def _candidates(
        self, own: Callable[[Records], Candidates[NDArray[Any]]], cap: int, norm: Norm
    ) -> Candidates[NDArray[Any]]:
        width = self._partitions.cluster.width

        def weigh(records: Records) -> Addressed:
            values, weights = own(records)._gathered()
            keys = Table.single("key", values, _KINDS[values.dtype.kind])
            with workbench() as (connection, _):
                return addressed(connection, keys, weights, width)

        return ScatteredCandidates(
            key_shares(cap, norm), norm, self._partitions.map(weigh), lambda keys: keys.columns[0].data
        )

    def coded(self, variables: Sequence[tuple[str, Cells]]) -> Coded:
        return ScatteredCoded(
            sizes=tuple(cells.size for _, cells in variables),
            row=self.row,
            cap=self.cap,
            _partitions=self._partitions.map(lambda records: records.coded(variables)),
        )
