"""A table as a Stata or SPSS file, with its labels. A column with values that the format would change is text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dither._internal.atomic import replacing
from dither._internal.errors import InputError, needing
from dither._internal.files.table import Column, Table, column_of, json_cells
from dither._internal.files.variable_names import cut_bytes
from dither._internal.files.write.names import spss_names, stata_names
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, ColumnType

STATA, SPSS = ".dta", ".sav"
STATISTICAL_SUFFIXES = (STATA, SPSS)

_EXACT = 2**53  # the largest integer up to which a double holds them all
_STATA_LONGS = range(-2_147_483_647, 2_147_483_621)  # the only values that can have a label
_STATA_LABEL, _STATA_VALUE_LABEL = 80, 32_000  # characters and bytes
_SPSS_LABEL, _SPSS_VALUE_LABEL, _SPSS_TEXT = 255, 120, 32_767  # bytes
_SPSS_MISSING, _SPSS_MISSING_BYTES = 3, 8  # codes of a variable, and the length of one that is text
_SPSS_EPOCH = np.datetime64("1582-10-14")
_FIRST_DAYS = {STATA: np.datetime64("0100-01-01"), SPSS: _SPSS_EPOCH + 1}
_END_OF_DAYS = np.datetime64("10000-01-01")
_TRUTHS = {"0": "false", "1": "true"}


def require_writer(path: Path) -> None:
    """Refuse before the charge a file that there is no library to write."""
    if path.suffix.lower() in STATISTICAL_SUFFIXES:
        with needing("stats", f"Writing {path.name}"):
            import pandas  # noqa: F401
            import pyreadstat  # noqa: F401


def write_statistical(table: Table, path: Path, described: Mapping[str, ColumnSpec], title: str) -> None:
    """`described` has the labels and missing values of any columns, and `title` is the file's own label."""
    require_writer(path)
    suffix = path.suffix.lower()
    names = stata_names(table.names) if suffix == STATA else spss_names(table.names)
    variables = {}
    for name, own, kind, column in zip(names, table.names, table.types, table.columns, strict=True):
        spec = described.get(own, ColumnSpec(type=kind))
        labels = _TRUTHS if kind == "boolean" else spec.labels
        label = spec.label or (own if name != own else None)
        column, kind = _storable(column, kind, suffix)
        variables[name] = column, spec.model_copy(update={"type": kind, "label": label, "labels": labels})
    with replacing(path) as draft:
        (_write_stata if suffix == STATA else _write_spss)(variables, draft, title)


Variables = Mapping[str, tuple[Column, ColumnSpec]]


def _storable(column: Column, kind: ColumnType, suffix: str) -> tuple[Column, ColumnType]:
    present, missing = column.compressed(), np.ma.getmaskarray(column)
    if kind == "boolean":
        return column_of(column, "integer", missing), "integer"
    too_long = kind == "integer" and ((present > _EXACT) | (present < -_EXACT)).any()
    too_far = kind in TEMPORAL and ((present < _FIRST_DAYS[suffix]) | (present >= _END_OF_DAYS)).any()
    if too_long or too_far:
        return column_of(list(map(str, json_cells(column))), "text", missing), "text"
    return column, kind


def _texts(column: Column) -> list[str]:
    """Both formats have an empty text for a missing one, and end a text at a NUL."""
    return [(cell or "").replace("\0", "") for cell in column.tolist()]


def _numbers(column: Column) -> Any:
    numbers = np.ma.filled(column.astype(np.float64), np.nan)
    return np.where(np.abs(numbers) < 8.9e307, numbers, np.nan)  # larger ones stand for missing values


def _codes(spec: ColumnSpec, texts: Any) -> list[Any]:
    """Those of these texts that spell a value of the column."""
    if spec.type not in NUMERIC:
        return list(texts) if spec.type == "text" else []
    return [float(text) for text in texts if text.removeprefix("-").replace(".", "", 1).isdecimal()]


def _labels(spec: ColumnSpec, length: int) -> dict[Any, str]:
    labels = (spec.labels or {}).items()
    return {code: cut_bytes(label, length) for text, label in labels for code in _codes(spec, [text])}


def _write_stata(variables: Variables, draft: Path, title: str) -> None:
    """Format 118, of Stata 14 and later. pyreadstat could give two variables' value labels one name."""
    import pandas
    from pandas.io.stata import StataWriterUTF8

    class Writer(StataWriterUTF8):  # type: ignore[misc]
        def _check_column_names(self, data: Any) -> Any:
            return data  # pandas would also change names that only Mata reserves, such as `class`

    cells, value_labels = {}, {}
    for name, (column, spec) in variables.items():
        if spec.type == "text":
            cells[name] = pandas.Series(_texts(column), dtype=object)
        elif spec.type in TEMPORAL:
            cells[name] = np.ma.filled(column.astype("datetime64[ms]"), np.datetime64("NaT", "ms"))
        elif spec.type == "integer" and (np.abs(column.compressed()) < _STATA_LONGS.stop).all():
            cells[name] = pandas.arrays.IntegerArray(
                column.filled(0).astype(np.int32), np.ma.getmaskarray(column)
            )
        else:
            cells[name] = _numbers(column)
        labels = _labels(spec, _STATA_VALUE_LABEL) if spec.type in NUMERIC else {}
        if whole := {
            int(c): label for c, label in labels.items() if c.is_integer() and int(c) in _STATA_LONGS
        }:
            value_labels[name] = whole
    specs = {name: spec for name, (_, spec) in variables.items()}
    Writer(
        draft,
        pandas.DataFrame(cells),
        convert_dates={n: "td" if s.type == "date" else "tc" for n, s in specs.items() if s.type in TEMPORAL},
        write_index=False,
        data_label=title[:_STATA_LABEL],
        variable_labels={name: spec.label[:_STATA_LABEL] for name, spec in specs.items() if spec.label},
        value_labels=value_labels,
        version=118,
        compression=None,
    ).write_file()


def _write_spss(variables: Variables, draft: Path, title: str) -> None:
    import pandas
    import pyreadstat

    cells, formats, missing = {}, {}, {}
    for name, (column, spec) in variables.items():
        codes = _codes(spec, spec.missing)
        if spec.type == "text":
            texts = _texts(column)
            if (longest := max(map(len, map(str.encode, set(texts))), default=0)) > _SPSS_TEXT:
                raise InputError(
                    f"The column {name} has a text of {longest:,} bytes, and SPSS holds {_SPSS_TEXT:,}. "
                    "Write .dta, .csv or .parquet instead."
                )
            cells[name] = pandas.Series(texts, dtype="string")
            codes = [code for code in codes if len(code.encode()) <= min(longest, _SPSS_MISSING_BYTES)]
        else:
            cells[name], formats[name] = _spss_numbers(column, spec.type)
        missing[name] = codes[:_SPSS_MISSING]
    specs = {name: spec for name, (_, spec) in variables.items()}
    try:
        pyreadstat.write_sav(
            pandas.DataFrame(cells),
            draft,
            file_label=cut_bytes(title, 64),
            column_labels={
                name: cut_bytes(spec.label, _SPSS_LABEL) for name, spec in specs.items() if spec.label
            },
            variable_value_labels={name: _labels(spec, _SPSS_VALUE_LABEL) for name, spec in specs.items()},
            variable_measure={
                n: "nominal" if s.category or s.type == "text" else "scale" for n, s in specs.items()
            },
            variable_format=formats,
            missing_ranges=dict(missing),
            row_compress=True,
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(0, str(error)) from None


def _spss_numbers(column: Column, kind: ColumnType) -> tuple[Any, str]:
    """The doubles that SPSS stores, and their display format."""
    if kind in TEMPORAL:
        counted = (column.data - _SPSS_EPOCH) / np.timedelta64(1, "s")
        seconds = np.where(np.ma.getmaskarray(column), np.nan, counted)
        timed = "DATETIME24.3" if (seconds % 1 > 0).any() else "DATETIME20"
        return seconds, "SDATE10" if kind == "date" else timed
    numbers = _numbers(column)
    present = numbers[~np.isnan(numbers)]
    places = next((n for n in range(6) if np.allclose(present, present.round(n), rtol=1e-12, atol=0)), 6)
    width = len(f"{-np.abs(present).max(initial=0):.{places}f}")
    return numbers, f"F{max(width, 8)}.{places}" if width <= 40 else "E16.8"
