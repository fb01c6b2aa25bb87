"""The three shapes that a fitted model takes. Each is plain data, which can be saved and checked when read."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from dither._internal.arrays import Floats
from dither._internal.graphical.junction import Clique, JunctionTree
from dither._internal.graphical.model import Layout, Model
from dither._internal.graphical.row_sampler import Codes
from dither._internal.postprocess.saved_model import Stored, require

_MAX_CELLS = 20_000_000


class Potential(Stored):
    variables: list[NonNegativeInt] = Field(min_length=1, max_length=8)
    values: list[float]


class GraphicalSampler(Stored):
    kind: Literal["graphical"] = "graphical"
    sizes: list[PositiveInt] = Field(min_length=1, max_length=1000)
    order: list[int]  # of elimination
    potentials: list[Potential]

    @classmethod
    def of(cls, model: Model) -> "GraphicalSampler":
        tree = model.layout.tree
        potentials = [
            Potential(variables=list(c), values=t.ravel().round(6).tolist())
            for c, t in model.potentials.items()
        ]
        return cls(sizes=list(tree.sizes), order=list(tree.order), potentials=potentials)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(sorted(self.order) == list(range(len(self.sizes))), "the order must list every variable")
        for potential in self.potentials:
            variables = potential.variables
            require(
                variables == sorted(set(variables)) and variables[-1] < len(self.sizes), "unknown variables"
            )
            require(
                len(potential.values) == math.prod(self.sizes[v] for v in variables),
                "a table has the wrong size",
            )
        tree = self._tree()
        require(tree.cells <= _MAX_CELLS and max(map(len, tree.cliques)) <= 32, "the model is too large")
        return self

    def _tree(self) -> JunctionTree:
        return JunctionTree.covering(self.sizes, [tuple(p.variables) for p in self.potentials], self.order)

    def model(self, added: Mapping[Clique, Floats]) -> Model:
        """With further potentials on single variables."""
        tree = self._tree()
        tables = {
            tuple(p.variables): np.reshape(p.values, tree.shape(tuple(p.variables))) for p in self.potentials
        }
        tables |= {each: table + tables.get(each, 0) for each, table in added.items()}
        return Model(Layout(tree, list(tables)), tables)

    def sample(self, rows: int, generator: np.random.Generator, balanced: bool = True) -> list[Codes]:
        return self.model({}).sample(rows, generator, balanced)


class RowSampler(Stored):
    """A table of synthetic codes, by column."""

    kind: Literal["rows"] = "rows"
    sizes: list[PositiveInt] = Field(min_length=1)
    codes: list[list[NonNegativeInt]]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(len(self.codes) == len(self.sizes) and len({len(c) for c in self.codes}) == 1, "ragged codes")
        require(
            all(c and max(c) < size for c, size in zip(self.codes, self.sizes, strict=True)), "unknown codes"
        )
        return self

    def sample(self, rows: int, generator: np.random.Generator, balanced: bool = True) -> list[Codes]:
        chosen = generator.permutation(np.resize(generator.permutation(len(self.codes[0])), rows))
        return [np.array(column, np.int32)[chosen] for column in self.codes]


class GaussianSampler(Stored):
    """Correlated normal variables, each cut at its column's quantiles."""

    kind: Literal["gaussian"] = "gaussian"
    factor: list[list[float]]  # times its transpose, the covariance
    shares: list[Annotated[list[NonNegativeFloat], Field(min_length=1)]] = Field(min_length=1)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require({len(self.factor), *map(len, self.factor)} == {len(self.shares)}, "the factor must be square")
        return self

    @property
    def sizes(self) -> list[int]:
        return [len(column) for column in self.shares]

    def sample(self, rows: int, generator: np.random.Generator, balanced: bool = True) -> list[Codes]:
        normal = generator.standard_normal((len(self.shares), rows), np.float32)
        result = []
        for loadings, shares in zip(np.array(self.factor, np.float32), self.shares, strict=True):
            codes = np.empty(rows, np.int32)
            codes[np.argsort(loadings @ normal)] = np.searchsorted(
                np.cumsum(shares)[:-1], (np.arange(rows) + 0.5) / rows
            )
            result.append(codes)
        return result


Sampler = GraphicalSampler | RowSampler | GaussianSampler
