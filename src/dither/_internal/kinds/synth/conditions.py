"""Drawing only the rows that meet a condition. All post-processing.

Rows are drawn as usual and the others thrown away, so those that stay are as they would be in a very large copy.
"""

from collections.abc import Collection, Mapping

import duckdb
import numpy as np
from numpy.typing import NDArray

from dither._internal.errors import InputError
from dither._internal.files import Table, column_of
from dither._internal.kinds.synth.draft import Draft
from dither._internal.kinds.synth.expressions import evaluated
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.spec import ColumnType, find_name
from dither._internal.spec.row_expressions import parsed

_BATCH_CELLS = 4_000_000
_FIRST_BATCH = 20_000  # rows
_MOST_CELLS = 400_000_000  # that are drawn in all
_TO_COUNT = 1000  # rows that must be found to tell how many the real table has
_TRIES = 3  # of the largest batches without a match, after which there is taken to be none


class Condition:
    def __init__(self, text: str, columns: Mapping[str, ColumnType], made_up: Collection[str]) -> None:
        try:
            tree = parsed(text, "A condition")
        except ValueError as error:
            raise InputError(f"{error}. An example is --where \"region = 'north' AND age >= 65\".") from None
        self.sql = tree.sql("duckdb")
        named = (node.name for node in tree.walk() if type(node).__name__ == "Column")
        self.names = tuple({find_name(name, columns, "column"): None for name in named})
        if not self.names:
            raise InputError(f"The condition {text} names no column. Put only text values in single quotes.")
        if meaningless := [name for name in self.names if name in made_up]:
            raise InputError(
                f"The values of {meaningless[0]} are made up, so a condition on it would mean nothing."
            )
        kinds = tuple(columns[name] for name in self.names)
        self.met_by(Table(self.names, kinds, tuple(column_of([], kind) for kind in kinds)))
        if type(tree).__name__ == "Column" and kinds != ("boolean",):
            raise InputError(
                f"{text} is a column, and no condition. Compare it with something, as in {text} > 0."
            )

    def met_by(self, rows: Table) -> NDArray[np.bool_]:
        try:
            met = evaluated(f"CAST(({self.sql}) AS BOOLEAN)", rows.select(self.names))
        except duckdb.Error as error:
            raise InputError(
                f"The condition cannot be worked out ({str(error).splitlines()[0]}). Correct it."
            ) from None
        return np.asarray(met.filled(False))


def rows_where(model: SavedModel, text: str, rows: int | None, generator: np.random.Generator) -> Table:
    """By default, about as many as the real table has."""
    known = model.columns
    condition = Condition(
        text, {name: known[name].type if name in known else "number" for name in model.names}, model.made_up
    )
    largest, most = max(_BATCH_CELLS // len(model.names), 1000), _MOST_CELLS // len(model.names)
    drafts: list[Draft] = []
    drawn = found = spoiled = 0
    while True:
        batch = min(max(2 * drawn, model.rows, _FIRST_BATCH), largest)
        draft = model.draft(batch, generator, balanced=False)
        drafts.append(draft.take(np.flatnonzero(condition.met_by(model.table_of(draft, condition.names)))))
        drawn, found = drawn + batch, found + len(drafts[-1])
        if not found:
            if drawn < _TRIES * largest:
                continue
            raise InputError(
                f"None of {drawn:,} synthetic rows has {text}. Check the spelling: text is case-sensitive, and values "
                "that few units have are not in the model."
            )
        if not rows and found < _TO_COUNT and drawn < _TRIES * largest:
            continue
        wanted = rows or max(round(model.rows * found / drawn), 1)
        if (wanted + spoiled) * drawn / (found + 3 * found**0.5) > most:
            raise InputError(
                f"Only about 1 in {drawn / found:,.0f} synthetic rows has {text}, which is too few to find {wanted:,}. "
                f"Ask for at most {max(most * found // drawn // 2, 1):,} rows, or widen the condition."
            )
        if found >= wanted + spoiled:
            # Making rows unique can change some, so that they no longer meet the condition.
            chosen = Draft.joined(drafts).take(np.arange(wanted + spoiled))
            table = model.finished(chosen, generator, share=found / drawn)
            kept = np.flatnonzero(condition.met_by(table))
            if kept.size >= wanted:
                return table.take(kept[:wanted])
            spoiled = 2 * (spoiled + wanted - kept.size)
