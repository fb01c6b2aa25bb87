"""Finding the delimiter and the header among the first lines of a file. Only a new table is guessed at."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby, islice, zip_longest
from typing import Any

from dither._internal.errors import InputError
from dither._internal.files.read.cells import MISSING_NUMBER, SPACES
from dither._internal.files.read.text_lines import MAX_LINE
from dither._internal.spec import Layout, folded

SAMPLE_LINES = 300

_SAMPLE_CHARACTERS = 100_000
_DELIMITERS = ",;\t|"
_MAX_PREAMBLE, _MAX_UNITS = 30, 3  # rows
_YEAR = re.compile(r"(19|20)\d\d")
_FIGURE = re.compile(r"\W{0,3}\d")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_DATUM = re.compile(r"[-+]?\d+([.,]\d+)?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?")
_NO_SUBNAME = ("Response", "Open-Ended Response")  # what SurveyMonkey puts below a question with one column
_UNLIKELY = 0.05
_USUAL_NAME = re.compile(
    r"^([a-z]+[ _])?(id|name|code|type|date|label|text|class|group|category|status|value|sex|gender|city|"
    r"country|region|e-?mail|source|target|from|to|answer|diagnosis)$",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|\W+|[kmc]?[gml]|km|lbs?|m?s|min|h|days|years|pcs|units?|eur|usd|gbp|[ymd/.-]{8,10}|"
    r"int(eger)?|float|number|numeric|text|string|bool(ean)?",
    re.IGNORECASE,
)


def sample(lines: Iterator[str]) -> list[str]:
    """The first lines, as many as fit in a few megabytes."""
    taken, size = [], 0
    for line in islice(lines, SAMPLE_LINES):
        taken.append(line)
        if (size := size + len(line)) > MAX_LINE:
            break
    return taken


def reader(lines: Iterable[str], delimiter: str) -> Any:
    """The one way that lines are split into cells."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def without_backslashes(line: str) -> str:
    """Spark and MySQL escape a quote with a backslash, where RFC 4180 doubles it."""
    return re.sub(r'\\([\\"])', lambda found: found[1].replace('"', '""'), line) if '"' in line else line


def single_spaced(line: str) -> str:
    """Where spaces separate the cells, any number of them, or of tabs, is one separator."""
    return re.sub(r'("[^"]*")|[ \t]+', lambda found: found[1] or " ", line.strip(" \t\n")) + "\n"


def joined_names(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """Names from two rows, as survey tools write them. A question stands over the first of its columns only."""
    names, question = [], ""
    for above, below in zip_longest(upper, lower, fillvalue=""):
        question = above or (question if below else "")
        is_whole = below in (question, *_NO_SUBNAME)
        names.append(": ".join(filter(None, (question, "" if is_whole else below))))
    return names


def column_names(header: Sequence[str]) -> list[str]:
    """A column with no name is named by its place. The second of one name gets `_2`, and so on."""
    names, seen = [], set()
    given = {folded(title(cell)) for cell in header}
    for place, cell in enumerate(header, 1):
        name = title(cell) or f"column_{place}"
        if folded(name) in seen:
            numbered = (f"{name}_{number}" for number in count(2))
            name = next(each for each in numbered if folded(each) not in seen and folded(each) not in given)
        seen.add(folded(name))
        names.append(name)
    return names


def title(cell: str) -> str:
    """A header's cell as the name of a column."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[\n\r\0]\s*", " ", cell).strip(SPACES))


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.match(cell))


def is_datum(cell: str) -> bool:
    """A plain number or date, where `is_figure` asks only that it start like one."""
    return bool(_DATUM.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_figure(cell) and cell.lower() not in MISSING_NUMBER


@dataclass(frozen=True)
class Row:
    above: int  # lines before it
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def names(self) -> int:
        return len(set(self.cells) - {""})

    @property
    def plain_names(self) -> int:
        return sum(bool(re.fullmatch(r"[\w.]+", cell)) for cell in self.cells)

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def rows_of(lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    """The rows that are not blank."""
    records, above, gap = reader(lines, delimiter), 0, False
    try:
        for record in records:
            row = Row(above, [cell.strip(SPACES) for cell in record], gap)
            above, gap = records.line_num, not row.filled
            if row.filled:
                yield row
    except csv.Error:  # an endless cell, which reading will refuse with its line
        return


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def figure_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold mostly numbers or dates."""
    return [
        column
        for column in range(usual_width(rows))
        if sum(is_figure(row[column]) - is_word(row[column]) for row in rows[: 2 * _MAX_PREAMBLE]) > 0
    ]


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> tuple[str, bool]:
    """The delimiter, unless it is given, and whether quotes are escaped by backslashes."""
    from clevercsv import Detector

    filled = [line for line in lines if line.strip()]
    usual = [mark for mark in _DELIMITERS if 3 * sum(mark in line for line in filled) >= len(filled)]
    # CleverCSV's search for URLs takes time by the square of a word's length.
    text = re.sub(r"([\w.-]{100})[\w.-]+", r"\1", "".join(lines)[:_SAMPLE_CHARACTERS])
    found = Detector().detect(text.replace("\0", ""), delimiters=list(delimiter or usual or ","))
    return delimiter or (found and found.delimiter) or ",", bool(found and found.escapechar == "\\")


def is_spaced(lines: Sequence[str]) -> bool:
    """Whether spaces, and no other delimiter, part these lines into as many cells, with numbers among them."""
    if any(2 * sum(mark in line for line in lines) > len(lines) for mark in ",;|"):
        return False
    rows = list(rows_of(list(map(single_spaced, lines)), " "))
    width = usual_width(rows)
    regular = [row for row in rows if len(row.cells) == width]
    numbers = sum(any(map(_NUMBER.fullmatch, row.cells)) for row in regular)
    by_tabs = usual_width(list(rows_of(lines, "\t")))
    is_named = any(not any(map(is_datum, row.cells)) for row in regular[:1])
    return by_tabs == 1 < width and 2 * numbers >= len(rows) and (is_named or len(regular) == len(rows))


def detect_header(
    lines: Sequence[str], given: Layout, id_column: str | None, name: str
) -> tuple[Layout, bool]:
    """The layout with its header placed, and whether that could be someone's row instead.

    `id_column` is a name that the header is known to have.
    """
    everything = [row for row in rows_of(lines, given.delimiter) if row.above >= given.skip]
    if not everything:
        raise InputError(f"{name} is empty. It needs at least a header line with the column names.")
    stated = "skip" in given.model_fields_set
    for i in range(1 if stated else min(_MAX_PREAMBLE, len(everything))):
        if _is_split_header(everything[i:]):
            split = given.model_copy(update={"skip": everything[i].above, "subnames": True})
            return split, not _vouches_for_subnames(everything[i:], id_column)
        if everything[i].filled > 1:  # which is more than a title
            break
    named = [row for row in everything[:_MAX_PREAMBLE] if folded(id_column or "\0") in map(folded, row.cells)]
    rows = everything if stated else everything[_first_full(everything) :]
    figures = figure_columns(rows[1:])
    header, *data = rows[0 if stated else _likeliest_header(rows, figures, id_column) :]
    units = 0
    while units < min(_MAX_UNITS, len(data) - 1) and _describes_columns(
        data[units], data[units + 1 :], figures
    ):
        units += 1
    if len(data) > 1 and is_import_ids(data[1].cells):
        units = 2
    doubtful = False
    if not stated and named[:1] != [
        header
    ]:  # only the first row to name the unit's column vouches for itself
        _refuse_headless(header, data, figures, name)
        passed_over = [row for row in everything if row.above < header.above]
        has_rival = any(row.names >= header.names or (row.names > 1 and not figures) for row in passed_over)
        is_plain = bool(figures) and any(map(_USUAL_NAME.search, header.cells))
        has_namesake = any(len(row.cells) == len(header.cells) for row in named if row.above < header.above)
        doubtful = (
            has_namesake
            or (has_rival and not is_plain)
            or any(_is_nearly_complete(row, header, is_plain) for row in passed_over)
            or not _reads_as_names(header, data[units:], figures)
        )
    return given.model_copy(update={"skip": header.above, "units": units}), doubtful


def _is_nearly_complete(row: Row, header: Row, is_plain: bool) -> bool:
    """Whether this would be the header, but for names that are blank, as an index's are, or repeated.

    Above a header that `is_plain`, a row with several such gaps is one of groups or descriptions.
    """
    return (
        len(row.cells) == len(header.cells)
        and row.names > 1
        and (row.names == header.names - 1 or (2 * row.filled > len(row.cells) and not is_plain))
        and not any(map(is_datum, row.cells))
    )


def _vouches_for_subnames(rows: Sequence[Row], id_column: str | None) -> bool:
    """Whether the second row is beyond doubt nobody's. Anyone can write odd cells, so the first must show it too."""
    upper, lower, *data = rows
    unit = folded(id_column or "\0")
    named = [i for i, cell in enumerate(lower.cells) if folded(cell) == unit]
    if named and all(i in named for i, cell in enumerate(upper.cells) if folded(cell) == unit):
        return True
    unnamed = [i for i, cell in enumerate(upper.cells) if not cell and any(row[i] for row in data)]
    marked = [i for i, cell in enumerate(lower.cells) if cell in _NO_SUBNAME]
    is_survey = bool(marked) and not lower[0] and not any(row[i] == lower[i] for row in data for i in marked)
    return len(unnamed) > 1 and is_survey


def _is_split_header(rows: Sequence[Row]) -> bool:
    """Whether it takes the first two rows to name the columns: the second alone has gaps, or repeats itself."""
    if len(rows) < 3:
        return False
    upper, lower, *data = rows
    spanned = [cell for column, cell in enumerate(lower.cells) if cell and not upper[column]]
    if upper.filled < 2 or len(upper.cells) != len(lower.cells) or not _is_surely_subnames(lower, data):
        return False
    if any(is_datum(cell) and not _YEAR.fullmatch(cell) for cell in upper.cells):
        return False
    if upper[0] and not lower[0] and spanned and all(row[0] for row in data):
        return True
    names = list(filter(None, joined_names(upper.cells, lower.cells)))
    return (
        (bool(spanned) or upper.names < upper.filled)
        and not lower.after_gap
        and lower.names < lower.filled
        and len(set(names)) == len(names)
        and not (_is_units(lower) or _recurs(lower, data) or any(map(is_datum, lower.cells)))
    )


def is_import_ids(cells: Sequence[str]) -> bool:
    """Whether this is the row that ends the three of a Qualtrics header."""
    return all(re.match(r"""{["']ImportId["']""", cell) for cell in cells)


def _is_surely_subnames(row: Row, data: Sequence[Row]) -> bool:
    """Whether this cannot be the row of someone who has no id."""
    over_figures = [row[column] for column in figure_columns(data) if row[column]]
    marks = sum(cell in _NO_SUBNAME for cell in row.cells)
    if marks > 1:  # then even numbers are names, such as the points of a scale
        return True
    return all(map(is_word, over_figures)) and (marks > 0 or len(set(over_figures)) > 1)


def _reads_as_names(header: Row, data: Sequence[Row], figures: Sequence[int]) -> bool:
    """Whether the evidence says that this is not a row like those below it."""
    data = [row for row in data if row.cells != header.cells]
    like = unlike = absent = 0
    named = [column for column, cell in enumerate(header.cells) if cell]
    for column in named:
        cell = header[column]
        if column in figures and is_word(cell):
            unlike += 1
            continue
        values, forms = Counter(row[column] for row in data if row[column]), Counter[str]()
        for value, times in values.items():
            forms[form(value)] += times
        if column in figures:
            unlike += form(cell) not in forms or bool(_YEAR.fullmatch(cell))
        elif cell in values or (2 * forms[form(cell)] > forms.total() and not form(cell).isalpha()):
            like += 1
        elif form(cell) not in forms:
            unlike += 1
        else:  # the chance that a row has a value that no other has is about the share of those that do
            absent += sum(times == 1 for times in values.values()) + 1 < _UNLIKELY * values.total()
    usual = sum(bool(_USUAL_NAME.search(header[column])) for column in named)
    over_figures = [is_word(header[column]) for column in figures if header[column]]
    if usual > like or 2 * unlike > len(named) or unlike + absent == len(named):
        return True
    return bool(over_figures) and sum(over_figures) > like


def form(cell: str) -> str:
    """A cell's pattern of capitals, small letters, digits and marks, such as Aa Aa for Ann Smith."""
    kinds = ("9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in cell)
    return "".join(kind for kind, _ in groupby(kinds))


def _recurs(row: Row, data: Sequence[Row]) -> bool:
    return any(
        cell and cell == other[i]
        for other in data
        if other.cells != row.cells
        for i, cell in enumerate(row.cells)
    )


def _first_full(rows: Sequence[Row]) -> int:
    """A title, alone or padded with delimiters, fills few of the cells. A header fills most, or all but an index."""
    width = usual_width(rows)
    enough = min(max(row.filled for row in rows), width) / 2
    return next(
        i
        for i, row in enumerate(rows)
        if row.filled > enough or (len(row.cells) == width and all(row.cells[1:]))
    )


def _describes_columns(row: Row, data: Sequence[Row], figures: Sequence[int]) -> bool:
    """Whether this is a row of names or units, rather than someone's row with words for its numbers."""
    words = [column for column in figures if is_word(row[column])]
    if not words or any(map(is_figure, row.cells)):
        return False
    return not _recurs(row, data) and (
        len({row[column] for column in words}) > 1
        or _is_units(row)
        or row.filled == len(words) < len(row.cells)
    )


def _is_units(row: Row) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in row.cells) >= row.filled


def _likeliest_header(rows: Sequence[Row], figures: Sequence[int], id_column: str | None) -> int:
    """The first row, unless a later one is clearly the header: taking someone's row for it would publish it."""
    first = rows[:_MAX_PREAMBLE]
    if id_column and (
        named := [i for i, row in enumerate(first) if folded(id_column) in map(folded, row.cells)]
    ):
        most = max(first[i].names for i in named)
        return next(i for i in named if 2 * first[i].names > most)  # a later one may be somebody's row
    best, data_began = 0, False
    for i, row in enumerate(first):
        gain = row.names - first[best].names
        words = all(is_word(row[column]) for column in figures) and not _is_units(row)
        # Of two full rows, the upper is the header unless it holds a figure or reads more like descriptions.
        plainer = row.plain_names > first[best].plain_names and _describes_columns(
            row, rows[i + 1 :], figures
        )
        tie = gain == 0 and bool(figures) and (plainer or any(map(is_datum, first[best].cells)))
        clear = words and (gain > 0 or tie) and (row.after_gap or (bool(figures) and not data_began))
        best = i if clear else best
        data_began |= all(is_figure(row[column]) for column in figures)
    return best


def _refuse_headless(header: Row, data: Sequence[Row], figures: Sequence[int], name: str) -> None:
    """Years, dates and the numbers 0, 1, 2 can be names, over columns that hold something else."""
    columns = [column for column in figures if is_datum(header[column])]
    if not columns or any(is_word(header[column]) for column in figures):
        return

    def only_in_header(pattern: re.Pattern[str]) -> bool:
        below = [bool(pattern.fullmatch(row[column])) for row in data for column in columns]
        return all(pattern.fullmatch(header[column]) for column in columns) and 2 * sum(below) <= len(below)

    numbered = len(columns) > 1 and all(str(column) == header[column] for column in columns)
    if not (numbered or only_in_header(_YEAR) or only_in_header(re.compile(r"\d+[-/.]\d+[-/.]\d+"))):
        raise InputError(
            f"{name} seems to have no header: line {header.above + 1} holds figures, like the rows below it. "
            "Column names are public, so add a line with them, or check --delimiter. Only if that line really "
            f"is the names, give --skip {header.above}."
        )
