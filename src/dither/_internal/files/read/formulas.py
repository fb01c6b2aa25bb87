"""Finding the formulas of an .xlsx sheet that have no result.

A reader sees only the result that was saved beside a formula. Programs that write workbooks do not calculate: openpyxl
saves none, and XlsxWriter saves 0 and asks the spreadsheet to calculate when it opens the file.
"""

import re
import zipfile

_FORMULA = re.compile(
    rb'<c ([^>]*?\br="([A-Z]+)\d+"[^>]*)><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>'
)
_ASKS_TO_CALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_LONGEST = 50_000  # bytes of one cell


def uncalculated_columns(archive: zipfile.ZipFile, member: str) -> list[str]:
    """Their letters, in the sheet that this member of the archive holds."""
    blank, zero, other = set[bytes](), set[bytes](), set[bytes]()
    rest = b""
    with archive.open(member) as xml:
        while block := xml.read(1 << 20):
            for attributes, column, result in _FORMULA.findall(rest + block) if b"<f" in rest + block else ():
                if not result and b't="str"' not in attributes:  # where empty text is a result
                    blank.add(column)
                else:
                    (zero if result == b"0" else other).add(column)
            rest = block[-_LONGEST:]
    if _ASKS_TO_CALCULATE.search(archive.read("xl/workbook.xml")):
        blank |= zero - other
    return sorted((column.decode() for column in blank), key=lambda letters: (len(letters), letters))
