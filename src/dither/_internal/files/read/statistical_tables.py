"""Stata, SPSS and SAS files as relations of cells, with their dates and their missing values worked out.

Privacy. A cell's value follows from that cell, its file's dictionary and the column's declaration. The dictionary may
name people, so it stays here: only `value_labels` proposes any of it for the project file.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dither._internal.compression import unpacked
from dither._internal.files.database import Connection, literal
from dither._internal.files.read import cells
from dither._internal.files.read.layout import column_names
from dither._internal.files.read.origins import Files
from dither._internal.files.read.package_times import Package, seconds, time_cell
from dither._internal.files.read.statistical_files import Code, StatisticalFile, Variable
from dither._internal.notes import Note
from dither._internal.spec import NUMERIC, TEMPORAL, ColumnSpec, ColumnType, Layout, code_text, folded

# Labels of codes that stand for no answer, with any number or bracket that a codebook puts before them.
_NO_ANSWER = re.compile(
    r"[-\d\s.:=()\[\]]*("
    r"refus(ed|al)( to answer)?|declined( to answer)?|prefer not to (say|answer)|(do not|don.?t) know|dk|unknown"
    r"|no (answer|response)|not (applicable|answered|ascertained|asked|stated|known|reported|in universe)"
    r"|inapplicable|n/?a|niu|missing|iap"
    r"|wei(ß|ss) nicht|keine (angabe|antwort)|verweigert|trifft nicht zu|nicht (erhoben|zutreffend)|unbekannt"
    r"|ne sait pas|nsp|refus|sans objet|non[- ](réponse|concerné)|no (sabe|contesta|aplica)|ns/nc"
    r"|não (sabe|respondeu|se aplica)|non (sa|risponde)|weet niet|geen antwoord|onbekend"
    r")(\s*[/,;(].*)?",
    re.IGNORECASE,
)


def is_no_answer(label: str) -> bool:
    return bool(_NO_ANSWER.fullmatch(label))


@dataclass(frozen=True)
class Loaded:
    """The files of a table that have the same dictionary. The relation has each variable by its place, as f0."""

    file: str  # the name of the first
    relation: str
    package: Package
    variables: tuple[Variable, ...]

    def columns(self, declared: Mapping[str, ColumnSpec] | None) -> list[tuple[str, str, ColumnType]]:
        """Each variable's name, with the SQL of its cells and their type."""
        specs = {folded(name): spec for name, spec in (declared or {}).items()}
        return [
            (self.variables[i].name, *self._cell(i, specs.get(key)))
            for key, i in places_of(self.variables).items()
        ]

    def code(self, place: int) -> str:
        """The cell as it is stored, even if it is a user-defined missing value."""
        variable, cell = self.variables[place], f"f{place}"
        if variable.is_text:
            return cells.cleaned(cell)
        if not variable.is_single:
            return cell
        # Someone typed 1.1, which four bytes hold as 1.10000002.
        shortest = f"TRY_CAST(CAST(TRY_CAST({cell} AS FLOAT) AS VARCHAR) AS DOUBLE)"
        return f"CASE WHEN {cell} = trunc({cell}) THEN {cell} ELSE {shortest} END"

    def is_missing(self, place: int) -> str:
        """Whether the file defines the cell as missing."""
        code = self.code(place)
        ranges = (
            f"{code} BETWEEN {constant(low, '-inf')} AND {constant(high, 'inf')}"
            for low, high in self.variables[place].missing
        )
        return f"({' OR '.join(ranges) or 'false'})"

    def _cell(self, place: int, spec: ColumnSpec | None) -> tuple[str, ColumnType]:
        variable, value = self.variables[place], self.code(place)
        if variable.missing and not (spec and spec.keep_missing):
            value = f"CASE WHEN NOT {self.is_missing(place)} THEN {value} END"
        if variable.is_text:
            return value, "text"
        if spec and spec.decode:
            return _decoded(value, variable.labels), "text"
        unanswered = [code for code, label in variable.labels if is_no_answer(label)]
        if unanswered and spec and spec.type != "text" and not (spec.category or spec.keep_missing):
            value = f"CASE WHEN NOT {among(self.code(place), unanswered)} THEN {value} END"
        kind, scale = spec and spec.type, variable.scale
        if scale in ("duration", "time of day") and kind in NUMERIC:
            return seconds(value, self.package), "number"
        if spec and kind in TEMPORAL and not spec.format and scale in (None, "time of day"):
            scale = "day" if kind == "date" and not scale else "moment"  # the steward knows what it counts
        if scale:
            return time_cell(value, self.package, scale)
        if kind in NUMERIC:
            return value, "number"
        return _spelled(value), "text" if spec else "number"


def _spelled(number: str) -> str:
    whole = f"CASE WHEN {number} = trunc({number}) THEN CAST(TRY_CAST({number} AS HUGEINT) AS VARCHAR) END"
    return f"coalesce({whole}, CAST({number} AS VARCHAR))"


def _decoded(number: str, labels: Sequence[tuple[Code, str]]) -> str:
    """The code's label, or its digits if it has none."""
    codes = ", ".join(constant(code) for code, _ in labels)
    words = ", ".join(literal(label) for _, label in labels)
    return f"coalesce(CAST([{words}] AS VARCHAR[])[list_position([{codes}]::DOUBLE[], {number})], {_spelled(number)})"


def places_of(variables: Sequence[Variable]) -> dict[str, int]:
    """By their columns' folded names. Stata tells `id` from `ID`, so the second of those is `id_2`."""
    return {folded(name): i for i, name in enumerate(column_names([each.name for each in variables]))}


def constant(code: Code, otherwise: str = "nan") -> str:
    """SPSS's LOWEST and HIGHEST can come as NaN."""
    if isinstance(code, str):
        return literal(code.strip())
    return f"CAST({literal(otherwise if math.isnan(code) else repr(code))} AS DOUBLE)"


def among(code: str, codes: Sequence[Code]) -> str:
    return f"({code} IN ({', '.join(map(constant, codes))}))" if codes else "false"


def load_statistical(
    connection: Connection,
    origin: Files,
    layout: Layout,
    scratch: Path,
    name: str,
    declared: Mapping[str, ColumnSpec] | None,
) -> tuple[list[Loaded], list[Note]]:
    """Copy the files to the table `name`, and to others like it. Only the `declared` variables are read, if any are."""
    encoding = layout.encoding if "encoding" in layout.model_fields_set else None
    wanted = {folded(column) for column in declared or ()}
    parts: dict[tuple[Variable, ...], Loaded] = {}
    notes = []
    for path, file in _opened(origin, encoding, scratch):
        places = [i for key, i in places_of(file.variables).items() if declared is None or key in wanted]
        places = places or [0]  # it is refused later, for the columns that it lacks
        if file.variables not in parts:
            relation = f"{name}_{len(parts)}" if parts else name
            parts[file.variables] = Loaded(path.name, relation, file.package, file.variables)
            fields = (f"f{i} {'VARCHAR' if file.variables[i].is_text else 'DOUBLE'}" for i in places)
            connection.execute(f"CREATE OR REPLACE TABLE {relation} ({', '.join(fields)})")
            notes += _changed_labels(path.name, file.variables, declared or {})
        for chunk in filter(len, file.chunks(places)):
            with chunk.as_sql(connection) as rows:
                connection.execute(f"INSERT INTO {parts[file.variables].relation} FROM {rows}")
        notes += file.notes
        if file.is_western and declared is None:
            text = (
                "some text is not UTF-8, and is read as Western European. For other scripts, give --encoding."
            )
            notes.append(Note(f"{origin.name}: {text}"))
    return list(parts.values()), list(dict.fromkeys(notes))


def _opened(origin: Files, encoding: str | None, scratch: Path) -> Iterator[tuple[Path, StatisticalFile]]:
    """Finish with each file before taking the next."""
    for path in origin.found:
        with unpacked(path, scratch) as content:
            yield path, StatisticalFile(path, encoding, content)


def _changed_labels(
    file: str, variables: Sequence[Variable], declared: Mapping[str, ColumnSpec]
) -> list[Note]:
    """Releases show the project's labels. If the file has since been recoded, those would be wrong."""
    notes, by_key = [], {key: variables[i] for key, i in places_of(variables).items()}
    for name, spec in declared.items():
        if not (spec.labels and (variable := by_key.get(folded(name)))):
            continue
        ours, theirs = spec.labels, {code_text(code): label for code, label in variable.labels}
        changed = [code for code in ours if folded(theirs.get(code, ours[code])) != folded(ours[code])]
        if moved := moved_labels(ours, theirs):
            text = (
                f"{file}: the codes of {name!r} have changed: {moved[0]!r} has another code than in dither.toml, so "
                "answers would carry the wrong labels. Recode the file, or correct the column's labels there."
            )
            notes.append(Note(text, serious=True, stops=f"the codes of {name!r} have changed"))
        elif changed:
            code = changed[0]
            text = (
                f"{file} labels {code} of {name!r} as {theirs[code]!r}, and answers will show {ours[code]!r}. If its "
                "meaning has changed, correct the column's labels in dither.toml."
            )
            notes.append(Note(text))
    return notes


def moved_labels(before: Mapping[Any, str], after: Mapping[Any, str]) -> list[str]:
    """The labels that have left their code for another."""
    present = set(map(folded, after.values()))
    return [
        label
        for code, label in before.items()
        if folded(label) in present and folded(after.get(code, "")) != folded(label)
    ]
