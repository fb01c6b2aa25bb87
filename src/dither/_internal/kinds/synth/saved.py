"""The model of a synthetic table, from which any number of rows can be drawn for free."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from dither._internal.arrays import Indices
from dither._internal.binning.units import Units
from dither._internal.errors import InputError
from dither._internal.files import Column, Table
from dither._internal.graphical.row_sampler import Codes
from dither._internal.kinds.synth import rules as declared_rules
from dither._internal.kinds.synth.arithmetic import Worked
from dither._internal.kinds.synth.decoders import Decoder
from dither._internal.kinds.synth.dependencies import FILLED, Dependency, enforce_dependencies
from dither._internal.kinds.synth.doubt import Doubt
from dither._internal.kinds.synth.draft import Draft
from dither._internal.kinds.synth.empty_cells import EmptyPatterns
from dither._internal.kinds.synth.expressions import computed
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.kinds.synth.once_each import key_of, split_at_repeats, traded
from dither._internal.kinds.synth.orders import AtMost, keep_orders
from dither._internal.kinds.synth.population import Population
from dither._internal.kinds.synth.recodings import AnyRecoding
from dither._internal.kinds.synth.samplers import GraphicalSampler, Sampler
from dither._internal.postprocess.drawn_rows import Drawable, made_up_ids
from dither._internal.postprocess.saved_model import require
from dither._internal.spec import NUMERIC, ColumnSpec, Rule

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
    dependencies: list[Dependency] = Field(default_factory=list)
    worked: list[Worked] = Field(default_factory=list)
    orders: list[AtMost] = Field(default_factory=list)
    computed: dict[str, ColumnSpec] = Field(default_factory=dict)  # columns that rules give, and no decoder
    given: list[str] = Field(default_factory=list)  # the times of other tables that recodings read
    doubt: Doubt | None = None  # if the sampler is graphical
    rows: PositiveInt = Field(le=_MAX_ROWS)  # a noisy count of the real ones

    @model_validator(mode="after")
    def _whole(self) -> Self:
        sizes = [max(decoder.cell) + 1 for decoder in self.decoders]
        names = [decoder.name for decoder in self.decoders]
        numeric = {decoder.name for decoder in self.decoders if decoder.declared.type != "text"}
        read = {name for each in self.recodings for name in each.reads}
        require(read <= numeric | set(self.given), "a recoding has no variable")
        require(
            list(self.computed) == [rule.column for rule in self.rules if rule.column], "a column has no rule"
        )
        require(not self.empty or set(self.empty.columns) <= set(names), "a pattern has no column")
        require(
            all({each.column, *each.sources} <= numeric for each in self.worked), "a formula has no column"
        )
        numbers = {decoder.name for decoder in self.decoders if decoder.declared.type in NUMERIC}
        require(all({each.column, each.limit} <= numbers for each in self.orders), "an order has no column")
        leaves = [len(decoder.mass) for decoder in self.decoders]
        for each in self.dependencies:
            require(max(each.source, each.column) < len(leaves), "a dependency has no column")
            in_range = min(each.wanted) >= FILLED and max(each.wanted) < leaves[each.column]
            require(in_range and len(each.wanted) == leaves[each.source], "a dependency has the wrong leaves")
        names += self.computed
        if self.units:
            sizes.append(max(self.units.classes) + 1)
            names.append(self.units.column)
        if self.population:
            names.append(self.population.column)
        require(self.sampler.sizes[: len(sizes)] == sizes, "the sampler and the columns disagree")
        if self.doubt:
            fits = isinstance(self.sampler, GraphicalSampler) and self.doubt.fits(self.decoders, self.sampler)
            require(fits, "the errors and the sampler disagree")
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
        recoded |= {
            each.column: each.doubles(table[each.column])
            for each in reversed(self.recodings)
            if each.column in recoded
        }
        for recoding in self.recodings:
            for name, formula in recoding.formulas:
                recoded[name] = formula.of(*(recoded[source] for source in formula.sources))
        return [
            as_column(recoded[d.name], d.declared) if d.name in recoded else table[d.name]
            for d in self.decoders
        ]

    @property
    def made_up(self) -> set[str]:
        """The columns whose values say nothing of the real ones."""
        names = {each.name for each in self.decoders if each.unique or (each.stand_ins and not each.listed)}
        return names | {each.column for each in (self.units, self.population) if each}

    def varied(self, generator: np.random.Generator) -> "SavedModel":
        """Another model that could as well have been the population's, to draw one of several copies from."""
        if not self.doubt or not isinstance(self.sampler, GraphicalSampler):
            raise InputError(
                "This model does not say how far it may be off, so its copies could not show that. "
                "Make it again with the default method of `dither synth`."
            )
        decoders, sampler = self.doubt.varied(self.decoders, self.sampler, self.rows, generator)
        return self.model_copy(update={"decoders": decoders, "sampler": sampler})

    def _draw(self, count: int, generator: np.random.Generator) -> Table:
        return self.finished(self.draft(count, generator), generator)

    def draft(self, count: int, generator: np.random.Generator, balanced: bool = True) -> Draft:
        codes = self.codes(count, generator, balanced)
        finest = self.leaves(codes, generator, balanced)
        self.impose(finest, generator)
        made = {d.name: d.values(leaves, generator) for d, leaves in zip(self.decoders, finest, strict=False)}
        rules, unit = [rule for rule in self._rules if not rule.unique], None
        if self.units:
            recoded = {recoding.column for recoding in self.recodings}
            early = [rule for rule in rules if not recoded & set(rule.columns)]
            declared_rules.enforce(made, early, self.columns, set(), generator)
            keys = [
                np.array(d.cell)[leaves] for d, leaves in zip(self.decoders, finest, strict=False) if d.fixed
            ]
            most, rearranged = None, None
            if self._once:
                key = key_of([made[name] for name in self._once[0]])
                most = None if key.min() < 0 else int(key.max()) + 1
                rearranged = partial(traded, key=key, generator=generator)
            order, unit = self.units.assemble(
                codes[-1], sorted(keys, key=np.max), generator, most, rearranged
            )
            first, fixed = order[np.searchsorted(unit, unit)], self._fixed
            made = {name: column[first if name in fixed else order] for name, column in made.items()}
        self.decode(made, generator)
        return split_at_repeats(Draft(made, unit), self._once, generator)

    def leaves(self, codes: Sequence[Codes], generator: np.random.Generator, balanced: bool) -> list[Indices]:
        finest = list[Indices](codes)
        for i, decoder in enumerate(self.decoders):
            others = finest[:i] + finest[i + 1 :] if balanced else []
            finest[i] = decoder.leaves(codes[i], others, generator).astype(np.int32)
        return finest

    def decode(self, made: dict[str, Column], generator: np.random.Generator) -> None:
        """From the values of variables to those of columns, with every rule but `unique`."""
        keep_orders(self.orders, made, generator)
        for recoding in reversed(self.recodings):
            drawn = {name: as_doubles(made[name]) for name in recoding.reads}
            made[recoding.column] = recoding.written(drawn)
        for each in self.worked:
            each.apply(made, self.columns[each.column], self._fixed, generator)
        rules = [rule for rule in self._rules if not rule.unique]
        declared_rules.enforce(made, rules, self.columns, self._fixed, generator)

    def impose(self, leaves: list[Indices], generator: np.random.Generator) -> None:
        """The patterns of empty cells, and then the dependencies."""
        missing = [len(decoder.mass) - 1 for decoder in self.decoders]
        together = {
            d.name: i for i, d in enumerate(self.decoders) if self.empty and d.name in self.empty.columns
        }
        if self.empty:
            masked = {
                name: np.ma.MaskedArray(leaves[i], leaves[i] == missing[i]) for name, i in together.items()
            }
            self.empty.impose(masked, generator)
            for name, i in together.items():
                leaves[i] = masked[name].filled(missing[i])
        enforce_dependencies(self.dependencies, leaves, missing, together.values(), generator)

    def finished(self, draft: Draft, generator: np.random.Generator, share: float = 1) -> Table:
        """With ids, keys and weights. The rows stand for this share of the population."""
        made = {
            d.name: d.identified(draft.columns[d.name].copy(), draft.unit, generator) for d in self.decoders
        }
        if self.units and draft.unit is not None:
            made[self.units.column] = made_up_ids(draft.unit, self.units.type)
        declared_rules.enforce(made, self._rules, self.columns, self._fixed, generator)
        weights = self.population and self.population.weights(len(draft), share)
        table = self.table_of(
            Draft(made, draft.unit), [n for n in self.names if not weights or n not in weights.names]
        )
        return (table.beside(weights) if weights else table).select(self.names)

    def table_of(self, draft: Draft, names: Sequence[str]) -> Table:
        """Some columns of the draft, or that rules give from those."""
        made, columns = dict(draft.columns), self.columns
        for rule in self.rules if set(names) & set(self.computed) else ():
            if rule.column:
                made[rule.column] = computed(rule, made, columns)
        return Table(
            tuple(names), tuple(columns[name].type for name in names), tuple(made[name] for name in names)
        )

    @property
    def _rules(self) -> list[Rule]:
        """Those that rows can break."""
        return [rule.checked(self.columns) for rule in self.rules if not rule.column]

    @property
    def _once(self) -> list[list[str]]:
        """The groups of columns that no unit repeats, whether that was declared or found."""
        unit, keys = (
            self.units and self.units.column,
            {d.name for d in self.decoders if d.unique or d.stand_ins},
        )
        declared = [rule.unique for rule in self.rules if rule.unique and unit in rule.unique]
        groups = [[name for name in names if name != unit] for names in declared if not keys & set(names)]
        return [*groups, *([d.name] for d in self.decoders if d.once)]

    @property
    def _fixed(self) -> set[str]:
        return {d.name for d in self.decoders if d.fixed} | ({self.units.column} if self.units else set())
