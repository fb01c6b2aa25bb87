"""The model of a synthetic table, from which any number of rows can be drawn for free."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from dither._internal.arrays import Indices
from dither._internal.binning.units import Units
from dither._internal.files import Column, Table
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth import rules as declared_rules
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.empty_cells import EmptyPatterns
from dither._internal.kinds.synth.expressions import computed
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.kinds.synth.population import Population
from dither._internal.kinds.synth.recodings import AnyRecoding
from dither._internal.kinds.synth.samplers import Sampler
from dither._internal.postprocess.drawn_rows import Drawable, made_up_ids
from dither._internal.postprocess.saved_model import require
from dither._internal.spec import ColumnSpec, Rule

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
    recodings: list[AnyRecoding] = Field(default_factory=list)  # from columns to variables, in order
    empty: EmptyPatterns | None = None
    computed: dict[str, ColumnSpec] = Field(default_factory=dict)  # columns that rules give, and no decoder
    rows: PositiveInt = Field(le=_MAX_ROWS)  # a noisy count of the real ones

    @model_validator(mode="after")
    def _whole(self) -> Self:
        sizes = [max(decoder.cell) + 1 for decoder in self.decoders]
        names = [decoder.name for decoder in self.decoders]
        numeric = {decoder.name for decoder in self.decoders if decoder.declared.type != "text"}
        require(all(set(each.reads) <= numeric for each in self.recodings), "a recoding has no variable")
        require(
            list(self.computed) == [rule.column for rule in self.rules if rule.column], "a column has no rule"
        )
        require(not self.empty or set(self.empty.columns) <= set(names), "a pattern has no column")
        names += self.computed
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
        known = {name: column for name, column in self.columns.items() if name not in self.computed}
        for rule in self.rules:
            known |= {rule.column: self.computed[rule.column]} if rule.column else {}
            rule.checked(known)
        return self

    @property
    def columns(self) -> dict[str, ColumnSpec]:
        """What each variable and column is, once it is decoded."""
        columns = {decoder.name: decoder.declared for decoder in self.decoders}
        columns |= {recoding.column: recoding.declared for recoding in reversed(self.recodings)}
        if self.units:
            columns[self.units.column] = ColumnSpec(type=self.units.type)
        return columns | self.computed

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

    def variables(self, table: Table) -> list[Column]:
        """For each decoder, what it would have drawn to give these rows."""
        read = {name for recoding in self.recodings for name in recoding.reads}
        recoded = {name: as_doubles(table[name]) for name in read & set(table.names)}
        for recoding in self.recodings:
            for name, formula in recoding.formulas:
                recoded[name] = formula.of(*(recoded[source] for source in formula.sources))
        return [
            as_column(recoded[d.name], d.declared) if d.name in recoded else table[d.name]
            for d in self.decoders
        ]

    def _draw(self, count: int, generator: np.random.Generator) -> Table:
        codes = self.codes(count, generator)
        made, finest = {}, list[Indices](codes)
        for i, decoder in enumerate(self.decoders):
            finest[i] = decoder.leaves(codes[i], finest[:i] + finest[i + 1 :], generator).astype(np.int32)
            made[decoder.name] = decoder.values(finest[i], generator)
        if self.empty:
            self.empty.impose(made, generator)
        columns = self.columns
        fixed = {d.name for d in self.decoders if d.fixed}
        rules = [rule.checked(columns) for rule in self.rules if not rule.column]
        types = {name: column.type for name, column in columns.items()}
        unit = None
        if self.units:
            recoded = {recoding.column for recoding in self.recodings}
            early = [rule for rule in rules if not rule.unique and not recoded & set(rule.columns)]
            declared_rules.enforce(made, early, columns, set(), generator)
            keys = [column for d, column in zip(self.decoders, codes, strict=False) if d.fixed]
            order, unit = self.units.assemble(codes[-1], sorted(keys, key=np.max), generator)
            first = order[np.searchsorted(unit, unit)]
            made = {name: column[first if name in fixed else order] for name, column in made.items()}
            made[self.units.column] = made_up_ids(unit, self.units.type)
            fixed.add(self.units.column)
        for recoding in reversed(self.recodings):
            drawn = {name: as_doubles(made[name]) for name in recoding.reads}
            made[recoding.column] = as_column(recoding.decode(drawn), recoding.declared)
        for decoder in self.decoders:
            made[decoder.name] = decoder.identified(made[decoder.name], unit, generator)
        declared_rules.enforce(made, rules, columns, fixed, generator)
        for rule in self.rules:
            if rule.column:
                made[rule.column] = computed(rule, made, columns)
        if self.population:
            weights, name = self.population.weights(count), self.population.column
            made[name], types[name] = weights[name], weights.types[0]
        return Table(
            tuple(self.names),
            tuple(types[name] for name in self.names),
            tuple(made[name] for name in self.names),
        )
