"""What a new table's Stata, SPSS or SAS dictionary adds to its schema: types, labels and missing values.

Privacy. A dictionary can be made from the cells, as when each respondent or doctor has a label, and the project file is
public. So, as in `support`, each thing that is proposed needs many units:

- a value label, or a missing value, needs many units with that code;
- a variable label needs many units whose cell is not the commonest one, as one person's indicator may name them;
- a column is of integers unless many units have a fraction, and is a category unless many have a code with no label.

Codes that number the cells' words in order would show, by a gap, that there is a rare word. Then the steward
is asked, and the column is read as its words, which are protected like any other text.

Stata's storage types are not used, as they are fitted to the most extreme row. Labels of ids are never proposed.
Other labels need no support if the steward says that they are public.
"""

import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.files.database import Connection
from dither._internal.files.read.statistical_files import CHUNK_CELLS, Code, Variable
from dither._internal.files.read.statistical_tables import Loaded, is_no_answer, moved_labels, places_of
from dither._internal.files.read.support import Owners, units_needed
from dither._internal.notes import Note
from dither._internal.spec import TEMPORAL, ColumnSpec, code_text, folded

_FEWEST = 5  # units behind a label in even the smallest table, which can be read without it
_NAMED = 10  # columns, in one note


class _Holders:
    """Which units have each distinct code of a column. An empty cell is one more code, after the others."""

    def __init__(self, cells: NDArray[Any], missing: NDArray[np.bool_], units: NDArray[np.int64]) -> None:
        filled = ~np.ma.getmaskarray(cells)
        self.codes, found = np.unique(np.ma.getdata(cells)[filled], return_inverse=True)
        places = np.full(filled.size, self.codes.size)
        places[filled] = found
        self._places, self._units = places, units
        self._is_value = filled & ~missing  # of each row
        size = int(units.max(initial=0)) + 1
        pairs = np.sort(places * size + units)
        distinct = pairs[np.diff(pairs, prepend=-1) > 0]
        self.support = np.bincount(distinct // size, minlength=self.codes.size + 1)  # units, by code
        self.is_missing = np.bincount(places[missing], minlength=self.codes.size + 1) > 0  # by code

    def with_value(self, among: NDArray[np.bool_]) -> int:
        """How many units have one of these codes, where it is not defined as missing."""
        return self._count(np.append(among, False)[self._places] & self._is_value)

    def unusual(self) -> int:
        """How many units have a cell other than the commonest."""
        return self._count(self._places != self.support.argmax())

    def among(self, codes: Collection[Code]) -> NDArray[np.bool_]:
        wanted = set(codes)
        return np.array([code in wanted for code in self.codes.tolist()], np.bool_)

    def by_first_row(self) -> list[Code]:
        """The codes in the order in which they first occur."""
        places, first_rows = np.unique(self._places[self._places < self.codes.size], return_index=True)
        return list(self.codes[places[np.argsort(first_rows)]].tolist())

    def _count(self, rows: NDArray[np.bool_]) -> int:
        return int(np.count_nonzero(np.bincount(self._units[rows])))


@dataclass
class _Column:
    """One column, as each of the table's dictionaries has it."""

    title: str
    variables: Sequence[Variable]
    holders: _Holders
    needed: int  # units behind a type
    needed_for_labels: int
    all_labels: bool  # the steward has said that they are public
    notes: list[Note] = field(default_factory=list)
    withholds: bool = False  # some label that cells have

    def numeric_type(self, is_id: bool) -> ColumnSpec:
        codes, exact = self.holders.codes, min(variable.exact for variable in self.variables)
        if is_id and (rounded := self.holders.with_value(np.abs(codes) > exact)):
            text = (
                f"{rounded:,} ids in {self.title!r} are too long for the file's type of number, so it may have rounded "
                "different people to one id. Save them as text."
            )
            self.notes.append(Note(text, serious=True, stops="the file may have rounded the ids"))
        is_whole = (codes == np.trunc(codes)) & (np.abs(codes) < 2**63)
        wholes, others = self.holders.with_value(is_whole), self.holders.with_value(~is_whole)
        is_measured = not is_id and any(each.shows_decimals and not each.labels for each in self.variables)
        if is_measured or wholes < self.needed or others >= self.needed:
            return ColumnSpec(type="number")
        if others and not is_id:
            text = (
                f"{others:,} units have a fraction in {self.title!r}, which does not fit the type integer and is read "
                'as missing. To keep it, set type = "number".'
            )
            self.notes.append(Note(text))
        return ColumnSpec(type="integer")

    def variable_label(self) -> str | None:
        label = self.variables[0].label
        if not label or self.all_labels or self.holders.unusual() >= self.needed_for_labels:
            return label or None
        self.withholds = True
        return None

    def coded(self, spec: ColumnSpec) -> ColumnSpec:
        """With the labels and missing values that many units have, and marked as a category if it is one."""
        labels, holders = self._agreed_labels(), self.holders
        if not (labels or any(variable.missing for variable in self.variables)):
            return spec
        is_common, is_missing = holders.support[:-1] >= self.needed_for_labels, holders.is_missing[:-1]
        is_labelled = holders.among(labels)
        rare = [] if self.all_labels else holders.codes[is_labelled & ~is_common].tolist()
        common = holders.codes[is_labelled & is_common].tolist()
        if rare and common and rare[0] < common[-1] and _are_ranks(labels, holders.by_first_row()):
            self.notes.append(self._ranks_note())
            return ColumnSpec(type="text", decode=True)
        self.withholds |= bool(rare)

        unanswered = [code for code, label in labels.items() if is_no_answer(label) and spec.type != "text"]
        is_unanswered = holders.among(unanswered)
        answered, bare = holders.with_value(is_labelled & ~is_unanswered), holders.with_value(~is_labelled)
        is_category = spec.type != "text" and answered >= self.needed > bare
        if counted := holders.codes[is_unanswered & ~is_missing].tolist():
            self.notes.append(self._unanswered_note(counted, labels, is_category))

        # A code that only some of the files define as missing is a value in the others.
        alike = len({variable.missing for variable in self.variables}) == 1
        missing = holders.codes[is_common & ((is_missing & alike) | (is_unanswered & (not is_category)))]
        shown = list(labels) if self.all_labels else common
        fitting = [code for code in shown if spec.type != "integer" or float(code).is_integer()]
        return spec.model_copy(
            update={
                "category": is_category,
                "missing": tuple(map(code_text, missing.tolist())),
                "labels": {code_text(code): labels[code] for code in fitting} or None,
            }
        )

    def _agreed_labels(self) -> dict[Code, str]:
        """Those on which the table's files do not disagree."""
        labels: dict[Code, str] = {}
        disputed, moved = set(), []
        for variable in self.variables:
            own = {code.strip() if isinstance(code, str) else code: label for code, label in variable.labels}
            moved += moved_labels(labels, own)
            for code, label in own.items():
                if folded(labels.setdefault(code, label)) != folded(label):
                    disputed.add(code)
        if disputed or moved:
            text = (
                f"the files label the codes of {self.title!r} differently. If a code has several meanings, its rows "
                "would be counted together: recode the files alike, or add each as a table of its own."
            )
            stops = f"the files code {self.title!r} differently" if moved else ""
            self.notes.append(Note(text, serious=bool(moved), stops=stops))
        return {code: label for code, label in labels.items() if code not in disputed and code != ""}

    def _ranks_note(self) -> Note:
        text = (
            f"the codes of {self.title!r} seem to number the words that occur, and some rest on fewer than "
            f"{self.needed_for_labels} units. The gaps between the other codes would give them away, so if you go on, "
            "it is read as text: its labels, not its codes. That type itself hints at some rare value. If the list "
            "tells nothing of anyone, give --public-labels."
        )
        return Note(text, serious=True, stops=f"the codes of {self.title!r} may show a rare value")

    def _unanswered_note(self, codes: Sequence[Code], labels: Mapping[Code, str], is_category: bool) -> Note:
        listed = ", ".join(f"{code_text(code)} ({labels[code]})" for code in codes)
        if is_category:
            setting = f"missing = [{', '.join(map(code_text, codes))}]"
            return Note(f"in {self.title!r}, {listed} counts as an answer. To leave it out, set {setting}.")
        return Note(f"in {self.title!r}, {listed} is read as missing, by its label.")


def _are_ranks(labels: Mapping[Code, str], by_first_row: Sequence[Code]) -> bool:
    """Whether the codes look made from the cells, as by Stata's `encode`, or from a factor of R or pandas.

    Such codes count up from 0 or 1, by the alphabet or as the words first occur. Those for no answer may be added.
    """
    answers = {code for code, word in labels.items() if not is_no_answer(word)}
    codes = sorted(answers)
    words = [labels[code] for code in codes]
    if all(word.startswith(code_text(code)) for code, word in zip(codes, words, strict=True)):
        return False
    is_run = any(labels.keys() >= set(range(first, first + len(codes))) for first in (0, 1))
    orders = (sorted(words), sorted(words, key=str.casefold), sorted(words, key=_unaccented))
    return is_run and (words in orders or codes == [code for code in by_first_row if code in answers])


def _unaccented(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def with_dictionary(
    connection: Connection,
    parts: Sequence[Loaded],
    kinds: Mapping[str, ColumnSpec],
    key: str | None,
    owners: Owners | None,
    notes: list[Note],
) -> dict[str, ColumnSpec]:
    """The columns of a new table, completed. With no `owners` the table is public, and so is all of its dictionary."""
    by_key = [places_of(part.variables) for part in parts]
    titles = [title for title in kinds if all(folded(title) in each for each in by_key)]
    places = {title: [each[folded(title)] for each in by_key] for title in titles}
    variables = {
        title: [part.variables[i] for part, i in zip(parts, places[title], strict=True)] for title in titles
    }
    is_graph = bool(owners and owners.kind == "edge")  # any column could hold the nodes
    units = _number_units(connection, parts, places.get(titles[0] if is_graph else key or ""), owners)
    needed = units_needed(int(units.max(initial=-1)) + 1) if owners else 1
    for_labels, all_labels = (max(needed, _FEWEST), owners.public_labels) if owners else (1, True)

    # Where the files store a column in different ways, its type was found from its cells.
    alike = [title for title in titles if len({(v.is_text, v.scale) for v in variables[title]}) == 1]
    described = {title: places[title] for title in alike if any(map(_says_more, variables[title]))}
    completed, withheld, found = dict(kinds), [], []
    for title, holders in _holders(connection, parts, described, units):
        column = _Column(title, variables[title], holders, needed, for_labels, all_labels)
        spec, first = kinds[title], variables[title][0]
        if not first.scale and spec.type not in TEMPORAL:
            spec = spec if first.is_text else column.numeric_type(title == key)
            spec = spec if is_graph or title == key else column.coded(spec)
        completed[title] = spec.model_copy(update={"label": column.variable_label()})
        found += column.notes
        withheld += [title] if column.withholds else []
    mild = [note for note in found if not note.serious]
    notes += [note for note in found if note.serious] + mild[:_NAMED]
    if len(mild) > _NAMED:
        notes.append(
            Note(f"there are {len(mild) - _NAMED:,} more such notes. Look over the columns in dither.toml.")
        )
    if withheld:
        named = ", ".join(map(repr, withheld[:_NAMED])) + (" and more" if len(withheld) > _NAMED else "")
        text = (
            f"some labels of {named} rest on fewer than {for_labels} units. Labels are public and can name "
            "people, so those are left out. If they tell nothing of anyone, add them in dither.toml. "
            "(--public-labels copies all of a new table's.)"
        )
        notes.append(Note(text))
    return completed


def _says_more(variable: Variable) -> bool:
    """Whether there is anything to propose beyond the type that it is stored in."""
    return bool(
        variable.label or variable.labels or variable.missing or not (variable.is_text or variable.scale)
    )


def _number_units(
    connection: Connection, parts: Sequence[Loaded], id_places: Sequence[int] | None, owners: Owners | None
) -> NDArray[np.int64]:
    """The unit of each row, numbered from 0, with the parts one after another."""
    selects = (
        f"SELECT {i} AS part, rowid AS place, {part.columns(None)[id_places[i]][1] if id_places else 'NULL'} AS id "
        f"FROM {part.relation}"
        for i, part in enumerate(parts)
    )
    rows = f"({' UNION ALL '.join(selects)})"
    numbered = (owners or Owners("row")).numbered(connection, rows, "id" if id_places else None)
    units = connection.execute(f"SELECT unit FROM {numbered} ORDER BY part, place").fetchnumpy()["unit"]
    return np.unique(units, return_inverse=True)[1].astype(np.int64)


def _holders(
    connection: Connection,
    parts: Sequence[Loaded],
    places: Mapping[str, Sequence[int]],
    units: NDArray[np.int64],
) -> Iterator[tuple[str, _Holders]]:
    """Of each column, which is at these places in the parts. Several are fetched at a time."""
    titles, size = list(places), max(CHUNK_CELLS // max(units.size, 1), 1)
    for start in range(0, len(titles), size):
        batch, fetched = titles[start : start + size], []
        for i, part in enumerate(parts):
            fields = (
                f"{part.code(places[title][i])} AS c{j}, coalesce({part.is_missing(places[title][i])}, false) AS m{j}"
                for j, title in enumerate(batch)
            )
            # The engine gives a table's rows in the order in which they went in.
            fetched.append(
                connection.execute(f"SELECT {', '.join(fields)} FROM {part.relation}").fetchnumpy()
            )
        for j, title in enumerate(batch):
            cells = np.ma.concatenate([each[f"c{j}"] for each in fetched])  # type: ignore[no-untyped-call]
            yield title, _Holders(cells, np.concatenate([each[f"m{j}"] for each in fetched]), units)
