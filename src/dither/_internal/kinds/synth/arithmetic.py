"""Columns that are worked out from others, such as a total, found without being declared.

Privacy. Candidates come from the columns' noisy leaves. Each is tested by a noisy count of the rows that fit it, which
is a marginal of the weighted records under a formula. The rest is post-processing.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field

from dither._internal.arrays import Floats
from dither._internal.binning.leaves import Leaves
from dither._internal.core.bounding.formulas import Arithmetic, Fits, Formula, Operation
from dither._internal.files import Column
from dither._internal.kinds.synth.identifiers import words
from dither._internal.kinds.synth.numbers import as_column, as_doubles
from dither._internal.postprocess.saved_model import Stored
from dither._internal.spec import ColumnSpec

_MOST_CANDIDATES, _MOST_COLUMNS, _MOST_TERMS = 24, 60, 6
ROUGH, _SHARP = 1 / 8, 1 / 150  # the noise in the first and the second test, as a share of the rows
_STRAY = 0.02  # the share of rows that may not fit
_ATTEMPTS = 10
_FRACTIONS = (np.arange(50) + 0.5) / 50

Count = Callable[[Formula, float], tuple[Floats, float]]
"""The noisy rows for which a formula gives 0, 1 and 2, and the noise in each, which is to be this share of all rows."""


class Worked(Stored):
    """A column that follows from others."""

    column: str
    operation: Operation
    sources: list[str] = Field(min_length=1, max_length=_MOST_TERMS)
    places: int = Field(ge=0, le=9)  # of decimals
    span: tuple[float, float]  # past which the column has no values

    @property
    def formula(self) -> Arithmetic:
        return Arithmetic(tuple(self.sources), self.operation)

    def apply(
        self,
        made: dict[str, Column],
        declared: ColumnSpec,
        fixed: Collection[str],
        generator: np.random.Generator,
    ) -> None:
        """Where the result would be out of range, rows swap a source, and as a last resort take another row's."""
        if self.operation == "remainder":
            self._lend_digits(made, fixed)
        free = [name for name in self.sources if name not in fixed and len(self.sources) > 1]
        for attempt in range(_ATTEMPTS + 1):
            values = self.formula.of(*(as_doubles(made[name]) for name in self.sources)).round(self.places)
            outside = (values < self.span[0]) | (values > self.span[1])
            sound = np.flatnonzero(~outside & ~np.isnan(values))
            if attempt == _ATTEMPTS or not (free and outside.any() and sound.size):
                break
            rows = np.flatnonzero(outside)[: sound.size]
            donors = generator.choice(sound, rows.size, replace=False)
            if attempt < _ATTEMPTS - 1:
                column = made[free[attempt % len(free)]]
                column[rows], column[donors] = column[donors], column[rows]
            else:
                for name in free:
                    made[name][rows] = made[name][donors]
        made[self.column] = as_column(values, declared)

    def _lend_digits(self, made: dict[str, Column], fixed: Collection[str]) -> None:
        """A column of minutes is known better than the last digits of a time, so the time takes them from it."""
        source, digits = made[self.sources[0]], made[self.column]
        if source.count() and (self.sources[0] not in fixed or self.column in fixed):
            changed = source - source % 100 + digits
            rows = np.flatnonzero(((digits >= 0) & (digits < 60) & (changed <= source.max())).filled(False))
            source[rows] = changed[rows]

    @property
    def note(self) -> str:
        forms = {
            "sum": " + ".join(self.sources),
            "product": " times ".join(self.sources),
            "hundreds": f"the hundreds of {self.sources[0]}",
            "remainder": f"the last two digits of {self.sources[0]}",
        }
        return f"{self.column} is worked out as {forms[self.operation]}, as in nearly all real rows."


class _Candidate(NamedTuple):
    misfit: float  # of the columns' own distributions, from 0
    column: str
    formula: Arithmetic


def find_arithmetic(
    columns: Mapping[str, Leaves], fixed: Collection[str], count: Count, tests: int
) -> list[Worked]:
    """`columns` are numbers that have values, in the table's order. At most so many `tests` are begun."""
    samples = {name: each.quantiles(_FRACTIONS) for name, each in list(columns.items())[:_MOST_COLUMNS]}
    samples = {name: np.ceil(each) if columns[name].whole else each for name, each in samples.items()}
    candidates = sorted(_candidates(samples, columns), key=lambda each: each.misfit)[
        : min(tests, _MOST_CANDIDATES)
    ]
    found: list[Worked] = []
    for _, name, formula in candidates:
        results = {each.column for each in found}
        if results & {name, *formula.sources} or any(name in each.sources for each in found):
            continue
        if name in fixed and not set(formula.sources) <= set(fixed):
            continue
        own = columns[name]
        step = 0.01 if own.places is None else 10.0**-own.places
        test = Fits(
            (name, *formula.sources), formula, 0 if own.whole and formula.operation == "sum" else step
        )
        (failed, passed, _), deviation = count(test, ROUGH)
        if passed < max(2 * deviation, failed):
            continue
        (failed, passed, _), deviation = count(test, _SHARP)
        if passed > 15 * deviation and failed < _STRAY * passed + 2.5 * deviation:
            low, high = own.quantiles([0, 1])
            margin = 0.1 * (high - low)
            span = (max(low - margin, 0) if low > -1 else low - margin, high + margin)
            found.append(
                Worked(
                    column=name,
                    operation=formula.operation,
                    sources=list(formula.sources),
                    places=6 if own.places is None else own.places,
                    span=span,
                )
            )
    return found


def _kinship(name: str, sources: Collection[str]) -> float:
    """How strongly names suggest a formula, as paid_total does beside paid_principal and paid_interest."""
    own = set(words(name))
    shared = own.intersection(*map(words, sources))
    return 0.5 * bool(shared) + 0.3 * bool((own - shared) & {"total", "sum"}) if len(sources) > 1 else 0


def _candidates(samples: Mapping[str, Floats], columns: Mapping[str, Leaves]) -> Iterator[_Candidate]:
    """Those that the columns' own distributions allow. Columns that stand close together come first."""
    names = [name for name, values in samples.items() if np.unique(values).size > 2]
    if len(names) < 2:
        return
    place = {name: i for i, name in enumerate(names)}
    table = np.array([samples[name] for name in names])
    means, deviations = table.mean(axis=-1), table.std(axis=-1)
    sizes = np.abs(table).mean(axis=-1)
    runs = [tuple(names[i : i + n]) for n in range(3, _MOST_TERMS + 1) for i in range(len(names) - n + 1)]
    for sources in [*((name,) for name in names), *itertools.combinations(names, 2), *runs]:
        own = [place[name] for name in sources]
        # A sum's mean is known, and its deviation lies between those of opposed and of aligned terms.
        gaps: dict[Operation, Floats] = {
            "sum": np.abs(means - means[own].sum()) / (0.12 * deviations + 0.03 * sizes)
        }
        least = 2 * deviations[own].max() - deviations[own].sum()
        gaps["sum"][(deviations > 1.3 * deviations[own].sum()) | (deviations < 0.7 * least)] = np.inf
        if len(sources) == 1:
            gaps["sum"] += np.abs(table - table[own]).mean(axis=1) / (0.1 * deviations)
            for operation in (
                ("hundreds", "remainder")
                if columns[sources[0]].column.type == "integer" and sizes[own[0]] > 300
                else ()
            ):
                parts = np.sort(Arithmetic(sources, operation).of(table[own[0]]))
                apart = np.abs(table - parts).mean(axis=1) / (0.3 * deviations)
                is_minutes = (
                    (table[:, 0] >= 0) & (table[:, -1] < 100) & (table[:, -1] > 40) & (sizes[own[0]] < 2400)
                )
                gaps[operation] = apart if operation == "hundreds" else np.where(is_minutes, 0.5, np.inf)
        elif len(sources) == 2:
            gaps["product"] = np.abs(np.log(sizes / sizes[own].prod())) / 0.9
        for operation, gap in gaps.items():
            for i in np.flatnonzero(gap < 1.5).tolist():
                if i not in own:
                    distance = max(*own, i) - min(*own, i) - len(own)
                    # A sum with a term too small to see passes these tests whether or not it holds.
                    is_vague = operation == "sum" and deviations[own].min() < 0.15 * deviations[i]
                    prior = -1 if operation in ("hundreds", "remainder") else 0.15 * distance + 0.5 * is_vague
                    prior -= _kinship(names[i], sources)
                    yield _Candidate(gap[i] + prior, names[i], Arithmetic(sources, operation))
