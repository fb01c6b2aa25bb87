"""A finished release."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import duckdb

from dither._internal.atomic import check_writable, write_text
from dither._internal.core.release.column_labels import find_labelled
from dither._internal.core.release.frames import frame_attrs
from dither._internal.core.release.label import Label, Labelled
from dither._internal.core.release.project_inputs import require_no_project_input
from dither._internal.core.release.shown import Shown, with_labels, write_book
from dither._internal.errors import InputError, needing, suggest
from dither._internal.files import Table
from dither._internal.files.pixels import as_arrays
from dither._internal.files.write import (
    BOOK_SUFFIXES,
    DATABASE_SUFFIXES,
    GEOJSON,
    STATISTICAL_SUFFIXES,
    TABLE_SUFFIXES,
    check_database,
    database_places,
    is_database,
    table_files,
    write_database,
    write_geojson,
    write_statistical,
    write_table,
)
from dither._internal.files.write.images import IMAGE_SUFFIXES, write_pictures
from dither._internal.files.write.networks import network
from dither._internal.files.write.weights import state_dict
from dither._internal.spec import ColumnSpec


@dataclass(frozen=True)
class Answer:
    """One table of a release: the columns asked for, and `NAME_low` and `NAME_high` after each estimate."""

    with_intervals: Table
    asked: tuple[str, ...]

    @property
    def estimated(self) -> list[str]:
        """The columns that have intervals."""
        ends = set(self.with_intervals.names) - set(self.asked)
        return [name for name in self.asked if f"{name}_low" in ends]

    def table(self, intervals: bool) -> Table:
        return self.with_intervals if intervals else self.with_intervals.select(self.asked)


@dataclass(frozen=True, repr=False)
class Tables(Shown):
    """One or several tables of results. With several, methods take a `name`."""

    _answers: Mapping[str, Answer]

    @property
    def names(self) -> list[str]:
        return list(self._answers)

    @property
    def _label(self) -> Label | None:
        return None

    def _answer(self, name: str | None) -> Answer:
        if name is None and len(self._answers) == 1:
            name = self.names[0]
        if name is None or name not in self._answers:
            raise InputError(f"Name one of this release's tables. {suggest(name or '', self.names)}")
        return self._answers[name]

    def _table(self, name: str | None, intervals: bool) -> Table:
        return self._answer(name).table(intervals)

    def _shown(self, name: str | None) -> Answer:
        """The table as a reader gets it, with the labels of its codes."""
        answer = self._answer(name)
        if not (self._label and any(each.labels for each in self._label.labelled)):
            return answer
        shown: Answer = with_labels(self, name or self.names[0])
        return shown

    def _labelled(self, name: str | None) -> dict[str, Labelled]:
        """The labels of a synthetic table's columns. Copies of a database's tables are named as 1/students."""
        saved, name = self._saved(), name or self.names[0]
        known = (
            self._label.labelled if self._label else [Labelled(**each) for each in saved.get("labelled", ())]
        )
        tables = [name, name.partition("/")[2]] if saved.get("whole") else None
        columns = self._answer(name).asked
        return {column: found for column in columns if (found := find_labelled(known, tables, column))}

    def to_dicts(self, name: str | None = None, *, intervals: bool = False) -> list[dict[str, Any]]:
        """A dictionary for each row."""
        table = self._shown(name).table(intervals)
        return [dict(zip(table.names, row, strict=True)) for row in table.rows()]

    def to_pandas(self, name: str | None = None, *, intervals: bool = False) -> Any:
        """A data frame. `intervals` adds NAME_low and NAME_high, a 95% interval, after each estimate.

        Its `attrs` hold the release's `notes`, `accuracy` and `intervals`.
        """
        with needing("pandas", "to_pandas"):
            import pandas  # noqa: F401
        answer = self._shown(name)
        with duckdb.connect() as connection, answer.table(intervals).as_sql(connection) as rows:
            frame = connection.execute(f"FROM {rows}").df()
        if self._label:
            frame.attrs = frame_attrs(self._label, answer.with_intervals if answer.estimated else None)
        return frame

    def to_networkx(self) -> Any:
        """A synthetic graph, with every listed node, also those that have no edge."""
        saved = self._saved()
        return network(self._table(None, False), saved["ids"] if saved.get("kind") == "graph" else None)

    def to_torch(self) -> dict[str, Any]:
        """A trained network's weights, for its `load_state_dict`."""
        return state_dict(self._table(None, False))

    def to_arrays(self) -> tuple[Any, Any]:
        """Synthetic images and their classes, as the arrays x and y."""
        if (saved := self._saved()).get("kind") != "image":
            raise InputError("Only synthetic images are arrays. Use to_pandas or to_dicts.")
        return as_arrays(self._table(None, False), saved["shape"])

    def _saved(self) -> Mapping[str, Any]:
        """The model that the rows were drawn from."""
        return {}

    def write(self, path: str | PathLike[str], name: str | None = None, *, intervals: bool = False) -> None:
        """Write a table as .csv, .parquet or .json; trips as .geojson; images as .npz or a new folder.

        An .xlsx or .zip file holds every table unless one is named, always with the intervals and the label.
        Synthetic tables can also go to a folder of CSV files, or to a .duckdb or .sqlite database with their keys,
        or to a .dta or .sav file with their labels.
        """
        target = Path(path).expanduser()
        if self._is_synthetic and is_database(target):
            return self._write_databases(target, name)
        if target.suffix.lower() in IMAGE_SUFFIXES and (saved := self._saved()).get("kind") == "image":
            return write_pictures(self._table(name, intervals), target, saved["shape"])
        if target.suffix.lower() != GEOJSON:
            return self._write_tables(target, name, intervals)
        saved = self._saved()
        places = list(filter(None, map(saved.get("columns", {}).get, ("lon", "lat", "path"))))
        if not places:
            raise InputError(
                "Only trips with coordinates can be GeoJSON. Write .csv, .parquet, .json, .xlsx or .zip."
            )
        return write_geojson(self._table(name, intervals), target, saved["ids"], places)

    @property
    def _is_synthetic(self) -> bool:
        """Whether these are a synthetic table or database, and not trips, a graph or images."""
        return False

    def _places(self, path: Path, name: str | None = None) -> dict[Path, dict[str, str]]:
        """The databases or folders that `write` makes of this path, with each table's name there."""
        return database_places(path, self.names if name is None else [name], self._saved())

    def _write_databases(self, path: Path, name: str | None) -> None:
        places = {
            place: {title: self._table(own, False) for own, title in titles.items()}
            for place, titles in self._places(path, name).items()
        }
        for place, tables in places.items():
            check_database(place, list(tables))
            require_no_project_input(set(table_files(place, list(tables)).values()))
        for place, tables in places.items():
            write_database(tables, place, self._saved())

    def _write_tables(self, path: Path, name: str | None, intervals: bool, private: bool = False) -> None:
        """A `private` file can be read by its owner only."""
        check_writable(
            path, DATABASE_SUFFIXES if self._is_synthetic and not is_database(path) else TABLE_SUFFIXES
        )
        if path.suffix.lower() not in BOOK_SUFFIXES:
            if name is None and len(self.names) > 1:
                raise InputError(
                    f"{path.name} can hold one table. Name one, or write them all as .xlsx or .zip. "
                    f"{suggest('', self.names)}"
                )
            if path.suffix.lower() in STATISTICAL_SUFFIXES:
                return self._write_statistical(path, name)
            return write_table(self._shown(name).table(intervals), path, private=private)
        if name is not None:
            self._answer(name)  # which refuses a name that is no table's
        return write_book(self, self.names if name is None else [name], path, private)

    def _write_statistical(self, path: Path, name: str | None) -> None:
        require_no_project_input({path})
        described = {
            column: ColumnSpec.model_construct(**each.model_dump(exclude={"table", "column"}), type="text")
            for column, each in self._labelled(name).items()
        }
        seeded = self._label and not self._label.private
        title = "Synthetic data, NOT PRIVATE: seeded noise" if seeded else "Synthetic data, made by Dither"
        write_statistical(self._table(name, False), path, described, title)

    @property
    def _request(self) -> str:
        return self._label.request if self._label else ""


@dataclass(frozen=True, repr=False)
class Sampled(Tables):
    """Rows that were drawn from a saved model."""

    _content: Mapping[str, Any]

    def _saved(self) -> Mapping[str, Any]:
        return self._content

    @property
    def _is_synthetic(self) -> bool:
        return self._content.get("kind") not in ("graph", "trajectory", "image")


@dataclass(frozen=True, repr=False)
class Release(Tables):
    """What was published, with its label."""

    label: Label
    reused: bool  # true if this is a stored answer, which cost nothing this time
    _model: str | None = None
    _stored: bool = True  # false if the disk refused it, so that this is the only copy
    _resumed: bool = False  # true if an earlier run had paid for it
    _asked_as: str | None = None  # the request that this stored answer now meets, whose comments may be new

    @property
    def _request(self) -> str:
        return self._asked_as or self.label.request

    @property
    def _label(self) -> Label:
        return self.label

    @property
    def _is_synthetic(self) -> bool:
        return self.label.kind == "synth"

    def save_model(self, path: str | PathLike[str]) -> None:
        """Write the fitted model as .json. It is as private as the rows, and gives more of them for free."""
        if self._model is None or self.label.kind == "query":
            raise InputError(f"Release {self.label.release} is a {self.label.kind}, which has no model.")
        check_writable(target := Path(path).expanduser(), (".json",))
        model = self._model
        if self._is_synthetic and self.label.labelled:  # for the copies that are drawn from it
            model = json.dumps(
                {**self._saved(), "labelled": [each.to_dict() for each in self.label.labelled]}
            )
        write_text(target, model)

    def _saved(self) -> Mapping[str, Any]:
        return json.loads(self._model) if self._model else {}

    @property
    def _heading(self) -> str:
        return f"Release {self.label.release}" if self.label.release else "From public tables"
