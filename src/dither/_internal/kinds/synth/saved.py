"""The model of a synthetic table, from which any number of rows can be drawn for free."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from dither._internal.arrays import Indices
from dither._internal.binning.units import Units
from dither._internal.files import Table
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth import rules as declared_rules
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.population import Population
from dither._internal.kinds.synth.samplers import Sampler
from dither._internal.postprocess.drawn_rows import Drawable, made_up_ids
from dither._internal.postprocess.saved_model import require
from dither._internal.spec import Rule

_MAX_ROWS = 20_000_000
_MAX_CELLS = 400_000_000


def most_rows(columns: int) -> int:
    return min(_MAX_ROWS, _MAX_CELLS // columns)


class SavedModel(Drawable):
    names: list[str] = Field(min_length=1)  # of the output's columns, in order
    decoders: list[Decoder] = Field(min_length=1)
    sampler: Sampler = Field(discriminator="kind")
    units: Units | None = None
    population: Population | None = None  # if the rows had survey weights
    rules: list[Rule] = Field(default_factory=list)
    rows: PositiveInt = Field(le=_MAX_ROWS)  # a noisy count of the real ones

    @model_validator(mode="after")
    def _whole(self) -> Self:
        sizes = [max(decoder.cell) + 1 for decoder in self.decoders]
        names = [decoder.name for decoder in self.decoders]
        if self.units:
            sizes.append(max(self.units.classes) + 1)
            names.append(self.units.column)
        if self.population:
            names.append(self.population.column)
        require(self.sampler.sizes[: len(sizes)] == sizes, "the sampler and the columns disagree")
        require(
            len(set(names)) == len(names) and len(set(self.names) & set(names)) == len(self.names),
            "the names disagree",
        )
        for rule in self.rules:
            rule.checked({decoder.name: decoder.declared for decoder in self.decoders})
        return self

    @property
    def usual(self) -> int:
        return self.rows

    @property
    def most(self) -> int:
        return most_rows(len(self.names))

    def codes(self, rows: int, generator: np.random.Generator, balanced: bool = True) -> list[Codes]:
        """Cells for each column, and then the size class if there is one."""
        if not self.units:
            return self.sampler.sample(rows, generator, balanced)[: len(self.decoders)]
        spare = max(rows, min(3 * rows, 1_000_000), 1000)
        pool = self.sampler.sample(spare, generator, balanced=False)[: len(self.decoders) + 1]
        chosen = self.units.uncapped(pool[-1], rows, generator)
        return [column[chosen] for column in pool]

    def _draw(self, count: int, generator: np.random.Generator) -> Table:
        codes = self.codes(count, generator)
        made, finest = {}, list[Indices](codes)
        for i, decoder in enumerate(self.decoders):
            finest[i] = decoder.leaves(codes[i], finest[:i] + finest[i + 1 :], generator).astype(np.int32)
            made[decoder.name] = decoder.values(finest[i], generator)
        columns = {d.name: d.declared for d in self.decoders}
        fixed = {d.name for d in self.decoders if d.fixed}
        rules = [rule.checked(columns) for rule in self.rules]
        types = {name: column.type for name, column in columns.items()}
        if self.units:
            declared_rules.enforce(made, rules, columns, set(), generator)
            keys = [column for d, column in zip(self.decoders, codes, strict=False) if d.fixed]
            order, unit = self.units.assemble(codes[-1], sorted(keys, key=np.max), generator)
            first = order[np.searchsorted(unit, unit)]
            made = {name: column[first if name in fixed else order] for name, column in made.items()}
            made[self.units.column] = made_up_ids(unit, self.units.type)
            types[self.units.column] = self.units.type
        declared_rules.enforce(made, rules, columns, fixed, generator)
        if self.population:
            weights, name = self.population.weights(count), self.population.column
            made[name], types[name] = weights[name], weights.types[0]
        return Table(
            tuple(self.names),
            tuple(types[name] for name in self.names),
            tuple(made[name] for name in self.names),
        )
