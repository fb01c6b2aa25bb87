"""Noticing rows at the end of a text file that hold only what a spreadsheet fills in where there is no data.

Such a row could be somebody's, so it is read like any other, and the steward is told.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from dither._internal.files.read.cells import MISSING_NUMBER

_FILL = "|".join([*map(re.escape, MISSING_NUMBER), r"[-*=_x]+|-9+(?:\.0+)?|0(?:[.,]0+)?|false|00:00:00"])
_ANSWER = re.compile(r"\d|false|(?<![/\w])n(?![/\w])", re.IGNORECASE)  # fill values that people also give
_FEW = 3  # fewer rows of those may end a table by chance


class Fillers:
    def __init__(self, delimiter: str, width: int) -> None:
        mark = re.escape(delimiter)
        cell = rf'(?>"?(?:{_FILL})?"?(?={mark}|\n))'
        first = f"{cell}{mark}"
        if width > 2:  # a row that was numbered ahead of time, and whose next cell is blank
            first += rf"|\d+{mark}(?={mark})"
        self._is_filler = re.compile(rf"(?:{first}){cell}(?:{mark}{cell})*+\n", re.IGNORECASE).fullmatch
        self._run, self._last = 0, ""

    def add(self, lines: Sequence[str]) -> None:
        """Take the file's next rows."""
        run = sum(1 for _ in takewhile(self._is_filler, reversed(lines)))
        self._run = run + (self._run if run == len(lines) else 0)
        self._last = lines[-1]

    @property
    def count(self) -> int:
        return self._run if self._run >= _FEW or not _ANSWER.search(self._last) else 0
