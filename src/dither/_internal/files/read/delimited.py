"""Checking every row of a delimited file, and copying it to a form that DuckDB cannot misread.

Privacy. Whether a row is kept depends on that row alone, and a file in which one row could hide another is
refused. DuckDB's own reader does neither: after one stray quote it drops or merges other people's rows.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from itertools import islice, repeat
from typing import TextIO

from dither._internal.errors import InputError
from dither._internal.files.read.cells import SPACES
from dither._internal.files.read.fillers import Fillers
from dither._internal.files.read.layout import (
    figure_columns,
    is_datum,
    is_figure,
    is_import_ids,
    is_word,
    joined_names,
    reader,
    rows_of,
    sample,
    single_spaced,
    title,
    usual_width,
    without_backslashes,
)
from dither._internal.files.read.text_lines import MAX_LINE
from dither._internal.spec import Layout, folded

MAX_COLUMNS = 2000

_AT_ONCE = 64  # lines
_TOTAL = r"(grand |sub-? ?)?total(s|e| général)?|sum|summe|gesamt(summe|ergebnis)?|totaal"
# A line with no cell of anybody's: separators, a rule, the end mark of DOS, or the count that a database client adds.
_NO_ROW = r'(?:[\s",;|\x1a]|\+?[-=_]{3,}+\+?)*+$|"?\(\d+ rows?(?: affected)?\)[\s",;|]*$'
_SENTENCE = 7  # words, which is more than a date has, or a reason for giving no number


def require_few_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{name} has {count:,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")


class Delimited:
    """One file, read once: its header when this is made, and then its rows by `copy_to`."""

    def __init__(
        self, lines: Iterator[str], layout: Layout, name: str, figures: Collection[str] | None = None
    ) -> None:
        """`figures` names the columns of numbers and dates. Only for a new table are they guessed."""
        self._layout, self._name = layout, name
        if layout.backslashes:
            lines = map(without_backslashes, lines)
        if layout.delimiter == " ":
            lines = map(single_spaced, lines)
        head = sample(islice(lines, layout.skip, None))
        self._rest, self._ahead, self._number = lines, deque(head), layout.skip
        self._lines = iter(self._next_line, None)
        first = next((line for line in head if line.strip()), "")
        self.line, cells = self._next_filled()
        if not cells:
            raise InputError(
                f"{name} has no header on line {layout.skip + 1}. Export it again, or check layout.skip in dither.toml."
            )
        self.header = [title(cell) for cell in cells]
        self._header_rows = [self.header]
        spaced_rows = sum(_is_spaced_out(line, layout.delimiter) for line in head)
        self._is_spaced_out = _is_spaced_out(first, layout.delimiter) or 2 * spaced_rows > len(head)
        if layout.subnames:
            self._header_rows.append([title(cell) for cell in self._next_filled()[1]])
            self.header = joined_names(*self._header_rows)
        self._named = max(i for row in self._header_rows for i, cell in enumerate(row, 1) if cell)
        require_few_columns(self._named, name)
        del self.header[MAX_COLUMNS:]
        rows = list(islice(rows_of(head, layout.delimiter), 1, None))
        self._widest = max(len(cells), usual_width(rows))
        declared = set(map(folded, figures or ()))
        self._figures = [i for i, cell in enumerate(self.header) if folded(cell) in declared]
        if figures is None:
            self._figures = figure_columns(rows)
        self.totals: Counter[str] = Counter()  # the labels of rows that look like totals
        self.last_total: tuple[int, str] | None = None  # the line and label, if the last row is one
        self.fillers = Fillers(layout.delimiter, len(self.header))

    def copy_to(self, copy: TextIO) -> None:
        """Write rows that each have the header's number of cells, quoted as in RFC 4180."""
        self._skip_units()
        delimiter, gaps = self._layout.delimiter, len(self.header) - 1
        mark = re.escape(delimiter)
        cell = rf'(?:"(?:[^"]++|"")*+"|[^"\n{mark}]*+)'
        well_quoted = re.compile(rf"{cell}(?:{mark}{cell}){{{gaps}}}\n").fullmatch
        start = "|".join(re.escape(next(filter(None, row), "").split('"')[0]) for row in self._header_rows)
        unusual = re.compile(
            rf'[-{SPACES}"{mark}]*+(?:$|(?:{start}|{_TOTAL})(?!\w))|{_NO_ROW}', re.IGNORECASE
        ).match
        writer = csv.writer(copy, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
        last = 0
        while self._ahead or self._look_ahead():
            block = "".join(self._ahead)
            if '"' in block:
                regular = all(map(well_quoted, self._ahead))
            else:
                regular = set(map(str.count, self._ahead, repeat(delimiter))) == {gaps}
            if regular and not any(map(unusual, self._ahead)):
                copy.write(block)
                self.fillers.add(self._ahead)
                last = self._number = self._number + len(self._ahead)
                self._ahead.clear()
            while self._ahead and (taken := self._next_line()):
                number, line = taken
                if well_quoted(line) and not unusual(line):
                    copy.write(line)
                    self.fillers.add([line])
                    last = number
                elif cells := self._row(number, line):
                    writer.writerow(cells)
                    self.fillers.add([delimiter.join(cells) + "\n"])
                    last = number
        if self.last_total and self.last_total[0] < last:
            self.last_total = None
        if self.last_total and self._layout.totals is None:
            raise self._malformed(
                f"line {self.last_total[0]:,} looks like a row of totals, which would hold everybody's data. "
                "In dither.toml, set layout.totals = true to leave such rows out, or false if it is a real row"
            )

    def _look_ahead(self) -> bool:
        """Lines are checked some at a time, as nearly all need nothing but copying."""
        self._ahead.extend(islice(self._rest, _AT_ONCE))
        return bool(self._ahead)

    def _next_line(self) -> tuple[int, str] | None:
        if not self._ahead and not self._look_ahead():
            return None
        self._number += 1
        return self._number, self._ahead.popleft()

    def _skip_units(self) -> None:
        rows = [self._next_filled() for _ in range(self._layout.units)]
        if rows and rows[-1][1] and is_import_ids(rows[-1][1]):
            return  # the questions above it may start with their numbers
        for number, cells in rows:
            if any(is_figure(cell.strip(SPACES)) for cell in cells):
                raise self._malformed(
                    f"line {number:,} holds data, where dither.toml expects a row of units. Remove layout.units there"
                )

    def _next_filled(self) -> tuple[int, list[str]]:
        for number, line in self._lines:
            cells, _ = self._record(number, line)
            if any(map(title, cells)):
                return number, cells
        return 0, []

    def _record(self, number: int, line: str) -> tuple[list[str], list[str]]:
        """The cells of the row that starts on this line, and the lines that it takes."""
        taken = [line]

        def lines() -> Iterator[str]:
            yield line
            size = len(line)
            for _, following in self._lines:
                if (size := size + len(following)) > MAX_LINE:
                    break
                taken.append(following)
                yield following
            within = f" within {MAX_LINE:,} characters" if size > MAX_LINE else ""
            raise self._malformed(
                f"line {number:,} has a quote that is not closed{within}. Close or remove it"
            )

        return next(reader(lines(), self._layout.delimiter)), taken

    def _row(self, number: int, line: str) -> list[str] | None:
        """The cells of an unusual row, or None if it is blank, a total, or the header again."""
        cells, taken = self._record(number, line)
        if len(taken) > 1 and not self._layout.multiline:
            self._refuse_swallowed_rows(number, taken)
        width, label = len(self.header), next(filter(None, (cell.strip(SPACES) for cell in cells)), "")
        ruled = all(re.fullmatch("--+", cell) for cell in cells)
        is_header = any(all(map(_same_name, cells, row)) for row in self._header_rows)
        if not label or (len(cells) == width > 1 and (ruled or is_header)):
            return None
        if width > 1 and len(taken) == 1 and re.match(_NO_ROW, line):
            return None
        words = sum(is_word(cell.strip(SPACES)) for cell in cells)
        if width > 1 and words == 1 and re.fullmatch(rf"({_TOTAL}) ?:?", label, re.IGNORECASE):
            self.totals[label] += 1
            self.last_total = number, label
            if self._layout.totals:
                return None
        if not self._is_row(cells):
            amount = "fewer" if len(cells) < self._named else "more"
            cause = ", or has a stray quote" if any('"' in line for line in taken) else ""
            raise self._malformed(
                f"line {number:,} has {amount} fields than the {self._named} of the header{cause}. Correct that line"
            )
        return cells[:width] + [""] * (width - len(cells))

    def _is_row(self, cells: list[str]) -> bool:
        """Empty cells may trail, but only as many as usual: one more can be a comma that shifted the rest."""
        extra = "".join(cells[len(self.header) :]).strip(SPACES)
        return self._named <= len(cells) <= self._widest and not extra

    def _refuse_swallowed_rows(self, number: int, taken: list[str]) -> None:
        """Two stray quotes make one cell of the lines between them, and so let one unit remove others' rows.

        A later line of the row is suspect if it could start a row of its own: it has the right number of cells
        or opens a quote. Prose is exempt. The end of an honest cell often has the right number too, so the last
        line is suspect only if it holds a number where the table does, or the lines before it could be a whole row.
        """
        delimiter = self._layout.delimiter
        *closed, unclosed = next(reader([taken[0], ""], delimiter))
        is_spaced_out = self._is_spaced_out or _is_spaced_out("".join(taken), delimiter)
        before = len(closed) + self._separators(unclosed, is_spaced_out)
        for offset, line in enumerate(taken[1:], 1):
            cells = next(reader([line, ""], delimiter))
            opens = bool(cells) and cells[-1].endswith("\n") and not line.startswith((f'"{delimiter}', '"\n'))
            inside, _, after = line.replace('""', "").partition('"')
            figures = self._in_figure_columns(inside)
            honest_end = (
                offset == len(taken) - 1
                and before < self._named - 1
                and not any(map(is_datum, figures))
                and not after.split(delimiter)[0].strip()
            )
            if (
                (self._is_row(cells) or opens)
                and not self._is_prose(inside, is_spaced_out)
                and not honest_end
            ):
                raise self._malformed(
                    f"a quote opened on line {number:,} runs over line {number + offset:,}, which looks like "
                    "another row. Close or remove that quote. If the text is meant that way, set "
                    "layout.multiline = true in dither.toml, or give --multiline for a new table"
                )
            before += self._separators(line, is_spaced_out)

    def _in_figure_columns(self, text: str) -> list[str]:
        pieces = text.split(self._layout.delimiter)
        return [pieces[column].strip(SPACES) for column in self._figures if column < len(pieces)]

    def _is_prose(self, text: str, is_spaced_out: bool) -> bool:
        """Prose has a space after each delimiter and words where the table has figures, or whole sentences there.

        In a table of words alone, nothing tells it from a row. Nor do spaces, where cells are spaced out too.
        """
        delimiter, figures = self._layout.delimiter, self._in_figure_columns(text)
        if not figures:
            return False
        spaced = not is_spaced_out and all(piece[:1] in " \n" for piece in text.split(delimiter)[1:])
        sentences = [len(cell.split()) >= _SENTENCE for cell in figures]
        return all(sentences) or (spaced and (any(sentences) or all(map(is_word, figures))))

    def _separators(self, text: str, is_spaced_out: bool) -> int:
        """How many delimiters could part two cells. A space after one marks prose, unless cells are spaced out too."""
        mark = self._layout.delimiter
        if is_spaced_out:
            return text.count(mark)
        return len(re.findall(rf"{re.escape(mark)}(?! +[^\s{re.escape(mark)}])", text))

    def _malformed(self, problem: str) -> InputError:
        return InputError(f"Cannot read {self._name}: {problem}.")


def _is_spaced_out(text: str, delimiter: str) -> bool:
    return f"{delimiter} " in re.sub('"[^"]*"', '""', text)


def _same_name(cell: str, name: str) -> bool:
    return folded(title(cell)) == folded(name)
