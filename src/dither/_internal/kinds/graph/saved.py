"""The model of a synthetic graph, with the ids of its nodes."""

from typing import Literal, Self

from pydantic import Field, StrictInt, StrictStr, model_validator

from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.graph.kronecker import Kronecker
from dither._internal.kinds.graph.shapes import Shape
from dither._internal.postprocess.saved_model import Saved, fits_64_bits, require
from dither._internal.spec import ColumnType


class SavedGraph(Saved):
    kind: Literal["graph"] = "graph"
    names: tuple[str, str]  # of the output's columns
    ids: list[StrictInt] | list[StrictStr] = Field(min_length=2)
    shape: Shape | Kronecker

    @model_validator(mode="after")
    def _whole(self) -> Self:
        require(self.shape.nodes == len(self.ids), "the model and its nodes disagree")
        require(self.names[0].lower() != self.names[1].lower() and all(self.names), "the ends need two names")
        require(all(isinstance(id, str) or fits_64_bits(id) for id in self.ids), "an id is too large")
        return self

    def sample(self, rows: int | None = None, seed: int | None = None) -> Table:
        if rows is not None:
            raise InputError("A graph's number of edges is part of its model. Leave out --rows.")
        kind: ColumnType = "text" if isinstance(self.ids[0], str) else "integer"
        ids = column_of(self.ids, kind)
        ends = self.shape.draw(self.generator(seed)).ends
        return Table(self.names, (kind, kind), tuple(ids[end] for end in ends))
