"""What a data frame of a release carries besides its columns. All of it is plain JSON data, as Parquet needs."""

from typing import Any

from dither._internal.core.release.label import Label
from dither._internal.files import Table, json_cells

_MOST_CELLS = 250_000  # with many more, a Parquet file's footer could grow too large to be read


class _Shared(tuple[Any, ...]):
    """pandas makes a deep copy of `attrs` in every operation, which would be slow for a long column."""

    def __deepcopy__(self, memo: object) -> "_Shared":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # so that a pickle can be read without Dither


def accuracy_lines(label: Label) -> list[str]:
    """To show beside the figures. A synthetic table or a profile has one for every column, left to its label."""
    shown = [] if label.kind in ("synth", "profile") else label.accuracy
    return [f"{item.column}: {item.description}" for item in shown]


def frame_attrs(label: Label, with_intervals: Table | None) -> dict[str, Any]:
    """The intervals come with their keys and estimates, so sorting or filtering the frame cannot mismatch them."""
    attrs: dict[str, Any] = {
        "release": label.release,
        "private": label.private,
        "accuracy": accuracy_lines(label),
        "notes": list(label.notes),
    }
    if with_intervals is None:
        return attrs
    if len(with_intervals) * len(with_intervals.names) > _MOST_CELLS:
        attrs["notes"].append("The intervals are too many to carry here. Use to_pandas(intervals=True).")
    else:
        attrs["intervals"] = {
            name: _Shared(json_cells(with_intervals[name])) for name in with_intervals.names
        }
    return attrs
