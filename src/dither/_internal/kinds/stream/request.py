"""From what a steward asks for to the design of a stream, refusing what could not work."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from dither._internal.core.mechanisms import PreviewMeter
from dither._internal.core.mechanisms.continual import Limits, rho_for_noise
from dither._internal.core.mechanisms.factorisation import best_factorisation
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Cost
from dither._internal.errors import InputError
from dither._internal.kinds.stream import dropped
from dither._internal.kinds.stream.design import Design, id_mark, key_count
from dither._internal.kinds.stream.measures import with_ends
from dither._internal.spec import (
    NUMERIC,
    ColumnSpec,
    Loss,
    Names,
    ProjectSpec,
    column_names,
    find_name,
    folded,
    round_down,
)

MAX_STEPS = 10_000
_MAX_COLUMNS = 20
_MAX_LIMIT = 1_000_000
_MAX_CELLS = 50_000_000  # declared keys times steps times measures, as each has a noisy value that is kept


@dataclass(frozen=True)
class StreamOptions(Cost):
    """Plan running totals of batches that are like `table`. Releasing the plan opens the stream."""

    table: str
    _: KW_ONLY
    steps: int
    by: Names = ()
    sums: Names = ()
    max_keys: int | None = None
    max_rows: int | None = None
    max_batch_rows: int | None = None
    min_audience: int | None = None

    def design(self, spec: ProjectSpec) -> tuple[Design, Loss]:
        """The design, and its cost.

        The count, each sum and the selection of keys get equal shares of what the bands of dropped rows leave.
        """
        offered, by, sums = self.offered(spec), column_names(self.by, spec), column_names(self.sums, spec)
        if spec.unit.period:
            raise InputError(
                f"This project's budget is for each {spec.unit.period}, and a stream's covers all time. "
                "Use a project whose unit has no period."
            )
        table = find_name(self.table, spec.tables, "table")
        if spec.tables[table].public:
            raise InputError(f"{table} is public, so its totals need no noise. Name a private table.")
        whole_number("--steps", self.steps, most=MAX_STEPS)
        keys = {title: _key(column) for title, column in _columns(spec, table, by).items()}
        summed = {
            title: _summed(table, title, column) for title, column in _columns(spec, table, sums).items()
        }
        declared = key_count(keys, others=True)
        if declared * self.steps * (1 + len(summed)) > _MAX_CELLS:
            raise InputError(
                f"{declared:,} keys, declared or with other values, over {self.steps:,} steps make more than "
                f"{_MAX_CELLS:,} totals, which is the limit. Take fewer steps, keys or sums."
            )
        if declared and self.min_audience is not None:
            raise InputError(
                "--min-audience is for keys that are found in the data. Declared ones are always shown."
            )
        max_keys = declared if self.max_keys is None and key_count(keys) == 1 else self.max_keys
        limits = _limits(spec, declared, max_keys, self.max_rows, self.max_batch_rows)
        cost = offered.without_delta() if declared and offered.currency == "rho" else offered
        if not cost.delta and (cost.currency == "epsilon" or not declared):
            use = "for its Gaussian noise" if declared else "to find its keys in the data"
            raise InputError(
                f"This stream needs some delta, {use}. Give --delta, from a budget that has some."
            )
        meter = PreviewMeter(cost)
        meter.concentrate(keep_delta=not declared)
        noise = rho_for_noise(meter.left)
        shares = () if spec.row_unit else dropped.SHARES
        design = Design(
            table=table,
            id_mark=id_mark(spec, table),
            steps=self.steps,
            keys=keys,
            sums=summed,
            limits=limits,
            min_audience=1
            if self.min_audience is None
            else whole_number("--min-audience", self.min_audience, most=10**9),
            rho=str(round_down(noise.amount * (1 - sum(shares)) / (1 + len(summed) + (not declared)))),
            delta=str(noise.delta),
            exponents=(
                best_factorisation(self.steps, limits.in_all, limits.at_once).exponent,
                best_factorisation(self.steps, 1, 1).exponent,
            ),
            bands=dropped.band_ends(limits) if shares else (),
            band_rhos=tuple(str(round_down(noise.amount * share)) for share in shares),
        )
        names = [folded(name) for measure in design.measures for name in with_ends(measure.name)]
        if len(set(names)) < len(names):
            raise InputError(
                "One sum would have the name of another's interval. Put them in separate streams."
            )
        return design, cost


def _columns(spec: ProjectSpec, table: str, names: Sequence[str]) -> dict[str, ColumnSpec]:
    declared = spec.tables[table]
    if len(names) > _MAX_COLUMNS:
        raise InputError(f"A stream takes at most {_MAX_COLUMNS} key columns and as many sums. Name fewer.")
    titles = [find_name(name, declared.columns, "column", table) for name in names]
    if declared.unit in titles:
        raise InputError(
            f"{declared.unit} names the {spec.unit.name}, whom the stream protects. Use another column."
        )
    return {title: declared.columns[title] for title in titles}


def _key(column: ColumnSpec) -> ColumnSpec:
    return ColumnSpec(type=column.type, values=column.listed)


def _summed(table: str, title: str, column: ColumnSpec) -> ColumnSpec:
    if column.type not in NUMERIC:
        raise InputError(f"{title} is {column.type}, and only numbers can be summed. Use another column.")
    bounds = column.bounds or (column.values and (min(column.values), max(column.values)))
    if not bounds or bounds[0] == bounds[1]:
        raise InputError(
            f"The sum of {title} needs a range for one row's value, and a stream cannot learn it from batches that "
            f"have yet to come. Under [tables.{table}.columns] in dither.toml, give {title} bounds = [low, high]."
        )
    return ColumnSpec(type=column.type, bounds=bounds)


def _limits(
    spec: ProjectSpec, declared: int, keys: int | None, rows: int | None, at_once: int | None
) -> Limits:
    for option, value in (("--max-keys", keys), ("--max-rows", rows), ("--max-batch-rows", at_once)):
        if value is not None:
            whole_number(option, value, most=_MAX_LIMIT)
    if spec.row_unit:
        return Limits(1, 1, 1)
    unit = spec.unit.name
    if keys is None or rows is None:
        options = (
            (keys, f"--max-keys N, for how many keys one {unit} can count towards"),
            (rows, f"--max-rows N, for how many rows of one {unit} can count towards one total"),
        )
        missing = [words for value, words in options if value is None]
        raise InputError(
            f"The noise must hide all that one {unit} adds over the whole stream, so that needs a limit. "
            f"Give {', and '.join(missing)}. Lower limits mean less noise and more rows left out."
        )
    return Limits(min(keys, declared or keys), rows, min(at_once or rows, rows))
